// One copy between two addresses. The copy kernel uses this header too, so it includes no other.
#pragma once

namespace gpupeer::transfer {

/// To a GPU from host memory, or the other way.
enum class Direction { upload, download };

struct Copy {
  unsigned long long dst;
  unsigned long long src;
  unsigned long long bytes;

  /// This is written so as not to branch on which end is the lower, which the CPU would mispredict in a scattered list.
  [[nodiscard]] constexpr bool overlaps() const { return (dst - src < src - dst ? dst - src : src - dst) < bytes; }

  /// At most `most` bytes from `offset` on. The offset must not be beyond the end.
  [[nodiscard]] constexpr Copy part(unsigned long long offset, unsigned long long most) const {
    return {dst + offset, src + offset, bytes - offset < most ? bytes - offset : most};
  }
};

/// Divides a copy into parts of at most `most` bytes, and calls `visit` with each in order.
template <class Visit>
void for_each_part(const Copy& copy, unsigned long long most, Visit visit) {
  for (unsigned long long at = 0; at < copy.bytes; at += most) visit(copy.part(at, most));
}

}  // namespace gpupeer::transfer
