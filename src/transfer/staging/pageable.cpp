#include "transfer/staging/pageable.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstring>
#include <thread>
#include <utility>

#include "driver/streams.hpp"
#include "transfer/host_copy.hpp"
#include "transfer/trace.hpp"

namespace gpupeer::transfer {
namespace {

constexpr std::size_t smallest_piece = 32 * base::kib;
constexpr std::size_t largest_piece = 256 * base::kib;
constexpr std::size_t smallest_chunk = 256 * base::kib;
constexpr std::size_t largest_chunk = 4 * base::mib;
/// With this many helpers at work, the caller does more good by keeping the DMA engine fed than by moving data too.
constexpr std::size_t ample_helpers = 6;

using HostCopy = void (*)(std::byte* dst, const std::byte* src, std::size_t bytes) noexcept;

/// The DMA engine is slow on lines that a core still holds, so uploads leave none there. A short download is left in
/// the cache for its reader, while a long one would only read the destination's old contents for nothing.
HostCopy host_copy_for(std::size_t bytes, Direction direction) {
  if (direction == Direction::upload) return can_copy_to_shared_cache() ? copy_to_shared_cache : copy_past_cache;
  if (bytes > 8 * base::mib) return copy_past_cache;
  return [](std::byte* dst, const std::byte* src, std::size_t length) noexcept { std::memcpy(dst, src, length); };
}

/// Some hosts upload faster from a smaller ring. Downloads halve in speed unless theirs outgrows the cores' caches.
std::size_t ring_bytes(const BufferLease& lease, Direction direction) {
  return std::min(lease.bytes(), direction == Direction::upload ? 4 * largest_chunk : largest_buffer);
}

/// One copy, through a ring of pinned memory. A piece is what a thread moves at a time, and all positions are counted
/// in pieces. A chunk is a run of pieces that the DMA engine moves in one go. Chunks are short while either side
/// waits for the other, as at the start and the end, and long otherwise, since the engine pauses between two.
class PageableCopy final : public SharedTask {
 public:
  PageableCopy(const Copy& copy, Direction direction, const BufferLease& lease)
      : copy_(copy),
        upload_(direction == Direction::upload),
        host_copy_(host_copy_for(copy.bytes, direction)),
        lease_(lease),
        events_(lease.events_in(*lease.caller().state).slot_drained),
        piece_(std::min(std::clamp<std::size_t>(std::bit_floor(copy.bytes / 64), smallest_piece, largest_piece),
                        lease.bytes() / 4)),
        pieces_(base::divide_up(copy.bytes, piece_)),
        ring_(std::min(ring_bytes(lease, direction) / piece_, moved_marks_.size())),
        long_chunk_(std::min(largest_chunk / piece_, ring_ / 4)),
        short_chunk_(std::min(smallest_chunk / piece_, long_chunk_)) {
    open_pieces(upload_ ? ring_ : 0);
  }

  [[nodiscard]] std::size_t pieces() const { return pieces_; }

  void help() noexcept override {
    helpers_.fetch_add(1, std::memory_order_relaxed);
    while (next_piece_.load(std::memory_order_relaxed) < pieces_) {
      if (!move_piece()) std::this_thread::yield();
    }
  }

  /// Makes every driver call, and moves pieces in between. Returns once the pageable memory is done with.
  void run() {
    while ((upload_ ? issued_ : moved_) < pieces_) {
      while (moved_marks_[moved_ % ring_].load(std::memory_order_acquire) == moved_ + 1) ++moved_;
      if (const std::size_t chunk = chunks_in_flight() < max_slots ? next_chunk() : 0; chunk > 0) {
        issue(chunk);
      } else if (!collect_finished_chunk() && (has_ample_help() || !move_piece())) {
        std::this_thread::yield();
      }
    }
  }

  /// Tells the helpers to leave.
  void close() noexcept { next_piece_.store(pieces_, std::memory_order_relaxed); }

 private:
  [[nodiscard]] std::byte* pinned_at(std::size_t piece) const { return lease_.data() + piece % ring_ * piece_; }
  [[nodiscard]] std::size_t bytes_in(std::size_t first, std::size_t count) const {
    return std::min<std::size_t>(count * piece_, copy_.bytes - first * piece_);
  }
  [[nodiscard]] std::size_t chunks_in_flight() const { return chunks_issued_ - chunks_finished_; }
  [[nodiscard]] bool has_ample_help() const { return helpers_.load(std::memory_order_relaxed) >= ample_helpers; }

  void open_pieces(std::size_t end) { open_pieces_.store(std::min(pieces_, end), std::memory_order_release); }

  /// How many pieces to give the DMA engine now. A chunk never wraps round the ring.
  [[nodiscard]] std::size_t next_chunk() const {
    const std::size_t most = std::min({long_chunk_, pieces_ - issued_, ring_ - issued_ % ring_});
    if (upload_) {
      const std::size_t ready = std::min(moved_ - issued_, most);
      return ready >= std::min(chunks_in_flight() < 2 ? short_chunk_ : long_chunk_, most) ? ready : 0;
    }
    const std::size_t wanted = std::min(std::max(std::min(issued_, (pieces_ - issued_) / 2), short_chunk_), most);
    return issued_ + wanted <= moved_ + ring_ ? wanted : 0;
  }

  void issue(std::size_t count) {
    const std::size_t offset = issued_ * piece_;
    const CUdeviceptr pinned = driver::to_address(pinned_at(issued_));
    driver::cuda().memcpy_async(upload_ ? copy_.dst + offset : pinned, upload_ ? pinned : copy_.src + offset,
                                bytes_in(issued_, count), lease_.caller().stream);
    issued_ += count;
    if (upload_ && issued_ == pieces_) return;
    const std::size_t slot = chunks_issued_++ % max_slots;
    chunk_ends_[slot] = issued_;
    lease_.caller().record(events_[slot].get());
  }

  bool collect_finished_chunk() {
    const std::size_t slot = chunks_finished_ % max_slots;
    if (chunks_in_flight() == 0 || !driver::has_happened(events_[slot].get())) return false;
    ++chunks_finished_;
    open_pieces(chunk_ends_[slot] + (upload_ ? ring_ : 0));
    return true;
  }

  bool move_piece() noexcept {
    std::size_t piece = next_piece_.load(std::memory_order_relaxed);
    do {
      if (piece >= open_pieces_.load(std::memory_order_acquire)) return false;
    } while (!next_piece_.compare_exchange_weak(piece, piece + 1, std::memory_order_relaxed));

    const std::size_t bytes = bytes_in(piece, 1);
    std::byte* const pageable = driver::to_pointer((upload_ ? copy_.src : copy_.dst) + piece * piece_);
    std::byte* const dst = upload_ ? pinned_at(piece) : pageable;
    const std::byte* const src = upload_ ? pageable : pinned_at(piece);
    host_copy_(dst, src, bytes);
    moved_marks_[piece % ring_].store(piece + 1, std::memory_order_release);
    return true;
  }

  /// For each place in the ring, one more than the number of the last piece that a thread moved there.
  std::array<std::atomic<std::size_t>, largest_buffer / largest_piece> moved_marks_{};
  Copy copy_;
  bool upload_;
  HostCopy host_copy_;
  const BufferLease& lease_;
  const std::array<driver::Event, max_slots>& events_;
  std::size_t piece_;  ///< In bytes.
  std::size_t pieces_;
  std::size_t ring_;
  std::size_t long_chunk_;
  std::size_t short_chunk_;
  std::atomic<std::size_t> helpers_ = 0;
  alignas(64) std::atomic<std::size_t> next_piece_ = 0;
  std::atomic<std::size_t> open_pieces_ = 0;  ///< Threads may move the pieces before this one.

  // Only the caller's thread uses these.
  alignas(64) std::size_t moved_ = 0;  ///< The threads are done with all pieces before this one.
  std::size_t issued_ = 0;             ///< The DMA engine has been given all pieces before this one.
  std::size_t chunks_issued_ = 0;
  std::size_t chunks_finished_ = 0;
  std::array<std::size_t, max_slots> chunk_ends_{};
};

struct StopHelpers {
  ThreadPool* threads;
  void operator()(PageableCopy* task) const noexcept {
    task->close();
    threads->end();
  }
};

}  // namespace

bool is_worth_threads(std::size_t bytes) {
  using Clock = std::chrono::steady_clock;
  constexpr std::size_t least_lone_copy = 3 * base::mib;
  if (bytes < least_threaded_copy) return false;
  // The time by which the last copy has surely ended, even at 4 GB/s, and a loop has come round to the next.
  thread_local Clock::time_point series_ends;
  const Clock::time_point now = Clock::now();
  const bool follows_another = now < series_ends;
  series_ends = now + std::chrono::nanoseconds(bytes / 4) + std::chrono::microseconds(200);
  return follows_another || bytes >= least_lone_copy;
}

bool copy_pageable(const Copy& copy, Direction direction, const EngineStream& stream, StagingBufferPool& pool,
                   ThreadPool& threads) {
  if (threads.size() == 0) return false;
  const TraceRange range("gpupeer: pageable copy");
  // Earlier work may write the source. Waiting for it first also keeps a stalled stream from holding a buffer.
  stream.synchronize();
  BufferLease lease({pool, stream.state}, stream, copy.bytes, FirstUse::host);
  if (!lease) return false;

  PageableCopy task(copy, direction, lease);
  if (!threads.begin(task, std::min(threads.size(), task.pieces() / 4))) return false;
  {
    const base::Owner<PageableCopy*, StopHelpers> helped(&task, {&threads});
    task.run();
  }
  lease.wait_and_finish();
  return true;
}

}  // namespace gpupeer::transfer
