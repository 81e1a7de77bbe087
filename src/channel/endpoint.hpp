// One process's end of the protocol that moves buffers between two processes. The sender offers a buffer, and the
// receiver accepts it and chooses the method. Channel adds ordering and waiting to this, and so does
// group::ProcessGroup.
//
// The sender's states, for each offer:
//
//   State    Event                              Action                                Next state
//   free     `offer` is called                  post `offer`                          offered
//   offered  `accept` arrives while it is held  keep that until it is released        offered
//   offered  `accept` with a buffer arrives     copy into that buffer (push)          moving
//   offered  `accept` without one arrives       copy chunks into the ring             moving
//   offered  `received` arrives (it was pulled) finish the send                       free
//   offered  `decline` or `no_route` arrives    fail the send, unless withdrawn       free
//   moving   the push has finished              post `pushed`, finish the send        free
//   moving   a chunk is in the ring             post `chunk`                          moving, or sent after the last
//   moving   both ends have a kernel waiting    copy all of it, post `streaming`      moving
//   moving   that copy has finished             post `streamed`                       sent
//   sent     `received` arrives                 finish the send, unless it is done    free
//
// The receiver's states, for each offer:
//
//   State      Event                              Action                                       Next state
//   none       `offer` arrives                    add it to `arrived_offers()`                 pending
//   pending    `accept` is called, and
//                the link is still being proven   nothing                                      pending
//                it is held, and would be pulled  nothing                                      pending
//                it is withdrawn, or too long     post `decline`                               none
//                no route is sound                post `no_route`, fail the receive            none
//                the method is pull               copy out of the sender's buffer              receiving
//                the method is push or ring       post `accept`, with the buffer for a push    receiving
//   receiving  `pushed` arrives                   finish the receive                           none
//   receiving  `chunk` arrives                    copy it out of the ring                      receiving
//   receiving  `streaming` arrives                have the kernel follow the sender's          receiving
//   receiving  `streamed` arrives                 copy it by the driver, if no kernel does     receiving
//   receiving  the pull or last chunk finishes    post `received`, finish the receive          none
//
// An offer is held until its send's `earlier_work` has finished. The two ends agree on a method meanwhile.
//
// If neither buffer can be shared, the receiver may accept into its GpuRing, whose chunks go through the same states as
// those of the ring in host memory. Whatever fails to be mapped goes through that one instead. Until an offer is
// accepted, its sender may withdraw it or replace its data; OfferState decides that race. `close` fails the operations
// in every state.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "channel/copies/copy_queue.hpp"
#include "channel/copies/ring.hpp"
#include "channel/method_chooser.hpp"
#include "channel/streaming_race.hpp"

namespace gpupeer::channel {

/// An operation on `bytes` at `address`. Without an engine, it is taken for host memory and CUDA is left alone. Throws
/// as `check_end` does.
[[nodiscard]] OperationRef make_operation(CUdeviceptr address, std::size_t bytes, transfer::Engine* engine);

enum class AcceptResult {
  taken,      ///< The operation is under way, or has failed because it is too small or has no sound route.
  withdrawn,  ///< The offer is gone, and the operation untouched.
  later,      ///< Ask again: the link is being proven, or the data is not ready.
};

/// When a send that goes through a ring is done. In either case its id stays taken until the peer has all of it.
enum class RingSendEnds { when_received, when_in_ring };

/// It keeps no order among messages, and is not thread-safe. It waits only to close, and for one-time set-up. After any
/// exception it must be closed.
class Endpoint {
 public:
  Endpoint(const Connection& connection, const EngineSource& engine, const ChannelOptions& options,
           RingSendEnds ring_send_ends = RingSendEnds::when_received);

  /// False if too many offers are open. The receiver can tell offers apart by a `tag` that is not 0. An offer that
  /// is held can be neither withdrawn nor replaced.
  [[nodiscard]] bool offer(const OperationRef& send, std::uint64_t tag = 0);
  /// False unless it is a send that the peer has yet to accept. Otherwise the operation is the caller's again.
  [[nodiscard]] bool withdraw(Operation& send);

  /// Whether the peer has yet to lock or accept a send that is not done.
  [[nodiscard]] bool is_unclaimed(const Operation& send) const;
  /// If the send is unclaimed and not held, finishes it, and puts `copy`, which holds its data in host memory, behind
  /// the offer.
  void replace(Operation& send, const OperationRef& copy);
  /// Keeps the sender from replacing the offer, or brings it up to date if it has. Must come before `accept` wherever
  /// senders use `replace` or `earlier_work`, and the offer must not have been withdrawn.
  void lock_offer(std::uint32_t offer_id);

  /// The ids of the peer's offers, oldest first. The caller removes each, at the latest when it has had it answered.
  [[nodiscard]] std::deque<std::uint32_t>& arrived_offers() { return arrived_offers_; }
  /// What the peer gave to `offer`.
  [[nodiscard]] std::uint64_t tag_of(std::uint32_t offer_id) const { return incoming_.at(offer_id).tag; }
  /// `receives_to_accept` counts those that the caller is about to accept, this one included.
  [[nodiscard]] AcceptResult accept(std::uint32_t offer_id, const OperationRef& receive,
                                    std::size_t receives_to_accept = 1);

  /// Handles the peer's control messages and finished copies. Returns whether there were any. Throws once the peer has
  /// closed, or a copy hangs.
  bool poll();
  /// Starts the copies that have become possible, together, and wakes the peer if anything was posted.
  void flush();

  /// Call it from a thread of the program's for each new operation. It makes the streams and loads the kernels that the
  /// background thread has done without, since that thread may be the only one that ever starts a copy.
  void set_up_for(const Operation& operation) {
    if (operation.context != nullptr && operation.context != known_context_) make_state_in(operation.context);
    catch_up();
  }
  /// Does the set-up and the unmapping that have been put off, if this is a safe moment.
  void catch_up() {
    if (has_put_off_set_up() || mappings_.has_closes_waiting()) catch_up_unless_copying();
  }
  [[nodiscard]] bool has_put_off_set_up() const {
    return outward_.has_put_off_set_up() || inward_.has_put_off_set_up();
  }

  /// Whether progress can come from the GPU, which sends no notification.
  [[nodiscard]] bool copying() const { return outward_.busy() || inward_.busy(); }
  [[nodiscard]] bool has_held_offers() const { return !held_.empty() || !early_accepts_.empty(); }
  /// Opens the offers whose earlier work has finished, but starts no copy. Returns whether there were any.
  bool release_held_offers();

  /// Whether any operation is under way.
  [[nodiscard]] bool busy() const { return open_offers() != 0 || receives_ != 0; }

  /// Tells the peer to unmap the allocations that this process has freed.
  void report_freed_exports();
  void unmap_all() { mappings_.forget_all(); }
  void unmap_all_and_wait() { mappings_.forget_all_and_wait(); }

  /// Waits until neither process can touch a buffer any more, then fails every operation under way with `error`.
  /// It stops waiting for copies that hang, and fails the operations whose buffers they may touch with `buffer_lost`.
  void close(const std::exception_ptr& error) noexcept;

  /// Whether `close` has left copies on this process's GPU. Then neither the endpoint nor its connection may ever be
  /// destroyed: the copies use their memory, and releasing it would wait for them.
  [[nodiscard]] bool has_hung_copies() const { return connection_.mine().closed.load() != 0 && copying(); }

 private:
  /// What the peer wants to send.
  struct Offer {
    std::size_t bytes = 0;
    BufferHandle memory;
    std::uint64_t tag = 0;
    std::uint16_t forced_route = 0;  ///< Names one of the peer's routes, if it demands that the message be staged.
    bool offers_streaming = false;
    OfferState state = OfferState::open;  ///< As `lock_offer` has left it.
  };

  [[nodiscard]] static std::exception_ptr too_long(std::size_t bytes, std::size_t room);
  [[nodiscard]] std::size_t open_offers() const { return offer_ids - free_offer_ids_.size(); }
  void make_state_in(CUcontext context);
  void catch_up_unless_copying();
  void post(const ControlMessage& message);
  BufferHandle share(const Operation& operation, CUipcMemHandle& ipc_handle);
  void handle(const ControlMessage& message);
  void handle_answer(const ControlMessage& message);
  [[nodiscard]] const driver::StreamMark& earlier_work_of(std::uint32_t offer_id) const;
  [[nodiscard]] bool is_early(const ControlMessage& accept) const;
  void handle_early_accepts();
  void handle_pushed(const ControlMessage& message);
  void handle_data(const ControlMessage& message);
  void follow_streaming(const OperationRef& receive, const ControlMessage& message);
  bool start_ipc_copy(CopyQueue& queue, const OperationRef& operation, const BufferHandle& remote);
  MappingCache::Ref map(Operation& operation, const BufferHandle& remote, const CUipcMemHandle& ipc_handle,
                        std::size_t bytes);
  void add_ipc_copy(CopyQueue& queue, QueuedCopy&& entry);
  void note_end_of_ipc_copy() const;
  bool expect_uploads(const Offer& offer, const OperationRef& receive, const BufferHandle& memory, bool is_alone);
  void post_accept(const OperationRef& receive, Method method, const BufferHandle& memory, bool can_stream);
  void note_streaming_outcome(const ControlMessage& received);
  bool start_streaming(const OperationRef& send);
  void fill_ring();
  void fill_gpu_ring();
  void drain_own_copies() noexcept;
  void report_hang() const noexcept;
  [[nodiscard]] bool wait_for_peers_copies() const noexcept;
  bool collect_outward_copies();
  void post_pushed(std::span<const QueuedCopy> finished);
  void on_outward_copy_finished(const QueuedCopy& entry);
  bool collect_inward_copies();
  void on_inward_copy_finished(const QueuedCopy& entry);
  void finish_receive(std::uint32_t offer_id, std::exception_ptr error = nullptr);
  void finish_send(std::uint32_t offer_id, std::exception_ptr error = nullptr);

  const Connection& connection_;
  EngineSource engine_;
  CUcontext known_context_ = nullptr;  ///< The engine has its state there.
  decltype(ChannelOptions::on_hang) on_hang_;
  decltype(ChannelOptions::are_others_copying) are_others_copying_;
  RingSendEnds ring_send_ends_;
  MethodChooser methods_;
  SharedRouteReasons routes_;
  ExportCache exports_;
  MappingCache mappings_;
  Ring ring_out_;
  Ring ring_in_;
  GpuRing gpu_ring_in_;
  RingSpace ring_space_;
  RingSpace gpu_ring_space_;
  CopyQueue outward_;
  CopyQueue inward_;

  std::vector<std::uint32_t> free_offer_ids_;
  struct Sending {
    OperationRef operation;  ///< Null for an offer that was withdrawn, or a send that has ended in the ring.
    enum class Phase { free, offered, moving, sent } phase = Phase::free;
    std::size_t raced_bytes = 0;  ///< Its size, if it suits streaming and so counts in the StreamingRace.
    bool offers_streaming = false;
    bool is_streaming_agreed = false;  ///< Cleared once the first copy has been tried.
    std::uint64_t accepted_at = 0;     ///< A `timestamp`, which is taken only if the receiver could stream it.
  };
  std::array<Sending, offer_ids> sending_;
  std::array<OperationRef, offer_ids> receiving_;
  std::size_t receives_ = 0;  ///< How many of those are set.
  std::array<Offer, offer_ids> incoming_;
  std::deque<std::uint32_t> arrived_offers_;
  std::vector<std::uint32_t> held_;            ///< The ids of this side's held offers, oldest first.
  std::vector<ControlMessage> early_accepts_;  ///< Those that came while their offers were held.
  std::deque<OperationRef> awaiting_ring_;
  struct AwaitingGpuRing {
    OperationRef send;
    MappingCache::Ref mapping;
    CUdeviceptr ring;
  };
  std::deque<AwaitingGpuRing> awaiting_gpu_ring_;
  /// Whether the last message went through the ring in host memory, and suited a StandbyKernel.
  bool expects_downloads_ = false;
  StreamingRace streaming_race_;
  bool must_notify_peer_ = false;
};

}  // namespace gpupeer::channel
