// Whether kernels wait for the copies of staged messages. This needs the mode `cuda-first`, and the simulator with
// GPUPEER_SIM_EAGER=1 on a machine of two GPUs without P2P.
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

}  // namespace
}  // namespace gpupeer::mpi_test
