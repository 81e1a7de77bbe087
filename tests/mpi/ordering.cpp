// A call uses a GPU buffer only after the work that is already on the default stream. One-sided calls take such
// buffers.
#include <optional>
#include <thread>

#include "rig.hpp"
#include "transfer/rig.hpp"

namespace gpupeer::mpi_test {
namespace {

using Ordering = Job;

/// Queues a copy on a stream, behind a pause that is longer than an MPI call takes.
void copy_late(const Memory& to, const Memory& from, CUstream stream = nullptr) {
  const driver::ContextScope scope(context());
  const auto pause = [](void* /*nothing*/) { std::this_thread::sleep_for(std::chrono::milliseconds(50)); };
  test_cuda().launch_host_func(stream, pause, nullptr);
  driver::cuda().memcpy_async(to.at(), from.at(), to.size(), stream);
}

TEST_F(Ordering, ASendReadsWhatTheDefaultStreamHasYetToWrite) {
  const Memory fresh(Kind::device, 64, 1);
  const Memory memory(Kind::device, 64, 2);
  if (rank == 0) {
    copy_late(memory, fresh);
    MPI_Send(memory.pointer(), 64, MPI_BYTE, 1, 0, comm);
  }
  receive(Kind::device, 64, 1);
}

using transfer::Gate;

driver::BoundStream default_stream() { return {context(), nullptr}; }

/// So many messages at once share their queries of the default stream.
class OrderingOfASeries : public Job {
 protected:
  static constexpr std::size_t messages = 70;
  static constexpr std::size_t bytes = messages * 64;

  /// Rank 0 sends each 64 bytes of its memory to rank 1.
  [[nodiscard]] std::vector<MPI_Request> start(const Memory& memory) const {
    std::vector<MPI_Request> requests(messages, MPI_REQUEST_NULL);
    for (std::size_t index = 0; index < messages; ++index) {
      void* const part = driver::to_pointer(memory.at() + index * 64);
      if (rank == 0) MPI_Isend(part, 64, MPI_BYTE, 1, 0, comm, &requests[index]);
      if (rank == 1) MPI_Irecv(part, 64, MPI_BYTE, 0, 0, comm, &requests[index]);
    }
    return requests;
  }
  static void finish(std::vector<MPI_Request> requests) {
    EXPECT_EQ(MPI_Waitall(messages, requests.data(), MPI_STATUSES_IGNORE), MPI_SUCCESS);
  }

  void SetUp() override {
    Job::SetUp();
    finish(start(early));  // The first messages set things up, which may wait for the GPU.
  }

  const Memory early{Kind::device, bytes, rank == 0 ? 1U : 2U};
  const Memory late{Kind::device, bytes, 3};
  const Memory other{Kind::device, bytes, 4};
};

TEST_F(OrderingOfASeries, SendsReturnAtOnceAndWaitOnlyForTheWorkBeforeThem) {
  std::optional<Gate> gate;
  const auto first = start(early);
  if (rank == 0) {
    gate.emplace().hold(default_stream());
    copy_late(late, other);
  }
  const auto second = start(late);
  finish(first);
  MPI_Barrier(comm);
  EXPECT_FALSE(gate && gate->is_open());
  gate.reset();
  // The sender makes no call of the layer's before the receiver has everything.
  if (rank == 1) finish(second);
  PMPI_Barrier(comm);
  if (rank != 1) finish(second);
  EXPECT_TRUE(rank > 1 || (early.holds(1) && late.holds(4)));
}

TEST_F(OrderingOfASeries, SendsReturnAtOnceAndAFailedTestDoesNotWaitForTheirFreedReceives) {
  std::optional<Gate> gate;
  if (rank == 0) gate.emplace().hold(default_stream());
  std::vector<MPI_Request> requests = start(rank == 0 ? early : late);
  PMPI_Barrier(comm);
  MPI_Request last = MPI_REQUEST_NULL;
  int nothing = 0;
  if (rank == 1) {
    for (MPI_Request& request : requests) MPI_Request_free(&request);
    MPI_Irecv(&nothing, 1, MPI_INT, 0, 1, comm, &last);
    for (int tries = 0; tries < 10; ++tries) MPI_Test(&last, &nothing, MPI_STATUS_IGNORE);
  }
  PMPI_Barrier(comm);
  EXPECT_FALSE(gate && gate->is_open());
  gate.reset();
  if (rank == 0) MPI_Send(&nothing, 1, MPI_INT, 1, 1, comm);
  MPI_Wait(&last, MPI_STATUS_IGNORE);
  EXPECT_TRUE(rank != 1 || late.holds(1));
  finish(requests);
}

TEST_F(OrderingOfASeries, ReceivesWaitOnlyForTheWorkBeforeThem) {
  std::optional<Gate> gate;
  const auto first = start(early);
  if (rank == 1) {
    gate.emplace().hold(default_stream());
    copy_late(other, late);
  }
  const auto second = start(rank == 0 ? early : late);
  finish(first);
  EXPECT_FALSE(gate && gate->is_open());
  gate.reset();
  finish(second);
  EXPECT_TRUE(rank != 1 || (other.holds(3) && late.holds(1)));
}

TEST_F(OrderingOfASeries, UnderMpsTheSenderCopiesWhatArrivesAllAtOnce) {
  if (transfer::simulator() == nullptr || !driver::is_under_mps(0)) GTEST_SKIP() << "needs simulated MPS";
  std::vector<MPI_Request> requests;
  // The sender's background thread makes the copies. It has kernels by the second round at the latest.
  for (int round = 0; round < 2; ++round) {
    if (rank != 0) requests = start(late);
    PMPI_Barrier(comm);
    transfer::simulator()->reset();
    if (rank == 0) requests = start(early);
    PMPI_Barrier(comm);
    if (rank == 1) finish(requests);
    PMPI_Barrier(comm);
    if (rank != 1) finish(requests);
  }
  EXPECT_TRUE(rank != 0 || transfer::simulator()->calls("cuLaunchKernel") > 0);
  EXPECT_TRUE(rank != 1 || late.holds(1));
}

TEST_F(Ordering, AMatchedReceiveReturnsAtOnceAndLeavesWhatTheDefaultStreamHasYetToRead) {
  const Memory memory(Kind::device, 64, 2);
  const Memory saved(Kind::device, 64, 3);
  send(Kind::device, 64, 1);
  if (rank != 1) return;
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Mprobe(0, 0, comm, &message, MPI_STATUS_IGNORE);
  {
    Gate gate;
    gate.hold(default_stream());
    copy_late(saved, memory);
    MPI_Imrecv(memory.pointer(), 64, MPI_BYTE, &message, &request);
    EXPECT_FALSE(gate.is_open());
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_TRUE(memory.holds(1) && saved.holds(2));
}

TEST_F(Ordering, AReceiveLeavesWhatTheDefaultStreamHasYetToRead) {
  for (const Kind from : both_kinds) {
    const Memory memory(Kind::device, 64, 2);
    const Memory saved(Kind::device, 64, 3);
    send(from, 64, 1);
    if (rank != 1) continue;
    copy_late(saved, memory);
    MPI_Recv(memory.pointer(), 64, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
    EXPECT_TRUE(memory.holds(1) && saved.holds(2));
  }
}

TEST_F(Ordering, AReceiveLeavesWhatABlockingStreamHasYetToRead) {
  const Memory memory(Kind::device, 64, 2);
  const Memory saved(Kind::device, 64, 3);
  send(Kind::device, 64, 1);
  if (rank != 1) return;
  copy_late(saved, memory, CU_STREAM_PER_THREAD);
  MPI_Recv(memory.pointer(), 64, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
  EXPECT_TRUE(memory.holds(1) && saved.holds(2));
}

TEST_F(Ordering, ACollectiveFollowsTheDefaultStreamOnBothSides) {
  const Memory other(Kind::device, 64, 1);
  const Memory memory(Kind::device, 64, 2);
  rank == 0 ? copy_late(memory, other) : copy_late(other, memory);
  MPI_Bcast(memory.pointer(), 64, MPI_BYTE, 0, comm);
  EXPECT_TRUE(memory.holds(1) && other.holds(rank == 0 ? 1 : 2));
}

TEST_F(Ordering, PutGetAndAccumulateTakeGpuMemoryAtTheOrigin) {
  std::uint8_t* exposed = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  ASSERT_EQ(MPI_Win_allocate(64, 1, MPI_INFO_NULL, MPI_COMM_SELF, static_cast<void*>(&exposed), &window), MPI_SUCCESS);
  const Memory put(Kind::device, 64, 1);
  const Memory got(Kind::device, 64, 2);
  MPI_Win_fence(0, window);
  MPI_Put(put.pointer(), 64, MPI_BYTE, 0, 0, 64, MPI_BYTE, window);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  EXPECT_EQ(Bytes(exposed, exposed + 64), noise(64, 1));

  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
  MPI_Get(got.pointer(), 64, MPI_BYTE, 0, 0, 64, MPI_BYTE, window);
  MPI_Win_flush(0, window);
  EXPECT_TRUE(got.holds(1));
  MPI_Accumulate(put.pointer(), 64, MPI_BYTE, 0, 0, 64, MPI_BYTE, MPI_BXOR, window);
  MPI_Win_flush_all(window);
  MPI_Get(got.pointer(), 64, MPI_BYTE, 0, 0, 64, MPI_BYTE, window);
  MPI_Win_unlock(0, window);
  EXPECT_EQ(got.read(), Bytes(64));
  MPI_Win_free(&window);
}

}  // namespace
}  // namespace gpupeer::mpi_test
