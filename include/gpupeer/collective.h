/* Collectives among 1 to 16 ranks on one host. The ranks may be processes of one user, or GPUs of one process. They
 * need no P2P: a rank pushes to another over a proven link, and otherwise writes shared pinned memory that the other
 * reads.
 *
 * Calls. All ranks make the same calls in the same order, with the same sizes, type, operation and root. A call puts
 * its work on the stream and returns without waiting for the GPU or for another rank. So one thread may make the call
 * for several ranks in turn. (Where copy engines carry a long call between processes, it can fill CUDA's queue of work,
 * and then waits for room there.) The stream must belong to the rank's context; null is that context's legacy default
 * stream. A group's calls run one after another, whichever streams they are on.
 *
 * Buffers may be in the memory of the rank's own GPU, or be managed or pinned, and have any length and alignment. The
 * source and the destination must not overlap, except in place as each function describes.
 *
 * Arithmetic. Ranks' values are combined in rank order, so every rank gets the same bits, in every run and on every
 * route. The 16-bit floating-point types are combined as floats and rounded once. Integers wrap around, and their
 * average is the wrapped sum divided towards zero. The minimum or maximum of a number and a NaN is the number.
 *
 * Graphs. Every call can be captured, and all ranks must then capture it and replay it together. gpupeer cannot order a
 * replay against the group's other calls and replays, so use one stream for them, or order them yourself. If ranks run
 * them in different orders, the group fails.
 *
 * Failure. A group fails if a rank that is waited for has ended, closed or aborted, if ranks make different calls, or
 * if a wait outlasts the timeout. Its work then leaves the streams of all ranks, and fills the unfinished parts of the
 * destination with bits that read as NaN, or as -1 in a signed integer. CUDA reports no error, so call
 * gpupeer_group_check before you rely on results. All later calls fail too, and write nothing. A call that returns
 * GPUPEER_ERROR_INVALID_ARGUMENT has done nothing, and leaves the group usable.
 *
 * Waiting kernels. A rank's kernel occupies up to 16 multiprocessors, and at most a quarter of the GPU's, until the
 * others arrive. A thread that has several ranks must make each one's call before it waits for any, or
 * does anything that waits for a whole GPU, such as cudaFree. Ranks of one process that share a GPU need a stream
 * each, and should all make one call before any makes the next. The driver may put their streams in one hardware queue,
 * where one rank's second call would hold up another's first until the timeout. A graph of several calls has that risk
 * too. Raising CUDA_DEVICE_MAX_CONNECTIONS makes it smaller.
 *
 * Memory. Each rank pins up to 4.5 MiB for every rank of the group, within the budget that docs/api.md describes. It
 * takes as much GPU memory for each rank that pushes to it.
 *
 * Every function is thread-safe, but a group must not be used during or after its release. In a forked child, calls
 * fail with GPUPEER_ERROR_CLOSED, and closing the group does nothing. */
#ifndef GPUPEER_COLLECTIVE_H
#define GPUPEER_COLLECTIVE_H

#include "gpupeer/gpupeer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One rank's handle on a group. */
typedef struct gpupeer_group gpupeer_group;

typedef enum gpupeer_type GPUPEER_ENUM_BASE {
  GPUPEER_INT8 = 0,
  GPUPEER_UINT8 = 1,
  GPUPEER_INT16 = 2,
  GPUPEER_UINT16 = 3,
  GPUPEER_INT32 = 4,
  GPUPEER_UINT32 = 5,
  GPUPEER_INT64 = 6,
  GPUPEER_UINT64 = 7,
  GPUPEER_FLOAT16 = 8,
  GPUPEER_BFLOAT16 = 9,
  GPUPEER_FLOAT32 = 10,
  GPUPEER_FLOAT64 = 11
} gpupeer_type;

typedef enum gpupeer_op GPUPEER_ENUM_BASE {
  GPUPEER_SUM = 0,
  GPUPEER_PRODUCT = 1,
  GPUPEER_MIN = 2,
  GPUPEER_MAX = 3,
  GPUPEER_AVERAGE = 4
} gpupeer_op;

/* What a rank exchanges with one other in gpupeer_all_to_all_v. Offsets and lengths are in bytes. */
typedef struct gpupeer_part {
  size_t send_offset;
  size_t send_bytes;
  size_t receive_offset;
  size_t receive_bytes;
} gpupeer_part;

typedef struct gpupeer_group_info {
  size_t size; /* Set this to sizeof(gpupeer_group_info). */
  int rank;
  int ranks;
  int multiprocessors;      /* The most that a call occupies. */
  size_t copy_engines_from; /* Copy engines take over from this many bytes between two ranks. 0 means never. */
} gpupeer_group_info;

/* Joins a group as `rank` of `ranks`, on the GPU of the current context, and waits for the others. They may come in any
 * order, and must share network and PID namespaces. A name has up to 80 bytes, and is free again once all have met.
 *
 * Joining may prove links. It then runs the group's protocols on checked data, and fails with GPUPEER_ERROR_NO_ROUTE if
 * no route delivers it. `timeout` is the most seconds that a rank waits for another, now and in every collective. 0
 * stands for GPUPEER_COLLECTIVE_TIMEOUT in the environment, or else for 10 minutes. */
GPUPEER_API gpupeer_status gpupeer_group_join(const char* name, int rank, int ranks, double timeout,
                                              gpupeer_group** group);

/* Makes all ranks of a group in this process. `groups[n]` becomes rank n, in the primary context of the device whose
 * CUDA ordinal is `devices[n]`. Pushes enable peer access between those contexts, and it must stay enabled. */
GPUPEER_API gpupeer_status gpupeer_group_create(const int* devices, int ranks, double timeout, gpupeer_group** groups);

/* Waits for this rank's calls, and releases its handle. Replays of its graphs must have finished. Close a group before
 * destroying its context. */
GPUPEER_API void gpupeer_group_close(gpupeer_group* group);

/* Fails the group without waiting. The handle must still be closed. */
GPUPEER_API void gpupeer_group_abort(gpupeer_group* group);

/* Says without waiting whether the group has failed. After a stream has been synchronised, success means that the
 * results of the collectives on it are whole. The status is GPUPEER_ERROR_TIMEOUT if a wait ran out, and otherwise
 * GPUPEER_ERROR_CLOSED. gpupeer_last_error names the rank that was the cause. */
GPUPEER_API gpupeer_status gpupeer_group_check(gpupeer_group* group);

/* Waits for this rank's calls, other than captured ones, and then does gpupeer_group_check. If they outlast `timeout`,
 * which is in seconds or GPUPEER_FOREVER, it returns GPUPEER_ERROR_TIMEOUT and they go on. */
GPUPEER_API gpupeer_status gpupeer_group_wait(gpupeer_group* group, double timeout);

GPUPEER_API gpupeer_status gpupeer_group_describe(gpupeer_group* group, gpupeer_group_info* info);

/* Gives the route of what this rank sends to `peer`, and why. */
GPUPEER_API gpupeer_status gpupeer_group_route(gpupeer_group* group, int peer, gpupeer_route_info* route);

/* Every rank gets the reduction of all ranks' `count` elements. In place, `dst` is `src`. */
GPUPEER_API gpupeer_status gpupeer_all_reduce(gpupeer_group* group, void* dst, const void* src, size_t count,
                                              gpupeer_type type, gpupeer_op op, gpupeer_stream stream);

/* The same, but only `root` gets the result. The others' `dst` may be null. */
GPUPEER_API gpupeer_status gpupeer_reduce(gpupeer_group* group, void* dst, const void* src, size_t count,
                                          gpupeer_type type, gpupeer_op op, int root, gpupeer_stream stream);

/* `src` has a part of `count` elements for each rank, and rank n gets the reduction of all nth parts. In place, `dst`
 * is the rank's own part of `src`. */
GPUPEER_API gpupeer_status gpupeer_reduce_scatter(gpupeer_group* group, void* dst, const void* src, size_t count,
                                                  gpupeer_type type, gpupeer_op op, gpupeer_stream stream);

/* `dst` gets `bytes` from each rank, in rank order. In place, `src` is the rank's own part of `dst`. */
GPUPEER_API gpupeer_status gpupeer_all_gather(gpupeer_group* group, void* dst, const void* src, size_t bytes,
                                              gpupeer_stream stream);

/* Every rank's `dst` gets the `src` of `root`. The others' `src` may be null. In place, `dst` is `src`. */
GPUPEER_API gpupeer_status gpupeer_broadcast(gpupeer_group* group, void* dst, const void* src, size_t bytes, int root,
                                             gpupeer_stream stream);

/* Both buffers have a part of `bytes` for each rank. Part n of `src` goes to rank n, and part n of `dst` comes from
 * rank n. In place, `dst` is `src`. */
GPUPEER_API gpupeer_status gpupeer_all_to_all(gpupeer_group* group, void* dst, const void* src, size_t bytes,
                                              gpupeer_stream stream);

/* The same with unequal parts. `parts` has an entry for each rank, and is read before the call returns. What one rank
 * sends to another must be as long as the other expects. In place, a rank's two ranges begin at the same address. */
GPUPEER_API gpupeer_status gpupeer_all_to_all_v(gpupeer_group* group, void* dst, const void* src,
                                                const gpupeer_part* parts, gpupeer_stream stream);

#ifdef __cplusplus
}
#endif

#endif
