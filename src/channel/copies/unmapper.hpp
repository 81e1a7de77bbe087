// Closes CUDA IPC mappings on a thread of its own.
//
// The driver makes each close wait for all work on the GPU, and holds up every other thread's calls meanwhile. If that
// work is waiting for a message, neither would ever end. So a close is put off while the default stream is busy.
//
// The program may queue work just after that stream was found idle, unless it is inside one of the library's calls. So
// closes are made during those calls if possible, and otherwise only after a pause.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/deadline.hpp"
#include "base/units.hpp"
#include "transfer/context_state.hpp"

namespace gpupeer::channel {

class Unmapper {
 public:
  struct Mapping {
    transfer::ContextStateRef context;
    CUdeviceptr base = 0;
    std::size_t bytes = 0;
  };

  /// While closes are put off, new mappings are allowed until so much of the peer's memory is waiting.
  static constexpr std::size_t most_bytes_put_off = 256 * base::mib;

  /// The peer's freed memory stays taken until it is unmapped, and a default stream may never be idle. So after
  /// `patience`, it is enough that the stream has finished the work that it had at that time.
  explicit Unmapper(base::Clock::duration patience = std::chrono::seconds(1)) : patience_(patience) {}
  Unmapper(const Unmapper&) = delete;
  Unmapper& operator=(const Unmapper&) = delete;
  /// Waits until all are closed.
  ~Unmapper();

  /// Call it before each mapping is opened. It waits for closes for as long as they take on an idle GPU. Returns false
  /// if the mapping should not be opened now, which bounds the freed memory that this process holds on to.
  [[nodiscard]] bool make_way_for_mapping();
  void close(const Mapping& mapping);
  /// If this is a thread of the program's and the default stream is idle, waits for closes in the same way.
  void catch_up() {
    if (has_waiting()) close_if_safe();
  }
  [[nodiscard]] bool has_waiting() const { return has_waiting_.load(std::memory_order_relaxed); }
  /// Puts off no more closes, and waits for as long as they take on an idle GPU.
  void finish();

 private:
  void run();
  void close_if_safe();
  bool is_safe_to_wait(std::unique_lock<std::mutex>& lock);
  std::size_t wait_for_safe_moment(std::unique_lock<std::mutex>& lock);
  bool wait_briefly_for_closes(std::unique_lock<std::mutex>& lock);

  base::Clock::duration patience_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Mapping> waiting_;            ///< The first is being closed or put off.
  base::Clock::time_point waiting_since_;  ///< When `waiting_` stopped being empty, or overdue closes last began.
  std::atomic<bool> has_waiting_ = false;
  std::uint64_t closes_ = 0;
  bool has_paused_ = false;  ///< The thread has sat out its long pause, so the next closes need only short ones.
  bool is_urged_ = false;    ///< Somebody is waiting, so the next query of the default stream should come at once.
  bool is_held_up_ = false;  ///< A wait for the next close has timed out, so nobody should wait for it again.
  bool is_finishing_ = false;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace gpupeer::channel
