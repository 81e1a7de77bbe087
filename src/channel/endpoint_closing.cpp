// Endpoint::close: waits until no copy can touch a buffer any more, or reports the copy that hangs.
#include <algorithm>
#include <set>
#include <thread>
#include <utility>

#include "channel/endpoint.hpp"
#include "driver/context.hpp"

namespace gpupeer::channel {
namespace {

using namespace std::chrono_literals;

constexpr auto closing_poll_interval = 200us;

std::exception_ptr buffer_lost() {
  return make_error(
      base::ErrorKind::buffer_lost,
      "a copy hangs on the GPU, and the channel is closed; the buffer is lost: the GPU may still read or write it, so "
      "it must not be reused or freed");
}

}  // namespace

void Endpoint::report_hang() const noexcept {
  const QueuedCopy* const pushed = outward_.cause_of_hang();
  const QueuedCopy* const entry = pushed != nullptr ? pushed : inward_.cause_of_hang();
  if (entry == nullptr || !entry->mapping || !on_hang_) return;
  try {
    std::string src = driver::device_uuid(entry->operation->region.device);
    std::string dst = entry->mapping->gpu.text();
    if (entry != pushed) std::swap(src, dst);
    on_hang_(src, dst);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the operations must fail all the same.
  }
}

/// Returns once each of this process's copies has finished or is given up.
void Endpoint::drain_own_copies() noexcept {
  SharedState& mine = connection_.mine();
  for (bool hung = false;; std::this_thread::sleep_for(closing_poll_interval)) {
    const bool after_hang = hung || connection_.theirs().hung.load() != 0;
    const bool outward_over = outward_.drain(after_hang);
    const bool inward_over = inward_.drain(after_hang);
    if (!hung && ((outward_over && outward_.busy()) || (inward_over && inward_.busy()))) {
      hung = true;
      report_hang();  // First, since a peer that fails may get the whole job killed.
      mine.hung = 1;
    }
    if (outward_over && inward_over) return;
  }
}

/// Returns false if the peer has a copy that hangs, and that may still touch this process's memory.
bool Endpoint::wait_for_peers_copies() const noexcept {
  const SharedState& theirs = connection_.theirs();
  const auto is_moving = [&] {
    const std::uint32_t moving = theirs.ipc_copies.load();
    return moving != 0 && moving != ipc_copy_hung;
  };
  // A dying process loses its socket before the driver has stopped its copies, and may take long over the rest.
  auto give_up = Clock::time_point::max();
  while (is_moving() && !connection_.peer_ended() && Clock::now() < give_up) {
    if (connection_.peer_left()) give_up = std::min(give_up, Clock::now() + 700ms);
    std::this_thread::sleep_for(closing_poll_interval);
  }
  return theirs.ipc_copies.load() == 0 || theirs.hung.load() == 0;
}

void Endpoint::close(const std::exception_ptr& error) noexcept {
  SharedState& mine = connection_.mine();
  mine.closed = 1;
  drain_own_copies();
  std::set<const Operation*> unfinished;
  bool touches_peer = false;
  for (const CopyQueue* const queue : {&outward_, &inward_}) {
    queue->for_each_unfinished([&](const QueuedCopy& entry) {
      unfinished.insert(entry.operation.get());
      touches_peer = touches_peer || entry.mapping != nullptr;
    });
  }
  mine.ipc_copies = touches_peer ? ipc_copy_hung : 0;
  connection_.their_notifier().notify();

  const bool peer_finished = wait_for_peers_copies();
  if (!peer_finished) gpu_ring_in_.abandon();
  const auto outcome = [&](const Operation& operation, bool accepted) {
    const bool lost = unfinished.contains(&operation) || (!peer_finished && accepted && operation.peer_may_access);
    if (!lost) return error;
    mark_hung(operation.region.device);
    return buffer_lost();
  };
  for (Sending& sending : sending_) {
    if (const OperationRef send = std::exchange(sending, {}).operation)
      send->finish(outcome(*send, !is_unclaimed(*send)));
  }
  for (std::uint32_t offer_id = 0; offer_id < offer_ids; ++offer_id) {
    if (const OperationRef& receive = receiving_.at(offer_id)) finish_receive(offer_id, outcome(*receive, true));
  }
  held_.clear();
  early_accepts_.clear();
  awaiting_ring_.clear();
  awaiting_gpu_ring_.clear();
  arrived_offers_.clear();
}

}  // namespace gpupeer::channel
