// Merges values into a buffer, at computed offsets. The arguments are those of `gather`.
#pragma once

#include "opgen/kernel/reduce.h"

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

}  // namespace opgen::OPGEN_ISA
