// Loads and stores, of single elements and of packs. A pack lies at an address that is a multiple of its size.
#pragma once

#include "opgen/cuda/math.cuh"

namespace opgen::cuda {

// The distance between the lanes of a pack, where the spec fixes it. Otherwise it is an integer: 0 or 1.
template <int N>
struct Stride {
  OPGEN_ANYWHERE constexpr operator int() const { return N; }
};

// A host may hand over any byte as a bool.
template <class S>
using Raw = std::conditional_t<std::is_same_v<S, bool>, uint8_t, S>;

template <class T, class S>
OPGEN_DEVICE T load(const S* data) {
  return static_cast<T>(*reinterpret_cast<const Raw<S>*>(data));
}

template <int N, class S>
OPGEN_DEVICE Pack<Raw<S>, N> load_raw(const S* data) {
  return *reinterpret_cast<const Pack<Raw<S>, N>*>(data);
}

template <class T, class Int, int N, class S, class Step = Stride<1>>
OPGEN_DEVICE Pack<T, N> load(Lanes<Int, N>, const S* data, Step stride = {}) {
  return stride ? spread<T, N>(load_raw<N>(data)) : spread<T, N>(load<T>(data));
}

// For an input that may be omitted.
template <class T, class S>
OPGEN_DEVICE T load_or(T absent, const S* data, int64_t offset) {
  return data ? load<T>(data + offset) : absent;
}

template <class T, class Int, int N, class S, class Step = Stride<1>>
OPGEN_DEVICE Pack<T, N> load_or(T absent, Lanes<Int, N> lanes, const S* data, int64_t offset, Step stride = {}) {
  return data ? load<T>(lanes, data + offset, stride) : spread<T, N>(absent);
}

template <class S, class X>
OPGEN_DEVICE void store(S* data, X value) {
  *data = static_cast<S>(value);
}

template <class Int, int N, class S, class X>
OPGEN_DEVICE void store(Lanes<Int, N>, S* data, const X& value) {
  *reinterpret_cast<Pack<S, N>*>(data) = spread<S, N>(value);
}

// A thread's share of a row stays in registers for this many steps. Any more are read again, from the cache.
constexpr int kKeptSteps = 4;

template <class F, class S, int N>
class KeptRow {
 public:
  // In the first loop that reads the row.
  template <class Int>
  OPGEN_DEVICE Pack<F, N> keep(Lanes<Int, N> lanes, const S* data) {
    if (lanes.slot >= 0) slots_[lanes.slot] = load_raw<N>(data);
    return recall(lanes, data);
  }

  template <class Int>
  OPGEN_DEVICE Pack<F, N> recall(Lanes<Int, N> lanes, const S* data) const {
    return lanes.slot >= 0 ? spread<F, N>(slots_[lanes.slot]) : load<F>(lanes, data);
  }

 private:
  Pack<S, N> slots_[kKeptSteps] = {};
};

// The element `offset` units on from data[base], or `fill` where the offset is negative.
template <class T, class S, class Unit, class Offset, class Fill>
OPGEN_DEVICE auto gather(const S* data, int64_t base, Unit unit, const Offset& offset, const Fill& fill) {
  const auto element = [&](int64_t own, T other) { return own < 0 ? other : load<T>(data + (base + own * unit)); };
  return lane_by_lane(element, offset, fill);
}

// The same for a whole pack from there on.
template <class T, class Int, int N, class S, class Step, class Unit, class Offset, class Fill>
OPGEN_DEVICE Pack<T, N> gather(Lanes<Int, N> lanes, const S* data, int64_t base, Step stride, Unit unit,
                               const Offset& offset, const Fill& fill) {
  // Its lanes are equal, if it has any.
  const int64_t own = lane_of(offset, 0);
  return own < 0 ? spread<T, N>(fill) : load<T>(lanes, data + (base + own * unit), stride);
}

struct Unbounded {};

// The offset of a position within a row, or -1 if either is outside.
template <class Row, class Position, class Size>
OPGEN_DEVICE auto window_at(const Row& row, const Position& position, Size size) {
  const auto offset = [&](int64_t start, int64_t own) -> int64_t {
    if constexpr (!std::is_same_v<Size, Unbounded>) {
      if (start < 0 || own < 0 || own >= size) return -1;
    }
    return start + own;
  };
  return lane_by_lane(offset, row, position);
}

// A list attribute, in the device's memory.
template <class T>
struct DeviceList {
  const T* data;
  int64_t size;
};

// Where an input is in its own `...`, at an index of the outer axis of a broadcast.
struct Locator {
  static constexpr int kMostAxes = 12;

  template <class Int>
  OPGEN_DEVICE Int operator()(Int index) const {
    Int offset = 0;
#pragma unroll
    for (int axis = 0; axis < kMostAxes; ++axis) {
      if (axis == count) break;
      const Int rest = axis + 1 == count ? 0 : index / static_cast<Int>(sizes[axis]);
      offset += (index - rest * static_cast<Int>(sizes[axis])) * static_cast<Int>(strides[axis]);
      index = rest;
    }
    return offset;
  }

  int count = 0;
  // Last axis first.
  int64_t sizes[kMostAxes] = {}, strides[kMostAxes] = {};
};

}  // namespace opgen::cuda
