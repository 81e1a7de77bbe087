// An error that is returned must leave no other rank waiting. These errors end the GPU messages between two ranks for
// good, so each suite needs a job of its own.
#include <array>
#include <optional>

#include "base/text.hpp"
#include "base/units.hpp"
#include "support/simulator.hpp"
#include "trial.hpp"

namespace gpupeer::mpi_calls {
namespace {

using support::Buffer;
using support::Kind;

constexpr int message_bytes = 256 * base::kib;

void require_error(int result, std::string_view cause, std::string_view call) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(result, text.data(), &length);
  require(result != MPI_SUCCESS && std::string_view(text.data()).find(cause) != std::string_view::npos,
          fmt::format("{} gave the result \"{}\"", call, text.data()));
}

}  // namespace

/// Rank 0 frees the buffer of a send before rank 1 has received it. The link must be one over which senders push.
void try_freed_buffer(Trial& trial) {
  const World world;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const Buffer kept(trial.context(), Kind::device, message_bytes);
  const auto receive = [&] {
    return MPI_Recv(kept.pointer(), message_bytes, MPI_BYTE, 1 - world.rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  };
  const auto send = [&] {
    return MPI_Send(kept.pointer(), message_bytes, MPI_BYTE, 1 - world.rank, 0, MPI_COMM_WORLD);
  };
  require((world.rank == 0 ? send() : receive()) == MPI_SUCCESS, "the message that proves the link");

  MPI_Request request = MPI_REQUEST_NULL;
  if (world.rank == 0) {
    const Buffer freed(trial.context(), Kind::device, message_bytes);
    MPI_Isend(freed.pointer(), message_bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  const std::string_view cause = world.rank == 0 ? "a buffer was freed" : "rank 0 has failed: a buffer was freed";
  require_error(world.rank == 0 ? MPI_Wait(&request, MPI_STATUS_IGNORE) : receive(), cause, "the message");
  require_error(send(), cause, "a later send");
  require_error(receive(), cause, "a later receive");
  require_error(MPI_Allreduce(MPI_IN_PLACE, kept.pointer(), message_bytes, MPI_UINT8_T, MPI_SUM, MPI_COMM_WORLD), cause,
                "a later collective");
}

/// The same for a send so short that it would complete by itself, by a copy to host memory, while its receiver is late.
void try_freed_short_buffer(Trial& trial) {
  constexpr int bytes = 1000;
  const World world;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  std::optional<Buffer> buffer(std::in_place, trial.context(), Kind::device, bytes);
  if (world.rank == 0) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(buffer->pointer(), bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    buffer.reset();
    int done = 0;
    for (const double start = MPI_Wtime(); MPI_Wtime() < start + 0.1;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    require(done == 0, "a send from a freed buffer does not complete by itself");
    MPI_Barrier(MPI_COMM_WORLD);
    require_error(MPI_Wait(&request, MPI_STATUS_IGNORE), "a buffer was freed", "the send");
  } else {
    MPI_Barrier(MPI_COMM_WORLD);
    require_error(MPI_Recv(buffer->pointer(), bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                  "rank 0 has failed: a buffer was freed", "the receive");
  }
}

/// Rank 0's driver answers as it does after a kernel has faulted.
void try_failed_gpu(Trial& trial) {
  const World world;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const Buffer buffer(trial.context(), Kind::device, message_bytes);
  if (world.rank == 0) support::simulator()->inject_error("cuEventRecord", 0, CUDA_ERROR_ILLEGAL_ADDRESS);
  for (const int bytes : {message_bytes, 8}) {
    const int result = world.rank == 0
                           ? MPI_Send(buffer.pointer(), bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD)
                           : MPI_Recv(buffer.pointer(), bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    require_error(result, "ILLEGAL_ADDRESS", "a message from a GPU that has failed");
  }
}

/// Rank 0 reduces more than the others. They notice in the first round, while it goes on to wait for their results.
void try_mismatched_counts(Trial& trial) {
  const World world;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const Buffer buffer(trial.context(), Kind::device, message_bytes);
  const int count = world.rank == 0 ? message_bytes : message_bytes / 2;
  const int result = MPI_Allreduce(MPI_IN_PLACE, buffer.pointer(), count, MPI_UINT8_T, MPI_SUM, MPI_COMM_WORLD);
  require_error(result, world.rank == 0 ? "counts differed" : "gpupeer", "a reduction with unequal counts");
}

}  // namespace gpupeer::mpi_calls
