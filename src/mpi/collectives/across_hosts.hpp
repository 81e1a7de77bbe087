// The steps of a blocking collective whose communicator spans hosts. The real MPI carries the data between hosts, in
// pieces, so that the copies to and from the GPU run meanwhile. The first member of each host's Team is its leader.
#pragma once

#include <functional>
#include <span>

#include "mpi/collectives/collective.hpp"

namespace gpupeer::mpi {

/// A shorter broadcast or reduction gains less than a vote costs.
inline constexpr std::size_t least_across_hosts = base::mib;

/// The calls whose sizes all ranks know are voted on apart from the v and w forms, most of which may be short.
enum class CallClass { even, uneven };
/// The highest ballot wins.
enum class Ballot { indifferent, wanted, impossible };

/// If the call blocks and the ranks vote for the layer, calls `carry` and returns an MPI error code. It is collective.
/// After each vote against, it skips more votes, so a program with host buffers pays for few.
[[nodiscard]] std::optional<int> vote_and_carry(const Invocation& call, Team& team, CallClass call_class,
                                                const std::function<Ballot()>& ballot,
                                                const std::function<void()>& carry);

// The rest may be called only from `carry`. They throw their errors.

/// Runs the rounds that were added, and waits for them.
void run_among_members(Collective& collective);

void broadcast_across_hosts(Team& team, const Elements& elements, int root);

/// Reduces the leaders' runs, which lie in one place. With a `root`, only the leader of that rank's host gets the
/// result.
void reduce_among_leaders(const Team& team, const OperationRef& input, const OperationRef& output, MPI_Datatype type,
                          MPI_Op op, std::optional<int> root);

/// What this rank sends to another, and receives from it.
struct BlockPair {
  BufferPart sent;
  BufferPart received;
};

/// An all-gather, whose blocks may be unequal. In place, this rank neither sends to itself nor receives from itself.
void all_gather_across_hosts(Team& team, std::span<const BlockPair> blocks, bool in_place);

/// Moves each block as a message of its own. `blocks` is by rank.
void exchange_by_messages(const Invocation& call, const Team& team, std::span<const BlockPair> blocks,
                          bool overwrites_sources);

}  // namespace gpupeer::mpi
