// What the host tells a collective's kernel, and the layout of the memory through which the ranks' kernels meet. Both
// the host and the kernels compile this file, so it includes nothing.
//
// A mailbox carries data from one rank to others. It lies in shared host memory, where one mailbox serves all readers,
// or in one reader's GPU memory. It is divided into lanes, and block n of every rank's kernel works on lane n alone.
// In each step of a call every rank fills one slot of the lane. A flag tells each other rank how many steps it has
// made.
#pragma once

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels have no standard library.
namespace gpupeer::collective {

using Word = unsigned long long;

inline constexpr unsigned max_ranks = 16;
/// Kernels move data in vectors of this size. Slots, parts and chunks are multiples of it.
inline constexpr unsigned vector_bytes = 16;
/// A warp that handles flags has one thread for each rank.
inline constexpr unsigned warp_threads = 32;
/// A block with more threads would have too few registers for each.
inline constexpr unsigned max_threads = 704;

/// A rank writes at most this many steps more than it has read. Its peers are then at most twice as many behind, so
/// that many slots need no acknowledgements.
inline constexpr unsigned most_lead = 4;
inline constexpr unsigned slot_count = 2 * most_lead;

/// In the low-latency protocol a vector is a packet. Each of its two words has seven bytes of data and a stamp.
inline constexpr unsigned packet_payload = 14;
/// That protocol's chunks are multiples of this, so that they are whole vectors and their packets fill cache lines.
inline constexpr unsigned low_latency_unit = 8 * packet_payload;
/// The most data that a lane of the low-latency kernel handles, for all ranks together.
inline constexpr unsigned low_latency_bytes = 80 * low_latency_unit;
/// That kernel is never more than a call ahead of the other ranks, so it alternates between two slots.
inline constexpr unsigned low_latency_slot_bytes = low_latency_bytes / packet_payload * vector_bytes;

/// A mailbox begins with one header for each lane: a cache line of flags for each reader, and two low-latency slots.
inline constexpr unsigned flag_line_bytes = 128;
inline constexpr unsigned lane_flag_bytes = max_ranks * flag_line_bytes;
inline constexpr unsigned lane_header_bytes = lane_flag_bytes + 2 * low_latency_slot_bytes;

/// Why a rank takes no further part in the group.
enum class Stop : unsigned {
  running,
  closed,       ///< It has closed the group.
  ended,        ///< Its process has ended. Another rank writes this.
  aborted,      ///< Its program asked for that.
  mismatch,     ///< Another rank made a different call.
  timed_out,    ///< It waited too long for another rank.
  lost_a_rank,  ///< It waited for a rank that has stopped.
};
/// A state is a Stop, with the number of the other rank concerned above it.
inline constexpr unsigned stop_bits = 8;
constexpr unsigned make_state(Stop stop, unsigned other_rank) {
  return static_cast<unsigned>(stop) | other_rank << stop_bits;
}

/// A rank that has closed or ended may have done its part, so that alone is no failure.
constexpr bool has_failed(unsigned state) { return state % (1U << stop_bits) >= static_cast<unsigned>(Stop::aborted); }

/// One rank's words in shared host memory. Kernels read them only while they are kept waiting.
struct alignas(flag_line_bytes) RankState {
  unsigned state;
  unsigned acknowledged;  ///< Set once its program has aborted or closed the group. See `Arguments::hold_ns`.
};

enum class Encoding : unsigned char { signed_integer, unsigned_integer, float16, bfloat16, float32, float64 };
enum class Reduction : unsigned char { sum, product, min, max, average };

struct Arithmetic {
  Encoding encoding;
  Reduction reduction;
  unsigned char element_bits;
};

/// A range of the caller's memory.
struct Range {
  Word address;
  Word bytes;
};

/// What a rank exchanges with one other rank, or with itself.
struct Peer {
  Word outbox;  ///< The mailbox that this rank writes for the peer. Its own entry has none.
  Word inbox;   ///< The mailbox that the peer writes for this rank.
  /// What goes to the peer. When all peers get the same data, only the first that uses a mailbox has this range.
  Range send;
  /// Where the peer's data goes. In a reduction, the rank's own entry says where its result goes instead, and has a
  /// null address if the result is only passed on.
  Range receive;
  unsigned sent_signature;      ///< Describes the call. It travels in each flag.
  unsigned expected_signature;  ///< What the peer's flags carry if it has made the matching call.
  bool gets_result;             ///< With `gathers`, this rank's result is written to the peer's outbox.
  /// No data passes between it and this rank, and each of them waits for a root. So this rank waits for it only until
  /// it has shown that it makes the same call.
  bool exchanges_no_data;
};

struct Arguments {
  /// A word that marks a failure, and one for each lane. They are in GPU memory, so that a replay goes on counting.
  Word lane_states;
  Word rank_states;  ///< A RankState for each rank.
  Word timeout_ns;
  /// If not zero, a kernel that has failed waits this long to be acknowledged, and then raises a GPU error. That is for
  /// programs that may take the end of the kernel for success.
  Word hold_ns;
  unsigned rank;
  unsigned ranks;

  unsigned slots_offset;  ///< Where the pipelined kernel's slots begin in a mailbox.
  unsigned slot_bytes;
  unsigned chunk_bytes;  ///< How much of each range a lane moves in a step. Chunks go to the lanes in turn.
  unsigned part_bytes;   ///< A slot has a part of this size for each rank. It is 0 if all ranks get the same data.
  unsigned chunks;       ///< How many chunks the longest range has.
  unsigned extra_steps;  ///< The steps that each lane makes after its last chunk.
  unsigned senders;      ///< How many threads of the pipelined kernel send.

  bool reduces;  ///< What arrives is combined with this rank's own `send` range, rather than copied.
  bool gathers;  ///< Each rank reduces one shard and passes it on. The peers' `receive` ranges are for those results.
  bool unequal;  ///< The ranks make different numbers of steps, so each says when it has finished.
  bool only_reads;  ///< This rank writes no data to any mailbox, so its flags need no fence.
  bool has_lane;    ///< An earlier kernel of this call has kept the lane for it.
  bool keeps_lane;  ///< A later kernel of this call releases the lane.
  Arithmetic arithmetic;
  Peer peers[max_ranks];
};

/// With `gathers`, a shard's result is sent this many steps after its inputs. The flag that counts that step cannot be
/// raised before the inputs have been read, and so it covers the result too.
inline constexpr unsigned gather_lag = most_lead;

}  // namespace gpupeer::collective
// NOLINTEND(modernize-avoid-c-arrays)
