// Matrix products in which data says which matrix or columns each row meets, or which matrix it is added to.
#pragma once

#include "opgen/kernel/sorting.h"
#include "opgen/kernel/zeros.h"

namespace opgen::OPGEN_ISA {
namespace products {

// Enough to pay for packing, and few enough for their copies to stay in cache.
constexpr int64_t kMostPickedRows = 192;

template <class F, class S>
__attribute__((noinline)) void copy_row(F* to, const S* from, int64_t step, int64_t count) {
  if (std::is_same_v<F, S> && step == 1) return static_cast<void>(std::memcpy(to, from, count * sizeof(S)));
  for (int64_t at = 0; at < count; ++at) to[at] = load<F>(from + at * step);
}

// With its matrix seldom in cache, a group gains from packing sooner than another product does.
constexpr int64_t kLeastPackedGroup = 13;

template <int Zeros, class F, class Right, class S = std::remove_const_t<Right>>
OPGEN_INLINE void multiply_group(Matrix<F> result, Matrix<F> a, Matrix<Right> b, Sizes sizes, Packings* kept) {
  if (sizes.rows < kLeastPackedGroup) {
    multiply(result, a, b, sizes, kept);
  } else {
    const RowTiles<F> left = {{a.data, a.stride, a.depth_stride}};
    packed(result, left, Matrix<const S>{b.data, b.stride, b.depth_stride}, sizes, kept, false);
  }
  if (Zeros && !is_finite<F>(result, sizes.rows, sizes.columns)) term_by_term(Zeros, result, a, b, sizes, false);
}

}  // namespace products

// A row's right operand starts `picks[row]` elements on from `b`. Where that is negative, its results are 0.
template <int Zeros, class F, class Left, class Right>
__attribute__((noinline)) void multiply_picked(Matrix<F> result, Matrix<Left> a, Matrix<Right> b, const int64_t* picks,
                                               Sizes sizes, Packings* kept = nullptr) {
  using namespace products;
  const auto [rows, columns, depth] = sizes;
  const int64_t most = lesser(rows, kMostPickedRows), pitch = depth + kCacheLine / sizeof(F);
  LocalArena<4096> arena;
  int64_t* const order = arena.take<int64_t, kCacheLine>(rows);
  const Matrix<F> left = {arena.take<F, kCacheLine>(most, pitch), pitch, 1};
  const Matrix<F> made = {arena.take<F, kCacheLine>(most, columns), columns, 1};
  argsort(order, picks, rows, rows);
  for (int64_t first = 0, count = 0; first < rows; first += count) {
    const int64_t* const own = order + first;
    const int64_t pick = picks[*own];
    for (count = 0; count < most && first + count < rows && picks[own[count]] == pick; ++count) {
      copy_row(left.from(count, 0).data, a.from(own[count], 0).data, a.depth_stride, depth);
    }
    if (pick < 0) {
      std::memset(made.data, 0, count * columns * sizeof(F));
    } else {
      const Matrix<Right> right = {b.data + pick, b.stride, b.depth_stride};
      multiply_group<Zeros>(made, left, right, {count, columns, depth}, kept);
    }
    for (int64_t row = 0; row < count; ++row) {
      copy_row(result.from(own[row], 0).data, made.from(row, 0).data, 1, columns);
    }
  }
}

// One row times columns that start `picks[column]` elements on from `b`. Where that is negative, the result is 0.
template <int Zeros, class F, class Left, class Right, class S = std::remove_const_t<Right>>
__attribute__((noinline, flatten)) void multiply_neighbours(Matrix<F> result, Matrix<Left> a, Matrix<Right> b,
                                                            const int64_t* picks, Sizes sizes) {
  using namespace products;
  constexpr int kTogether = 8;
  for (int64_t first = 0; first < sizes.columns; first += kTogether) {
    const int count = static_cast<int>(lesser<int64_t>(sizes.columns - first, kTogether));
    const int64_t* own = picks + first;
    F* const to = result.data + first;
    int64_t signs = count - kTogether;
    if (signs == 0) {
      _Pragma("GCC unroll 8") for (int at = 0; at < kTogether; ++at) signs |= own[at];
    }
    if (signs >= 0) {
      dots_at<kTogether, F, S>(to, a.data, b.data, own, sizes.depth);
      continue;
    }
    // Any column that exists stands in for those that do not.
    int64_t any = -1, present[kTogether];
    F made[kTogether] = {};
    for (int at = 0; at < count; ++at) any = greater(any, own[at]);
    for (int at = 0; at < kTogether; ++at) present[at] = at < count && own[at] >= 0 ? own[at] : any;
    if (any >= 0) dots_at<kTogether, F, S>(made, a.data, b.data, present, sizes.depth);
    for (int at = 0; at < count; ++at) to[at] = own[at] < 0 ? 0 : made[at];
  }
  if (!Zeros || is_finite<F>(result, 1, sizes.columns)) return;
  for (int64_t column = 0; column < sizes.columns; ++column) {
    if (picks[column] < 0) continue;
    term_by_term(Zeros, result.from(0, column), a, b.from(0, picks[column]), {1, 1, sizes.depth}, false);
  }
}

// Only the steps of the depth that have this key count.
template <int Zeros, class F, class Left, class Right>
__attribute__((noinline)) void multiply_by_key(Matrix<F> result, Matrix<Left> a, Matrix<Right> b, const int64_t* keys,
                                               int64_t key, Sizes sizes) {
  using namespace products;
  const auto [rows, columns, depth] = sizes;
  const int64_t most = lesser(depth, kPackedDepth), pitch = rows + kCacheLine / sizeof(F);
  LocalArena<4096> arena;
  const Matrix<F> left = {arena.take<F, kCacheLine>(most, pitch), 1, pitch};
  const Matrix<F> right = {arena.take<F, kCacheLine>(most, columns), 1, columns};
  for (int64_t row = 0; row < rows; ++row) std::memset(result.from(row, 0).data, 0, columns * sizeof(F));
  for (int64_t k = 0; k < depth;) {
    int64_t count = 0;
    for (; k < depth && count < most; ++k) {
      if (keys[k] != key) continue;
      copy_row(left.from(0, count).data, a.from(0, k).data, a.stride, rows);
      copy_row(right.from(0, count++).data, b.from(0, k).data, b.stride, columns);
    }
    if constexpr (Zeros == 0) {
      add_product(result, left, right, {rows, columns, count});
    } else {
      add_product_keeping<Zeros>(result, left, right, {rows, columns, count});
    }
  }
}

}  // namespace opgen::OPGEN_ISA
