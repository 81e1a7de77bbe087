#include "mpi/messages/send.hpp"

#include <array>
#include <optional>

#include "base/recycling.hpp"
#include "mpi/datatypes/packed_type.hpp"
#include "mpi/loading/library.hpp"
#include "mpi/memory/earlier_work.hpp"
#include "mpi/memory/runs.hpp"
#include "mpi/messages/layer_lock.hpp"
#include "mpi/messages/startup.hpp"

namespace gpupeer::mpi {
namespace {

/// Up to this size, a standard send completes even if no receive has been posted, as it does in most MPIs.
constexpr std::size_t eager_limit = 64 * base::kib;

/// Sends a message of no bytes to a peer, together with the record of what it stands for.
void post_recorded(int peer, const MarkerRecord& record, Mode mode, const MessageArguments& transfer,
                   MPI_Request* request) {
  MarkerLog& markers = host_ranks()->markers;
  markers.record(peer, record);
  const int result = post_real_send(mode, transfer, request);
  if (result != MPI_SUCCESS) markers.retract(peer, record);
  throw_if_reported(result);
}

/// One ordinary message of the real MPI.
class OrdinarySend final : public Pending {
 public:
  /// `copy` holds the elements, packed, unless there are none.
  OrdinarySend(const char* call, CommunicatorRef comm, Mode mode, MessageArguments transfer, const Elements& elements,
               HostMemory copy)
      : Pending(call, std::move(comm)), copy_(std::move(copy)) {
    const int peer = host_ranks() ? comm_->peer_of(transfer.rank) : Communicator::elsewhere;
    if (copy_) {
      const PackedType packed(transfer.type, elements.layout());
      transfer.buffer = copy_.get();
      transfer.type = packed.get();
      throw_if_reported(post_real_send(mode, transfer, &real_));
    } else if (peer != Communicator::elsewhere) {
      recorded_ = true;
      post_recorded(peer, {comm_->envelope(transfer.tag)}, mode, transfer, &real_);
    } else {
      throw_if_reported(post_real_send(mode, transfer, &real_));
    }
  }

  /// The receiver may have read the record, so the cancellation fails, as MPI allows.
  int cancel() override { return recorded_ ? MPI_SUCCESS : Pending::cancel(); }

 private:
  bool advance() override { return real_request_done(); }

  HostMemory copy_;
  bool recorded_ = false;
};

/// A marker goes through the real MPI, and the data waits to be claimed.
class MarkedSend final : public Pending, public base::Recycled<MarkedSend> {
 public:
  /// The operation is on offer already.
  MarkedSend(const char* call, CommunicatorRef comm, Mode mode, const MessageArguments& transfer, int peer,
             OperationRef operation)
      : Pending(call, std::move(comm)), peer_(peer), operation_(std::move(operation)) {
    const std::size_t bytes = operation_->capacity;
    // A synchronous marker tells when a receive has matched, so only data that somebody has room for is ever buffered.
    // The marker of a send that has failed already only makes the receive fail too, so nobody waits for it.
    const bool awaits_match = (mode == Mode::synchronous || bytes > eager_limit) && !operation_->done;
    const Mode marker_mode = awaits_match ? Mode::synchronous : Mode::standard;
    post_recorded(peer, {comm_->envelope(transfer.tag), MarkerRecord::Kind::marker, *operation_->offer_id, bytes},
                  marker_mode, {nullptr, 0, MPI_BYTE, transfer.rank, transfer.tag, transfer.comm}, &real_);
    // The default stream is asked while the marker is on its way.
    if (!operation_->earlier_work.is_better_asked_later()) host_ranks()->group->release_held_offers(peer);
  }

  void on_wait_started() override {
    if (!unclaimed_since_ && real_request_done() && is_data_ready()) unclaimed_since_ = base::Clock::now();
  }
  int cancel() override { return MPI_SUCCESS; }

 private:
  [[nodiscard]] bool is_data_ready() const { return operation_->earlier_work.is_known_to_be_passed(); }

  bool advance() override {
    if (!real_request_done()) return false;
    if (!operation_->done.load(std::memory_order_acquire) && !stays_in_place_ && is_data_ready()) buffer_if_unclaimed();
    if (!operation_->done.load(std::memory_order_acquire)) return false;
    if (operation_->error) std::rethrow_exception(operation_->error);
    return true;
  }

  /// The receiver may be held up in a call that waits for this rank, so an unclaimed message is copied to host memory,
  /// and the send completes. That happens after about as long as the copy takes, so at most half the time is wasted.
  void buffer_if_unclaimed() {
    using namespace std::chrono_literals;
    constexpr std::size_t bytes_per_microsecond = 8000;
    const std::size_t bytes = operation_->capacity;
    on_wait_started();
    if (base::Clock::now() - *unclaimed_since_ < 250us + std::chrono::microseconds(bytes / bytes_per_microsecond))
      return;
    group::ProcessGroup& group = *host_ranks()->group;
    // The address of a buffer that was freed too early may be anything by now. Its copy fails once it is claimed.
    stays_in_place_ = !group.is_unclaimed(peer_, *operation_) || transfer::was_freed(operation_->region);
    if (stays_in_place_) return;
    const HostMemory memory = pinned_memory(bytes, operation_->address);
    Elements(driver::to_pointer(operation_->address), static_cast<MPI_Count>(bytes), MPI_BYTE).gather(memory.get());
    group.replace(peer_, *operation_, make_host_run(memory, bytes));
  }

  int peer_;
  OperationRef operation_;
  std::optional<base::Clock::time_point> unclaimed_since_;
  bool stays_in_place_ = false;
};

bool is_valid_tag(int tag) {
  static const int largest = [] {
    const int* value = nullptr;
    int found = 0;
    PMPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&value), &found);
    return found != 0 ? *value : 32767;
  }();
  return tag >= 0 && tag <= largest;
}

/// The data as one run of GPU memory; null if there is no room for that. It waits for the default stream's earlier
/// work, unless the caller's own buffer goes to another rank: the offer is then held until that work has finished.
OperationRef as_one_run(const Elements& elements, bool snapshot, bool is_for_this_rank) {
  OperationRef run = snapshot ? nullptr : own_run_of(elements, elements.bytes());
  if (run && !is_for_this_rank) {
    run->earlier_work = mark_earlier_work(elements);
    return run;
  }
  wait_for_earlier_work(context_of(elements));
  if (run) return run;
  run = library().borrow_gpu_buffer(elements.bytes(), elements.gpu_address());
  if (run) elements.gather(run->storage.get());
  return run;
}

/// Null if the real MPI must carry the data, from a copy in host memory.
PendingRef start_marked(const char* call, Mode mode, const MessageArguments& transfer, const Elements& elements,
                        SendOptions options) {
  HostRanks* const host = host_ranks();
  if (host == nullptr) return nullptr;
  int peer = Communicator::elsewhere;
  {
    const LayerLock lock;
    host->note_gpu(elements.gpu_address());
    peer = communicator(transfer.comm)->peer_of(transfer.rank);
  }
  // A buffered send is accounted for in the buffer that the application has attached.
  if (peer == Communicator::elsewhere || mode == Mode::buffered || !is_valid_tag(transfer.tag)) return nullptr;
  OperationRef operation;
  try {
    if (follows_a_reset(elements)) return nullptr;
    operation = as_one_run(elements, options.snapshot, peer == host->me);
  } catch (const driver::CudaError&) {
    // The GPU has failed, most likely in one of the program's kernels. The receiver must hear of it, or it would wait.
    if (peer == host->me) throw;
    host->group->fail(peer, std::current_exception());
    operation = make_host_run(HostMemory(), 0);
  }
  const LayerLock lock;
  if (!operation) return nullptr;
  operation->is_blocking = options.is_blocking;
  if (!host->markers.can_record(peer) || !host->group->offer(peer, operation)) return nullptr;
  return std::make_unique<MarkedSend>(call, communicator(transfer.comm), mode, transfer, peer, std::move(operation));
}

}  // namespace

int post_real_send(Mode mode, const MessageArguments& transfer, MPI_Request* request) {
  static constexpr std::array posts{GPUPEER_WIDE(Isend), GPUPEER_WIDE(Issend), GPUPEER_WIDE(Ibsend),
                                    GPUPEER_WIDE(Irsend)};
  return posts.at(static_cast<std::size_t>(mode))(transfer.buffer, transfer.count, transfer.type, transfer.rank,
                                                  transfer.tag, transfer.comm, request);
}

PendingRef start_send(const char* call, Mode mode, const MessageArguments& transfer, const Elements& elements,
                      SendOptions options) {
  const std::uintptr_t gpu_address = elements.gpu_address();
  if (gpu_address != 0) {
    if (PendingRef marked = start_marked(call, mode, transfer, elements, options)) return marked;
    wait_for_earlier_work(context_of(elements));
  }
  HostMemory copy;
  if (elements.bytes() != 0) {
    copy = gpu_address != 0 ? pinned_memory(elements.bytes(), gpu_address) : pageable_memory(elements.bytes());
    elements.gather(copy.get());
  }
  const LayerLock lock;
  return std::make_unique<OrdinarySend>(call, communicator(transfer.comm), mode, transfer, elements, std::move(copy));
}

}  // namespace gpupeer::mpi
