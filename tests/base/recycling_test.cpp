#include "base/recycling.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

namespace gpupeer::base {
namespace {

struct Reused final : Recycled<Reused> {
  std::array<int, 25> values{};
};

TEST(Recycling, GivesTheMemoryOfAFreedObjectToTheNextOne) {
  auto first = std::make_unique<Reused>();
  const auto address = reinterpret_cast<std::uintptr_t>(first.get());
  first.reset();
  const auto second = std::make_unique<Reused>();
  const auto third = std::make_unique<Reused>();
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(second.get()), address);
  EXPECT_NE(third.get(), second.get());
}

// The leak checker of a sanitized build sees whether the threads' lists are freed when they end.
TEST(Recycling, NeverGivesOutABlockTwiceWhicheverThreadFreesIt) {
  constexpr std::size_t count = 3 * FreeList<sizeof(std::size_t)>::most_kept;
  std::vector<std::shared_ptr<std::size_t>> numbers;
  const auto make_anew = [&] {
    numbers.clear();
    for (std::size_t index = 0; index < count; ++index)
      numbers.push_back(std::allocate_shared<std::size_t>(RecyclingAllocator<std::size_t>(), index));
    for (std::size_t index = 0; index < count; ++index) ASSERT_EQ(*numbers[index], index);
  };
  for (int round = 0; round < 3; ++round) {
    make_anew();
    std::thread(make_anew).join();
  }
}

// Here too, it is the leak checker that would notice a block left on the list.
TEST(Recycling, AnObjectMayBeFreedAfterItsThreadHasEmptiedItsList) {
  bool was_freed = false;
  std::thread([&] {
    // It is made before the list, and so is destroyed after it.
    thread_local std::shared_ptr<Reused> last(new Reused, [&](const Reused* object) {
      delete object;
      was_freed = true;
    });
    static_cast<void>(std::make_unique<Reused>());
  }).join();
  EXPECT_TRUE(was_freed);
}

}  // namespace
}  // namespace gpupeer::base
