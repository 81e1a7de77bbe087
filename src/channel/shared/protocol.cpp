#include "channel/shared/protocol.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace gpupeer::channel {
namespace {

constexpr std::uint64_t prefetch_distance = 4;

}  // namespace

void fail_protocol(const char* what) {
  base::fail(base::ErrorKind::closed, "the peer sent a malformed message: {}", what);
}

void ControlQueue::put(const ControlMessage& message) {
  const std::uint64_t next = written_.load(std::memory_order_relaxed);
  if (next - known_read_.load(std::memory_order_relaxed) >= slots_.size()) {
    const std::uint64_t read = read_.load(std::memory_order_acquire);
    if (next - read >= slots_.size()) fail_protocol("it reads nothing");
    known_read_.store(read, std::memory_order_relaxed);
  }
  Slot& slot = slots_[next % slots_.size()];
  slot.message = message;
  slot.number.store(next + 1, std::memory_order_release);
  written_.store(next + 1, std::memory_order_relaxed);
  // The reader may be watching the next slot, so one further on is fetched.
  __builtin_prefetch(&slots_[(next + prefetch_distance) % slots_.size()], 1);
}

std::size_t ControlQueue::spare_room() const {
  const std::uint64_t waiting = written_.load(std::memory_order_relaxed) - read_.load(std::memory_order_acquire);
  return waiting < max_offers ? max_offers - waiting : 0;
}

std::optional<ControlMessage> ControlQueue::take() {
  const std::uint64_t next = read_.load(std::memory_order_relaxed);
  const Slot& slot = slots_[next % slots_.size()];
  const std::uint64_t number = slot.number.load(std::memory_order_acquire);
  const std::uint64_t a_lap_ago = next < slots_.size() ? 0 : next + 1 - slots_.size();
  if (number == a_lap_ago) return std::nullopt;
  if (number != next + 1) fail_protocol("its count of control messages is out of range");
  const ControlMessage message = slot.message;
  read_.store(next + 1, std::memory_order_release);
  if (message.type > ControlType::forget || message.offer_id >= offer_ids)
    fail_protocol("a control message of an unknown type, or about an unknown offer");
  if (message.route >= max_routes) fail_protocol("an unknown route");
  return message;
}

// std::atomic's own wait is private to a process, so these use the futex directly.
void Notifier::notify() noexcept {
  ++count_;
  if (sleepers_.load() != 0) ::syscall(SYS_futex, &count_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void Notifier::wait(std::uint32_t seen, Clock::duration at_most) noexcept {
  const auto nanoseconds = std::chrono::nanoseconds(at_most).count();
  const timespec limit{nanoseconds / std::nano::den, nanoseconds % std::nano::den};
  ++sleepers_;
  ::syscall(SYS_futex, &count_, FUTEX_WAIT, seen, &limit, nullptr, 0);
  --sleepers_;
}

}  // namespace gpupeer::channel
