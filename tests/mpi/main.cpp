// usage: mpirun -np 2 gpupeer run --mpi -- mpi-messages-ABI [GTEST_OPTION...] [multiple|session|cuda-first|busy-first]
#include <gtest/gtest.h>
#include <mpi.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <string_view>

#include "rig.hpp"
#include "transfer/rig.hpp"

#if MPI_VERSION >= 4
namespace {

/// Two ranks swap GPU buffers, and send them back to a matched receive, without ever calling MPI_Init.
bool swaps_in_a_session() {
  using namespace gpupeer::mpi_test;
  MPI_Session session = MPI_SESSION_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "swap", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  const Memory memory(Kind::device, 64, rank);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Isendrecv_replace(memory.pointer(), 64, MPI_BYTE, 1 - rank, 0, 1 - rank, 0, comm, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  const Memory returned(Kind::device, 64, 2);
  MPI_Request arrival = MPI_REQUEST_NULL;
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Isend(memory.pointer(), 64, MPI_BYTE, 1 - rank, 0, comm, &request);
  MPI_Mprobe(1 - rank, 0, comm, &message, MPI_STATUS_IGNORE);
  MPI_Imrecv(returned.pointer(), 64, MPI_BYTE, &message, &arrival);
  MPI_Wait(&arrival, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Comm_free(&comm);
  MPI_Group_free(&group);
  MPI_Session_finalize(&session);
  return memory.holds(1 - rank) && returned.holds(rank);
}

}  // namespace
#endif

namespace {
std::atomic<bool> oversleeps = false;

/// On a real GPU, loading kernels would wait for that work. The simulator counts the loads instead.
bool starts_beside_work_that_waits_for_it() {
  using namespace gpupeer::transfer;
  const TestStream stream(gpupeer::mpi_test::context());
  Gate gate;
  gate.hold(stream);
  MPI_Init(nullptr, nullptr);
  const bool has_waited = gate.is_open() || (simulator() != nullptr && simulator()->calls("cuModuleLoadData") != 0);
  gate.open();
  MPI_Finalize();
  return !has_waited;
}

}  // namespace

/// One rank wakes late from the layer's pause in MPI_Finalize. MPICH 4.0 hangs between hosts if the layer polls then.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the header's names are reserved.
extern "C" [[gnu::visibility("default")]] int nanosleep(const timespec* duration, timespec* left) {
  constexpr timespec delay{.tv_sec = 0, .tv_nsec = 100'000'000};
  if (oversleeps && duration->tv_nsec > delay.tv_nsec) ::clock_nanosleep(CLOCK_MONOTONIC, 0, &delay, nullptr);
  errno = ::clock_nanosleep(CLOCK_MONOTONIC, 0, duration, left);
  return errno == 0 ? 0 : -1;
}

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const std::string_view mode = argc > 1 ? argv[1] : "";
#if MPI_VERSION >= 4
  if (mode == "session") return swaps_in_a_session() ? 0 : 1;
#endif
  if (mode.ends_with("-first")) gpupeer::driver::cuda().ctx_set_current(gpupeer::mpi_test::context());
  if (mode == "busy-first") return starts_beside_work_that_waits_for_it() ? 0 : 1;
  const int wanted = mode == "multiple" ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  int provided = -1;
  MPI_Init_thread(&argc, &argv, wanted, &provided);
  // MPICH turns buffering off, and the ranks' lines would then cut into each other.
  static std::array<char, BUFSIZ> line;
  std::setvbuf(stdout, line.data(), _IOLBF, line.size());
  const int result = RUN_ALL_TESTS();
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  oversleeps = rank == 1;
  MPI_Finalize();
  return provided == wanted ? result : 1;
}
