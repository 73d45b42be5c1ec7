// The transcendental primitives. Those on float32 are within 4 ULP wherever the result is a normal number.
//
// A scalar goes through the vector code, and a slow path replaces only its own lanes, so a result never depends on
// where its argument stood. The coefficients come from benchmarks/fit_polynomials.py in opgen's repository.
#pragma once

#include "opgen/kernel/division.h"

namespace opgen::OPGEN_ISA {
namespace float32 {

template <int N>
using Floats = Vec<float, N>;

// Adding it rounds to an integer n, and leaves n + 127 in the low bits of the sum.
constexpr float kRounder = 0x1.8p23f + 127;
constexpr float kLog2E = 1.44269504f, kLn2 = 0.693147182f;
// The high part is short, so its product with a small integer is exact.
constexpr float kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;

template <class T, int N, class... Higher>
OPGEN_INLINE Vec<T, N> polynomial(Vec<T, N> x, T lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat<T, N>(lowest);
  } else {
    return multiply_add(polynomial(x, higher...), x, lowest);
  }
}

template <int N>
OPGEN_INLINE Floats<N> at_least(Floats<N> x, float bound) {
  return same::at_least(x, splat<float, N>(bound));
}

template <int N>
OPGEN_INLINE Floats<N> at_most(Floats<N> x, float bound) {
  return same::at_most(x, splat<float, N>(bound));
}

template <int N>
OPGEN_INLINE Floats<N> sign_bit(Floats<N> x) {
  return same::bit_and(x, splat<float, N>(-0.0f));
}

// 2^n from n + kRounder. It is 0 for n = -127, and infinite for n = 128.
template <int N>
OPGEN_INLINE Floats<N> power_of_two(Floats<N> rounded) {
  return reinterpret<float>(shift<23>(reinterpret<int32_t>(rounded)));
}

template <int N>
struct Reduced {
  Floats<N> scale, rest;
};

// x = n ln 2 + rest, and scale = 2^n, for x from -88 to 89.
template <int N>
OPGEN_INLINE Reduced<N> reduce_by_ln2(Floats<N> x) {
  const Floats<N> rounded = multiply_add(x, kLog2E, kRounder), n = rounded - kRounder;
  return {power_of_two(rounded), subtract_product(n, kLn2Low, subtract_product(n, kLn2High, x))};
}

// Infinite from 88.38 on, a little early.
template <int N>
OPGEN_INLINE Floats<N> exp_in_range(Floats<N> x) {
  const auto [scale, rest] = reduce_by_ln2(x);
  return polynomial(rest, 1.0f, 0.9999997f, 0.49999148f, 0.16667652f, 0.04189815f, 0.008289332f) * scale;
}

template <int N>
OPGEN_INLINE Floats<N> expm1_of_rest(Floats<N> rest) {
  const Floats<N> curve = polynomial(rest, 0.49999997f, 0.16666546f, 0.041667435f, 0.008366258f, 0.0013870646f);
  return multiply_add(curve, rest * rest, rest);
}

template <int N>
OPGEN_INLINE Floats<N> expm1_in_range(Floats<N> x) {
  const auto [scale, rest] = reduce_by_ln2(x);
  return multiply_add(expm1_of_rest(rest), scale, scale - 1.0f);
}

template <int N>
__attribute__((noinline, cold)) void exp_of_large_in_place(float* lanes) {
  const Floats<N> x = read<float, N>(lanes);
  write(lanes, redone_where(x > 88.0f, exp_in_range(at_least(x, -88.0f)), ::expf, x));
}

// Through memory, so that the loop around it need not keep `x` there.
template <int N>
OPGEN_INLINE Floats<N> exp_of_large(Floats<N> x) {
  Spilled<float, N> lanes(x);
  exp_of_large_in_place<N>(lanes.lane);
  return read<float, N>(lanes.lane);
}

template <int N>
OPGEN_INLINE Floats<N> exp(Floats<N> x) {
  if (OPGEN_UNLIKELY(any(abs(x) > 88.0f))) {
    // Whole steps of -inf are common, under a mask.
    if (!any(!(x < -88.0f))) return splat<float, N>(0);
    if (any(x > 88.0f)) return exp_of_large(x);
    x = at_least(x, -88.0f);
  }
  return exp_in_range(x);
}

// The same bits as `exp` up to 88, with no branch and no call.
template <int N>
OPGEN_INLINE Floats<N> exp_of_negative(Floats<N> x) {
  return exp_in_range(at_most(at_least(x, -88.0f), 89.0f));
}

template <int N>
OPGEN_INLINE Floats<N> expm1(Floats<N> x) {
  return redone_where(x > 88.0f, expm1_in_range(at_least(x, -30.0f)), ::expm1f, x);
}

template <int N>
OPGEN_INLINE Floats<N> sigmoid(Floats<N> x) {
  return 1.0f / (1.0f + exp_in_range(at_most(at_least(-x, -30.0f), 89.0f)));
}

template <int N>
OPGEN_INLINE Floats<N> tanh(Floats<N> x) {
  const Floats<N> t = expm1_in_range(at_least(abs(x) * -2.0f, -20.0f));
  return same::bit_or(abs(t / (t + 2.0f)), sign_bit(x));
}

#if OPGEN_X86_BITS == 512
// Each row has one coefficient of sixteen polynomials, and one instruction picks from it for every lane.
alignas(64) inline constexpr float kErfPieces[6][16] = {
    {0.0f, 0.28159872f, 0.52920896f, 0.72065365f, 0.85080624f, 0.9286089f, 0.9695032f, 0.98840296f, 0.996083f,
     0.998827f, 0.999689f, 0.9999271f, 0.9999849f, 0.99999726f, 0.9999996f, 0.99999994f},
    {0.2877142f, 0.2696036f, 0.22182934f, 0.16026586f, 0.10166979f, 0.05663327f, 0.027700026f, 0.011896455f,
     0.004486253f, 0.001485521f, 0.00043191932f, 0.00011026948f, 2.4719338e-05f, 4.8657207e-06f, 8.409813e-07f,
     1.2763046e-07f},
    {-1.9418711e-07f, -0.017527383f, -0.02884401f, -0.031259075f, -0.026439851f, -0.018410983f, -0.010805547f,
     -0.005414618f, -0.002333848f, -0.00086842885f, -0.00028016992f, -7.952476e-05f, -2.0070249e-05f, -4.761965e-06f,
     -1.6713628e-06f, -2.453405e-07f},
    {-0.0062333955f, -0.0050824587f, -0.0023072117f, 0.0005912851f, 0.0023806726f, 0.002762372f, 0.002209793f,
     0.0013848545f, 0.0007118718f, 0.0003068843f, 0.00011235136f, 3.5207726e-05f, 9.494288e-06f, 2.2114793e-06f,
     4.4617187e-07f, 7.8132935e-08f},
    {-5.40583e-06f, 0.0005388863f, 0.0007702976f, 0.0006184313f, 0.0002625812f, -4.466107e-05f, -0.0001953109f,
     -0.00019529423f, -0.00013273218f, -7.43508e-05f, -3.3180637e-05f, -8.324065e-06f, -1.894755e-07f, 1.737219e-06f,
     3.4310226e-06f, 4.4691072e-07f},
    {0.00012616758f, 8.240108e-05f, 5.5889227e-06f, -5.9131475e-05f, -7.36309e-05f, -4.715031e-05f, -1.2587966e-05f,
     8.8556035e-06f, 1.4041104e-05f, 1.0606878e-05f, 5.739328e-06f, 2.4420676e-06f, 8.489965e-07f, 2.4621372e-07f,
     6.030219e-08f, 1.2574213e-08f},
};

template <int N>
OPGEN_INLINE Floats<N> erf(Floats<N> x) {
  if constexpr (N > 16) {
    return {erf(x.low), erf(x.high)};
  } else {
    constexpr float kPiecesInOne = 3.921875f;
    const Floats<N> a = at_most(abs(x), 3.95f), rounded = multiply_add(a, kPiecesInOne, 0x1p23f);
    const Floats<N> rest = multiply_subtract(a, splat<float, N>(kPiecesInOne), rounded - 0x1p23f);
    const auto coefficient = [&](int power) OPGEN_LAMBDA {
      return Floats<N>{_mm512_permutexvar_ps(_mm512_castps_si512(rounded.batch), _mm512_load_ps(kErfPieces[power]))};
    };
    Floats<N> sum = coefficient(5);
    _Pragma("GCC unroll 5") for (int power = 4; power >= 0; --power) sum = multiply_add(sum, rest, coefficient(power));
    return same::bit_or(sum, sign_bit(x));
  }
}
#else
// 1 - 2^q, with q = log2(erfc |x|) as one polynomial. Taking it as an expm1 keeps small results accurate.
template <int N>
OPGEN_INLINE Floats<N> erf(Floats<N> x) {
  const Floats<N> a = at_most(abs(x), 3.93f);
  const Floats<N> slope = polynomial(a, -1.627907f, -0.91844743f, -0.1482795f, 0.027643599f, 0.00020534926f,
                                     -0.0023742346f, 0.00089350453f, -0.00016349417f, 1.2569218e-05f);
  const Floats<N> rounded = multiply_add(a, slope, kRounder), rest = multiply_subtract(a, slope, rounded - kRounder);
  const Floats<N> scale = power_of_two(rounded);
  const Floats<N> curve =
      polynomial(rest, 0.6931472f, 0.24022649f, 0.055503674f, 0.00961831f, 0.0013387384f, 0.00015382537f);
  return same::bit_or(subtract_product(curve, rest * scale, 1.0f - scale), sign_bit(x));
}
#endif

template <int N>
struct SplitLog {
  Floats<N> exponent, rest;
};

// x = 2^exponent (1 + f), with 1 + f from 2/3 to 4/3, and rest = log(1 + f), for a positive normal x.
template <int N>
OPGEN_INLINE SplitLog<N> split_log(Floats<N> x) {
  const Vec<int32_t, N> bits = reinterpret<int32_t>(x), exponent = shift<-23>(bits - 0x3f2aaaab);
  const Floats<N> f = reinterpret<float>(bits - shift<23>(exponent)) - 1.0f;
  const Floats<N> curve = polynomial(f, -0.49999937f, 0.333332f, -0.2500775f, 0.20011073f, -0.1641703f, 0.13997135f,
                                     -0.15383598f, 0.14020583f);
  return {to<float>(exponent), multiply_add(curve, f * f, f)};
}

// `join` makes the result in its own base from the parts of a `SplitLog`.
template <int N, class Join>
OPGEN_INLINE Floats<N> logarithm(Floats<N> x, const Join& join) {
  constexpr float kSmallestNormal = std::numeric_limits<float>::min(), kInf = std::numeric_limits<float>::infinity();
  const auto is_tiny = x < kSmallestNormal;
  const auto [exponent, rest] = split_log(where(is_tiny, x * 0x1p23f, x));
  const Floats<N> result = join(exponent + where(is_tiny, -23.0f, 0.0f), rest);
  const auto is_ordinary = both(x > 0.0f, x < kInf);
  if (!OPGEN_UNLIKELY(any(!is_ordinary))) return result;
  return where(is_ordinary, result, where(x == 0.0f, -kInf, where(x < 0.0f, static_cast<float>(kNan), x)));
}

template <int N>
OPGEN_INLINE Floats<N> log(Floats<N> x) {
  return logarithm(x,
                   [](Floats<N> exponent, Floats<N> rest) OPGEN_LAMBDA { return multiply_add(exponent, kLn2, rest); });
}

// The quotient undoes the rounding of 1 + x.
template <int N>
OPGEN_INLINE Floats<N> log1p(Floats<N> x) {
  const Floats<N> sum = x + 1.0f;
  return where(sum == 1.0f, x, log(sum) * where(sum == x, 1.0f, x / (sum - 1.0f)));
}

// Here log1p only meets arguments from 0 to 1, which one polynomial covers.
template <int N>
OPGEN_INLINE Floats<N> softplus(Floats<N> x) {
  const Floats<N> t = exp_in_range(at_least(-abs(x), -88.0f));
  const Floats<N> curve = polynomial(t, -0.4999993f, 0.33330464f, -0.24958019f, 0.19692102f, -0.1534488f, 0.10661128f,
                                     -0.05745723f, 0.020086242f, -0.0032904686f);
  return multiply_add(curve * t, t, t) + at_least(x, 0.0f);
}

// a - n pi, where n is a multiple of a half.
template <int N>
OPGEN_INLINE Floats<N> reduce_by_pi(Floats<N> a, Floats<N> n) {
  Floats<N> rest = a;
  if constexpr (kHasFma) {
    for (const float part : {0x1.921fb6p+1f, -0x1.777a5cp-24f, -0x1.ee59dap-49f})
      rest = subtract_product(n, part, rest);
  } else {
    for (const float part : {0x1.921p+1f, 0x1.f6ap-12f, 0x1.11p-25f, 0x1.68c234p-38f})
      rest = subtract_product(n, part, rest);
  }
  return rest;
}

// sin(a - n pi), negated if the last bit of `rounded` is clear.
template <int N>
OPGEN_INLINE Floats<N> sine_of_rest(Floats<N> a, Floats<N> n, Floats<N> rounded) {
  const Floats<N> rest = reduce_by_pi(a, n), square = rest * rest;
  const Floats<N> curve = polynomial(square, -0.16666658f, 0.00833303f, -0.00019806842f, 2.5994661e-06f);
  return same::bit_xor(multiply_add(curve, square * rest, rest),
                       reinterpret<float>(shift<31>(reinterpret<int32_t>(rounded))));
}

constexpr float kLargestAngle = kHasFma ? 20000.0f : 120.0f, kOneOverPi = 0.318309886f, kEvenRounder = 0x1.8p23f;

template <int N>
OPGEN_INLINE Floats<N> sin(Floats<N> x) {
  const Floats<N> a = abs(x), rounded = multiply_add(a, kOneOverPi, kEvenRounder);
  const Floats<N> result = same::bit_xor(sine_of_rest(a, rounded - kEvenRounder, rounded), sign_bit(x));
  return redone_where(a > kLargestAngle, result, ::sinf, x);
}

template <int N>
OPGEN_INLINE Floats<N> cos(Floats<N> x) {
  const Floats<N> a = abs(x), rounded = multiply_add(a, kOneOverPi, 0.5f) + kEvenRounder;
  const Floats<N> result = where(a < 0x1p-12f, 1.0f, sine_of_rest(a, rounded - kEvenRounder - 0.5f, rounded));
  return redone_where(a > kLargestAngle, at_most(at_least(result, -1.0f), 1.0f), ::cosf, x);
}

// 2^(b log2 a) for a positive normal `a`. In float64, so that a result that float32 can hold comes out exact.
template <int N>
OPGEN_INLINE Floats<N> power_of_normal(Floats<N> a, Floats<N> b) {
  constexpr double kWideLn2 = 0.6931471805599453, kWideRounder = 0x1.8p52 + 1023;
  const Vec<int32_t, N> bits = reinterpret<int32_t>(a), exponent = shift<-23>(bits - 0x3f3504f3);
  const Vec<double, N> m = widen(reinterpret<float>(bits - shift<23>(exponent))), s = (m - 1.0) / (m + 1.0);
  const auto atanh = s * polynomial(s * s, 1.0, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11);
  const auto wanted = multiply_add(atanh, 2 / kWideLn2, widen(to<float>(exponent))) * widen(b);
  const auto t = clip(wanted, -200.0, 200.0), rounded = t + kWideRounder;
  const auto rest = (t - (rounded - kWideRounder)) * kWideLn2;
  const auto curve =
      polynomial(rest, 1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320);
  return narrow(curve * reinterpret<double>(shift<52>(reinterpret<int64_t>(rounded))));
}

template <int N>
__attribute__((noinline)) Floats<N> power(Floats<N> x, Floats<N> y) {
  constexpr float kSmallestNormal = std::numeric_limits<float>::min(), kInf = std::numeric_limits<float>::infinity();
  const Floats<N> a = abs(x), magnitude = power_of_normal(a, y);
  const auto is_ordinary = both(both(a >= kSmallestNormal, a < kInf), abs(y) < kInf);
  if (!any(either(!is_ordinary, x < 0.0f))) return magnitude;
  const auto is_zero = both(a == 0.0f, y > 0.0f), is_whole = floor(y) == y;
  const auto is_odd = both(is_whole, floor(y * 0.5f) != y * 0.5f);
  const Floats<N> real = same::bit_or(where(is_zero, 0.0f, magnitude), where(is_odd, sign_bit(x), 0.0f));
  const Floats<N> result = where(both(x < 0.0f, !is_whole), static_cast<float>(kNan), real);
  return redone_where(!either(is_ordinary, is_zero), result, ::powf, x, y);
}

}  // namespace float32

namespace float64 {

// xsimd's routine where its argument is ordinary and its result not below `least`, and elsewhere the standard
// library's.
#define OPGEN_FROM_XSIMD(name, is_ordinary, least)                                    \
  template <int N>                                                                    \
  __attribute__((noinline)) Vec<double, N> name(Vec<double, N> x) {                   \
    if constexpr (N == kWidth<double>) {                                              \
      const auto ordinary = is_ordinary;                                              \
      const Vec<double, N> result{xsimd::name(where(ordinary, x, 1.0).batch)};        \
      return redone_where(either(!ordinary, abs(result) < least), result, ::name, x); \
    } else {                                                                          \
      return {name(x.low), name(x.high)};                                             \
    }                                                                                 \
  }

OPGEN_FROM_XSIMD(exp, abs(x) < 700.0, 0.0)
OPGEN_FROM_XSIMD(expm1, abs(x) < 700.0, 0.0)
OPGEN_FROM_XSIMD(log, both(x > 1e-300, x < 1e300), 0.0)
OPGEN_FROM_XSIMD(log1p, both(x > -1.0, x < 1e300), 0.0)
OPGEN_FROM_XSIMD(sin, abs(x) < 60.0, 1e-9)
OPGEN_FROM_XSIMD(cos, abs(x) < 60.0, 1e-9)
OPGEN_FROM_XSIMD(tanh, abs(x) < 300.0, 0.0)

template <int N>
OPGEN_INLINE Vec<double, N> exp_of_negative(Vec<double, N> x) {
  return exp(x);
}

// xsimd's is off by up to 24 ULP.
template <int N>
OPGEN_INLINE Vec<double, N> erf(Vec<double, N> x) {
  return lane_by_lane<double>([](double lane) { return std::erf(lane); }, x);
}

template <int N>
OPGEN_INLINE Vec<double, N> sigmoid(Vec<double, N> x) {
  return 1.0 / (1.0 + exp(-x));
}

template <int N>
OPGEN_INLINE Vec<double, N> softplus(Vec<double, N> x) {
  return maximum(x, 0.0) + log1p(exp(-abs(x)));
}

}  // namespace float64

template <class T, int N>
OPGEN_INLINE T first_lane(Vec<T, N> x) {
  return Spilled<T, N>(x).lane[0];
}

#define OPGEN_TRANSCENDENTAL(name)                              \
  template <class X>                                            \
  OPGEN_INLINE X name(X x) {                                    \
    if constexpr (kLanesOf<X> == 0) {                           \
      return first_lane(name(splat<X, kWidth<X>>(x)));          \
    } else if constexpr (std::is_same_v<ElementOf<X>, float>) { \
      return float32::name(x);                                  \
    } else {                                                    \
      return float64::name(x);                                  \
    }                                                           \
  }

OPGEN_TRANSCENDENTAL(exp)
OPGEN_TRANSCENDENTAL(exp_of_negative)
OPGEN_TRANSCENDENTAL(expm1)
OPGEN_TRANSCENDENTAL(log)
OPGEN_TRANSCENDENTAL(log1p)
OPGEN_TRANSCENDENTAL(sin)
OPGEN_TRANSCENDENTAL(cos)
OPGEN_TRANSCENDENTAL(tanh)
OPGEN_TRANSCENDENTAL(erf)
OPGEN_TRANSCENDENTAL(sigmoid)
OPGEN_TRANSCENDENTAL(softplus)

template <class T, int N>
__attribute__((noinline)) Vec<T, N> vector_atan2(Vec<T, N> a, Vec<T, N> b) {
  if constexpr (N == kWidth<T>) {
    const auto is_moderate = [](Vec<T, N> x) OPGEN_LAMBDA { return both(abs(x) > T(1e-18), abs(x) < T(1e18)); };
    const auto is_ordinary = both(is_moderate(a), is_moderate(b));
    const Vec<T, N> result{xsimd::atan2(a.batch, b.batch)};
    return redone_where(!is_ordinary, result, +[](T y, T x) { return std::atan2(y, x); }, a, b);
  } else {
    return {vector_atan2(a.low, b.low), vector_atan2(a.high, b.high)};
  }
}

template <class A, class B>
OPGEN_INLINE auto atan2(A a, B b) {
  using V = Common<A, B>;
  if constexpr (kLanesOf<V> == 0) {
    return first_lane(vector_atan2(splat<V, kWidth<V>>(a), splat<V, kWidth<V>>(b)));
  } else {
    return vector_atan2(as<V>(a), as<V>(b));
  }
}

template <class A, class B>
OPGEN_INLINE auto power(A a, B b) {
  if constexpr (std::is_integral_v<ElementOf<A>>) {
    return on_each_lane(scalar_power, a, b);
  } else {
    if constexpr (kLanesOf<B> == 0) {
      // The usual exponents, whether written in the spec or given as an attribute.
      const auto root = [&]() OPGEN_LAMBDA { return where(a == B(-kInfinity), B(kInfinity), abs(sqrt(a))); };
      if (b == 1 || b == 2 || b == 3) return b == 1 ? a : b == 2 ? a * a : a * a * a;
      if (b == B(0.5) || b == B(-0.5)) return b > 0 ? root() : B(1) / root();
      if (b == -1) return B(1) / a;
    }
    using V = Common<A, B>;
    if constexpr (std::is_same_v<ElementOf<V>, double>) {
      return on_each_lane([](double base, double exponent) { return std::pow(base, exponent); }, a, b);
    } else if constexpr (kLanesOf<V> == 0) {
      return first_lane(float32::power(splat<V, kWidth<V>>(a), splat<V, kWidth<V>>(b)));
    } else {
      return float32::power(as<V>(a), as<V>(b));
    }
  }
}

}  // namespace opgen::OPGEN_ISA
