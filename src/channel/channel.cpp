#include "channel/channel.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "driver/context.hpp"
#include "driver/streams.hpp"

namespace gpupeer::channel {
namespace {

using base::ErrorKind;
using namespace std::chrono_literals;

/// A waiting thread keeps its core for this long after the last progress. Then it yields, and later it sleeps.
constexpr auto eager_time = 100us;
constexpr auto spin_time = 2ms;
/// A message that is under way at its deadline gets this much longer.
constexpr auto grace_once_matched = 250ms;

driver::Event mark_stream(const driver::BoundStream& stream) {
  if (stream.context == nullptr) return {};
  if (stream.is_capturing()) base::fail(ErrorKind::not_capturable, "a channel's messages cannot be captured");
  return stream.mark_unless_idle();
}

bool is_ready(Operation& operation) {
  if (operation.after && !driver::has_happened(operation.after.get())) return false;
  operation.after.reset();
  return true;
}

/// An endpoint that keeps its connection alive.
std::shared_ptr<Endpoint> make_endpoint(const std::shared_ptr<Connection>& connection, transfer::Engine& engine,
                                        const ChannelOptions& options) {
  return {new Endpoint(
              *connection, [&engine]() -> auto& { return engine; }, options),
          [connection](const Endpoint* endpoint) { delete endpoint; }};
}

}  // namespace

Channel::Channel(Connection connection, transfer::Engine& engine, const ChannelOptions& options)
    : engine_(engine),
      connection_(std::make_shared<Connection>(std::move(connection))),
      endpoint_(make_endpoint(connection_, engine, options)) {
  const auto unmap = [this] {
    const std::lock_guard lock(mutex_);
    endpoint_->unmap_all();
  };
  progress_thread_ = std::make_unique<ProgressThread>(notifier(), activity_, [this] { return progress(); }, unmap);
}

Channel::~Channel() {
  close();
  if (owner_.is_current()) return;
  // A child has neither the threads nor the CUDA state that these would release, and the fork may have caught another
  // thread in the middle of changing them.
  auto inherited = std::tuple(std::move(progress_thread_), std::move(endpoint_), std::move(connection_),
                              std::move(sends_), std::move(receives_));
  keep_forever(std::make_shared<decltype(inherited)>(std::move(inherited)));
}

void Channel::close() {
  if (!owner_.is_current() || !progress_thread_) return;
  progress_thread_.reset();
  const std::lock_guard lock(mutex_);
  const driver::RelaxedCapture relaxed;
  fail(make_error(ErrorKind::closed, "the channel was closed"));
  if (endpoint_->has_hung_copies()) {
    keep_forever(std::move(endpoint_));
  } else {
    destroy_unless_hung(std::move(endpoint_));  // A copy of another channel may hang on the same GPU.
  }
}

void Channel::require_owner() const {
  if (!owner_.is_current()) base::fail(ErrorKind::closed, "a forked child cannot use its parent's channel");
}

OperationRef Channel::start_send(CUdeviceptr address, std::size_t bytes, std::optional<CUstream> stream,
                                 bool is_blocking) {
  return start(sends_, address, bytes, stream, is_blocking);
}

OperationRef Channel::start_receive(CUdeviceptr address, std::size_t capacity, std::optional<CUstream> stream,
                                    bool is_blocking) {
  return start(receives_, address, capacity, stream, is_blocking);
}

OperationRef Channel::start(std::deque<OperationRef>& queue, CUdeviceptr address, std::size_t bytes,
                            std::optional<CUstream> stream, bool is_blocking) {
  require_owner();
  activity_.note_call();
  OperationRef operation = make_operation(address, bytes, bytes != 0 ? &engine_ : nullptr);
  operation->is_blocking = is_blocking;
  if (stream) operation->after = mark_stream(engine_.bind(*stream, address));

  const std::lock_guard lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  endpoint_->set_up_for(*operation);
  queue.push_back(operation);
  // Copies are left for later, so that messages started together move together.
  if (&queue == &sends_) advance([&] { return offer_ready(); });
  wake_other_threads();
  return operation;
}

/// Notifies only if a thread of this process may be asleep, since that takes the notifier's cache line from the peer.
void Channel::wake_other_threads() const {
  if (activity_.waiters.load() != 0 || activity_.may_sleep.load()) notifier().notify();
}

/// Runs a step of the protocol under the lock. Any error in one ends the channel.
template <class Action>
bool Channel::advance(Action action) noexcept {
  if (failure_) return false;
  try {
    const driver::RelaxedCapture relaxed;
    const bool any = action();
    endpoint_->flush();
    const bool undecided = !receives_.empty() && !endpoint_->arrived_offers().empty();
    activity_.polling.store(endpoint_->copying() || undecided || (!sends_.empty() && sends_.front()->after),
                            std::memory_order_relaxed);
    return any;
  } catch (...) {
    fail(std::current_exception());
    return true;
  }
}

bool Channel::progress() noexcept {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) {
    std::this_thread::yield();
    return true;
  }
  const bool any = advance([&] {
    check_peer();
    const bool seen = endpoint_->poll();
    const bool offered = offer_ready();
    return match() || offered || seen;
  });
  if (any && activity_.waiters.load() > 1) notifier().notify();
  return any;
}

bool Channel::offer_ready() {
  bool any = false;
  for (; !sends_.empty() && is_ready(*sends_.front()) && endpoint_->offer(sends_.front()); any = true)
    sends_.pop_front();
  return any;
}

bool Channel::match() {
  bool any = false;
  std::deque<std::uint32_t>& offers = endpoint_->arrived_offers();
  for (; !offers.empty() && !receives_.empty() && is_ready(*receives_.front()); any = true) {
    const AcceptResult answer = endpoint_->accept(offers.front(), receives_.front());
    if (answer == AcceptResult::later) break;
    if (answer == AcceptResult::taken) receives_.pop_front();
    offers.pop_front();
  }
  return any;
}

void Channel::check_peer() {
  const auto now = Clock::now();
  if (now - peer_checked_ < liveness_interval) return;
  peer_checked_ = now;
  endpoint_->report_freed_exports();
  if (!connection_->peer_left()) return;
  endpoint_->poll();
  base::fail(ErrorKind::closed, "the peer has ended without closing the channel");
}

void Channel::fail(const std::exception_ptr& error) noexcept {
  if (failure_) return;
  failure_ = error;
  endpoint_->close(error);
  for (std::deque<OperationRef>* const queue : {&sends_, &receives_}) {
    for (const OperationRef& operation : *queue) {
      if (!operation->done) operation->finish(error);
    }
    queue->clear();
  }
  activity_.polling = false;
  notifier().notify();
}

bool Channel::wait(const Operation& operation, Clock::time_point deadline) {
  activity_.note_call();
  const auto is_done = [&] { return operation.done.load(std::memory_order_acquire); };
  if (is_done()) {
    if (owner_.is_current()) catch_up();
    return true;
  }
  require_owner();
  ++activity_.waiters;
  auto now = Clock::now();
  for (auto last_progress = now;;) {
    const bool may_sleep = now - last_progress >= spin_time;
    const std::uint32_t seen = may_sleep ? notifier().count() : 0;
    const bool any = progress();
    if (is_done()) break;
    now = Clock::now();
    if (now >= deadline) break;
    if (any) last_progress = now;
    if (now - last_progress < eager_time) continue;
    if (!may_sleep) {
      std::this_thread::yield();
    } else {
      notifier().wait(seen, std::min<Clock::duration>(deadline - now, activity_.polling ? Clock::duration(poll_interval)
                                                                                        : liveness_interval));
    }
  }
  --activity_.waiters;
  wake_other_threads();  // Other operations may now be left to the progress thread.
  if (!is_done()) return false;
  catch_up();
  return true;
}

/// Once a wait has returned, the program may start work that a kernel's load must not wait for. So whatever the
/// progress thread has put off is done before that.
void Channel::catch_up() {
  // If another thread is still waiting, it calls this when its own wait ends.
  if (activity_.waiters.load(std::memory_order_relaxed) != 0 || !activity_.take_need_to_catch_up()) return;
  // The progress thread holds the mutex only briefly, but a thread that is closing the channel may hold it for long.
  std::unique_lock lock(mutex_, std::defer_lock);
  const bool is_locked = base::Deadline(std::chrono::milliseconds(10)).wait_for([&] { return lock.try_lock(); });
  if (is_locked && failure_) return;
  if (is_locked) endpoint_->catch_up();
  if (!is_locked || endpoint_->has_put_off_set_up()) activity_.may_need_catch_up = true;
}

void Channel::give_up(Operation& operation) {
  if (operation.done) return;
  require_owner();
  {
    const std::lock_guard lock(mutex_);
    if (operation.done) return;
    const auto is_it = [&](const OperationRef& other) { return other.get() == &operation; };
    const bool queued = std::erase_if(sends_, is_it) + std::erase_if(receives_, is_it) != 0;
    if (queued || endpoint_->withdraw(operation)) {
      operation.finish(
          make_error(ErrorKind::timeout,
                     "the peer did not take part in time, or a stream or the first proof of the link took too long"));
      return;
    }
  }
  if (wait(operation, Clock::now() + grace_once_matched)) return;
  const std::lock_guard lock(mutex_);
  const driver::RelaxedCapture relaxed;
  if (!operation.done)
    fail(make_error(ErrorKind::closed, "the channel was closed, as a message timed out while under way"));
}

}  // namespace gpupeer::channel
