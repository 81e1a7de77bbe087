#include "transfer/staging/calibration.hpp"

#include <limits>
#include <tuple>
#include <utility>

#include "driver/context.hpp"
#include "transfer/trace.hpp"

namespace gpupeer::transfer {
namespace {

using base::mib;

static_assert(candidate_slots[0].bytes() <= largest_buffer &&
              2 * candidate_slots[0].size <= ContextState::scratch_bytes);

/// A later candidate must take less than this share of the first one's time. A busy spell slows all of them alike, and
/// shorter slots chosen by chance would lose once it is over.
constexpr double clear_win = 0.97;

/// A host's speed drifts by more than the candidates differ, so they are compared only within a round.
constexpr int wins_needed = 3;

/// The seconds that a byte takes at 4 GB/s. On a slower link neither pauses nor caches matter, and the rounds would
/// take long.
constexpr double slow_link = 0.25e-9;

/// The seconds that a byte takes while both stages run, or infinity if the deadline passes. The first round of the
/// slots warms the cache, and in the last one stage is idle, so neither is timed.
double time_steady_flow(const ContextPair& contexts, BufferLease& lease, SlotLayout slots, const driver::Event& start,
                        const driver::Event& stop, const base::Deadline& deadline) {
  const EngineStream& stream = lease.caller();
  const std::size_t timed = 18 * mib / slots.size;
  Pipeline pipeline(contexts, lease, slots, timed + 2 * slots.count);
  const auto pass = [&](std::size_t chunks) {
    for (; chunks > 0; --chunks)
      pipeline.pass({contexts.dst->scratch() + slots.size, contexts.src->scratch(), slots.size});
  };
  pass(slots.count);
  stream.record(start.get());
  pass(timed);
  stream.record(stop.get());
  pass(slots.count);
  lease.finish();
  if (!deadline.wait_for([&] { return driver::is_idle(stream.stream); }))
    return std::numeric_limits<double>::infinity();
  return driver::seconds_between(start, stop) / static_cast<double>(timed * slots.size);
}

}  // namespace

std::optional<SlotLayout> choose_slots(const std::function<std::optional<double>(SlotLayout)>& time) {
  std::array<int, candidate_slots.size()> wins{};
  while (true) {
    std::size_t best = 0;
    double best_cost = std::numeric_limits<double>::infinity();
    for (std::size_t i = 0; i < candidate_slots.size(); ++i) {
      const std::optional<double> cost = time(candidate_slots.at(i));
      if (!cost) return std::nullopt;
      if (*cost > slow_link) return default_slots;
      if (*cost < best_cost) std::tie(best, best_cost) = std::pair(i, i == 0 ? clear_win * *cost : *cost);
    }
    if (++wins.at(best) == wins_needed) return candidate_slots.at(best);
  }
}

std::optional<SlotLayout> calibrate_slots(const ContextPair& contexts, StagingBufferPool& pool,
                                          const base::Deadline& deadline) {
  const TraceRange range("gpupeer: calibration");
  if (contexts.dst->scratch() == 0 || contexts.src->scratch() == 0) return default_slots;
  // A process that only passes messages never needs the streams of all the staging buffers.
  const driver::Stream filling = [&] {
    const driver::ContextScope scope(contexts.src->context());
    return driver::make_stream();
  }();
  const driver::ContextScope scope(contexts.dst->context());
  const driver::Event start = driver::make_event(CU_EVENT_DEFAULT);
  const driver::Event stop = driver::make_event(CU_EVENT_DEFAULT);
  return choose_slots([&](SlotLayout slots) -> std::optional<double> {
    BufferLease lease({pool, contexts.src}, {contexts.dst, contexts.dst->own_stream()}, largest_buffer,
                      FirstUse::stream);
    if (!lease || lease.bytes() < largest_buffer) return std::nullopt;
    lease.use_for_fork(filling.get());
    return time_steady_flow(contexts, lease, slots, start, stop, deadline);
  });
}

}  // namespace gpupeer::transfer
