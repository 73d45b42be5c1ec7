// Bit operations on int64. A shift takes its count modulo 64; the check is apart.
#pragma once

#include "opgen/kernel/operators.h"

namespace opgen::OPGEN_ISA {

#define OPGEN_BITWISE(name, symbol)          \
  template <class A, class B>                \
  OPGEN_INLINE auto name(A a, B b) {         \
    using V = Like<int64_t, kLanesOf<A, B>>; \
    if constexpr (kLanesOf<V> == 0) {        \
      return int64_t{a} symbol int64_t{b};   \
    } else {                                 \
      return same::name(as<V>(a), as<V>(b)); \
    }                                        \
  }

OPGEN_BITWISE(bit_and, &)
OPGEN_BITWISE(bit_or, |)
OPGEN_BITWISE(bit_xor, ^)
#undef OPGEN_BITWISE

template <class X>
OPGEN_INLINE auto bit_not(X x) {
  return bit_xor(x, int64_t{-1});
}

template <bool Left, class A, class B>
OPGEN_INLINE auto shifted(A a, B count) {
  constexpr int N = kLanesOf<A, B>;
  using V = Like<int64_t, N>;
  if constexpr (N == 0) {
    return Left ? static_cast<int64_t>(static_cast<uint64_t>(a) << (count & 63)) : int64_t{a} >> (count & 63);
  } else if constexpr (N != kWidth<int64_t>) {
    const V whole = as<V>(a), counts = as<V>(count);
    return V{shifted<Left>(whole.low, counts.low), shifted<Left>(whole.high, counts.high)};
  } else {
    const auto counts = batch_of<uint64_t>(bit_and(as<V>(count), 63).batch.data);
    if constexpr (Left) {
      return V{batch_of<int64_t>((batch_of<uint64_t>(as<V>(a).batch.data) << counts).data)};
    } else {
      // Few processors can keep the sign of a 64-bit lane, so a negative one is inverted before and after.
      const V sign = where(as<V>(a) < 0, int64_t{-1}, int64_t{0});
      return bit_xor(V{batch_of<int64_t>((batch_of<uint64_t>(bit_xor(as<V>(a), sign).batch.data) >> counts).data)},
                     sign);
    }
  }
}

template <class A, class B>
OPGEN_INLINE auto left_shift(A a, B count) {
  return shifted<true>(a, count);
}

template <class A, class B>
OPGEN_INLINE auto right_shift(A a, B count) {
  return shifted<false>(a, count);
}

}  // namespace opgen::OPGEN_ISA
