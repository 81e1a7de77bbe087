#include "collective/local_work.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "collective/launcher.hpp"
#include "driver/context.hpp"

namespace gpupeer::collective {
namespace {

/// Work that `queue` puts on a stream, with the stream's context current. It returns an EndReport, which may be empty.
template <class Queue>
group::LocalWork on_stream(driver::BoundStream stream, Queue queue) {
  return [=, is_queued = false, report = transfer::EndReport(), end = std::shared_ptr<driver::Event>()]() mutable {
    return report.has_finished([&] {
      const driver::RelaxedCapture relaxed;
      const driver::ContextScope scope(stream.context);
      if (std::exchange(is_queued, true))
        return end ? driver::has_happened(end->get()) : driver::is_idle(stream.stream);
      report = queue();
      if (report.is_expected()) return false;
      end = std::make_shared<driver::Event>(driver::make_event());
      stream.record(end->get());
      return false;
    });
  };
}

/// Null if the kernels cannot be loaded. They are never unloaded, since the program may reset its GPU before it ends.
const Launcher* launcher_in(CUcontext context) {
  static std::mutex mutex;
  static auto* const launchers = new std::map<CUcontext, std::optional<Launcher>>;
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = launchers->try_emplace(context);
  std::optional<Launcher>& launcher = entry->second;
  try {
    const driver::RelaxedCapture relaxed;
    const driver::ContextScope scope(context);
    if (is_new) launcher.emplace();
  } catch (const driver::CudaError&) {
    return nullptr;
  }
  return launcher ? &*launcher : nullptr;
}

/// It gives the bits that the kernel gives: integers wrap around, and the minimum and the maximum pass over a NaN.
template <class Number>
Number combine_on_host(Number a, Number b, Reduction reduction) {
  if constexpr (std::is_floating_point_v<Number>) {
    if (reduction == Reduction::min) return std::fmin(a, b);
    if (reduction == Reduction::max) return std::fmax(a, b);
    return reduction == Reduction::product ? a * b : a + b;
  } else {
    if (reduction == Reduction::min) return std::min(a, b);
    if (reduction == Reduction::max) return std::max(a, b);
    const auto wide = [](Number value) { return Word{static_cast<std::make_unsigned_t<Number>>(value)}; };
    return static_cast<Number>(reduction == Reduction::product ? wide(a) * wide(b) : wide(a) + wide(b));
  }
}

template <class Number>
void reduce_numbers(const LocalReduction& reduction) {
  for (std::size_t offset = 0; offset < reduction.bytes; offset += sizeof(Number)) {
    const auto load = [&](std::size_t rank) {
      Number value{};
      std::memcpy(&value, driver::to_pointer(reduction.inputs[rank] + offset), sizeof value);
      return value;
    };
    Number total = load(0);
    for (std::size_t rank = 1; rank < reduction.inputs.size(); ++rank)
      total = combine_on_host(total, load(rank), reduction.arithmetic.reduction);
    std::memcpy(driver::to_pointer(reduction.output + offset), &total, sizeof total);
  }
}

/// Uses the one of the types that has the elements' width.
template <class... Number>
void reduce_as_one_of(const LocalReduction& reduction) {
  ((8 * sizeof(Number) == reduction.arithmetic.element_bits ? reduce_numbers<Number>(reduction) : void()), ...);
}

void reduce_on_host(const LocalReduction& reduction) {
  if (reduction.arithmetic.encoding == Encoding::signed_integer) {
    reduce_as_one_of<std::int8_t, std::int16_t, std::int32_t, std::int64_t>(reduction);
  } else if (reduction.arithmetic.encoding == Encoding::unsigned_integer) {
    reduce_as_one_of<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>(reduction);
  } else {
    reduce_as_one_of<float, double>(reduction);
  }
}

}  // namespace

group::LocalWork make_local_copy(const channel::EngineSource& engine, const channel::Operation& to,
                                 const channel::Operation& from) {
  const transfer::Copy copy{to.address, from.address, from.capacity};
  if (to.context == nullptr && from.context == nullptr) {
    return [copy] {
      std::memmove(driver::to_pointer(copy.dst), driver::to_pointer(copy.src), copy.bytes);
      return true;
    };
  }
  const bool is_within_gpu = to.context == from.context && to.region.only_on_gpu() && from.region.only_on_gpu();
  const driver::BoundStream stream = engine().own_stream_in(to.context != nullptr ? to.context : from.context);
  return on_stream(stream, [=, &engine = engine()] {
    if (is_within_gpu) return engine.copy_within_gpu(copy, stream);
    engine.copy(copy.dst, copy.src, copy.bytes, stream.stream);
    return transfer::EndReport();
  });
}

bool can_reduce_on_gpu(transfer::Engine& engine, std::uintptr_t gpu_address) {
  return launcher_in(engine.own_stream(gpu_address).context) != nullptr;
}

group::LocalWork make_local_reduction(const channel::EngineSource& engine, LocalReduction reduction,
                                      std::uintptr_t gpu_address) {
  if (gpu_address == 0) {
    return [reduction = std::move(reduction)] {
      reduce_on_host(reduction);
      return true;
    };
  }
  Arguments arguments{};
  arguments.rank = reduction.rank;
  arguments.ranks = reduction.inputs.size();
  arguments.arithmetic = reduction.arithmetic;
  for (unsigned rank = 0; rank < arguments.ranks; ++rank) arguments.peers[rank].inbox = reduction.inputs[rank];
  arguments.peers[reduction.rank].send = {reduction.inputs[reduction.rank], reduction.bytes};
  arguments.peers[reduction.rank].receive = {reduction.output, reduction.bytes};
  // The kernel is short and waits for nobody, so it may fill the GPU.
  constexpr unsigned threads = 256;
  const auto blocks = static_cast<unsigned>(
      std::min<std::size_t>(base::divide_up(reduction.bytes, std::size_t{threads} * vector_bytes), 1024));
  const driver::BoundStream stream = engine().own_stream(gpu_address);
  const Launcher* const launcher = launcher_in(stream.context);
  return on_stream(stream, [=] {
    launcher->launch_local_reduction(arguments, blocks, threads, stream.stream);
    return transfer::EndReport();
  });
}

}  // namespace gpupeer::collective
