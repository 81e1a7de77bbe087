// The point-to-point calls: MPI_Send, MPI_Isend, MPI_Recv, MPI_Irecv, MPI_Sendrecv and their variants. One function
// serves each kind of call, whatever the width of its counts, and `call` is the name that its errors give. The macros
// at the end define the calls themselves.

#include <array>

#include "mpi/datatypes/packed_type.hpp"
#include "mpi/errors.hpp"
#include "mpi/loading/binding.hpp"
#include "mpi/messages/probe.hpp"
#include "mpi/messages/progress.hpp"
#include "mpi/messages/receive.hpp"
#include "mpi/messages/requests.hpp"
#include "mpi/messages/send.hpp"
#include "mpi/messages/startup.hpp"

namespace gpupeer::mpi {
namespace {

/// Nothing if the real MPI will move no data, or will refuse the call.
std::optional<Elements> elements_of(const MessageArguments& transfer) {
  if (!layer_is_active() || transfer.rank == MPI_PROC_NULL || transfer.comm == MPI_COMM_NULL || transfer.count < 0 ||
      is_no_datatype(transfer.type)) {
    return std::nullopt;
  }
  return std::optional<Elements>(std::in_place, transfer.buffer, transfer.count, transfer.type);
}

/// Nothing if the real MPI can do without the layer.
std::optional<Elements> elements_to_send(const MessageArguments& transfer) {
  auto elements = elements_of(transfer);
  if (elements && !needs_layer(*elements)) elements.reset();
  return elements;
}

/// The same for a receive. Needs the LayerLock.
std::optional<Elements> elements_to_receive(const MessageArguments& transfer) {
  auto elements = elements_of(transfer);
  if (elements && elements->gpu_address() == 0 && !communicator(transfer.comm)->may_get_markers_from(transfer.rank))
    elements.reset();
  return elements;
}

bool needs_layer_to_receive(const MessageArguments& transfer) {
  const LayerLock lock;
  return elements_to_receive(transfer).has_value();
}

/// Null if the real MPI can do without the layer. Needs the LayerLock.
std::unique_ptr<Receive> make_receive(const char* call, const MessageArguments& transfer) {
  auto elements = elements_to_receive(transfer);
  return elements ? std::make_unique<Receive>(call, communicator(transfer.comm), transfer, std::move(*elements))
                  : nullptr;
}

/// Calls a function of the real MPI whose arguments begin as those of MPI_Send do.
template <class Function, class... Rest>
int forward(Function function, const MessageArguments& transfer, Rest... rest) {
  return function(transfer.buffer, transfer.count, transfer.type, transfer.rank, transfer.tag, transfer.comm, rest...);
}

int wait_or_make_request(PendingRef pending, MPI_Request* request, MPI_Status* status) {
  if (request == nullptr) return complete(std::move(pending), status);
  const LayerLock lock;
  *request = make_request(std::move(pending));
  return MPI_SUCCESS;
}

/// Replaces the real MPI's persistent request, which has shown that the arguments are valid.
template <class Start>
void make_own_persistent(const char* call, MessageArguments transfer, const Layout& layout, MPI_Request* request,
                         Start start) {
  std::shared_ptr<OwnedDatatype> kept;
  if (!layout.predefined) {
    // The application may free its datatype at once.
    check_mpi(PMPI_Type_contiguous(1, transfer.type, &transfer.type));
    kept = std::make_shared<OwnedDatatype>(committed(transfer.type));
  }
  PMPI_Request_free(request);
  *request = make_persistent(call, transfer.comm,
                             [=, kept = std::move(kept)](MPI_Request* started) { return start(transfer, started); });
}

/// A send and a receive under one request, which has the status of the receive.
class SendAndReceive final : public Pending {
 public:
  SendAndReceive(const char* call, CommunicatorRef comm, PendingRef send, PendingRef receive)
      : Pending(call, std::move(comm)), send_(std::move(send)), receive_(std::move(receive)) {}

  int cancel() override { return receive_->cancel(); }
  [[nodiscard]] bool is_matched_receive() const override { return receive_->is_matched_receive(); }

 private:
  bool advance() override {
    if (!receive_->poll() || !send_->poll()) return false;
    take_result_of(*send_);
    take_result_of(*receive_);
    return true;
  }

  PendingRef send_;
  PendingRef receive_;
};

PendingRef start_any_send(const char* call, const MessageArguments& transfer, bool snapshot) {
  const auto elements = snapshot ? elements_of(transfer) : elements_to_send(transfer);
  if (elements) return start_send(call, Mode::standard, transfer, *elements, {.snapshot = snapshot});
  MPI_Request request = MPI_REQUEST_NULL;
  throw_if_reported(post_real_send(Mode::standard, transfer, &request));
  const LayerLock lock;
  return take_over(call, transfer.comm, request);
}

#if defined(OPEN_MPI) && MPI_VERSION < 4
/// Null before Open MPI 5.
void* real_isendrecv(bool replace) {
  static const std::array functions{find_in_real_mpi("PMPI_Isendrecv"), find_in_real_mpi("PMPI_Isendrecv_replace")};
  return functions.at(replace ? 1 : 0);
}
bool real_mpi_has_isendrecv() { return real_isendrecv(false) != nullptr; }
#else
bool real_mpi_has_isendrecv() { return true; }
#endif

/// Has the real MPI judge a receive that is not plainly valid, since a refused MPI_Sendrecv must send nothing.
void check_receive(const MessageArguments& in) {
  constexpr int lowest_tag_bound = 32767;
  const bool plain_tag = in.tag == MPI_ANY_TAG || (in.tag >= 0 && in.tag <= lowest_tag_bound);
  if (plain_tag && in.count >= 0 && !is_no_datatype(in.type) && in.comm != MPI_COMM_NULL) {
    const LayerLock lock;
    if (in.rank == MPI_PROC_NULL || communicator(in.comm)->may_get_markers_from(in.rank)) return;
  }
  MPI_Request trial = MPI_REQUEST_NULL;
  throw_if_reported(forward(GPUPEER_WIDE(Recv_init), in, &trial));
  PMPI_Request_free(&trial);
}

int real_send_and_receive(const MessageArguments& out, const MessageArguments& in, bool replace,
                          [[maybe_unused]] MPI_Request* request, MPI_Status* status) {
  const auto two_buffers = [&](auto function, auto result) {
    return function(out.buffer, out.count, out.type, out.rank, out.tag, in.buffer, in.count, in.type, in.rank, in.tag,
                    in.comm, result);
  };
  const auto one_buffer = [&](auto function, auto result) {
    return function(out.buffer, out.count, out.type, out.rank, out.tag, in.rank, in.tag, in.comm, result);
  };
#if MPI_VERSION >= 4
  if (request != nullptr)
    return replace ? one_buffer(PMPI_Isendrecv_replace_c, request) : two_buffers(PMPI_Isendrecv_c, request);
#elif defined(OPEN_MPI)
  if (request != nullptr) {
    void* const function = real_isendrecv(replace);
    if (function == nullptr) base::fail(base::ErrorKind::system, "this MPI has no such call");
    return replace ? one_buffer(reinterpret_cast<decltype(&MPI_Isendrecv_replace)>(function), request)
                   : two_buffers(reinterpret_cast<decltype(&MPI_Isendrecv)>(function), request);
  }
#endif
  return replace ? one_buffer(GPUPEER_WIDE(Sendrecv_replace), status) : two_buffers(GPUPEER_WIDE(Sendrecv), status);
}

int blocking_send(const char* call, Mode mode, const MessageArguments& transfer) {
  return catch_as_mpi_error(call, transfer.comm, [&] {
    if (const auto elements = elements_to_send(transfer))
      return complete(start_send(call, mode, transfer, *elements, {.is_blocking = true}), MPI_STATUS_IGNORE);
    static constexpr std::array sends{GPUPEER_WIDE(Send), GPUPEER_WIDE(Ssend), GPUPEER_WIDE(Bsend),
                                      GPUPEER_WIDE(Rsend)};
    return forward(sends.at(static_cast<std::size_t>(mode)), transfer);
  });
}

int immediate_send(const char* call, Mode mode, const MessageArguments& transfer, MPI_Request* request) {
  return catch_as_mpi_error(call, transfer.comm, [&] {
    const auto elements = elements_to_send(transfer);
    if (!elements || request == nullptr) return post_real_send(mode, transfer, request);
    return wait_or_make_request(start_send(call, mode, transfer, *elements), request, nullptr);
  });
}

int persistent_send(const char* call, Mode mode, const MessageArguments& transfer, MPI_Request* request) {
  return catch_as_mpi_error(call, transfer.comm, [&] {
    static constexpr std::array inits{GPUPEER_WIDE(Send_init), GPUPEER_WIDE(Ssend_init), GPUPEER_WIDE(Bsend_init),
                                      GPUPEER_WIDE(Rsend_init)};
    throw_if_reported(forward(inits.at(static_cast<std::size_t>(mode)), transfer, request));
    if (const auto elements = elements_to_send(transfer)) {
      make_own_persistent(call, transfer, elements->layout(), request,
                          [=](const MessageArguments& kept, MPI_Request* started) {
                            return immediate_send(call, mode, kept, started);
                          });
    }
    return MPI_SUCCESS;
  });
}

int blocking_receive(const char* call, const MessageArguments& transfer, MPI_Status* status) {
  return catch_as_mpi_error(call, transfer.comm, [&] {
    std::unique_ptr<Receive> receive;
    if (const LayerLock lock; auto elements = elements_to_receive(transfer)) {
      // The common case of a program without GPU buffers is spared all bookkeeping.
      const bool blocks_in_real_mpi = elements->gpu_address() == 0 && Receive::may_block_in_mpi();
      MPI_Status found{};
      const int result = blocks_in_real_mpi ? forward(GPUPEER_WIDE(Recv), transfer, &found) : MPI_SUCCESS;
      if (blocks_in_real_mpi && (result != MPI_SUCCESS || bytes_of(found) != 0)) {
        copy_status(found, status);
        return result;
      }
      receive = std::make_unique<Receive>(call, communicator(transfer.comm), transfer, std::move(*elements));
      blocks_in_real_mpi ? receive->adopt_empty_message(found) : receive->post_for_blocking_call();
    }
    return receive ? complete(std::move(receive), status)
                   : progress_after_real_call(forward(GPUPEER_WIDE(Recv), transfer, status));
  });
}

int immediate_receive(const char* call, const MessageArguments& transfer, MPI_Request* request) {
  return catch_as_mpi_error(call, transfer.comm, [&] {
    const LayerLock lock;
    auto receive = request != nullptr ? make_receive(call, transfer) : nullptr;
    if (!receive) return forward(GPUPEER_WIDE(Irecv), transfer, request);
    receive->post();
    receive->poll_if_worth_it();
    return wait_or_make_request(std::move(receive), request, nullptr);
  });
}

int persistent_receive(const char* call, const MessageArguments& transfer, MPI_Request* request) {
  return catch_as_mpi_error(call, transfer.comm, [&] {
    throw_if_reported(forward(GPUPEER_WIDE(Recv_init), transfer, request));
    if (needs_layer_to_receive(transfer)) {
      make_own_persistent(
          call, transfer, *Layout::of(transfer.type), request,
          [=](const MessageArguments& kept, MPI_Request* started) { return immediate_receive(call, kept, started); });
    }
    return MPI_SUCCESS;
  });
}

/// This and the next give a request if they have a place for one, and otherwise block and give a status.
int matched_receive(const char* call, void* buffer, Count count, MPI_Datatype type, MPI_Message* message,
                    MPI_Request* request, MPI_Status* status) {
  return catch_as_mpi_error(call, MPI_COMM_NULL, [&] {
    // A message does not say which communicator it came on.
    MessageArguments transfer{buffer, count, type, MPI_UNDEFINED, MPI_ANY_TAG, MPI_COMM_WORLD};
    const bool carries_data = message != nullptr && *message != MPI_MESSAGE_NULL && *message != MPI_MESSAGE_NO_PROC;
    std::unique_ptr<Receive> receive;
    if (auto elements = carries_data ? elements_of(transfer) : std::nullopt) {
      const LayerLock lock;
      if (const auto marker = take_matched(*message)) {
        receive = std::make_unique<Receive>(call, marker->comm, transfer, std::move(*elements));
        receive->receive_probed_marker(message, marker->comm->peer_of(marker->source), marker->record);
      } else if (elements->gpu_address() != 0) {
        receive = std::make_unique<Receive>(call, communicator_for_messages(), transfer, std::move(*elements));
        receive->receive_probed_message(message);
      }
    }
    if (receive) return wait_or_make_request(std::move(receive), request, status);
    return request != nullptr ? GPUPEER_WIDE(Imrecv)(buffer, count, type, message, request)
                              : progress_after_real_call(GPUPEER_WIDE(Mrecv)(buffer, count, type, message, status));
  });
}

/// With `replace`, both name the same buffer.
int send_and_receive(const char* call, const MessageArguments& out, const MessageArguments& in, bool replace,
                     MPI_Request* request, MPI_Status* status) {
  return catch_as_mpi_error(call, in.comm, [&] {
    // A program that looks MPI_Isendrecv up at run time, as mpi4py does, finds the layer's whatever the real MPI has.
    const bool layer_alone = request != nullptr && layer_is_active() && !real_mpi_has_isendrecv();
    if (!layer_alone && !needs_layer_to_receive(in) && !elements_to_send(out))
      return progress_after_real_call(real_send_and_receive(out, in, replace, request, status));
    check_receive(in);
    PendingRef send = start_any_send(call, out, replace && in.rank != MPI_PROC_NULL);
    if (request == nullptr) {
      const int received = blocking_receive(call, in, status);
      if (received == MPI_SUCCESS || is_truncation(received)) {
        const int sent = complete(std::move(send), MPI_STATUS_IGNORE);
        return received != MPI_SUCCESS ? received : sent;
      }
      const LayerLock lock;
      abandon(std::move(send));
      return received;
    }
    const LayerLock lock;
    MPI_Request arriving = MPI_REQUEST_NULL;
    const int posted = immediate_receive(call, in, &arriving);
    if (posted != MPI_SUCCESS) {
      abandon(std::move(send));
      return posted;
    }
    PendingRef receive = take_over(call, in.comm, arriving);
    return wait_or_make_request(
        std::make_unique<SendAndReceive>(call, communicator(in.comm), std::move(send), std::move(receive)), request,
        nullptr);
  });
}

}  // namespace
}  // namespace gpupeer::mpi

using gpupeer::mpi::Mode;
namespace layer = gpupeer::mpi;

// NOLINTBEGIN(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name)
#define PARAMETERS(Count) Count count, MPI_Datatype type, int rank, int tag, MPI_Comm comm
#define TRANSFER {const_cast<void*>(buffer), count, type, rank, tag, comm}

#define SENDS(blocking, immediate, mode, suffix, Count)                                            \
  int MPI_##blocking##suffix(const void* buffer, PARAMETERS(Count)) {                              \
    return layer::blocking_send(__func__, mode, TRANSFER);                                         \
  }                                                                                                \
  int MPI_##immediate##suffix(const void* buffer, PARAMETERS(Count), MPI_Request* request) {       \
    return layer::immediate_send(__func__, mode, TRANSFER, request);                               \
  }                                                                                                \
  int MPI_##blocking##_init##suffix(const void* buffer, PARAMETERS(Count), MPI_Request* request) { \
    return layer::persistent_send(__func__, mode, TRANSFER, request);                              \
  }

#define RECEIVE(name, function, Count, Result) \
  int name(void* buffer, PARAMETERS(Count), Result* result) { return layer::function(__func__, TRANSFER, result); }

#define MATCHED_RECEIVE(name, Count, Result, ...)                                                \
  int name(void* buffer, Count count, MPI_Datatype type, MPI_Message* message, Result* result) { \
    return layer::matched_receive(__func__, buffer, count, type, message, __VA_ARGS__);          \
  }

#define SEND_AND_RECEIVE(name, suffix, Count, Result, ...)                                                           \
  int MPI_##name##suffix(const void* out, Count out_count, MPI_Datatype out_type, int to, int out_tag, void* buffer, \
                         PARAMETERS(Count), Result* result) {                                                        \
    return layer::send_and_receive(__func__, {const_cast<void*>(out), out_count, out_type, to, out_tag, comm},       \
                                   TRANSFER, false, __VA_ARGS__);                                                    \
  }                                                                                                                  \
  int MPI_##name##_replace##suffix(void* buffer, Count count, MPI_Datatype type, int to, int out_tag, int rank,      \
                                   int tag, MPI_Comm comm, Result* result) {                                         \
    return layer::send_and_receive(__func__, {buffer, count, type, to, out_tag, comm}, TRANSFER, true, __VA_ARGS__); \
  }

#define POINT_TO_POINT(suffix, Count)                                      \
  SENDS(Send, Isend, Mode::standard, suffix, Count)                        \
  SENDS(Ssend, Issend, Mode::synchronous, suffix, Count)                   \
  SENDS(Bsend, Ibsend, Mode::buffered, suffix, Count)                      \
  SENDS(Rsend, Irsend, Mode::ready, suffix, Count)                         \
  RECEIVE(MPI_Recv##suffix, blocking_receive, Count, MPI_Status)           \
  RECEIVE(MPI_Irecv##suffix, immediate_receive, Count, MPI_Request)        \
  RECEIVE(MPI_Recv_init##suffix, persistent_receive, Count, MPI_Request)   \
  MATCHED_RECEIVE(MPI_Mrecv##suffix, Count, MPI_Status, nullptr, result)   \
  MATCHED_RECEIVE(MPI_Imrecv##suffix, Count, MPI_Request, result, nullptr) \
  SEND_AND_RECEIVE(Sendrecv, suffix, Count, MPI_Status, nullptr, result)

POINT_TO_POINT(, int)
#if MPI_VERSION >= 4
POINT_TO_POINT(_c, MPI_Count)
SEND_AND_RECEIVE(Isendrecv, _c, MPI_Count, MPI_Request, result, nullptr)
#endif
#if MPI_VERSION >= 4 || defined(OPEN_MPI)
SEND_AND_RECEIVE(Isendrecv, , int, MPI_Request, result, nullptr)
#endif
// NOLINTEND(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name)
