// This file runs the threads of a kernel that sim/translator has turned into C++. Each thread of a block runs until it
// ends, reaches a barrier or polls memory. Blocks run one after another, unless the GPU is eager.
#pragma once

#include <algorithm>
#include <array>
#include <coroutine>
#include <cstring>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sim/cuda/kernels/instructions.hpp"
#include "sim/cuda/kernels/kernel_memory.hpp"

namespace gpupeer::sim {

struct Dimensions {
  unsigned x = 0;
  unsigned y = 0;
  unsigned z = 0;

  /// Advances this index, with x changing fastest. Returns false once it has passed the last index within `size`.
  bool advance_within(const Dimensions& size) {
    if (++x < size.x) return true;
    x = 0;
    if (++y < size.y) return true;
    y = 0;
    return ++z < size.z;
  }
};

/// What the threads of one block know of their launch.
struct Grid {
  KernelMemory& memory;
  const std::byte* arguments;  ///< The arguments, without padding between them.
  Dimensions blocks;
  Dimensions threads;
  Dimensions block;  ///< The index of their block.

  template <class T, std::size_t Count>
  [[nodiscard]] std::array<T, Count> argument(std::size_t offset) const {
    std::array<T, Count> values;
    std::memcpy(values.data(), arguments + offset, sizeof values);
    return values;
  }
};

/// The reason why a thread has stopped running.
enum class Pause { ended, barrier, warp_barrier, polling };

/// A thread of a kernel that can pause. It is a coroutine, which yields the reason for each pause.
class Thread {
 public:
  struct promise_type {
    Pause pause = Pause::ended;

    Thread get_return_object() { return Thread(std::coroutine_handle<promise_type>::from_promise(*this)); }
    static std::suspend_always initial_suspend() { return {}; }
    static std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(Pause reason) {
      pause = reason;
      return {};
    }
    void return_void() { pause = Pause::ended; }
    static void unhandled_exception() { throw; }
  };

  void run() const { handle().resume(); }
  [[nodiscard]] Pause pause() const { return handle().promise().pause; }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  struct Destroy {
    void operator()(void* frame) const { Handle::from_address(frame).destroy(); }
  };

  explicit Thread(Handle handle) : frame_(handle.address()) {}
  [[nodiscard]] Handle handle() const { return Handle::from_address(frame_.get()); }

  std::unique_ptr<void, Destroy> frame_;
};

/// Remembers the address that each of a thread's volatile loads last read.
template <int Loads>
class PollDetector {
 public:
  /// Returns whether a load is about to read the same address again without the thread having paused for that. The
  /// thread is then polling, and must let others run first.
  bool polls_again(int load, std::uint64_t address) {
    const bool again = addresses_[load] == address;
    if (again) addresses_ = {};
    addresses_[load] = address;
    return again;
  }

 private:
  std::array<std::uint64_t, Loads> addresses_{};
};

/// Releases a barrier if every one of these threads that has not ended waits at it. Returns whether it did.
inline bool release_barrier(std::span<const Thread> threads, Pause barrier) {
  const auto waits = [&](const Thread& thread) { return thread.pause() == barrier; };
  const auto is_elsewhere = [&](const Thread& thread) { return !waits(thread) && thread.pause() != Pause::ended; };
  if (std::ranges::any_of(threads, is_elsewhere) || std::ranges::none_of(threads, waits)) return false;
  for (const Thread& thread : threads) {
    if (waits(thread)) thread.run();
  }
  return true;
}

/// A block that has started.
struct Block {
  Grid grid;
  std::vector<std::byte> shared;
  std::vector<Thread> threads;  ///< It has none if the kernel cannot pause.
};

/// Runs a block's paused threads until they have nothing left to do for each other. Returns whether all have ended.
inline bool run_until_idle(Block& block) {
  constexpr std::size_t warp_size = 32;
  const std::span<const Thread> threads = block.threads;
  block.grid.memory.use_shared(block.shared);
  while (std::ranges::any_of(threads, [](const Thread& thread) { return thread.pause() != Pause::ended; })) {
    bool advanced = release_barrier(threads, Pause::barrier);
    for (std::size_t first = 0; first < threads.size(); first += warp_size) {
      const auto warp = threads.subspan(first, std::min(warp_size, threads.size() - first));
      for (const Thread& thread : warp) {
        if (thread.pause() != Pause::polling) continue;
        thread.run();
        advanced = advanced || thread.pause() != Pause::polling;
      }
      advanced = release_barrier(warp, Pause::warp_barrier) || advanced;
    }
    if (!block.grid.memory.take_shared_change() && !advanced) return false;
  }
  return true;
}

template <class Kernel>
void start_threads(Block& block) {
  block.shared.assign(Kernel::shared_bytes, std::byte{0xa5});  // It need not be zero on a GPU.
  block.grid.memory.use_shared(block.shared);
  Dimensions index;
  do {
    if constexpr (std::is_void_v<decltype(Kernel::run(block.grid, index))>) {
      Kernel::run(block.grid, index);
    } else {
      block.threads.emplace_back(Kernel::run(block.grid, index)).run();
    }
  } while (index.advance_within(block.grid.threads));
}

/// A translated `Kernel` has the number of its memory instructions, the size of its shared memory, and a function `run`
/// for one thread. That returns a Thread if the kernel can pause. Up to `resident_blocks` may be waiting at once, and
/// other kernels get their turn only while all of those are.
template <class Kernel>
void run_grid(Grid grid, std::size_t resident_blocks) {
  grid.memory.expect_accesses(Kernel::accesses);
  std::list<Block> waiting;
  for (bool has_more = true; has_more || !waiting.empty();) {
    if (has_more && waiting.size() < resident_blocks) {
      waiting.push_back({grid});
      start_threads<Kernel>(waiting.back());
      if (run_until_idle(waiting.back())) waiting.pop_back();
      has_more = grid.block.advance_within(grid.blocks);
    } else {
      grid.memory.await_write();
      std::erase_if(waiting, run_until_idle);
    }
  }
}

/// A kernel that has been translated to run on the host.
struct HostKernel {
  std::vector<std::size_t> parameter_sizes;
  void (*run)(Grid, std::size_t resident_blocks) = nullptr;
  const char* unknown_instruction = nullptr;  ///< If `run` is null, the instruction that could not be translated.
};

/// Makes a kernel known under the name of its PTX entry.
struct KernelRegistration {
  KernelRegistration(const char* name, HostKernel kernel);
};

}  // namespace gpupeer::sim
