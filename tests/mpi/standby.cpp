// Whether kernels wait for the copies of staged messages. This needs the mode `cuda-first`, and the simulator with
// GPUPEER_SIM_EAGER=1 on a machine of two GPUs without P2P.
#include <random>

#include "base/text.hpp"
#include "rig.hpp"
#include "support/simulator.hpp"

namespace gpupeer::mpi_test {
namespace {

using Standby = Job;

/// The first rank and the last have different GPUs. With three ranks, the first shares its own with the second.
TEST_F(Standby, KernelsWaitOnlyOnAGpuThatNoOtherRankUses) {
  if (base::setting("GPUPEER_SIM_EAGER") != "1") GTEST_SKIP() << "it needs a simulator whose kernels start at once";
  const Memory memory(Kind::device, 64, rank);
  // Each rank says which GPU it uses in its first call on a GPU buffer.
  MPI_Allreduce(MPI_IN_PLACE, Memory(Kind::device, 1).pointer(), 1, MPI_BYTE, MPI_BOR, comm);
  support::simulator()->reset();
  const auto has_launched = [] { return support::simulator()->calls("cuGraphLaunch") != 0; };
  const int last = size - 1;
  const bool is_alone = rank == last || size == 2;
  // A message whose receiver is late goes by way of host memory, so on a busy machine it may take many.
  int waiting = 1;
  for (int round = 0; round < 10 || (waiting != 0 && round < 2000); ++round) {
    if (rank == 0) MPI_Send(memory.pointer(), 64, MPI_BYTE, last, 0, comm);
    if (rank == 0 || rank == last) MPI_Recv(memory.pointer(), 64, MPI_BYTE, last - rank, 0, comm, MPI_STATUS_IGNORE);
    if (rank == last) MPI_Send(memory.pointer(), 64, MPI_BYTE, 0, 0, comm);
    waiting = is_alone && !has_launched() ? 1 : 0;
    MPI_Allreduce(MPI_IN_PLACE, &waiting, 1, MPI_INT, MPI_MAX, comm);
  }
  EXPECT_EQ(has_launched(), is_alone);
  EXPECT_TRUE(memory.holds(rank == last ? 0 : rank));
}

/// Each message forwards the one before it, from another place in the buffer, so any stale or missing copy shows at the
/// end. The calls follow each other closely enough for kernels to be taken over, and the long messages are streamed.
TEST_F(Standby, AChainOfBlockingMessagesLosesNothing) {
  if (rank > 1) return;
  constexpr std::size_t kib = 1024;
  const bool is_simulated = support::simulator() != nullptr;
  const std::size_t room = (is_simulated ? 1024 : 5120) * kib;
  const auto run = [&](std::byte* buffer) {
    std::mt19937 random(7);
    for (int series = 0; series < (is_simulated ? 4 : 200); ++series) {
      const std::size_t most = std::array{kib, 600 * kib, 64 * kib, room * 7 / 8}.at(series % 4);
      for (int message = 0; message < (is_simulated ? 6 : 40); ++message) {
        const auto bytes = static_cast<int>(most / 2 + random() % (most / 2));
        const std::size_t unit = message % 8 == 7 ? 4 : 16;
        const std::array offsets{random() % (room / 8 / unit) * unit, random() % (room / 8 / unit) * unit};
        if (rank == message % 2) MPI_Send(buffer + offsets[0], bytes, MPI_BYTE, 1 - rank, 0, comm);
        if (rank != message % 2) MPI_Recv(buffer + offsets[1], bytes, MPI_BYTE, 1 - rank, 0, comm, MPI_STATUS_IGNORE);
      }
    }
  };
  Bytes on_host = noise(room, rank);
  const Memory on_gpu(Kind::device, room, rank);
  run(reinterpret_cast<std::byte*>(on_host.data()));
  run(static_cast<std::byte*>(on_gpu.pointer()));
  EXPECT_TRUE(on_gpu.read() == on_host);
}

}  // namespace
}  // namespace gpupeer::mpi_test
