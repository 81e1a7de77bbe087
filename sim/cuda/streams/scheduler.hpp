// This file defines simulated streams and the scheduler that decides when their queued work runs.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <random>
#include <vector>

#include "sim/cuda/context.hpp"
#include "sim/state/shared_state.hpp"

namespace gpupeer::sim {

struct Capture;

/// Records whether one piece of work has finished, and when. Events and dependencies refer to it.
struct Completion {
  bool completed = false;
  double time = 0;  ///< When it finished, in virtual seconds.
};
using Completions = std::vector<std::shared_ptr<const Completion>>;

/// Work throws this to simulate a hang. Its stream then stays busy for ever.
struct Hang {};

struct Work {
  /// Kernels and host functions may block, so each runs on a thread of its own.
  enum class Kind { plain, kernel, host_function };

  std::function<void(double& clock)> run;  ///< Does the work, and advances `clock` by its duration. It may be empty.
  std::function<bool()> start_condition;   ///< If set, it is polled, and the work starts only once it returns true.
  Kind kind = Kind::plain;
};

struct Stream {
  struct Entry {
    Work work;
    Completions after;
    std::shared_ptr<Completion> end;
    std::uint64_t number = 0;
    double issued = 0;
    std::chrono::steady_clock::time_point due;
  };

  Context* context = nullptr;
  unsigned flags = 0;
  std::uint64_t id = 0;
  std::shared_ptr<Capture> capture;
  std::set<std::size_t> captured;  ///< The nodes of `capture` that this stream's next node depends on.

  std::deque<Entry> queue;
  std::shared_ptr<const Completion> last = std::make_shared<Completion>(Completion{.completed = true});
  bool busy = false;  ///< True while work that has left the queue has not finished.
  double clock = 0;
};

/// Runs work as late and as far out of order as its dependencies allow, in order to expose missing synchronisation.
/// Work stays queued until the host waits for it or queries it, or until a seeded delay has passed. The newest work
/// then runs first, so that it overtakes any older work that it should have waited for.
///
/// The scheduler's lock guards the whole driver. Hold it to call any other member. Work runs with it held.
class Scheduler {
 public:
  Scheduler(const StateFile& state, std::uint64_t seed) : state_(state), random_(seed) {}

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

  std::shared_ptr<const Completion> submit(const std::shared_ptr<Stream>& stream, Work work, Completions after = {});

  /// Returns the completion of the last work on each unfinished stream that `wanted` accepts.
  [[nodiscard]] Completions outstanding(const std::function<bool(const Stream&)>& wanted) const;
  [[nodiscard]] bool has_queued_kernel(int gpu) const;

  /// Runs work until all of `completions` have completed. Releases the lock while it sleeps.
  void wait(const Completions& completions);
  /// Returns whether all had completed before the call. If not, it runs some work, so that a polling loop makes
  /// progress.
  bool query(const Completions& completions);

  /// Whether GPUPEER_SIM_EAGER is 1.
  [[nodiscard]] static bool is_eager();
  /// Follows a launch. If the GPU is eager, it runs all work that is ready until that ends or has to wait.
  void run_if_eager();

  /// Identifies the work that started most recently.
  struct Running {
    std::weak_ptr<const Stream> stream;
    std::shared_ptr<const Completion> end;
  };
  [[nodiscard]] const Running& running() const { return running_; }

  /// A polling kernel calls this to release the lock until memory may have changed.
  void await_write();
  void note_write();

 private:
  [[nodiscard]] bool is_ready(const Stream& stream) const;
  [[nodiscard]] bool has_start_condition() const;
  std::shared_ptr<Stream> choose();
  /// Starts one piece of work. Returns false if none is ready.
  bool step();
  void execute(const std::shared_ptr<Stream>& stream, const Stream::Entry& entry);
  /// Returns whether all have completed, and if so advances the host's virtual clock to the latest of them.
  bool host_sees_completed(const Completions& completions);
  void notify_change();
  [[noreturn]] void run_overdue_work();

  const StateFile& state_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::condition_variable_any timer_wakeup_;
  std::mt19937_64 random_;
  std::vector<std::shared_ptr<Stream>> unfinished_;
  std::shared_ptr<Stream> last_stream_;  ///< The stream that ran last, if nothing has been submitted since.
  Running running_;
  std::uint64_t submitted_ = 0;
  std::uint64_t writes_ = 0;
  double host_clock_ = 0;
  bool starting_thread_ = false;
  bool timer_started_ = false;
  bool timer_idle_ = false;
};

}  // namespace gpupeer::sim
