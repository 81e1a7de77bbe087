#include "mpi/messages/marker_log.hpp"

#include <algorithm>

namespace gpupeer::mpi {

bool MarkerLog::can_record(int peer) {
  Peer& state = peers_.at(peer);
  const Log& log = log_between(me_, peer);
  if (state.suspended && log.empties_received.load(std::memory_order_acquire) != state.empties_sent) return false;
  state.suspended = false;
  // One place is kept for a retraction.
  const auto has_room = [&] {
    return log.written.load(std::memory_order_relaxed) - state.read_seen + 2 <= log.records.size();
  };
  if (!has_room()) state.read_seen = log.read.load(std::memory_order_acquire);
  return has_room();
}

void MarkerLog::append(int peer, const MarkerRecord& record) const {
  Log& log = log_between(me_, peer);
  const std::uint64_t next = log.written.load(std::memory_order_relaxed);
  log.records[next % log.records.size()] = record;
  log.written.store(next + 1, std::memory_order_release);
  // MPI promises no order between its messages and other memory. This fence and the one in `read` ensure that whoever
  // has seen a message also sees its record.
  std::atomic_thread_fence(std::memory_order_release);
}

void MarkerLog::record(int peer, const MarkerRecord& record) {
  Peer& state = peers_.at(peer);
  if (record.kind == MarkerRecord::Kind::marker) {
    markers_sent_to_[peer].count.fetch_add(1, std::memory_order_relaxed);
  } else {
    state.suspended = !can_record(peer);
    ++state.empties_sent;
  }
  if (!state.suspended) append(peer, record);
}

void MarkerLog::retract(int peer, const MarkerRecord& record) {
  Peer& state = peers_.at(peer);
  if (record.kind == MarkerRecord::Kind::marker) {
    markers_sent_to_[peer].count.fetch_sub(1, std::memory_order_relaxed);
  } else {
    --state.empties_sent;
  }
  if (!state.suspended) append(peer, {record.envelope, MarkerRecord::Kind::retraction});
}

MarkerLog::Peer& MarkerLog::read(int peer) {
  Peer& state = peers_.at(peer);
  Log& log = log_between(peer, me_);
  std::atomic_thread_fence(std::memory_order_acquire);
  const std::uint64_t written = log.written.load(std::memory_order_acquire);
  std::uint64_t next = log.read.load(std::memory_order_relaxed);
  if (next == written) return state;
  for (; next != written; ++next) {
    const MarkerRecord& record = log.records[next % log.records.size()];
    if (record.kind != MarkerRecord::Kind::retraction) {
      if (record.kind == MarkerRecord::Kind::marker) ++state.markers_arrived;
      state.arrived.push_back(record);
    } else if (!state.arrived.empty()) {
      if (state.arrived.back().kind == MarkerRecord::Kind::marker) --state.markers_arrived;
      state.arrived.pop_back();
    }
  }
  log.read.store(written, std::memory_order_release);
  return state;
}

bool MarkerLog::has_marker(int peer, const Envelope& envelope) {
  const Peer& state = read(peer);
  return state.markers_arrived != 0 && std::ranges::any_of(state.arrived, [&](const MarkerRecord& record) {
           return record.kind == MarkerRecord::Kind::marker && record.envelope == envelope;
         });
}

MarkerRecord MarkerLog::peek(int peer, const Envelope& envelope) {
  const std::deque<MarkerRecord>& arrived = read(peer).arrived;
  const auto found = std::ranges::find(arrived, envelope, &MarkerRecord::envelope);
  return found == arrived.end() ? MarkerRecord{envelope} : *found;
}

MarkerRecord MarkerLog::take(int peer, const Envelope& envelope) {
  Peer& state = peers_.at(peer);
  MarkerRecord record{envelope};
  // Reading the log takes its cache lines from the sender. A record that another has followed cannot be retracted.
  if (state.arrived.size() > 1 && state.arrived.front().envelope == envelope) {
    record = state.arrived.front();
    state.arrived.pop_front();
  } else if (const auto found = std::ranges::find(read(peer).arrived, envelope, &MarkerRecord::envelope);
             found != state.arrived.end()) {
    record = *found;
    state.arrived.erase(found);
  }
  if (record.kind == MarkerRecord::Kind::marker) {
    --state.markers_arrived;
    ++markers_taken_;
  } else {
    log_between(peer, me_).empties_received.fetch_add(1, std::memory_order_release);
  }
  return record;
}

}  // namespace gpupeer::mpi
