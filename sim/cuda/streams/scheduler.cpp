#include "sim/cuda/streams/scheduler.hpp"

#include <algorithm>
#include <csignal>
#include <optional>

#include "base/text.hpp"
#include "sim/cuda/status.hpp"

namespace gpupeer::sim {
namespace {

using Clock = std::chrono::steady_clock;

/// Work that the host neither waits for nor queries starts after a random delay of one to two times this.
constexpr std::chrono::microseconds min_delay{8000};
/// How often memory is read again when the host or another process may change it.
constexpr std::chrono::milliseconds polling_interval{2};
constexpr std::size_t max_lookahead = 256;
/// On average once in this many steps, the scheduler switches to a random stream although the last one could continue.
constexpr unsigned mean_burst = 16;

bool all_completed(const Completions& completions) {
  return std::all_of(completions.begin(), completions.end(),
                     [](const auto& completion) { return completion->completed; });
}

/// Returns the submission number of the newest work that a stream can run without waiting for another stream.
std::uint64_t newest_runnable_work(const Stream& stream) {
  std::size_t count = 1;
  while (count < std::min(stream.queue.size(), max_lookahead) && all_completed(stream.queue[count].after)) ++count;
  return stream.queue[count - 1].number;
}

/// Starts a detached thread with signals blocked, so that they are delivered to the application's threads.
void start_thread(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::sigdelset(&all, SIGSEGV);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread(std::move(body)).detach();
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

std::shared_ptr<const Completion> Scheduler::submit(const std::shared_ptr<Stream>& stream, Work work,
                                                    Completions after) {
  if (stream->last->completed) unfinished_.push_back(stream);
  const auto due = Clock::now() + min_delay + std::chrono::microseconds(random_() % min_delay.count());
  const auto end = std::make_shared<Completion>();
  stream->queue.push_back({std::move(work), std::move(after), end, ++submitted_, host_clock_, due});
  stream->last = end;
  last_stream_ = nullptr;
  if (!std::exchange(timer_started_, true)) start_thread([this] { run_overdue_work(); });
  notify_change();
  return end;
}

Completions Scheduler::outstanding(const std::function<bool(const Stream&)>& wanted) const {
  Completions completions;
  for (const auto& stream : unfinished_) {
    if (wanted(*stream)) completions.push_back(stream->last);
  }
  return completions;
}

bool Scheduler::has_queued_kernel(int gpu) const {
  const auto is_kernel = [](const Stream::Entry& entry) { return entry.work.kind == Work::Kind::kernel; };
  return std::any_of(unfinished_.begin(), unfinished_.end(), [&](const auto& stream) {
    return stream->context->gpu == gpu && std::any_of(stream->queue.begin(), stream->queue.end(), is_kernel);
  });
}

bool Scheduler::is_ready(const Stream& stream) const {
  if (stream.busy || state_->gpu_hung[stream.context->gpu]) return false;
  const Stream::Entry& next = stream.queue.front();
  return stream.context->error != CUDA_SUCCESS ||
         (all_completed(next.after) && (!next.work.start_condition || next.work.start_condition()));
}

bool Scheduler::has_start_condition() const {
  return std::any_of(unfinished_.begin(), unfinished_.end(),
                     [](const auto& stream) { return !stream->busy && stream->queue.front().work.start_condition; });
}

std::shared_ptr<Stream> Scheduler::choose() {
  const bool at_random = last_stream_ && random_() % mean_burst == 0;
  if (last_stream_ && !at_random && !last_stream_->queue.empty() && is_ready(*last_stream_)) return last_stream_;
  std::shared_ptr<Stream> best;
  std::uint64_t best_rank = 0;
  for (const auto& stream : unfinished_) {
    if (!is_ready(*stream)) continue;
    const std::uint64_t rank = at_random ? random_() : newest_runnable_work(*stream);
    if (rank < best_rank) continue;
    best = stream;
    best_rank = rank;
  }
  return best;
}

bool Scheduler::step() {
  const std::shared_ptr<Stream> stream = starting_thread_ ? nullptr : choose();
  if (!stream) return false;
  last_stream_ = stream;
  stream->busy = true;
  Stream::Entry entry = std::move(stream->queue.front());
  stream->queue.pop_front();
  if (entry.work.kind == Work::Kind::plain) {
    execute(stream, entry);
    return true;
  }
  starting_thread_ = true;
  // The new thread takes ownership of the work, so that the work is destroyed while the lock is held.
  auto handed = std::make_shared<std::optional<std::pair<std::shared_ptr<Stream>, Stream::Entry>>>();
  handed->emplace(stream, std::move(entry));
  start_thread([this, handed] {
    const std::scoped_lock lock(mutex_);
    starting_thread_ = false;
    notify_change();
    execute((*handed)->first, (*handed)->second);
    *handed = std::nullopt;
  });
  return true;
}

void Scheduler::execute(const std::shared_ptr<Stream>& stream, const Stream::Entry& entry) {
  running_ = {stream, entry.end};
  stream->clock = std::max(stream->clock, entry.issued);
  for (const auto& completion : entry.after) stream->clock = std::max(stream->clock, completion->time);
  try {
    if (entry.work.run && stream->context->error == CUDA_SUCCESS) entry.work.run(stream->clock);
  } catch (const CudaError& failure) {
    stream->context->error = failure.status;
  } catch (const Hang&) {
    return;
  }
  *entry.end = {true, stream->clock};
  stream->busy = false;
  if (stream->queue.empty()) std::erase(unfinished_, stream);
  notify_change();
}

void Scheduler::notify_change() {
  changed_.notify_all();
  if (timer_idle_ && !unfinished_.empty()) timer_wakeup_.notify_one();
}

bool Scheduler::host_sees_completed(const Completions& completions) {
  if (!all_completed(completions)) return false;
  for (const auto& completion : completions) host_clock_ = std::max(host_clock_, completion->time);
  return true;
}

void Scheduler::wait(const Completions& completions) {
  while (!host_sees_completed(completions)) {
    if (step()) continue;
    if (has_start_condition()) {
      changed_.wait_for(mutex_, polling_interval);
    } else {
      changed_.wait(mutex_);
    }
  }
}

bool Scheduler::query(const Completions& completions) {
  if (host_sees_completed(completions)) return true;
  for (unsigned steps = 0; steps < mean_burst && !all_completed(completions) && step();) ++steps;
  return false;
}

bool Scheduler::is_eager() {
  static const bool is_set = base::setting("GPUPEER_SIM_EAGER") == "1";
  return is_set;
}

void Scheduler::run_if_eager() {
  while (is_eager() && (starting_thread_ || step())) changed_.wait(mutex_, [&] { return !starting_thread_; });
}

void Scheduler::await_write() {
  const std::uint64_t seen = writes_;
  changed_.wait_for(mutex_, polling_interval, [&] { return writes_ != seen; });
}

void Scheduler::note_write() {
  ++writes_;
  notify_change();
}

void Scheduler::run_overdue_work() {
  std::unique_lock lock(mutex_);
  while (true) {
    auto due = Clock::time_point::max();
    for (const auto& stream : unfinished_) {
      if (!starting_thread_ && is_ready(*stream)) due = std::min(due, stream->queue.front().due);
    }
    if (due <= Clock::now() && step()) {
      lock.unlock();  // This lets a waiting driver call take the lock.
      lock.lock();
      continue;
    }
    if (has_start_condition()) due = std::min(due, Clock::now() + polling_interval);
    timer_idle_ = due == Clock::time_point::max();
    if (timer_idle_) {
      timer_wakeup_.wait(lock);
    } else {
      timer_wakeup_.wait_until(lock, due);
    }
    timer_idle_ = false;
  }
}

}  // namespace gpupeer::sim
