// How one block of a collective's kernel takes its lane, exchanges flags with the other ranks, and fails. Every wait
// here is bounded.
#pragma once

#include "collective/kernels/memory.hpp"

namespace gpupeer::collective {

/// What a lane keeps from one call to the next, in one word of GPU memory. The counts wrap around.
struct alignas(Word) LaneState {
  bool taken;
  bool failed;
  unsigned char calls;
  unsigned char low_latency_calls;
  unsigned pipelined_steps;
};

/// What the threads of a block share.
struct BlockState {
  Word lane;  ///< The LaneState that the block found.
  volatile unsigned failed;
};

/// The outcome of looking once for what a thread waits for.
enum class Poll { unchanged, advanced, done };

/// Measures a wait from frequent looks at the clock. A long gap between two looks counts as a short one, because the
/// whole GPU may have been paused, and with it the rank that is waited for.
class WaitTimer {
 public:
  /// The first call starts it.
  [[nodiscard]] DEVICE bool has_exceeded(Word limit_ns) {
    constexpr Word longest_counted_gap_ns = 100'000'000;
    const Word now = nanoseconds();
    // The clock may be set back a little.
    const Word gap = last_look_ != 0 && now > last_look_ ? now - last_look_ : 0;
    last_look_ = now;
    waited_ += gap < longest_counted_gap_ns ? gap : longest_counted_gap_ns;
    return waited_ > limit_ns;
  }

 private:
  Word last_look_ = 0;
  Word waited_ = 0;
};

class Lane {
 public:
  DEVICE Lane(const Arguments& arguments, BlockState& block) : arguments_(arguments), block_(block) {}

  /// Takes the lane and fills in the BlockState. One thread calls it, and the others wait at a barrier. The host orders
  /// a group's calls, but cannot order the replays of graphs, so another kernel of this rank may hold the lane.
  DEVICE void acquire() const {
    const Word failed_before = at<volatile Word>(failure_word());
    block_.failed = 0;
    wait_until(arguments_.rank, [&] {
      block_.lane = __nvvm_atom_or_gen_ll(&at<long long>(state_address()), 1);  // This sets `taken`.
      return !state().taken || arguments_.has_lane ? Poll::done : Poll::unchanged;
    });
    if (failed_before != 0 || state().failed) block_.failed = 1;
  }

  /// The lane's state before this call.
  [[nodiscard]] DEVICE LaneState state() const { return __builtin_bit_cast(LaneState, block_.lane); }
  [[nodiscard]] DEVICE bool has_failed() const { return block_.failed != 0; }

  /// Ends the block's work, and adds to the lane's counts. Every thread calls it, after a barrier that follows the last
  /// wait.
  DEVICE void release(unsigned low_latency_calls, unsigned pipelined_steps) const {
    const bool failed = has_failed();
    if (failed && !arguments_.keeps_lane) spoil_results();
    if (thread_index() != 0) return;
    if (failed) at<volatile Word>(failure_word()) = 1;
    LaneState next = state();
    next.taken = arguments_.keeps_lane;
    next.failed = failed;
    ++next.calls;
    next.low_latency_calls += low_latency_calls;
    next.pipelined_steps += pipelined_steps;
    at<volatile Word>(state_address()) = __builtin_bit_cast(Word, next);
    if (failed && arguments_.hold_ns != 0) await_acknowledgement();
  }

  /// Tells a peer how many steps of this call it may read.
  DEVICE void raise_flag(unsigned peer, unsigned steps) const {
    const Peer& entry = arguments_.peers[peer];
    at<volatile Word>(flag_address(entry.outbox, peer)) = Word{label_of(entry.sent_signature)} << 32 | steps;
  }

  /// How many steps of this call a peer has made. Fails the block if the peer has made another call.
  [[nodiscard]] DEVICE unsigned read_flag(unsigned peer) const {
    const Peer& entry = arguments_.peers[peer];
    const Word flag = at<volatile Word>(flag_address(entry.inbox, arguments_.rank));
    const unsigned difference = flag >> 32 ^ label_of(entry.expected_signature);
    if (difference == 0) return static_cast<unsigned>(flag);
    if (difference % call_numbers == 0) fail(make_state(Stop::mismatch, peer));
    return 0;
  }

  DEVICE static Word header_in(Word mailbox) { return mailbox + block_index() * lane_header_bytes; }

  /// Calls `poll` until it is done or the block has failed. Fails the block if the peer or this rank stops, any rank
  /// fails, or nothing advances for the whole timeout.
  ///
  /// Before Volta, a thread that has left this loop stands still until the rest of its warp has. So whatever those
  /// threads may depend on, such as a failure, must happen within the loop.
  template <class Look>
  DEVICE void wait_until(unsigned peer, Look poll) const {
    constexpr unsigned polls_between_checks = 64;
    WaitTimer timer;
    unsigned failure = 0;
#pragma nounroll
    for (unsigned polls = 1;; ++polls) {
      const Poll outcome = poll();
      if (outcome == Poll::done) return;
      // After a reason to fail there is one more poll, since a peer may have sent everything and then stopped.
      if (failure != 0) fail(failure);
      if (has_failed()) return;
      if (outcome == Poll::advanced) {
        polls = 0;
        timer = {};
      }
      if (polls == 0 || polls % polls_between_checks != 0) continue;
      if (timer.has_exceeded(arguments_.timeout_ns)) failure = make_state(Stop::timed_out, peer);
      // The peer may never come because a third rank has failed. Each check looks at one more of those.
      const unsigned third = polls / polls_between_checks % arguments_.ranks;
      if (collective::has_failed(state_of(third).state)) failure = make_state(Stop::lost_a_rank, third);
      if (state_of(peer).state != 0 || state_of(arguments_.rank).state != 0)
        failure = make_state(Stop::lost_a_rank, peer);
      if (failure != 0) fence_system();  // Otherwise the last poll could overtake the reading of the peer's state.
    }
  }

 private:
  /// A peer is at most one call ahead, so calls alternate between two flags. A flag that is not this call's is that of
  /// the call before last, and numbers modulo 4 tell the two apart.
  static constexpr unsigned call_numbers = 4;

  /// The upper half of a flag. Fresh memory is zero, so the first call's number is 1.
  [[nodiscard]] DEVICE unsigned label_of(unsigned signature) const {
    return signature * call_numbers + (state().calls + 1U) % call_numbers;
  }
  [[nodiscard]] DEVICE Word flag_address(Word mailbox, unsigned reader) const {
    return header_in(mailbox) + Word{reader} * flag_line_bytes + state().calls % 2 * sizeof(Word);
  }

  [[nodiscard]] DEVICE Word state_address() const {
    return arguments_.lane_states + (1 + block_index()) * sizeof(LaneState);
  }
  /// Once any lane has failed, no later call may send anything, since its source may be a spoiled result.
  [[nodiscard]] DEVICE Word failure_word() const { return arguments_.lane_states; }

  [[nodiscard]] DEVICE volatile RankState& state_of(unsigned rank) const {
    return at<volatile RankState>(arguments_.rank_states + rank * sizeof(RankState));
  }

  /// The rank's first reason to stop is the one that it keeps.
  DEVICE void fail(unsigned state) const {
    if (state_of(arguments_.rank).state == 0) state_of(arguments_.rank).state = state;
    block_.failed = 1;
  }

  /// Sets every bit of this block's chunks of the destination, which reads as NaN, so that a partial result cannot pass
  /// for a whole one. In place, the other blocks may have yet to send theirs. A barrier has no chunks, and spoils all.
  DEVICE void spoil_results() const {
#pragma nounroll
    for (unsigned peer = 0; peer < arguments_.ranks; ++peer) {
      const Range range = arguments_.peers[peer].receive;
      if (range.address == 0) continue;
      const bool is_barrier = arguments_.chunk_bytes == 0;
      const Word chunk = is_barrier ? range.bytes : arguments_.chunk_bytes;
#pragma nounroll
      for (Word start = is_barrier ? 0 : block_index() * chunk; start < range.bytes; start += block_count() * chunk) {
        const Word end = start + chunk < range.bytes ? start + chunk : range.bytes;
#pragma nounroll
        for (Word offset = start + thread_index() * sizeof(Word); offset < end; offset += block_size() * sizeof(Word))
          store_word(range, offset, ~Word{0});
      }
    }
  }

  DEVICE void await_acknowledgement() const {
    for (WaitTimer timer; state_of(arguments_.rank).acknowledged == 0;) {
      if (timer.has_exceeded(arguments_.hold_ns)) __builtin_trap();
    }
  }

  const Arguments& arguments_;
  BlockState& block_;
};

}  // namespace gpupeer::collective
