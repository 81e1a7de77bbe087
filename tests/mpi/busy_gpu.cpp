// Some of the driver's calls can wait for all work on the GPU: loading a kernel, making a stream, and closing a
// mapping. The layer puts them off while the default stream is busy, since that work may be waiting for a message. The
// simulator counts those calls. On a real GPU, one that does wait makes the gate time out.
#include <optional>
#include <thread>

#include "rig.hpp"
#include "transfer/rig.hpp"

namespace gpupeer::mpi_test {
namespace {

using transfer::simulator;

/// Holds up a stream for as long as it lives, and then checks that nothing has waited for it.
class LaterWork {
 public:
  explicit LaterWork(CUstream stream = nullptr) {
    gate_.hold(driver::BoundStream{context(), stream});
    const driver::ContextScope scope(context());
    driver::cuda().memcpy_async(scratch_.at(), scratch_.at(64), 64, stream);
  }
  LaterWork(const LaterWork&) = delete;
  LaterWork& operator=(const LaterWork&) = delete;
  ~LaterWork() {
    EXPECT_FALSE(gate_.is_open());
    EXPECT_EQ(calls_that_wait(), calls_before_);
  }

 private:
  using Counts = std::array<std::uint64_t, 4>;

  static Counts calls_that_wait() {
    if (simulator() == nullptr) return {};
    const auto calls = simulator()->calls;
    return {calls("cuModuleLoadData"), calls("cuStreamCreate"), calls("cuStreamCreateWithPriority"),
            calls("cuIpcCloseMemHandle")};
  }

  Memory scratch_{Kind::device, 128};
  transfer::Gate gate_;
  Counts calls_before_ = calls_that_wait();
};

/// Each test must have a job to itself, so that its messages are the first.
class BusyGpu : public Job {
 protected:
  /// The busy rank's memory cannot be mapped, so it is the one that maps and copies.
  [[nodiscard]] Kind kind_for(int busy_rank) const { return rank == busy_rank ? Kind::variable : Kind::device; }

  /// Rank 0 sends many short messages, a long one, and one that is received into every other byte.
  void pass_while_busy(int busy_rank) const {
    constexpr int short_messages = 70;
    constexpr int short_bytes = 64;
    constexpr int long_bytes = 9'000'000;
    const Kind kind = kind_for(busy_rank);
    const Memory series(kind, std::size_t{short_messages} * short_bytes, rank);
    const Memory whole(kind, long_bytes, rank);
    const Memory strided(kind, std::size_t{2} * short_bytes, rank);
    MPI_Datatype every_other = MPI_DATATYPE_NULL;
    MPI_Type_vector(short_bytes, 1, 2, MPI_BYTE, &every_other);
    MPI_Type_commit(&every_other);

    std::vector<MPI_Request> requests;
    const auto start = [&](void* buffer, int count, MPI_Datatype type) {
      if (rank == 0) MPI_Issend(buffer, count, type, 1, 0, comm, &requests.emplace_back());
      if (rank == 1) MPI_Irecv(buffer, count, type, 0, 0, comm, &requests.emplace_back());
    };
    if (rank != busy_rank) PMPI_Barrier(comm);
    start(whole.pointer(), long_bytes, MPI_BYTE);
    for (std::size_t index = 0; index < short_messages; ++index)
      start(series.pointer(index * short_bytes), short_bytes, MPI_BYTE);
    rank == 0 ? start(strided.pointer(), short_bytes, MPI_BYTE) : start(strided.pointer(), 1, every_other);
    std::optional<LaterWork> work;
    if (rank == busy_rank) {
      work.emplace();
      PMPI_Barrier(comm);
    }
    EXPECT_EQ(MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE), MPI_SUCCESS);
    work.reset();
    MPI_Type_free(&every_other);

    if (rank != 1) return;
    Bytes expected = noise(strided.size(), 1);
    const Bytes sent = noise(short_bytes, 0);
    for (std::size_t index = 0; index < sent.size(); ++index) expected[2 * index] = sent[index];
    EXPECT_TRUE(series.holds(0) && whole.holds(0));
    EXPECT_EQ(strided.read(), expected);
  }
};

TEST_F(BusyGpu, HoldsUpNoFirstSend) { pass_while_busy(0); }
TEST_F(BusyGpu, HoldsUpNoFirstReceive) { pass_while_busy(1); }

TEST_F(BusyGpu, HoldsUpNoMessageWhileAFreedBufferWaitsToBeUnmapped) {
  const Memory lasting(kind_for(0), large, rank);
  MPI_Request request = MPI_REQUEST_NULL;
  const auto start = [&](const Memory& destination) {
    if (rank == 0) MPI_Issend(lasting.pointer(), large, MPI_BYTE, 1, 0, comm, &request);
    if (rank == 1) MPI_Irecv(destination.pointer(), large, MPI_BYTE, 0, 0, comm, &request);
  };
  std::optional<Memory> freed(std::in_place, Kind::device, large, 2);
  start(*freed);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  std::optional<LaterWork> work;
  if (rank == 0) {
    start(lasting);
    work.emplace();
  }
  PMPI_Barrier(comm);
  if (rank == 1) {
    freed.reset();
    std::this_thread::sleep_for(std::chrono::milliseconds(1500));  // This is longer than an Unmapper's patience.
    start(lasting);
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  work.reset();
  EXPECT_TRUE(rank != 1 || lasting.holds(0));
  if (rank == 0 && simulator() != nullptr)
    EXPECT_TRUE(base::Deadline(std::chrono::seconds(60)).wait_for([] {
      return simulator()->calls("cuIpcCloseMemHandle") == 1;
    }));
  PMPI_Barrier(comm);
}

// Each of these is a batch of its own. Under MPS, a second stream for them would share the default stream's queue.
TEST_F(BusyGpu, HoldsUpNoneOfSeveralLongMessages) {
  constexpr int messages = 4;
  constexpr int bytes = 16 << 20;
  const Memory memory(kind_for(0), std::size_t{messages} * bytes, rank);
  for (const bool is_busy : {false, true}) {
    std::vector<MPI_Request> requests(messages, MPI_REQUEST_NULL);
    for (std::size_t index = 0; rank == 0 && index < messages; ++index)
      MPI_Issend(memory.pointer(index * bytes), bytes, MPI_BYTE, 1, 0, comm, &requests[index]);
    std::optional<LaterWork> work;
    if (rank == 0 && is_busy) work.emplace();
    PMPI_Barrier(comm);
    for (std::size_t index = 0; rank == 1 && index < messages; ++index)
      MPI_Irecv(memory.pointer(index * bytes), bytes, MPI_BYTE, 0, 0, comm, &requests[index]);
    MPI_Waitall(messages, requests.data(), MPI_STATUSES_IGNORE);
  }
  EXPECT_TRUE(rank > 1 || memory.holds(0));
}

// The layer cannot see work on a non-blocking stream, so it must not unmap a live buffer just because messages pause.
TEST_F(BusyGpu, HoldsUpNoMessageAfterALongPause) {
  const Memory memory(kind_for(0), large, rank);
  // The background thread makes the first copy, so the set-up is left to the wait.
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Issend(memory.pointer(), large, MPI_BYTE, 1, 0, comm, &request);
  PMPI_Barrier(comm);
  if (rank == 1) MPI_Recv(memory.pointer(), large, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
  PMPI_Barrier(comm);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  const transfer::TestStream stream(context());
  const LaterWork work(stream.get());
  std::this_thread::sleep_for(std::chrono::milliseconds(1500));
  if (rank == 0) MPI_Ssend(memory.pointer(), large, MPI_BYTE, 1, 0, comm);
  if (rank == 1) MPI_Recv(memory.pointer(), large, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
}

}  // namespace
}  // namespace gpupeer::mpi_test
