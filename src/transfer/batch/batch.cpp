#include "transfer/batch/batch.hpp"

#include <algorithm>
#include <vector>

#include "transfer/batch/region_cache.hpp"
#include "transfer/batch/tables.hpp"
#include "transfer/execute.hpp"
#include "transfer/trace.hpp"

namespace gpupeer::transfer {
namespace {

/// A table costs about as much as two calls to the DMA engine.
bool worth_a_table(std::span<const Copy> copies) {
  const auto first = std::ranges::find_if(copies, suits_table);
  return first != copies.end() && std::any_of(first + 1, copies.end(), suits_table);
}

bool fits(CUdeviceptr address, std::size_t bytes, const Region& region) {
  if (region.kind == MemoryKind::pageable) return address != 0 && address + bytes > address;
  return region.holds(address) && bytes <= region.end - address;
}

/// Whether kernels of the region's own context can work on it. Managed pages would migrate if they did.
bool kernel_memory(const Region& region) {
  if (region.kind == MemoryKind::pinned) return region.addressable;
  return region.only_on_gpu();
}

/// Whether copies of these regions take the same route. VMM memory is opened to a peer mapping by mapping.
bool takes_same_route(const Region& a, const Region& b) {
  return a.kind == b.kind && a.context == b.context && a.device == b.device && a.pool == b.pool &&
         a.addressable == b.addressable && (a.kind != MemoryKind::vmm || a.begin == b.begin);
}

/// How the small copies of a plan are made: one by one, by one kernel on the caller's stream, or through a buffer.
enum class Table { none, on_stream, staged };

/// Packing pageable pieces means waiting for the stream, which the driver's own small uploads do not.
bool is_worth_waiting(std::size_t pieces, const EngineStream& caller) {
  return pieces >= 64 || (pieces >= 4 && driver::is_idle(caller.stream));
}

Table table_for(Call& call, const Plan& plan) {
  if (plan.pageable()) {
    const Region& other = plan.src.kind == MemoryKind::pageable ? plan.dst : plan.src;
    const bool on_callers_gpu = other.on_gpu() && kernel_memory(other) && call.context_of(other) == call.context();
    return on_callers_gpu ? Table::staged : Table::none;
  }
  if (call.capturing() || !kernel_memory(plan.dst) || !kernel_memory(plan.src)) return Table::none;
  if (plan.route.kind == RouteKind::staged) return Table::staged;
  if (plan.context != call.context()) return Table::none;
  if (plan.route.kind == RouteKind::direct) {
    return PeerRoutes::reenable_peer_access(contexts_of(call, plan.dst, plan.src)) ? Table::on_stream : Table::none;
  }
  const auto reached = [&](const Region& region) {
    return !region.on_gpu() || call.context_of(region) == call.context();
  };
  // Between two host buffers the driver copies on the CPU, which is quicker.
  const bool on_gpu = plan.dst.on_gpu() || plan.src.on_gpu();
  return on_gpu && reached(plan.dst) && reached(plan.src) ? Table::on_stream : Table::none;
}

/// Copies that one kernel launch, or one pair of them, can do together.
struct Group {
  Table table = Table::none;
  ContextPair contexts;  ///< For a staged table.
  std::vector<Copy> pieces;
};

/// One batch, divided into single copies and groups. A thread keeps its storage from batch to batch.
class BatchPlan {
 public:
  void divide(Call& call, Planner& planner, std::span<const Copy> copies) {
    tabled_ = worth_a_table(copies);
    for (std::size_t i = 0; i < copies.size(); ++i) {
      const Copy& copy = copies[i];
      if (copy.bytes == 0) continue;
      try {
        const Region& dst = dst_regions_.find(copy.dst);
        const Region& src = src_regions_.find(copy.src);
        if (!add_like_the_last(copy, dst, src)) add(call, planner, copy, dst, src);
      } catch (const base::Error& error) {
        if (error.kind() == base::ErrorKind::driver) throw;
        base::fail(error.kind(), "copy {} of the batch: {}", i, error.what());
      }
    }
  }

  void run(Call& call, Planner& planner) {
    for (const SharedPlan& shared : plans_) planner.announce(shared.plan);
    for (const Single& single : singles_) execute(call, single.copy, plans_[single.plan].plan);
    for (std::size_t i = 0; i < group_count_; ++i) run_group(call, planner, groups_[i]);
  }

  void clear() noexcept {
    dst_regions_.clear();
    src_regions_.clear();
    last_tabled_.reset();
    plans_.clear();
    singles_.clear();
    for (Group& group : groups_) {
      group.contexts = {};
      group.pieces.clear();
    }
    group_count_ = 0;
  }

 private:
  struct SharedPlan {
    Plan plan;
    std::optional<std::size_t> group;
    bool reusable = false;  ///< Whether it holds for all of its regions, and not just for one copy.

    [[nodiscard]] bool serves(const Region& dst, const Region& src) const {
      return reusable && takes_same_route(plan.dst, dst) && takes_same_route(plan.src, src);
    }
  };
  struct Single {
    Copy copy;
    std::size_t plan;
  };

  /// The common case, which sets the speed of a batch: one well-formed piece that has the same plan as the one before.
  bool add_like_the_last(const Copy& copy, const Region& dst, const Region& src) {
    if (!last_tabled_ || copy.bytes > table_piece || copy.overlaps()) return false;
    const SharedPlan& shared = plans_[*last_tabled_];
    if (!fits(copy.dst, copy.bytes, dst) || !fits(copy.src, copy.bytes, src) || !shared.serves(dst, src)) return false;
    groups_[*shared.group].pieces.push_back(copy);
    return true;
  }

  void add(Call& call, Planner& planner, const Copy& copy, const Region& dst, const Region& src) {
    const auto overruns = [&](const Region& region, CUdeviceptr address) {
      return region.kind == MemoryKind::vmm && !fits(address, copy.bytes, region);
    };
    if (overruns(dst, copy.dst) || overruns(src, copy.src)) {
      add_across_mappings(call, planner, copy);
      return;
    }
    check_extent(copy, dst, src);
    const std::size_t index = find_plan(call, planner, copy, dst, src);
    if (!plans_[index].group || !suits_table(copy)) {
      singles_.push_back({copy, index});
      return;
    }
    cut_into_pieces(copy, groups_[*plans_[index].group].pieces);
    last_tabled_ = index;
  }

  void add_across_mappings(Call& call, Planner& planner, const Copy& copy) {
    const Region dst = find_region(copy.dst);
    const Region src = find_region(copy.src);
    check_extent(copy, dst, src);
    plans_.push_back({planner.plan(call, copy, dst, src)});
    singles_.push_back({copy, plans_.size() - 1});
  }

  std::size_t find_plan(Call& call, Planner& planner, const Copy& copy, const Region& dst, const Region& src) {
    // Only the latest few are searched, so that a batch over thousands of mappings stays linear.
    const std::size_t oldest = plans_.size() - std::min<std::size_t>(plans_.size(), 64);
    for (std::size_t i = plans_.size(); i > oldest; --i) {
      if (plans_[i - 1].serves(dst, src)) return i - 1;
    }
    const Plan plan = planner.plan(call, copy, dst, src);
    plans_.push_back({plan, find_group(call, plan), true});
    return plans_.size() - 1;
  }

  std::optional<std::size_t> find_group(Call& call, const Plan& plan) {
    const Table table = tabled_ ? table_for(call, plan) : Table::none;
    if (table == Table::none) return std::nullopt;
    const ContextPair contexts = table == Table::staged ? contexts_of(call, plan.dst, plan.src) : ContextPair{};
    for (std::size_t i = 0; i < group_count_; ++i) {
      if (groups_[i].contexts.dst == contexts.dst && groups_[i].contexts.src == contexts.src) return i;
    }
    if (group_count_ == groups_.size()) groups_.emplace_back();
    groups_[group_count_].table = table;
    groups_[group_count_].contexts = contexts;
    return group_count_++;
  }

  static void run_group(Call& call, Planner& planner, const Group& group) {
    const std::span<const Copy> pieces(group.pieces);
    if (pieces.empty()) return;
    const EngineStream& caller = call.engine_stream();
    StagingBufferPool& pool =
        call.resources().staging_buffers((group.contexts.src ? group.contexts.src : caller.state)->device());
    std::size_t done = 0;
    if (group.table == Table::on_stream) {
      done = run_table(pieces, caller, pool);
    } else if ((group.contexts.src && group.contexts.dst) || is_worth_waiting(pieces.size(), caller)) {
      done = run_staged_table(pieces, group.contexts, caller, pool);
    }
    for (const Copy& piece : pieces.subspan(done)) {
      execute(call, piece, planner.plan(call, piece, find_region(piece.dst), find_region(piece.src)));
    }
  }

  RegionCache dst_regions_;
  RegionCache src_regions_;
  std::optional<std::size_t> last_tabled_;  ///< The plan of the latest copy that joined a group.
  bool tabled_ = false;
  std::vector<SharedPlan> plans_;
  std::vector<Single> singles_;
  std::vector<Group> groups_;
  std::size_t group_count_ = 0;
};

struct ClearBatchPlan {
  void operator()(BatchPlan* batch) const noexcept { batch->clear(); }
};

}  // namespace

void execute_batch(Call& call, Planner& planner, std::span<const Copy> copies) {
  const TraceRange range("gpupeer: batch");
  thread_local const auto batch = std::make_unique<BatchPlan>();
  const base::Owner<BatchPlan*, ClearBatchPlan> in_use(batch.get());
  batch->divide(call, planner, copies);
  batch->run(call, planner);
}

void execute_reachable(Call& call, std::span<const Copy> copies) {
  const auto plainly = [&](const Copy& copy) {
    driver::cuda().memcpy_async(copy.dst, copy.src, copy.bytes, call.stream());
  };
  const bool tabled = worth_a_table(copies);
  static thread_local std::vector<Copy> pieces;
  pieces.clear();
  for (const Copy& copy : copies) {
    if (tabled && suits_table(copy)) {
      cut_into_pieces(copy, pieces);
    } else {
      plainly(copy);
    }
  }
  if (!tabled) return;
  const EngineStream& caller = call.engine_stream();
  const std::size_t done = run_table(pieces, caller, call.resources().staging_buffers(caller.state->device()));
  if (done != 0) {
    std::ranges::for_each(std::span(pieces).subspan(done), plainly);
    return;
  }
  // With no kernel or no buffer, a call for each copy is cheaper than one for each piece.
  for (const Copy& copy : copies) {
    if (suits_table(copy)) plainly(copy);
  }
}

}  // namespace gpupeer::transfer
