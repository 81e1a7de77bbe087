#include "transfer/execute.hpp"

#include <cstring>

#include "base/units.hpp"
#include "transfer/staging/pageable.hpp"
#include "transfer/staging/pipeline.hpp"

namespace gpupeer::transfer {
namespace {

/// Below this size, handing a copy to the source's GPU costs more than pushing gains.
constexpr std::size_t least_pushed = 512 * base::kib;

/// The driver's asynchronous call can take an upload of up to this size into its own buffers and return, without
/// waiting for the stream's earlier work. R580 does so up to 2 MiB, and waits from 3 MiB.
constexpr std::size_t largest_upload_without_wait = 4 * base::mib;

/// Whether the copy is between pageable memory and a GPU. Managed memory is left to the driver, since its pages may be
/// in host memory already.
bool suits_threads(const Plan& plan) {
  const Region& other = plan.src.kind == MemoryKind::pageable ? plan.dst : plan.src;
  return plan.pageable() && other.only_on_gpu();
}

/// Whether the driver has finished with the pageable end when its asynchronous copy returns. It has if it must pass the
/// data through its own buffers, which is not so for managed memory, or if a GPU can reach pageable memory itself.
bool driver_finishes_at_once(const Plan& plan) {
  static const bool reachable = [] {
    for (CUdevice device = 0; device < driver::device_count(); ++device) {
      if (driver::device_attribute(device, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) != 0) return true;
    }
    return false;
  }();
  return suits_threads(plan) && !reachable;
}

bool copy_with_threads(Call& call, CUstream stream, const Copy& copy, const Plan& plan) {
  Resources& resources = call.resources();
  const ContextStateRef state = resources.state_of(plan.context);
  const Direction direction = plan.src.kind == MemoryKind::pageable ? Direction::upload : Direction::download;
  return copy_pageable(copy, direction, {state, stream}, resources.staging_buffers(state->device()),
                       resources.threads(state->device()));
}

/// Runs a copy that is not staged on a stream whose context is current.
void run_on(Call& call, CUstream stream, const Copy& copy, const Plan& plan) {
  if (suits_threads(plan) && is_worth_threads(copy.bytes) && copy_with_threads(call, stream, copy, plan)) return;
  driver::cuda().memcpy_async(copy.dst, copy.src, copy.bytes, stream);
  if (plan.pageable() && !driver_finishes_at_once(plan)) {
    call.relax_capture();
    driver::cuda().stream_synchronize(stream);
  }
}

/// Runs the copy in another context, ordered by events between the work before and after it on the caller's stream.
/// It borrows the stream of a staging buffer, and returns false, having done nothing, if none is free.
bool queue_in_context(Call& call, const Copy& copy, const Plan& plan, CUcontext context) {
  const ContextStateRef state = call.resources().state_of(context);
  BufferLease lease({call.resources().staging_buffers(state->device()), state}, call.engine_stream(), 0,
                    FirstUse::stream);
  if (!lease) return false;
  const EngineStream forked = lease.fork(state);
  {
    const driver::ContextScope scope(context);
    run_on(call, forked.stream, copy, plan);
  }
  lease.join(forked);
  lease.finish();
  return true;
}

/// Runs the copy in the plan's context, after the caller's stream has finished, and waits for it.
void run_in_context_and_wait(Call& call, const Copy& copy, const Plan& plan) {
  CUstream stream = call.resources().state_of(plan.context)->own_stream();
  driver::cuda().stream_synchronize(call.stream());
  const driver::ContextScope scope(plan.context);
  run_on(call, stream, copy, plan);
  driver::cuda().stream_synchronize(stream);
}

}  // namespace

void execute(Call& call, const Copy& copy, const Plan& plan) {
  if (call.context() == nullptr) {
    std::memcpy(driver::to_pointer(copy.dst), driver::to_pointer(copy.src), copy.bytes);
  } else if (plan.route.kind == RouteKind::staged) {
    const ContextPair contexts = contexts_of(call, plan.dst, plan.src);
    Resources& resources = call.resources();
    copy_staged(copy, contexts, call.engine_stream(), resources.staging_buffers(contexts.src->device()),
                resources.calibrated_slots(contexts, copy.bytes));
  } else if (plan.context == call.context()) {
    const bool pushes = plan.push_context != nullptr && copy.bytes >= least_pushed && !call.capturing();
    if (!pushes || !queue_in_context(call, copy, plan, plan.push_context)) run_on(call, call.stream(), copy, plan);
  } else if (plan.pageable() || !queue_in_context(call, copy, plan, plan.context)) {
    run_in_context_and_wait(call, copy, plan);
  }
}

bool execute_if_faster(Call& call, const Copy& copy, const Plan& plan, bool synchronous) {
  if (!suits_threads(plan) || plan.context != call.context() || !is_worth_threads(copy.bytes)) return false;
  // A GPU that shares the host's page tables, as beside a Grace CPU, copies pageable memory without a buffer between.
  if (driver::device_attribute(driver::current_device(),
                               CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES) != 0)
    return false;
  // A program that does not know of the engine may destroy any other context during this copy.
  if (call.resources().staging_buffers(driver::current_device()).depends_on_other_than(call.context())) return false;
  const bool driver_would_wait = synchronous || (driver_finishes_at_once(plan) &&
                                                 (!plan.dst.on_gpu() || copy.bytes > largest_upload_without_wait));
  // Where the driver might not wait, the stream must be idle.
  return (driver_would_wait || driver::is_idle(call.stream())) && copy_with_threads(call, call.stream(), copy, plan);
}

void prepare_for(Call& call, const Plan& plan) {
  if (!plan.dst.on_gpu() && !plan.src.on_gpu()) return;
  Resources& resources = call.resources();
  const ContextPair contexts =
      contexts_of(call, plan.dst.on_gpu() ? plan.dst : plan.src, plan.src.on_gpu() ? plan.src : plan.dst);
  for (const ContextStateRef& owner : {contexts.dst, contexts.src}) {
    static_cast<void>(owner->kernel(CopyKernel::table));
    StagingBufferPool& pool = resources.staging_buffers(owner->device());
    pool.pin_for_good(owner);
    for (const ContextStateRef& user : {contexts.dst, contexts.src, call.engine_stream().state}) pool.streams_in(*user);
  }
  if (plan.route.kind == RouteKind::staged) resources.calibrate(contexts);
  if (suits_threads(plan)) static_cast<void>(resources.threads(contexts.src->device()));
}

}  // namespace gpupeer::transfer
