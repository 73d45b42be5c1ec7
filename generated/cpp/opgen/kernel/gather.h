// Reads at computed offsets, and the checks whose failure is a run-time error.
#pragma once

#include "opgen/kernel/memory.h"

namespace opgen::OPGEN_ISA {

// Whether a register of S can be loaded under a mask, gathered, and permuted by a vector of positions.
template <class T, class S, class Unit>
constexpr bool kHasShuffles =
#ifdef OPGEN_SANITIZE
    false &&
#endif
    OPGEN_X86_BITS >= 256 && std::is_same_v<T, float> && std::is_same_v<S, float> && std::is_same_v<Unit, Stride<1>>;

#if OPGEN_X86_BITS >= 256
// By the processor's own gather. A lane whose offset is negative is `fill`.
template <int N>
OPGEN_INLINE Vec<float, N> read_scattered(const float* data, Vec<int64_t, N> offsets, Vec<float, N> fill) {
  if constexpr (N != kWidth<float>) {
    return {read_scattered(data, offsets.low, fill.low), read_scattered(data, offsets.high, fill.high)};
  } else {
    if (OPGEN_UNLIKELY(any(offsets > int64_t{INT32_MAX}))) {
      const Spilled<int64_t, N> each(offsets);
      Spilled<float, N> values(fill);
      for (int lane = 0; lane < N; ++lane) {
        if (each.lane[lane] >= 0) values.lane[lane] = data[each.lane[lane]];
      }
      return read<float, N>(values.lane);
    }
    const Mask<float, N> is_inside = as<Mask<float, N>>(offsets >= 0);
#if OPGEN_X86_BITS == 512
    return {_mm512_mask_i32gather_ps(fill.batch, is_inside.batch, narrow(offsets).batch, data, sizeof(float))};
#else
    return {_mm256_mask_i32gather_ps(fill.batch, data, narrow(offsets).batch, is_inside.batch, sizeof(float))};
#endif
  }
}
#endif

// The element at data[base + offset * unit], or `fill` where the offset is negative.
template <class T, class S, class Unit>
OPGEN_INLINE T gather(const S* data, int64_t base, Unit unit, int64_t offset, T fill) {
  return offset < 0 ? fill : load<T>(data + (base + offset * int64_t{unit}));
}

// The same for each lane, with `base` moving by `stride` from lane to lane.
template <class T, class L, class S, class Step, class Unit, class Offset, class Fill>
OPGEN_INLINE Like<T, L::kLanes> gather(L lanes, const S* data, int64_t base, Step stride, Unit unit, Offset offset,
                                       Fill fill) {
  constexpr int N = L::kLanes;
  using V = Like<T, N>;
  if constexpr (kLanesOf<Offset> == 0) {
    if (OPGEN_UNLIKELY(offset < 0)) return as<V>(fill);
    const S* const row = data + (base + offset * int64_t{unit});
    if constexpr (std::is_same_v<Step, Stride<1>> && N * sizeof(S) <= 2 * kCacheLine) {
      // The processor cannot foresee which row comes next, but the next step will read on in this one. Wider steps
      // keep memory busy by themselves.
      if (lanes.has_next) prefetch(lanes, row, N);
    }
    return load<T>(lanes, row, stride);
  } else if constexpr (kHasShuffles<T, S, Unit> && std::is_same_v<Step, Stride<0>>) {
    Vec<int64_t, N> offsets = as<Vec<int64_t, N>>(offset);
    if (lanes.is_short()) offsets = where(lanes.active(), offsets, -1);
    return read_scattered(data + base, offsets, as<V>(fill));
  } else {
    auto is_inside = offset >= 0;
    if (lanes.is_short()) is_inside = as<decltype(is_inside)>(both(is_inside, lanes.active()));
    // Other lanes read the first element. There is one, since some lane is inside.
    if (!any(is_inside)) return as<V>(fill);
    const Spilled<int64_t, N> offsets(to<int64_t>(where(is_inside, offset, -1)));
    const auto element = [&](int lane) OPGEN_LAMBDA {
      const int64_t own = offsets.lane[lane];
      return load<Carrier<T, N>>(data + ((base + own * int64_t{unit} + lane * int64_t{stride}) & ~(own >> 63)));
    };
    return as<V>(where(is_inside, from_carrier<T>(generate<Carrier<T, N>, N>(element)), fill));
  }
}

// Stands for `lanes` outside a vector loop.
struct NoLanes {};

// Calls `fail` with the first faulty element among the step's own lanes, and otherwise returns the value.
template <class L, class X, class IsFaulty, class Fail>
OPGEN_INLINE X checked(L lanes, X value, bool is_needed, const IsFaulty& is_faulty, const Fail& fail) {
  if (!OPGEN_UNLIKELY(any(is_faulty(value))) || !is_needed) return value;
  if constexpr (kLanesOf<X> == 0) {
    fail(value);
  } else {
    const Spilled<int64_t, L::kLanes> values(to<int64_t>(value));
    for (int lane = 0; lane < lanes.count; ++lane) {
      if (is_faulty(values.lane[lane])) fail(values.lane[lane]);
    }
  }
  static_cast<void>(lanes);
  return value;
}

template <class L, class X>
OPGEN_INLINE X checked_index(L lanes, X index, bool is_needed, const char* axis, int64_t size) {
  const auto is_outside = [=](auto each) OPGEN_LAMBDA { return either(each < 0, each >= size); };
  return checked(lanes, index, is_needed, is_outside, [=](int64_t each) OPGEN_LAMBDA { fail_index(axis, each, size); });
}

template <class L, class X>
OPGEN_INLINE X checked_divisor(L lanes, X divisor, bool is_needed) {
  return checked(
      lanes, divisor, is_needed, [](auto each) OPGEN_LAMBDA { return each == 0; }, [](int64_t) { fail_divisor(); });
}

template <class L, class X>
OPGEN_INLINE X checked_exponent(L lanes, X exponent, bool is_needed) {
  return checked(lanes, exponent, is_needed, [](auto each) OPGEN_LAMBDA { return each < 0; }, fail_exponent);
}

template <class L, class X>
OPGEN_INLINE X checked_shift(L lanes, X count, bool is_needed) {
  return checked(
      lanes, count, is_needed, [](auto each) OPGEN_LAMBDA { return either(each < 0, each > 63); }, fail_shift);
}

}  // namespace opgen::OPGEN_ISA
