// Hundreds of messages in flight at once, which the layer matches, copies and completes in batches.
#include <atomic>
#include <numeric>
#include <random>
#include <thread>

#include "rig.hpp"
#include "transfer/rig.hpp"

namespace gpupeer::mpi_test {
namespace {

class Burst : public Job {
 protected:
  static constexpr int messages = 300;
  static constexpr std::size_t room = 5000;

  static int length_of(int index) { return index * 37 % static_cast<int>(room); }

  [[nodiscard]] bool is_on_one_host() const {
    MPI_Comm host = MPI_COMM_NULL;
    int ranks = 0;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &ranks);
    MPI_Comm_free(&host);
    return ranks == size;
  }

  /// Rank 0 sends message n with tag n from the nth part of its memory. Every seventh comes from host memory. Rank 1
  /// posts its receives in the given order, and checks their statuses and data.
  void exchange(const std::vector<int>& order, int seed) const {
    const Memory on_gpu(Kind::device, messages * room, rank == 0 ? seed : 0);
    const Memory on_host(Kind::pageable, messages * room, seed);
    std::vector<MPI_Request> requests(messages);
    std::vector<MPI_Status> statuses(messages);
    for (int index = 0; rank == 0 && index < messages; ++index) {
      const Memory& memory = index % 7 == 0 ? on_host : on_gpu;
      MPI_Isend(memory.pointer(index * room), length_of(index), MPI_BYTE, 1, index, comm, &requests[index]);
    }
    for (const int index : rank == 1 ? order : std::vector<int>())
      MPI_Irecv(on_gpu.pointer(index * room), length_of(index), MPI_BYTE, 0, index, comm, &requests[index]);
    if (rank > 1) return;
    EXPECT_EQ(MPI_Waitall(messages, requests.data(), statuses.data()), MPI_SUCCESS);
    EXPECT_EQ(std::ranges::count(requests, MPI_REQUEST_NULL), messages);
    if (rank != 1) return;
    Bytes expected = noise(messages * room, 0);
    const Bytes sent = noise(messages * room, seed);
    for (int index = 0; index < messages; ++index) {
      EXPECT_EQ(std::pair(statuses[index].MPI_TAG, count_of(statuses[index])), std::pair(index, length_of(index)));
      std::copy_n(&sent[index * room], length_of(index), &expected[index * room]);
    }
    EXPECT_TRUE(on_gpu.read() == expected);
  }
};

TEST_F(Burst, ArrivesWholeInWhateverOrderItIsReceived) {
  std::vector<int> order(messages);
  std::iota(order.begin(), order.end(), 0);
  exchange(order, 1);
  // Each shuffle also scatters the ids that the next burst's offers get.
  std::mt19937 generator(7);  // NOLINT(bugprone-random-generator-seed): the test must be repeatable.
  for (const int seed : {2, 3}) {
    std::ranges::shuffle(order, generator);
    exchange(order, seed);
  }
  std::ranges::sort(order);
  exchange(order, 4);
}

TEST_F(Burst, IsSentWholeWhileAnEarlierRequestOfTheWaitIsHeldUpOnTheGpu) {
  if (!is_on_one_host()) GTEST_SKIP() << "needs memory that the ranks share";
  constexpr int many = 1000;  // The real MPI has no room for so many markers while their receiver is not calling it.
  const Memory memory(Kind::device, many + 1, rank);
  send(Kind::device, 8, 1);  // The first message sets things up, which may wait for the GPU.
  receive(Kind::device, 8, 1);
  MPI_Win window = MPI_WIN_NULL;
  int* step = nullptr;
  MPI_Aint bytes = 0;
  int unit = 0;
  MPI_Win_allocate_shared(rank == 0 ? sizeof(int) : 0, 1, MPI_INFO_NULL, comm, static_cast<void*>(&step), &window);
  MPI_Win_shared_query(window, 0, &bytes, &unit, static_cast<void*>(&step));
  const std::atomic_ref shared_step(*step);
  const auto await = [&](int wanted) {
    return base::Deadline(std::chrono::seconds(20)).wait_for([&] { return shared_step >= wanted; });
  };
  if (rank == 0) shared_step = 0;
  if (rank == 1) MPI_Send(&unit, 1, MPI_BYTE, 0, 1, comm);
  PMPI_Barrier(comm);
  std::vector<MPI_Request> requests(many + 1, MPI_REQUEST_NULL);
  if (rank == 0) {
    for (int index = 1; index <= many; ++index)
      MPI_Isend(memory.pointer(index), 1, MPI_BYTE, 1, 0, comm, &requests[index]);
    transfer::Gate gate;
    gate.hold(driver::BoundStream{context(), nullptr});
    MPI_Irecv(memory.pointer(0), 1, MPI_BYTE, 1, 1, comm, requests.data());
    const std::jthread opener([&] {
      EXPECT_TRUE(await(2));
      gate.open();
    });
    shared_step = 1;
    MPI_Waitall(many + 1, requests.data(), MPI_STATUSES_IGNORE);
  } else if (rank == 1) {
    EXPECT_TRUE(await(1));
    for (int index = 1; index <= many; ++index)
      MPI_Irecv(memory.pointer(index), 1, MPI_BYTE, 0, 0, comm, &requests[index]);
    MPI_Waitall(many + 1, requests.data(), MPI_STATUSES_IGNORE);
    shared_step = 2;
    Bytes expected = noise(many + 1, 0);
    expected.front() = noise(1, 1).front();
    EXPECT_TRUE(memory.read() == expected);
  }
  MPI_Win_free(&window);
}

TEST_F(Burst, WithOneMessageTooLongGivesEveryRequestItsOwnResult) {
  constexpr int too_long = 100;
  // Both MPIs give the errors of a wait for many to the world's handler.
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const Memory memory(Kind::device, messages * room, rank);
  std::vector<MPI_Request> requests(messages);
  std::vector<MPI_Status> statuses(messages);
  for (int index = 0; index < messages; ++index) {
    statuses[index].MPI_ERROR = MPI_ERR_UNKNOWN;
    void* const part = memory.pointer(index * room);
    if (rank == 0) MPI_Isend(part, index == too_long ? 9 : 8, MPI_BYTE, 1, 0, comm, &requests[index]);
    if (rank == 1) MPI_Irecv(part, 8, MPI_BYTE, 0, 0, comm, &requests[index]);
  }
  if (rank < 2)
    EXPECT_EQ(class_of(MPI_Waitall(messages, requests.data(), statuses.data())),
              rank == 0 ? MPI_SUCCESS : MPI_ERR_IN_STATUS);
  for (int index = 0; rank == 1 && index < messages; ++index)
    EXPECT_EQ(class_of(statuses[index].MPI_ERROR), index == too_long ? MPI_ERR_TRUNCATE : MPI_SUCCESS) << index;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

}  // namespace
}  // namespace gpupeer::mpi_test
