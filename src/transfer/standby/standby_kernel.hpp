// A kernel that is launched ahead of a few copies between a GPU and pinned memory. Most of a short copy's time passes
// between the call and the start of the work on the GPU. A kernel that is running already needs only an order in host
// memory to begin.
//
// No copy depends on the kernel's start, since the application's kernels may fill the GPU. If it is not running when
// the data is ready, the caller makes an ordinary copy.
//
// After its last copy a kernel may linger for about 15 us. The next StandbyKernel then takes it over, and needs no
// launch.
//
// A long copy may be streamed. The download then counts what it has written, and an upload from the same memory, in
// any process, follows those counts without waiting for the end. This has nothing to do with CUDA streams.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "base/deadline.hpp"
#include "base/units.hpp"
#include "transfer/copy.hpp"
#include "transfer/region.hpp"
#include "transfer/standby/slots.hpp"
#include "transfer/standby/words.hpp"

namespace gpupeer::transfer {

class ContextState;

/// What a StandbyKernel is wanted for.
struct StandbyWork {
  Direction direction = Direction::upload;
  std::size_t bytes = 0;  ///< About how long each copy is.
  unsigned copies = 1;
  /// If set, earlier kernels that went unused do not hold back the launch. Streaming needs a kernel at both ends, so
  /// only the caller can tell whether it pays.
  bool is_streamed = false;
};

/// Not thread-safe.
class StandbyKernel {
 public:
  static constexpr unsigned threads = 256;
  /// The most copies that a kernel is sure to have orders left for.
  static constexpr unsigned most_copies = 4;

  /// Whether a kernel may copy this part of a region of GPU memory. It would make managed pages migrate, and would
  /// fault on a hole between two VMM mappings.
  [[nodiscard]] static bool can_reach(const Region& region, CUdeviceptr address, std::size_t bytes);
  /// Whether so many blocks make this copy sooner than a copy engine does, without streaming it.
  [[nodiscard]] static bool suits(const Copy& copy, unsigned blocks = StandbyWords::most_blocks);
  /// Whether this copy may be streamed. A shorter or longer one would gain nothing by it.
  [[nodiscard]] static bool suits_streaming(const Copy& copy);
  /// The pinned memory that a streamed copy needs for its counts.
  static constexpr std::size_t counts_bytes = StandbyWords::most_blocks * sizeof(StreamedCount);

  /// Takes over a lingering kernel, or prepares to launch one. Returns null if neither is possible now, or a launch is
  /// unlikely to pay.
  [[nodiscard]] static std::shared_ptr<StandbyKernel> reserve(const std::shared_ptr<ContextState>& context,
                                                              const StandbyWork& work);

  StandbyKernel(const StandbyKernel&) = delete;
  StandbyKernel& operator=(const StandbyKernel&) = delete;
  /// Dismisses the kernel, but does not wait for it.
  ~StandbyKernel();

  /// Does nothing if the kernel has been launched before. If the launch fails, the kernel refuses every copy.
  void launch();

  [[nodiscard]] unsigned blocks() const { return slot_.blocks; }
  /// Whether all blocks that a streamed copy needs are running.
  [[nodiscard]] bool can_stream() const { return running_blocks() == StandbyWords::most_blocks; }
  [[nodiscard]] CUstream stream() const { return slot_.stream.get(); }
  /// For tests that play the kernel's part.
  [[nodiscard]] StandbyWords& words() const { return words_; }

  /// Has the kernel make these copies after its earlier ones. Returns the number by which to ask about them, or
  /// nothing if the kernel is not running or they do not suit it. It has then done nothing.
  [[nodiscard]] std::optional<unsigned> start(Direction direction, std::span<const Copy> copies);
  /// The same for a streamed copy. The counts must be zero before either direction starts.
  [[nodiscard]] std::optional<unsigned> start_streamed(Direction direction, const Copy& copy, CUdeviceptr counts);
  /// Says that no more copies will come. The kernel ends, or lingers, once it has made those that it was given.
  void dismiss() noexcept;

  enum class Progress {
    copying,
    copied,
    incomplete,  ///< A block gave up waiting for its order or its data, and the others have finished theirs.
  };
  /// A kernel that has failed stays `copying`. A query of its stream throws the error. This throws if the context
  /// has been reset.
  [[nodiscard]] Progress progress(unsigned number) const;
  /// Spins until the answer is not `copying`, and throws if the kernel fails.
  [[nodiscard]] Progress wait_for(unsigned number) const;

 private:
  StandbyKernel(std::shared_ptr<ContextState> context, Direction direction, std::size_t slot, base::Backoff* backoff);

  [[nodiscard]] unsigned running_blocks(base::Clock::duration extra_time = {}) const;
  unsigned give_order(Direction direction, std::span<const Copy> copies, CUdeviceptr counts = 0);

  std::shared_ptr<ContextState> context_;
  Direction direction_;
  StandbySlot& slot_;
  StandbyWords& words_;
  /// Is told whether the kernel was used. It is the Backoff for lingering if the kernel was taken over, and otherwise
  /// the one for launches. It is null for a launch that is for streaming.
  base::Backoff* backoff_;
  std::optional<Direction> last_order_;  ///< Nothing if the last was refused. The kernel then counts as unused.
  bool has_had_orders_ = false;
  bool needs_launch_ = false;
  bool is_dismissed_ = false;
  base::Clock::time_point launched_;
};

}  // namespace gpupeer::transfer
