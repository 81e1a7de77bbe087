#include "transfer/standby/standby_kernel.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "driver/context.hpp"
#include "driver/streams.hpp"
#include "transfer/batch/warp_copy.hpp"
#include "transfer/context_state.hpp"

namespace gpupeer::transfer {
namespace {

/// A block moves this much in one trip across the link.
constexpr std::size_t least_piece = StandbyKernel::threads * sizeof(Quad);
/// How often a lingering block looks for an order. That covers the time from one call's end to the next one's start.
constexpr unsigned lingering_polls = 16;
/// A GPU that has room starts a kernel within this time, which is less than an ordinary copy takes.
constexpr std::chrono::microseconds time_to_start(6);

constexpr unsigned orders_done(unsigned state) { return state % StandbyWords::queued; }
constexpr bool has_ended(unsigned state) { return state == orders_done(state); }
constexpr bool is_running(unsigned state) { return (state & StandbyWords::running) != 0; }

unsigned load(unsigned& state) { return std::atomic_ref(state).load(std::memory_order_acquire); }

StandbySlots::OfDirection& of_direction(ContextState& context, Direction direction) {
  return context.standby_slots().directions.at(static_cast<std::size_t>(direction));
}

/// Says how often the blocks in a range may look for one of their orders. With 0 they end.
void allow_polls(StandbyWords& words, unsigned order, unsigned first_block, unsigned end, unsigned polls) {
  for (unsigned block = first_block; block < end && order < StandbyWords::most_orders; ++block) {
    for (auto& word : words.orders[order][block].words) std::atomic_ref(word).store(polls, std::memory_order_release);
  }
}

void keep_blocks(StandbySlot& slot, StandbyWords& words, unsigned blocks) {
  allow_polls(words, slot.orders, blocks, slot.blocks, 0);
  slot.blocks = blocks;
}

Copy piece_of(const Copy& copy, unsigned index, unsigned pieces) {
  const std::size_t piece = base::round_up(base::divide_up(copy.bytes, pieces), least_piece);
  return copy.part(std::min<std::size_t>(index * piece, copy.bytes), piece);
}

void write_order(StandbyWords::Order& order, const Copy& piece, CUdeviceptr count, Direction direction) {
  const auto set = [&](StandbyWords::OrderWord word, unsigned long long value) {
    std::atomic_ref(order.words[word]).store(value | StandbyWords::given, std::memory_order_release);
  };
  set(StandbyWords::dst, piece.dst);
  set(StandbyWords::src, piece.src);
  set(StandbyWords::bytes, piece.bytes);
  set(StandbyWords::count, count);
  set(StandbyWords::is_download, direction == Direction::download ? 1 : 0);
}

unsigned blocks_for(std::size_t bytes, unsigned copies) {
  return std::clamp<std::size_t>(copies * base::divide_up(bytes, least_piece), 1, StandbyWords::most_blocks);
}

/// Makes up to `wanted` blocks of a lingering kernel wait for orders again, if it still has the `needed` ones. Its
/// other blocks are dismissed.
bool take_over(StandbySlot& slot, StandbyWords& words, unsigned needed, unsigned wanted) {
  const unsigned blocks = std::min(slot.blocks, wanted);
  const bool suits = blocks >= needed && std::ranges::all_of(std::span(words.states, blocks), is_running, load);
  keep_blocks(slot, words, suits ? blocks : 0);
  allow_polls(words, slot.orders, 0, slot.blocks, StandbyWords::most_polls);
  return suits;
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

// Ends that are aligned differently cross the link in shorter words, of four bytes or only one.
bool StandbyKernel::suits(const Copy& copy, unsigned blocks) {
  const auto skew = copy.dst ^ copy.src;
  const std::size_t longest_piece = (skew % sizeof(Quad) == 0 ? 128 : 64) * base::kib;
  return blocks != 0 && copy.bytes <= std::min(blocks * longest_piece, 512 * base::kib) && skew % sizeof(unsigned) == 0;
}

bool StandbyKernel::suits_streaming(const Copy& copy) {
  return copy.bytes >= 384 * base::kib && copy.bytes <= 4 * base::mib && (copy.dst | copy.src) % sizeof(Quad) == 0;
}

std::shared_ptr<StandbyKernel> StandbyKernel::reserve(const std::shared_ptr<ContextState>& context,
                                                      const StandbyWork& work) {
  const auto [direction, bytes, copies, is_streamed] = work;
  // Loading the kernel would wait for the application's, and one of those may be waiting for this copy.
  if (!context->has_loaded_kernels()) return nullptr;
  const unsigned blocks = blocks_for(bytes, copies);
  auto& slots = context->standby_slots().slots;
  StandbySlots::OfDirection& own = of_direction(*context, direction);
  std::unique_ptr<StandbyKernel> kernel;  // Its destructor takes the lock.
  const std::lock_guard lock(context->standby_slots().mutex);
  if (own.has_kernel) return nullptr;
  for (std::size_t index = 0; index < slots.size() && !kernel; ++index) {
    base::Backoff* const lingering =
        slots[index].is_taken ? nullptr : std::exchange(slots[index].lingering_backoff, nullptr);
    if (lingering == nullptr) continue;
    if (take_over(slots[index], context->standby_words(index), blocks_for(bytes, 1), blocks)) {
      kernel.reset(new StandbyKernel(context, direction, index, lingering));
    } else {
      lingering->note_miss();
    }
  }
  if (kernel || (!is_streamed && !own.launching.try_attempt())) return kernel;
  for (std::size_t index = 0; index < slots.size() && !kernel; ++index) {
    if (slots[index].is_taken || !std::ranges::all_of(context->standby_words(index).states, has_ended, load)) continue;
    kernel.reset(new StandbyKernel(context, direction, index, is_streamed ? nullptr : &own.launching));
    kernel->needs_launch_ = true;
    slots[index].blocks = blocks;
    slots[index].orders = 0;
  }
  return kernel;
}

/// Needs the slots' mutex.
StandbyKernel::StandbyKernel(std::shared_ptr<ContextState> context, Direction direction, std::size_t slot,
                             base::Backoff* backoff)
    : context_(std::move(context)),
      direction_(direction),
      slot_(context_->standby_slots().slots.at(slot)),
      words_(context_->standby_words(slot)),
      backoff_(backoff) {
  slot_.is_taken = true;
  of_direction(*context_, direction_).has_kernel = true;
}

StandbyKernel::~StandbyKernel() {
  dismiss();
  const std::lock_guard lock(context_->standby_slots().mutex);
  if (backoff_ != nullptr) last_order_ ? backoff_->note_use() : backoff_->note_miss();
  slot_.is_taken = false;
  of_direction(*context_, direction_).has_kernel = false;
}

void StandbyKernel::launch() {
  // The words are freed with the context.
  if (!std::exchange(needs_launch_, false) || is_dismissed_ || !context_->alive()) return;
  allow_polls(words_, 0, 0, slot_.blocks, StandbyWords::most_polls);
  std::fill_n(words_.states, slot_.blocks, StandbyWords::queued);
  try {
    const driver::ContextScope scope(context_->context());
    const driver::RelaxedCapture relaxed;
    context_->graph_launcher().launch(context_->kernel(CopyKernel::standby), slot_.blocks, threads, stream(), &words_);
  } catch (const driver::CudaError&) {
    // The ordinary copy may well work. If the context has failed, it reports that.
    std::fill_n(words_.states, slot_.blocks, 0);
  }
  launched_ = base::Clock::now();
}

/// Counts from the first block to the last before one that is not running. It waits for those that have only just been
/// launched.
unsigned StandbyKernel::running_blocks(base::Clock::duration extra_time) const {
  if (is_dismissed_ || !context_->alive()) return 0;
  unsigned count = 0;
  for (; count < slot_.blocks; ++count) {
    unsigned& state = words_.states[count];
    while (load(state) == StandbyWords::queued && base::Clock::now() - launched_ < time_to_start + extra_time) {
    }
    if (!is_running(load(state))) break;
  }
  return count;
}

void StandbyKernel::dismiss() noexcept {
  if (std::exchange(is_dismissed_, true) || !context_->alive()) return;
  if (last_order_ && slot_.orders + most_copies <= StandbyWords::most_orders) {
    const std::lock_guard lock(context_->standby_slots().mutex);
    if (base::Backoff& lingering = of_direction(*context_, *last_order_).lingering; lingering.try_attempt())
      slot_.lingering_backoff = &lingering;
  }
  allow_polls(words_, slot_.orders, 0, slot_.blocks, slot_.lingering_backoff != nullptr ? lingering_polls : 0);
}

/// Gives every block its next order, and returns its number. Each copy gets an equal share of the blocks.
unsigned StandbyKernel::give_order(Direction direction, std::span<const Copy> copies, CUdeviceptr counts) {
  // A block looks for the order after this one as soon as it has finished.
  allow_polls(words_, slot_.orders + 1, 0, slot_.blocks, StandbyWords::most_polls);
  const unsigned share = slot_.blocks / copies.size();
  for (unsigned block = 0; block < slot_.blocks; ++block) {
    const Copy piece = block / share < copies.size() ? piece_of(copies[block / share], block % share, share) : Copy{};
    const CUdeviceptr count = counts != 0 ? counts + block * sizeof(StreamedCount) : 0;
    write_order(words_.orders[slot_.orders][block], piece, count, direction);
  }
  last_order_ = direction;
  has_had_orders_ = true;
  return ++slot_.orders;
}

std::optional<unsigned> StandbyKernel::start(Direction direction, std::span<const Copy> copies) {
  last_order_.reset();
  if (copies.empty() || slot_.orders + copies.size() > StandbyWords::most_orders) return std::nullopt;
  const unsigned running = running_blocks();
  const auto all_suit = [&](unsigned blocks) {
    return std::ranges::all_of(copies, [&](const Copy& copy) { return suits(copy, blocks); });
  };
  // `progress` must go on asking all blocks about the earlier orders.
  if ((has_had_orders_ && running < slot_.blocks) || !all_suit(running)) return std::nullopt;
  keep_blocks(slot_, words_, running);
  // Each order costs a few trips across the link, so the copies share one if there are blocks enough.
  if (all_suit(running / copies.size())) return give_order(direction, copies);
  for (const Copy& copy : copies) give_order(direction, {&copy, 1});
  return slot_.orders;
}

std::optional<unsigned> StandbyKernel::start_streamed(Direction direction, const Copy& copy, CUdeviceptr counts) {
  last_order_.reset();
  // No other upload could start before the download has finished, which takes at least this long.
  constexpr std::size_t bytes_per_microsecond = 50'000;
  const std::chrono::microseconds extra_time(direction == Direction::upload ? copy.bytes / bytes_per_microsecond : 0);
  if (slot_.orders == StandbyWords::most_orders || running_blocks(extra_time) < StandbyWords::most_blocks)
    return std::nullopt;
  return give_order(direction, {&copy, 1}, counts);
}

StandbyKernel::Progress StandbyKernel::progress(unsigned number) const {
  if (!context_->alive()) base::fail(base::ErrorKind::closed, "a GPU was reset before its message was complete");
  Progress progress = Progress::copied;
  for (unsigned block = 0; block < slot_.blocks; ++block) {
    const unsigned state = load(words_.states[block]);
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
