// The arithmetic of reductions. The type and the operation are chosen at run time: a link is far slower than these
// branches, and one small kernel loads much sooner than sixty special ones.
#pragma once

#include "collective/kernels/memory.hpp"

namespace gpupeer::collective {

DEVICE float as_float(Word bits) { return __builtin_bit_cast(float, static_cast<unsigned>(bits)); }
DEVICE Word bits_of(float value) { return __builtin_bit_cast(unsigned, value); }
DEVICE double as_double(Word bits) { return __builtin_bit_cast(double, bits); }
DEVICE Word bits_of(double value) { return __builtin_bit_cast(Word, value); }

DEVICE bool is_half(Arithmetic arithmetic) {
  return arithmetic.encoding == Encoding::float16 || arithmetic.encoding == Encoding::bfloat16;
}

/// Turns the 16-bit number in the low bits of a word into the bits of a float.
DEVICE Word widen_half(Word bits, Encoding encoding) {
  const auto half = static_cast<unsigned short>(bits);
  if (encoding == Encoding::bfloat16) return Word{half} << 16;
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return bits_of(value);
}

/// The reverse, rounding to the nearest and ties to even.
DEVICE Word narrow_half(Word bits, Encoding encoding) {
  const auto single = static_cast<unsigned>(bits);
  if (encoding == Encoding::bfloat16) {
    const bool is_nan = (single & 0x7fffffffU) > 0x7f800000U;
    return is_nan ? 0x7fffU : (single + 0x7fffU + (single >> 16 & 1U)) >> 16;
  }
  unsigned short half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(as_float(single)));
  return half;
}

/// Turns four 16-bit numbers into four floats, and back.
DEVICE Vector widen(Word halves, Encoding encoding) {
  return {widen_half(halves, encoding) | widen_half(halves >> 16, encoding) << 32,
          widen_half(halves >> 32, encoding) | widen_half(halves >> 48, encoding) << 32};
}
DEVICE Word narrow(Vector floats, Encoding encoding) {
  return narrow_half(floats.low, encoding) | narrow_half(floats.low >> 32, encoding) << 16 |
         narrow_half(floats.high, encoding) << 32 | narrow_half(floats.high >> 32, encoding) << 48;
}

DEVICE float combine_reals(float a, float b, Reduction reduction) {
  if (reduction == Reduction::min) return __builtin_fminf(a, b);
  if (reduction == Reduction::max) return __builtin_fmaxf(a, b);
  return reduction == Reduction::product ? a * b : a + b;
}

DEVICE double combine_reals(double a, double b, Reduction reduction) {
  if (reduction == Reduction::min) return __builtin_fmin(a, b);
  if (reduction == Reduction::max) return __builtin_fmax(a, b);
  return reduction == Reduction::product ? a * b : a + b;
}

/// Each element is moved to the top of a word, where overflow and the sign work alike for every width.
DEVICE Word combine_integers(Word a, Word b, Arithmetic arithmetic) {
  const unsigned unused_bits = 64 - arithmetic.element_bits;
  const Word mask = ~Word{0} << unused_bits;
  const Word sign = arithmetic.encoding == Encoding::signed_integer ? Word{1} << 63 : 0;
  Word result = 0;
#pragma nounroll
  for (unsigned shift = 0; shift < 64; shift += arithmetic.element_bits) {
    const Word x = a << shift & mask;
    const Word y = b << shift & mask;
    const bool x_is_less = (x ^ sign) < (y ^ sign);
    Word z = x + y;
    if (arithmetic.reduction == Reduction::product) z = x * (y >> unused_bits);
    if (arithmetic.reduction == Reduction::min) z = x_is_less ? x : y;
    if (arithmetic.reduction == Reduction::max) z = x_is_less ? y : x;
    result |= z >> shift;
  }
  return result;
}

/// Combines the elements of two words. Half types have been widened to floats.
DEVICE Word combine(Word a, Word b, Arithmetic arithmetic) {
  const Reduction reduction = arithmetic.reduction;
  if (arithmetic.encoding <= Encoding::unsigned_integer) return combine_integers(a, b, arithmetic);
  if (arithmetic.encoding == Encoding::float64) return bits_of(combine_reals(as_double(a), as_double(b), reduction));
  return bits_of(combine_reals(as_float(a), as_float(b), reduction)) |
         bits_of(combine_reals(as_float(a >> 32), as_float(b >> 32), reduction)) << 32;
}

/// Divides each element of a word. Integers round towards zero.
DEVICE Word divide(Word word, unsigned divisor, Arithmetic arithmetic) {
  if (arithmetic.encoding == Encoding::float64) return bits_of(as_double(word) / divisor);
  if (arithmetic.encoding > Encoding::unsigned_integer) {
    const auto real = static_cast<float>(divisor);
    return bits_of(as_float(word) / real) | bits_of(as_float(word >> 32) / real) << 32;
  }
  const Word mask = ~Word{0} << (64 - arithmetic.element_bits);
  Word result = 0;
#pragma nounroll
  for (unsigned shift = 0; shift < 64; shift += arithmetic.element_bits) {
    const Word x = word << shift & mask;
    const bool negative = arithmetic.encoding == Encoding::signed_integer && x >> 63 != 0;
    const Word magnitude = (negative ? -x : x) / divisor & mask;
    result |= (negative ? -magnitude : magnitude) >> shift;
  }
  return result;
}

/// The running result of reducing vectors. Half types are held as floats, so that they are rounded only once.
class Accumulator {
 public:
  DEVICE Accumulator(Vector first, Arithmetic arithmetic) : arithmetic_(arithmetic), low_(first) {
    if (!is_half(arithmetic)) return;
    low_ = widen(first.low, arithmetic.encoding);
    high_ = widen(first.high, arithmetic.encoding);
  }

  DEVICE void add(Vector next) {
    const Accumulator other(next, arithmetic_);
    low_ = {combine(low_.low, other.low_.low, arithmetic_), combine(low_.high, other.low_.high, arithmetic_)};
    if (!is_half(arithmetic_)) return;
    high_ = {combine(high_.low, other.high_.low, arithmetic_), combine(high_.high, other.high_.high, arithmetic_)};
  }

  /// `count` is the number of vectors that went in.
  DEVICE Vector finish(unsigned count) {
    const bool averages = arithmetic_.reduction == Reduction::average;
    if (averages) low_ = {divide(low_.low, count, arithmetic_), divide(low_.high, count, arithmetic_)};
    if (!is_half(arithmetic_)) return low_;
    if (averages) high_ = {divide(high_.low, count, arithmetic_), divide(high_.high, count, arithmetic_)};
    return {narrow(low_, arithmetic_.encoding), narrow(high_, arithmetic_.encoding)};
  }

 private:
  Arithmetic arithmetic_;
  Vector low_;
  Vector high_{};
};

/// Reduces `load(0)`, `load(1)` and so on, in that order, so that every rank gets the same bits in every run.
template <class Load>
DEVICE Vector reduce_in_rank_order(const Arguments& arguments, Load load) {
  // Four loads are under way together, which hides all but one's latency.
  const auto load_if_any = [&](unsigned rank) { return rank < arguments.ranks ? load(rank) : Vector{}; };
  const Vector first = load(0);
  Vector next = load_if_any(1);
  Vector second_next = load_if_any(2);
  Vector third_next = load_if_any(3);
  Accumulator total(first, arguments.arithmetic);
#pragma nounroll
  for (unsigned rank = 1; rank < arguments.ranks; ++rank) {
    total.add(next);
    next = second_next;
    second_next = third_next;
    third_next = load_if_any(rank + 3);
  }
  return total.finish(arguments.ranks);
}

}  // namespace gpupeer::collective
