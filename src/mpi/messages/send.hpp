// Starts a send from GPU memory. To a peer on this host it goes as a marker (see marker_log.hpp), and to any other rank
// as an ordinary message from a copy in host memory. If a peer has not claimed the data after a short time, the sender
// copies it to host memory, puts that copy behind the offer, and completes.
#pragma once

#include "mpi/datatypes/elements.hpp"
#include "mpi/messages/pending.hpp"
#include "mpi/messages/real.hpp"

namespace gpupeer::mpi {

enum class Mode { standard, synchronous, buffered, ready };

/// The real MPI's non-blocking send.
int post_real_send(Mode mode, const MessageArguments& transfer, MPI_Request* request);

/// Whether a send needs the layer: its data is on a GPU, or it has no bytes and could be mistaken for a marker.
[[nodiscard]] inline bool needs_layer(const Elements& elements) {
  return elements.gpu_address() != 0 || elements.bytes() == 0;
}

struct SendOptions {
  bool snapshot = false;     ///< The buffer may be overwritten as soon as the send has started.
  bool is_blocking = false;  ///< The caller waits for this send, and for nothing else.
};

/// Starts a send. Takes the LayerLock itself.
[[nodiscard]] PendingRef start_send(const char* call, Mode mode, const MessageArguments& transfer,
                                    const Elements& elements, SendOptions options = {});

}  // namespace gpupeer::mpi
