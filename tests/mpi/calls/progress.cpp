// A collective that the layer carries must finish wherever the real MPI's would, whatever the ranks do meanwhile.
#include "base/units.hpp"
#include "support/test_cuda.hpp"
#include "trial.hpp"

namespace gpupeer::mpi_calls {
namespace {

using support::Buffer;
using support::Kind;

constexpr int block = 65 * base::kib;

/// A broadcast of seeded data from rank 0.
class Broadcast {
 public:
  Broadcast(CUcontext context, unsigned seed)
      : buffer_(context, Kind::device, block), expected_(support::noise(block, seed)) {
    buffer_.write(World().rank == 0 ? expected_ : support::Bytes(block));
  }

  void start(MPI_Comm comm = MPI_COMM_WORLD) { MPI_Ibcast(buffer_.pointer(), block, MPI_BYTE, 0, comm, &request_); }
  void finish(const char* what) {
    MPI_Wait(&request_, MPI_STATUS_IGNORE);
    require(buffer_.read() == expected_, what);
  }

 private:
  Buffer buffer_;
  support::Bytes expected_;
  MPI_Request request_ = MPI_REQUEST_NULL;
};

void try_beside_a_blocking_call(const Trial& trial, const World& world) {
  Broadcast broadcast(trial.context(), 1);
  broadcast.start();
  if (world.rank == 0) MPI_Barrier(MPI_COMM_WORLD);
  broadcast.finish("a collective whose root is held up in the real MPI");
  if (world.rank != 0) MPI_Barrier(MPI_COMM_WORLD);
}

void try_behind_a_long_host_message(const Trial& trial, const World& world) {
  std::vector<char> message(4 * base::mib);
  MPI_Request request = MPI_REQUEST_NULL;
  const int bytes = static_cast<int>(message.size());
  if (world.rank == 0) MPI_Isend(message.data(), bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
  if (world.rank == 1) MPI_Recv(message.data(), bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  Broadcast broadcast(trial.context(), 2);
  broadcast.start();
  broadcast.finish("a collective that a rank reaches only after a host message");
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/// Each rank sends seeded data to the next. It goes in many short messages, so that a kernel copies them together.
void try_sending_to_next_rank(CUcontext context, const World& world, unsigned seed) {
  constexpr int part = base::kib;
  const int next = (world.rank + 1) % world.size;
  const int previous = (world.rank + world.size - 1) % world.size;
  const Buffer sent(context, Kind::device, block);
  const Buffer received(context, Kind::device, block);
  sent.write(support::noise(block, seed + world.rank));
  std::vector<MPI_Request> requests;
  for (int at = 0; at < block; at += part) {
    MPI_Irecv(driver::to_pointer(received.at(at)), part, MPI_BYTE, previous, 0, MPI_COMM_WORLD,
              &requests.emplace_back());
    MPI_Isend(driver::to_pointer(sent.at(at)), part, MPI_BYTE, next, 0, MPI_COMM_WORLD, &requests.emplace_back());
  }
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  require(received.read() == support::noise(block, seed + previous), "messages to the next rank");
}

/// There are more than the layer carries at once, and the others start only when rank 0 has started all.
void try_many_at_once(const Trial& trial, const World& world) {
  MPI_Comm comm{};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  std::vector<std::unique_ptr<Broadcast>> all(80);
  for (unsigned seed = 0; seed < all.size(); ++seed) all[seed] = std::make_unique<Broadcast>(trial.context(), seed);
  if (world.rank != 0) MPI_Barrier(MPI_COMM_WORLD);
  for (const auto& broadcast : all) broadcast->start(comm);
  if (world.rank == 0) MPI_Barrier(MPI_COMM_WORLD);
  for (; !all.empty(); all.pop_back()) all.back()->finish("one of many collectives");
  MPI_Comm_free(&comm);
}

void try_behind_unreceived_messages(const Trial& trial, const World& world) {
  constexpr int count = 1200;
  const Buffer bytes(trial.context(), Kind::device, count);
  std::vector<MPI_Request> requests(count, MPI_REQUEST_NULL);
  auto* const first = static_cast<char*>(bytes.pointer());
  for (int i = 0; i < count && world.rank == 0; ++i)
    MPI_Isend(first + i, 1, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
  Broadcast broadcast(trial.context(), 3);
  broadcast.start();
  broadcast.finish("a collective behind messages that nobody has received");
  for (int i = 0; i < count && world.rank == 1; ++i)
    MPI_Irecv(first + i, 1, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
  MPI_Waitall(count, requests.data(), MPI_STATUSES_IGNORE);
}

/// The last rank has no part in the call, and makes it only when the others have finished theirs.
void try_with_a_late_idle_rank(const Trial& trial, const World& world) {
  if (world.size < 3) return;
  MPI_Comm comm{};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  const Buffer sent(trial.context(), Kind::device, block);
  const Buffer received(trial.context(), Kind::device, block);
  sent.write(support::noise(block, world.rank));
  std::vector<int> counts(world.size);
  const std::vector<int> places(world.size);
  counts[1] = block;
  if (world.rank >= 2) MPI_Barrier(MPI_COMM_WORLD);
  MPI_Gatherv(sent.pointer(), counts[world.rank], MPI_BYTE, received.pointer(), counts.data(), places.data(), MPI_BYTE,
              0, comm);
  MPI_Comm_free(&comm);
  if (world.rank < 2) MPI_Barrier(MPI_COMM_WORLD);
  require(world.rank != 0 || received.read() == support::noise(block, 1), "a gather that a rank joins late");
}

/// The communicator returns its errors only from the last call on.
void try_truncation(const Trial& trial, const World& world, int bytes) {
  MPI_Comm comm{};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  const Buffer sent(trial.context(), Kind::device, 2UL * bytes);
  const Buffer received(trial.context(), Kind::device, static_cast<std::size_t>(bytes) * world.size);
  const auto gather = [&](int sent_bytes) {
    return MPI_Gather(sent.pointer(), sent_bytes, MPI_BYTE, received.pointer(), bytes, MPI_BYTE, 0, comm);
  };
  gather(bytes);
  gather(bytes);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  const int result = gather(world.rank == 1 ? 2 * bytes : bytes);
  int error_class = MPI_SUCCESS;
  MPI_Error_class(result, &error_class);
  require(error_class == (world.rank == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS), "a block that is too long");
  MPI_Comm_free(&comm);
}

/// Rank 0's block is expected to be much longer than it is, and then much shorter. Neither may leave a rank waiting.
void try_all_gather_with_wrong_counts(const Trial& trial, const World& world, int bytes) {
  MPI_Comm comm{};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  const int longest = 20 * bytes;
  const Buffer sent(trial.context(), Kind::device, longest);
  const Buffer received(trial.context(), Kind::device, static_cast<std::size_t>(longest) * world.size);
  sent.write(support::noise(bytes, world.rank));
  std::vector<int> counts(world.size, bytes);
  std::vector<int> places(world.size);
  for (int rank = 0; rank < world.size; ++rank) places[rank] = rank * longest;
  const auto error_class_of = [&](int sent_bytes, int expected_bytes) {
    counts.front() = expected_bytes;
    const int result = MPI_Allgatherv(sent.pointer(), world.rank == 0 ? sent_bytes : bytes, MPI_BYTE,
                                      received.pointer(), counts.data(), places.data(), MPI_BYTE, comm);
    for (int rank = 0; rank < world.size; ++rank)
      require(received.read(places[rank], bytes) == support::noise(bytes, rank), "the blocks of an all-gather");
    int error_class = MPI_SUCCESS;
    MPI_Error_class(result, &error_class);
    return error_class;
  };
  require(error_class_of(bytes, bytes) == MPI_SUCCESS, "a communicator's first all-gather");
  require(error_class_of(bytes, longest) == MPI_SUCCESS, "an all-gather with a block that is too short");
  require(error_class_of(longest, bytes) == (world.rank == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS),
          "an all-gather with a block that is too long");
  MPI_Comm_free(&comm);
}

}  // namespace

void try_progress(Trial& trial) {
  const World world;
  try_beside_a_blocking_call(trial, world);
  try_behind_a_long_host_message(trial, world);
  try_many_at_once(trial, world);
  try_behind_unreceived_messages(trial, world);
  try_with_a_late_idle_rank(trial, world);
  try_truncation(trial, world, block);
}

void try_failures_across_hosts(Trial& trial) {
  constexpr int bytes = 512 * base::kib;
  const World world;
  // MPICH 4.0 gives the errors that a test finds to the world's handler.
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  try_truncation(trial, world, bytes);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
  try_all_gather_with_wrong_counts(trial, world, bytes);
  for (unsigned round = 0; round < 4; ++round) {
    const driver::Context context = driver::create_context(0);
    const Buffer blocks(context.get(), Kind::device, std::size_t{bytes} * world.size);
    for (int rank = 0; rank < world.size; ++rank)
      blocks.write(support::noise(bytes, round + world.rank), std::size_t{bytes} * rank);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_BYTE, blocks.pointer(), bytes, MPI_BYTE, MPI_COMM_WORLD);
    require(blocks.read(0, bytes) == support::noise(bytes, round), "an all-to-all in a new context");
  }
}

/// The layer learns which GPU each rank uses from a message to itself.
void try_turns(Trial& trial) {
  const Buffer own(trial.context(), Kind::device, 1);
  MPI_Sendrecv(own.pointer(), 1, MPI_BYTE, 0, 0, std::array<char, 1>().data(), 1, MPI_BYTE, 0, 0, MPI_COMM_SELF,
               MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
  try_beside_a_blocking_call(trial, World());
}

/// The first messages are those of a context that is then destroyed. Later, rank 1 resets its primary context, which
/// keeps its handle. No other suite may run before this one.
void try_messages_after_resets(Trial& trial) {
  const World world;
  try_sending_to_next_rank(driver::create_context(0).get(), world, 1);
  try_sending_to_next_rank(trial.context(), world, 2);
  if (world.rank == 1) test_cuda().device_primary_ctx_reset(0);
  try_sending_to_next_rank(driver::retain_primary_context(0).get(), world, 3);
}

/// Rank 1 replaces its context between collectives and messages, and the others keep theirs.
void try_after_reset(Trial& /*trial*/) {
  const World world;
  driver::Context context = driver::create_context(0);
  for (unsigned round = 0; round < 4; ++round) {
    if (world.rank == 1 && round > 0) {
      context.reset();
      context = driver::create_context(0);
    }
    Broadcast broadcast(context.get(), round);
    if (world.rank != 0) MPI_Barrier(MPI_COMM_WORLD);
    broadcast.start();
    if (world.rank == 0) MPI_Barrier(MPI_COMM_WORLD);
    broadcast.finish("a collective in a new context");
    try_sending_to_next_rank(context.get(), world, round);
  }
}

}  // namespace gpupeer::mpi_calls
