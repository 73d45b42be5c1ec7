// The primitives of `compute`, on any mix of scalars and packs. Each is total, and an integer result has 64 bits.
#pragma once

#include <math.h>

#include "opgen/cuda/packs.cuh"

namespace opgen::cuda {
namespace scalar {

template <class... X>
using Common =
    std::conditional_t<(std::is_same_v<X, bool> && ...), bool,
                       std::conditional_t<(std::is_integral_v<X> && ...), int64_t, std::common_type_t<X...>>>;

// Integer overflow wraps, which nvcc promises only for unsigned numbers.
OPGEN_DEVICE int64_t plus(uint64_t a, uint64_t b) { return a + b; }
OPGEN_DEVICE int64_t minus(uint64_t a, uint64_t b) { return a - b; }
OPGEN_DEVICE int64_t times(uint64_t a, uint64_t b) { return a * b; }

OPGEN_DEVICE bool both(bool a, bool b) { return a && b; }
OPGEN_DEVICE bool either(bool a, bool b) { return a || b; }
OPGEN_DEVICE int64_t bit_and(int64_t a, int64_t b) { return a & b; }
OPGEN_DEVICE int64_t bit_or(int64_t a, int64_t b) { return a | b; }
OPGEN_DEVICE int64_t bit_xor(int64_t a, int64_t b) { return a ^ b; }
OPGEN_DEVICE int64_t bit_not(int64_t a) { return ~a; }
OPGEN_DEVICE int64_t left_shift(uint64_t a, int64_t count) { return a << (count & 63); }
OPGEN_DEVICE int64_t right_shift(int64_t a, int64_t count) { return a >> (count & 63); }

template <class A, class B, class T = Common<A, B>>
OPGEN_DEVICE T where(bool test, A a, B b) {
  return test ? T(a) : T(b);
}

template <class A, class B, class T = Common<A, B>>
OPGEN_DEVICE T minimum(A a, B b) {
  return a < b || a != a ? T(a) : T(b);
}

template <class A, class B, class T = Common<A, B>>
OPGEN_DEVICE T maximum(A a, B b) {
  return a > b || a != a ? T(a) : T(b);
}

template <class X, class Low, class High>
OPGEN_DEVICE auto clip(X x, Low low, High high) {
  return minimum(maximum(x, low), high);
}

template <class X, class T = Common<X>>
OPGEN_DEVICE T sign(X x) {
  return x > 0 ? T(1) : x < 0 ? T(-1) : T(x);
}

template <class X>
OPGEN_DEVICE Common<X> abs(X x) {
  if constexpr (std::is_integral_v<X>) {
    return x < 0 ? minus(0, x) : x;
  } else {
    return ::fabs(x);
  }
}

template <class A, class B, class T = Common<A, B>>
OPGEN_DEVICE T modulo(A a, B b) {
  T rest;
  if constexpr (std::is_integral_v<T>) {
    rest = b == 0 || b == -1 ? 0 : T(a) % T(b);
  } else {
    rest = ::fmod(a, b);
    if (rest == 0) return ::copysign(T(0), b);
  }
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class A, class B, class T = Common<A, B>>
OPGEN_DEVICE T floor_divide(A a, B b) {
  if constexpr (std::is_integral_v<T>) {
    return b == 0 ? 0 : b == -1 ? minus(0, a) : T(a) / T(b) - (T(a) % T(b) != 0 && (a < 0) != (b < 0));
  } else {
    if (b == 0) return a / b;
    // From the exact remainder, since a / b can round up to an integer.
    const T rest = ::fmod(a, b), quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
    const T whole = ::floor(quotient);
    return quotient == 0 ? ::copysign(T(0), a / b) : quotient - whole > T(0.5) ? whole + 1 : whole;
  }
}

template <class A, class B, class T = Common<A, B>>
OPGEN_DEVICE T power(A a, B b) {
  if constexpr (std::is_integral_v<T>) {
    T result = 1;
    for (T base = a, rest = b; rest > 0; rest >>= 1, base = times(base, base)) {
      if (rest & 1) result = times(result, base);
    }
    return result;
  } else {
    if (b == 1 || b == 2 || b == 3) return b == 1 ? a : b == 2 ? a * a : a * a * a;
    // CUDA's float32 power can miss an integer result, as 10 ** 4, by a last bit.
    return static_cast<T>(::pow(static_cast<double>(a), static_cast<double>(b)));
  }
}

#define OPGEN_FLOAT_FUNCTION(name, expression) \
  template <class F>                           \
  OPGEN_DEVICE auto name(F x) {                \
    return expression;                         \
  }

OPGEN_FLOAT_FUNCTION(isnan, x != x)
OPGEN_FLOAT_FUNCTION(round, ::rint(x))
OPGEN_FLOAT_FUNCTION(sigmoid, F(1) / (F(1) + ::exp(-x)))
OPGEN_FLOAT_FUNCTION(softplus, maximum(x, F(0)) + ::log1p(::exp(-::fabs(x))))
#undef OPGEN_FLOAT_FUNCTION

template <class F>
OPGEN_DEVICE F multiply_add(F a, F b, F c) {
  return ::fma(a, b, c);
}

template <class F>
OPGEN_DEVICE F multiply_subtract(F a, F b, F c) {
  return ::fma(a, b, -c);
}

template <class F>
OPGEN_DEVICE F subtract_product(F a, F b, F c) {
  return ::fma(-a, b, c);
}

// The `cast` of `compute`: the value that a tensor of S would hold, as a T. It saturates, and NaN is the integer 0.
template <class S, class T, class X>
OPGEN_DEVICE T cast(X x) {
  if constexpr (std::is_same_v<S, bool>) {
    return x != 0;
  } else if constexpr (kIsNarrowFloat<S> && sizeof(S) == 1) {
    const T largest = S::Format::decode(S::Format::kLargest);
    return static_cast<float>(S(clip(T(x), -largest, largest)));
  } else if constexpr (kIsNarrowFloat<S>) {
    return static_cast<float>(S(T(x)));
  } else if constexpr (std::is_floating_point_v<S>) {
    return static_cast<T>(static_cast<S>(T(x)));
  } else {
    constexpr int kDigits = std::numeric_limits<S>::digits;
    constexpr int64_t kHigh = INT64_MAX >> (kDigits < 63 ? 63 - kDigits : 0);
    constexpr int64_t kLow = std::numeric_limits<S>::is_signed ? -kHigh - 1 : 0;
    if constexpr (std::is_floating_point_v<X>) {
      return x != x ? 0 : x <= X(kLow) ? kLow : x >= X(kHigh) ? kHigh : static_cast<int64_t>(x);
    } else {
      return clip(int64_t{x}, kLow, kHigh);
    }
  }
}

}  // namespace scalar

#define OPGEN_LIFT(name, scope)                                                   \
  template <class... X>                                                           \
  OPGEN_DEVICE auto name(const X&... x) {                                         \
    return lane_by_lane([](auto... each) { return scope::name(each...); }, x...); \
  }
#define OPGEN_OWN(name) OPGEN_LIFT(name, scalar)
#define OPGEN_FROM_CUDA(name) OPGEN_LIFT(name, )

// clang-format off
OPGEN_OWN(plus) OPGEN_OWN(minus) OPGEN_OWN(times) OPGEN_OWN(floor_divide) OPGEN_OWN(modulo) OPGEN_OWN(power)
OPGEN_OWN(both) OPGEN_OWN(either) OPGEN_OWN(where) OPGEN_OWN(minimum) OPGEN_OWN(maximum) OPGEN_OWN(clip)
OPGEN_OWN(bit_and) OPGEN_OWN(bit_or) OPGEN_OWN(bit_xor) OPGEN_OWN(bit_not) OPGEN_OWN(left_shift) OPGEN_OWN(right_shift)
OPGEN_OWN(sign) OPGEN_OWN(abs) OPGEN_OWN(isnan) OPGEN_OWN(round) OPGEN_OWN(sigmoid) OPGEN_OWN(softplus)
OPGEN_OWN(multiply_add) OPGEN_OWN(multiply_subtract) OPGEN_OWN(subtract_product)

OPGEN_FROM_CUDA(floor) OPGEN_FROM_CUDA(ceil) OPGEN_FROM_CUDA(sqrt) OPGEN_FROM_CUDA(rsqrt)
OPGEN_FROM_CUDA(exp) OPGEN_FROM_CUDA(expm1) OPGEN_FROM_CUDA(exp2) OPGEN_FROM_CUDA(erf) OPGEN_FROM_CUDA(erfc)
OPGEN_FROM_CUDA(log) OPGEN_FROM_CUDA(log1p) OPGEN_FROM_CUDA(log2) OPGEN_FROM_CUDA(log10)
OPGEN_FROM_CUDA(sin) OPGEN_FROM_CUDA(cos) OPGEN_FROM_CUDA(tan) OPGEN_FROM_CUDA(atan2)
OPGEN_FROM_CUDA(asin) OPGEN_FROM_CUDA(acos) OPGEN_FROM_CUDA(atan)
OPGEN_FROM_CUDA(sinh) OPGEN_FROM_CUDA(cosh) OPGEN_FROM_CUDA(tanh)
OPGEN_FROM_CUDA(asinh) OPGEN_FROM_CUDA(acosh) OPGEN_FROM_CUDA(atanh)
// clang-format on
#undef OPGEN_FROM_CUDA
#undef OPGEN_OWN
#undef OPGEN_LIFT

                                                    template <class T, class X>
                                                    OPGEN_DEVICE auto to(const X& x) {
  return lane_by_lane([](auto each) { return static_cast<T>(each); }, x);
}

template <class S, class T, class X>
OPGEN_DEVICE auto cast(const X& x) {
  return lane_by_lane([](auto each) { return scalar::cast<S, T>(each); }, x);
}

}  // namespace opgen::cuda
