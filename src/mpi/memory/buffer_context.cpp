#include "mpi/memory/buffer_context.hpp"

#include <array>

#include "mpi/loading/library.hpp"
#include "mpi/messages/layer_lock.hpp"

namespace gpupeer::mpi {
namespace {

struct ContextFacts {
  std::uint64_t allocation = 0;
  driver::DefaultStream* default_stream = nullptr;
  bool follows_a_reset = false;
};

/// Only memory from cuMemAlloc is remembered. Pool and VMM memory belong to no context, and so can outlive one.
bool is_remembered(const Elements& elements) { return elements.gpu_region().kind == transfer::MemoryKind::device; }

/// An allocation that belongs to a context goes with it, and its number is never used again. So the facts hold for as
/// long as that allocation is seen, which spares most messages asking the driver whether the context is still alive.
/// Needs the LayerLock.
const ContextFacts& facts_about(const Elements& elements) {
  // Never destroyed, since a program may send messages while it exits.
  static auto& recent = *new std::array<ContextFacts, 16>;
  const transfer::Region& region = elements.gpu_region();
  ContextFacts& facts = recent.at(region.allocation % recent.size());
  if (facts.allocation != region.allocation) {
    CUcontext context = context_of(elements);
    facts = {region.allocation, &library().default_stream_of(context), library().has_lost_a_context(context)};
  }
  return facts;
}

}  // namespace

CUcontext context_at(std::uintptr_t gpu_address) {
  return gpu_address != 0 ? library().bind_to_buffer(nullptr, gpu_address).context : nullptr;
}

CUcontext context_of(const Elements& elements) {
  CUcontext own = elements.gpu_region().context;
  return own != nullptr ? own : context_at(elements.gpu_address());
}

driver::DefaultStream& default_stream_of(const Elements& elements) {
  const LayerLock lock;
  return is_remembered(elements) ? *facts_about(elements).default_stream
                                 : library().default_stream_of(context_of(elements));
}

bool follows_a_reset(const Elements& elements) {
  const LayerLock lock;
  return is_remembered(elements) ? facts_about(elements).follows_a_reset
                                 : library().has_lost_a_context(context_of(elements));
}

}  // namespace gpupeer::mpi
