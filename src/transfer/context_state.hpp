// What the copy engine keeps in one CUDA context. Streams, events, kernels and GPU memory all belong to the context
// that made them, and go away with it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "driver/default_stream.hpp"
#include "driver/graph_launcher.hpp"
#include "driver/kernels.hpp"
#include "driver/streams.hpp"
#include "transfer/batch/end_report.hpp"
#include "transfer/standby/standby_kernel.hpp"

namespace gpupeer::transfer {

/// The most slots that a staging buffer is divided into.
inline constexpr std::size_t max_slots = 8;

/// The stream and the events that go with one staging buffer in one context.
struct StreamAndEvents {
  driver::Stream stream;                              ///< Null until `streams_for_buffers_of` is called.
  driver::Event ordering_event;                       ///< Orders one stream after another.
  driver::Event done;                                 ///< Recorded after the last work that touches the buffer.
  std::array<driver::Event, max_slots> slot_drained;  ///< Recorded when the GPU has finished with each slot.
};

enum class CopyKernel { table, reporting, quads, standby };

/// Each resource is made on first use. Thread-safe.
class ContextState {
 public:
  explicit ContextState(CUcontext context);
  ContextState(const ContextState&) = delete;
  ContextState& operator=(const ContextState&) = delete;
  ~ContextState();

  [[nodiscard]] CUcontext context() const { return context_; }
  [[nodiscard]] CUdevice device() const { return device_; }

  /// False once the application has destroyed or reset the context, even if a new one has the same handle.
  [[nodiscard]] bool alive() const noexcept;

  /// One entry for each of the `count` staging buffers of a GPU.
  [[nodiscard]] std::vector<StreamAndEvents>& events_for_buffers_of(CUdevice device, std::size_t count);
  /// The same entries, with their streams. Those are made all at once, because making one can wait for all work on the
  /// GPU. Only callers that need a stream ask for them, because together they take about 30 MiB of GPU memory.
  [[nodiscard]] std::vector<StreamAndEvents>& streams_for_buffers_of(CUdevice device, std::size_t count);

  /// A stream that never waits for the application's work, so whatever is put on it finishes.
  [[nodiscard]] CUstream own_stream() const { return own_stream_.get(); }
  /// Shared by the messages that cannot make a stream of their own yet. Unlike `own_stream`, it may hang on a link.
  [[nodiscard]] CUstream spare_stream(Direction direction) const {
    return spare_streams_.at(static_cast<std::size_t>(direction)).get();
  }

  /// One of the kernels of copy_kernel.cu, or null if this driver cannot load them. The first call loads them, which
  /// waits for every kernel that is running in the context.
  [[nodiscard]] CUfunction kernel(CopyKernel which);
  [[nodiscard]] bool has_loaded_kernels() const { return has_loaded_kernels_.load(std::memory_order_acquire); }
  /// Whether a message may now make a stream, load kernels or calibrate. Each of those can wait for all work on the
  /// GPU. So `driver::may_wait_for_gpu` must agree, and the spare streams must be idle, since a copy on one may be
  /// hanging.
  [[nodiscard]] bool may_set_up() const;
  /// Whether a message must do without the kernels for now, because they are not loaded and `may_set_up` says no.
  /// From then until they are loaded, `wants_kernels` is true.
  [[nodiscard]] bool must_put_off_kernels();
  [[nodiscard]] bool wants_kernels() const { return has_put_off_kernels_ && !has_tried_kernels_; }
  [[nodiscard]] driver::GraphLauncher& graph_launcher() { return graph_launcher_; }

  [[nodiscard]] StandbySlots& standby_slots() { return standby_slots_; }
  [[nodiscard]] StandbyWords& standby_words(std::size_t slot) const { return pinned_words().standby.at(slot); }

  /// The words in which an EndReport comes, and the stamp for the next one.
  [[nodiscard]] ReportWords& report_words() const { return pinned_words().reports; }
  [[nodiscard]] std::uint32_t next_report_stamp() { return ++report_stamp_; }

  [[nodiscard]] driver::DefaultStream& default_stream() const { return *default_stream_.get(); }

  /// `scratch_bytes` of GPU memory for calibration, or 0 if the GPU is full. It is kept, because freeing it would wait
  /// for every stream.
  [[nodiscard]] CUdeviceptr scratch();
  static constexpr std::size_t scratch_bytes = std::size_t{12} << 20;

 private:
  struct PinnedWords {
    ReportWords reports;
    std::array<StandbyWords, 2> standby;
  };

  [[nodiscard]] PinnedWords& pinned_words() const { return *static_cast<PinnedWords*>(sentinel_.get()); }

  CUcontext context_;
  CUdevice device_ = 0;
  driver::PinnedMemory sentinel_;  ///< Holds the PinnedWords. It is freed with the context, so `alive` can tell.
  std::uint64_t sentinel_id_ = 0;
  mutable std::atomic<bool> dead_ = false;
  driver::Stream own_stream_;
  std::array<driver::Stream, 2> spare_streams_;  ///< By Direction, so that downloads and uploads overlap.
  /// Its destructor calls `alive`, so it must be declared after the sentinel.
  driver::DefaultStream::Lease default_stream_;
  std::atomic<std::uint32_t> report_stamp_ = 0;

  std::mutex streams_mutex_;
  std::map<CUdevice, std::vector<StreamAndEvents>> streams_;
  std::once_flag kernels_once_;
  std::optional<driver::Kernels> kernels_;
  std::atomic<bool> has_loaded_kernels_ = false;
  std::atomic<bool> has_tried_kernels_ = false;
  std::atomic<bool> has_put_off_kernels_ = false;
  std::array<CUfunction, 4> functions_{};  ///< By CopyKernel.
  driver::GraphLauncher graph_launcher_;
  StandbySlots standby_slots_;
  std::once_flag scratch_once_;
  driver::DeviceMemory scratch_;
};

using ContextStateRef = std::shared_ptr<ContextState>;

/// The contexts that write a copy's destination and read its source.
struct ContextPair {
  ContextStateRef dst;
  ContextStateRef src;
};

/// A stream, with the engine's state in its context.
struct EngineStream : driver::BoundStream {
  EngineStream() = default;
  EngineStream(ContextStateRef of, CUstream handle) : BoundStream{of->context(), handle}, state(std::move(of)) {}

  ContextStateRef state;
};

}  // namespace gpupeer::transfer
