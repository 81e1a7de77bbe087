#include "channel/endpoint.hpp"

#include <utility>

namespace gpupeer::channel {
namespace {

[[noreturn]] void fail_closed() { base::fail(base::ErrorKind::closed, "the peer has closed the channel"); }

}  // namespace

OperationRef make_operation(CUdeviceptr address, std::size_t bytes, transfer::Engine* engine) {
  const transfer::Region region = engine != nullptr ? transfer::find_region(address) : transfer::Region{};
  return make_operation(address, bytes, region, region.on_gpu() ? engine->context_for(region) : nullptr);
}

Endpoint::Endpoint(const Connection& connection, const EngineSource& engine, const ChannelOptions& options,
                   RingSendEnds ring_send_ends)
    : connection_(connection),
      engine_(engine),
      on_hang_(options.on_hang),
      are_others_copying_(options.are_others_copying),
      ring_send_ends_(ring_send_ends),
      methods_(options, connection_),
      routes_(connection_),
      mappings_(engine),
      ring_out_(connection_.my_ring(), engine),
      ring_in_(connection_.their_ring(), engine),
      gpu_ring_in_(engine),
      outward_(engine, transfer::Direction::download, options.hang_limit),
      inward_(engine, transfer::Direction::upload, options.hang_limit) {
  for (std::uint32_t offer_id = offer_ids; offer_id > 0; --offer_id) free_offer_ids_.push_back(offer_id - 1);
}

std::exception_ptr Endpoint::too_long(std::size_t bytes, std::size_t room) {
  return make_error(base::ErrorKind::bad_input,
                    fmt::format("a message of {} bytes was dropped, as its receiver had room for {}", bytes, room));
}

void Endpoint::make_state_in(CUcontext context) try {
  static_cast<void>(engine_().state_of(context));
  known_context_ = context;
} catch (const driver::CudaError&) {  // NOLINT(bugprone-empty-catch): the first copy reports it, to both ends.
}

/// A load or a close would wait for copies that are under way, and nobody could then notice if one hangs.
void Endpoint::catch_up_unless_copying() {
  if (copying() || (are_others_copying_ && are_others_copying_())) return;
  outward_.catch_up_on_set_up();
  inward_.catch_up_on_set_up();
  mappings_.catch_up();
}

void Endpoint::post(const ControlMessage& message) {
  connection_.mine().control.put(message);
  must_notify_peer_ = true;
}

BufferHandle Endpoint::share(const Operation& operation, CUipcMemHandle& ipc_handle) {
  const BufferHandle memory = exports_.describe(operation, ipc_handle);
  // The peer must unmap a freed allocation before it can map one in its place.
  if (exports_.worth_searching()) report_freed_exports();
  return memory;
}

void Endpoint::report_freed_exports() {
  for (const std::uint64_t allocation : exports_.take_freed(connection_.mine().control.spare_room())) {
    post({.type = ControlType::forget, .memory = {.allocation = allocation}});
  }
}

/// If the driver will not map the peer's memory, makes the route staged and returns null.
MappingCache::Ref Endpoint::map(Operation& operation, const BufferHandle& remote, const CUipcMemHandle& ipc_handle,
                                std::size_t bytes) {
  if (operation.context == nullptr) fail_protocol("a GPU copy for a host buffer");
  try {
    return mappings_.open(operation.context, remote, ipc_handle, bytes);
  } catch (const base::Error& error) {
    if (error.kind() != base::ErrorKind::driver) throw;
    operation.route = lasting_route(transfer::RouteKind::staged,
                                    fmt::format("the peer's memory could not be mapped: {}", error.what()));
    return nullptr;
  }
}

void Endpoint::add_ipc_copy(CopyQueue& queue, QueuedCopy&& entry) {
  // Only this process writes the count. A peer that closes waits while it is not 0, so only leaving 0 needs a fence.
  std::atomic<std::uint32_t>& count = connection_.mine().ipc_copies;
  if (const std::uint32_t before = count.load(std::memory_order_relaxed); before == 0) {
    count.store(1, std::memory_order_seq_cst);
  } else {
    count.store(before + 1, std::memory_order_relaxed);
  }
  if (connection_.theirs().closed.load() != 0) fail_closed();
  queue.add(std::move(entry));
}

void Endpoint::note_end_of_ipc_copy() const {
  std::atomic<std::uint32_t>& count = connection_.mine().ipc_copies;
  count.store(count.load(std::memory_order_relaxed) - 1, std::memory_order_release);
}

/// Returns false if the other buffer cannot be mapped.
bool Endpoint::start_ipc_copy(CopyQueue& queue, const OperationRef& operation, const BufferHandle& remote) {
  const bool is_push = &queue == &outward_;
  const SharedState& theirs = connection_.theirs();
  const auto& ipc_handle = (is_push ? theirs.accepting_handles : theirs.offered_handles).at(*operation->offer_id);
  QueuedCopy entry{operation,
                   {operation->address, operation->address, operation->bytes},
                   map(*operation, remote, ipc_handle, operation->bytes)};
  if (!entry.mapping) return false;
  (is_push ? entry.copy.dst : entry.copy.src) = entry.mapping->base.get() + remote.offset;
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
  any = release_held_offers() || any;
  handle_early_accepts();
  outward_.launch_if_many();
  any = collect_outward_copies() || any;
  any = collect_inward_copies() || any;
  // A program that overlaps its messages with kernels may have an idle default stream only when they end.
  if (any) catch_up();
  if (outward_.check_for_hang(false) || inward_.check_for_hang(false))
    base::fail(base::ErrorKind::closed, "the channel was closed, as a copy hangs on the GPU");
  return any;
}

void Endpoint::handle(const ControlMessage& message) {
  switch (message.type) {
    case ControlType::offer:
      if (arrived_offers_.size() >= offer_ids) fail_protocol("too many offers");
      incoming_.at(message.offer_id) = {message.bytes, message.memory, message.position, message.route,
                                        message.with_streaming != 0};
      arrived_offers_.push_back(message.offer_id);
      break;
    case ControlType::accept:
    case ControlType::accept_into_gpu_ring:
      if (early_accepts_.size() >= offer_ids) fail_protocol("too many answers");
      is_early(message) ? early_accepts_.push_back(message) : handle_answer(message);
      break;
    case ControlType::decline:
    case ControlType::no_route:
    case ControlType::received:
      handle_answer(message);
      break;
    case ControlType::pushed:
      handle_pushed(message);
      break;
    case ControlType::chunk:
    case ControlType::chunk_in_gpu_ring:
    case ControlType::streaming:
    case ControlType::streamed:
      handle_data(message);
      break;
    case ControlType::forget:
      mappings_.forget(message.memory.allocation);
      break;
  }
}

void Endpoint::flush() {
  const auto notify_peer = [&] {
    if (std::exchange(must_notify_peer_, false)) connection_.their_notifier().notify();
  };
  notify_peer();
  fill_ring();
  notify_peer();
  fill_gpu_ring();
  outward_.launch();
  inward_.launch();
  inward_.launch_standby();
}

}  // namespace gpupeer::channel
