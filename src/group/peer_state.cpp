#include "group/peer_state.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>

namespace gpupeer::group {
namespace {

/// The text lasts as long as the error.
const char* text_of(const std::exception_ptr& error) noexcept {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& cause) {
    return cause.what();
  } catch (...) {
    return "an exception of unknown type";
  }
}

}  // namespace

bool is_truncation(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const base::Error& cause) {
    return cause.kind() == base::ErrorKind::bad_input;
  } catch (...) {
    return false;
  }
}

bool PeerState::offer(const channel::OperationRef& send, std::uint64_t tag) {
  if (!failure_) return endpoint_.offer(send, tag);
  send->offer_id = 0;  // Any id will do, since the peer finds this end closed before it looks one up.
  send->finish(failure_);
  return true;
}

void PeerState::claim(std::uint32_t offer_id, channel::OperationRef receive) {
  if (failure_) {
    receive->finish(failure_);
  } else {
    claims_.emplace_back(offer_id, std::move(receive));
  }
}

void PeerState::expect(std::uint64_t tag, const channel::OperationRef& receive) {
  if (failure_) {
    receive->finish(failure_);
  } else {
    expected_.emplace_back(tag, receive);
  }
}

void PeerState::fail(const std::exception_ptr& error) noexcept {
  if (failure_) return;
  // An Endpoint gives `bad_input` to a message that is too long, so no other error may have that kind.
  failure_ = is_truncation(error) ? channel::make_error(base::ErrorKind::closed, text_of(error)) : error;
  auto& text = connection_.mine().failure;
  std::snprintf(text.data(), text.size(), "%s", text_of(error));
  endpoint_.close(failure_);
  const auto fail_all = [&](const auto& receives) {
    for (const auto& [key, receive] : receives) {
      if (receive && !receive->done) receive->finish(failure_);
    }
  };
  fail_all(std::exchange(claims_, {}));
  fail_all(std::exchange(expected_, {}));
}

std::exception_ptr PeerState::failure_of_peer() const {
  const auto& text = connection_.theirs().failure;
  const std::string_view cause(text.data(), ::strnlen(text.data(), text.size()));
  return channel::make_error(base::ErrorKind::closed, fmt::format("rank {} has failed: {}", rank_, cause));
}

bool PeerState::progress(bool check_liveness) noexcept {
  if (failure_) return false;
  try {
    return try_progress(check_liveness);
  } catch (...) {
    fail(connection_.theirs().closed.load() != 0 ? failure_of_peer() : std::current_exception());
    return true;
  }
}

bool PeerState::try_progress(bool check_liveness) {
  bool any = endpoint_.poll();
  for (auto& arrived = endpoint_.arrived_offers(); !arrived.empty(); arrived.pop_front()) {
    if (endpoint_.tag_of(arrived.front()) != 0) unexpected_.push_back(arrived.front());
  }
  if (!unexpected_.empty()) claim_expected_offers();
  for (auto& [offer_id, receive] : claims_) {
    endpoint_.lock_offer(offer_id);
    if (endpoint_.accept(offer_id, receive, claims_.size()) != channel::AcceptResult::later) receive = nullptr;
  }
  any = std::erase_if(claims_, [](const auto& claim) { return !claim.second; }) != 0 || any;
  if (check_liveness) {
    endpoint_.report_freed_exports();
    if (busy() && connection_.peer_ended()) base::fail(base::ErrorKind::closed, "rank {} has ended", rank_);
  }
  endpoint_.flush();
  return any;
}

void PeerState::claim_expected_offers() {
  for (auto& [tag, receive] : expected_) {
    const auto offer = std::ranges::find(unexpected_, tag, [&](std::uint32_t id) { return endpoint_.tag_of(id); });
    if (offer == unexpected_.end()) continue;
    claim(*offer, std::exchange(receive, nullptr));
    unexpected_.erase(offer);
  }
  std::erase_if(expected_, [](const auto& entry) { return !entry.second; });
}

}  // namespace gpupeer::group
