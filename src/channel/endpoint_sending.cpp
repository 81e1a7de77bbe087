// The sender's part of an Endpoint: its offers, the answers to them, and the copies that it makes.
#include <algorithm>
#include <limits>
#include <utility>

#include "channel/endpoint.hpp"

namespace gpupeer::channel {
namespace {

/// The receiver cannot begin to upload a batch before all of it is in the ring. That costs most if there is only one
/// batch, unless it is so small that a StandbyKernel takes it.
bool is_better_staged_alone(std::size_t bytes, std::size_t messages_in_flight) {
  constexpr std::size_t least_of_several = 32 * base::kib;
  constexpr std::size_t most_of_several = 8;
  const bool are_several =
      messages_in_flight > transfer::StandbyKernel::most_copies && messages_in_flight <= most_of_several;
  return bytes >= (are_several ? least_of_several : Ring::least_unbatched);
}

}  // namespace

bool Endpoint::offer(const OperationRef& send, std::uint64_t tag) {
  if (free_offer_ids_.size() <= (tag == 0 ? offer_ids - max_offers : 0)) return false;
  const std::uint32_t offer_id = free_offer_ids_.back();
  const BufferHandle memory = share(*send, connection_.mine().offered_handles.at(offer_id));
  free_offer_ids_.pop_back();
  send->offer_id = offer_id;
  send->bytes = send->capacity;
  send->peer_may_access = memory.allocation != 0;
  Sending& sending = sending_.at(offer_id) = {send, Sending::Phase::offered};
  const bool is_held = !send->earlier_work.is_known_to_be_passed();
  if (is_held) held_.push_back(offer_id);
  connection_.mine().offers.at(offer_id).store(is_held ? OfferState::held : OfferState::open,
                                               std::memory_order_relaxed);
  const auto forced_route = methods_.forced_route();
  const std::uint16_t route = forced_route ? routes_.write(*forced_route) : 0;
  const bool is_expected = expects_downloads_ && open_offers() <= transfer::StandbyKernel::most_copies;
  if (is_expected && suits_streaming(*send)) {
    sending.raced_bytes = send->bytes;
    sending.offers_streaming = streaming_race_.should_offer(send->bytes);
  }
  post({.type = ControlType::offer,
        .with_streaming = static_cast<std::uint8_t>(sending.offers_streaming),
        .route = route,
        .offer_id = offer_id,
        .bytes = send->bytes,
        .position = tag,
        .memory = memory});
  if (is_expected) outward_.expect(send, sending.offers_streaming);
  return true;
}

/// A held offer may fail before it is released. Its id then has no send, or a later one.
const driver::StreamMark& Endpoint::earlier_work_of(std::uint32_t offer_id) const {
  static constexpr driver::StreamMark none;
  const OperationRef& send = sending_.at(offer_id).operation;
  return send ? send->earlier_work : none;
}

bool Endpoint::release_held_offers() {
  // The kernel starts while the default stream is asked and the peer answers.
  outward_.launch_standby();
  // All queries come before the first offer is released, since a query may throw.
  const driver::StreamMark* waiting = nullptr;
  for (const std::uint32_t offer_id : held_) {
    const driver::StreamMark& mark = earlier_work_of(offer_id);
    if ((waiting == nullptr || !mark.follows(*waiting)) && !mark.is_passed()) waiting = &mark;
  }
  const auto release = [&](std::uint32_t offer_id) {
    if (!earlier_work_of(offer_id).is_known_to_be_passed()) return false;
    OfferState held = OfferState::held;
    connection_.mine().offers.at(offer_id).compare_exchange_strong(held, OfferState::open);
    return true;
  };
  return std::erase_if(held_, release) != 0;
}

bool Endpoint::withdraw(Operation& send) {
  // A receive has an offer's id too, but that is one of the peer's.
  if (sending_.at(*send.offer_id).operation.get() != &send) return false;
  OfferState open = OfferState::open;
  if (!connection_.mine().offers.at(*send.offer_id).compare_exchange_strong(open, OfferState::withdrawn)) return false;
  sending_.at(*send.offer_id).operation = nullptr;  // The id stays taken until the peer declines it.
  return true;
}

bool Endpoint::is_unclaimed(const Operation& send) const {
  const OfferState state = connection_.mine().offers.at(*send.offer_id).load();
  return state == OfferState::open || state == OfferState::held;
}

void Endpoint::replace(Operation& send, const OperationRef& copy) {
  const std::uint32_t offer_id = *send.offer_id;
  OfferState open = OfferState::open;
  if (!connection_.mine().offers.at(offer_id).compare_exchange_strong(open, OfferState::replaced)) return;
  copy->offer_id = offer_id;
  copy->bytes = send.bytes;
  std::exchange(sending_.at(offer_id).operation, copy)->finish();
}

bool Endpoint::is_early(const ControlMessage& accept) const {
  return !earlier_work_of(accept.offer_id).is_known_to_be_passed();
}

void Endpoint::handle_early_accepts() {
  std::erase_if(early_accepts_, [&](const ControlMessage& accept) {
    if (is_early(accept)) return false;
    handle_answer(accept);
    return true;
  });
}

void Endpoint::handle_answer(const ControlMessage& message) {
  Sending& sending = sending_.at(message.offer_id);
  const OperationRef& send = sending.operation;
  const bool expected = sending.phase == Sending::Phase::offered
                            ? send || message.type == ControlType::decline
                            : sending.phase == Sending::Phase::sent && message.type == ControlType::received;
  if (!expected) fail_protocol("an answer to no offer");
  if (message.type == ControlType::decline) {
    finish_send(message.offer_id, send ? too_long(send->bytes, message.bytes) : nullptr);
    return;
  }
  if (message.type == ControlType::no_route) {
    finish_send(message.offer_id, make_error(base::ErrorKind::no_route, routes_.read(message.route).reason));
    return;
  }
  if (send) send->route = routes_.read(message.route);
  if (message.type == ControlType::received) {
    if (sending.phase == Sending::Phase::offered) expects_downloads_ = false;
    if (sending.raced_bytes != 0) note_streaming_outcome(message);
    finish_send(message.offer_id);
    return;
  }
  sending.phase = Sending::Phase::moving;
  send->peer_may_access = false;
  if (send->context != nullptr) {
    expects_downloads_ = message.type == ControlType::accept && message.memory.allocation == 0 &&
                         methods_.suits_standby(exports_.gpu_of(send->region), message.memory.gpu, *send);
  }
  if (message.type == ControlType::accept) {
    if (message.memory.allocation != 0 && start_ipc_copy(outward_, send, message.memory)) return;
  } else if (const MappingCache::Ref mapping =
                 map(*send, message.memory, connection_.theirs().accepting_handles.at(message.offer_id), ring_bytes)) {
    awaiting_gpu_ring_.push_back({send, mapping, mapping->base.get() + message.memory.offset});
    return;
  }
  const bool could_stream = message.with_streaming != 0 && send->context != nullptr;
  sending.is_streaming_agreed = could_stream && sending.offers_streaming;
  if (could_stream) sending.accepted_at = timestamp();
  awaiting_ring_.push_back(send);
}

void Endpoint::note_streaming_outcome(const ControlMessage& received) {
  using enum StreamingRace::Outcome;
  const Sending& sending = sending_.at(received.offer_id);
  if (!sending.offers_streaming && sending.accepted_at == 0) return;
  const auto outcome_of_offer = sending.accepted_at != 0 && received.with_streaming != 0 ? streamed : not_followed;
  streaming_race_.note(sending.raced_bytes, sending.offers_streaming ? outcome_of_offer : not_offered,
                       Clock::duration(static_cast<Clock::rep>(received.position - sending.accepted_at)));
}

/// Starts a whole message as one copy that the receiver's upload follows. Returns false if it must go in chunks. No
/// other copy may be under way, since the receiver would hear of that one later, and must empty the ring in order.
bool Endpoint::start_streaming(const OperationRef& send) {
  constexpr std::size_t counts_bytes = transfer::StandbyKernel::counts_bytes;
  if (!std::exchange(sending_.at(*send->offer_id).is_streaming_agreed, false) || ring_out_.unpinnable()) return false;
  const transfer::StandbyKernel* const kernel = outward_.idle_kernel_for(send);
  if (kernel == nullptr || !kernel->can_stream()) return false;
  const std::size_t room = counts_bytes + send->bytes;
  const auto position = ring_space_.reserve(room, connection_.theirs().drained.load(std::memory_order_acquire));
  if (!position) return false;
  const CUdeviceptr counts = ring_out_.locate(*position, room, *send);
  ring_out_.zero_counts(*position, room);
  send->moved = send->bytes;
  outward_.add({.operation = send,
                .copy = {counts + counts_bytes, send->address, send->bytes},
                .position = *position,
                .pageable = ring_out_.unpinnable(),
                .counts = counts});
  post({.type = ControlType::streaming,
        .route = routes_.write(send->route),
        .offer_id = *send->offer_id,
        .bytes = send->bytes,
        .position = *position});
  return true;
}

void Endpoint::fill_ring() {
  while (!awaiting_ring_.empty()) {
    const OperationRef send = awaiting_ring_.front();
    if (start_streaming(send)) {
      awaiting_ring_.pop_front();
      continue;
    }
    const std::size_t bytes = ring_out_.next_chunk_size(*send, awaiting_ring_.size() > 1);
    const auto position = ring_space_.reserve(bytes, connection_.theirs().drained.load(std::memory_order_acquire));
    if (!position) return;
    const transfer::Copy copy{ring_out_.locate(*position, bytes, *send), send->address + send->moved, bytes};
    send->moved += bytes;
    const bool last = send->moved == send->bytes;
    if (last) awaiting_ring_.pop_front();
    const bool goes_alone = is_better_staged_alone(bytes, open_offers());
    outward_.add({.operation = send,
                  .copy = copy,
                  .position = *position,
                  .last = last,
                  .pageable = ring_out_.unpinnable(),
                  .goes_alone = goes_alone,
                  .more_follow = !awaiting_ring_.empty()});
    if (last && (!goes_alone || awaiting_ring_.empty())) continue;
    // The peer should hear of each finished chunk before more are begun. The CPU has finished this one already.
    if (send->context == nullptr && !last) return;
    collect_outward_copies();
  }
}

void Endpoint::fill_gpu_ring() {
  while (!awaiting_gpu_ring_.empty()) {
    const auto [send, mapping, ring] = awaiting_gpu_ring_.front();
    const std::size_t bytes = std::min(send->bytes - send->moved, GpuRing::chunk_bytes);
    const auto position =
        gpu_ring_space_.reserve(bytes, connection_.theirs().drained_on_gpu.load(std::memory_order_acquire));
    if (!position) return;
    const transfer::Copy copy{ring + offset_in_ring(*position, bytes), send->address + send->moved, bytes};
    send->moved += bytes;
    const bool last = send->moved == send->bytes;
    if (last) awaiting_gpu_ring_.pop_front();
    add_ipc_copy(outward_, {send, copy, mapping, *position, last, false, true});
  }
}

bool Endpoint::collect_outward_copies() {
  return outward_.collect([&](std::span<const QueuedCopy> finished) {
    post_pushed(finished);
    for (const QueuedCopy& entry : finished) on_outward_copy_finished(entry);
  });
}

/// Messages that were started together mostly have neighbouring ids, so one control message serves for many.
void Endpoint::post_pushed(std::span<const QueuedCopy> finished) {
  constexpr std::uint32_t ids_in_message = std::numeric_limits<decltype(ControlMessage::position)>::digits;
  ControlMessage message{.type = ControlType::pushed};
  for (const QueuedCopy& entry : finished) {
    if (!entry.mapping || entry.uses_gpu_ring || !entry.last) continue;
    const std::uint32_t bit = *entry.operation->offer_id % ids_in_message;
    const std::uint32_t first_id = *entry.operation->offer_id - bit;
    if (message.position != 0 && message.offer_id != first_id) post(std::exchange(message, {ControlType::pushed}));
    message.offer_id = first_id;
    message.position |= std::uint64_t{1} << bit;
  }
  if (message.position != 0) post(message);
}

void Endpoint::on_outward_copy_finished(const QueuedCopy& entry) {
  const std::uint32_t offer_id = *entry.operation->offer_id;
  if (entry.uses_gpu_ring) {
    note_end_of_ipc_copy();
  } else if (entry.mapping) {
    if (!entry.last) return;
    note_end_of_ipc_copy();
    finish_send(offer_id);
    return;
  }
  if (entry.counts != 0) {
    post({.type = ControlType::streamed, .offer_id = offer_id});
  } else {
    post({.type = entry.uses_gpu_ring ? ControlType::chunk_in_gpu_ring : ControlType::chunk,
          .route = routes_.write(entry.operation->route),
          .offer_id = offer_id,
          .bytes = entry.copy.bytes,
          .position = entry.position});
  }
  if (!entry.last) return;
  Sending& sending = sending_.at(offer_id);
  sending.phase = Sending::Phase::sent;
  if (ring_send_ends_ == RingSendEnds::when_in_ring) std::exchange(sending.operation, nullptr)->finish();
}

void Endpoint::finish_send(std::uint32_t offer_id, std::exception_ptr error) {
  if (const OperationRef send = std::exchange(sending_.at(offer_id), {}).operation) send->finish(std::move(error));
  free_offer_ids_.push_back(offer_id);
}

}  // namespace gpupeer::channel
