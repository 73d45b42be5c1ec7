// Vectors of N lanes, made of one or more xsimd batches, and masks over them.
//
// Everything is in the namespace of one instruction set, so that no function is shared between sets at link time.
#pragma once

// GCC 12 warns about the undefined vectors that its own AVX-512 intrinsics pass around.
#pragma GCC diagnostic push
#if !defined(__clang__) && __GNUC__ == 12 && defined(__AVX512F__)
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#include <immintrin.h>
#endif
#pragma GCC diagnostic pop

#include <xsimd/xsimd.hpp>

#include "opgen/kernel/support.h"

#if defined(OPGEN_EMULATED)
#define OPGEN_X86_BITS 0
#elif defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define OPGEN_X86_BITS 512
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#define OPGEN_X86_BITS 256
#elif defined(__SSE2__) && !defined(__AVX__)
#define OPGEN_X86_BITS 128
#else
#define OPGEN_X86_BITS 0
#endif

#define OPGEN_LAMBDA __attribute__((always_inline))
#define OPGEN_UNLIKELY(condition) __builtin_expect(static_cast<bool>(condition), 0)

namespace opgen::OPGEN_ISA {

#if defined(OPGEN_EMULATED)
using Arch = xsimd::emulated<512>;
#else
using Arch = xsimd::default_arch;
#endif

#if !defined(OPGEN_EMULATED) && (defined(__FMA__) || defined(__aarch64__))
constexpr bool kHasFma = true;
#else
constexpr bool kHasFma = false;
#endif

template <class T>
using Batch = xsimd::batch<T, Arch>;

template <class T>
constexpr int kWidth = static_cast<int>(Batch<T>::size);

// T is float, double, int32_t or int64_t. One that is wider than a register is two halves.
template <class T, int N, bool Single = N == kWidth<T>>
struct Vec {
  static_assert(N > kWidth<T>);
  Vec<T, N / 2> low, high;
};

template <class T, int N>
struct Vec<T, N, true> {
  Batch<T> batch;
};

// T is float or double, and gives the width of a lane.
template <class T, int N, bool Single = N == kWidth<T>>
struct Mask {
  Mask<T, N / 2> low, high;
};

template <class T, int N>
struct Mask<T, N, true> {
  xsimd::batch_bool<T, Arch> batch;
};

// The int64 lanes first, first + 1, and so on, which a vector loop's index takes. F is the kernel's float type.
template <class F, int N>
struct Ramp {
  int64_t first;
};

template <class T>
using FloatLike = std::conditional_t<sizeof(T) == 4, float, double>;

template <class T>
using IntLike = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

template <class X>
struct Traits {
  using Element = X;
  static constexpr int kLanes = 0;
};

template <class T, int N, bool Single>
struct Traits<Vec<T, N, Single>> {
  using Element = T;
  static constexpr int kLanes = N;
};

template <class T, int N, bool Single>
struct Traits<Mask<T, N, Single>> {
  using Element = bool;
  using Lane = T;
  static constexpr int kLanes = N;
};

template <class F, int N>
struct Traits<Ramp<F, N>> {
  using Element = int64_t;
  using Lane = F;
  static constexpr int kLanes = N;
};

template <class X>
using ElementOf = typename Traits<X>::Element;

// 0 if all are scalars. The vectors among them have the same number of lanes.
template <class... X>
constexpr int kLanesOf = (0 | ... | Traits<X>::kLanes);

template <class X>
constexpr bool kIsRamp = false;

template <class F, int N>
constexpr bool kIsRamp<Ramp<F, N>> = true;

// A lane is 64 bits wide when N lanes of 32 would not fill a register.
template <class T, int N>
struct LikeOf {
  static constexpr bool kIsShort = N < kWidth<float>;
  using Type = std::conditional_t<std::is_same_v<T, bool>, Mask<std::conditional_t<kIsShort, double, float>, N>,
                                  Vec<std::conditional_t<kIsShort && std::is_same_v<T, int32_t>, int64_t,
                                                         std::conditional_t<std::is_same_v<T, bool>, float, T>>,
                                      N>>;
};

template <class T>
struct LikeOf<T, 0> {
  using Type = T;
};

// N lanes of T, or a plain T if N is 0.
template <class T, int N>
using Like = typename LikeOf<T, N>::Type;

template <class... X>
using Common = Like<std::common_type_t<ElementOf<X>...>, kLanesOf<X...>>;

template <class T, int N>
OPGEN_INLINE Vec<T, N> splat(T value) {
  if constexpr (N == kWidth<T>) {
    return {Batch<T>(value)};
  } else {
    return {splat<T, N / 2>(value), splat<T, N / 2>(value)};
  }
}

template <class T, int N>
OPGEN_INLINE Vec<T, N> read(const T* data) {
  if constexpr (N == kWidth<T>) {
    return {Batch<T>::load_unaligned(data)};
  } else {
    return {read<T, N / 2>(data), read<T, N / 2>(data + N / 2)};
  }
}

template <class T, int N>
OPGEN_INLINE void write(T* data, Vec<T, N> value) {
  if constexpr (N == kWidth<T>) {
    value.batch.store_unaligned(data);
  } else {
    write(data, value.low);
    write(data + N / 2, value.high);
  }
}

// Lane k is lane(First + k).
template <class T, int N, int First = 0, class Lane, size_t... K>
OPGEN_INLINE Vec<T, N> generate(const Lane& lane, std::index_sequence<K...> = {}) {
  if constexpr (N != kWidth<T>) {
    return {generate<T, N / 2, First>(lane), generate<T, N / 2, First + N / 2>(lane)};
  } else if constexpr (sizeof...(K) == 0) {
    return generate<T, N, First>(lane, std::make_index_sequence<N>());
  } else {
    return {Batch<T>(static_cast<T>(lane(First + static_cast<int>(K)))...)};
  }
}

template <class T, int N>
OPGEN_INLINE Vec<T, N> iota() {
  return generate<T, N>([](int lane) OPGEN_LAMBDA { return lane; });
}

// The lanes of a vector, in memory.
template <class T, int N>
struct Spilled {
  OPGEN_INLINE explicit Spilled(Vec<T, N> value) { write(lane, value); }
  alignas(64) T lane[N];
};

// These lift an expression over batches `a`, `b` and `c` to vectors of one type.
#define OPGEN_LIFT1(name, Result, Operand, expression) \
  template <class T, int N>                            \
  OPGEN_INLINE auto name(Operand<T, N> x) {            \
    if constexpr (N == kWidth<T>) {                    \
      const auto a = x.batch;                          \
      return Result{expression};                       \
    } else {                                           \
      return Result{name(x.low), name(x.high)};        \
    }                                                  \
  }

#define OPGEN_LIFT2(name, Result, Operand, expression)         \
  template <class T, int N>                                    \
  OPGEN_INLINE auto name(Operand<T, N> x, Operand<T, N> y) {   \
    if constexpr (N == kWidth<T>) {                            \
      const auto a = x.batch, b = y.batch;                     \
      return Result{expression};                               \
    } else {                                                   \
      return Result{name(x.low, y.low), name(x.high, y.high)}; \
    }                                                          \
  }

#define OPGEN_LIFT3(name, expression)                                   \
  template <class T, int N>                                             \
  OPGEN_INLINE Vec<T, N> name(Vec<T, N> x, Vec<T, N> y, Vec<T, N> z) {  \
    if constexpr (N == kWidth<T>) {                                     \
      const auto a = x.batch, b = y.batch, c = z.batch;                 \
      return {expression};                                              \
    } else {                                                            \
      return {name(x.low, y.low, z.low), name(x.high, y.high, z.high)}; \
    }                                                                   \
  }

// Operations on operands of exactly one type. The functions that kernels call also mix vectors with scalars.
namespace same {

#define OPGEN_VEC Vec<T, N>
#define OPGEN_MASK Mask<FloatLike<T>, N>
#define OPGEN_COMPARISON(name, test) OPGEN_LIFT2(name, OPGEN_MASK, Vec, xsimd::batch_bool_cast<FloatLike<T>>(test))

OPGEN_LIFT2(add, OPGEN_VEC, Vec, a + b)
OPGEN_LIFT2(subtract, OPGEN_VEC, Vec, a - b)
OPGEN_LIFT2(multiply, OPGEN_VEC, Vec, a* b)
OPGEN_LIFT2(divide, OPGEN_VEC, Vec, a / b)
OPGEN_LIFT2(bit_and, OPGEN_VEC, Vec, a& b)
OPGEN_LIFT2(bit_or, OPGEN_VEC, Vec, a | b)
OPGEN_LIFT2(bit_xor, OPGEN_VEC, Vec, a ^ b)
// These two pass on a NaN in `a`. One in `b` may be lost.
OPGEN_LIFT2(at_least, OPGEN_VEC, Vec, xsimd::max(a, b))
OPGEN_LIFT2(at_most, OPGEN_VEC, Vec, xsimd::min(a, b))
OPGEN_LIFT1(negate, OPGEN_VEC, Vec, -a)
OPGEN_LIFT1(abs, OPGEN_VEC, Vec, xsimd::abs(a))
OPGEN_LIFT1(sqrt, OPGEN_VEC, Vec, xsimd::sqrt(a))
OPGEN_LIFT1(floor, OPGEN_VEC, Vec, xsimd::floor(a))
OPGEN_LIFT1(ceil, OPGEN_VEC, Vec, xsimd::ceil(a))
OPGEN_LIFT1(round, OPGEN_VEC, Vec, xsimd::nearbyint(a))
OPGEN_LIFT3(multiply_add, kHasFma ? xsimd::fma(a, b, c) : a * b + c)
OPGEN_LIFT3(multiply_subtract, kHasFma ? xsimd::fms(a, b, c) : a * b - c)
// On Arm, xsimd's fnma is not fused.
OPGEN_LIFT3(subtract_product, !kHasFma ? c - a * b : OPGEN_X86_BITS ? xsimd::fnma(a, b, c) : xsimd::fma(-a, b, c))
OPGEN_COMPARISON(equal, a == b)
OPGEN_COMPARISON(less, a < b)
// Below AVX-512, xsimd takes two comparisons for integers.
OPGEN_COMPARISON(less_equal, std::is_integral_v<T> && OPGEN_X86_BITS < 512 ? ~(b < a) : a <= b)
OPGEN_LIFT1(isnan, OPGEN_MASK, Vec, xsimd::isnan(a))
OPGEN_LIFT2(both, OPGEN_MASK, Mask, a&& b)
OPGEN_LIFT2(either, OPGEN_MASK, Mask, a || b)
OPGEN_LIFT1(invert, OPGEN_MASK, Mask, ~a)

#undef OPGEN_COMPARISON
#undef OPGEN_MASK
#undef OPGEN_VEC

template <class T, int N>
OPGEN_INLINE Vec<T, N> select(Mask<FloatLike<T>, N> mask, Vec<T, N> a, Vec<T, N> b) {
  if constexpr (N == kWidth<T>) {
    return {xsimd::select(xsimd::batch_bool_cast<T>(mask.batch), a.batch, b.batch)};
  } else {
    return {select(mask.low, a.low, b.low), select(mask.high, a.high, b.high)};
  }
}

}  // namespace same

// `same_bits` for a register. Through memcpy, GCC would keep a vector that a branch chooses on the stack.
template <class To, class From>
OPGEN_INLINE To recast(From from) {
#ifdef OPGEN_EMULATED
  return same_bits<To>(from);
#else
  return reinterpret_cast<To>(from);
#endif
}

template <class T, class From>
OPGEN_INLINE Batch<T> batch_of(From bits) {
  return recast<typename Batch<T>::register_type>(bits);
}

template <class To, class T, int N>
OPGEN_INLINE Vec<To, N> reinterpret(Vec<T, N> x) {
  if constexpr (N == kWidth<T>) {
    return {batch_of<To>(x.batch.data)};
  } else {
    return {reinterpret<To>(x.low), reinterpret<To>(x.high)};
  }
}

// Left by a positive count; right by a negative one, keeping the sign.
template <int Count, class T, int N>
OPGEN_INLINE Vec<T, N> shift(Vec<T, N> x) {
  if constexpr (N != kWidth<T>) {
    return {shift<Count>(x.low), shift<Count>(x.high)};
  } else if constexpr (Count > 0) {
    return {batch_of<T>((batch_of<std::make_unsigned_t<T>>(x.batch.data) << Count).data)};
  } else {
    return {x.batch >> -Count};
  }
}

OPGEN_INLINE bool any(bool mask) { return mask; }

template <class T, int N>
OPGEN_INLINE bool any(Mask<T, N> mask) {
  if constexpr (N == kWidth<T>) {
    return xsimd::any(mask.batch);
  } else {
    return any(same::either(mask.low, mask.high));
  }
}

}  // namespace opgen::OPGEN_ISA
