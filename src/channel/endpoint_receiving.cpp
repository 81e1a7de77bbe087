// The receiver's part of an Endpoint: accepting offers, and taking in their data.
#include <bit>
#include <utility>

#include "channel/endpoint.hpp"

namespace gpupeer::channel {

void Endpoint::lock_offer(std::uint32_t offer_id) {
  Offer& offer = incoming_.at(offer_id);
  if (offer.state == OfferState::accepted) return;
  std::atomic<OfferState>& shared = connection_.theirs().offers.at(offer_id);
  offer.state = shared.load() == OfferState::held ? OfferState::held : OfferState::accepted;
  if (offer.state == OfferState::accepted && shared.exchange(OfferState::accepted) == OfferState::replaced)
    offer.memory = {};
}

AcceptResult Endpoint::accept(std::uint32_t offer_id, const OperationRef& receive, std::size_t receives_to_accept) {
  constexpr std::size_t many_receives = 16;
  const Offer& offer = incoming_.at(offer_id);
  const bool has_no_sends = open_offers() == 0;
  const bool is_busier = receives_to_accept >= many_receives && has_no_sends;
  const BufferHandle memory = share(*receive, connection_.mine().accepting_handles.at(offer_id));
  const bool between_gpus = offer.memory.gpu != Uuid{} && memory.gpu != Uuid{};
  std::optional<MethodChoice> choice;
  std::optional<transfer::Route> refusal;
  try {
    choice = offer.forced_route != 0 && between_gpus
                 ? MethodChoice{Method::ring, routes_.read(offer.forced_route)}
                 : methods_.choose(offer.memory, memory, *receive, offer.bytes, is_busier);
    if (!choice || (choice->method == Method::pull && offer.state == OfferState::held)) return AcceptResult::later;
  } catch (const base::Error& error) {
    if (error.kind() != base::ErrorKind::no_route) throw;
    refusal = lasting_route(transfer::RouteKind::staged, error.what());
  }

  OfferState expected = offer.state;
  const bool stands = offer.state == OfferState::accepted ||
                      connection_.theirs().offers.at(offer_id).compare_exchange_strong(expected, OfferState::accepted);
  if (!stands && offer.state == OfferState::held) return AcceptResult::later;  // It has just been released.
  if (!stands || offer.bytes > receive->capacity) {
    post({.type = ControlType::decline, .offer_id = offer_id, .bytes = receive->capacity});
    if (stands) receive->finish(too_long(offer.bytes, receive->capacity));
    return stands ? AcceptResult::taken : AcceptResult::withdrawn;
  }
  if (refusal) {
    post({.type = ControlType::no_route, .route = routes_.write(*refusal), .offer_id = offer_id});
    receive->finish(make_error(base::ErrorKind::no_route, refusal->reason));
    return AcceptResult::taken;
  }
  if (receiving_.at(offer_id)) fail_protocol("an offer's id that is in use");
  receive->offer_id = offer_id;
  receive->bytes = offer.bytes;
  receive->route = choice->route;
  receive->peer_may_access = choice->method == Method::push;
  receiving_.at(offer_id) = receive;
  ++receives_;
  const bool is_alone = receives_ == 1 && receives_to_accept == 1 && has_no_sends;
  const bool can_stream = choice->method == Method::ring && expect_uploads(offer, receive, memory, is_alone);
  if (choice->method != Method::pull || !start_ipc_copy(inward_, receive, offer.memory))
    post_accept(receive, choice->method, memory, can_stream);
  methods_.announce(offer.memory, memory, receive->route);
  return AcceptResult::taken;
}

/// Reserves a kernel for a receive that comes through the ring, if that may pay. Returns whether it could be streamed.
bool Endpoint::expect_uploads(const Offer& offer, const OperationRef& receive, const BufferHandle& memory,
                              bool is_alone) {
  if (receives_ > transfer::StandbyKernel::most_copies || ring_in_.unpinnable() ||
      !methods_.suits_standby(offer.memory.gpu, memory.gpu, *receive)) {
    return false;
  }
  // Several long messages overlap with each other anyway, and copy engines then move them faster than kernels do.
  const bool suits = is_alone && suits_streaming(*receive);
  inward_.expect(receive, suits && offer.offers_streaming);
  return suits && (!offer.offers_streaming || inward_.idle_kernel_for(receive) != nullptr);
}

void Endpoint::post_accept(const OperationRef& receive, Method method, const BufferHandle& memory, bool can_stream) {
  ControlMessage message{.type = ControlType::accept,
                         .with_streaming = static_cast<std::uint8_t>(can_stream),
                         .offer_id = *receive->offer_id,
                         .bytes = receive->bytes};
  message.memory = method == Method::push ? memory : BufferHandle{memory.gpu};
  if (method == Method::gpu_ring) {
    if (const Operation* const ring = gpu_ring_in_.memory_for(*receive))
      message.memory = share(*ring, connection_.mine().accepting_handles.at(message.offer_id));
    if (message.memory.allocation != 0) {
      message.type = ControlType::accept_into_gpu_ring;
    } else {
      receive->route = {transfer::RouteKind::staged, "there is no GPU memory that both processes can map"};
    }
  }
  message.route = routes_.write(receive->route);
  post(message);
}

void Endpoint::handle_pushed(const ControlMessage& message) {
  for (std::uint64_t bits = message.position; bits != 0; bits &= bits - 1) {
    const std::uint32_t offer_id = message.offer_id + std::countr_zero(bits);
    const Operation* const receive = offer_id < offer_ids ? receiving_.at(offer_id).get() : nullptr;
    if (receive == nullptr || receive->moved != 0 || receive->context == nullptr)
      fail_protocol("a copy that was not asked for");
    finish_receive(offer_id);
  }
}

void Endpoint::handle_data(const ControlMessage& message) {
  const OperationRef& receive = receiving_.at(message.offer_id);
  if (!receive) fail_protocol("data for no receive");
  if (message.type == ControlType::streamed) {
    if (!inward_.note_complete_source(receive)) fail_protocol("the end of a copy that had not begun");
    return;
  }
  if (message.bytes > receive->bytes - receive->moved || (message.bytes == 0 && receive->bytes != 0))
    fail_protocol("more data than was offered");
  receive->route = routes_.read(message.route);
  receive->peer_may_access = false;
  if (message.type == ControlType::streaming) {
    follow_streaming(receive, message);
    return;
  }
  const bool on_gpu = message.type == ControlType::chunk_in_gpu_ring;
  const CUdeviceptr chunk = on_gpu ? gpu_ring_in_.locate(message.position, message.bytes, *receive)
                                   : ring_in_.locate(message.position, message.bytes, *receive);
  const transfer::Copy copy{receive->address + receive->moved, chunk, message.bytes};
  receive->moved += message.bytes;
  // The count includes this receive, and usually the one before, which is still being uploaded.
  const bool has_later_receives = receives_ > 2;
  inward_.add({.operation = receive,
               .copy = copy,
               .position = message.position,
               .last = receive->moved == receive->bytes,
               .pageable = ring_in_.unpinnable(),
               .uses_gpu_ring = on_gpu,
               .goes_alone = !on_gpu && copy.bytes >= Ring::least_unbatched,
               .more_follow = has_later_receives});
}

void Endpoint::follow_streaming(const OperationRef& receive, const ControlMessage& message) {
  constexpr std::size_t counts_bytes = transfer::StandbyKernel::counts_bytes;
  if (message.bytes != receive->bytes || receive->context == nullptr || !suits_streaming(*receive))
    fail_protocol("streaming that was not asked for");
  const CUdeviceptr counts = ring_in_.locate(message.position, counts_bytes + message.bytes, *receive);
  if (counts % alignof(transfer::StreamedCount) != 0) fail_protocol("a misaligned place in the ring");
  receive->moved = message.bytes;
  inward_.add({.operation = receive,
               .copy = {receive->address, counts + counts_bytes, message.bytes},
               .position = message.position,
               .pageable = ring_in_.unpinnable(),
               .counts = counts,
               .awaits_source = true});
}

bool Endpoint::collect_inward_copies() {
  return inward_.collect([&](std::span<const QueuedCopy> finished) {
    for (const QueuedCopy& entry : finished) on_inward_copy_finished(entry);
  });
}

void Endpoint::on_inward_copy_finished(const QueuedCopy& entry) {
  if (entry.mapping) {
    if (entry.last) note_end_of_ipc_copy();
  } else {
    SharedState& mine = connection_.mine();
    (entry.uses_gpu_ring ? mine.drained_on_gpu : mine.drained).store(entry.position, std::memory_order_release);
    must_notify_peer_ = true;
  }
  if (!entry.last) return;
  const std::uint32_t offer_id = *entry.operation->offer_id;
  const bool has_followed = entry.counts != 0 && entry.made_by_standby;
  const std::uint64_t time = suits_streaming(*entry.operation) ? timestamp() : 0;
  post({.type = ControlType::received,
        .with_streaming = static_cast<std::uint8_t>(has_followed),
        .route = routes_.write(entry.operation->route),
        .offer_id = offer_id,
        .position = time});
  finish_receive(offer_id);
}

void Endpoint::finish_receive(std::uint32_t offer_id, std::exception_ptr error) {
  --receives_;
  std::exchange(receiving_.at(offer_id), nullptr)->finish(std::move(error));
}

}  // namespace gpupeer::channel
