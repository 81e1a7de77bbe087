// The requests that the layer has handed to the application. Most handles are inactive persistent requests of the real
// MPI, borrowed for being unique and convertible to Fortran. Such a handle is called a placeholder. The functions need
// the LayerLock, unless they say otherwise.
#pragma once

#include <mpi.h>

#include <functional>
#include <optional>

#include "mpi/messages/pending.hpp"

namespace gpupeer::mpi {

struct Request {
  MPI_Request handle = MPI_REQUEST_NULL;
  PendingRef pending;  ///< Null while a persistent request is inactive.

  /// Set for a persistent request. It begins a round, and returns an MPI error code.
  std::function<int(PendingRef& round)> start;
  std::optional<CommunicatorHold> hold;
  const char* call = "";

  bool placeholder = true;  ///< False if the handle is the operation's own.
  bool reusable = true;     ///< False if the placeholder belongs to a communicator of the application's.
};

/// Null if it is the real MPI's own.
[[nodiscard]] Request* find_request(MPI_Request handle);

[[nodiscard]] MPI_Request make_request(PendingRef pending);

/// The same, but the handle is a request of the real MPI, which `pending` keeps until it reports its result.
[[nodiscard]] MPI_Request adopt_request(MPI_Request real, PendingRef pending);

/// The operation behind any request, which is then no longer valid.
[[nodiscard]] PendingRef take_over(const char* call, MPI_Comm comm, MPI_Request handle);

/// Starts a persistent request.
int start_request(Request& request);

/// Completes a request whose operation is done, as a wait does, and returns its error code.
int retire(Request& request, MPI_Request* handle, MPI_Status* status);

/// Lets the operation go on with nobody waiting for it.
void abandon(PendingRef pending);
void free_request(Request& request);
/// Advances those operations.
void progress_freed_requests();
/// Also waits for the receives that have been matched. It is for the end of a call from which the application may learn
/// that they have arrived. Any other call must not wait, since the GPU work that holds one up may depend on this rank.
void finish_matched_freed_requests();
[[nodiscard]] bool has_freed_requests();

void free_placeholders();

// The next three take the LayerLock themselves.

/// Has every wait and test follow `*request`, which the real MPI has just started, and which must not be one of the
/// handles that it shares among operations that were complete at once. `finish` runs once
/// the real one has succeeded, before the application hears of it, on a thread that may call MPI. It is destroyed soon
/// after, so it may own buffers. An exception from it becomes an MPI error of `call` on `comm`.
void finish_with(const MPI_Request* request, const char* call, MPI_Comm comm, std::function<void()> finish);

/// A persistent request. Each MPI_Start calls `start`, which begins a non-blocking operation through the layer and
/// returns an MPI error code. `comm` stays usable until the request is freed.
[[nodiscard]] MPI_Request make_persistent(const char* call, MPI_Comm comm, std::function<int(MPI_Request*)> start);

/// Adds work to each round of a persistent request of the real MPI: `before` at its start, and `after` as `finish_with`
/// does. The application keeps that handle, since Open MPI's Fortran bindings store things in a collective's request.
/// Both functions are destroyed once the application has freed it, and the real request is then theirs to free.
void wrap_persistent(MPI_Request request, const char* call, MPI_Comm comm, std::function<void()> before,
                     std::function<void()> after);

}  // namespace gpupeer::mpi
