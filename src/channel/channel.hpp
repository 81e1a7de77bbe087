// Ordered messages between two processes: the nth send meets the nth receive. include/gpupeer/channel.h states the
// contract, and endpoint.hpp the protocol.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "channel/endpoint.hpp"
#include "channel/progress_thread.hpp"
#include "channel/shared/fork.hpp"

namespace gpupeer::channel {

/// Thread-safe. A thread that waits makes progress itself, and a ProgressThread does so when none has for a while.
///
/// In a forked child, closing or destroying it has no effect on either process, and all else throws a `closed` error.
class Channel {
 public:
  Channel(Connection connection, transfer::Engine& engine, const ChannelOptions& options);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  /// Without a stream, the buffer is taken to be ready. `is_blocking` says that the caller waits at once.
  [[nodiscard]] OperationRef start_send(CUdeviceptr address, std::size_t bytes, std::optional<CUstream> stream,
                                        bool is_blocking = false);
  [[nodiscard]] OperationRef start_receive(CUdeviceptr address, std::size_t capacity, std::optional<CUstream> stream,
                                           bool is_blocking = false);

  /// Waits, and returns whether the operation is done by the deadline.
  [[nodiscard]] bool wait(const Operation& operation, Clock::time_point deadline);

  /// Makes sure that the operation is done on return. One that has not met its counterpart fails with a timeout. One
  /// that has is given a little longer, and then the channel is closed.
  void give_up(Operation& operation);

  /// Fails all operations, now and later, and lets go of every CUDA resource that no hung copy holds up. For one thread
  /// at a time.
  void close();

  /// Throws a `closed` error in a forked child.
  void require_owner() const;

 private:
  OperationRef start(std::deque<OperationRef>& queue, CUdeviceptr address, std::size_t bytes,
                     std::optional<CUstream> stream, bool is_blocking);
  template <class Action>
  bool advance(Action action) noexcept;
  bool progress() noexcept;
  bool match();
  bool offer_ready();
  void catch_up();
  void check_peer();
  void wake_other_threads() const;
  void fail(const std::exception_ptr& error) noexcept;
  [[nodiscard]] Notifier& notifier() const { return connection_->my_notifier(); }

  transfer::Engine& engine_;
  std::mutex mutex_;
  OwningProcess owner_;
  std::shared_ptr<Connection> connection_;  ///< Shared with the endpoint, which may outlive the channel.
  std::shared_ptr<Endpoint> endpoint_;      ///< Null once closed.
  std::deque<OperationRef> sends_;          ///< Not yet offered.
  std::deque<OperationRef> receives_;
  std::exception_ptr failure_;
  Clock::time_point peer_checked_;

  ProgressThread::Activity activity_;
  std::unique_ptr<ProgressThread> progress_thread_;  ///< Null once closed.
};

}  // namespace gpupeer::channel
