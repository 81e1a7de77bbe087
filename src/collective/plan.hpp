// Turns a call into the launch of a kernel: who sends what to whom, by which protocol, and in what pieces. It is a pure
// function of what all ranks have in common, never of an address, so that all choose alike.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/units.hpp"
#include "collective/call.hpp"

namespace gpupeer::collective {

/// The sizes that decide a collective's speed. All ranks of a group must have the same.
struct Tuning {
  unsigned lanes = 16;  ///< The most blocks that a kernel has, and so the most multiprocessors that it takes.
  /// The threads of a block that send, and that receive. Stores need not wait for the link as loads must, and too many
  /// of them would hold up the requests of the loads.
  unsigned senders = 128;
  unsigned receivers = 512;
  /// Copy engines fill whole slots. A kernel reads at most half a slot in a step, since a long lead of the writers
  /// slows the readers.
  std::size_t slot_bytes = 32 * base::kib;
  /// The low-latency protocol polls all of the data, so it is used only while a rank receives at most this much.
  std::size_t low_latency_limit = 64 * base::kib;
  /// A lane cuts its share of a call into `steps` chunks, so that sending and receiving overlap. A step has a fixed
  /// cost, so none brings less than about `least_step` from all peers together.
  std::size_t steps = 32;
  std::size_t least_step = 8 * base::kib;
  /// From this size, more than two ranks reduce a shard each and then gather the results. That takes two waits in place
  /// of one, but a rank reads under twice the data, where it would read it once for each other rank.
  std::size_t shard_from = 64 * base::kib;
  /// The same for a reduce. It gains only where the root's link is the bottleneck, so a race in `join` may raise this.
  std::size_t shard_for_root_from = shard_from;
};

enum class Protocol { low_latency, pipelined };

struct Plan {
  Arguments arguments;
  Protocol protocol = Protocol::low_latency;
  unsigned lanes = 1;
  unsigned threads = 2 * warp_threads;
  std::size_t part_bytes = 0;  ///< The most that goes from one rank to another.
};

/// `common` holds the rank's mailboxes and the rest that no call changes. `number` counts the group's calls.
[[nodiscard]] Plan make_plan(const Call& call, const Arguments& common, const Tuning& tuning, std::uint64_t number);

/// The most that one rank can send to another by the low-latency protocol.
[[nodiscard]] std::size_t longest_short_part(unsigned ranks, const Tuning& tuning);

/// Whether no earlier peer shares this peer's outbox. Data for all peers is written only to such ones.
[[nodiscard]] bool is_first_at_outbox(const Arguments& arguments, unsigned peer);

}  // namespace gpupeer::collective
