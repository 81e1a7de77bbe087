#include "sim/cuda/links/interconnect.hpp"

#include <algorithm>

#include "sim/cuda/status.hpp"
#include "sim/state/process_faults.hpp"

namespace gpupeer::sim {
namespace {

constexpr double host_copy_rate = 10;
constexpr double copy_latency = 0.3e-6;
/// A copy of pageable memory gets only this fraction of the link's rate, because the driver stages it.
constexpr double pageable_efficiency = 0.3;
/// The `flip` and `displace` faults work on pages of this size.
constexpr std::size_t fault_page_bytes = 4096;
constexpr std::size_t flipped_byte = 9;

bool fault_matches(const Fault& fault, Interconnect::Endpoints ends, unsigned access_kinds) {
  const auto matches = [](int wanted, int end, int other) {
    return wanted == end || (wanted == any_other_gpu && end != host_memory && end != other);
  };
  return fault.call.view().empty() && (fault.access_kinds & access_kinds) != 0 &&
         matches(fault.from, ends.first, ends.second) && matches(fault.to, ends.second, ends.first);
}

bool is_between_gpus(Interconnect::Endpoints ends) {
  return ends.first != ends.second && ends.first != host_memory && ends.second != host_memory;
}

unsigned ipc_access_kinds(const MemorySpan& a, const MemorySpan& b) {
  return (a.region ? a.region->ipc_access_kind : 0) | (b.region ? b.region->ipc_access_kind : 0);
}

/// Returns whether the GPU that holds `near` may access `far`, through the issuing context or the one that owns `near`.
bool can_access(const Context& issuer, const MemorySpan& near, const MemorySpan& far, bool writing) {
  if (!far.region) return false;
  if (far.region->access_rights) return far.region->is_accessible_from(Context{.gpu = near.gpu}, writing);
  const auto through = [&](const Context* context) {
    return context && context->gpu == near.gpu && far.region->is_accessible_from(*context, writing);
  };
  return through(&issuer) || (near.region && through(near.region->context));
}

unsigned source_bit(int gpu) { return 1U << (gpu - host_memory); }

std::byte* previous_contents_of(Region& region) {
  if (!region.previous_contents) region.previous_contents = std::make_unique<Storage>(region.size, host_memory);
  return region.previous_contents->data();
}

}  // namespace

Interconnect::Interconnect(const StateFile& state, Scheduler& scheduler)
    : state_(state), scheduler_(scheduler), contention_(state->hardware) {
  for (const Fault& fault : state_->hardware.faults) {
    if (fault.kind == FaultKind::stale) stale_sources_ |= fault.from < 0 ? ~0U : source_bit(fault.from);
  }
}

double Interconnect::rate(Endpoints ends) const {
  const auto [from, to] = ends;
  const Hardware& hardware = state_->hardware;
  if (from == to) return from == host_memory ? host_copy_rate : hardware.gpus[from].local_rate;
  if (from == host_memory || to == host_memory) return hardware.gpus[std::max(from, to)].host_rate;
  return hardware.links[from][to].rate;
}

bool Interconnect::has_started(int fault) const {
  return state_->bytes_before_fault[fault] >= state_->hardware.faults[fault].after_bytes;
}

Interconnect::FaultEffects Interconnect::apply_faults(const Transfer& transfer, FaultEffects effects) {
  const auto& [ends, access_kinds, bytes] = transfer;
  std::vector<int> gpus{ends.first, ends.second};
  std::erase(gpus, host_memory);
  for (const int gpu : gpus) state_.note_traffic(gpu);

  for (int index = 0; index < state_->hardware.faults.size(); ++index) {
    const Fault& fault = state_->hardware.faults[index];
    if (!fault_matches(fault, ends, access_kinds) || !has_started(index)) continue;
    if (bytes < fault.min_bytes) {
      effects.valid_below = std::min(effects.valid_below, fault.min_bytes);
      continue;
    }
    switch (fault.kind) {
      case FaultKind::hang:
        for (const int gpu : gpus) state_->gpu_hung[gpu] = state_->gpu_hung[gpu] || fault.hangs_gpus;
        linger_after_kill(state_, fault.linger_seconds);
        throw Hang{};
      case FaultKind::crash:
        crash();
      case FaultKind::error:
        throw CudaError{static_cast<CUresult>(fault.code)};
      case FaultKind::drop:
        effects.dropped = true;
        break;
      case FaultKind::stale:
        effects.stale = true;
        break;
      case FaultKind::displace:
        effects.displaced = true;
        break;
      case FaultKind::flip:
        effects.flipped = true;
        break;
      case FaultKind::unseen:
        effects.unseen = (access_kinds & access_kind::kernel_write) != 0;
        break;
      case FaultKind::slow:
        break;
    }
  }
  return effects;
}

void Interconnect::account_transfer(const Transfer& transfer, unsigned repeats, double rate, double& clock) {
  const Endpoints ends = transfer.ends;
  const std::size_t bytes = transfer.bytes * repeats;
  for (int index = 0; index < state_->hardware.faults.size(); ++index) {
    const Fault& fault = state_->hardware.faults[index];
    if (!fault_matches(fault, ends, transfer.access_kinds) || transfer.bytes < fault.min_bytes) continue;
    if (!has_started(index)) {
      state_->bytes_before_fault[index] += bytes;
    } else if (fault.kind == FaultKind::slow) {
      rate = std::min(rate, fault.rate);
    }
  }
  if (transfer.bytes >= fault_page_bytes) rate = std::min(rate, contention_.share(ends, scheduler_.running(), clock));
  double& busy_until = busy_until_[ends];
  clock = busy_until = std::max(clock, busy_until) + static_cast<double>(bytes) / (rate * 1e9);
}

void Interconnect::copy(const Context& issuer, const MemorySpan& to, const MemorySpan& from, double& clock) {
  const Endpoints ends{from.gpu, to.gpu};
  const bool between_gpus = is_between_gpus(ends);
  const bool can_push = between_gpus && can_access(issuer, from, to, true);
  const bool can_pull = between_gpus && can_access(issuer, to, from, false);
  const bool pulled = can_pull && (issuer.gpu == to.gpu || !can_push);
  const unsigned access_kinds = access_kind::copy | ipc_access_kinds(to, from) | (pulled ? access_kind::pull : 0);
  FaultEffects effects;
  const auto cross = [&](Endpoints leg, double share) {
    const Transfer transfer{leg, access_kinds, to.size};
    effects = apply_faults(transfer, effects);
    account_transfer(transfer, 1, rate(leg) * share, clock);
  };
  clock += copy_latency;
  if (between_gpus && !can_push && !can_pull) {
    cross({from.gpu, host_memory}, 1);
    cross({host_memory, to.gpu}, 1);
  } else {
    const bool pageable = (!from.region && from.gpu == host_memory) || !to.region;
    cross(ends, pageable ? pageable_efficiency : 1);
  }
  if (pulled) {
    traffic[ends].pulled += to.size;
  } else if (can_push) {
    traffic[ends].pushed += to.size;
  }
  deliver(to, from, effects);
  if (to.region) scheduler_.note_write();
}

Interconnect::Transfer Interconnect::kernel_transfer(int gpu, const MemorySpan& far, bool writing, std::size_t bytes) {
  if (writing) return {{gpu, far.gpu}, access_kind::kernel_write | far.region->ipc_access_kind, bytes};
  const Endpoints ends{far.gpu, gpu};
  return {ends,
          access_kind::kernel_read | far.region->ipc_access_kind | (is_between_gpus(ends) ? access_kind::pull : 0),
          bytes};
}

bool Interconnect::is_plain_copy(const FaultEffects& effects, int gpu, bool writing) const {
  const bool affected = effects.dropped || effects.stale || effects.displaced || effects.flipped || effects.unseen;
  return !affected && !(writing && keeps_previous_contents(gpu));
}

void Interconnect::account_kernel_transfer(const Transfer& transfer, unsigned repeats, double& clock) {
  const Endpoints ends = transfer.ends;
  // A local copy is a read and a write, so each alone runs at twice its rate.
  account_transfer(transfer, repeats, rate(ends) * (ends.first == ends.second ? 2 : 1), clock);
  if (!is_between_gpus(ends)) return;
  ((transfer.access_kinds & access_kind::pull) != 0 ? traffic[ends].pulled : traffic[ends].pushed) +=
      transfer.bytes * repeats;
}

bool Interconnect::hides_changes(const MemorySpan& flag, int gpu) const {
  const Transfer poll = kernel_transfer(gpu, flag, false, flag.size);
  for (int index = 0; index < state_->hardware.faults.size(); ++index) {
    const Fault& fault = state_->hardware.faults[index];
    const bool applies = fault_matches(fault, poll.ends, poll.access_kinds) && poll.bytes >= fault.min_bytes;
    if (fault.kind == FaultKind::unseen && applies && has_started(index)) return true;
  }
  return false;
}

void Interconnect::kernel_ended(int gpu) {
  --running_kernels_[gpu];
  const std::size_t applied = std::erase_if(deferred_writes_, [&](const DeferredWrite& write) {
    const int target = write.to.gpu == host_memory ? gpu : write.to.gpu;
    if (running_kernels_[target] > 0 || scheduler_.has_queued_kernel(target)) return false;
    store(write.to, write.bytes.data());
    return true;
  });
  if (applied > 0) scheduler_.note_write();
}

void Interconnect::deliver(const MemorySpan& to, const MemorySpan& from, const FaultEffects& effects) {
  // A kernel's registers have no previous contents, so a stale write from them leaves the destination unchanged.
  if (effects.dropped || (effects.stale && !from.region)) return;
  if (effects.unseen) {
    deferred_writes_.push_back({to, {from.data, from.data + from.size}});
    return;
  }
  if (effects.stale) {
    store(to, previous_contents_of(*from.region) + from.offset());
  } else if (effects.displaced && (to.region || from.region)) {
    displace(to, from);
  } else {
    store(to, from.data);
  }
  if (!effects.flipped) return;
  const std::size_t start = to.region ? to.offset() : address_of(from.data);
  for (std::size_t i = (flipped_byte - start) % fault_page_bytes; i < to.size; i += fault_page_bytes)
    to.data[i] ^= std::byte{0x10};
}

/// Copies with neighbouring pages swapped. The pages are the source's, or for a kernel's write the destination's.
void Interconnect::displace(const MemorySpan& to, const MemorySpan& from) {
  const MemorySpan& shifted = from.region ? from : to;
  for (std::size_t done = 0; done < to.size;) {
    const std::size_t offset = shifted.offset() + done;
    const std::size_t step = std::min(to.size - done, fault_page_bytes - offset % fault_page_bytes);
    std::byte* target = to.data + done;
    std::byte* source = from.data + done;
    const std::size_t neighbour = offset ^ fault_page_bytes;
    if (neighbour + step <= shifted.region->size) (from.region ? source : target) = shifted.region->data + neighbour;
    store(to.region.get(), target, source, step);
    done += step;
  }
}

bool Interconnect::keeps_previous_contents(int gpu) const { return (stale_sources_ & source_bit(gpu)) != 0; }

void Interconnect::store(Region* region, std::byte* to, const std::byte* from, std::size_t bytes) const {
  if (region && keeps_previous_contents(region->gpu()))
    copy_sparsely(previous_contents_of(*region) + (to - region->data), to, bytes);
  // Aligned words are copied atomically, because the host may be polling or setting one in pinned memory.
  const auto copy_as = [&]<class Word>(Word) {
    if (bytes != sizeof(Word) || (address_of(to) | address_of(from)) % sizeof(Word) != 0) return false;
    const Word word = __atomic_load_n(reinterpret_cast<const Word*>(from), __ATOMIC_ACQUIRE);
    __atomic_store_n(reinterpret_cast<Word*>(to), word, __ATOMIC_RELEASE);
    return true;
  };
  if (!copy_as(std::uint32_t{}) && !copy_as(std::uint64_t{})) copy_sparsely(to, from, bytes);
}

}  // namespace gpupeer::sim
