// The results of the collectives that are long enough for the layer to carry them itself.
#include <algorithm>
#include <numeric>

#include "base/units.hpp"
#include "trial.hpp"

/// Compares a collective in the trial's form. Its arguments may name `send` and `receive`.
#define COMPARE(blocking, started, ...)                                             \
  trial_.compare(#blocking, [&]([[maybe_unused]] char* send, char* receive) {       \
    MPI_Request request = MPI_REQUEST_NULL;                                         \
    blocks_ ? blocking(__VA_ARGS__, comm_) : started(__VA_ARGS__, comm_, &request); \
    MPI_Wait(&request, MPI_STATUS_IGNORE);                                          \
  })

namespace gpupeer::mpi_calls {
namespace {

/// One communicator's collectives, on blocks of `count` elements of 4 KiB. An element is one run, or two with a hole.
class LongCalls {
 public:
  static constexpr int words = 1024;
  static constexpr int extent = (words + 8) * sizeof(int);

  LongCalls(Trial& trial, MPI_Comm comm, int count, bool blocks, bool in_place)
      : trial_(trial), comm_(comm), count_(count), blocks_(blocks), in_place_(in_place) {
    MPI_Comm_rank(comm, &rank_);
    MPI_Comm_size(comm, &size_);
    MPI_Type_contiguous(words, MPI_INT, &solid_);
    MPI_Type_vector(2, words / 2, words / 2 + 8, MPI_INT, &holed_);
    MPI_Type_commit(&solid_);
    MPI_Type_commit(&holed_);
  }
  LongCalls(const LongCalls&) = delete;
  LongCalls& operator=(const LongCalls&) = delete;
  ~LongCalls() {
    MPI_Type_free(&solid_);
    MPI_Type_free(&holed_);
  }

  void move() {
    const int root = trial_.pick(0, size_ - 1);
    const bool at_root = in_place_ && root == rank_;
    MPI_Datatype out = any_type();
    MPI_Datatype in = any_type();
    COMPARE(MPI_Bcast, MPI_Ibcast, receive, count_ * size_, rank_ == root ? out : in, root);
    COMPARE(MPI_Gather, MPI_Igather, unless(at_root, send), count_, out, receive, count_, in, root);
    COMPARE(MPI_Scatter, MPI_Iscatter, send, count_, out, unless(at_root, receive), count_, in, root);
    COMPARE(MPI_Allgather, MPI_Iallgather, unless(in_place_, send), count_, out, receive, count_, in);
    COMPARE(MPI_Alltoall, MPI_Ialltoall, unless(in_place_, send), count_, out, receive, count_, in);

    const int shift = trial_.pick(0, 2);
    const std::vector<int> each = by_rank([&](int rank) { return share(rank + shift); });
    const std::vector<int> pairs = by_rank([&](int rank) { return share(rank + rank_ + shift); });
    const std::vector<int> places = by_rank([&](int rank) { return (size_ - 2 - rank) * count_; });
    const std::vector<int> offsets = by_rank([&](int rank) { return places[rank] * extent; });
    std::vector<MPI_Datatype> types(size_, solid_);
    types.front() = holed_;
    const int mine = each[rank_];
    COMPARE(MPI_Gatherv, MPI_Igatherv, unless(at_root, send), mine, out, receive, each.data(), places.data(), in, root);
    COMPARE(MPI_Scatterv, MPI_Iscatterv, send, each.data(), places.data(), out, unless(at_root, receive), mine, in,
            root);
    COMPARE(MPI_Allgatherv, MPI_Iallgatherv, unless(in_place_, send), mine, out, receive, each.data(), places.data(),
            in);
    COMPARE(MPI_Alltoallv, MPI_Ialltoallv, unless(in_place_, send), pairs.data(), places.data(), out, receive,
            pairs.data(), places.data(), in);
    COMPARE(MPI_Alltoallw, MPI_Ialltoallw, send, pairs.data(), offsets.data(), types.data(), receive, pairs.data(),
            offsets.data(), types.data());
  }

  /// The blocks have different lengths.
  void all_gather() {
    const std::vector<int> each = by_rank([&](int rank) { return count_ / (rank + 1); });
    const std::vector<int> places = by_rank([&](int rank) { return rank * count_; });
    COMPARE(MPI_Allgatherv, MPI_Iallgatherv, unless(in_place_, send), each[rank_], solid_, receive, each.data(),
            places.data(), holed_);
  }

  void reduce() {
    const int root = trial_.pick(0, size_ - 1);
    const int part = count_ * words - trial_.pick(0, 3);
    const std::vector<int> parts = by_rank([&](int rank) { return rank == root ? 0 : part + part / size_ + rank; });
    // MPICH 4.0 crashes in a long reduction in place at any root but the first rank, with or without the layer.
    COMPARE(MPI_Reduce, MPI_Ireduce, unless(in_place_ && rank_ == 0 && root == 0, send), receive, part * size_,
            MPI_UNSIGNED, MPI_SUM, root);
    COMPARE(MPI_Allreduce, MPI_Iallreduce, unless(in_place_, send), receive, part * size_, MPI_INT, MPI_MAX);
    COMPARE(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, send, receive, part, MPI_UNSIGNED, MPI_PROD);
    COMPARE(MPI_Reduce_scatter, MPI_Ireduce_scatter, send, receive, parts.data(), MPI_UNSIGNED, MPI_SUM);
    COMPARE(MPI_Allreduce, MPI_Iallreduce, send, receive, part * size_, MPI_UNSIGNED, MPI_BXOR);
  }

 private:
  [[nodiscard]] MPI_Datatype any_type() const { return trial_.pick(0, 2) == 0 ? holed_ : solid_; }
  /// Now and then none.
  [[nodiscard]] int share(int index) const { return index % 3 == 0 ? 0 : count_ + 1 - index % 3; }
  static void* unless(bool in_place, char* buffer) { return in_place ? MPI_IN_PLACE : buffer; }

  [[nodiscard]] std::vector<int> by_rank(const std::function<int(int)>& value) const {
    std::vector<int> values(size_);
    for (int rank = 0; rank < size_; ++rank) values[rank] = value(rank);
    return values;
  }

  Trial& trial_;
  MPI_Comm comm_;
  int count_;
  bool blocks_;
  bool in_place_;
  int rank_ = 0;
  int size_ = 0;
  MPI_Datatype solid_{};
  MPI_Datatype holed_{};
};

template <class Number>
support::Bytes bytes_of(const std::vector<Number>& numbers) {
  const auto* const first = reinterpret_cast<const std::uint8_t*>(numbers.data());
  return {first, first + numbers.size() * sizeof(Number)};
}

/// Every rank can compute every input, so the expected result owes nothing to the real MPI. Reals are given values
/// whose sum depends on the order. With `host_rank`, that rank's buffer is in host memory, and it makes the call last.
template <class Number, class Combine>
void check_numbers(const Trial& trial, MPI_Datatype type, MPI_Op op, Combine combine, std::size_t bytes,
                   int host_rank) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const std::size_t count = bytes / sizeof(Number) + 1;
  const auto value = [](int of, std::size_t i) {
    const int whole = static_cast<int>((i * 7 + of * 31UL) % 251) - 125;
    return std::is_floating_point_v<Number> ? static_cast<Number>(whole / (0.3 + of)) : static_cast<Number>(whole);
  };
  std::vector<Number> mine(count);
  std::vector<Number> expected(count);
  for (std::size_t i = 0; i < count; ++i) {
    mine[i] = value(rank, i);
    expected[i] = value(0, i);
    for (int other = 1; other < size; ++other) expected[i] = static_cast<Number>(combine(expected[i], value(other, i)));
  }
  const support::Buffer buffer(trial.context(), rank == host_rank ? support::Kind::pageable : support::Kind::device,
                               count * sizeof(Number));
  buffer.write(bytes_of(mine));
  const int numbers_in_element = type == MPI_C_FLOAT_COMPLEX ? 2 : 1;
  const int elements = static_cast<int>(count) / numbers_in_element;
  if (count % numbers_in_element != 0) expected.back() = mine.back();
  const int before_host = (host_rank + 1) % size;
  if (rank == host_rank) MPI_Recv(nullptr, 0, MPI_INT, before_host, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Request request{};
  MPI_Iallreduce(MPI_IN_PLACE, buffer.pointer(), elements, type, op, MPI_COMM_WORLD, &request);
  if (host_rank >= 0 && rank == before_host) MPI_Send(nullptr, 0, MPI_INT, host_rank, 0, MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  require(buffer.read() == bytes_of(expected), fmt::format("a reduction of {}-byte numbers", sizeof(Number)));
}

void check_arithmetic(const Trial& trial, std::size_t bytes, int host_rank) {
  const auto smaller = [](auto a, auto b) { return std::min(a, b); };
  const auto larger = [](auto a, auto b) { return std::max(a, b); };
  const auto wrapped_product = [](auto a, auto b) { return std::uint64_t{a} * b; };
  check_numbers<float>(trial, MPI_FLOAT, MPI_SUM, std::plus(), bytes, host_rank);
  check_numbers<float>(trial, MPI_C_FLOAT_COMPLEX, MPI_SUM, std::plus(), bytes, host_rank);
  check_numbers<float>(trial, MPI_REAL, MPI_MIN, smaller, bytes, host_rank);
  check_numbers<double>(trial, MPI_DOUBLE, MPI_PROD, std::multiplies(), bytes, host_rank);
  check_numbers<std::int8_t>(trial, MPI_INT8_T, MPI_MIN, smaller, bytes, host_rank);
  check_numbers<std::uint16_t>(trial, MPI_UNSIGNED_SHORT, MPI_PROD, wrapped_product, bytes, host_rank);
  check_numbers<std::uint64_t>(trial, MPI_UINT64_T, MPI_MAX, larger, bytes, host_rank);
  check_numbers<long>(trial, MPI_LONG, MPI_SUM, std::plus(), bytes, host_rank);
}

/// The result replaces the start of the input, and MPI may leave anything after it.
void check_reduce_scatter_in_place(const Trial& trial, MPI_Comm comm, int part) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  std::vector<int> counts(size, 2 * part);
  counts.front() = 5;
  std::vector<int> input(std::reduce(counts.begin(), counts.end()));
  std::iota(input.begin(), input.end(), 0);
  const support::Buffer buffer(trial.context(), support::Kind::device, input.size() * sizeof(int));
  buffer.write(bytes_of(input));
  MPI_Reduce_scatter(MPI_IN_PLACE, buffer.pointer(), counts.data(), MPI_INT, MPI_SUM, comm);
  std::vector<int> expected(counts[rank]);
  int next = std::reduce(counts.begin(), counts.begin() + rank);
  for (int& sum : expected) sum = size * next++;
  require(buffer.read(0, expected.size() * sizeof(int)) == bytes_of(expected), "a reduce-scatter in place");
}

/// The world's ranks in reverse, so that no rank has its number on the host.
MPI_Comm reversed_world(int& size) {
  int rank = 0;
  MPI_Comm comm{};
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comm);
  return comm;
}

}  // namespace

void try_carried(Trial& trial) {
  constexpr int count = 18;
  int size = 0;
  MPI_Comm reversed = reversed_world(size);
  Trial own(trial.context(), trial.pick(1, 1000), (size + 1UL) * count * LongCalls::extent);
  for (const bool blocks : {true, false}) {
    for (const bool in_place : {false, true}) {
      LongCalls calls(own, blocks == in_place ? reversed : MPI_COMM_WORLD, count, blocks, in_place);
      calls.move();
      calls.reduce();
    }
  }
  check_reduce_scatter_in_place(trial, reversed, count * LongCalls::words);
  for (const int host_rank : {-1, size - 1}) check_arithmetic(trial, 16 * base::kib * size, host_rank);
  MPI_Comm_free(&reversed);
}

/// Broadcasts and reductions take two pieces or more.
void try_across_hosts(Trial& trial) {
  int size = 0;
  MPI_Comm reversed = reversed_world(size);
  const int count = 1100 / size;
  Trial own(trial.context(), trial.pick(1, 1000), (size + 1UL) * count * LongCalls::extent);
  LongCalls(own, reversed, count, true, true).move();
  LongCalls(own, MPI_COMM_WORLD, count, true, trial.pick(0, 1) == 0).reduce();
  // The longest block has more pieces than there are slots for them.
  Trial longer(trial.context(), trial.pick(1, 1000), (size + 1UL) * 3 * count * LongCalls::extent);
  LongCalls(longer, reversed, 3 * count, true, false).all_gather();
  // With one rank on each host, the real MPI carries this call, and MPICH 4.0 fails at it.
  if (size > 2) check_reduce_scatter_in_place(trial, reversed, 2 * count * LongCalls::words);
  MPI_Comm_free(&reversed);
}

/// It takes more than one segment.
void try_long_reduction(Trial& trial) {
  check_numbers<double>(trial, MPI_DOUBLE, MPI_SUM, std::plus(), 33 * base::mib, -1);
}

}  // namespace gpupeer::mpi_calls
