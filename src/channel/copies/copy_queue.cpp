#include "channel/copies/copy_queue.hpp"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "driver/context.hpp"
#include "driver/default_stream.hpp"
#include "driver/streams.hpp"
#include "transfer/batch/tables.hpp"

namespace gpupeer::channel {
namespace {

bool is_local(const QueuedCopy& entry) {
  return entry.mapping && entry.operation->route.kind == transfer::RouteKind::local;
}

bool is_within_gpu(const QueuedCopy& entry) { return is_local(entry) || (entry.uses_gpu_ring && !entry.mapping); }

/// Whether it moves part of a message, and not the whole, to or from the ring in host memory.
bool is_chunk_through_host(const QueuedCopy& entry) {
  return !entry.mapping && !entry.uses_gpu_ring && entry.copy.bytes < entry.operation->bytes;
}

/// Within a GPU, a call to the driver takes longer than moving a few MiB does.
bool is_quicker_by_kernel(const QueuedCopy& entry) {
  const transfer::Copy& copy = entry.copy;
  return is_local(entry) && copy.bytes <= 4 * base::mib && (copy.dst ^ copy.src) % 16 == 0;
}

/// A kernel cannot reach pageable memory, and would make managed pages migrate.
bool rules_out_kernel(const QueuedCopy& entry) {
  return entry.pageable || entry.operation->region.kind == transfer::MemoryKind::managed;
}

/// A reset takes a context's streams along with its buffers, and the driver may crash if it is given one of those.
void require_allocated(const transfer::Region& region) {
  if (transfer::was_freed(region))
    base::fail(base::ErrorKind::closed, "a buffer was freed, or its GPU was reset, before its message was complete");
}

/// Under MPS a process has only two hardware queues for kernels. While the default stream holds one, a second stream of
/// ours would land behind that stream's work. A batch of many messages keeps to one stream without a query of the
/// default stream, which would add to the time of a burst.
bool may_use_another_stream_under_mps(const std::vector<QueuedCopy>& entries) {
  constexpr std::size_t many = 16;
  return entries.size() < many && driver::is_default_stream_idle(entries.front().operation->context);
}

/// The most that one copy moves. It takes far less than the limit for a hang even on the slowest link, and far more
/// than the calls that start it.
std::size_t longest_piece(const QueuedCopy& entry) { return (is_local(entry) ? 512 : 32) * base::mib; }

}  // namespace

void CopyQueue::add(QueuedCopy&& entry) {
  for (const std::size_t most = longest_piece(entry); entry.mapping && entry.copy.bytes > most;) {
    QueuedCopy piece = entry;
    piece.copy.bytes = most;
    piece.last = false;
    add_whole(std::move(piece));
    entry.copy = {entry.copy.dst + most, entry.copy.src + most, entry.copy.bytes - most};
  }
  add_whole(std::move(entry));
}

void CopyQueue::add_whole(QueuedCopy&& entry) {
  // Ring space is handed on a batch at a time, so a chunk of a pipeline is launched alone and other batches are kept
  // short. A streamed copy is a pipeline of its own, and so are several messages that each go alone.
  const bool alone = !entry.last || entry.counts != 0 || entry.goes_alone;
  const std::size_t full = entry.mapping ? 16 * base::mib : ring_bytes / 8;
  if (!added_.empty() && (alone || added_.back().operation->context != entry.operation->context)) launch();
  added_bytes_ += entry.copy.bytes;
  added_.push_back(std::move(entry));
  if (alone || added_bytes_ >= full) launch();
}

bool CopyQueue::note_complete_source(const OperationRef& operation) {
  const auto clear = [&](std::vector<QueuedCopy>& entries) {
    return entries.front().operation == operation && std::exchange(entries.front().awaits_source, false);
  };
  return std::ranges::any_of(batches_, clear, &Batch::entries) || std::ranges::any_of(queued_, clear);
}

void CopyQueue::launch() {
  if (!added_.empty()) queued_.push_back(std::exchange(added_, std::move(spare_entries_)));
  added_bytes_ = 0;
  while (!queued_.empty() && batches_.size() < max_batches) {
    if (!batches_.empty() && batches_.back().stream != nullptr && !batches_.back().standby && !batches_.back().event)
      batches_.back().event = record_event(batches_.back());
    CUcontext context = queued_.front().front().operation->context;
    Batch& batch = batches_.emplace_back(Batch{std::move(queued_.front()), context});
    queued_.pop_front();
    start(batch);
  }
  expected_.dismiss_if_none_is_left();
}

/// The context must be current. A kernel of ordinary priority would wait until the application's had started its last
/// block, so the streams are urgent ones.
void CopyQueue::ContextStreams::make_streams() {
  if (has_streams()) return;
  for (driver::Stream& stream : streams) stream = driver::make_urgent_stream();
  probe.stream = driver::make_urgent_stream();
}

/// The batch's context must be current.
void CopyQueue::choose_stream(Batch& batch, bool may_overlap) {
  ContextStreams& own = contexts_[batch.context];
  if (!own.state) {
    own.state = engine_().state_of(batch.context);
    own.is_under_mps = driver::is_under_mps(own.state->device());
  }
  if (!may_overlap) {
    own.last_used = 0;
  } else if (!own.is_under_mps || may_use_another_stream_under_mps(batch.entries)) {
    own.last_used = (own.last_used + 1) % streams_per_context;
  }
  // After a hang, the spare stream may be the one that is stuck.
  if (!own.has_streams() && (is_marked_hung(own.state->device()) || own.state->may_set_up())) own.make_streams();
  batch.shares_stream = !own.has_streams();
  batch.stream = batch.shares_stream ? own.state->spare_stream(direction_) : own.streams.at(own.last_used).get();
  if (batch.shares_stream) set_up_put_off_in_ = batch.context;
}

void CopyQueue::set_up_if_safe() try {
  ContextStreams& own = contexts_.at(set_up_put_off_in_);
  // A load would wait for the copy that hangs.
  if (is_marked_hung(own.state->device()) || !own.state->alive() || !own.state->may_set_up()) return;
  const driver::RelaxedCapture relaxed;
  const driver::ContextScope scope(std::exchange(set_up_put_off_in_, nullptr));
  own.make_streams();
  if (own.state->wants_kernels()) engine_().preload(own.state->context());
} catch (const driver::CudaError&) {  // NOLINT(bugprone-empty-catch): the next copy reports it, to both ends.
}

driver::Event CopyQueue::record_event(const Batch& batch) {
  const driver::ContextScope scope(batch.context);
  std::vector<driver::Event>& spare = contexts_.at(batch.context).spare_events;
  if (spare.empty()) spare.push_back(driver::make_event());
  driver::Event event = std::move(spare.back());
  spare.pop_back();
  driver::BoundStream{batch.context, batch.stream}.record(event.get());
  return event;
}

void CopyQueue::list_copies(const Batch& batch, bool for_kernel) {
  copies_.clear();
  for (const QueuedCopy& entry : batch.entries) {
    const transfer::Copy& copy = entry.copy;
    const std::size_t most = for_kernel && is_quicker_by_kernel(entry) ? transfer::max_kernel_copy_bytes : copy.bytes;
    transfer::for_each_part(copy, most, [&](const transfer::Copy& part) { copies_.push_back(part); });
  }
}

void CopyQueue::start(Batch& batch) {
  const bool plain = std::ranges::any_of(batch.entries, rules_out_kernel);
  // A kernel costs about as much as two calls, and holds one of the engine's few tables until it has run.
  list_copies(batch, !plain && batch.entries.size() > 2 && batches_.size() <= 16);
  if (batch.context == nullptr) {
    for (const auto& copy : copies_)
      std::memcpy(driver::to_pointer(copy.dst), driver::to_pointer(copy.src), copy.bytes);
    return;
  }
  require_allocated(batch.entries.front().operation->region);
  if (start_by_standby(batch)) return;
  batch.is_deferred = batch.entries.front().awaits_source;
  if (batch.is_deferred) return;
  const driver::ContextScope scope(batch.context);
  // Chunks of a pipeline must not share the link, or they would all finish late.
  choose_stream(batch, batch.entries.front().mapping && batches_.size() > 1);
  start_copies(batch, plain);
  if (batch.shares_stream) batch.event = record_event(batch);

  const transfer::ContextState& state = *contexts_.at(batch.context).state;
  if (state.wants_kernels()) set_up_put_off_in_ = batch.context;
  const bool may_use_table =
      !plain && state.has_loaded_kernels() && std::ranges::count_if(copies_, transfer::suits_table) > 1;
  // The driver too may copy with a kernel, but only within a GPU.
  batch.may_use_kernel = may_use_table || std::ranges::any_of(batch.entries, is_within_gpu);
}

/// `copies_` must list the batch's copies, and its context must be current. `plain` rules out kernels.
void CopyQueue::start_copies(Batch& batch, bool plain) {
  // The engine's own kernel starts and reports a copy sooner than the driver's. That matters only if few copies are
  // under way.
  const bool are_few = copies_.size() <= 2 && batches_.size() <= 2;
  const bool suits_own_kernel = !plain && are_few && std::ranges::all_of(batch.entries, is_within_gpu);
  if (suits_own_kernel && copies_.size() == 1) {
    // That kernel says when it has begun, which saves the microsecond of an event.
    if (auto report = engine_().copy_by_kernel(copies_.front(), {batch.context, batch.stream})) {
      batch.report = std::move(*report);
      return;
    }
  }
  // The report of two kernels tells only of the second one's start, so they always have an event.
  if (suits_own_kernel || batch.shares_stream || batches_.size() == 1 ||
      batches_[batches_.size() - 2].stream != batch.stream)
    batch.begun = record_event(batch);
  if (suits_own_kernel) {
    for (const auto& copy : copies_) batch.report = engine_().copy_within_gpu(copy, {batch.context, batch.stream});
    return;
  }
  if (plain || copies_.size() == 1) {
    for (const auto& copy : copies_) driver::cuda().memcpy_async(copy.dst, copy.src, copy.bytes, batch.stream);
  } else {
    engine_().copy_reachable(copies_, batch.stream);
  }
  // A report ends a short message sooner, but only delays the copies of a pipeline.
  if (const QueuedCopy& entry = batch.entries.back();
      entry.last && !entry.more_follow && !is_chunk_through_host(entry) && batches_.size() <= 2)
    batch.report = engine_().report_end_of({batch.context, batch.stream});
}

/// `copies_` must list the batch's copies.
bool CopyQueue::start_by_standby(Batch& batch) {
  const auto is_expected = [&](const QueuedCopy& entry) {
    return expected_.includes(entry.operation) && !entry.mapping && !entry.uses_gpu_ring && !entry.pageable;
  };
  if (std::ranges::all_of(batch.entries, is_expected))
    batch.standby = expected_.start(copies_, batch.entries.front().counts);
  if (!batch.standby) {
    expected_.dismiss();
    return false;
  }
  batch.stream = batch.standby->kernel->stream();
  for (const QueuedCopy& entry : batch.entries) {
    if (entry.last) expected_.remove(entry.operation);
  }
  return true;
}

void CopyQueue::start_deferred(Batch& batch) {
  require_allocated(batch.entries.front().operation->region);
  const driver::ContextScope scope(batch.context);
  // On a standby kernel's stream they would wait for any of its blocks that have found no room on the GPU.
  choose_stream(batch, false);
  batch.begun = record_event(batch);
  for (const QueuedCopy& entry : batch.entries)
    driver::cuda().memcpy_async(entry.copy.dst, entry.copy.src, entry.copy.bytes, batch.stream);
  batch.event = record_event(batch);
  batch.is_deferred = false;
}

bool CopyQueue::has_finished(Batch& batch) {
  using Progress = transfer::StandbyKernel::Progress;
  if (batch.standby) {
    const Progress progress = batch.standby->kernel->progress(batch.standby->number);
    if (progress == Progress::copying) return false;
    if (progress == Progress::incomplete) expected_.dismiss();
    batch.is_deferred = progress == Progress::incomplete;
    for (QueuedCopy& entry : batch.entries) entry.made_by_standby = progress == Progress::copied;
    batch.standby.reset();
    batch.stream = nullptr;
  }
  // The sender may write the counts until it says that it has finished, so their room in the ring is not free before.
  if (batch.entries.front().awaits_source) return is_draining_;
  if (batch.is_deferred && !is_draining_) start_deferred(batch);
  if (batch.stream == nullptr) return true;
  const auto ask_driver = [&] {
    const driver::ContextScope scope(batch.context);
    return batch.event ? driver::has_happened(batch.event.get()) : driver::is_idle(batch.stream);
  };
  // On the spare stream only the event counts. The report comes while that stream is still busy, and `may_set_up` would
  // then refuse to make this queue's own streams.
  if (batch.shares_stream) batch.report.look_for_start();
  if (!(batch.shares_stream ? ask_driver() : batch.report.has_finished(ask_driver))) return false;
  for (driver::Event* const event : {&batch.begun, &batch.event}) {
    if (*event) contexts_.at(batch.context).spare_events.push_back(std::move(*event));
  }
  return true;
}

/// The application's work can hold a batch up in two ways: streams share hardware queues, and kernels share
/// multiprocessors.
bool CopyQueue::is_running(Batch& batch) {
  const driver::ContextScope scope(batch.context);
  // A standby kernel was running when it got its order. If it has failed since, the query throws its error.
  if (batch.standby) return !driver::is_idle(batch.stream);
  if (batch.begun ? !driver::has_happened(batch.begun.get()) : batch.report.awaits_start()) return false;
  if (!batch.probed) return true;
  const KernelProbe& probe = contexts_.at(batch.context).probe;
  return !driver::has_happened(probe.before.get()) || driver::has_happened(probe.after.get());
}

void CopyQueue::launch_probe(Batch& batch) {
  batch.probed = true;
  const driver::ContextScope scope(batch.context);
  const KernelProbe& probe = contexts_.at(batch.context).probe;
  driver::cuda().event_record(probe.before.get(), probe.stream.get());
  engine_().launch_empty_kernel(probe.stream.get());
  driver::cuda().event_record(probe.after.get(), probe.stream.get());
}

bool CopyQueue::check_for_hang(bool after_hang) {
  if (hang_ != Hang::none) return true;
  if (batches_.size() > 1) batches_[1].report.look_for_start();  // No later batch has a kernel that reports.
  if (batches_.empty() || batches_.front().stream == nullptr) return false;
  Batch& batch = batches_.front();
  const auto now = Clock::now();
  if (!batch.timer.is_due(now)) return false;
  const CUdevice device = batch.entries.front().operation->region.device;
  after_hang = after_hang || is_marked_hung(device);
  const bool running = after_hang || is_running(batch);
  // Making a probe's stream or loading its kernel now would wait for the copy, perhaps for ever.
  const auto own = contexts_.find(batch.context);
  const bool can_probe = batch.may_use_kernel && own->second.has_streams() && own->second.state->has_loaded_kernels();
  // A copy that seemed to be running has been seen to wait for the application's work on the default stream, and one
  // that needs a kernel may be waiting for room. The cause may also be a real hang, so the time counts, but more
  // slowly.
  constexpr int slower_in_doubt = 12;
  const bool is_in_doubt = running && !after_hang && batch.timer.elapsed() >= hang_limit_ / 10 &&
                           ((batch.may_use_kernel && !can_probe) || !driver::is_default_stream_idle(batch.context));
  const Clock::duration stalled = batch.timer.check(now, running, is_in_doubt ? slower_in_doubt : 1);
  if (can_probe && !batch.probed && !after_hang && stalled >= hang_limit_ / 2) {
    launch_probe(batch);
  } else if (stalled >= hang_limit_) {
    hang_ = after_hang ? Hang::after_another : Hang::own;
    mark_hung(device);
  }
  return hang_ != Hang::none;
}

const QueuedCopy* CopyQueue::cause_of_hang() const {
  if (hang_ != Hang::own) return nullptr;
  // Of a batch whose copies take different routes, any one may be the cause.
  const std::vector<QueuedCopy>& entries = batches_.front().entries;
  const auto same_route = [&](const QueuedCopy& entry) {
    const MappingCache::Ref& first = entries.front().mapping;
    return first && entry.mapping ? first->gpu == entry.mapping->gpu : first == entry.mapping;
  };
  return std::ranges::all_of(entries, same_route) ? &entries.front() : nullptr;
}

bool CopyQueue::drain(bool after_hang) noexcept {
  is_draining_ = true;
  added_.clear();
  queued_.clear();
  expected_.dismiss();
  if (hang_ != Hang::none) return true;
  try {
    collect([](std::span<const QueuedCopy>) {});
    return batches_.empty() || check_for_hang(after_hang);
  } catch (const std::exception&) {
    // The stream cannot be polled. That usually means that its context has failed, and then this returns at once.
    const Batch& batch = batches_.front();
    driver::release_in(batch.context, driver::cuda().stream_synchronize, batch.stream);
    batches_.pop_front();
    return batches_.empty();
  }
}

}  // namespace gpupeer::channel
