#include "channel/copies/unmapper.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/threads.hpp"
#include "driver/context.hpp"
#include "driver/default_stream.hpp"
#include "driver/streams.hpp"

namespace gpupeer::channel {
namespace {

using namespace std::chrono_literals;
using base::Clock;

/// Non-blocking streams are not seen. cuCtxRecordEvent would see them, but would spoil any graph capture.
bool seems_idle(const transfer::ContextState& context) noexcept {
  try {
    return !context.alive() || driver::is_default_stream_idle(context.context());
  } catch (const base::Error&) {
    return true;  // A context that has failed runs nothing more.
  }
}

/// Whether the default stream has finished the work that it had at the first call, which sets `mark`.
bool has_made_progress(const transfer::ContextState& context, std::optional<driver::StreamMark>& mark) noexcept {
  try {
    if (!mark) mark.emplace(context.default_stream());
    return mark->is_passed();
  } catch (const base::Error&) {
    return true;
  }
}

/// The driver shares memory in pages, so even a short allocation holds on to a whole one.
std::size_t bytes_held_by(const std::deque<Unmapper::Mapping>& mappings) {
  constexpr std::size_t page = 2 * base::mib;
  std::size_t bytes = 0;
  for (const Unmapper::Mapping& mapping : mappings) bytes += std::max(mapping.bytes, page);
  return bytes;
}

}  // namespace

Unmapper::~Unmapper() {
  {
    const std::lock_guard lock(mutex_);
    is_finishing_ = is_stopping_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

bool Unmapper::make_way_for_mapping() {
  if (!thread_.joinable()) thread_ = base::start_thread("gpupeer-unmap", [this] { run(); });
  std::unique_lock lock(mutex_);
  if (bytes_held_by(waiting_) <= most_bytes_put_off && !is_safe_to_wait(lock)) return true;
  return wait_briefly_for_closes(lock);
}

void Unmapper::close_if_safe() {
  std::unique_lock lock(mutex_);
  if (!is_held_up_ && is_safe_to_wait(lock)) wait_briefly_for_closes(lock);
}

/// False also if there is nothing to wait for.
bool Unmapper::is_safe_to_wait(std::unique_lock<std::mutex>& lock) {
  if (waiting_.empty() || base::is_background_thread()) return false;
  const transfer::ContextStateRef context = waiting_.front().context;
  lock.unlock();
  const bool is_idle = seems_idle(*context);
  lock.lock();
  return is_idle;
}

void Unmapper::close(const Mapping& mapping) {
  const std::lock_guard lock(mutex_);
  if (waiting_.empty()) waiting_since_ = Clock::now();
  waiting_.push_back(mapping);
  has_waiting_ = true;
  changed_.notify_all();
}

void Unmapper::finish() {
  std::unique_lock lock(mutex_);
  is_finishing_ = true;
  is_held_up_ = false;
  wait_briefly_for_closes(lock);
}

/// Returns whether all mappings are closed.
bool Unmapper::wait_briefly_for_closes(std::unique_lock<std::mutex>& lock) {
  constexpr auto longest_close_on_idle_gpu = 100ms;
  while (!waiting_.empty() && !is_held_up_) {
    is_urged_ = true;
    has_paused_ = false;
    changed_.notify_all();
    const std::uint64_t before = closes_;
    is_held_up_ = !changed_.wait_for(lock, longest_close_on_idle_gpu, [&] { return closes_ != before; });
  }
  is_urged_ = false;
  return waiting_.empty();
}

/// Returns how many mappings to close now. Overdue ones go together, or each would wait for a round of the program's
/// work. Even within a series, each query follows a short pause: the last close may have held up a thread that is about
/// to queue work, and the query should see that work.
std::size_t Unmapper::wait_for_safe_moment(std::unique_lock<std::mutex>& lock) {
  const transfer::ContextStateRef context = waiting_.front().context;
  std::optional<driver::StreamMark> mark;
  constexpr auto whole_pause = 20'000us;
  for (auto pause = has_paused_ ? 200us : whole_pause;; pause = whole_pause) {
    has_paused_ = !changed_.wait_for(lock, pause, [&] { return is_finishing_ || is_urged_; });
    if (is_finishing_) return waiting_.size();
    is_urged_ = false;
    const bool is_overdue = Clock::now() - waiting_since_ >= patience_;
    lock.unlock();
    const bool is_idle = seems_idle(*context);
    const bool has_moved = !is_idle && is_overdue && has_made_progress(*context, mark);
    lock.lock();
    if (is_idle) return 1;
    if (!has_moved) continue;
    waiting_since_ = Clock::now();
    return std::ranges::find_if(waiting_, [&](const Mapping& each) { return each.context != context; }) -
           waiting_.begin();
  }
}

void Unmapper::run() {
  const driver::RelaxedCapture relaxed;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return is_stopping_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    for (std::size_t count = wait_for_safe_moment(lock); count > 0; --count) {
      const Mapping mapping = waiting_.front();
      lock.unlock();
      // A reset has closed the mapping, and its address may now be another's.
      if (mapping.context->alive())
        driver::release_in(mapping.context->context(), driver::cuda().ipc_close_mem_handle, mapping.base);
      lock.lock();
      waiting_.pop_front();
      has_waiting_ = !waiting_.empty();
      has_paused_ = has_paused_ && has_waiting_;
      ++closes_;
      is_held_up_ = false;
      changed_.notify_all();
    }
  }
}

}  // namespace gpupeer::channel
