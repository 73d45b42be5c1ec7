// Loads and stores for one step of a vector loop. None touches an element outside the step's lanes.
#pragma once

#include "opgen/kernel/storage.h"

namespace opgen::OPGEN_ISA {

// One step of a vector loop: the N indices from `first` or, if Partial, the first `count` of them.
template <class F, int N, bool Partial>
struct Lanes {
  static constexpr int kLanes = N;
  int64_t first;
  int count;
  // Whether the loop has another step.
  bool has_next = false;

  OPGEN_INLINE bool is_short() const { return Partial && count < N; }
  OPGEN_INLINE Ramp<F, N> index() const { return {first}; }
  OPGEN_INLINE Mask<F, N> active() const { return lanes_below<F, N>(count); }
};

// A stride that is known when the kernel is compiled. Others are plain integers.
template <int64_t Value>
using Stride = std::integral_constant<int64_t, Value>;

constexpr size_t kCacheLine = 64;

// Asks for the lines that a whole step would touch at data[offset]. It never faults, so they may lie past a tensor.
template <int Cache = 1, class F, int N, bool Partial, class S>
OPGEN_INLINE void prefetch(Lanes<F, N, Partial>, const S* data, int64_t offset) {
  if constexpr (!Partial) {
    const uintptr_t start = reinterpret_cast<uintptr_t>(data) + offset * sizeof(S);
#pragma GCC unroll 8
    for (size_t line = 0; line < N * sizeof(S); line += kCacheLine) {
      __builtin_prefetch(reinterpret_cast<const void*>(start + line), 0, 4 - Cache);
    }
  }
}

#if OPGEN_X86_BITS == 512 && !defined(OPGEN_SANITIZE)
// `count` is below 16, and may be negative.
OPGEN_INLINE __mmask16 first_lanes(int count) { return static_cast<__mmask16>((1u << greater(count, 0)) - 1); }

template <class S, int N>
OPGEN_INLINE Raw<S, N> read_start(const S* data, int count) {
  const __mmask16 mask = first_lanes(count);
  const auto start_of = [](auto loaded) OPGEN_LAMBDA {
    Raw<S, N> raw;
    std::memcpy(&raw, &loaded, sizeof raw);
    return raw;
  };
  if constexpr (sizeof(S) == 1) return start_of(_mm_maskz_loadu_epi8(mask, data));
  if constexpr (sizeof(S) == 2) return start_of(_mm256_maskz_loadu_epi16(mask, data));
  if constexpr (sizeof(S) == 4) return start_of(_mm512_maskz_loadu_ps(mask, data));
  if constexpr (sizeof(S) == 8) {
    // A product reads int64 as float, so one vector may come from two registers.
    const auto half = [=](int first) OPGEN_LAMBDA {
      return first < N ? _mm512_maskz_loadu_pd(static_cast<__mmask8>(mask >> first), data + first) : __m512d{};
    };
    const struct {
      __m512d low, high;
    } halves = {half(0), half(8)};
    return start_of(halves);
  }
}

template <class S, int N>
OPGEN_INLINE void write_start(S* data, Raw<S, N> raw, int count) {
  static_assert(sizeof raw <= sizeof(__m512));
  const __mmask16 mask = first_lanes(count);
  const auto filling = [=](auto stored) OPGEN_LAMBDA {
    std::memcpy(&stored, &raw, sizeof raw);
    return stored;
  };
  if constexpr (sizeof(S) == 1) _mm_mask_storeu_epi8(data, mask, filling(__m128i{}));
  if constexpr (sizeof(S) == 2) _mm256_mask_storeu_epi16(data, mask, filling(__m256i{}));
  if constexpr (sizeof(S) == 4) _mm512_mask_storeu_ps(data, mask, filling(__m512{}));
  if constexpr (sizeof(S) == 8) _mm512_mask_storeu_pd(data, static_cast<__mmask8>(mask), filling(__m512d{}));
}
#else
template <size_t Chunk>
OPGEN_INLINE void copy_start(char* to, const char* from, size_t bytes) {
  if (bytes & Chunk) {
    std::memcpy(to, from, Chunk);
    to += Chunk, from += Chunk;
  }
  if constexpr (Chunk > 1) copy_start<Chunk / 2>(to, from, bytes);
}

template <class Word>
OPGEN_INLINE Word word_at(const uint8_t* bytes) {
  Word word;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// The first `count` of N elements, and zeros. `count` is below N, and may be negative.
template <class S, int N>
OPGEN_INLINE Raw<S, N> read_start(const S* data, int count) {
  const size_t bytes = count > 0 ? count * sizeof(S) : 0;
  Raw<S, N> raw{};
#if OPGEN_X86_BITS == 256 && !defined(OPGEN_SANITIZE)
  if constexpr (sizeof raw == 32 && sizeof(S) >= 4) {
    const auto mask = _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(bytes / 4)), iota<int32_t, 8>().batch);
    return same_bits<Raw<S, N>>(_mm256_maskload_ps(reinterpret_cast<const float*>(data), mask));
  }
#endif
  if constexpr (sizeof raw <= 8) {
    // In a register, since a load cannot take its bytes from several stores that are under way.
    const auto* const from = reinterpret_cast<const uint8_t*>(data);
    uint64_t word = 0;
    if (bytes & 1) word = from[bytes - 1];
    if (bytes & 2) word = word << 16 | word_at<uint16_t>(from + (bytes & 4));
    if (bytes & 4) word = word << 32 | word_at<uint32_t>(from);
    std::memcpy(&raw, &word, sizeof raw);
    return raw;
  }
  copy_start<sizeof raw / 2>(reinterpret_cast<char*>(&raw), reinterpret_cast<const char*>(data), bytes);
  return raw;
}

template <class S, int N>
OPGEN_INLINE void write_start(S* data, Raw<S, N> raw, int count) {
#if OPGEN_X86_BITS == 256
  // AVX2 has masked stores, but they are slow on AMD processors.
  if constexpr (sizeof raw == 32 && sizeof(S) == 4) {
    if (count <= 0) return;
    __m128 part = _mm256_castps256_ps128(recast<__m256>(raw));
    if (count & 4) {
      std::memcpy(data, &part, 16);
      part = _mm256_extractf128_ps(recast<__m256>(raw), 1), data += 4;
    }
    if (count & 2) {
      std::memcpy(data, &part, 8);
      part = _mm_movehl_ps(part, part), data += 2;
    }
    if (count & 1) std::memcpy(data, &part, 4);
    return;
  }
#endif
  const size_t bytes = count > 0 ? count * sizeof(S) : 0;
  copy_start<sizeof raw / 2>(reinterpret_cast<char*>(data), reinterpret_cast<const char*>(&raw), bytes);
}
#endif

template <class T, int N, bool Partial, class S>
OPGEN_INLINE Vec<T, N> load_adjacent(const S* data, int count) {
  if constexpr (N != kWidth<T>) {
    return {load_adjacent<T, N / 2, Partial>(data, count),
            load_adjacent<T, N / 2, Partial>(data + N / 2, count - N / 2)};
  } else {
    Raw<S, N> raw;
    if (Partial && count < N) {
      raw = read_start<S, N>(data, count);
    } else {
      raw = *reinterpret_cast<const typename RawOf<S, N>::Loose*>(data);
    }
    return decode<T, S, N>(raw);
  }
}

template <bool Partial, class S, class T, int N>
OPGEN_INLINE void store_adjacent(S* data, Vec<T, N> value, int count) {
  if constexpr (N != kWidth<T>) {
    store_adjacent<Partial>(data, value.low, count);
    store_adjacent<Partial>(data + N / 2, value.high, count - N / 2);
  } else {
    const Raw<S, N> raw = encode<S>(value);
    if (Partial && count < N) {
      write_start<S, N>(data, raw, count);
    } else {
      *reinterpret_cast<typename RawOf<S, N>::Loose*>(data) = raw;
    }
  }
}

template <class T, class S>
OPGEN_INLINE T load(const S* data) {
  if constexpr (std::is_same_v<S, bool>) {
    return *reinterpret_cast<const uint8_t*>(data) != 0;  // A host may hand over any byte.
#if OPGEN_X86_BITS >= 256
  } else if constexpr (std::is_same_v<S, Float16>) {
    return _cvtsh_ss(data->bits);
#endif
  } else {
    return static_cast<T>(*data);
  }
}

template <class S, class T>
OPGEN_INLINE void store(S* data, T value) {
  *data = static_cast<S>(value);
}

// The element type that carries T through memory: a bool travels as a number.
template <class T, int N>
using Carrier = ElementOf<Like<std::conditional_t<std::is_same_v<T, bool>, int32_t, T>, N>>;

template <class T, class C, int N>
OPGEN_INLINE Like<T, N> from_carrier(Vec<C, N> value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value != 0;
  } else {
    return value;
  }
}

// Every second element from `data` on. The two loads overlap, so as not to read past the last one.
template <class T, int N>
OPGEN_INLINE Vec<T, N> load_alternate(const T* data) {
  if constexpr (N != kWidth<T>) {
    return {load_alternate<T, N / 2>(data), load_alternate<T, N / 2>(data + N)};
  } else {
    return alternate_lanes<0, 1>(read<T, N>(data), read<T, N>(data + N - 1));
  }
}

template <class T, class F, int N, bool Partial, class S, class Step = Stride<1>>
OPGEN_INLINE Like<T, N> load(Lanes<F, N, Partial> lanes, const S* data, Step stride = {}) {
  using C = Carrier<T, N>;
  if constexpr (std::is_same_v<Step, Stride<1>>) {
    return from_carrier<T>(load_adjacent<C, N, Partial>(data, lanes.count));
  } else if constexpr (std::is_same_v<Step, Stride<0>>) {
    return as<Like<T, N>>(load<T>(data));
  } else if constexpr (std::is_same_v<Step, bool>) {
    return stride ? load<T>(lanes, data) : load<T>(lanes, data, Stride<0>{});
  } else {
    if constexpr (std::is_same_v<Step, Stride<2>> && std::is_same_v<S, C>) {
      if (!lanes.is_short()) return load_alternate<C, N>(data);
    } else if constexpr (std::is_integral_v<Step>) {
      if (stride == 1) return load<T>(lanes, data);
      if constexpr (std::is_same_v<S, C>) {
        if (stride == 2 && !lanes.is_short()) return load_alternate<C, N>(data);
      }
    }
    if (!lanes.is_short()) {
      return from_carrier<T>(
          generate<C, N>([&](int lane) OPGEN_LAMBDA { return load<C>(data + lane * int64_t{stride}); }));
    }
    const auto element = [&](int lane)
                             OPGEN_LAMBDA { return load<C>(data + (lane < lanes.count ? lane : 0) * int64_t{stride}); };
    return from_carrier<T>(generate<C, N>(element));
  }
}

// From an input that a node may omit.
template <class T, class L, class S, class Step = Stride<1>>
OPGEN_INLINE Like<T, L::kLanes> load_or(T absent, L lanes, const S* data, int64_t offset, Step stride = {}) {
  return data ? load<T>(lanes, data + offset, stride) : as<Like<T, L::kLanes>>(absent);
}

template <class T, class S>
OPGEN_INLINE T load_or(T absent, const S* data, int64_t offset) {
  return data ? load<T>(data + offset) : absent;
}

// The element type that X is brought to before it is stored as S. It is never narrower than S.
template <class S, class X, int N>
using StoredFrom = Carrier<std::conditional_t<std::is_same_v<S, int64_t>, int64_t, ElementOf<X>>, N>;

template <class F, int N, bool Partial, class S, class X, class Step = Stride<1>>
OPGEN_INLINE void store(Lanes<F, N, Partial> lanes, S* data, X value, Step stride = {}) {
  using C = StoredFrom<S, X, N>;
  const Vec<C, N> carried = as<Vec<C, N>>(value);
  if (int64_t{stride} == 1) {
    store_adjacent<Partial>(data, carried, lanes.count);
  } else if constexpr (!std::is_same_v<Step, Stride<1>>) {
    const Spilled<C, N> values(carried);
    for (int lane = 0; lane < (Partial ? lanes.count : N); ++lane)
      store(data + lane * int64_t{stride}, values.lane[lane]);
  }
}

template <class S, class T, int N>
OPGEN_INLINE void store_alternate(S* data, Vec<T, N> even, Vec<T, N> odd) {
  if constexpr (N != kWidth<T>) {
    store_alternate(data, even.low, odd.low);
    store_alternate(data + N, even.high, odd.high);
  } else {
    store_adjacent<false>(data, shuffled(even, odd, [](int lane) { return lane / 2 + lane % 2 * N; }), N);
    store_adjacent<false>(data + N, shuffled(even, odd, [](int lane) { return (N + lane) / 2 + lane % 2 * N; }), N);
  }
}

// Two values whose elements alternate in memory, as in `T[H*2]`.
template <class F, int N, bool Partial, class S, class Even, class Odd>
OPGEN_INLINE void store_pair(Lanes<F, N, Partial> lanes, S* data, Even even, Odd odd) {
  using V = Vec<StoredFrom<S, std::common_type_t<ElementOf<Even>, ElementOf<Odd>>, N>, N>;
  if (lanes.is_short()) {
    store(lanes, data, even, Stride<2>{});
    store(lanes, data + 1, odd, Stride<2>{});
  } else {
    store_alternate(data, as<V>(even), as<V>(odd));
  }
}

}  // namespace opgen::OPGEN_ISA
