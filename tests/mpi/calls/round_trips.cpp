// Short calls in quick succession, for whose copies the layer has a kernel waiting.
#include <thread>

#include "support/simulator.hpp"
#include "trial.hpp"

namespace gpupeer::mpi_calls {

/// Each call feeds on the last one's result, so that any stale or missing copy shows at the end. Now and then a rank is
/// so late that its peers' kernels give up.
void try_round_trips(Trial& trial) {
  const World world;
  const gpupeer_sim_control* const simulator = support::simulator();
  const int rounds = simulator != nullptr ? 20 : 3000;
  const auto run = [&](void* data, void* other) {
    for (int round = 0; round < rounds; ++round) {
      const int count = 1 + round * 37 % 500;
      // A simulated kernel takes about 0.2 s to give up.
      const std::chrono::microseconds delay(simulator != nullptr ? 500'000 : round % 200);
      if (round % 16 == 15 && world.rank == 0) std::this_thread::sleep_for(delay);
      MPI_Alltoall(data, count, MPI_UINT32_T, other, count, MPI_UINT32_T, MPI_COMM_WORLD);
      MPI_Allreduce(MPI_IN_PLACE, other, count / 2 + 1, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
      MPI_Scan(other, data, count, MPI_UINT32_T, MPI_BXOR, MPI_COMM_WORLD);
    }
  };
  const std::size_t bytes = 500 * sizeof(std::uint32_t) * world.size;
  std::array on_host{support::noise(bytes, world.rank), support::noise(bytes, world.size + world.rank)};
  const support::Buffer data(trial.context(), support::Kind::device, bytes);
  const support::Buffer other(trial.context(), support::Kind::device, bytes);
  data.write(on_host[0]);
  other.write(on_host[1]);
  run(on_host[0].data(), on_host[1].data());
  if (simulator != nullptr) simulator->reset();
  run(data.pointer(), other.pointer());
  // Without the kernels, each round would take six. How many they make depends on how busy the machine is.
  require(simulator == nullptr || simulator->calls("cuMemcpyAsync") < std::uint64_t{6} * rounds,
          "a kernel makes some of the copies");
  require(data.read() == on_host[0] && other.read() == on_host[1], "a chain of short calls");
}

}  // namespace gpupeer::mpi_calls
