#include "transfer/batch/standby_kernel.hpp"

#include <algorithm>
#include <utility>

#include "driver/context.hpp"
#include "driver/streams.hpp"
#include "transfer/batch/warp_copy.hpp"
#include "transfer/context_state.hpp"

namespace gpupeer::transfer {
namespace {

/// A block moves this much in one trip across the link.
constexpr std::size_t least_piece = StandbyKernel::threads * sizeof(Quad);
/// A block that had more than this to move would be slower than a copy engine.
constexpr std::size_t longest_piece = 128 * base::kib;
/// How often a block looks for an order before it gives up. Each look takes about a microsecond.
constexpr unsigned most_polls = 100;
/// A GPU that has room starts a kernel within this time, which is less than an ordinary copy takes.
constexpr std::chrono::microseconds time_to_start(6);

constexpr unsigned orders_done(unsigned state) { return state % StandbyWords::queued; }
constexpr bool has_ended(unsigned state) { return state == orders_done(state); }

unsigned load(unsigned& state) { return std::atomic_ref(state).load(std::memory_order_acquire); }

bool may_launch(StandbySlot& slot, StandbyWords& words) {
  if (slot.refusals_left == 0) return std::ranges::all_of(words.states, has_ended, load);
  --slot.refusals_left;
  return false;
}

}  // namespace

bool StandbyKernel::can_reach(const Region& region, CUdeviceptr address, std::size_t bytes) {
  if (!region.only_on_gpu()) return false;
  if (region.kind != MemoryKind::vmm) return bytes <= region.end - address;
  CUdeviceptr begin = 0;
  std::size_t mapped = 0;
  return driver::cuda().mem_get_address_range.attempt(&begin, &mapped, address) == CUDA_SUCCESS &&
         bytes <= begin + mapped - address;
}

std::shared_ptr<StandbyKernel> StandbyKernel::launch(const std::shared_ptr<ContextState>& context, Direction direction,
                                                     std::size_t bytes) {
  StandbySlot& slot = context->standby_slot(direction);
  StandbyWords& words = context->standby_words(direction);
  // Loading the kernel would wait for the application's, and one of those may be waiting for this copy.
  if (!context->has_loaded_kernels() || slot.is_taken.exchange(true)) return nullptr;
  if (!may_launch(slot, words)) {
    slot.is_taken = false;
    return nullptr;
  }
  const unsigned blocks = std::clamp<std::size_t>(base::divide_up(bytes, least_piece), 1, StandbyWords::most_blocks);
  std::shared_ptr<StandbyKernel> standby(new StandbyKernel(context, direction, blocks));
  for (auto& orders : std::span(words.orders, blocks)) std::ranges::fill(orders, StandbyWords::Order{});
  std::fill_n(words.states, blocks, StandbyWords::queued);
  try {
    const driver::ContextScope scope(context->context());
    const driver::RelaxedCapture relaxed;
    if (!slot.stream) slot.stream = driver::make_stream();
    const unsigned writes_host = direction == Direction::download ? 1 : 0;
    context->graph_launcher().launch(context->kernel(CopyKernel::standby), blocks, threads, standby->stream(), &words,
                                     most_polls, writes_host);
  } catch (const driver::CudaError&) {
    // The ordinary copy may well work. If the context has failed, it reports that.
    std::fill_n(words.states, blocks, 0);
    return nullptr;
  }
  standby->launched_ = base::Clock::now();
  return standby;
}

StandbyKernel::StandbyKernel(std::shared_ptr<ContextState> context, Direction direction, unsigned blocks)
    : context_(std::move(context)),
      slot_(context_->standby_slot(direction)),
      words_(context_->standby_words(direction)),
      blocks_(blocks) {}

StandbyKernel::~StandbyKernel() {
  constexpr unsigned longest_pause = 1024;
  dismiss();
  if (took_last_order_) {
    slot_.pause = slot_.pause * 7 / 8;
  } else {
    slot_.refusals_left = slot_.pause = std::min(2 * slot_.pause + 1, longest_pause);
  }
  slot_.is_taken = false;
}

unsigned StandbyKernel::state_of(unsigned block) const { return load(words_.states[block]); }

/// Counts from the first block to the last before one that is not running.
unsigned StandbyKernel::running_blocks() const {
  unsigned count = 0;
  for (; count < blocks_; ++count) {
    while (state_of(count) == StandbyWords::queued && base::Clock::now() - launched_ < time_to_start) {
    }
    if ((state_of(count) & StandbyWords::running) == 0) break;
  }
  return count;
}

void StandbyKernel::give_order(unsigned block, const Copy& piece) const {
  auto* word = std::begin(words_.orders[block][orders_].words);
  for (const auto value : {piece.dst, piece.src, piece.src + piece.bytes})
    std::atomic_ref(*word++).store(value, std::memory_order_release);
}

void StandbyKernel::dismiss_from(unsigned first_block) const {
  for (unsigned block = first_block; block < blocks_; ++block)
    give_order(block, {StandbyWords::dismissal, StandbyWords::dismissal, 0});
}

void StandbyKernel::dismiss() noexcept {
  // The words are freed with the context.
  if (!std::exchange(is_dismissed_, true) && orders_ < StandbyWords::most_orders && context_->alive()) dismiss_from(0);
}

std::optional<unsigned> StandbyKernel::start(std::span<const Copy> copies) {
  took_last_order_ = false;
  if (is_dismissed_ || orders_ + copies.size() > StandbyWords::most_orders) return std::nullopt;
  const unsigned running = running_blocks();
  // Ends that are aligned differently cross the link in shorter words, of four bytes or only one.
  const auto suits = [&](const Copy& copy) {
    const auto skew = copy.dst ^ copy.src;
    const std::size_t longest = skew % sizeof(Quad) == 0 ? longest_piece : longest_piece / 4;
    return copy.bytes <= running * longest && skew % sizeof(unsigned) == 0;
  };
  if (running == 0 || (orders_ != 0 && running < blocks_) || !std::ranges::all_of(copies, suits)) return std::nullopt;
  dismiss_from(running);
  blocks_ = running;
  for (const Copy& copy : copies) {
    const std::size_t piece = base::round_up(base::divide_up(copy.bytes, blocks_), least_piece);
    for (unsigned block = 0; block < blocks_; ++block) {
      const std::size_t offset = std::min<std::size_t>(block * piece, copy.bytes);
      give_order(block, {copy.dst + offset, copy.src + offset, std::min<std::size_t>(piece, copy.bytes - offset)});
    }
    ++orders_;
  }
  took_last_order_ = true;
  return orders_;
}

StandbyKernel::Progress StandbyKernel::progress(unsigned number) const {
  if (!context_->alive()) base::fail(base::ErrorKind::closed, "a GPU was reset before its message was complete");
  Progress progress = Progress::copied;
  for (unsigned block = 0; block < blocks_; ++block) {
    const unsigned state = state_of(block);
    if (orders_done(state) >= number) continue;
    if (!has_ended(state)) return Progress::copying;
    progress = Progress::incomplete;
  }
  return progress;
}

StandbyKernel::Progress StandbyKernel::wait_for(unsigned number) const {
  constexpr std::chrono::microseconds between_queries(30);
  for (auto last_asked = base::Clock::now();;) {
    if (const Progress answer = progress(number); answer != Progress::copying) return answer;
    if (base::Clock::now() - last_asked < between_queries) continue;
    const driver::ContextScope scope(context_->context());
    const driver::RelaxedCapture relaxed;
    static_cast<void>(driver::is_idle(stream()));
    last_asked = base::Clock::now();
  }
}

}  // namespace gpupeer::transfer
