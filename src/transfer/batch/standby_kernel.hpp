// A kernel that is launched ahead of a few copies between a GPU and pinned memory. Most of a short copy's time passes
// between the call and the start of the work on the GPU. A kernel that is running already needs only an order in host
// memory to begin.
//
// No copy depends on the kernel's start, since the application's kernels may fill the GPU. If it is not running when
// the data is ready, the caller makes an ordinary copy.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>

#include "base/deadline.hpp"
#include "base/units.hpp"
#include "driver/handles.hpp"
#include "transfer/batch/standby_words.hpp"
#include "transfer/copy.hpp"
#include "transfer/region.hpp"

namespace gpupeer::transfer {

class ContextState;

/// What a context keeps for the standby kernels of one direction, of which it has one at a time.
struct StandbySlot {
  std::atomic<bool> is_taken = false;  ///< Whoever has set it owns the other members.
  driver::Stream stream;
  /// A kernel that goes unused costs a launch and occupies a part of the GPU. So after one has, the next `pause`
  /// launches are refused. The pause doubles with each such kernel, and shrinks with each that is used.
  unsigned pause = 0;
  unsigned refusals_left = 0;
};

/// Not thread-safe.
class StandbyKernel {
 public:
  static constexpr unsigned threads = 256;
  /// Copy engines move a longer message as fast, and take no multiprocessors.
  static constexpr std::size_t most_bytes = 512 * base::kib;

  /// Whether a kernel may copy this part of a region of GPU memory. It would make managed pages migrate, and would
  /// fault on a hole between two VMM mappings.
  [[nodiscard]] static bool can_reach(const Region& region, CUdeviceptr address, std::size_t bytes);

  /// Launches a kernel for copies of about `bytes`. One for downloads can also upload. Returns null if a launch is not
  /// possible now, or is unlikely to pay.
  [[nodiscard]] static std::shared_ptr<StandbyKernel> launch(const std::shared_ptr<ContextState>& context,
                                                             Direction direction, std::size_t bytes);

  StandbyKernel(const StandbyKernel&) = delete;
  StandbyKernel& operator=(const StandbyKernel&) = delete;
  /// Dismisses the kernel, but does not wait for it.
  ~StandbyKernel();

  [[nodiscard]] CUstream stream() const { return slot_.stream.get(); }
  /// For tests that play the kernel's part.
  [[nodiscard]] StandbyWords& words() const { return words_; }

  /// Has the kernel make these copies after its earlier ones. Returns the number by which to ask about them, or
  /// nothing if the kernel is not running or they do not suit it. It has then done nothing.
  [[nodiscard]] std::optional<unsigned> start(std::span<const Copy> copies);
  /// Tells the kernel to end once it has made the copies that it was given.
  void dismiss() noexcept;

  enum class Progress {
    copying,
    copied,
    incomplete,  ///< A block gave up just before its order came, and the others have finished theirs.
  };
  /// A kernel that has failed stays `copying`. A query of its stream throws the error. This throws if the context
  /// has been reset.
  [[nodiscard]] Progress progress(unsigned number) const;
  /// Spins until the answer is not `copying`, and throws if the kernel fails.
  [[nodiscard]] Progress wait_for(unsigned number) const;

 private:
  StandbyKernel(std::shared_ptr<ContextState> context, Direction direction, unsigned blocks);

  [[nodiscard]] unsigned state_of(unsigned block) const;
  [[nodiscard]] unsigned running_blocks() const;
  void give_order(unsigned block, const Copy& piece) const;
  void dismiss_from(unsigned first_block) const;

  std::shared_ptr<ContextState> context_;
  StandbySlot& slot_;
  StandbyWords& words_;
  unsigned blocks_;  ///< From the first order on, only those that take part.
  unsigned orders_ = 0;
  bool took_last_order_ = false;  ///< If not, the kernel counts as unused.
  bool is_dismissed_ = false;
  base::Clock::time_point launched_;
};

}  // namespace gpupeer::transfer
