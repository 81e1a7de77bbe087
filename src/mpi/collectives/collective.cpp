#include "mpi/collectives/collective.hpp"

#include <algorithm>

#include "mpi/collectives/log.hpp"
#include "mpi/errors.hpp"
#include "mpi/loading/library.hpp"
#include "mpi/memory/earlier_work.hpp"
#include "mpi/messages/progress.hpp"
#include "mpi/messages/requests.hpp"
#include "mpi/messages/startup.hpp"

namespace gpupeer::mpi {
namespace {

/// Open MPI's Fortran bindings store things in a collective's request, so it must be a real collective's. MPICH's
/// cannot serve, since it gives one handle to all calls that are complete at once.
#ifdef OPEN_MPI
constexpr bool collectives_keep_real_handle = true;
#else
constexpr bool collectives_keep_real_handle = false;
#endif

/// Keeps a call's reservation until its barrier shows that every rank has made the call.
class UnfinishedBarrier final : public Pending {
 public:
  UnfinishedBarrier(const char* call, CommunicatorRef comm, MPI_Request barrier, Agreement::Reservation reservation)
      : Pending(call, std::move(comm)), reservation_(std::move(reservation)) {
    real_ = barrier;
    // Open MPI 4 does not keep a communicator alive for its non-blocking collectives.
    if (this->comm() != MPI_COMM_NULL) hold_.emplace(this->comm());
  }

 private:
  bool advance() override { return real_request_done(); }

  Agreement::Reservation reservation_;
  std::optional<CommunicatorHold> hold_;
};

/// A barrier of the real MPI runs beside the schedule. Testing it keeps the program's other messages moving while some
/// rank has yet to make the call. The call may finish before it, unless it serves as the program's request.
class PendingCollective final : public Pending {
 public:
  PendingCollective(const Invocation& call, Collective collective, Agreement::Reservation reservation)
      : Pending(call.name, communicator(call.comm)),
        collective_(std::move(collective)),
        reservation_(std::move(reservation)),
        schedule_(collective_.start()),
        waits_for_barrier_(call.request != nullptr && collectives_keep_real_handle) {
    host_ranks()->group->progress();
    error_ = PMPI_Ibarrier(call.comm, &barrier_);
    all_have_called_ = error_ != MPI_SUCCESS;
  }

  [[nodiscard]] MPI_Request barrier() const { return barrier_; }

  int report_result() noexcept override {
    if (all_have_called_) {
      PMPI_Wait(&barrier_, MPI_STATUS_IGNORE);
    } else {
      abandon(std::make_unique<UnfinishedBarrier>(call_, comm_, barrier_, std::move(reservation_)));
    }
    return Pending::report_result();
  }

 private:
  bool advance() override {
    if (!all_have_called_) {
      int flag = 0;
      error_ = PMPI_Request_get_status(barrier_, &flag, MPI_STATUS_IGNORE);
      all_have_called_ = flag != 0 || error_ != MPI_SUCCESS;
    }
    if (all_have_called_) reservation_.reset();
    if ((waits_for_barrier_ && !all_have_called_) || !schedule_->done.load(std::memory_order_acquire)) return false;
    Collective::check(*schedule_);
    collective_.unpack();
    return true;
  }

  Collective collective_;
  Agreement::Reservation reservation_;
  std::shared_ptr<const group::Schedule> schedule_;
  bool waits_for_barrier_;
  MPI_Request barrier_ = MPI_REQUEST_NULL;
  bool all_have_called_ = false;
};

}  // namespace

std::optional<Elements> BufferPart::elements() const {
  if (bytes_in(count, type) == 0) return std::nullopt;
  return Elements(buffer, count, type);
}

std::uintptr_t Collective::prepare(const Elements& elements) {
  const std::uintptr_t address = elements.gpu_address();
  if (address == 0) return 0;
  CUcontext context = context_of(elements);
  auto known = std::ranges::find(contexts_, context, &std::pair<CUcontext, bool>::first);
  if (known == contexts_.end()) {
    if (const LayerLock lock; host_ranks() != nullptr) host_ranks()->note_gpu(address);
    wait_for_earlier_work(context);
    known = contexts_.emplace(contexts_.end(), context, !library().has_lost_a_context(context));
  }
  return known->second ? address : 0;
}

OperationRef Collective::scratch_in(std::uintptr_t place, std::size_t bytes) {
  return buffers_.emplace_back(place != 0 ? library().borrow_gpu_buffer(bytes, place)
                                          : make_host_run(pageable_memory(bytes), bytes));
}

OperationRef Collective::run_in(std::uintptr_t place, const Elements& elements, bool separate) {
  const bool is_there = place == elements.gpu_address() || context_at(place) == context_of(elements);
  const OperationRef own = is_there && !separate ? own_run_of(elements, elements.bytes()) : nullptr;
  return own ? own : scratch_in(place, elements.bytes());
}

OperationRef Collective::source_in(std::uintptr_t place, const Elements& elements, bool separate) {
  OperationRef run = run_in(place, elements, separate);
  if (run && run->storage) elements.gather(run->storage.get());
  return run;
}

OperationRef Collective::destination_in(std::uintptr_t place, const Elements& elements, bool separate) {
  OperationRef run = run_in(place, elements, separate);
  if (!run) return nullptr;
  run->bytes = run->capacity;  // Receiving the whole run sets it to the length of the message.
  if (run->storage) destinations_.emplace_back(elements, run);
  return run;
}

OperationRef Collective::source(const Elements& elements, bool separate) {
  OperationRef run = source_in(prepare(elements), elements, separate);
  return run ? run : source_in(0, elements, separate);
}

OperationRef Collective::destination(const Elements& elements) {
  OperationRef run = destination_in(prepare(elements), elements, false);
  return run ? run : destination_in(0, elements, false);
}

void Collective::drop_runs() {
  destinations_.clear();
  buffers_.clear();
}

void Collective::send(int member, const OperationRef& run, std::size_t offset, std::size_t bytes) {
  if (bytes != 0) rounds_.back().sends.push_back({team_->peers.at(member), part_of(*run, offset, bytes)});
}

void Collective::receive(int member, const OperationRef& run, std::size_t offset, std::size_t bytes) {
  if (bytes != 0) receive_whole(member, part_of(*run, offset, bytes));
}

void Collective::receive_whole(int member, const OperationRef& run) {
  rounds_.back().receives.push_back({team_->peers.at(member), run});
}

void Collective::add_broadcast(const OperationRef& run, int root) {
  const int members = team_->members();
  const int distance = (team_->me - root + members) % members;
  for (int reached = 1; reached < members; reached *= 2) {
    begin_round();
    if (distance < reached && distance + reached < members)
      send((team_->me + reached) % members, run, 0, run->capacity);
    if (distance >= reached && distance < 2 * reached) receive_whole((team_->me - reached + members) % members, run);
  }
}

std::shared_ptr<const group::Schedule> Collective::start() {
  // Tags begin at the communicator's random id. A large odd step keeps those of different communicators apart.
  constexpr std::uint64_t odd_step = 0x9e3779b97f4a7c15;
  auto schedule = std::make_shared<group::Schedule>();
  schedule->tag = (team_->last_tag += odd_step) | 1U;
  schedule->rounds = std::exchange(rounds_, {});
  host_ranks()->group->start(schedule);
  return schedule;
}

void Collective::check(const group::Schedule& schedule) {
  if (schedule.error) std::rethrow_exception(schedule.error);
  if (schedule.truncated) throw TooLong("a rank sent more than this rank has room for");
}

void Collective::unpack() const {
  for (const auto& [elements, run] : destinations_) elements.scatter(run->storage.get(), run->bytes);
}

int Collective::launch(const Invocation& call, Agreement::Reservation reservation) && {
  log_carrier(call.name, "is carried by the layer, within this host");
  std::unique_ptr<PendingCollective> pending;
  {
    const LayerLock lock;
    pending = std::make_unique<PendingCollective>(call, std::move(*this), std::move(reservation));
    if (call.request != nullptr) {
      MPI_Request barrier = pending->barrier();
      *call.request =
          collectives_keep_real_handle ? adopt_request(barrier, std::move(pending)) : make_request(std::move(pending));
      return MPI_SUCCESS;
    }
  }
  return complete(std::move(pending), MPI_STATUS_IGNORE);
}

}  // namespace gpupeer::mpi
