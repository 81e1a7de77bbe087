#include "group/process_group.hpp"

#include <algorithm>
#include <cstdio>
#include <map>
#include <mutex>
#include <optional>

#include "channel/progress_thread.hpp"
#include "driver/context.hpp"
#include "driver/cuda.hpp"
#include "driver/streams.hpp"
#include "group/peer_state.hpp"
#include "group/shared_memory.hpp"
#include "transfer/region.hpp"

namespace gpupeer::group {
namespace {

std::optional<CUdevice> device_in_use(std::uintptr_t gpu_address) {
  if (gpu_address != 0) return transfer::find_region(gpu_address).device;
  CUdevice device = 0;
  if (driver::has_cuda_started() && driver::cuda().ctx_get_device.attempt(&device) == CUDA_SUCCESS) return device;
  return std::nullopt;
}

bool has_context(CUdevice device) {
  unsigned flags = 0;
  int active = 0;
  driver::cuda().device_primary_ctx_get_state(device, &flags, &active);
  return active != 0;
}

class SharedMemoryGroup final : public ProcessGroup {
 public:
  SharedMemoryGroup(const Membership& membership, channel::EngineSource engine,
                    std::function<const channel::ChannelOptions&()> options)
      : memory_(membership),
        engine_(std::move(engine)),
        options_(std::move(options)),
        peers_(membership.processes.size()) {}

  [[nodiscard]] Invitation invitation() const override { return memory_.invitation(); }
  [[nodiscard]] std::byte* user_memory() const override { return memory_.user_memory(); }
  [[nodiscard]] bool busy() const override { return busy_.load(std::memory_order_relaxed); }

  bool offer(int peer, const OperationRef& send) override {
    const std::lock_guard lock(mutex_);
    if (peer != memory_.me()) return use_peer(peer, *send).offer(send);
    send->offer_id = next_own_id_++;
    own_offers_[*send->offer_id] = send;
    return true;
  }

  void release_held_offers(int peer) override {
    const std::lock_guard lock(mutex_);
    try {
      if (peer != memory_.me()) peers_.at(peer)->endpoint().release_held_offers();
    } catch (const driver::CudaError&) {  // NOLINT(bugprone-empty-catch)
      // `progress` asks again, and fails the messages.
    }
  }

  bool is_unclaimed(int peer, const channel::Operation& send) override {
    const std::lock_guard lock(mutex_);
    return !send.done && (peer == memory_.me() || peers_.at(peer)->endpoint().is_unclaimed(send));
  }

  void replace(int peer, channel::Operation& send, const OperationRef& copy) override {
    const std::lock_guard lock(mutex_);
    if (send.done) return;
    if (peer == memory_.me()) {
      std::exchange(own_offers_.at(*send.offer_id), copy)->finish();
    } else {
      peers_.at(peer)->endpoint().replace(send, copy);
    }
  }

  void claim(int peer, std::uint32_t offer_id, const OperationRef& receive) override {
    const std::lock_guard lock(mutex_);
    use_peer(peer, *receive).claim(offer_id, receive);
  }

  OperationRef claim_own(std::uint32_t offer_id) override {
    const std::lock_guard lock(mutex_);
    return std::move(own_offers_.extract(offer_id).mapped());
  }

  void fail(int peer, const std::exception_ptr& error) override {
    const std::lock_guard lock(mutex_);
    use_peer(peer, {}).fail(error);
  }

  void start(std::shared_ptr<Schedule> schedule) override {
    const std::lock_guard lock(mutex_);
    for (const Round& round : schedule->rounds) {
      for (const auto& [peer, send] : round.sends) use_peer(peer, *send);
      for (const auto& [peer, receive] : round.receives) use_peer(peer, *receive);
    }
    ensure_progress();
    schedules_.emplace_back(std::move(schedule));
  }

  bool progress() noexcept override {
    if (!busy()) return false;
    activity_.note_call();
    return progress_all_peers();
  }

  void catch_up() override {
    if (!activity_.take_need_to_catch_up()) return;
    const std::lock_guard lock(mutex_);
    for (PeerState* const peer : used_peers_) {
      if (peer->has_failed()) continue;
      peer->endpoint().catch_up();
      if (peer->endpoint().has_put_off_set_up()) activity_.may_need_catch_up = true;
    }
  }

  bool publish_gpu(std::uintptr_t gpu_address) override {
    GroupMemory::Member& me = memory_.member(memory_.me());
    if (me.has_published_gpu.load(std::memory_order_relaxed)) return false;
    if (const auto device = device_in_use(gpu_address)) {
      me.gpu = driver::Uuid::of(*device);
      is_under_mps_ = driver::is_under_mps(*device);
    }
    me.has_published_gpu = true;
    return true;
  }

  [[nodiscard]] int members_taking_turns() const override {
    const GroupMemory::Member& me = memory_.member(memory_.me());
    if (!me.has_published_gpu || is_under_mps_) return 1;
    int count = 0;
    for (int peer = 0; peer < memory_.size(); ++peer) {
      const GroupMemory::Member& member = memory_.member(peer);
      if (member.has_published_gpu && member.gpu == me.gpu) ++count;
    }
    return count;
  }

  void warn_of_shared_gpus() override {
    if (memory_.member(memory_.me()).gpu == driver::Uuid{}) return;  // Counting the GPUs would start CUDA.
    std::map<std::string, int> users;
    int undecided = 0;
    for (int peer = 0; peer < memory_.size(); ++peer) {
      const GroupMemory::Member& member = memory_.member(peer);
      if (!member.has_published_gpu) {
        ++undecided;
      } else if (member.gpu != driver::Uuid{}) {
        ++users[member.gpu.text()];
      }
    }
    const auto fullest = std::ranges::max_element(users, {}, [](const auto& entry) { return entry.second; });
    if (fullest == users.end() || fullest->second < 2) return;
    int unused = 0;
    for (CUdevice device = 0; device < driver::device_count(); ++device) {
      if (!users.contains(driver::device_uuid(device)) && !has_context(device)) ++unused;
    }
    if (unused <= undecided || !memory_.take_warning()) return;
    const std::string text = fmt::format(
        "gpupeer: {} ranks share {} while {} GPU{} of their host {} no rank. To give each its own, put "
        "`gpupeer run --` between the launcher and the program.\n",
        fullest->second, fullest->first, unused, unused == 1 ? "" : "s", unused == 1 ? "has" : "have");
    std::fputs(text.c_str(), stderr);
  }

  void stop() override {
    progress_thread_.reset();
    const std::lock_guard lock(mutex_);
    for (PeerState* const peer : used_peers_) peer->endpoint().unmap_all_and_wait();
  }

 private:
  /// Connects to the peer if this is the first message, and makes sure that progress will be made.
  PeerState& use_peer(int index, const channel::Operation& operation) {
    std::unique_ptr<PeerState>& peer = peers_.at(index);
    if (!peer) {
      channel::ChannelOptions options = options_();
      options.is_gpu_shared = [this] { return members_taking_turns() > 1; };
      options.are_others_copying = [this] {
        return std::ranges::any_of(used_peers_, [](PeerState* each) { return each->endpoint().copying(); });
      };
      peer = std::make_unique<PeerState>(memory_.connection_to(index), memory_.rank_of(index), engine_, options);
      used_peers_.push_back(peer.get());
    }
    uses_gpu_ = uses_gpu_ || operation.context != nullptr;
    if (!peer->has_failed()) peer->endpoint().set_up_for(operation);
    ensure_progress();
    return *peer;
  }

  void ensure_progress() {
    channel::Notifier& notifier = memory_.member(memory_.me()).notifier;
    if (!progress_thread_)
      progress_thread_.emplace(
          notifier, activity_, [this] { return progress_all_peers(); }, [this] { unmap_failed_peers(); });
    activity_.note_call();
    if (!busy()) {
      busy_ = true;
      notifier.notify();
    }
  }

  bool progress_all_peers() noexcept {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) {
      std::this_thread::yield();
      return true;
    }
    std::optional<driver::RelaxedCapture> relaxed;
    if (uses_gpu_) relaxed.emplace();
    const auto now = base::Clock::now();
    const bool check_liveness = now - liveness_checked_ >= channel::liveness_interval;
    if (check_liveness) liveness_checked_ = now;
    bool any = false;
    bool polling = false;
    for (ScheduleRunner& schedule : schedules_) {
      any = schedule.progress(peers_) || any;
      polling = polling || schedule.needs_polling();
    }
    std::erase_if(schedules_, [](const ScheduleRunner& schedule) { return schedule.done(); });
    bool busy = !schedules_.empty();
    for (PeerState* const peer : used_peers_) {
      any = peer->progress(check_liveness) || any;
      polling = polling || peer->needs_polling();
      busy = busy || peer->busy();
    }
    activity_.polling.store(polling, std::memory_order_relaxed);
    busy_.store(busy || polling, std::memory_order_relaxed);
    return any;
  }

  /// Any other peer says when it has freed memory. Its mappings are kept until then, because unmapping holds up the
  /// program's CUDA calls until all of its work on the GPU has finished.
  void unmap_failed_peers() {
    const std::lock_guard lock(mutex_);
    for (PeerState* const peer : used_peers_) {
      if (peer->has_failed()) peer->endpoint().unmap_all();
    }
  }

  GroupMemory memory_;
  channel::EngineSource engine_;
  std::function<const channel::ChannelOptions&()> options_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<PeerState>> peers_;  ///< By member. Each is null until its first message.
  std::vector<PeerState*> used_peers_;
  std::vector<ScheduleRunner> schedules_;
  std::map<std::uint32_t, OperationRef> own_offers_;
  std::uint32_t next_own_id_ = 0;
  bool uses_gpu_ = false;
  bool is_under_mps_ = false;  ///< Set before this member publishes its GPU.
  base::Clock::time_point liveness_checked_;
  std::atomic<bool> busy_ = false;
  channel::ProgressThread::Activity activity_;
  std::optional<channel::ProgressThread> progress_thread_;
};

}  // namespace

std::unique_ptr<ProcessGroup> join(const Membership& membership, channel::EngineSource engine,
                                   std::function<const channel::ChannelOptions&()> options) {
  return std::make_unique<SharedMemoryGroup>(membership, std::move(engine), std::move(options));
}

}  // namespace gpupeer::group
