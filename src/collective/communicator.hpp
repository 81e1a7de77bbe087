// One rank of a group that runs collectives. include/gpupeer/collective.h has the contract.
#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "collective/copy_engines.hpp"
#include "collective/launcher.hpp"
#include "collective/mailboxes.hpp"
#include "collective/roster.hpp"
#include "driver/streams.hpp"

namespace gpupeer::collective {

struct Options {
  channel::ChannelOptions links;  ///< Chooses the routes. Its hang detection is not used.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);  ///< The longest wait for another rank.
  Tuning tuning;
  /// Orders a graph's replays against the group's other calls and replays, at the cost of an event for each call.
  bool orders_replays = false;
  bool has_own_thread = false;  ///< No thread makes the calls of two ranks, even if they are in one process.
  /// Called by the sending rank, with the UUIDs of both GPUs, for a direct link that corrupted the data of the group's
  /// test of itself. Its errors are ignored.
  std::function<void(const std::string& src_uuid, const std::string& dst_uuid)> on_corruption;
};

/// A rank's name for its group, and its place there.
struct Identity {
  std::string name;
  int rank = 0;
  int size = 0;
};

/// Thread-safe, except that only one thread may use the roster's exchanges. Errors are base::Error.
class Communicator {
 public:
  /// Meets the other ranks and sets up the memory, in the current context. `join` in join.hpp also tests the result.
  Communicator(const Identity& identity, transfer::Engine& engine, const Options& options);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  /// Waits as `wait` does.
  ~Communicator();

  /// Queues a call, which the caller has checked, after all earlier ones. Throws if any rank has stopped.
  void run(const Call& call, CUstream stream);

  /// Puts other work in line with the calls. `enter` makes a stream wait for all earlier calls, and `leave` makes later
  /// calls wait for what is on the stream.
  void enter(CUstream stream);
  void leave(CUstream stream);

  /// Waits for the calls, but for replays only if it orders them. Returns false if the deadline passes first.
  [[nodiscard]] bool wait(const base::Deadline& deadline);
  /// Makes this rank's kernels give up, and with them those of the others.
  void abort();
  [[nodiscard]] bool is_aborted() const { return aborted_; }

  /// Sets the time limits of later calls. See `Arguments::hold_ns`.
  void set_limits(std::chrono::milliseconds timeout, std::chrono::milliseconds hold = {});
  /// Whether some ranks are in one process and on one GPU. The driver may give their streams the same hardware queue.
  [[nodiscard]] bool may_ranks_share_a_queue() const;
  /// Whether the group could use copy engines. Ranks that share a thread or a context cannot, because one rank's many
  /// copies may hold up the next rank's, for which they wait.
  [[nodiscard]] bool can_use_copy_engines() const;
  /// Copy engines carry the calls with parts of at least this size. All ranks must set the same.
  void use_copy_engines_from(std::optional<std::size_t> part_bytes);
  [[nodiscard]] std::optional<std::size_t> copy_engines_from() const { return copy_engines_from_; }

  /// Sets `Tuning::shard_for_root_from`. All ranks must set the same.
  void shard_for_root_from(std::size_t bytes);

  [[nodiscard]] Roster& roster() { return roster_; }
  [[nodiscard]] const Mailboxes& mailboxes() const { return resources_->mailboxes; }
  [[nodiscard]] const Tuning& tuning() const { return tuning_; }
  [[nodiscard]] const std::vector<std::string>& gpus() const { return gpus_; }
  [[nodiscard]] CUcontext context() const { return context_; }

 private:
  /// What must be released with the context current.
  struct Resources {
    Launcher launcher;
    Mailboxes mailboxes;
    std::optional<CopyEngines> copy_engines;
    driver::Event last_call = driver::make_event();
    driver::Event last_captured_call = driver::make_event();
  };

  void introduce();
  void order_after_last_call(CUstream stream, std::optional<std::uint64_t> capture) const;
  void note_last_call(CUstream stream, std::optional<std::uint64_t> capture);

  CUcontext context_;
  Tuning tuning_;
  bool orders_replays_;
  bool has_own_thread_;
  Roster roster_;
  std::vector<std::string> gpus_;
  std::unique_ptr<Resources> resources_;

  std::atomic<bool> aborted_ = false;
  std::mutex mutex_;
  Arguments common_{};
  std::optional<std::size_t> copy_engines_from_;
  std::uint64_t calls_ = 0;
  std::optional<std::uint64_t> last_capture_;
};

}  // namespace gpupeer::collective
