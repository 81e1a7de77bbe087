// Hundreds of messages in flight at once, which the layer matches, copies and completes in batches.
#include <numeric>
#include <random>

#include "rig.hpp"

namespace gpupeer::mpi_test {
namespace {

class Burst : public Job {
 protected:
  static constexpr int messages = 300;
  static constexpr std::size_t room = 5000;

  static int length_of(int index) { return index * 37 % static_cast<int>(room); }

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
  std::mt19937 generator(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test must be repeatable.
  for (const int seed : {2, 3}) {
    std::ranges::shuffle(order, generator);
    exchange(order, seed);
  }
  std::ranges::sort(order);
  exchange(order, 4);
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
