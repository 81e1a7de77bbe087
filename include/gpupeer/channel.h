/* Channels: ordered messages between two processes of one user on one host, from and to any memory that gpupeer_copy
 * takes. Between GPUs the data goes through CUDA IPC where the link is proven, or else through shared pinned memory.
 *
 * Meeting. The processes meet at an abstract Unix socket, so they must share a network namespace. A listener turns away
 * another user or another version of the protocol, and goes on waiting.
 *
 * Order. The nth send meets the other process's nth receive. Nothing is buffered: a send completes once its receive has
 * been started and has the data, so two processes that both block in a send wait for each other. Started operations go
 * on without further calls, and small ones that are under way together move as one batch.
 *
 * Streams. An operation begins after the work that was on its stream when it was started; with GPUPEER_NO_STREAM, at
 * once. The stream itself never waits for the peer: put work that needs the data on it after the operation completes.
 * Until then, leave the buffer alone and allocated.
 *
 * Timeouts are in seconds. GPUPEER_FOREVER is none; any other below 0 has already passed. An operation that is given up
 * before it has met its counterpart is as if it had never been started. One that has met it gets a quarter of a second
 * more, and then the channel is closed. Either way, once the call has returned, neither process touches the buffer
 * again, unless the status is GPUPEER_ERROR_BUFFER_LOST. To make sure of that, it waits for copies already on a GPU,
 * and for a peer that is suspended in the middle of one.
 *
 * Errors. A message longer than the receive's buffer is dropped, and both operations fail with
 * GPUPEER_ERROR_INVALID_ARGUMENT. If every route for a message is known to be broken, both fail with
 * GPUPEER_ERROR_NO_ROUTE. The channel stays usable after either. If the peer ends or closes the channel, all operations
 * fail with GPUPEER_ERROR_CLOSED within a second. A receive succeeds only if the whole message has arrived.
 *
 * Hangs. A copy that has started on the GPU and then makes no progress for 5 s closes the channel. In both processes,
 * the operations whose buffers it may still read or write fail with GPUPEER_ERROR_BUFFER_LOST, and the others with
 * GPUPEER_ERROR_CLOSED. A lost buffer must never be reused or freed. Until the hang is noticed, calls on the channel
 * may outlast their timeouts. The functions that release a channel or request give no status, so to learn whether a
 * buffer is lost, call gpupeer_request_cancel before gpupeer_request_free. The channel's own streams, mappings and
 * pinned memory stay taken until the process ends.
 *
 * A long message moves in pieces of 32 MiB, or 512 MiB within a GPU, and each has its own 5 s. Time does not count
 * while a copy waits for the caller's streams or kernels, or while the process is suspended. Where that is in doubt, as
 * while the default stream is busy, the 5 s become about a minute. After one hang on a GPU, the process's other copies
 * there get 5 s whether they start or not. Two hangs are not detected: a copy that never starts because another program
 * has hung the GPU, and a staged copy in memory that could not be pinned.
 *
 * Fork. A channel belongs to the process that opened it. A forked child may release its copies of the channel and the
 * requests, or exit, with no effect on the parent or the peer. Starting or waiting for an operation there fails with
 * GPUPEER_ERROR_CLOSED.
 *
 * Memory. The peer keeps up to 1,024 of this process's allocations mapped. A freed one is unmapped within about
 * 0.1 s, and all are after a second of idleness. A busy default stream in the peer delays that. Close a channel before
 * destroying a context that it has used. Every function is thread-safe, but a channel or request must not be used
 * during or after its release. */
#ifndef GPUPEER_CHANNEL_H
#define GPUPEER_CHANNEL_H

#include "gpupeer/gpupeer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* These two stand for a stream in this header's functions alone. The first says that the buffer is ready now. */
#define GPUPEER_NO_STREAM ((gpupeer_stream) - 1)
/* The legacy default stream of the buffer's own context, whichever context is current. */
#define GPUPEER_BUFFER_STREAM ((gpupeer_stream) - 2)

typedef struct gpupeer_channel gpupeer_channel;
typedef struct gpupeer_request gpupeer_request;

/* A completed operation. Wherever one is asked for, null will do. */
typedef struct gpupeer_message_info {
  size_t size;  /* Set this to sizeof(gpupeer_message_info). */
  size_t bytes; /* The length of the message. */
  gpupeer_route_kind kind;
  const char* reason; /* Why it took that route. Valid until the process ends. */
} gpupeer_message_info;

/* One process listens and one connects, in either order. A name has up to 80 bytes, and is free again once they meet.
 */
GPUPEER_API gpupeer_status gpupeer_channel_listen(const char* name, double timeout, gpupeer_channel** channel);
GPUPEER_API gpupeer_status gpupeer_channel_connect(const char* name, double timeout, gpupeer_channel** channel);

/* Fails the operations that are left, and releases the channel. Their requests must still be released. */
GPUPEER_API void gpupeer_channel_close(gpupeer_channel* channel);

/* These block until the operation completes, and give it up at the timeout. */
GPUPEER_API gpupeer_status gpupeer_send(gpupeer_channel* channel, const void* buffer, size_t bytes,
                                        gpupeer_stream stream, double timeout, gpupeer_message_info* info);
GPUPEER_API gpupeer_status gpupeer_receive(gpupeer_channel* channel, void* buffer, size_t capacity,
                                           gpupeer_stream stream, double timeout, gpupeer_message_info* info);

/* These return at once, except that the first messages may wait for the GPU while streams are made, memory is pinned
 * and a kernel is loaded. They also wait while memory that the peer has freed is unmapped. */
GPUPEER_API gpupeer_status gpupeer_start_send(gpupeer_channel* channel, const void* buffer, size_t bytes,
                                              gpupeer_stream stream, gpupeer_request** request);
GPUPEER_API gpupeer_status gpupeer_start_receive(gpupeer_channel* channel, void* buffer, size_t capacity,
                                                 gpupeer_stream stream, gpupeer_request** request);

/* Gives the operation's outcome, or GPUPEER_ERROR_TIMEOUT if it is still under way, as it then stays. */
GPUPEER_API gpupeer_status gpupeer_request_wait(gpupeer_request* request, double timeout, gpupeer_message_info* info);

/* Gives the operation up if it is still under way. The outcome, here and from then on, is GPUPEER_ERROR_CANCELLED if it
 * had not met its counterpart. */
GPUPEER_API gpupeer_status gpupeer_request_cancel(gpupeer_request* request, gpupeer_message_info* info);

/* Gives the operation up if it is still under way, and releases the request. */
GPUPEER_API void gpupeer_request_free(gpupeer_request* request);

#ifdef __cplusplus
}
#endif

#endif
