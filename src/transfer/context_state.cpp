#include "transfer/context_state.hpp"

#include <algorithm>

#include "driver/context.hpp"
#include "transfer/region.hpp"

namespace gpupeer::transfer {
namespace {

constexpr const char* copy_kernel_ptx =
#include "copy_kernel.ptx.inc"
    ;

StreamAndEvents make_events() {
  StreamAndEvents entry{{}, driver::make_event(), driver::make_event()};
  for (driver::Event& event : entry.slot_drained) event = driver::make_event();
  return entry;
}

void disown(StreamAndEvents& entry) {
  entry.stream.disown();
  entry.ordering_event.disown();
  entry.done.disown();
  for (driver::Event& event : entry.slot_drained) event.disown();
}

}  // namespace

ContextState::ContextState(CUcontext context)
    : context_(context), default_stream_(driver::DefaultStream::lease_for(context, [this] { return alive(); })) {
  const driver::ContextScope scope(context);
  device_ = driver::current_device();
  sentinel_ = driver::allocate_pinned(sizeof(PinnedWords));
  pinned_words() = {};
  sentinel_id_ = allocation_id(driver::to_address(sentinel_.get()));
  own_stream_ = driver::make_urgent_stream();
  for (driver::Stream& stream : spare_streams_) stream = driver::make_urgent_stream();
}

ContextState::~ContextState() {
  if (alive()) return;
  // They went with the context, and their handles may now name something else.
  for (auto& [device, entries] : streams_) std::ranges::for_each(entries, disown);
  sentinel_.disown();
  own_stream_.disown();
  for (driver::Stream& stream : spare_streams_) stream.disown();
  if (kernels_) kernels_->disown();
  graph_launcher_.disown();
  for (StandbySlot& slot : standby_slots_.slots) slot.stream.disown();
  scratch_.disown();
}

bool ContextState::alive() const noexcept {
  if (!dead_ && !still_allocated(driver::to_address(sentinel_.get()), sentinel_id_)) dead_ = true;
  return !dead_;
}

std::vector<StreamAndEvents>& ContextState::events_for_buffers_of(CUdevice device, std::size_t count) {
  const std::lock_guard lock(streams_mutex_);
  std::vector<StreamAndEvents>& entries = streams_[device];
  while (entries.size() < count) {
    const driver::ContextScope scope(context_);
    entries.push_back(make_events());
  }
  return entries;
}

std::vector<StreamAndEvents>& ContextState::streams_for_buffers_of(CUdevice device, std::size_t count) {
  std::vector<StreamAndEvents>& entries = events_for_buffers_of(device, count);
  const std::lock_guard lock(streams_mutex_);
  if (entries.back().stream) return entries;
  const driver::ContextScope scope(context_);
  for (StreamAndEvents& entry : entries) {
    if (!entry.stream) entry.stream = driver::make_stream();
  }
  return entries;
}

CUfunction ContextState::kernel(CopyKernel which) {
  std::call_once(kernels_once_, [&] {
    const auto names = {"gpupeer_copy_table", "gpupeer_copy_and_report", "gpupeer_copy_quads", "gpupeer_copy_on_order"};
    const driver::ContextScope scope(context_);
    // Making a stream can wait for the GPU just as the load does.
    for (StandbySlot& slot : standby_slots_.slots) slot.stream = driver::make_urgent_stream();
    kernels_ = driver::Kernels(copy_kernel_ptx, names);
    has_tried_kernels_ = true;
    if (kernels_->failure()) return;
    std::ranges::transform(names, functions_.begin(), [&](const char* name) { return kernels_->get(name); });
    has_loaded_kernels_ = true;
  });
  return functions_.at(static_cast<std::size_t>(which));
}

bool ContextState::may_set_up() const {
  if (!driver::may_wait_for_gpu(context_)) return false;
  const driver::ContextScope scope(context_);
  const driver::RelaxedCapture relaxed;
  return std::ranges::all_of(spare_streams_,
                             [](const driver::Stream& stream) { return driver::is_idle(stream.get()); });
}

bool ContextState::must_put_off_kernels() {
  if (has_tried_kernels_.load(std::memory_order_relaxed) || may_set_up()) return false;
  has_put_off_kernels_ = true;
  return true;
}

CUdeviceptr ContextState::scratch() {
  std::call_once(scratch_once_, [&] {
    try {
      const driver::ContextScope scope(context_);
      scratch_ = driver::allocate_device(scratch_bytes);
    } catch (const driver::CudaError&) {
      scratch_.reset();
    }
  });
  return scratch_.get();
}

}  // namespace gpupeer::transfer
