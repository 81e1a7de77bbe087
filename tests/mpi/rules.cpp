// MPI's rules for point-to-point messages, with GPU memory at either end.
#include <thread>

#include "driver/cuda.hpp"
#include "rig.hpp"

namespace gpupeer::mpi_test {
namespace {

using Rules = Job;
using Routes = Job;
using Alone = Job;

void detach_buffer() {
  void* detached = nullptr;
  int bytes = 0;
  MPI_Buffer_detach(static_cast<void*>(&detached), &bytes);
}

/// The data moves while the sender is in a barrier. It is never buffered, as nobody waits for the send.
void send_unattended(Kind kind, int rank, MPI_Comm comm) {
  const Memory memory(kind, large, rank);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Isend(memory.pointer(), large, MPI_BYTE, 1, 0, comm, &request);
  if (rank == 1) MPI_Recv(memory.pointer(), large, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
  MPI_Barrier(comm);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_TRUE(rank > 1 || memory.holds(0));
}

// Only these messages are sure to go from GPU to GPU, and so to put their routes in the log.
TEST_F(Routes, CarryAMessageWhileItsSenderIsElsewhere) {
  for (const Kind kind : {Kind::device, Kind::managed}) send_unattended(kind, rank, comm);
}

TEST_F(Routes, CarryMemoryThatCannotBeMapped) {
  constexpr int bytes = 3'000'001;
  for (const Kind kind : {Kind::vmm, Kind::pool, Kind::variable}) {
    if (context() == nullptr || !supports(0, kind)) continue;
    send(kind, bytes, 1);
    receive(kind, bytes, 1);
  }
}

TEST_F(Routes, ServeANewAllocationAtTheAddressOfAFreedOne) {
  for (const int bytes : {64, large, 64}) {
    const Memory memory(Kind::device, bytes, rank == 0 ? bytes : 1);
    for (int repeat = 0; repeat < 3; ++repeat) {
      if (rank == 0) MPI_Send(memory.pointer(), bytes, MPI_BYTE, 1, 0, comm);
      if (rank == 1) MPI_Recv(memory.pointer(), bytes, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
    }
    EXPECT_TRUE(rank > 1 || memory.holds(bytes));
  }
}

// It must come first: every other test starts CUDA in the receiver.
TEST_F(Alone, AHostReceiverStartsNoCuda) {
  EXPECT_FALSE(driver::has_cuda_started()) << "it had started before the message";
  send(Kind::device, large, 1);
  if (rank != 1) return;
  Bytes bytes(large);
  MPI_Recv(bytes.data(), large, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
  EXPECT_TRUE(bytes == noise(large, 1));
  EXPECT_FALSE(driver::has_cuda_started());
}

TEST_F(Alone, ManagedMemoryArrives) { send_unattended(Kind::managed, rank, comm); }

TEST_F(Alone, AMessagePassesTwoGibibytes) {
  constexpr std::size_t bytes = (std::size_t{1} << 31U) + 4096;
  constexpr int count = bytes / sizeof(double);
  const std::array<std::size_t, 3> places{0, (std::size_t{1} << 31U) - 2048, bytes - 1024};
  if (rank > 1) return;
  const support::Buffer memory(context(), Kind::device, bytes);
  for (const std::size_t place : places) memory.write(noise(1024, place + rank), place);
  if (rank == 0) {
    EXPECT_EQ(MPI_Send(memory.pointer(), count, MPI_DOUBLE, 1, 0, comm), MPI_SUCCESS);
    return;
  }
  MPI_Status status;
  MPI_Probe(0, 0, comm, &status);
  EXPECT_EQ(count_of(status, MPI_DOUBLE), count);
  MPI_Recv(memory.pointer(), count, MPI_DOUBLE, 0, 0, comm, &status);
  EXPECT_EQ(count_of(status, MPI_DOUBLE), count);
  for (const std::size_t place : places) EXPECT_TRUE(memory.read(place, 1024) == noise(1024, place)) << place;
}

TEST_F(Rules, EitherSideMayUseAnyMemory) {
  for (const Kind kind : support::all_kinds) {
    if (context() == nullptr || !supports(0, kind)) continue;
    for (const int bytes : {0, 1, large}) {
      send(kind, bytes, 1, 5);
      receive(Kind::device, bytes, 1, 5);
      send(Kind::device, bytes, 2);
      receive(kind, bytes, 2);
    }
  }
}

TEST_F(Rules, ACommunicatorsInfoListsGpuMemory) {
  MPI_Info info = MPI_INFO_NULL;
  ASSERT_EQ(MPI_Comm_get_info(comm, &info), MPI_SUCCESS);
  std::array<char, MPI_MAX_INFO_VAL + 1> kinds{};
  int found = 0;
  MPI_Info_get(info, "mpi_memory_alloc_kinds", MPI_MAX_INFO_VAL, kinds.data(), &found);
  MPI_Info_free(&info);
  EXPECT_STREQ(kinds.data(), "mpi,system,cuda,cuda:device,cuda:host,cuda:managed");
}

TEST_F(Rules, NoTagIsReserved) {
  const int* largest = nullptr;
  int found = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&largest), &found);
  send(Kind::device, 8, 1, *largest);
  receive(Kind::device, 8, 1, *largest);
}

TEST_F(Rules, ReceivesMatchInTheOrderOfPostingNotOfWaiting) {
  const std::array sizes{8, 0, 24, 0, 16, 32};
  const Memory memory(Kind::device, 64 * sizes.size());
  std::array<MPI_Request, sizes.size()> requests{};
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (rank == 1)
      MPI_Irecv(memory.pointer(64 * i), 64, MPI_BYTE, i % 2 == 0 ? 0 : MPI_ANY_SOURCE, 0, comm, &requests.at(i));
    send(i == 4 ? Kind::pageable : Kind::device, sizes.at(i), sizes.at(i));
  }
  PMPI_Barrier(comm);  // The layer's would claim them all, in order.
  for (std::size_t i = sizes.size(); rank == 1 && i-- > 0;) {
    MPI_Status status;
    MPI_Wait(&requests.at(i), &status);
    EXPECT_EQ(count_of(status), sizes.at(i));
    EXPECT_EQ(memory.read(64 * i, sizes.at(i)), noise(sizes.at(i), sizes.at(i)));
  }
}

TEST_F(Rules, AProbeLooksPastMessagesThatReceivesHaveMatched) {
  const Memory memory(Kind::device, 8);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 1) MPI_Irecv(memory.pointer(), 8, MPI_BYTE, 0, MPI_ANY_TAG, comm, &request);
  send(Kind::device, 8, 1);
  send(Kind::device, 40, 2);
  if (rank != 1) return;
  MPI_Status status;
  MPI_Probe(MPI_ANY_SOURCE, 0, comm, &status);
  EXPECT_EQ(count_of(status, MPI_DOUBLE), 5);
  receive(Kind::pageable, 40, 2);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_TRUE(memory.holds(1));
}

TEST_F(Rules, AProbeDoesNotOvertakeAReceiveWhoseMessageHasArrivedUnnoticed) {
  const Memory memory(Kind::device, 8);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 1) MPI_Irecv(memory.pointer(), 8, MPI_BYTE, 0, 0, comm, &request);
  PMPI_Barrier(comm);
  send(Kind::device, 8, 1);
  send(Kind::device, 40, 2);
  PMPI_Barrier(comm);  // Both messages arrive here, where the layer does not see the first meet its receive.
  if (rank != 1) return;
  MPI_Status status;
  MPI_Probe(0, 0, comm, &status);
  EXPECT_EQ(count_of(status), 40);
  receive(Kind::pageable, 40, 2);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_TRUE(memory.holds(1));
}

TEST_F(Rules, TruncationIsReportedToTheReceiverAlone) {
  // With another receive under way, the layer cannot leave a blocking one to the real MPI.
  MPI_Request other = MPI_REQUEST_NULL;
  MPI_Irecv(nullptr, 0, MPI_BYTE, rank, 1, comm, &other);
  for (const Kind from : both_kinds) {
    for (const Kind to : both_kinds) {
      send(from, 64, 1);
      if (rank != 1) continue;
      const Memory memory(to, 64);
      EXPECT_EQ(class_of(MPI_Recv(memory.pointer(), 16, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE)), MPI_ERR_TRUNCATE);
      EXPECT_EQ(memory.read(16), Memory(Kind::pageable, 64).read(16));
    }
  }
  MPI_Send(nullptr, 0, MPI_BYTE, rank, 1, comm);
  MPI_Wait(&other, MPI_STATUS_IGNORE);
}

TEST_F(Rules, ASendCompletesWhileItsReceiverIsInABarrier) {
  for (const auto send_in_mode : {MPI_Send, MPI_Ssend}) {
    for (const Kind to : both_kinds) {
      const Memory memory(rank == 0 ? Kind::device : to, large, rank);
      MPI_Request request = MPI_REQUEST_NULL;
      if (rank == 1) MPI_Irecv(memory.pointer(), large, MPI_BYTE, 0, 0, comm, &request);
      if (rank == 0) send_in_mode(memory.pointer(), large, MPI_BYTE, 1, 0, comm);
      if (rank == 0) memory.write(Bytes(large));
      MPI_Barrier(comm);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      EXPECT_TRUE(rank != 1 || memory.holds(0));
    }
  }
}

TEST_F(Rules, ReadyAndBufferedSendsHaveEveryForm) {
  const std::array posts{MPI_Irsend, MPI_Ibsend, MPI_Rsend_init, MPI_Bsend_init, MPI_Ssend_init};
  const Memory memory(Kind::device, 8 * (posts.size() + 1), rank);
  Bytes room(2 * std::size_t{8 + MPI_BSEND_OVERHEAD});
  MPI_Buffer_attach(room.data(), static_cast<int>(room.size()));
  std::array<MPI_Request, posts.size() + 1> requests{};
  requests.fill(MPI_REQUEST_NULL);
  for (std::size_t i = 0; rank == 1 && i < requests.size(); ++i)
    MPI_Irecv(memory.pointer(8 * i), 8, MPI_BYTE, 0, 0, comm, &requests.at(i));
  MPI_Barrier(comm);
  for (std::size_t i = 0; rank == 0 && i < posts.size(); ++i) {
    posts.at(i)(memory.pointer(8 * i), 8, MPI_BYTE, 1, 0, comm, &requests.at(i));
    if (i >= 2) MPI_Start(&requests.at(i));
  }
  if (rank == 0) MPI_Rsend(memory.pointer(8 * posts.size()), 8, MPI_BYTE, 1, 0, comm);
  MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE);
  for (MPI_Request& request : requests) {
    if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
  }
  EXPECT_TRUE(rank > 1 || memory.holds(0));
  detach_buffer();
}

TEST_F(Rules, ShortSendsMayCross) {
  if (rank > 1) return;
  const Memory memory(Kind::device, 64, rank);
  MPI_Send(memory.pointer(), 64, MPI_BYTE, 1 - rank, 0, comm);
  MPI_Recv(memory.pointer(), 64, MPI_BYTE, 1 - rank, 0, comm, MPI_STATUS_IGNORE);
  EXPECT_TRUE(memory.holds(1 - rank));
}

TEST_F(Rules, ASynchronousSendWaitsForItsReceive) {
  const Memory memory(Kind::device, 8, 1);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Issend(memory.pointer(), 8, MPI_BYTE, 1, 0, comm, &request);
  for (int tries = 0; rank == 0 && tries < 5; ++tries) {
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    EXPECT_EQ(done, 0);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  MPI_Barrier(comm);
  receive(Kind::device, 8, 1);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

TEST_F(Rules, ABufferedSendCompletesAlone) {
  Bytes room(large + MPI_BSEND_OVERHEAD);
  MPI_Buffer_attach(room.data(), static_cast<int>(room.size()));
  if (rank == 0) MPI_Bsend(Memory(Kind::device, large, 1).pointer(), large, MPI_BYTE, 1, 0, comm);
  MPI_Barrier(comm);
  receive(Kind::device, large, 1);
  detach_buffer();
}

TEST_F(Rules, TheAttachedBufferMayBeOnAGpu) {
  constexpr int bytes = large + MPI_BSEND_OVERHEAD;
  const Memory room(Kind::device, bytes);
  for (const Kind from : both_kinds) {
    ASSERT_EQ(MPI_Buffer_attach(room.pointer(), bytes), MPI_SUCCESS);
    if (rank == 0) MPI_Bsend(Memory(from, large, 1).pointer(), large, MPI_BYTE, 1, 0, comm);
    MPI_Barrier(comm);
    receive(Kind::device, large, 1);
    void* detached = nullptr;
    int detached_bytes = 0;
    MPI_Buffer_detach(static_cast<void*>(&detached), &detached_bytes);
    EXPECT_EQ(detached, room.pointer());
    EXPECT_EQ(detached_bytes, bytes);
  }
}

TEST_F(Rules, ARefusedSendrecvSendsNothing) {
  for (const Kind kind : both_kinds) {
    const Memory memory(kind, 16);
    const auto swap = [&](int count, int source, int tag) {
      return class_of(MPI_Sendrecv(memory.pointer(), 8, MPI_BYTE, rank, 0, memory.pointer(8), count, MPI_BYTE, source,
                                   tag, comm, MPI_STATUS_IGNORE));
    };
    // The first message would be found by the last call, in place of its own.
    EXPECT_EQ(swap(8, size, 0), MPI_ERR_RANK);
    EXPECT_EQ(swap(8, rank, -7), MPI_ERR_TAG);
    EXPECT_EQ(swap(-1, rank, 0), MPI_ERR_COUNT);
    memory.write(noise(8, 5));
    EXPECT_EQ(swap(8, rank, 0), MPI_SUCCESS);
    EXPECT_EQ(memory.read(8), noise(8, 5));
  }
}

TEST_F(Rules, SendrecvShiftsRoundARingAndOffItsEnds) {
  const int next = (rank + 1) % size;
  const int previous = (rank + size - 1) % size;
  for (const Kind odd : both_kinds) {
    const Memory out(rank % 2 == 1 ? odd : Kind::device, large, rank);
    const Memory in(Kind::device, large, 99);
    MPI_Status status;
    MPI_Sendrecv(out.pointer(), large, MPI_BYTE, next == 0 ? MPI_PROC_NULL : next, 1, in.pointer(), large, MPI_BYTE,
                 rank == 0 ? MPI_PROC_NULL : previous, 1, comm, &status);
    EXPECT_TRUE(in.holds(rank == 0 ? 99 : previous));
    EXPECT_EQ(status.MPI_SOURCE, rank == 0 ? MPI_PROC_NULL : previous);
    MPI_Sendrecv_replace(out.pointer(), large, MPI_BYTE, next, 2, previous, 2, comm, &status);
    EXPECT_TRUE(out.holds(previous));
    EXPECT_EQ(count_of(status), large);
#if MPI_VERSION >= 4
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isendrecv_replace_c(out.pointer(), large, MPI_BYTE, previous, 3, next, 3, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_TRUE(out.holds(rank));
#endif
  }
}

TEST_F(Rules, CommunicatorsKeepTheirMessagesApart) {
  std::array<MPI_Comm, 5> others{};
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm_idup(comm, &others.at(0), &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Comm_split(comm, 0, -rank, &others.at(1));
  const int periodic = 1;
  MPI_Cart_create(comm, 1, &size, &periodic, 0, &others.at(2));
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(comm, rank == 0 ? 0 : 1, rank, &half);
  MPI_Intercomm_create(half, 0, comm, rank == 0 ? 1 : 0, 9, &others.at(3));
  MPI_Intercomm_merge(others.at(3), rank == 0 ? 0 : 1, &others.at(4));
  const std::array receivers{1, size - 2, 1, 0, 1};
  for (int i = 0; rank == 0 && i < 5; ++i) {
    MPI_Send(Memory(Kind::device, 8 + i, i).pointer(), 8 + i, MPI_BYTE, receivers.at(i), 0, others.at(i));
  }
  for (int i = 4; rank == 1 && i >= 0; --i) {
    const Memory memory(Kind::device, 8 + i, 99);
    MPI_Recv(memory.pointer(), 8 + i, MPI_BYTE, MPI_ANY_SOURCE, 0, others.at(i), MPI_STATUS_IGNORE);
    EXPECT_TRUE(memory.holds(i)) << i;
  }
  for (MPI_Comm& other : others) MPI_Comm_free(&other);
  MPI_Comm_free(&half);
}

TEST_F(Rules, ThousandsOfMessagesMayWait) {
  // More markers than there are tickets, then more empty messages than there is room to record.
  constexpr int total = 3300;
  const auto bytes_in = [](int i) { return i < 1040 || i % 500 == 0 ? 1 : 0; };
  const Memory memory(Kind::device, total, rank);
  std::vector<MPI_Request> requests(rank < 2 ? total : 0);
  for (int i = 0; rank == 0 && i < total; ++i)
    MPI_Isend(memory.pointer(i), bytes_in(i), MPI_BYTE, 1, 0, comm, &requests[i]);
  MPI_Barrier(comm);
  for (int i = 0; rank == 1 && i < total; ++i) MPI_Irecv(memory.pointer(i), 1, MPI_BYTE, 0, 0, comm, &requests[i]);
  if (rank == 1) MPI_Waitall(total, requests.data(), MPI_STATUSES_IGNORE);
  MPI_Barrier(comm);
  if (rank == 0) MPI_Waitall(total, requests.data(), MPI_STATUSES_IGNORE);
  Bytes expected = noise(total, rank);
  const Bytes sent = noise(total, 0);
  for (int i = 0; rank == 1 && i < total; ++i) expected[i] = bytes_in(i) == 0 ? expected[i] : sent[i];
  EXPECT_TRUE(memory.read() == expected);
  send(Kind::device, 8, 1);
  receive(Kind::device, 8, 1);
}

TEST_F(Rules, BadArgumentsAreErrors) {
  const Memory memory(Kind::device, 4096);
  EXPECT_EQ(class_of(MPI_Send(memory.pointer(), 8, MPI_BYTE, size, 0, comm)), MPI_ERR_RANK);
  EXPECT_EQ(class_of(MPI_Send(memory.pointer(), 8, MPI_BYTE, rank, -7, comm)), MPI_ERR_TAG);
  EXPECT_EQ(class_of(MPI_Send(nullptr, 0, MPI_BYTE, rank, -7, comm)), MPI_ERR_TAG);
  EXPECT_EQ(class_of(MPI_Recv(memory.pointer(), -1, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE)), MPI_ERR_COUNT);
  EXPECT_EQ(class_of(MPI_Send(memory.pointer(), 64 << 20, MPI_BYTE, rank, 0, comm)), MPI_ERR_BUFFER);
}

TEST_F(Rules, ThreadsShareACommunicator) {
  int level = 0;
  MPI_Query_thread(&level);
  if (level != MPI_THREAD_MULTIPLE || rank > 1) return;
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int tag = 0; tag < 3; ++tag) {
    threads.emplace_back([this, tag] {
      for (int round = 0; round < 6; ++round) {
        const Memory out(both_kinds.at(round % 3 / 2), 100 + tag, 10 * tag + round);
        const Memory in(both_kinds.at(round % 2), 100 + tag);
        MPI_Sendrecv(out.pointer(), 100 + tag, MPI_BYTE, 1 - rank, tag, in.pointer(), 100 + tag, MPI_BYTE,
                     MPI_ANY_SOURCE, tag, comm, MPI_STATUS_IGNORE);
        EXPECT_TRUE(in.holds(10 * tag + round));
      }
    });
  }
}

}  // namespace
}  // namespace gpupeer::mpi_test
