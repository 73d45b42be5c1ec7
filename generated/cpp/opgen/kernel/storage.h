// Between the dtypes of tensors and the types that kernels compute with, one register at a time.
#pragma once

#include "opgen/kernel/operators.h"

namespace opgen::OPGEN_ISA {

// N stored elements, as one of the compiler's own vectors. `Loose` is one at any address, among elements of any type.
template <class S, int N>
struct RawOf {
  using Element = std::conditional_t<kIsNarrowFloat<S> || std::is_same_v<S, bool>,
                                     std::conditional_t<sizeof(S) == 1, uint8_t, uint16_t>, S>;
  typedef Element Type __attribute__((vector_size(sizeof(S) * N)));
  typedef Element Loose __attribute__((vector_size(sizeof(S) * N), aligned(1), may_alias));
};

template <class S, int N>
using Raw = typename RawOf<S, N>::Type;

template <size_t Bytes>
using SignedOf =
    std::conditional_t<Bytes == 1, int8_t,
                       std::conditional_t<Bytes == 2, int16_t, std::conditional_t<Bytes == 4, int32_t, int64_t>>>;

// By doubling or halving, which compilers turn into single instructions.
template <class To, class From, int N>
OPGEN_INLINE Raw<To, N> resize(Raw<From, N> raw) {
#if OPGEN_X86_BITS == 512
  if constexpr (N == 16 && sizeof(To) == 4 && std::is_integral_v<From> && sizeof(From) < 4) {
    if constexpr (sizeof(From) == 1) {
      const __m128i bytes = same_bits<__m128i>(raw);
      return same_bits<Raw<To, N>>(std::is_signed_v<From> ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes));
    } else {
      const __m256i words = same_bits<__m256i>(raw);
      return same_bits<Raw<To, N>>(std::is_signed_v<From> ? _mm512_cvtepi16_epi32(words)
                                                          : _mm512_cvtepu16_epi32(words));
    }
  }
#elif OPGEN_X86_BITS == 256
  if constexpr (N == 8 && sizeof(To) == 4 && std::is_integral_v<From> && sizeof(From) < 4) {
    if constexpr (sizeof(From) == 1) {
      const __m128i bytes = _mm_cvtsi64_si128(same_bits<int64_t>(raw));
      return same_bits<Raw<To, N>>(std::is_signed_v<From> ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
    } else {
      const __m128i words = same_bits<__m128i>(raw);
      return same_bits<Raw<To, N>>(std::is_signed_v<From> ? _mm256_cvtepi16_epi32(words)
                                                          : _mm256_cvtepu16_epi32(words));
    }
  } else if constexpr (N == 8 && std::is_same_v<From, int32_t> && sizeof(To) < 4) {
    const __m256i low_bytes = _mm256_set1_epi64x(0x0c080400), low_words = _mm256_set1_epi64x(0x0d0c090805040100);
    const __m256i packed = _mm256_shuffle_epi8(same_bits<__m256i>(raw), sizeof(To) == 1 ? low_bytes : low_words);
    const __m128i low = _mm256_castsi256_si128(packed), high = _mm256_extracti128_si256(packed, 1);
    if constexpr (sizeof(To) == 1) {
      return same_bits<Raw<To, N>>(_mm_cvtsi128_si64(_mm_unpacklo_epi32(low, high)));
    } else {
      return same_bits<Raw<To, N>>(_mm_unpacklo_epi64(low, high));
    }
  }
#endif
  if constexpr (sizeof(To) > 2 * sizeof(From)) {
    using Middle = SignedOf<2 * sizeof(From)>;
    return resize<To, Middle, N>(__builtin_convertvector(raw, Raw<Middle, N>));
  } else if constexpr (2 * sizeof(To) < sizeof(From) && OPGEN_X86_BITS != 512) {
    using Middle = SignedOf<sizeof(From) / 2>;
    return resize<To, Middle, N>(__builtin_convertvector(raw, Raw<Middle, N>));
  } else {
    return __builtin_convertvector(raw, Raw<To, N>);
  }
}

template <class T, int N>
OPGEN_INLINE Vec<T, N> from_raw(Raw<T, N> raw) {
  return {batch_of<T>(raw)};
}

template <class T, int N>
OPGEN_INLINE Raw<T, N> to_raw(Vec<T, N> x) {
  return recast<Raw<T, N>>(x.batch.data);
}

// Lane k is lane source(k) of `a` and `b` laid end to end. `source` is a lambda that can run at compile time.
template <class T, int N, class Source, size_t... K>
OPGEN_INLINE Vec<T, N> shuffled(Vec<T, N> a, Vec<T, N> b, Source source, std::index_sequence<K...> = {}) {
  if constexpr (sizeof...(K) == 0) {
    return shuffled(a, b, source, std::make_index_sequence<N>());
  } else {
#ifdef __clang__
    return from_raw<T, N>(__builtin_shufflevector(to_raw(a), to_raw(b), source(int{K})...));
#else
    return from_raw<T, N>(__builtin_shuffle(to_raw(a), to_raw(b), Raw<IntLike<T>, N>{source(int{K})...}));
#endif
  }
}

// Every second lane of `a` from lane `OfA` on, and then of `b` from `OfB` on.
template <int OfA, int OfB = OfA, class T, int N>
OPGEN_INLINE Vec<T, N> alternate_lanes(Vec<T, N> a, Vec<T, N> b) {
#if OPGEN_X86_BITS == 256
  if constexpr (std::is_same_v<T, float>) {
    // GCC would permute each register across its halves, which takes twice as long.
    const __m256 mixed = _mm256_shuffle_ps(a.batch, b.batch, _MM_SHUFFLE(OfB + 2, OfB, OfA + 2, OfA));
    return {_mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(mixed), _MM_SHUFFLE(3, 1, 2, 0)))};
  }
#endif
  return shuffled(a, b, [](int lane) { return 2 * lane + (2 * lane < N ? OfA : OfB); });
}

// The vector twins of the conversions in dtypes.h, on bits held in 32-bit lanes.
template <class S, int N>
OPGEN_INLINE Vec<float, N> decode_narrow(Vec<int32_t, N> bits) {
  if constexpr (std::is_same_v<S, BFloat16>) {
    return reinterpret<float>(shift<16>(bits));
  } else if constexpr (sizeof(S) == 1) {
    using Format = typename S::Format;
    constexpr int32_t kInfinity = Format::kInfinity == Format::kNan ? -1 : Format::kInfinity;
    const auto magnitude = same::bit_and(bits, splat<int32_t, N>(0x7f));
    const auto special = where(magnitude == kInfinity, 0x7f800000, 0x7fc00000);
    const auto normal =
        where(magnitude > int32_t{Format::kLargest}, special, shift<Format::kShift>(magnitude) + Format::kRebias);
    const auto value = where(magnitude < int32_t{Format::kSmallestNormal}, to<float>(magnitude) * Format::kSpacing,
                             reinterpret<float>(normal));
    return same::bit_or(value, reinterpret<float>(shift<24>(bits - magnitude)));
  } else {
    const auto magnitude = same::bit_and(bits, splat<int32_t, N>(0x7fff));
    const auto normal = shift<13>(magnitude) + where(magnitude > 0x7bff, 224 << 23, 112 << 23);
    const auto value = where(magnitude < 0x400, to<float>(magnitude) * 0x1p-24f, reinterpret<float>(normal));
    return same::bit_or(value, reinterpret<float>(shift<16>(bits - magnitude)));
  }
}

template <class S, int N>
OPGEN_INLINE Vec<int32_t, N> encode_narrow(Vec<float, N> x) {
  const auto one = splat<int32_t, N>(1);
  if constexpr (std::is_same_v<S, BFloat16>) {
    const auto bits = reinterpret<int32_t>(x);
    return where(isnan(x), 0x7fc0, shift<-16>(bits + 0x7fff + same::bit_and(shift<-16>(bits), one)));
  } else if constexpr (sizeof(S) == 1) {
    using Format = typename S::Format;
    constexpr int32_t kShift = Format::kShift, kBelowHalf = (1 << (kShift - 1)) - 1;
    const auto bits = reinterpret<int32_t>(abs(x));
    const auto normal =
        shift<-kShift>(bits + (kBelowHalf - Format::kRebias) + same::bit_and(shift<-kShift>(bits), one));
    const auto small = reinterpret<int32_t>(abs(x) + Format::kRounder) - same_bits<int32_t>(Format::kRounder);
    const auto number =
        same::at_most(where(bits < Format::kRebias + (1 << 23), small, normal), splat<int32_t, N>(Format::kInfinity));
    const auto sign = same::bit_and(shift<-24>(reinterpret<int32_t>(x)), splat<int32_t, N>(0x80));
    return same::bit_or(where(isnan(x), int32_t{Format::kNan}, number), sign);
  } else {
    const auto bits = reinterpret<int32_t>(abs(x));
    const auto normal = shift<-13>(bits + (0xfff - (112 << 23)) + same::bit_and(shift<-13>(bits), one));
    const auto finite = where(bits < 113 << 23, reinterpret<int32_t>(abs(x) + 0.5f) - (126 << 23), normal);
    const auto sign = same::bit_and(shift<-16>(reinterpret<int32_t>(x)), splat<int32_t, N>(0x8000));
    return same::bit_or(where(bits < 143 << 23, finite, where(isnan(x), 0x7e00, 0x7c00)), sign);
  }
}

template <class T, class S, int N>
OPGEN_INLINE Vec<T, N> decode(Raw<S, N> raw) {
  if constexpr (std::is_same_v<T, float> && std::is_integral_v<S> && sizeof(S) < 4) {
    return convert<float>(decode<int32_t, S, N>(raw));
  } else if constexpr (!kIsNarrowFloat<S>) {
    return from_raw<T, N>(resize<T, typename RawOf<S, N>::Element, N>(raw));
  } else if constexpr (std::is_same_v<T, double>) {
    return generate<T, N>([&](int lane) OPGEN_LAMBDA { return static_cast<float>(S::from_bits(raw[lane])); });
#if OPGEN_X86_BITS == 512
  } else if constexpr (std::is_same_v<S, Float16>) {
    return {_mm512_cvtph_ps(same_bits<__m256i>(raw))};
#elif OPGEN_X86_BITS == 256
  } else if constexpr (std::is_same_v<S, Float16>) {
    return {_mm256_cvtph_ps(same_bits<__m128i>(raw))};
#endif
  } else {
    return decode_narrow<S>(from_raw<int32_t, N>(resize<int32_t, typename S::Bits, N>(raw)));
  }
}

// Rounds a float, or wraps an integer.
template <class S, class T, int N>
OPGEN_INLINE Raw<S, N> encode(Vec<T, N> x) {
  if constexpr (!kIsNarrowFloat<S>) {
    return resize<typename RawOf<S, N>::Element, T, N>(to_raw(x));
  } else if constexpr (std::is_same_v<T, double>) {
    const Spilled<T, N> values(x);
    Raw<S, N> raw{};
    for (int lane = 0; lane < N; ++lane) raw[lane] = S(values.lane[lane]).bits;
    return raw;
#if OPGEN_X86_BITS == 512
  } else if constexpr (std::is_same_v<S, Float16>) {
    return same_bits<Raw<S, N>>(_mm512_cvtps_ph(x.batch, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC));
#elif OPGEN_X86_BITS == 256
  } else if constexpr (std::is_same_v<S, Float16>) {
    return same_bits<Raw<S, N>>(_mm256_cvtps_ph(x.batch, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC));
#endif
  } else {
    return resize<typename S::Bits, int32_t, N>(to_raw(encode_narrow<S>(x)));
  }
}

// `code + offset` as a float, for a code from 0 to 15. With HasMoreBits, the code is the low four.
template <class F, bool HasMoreBits, class X>
OPGEN_INLINE Like<F, kLanesOf<X>> from_nibble(X code, int32_t offset) {
#if OPGEN_X86_BITS == 512
  if constexpr (std::is_same_v<F, float> && std::is_same_v<X, Vec<int32_t, 16>>) {
    const auto table = generate<F, 16>([=](int lane) OPGEN_LAMBDA { return lane + offset; });
    return {_mm512_permutexvar_ps(code.batch, table.batch)};
  } else if constexpr (std::is_same_v<F, float> && kLanesOf<X> > 16) {
    return {from_nibble<F, HasMoreBits>(code.low, offset), from_nibble<F, HasMoreBits>(code.high, offset)};
  }
#endif
  if constexpr (!HasMoreBits) {
    return to<F>(code + offset);
  } else if constexpr (kLanesOf<X> == 0) {
    return to<F>((code & 15) + offset);
  } else {
    return to<F>(same::bit_and(code, as<X>(15)) + offset);
  }
}

template <class S, class X>
OPGEN_INLINE X rounded_to(X x) {
  using F = ElementOf<X>;
  if constexpr (sizeof(S) >= sizeof(F)) {
    return x;
  } else if constexpr (kLanesOf<X> == 0) {
    return static_cast<F>(static_cast<float>(static_cast<S>(x)));
  } else if constexpr (kLanesOf<X> == kWidth<F>) {
    return decode<F, S, kWidth<F>>(encode<S>(x));
  } else {
    return {rounded_to<S>(x.low), rounded_to<S>(x.high)};
  }
}

// Truncates towards zero and saturates. NaN gives 0.
template <class S, class T, class X>
OPGEN_INLINE Like<T, kLanesOf<X>> saturated(X x) {
  using F = ElementOf<X>;
  constexpr S kLow = std::numeric_limits<S>::min(), kHigh = std::numeric_limits<S>::max();
  if constexpr (kLanesOf<X> == 0) {
    return x != x ? 0 : x <= static_cast<F>(kLow) ? kLow : x >= static_cast<F>(kHigh) ? kHigh : static_cast<S>(x);
  } else {
    if constexpr (std::is_same_v<F, float>) {
      const X number = where(isnan(x), 0.0f, x);
      if (sizeof(S) < 4 || !OPGEN_UNLIKELY(any(abs(number) >= 0x1p31f))) {
        constexpr int N = kLanesOf<X>;
        const X inside = same::at_most(same::at_least(number, splat<F, N>(kLow)), splat<F, N>(static_cast<F>(kHigh)));
        return to<T>(convert<int32_t>(inside));
      }
    }
    return lane_by_lane<ElementOf<Like<T, kLanesOf<X>>>>([](F lane) { return saturated<S, T>(lane); }, x);
  }
}

// The `cast` of `compute`: the value that a tensor of S would hold, with T as its element type.
template <class S, class T, class X>
OPGEN_INLINE auto cast(X x) {
  using From = ElementOf<X>;
  if constexpr (std::is_same_v<S, bool> && std::is_same_v<From, bool>) {
    return x;
  } else if constexpr (std::is_same_v<S, bool>) {
    return x != From{0};
  } else if constexpr (kIsNibble<S>) {
    using Bound = std::conditional_t<std::is_same_v<T, int32_t>, int32_t, int64_t>;
    return to<T>(
        clip(cast<Unpacked<S>, T>(x), Bound{std::numeric_limits<S>::min()}, Bound{std::numeric_limits<S>::max()}));
  } else if constexpr (kIsNarrowFloat<S> && sizeof(S) == 1) {
    const T largest = static_cast<float>(std::numeric_limits<S>::max());
    const auto number = to<T>(x);
    return rounded_to<S>(where(number > largest, largest, where(number < -largest, -largest, number)));
  } else if constexpr (!std::is_integral_v<S>) {
    return rounded_to<S>(to<T>(x));
  } else if constexpr (std::is_floating_point_v<From>) {
    return saturated<S, T>(x);
  } else if constexpr (std::is_same_v<From, bool> || (sizeof(S) >= sizeof(From) && std::is_signed_v<S>)) {
    return to<T>(x);
  } else {
    using Bound = std::conditional_t<sizeof(S) < 4, int32_t, int64_t>;
    return to<T>(clip(x, Bound{std::numeric_limits<S>::min()}, Bound{std::numeric_limits<S>::max()}));
  }
}

}  // namespace opgen::OPGEN_ISA
