// The messages between this process and one other member of its group.
#pragma once

#include <utility>
#include <vector>

#include "channel/endpoint.hpp"

namespace gpupeer::group {

/// Whether the error is of the kind `bad_input`, by which an operation says that its message was longer than its
/// receive.
[[nodiscard]] bool is_truncation(const std::exception_ptr& error);

/// Any error ends all its messages, now and later, at both ends. It is not thread-safe.
class PeerState {
 public:
  /// Errors name the peer by its `rank`.
  PeerState(channel::Connection to_peer, int rank, const channel::EngineSource& engine,
            const channel::ChannelOptions& options)
      : connection_(std::move(to_peer)),
        rank_(rank),
        endpoint_(connection_, engine, options, channel::RingSendEnds::when_in_ring) {}

  [[nodiscard]] channel::Endpoint& endpoint() { return endpoint_; }

  /// As Endpoint::offer.
  [[nodiscard]] bool offer(const channel::OperationRef& send, std::uint64_t tag = 0);
  /// Receives the offer with that id, which the peer has posted already.
  void claim(std::uint32_t offer_id, channel::OperationRef receive);
  /// Receives the peer's next offer with that tag, whenever it comes.
  void expect(std::uint64_t tag, const channel::OperationRef& receive);

  /// Ends all messages with this error, unless they have failed already. The peer's errors quote it.
  void fail(const std::exception_ptr& error) noexcept;
  [[nodiscard]] bool has_failed() const { return failure_ != nullptr; }

  /// Returns whether anything happened.
  bool progress(bool check_liveness) noexcept;
  /// Whether progress may become possible without a notification from the peer.
  [[nodiscard]] bool needs_polling() const {
    return endpoint_.copying() || endpoint_.has_held_offers() || !claims_.empty();
  }
  [[nodiscard]] bool busy() const { return !failure_ && (endpoint_.busy() || !expected_.empty() || !claims_.empty()); }

 private:
  bool try_progress(bool check_liveness);
  void claim_expected_offers();
  [[nodiscard]] std::exception_ptr failure_of_peer() const;

  channel::Connection connection_;
  int rank_;
  channel::Endpoint endpoint_;
  std::vector<std::uint32_t> unexpected_;  ///< The ids of the offers with a tag that nobody has claimed, oldest first.
  std::vector<std::pair<std::uint64_t, channel::OperationRef>> expected_;
  std::vector<std::pair<std::uint32_t, channel::OperationRef>> claims_;  ///< Those that have not been accepted yet.
  std::exception_ptr failure_;
};

}  // namespace gpupeer::group
