#include "channel/endpoint.hpp"

#include <algorithm>
#include <utility>

namespace gpupeer::channel {
namespace {

using base::ErrorKind;

[[noreturn]] void fail_closed() { base::fail(ErrorKind::closed, "the peer has closed the channel"); }

std::exception_ptr too_long(std::size_t bytes, std::size_t room) {
  return make_error(ErrorKind::bad_input,
                    fmt::format("a message of {} bytes was dropped, as its receiver had room for {}", bytes, room));
}

}  // namespace

OperationRef make_operation(CUdeviceptr address, std::size_t bytes, transfer::Engine* engine) {
  auto operation = std::make_shared<Operation>();
  operation->address = address;
  operation->capacity = bytes;
  if (engine != nullptr) operation->region = transfer::find_region(address);
  if (bytes != 0) transfer::check_end("buffer", address, bytes, operation->region);
  if (engine != nullptr && operation->region.on_gpu()) operation->context = engine->context_for(operation->region);
  return operation;
}

Endpoint::Endpoint(const Connection& connection, const EngineSource& engine, const ChannelOptions& options)
    : connection_(connection),
      on_hang_(options.on_hang),
      methods_(options, connection_),
      routes_(connection_),
      ring_out_(connection_.my_ring(), engine),
      ring_in_(connection_.their_ring(), engine),
      gpu_ring_in_(engine),
      outward_(engine, options.hang_limit),
      inward_(engine, options.hang_limit) {
  for (std::uint32_t offer_id = offer_ids; offer_id > 0; --offer_id) free_offer_ids_.push_back(offer_id - 1);
}

void Endpoint::post(const ControlMessage& message) {
  connection_.mine().control.put(message);
  must_notify_peer_ = true;
}

BufferHandle Endpoint::share(const Operation& operation) {
  const BufferHandle memory = exports_.describe(operation);
  // The peer must unmap a freed allocation before it can map one in its place.
  if (exports_.worth_searching()) report_freed_exports();
  return memory;
}

void Endpoint::report_freed_exports() {
  for (const std::uint64_t allocation : exports_.take_freed(connection_.mine().control.spare_room())) {
    post({.type = ControlType::forget, .memory = {.allocation = allocation}});
  }
}

bool Endpoint::offer(const OperationRef& send, std::uint64_t tag) {
  if (free_offer_ids_.size() <= (tag == 0 ? offer_ids - max_offers : 0)) return false;
  const BufferHandle memory = share(*send);
  const std::uint32_t offer_id = free_offer_ids_.back();
  free_offer_ids_.pop_back();
  send->offer_id = offer_id;
  send->bytes = send->capacity;
  send->peer_may_access = memory.allocation != 0;
  sending_.at(offer_id) = {send, Sending::Phase::offered};
  connection_.mine().offers.at(offer_id).store(OfferState::open, std::memory_order_relaxed);
  const auto forced_route = methods_.forced_route();
  const std::uint32_t route = forced_route ? routes_.write(*forced_route) : 0;
  const ControlMessage message{ControlType::offer, offer_id, send->bytes, tag, route, memory};
  if (send->earlier_work.is_known_to_be_passed()) {
    post(message);
  } else {
    delayed_offers_.push_back(message);
  }
  return true;
}

bool Endpoint::post_delayed_offers() {
  const auto mark_of = [&](const ControlMessage& offer) -> const driver::StreamMark& {
    return sending_.at(offer.offer_id).operation->earlier_work;
  };
  // All queries come before the first offer is posted, since a query may throw.
  const driver::StreamMark* waiting = nullptr;
  for (const ControlMessage& offer : delayed_offers_) {
    const driver::StreamMark& mark = mark_of(offer);
    if ((waiting == nullptr || !mark.follows(*waiting)) && !mark.is_passed()) waiting = &mark;
  }
  return std::erase_if(delayed_offers_, [&](const ControlMessage& offer) {
           const bool is_ready = mark_of(offer).is_known_to_be_passed();
           if (is_ready) post(offer);
           return is_ready;
         }) != 0;
}

bool Endpoint::withdraw(Operation& send) {
  // A receive has an offer's id too, but that is one of the peer's.
  if (sending_.at(*send.offer_id).operation.get() != &send) return false;
  OfferState open = OfferState::open;
  if (!connection_.mine().offers.at(*send.offer_id).compare_exchange_strong(open, OfferState::withdrawn)) return false;
  sending_.at(*send.offer_id).operation = nullptr;  // The id stays taken until the peer declines it.
  return true;
}

bool Endpoint::is_open(const Operation& send) const {
  return connection_.mine().offers.at(*send.offer_id).load() == OfferState::open;
}

void Endpoint::replace(Operation& send, const OperationRef& copy) {
  const std::uint32_t offer_id = *send.offer_id;
  OfferState open = OfferState::open;
  if (!connection_.mine().offers.at(offer_id).compare_exchange_strong(open, OfferState::replaced)) return;
  copy->offer_id = offer_id;
  copy->bytes = send.bytes;
  std::exchange(sending_.at(offer_id).operation, copy)->finish();
}

void Endpoint::lock_offer(Offer& offer) const {
  if (std::exchange(offer.locked, true)) return;
  if (connection_.theirs().offers.at(offer.offer_id).exchange(OfferState::accepted) == OfferState::replaced)
    offer.memory = {};
}

AcceptResult Endpoint::accept(const Offer& offer, const OperationRef& receive) {
  const BufferHandle memory = share(*receive);
  const bool between_gpus = offer.memory.gpu != Uuid{} && memory.gpu != Uuid{};
  std::optional<MethodChoice> choice;
  std::optional<transfer::Route> refusal;
  try {
    choice = offer.forced_route && between_gpus ? MethodChoice{Method::ring, *offer.forced_route}
                                                : methods_.choose(offer.memory, memory, *receive, offer.bytes);
    if (!choice) return AcceptResult::later;
  } catch (const base::Error& error) {
    if (error.kind() != ErrorKind::no_route) throw;
    refusal = lasting_route(transfer::RouteKind::staged, error.what());
  }

  OfferState open = OfferState::open;
  const bool stands =
      offer.locked ||
      connection_.theirs().offers.at(offer.offer_id).compare_exchange_strong(open, OfferState::accepted);
  if (!stands || offer.bytes > receive->capacity) {
    post({ControlType::decline, offer.offer_id, receive->capacity});
    if (stands) receive->finish(too_long(offer.bytes, receive->capacity));
    return stands ? AcceptResult::taken : AcceptResult::withdrawn;
  }
  if (refusal) {
    post({ControlType::no_route, offer.offer_id, 0, 0, routes_.write(*refusal)});
    receive->finish(make_error(ErrorKind::no_route, refusal->reason));
    return AcceptResult::taken;
  }
  if (receiving_.at(offer.offer_id)) fail_protocol("an offer's id that is in use");
  receive->offer_id = offer.offer_id;
  receive->bytes = offer.bytes;
  receive->route = choice->route;
  receive->peer_may_access = choice->method == Method::push;
  receiving_.at(offer.offer_id) = receive;
  ++receives_;
  if (choice->method != Method::pull || !start_ipc_copy(inward_, receive, offer.memory))
    post_accept(receive, choice->method, memory);
  methods_.announce(offer.memory, memory, receive->route);
  return AcceptResult::taken;
}

void Endpoint::post_accept(const OperationRef& receive, Method method, const BufferHandle& memory) {
  ControlMessage message{ControlType::accept, *receive->offer_id, receive->bytes};
  if (method == Method::push) message.memory = memory;
  if (method == Method::gpu_ring) {
    if (const Operation* const ring = gpu_ring_in_.memory_for(*receive)) message.memory = share(*ring);
    if (message.memory.allocation != 0) {
      message.type = ControlType::accept_into_gpu_ring;
    } else {
      receive->route = {transfer::RouteKind::staged, "there is no GPU memory that both processes can map"};
    }
  }
  message.route = routes_.write(receive->route);
  post(message);
}

/// If the driver will not map the peer's memory, makes the route staged and returns null.
MappingCache::Ref Endpoint::map(Operation& operation, const BufferHandle& remote, std::size_t bytes) {
  if (operation.context == nullptr) fail_protocol("a GPU copy for a host buffer");
  try {
    return mappings_.open(operation.context, remote, bytes);
  } catch (const base::Error& error) {
    if (error.kind() != ErrorKind::driver) throw;
    operation.route = lasting_route(transfer::RouteKind::staged,
                                    fmt::format("the peer's memory could not be mapped: {}", error.what()));
    return nullptr;
  }
}

void Endpoint::add_ipc_copy(CopyQueue& queue, QueuedCopy entry) {
  ++connection_.mine().ipc_copies;
  if (connection_.theirs().closed.load() != 0) fail_closed();
  queue.add(std::move(entry));
}

/// Returns false if the other buffer cannot be mapped.
bool Endpoint::start_ipc_copy(CopyQueue& queue, const OperationRef& operation, const BufferHandle& remote) {
  QueuedCopy entry{
      operation, {operation->address, operation->address, operation->bytes}, map(*operation, remote, operation->bytes)};
  if (!entry.mapping) return false;
  (&queue == &outward_ ? entry.copy.dst : entry.copy.src) = entry.mapping->base.get() + remote.offset;
  add_ipc_copy(queue, std::move(entry));
  return true;
}

bool Endpoint::poll() {
  // Read first, so that whatever the peer said before it closed is still handled.
  const bool closed = connection_.theirs().closed.load() != 0;
  bool any = false;
  while (const auto message = connection_.theirs().control.take()) {
    const bool starts_copies =
        message->type == ControlType::accept || message->type == ControlType::accept_into_gpu_ring;
    if (!closed || !starts_copies) handle(*message);
    any = true;
  }
  if (closed) fail_closed();
  any = post_delayed_offers() || any;
  any = outward_.collect([&](QueuedCopy& entry) { on_outward_copy_finished(entry); }) || any;
  any = inward_.collect([&](QueuedCopy& entry) { on_inward_copy_finished(entry); }) || any;
  if (outward_.check_for_hang(false) || inward_.check_for_hang(false))
    base::fail(ErrorKind::closed, "the channel was closed, as a copy hangs on the GPU");
  return any;
}

void Endpoint::handle(const ControlMessage& message) {
  switch (message.type) {
    case ControlType::offer:
      if (offers_.size() >= offer_ids) fail_protocol("too many offers");
      offers_.push_back({message.offer_id, message.bytes, message.memory});
      offers_.back().tag = message.position;
      if (message.route != 0) offers_.back().forced_route = routes_.read(message.route);
      break;
    case ControlType::accept:
    case ControlType::accept_into_gpu_ring:
    case ControlType::decline:
    case ControlType::no_route:
    case ControlType::received:
      handle_answer(message);
      break;
    case ControlType::chunk:
    case ControlType::chunk_in_gpu_ring:
    case ControlType::pushed:
      handle_data(message);
      break;
    case ControlType::forget:
      mappings_.forget(message.memory.allocation);
      break;
  }
}

void Endpoint::handle_answer(const ControlMessage& message) {
  Sending& sending = sending_.at(message.offer_id);
  const OperationRef& send = sending.operation;
  const bool expected = sending.phase == Sending::Phase::offered ||
                        (sending.phase == Sending::Phase::sent && message.type == ControlType::received);
  if (!expected || (!send && message.type != ControlType::decline)) fail_protocol("an answer to no offer");
  if (message.type == ControlType::decline) {
    finish_send(message.offer_id, send ? too_long(send->bytes, message.bytes) : nullptr);
    return;
  }
  if (message.type == ControlType::no_route) {
    finish_send(message.offer_id, make_error(ErrorKind::no_route, routes_.read(message.route).reason));
    return;
  }
  send->route = routes_.read(message.route);
  if (message.type == ControlType::received) {
    finish_send(message.offer_id);
    return;
  }
  sending.phase = Sending::Phase::moving;
  send->peer_may_access = false;
  if (message.type == ControlType::accept) {
    if (message.memory.allocation != 0 && start_ipc_copy(outward_, send, message.memory)) return;
  } else if (const MappingCache::Ref mapping = map(*send, message.memory, ring_bytes)) {
    awaiting_gpu_ring_.push_back({send, mapping, mapping->base.get() + message.memory.offset});
    return;
  }
  awaiting_ring_.push_back(send);
}

void Endpoint::handle_data(const ControlMessage& message) {
  const OperationRef& receive = receiving_.at(message.offer_id);
  if (!receive) fail_protocol("data for no receive");
  if (message.type == ControlType::pushed) {
    if (receive->moved != 0 || receive->context == nullptr) fail_protocol("a copy that was not asked for");
    finish_receive(message.offer_id);
    return;
  }
  if (message.bytes > receive->bytes - receive->moved || (message.bytes == 0 && receive->bytes != 0))
    fail_protocol("more data than was offered");
  receive->route = routes_.read(message.route);
  receive->peer_may_access = false;
  const bool on_gpu = message.type == ControlType::chunk_in_gpu_ring;
  const CUdeviceptr chunk = on_gpu ? gpu_ring_in_.locate(message.position, message.bytes, *receive)
                                   : ring_in_.locate(message.position, message.bytes, *receive);
  const transfer::Copy copy{receive->address + receive->moved, chunk, message.bytes};
  receive->moved += message.bytes;
  inward_.add(
      {receive, copy, nullptr, message.position, receive->moved == receive->bytes, ring_in_.unpinnable(), on_gpu});
}

void Endpoint::fill_ring() {
  while (!awaiting_ring_.empty()) {
    const OperationRef send = awaiting_ring_.front();
    const std::size_t bytes = ring_out_.next_chunk_size(*send, awaiting_ring_.size() > 1);
    const auto position = ring_space_.reserve(bytes, connection_.theirs().drained.load(std::memory_order_acquire));
    if (!position) return;
    const transfer::Copy copy{ring_out_.locate(*position, bytes, *send), send->address + send->moved, bytes};
    send->moved += bytes;
    const bool last = send->moved == send->bytes;
    if (last) awaiting_ring_.pop_front();
    outward_.add({send, copy, nullptr, *position, last, ring_out_.unpinnable()});
    // The CPU has made this copy already, and the peer should hear of it before the next.
    if (!last && send->context == nullptr) return;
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

void Endpoint::on_outward_copy_finished(QueuedCopy& entry) {
  const std::uint32_t offer_id = *entry.operation->offer_id;
  if (entry.uses_gpu_ring) {
    --connection_.mine().ipc_copies;
  } else if (entry.mapping) {
    if (!entry.last) return;
    post({ControlType::pushed, offer_id});
    --connection_.mine().ipc_copies;
    finish_send(offer_id);
    return;
  }
  post({entry.uses_gpu_ring ? ControlType::chunk_in_gpu_ring : ControlType::chunk, offer_id, entry.copy.bytes,
        entry.position, routes_.write(entry.operation->route)});
  if (entry.last) sending_.at(offer_id).phase = Sending::Phase::sent;
}

void Endpoint::on_inward_copy_finished(QueuedCopy& entry) {
  if (entry.mapping) {
    if (entry.last) --connection_.mine().ipc_copies;
  } else {
    SharedState& mine = connection_.mine();
    (entry.uses_gpu_ring ? mine.drained_on_gpu : mine.drained).store(entry.position, std::memory_order_release);
    must_notify_peer_ = true;
  }
  if (!entry.last) return;
  const std::uint32_t offer_id = *entry.operation->offer_id;
  post({ControlType::received, offer_id, 0, 0, routes_.write(entry.operation->route)});
  finish_receive(offer_id);
}

void Endpoint::finish_receive(std::uint32_t offer_id, std::exception_ptr error) {
  --receives_;
  std::exchange(receiving_.at(offer_id), nullptr)->finish(std::move(error));
}

void Endpoint::finish_send(std::uint32_t offer_id, std::exception_ptr error) {
  if (const OperationRef send = std::exchange(sending_.at(offer_id), {}).operation) send->finish(std::move(error));
  free_offer_ids_.push_back(offer_id);
}

void Endpoint::flush() {
  if (std::exchange(must_notify_peer_, false)) connection_.their_notifier().notify();
  fill_ring();
  fill_gpu_ring();
  outward_.launch();
  inward_.launch();
}

}  // namespace gpupeer::channel
