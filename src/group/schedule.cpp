#include "group/schedule.hpp"

#include <algorithm>

#include "group/peer_state.hpp"

namespace gpupeer::group {
namespace {

bool has_finished(const Round::Message& message) { return message.operation->done.load(std::memory_order_acquire); }

}  // namespace

bool ScheduleRunner::progress(std::span<const std::unique_ptr<PeerState>> peers) noexcept {
  bool any = false;
  for (; round_ < schedule_->rounds.size() && (has_begun_ || !(schedule_->error || schedule_->truncated)); ++round_) {
    const Round& round = schedule_->rounds[round_];
    any = post_messages(peers, round) || any;
    poll_work(round);
    if (work_is_running_ || !std::ranges::all_of(round.sends, has_finished) ||
        !std::ranges::all_of(round.receives, has_finished))
      return any;
    note_errors(round);
    has_begun_ = false;
  }
  fail_peers_of_later_rounds(peers);
  std::exchange(schedule_, nullptr)->done.store(true, std::memory_order_release);
  return true;
}

/// Begins the round if it is new, and offers the sends that there was no room for before.
bool ScheduleRunner::post_messages(std::span<const std::unique_ptr<PeerState>> peers, const Round& round) {
  const bool begins = !std::exchange(has_begun_, true);
  if (begins) {
    sends_posted_ = 0;
    work_is_running_ = static_cast<bool>(round.work);
    for (const auto& [peer, receive] : round.receives) peers[peer]->expect(schedule_->tag, receive);
  }
  for (; sends_posted_ < round.sends.size(); ++sends_posted_) {
    const auto& [peer, send] = round.sends[sends_posted_];
    try {
      if (!peers[peer]->offer(send, schedule_->tag)) break;
    } catch (...) {
      peers[peer]->fail(std::current_exception());
      send->finish(std::current_exception());
    }
  }
  return begins;
}

/// They would wait for ever for the messages of the rounds that an error has cut off.
void ScheduleRunner::fail_peers_of_later_rounds(std::span<const std::unique_ptr<PeerState>> peers) const {
  for (const Round& round : std::span(schedule_->rounds).subspan(round_)) {
    const std::exception_ptr error =
        schedule_->error ? schedule_->error
                         : channel::make_error(base::ErrorKind::closed, "the ranks' counts differed in a collective");
    for (const auto* const messages : {&round.sends, &round.receives}) {
      for (const Round::Message& message : *messages) peers[message.peer]->fail(error);
    }
  }
}

void ScheduleRunner::poll_work(const Round& round) {
  try {
    work_is_running_ = work_is_running_ && !round.work();
  } catch (...) {
    schedule_->error = std::current_exception();
    work_is_running_ = false;
  }
}

void ScheduleRunner::note_errors(const Round& round) {
  for (const auto* const messages : {&round.sends, &round.receives}) {
    for (const auto& [peer, operation] : *messages) {
      if (!operation->error) continue;
      if (!is_truncation(operation->error)) {
        schedule_->error = operation->error;
      } else if (messages == &round.receives) {
        schedule_->truncated = true;
      }
    }
  }
}

}  // namespace gpupeer::group
