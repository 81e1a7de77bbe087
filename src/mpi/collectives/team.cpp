#include "mpi/collectives/team.hpp"

#include "collective/kernels/arguments.hpp"
#include "mpi/errors.hpp"
#include "mpi/loading/library.hpp"
#include "mpi/memory/buffer_context.hpp"
#include "mpi/messages/layer_lock.hpp"
#include "mpi/messages/startup.hpp"

namespace gpupeer::mpi {
namespace {

std::shared_ptr<Team> make_team(MPI_Comm comm, const Communicator& entry) {
  auto team = std::make_shared<Team>();
  int inter = 0;
  check_mpi(PMPI_Comm_test_inter(comm, &inter));
  if (inter != 0) return team;
  check_mpi(PMPI_Comm_rank(comm, &team->rank));
  check_mpi(PMPI_Comm_size(comm, &team->size));
  for (int rank = 0; rank < team->size; ++rank) {
    // If the ranks of this host could not share memory, each is a team by itself.
    if (rank != team->rank && entry.peer_of(rank) == Communicator::elsewhere) continue;
    if (rank == team->rank) team->me = team->members();
    team->ranks.push_back(rank);
    team->peers.push_back(entry.peer_of(rank));
  }
  team->last_tag = entry.id;
  if (team->size > 1 && !team->spans_hosts() && team->fits_layer())
    team->agreement.emplace(host_ranks()->agreements, entry.id, team->size);
  return team;
}

}  // namespace

Team* Team::of(MPI_Comm comm) {
  if (!layer_is_running() || comm == MPI_COMM_NULL) return nullptr;
  const LayerLock lock;
  Communicator& entry = *communicator(comm);
  if (!entry.peers) return nullptr;
  if (!entry.team) entry.team = make_team(comm, entry);
  return entry.team->agreement || entry.team->spans_hosts() ? entry.team.get() : nullptr;
}

bool Team::fits_layer() const { return ranks.size() <= collective::max_ranks; }

bool is_faster_on_gpu(std::size_t bytes, std::uintptr_t gpu_address) {
  if (gpu_address == 0 || library().has_lost_a_context(context_at(gpu_address))) return false;
  // Ranks that take turns on a GPU wait for a turn in each round, which copies to and from host memory do not.
  const int turns = host_ranks()->ranks_taking_turns(gpu_address);
  return turns == 1 || bytes >= 2 * base::mib * turns;
}

}  // namespace gpupeer::mpi
