// Merges values into a buffer, at computed offsets. The arguments are those of `gather`.
#pragma once

#include "opgen/kernel/reduce.h"
#include "opgen/kernel/windows.h"

namespace opgen::OPGEN_ISA {

template <class How, class T, class Unit, class X>
OPGEN_INLINE void deposit(T* data, int64_t base, Unit unit, int64_t offset, X value) {
  if (OPGEN_UNLIKELY(offset < 0)) return;
  T& element = data[base + offset * int64_t{unit}];
  element = How::template join<T>(element, value);
}

// No two lanes meet in one element, since `stride` sets them apart.
template <class How, class T, class L, class Step, class Unit, class Offset, class X>
OPGEN_INLINE void deposit(L lanes, T* data, int64_t base, Step stride, Unit unit, Offset offset, X value) {
  using V = Vec<T, L::kLanes>;
  if constexpr (kLanesOf<Offset> == 0) {
    if (OPGEN_UNLIKELY(offset < 0)) return;
    T* const row = data + (base + offset * int64_t{unit});
    store(lanes, row, How::join(load<T>(lanes, row, stride), as<V>(value)), stride);
  } else {
    const Spilled<int64_t, L::kLanes> offsets(as<Vec<int64_t, L::kLanes>>(offset));
    const Spilled<T, L::kLanes> values(as<V>(value));
    for (int lane = 0; lane < lanes.count; ++lane) {
      deposit<How, T>(data, base + lane * int64_t{stride}, unit, offsets.lane[lane], values.lane[lane]);
    }
  }
}

#if OPGEN_X86_BITS >= 256
// Merges the lanes of the mask into the elements from `row[first]` on, in a row of `size`.
template <class How, int W>
OPGEN_INLINE void deposit_where(Mask<float, W> mask, float* row, int64_t first, [[maybe_unused]] int64_t size,
                                Vec<float, W> value) {
#if OPGEN_X86_BITS == 256
  // AVX2's masked store is slow on AMD processors, so a whole register of the row is written back.
  if (size >= W) {
    const int64_t start = clip(first, 0, size - W);
    // The lanes that wrap around lay outside the row, so the mask does not have them.
    const Vec<int32_t, W> sources = iota<int32_t, W>() + static_cast<int32_t>(start - first);
    const Mask<float, W> moved = {permuted(Vec<float, W>{mask.batch.data}, sources).batch.data};
    const Vec<float, W> old = read<float, W>(row + start);
    return write(row + start, where(moved, How::join(old, permuted(value, sources)), old));
  }
#endif
  const Vec<float, W> merged = How::join(read_where(mask, row, first, splat<float, W>(0)), value);
  const auto start = reinterpret_cast<float*>(reinterpret_cast<uintptr_t>(row) + first * sizeof(float));
#if OPGEN_X86_BITS == 512
  _mm512_mask_storeu_ps(start, mask.batch, merged.batch);
#else
  _mm256_maskstore_ps(start, _mm256_castps_si256(mask.batch), merged.batch);
#endif
}

// `count` lanes go to every `Step`th element from `row[first]` on. `first` and `size` fit 31 bits.
template <class How, int Step, int W>
OPGEN_INLINE void deposit_evenly(float* row, int64_t first, int64_t size, Vec<float, W> value, int count) {
  const Vec<int32_t, W> lanes = iota<int32_t, W>();
  const auto is_hit = generate<float, W>([](int lane) OPGEN_LAMBDA { return lane % Step; }) == 0.0f;
  const int64_t end = lesser<int64_t>(size, first + count * Step);
#pragma GCC unroll 2
  for (int part = 0; part < Step; ++part, first += W) {
    const auto sources = generate<int32_t, W>([=](int lane) OPGEN_LAMBDA { return (part * W + lane) / Step; });
    const Vec<float, W> spread = Step == 1 ? value : permuted(value, sources);
    if (first >= 0 && first + W <= end) {
      const Vec<float, W> old = read<float, W>(row + first);
      write(row + first, Step == 1 ? How::join(old, spread) : where(is_hit, How::join(old, spread), old));
    } else if (first < end) {
      const Vec<int32_t, W> positions = lanes + static_cast<int32_t>(first);
      const auto is_inside = both(positions > -1, positions < static_cast<int32_t>(end));
      deposit_where<How, W>(both(is_hit, is_inside), row, first, size, spread);
    }
  }
}
#endif

// Lanes meet only if the step is 0, and are then merged in order.
template <class How, class T, class L, class Across, class Unit, class Step, class Size, class X>
OPGEN_INLINE void deposit(L lanes, T* data, int64_t base, Across, Unit unit, Run<Step, Size> at, X value) {
  using V = Vec<T, L::kLanes>;
  if (OPGEN_UNLIKELY(at.offset < 0)) return;
  T* const row = data + (base + at.offset * int64_t{unit});
  const int64_t step = at.step, first = at.start + lanes.first * step;
#if OPGEN_X86_BITS >= 256
  if constexpr (kHasShuffles<T, T, Unit> && L::kLanes == kWidth<float>) {
    if (are_near(first, at.size)) {
      if (step == 1) return deposit_evenly<How, 1>(row, first, at.size, as<V>(value), lanes.count);
      if (step == 2) return deposit_evenly<How, 2>(row, first, at.size, as<V>(value), lanes.count);
    }
  }
#endif
  const Spilled<T, L::kLanes> values(as<V>(value));
  for (int lane = 0; lane < lanes.count; ++lane) {
    if (const int64_t own = first + lane * step; own < at.size) deposit<How, T>(row, 0, unit, own, values.lane[lane]);
  }
}

}  // namespace opgen::OPGEN_ISA
