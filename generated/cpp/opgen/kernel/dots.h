// A matrix product whose lanes run along the depth, on which both operands lie. Nothing is packed.
#pragma once

#include "opgen/kernel/matrices.h"
#include "opgen/kernel/reduce.h"

namespace opgen::OPGEN_ISA::products {

#define OPGEN_UNROLLED _Pragma("GCC unroll 16")

constexpr int64_t kColumnsAhead = 8;

// Long enough to hide the sums across lanes, and short enough to keep the error of a sum small.
template <class F>
constexpr int64_t kSlab = kPackedDepth * kWidth<F>;

// Afterwards, lane k of the first vector is the sum of all the lanes of vector k. Count is a power of two.
template <int Count, int Distance = 1, class F, int W>
OPGEN_INLINE void add_lanes_of_each(Vec<F, W>* vectors) {
  if constexpr (Distance < W) {
    OPGEN_UNROLLED for (int at = 0; at < Count; at += 2) {
      const Vec<F, W> a = vectors[at], b = vectors[at + (Count > 1)];
      const auto own = [](int lane) { return lane & Distance ? W + lane : lane; };
      const auto partner = [](int lane) { return (lane & Distance ? W + lane : lane) ^ Distance; };
      vectors[at / 2] = same::add(shuffled(a, b, own), shuffled(a, b, partner));
    }
    add_lanes_of_each<(Count + 1) / 2, 2 * Distance>(vectors);
  }
}

template <int Rows, int Columns, class F, class S>
OPGEN_INLINE void dots(Matrix<F> result, Matrix<const F> left, Matrix<const S> right, int64_t depth, bool adds) {
  constexpr int W = kWidth<F>, kSums = Rows * Columns, kTogether = kSums < W ? kSums : W;
  Vec<F, W> sums[kSums];
  OPGEN_UNROLLED for (int each = 0; each < kSums; ++each) sums[each] = splat<F, W>(0);
  const auto step = [&](int64_t k, auto is_partial) OPGEN_LAMBDA {
    Vec<F, W> factors[Rows];
    OPGEN_UNROLLED for (int row = 0; row < Rows; ++row) {
      factors[row] = load_adjacent<F, W, is_partial>(left.data + row * left.stride + k, static_cast<int>(depth - k));
    }
    OPGEN_UNROLLED for (int column = 0; column < Columns; ++column) {
      ask_for<2>(right.data + column * right.stride + k, kColumnsAhead * right.stride);
      const auto b =
          load_adjacent<F, W, is_partial>(right.data + column * right.stride + k, static_cast<int>(depth - k));
      OPGEN_UNROLLED for (int row = 0; row < Rows; ++row) {
        sums[row * Columns + column] = same::multiply_add(factors[row], b, sums[row * Columns + column]);
      }
    }
  };
  int64_t k = 0;
  for (; k + W <= depth; k += W) step(k, std::false_type());
  if (k < depth) step(k, std::true_type());
  OPGEN_UNROLLED for (int first = 0; first < kSums; first += kTogether) {
    add_lanes_of_each<kTogether>(sums + first);
    const Spilled<F, W> totals(sums[first]);
    OPGEN_UNROLLED for (int each = first; each < first + kTogether; ++each) {
      F& to = result.data[each / Columns * result.stride + each % Columns];
      to = adds ? to + totals.lane[each - first] : totals.lane[each - first];
    }
  }
}

// One row, and columns that start at these offsets.
template <int Columns, class F, class S>
OPGEN_INLINE void dots_at(F* result, const F* row, const S* right, const int64_t* offsets, int64_t depth) {
  constexpr int W = kWidth<F>, kTogether = Columns < W ? Columns : W;
  const S* columns[Columns];
  Vec<F, W> totals[Columns / kTogether];
  OPGEN_UNROLLED for (int each = 0; each < Columns; ++each) columns[each] = right + offsets[each];
  OPGEN_UNROLLED for (int each = 0; each < Columns / kTogether; ++each) totals[each] = splat<F, W>(0);
  for (int64_t k = 0; k < depth;) {
    Vec<F, W> sums[Columns];
    OPGEN_UNROLLED for (int each = 0; each < Columns; ++each) sums[each] = splat<F, W>(0);
    const auto step = [&](auto is_partial) OPGEN_LAMBDA {
      const int count = static_cast<int>(depth - k);
      const auto factor = load_adjacent<F, W, is_partial>(row + k, count);
      OPGEN_UNROLLED for (int each = 0; each < Columns; ++each) {
        sums[each] = same::multiply_add(factor, load_adjacent<F, W, is_partial>(columns[each] + k, count), sums[each]);
      }
      k += W;
    };
    const int64_t end = lesser(k + kSlab<F>, depth);
    while (k + W <= end) step(std::false_type());
    if (k < end) step(std::true_type());
    OPGEN_UNROLLED for (int each = 0; each < Columns / kTogether; ++each) {
      add_lanes_of_each<kTogether>(sums + each * kTogether);
      totals[each] = same::add(totals[each], sums[each * kTogether]);
    }
  }
  OPGEN_UNROLLED for (int each = 0; each < Columns / kTogether; ++each) {
    store_adjacent<kTogether != W>(result + each * kTogether, totals[each], kTogether);
  }
}

// The sizes are multiples of the tile's.
template <int Rows, int Columns, class F, class S>
__attribute__((noinline, flatten)) void dot_tiles(Matrix<F> result, Matrix<const F> left, Matrix<const S> right,
                                                  Sizes sizes) {
  for (int64_t column = 0; column < sizes.columns; column += Columns) {
    for (int64_t k = 0; k < sizes.depth; k += kSlab<F>) {
      for (int64_t row = 0; row < sizes.rows; row += Rows) {
        dots<Rows, Columns>(result.from(row, column), left.from(row, k), right.from(column, k),
                            lesser(sizes.depth - k, kSlab<F>), k > 0);
      }
    }
  }
}

template <class F, class S>
__attribute__((noinline)) void along_depth(Matrix<F> result, Matrix<const F> left, Matrix<const S> right, Sizes sizes) {
  constexpr int kColumns = kTileRows == kTileRowsWith32 ? 4 : 2;
  const auto [rows, columns, depth] = sizes;
  const int64_t upper = rows / 4 * 4, tiled = columns / kColumns * kColumns, fours = columns / 4 * 4;
  dot_tiles<4, kColumns>(result, left, right, {upper, tiled, depth});
  dot_tiles<4, 1>(result.from(0, tiled), left, right.from(tiled, 0), {upper, columns - tiled, depth});
  result = result.from(upper, 0), left = left.from(upper, 0);
  dot_tiles<1, 4>(result, left, right, {rows - upper, fours, depth});
  dot_tiles<1, 1>(result.from(0, fours), left, right.from(fours, 0), {rows - upper, columns - fours, depth});
}

#undef OPGEN_UNROLLED

}  // namespace opgen::OPGEN_ISA::products
