// The inner loops of a matrix product: a tile of the result stays in registers for a slab of the depth.
#pragma once

#include <utility>

#include "opgen/kernel/matrices.h"

namespace opgen::OPGEN_ISA::products {

#define OPGEN_UNROLLED _Pragma("GCC unroll 24")

// The depth that a few rows take at a time from an operand that is not packed. Each is a stream for the processor.
constexpr int64_t kStreams = 16;

// A panel has its columns side by side, and `step` elements from one step of the depth to the next.
template <class F>
struct Panel {
  const F* data;
  int64_t step;
  // How far on the next panel is.
  int64_t apart = 0;
};

// The panels that will be needed next. Each tile asks for a part, so that memory works while the registers do.
template <class F>
struct Coming {
  const F* data = nullptr;
  int64_t count = 0;

  OPGEN_INLINE const F* part(int64_t length, const F* otherwise) {
    if (count < length) return otherwise;
    count -= length;
    return std::exchange(data, data + length);
  }
};

template <int Rows, int Vectors, class F, class Left>
OPGEN_INLINE void tile(Matrix<F> result, Left left, Panel<F> right, int64_t depth, bool adds, Coming<F>& coming) {
  constexpr int W = kWidth<F>, kSums = Rows * Vectors;
  Vec<F, W> sums[kSums];
  const F* starts[Rows];
  OPGEN_UNROLLED for (int row = 0; row < Rows; ++row) starts[row] = left.row(row);
  OPGEN_UNROLLED for (int at = 0; at < kSums; ++at) {
    sums[at] = splat<F, W>(0);
    ask_for(result.data, at / Vectors * result.stride + at % Vectors * W);
  }
  const F* b = right.data;
  const F* const later = coming.part(depth * W, b);
#pragma GCC unroll 2
  for (int64_t k = 0; k < depth; ++k, b += right.step) {
    Vec<F, W> columns[Vectors];
    OPGEN_UNROLLED for (int at = 0; at < Vectors; ++at) columns[at] = read<F, W>(b + at / 2 * right.apart + at % 2 * W);
    if constexpr (Rows > kFewRows) {
      ask_for<2>(later, k * W);
    } else if constexpr (Rows > 1) {
      // A few rows use the right operand up faster than memory brings it.
      ask_for(b, kStreams * right.step);
      if constexpr (W * sizeof(F) == kCacheLine) ask_for(b + W, kStreams * right.step);
    }
    const int64_t step = left.step(k);
    OPGEN_UNROLLED for (int at = 0; at < kSums; ++at) {
      sums[at] = same::multiply_add(splat<F, W>(starts[at / Vectors][step]), columns[at % Vectors], sums[at]);
    }
  }
  OPGEN_UNROLLED for (int at = 0; at < kSums; ++at) {
    F* const to = result.data + at / Vectors * result.stride + at % Vectors * W;
    write(to, adds ? same::add(read<F, W>(to), sums[at]) : sums[at]);
  }
}

template <int Rows, class F, class Left>
OPGEN_INLINE void last_tiles(Matrix<F> result, Left left, Panel<F> right, int64_t rows, int64_t depth, bool adds) {
  while (rows >= Rows) {
    Coming<F> nothing;
    tile<Rows, 2>(result, left, right, depth, adds, nothing);
    rows -= Rows, result = result.from(Rows, 0), left = left.from(Rows, 0);
  }
  if constexpr (Rows > 1) last_tiles<Rows / 2>(result, left, right, rows, depth, adds);
}

// Whole tiles down a strip of columns.
template <int Rows, int Vectors, class F, class Left>
__attribute__((noinline, flatten)) void strip(Matrix<F> result, Left left, Panel<F> right, int64_t tiles, int64_t depth,
                                              bool adds, Coming<F>& coming) {
  for (; tiles > 0; --tiles, result = result.from(Rows, 0)) {
    tile<Rows, Vectors>(result, left, right, depth, adds, coming);
    left = left.from(Rows, 0);
  }
}

// Every row against one whole panel.
template <class F, class Left>
__attribute__((noinline, flatten)) void whole_panel(Matrix<F> result, Left left, Panel<F> right, int64_t rows,
                                                    int64_t depth, bool adds, Coming<F>& coming) {
  static_assert(kTileRows <= 8);
  // A tile of two rows takes as long as one of four, since it waits for its own sums.
  const int64_t tiles = rows / kTileRows - (kTileRows == 6 && rows > kTileRows && rows % kTileRows == 2);
  if (tiles) strip<kTileRows, 2>(result, left, right, tiles, depth, adds, coming);
  const int64_t done = tiles * kTileRows;
  last_tiles<4>(result.from(done, 0), left.from(done, 0), right, rows - done, depth, adds);
}

// The result has no room for the panel's last columns, so it goes through tiles that have.
template <class F, class Left>
__attribute__((noinline)) void short_panel(Matrix<F> result, Left left, Panel<F> right, Sizes sizes, bool adds,
                                           Coming<F>& coming) {
  constexpr int W = kWidth<F>;
  alignas(64) F room[kTileRows * kPanel<F>];
  const Matrix<F> whole = {room, kPanel<F>, 1};
  for (int64_t first = 0; first < sizes.rows; first += kTileRows, left = left.from(kTileRows, 0)) {
    const int64_t rows = lesser<int64_t>(sizes.rows - first, kTileRows);
    if (rows == kTileRows && sizes.columns <= W) {
      strip<kTileRows, 1>(whole, left, right, 1, sizes.depth, false, coming);
    } else {
      whole_panel(whole, left, right, rows, sizes.depth, false, coming);
    }
    for (int column = 0; column < sizes.columns; column += W) {
      const int count = static_cast<int>(sizes.columns) - column;
      for (int64_t row = 0; row < rows; ++row) {
        F* const to = result.from(first + row, column).data;
        const auto made = read<F, W>(whole.from(row, column).data);
        store_adjacent<true>(to, adds ? same::add(load_adjacent<F, W, true>(to, count), made) : made, count);
      }
    }
  }
}

// Where there are registers for it, a tile of fewer rows spans two panels, and takes fewer loads for its multiply-adds.
constexpr int kWideRows = 6, kLeastWideRows = 24;
constexpr bool kHasWideTiles = OPGEN_X86_BITS == 512;

// The panels follow each other.
template <class F, class Left>
__attribute__((noinline)) void packed_slab(Matrix<F> result, Left left, const F* panels, Sizes sizes, bool adds,
                                           Coming<F> coming) {
  const int64_t apart = sizes.depth * kPanel<F>;
  if constexpr (kHasWideTiles && std::is_same_v<F, float>) {
    const int64_t rows = sizes.rows / kLeastWideRows * kLeastWideRows;
    if (rows && sizes.columns == 2 * kPanel<F>) {
      strip<kWideRows, 4>(result, left, {panels, kPanel<F>, apart}, rows / kWideRows, sizes.depth, adds, coming);
      result = result.from(rows, 0), left = left.from(rows, 0), sizes.rows -= rows;
    }
  }
  for (int64_t column = 0; column < sizes.columns; column += kPanel<F>, panels += apart) {
    const Sizes rest = {sizes.rows, sizes.columns - column, sizes.depth};
    if (rest.columns >= kPanel<F>) {
      whole_panel(result.from(0, column), left, {panels, kPanel<F>}, sizes.rows, sizes.depth, adds, coming);
    } else {
      short_panel(result.from(0, column), left, {panels, kPanel<F>}, rest, adds, coming);
    }
  }
}

#undef OPGEN_UNROLLED

}  // namespace opgen::OPGEN_ISA::products
