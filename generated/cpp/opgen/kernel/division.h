// Floor division, modulo and integer powers, as Python defines them. Each is total; the checks are apart.
#pragma once

#include "opgen/kernel/operators.h"

namespace opgen::OPGEN_ISA {

template <class Function, class A, class B>
OPGEN_INLINE auto on_each_lane(const Function& function, A a, B b) {
  using V = Common<A, B>;
  if constexpr (kLanesOf<V> == 0) {
    return static_cast<V>(function(as<V>(a), as<V>(b)));
  } else if constexpr (kLanesOf<B> == 0) {
    // A constant operand stays one, so that the compiler can divide by multiplying.
    return lane_by_lane<ElementOf<V>>(
        [&](ElementOf<V> lane) OPGEN_LAMBDA { return function(lane, as<ElementOf<V>>(b)); }, as<V>(a));
  } else {
    return lane_by_lane<ElementOf<V>>(function, as<V>(a), as<V>(b));
  }
}

template <class T>
OPGEN_INLINE T scalar_modulo(T a, T b) {
  T rest;
  if constexpr (std::is_integral_v<T>) {
    rest = b == 0 || b == -1 ? 0 : a % b;
  } else {
    rest = std::fmod(a, b);
    if (rest == 0) return std::copysign(T{0}, b);
  }
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T>
OPGEN_INLINE T scalar_floor_divide(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b == 0 ? 0 : b == -1 ? -a : a / b - (a % b != 0 && (a < 0) != (b < 0));
  } else {
    if (b == 0) return a / b;
    // From the exact remainder, since a / b can round up to an integer.
    const T rest = std::fmod(a, b), quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
    const T whole = std::floor(quotient);
    return quotient == 0 ? std::copysign(T{0}, a / b) : quotient - whole > T{0.5} ? whole + 1 : whole;
  }
}

// `x // 2 ** count` and `x % 2 ** count`.
template <class X>
OPGEN_INLINE auto shift_right(X x, int64_t count) {
  if constexpr (kLanesOf<X> == 0) {
    return x >> count;
  } else if constexpr (kIsRamp<X>) {
    return shift_right(as<Common<X>>(x), count);
  } else if constexpr (kLanesOf<X> == kWidth<ElementOf<X>>) {
    return X{x.batch >> static_cast<int>(count)};
  } else {
    return X{shift_right(x.low, count), shift_right(x.high, count)};
  }
}

template <class X>
OPGEN_INLINE auto low_bits(X x, int64_t count) {
  const auto mask = static_cast<ElementOf<X>>((int64_t{1} << count) - 1);
  if constexpr (kLanesOf<X> == 0) {
    return x & mask;
  } else {
    return same::bit_and(as<Common<X>>(x), as<Common<X>>(mask));
  }
}

// Of sizes, which are not negative.
OPGEN_INLINE int64_t ceiling_divide(int64_t size, int64_t part) { return part > 0 ? (size + part - 1) / part : 0; }

// The length of the fewest even blocks of at most `most` that cover a size, rounded up to a multiple.
OPGEN_INLINE int64_t block_length(int64_t size, int64_t most, int64_t multiple) {
  const int64_t blocks = ceiling_divide(size, greater(most, multiple));
  return greater<int64_t>(ceiling_divide(ceiling_divide(size, blocks), multiple), 1) * multiple;
}

OPGEN_INLINE int64_t scalar_power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent >>= 1, base *= base) {
    if (exponent & 1) result *= base;
  }
  return result;
}

// With a fused multiply-add, the remainder of a moderate quotient is rounded only once, as fmod's is.
template <bool WantsRest, class T, int N>
OPGEN_INLINE Vec<T, N> divide_floats(Vec<T, N> a, Vec<T, N> b) {
  const Vec<T, N> guess = floor(a / b), sign = same::bit_and(b, splat<T, N>(T{-0.0}));
  // The division may have rounded up to an integer.
  const Vec<T, N> quotient = where(same::bit_xor(subtract_product(guess, b, a), sign) < T{0}, guess - T{1}, guess);
  const auto is_rare = !both(abs(guess) < T{1 << 21}, abs(b) < static_cast<T>(kInfinity));
  if constexpr (WantsRest) {
    return redone_where(is_rare, same::bit_or(abs(subtract_product(quotient, b, a)), sign), scalar_modulo<T>, a, b);
  } else {
    return redone_where(is_rare, quotient, scalar_floor_divide<T>, a, b);
  }
}

template <class V>
constexpr bool kDividesAsVector = kHasFma && kLanesOf<V> > 0 && std::is_floating_point_v<ElementOf<V>>;

template <class A, class B, class V = Common<A, B>>
OPGEN_INLINE V floor_divide(A a, B b) {
  if constexpr (kDividesAsVector<V>) {
    return divide_floats<false>(as<V>(a), as<V>(b));
  } else {
    return on_each_lane([](auto x, auto y) OPGEN_LAMBDA { return scalar_floor_divide(x, y); }, a, b);
  }
}

template <class A, class B, class V = Common<A, B>>
OPGEN_INLINE V modulo(A a, B b) {
  if constexpr (kDividesAsVector<V>) {
    return divide_floats<true>(as<V>(a), as<V>(b));
  } else {
    return on_each_lane([](auto x, auto y) OPGEN_LAMBDA { return scalar_modulo(x, y); }, a, b);
  }
}

}  // namespace opgen::OPGEN_ISA
