// Keeps the memory of freed objects for the next ones of the same size. Every message makes a few objects, and with
// many messages in flight malloc takes as long as the real MPI does.
#pragma once

#include <algorithm>
#include <cstddef>
#include <new>
#include <utility>

#include "base/units.hpp"

// The sanitizers' header is installed only for development.
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes)
#endif

namespace gpupeer::base {

/// Each thread has its own list, so no lock is needed. Any thread may give a block back.
template <std::size_t bytes>
class FreeList {
 public:
  static constexpr std::size_t most_kept = std::min<std::size_t>(2048, 2 * mib / bytes);

  [[nodiscard]] static void* take() {
    List& own = list;
    if (own.first == nullptr) return ::operator new(bytes);
    --own.count;
    ASAN_UNPOISON_MEMORY_REGION(own.first, bytes);
    return std::exchange(own.first, own.first->next);
  }

  static void give(void* block) noexcept {
    List& own = list;
    if (own.count >= most_kept) {
      ::operator delete(block);
      return;
    }
    if (own.count++ == 0) empty_when_thread_ends();
    own.first = new (block) Link{own.first};
    ASAN_POISON_MEMORY_REGION(own.first + 1, bytes - sizeof(Link));
  }

 private:
  struct Link {
    Link* next;
  };
  static_assert(bytes >= sizeof(Link));

  /// It has no destructor, since other destructors may still free objects while their thread ends.
  struct List {
    Link* first;
    std::size_t count;
  };
  static inline thread_local constinit List list{};

  struct Emptier {
    ~Emptier() {
      while (list.first != nullptr) ::operator delete(take());
      list.count = most_kept;  // From now on it keeps nothing.
    }
  };
  static void empty_when_thread_ends() { thread_local const Emptier emptier; }
};

/// The allocator for std::allocate_shared, which asks for one object at a time.
template <class T>
struct RecyclingAllocator {
  using value_type = T;

  RecyclingAllocator() = default;
  template <class Other>
  explicit RecyclingAllocator(const RecyclingAllocator<Other>& /*other*/) {}
  bool operator==(const RecyclingAllocator&) const = default;

  [[nodiscard]] T* allocate(std::size_t /*one*/) { return static_cast<T*>(FreeList<sizeof(T)>::take()); }
  void deallocate(T* object, std::size_t /*one*/) noexcept { FreeList<sizeof(T)>::give(object); }
};

/// Makes `new` and `delete` recycle the objects of a final class that derives from it.
template <class Derived>
class Recycled {
 public:
  static void* operator new(std::size_t /*bytes*/) { return FreeList<sizeof(Derived)>::take(); }
  static void operator delete(void* object) noexcept { FreeList<sizeof(Derived)>::give(object); }

 private:
  friend Derived;
  Recycled() = default;
};

}  // namespace gpupeer::base
