// Whether kernels wait for the copies of staged messages. This needs the mode `cuda-first`, and the simulator with
// GPUPEER_SIM_EAGER=1 on a machine of two GPUs without P2P.
#include "base/scramble.hpp"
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

/// Every message has data and a place of its own, so an upload that reads an earlier message from the ring shows. The
/// calls follow each other closely enough for kernels to be taken over, and at least a race's long messages are
/// streamed.
TEST_F(Standby, APingPongOfChangingDataLosesNothing) {
  if (rank > 1) return;
  constexpr std::size_t kib = 1024;
  const bool is_simulated = support::simulator() != nullptr;
  const int messages = is_simulated ? 12 : 24;
  const std::array sizes{kib, 64 * kib, 500 * kib, (is_simulated ? 600 : 4000) * kib};
  for (unsigned series = 0; series < (is_simulated ? 1 : 12) * sizes.size(); ++series) {
    const std::size_t room = sizes.at(series % sizes.size());
    const std::size_t bytes = room - 4 - base::scramble(series) % (room / 5);
    const auto place = [&](int message) { return message * room + (message == 7 ? 4 : 0); };
    const auto data_of = [&](int message) { return noise(bytes, series * 100 + message); };
    const Memory memory(Kind::device, messages * room, 99);
    for (int message = rank; message < messages; message += 2) memory.write(data_of(message), place(message));
    auto* const first = static_cast<std::byte*>(memory.pointer());
    const auto count = static_cast<int>(bytes);
    for (int message = 0; message < messages; ++message) {
      if (rank == message % 2) MPI_Send(first + place(message), count, MPI_BYTE, 1 - rank, 0, comm);
      if (rank != message % 2) MPI_Recv(first + place(message), count, MPI_BYTE, 1 - rank, 0, comm, MPI_STATUS_IGNORE);
    }
    for (int message = 1 - rank; message < messages; message += 2)
      EXPECT_TRUE(memory.read(place(message), bytes) == data_of(message)) << bytes << " bytes, message " << message;
  }
}

}  // namespace
}  // namespace gpupeer::mpi_test
