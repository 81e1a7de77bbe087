// Runs the copies of one direction of a channel on streams of its own, and reports them finished in order. Copies that
// are added together are launched as one batch. It waits for the GPU only while a StandbyKernel starts, which is
// for microseconds, and it notices when a copy hangs.
#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "channel/copies/expected_copies.hpp"
#include "channel/copies/hangs.hpp"
#include "channel/copies/mappings.hpp"
#include "channel/copies/ring.hpp"
#include "transfer/context_state.hpp"

namespace gpupeer::channel {

/// One copy on behalf of an operation.
struct QueuedCopy {
  OperationRef operation;
  transfer::Copy copy;
  MappingCache::Ref mapping;     ///< Set for an IPC copy, one end of which is in the other process.
  std::uint64_t position = 0;    ///< For a copy to or from the ring, the position at which it ends there.
  bool last = true;              ///< It is the last copy of its message.
  bool pageable = false;         ///< The ring is not pinned.
  bool uses_gpu_ring = false;    ///< The ring is the receiver's GpuRing.
  CUdeviceptr counts = 0;        ///< Set for a whole message that is streamed through the ring in host memory.
  bool awaits_source = false;    ///< It is the upload of such a message, and the download has not finished.
  bool goes_alone = false;       ///< It should join no batch, so that the peer hears of its end as soon as possible.
  bool more_follow = false;      ///< Other messages' copies are likely to follow, so its end needs no report.
  bool made_by_standby = false;  ///< Set once a StandbyKernel has finished it.
};

class CopyQueue {
 public:
  /// `direction` is that of its copies to or from the ring in host memory.
  CopyQueue(EngineSource engine, transfer::Direction direction, Clock::duration hang_limit)
      : engine_(std::move(engine)), direction_(direction), hang_limit_(hang_limit), expected_(direction) {}

  /// Says that copies between this operation's buffer and the ring in host memory are likely to be added within
  /// microseconds. `launch_standby` may then launch a StandbyKernel for them.
  void expect(const OperationRef& operation, bool is_streamed = false) {
    // A kernel saves time only for copies that need not wait for others.
    if (!expected_.empty() || !busy()) expected_.add(operation, is_streamed, engine_);
  }
  void launch_standby() const { expected_.launch(); }
  /// The kernel that is reserved for an operation. It is null if there is none, or other copies come first.
  [[nodiscard]] const transfer::StandbyKernel* idle_kernel_for(const OperationRef& operation) const {
    return busy() || !added_.empty() ? nullptr : expected_.kernel_for(operation);
  }
  /// Clears `awaits_source` in an operation's copy. Returns false if it has no such copy.
  [[nodiscard]] bool note_complete_source(const OperationRef& operation);

  /// Makes the streams and loads the kernels that earlier copies had to do without, if `ContextState::may_set_up`
  /// agrees.
  void catch_up_on_set_up() {
    if (has_put_off_set_up()) set_up_if_safe();
  }
  [[nodiscard]] bool has_put_off_set_up() const { return set_up_put_off_in_ != nullptr; }

  /// A long copy is cut into several, so that its progress can be seen. Only the final one keeps `last`.
  void add(QueuedCopy&& entry);

  /// Starts what was added, or as much as the streams have room for. Call it again after `collect`.
  void launch();

  /// Does the same, but only if many copies were added. Call it before `collect`, which takes long during a burst.
  void launch_if_many() {
    constexpr std::size_t many = 16;
    if (added_.size() >= many) launch();
  }

  /// Calls `on_finished` with the copies of each batch that has finished. Returns whether there was any.
  template <class Visit>
  bool collect(Visit on_finished) {
    bool any = false;
    for (; !batches_.empty() && has_finished(batches_.front()); batches_.pop_front()) {
      on_finished(std::span<const QueuedCopy>(batches_.front().entries));
      spare_entries_ = std::move(batches_.front().entries);
      spare_entries_.clear();
      any = true;
    }
    return any;
  }

  [[nodiscard]] bool busy() const { return !batches_.empty() || !queued_.empty(); }

  /// Whether the oldest copy has run for the whole limit without finishing. Call it after each `collect`; once true, it
  /// stays true. Time before the copy starts counts only if it may be waiting behind another that hangs: if
  /// `after_hang` is set, or its GPU is marked as hung. Time counts more slowly while it is in doubt whether the
  /// application's work is the cause.
  [[nodiscard]] bool check_for_hang(bool after_hang);
  /// The copy that hangs, unless there is none, or another route or an earlier hang may be to blame.
  [[nodiscard]] const QueuedCopy* cause_of_hang() const;

  /// Drops the copies that have finished or were never given to the GPU. Returns false while it is worth calling again,
  /// which is until no copy is left or one hangs.
  [[nodiscard]] bool drain(bool after_hang) noexcept;

  /// Calls `visit` for each copy that the GPU was given and that has not been collected.
  template <class Visit>
  void for_each_unfinished(Visit visit) const {
    for (const Batch& batch : batches_) std::ranges::for_each(batch.entries, visit);
  }

 private:
  /// A stream leaves a gap of microseconds between copies, which copies on other streams fill.
  static constexpr std::size_t streams_per_context = 3;
  /// The driver blocks a call once a stream's queue is full, and would never return behind a copy that hangs.
  static constexpr std::size_t max_batches = 128;

  /// An empty kernel between two events, on a stream of its own. While only the first event has happened, other
  /// kernels occupy the whole GPU.
  struct KernelProbe {
    driver::Stream stream;
    driver::Event before = driver::make_event();
    driver::Event after = driver::make_event();
  };
  struct ContextStreams {
    transfer::ContextStateRef state;
    std::array<driver::Stream, streams_per_context> streams;
    KernelProbe probe;  ///< Its stream is made with the others, since making one may wait for a copy that hangs.
    std::vector<driver::Event> spare_events;
    std::size_t last_used = 0;  ///< An index into `streams`.
    bool is_under_mps = false;

    [[nodiscard]] bool has_streams() const { return static_cast<bool>(probe.stream); }
    void make_streams();
  };
  struct Batch {
    std::vector<QueuedCopy> entries;
    CUcontext context = nullptr;
    CUstream stream = nullptr;   ///< Null while the GPU has nothing to do for it.
    bool shares_stream = false;  ///< It is on the engine's spare stream, among the copies of other queues.
    /// Happens when the batch has finished. The newest batch on a stream of this queue's own has none, since that
    /// stream can be queried and an event would add to a message's latency.
    driver::Event event;
    /// Happens when the stream reaches the copies. There is none if the `event` of the batch before does that, or if
    /// the `report` tells of the start.
    driver::Event begun;
    /// The driver is to make the copies once this is the oldest batch and its source is complete.
    bool is_deferred = false;
    transfer::EndReport report;           ///< Expected only while few batches are under way.
    std::optional<StandbyOrder> standby;  ///< Set if a StandbyKernel makes the copies. There are then no events.
    bool may_use_kernel = false;
    bool probed = false;  ///< The context's `KernelProbe` has been launched for it.
    StallTimer timer;
  };
  enum class Hang { none, own, after_another };

  void add_whole(QueuedCopy&& entry);
  void choose_stream(Batch& batch, bool may_overlap);
  void set_up_if_safe();
  driver::Event record_event(const Batch& batch);
  void list_copies(const Batch& batch, bool for_kernel);
  void start(Batch& batch);
  void start_copies(Batch& batch, bool plain);
  bool start_by_standby(Batch& batch);
  void start_deferred(Batch& batch);
  bool has_finished(Batch& batch);
  bool is_running(Batch& batch);
  void launch_probe(Batch& batch);

  EngineSource engine_;
  transfer::Direction direction_;
  Clock::duration hang_limit_;
  Hang hang_ = Hang::none;
  bool is_draining_ = false;
  CUcontext set_up_put_off_in_ = nullptr;  ///< The last context in which a batch did without its streams or kernels.
  std::map<CUcontext, ContextStreams> contexts_;
  ExpectedCopies expected_;
  std::deque<Batch> batches_;
  std::deque<std::vector<QueuedCopy>> queued_;  ///< Batches that wait for room among the batches.
  std::vector<QueuedCopy> added_;
  std::vector<QueuedCopy> spare_entries_;  ///< Empty. It keeps the memory of a finished batch for a later one.
  std::size_t added_bytes_ = 0;
  std::vector<transfer::Copy> copies_;
};

}  // namespace gpupeer::channel
