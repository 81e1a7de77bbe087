#include "collective/plan.hpp"

#include <algorithm>
#include <bit>

#include "base/scramble.hpp"

namespace gpupeer::collective {
namespace {

using base::divide_up;
using base::round_up;
using enum Kind;

/// Chunks are multiples of a cache line where they can be, so that the link carries whole lines.
constexpr std::size_t line_bytes = 128;

unsigned signature_of(const Call& call, std::size_t bytes, std::uint64_t number) {
  Word sum = 0;
  const auto [encoding, reduction, bits] = call.arithmetic;
  for (const Word word : {static_cast<Word>(call.kind), Word{bytes}, Word{call.root}, static_cast<Word>(encoding),
                          static_cast<Word>(reduction), Word{bits}, Word{number}}) {
    sum = base::fold(sum, word);
  }
  return static_cast<unsigned>(base::scramble(sum));
}

/// Sets one peer's ranges for a reduction in which each rank reduces a shard of this size.
void set_shard_ranges(const Call& call, std::size_t shard_bytes, Arguments& arguments, unsigned rank) {
  const std::size_t offset = std::min(rank * shard_bytes, call.bytes);
  const std::size_t bytes = std::min(shard_bytes, call.bytes - offset);
  Peer& peer = arguments.peers[rank];
  peer.send = {call.src + offset, bytes};
  if (call.kind == all_reduce || arguments.rank == call.root) {
    peer.receive = {call.dst + offset, bytes};
  } else if (rank == arguments.rank) {
    peer.receive = {0, bytes};
  }
  peer.gets_result =
      rank != arguments.rank && (call.kind == all_reduce ? is_first_at_outbox(arguments, rank) : rank == call.root);
}

void set_ranges(const Call& call, Arguments& arguments, unsigned rank) {
  Peer& peer = arguments.peers[rank];
  const bool own = rank == arguments.rank;
  const auto part_of = [&](Word buffer, unsigned part) { return Range{buffer + part * call.bytes, call.bytes}; };
  const Range for_all = own || is_first_at_outbox(arguments, rank) ? part_of(call.src, 0) : Range{};
  switch (call.kind) {
    case all_reduce:
      peer.send = for_all;
      if (own) peer.receive = part_of(call.dst, 0);
      break;
    case all_gather:
      peer.send = for_all;
      peer.receive = part_of(call.dst, rank);
      break;
    case reduce_scatter:
      peer.send = part_of(call.src, rank);
      if (own) peer.receive = part_of(call.dst, 0);
      break;
    case broadcast:
      if (arguments.rank == call.root) peer.send = for_all;
      if (rank == call.root) peer.receive = part_of(call.dst, 0);
      break;
    case reduce:
      if (rank == call.root) peer.send = part_of(call.src, 0);
      if (rank == call.root && own) peer.receive = part_of(call.dst, 0);
      break;
    case all_to_all:
      peer.send = part_of(call.src, rank);
      peer.receive = part_of(call.dst, rank);
      break;
    case all_to_all_v:
      peer.send = {call.src + call.parts[rank].send_offset, call.parts[rank].send_bytes};
      peer.receive = {call.dst + call.parts[rank].receive_offset, call.parts[rank].receive_bytes};
      break;
  }
}

/// For a call in which all data goes from the root, or to it.
void set_rooted_roles(const Call& call, Arguments& arguments) {
  const bool is_root = arguments.rank == call.root;
  arguments.only_reads = call.kind == reduce ? is_root : !is_root;
  for (unsigned rank = 0; rank < arguments.ranks; ++rank)
    arguments.peers[rank].exchanges_no_data = !is_root && rank != call.root;
}

/// Each of the next three returns the size of a chunk.
std::size_t plan_low_latency(Plan& plan, const Tuning& tuning) {
  // A block with less than this to do would finish no sooner.
  constexpr std::size_t least_chunk = std::size_t{4} * low_latency_unit;
  static_assert(max_ranks * least_chunk <= low_latency_bytes);
  const std::size_t share = std::max(divide_up(plan.part_bytes, tuning.lanes), std::min(plan.part_bytes, least_chunk));
  const std::size_t chunk = round_up(std::max<std::size_t>(share, 1), low_latency_unit);
  const std::size_t packets = plan.arguments.ranks * chunk / packet_payload;
  plan.threads =
      warp_threads + std::min<std::size_t>(round_up(packets, warp_threads), tuning.senders + tuning.receivers);
  return chunk;
}

std::size_t plan_pipelined(Plan& plan, const Call& call, const Tuning& tuning) {
  Arguments& arguments = plan.arguments;
  const bool has_root = call.kind == broadcast || (call.kind == reduce && !arguments.gathers);
  const std::size_t peers = has_root ? 1 : std::max(arguments.ranks - 1, 1U);
  const std::size_t least = std::bit_floor(tuning.least_step / peers);
  const std::size_t most = std::bit_floor(tuning.slot_bytes / 2 / peers);
  // Several ranks that write at full speed would hold up the loads of the one that reads. It takes three at half speed
  // to fill its link. In a long call, one warp that prefetches its source is enough for that.
  const unsigned writer_divisor = has_root && call.kind == reduce && arguments.ranks > 3 ? 2 : 1;
  const bool sends_with_one_warp = writer_divisor != 1 && plan.part_bytes >= 512 * base::kib;
  plan.lanes = divide_up(tuning.lanes, writer_divisor);
  arguments.senders = sends_with_one_warp ? warp_threads : round_up(tuning.senders / writer_divisor, warp_threads);
  if (has_root) set_rooted_roles(call, arguments);
  const std::size_t share = divide_up(plan.part_bytes, plan.lanes);
  // With unequal parts, the ranks have no length in common.
  const std::size_t wanted = arguments.unequal ? most : std::max(std::min(share, least), share / tuning.steps);
  plan.protocol = Protocol::pipelined;
  plan.threads = 2 * warp_threads + arguments.senders + tuning.receivers;
  return std::min(round_up(wanted, line_bytes), most);
}

/// Readers that poll the same words slow each other down, so in the low-latency protocol each gets a copy of its own.
void send_to_each_peer(Arguments& arguments) {
  for (Peer& peer : std::span(arguments.peers, arguments.ranks)) peer.send = arguments.peers[arguments.rank].send;
}

std::size_t plan_protocol(Plan& plan, const Call& call, const Tuning& tuning) {
  Arguments& arguments = plan.arguments;
  bool has_parts = arguments.gathers || has_src_parts(call.kind) || arguments.unequal;
  const bool is_short =
      !arguments.unequal && !arguments.gathers && plan.part_bytes <= longest_short_part(arguments.ranks, tuning);
  const std::size_t chunk = is_short ? plan_low_latency(plan, tuning) : plan_pipelined(plan, call, tuning);
  if (is_short && !has_parts && call.kind != reduce) {
    send_to_each_peer(arguments);
    has_parts = true;
  }
  const std::size_t in_slot = is_short ? chunk / packet_payload * vector_bytes : chunk;
  arguments.part_bytes = has_parts ? in_slot : 0;
  return chunk;
}

}  // namespace

std::size_t longest_short_part(unsigned ranks, const Tuning& tuning) {
  const std::size_t largest_chunk = std::size_t{low_latency_bytes} / ranks / low_latency_unit * low_latency_unit;
  return std::min(tuning.low_latency_limit / std::max(ranks - 1, 1U), tuning.lanes * largest_chunk);
}

bool is_first_at_outbox(const Arguments& arguments, unsigned peer) {
  const auto shares_it = [&](const Peer& other) { return other.outbox == arguments.peers[peer].outbox; };
  return std::none_of(arguments.peers, arguments.peers + peer, shares_it);
}

Plan make_plan(const Call& call, const Arguments& common, const Tuning& tuning, std::uint64_t number) {
  Plan plan{.arguments = common, .lanes = tuning.lanes};
  Arguments& arguments = plan.arguments;
  const bool reduces_whole = call.kind == all_reduce || call.kind == reduce;
  const bool unequal = call.kind == all_to_all_v;
  arguments.unequal = unequal;
  arguments.arithmetic = call.arithmetic;
  arguments.reduces = reduces_whole || call.kind == reduce_scatter;
  const std::size_t shard_from = call.kind == reduce ? tuning.shard_for_root_from : tuning.shard_from;
  arguments.gathers = reduces_whole && arguments.ranks > 2 && call.bytes >= shard_from;
  plan.part_bytes = arguments.gathers ? round_up(divide_up(call.bytes, arguments.ranks), line_bytes) : call.bytes;

  const unsigned signature = signature_of(call, call.bytes, number);
  for (unsigned rank = 0; rank < arguments.ranks; ++rank) {
    if (arguments.gathers) {
      set_shard_ranges(call, plan.part_bytes, arguments, rank);
    } else {
      set_ranges(call, arguments, rank);
    }
    Peer& peer = arguments.peers[rank];
    peer.sent_signature = unequal ? signature_of(call, peer.send.bytes, number) : signature;
    peer.expected_signature = unequal ? signature_of(call, peer.receive.bytes, number) : signature;
    if (unequal) plan.part_bytes = std::max<Word>({plan.part_bytes, peer.send.bytes, peer.receive.bytes});
  }

  arguments.chunk_bytes = plan_protocol(plan, call, tuning);
  arguments.chunks = divide_up(plan.part_bytes, arguments.chunk_bytes);
  if (arguments.gathers) arguments.extra_steps = gather_lag;
  // Even a lane with no data makes a step, and so finishes only after it has checked its peers' signatures.
  if (unequal) arguments.extra_steps = 1;
  if (!unequal) plan.lanes = std::clamp(arguments.chunks, 1U, plan.lanes);
  return plan;
}

}  // namespace gpupeer::collective
