#include "group/peer_state.hpp"

#include <algorithm>

namespace gpupeer::group {

bool PeerState::progress(bool check_liveness) noexcept {
  if (failure_) return false;
  try {
    return try_progress(check_liveness);
  } catch (...) {
    failure_ = std::current_exception();
    endpoint_.close(failure_);
    const auto fail_all = [&](const auto& receives) {
      for (const auto& [key, receive] : receives) {
        if (receive && !receive->done) receive->finish(failure_);
      }
    };
    fail_all(std::exchange(claims_, {}));
    fail_all(std::exchange(expected_, {}));
    return true;
  }
}

bool PeerState::try_progress(bool check_liveness) {
  bool any = endpoint_.poll();
  for (auto& arrived = endpoint_.offers(); !arrived.empty(); arrived.pop_front()) {
    offers_.at(arrived.front().offer_id) = arrived.front();
    if (arrived.front().tag != 0) unexpected_.push_back(arrived.front().offer_id);
  }
  if (!unexpected_.empty()) claim_expected_offers();
  for (auto& [offer_id, receive] : claims_) {
    endpoint_.lock_offer(offers_.at(offer_id));
    if (endpoint_.accept(offers_.at(offer_id), receive, claims_.size()) != channel::AcceptResult::later)
      receive = nullptr;
  }
  any = std::erase_if(claims_, [](const auto& claim) { return !claim.second; }) != 0 || any;
  if (check_liveness) {
    endpoint_.report_freed_exports();
    if (busy() && connection_.peer_ended()) base::fail(base::ErrorKind::closed, "the other rank has ended");
  }
  endpoint_.flush();
  return any;
}

void PeerState::claim_expected_offers() {
  for (auto& [tag, receive] : expected_) {
    const auto offer = std::ranges::find(unexpected_, tag, [&](std::uint32_t id) { return offers_.at(id).tag; });
    if (offer == unexpected_.end()) continue;
    claim(*offer, std::exchange(receive, nullptr));
    unexpected_.erase(offer);
  }
  std::erase_if(expected_, [](const auto& entry) { return !entry.second; });
}

}  // namespace gpupeer::group
