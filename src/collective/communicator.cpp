#include "collective/communicator.hpp"

#include <algorithm>
#include <set>

#include "driver/context.hpp"

namespace gpupeer::collective {
namespace {

using base::ErrorKind;
using std::chrono::nanoseconds;

CUcontext required_context() {
  CUcontext context = driver::current_context();
  if (context == nullptr)
    base::fail(ErrorKind::bad_input,
               "a rank needs a current CUDA context; call cudaSetDevice or cuCtxSetCurrent first");
  return context;
}

/// Every rank pins every rank's mailbox, so large groups get smaller slots.
Tuning tuning_for(const Identity& identity, Tuning tuning) {
  if (identity.size < 1 || identity.size > static_cast<int>(max_ranks))
    base::fail(ErrorKind::bad_input, "a group has 1 to {} ranks, not {}", max_ranks, identity.size);
  if (identity.rank < 0 || identity.rank >= identity.size)
    base::fail(ErrorKind::bad_input, "a group of {} has no rank {}", identity.size, identity.rank);
  if (identity.size > 8) tuning.slot_bytes /= 2;
  return tuning;
}

/// Change the protocol's number whenever the kernels, the plans or the shared memory change.
group::Meeting meeting_for(const Identity& identity, const Tuning& tuning) {
  return {identity.name, identity.rank, identity.size, "collective protocol 4",
          Mailboxes::shared_bytes(identity.size, tuning)};
}

}  // namespace

Communicator::Communicator(const Identity& identity, transfer::Engine& engine, const Options& options)
    : context_(required_context()),
      tuning_(tuning_for(identity, options.tuning)),
      orders_replays_(options.orders_replays),
      has_own_thread_(options.has_own_thread),
      roster_(meeting_for(identity, tuning_), options.timeout) {
  try {
    introduce();
    // NOLINTNEXTLINE(modernize-make-unique): the members cannot be moved into place.
    resources_.reset(new Resources{{}, Mailboxes(roster_, tuning_, gpus_, engine, options.links)});
  } catch (const std::exception& error) {
    roster_.stop(Stop::closed, error.what());
    throw;
  }
  common_ = mailboxes().arguments();
  set_limits(options.timeout);
}

// A group takes at most a quarter of a GPU's multiprocessors. The blocks of all ranks that share a GPU must fit on it
// together, or some would wait for others that cannot start.
void Communicator::introduce() {
  struct Introduction {
    std::array<char, 64> gpu;
    unsigned multiprocessors;
  } mine{};
  const CUdevice device = driver::current_device();
  driver::device_uuid(device).copy(mine.gpu.data(), mine.gpu.size() - 1);
  mine.multiprocessors = driver::device_attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  const auto all = roster_.exchange(mine);
  for (const Introduction& rank : all) {
    gpus_.emplace_back(rank.gpu.data());
    const auto sharing = static_cast<unsigned>(std::ranges::count(all, rank.gpu, &Introduction::gpu));
    tuning_.lanes = std::clamp(rank.multiprocessors / std::max(4U, sharing), 1U, tuning_.lanes);
  }
}

Communicator::~Communicator() {
  roster_.acknowledge();
  try {
    static_cast<void>(wait(base::Deadline::never()));
    // Releasing memory waits for all work on the GPU, which may include another rank's kernel that waits for this rank.
    roster_.stop(Stop::closed);
    const driver::ContextScope scope(context_);
    const driver::RelaxedCapture relaxed;
    resources_.reset();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the context is lost, and its resources with it.
  }
}

void Communicator::run(const Call& call, CUstream stream) {
  const std::lock_guard lock(mutex_);
  roster_.check_all();
  const driver::ContextScope scope(context_);
  const auto capture = driver::capture_id(stream);
  // Numbering the calls exposes replays that ranks run in different orders. It is not needed where none can be.
  const Plan plan = make_plan(call, common_, tuning_, orders_replays_ ? 0 : calls_);
  try {
    order_after_last_call(stream, capture);
    if (copy_engines_from_ && plan.part_bytes >= *copy_engines_from_ && CopyEngines::can_run(call.kind)) {
      resources_->copy_engines->run(plan, stream);
    } else {
      resources_->launcher.launch(plan, stream);
    }
    note_last_call(stream, capture);
  } catch (const std::exception& error) {
    roster_.stop(Stop::closed, error.what());  // The others would wait for this call in vain.
    throw;
  }
  ++calls_;
}

void Communicator::enter(CUstream stream) {
  const std::lock_guard lock(mutex_);
  const driver::ContextScope scope(context_);
  order_after_last_call(stream, driver::capture_id(stream));
}

void Communicator::leave(CUstream stream) {
  const std::lock_guard lock(mutex_);
  const driver::ContextScope scope(context_);
  note_last_call(stream, driver::capture_id(stream));
}

// One event orders calls outside a capture, and another those within one. Only an external event node joins the two.
void Communicator::order_after_last_call(CUstream stream, std::optional<std::uint64_t> capture) const {
  const driver::BoundStream bound{context_, stream};
  if (!capture) {
    bound.wait_for(resources_->last_call.get());
  } else if (capture == last_capture_) {
    bound.wait_for(resources_->last_captured_call.get());
  } else if (orders_replays_) {
    driver::cuda().stream_wait_event(stream, resources_->last_call.get(), CU_EVENT_WAIT_EXTERNAL);
  }
}

void Communicator::note_last_call(CUstream stream, std::optional<std::uint64_t> capture) {
  if (capture && orders_replays_)
    driver::cuda().event_record_with_flags(resources_->last_call.get(), stream, CU_EVENT_RECORD_EXTERNAL);
  driver::BoundStream{context_, stream}.record(
      (capture ? resources_->last_captured_call : resources_->last_call).get());
  if (capture) last_capture_ = capture;
}

bool Communicator::wait(const base::Deadline& deadline) {
  const driver::RelaxedCapture relaxed;
  return deadline.wait_for([&] { return driver::has_happened(resources_->last_call.get()); });
}

void Communicator::abort() {
  aborted_ = true;
  roster_.stop(Stop::aborted);
  roster_.acknowledge();
}

void Communicator::set_limits(std::chrono::milliseconds timeout, std::chrono::milliseconds hold) {
  const std::lock_guard lock(mutex_);
  common_.timeout_ns = nanoseconds(timeout).count();
  common_.hold_ns = nanoseconds(hold).count();
}

void Communicator::shard_for_root_from(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  tuning_.shard_for_root_from = bytes;
}

bool Communicator::may_ranks_share_a_queue() const {
  std::set<std::pair<pid_t, std::string>> places;
  for (unsigned rank = 0; rank < roster_.size(); ++rank) places.emplace(roster_.process_of(rank), gpus_[rank]);
  return places.size() < roster_.size();
}

bool Communicator::can_use_copy_engines() const {
  std::set<pid_t> processes;
  for (unsigned rank = 0; rank < roster_.size(); ++rank) processes.insert(roster_.process_of(rank));
  const bool are_apart = has_own_thread_ ? !may_ranks_share_a_queue() : processes.size() == roster_.size();
  return are_apart && !mailboxes().has_pushes() && roster_.size() > 1;
}

void Communicator::use_copy_engines_from(std::optional<std::size_t> part_bytes) {
  const std::lock_guard lock(mutex_);
  const driver::ContextScope scope(context_);
  if (part_bytes && !resources_->copy_engines)
    resources_->copy_engines.emplace(mailboxes(), resources_->launcher, tuning_);
  copy_engines_from_ = part_bytes;
}

}  // namespace gpupeer::collective
