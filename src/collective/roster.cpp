#include "collective/roster.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/threads.hpp"
#include "base/units.hpp"

namespace gpupeer::collective {
namespace {

using base::ErrorKind;

constexpr std::chrono::milliseconds watch_interval{100};

Stop stop_in(unsigned state) { return static_cast<Stop>(state % (1U << stop_bits)); }

}  // namespace

Roster::Roster(group::Meeting meeting, std::chrono::milliseconds timeout) : timeout_(timeout) {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const std::size_t member_bytes = meeting.size * sizeof(Member);
  const std::size_t state_bytes = base::round_up(meeting.size * sizeof(RankState), page);
  meeting.user_bytes += member_bytes + page + state_bytes;
  memory_ = group::meet(meeting, base::Deadline::ignoring_pauses(timeout));
  const auto members_end = reinterpret_cast<std::uintptr_t>(memory_->user_memory()) + member_bytes;
  state_pages_ = {reinterpret_cast<std::byte*>(base::round_up(members_end, page)), state_bytes};
  for (unsigned other = 0; other < size(); ++other) processes_.emplace_back(process_of(other));
  watcher_ = base::start_thread("gpupeer-group", [this] { watch_processes(); });
}

Roster::~Roster() {
  stop(Stop::closed);
  {
    const std::lock_guard lock(mutex_);
    ending_ = true;
  }
  wake_.notify_one();
  watcher_.join();
}

void Roster::watch_processes() {
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, watch_interval, [&] { return ending_; })) {
    for (unsigned other = 0; other < size(); ++other) {
      if (state_of(other) == 0 && processes_[other].has_ended()) mark(other, make_state(Stop::ended, other));
    }
  }
}

bool Roster::has_any_process_ended() const { return std::ranges::any_of(processes_, &base::ProcessWatch::has_ended); }

std::vector<const std::byte*> Roster::exchange_bytes(std::span<const std::byte> mine) {
  const unsigned number = member(rank()).exchanges.load() + 1;
  std::ranges::copy(mine, member(rank()).values.at(number % 2).begin());
  member(rank()).exchanges = number;
  const auto deadline = base::Deadline::ignoring_pauses(timeout_);
  // A Trial exchanges between the calls that it times, where even the shortest sleep would show.
  const auto end_of_spin = base::Clock::now() + std::chrono::microseconds(200);
  std::vector<const std::byte*> places;
  for (unsigned other = 0; other < size(); ++other) {
    const auto has_come = [&] { return member(other).exchanges.load() >= number; };
    while (!has_come() && base::Clock::now() < end_of_spin) std::this_thread::yield();
    if (!deadline.wait_for([&] { return has_come() || state_of(other) != 0; }))
      mark(rank(), make_state(Stop::timed_out, other));
    if (!has_come()) throw_cause(state_of(other) != 0 ? other : rank());
    // A rank that has given up waiting for this one has left its value behind.
    if (stop_in(state_of(other)) == Stop::timed_out) throw_cause(other);
    places.push_back(member(other).values.at(number % 2).data());
  }
  return places;
}

void Roster::mark(unsigned rank, unsigned state) const {
  unsigned running = 0;
  std::atomic_ref(rank_state(rank).state).compare_exchange_strong(running, state);
}

void Roster::stop(Stop why, std::string_view reason) {
  auto& text = member(rank()).reason;
  if (state_of(rank()) == 0) reason.copy(text.data(), text.size() - 1);
  mark(rank(), make_state(why, rank()));
}

void Roster::acknowledge() { std::atomic_ref(rank_state(rank()).acknowledged) = 1; }

void Roster::check() const {
  if (state_of(rank()) != 0) throw_cause(rank());
  for (unsigned other = 0; other < size(); ++other) {
    if (stop_in(state_of(other)) == Stop::mismatch) throw_cause(other);
  }
}

void Roster::check_all() const {
  for (unsigned other = 0; other < size(); ++other) {
    if (state_of(other) == 0) continue;
    mark(rank(), make_state(Stop::lost_a_rank, other));
    throw_cause(other);
  }
}

void Roster::throw_cause(unsigned rank) const {
  unsigned state = state_of(rank);
  for (unsigned hops = 0; hops < size() && stop_in(state) == Stop::lost_a_rank; ++hops) {
    const unsigned lost = (state >> stop_bits) % size();
    if (state_of(lost) == 0) break;
    state = state_of(rank = lost);
  }
  const unsigned other = state >> stop_bits;
  const std::string reason(member(rank).reason.data());
  switch (stop_in(state)) {
    case Stop::closed:
      if (!reason.empty()) base::fail(ErrorKind::closed, "rank {} has failed: {}", rank, reason);
      base::fail(ErrorKind::closed, "rank {} has closed the group", rank);
    case Stop::ended:
      base::fail(ErrorKind::closed, "the process of rank {} has ended", rank);
    case Stop::aborted:
      base::fail(ErrorKind::closed, "rank {} has aborted the group", rank);
    case Stop::mismatch:
      base::fail(ErrorKind::closed,
                 "ranks {} and {} made different calls: the collective, its size, type, operation or root, or the "
                 "order of the calls differs",
                 std::min(rank, other), std::max(rank, other));
    case Stop::timed_out:
      base::fail(ErrorKind::timeout, "rank {} waited too long for rank {}; the group's timeout sets how long it may",
                 rank, other);
    default:
      base::fail(ErrorKind::closed, "rank {} has lost touch with rank {}", rank, other);
  }
}

}  // namespace gpupeer::collective
