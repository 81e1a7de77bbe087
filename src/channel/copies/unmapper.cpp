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

/// Non-blocking streams are not seen. cuCtxRecordEvent would see them, but would spoil any graph capture.
bool seems_idle(CUcontext context) noexcept {
  try {
    return driver::is_default_stream_idle(context);
  } catch (const base::Error&) {
    return true;  // A context that has failed or gone runs nothing more.
  }
}

/// Whether the default stream has finished the work that it had at the first call, which sets `mark`.
bool has_made_progress(const EngineSource& engine, CUcontext context,
                       std::optional<driver::StreamMark>& mark) noexcept {
  try {
    if (!mark) mark.emplace(engine().default_stream_of(context));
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
  if (!waiting_.empty() && bytes_held_by(waiting_) <= most_bytes_put_off) {
    CUcontext context = waiting_.front().context;
    lock.unlock();
    if (!seems_idle(context)) return true;
    lock.lock();
  }
  return wait_briefly_for_closes(lock);
}

void Unmapper::close(const Mapping& mapping) {
  const std::lock_guard lock(mutex_);
  if (waiting_.empty()) waiting_since_ = Clock::now();
  waiting_.push_back(mapping);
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
    changed_.notify_all();
    const std::uint64_t before = closes_;
    is_held_up_ = !changed_.wait_for(lock, longest_close_on_idle_gpu, [&] { return closes_ != before; });
  }
  is_urged_ = false;
  return waiting_.empty();
}

/// Even the first query follows a pause. The last close may have held up a thread that is about to queue work, and the
/// query should see that work.
void Unmapper::wait_for_safe_moment(std::unique_lock<std::mutex>& lock, CUcontext context) {
  std::optional<driver::StreamMark> mark;
  bool is_safe = false;
  for (auto pause = 200us; !is_safe; pause = std::min(2 * pause, 20'000us)) {
    changed_.wait_for(lock, pause, [&] { return is_finishing_ || is_urged_; });
    if (is_finishing_) return;
    is_urged_ = false;
    const bool is_overdue = Clock::now() - waiting_since_ >= patience_;
    lock.unlock();
    is_safe = seems_idle(context) || (is_overdue && has_made_progress(engine_, context, mark));
    lock.lock();
  }
}

void Unmapper::run() {
  const driver::RelaxedCapture relaxed;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return is_stopping_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    const Mapping mapping = waiting_.front();
    wait_for_safe_moment(lock, mapping.context);
    lock.unlock();
    driver::release_in(mapping.context, driver::cuda().ipc_close_mem_handle, mapping.base);
    lock.lock();
    waiting_.pop_front();
    ++closes_;
    is_held_up_ = false;
    changed_.notify_all();
  }
}

}  // namespace gpupeer::channel
