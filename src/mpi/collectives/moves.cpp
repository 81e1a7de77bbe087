// The collectives that only move data: broadcast, gather, scatter and all-to-all.
#include <algorithm>

#include "mpi/collectives/across_hosts.hpp"
#include "mpi/collectives/collectives.hpp"
#include "mpi/errors.hpp"
#include "mpi/loading/library.hpp"
#include "mpi/memory/buffer_context.hpp"

namespace gpupeer::mpi::collectives {
namespace {

/// Below this size a block is as fast through host memory, which needs no set-up between the ranks.
constexpr std::size_t least_block = 4 * base::kib;

/// A buffer with a block for each rank, as the plain, v and w forms describe it.
struct Blocks {
  enum class Form { single, equal, listed, typed };

  [[nodiscard]] BufferPart operator[](int rank) const {
    const bool is_listed = form == Form::listed || form == Form::typed;
    MPI_Datatype own_type = form == Form::typed && types != nullptr ? types[rank] : type;
    const Count own_count = is_listed ? counts[rank] : count;
    if (own_count <= 0 || is_no_datatype(own_type)) return {nullptr, own_count, own_type};
    const Count stride = form == Form::equal ? count : 0;
    const Count first = is_listed ? displacements[rank] : rank * stride;
    const Count offset = form == Form::typed ? first : first * Layout::of(type)->extent;
    return {driver::to_pointer(driver::to_address(buffer) + offset), own_count, own_type};
  }

  Form form;  ///< With `single`, every rank's block is the same one.
  const void* buffer;
  MPI_Datatype type;
  Count count = 0;
  Numbers counts = static_cast<const int*>(nullptr);
  Numbers displacements = static_cast<const int*>(nullptr);
  const MPI_Datatype* types = nullptr;
};

Blocks single(const void* buffer, Count count, MPI_Datatype type) {
  return {Blocks::Form::single, buffer, type, count};
}
Blocks equal(const void* buffer, Count count, MPI_Datatype type) { return {Blocks::Form::equal, buffer, type, count}; }
Blocks listed(const void* buffer, Numbers counts, Numbers displacements, MPI_Datatype type) {
  return {Blocks::Form::listed, buffer, type, 0, counts, displacements};
}
Blocks typed(const void* buffer, Numbers counts, Numbers displacements, const MPI_Datatype* types) {
  return {Blocks::Form::typed, buffer, MPI_DATATYPE_NULL, 0, counts, displacements, types};
}

enum class Flow { to_root, from_root, all_gather, all_to_all };

/// A call in which each block goes straight from one rank to another. It reads only the arguments that matter at this
/// rank.
class Exchange {
 public:
  Exchange(const Team& team, Flow flow, const Blocks& send, const Blocks& receive, int root)
      : me_(team.rank),
        flow_(flow),
        send_(send),
        receive_(receive),
        root_(root),
        in_place_((flow == Flow::from_root ? receive : send).buffer == MPI_IN_PLACE) {}

  [[nodiscard]] BufferPart sent_to(int rank) const {
    if (!flows(me_, rank)) return {};
    return in_place_ && flow_ != Flow::from_root ? receive_[flow_ == Flow::all_gather ? me_ : rank] : send_[rank];
  }
  [[nodiscard]] BufferPart received_from(int rank) const { return flows(rank, me_) ? receive_[rank] : BufferPart{}; }

  /// Whether blocks are received into the memory that is being sent.
  [[nodiscard]] bool overwrites_sources() const { return in_place_ && flow_ == Flow::all_to_all; }
  [[nodiscard]] bool is_in_place() const { return in_place_; }
  [[nodiscard]] bool has_one_source() const { return flow_ == Flow::all_gather; }

 private:
  [[nodiscard]] bool flows(int from, int to) const {
    if (from == to && in_place_) return false;
    return (flow_ != Flow::to_root || to == root_) && (flow_ != Flow::from_root || from == root_);
  }

  int me_;
  Flow flow_;
  Blocks send_;
  Blocks receive_;
  int root_;
  bool in_place_;
};

/// The longest of a rank's blocks that is on a GPU. There is none if a block is invalid.
std::optional<Elements> longest_on_gpu(const Exchange& exchange, int ranks, std::size_t least) {
  std::optional<Elements> longest;
  for (int rank = 0; rank < ranks; ++rank) {
    for (const BufferPart& block : {exchange.sent_to(rank), exchange.received_from(rank)}) {
      if (block.count < 0 || (block.count > 0 && is_no_datatype(block.type))) return std::nullopt;
      if (bytes_in(block.count, block.type) < least || !touches_gpu(block.buffer, block.count, block.type)) continue;
      least = longest.emplace(block.buffer, block.count, block.type).bytes() + 1;
    }
  }
  return longest;
}

void add_own_copy(Collective& collective, const OperationRef& from, const OperationRef& to) {
  if (from && (!to || from->capacity > to->capacity)) throw TooLong("this rank sends itself more than it has room for");
  if (to) to->bytes = from ? from->capacity : 0;
  if (from) collective.add_work(library().make_local_copy(*to, *from));
}

void add_exchange(Collective& collective, const Exchange& exchange) {
  const Team& team = collective.team();
  collective.begin_round();
  OperationRef shared_source;
  // Each rank begins with another, so that not all copy to the same GPU at first.
  for (int step = 0; step < team.size; ++step) {
    const int rank = (team.rank + step) % team.size;
    const auto sent = exchange.sent_to(rank).elements();
    const auto received = exchange.received_from(rank).elements();
    OperationRef from = shared_source;
    if (sent && !from) from = collective.source(*sent, exchange.overwrites_sources());
    if (exchange.has_one_source()) shared_source = from;
    const OperationRef to = received ? collective.destination(*received) : nullptr;
    if (rank == team.rank) {
      add_own_copy(collective, from, to);
      continue;
    }
    if (from) collective.send(rank, from, 0, from->capacity);
    if (to) collective.receive_whole(rank, to);
  }
}

Result exchange_across_hosts(Call call, Team& team, const Exchange& exchange, std::optional<std::size_t> block_bytes) {
  constexpr std::size_t least = 256 * base::kib;
  constexpr int most_ranks = 256;
  if (team.size > most_ranks || block_bytes.value_or(least) < least) return std::nullopt;
  const auto ballot = [&] {
    const auto longest = longest_on_gpu(exchange, team.size, 1);
    if (longest && library().has_lost_a_context(context_of(*longest))) return Ballot::impossible;
    return longest && longest->bytes() >= least ? Ballot::wanted : Ballot::indifferent;
  };
  return vote_and_carry(call, team, block_bytes ? CallClass::even : CallClass::uneven, ballot, [&] {
    std::vector<BlockPair> blocks(team.size);
    for (int rank = 0; rank < team.size; ++rank) blocks[rank] = {exchange.sent_to(rank), exchange.received_from(rank)};
    if (exchange.has_one_source()) {
      all_gather_across_hosts(team, blocks, exchange.is_in_place());
    } else {
      exchange_by_messages(call, team, blocks, exchange.overwrites_sources());
    }
  });
}

/// Ranks need not know the sizes of each other's blocks, so even a short call is agreed on.
Result move(Call call, Flow flow, const Blocks& send, const Blocks& receive, int root = 0, bool is_even = false) {
  Team* const team = Team::of(call.comm);
  if (team == nullptr || root < 0 || root >= team->size) return std::nullopt;
  const Exchange exchange(*team, flow, send, receive, root);
  if (team->spans_hosts()) {
    if (!is_even) return exchange_across_hosts(call, *team, exchange, std::nullopt);
    // The side that this rank sends from, unless it sends nothing.
    const bool sends = flow == Flow::from_root ? team->rank == root : send.buffer != MPI_IN_PLACE;
    const Blocks& side = sends ? send : receive;
    return exchange_across_hosts(call, *team, exchange, bytes_in(side.count, side.type));
  }
  auto reservation = team->agree([&] {
    const std::size_t least = flow == Flow::to_root || flow == Flow::from_root ? least_with_a_root : least_block;
    const auto longest = longest_on_gpu(exchange, team->size, least);
    return longest && is_faster_on_gpu(longest->bytes(), longest->gpu_address());
  });
  if (!reservation) return std::nullopt;
  Collective collective(*team);
  add_exchange(collective, exchange);
  return std::move(collective).launch(call, std::move(*reservation));
}

Result move_evenly(Call call, Flow flow, const Blocks& send, const Blocks& receive, int root = 0) {
  return move(call, flow, send, receive, root, true);
}

}  // namespace

Result broadcast(Call call, void* buffer, Count count, MPI_Datatype type, int root) {
  Team* const team = Team::of(call.comm);
  if (team == nullptr || root < 0 || root >= team->size) return std::nullopt;
  const BufferPart block{buffer, count, type};
  if (team->spans_hosts()) {
    if (bytes_in(count, type) < least_across_hosts) return std::nullopt;
    const auto ballot = [&] { return touches_gpu(buffer, count, type) ? Ballot::wanted : Ballot::indifferent; };
    return vote_and_carry(call, *team, CallClass::even, ballot,
                          [&] { broadcast_across_hosts(*team, Elements(buffer, count, type), root); });
  }
  auto reservation = team->agree([&] {
    const std::size_t bytes = bytes_in(count, type);
    return bytes >= least_with_a_root && is_faster_on_gpu(bytes, Elements(buffer, count, type).gpu_address());
  });
  if (!reservation) return std::nullopt;
  Collective collective(*team);
  if (const auto elements = block.elements())
    collective.add_broadcast(team->rank == root ? collective.source(*elements) : collective.destination(*elements),
                             root);
  return std::move(collective).launch(call, std::move(*reservation));
}

Result gather(Call call, const void* send, Count send_count, MPI_Datatype send_type, void* receive, Count receive_count,
              MPI_Datatype receive_type, int root) {
  return move_evenly(call, Flow::to_root, single(send, send_count, send_type),
                     equal(receive, receive_count, receive_type), root);
}

Result gather_v(Call call, const void* send, Count send_count, MPI_Datatype send_type, void* receive, Numbers counts,
                Numbers displacements, MPI_Datatype receive_type, int root) {
  return move(call, Flow::to_root, single(send, send_count, send_type),
              listed(receive, counts, displacements, receive_type), root);
}

Result scatter(Call call, const void* send, Count send_count, MPI_Datatype send_type, void* receive,
               Count receive_count, MPI_Datatype receive_type, int root) {
  return move_evenly(call, Flow::from_root, equal(send, send_count, send_type),
                     single(receive, receive_count, receive_type), root);
}

Result scatter_v(Call call, const void* send, Numbers counts, Numbers displacements, MPI_Datatype send_type,
                 void* receive, Count receive_count, MPI_Datatype receive_type, int root) {
  return move(call, Flow::from_root, listed(send, counts, displacements, send_type),
              single(receive, receive_count, receive_type), root);
}

Result all_gather(Call call, const void* send, Count send_count, MPI_Datatype send_type, void* receive,
                  Count receive_count, MPI_Datatype receive_type) {
  return move_evenly(call, Flow::all_gather, single(send, send_count, send_type),
                     equal(receive, receive_count, receive_type));
}

Result all_gather_v(Call call, const void* send, Count send_count, MPI_Datatype send_type, void* receive,
                    Numbers counts, Numbers displacements, MPI_Datatype receive_type) {
  return move(call, Flow::all_gather, single(send, send_count, send_type),
              listed(receive, counts, displacements, receive_type));
}

Result all_to_all(Call call, const void* send, Count send_count, MPI_Datatype send_type, void* receive,
                  Count receive_count, MPI_Datatype receive_type) {
  return move_evenly(call, Flow::all_to_all, equal(send, send_count, send_type),
                     equal(receive, receive_count, receive_type));
}

Result all_to_all_v(Call call, const void* send, Numbers send_counts, Numbers send_displacements,
                    MPI_Datatype send_type, void* receive, Numbers counts, Numbers displacements,
                    MPI_Datatype receive_type) {
  return move(call, Flow::all_to_all, listed(send, send_counts, send_displacements, send_type),
              listed(receive, counts, displacements, receive_type));
}

Result all_to_all_w(Call call, const void* send, Numbers send_counts, Numbers send_displacements,
                    const MPI_Datatype* send_types, void* receive, Numbers counts, Numbers displacements,
                    const MPI_Datatype* receive_types) {
  return move(call, Flow::all_to_all, typed(send, send_counts, send_displacements, send_types),
              typed(receive, counts, displacements, receive_types));
}

}  // namespace gpupeer::mpi::collectives
