// Chooses how each message of a channel moves: pushed or pulled through CUDA IPC, or staged through the ring.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "channel/operation.hpp"
#include "channel/shared/connection.hpp"
#include "transfer/engine.hpp"
#include "transfer/routing/choice_cache.hpp"

namespace gpupeer::channel {

/// Like a RouteResolver, for a link that is used through CUDA IPC. One of the GPUs belongs to the process `peer`,
/// and may be hidden from this one.
using PeerResolver = std::function<links::Choice(const std::string& src_uuid, const std::string& dst_uuid, pid_t peer)>;

struct ChannelOptions {
  PeerResolver resolver;
  transfer::Force force = transfer::Force::none;
  transfer::RouteObserver observer;
  /// Called when a copy through CUDA IPC has hung, with the UUIDs of the GPUs that its data was to leave and reach.
  /// They are equal for a copy within one GPU. The process that made the copy calls it, at most once for a channel, on
  /// any thread, and before an operation reports the hang. It must not use the channel, and its errors are ignored.
  std::function<void(const std::string& src_uuid, const std::string& dst_uuid)> on_hang;
  /// Answers from stored results alone, as the copy engine's does. For one GPU, it says whether IPC within it is sound.
  transfer::RouteResolver stored_resolver = transfer::nothing_known;
  /// A copy hangs if it has started on the GPU and then made no progress for this long.
  Clock::duration hang_limit = std::chrono::seconds(5);
  /// Whether a third process is known to take turns with this one on its GPU.
  std::function<bool()> is_gpu_shared;
  /// Whether another endpoint that the same threads drive has copies under way.
  std::function<bool()> are_others_copying;
};

enum class Method {
  push,      ///< The sender copies into the receiver's buffer.
  pull,      ///< The receiver copies out of the sender's.
  ring,      ///< Through shared host memory.
  gpu_ring,  ///< The sender pushes chunks into a ring on the receiver's GPU.
};

struct MethodChoice {
  Method method;
  transfer::Route route;
};

/// The receiver asks it about each offer.
class MethodChooser {
 public:
  MethodChooser(ChannelOptions options, const Connection& connection);

  /// Returns nothing while the link is still being proven, which goes on in the background. A `no_route` error fails
  /// this message at both ends, and any other closes the channel. `is_receiver_busier` says that this end has
  /// many messages to handle, while the sender only waits for them.
  [[nodiscard]] std::optional<MethodChoice> choose(const BufferHandle& from, const BufferHandle& to,
                                                   const Operation& receive, std::size_t bytes,
                                                   bool is_receiver_busier);

  /// Whether a kernel should wait for this side's copies of a message through host memory. It should not if the other
  /// side's CPU makes that side's copies, or if it would take its GPU away from another process.
  [[nodiscard]] bool suits_standby(const Uuid& from, const Uuid& to, const Operation& own_end);

  /// The route that the options force on messages from this side, if any.
  [[nodiscard]] std::optional<transfer::Route> forced_route() const;

  void announce(const BufferHandle& from, const BufferHandle& to, const transfer::Route& route) const;

 private:
  /// The latest answer of a ChoiceCache, since asking that takes a fifth as long as a small message does.
  struct LastAnswer {
    Uuid src{};
    Uuid dst{};
    transfer::ChoiceCache::Validity validity;
    transfer::Route route;

    [[nodiscard]] bool holds_for(const Uuid& from, const Uuid& to) const {
      return src == from && dst == to && validity.holds();
    }
  };

  /// Null while the link is being proven.
  const transfer::Route* link_route(const Uuid& from, const Uuid& to);
  /// Whether both ends are on one GPU, which runs the work of only one process at a time.
  bool take_turns(const Uuid& from, const Uuid& to, const Operation& own_end);
  MethodChoice through_host(const BufferHandle& from, const BufferHandle& to, transfer::Route route);

  ChannelOptions options_;
  bool one_process_;
  bool listener_;
  std::optional<bool> is_under_mps_;  ///< It holds for a whole process.
  transfer::ChoiceCache choices_;
  transfer::ChoiceCache stored_choices_;
  LastAnswer last_link_;
  LastAnswer last_staged_;
};

/// Publishes each route and its reason once in the shared memory, so that control messages can name it by a number.
class SharedRouteReasons {
 public:
  explicit SharedRouteReasons(const Connection& connection) : mine_(connection.mine()), theirs_(connection.theirs()) {}

  [[nodiscard]] std::uint16_t write(const transfer::Route& route);
  [[nodiscard]] transfer::Route read(std::uint16_t index);

 private:
  SharedState& mine_;
  const SharedState& theirs_;
  std::map<std::pair<transfer::RouteKind, const char*>, std::uint32_t> written_;
  std::map<std::uint16_t, transfer::Route> read_;
};

}  // namespace gpupeer::channel
