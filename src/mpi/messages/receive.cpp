#include "mpi/messages/receive.hpp"

#include <algorithm>
#include <array>

#include "mpi/datatypes/packed_type.hpp"
#include "mpi/loading/library.hpp"
#include "mpi/memory/runs.hpp"
#include "mpi/messages/layer_lock.hpp"
#include "mpi/messages/requests.hpp"
#include "mpi/messages/startup.hpp"

namespace gpupeer::mpi {
namespace {

/// Needs the LayerLock. It is never destroyed, since a program may receive messages while it exits.
FallbackBuffers& fallback_buffers() {
  static auto* const buffers = new FallbackBuffers;
  return *buffers;
}

/// MPICH 4.0 gives the errors that a test finds to the world's handler, where a blocking call owes them to `comm`'s.
bool test_would_call_wrong_handler([[maybe_unused]] MPI_Comm comm) {
#ifdef MPICH_VERSION
  if (comm == MPI_COMM_WORLD || host_ranks() == nullptr) return false;
  std::array<MPI_Errhandler, 2> handlers{};
  PMPI_Comm_get_errhandler(comm, &handlers.front());
  PMPI_Comm_get_errhandler(MPI_COMM_WORLD, &handlers.back());
  const bool differ = handlers.front() != handlers.back();
  for (MPI_Errhandler& handler : handlers) PMPI_Errhandler_free(&handler);
  return differ;
#else
  return false;
#endif
}

}  // namespace

MPI_Count bytes_of(const MPI_Status& status) {
  int few = 0;  // This question is the quicker one.
  if (PMPI_Get_count(&status, MPI_BYTE, &few) == MPI_SUCCESS && few != MPI_UNDEFINED) return few;
  MPI_Count bytes = 0;
  PMPI_Get_elements_x(&status, MPI_BYTE, &bytes);
  return bytes;
}

Receive::Receive(const char* call, CommunicatorRef comm, const MessageArguments& transfer, Elements elements)
    : Pending(call, std::move(comm)), transfer_(transfer), elements_(std::move(elements)) {
  if (elements_.gpu_address() != 0 && host_ranks()) host_ranks()->note_gpu(elements_.gpu_address());
}

Receive::~Receive() { delist(); }

void Receive::enlist() {
  listed_ = comm_->may_get_markers_from(transfer_.rank);
  if (!listed_) return;
  older_ = std::exchange(newest, this);
  (older_ != nullptr ? older_->newer_ : oldest) = this;
}

void Receive::delist() {
  if (!std::exchange(listed_, false)) return;
  (older_ != nullptr ? older_->newer_ : oldest) = newer_;
  (newer_ != nullptr ? newer_->older_ : newest) = older_;
}

template <class Call>
int Receive::call_with_host_buffer(Call call) {
  if (elements_.gpu_address() == 0) return call(transfer_.buffer, transfer_.type);
  // From this host, it is nearly always a marker that comes, and the host buffer stays untouched.
  host_buffer_ = comm_->may_get_markers_from(transfer_.rank)
                     ? fallback_buffers().take(elements_.bytes())
                     : pinned_memory(elements_.bytes(), elements_.gpu_address());
  return call(host_buffer_.get(), PackedType(transfer_.type, elements_.layout()).get());
}

void Receive::post() {
  earlier_work_ = mark_earlier_work(elements_);
  post_real();
}

void Receive::post_real() {
  throw_if_reported(call_with_host_buffer([&](void* buffer, MPI_Datatype type) {
    return GPUPEER_WIDE(Irecv)(buffer, transfer_.count, type, transfer_.rank, transfer_.tag, transfer_.comm, &real_);
  }));
  enlist();
}

void Receive::post_and_block() {
  error_ = call_with_host_buffer([&](void* buffer, MPI_Datatype type) {
    return GPUPEER_WIDE(Recv)(buffer, transfer_.count, type, transfer_.rank, transfer_.tag, transfer_.comm, &status_);
  });
  enlist();
}

void Receive::adopt_empty_message(const MPI_Status& status) {
  status_ = status;
  enlist();
}

/// Asks once while the message is awaited, so that it need not wait for the answer when it comes.
void Receive::ask_default_stream_early() {
  try {
    if (!std::exchange(has_asked_early_, true)) static_cast<void>(earlier_work_.is_passed());
  } catch (const driver::CudaError&) {  // NOLINT(bugprone-empty-catch)
    // The receive must not end while the real one is posted. It asks again once that has completed.
  }
}

void Receive::post_for_blocking_call() {
  is_blocking_ = true;
  if (has_earlier_work(context_of(elements_))) earlier_work_ = mark_earlier_work(elements_);
  if (may_block_in_mpi()) {
    post_and_block();
  } else if (test_would_call_wrong_handler(transfer_.comm)) {
    probing_ = true;
  } else {
    post_real();
  }
}

/// A message that will be truncated is left to the real blocking call.
void Receive::post_once_probed() {
  int found = 0;
  throw_if_reported(PMPI_Iprobe(transfer_.rank, transfer_.tag, transfer_.comm, &found, &status_));
  if (found == 0) return;
  probing_ = false;
  if (static_cast<std::size_t>(bytes_of(status_)) > elements_.bytes()) {
    post_and_block();
  } else {
    post_real();
  }
}

void Receive::receive_probed_message(MPI_Message* message) {
  earlier_work_ = mark_earlier_work(elements_);
  throw_if_reported(call_with_host_buffer([&](void* buffer, MPI_Datatype type) {
    return GPUPEER_WIDE(Imrecv)(buffer, transfer_.count, type, message, &real_);
  }));
}

void Receive::receive_probed_marker(MPI_Message* marker, int peer, const MarkerRecord& record) {
  earlier_work_ = mark_earlier_work(elements_);
  throw_if_reported(PMPI_Mrecv(nullptr, 0, MPI_BYTE, marker, &status_));
  identified_ = true;
  probed_.emplace(peer, record);
  update();
}

bool Receive::may_block_in_mpi() {
  return !LayerLock::is_needed() && oldest == nullptr && !has_freed_requests() &&
         (host_ranks() == nullptr || !host_ranks()->group->busy());
}

void Receive::test_all_posted() {
  // Markers mostly match in the order of posting, and then no other receive need be looked at. Every so often the
  // claims are passed on, so that the sender can start its copies.
  constexpr unsigned claims_passed_on_together = 64;
  HostRanks& host = *host_ranks();
  for (unsigned claims = 1; oldest != nullptr; ++claims) {
    Receive& first = *oldest;
    first.poll();
    if (first.listed_) break;
    if (claims % claims_passed_on_together == 0) host.group->progress();
  }
  if (oldest == nullptr || !host.markers.expects_markers()) return;
  std::vector<Pending*> all;
  for (Receive* receive = oldest; receive != nullptr; receive = receive->newer_) all.push_back(receive);
  test_together(all);
  // An error handler may have completed and destroyed some of them, so the list is walked again.
  for (Receive* receive = oldest; receive != nullptr; receive = receive->newer_) receive->update();
}

// A receive that was posted earlier and fits the message must have been matched already, or it would have been matched
// by this one. So it will complete without anybody's help.
bool Receive::have_taken_records(const Communicator& comm, const MPI_Status& message, const Receive* before) {
  for (Receive* next = oldest; next != nullptr && next != before; next = next->newer_) {
    Receive& earlier = *next;
    const MessageArguments& wanted = earlier.transfer_;
    if (earlier.comm_.get() != &comm || (wanted.rank != MPI_ANY_SOURCE && wanted.rank != message.MPI_SOURCE) ||
        (wanted.tag != MPI_ANY_TAG && wanted.tag != message.MPI_TAG)) {
      continue;
    }
    earlier.poll();
    if (earlier.listed_) return false;
  }
  return true;
}

void Receive::poll_if_worth_it() {
  const HostRanks* const host = host_ranks();
  // The count of markers comes last, since reading it takes its cache line from the sender.
  if (host != nullptr && !earlier_work_.is_better_asked_later() && host->markers.expects_markers()) poll();
}

int Receive::cancel() {
  cancelling_ = true;
  return Pending::cancel();
}

bool Receive::was_cancelled() const {
  int cancelled = 0;
  if (cancelling_) PMPI_Test_cancelled(&status_, &cancelled);
  return cancelled != 0;
}

bool Receive::advance() {
  if (probing_) post_once_probed();
  if (probing_) return false;
  if (!real_request_done()) ask_default_stream_early();
  if (real_request_done() && was_cancelled()) earlier_work_ = {};
  awaits_stream_ = real_request_done() && !earlier_work_.is_passed();
  if (awaits_stream_) return false;
  if (const auto probed = std::exchange(probed_, std::nullopt)) claim(probed->first, probed->second);
  if (!identified_ && (!real_request_done() || !identify())) return false;
  if (!operation_) return true;
  if (!operation_->done.load(std::memory_order_acquire)) return false;
  unpack();
  return true;
}

/// Finds out what has arrived, and uploads or claims it. False if it is too early to tell.
bool Receive::identify() {
  const bool received = !was_cancelled() && (error_ == MPI_SUCCESS || is_truncation(error_));
  const auto bytes = static_cast<std::size_t>(received ? bytes_of(status_) : 0);
  const bool recorded = listed_ && received && error_ == MPI_SUCCESS && bytes == 0 && host_ranks() != nullptr;
  const int peer = recorded ? comm_->peer_of(status_.MPI_SOURCE) : Communicator::elsewhere;
  const Envelope envelope = comm_->envelope(status_.MPI_TAG);
  if (peer != Communicator::elsewhere && this != oldest && host_ranks()->markers.has_marker(peer, envelope) &&
      !have_taken_records(*comm_, status_, this)) {
    return false;
  }
  delist();
  identified_ = true;
  HostMemory host_buffer = std::move(host_buffer_);
  if (peer != Communicator::elsewhere) {
    if (host_buffer) fallback_buffers().give_back(std::move(host_buffer), elements_.bytes());
    const MarkerRecord record = host_ranks()->markers.take(peer, envelope);
    if (record.kind == MarkerRecord::Kind::marker) claim(peer, record);
  } else if (host_buffer && bytes != 0 && (error_ == MPI_SUCCESS || fills_truncated_buffers)) {
    elements_.scatter(host_buffer.get(), std::min(bytes, elements_.bytes()));
  }
  return true;
}

void Receive::claim(int peer, const MarkerRecord& record) {
  HostRanks& host = *host_ranks();
  truncated_ = record.bytes > elements_.bytes();
  const std::size_t kept = std::min<std::size_t>(record.bytes, elements_.bytes());
  PMPI_Status_set_elements_x(&status_, MPI_BYTE, static_cast<MPI_Count>(kept));
  if (peer == host.me) {
    const OperationRef send = host.group->claim_own(record.offer_id);
    send->finish();  // Its sender cannot notice before this thread gives up the LayerLock.
    if (kept != 0) elements_.scatter(driver::to_pointer(send->address), kept);
    return;
  }
  const std::uintptr_t gpu_address = elements_.gpu_address();
  const bool needs_host_run = truncated_ || (gpu_address != 0 && follows_a_reset(elements_));
  OperationRef operation = needs_host_run ? nullptr : own_run_of(elements_, record.bytes);
  if (!operation && gpu_address != 0 && !needs_host_run)
    operation = library().borrow_gpu_buffer(record.bytes, gpu_address);
  if (!operation) operation = make_host_run(pageable_memory(record.bytes), record.bytes);
  operation->is_blocking = is_blocking_;
  host.group->claim(peer, record.offer_id, operation);
  operation_ = std::move(operation);
  // So long a copy joins no batch, and can run while the next receives are posted and matched.
  if (record.bytes >= 16 * base::mib) host.group->progress();
}

void Receive::unpack() {
  const OperationRef operation = std::move(operation_);
  if (operation->error) std::rethrow_exception(operation->error);
  const std::size_t kept = std::min(operation->bytes, elements_.bytes());
  if (operation->storage && kept != 0) elements_.scatter(operation->storage.get(), kept);
}

}  // namespace gpupeer::mpi
