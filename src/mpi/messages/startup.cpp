// What the layer does after MPI_Init and at the start of MPI_Finalize.
#include "mpi/messages/startup.hpp"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <thread>
#include <utility>

#include "base/deadline.hpp"
#include "base/text.hpp"
#include "driver/context.hpp"
#include "driver/streams.hpp"
#include "mpi/collectives/log.hpp"
#include "mpi/errors.hpp"
#include "mpi/loading/binding.hpp"
#include "mpi/loading/library.hpp"
#include "mpi/memory/buffer_context.hpp"
#include "mpi/messages/progress.hpp"
#include "mpi/messages/requests.hpp"

namespace gpupeer::mpi {
namespace {

std::atomic<bool> passes_through = false;
std::atomic<bool> is_running = false;
std::atomic<bool> has_host_ranks = false;
/// Never destroyed: its streams may belong to a context that the application has reset.
HostRanks* the_host_ranks = nullptr;

/// What each rank tells all others.
struct RankInfo {
  std::uint64_t host;
  pid_t process;
  bool cuda_aware;
  bool layer_forced;
};

bool real_mpi_is_cuda_aware() {
  const auto query = reinterpret_cast<int (*)()>(find_in_real_mpi("MPIX_Query_cuda_support"));
  return query != nullptr && query() != 0;
}

bool is_layer_forced() {
  const std::string value = base::setting("GPUPEER_MPI").value_or("auto");
  if (value == "auto" || value == "always") return value == "always";
  base::fail(base::ErrorKind::bad_input, "GPUPEER_MPI is '{}', but must be auto or always", value);
}

/// A barrier that a rank without the layer never joins, and that prints a hint after 8 s. It is made of empty messages
/// with an unusual tag. A collective could match one of that rank's own, as within MPI_Comm_dup, and make it crash.
void wait_for_all_layers(int rank, int size) {
  constexpr int tag = 32749;
  const auto deadline = base::Deadline::ignoring_pauses(std::chrono::seconds(8));
  bool has_said_so = false;
  for (std::int64_t distance = 1; distance < size; distance *= 2) {
    const auto ahead = static_cast<int>((rank + distance) % size);
    const auto behind = static_cast<int>((rank - distance + size) % size);
    std::array<MPI_Request, 2> requests{};
    check_mpi(PMPI_Irecv(nullptr, 0, MPI_BYTE, behind, tag, MPI_COMM_WORLD, &requests.front()));
    check_mpi(PMPI_Isend(nullptr, 0, MPI_BYTE, ahead, tag, MPI_COMM_WORLD, &requests.back()));
    for (int done = 0; done == 0; std::this_thread::yield()) {
      check_mpi(PMPI_Testall(requests.size(), requests.data(), &done, MPI_STATUSES_IGNORE));
      if (done != 0 || !deadline.passed() || std::exchange(has_said_so, true)) continue;
      std::fprintf(
          stderr,
          "gpupeer: rank %d is still waiting in MPI_Init for the other ranks' MPI layer. Every rank of the job must "
          "be started through `gpupeer run --mpi`, or be linked with the layer.\n",
          rank);
    }
  }
}

std::vector<RankInfo> meet_all_ranks(const RankInfo& mine, int rank, int size) {
  wait_for_all_layers(rank, size);
  std::vector<RankInfo> all_ranks(static_cast<std::size_t>(size));
  check_mpi(PMPI_Allgather(&mine, sizeof mine, MPI_BYTE, all_ranks.data(), sizeof mine, MPI_BYTE, MPI_COMM_WORLD));
  return all_ranks;
}

/// Collective over the world. Null unless every rank of this host has succeeded.
std::unique_ptr<HostRanks> join_host_ranks(const std::vector<RankInfo>& all_ranks, int rank) {
  std::vector<int> ranks;
  std::vector<pid_t> processes;
  for (std::size_t other = 0; other < all_ranks.size(); ++other) {
    if (all_ranks[other].host != all_ranks[rank].host) continue;
    ranks.push_back(static_cast<int>(other));
    processes.push_back(all_ranks[other].process);
  }
  const auto me = static_cast<int>(std::ranges::find(ranks, rank) - ranks.begin());
  std::unique_ptr<HostRanks> host;
  group::Invitation invitation{.token = random_number()};
  const auto join = [&] {
    try {
      const std::size_t user_bytes = sizeof(AgreementTable) + MarkerLog::shared_bytes(ranks.size());
      host = std::make_unique<HostRanks>(group::Membership{processes, me, invitation, user_bytes, ranks});
      invitation = host->group->invitation();
    } catch (const base::Error& error) {
      std::fprintf(stderr, "gpupeer: GPU messages on the host of rank %d will be staged: %s\n", rank, error.what());
    }
  };
  MPI_Comm local = MPI_COMM_NULL;
  check_mpi(PMPI_Comm_split(MPI_COMM_WORLD, ranks.front(), rank, &local));
  if (me == 0) join();
  check_mpi(PMPI_Bcast(&invitation, sizeof invitation, MPI_BYTE, 0, local));
  if (me != 0 && invitation.descriptor >= 0) join();
  int joined = host ? 1 : 0;
  check_mpi(PMPI_Allreduce(MPI_IN_PLACE, &joined, 1, MPI_INT, MPI_MIN, local));
  PMPI_Comm_free(&local);
  return joined != 0 ? std::move(host) : nullptr;
}

/// MPICH 4.0 over UCX's TCP hangs in MPI_Finalize if one rank begins it while another is still polling MPI, with or
/// without the layer. The layer's last barrier invites that, so each rank gives the others time to leave it.
/// No call of MPI's may follow, since even freeing a request polls.
void let_other_hosts_stop_polling() {
#ifdef MPICH_VERSION
  int size = 0;
  check_mpi(PMPI_Comm_size(MPI_COMM_WORLD, &size));
  if (host_ranks() == nullptr || std::ssize(host_ranks()->world_ranks) < size)
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
#endif
}

/// A rank must stay until the messages that it has buffered are claimed.
int shut_down(MPI_Comm /*self*/, int /*key*/, void* /*value*/, void* /*extra*/) {
  return catch_as_mpi_error("MPI_Finalize", MPI_COMM_WORLD, [] {
    bypass_profiler();
    if (host_ranks()) host_ranks()->group->publish_gpu(0);
    // Receives that were freed find their markers before the second barrier at the latest.
    for (int round = 0; round < 2; ++round) {
      MPI_Request barrier = MPI_REQUEST_NULL;
      check_mpi(PMPI_Ibarrier(MPI_COMM_WORLD, &barrier));
      PendingRef pending;
      {
        const LayerLock lock;
        pending = take_over("MPI_Finalize", MPI_COMM_WORLD, barrier);
      }
      check_mpi(complete(std::move(pending), MPI_STATUS_IGNORE));
    }
    if (const HostRanks* const host = host_ranks()) {
      host->group->warn_of_shared_gpus();
      host->group->stop();
    }
    {
      const LayerLock lock;
      free_placeholders();
    }
    let_other_hosts_stop_polling();
    is_running = false;
    has_host_ranks = false;
    return MPI_SUCCESS;
  });
}

/// Loading kernels waits for those that are running, and one of those may be waiting for the program. So they are
/// loaded only into an idle context. The test for that would spoil a graph capture, so later MPI calls do not repeat
/// it.
void preload_kernels() try {
  if (host_ranks() == nullptr || host_ranks()->world_ranks.size() == 1) return;
  CUcontext context = driver::has_cuda_started() ? driver::current_context() : nullptr;
  if (context == nullptr) {
    log_carrier("MPI_Init", "leaves the layer's kernels for later, because no CUDA context is current");
  } else if (!driver::all_work_ends_within(std::chrono::milliseconds(10))) {
    log_carrier("MPI_Init", "leaves the layer's kernels for later, because the context is not known to be idle");
  } else if (library().preload(context)) {
    log_carrier("MPI_Init", "has loaded the layer's kernels");
  }
} catch (const base::Error&) {  // NOLINT(bugprone-empty-catch): a message that needs the GPU reports its failure.
}

void start_up() {
  int level = MPI_THREAD_MULTIPLE;
  int rank = 0;
  int size = 0;
  check_mpi(PMPI_Query_thread(&level));
  check_mpi(PMPI_Comm_rank(MPI_COMM_WORLD, &rank));
  check_mpi(PMPI_Comm_size(MPI_COMM_WORLD, &size));
  LayerLock::set_needed(level == MPI_THREAD_MULTIPLE);

  const RankInfo mine{library().host_identity(), ::getpid(), real_mpi_is_cuda_aware(), is_layer_forced()};
  const std::vector<RankInfo> all_ranks = meet_all_ranks(mine, rank, size);
  // A CUDA-aware MPI may deny it on a host with no GPU, and all ranks must act alike.
  if (std::ranges::any_of(all_ranks, &RankInfo::cuda_aware) &&
      std::ranges::none_of(all_ranks, &RankInfo::layer_forced)) {
    passes_through = true;
    if (rank == 0 && base::switched_on("GPUPEER_LOG")) {
      std::fputs("gpupeer: this MPI is CUDA-aware, and is left to do its own work; GPUPEER_MPI=always overrides that\n",
                 stderr);
    }
    return;
  }
  the_host_ranks = join_host_ranks(all_ranks, rank).release();
  has_host_ranks = the_host_ranks != nullptr;
  preload_kernels();
  register_communicator(MPI_COMM_WORLD);
  register_communicator(MPI_COMM_SELF);
  is_running = true;

  // MPI_Finalize deletes these attributes in reverse order, so the layer outlasts libraries that clean up this way.
  int key = MPI_KEYVAL_INVALID;
  check_mpi(PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, shut_down, &key, nullptr));
  check_mpi(PMPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr));
  PMPI_Comm_free_keyval(&key);
}

int initialised(const char* call, int result) {
  if (result != MPI_SUCCESS) return result;
  return catch_as_mpi_error(call, MPI_COMM_WORLD, [] {
    start_up();
    return MPI_SUCCESS;
  });
}

}  // namespace

bool layer_is_active() noexcept { return !passes_through.load(std::memory_order_relaxed); }

bool layer_is_running() noexcept { return is_running.load(std::memory_order_acquire); }

HostRanks* host_ranks() noexcept { return has_host_ranks ? the_host_ranks : nullptr; }

HostRanks::HostRanks(const group::Membership& membership)
    : world_ranks(membership.ranks),
      me(membership.me),
      group(library().join(membership)),
      agreements(*reinterpret_cast<AgreementTable*>(group->user_memory())),
      markers(group->user_memory() + sizeof(AgreementTable), world_ranks.size(), me) {}

void HostRanks::note_gpu(std::uintptr_t gpu_address) const {
  if (!group->publish_gpu(gpu_address)) return;
  group->warn_of_shared_gpus();
  // From now on, a reset of this GPU is noticed.
  static_cast<void>(library().has_lost_a_context(context_at(gpu_address)));
}

int HostRanks::ranks_taking_turns(std::uintptr_t gpu_address) const {
  const LayerLock lock;
  note_gpu(gpu_address);
  return group->members_taking_turns();
}

}  // namespace gpupeer::mpi

int MPI_Init(int* argc, char*** argv) {
  gpupeer::mpi::require_real_mpi();
  return gpupeer::mpi::initialised(__func__, PMPI_Init(argc, argv));
}

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  gpupeer::mpi::require_real_mpi();
  return gpupeer::mpi::initialised(__func__, PMPI_Init_thread(argc, argv, required, provided));
}
