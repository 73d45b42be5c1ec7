// How the operands of a matrix product lie in memory.
#pragma once

#include "opgen/kernel/memory.h"
#include "opgen/target.h"

namespace opgen::OPGEN_ISA {

// An operand's element is at data[own * stride + k * depth_stride]. In the result, the columns stand for the depth.
template <class S>
struct Matrix {
  S* data;
  int64_t stride, depth_stride;

  OPGEN_INLINE Matrix from(int64_t own, int64_t k) const {
    return {data + own * stride + k * depth_stride, stride, depth_stride};
  }
};

template <class S>
OPGEN_INLINE Matrix<S> matrix(S* data, int64_t stride, int64_t depth_stride) {
  return {data, stride, depth_stride};
}

struct Sizes {
  int64_t rows, columns, depth;
};

namespace products {

#if OPGEN_X86_BITS == 512 || defined(__aarch64__)
constexpr int kTileRows = kTileRowsWith32;
#else
constexpr int kTileRows = kTileRowsWith16;
#endif

template <class F>
constexpr int kPanel = 2 * kWidth<F>;

// It never faults, so the place may lie past a tensor.
template <int Cache = 1, class S>
OPGEN_INLINE void ask_for(const S* data, int64_t ahead) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(data) + ahead * sizeof(S);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 4 - Cache);
}

// A left operand with strides.
template <class F>
struct RowTiles {
  Matrix<const F> first;

  OPGEN_INLINE const F* row(int own) const { return first.data + own * first.stride; }
  OPGEN_INLINE int64_t step(int64_t k) const { return k * first.depth_stride; }
  OPGEN_INLINE RowTiles from(int64_t own, int64_t k) const { return {first.from(own, k)}; }
};

}  // namespace products

// A left operand whose element is at data[rows[own] + steps[k]], as the windows of a convolution are.
template <class F>
struct Patches {
  const F* data;
  const int64_t *rows, *steps;

  OPGEN_INLINE const F* row(int own) const { return data + rows[own]; }
  OPGEN_INLINE int64_t step(int64_t k) const { return steps[k]; }
  OPGEN_INLINE Patches from(int64_t own, int64_t k) const { return {data, rows + own, steps + k}; }
};

template <class F>
OPGEN_INLINE Patches<F> patches(const F* data, const int64_t* rows, const int64_t* steps) {
  return {data, rows, steps};
}

}  // namespace opgen::OPGEN_ISA
