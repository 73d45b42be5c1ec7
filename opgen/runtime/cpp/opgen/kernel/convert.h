// Conversions between scalars, vectors, ramps and masks of any element type.
#pragma once

#include "opgen/kernel/vec.h"

namespace opgen::OPGEN_ISA {

// Applies a scalar function to every lane. For what no instruction does.
template <class To, class Function, class T, int N, class... Rest>
OPGEN_INLINE Vec<To, N> lane_by_lane(const Function& function, Vec<T, N> first, Rest... rest) {
  alignas(64) To result[N];
  const auto apply = [&](const auto&... spilled) OPGEN_LAMBDA {
    for (int lane = 0; lane < N; ++lane) result[lane] = static_cast<To>(function(spilled.lane[lane]...));
  };
  apply(Spilled<T, N>(first), Spilled<T, N>(rest)...);
  return read<To, N>(result);
}

template <int N>
OPGEN_INLINE Vec<int64_t, N> widen(Vec<int32_t, N> x) {
  if constexpr (N != kWidth<int32_t>) {
    return {widen(x.low), widen(x.high)};
  } else {
#if OPGEN_X86_BITS == 512
    return {{_mm512_cvtepi32_epi64(_mm512_castsi512_si256(x.batch))},
            {_mm512_cvtepi32_epi64(_mm512_extracti64x4_epi64(x.batch, 1))}};
#elif OPGEN_X86_BITS == 256
    return {{_mm256_cvtepi32_epi64(_mm256_castsi256_si128(x.batch))},
            {_mm256_cvtepi32_epi64(_mm256_extracti128_si256(x.batch, 1))}};
#elif OPGEN_X86_BITS == 128
    const __m128i sign = _mm_srai_epi32(x.batch, 31);
    return {{_mm_unpacklo_epi32(x.batch, sign)}, {_mm_unpackhi_epi32(x.batch, sign)}};
#else
    return lane_by_lane<int64_t>([](int32_t lane) { return lane; }, x);
#endif
  }
}

// Keeps the low 32 bits.
template <int N>
OPGEN_INLINE Vec<int32_t, N> narrow(Vec<int64_t, N> x) {
  if constexpr (N != kWidth<int32_t>) {
    return {narrow(x.low), narrow(x.high)};
  } else {
#if OPGEN_X86_BITS == 512
    const auto evens = generate<int32_t, N>([](int lane) OPGEN_LAMBDA { return 2 * lane; });
    return {_mm512_permutex2var_epi32(x.low.batch, evens.batch, x.high.batch)};
#elif OPGEN_X86_BITS == 256
    const __m256 mixed = _mm256_shuffle_ps(_mm256_castsi256_ps(x.low.batch), _mm256_castsi256_ps(x.high.batch), 0x88);
    return {_mm256_permute4x64_epi64(_mm256_castps_si256(mixed), 0xd8)};
#elif OPGEN_X86_BITS == 128
    return {_mm_castps_si128(_mm_shuffle_ps(_mm_castsi128_ps(x.low.batch), _mm_castsi128_ps(x.high.batch), 0x88))};
#else
    return lane_by_lane<int32_t>([](int64_t lane) { return lane; }, x);
#endif
  }
}

template <int N>
OPGEN_INLINE Vec<double, N> widen(Vec<float, N> x) {
  if constexpr (N != kWidth<float>) {
    return {widen(x.low), widen(x.high)};
  } else {
#if OPGEN_X86_BITS == 512
    return {{_mm512_cvtps_pd(_mm512_castps512_ps256(x.batch))}, {_mm512_cvtps_pd(_mm512_extractf32x8_ps(x.batch, 1))}};
#elif OPGEN_X86_BITS == 256
    return {{_mm256_cvtps_pd(_mm256_castps256_ps128(x.batch))}, {_mm256_cvtps_pd(_mm256_extractf128_ps(x.batch, 1))}};
#elif OPGEN_X86_BITS == 128
    return {{_mm_cvtps_pd(x.batch)}, {_mm_cvtps_pd(_mm_movehl_ps(x.batch, x.batch))}};
#else
    return lane_by_lane<double>([](float lane) { return lane; }, x);
#endif
  }
}

template <int N>
OPGEN_INLINE Vec<float, N> narrow(Vec<double, N> x) {
  if constexpr (N != kWidth<float>) {
    return {narrow(x.low), narrow(x.high)};
  } else {
#if OPGEN_X86_BITS == 512
    return {_mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(x.low.batch)), _mm512_cvtpd_ps(x.high.batch), 1)};
#elif OPGEN_X86_BITS == 256
    return {_mm256_set_m128(_mm256_cvtpd_ps(x.high.batch), _mm256_cvtpd_ps(x.low.batch))};
#elif OPGEN_X86_BITS == 128
    return {_mm_movelh_ps(_mm_cvtpd_ps(x.low.batch), _mm_cvtpd_ps(x.high.batch))};
#else
    return lane_by_lane<float>([](double lane) { return lane; }, x);
#endif
  }
}

// Between an integer and a float of one width. A float is in range, and is truncated.
template <class To, class T, int N>
OPGEN_INLINE Vec<To, N> convert_in_place(Vec<T, N> x) {
  if constexpr (N == kWidth<T>) {
    return {xsimd::batch_cast<To>(x.batch)};
  } else {
    return {convert_in_place<To>(x.low), convert_in_place<To>(x.high)};
  }
}

template <class To, class T, int N>
OPGEN_INLINE Vec<To, N> convert(Vec<T, N> x) {
  if constexpr (std::is_same_v<To, T>) {
    return x;
  } else if constexpr (std::is_same_v<To, int64_t> && std::is_same_v<T, int32_t>) {
    return widen(x);
  } else if constexpr (std::is_same_v<To, int32_t> && std::is_same_v<T, int64_t>) {
    return narrow(x);
  } else if constexpr (sizeof(To) == 4 && sizeof(T) == 4) {
    return convert_in_place<To>(x);
  } else {
    if constexpr (std::is_same_v<To, float> && std::is_same_v<T, int64_t>) {
      const Vec<int32_t, N> low = narrow(x);
      if (!OPGEN_UNLIKELY(any(same::invert(same::equal(widen(low), x))))) return convert_in_place<float>(low);
    }
    return lane_by_lane<To>([](T lane) { return lane; }, x);
  }
}

template <class V, class X>
OPGEN_INLINE V as(X x);

template <class To, class T, int N>
OPGEN_INLINE Mask<To, N> convert(Mask<T, N> mask) {
  if constexpr (std::is_same_v<To, T>) {
    return mask;
  } else {
    const auto bits = same::select(mask, splat<IntLike<T>, N>(1), splat<IntLike<T>, N>(0));
    return same::less(splat<IntLike<To>, N>(0), convert<IntLike<To>>(bits));
  }
}

// `x` as a V, with a scalar repeated in every lane. A bool counts as 0 or 1.
template <class V, class X>
OPGEN_INLINE V as(X x) {
  using T = ElementOf<V>;
  constexpr int N = kLanesOf<V>;
  if constexpr (std::is_same_v<V, X>) {
    return x;
  } else if constexpr (N == 0) {
    return static_cast<V>(x);
  } else if constexpr (std::is_same_v<T, bool> && kLanesOf<X> == 0) {
    using Lane = typename Traits<V>::Lane;
    return same::less(splat<Lane, N>(0), splat<Lane, N>(x));
  } else if constexpr (std::is_same_v<T, bool>) {
    return convert<typename Traits<V>::Lane>(x);
  } else if constexpr (kLanesOf<X> == 0) {
    return splat<T, N>(static_cast<T>(x));
  } else if constexpr (std::is_same_v<ElementOf<X>, bool>) {
    return same::select(convert<FloatLike<T>>(x), splat<T, N>(1), splat<T, N>(0));
  } else if constexpr (kIsRamp<X>) {
    // Below 2^24, a float holds every integer.
    if (std::is_integral_v<T> || (x.first > -(1 << 23) && x.first < 1 << 23)) {
      return same::add(splat<T, N>(static_cast<T>(x.first)), iota<T, N>());
    }
    return convert<T>(same::add(splat<int64_t, N>(x.first), iota<int64_t, N>()));
  } else {
    return convert<T>(x);
  }
}

// With T as its element type.
template <class T, class X>
OPGEN_INLINE Like<T, kLanesOf<X>> to(X x) {
  return as<Like<T, kLanesOf<X>>>(x);
}

// The function that takes and gives one lane of these vectors.
template <class... X>
struct ScalarFunction {
  using Type = std::common_type_t<ElementOf<X>...> (*)(ElementOf<X>...);
};

template <class T, int N, class... Lanes>
__attribute__((noinline, cold)) void redo(T* results, const T* marks, T (*exact)(Lanes...), const Lanes*... arguments) {
  for (int lane = 0; lane < N; ++lane) {
    if (marks[lane] != 0) results[lane] = exact(arguments[lane]...);
  }
}

// Recomputes the lanes of `mask`, which are rare, with a scalar function.
template <class T, int N, class... X>
OPGEN_INLINE Vec<T, N> redone_where(Mask<T, N> mask, Vec<T, N> result, typename ScalarFunction<X...>::Type exact,
                                    X... arguments) {
  if (!OPGEN_UNLIKELY(any(mask))) return result;
  Spilled<T, N> results(result);
  redo<T, N>(results.lane, Spilled<T, N>(to<T>(mask)).lane, exact, Spilled<T, N>(arguments).lane...);
  return read<T, N>(results.lane);
}

// The mask of the lanes below `count`, which may be any number.
template <class F, int N>
OPGEN_INLINE Mask<F, N> lanes_below(int64_t count) {
  return same::less(iota<F, N>(), splat<F, N>(static_cast<F>(static_cast<int>(count < 0 ? 0 : count > N ? N : count))));
}

}  // namespace opgen::OPGEN_ISA
