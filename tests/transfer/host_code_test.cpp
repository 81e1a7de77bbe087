#include <gtest/gtest.h>

#include "support/buffer.hpp"
#include "transfer/batch/warp_copy.hpp"
#include "transfer/host_copy.hpp"

namespace gpupeer::transfer {
namespace {

/// Runs `copier` at every pair of alignments, with the source ending where its allocation does.
void check_every_alignment(void (*copier)(const Copy&)) {
  for (const std::size_t bytes : {0, 1, 15, 16, 17, 63, 129, 511, 512, 2047, 2048, 2049, 5000}) {
    for (std::size_t shifts = 0; shifts < std::size_t{17} * 17; ++shifts) {
      const std::size_t dst_shift = shifts / 17;
      const std::size_t src_shift = shifts % 17;
      const support::Bytes src = support::noise(src_shift + bytes, 1);
      support::Bytes dst = support::noise(dst_shift + bytes + 64, 2);
      support::Bytes expected = dst;
      std::memcpy(expected.data() + dst_shift, src.data() + src_shift, bytes);
      copier({driver::to_address(dst.data() + dst_shift), driver::to_address(src.data() + src_shift), bytes});
      ASSERT_TRUE(dst == expected) << bytes << " bytes from +" << src_shift << " to +" << dst_shift;
    }
  }
}

TEST(HostCode, KernelBodyCopiesAtEveryAlignment) {
  check_every_alignment([](const Copy& copy) {
    for (unsigned lane = 0; lane < warp_size; ++lane) warp_copy(copy, lane);
  });
}

TEST(HostCode, CopyPastCacheCopiesAtEveryAlignment) {
  check_every_alignment([](const Copy& copy) {
    copy_past_cache(driver::to_pointer(copy.dst), driver::to_pointer(copy.src), copy.bytes);
  });
}

TEST(HostCode, CopyToSharedCacheCopiesAtEveryAlignment) {
  if (!can_copy_to_shared_cache()) GTEST_SKIP() << "this processor cannot";
  check_every_alignment([](const Copy& copy) {
    copy_to_shared_cache(driver::to_pointer(copy.dst), driver::to_pointer(copy.src), copy.bytes);
  });
}

}  // namespace
}  // namespace gpupeer::transfer
