#include "transfer/engine.hpp"

#include <algorithm>
#include <utility>

#include "base/units.hpp"
#include "transfer/batch/batch.hpp"
#include "transfer/execute.hpp"

namespace gpupeer::transfer {
namespace {

/// For questions that name no stream. The per-thread stream is never refused because another is being captured.
CUstream no_stream() { return CU_STREAM_PER_THREAD; }

/// Calls `copy_alone` for one copy after another for as long as the kernels must be put off, and returns the rest.
template <class CopyAlone>
std::span<const Copy> copy_while_kernels_are_put_off(ContextState& context, std::span<const Copy> copies,
                                                     CopyAlone copy_alone) {
  for (; copies.size() > 1 && context.must_put_off_kernels(); copies = copies.subspan(1)) copy_alone(copies.front());
  return copies;
}

}  // namespace

struct Engine::State {
  explicit State(const EngineOptions& options) : resources(options), planner(options) {}

  Plan plan_between(Call& call, CUdeviceptr dst, CUdeviceptr src) {
    if (dst == 0 || src == 0) {
      base::fail(base::ErrorKind::bad_input, "the {} is a null pointer", dst == 0 ? "destination" : "source");
    }
    return planner.plan(call, {dst, src, 1}, find_region(dst), find_region(src), ChoiceCache::Wait::for_latest);
  }

  Resources resources;
  Planner planner;
};

Engine::Engine(const EngineOptions& options) : state_(std::make_unique<State>(options)) {}

Engine::~Engine() = default;

void Engine::copy(CUdeviceptr dst, CUdeviceptr src, std::size_t bytes, CUstream stream) {
  if (bytes == 0) return;
  const Copy copy{dst, src, bytes};
  Call call(state_->resources, stream, {&copy, 1});
  const Region to = find_region(dst);
  const Region from = find_region(src);
  check_extent(copy, to, from);
  const Plan plan = state_->planner.plan(call, copy, to, from);
  state_->planner.announce(plan);
  call.order_after_last_call();
  execute(call, copy, plan);
}

void Engine::copy_batch(std::span<const Copy> copies, CUstream stream) {
  if (copies.empty()) return;
  if (copies.size() == 1) {
    copy(copies[0].dst, copies[0].src, copies[0].bytes, stream);
    return;
  }
  Call call(state_->resources, stream, copies);
  call.order_after_last_call();
  execute_batch(call, state_->planner, copies);
}

bool Engine::copy_for_driver(const Copy& copy, CUstream stream, bool synchronous) {
  CUcontext current = driver::current_context();
  if (current == nullptr) return false;
  Call call(state_->resources, stream, {&copy, 1});
  if (call.context() != current || call.capturing()) return false;
  const Region to = find_region(copy.dst);
  const Region from = find_region(copy.src);
  check_extent(copy, to, from);
  const bool uploads = to.on_gpu();
  const Region& on_gpu = uploads ? to : from;
  const CUdeviceptr start = uploads ? copy.dst : copy.src;
  // A reserved range may have holes. The driver then copies nothing, and this throws before anything is copied.
  for (CUdeviceptr next = start; on_gpu.kind == MemoryKind::vmm && next < start + copy.bytes;) {
    next = narrow_to_mapping(on_gpu, next).end;
  }
  Plan plan = state_->planner.plan(call, copy, to, from);
  if (!execute_if_faster(call, copy, plan, synchronous)) return false;
  plan.route.reason = "--fast has given this copy to gpupeer's engine";
  state_->planner.announce(plan);
  return true;
}

void Engine::copy_reachable(std::span<const Copy> copies, CUstream stream) {
  Call call(state_->resources, stream, copies);
  const auto copy_alone = [&](const Copy& each) { execute_reachable(call, {&each, 1}); };
  execute_reachable(call, copy_while_kernels_are_put_off(*call.engine_stream().state, copies, copy_alone));
}

EndReport Engine::copy_within_gpu(const Copy& copy, const driver::BoundStream& stream) {
  if (auto report = copy_by_kernel(copy, stream)) return std::move(*report);
  driver::cuda().memcpy_async(copy.dst, copy.src, copy.bytes, stream.stream);
  return report_end_of(stream);
}

std::optional<EndReport> Engine::copy_by_kernel(const Copy& copy, const driver::BoundStream& stream) {
  return EndReport::for_new_kernel(state_->resources.state_of(stream.context), copy, stream.stream);
}

EndReport Engine::report_end_of(const driver::BoundStream& stream) {
  if (!driver::cuda().stream_write_value32.available()) return {};
  return EndReport::for_stream(state_->resources.state_of(stream.context), stream.stream);
}

std::shared_ptr<StandbyKernel> Engine::reserve_standby(CUcontext context, const StandbyWork& work) {
  return StandbyKernel::reserve(state_->resources.state_of(context), work);
}

RoundTrip Engine::start_round_trip(std::span<const Copy> downloads, std::span<const Copy> uploads) {
  return transfer::start_round_trip(state_->resources, downloads, uploads);
}

void Engine::launch_empty_kernel(CUstream stream) {
  Call call(state_->resources, stream, {});
  const Copy* const no_table = nullptr;
  if (CUfunction kernel = call.engine_stream().state->kernel(CopyKernel::table))
    driver::launch(kernel, 1, reporting_threads, stream, no_table, 0U);
}

driver::BoundStream Engine::own_stream(CUdeviceptr gpu_address) {
  return own_stream_in(context_for(find_region(gpu_address)));
}

driver::BoundStream Engine::own_stream_in(CUcontext context) {
  return {context, state_->resources.state_of(context)->own_stream()};
}

ContextStateRef Engine::state_of(CUcontext context) { return state_->resources.state_of(context); }

void Engine::copy_and_wait(std::span<const Copy> copies, CUdeviceptr gpu_address) {
  const driver::BoundStream stream = own_stream(gpu_address);
  const ContextStateRef context = state_->resources.state_of(stream.context);
  const auto copy_alone = [&](const Copy& each) { copy(each.dst, each.src, each.bytes, stream.stream); };
  copy_batch(copy_while_kernels_are_put_off(*context, copies, copy_alone), stream.stream);
  stream.synchronize();
}

bool Engine::preload(CUcontext context) { return state_->resources.preload(context); }

bool Engine::has_loaded_kernels(CUcontext context) { return state_->resources.state_of(context)->has_loaded_kernels(); }

bool Engine::has_lost_a_context(CUcontext context) {
  static_cast<void>(state_->resources.state_of(context));
  return state_->resources.has_lost_a_context();
}

std::shared_ptr<std::byte> Engine::borrow_pinned(std::size_t bytes, CUdeviceptr gpu_address) {
  Resources& resources = state_->resources;
  return resources.message_buffers().borrow(resources.state_of(context_for(find_region(gpu_address))), bytes);
}

PinnedRef Engine::pin(std::span<std::byte> memory, CUcontext context) {
  return state_->resources.pinned_memory().pin(state_->resources.state_of(context), memory);
}

std::size_t Engine::chunk_size(CUcontext context, std::size_t bytes, std::size_t room) {
  SlotLayout most = default_slots;
  // Calibration pins staging buffers, which a channel does not need afterwards, and an older driver would keep.
  if (bytes > uncalibrated_limit && has_vmm_host_memory()) {
    const ContextStateRef state = state_->resources.state_of(context);
    if (state_->resources.has_begun_calibration({state, state}) || state->may_set_up())
      most = state_->resources.calibrated_slots({state, state}, bytes, base::Deadline(std::chrono::seconds(1)));
  }
  return fit_slots(bytes, most, room).size;
}

driver::BoundStream Engine::bind(CUstream stream, CUdeviceptr buffer) {
  const Copy named{buffer, buffer, 0};
  return bind_stream(state_->resources, stream, {&named, 1});
}

driver::BoundStream Engine::bind_to_buffer(CUstream stream, CUdeviceptr buffer) {
  const Region region = driver::is_default_stream(stream) ? find_region(buffer) : Region{};
  return region.on_gpu() ? driver::BoundStream{context_for(region), stream} : bind(stream, buffer);
}

driver::DefaultStream& Engine::default_stream_of(CUcontext context) {
  return state_->resources.state_of(context)->default_stream();
}

CUcontext Engine::context_for(const Region& region) { return state_->resources.context_for(region); }

Route Engine::route(CUdeviceptr dst, CUdeviceptr src) {
  const Copy copy{dst, src, 1};
  Call call(state_->resources, no_stream(), {&copy, 1});
  return state_->plan_between(call, dst, src).route;
}

void Engine::prepare(CUdeviceptr dst, CUdeviceptr src) {
  const Copy copy{dst, src, 1};
  Call call(state_->resources, no_stream(), {&copy, 1});
  const Plan plan = state_->plan_between(call, dst, src);
  prepare_for(call, plan);
  if (!plan.dst.on_gpu() || !plan.src.on_gpu()) return;
  // The way back is settled too, so that a graph can capture copies in both directions.
  try {
    static_cast<void>(state_->planner.plan(call, {src, dst, 1}, plan.src, plan.dst));
  } catch (const base::Error& error) {
    if (error.kind() != base::ErrorKind::no_route) throw;
  }
}

}  // namespace gpupeer::transfer
