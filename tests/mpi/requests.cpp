// What can be done with a request, beyond the waits and tests that the random programs try.
#include <dlfcn.h>

#include "rig.hpp"

// MPI 4.1 added these calls.
#if MPI_VERSION * 10 + MPI_SUBVERSION < 41
extern "C" {
[[gnu::weak]] int MPI_Request_get_status_all(int, const MPI_Request*, int*, MPI_Status*);
[[gnu::weak]] int MPI_Request_get_status_any(int, const MPI_Request*, int*, int*, MPI_Status*);
[[gnu::weak]] int MPI_Request_get_status_some(int, const MPI_Request*, int*, int*, MPI_Status*);
}
#endif

namespace gpupeer::mpi_test {
namespace {

using Requests = Job;

/// Calls MPI_Isendrecv, which Open MPI 4 neither declares nor has.
int start_swap(const void* out, int to, void* in, int from, int bytes, MPI_Comm comm, MPI_Request* request) {
  using Function =
      int(const void*, int, MPI_Datatype, int, int, void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*);
  auto* const function = reinterpret_cast<Function*>(::dlsym(RTLD_DEFAULT, "MPI_Isendrecv"));
  return function(out, bytes, MPI_BYTE, to, 0, in, bytes, MPI_BYTE, from, 0, comm, request);
}

TEST_F(Requests, PersistentOnesOutliveTheirTypeAndCommunicator) {
  const Memory memory(Kind::device, 64);
  MPI_Comm own = MPI_COMM_NULL;
  MPI_Comm_dup(comm, &own);
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(64, MPI_BYTE, &type);
  MPI_Type_commit(&type);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Send_init(memory.pointer(), 1, type, 1, 0, own, &request);
  if (rank == 1) MPI_Recv_init(memory.pointer(), 1, type, 0, 0, own, &request);
  MPI_Type_free(&type);
  MPI_Comm_free(&own);
  if (rank > 1) return;
  for (int round = 1; round < 4; ++round) {
    if (rank == 0) memory.write(noise(64, round));
    MPI_Startall(1, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_TRUE(memory.holds(round));
  }
  int index = 0;
  MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE);
  EXPECT_EQ(index, MPI_UNDEFINED);
  MPI_Request_free(&request);
  EXPECT_TRUE(request == MPI_REQUEST_NULL);
}

TEST_F(Requests, ACancelledReceiveTakesNothing) {
  const Memory memory(Kind::device, 8);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Status status;
  int cancelled = 0;
  MPI_Irecv(memory.pointer(), 8, MPI_BYTE, 0, 0, comm, &request);
  MPI_Cancel(&request);
  MPI_Wait(&request, &status);
  MPI_Test_cancelled(&status, &cancelled);
  EXPECT_EQ(cancelled, 1);
  MPI_Barrier(comm);
  send(Kind::device, 8, 1);
  receive(Kind::device, 8, 1);
  EXPECT_TRUE(memory.holds(0));
}

TEST_F(Requests, ASendIsEitherCancelledOrDelivered) {
  const Memory memory(Kind::device, 8, 1);
  int cancelled = 0;
  if (rank == 0) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    MPI_Isend(memory.pointer(), 8, MPI_BYTE, 1, 0, comm, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
  }
  MPI_Bcast(&cancelled, 1, MPI_INT, 0, comm);
  if (cancelled == 0) receive(Kind::device, 8, 1);
  send(Kind::device, 16, 2);
  receive(Kind::device, 16, 2);
}

TEST_F(Requests, FreedOnesStillDeliver) {
  const Memory memory(Kind::device, 64, rank);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Isend(memory.pointer(), 64, MPI_BYTE, 1, 0, comm, &request);
  if (rank == 1) MPI_Irecv(memory.pointer(), 64, MPI_BYTE, 0, 0, comm, &request);
  if (rank < 2) MPI_Request_free(&request);
  send(Kind::device, 8, 5);
  receive(Kind::device, 8, 5);
  EXPECT_TRUE(rank > 1 || memory.holds(0));
  MPI_Barrier(comm);
}

TEST_F(Requests, AFreedReceiveHasLandedAfterABarrier) {
  for (const Kind from : both_kinds) {
    const Memory memory(rank == 0 ? from : Kind::device, 64, rank);
    if (rank == 1) {
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Irecv(memory.pointer(), 64, MPI_BYTE, 0, 0, comm, &request);
      MPI_Request_free(&request);
    }
    if (rank == 0) MPI_Ssend(memory.pointer(), 64, MPI_BYTE, 1, 0, comm);
    MPI_Barrier(comm);
    EXPECT_TRUE(rank > 1 || memory.holds(0));
  }
}

TEST_F(Requests, AFreedReceiveHasLandedAfterAnyOtherCollective) {
  const Memory memory(Kind::device, 64, rank);
  if (rank == 1) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(memory.pointer(), 64, MPI_BYTE, 0, 0, comm, &request);
    MPI_Request_free(&request);
  }
  if (rank == 0) MPI_Ssend(memory.pointer(), 64, MPI_BYTE, 1, 0, comm);
  int nothing = 0;
  MPI_Allreduce(MPI_IN_PLACE, &nothing, 1, MPI_INT, MPI_SUM, comm);
  EXPECT_TRUE(rank > 1 || memory.holds(0));
}

TEST_F(Requests, TheStatusesOfSeveralShowWhichArePending) {
  if (::dlsym(RTLD_DEFAULT, "MPI_Request_get_status_all") == nullptr) GTEST_SKIP() << "this MPI is older than 4.1";
  const Memory memory(Kind::device, 16);
  std::array<MPI_Request, 2> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  std::array<MPI_Status, 2> statuses{};
  std::array<int, 2> indices{};
  const auto look = [&] {
    std::array<int, 4> answers{};
    auto& [all, any, index, some] = answers;
    MPI_Request_get_status_all(2, requests.data(), &all, statuses.data());
    MPI_Request_get_status_any(2, requests.data(), &index, &any, statuses.data());
    MPI_Request_get_status_some(2, requests.data(), &some, indices.data(), statuses.data());
    return answers;
  };
  const auto await = [&](int tag) {
    for (int done = 0; done == 0;) MPI_Request_get_status(requests.at(tag), &done, MPI_STATUS_IGNORE);
  };
  if (rank == 1) {
    for (const int tag : {0, 1}) MPI_Irecv(memory.pointer(8UL * tag), 8, MPI_BYTE, 0, tag, comm, &requests.at(tag));
    EXPECT_EQ(look(), (std::array{0, 0, MPI_UNDEFINED, 0}));
  }
  MPI_Barrier(comm);
  send(Kind::device, 5, 1, 1);
  if (rank == 1) {
    await(1);
    EXPECT_EQ(look(), (std::array{0, 1, 1, 1}));
    EXPECT_EQ((std::array{indices[0], statuses[0].MPI_TAG, count_of(statuses[0])}), (std::array{1, 1, 5}));
  }
  MPI_Barrier(comm);
  send(Kind::device, 8, 2, 0);
  if (rank != 1) return;
  await(0);
  EXPECT_EQ(look(), (std::array{1, 1, 0, 2}));
  EXPECT_EQ(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE), MPI_SUCCESS);
}

TEST_F(Requests, AFreedIsendrecvHasLandedWhenALaterMessageArrives) {
  const Memory memory(Kind::device, 8 * std::size_t{large}, rank);
  if (rank == 1) {
    MPI_Request request = MPI_REQUEST_NULL;
    start_swap(&rank, MPI_PROC_NULL, memory.pointer(), 0, 8 * large, comm, &request);
    MPI_Request_free(&request);
  }
  if (rank == 0) MPI_Ssend(memory.pointer(), 8 * large, MPI_BYTE, 1, 0, comm);
  send(Kind::pageable, 8, 5);
  int nothing = 0;
  MPI_Bcast(&nothing, 1, MPI_INT, 0, comm);  // Holds the receiver where it claims nothing.
  if (rank != 1) return;
  Bytes later(8);
  MPI_Recv(later.data(), 8, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
  EXPECT_TRUE(memory.holds(0));
}

#ifdef OPEN_MPI
TEST_F(Requests, IsendrecvWorksWhereNoGpuIsInvolved) {
  const Memory memory(Kind::pageable, 16, rank);
  MPI_Request request = MPI_REQUEST_NULL;
  const int to = rank == 0 ? 1 : MPI_PROC_NULL;
  const int from = rank == 1 ? 0 : MPI_PROC_NULL;
  EXPECT_EQ(start_swap(memory.pointer(), to, memory.pointer(8), from, 8, comm, &request), MPI_SUCCESS);
  EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
  EXPECT_TRUE(rank != 1 || memory.read(8) == noise(8, 0));
}
#endif

TEST_F(Requests, TheDataIsThereOnceTheStatusIs) {
  send(Kind::device, 64, 1);
  if (rank != 1) return;
  const Memory memory(Kind::device, 64);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Status status;
  MPI_Irecv(memory.pointer(), 64, MPI_BYTE, 0, 0, comm, &request);
  request = MPI_Request_f2c(MPI_Request_c2f(request));
  for (int done = 0; done == 0;) MPI_Request_get_status(request, &done, &status);
  EXPECT_EQ(count_of(status), 64);
  EXPECT_TRUE(memory.holds(1));
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/// A handler that calls MPI in the middle of the test that has found an error.
class RequestsWithAHandler : public Job {
 protected:
  static constexpr std::size_t bytes = 8;

  RequestsWithAHandler() {
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    MPI_Comm_create_errhandler(call_mpi, &handler);
    for (MPI_Comm each : {comm, MPI_COMM_WORLD}) MPI_Comm_set_errhandler(each, handler);
    MPI_Errhandler_free(&handler);
  }
  ~RequestsWithAHandler() override { MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL); }

#ifdef MPICH_VERSION
  void SetUp() override {
    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    if (level == MPI_THREAD_MULTIPLE) GTEST_SKIP() << "at this level MPICH itself aborts if a handler calls it";
  }
#endif

  // NOLINTNEXTLINE(cert-dcl50-cpp): MPI gives a handler this type.
  static void call_mpi(MPI_Comm* /*comm*/, int* /*error*/, ...) {
    ++errors_handled;
    MPI_Barrier(MPI_COMM_SELF);
    if (to_cancel != nullptr) MPI_Cancel(std::exchange(to_cancel, nullptr));
  }
  static inline MPI_Request* to_cancel = nullptr;
  static inline int errors_handled = 0;

  /// The second of three receives is truncated, and the third has its tag. The first one's message comes first or last.
  void expect_only_the_second_to_fail(bool in_order) const {
    // MPICH 5 returns success once a program's own handler has had the error.
    const bool returns_handled_errors = PMPI_Send(nullptr, -1, MPI_BYTE, 0, 0, comm) != MPI_SUCCESS;
    errors_handled = 0;
    const std::array<Memory, 3> memory{{{Kind::device, bytes}, {Kind::device, bytes}, {Kind::device, bytes}}};
    std::array<MPI_Request, 3> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    for (std::size_t index = 0; rank == 1 && index < requests.size(); ++index)
      MPI_Irecv(memory.at(index).pointer(), bytes, MPI_BYTE, 0, index == 0 ? 1 : 0, comm, &requests.at(index));
    PMPI_Barrier(comm);
    if (in_order) send(Kind::device, bytes, 1, 1);
    send(Kind::pageable, 100, 2);
    send(Kind::device, bytes, 3);
    PMPI_Barrier(comm);
    MPI_Barrier(comm);  // The layer tests its receives here.
    if (!in_order) send(Kind::device, bytes, 1, 1);
    if (rank != 1) return;
    EXPECT_EQ(MPI_Wait(&requests.at(0), MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT_EQ(class_of(MPI_Wait(&requests.at(1), MPI_STATUS_IGNORE)),
              returns_handled_errors ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    EXPECT_EQ(errors_handled, 1);
    MPI_Status status;
    EXPECT_EQ(MPI_Wait(&requests.at(2), &status), MPI_SUCCESS);
    EXPECT_EQ(count_of(status), bytes);
    EXPECT_TRUE(memory.at(0).holds(1) && memory.at(2).holds(3));
  }
};

TEST_F(RequestsWithAHandler, LoseNoMessageThatMatchesInOrder) { expect_only_the_second_to_fail(true); }
TEST_F(RequestsWithAHandler, LoseNoMessageBehindAnUnmatchedReceive) { expect_only_the_second_to_fail(false); }

TEST_F(RequestsWithAHandler, MayCancelAReceiveThatIsBeingTested) {
  const Memory memory(Kind::device, 2 * bytes);
  std::array<MPI_Request, 2> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  for (int tag = 0; rank == 1 && tag < 2; ++tag)
    MPI_Irecv(memory.pointer(tag * bytes), bytes, MPI_BYTE, 0, tag, comm, &requests.at(tag));
  PMPI_Barrier(comm);
  send(Kind::pageable, 100, 1, 1);
  if (rank != 1) return;
  to_cancel = requests.data();
  int index = MPI_UNDEFINED;
  MPI_Waitany(2, requests.data(), &index, MPI_STATUS_IGNORE);
  if (index != 0) MPI_Waitany(2, requests.data(), &index, MPI_STATUS_IGNORE);
  EXPECT_EQ(requests.front(), MPI_REQUEST_NULL);
  MPI_Wait(&requests.back(), MPI_STATUS_IGNORE);
}

TEST_F(Requests, AnErrorAmongManyIsInItsStatus) {
  // Both MPIs give the errors of a wait for many to the world's handler.
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  send(Kind::device, 8, 1);
  send(Kind::device, 64, 2);
  if (rank == 1) {
    const Memory memory(Kind::device, 16);
    std::array<MPI_Request, 3> requests{MPI_REQUEST_NULL};
    std::array<MPI_Status, 3> statuses{};
    for (MPI_Status& status : statuses) status.MPI_ERROR = MPI_ERR_UNKNOWN;
    MPI_Irecv(memory.pointer(0), 8, MPI_BYTE, 0, 0, comm, &requests.at(1));
    MPI_Irecv(memory.pointer(8), 8, MPI_BYTE, 0, 0, comm, &requests.at(2));
    EXPECT_EQ(class_of(MPI_Waitall(3, requests.data(), statuses.data())), MPI_ERR_IN_STATUS);
    EXPECT_EQ(statuses[1].MPI_ERROR, MPI_SUCCESS);
    EXPECT_EQ(class_of(statuses[2].MPI_ERROR), MPI_ERR_TRUNCATE);
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

}  // namespace
}  // namespace gpupeer::mpi_test
