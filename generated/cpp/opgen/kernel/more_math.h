// The less common transcendental primitives. What math.h says of its own holds for these too.
#pragma once

#include "opgen/kernel/math.h"

namespace opgen::OPGEN_ISA {
namespace float32 {

constexpr float kHalfPi = 1.57079637f;

// x + x^3 P(x^2). The caller gives the square, which it may know better than x does.
template <int N, class... Coefficients>
OPGEN_INLINE Floats<N> odd_polynomial(Floats<N> x, Floats<N> square, Coefficients... coefficients) {
  return multiply_add(polynomial(square, coefficients...), square * x, x);
}

// For a magnitude whose own sign bit is clear.
template <int N>
OPGEN_INLINE Floats<N> signed_like(Floats<N> magnitude, Floats<N> x) {
  return same::bit_or(magnitude, sign_bit(x));
}

template <int N>
OPGEN_INLINE Floats<N> exp2(Floats<N> x) {
  const Floats<N> rounded = x + kRounder, rest = x - (rounded - kRounder);
  const Floats<N> curve =
      polynomial(rest, 1.0f, 0.6931472f, 0.24022648f, 0.0555036f, 0.009618506f, 0.0013390807f, 0.00015326473f);
  if (!OPGEN_UNLIKELY(any(abs(x) > 126.0f))) return curve * power_of_two(rounded);
  // In two steps, the scale reaches the subnormal numbers and the last half of an octave below infinity.
  const Floats<N> first = multiply_add(x, 0.5f, kRounder), second = rounded - (first - kRounder);
  const Floats<N> result = curve * power_of_two(first) * power_of_two(second);
  return where(x < -150.0f, 0.0f, where(x > 128.0f, static_cast<float>(kInfinity), result));
}

// The exponent is added last, so that a power of the base gives an integer.
template <int N>
OPGEN_INLINE Floats<N> log2(Floats<N> x) {
  return logarithm(
      x, [](Floats<N> exponent, Floats<N> rest) OPGEN_LAMBDA { return multiply_add(rest, kLog2E, exponent); });
}

template <int N>
OPGEN_INLINE Floats<N> log10(Floats<N> x) {
  return logarithm(x, [](Floats<N> exponent, Floats<N> rest) OPGEN_LAMBDA {
    // log10(2) in two parts. The first is short, so its product is exact.
    return multiply_add(exponent, 0.301025390625f, multiply_add(rest, 0.434294492f, exponent * 4.60503898e-6f));
  });
}

// Past an odd multiple of pi/2, tan is -1/tan of the rest.
template <int N>
OPGEN_INLINE Floats<N> tan(Floats<N> x) {
  const Floats<N> a = abs(x), rounded = multiply_add(a, 2 * kOneOverPi, kEvenRounder);
  const Floats<N> rest = reduce_by_pi(a, (rounded - kEvenRounder) * 0.5f);
  const Floats<N> t =
      odd_polynomial(rest, rest * rest, 0.3333314f, 0.13339223f, 0.05337591f, 0.02455751f, 0.0029137547f, 0.009508512f);
  const Floats<N> result = where(shift<31>(reinterpret<int32_t>(rounded)) < 0, -1.0f / t, t);
  return redone_where(a > kLargestAngle, same::bit_xor(result, sign_bit(x)), ::tanf, x);
}

// asin(a) up to 1/2, and acos(a) / 2 beyond.
template <int N>
OPGEN_INLINE Floats<N> small_arc(Floats<N> a) {
  const Floats<N> square = where(a > 0.5f, subtract_product(a, 0.5f, 0.5f), a * a);
  return odd_polynomial(where(a > 0.5f, sqrt(square), a), square, 0.16666752f, 0.074953094f, 0.04546915f, 0.024184778f,
                        0.042158306f);
}

template <int N>
OPGEN_INLINE Floats<N> asin(Floats<N> x) {
  const Floats<N> a = abs(x), arc = small_arc(a);
  return signed_like(where(a > 0.5f, subtract_product(arc, 2.0f, kHalfPi), arc), x);
}

template <int N>
OPGEN_INLINE Floats<N> acos(Floats<N> x) {
  const Floats<N> a = abs(x), arc = signed_like(small_arc(a), x);
  return where(a > 0.5f, multiply_add(arc, 2.0f, where(x < 0.0f, 2 * kHalfPi, 0.0f)), kHalfPi - arc);
}

template <int N>
OPGEN_INLINE Floats<N> atan(Floats<N> x) {
  const Floats<N> a = abs(x), t = where(a > 1.0f, 1.0f / a, a);
  const Floats<N> arc = odd_polynomial(t, t * t, -0.33333153f, 0.19993769f, -0.14211024f, 0.10665893f, -0.075519934f,
                                       0.043209426f, -0.01636652f, 0.0029203598f);
  return signed_like(where(a > 1.0f, kHalfPi - arc, arc), x);
}

// sinh or cosh of n ln 2 + rest by the addition formulas, for `a` from 0 to 88.
template <bool IsSinh, int N>
OPGEN_INLINE Floats<N> hyperbolic(Floats<N> a) {
  const auto [scale, rest] = reduce_by_ln2(a);
  // 2^(n - 1), and by its bits 2^(-n - 1), which stops well short of the subnormal numbers.
  const Floats<N> up = scale * 0.5f,
                  down = reinterpret<float>(0x7e800000 - reinterpret<int32_t>(at_most(scale, 0x1p30f)));
  const Floats<N> own = IsSinh ? up - down : up + down, other = IsSinh ? up + down : up - down, square = rest * rest;
  const Floats<N> sinh_rest = odd_polynomial(rest, square, 0.16666543f, 0.008366538f);
  const Floats<N> cosh_rest_less_one = polynomial(square, 0.5f, 0.04166646f, 0.0013935452f) * square;
  return multiply_add(other, sinh_rest, own * cosh_rest_less_one) + own;
}

// The standard library's sinhf and coshf are least accurate just where they are needed here.
template <double (*Function)(double)>
float in_float64(float x) {
  return static_cast<float>(Function(x));
}

template <int N>
OPGEN_INLINE Floats<N> sinh(Floats<N> x) {
  return redone_where(abs(x) > 88.0f, signed_like(hyperbolic<true>(abs(x)), x), in_float64<::sinh>, x);
}

template <int N>
OPGEN_INLINE Floats<N> cosh(Floats<N> x) {
  return redone_where(abs(x) > 88.0f, hyperbolic<false>(abs(x)), in_float64<::cosh>, x);
}

// log(1 + u) + doublings ln 2, for u from 0 to infinity. The quotient undoes the rounding of 1 + u.
template <int N>
OPGEN_INLINE Floats<N> log1p_of_positive(Floats<N> u, Floats<N> doublings) {
  const Floats<N> sum = u + 1.0f;
  const auto [exponent, rest] = split_log(sum);
  const Floats<N> result = multiply_add(exponent + doublings, kLn2, rest + (u - (sum - 1.0f)) / sum);
  return where(u == static_cast<float>(kInfinity), u, result);
}

// Beyond it, asinh and acosh are log(2 x), and a square could overflow.
constexpr float kFarOut = 0x1p30f;

template <int N>
OPGEN_INLINE Floats<N> asinh(Floats<N> x) {
  const Floats<N> a = abs(x), u = multiply_add(a, a / (sqrt(multiply_add(a, a, 1.0f)) + 1.0f), a);
  return signed_like(log1p_of_positive(where(a > kFarOut, a, u), where(a > kFarOut, 1.0f, 0.0f)), x);
}

template <int N>
OPGEN_INLINE Floats<N> acosh(Floats<N> x) {
  const Floats<N> t = x - 1.0f, u = t + sqrt(multiply_add(t, t, t + t));
  const Floats<N> result = log1p_of_positive(where(x > kFarOut, x, u), where(x > kFarOut, 1.0f, 0.0f));
  return where(x < 1.0f, static_cast<float>(kNan), result);
}

template <int N>
OPGEN_INLINE Floats<N> atanh(Floats<N> x) {
  const Floats<N> a = abs(x), result = log1p_of_positive((a + a) / (1.0f - a), splat<float, N>(0)) * 0.5f;
  return where(a > 1.0f, static_cast<float>(kNan), signed_like(result, x));
}

// erfc(a) = exp(bend - a^2) / (1 + a), where `bend` is small, and a polynomial in a / (a + 2).
template <int N>
OPGEN_INLINE Floats<N> erfc(Floats<N> x) {
  // At the bound, the scale is 0.
  const Floats<N> a = at_most(abs(x), 9.36f), q = a / (a + 2.0f);
  const Floats<N> slope = polynomial(q, -0.256759f, -0.80320936f, 0.49438602f, -0.054626897f, 0.2536809f, -0.2580565f,
                                     0.2231281f, -0.5024592f, 0.4804907f, -0.14901093f);
  // The tail magnifies any rounding of a^2, so that is the exact square of 12 bits, and a small remainder.
  const Floats<N> high = reinterpret<float>(shift<12>(shift<-12>(reinterpret<int32_t>(a)))), square = high * high;
  const Floats<N> small = multiply_add(q, slope, (high - a) * (high + a));
  const Floats<N> rounded = multiply_add(small - square, kLog2E, kRounder), n = rounded - kRounder;
  const Floats<N> rest = subtract_product(n, kLn2Low, small - multiply_add(n, kLn2High, square));
  const Floats<N> tail = (expm1_of_rest(rest) + 1.0f) / (a + 1.0f) * power_of_two(rounded);
  return where(x < 0.0f, 2.0f - tail, tail);
}

}  // namespace float32

namespace float64 {

OPGEN_FROM_XSIMD(exp2, abs(x) < 1000.0, 0.0)
OPGEN_FROM_XSIMD(log2, both(x > 1e-300, x < 1e300), 0.0)
OPGEN_FROM_XSIMD(log10, both(x > 1e-300, x < 1e300), 0.0)
OPGEN_FROM_XSIMD(asin, abs(x) <= 1.0, 0.0)
OPGEN_FROM_XSIMD(acos, abs(x) <= 1.0, 0.0)
OPGEN_FROM_XSIMD(atan, abs(x) < 1e300, 0.0)
OPGEN_FROM_XSIMD(sinh, abs(x) < 700.0, 0.0)
OPGEN_FROM_XSIMD(cosh, abs(x) < 700.0, 0.0)
OPGEN_FROM_XSIMD(asinh, abs(x) < 1e150, 0.0)
OPGEN_FROM_XSIMD(acosh, both(x >= 1.0, x < 1e150), 0.0)
OPGEN_FROM_XSIMD(atanh, abs(x) < 1.0, 0.0)

// xsimd's is off by thousands of ULP near a pole.
template <int N>
OPGEN_INLINE Vec<double, N> tan(Vec<double, N> x) {
  return sin(x) / cos(x);
}

// xsimd's loses half its digits in the tail.
template <int N>
OPGEN_INLINE Vec<double, N> erfc(Vec<double, N> x) {
  return lane_by_lane<double>([](double lane) { return std::erfc(lane); }, x);
}

}  // namespace float64

OPGEN_TRANSCENDENTAL(exp2)
OPGEN_TRANSCENDENTAL(log2)
OPGEN_TRANSCENDENTAL(log10)
OPGEN_TRANSCENDENTAL(tan)
OPGEN_TRANSCENDENTAL(asin)
OPGEN_TRANSCENDENTAL(acos)
OPGEN_TRANSCENDENTAL(atan)
OPGEN_TRANSCENDENTAL(sinh)
OPGEN_TRANSCENDENTAL(cosh)
OPGEN_TRANSCENDENTAL(asinh)
OPGEN_TRANSCENDENTAL(acosh)
OPGEN_TRANSCENDENTAL(atanh)
OPGEN_TRANSCENDENTAL(erfc)

}  // namespace opgen::OPGEN_ISA
