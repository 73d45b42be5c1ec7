// Matrix products. The right operand is packed into panels two vectors wide, and each tile of the result stays in
// registers for a slab of the depth. A few rows read the right operand where it lies.
#pragma once

#include "opgen/call.h"
#include "opgen/kernel/reduce.h"
#include "opgen/kernel/tiles.h"
#include "opgen/packings.h"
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

#define OPGEN_UNROLLED _Pragma("GCC unroll 24")
#define OPGEN_SHARED __attribute__((noinline, flatten))

#if OPGEN_X86_BITS == 512 || defined(__aarch64__)
constexpr int kTileRows = kTileRowsWith32;
#else
constexpr int kTileRows = kTileRowsWith16;
#endif

template <class F>
constexpr int kPanel = 2 * kWidth<F>;
// The depth that a few rows take at a time from an operand that is not packed. Each is a stream for the processor.
constexpr int64_t kStreams = 16;

// It never faults, so the place may lie past a tensor.
template <class S>
OPGEN_INLINE void ask_for(const S* data, int64_t ahead) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(data) + ahead * sizeof(S)));
}

// A panel has its columns side by side, and `step` elements from one step of the depth to the next.
template <class F>
struct Panel {
  const F* data;
  int64_t step;
};

template <int Rows, class F>
OPGEN_INLINE void tile(F* result, int64_t stride, Matrix<const F> left, Panel<F> right, int64_t depth, bool adds) {
  constexpr int W = kWidth<F>;
  Vec<F, W> low[Rows], high[Rows];
  OPGEN_UNROLLED for (int row = 0; row < Rows; ++row) low[row] = high[row] = splat<F, W>(0);
  if (adds) {
    OPGEN_UNROLLED for (int row = 0; row < Rows; ++row) ask_for(result, row * stride),
        ask_for(result, row * stride + W);
  }
  const F *a = left.data, *b = right.data;
#pragma GCC unroll 2
  for (int64_t k = 0; k < depth; ++k, a += left.depth_stride, b += right.step) {
    const Vec<F, W> b_low = read<F, W>(b), b_high = read<F, W>(b + W);
    // A few rows use the right operand up faster than memory brings it.
    if constexpr (1 < Rows && Rows <= kFewRows) {
      ask_for(b, kStreams * right.step);
      if constexpr (W * sizeof(F) == kCacheLine) ask_for(b + W, kStreams * right.step);
    }
    OPGEN_UNROLLED for (int row = 0; row < Rows; ++row) {
      const Vec<F, W> factor = splat<F, W>(a[row * left.stride]);
      low[row] = same::multiply_add(factor, b_low, low[row]);
      high[row] = same::multiply_add(factor, b_high, high[row]);
    }
  }
  OPGEN_UNROLLED for (int row = 0; row < Rows; ++row) {
    F* const to = result + row * stride;
    write(to, adds ? same::add(read<F, W>(to), low[row]) : low[row]);
    write(to + W, adds ? same::add(read<F, W>(to + W), high[row]) : high[row]);
  }
}

// The left operand. Packed, each tile's rows lie side by side, and the next tile is further on.
template <class F>
struct RowTiles {
  Matrix<const F> first;
  int64_t apart = kTileRows * first.stride;

  OPGEN_INLINE RowTiles from_tile(int64_t tile) const {
    return {{first.data + tile * apart, first.stride, first.depth_stride}, apart};
  }
};

template <int Rows, class F>
OPGEN_INLINE void last_tiles(F* result, int64_t stride, Matrix<const F> left, Panel<F> right, int64_t rows,
                             int64_t depth, bool adds) {
  if (rows >= Rows) {
    tile<Rows>(result, stride, left, right, depth, adds);
    rows -= Rows, result += Rows * stride, left = left.from(Rows, 0);
  }
  if constexpr (Rows > 1) last_tiles<Rows / 2>(result, stride, left, right, rows, depth, adds);
}

// Every row against one whole panel.
template <class F>
OPGEN_SHARED void whole_panel(Matrix<F> result, RowTiles<F> left, Panel<F> right, int64_t rows, int64_t depth,
                              bool adds) {
  static_assert(kTileRows <= 8);
  for (; rows >= kTileRows; rows -= kTileRows, result = result.from(kTileRows, 0), left = left.from_tile(1)) {
    tile<kTileRows>(result.data, result.stride, left.first, right, depth, adds);
  }
  last_tiles<4>(result.data, result.stride, left.first, right, rows, depth, adds);
}

// Where there are registers for it, a tile of fewer rows spans two panels, and takes fewer loads for its multiply-adds.
constexpr int kWideRows = 6, kLeastWideRows = 24;
constexpr bool kHasWideTiles = OPGEN_X86_BITS == 512;

// The panels are `apart` elements from each other, and the rows are a multiple of a tile's.
template <class F>
OPGEN_SHARED void two_panels(Matrix<F> result, Matrix<const F> left, const F* panels, int64_t apart, int64_t rows,
                             int64_t depth, bool adds) {
  constexpr int W = kWidth<F>, kSums = 4 * kWideRows;
  for (; rows > 0; rows -= kWideRows, result = result.from(kWideRows, 0), left = left.from(kWideRows, 0)) {
    Vec<F, W> sums[kSums];
    OPGEN_UNROLLED for (int at = 0; at < kSums; ++at) {
      sums[at] = splat<F, W>(0);
      ask_for(result.data, at / 4 * result.stride + at % 4 * W);
    }
    const F *a = left.data, *b = panels;
#pragma GCC unroll 2
    for (int64_t k = 0; k < depth; ++k, a += left.depth_stride, b += kPanel<F>) {
      Vec<F, W> columns[4];
      OPGEN_UNROLLED for (int at = 0; at < 4; ++at) columns[at] = read<F, W>(b + at / 2 * apart + at % 2 * W);
      OPGEN_UNROLLED for (int at = 0; at < kSums; ++at) {
        sums[at] = same::multiply_add(splat<F, W>(a[at / 4 * left.stride]), columns[at % 4], sums[at]);
      }
    }
    OPGEN_UNROLLED for (int at = 0; at < kSums; ++at) {
      F* const to = result.data + at / 4 * result.stride + at % 4 * W;
      write(to, adds ? same::add(read<F, W>(to), sums[at]) : sums[at]);
    }
  }
}

// The result has no room for the panel's last columns, so it goes through tiles that have.
template <class F>
__attribute__((noinline)) void short_panel(Matrix<F> result, RowTiles<F> left, Panel<F> right, Sizes sizes, bool adds) {
  alignas(64) F whole[kTileRows * kPanel<F>];
  for (int64_t first = 0; first < sizes.rows; first += kTileRows) {
    const int64_t rows = lesser<int64_t>(sizes.rows - first, kTileRows);
    whole_panel<F>({whole, kPanel<F>, 1}, left.from_tile(first / kTileRows), right, rows, sizes.depth, false);
    for (int64_t row = 0; row < rows; ++row) {
      F* const to = result.from(first + row, 0).data;
      const F* const from = whole + row * kPanel<F>;
      const int count = static_cast<int>(sizes.columns);
      const auto made = read<F, kPanel<F>>(from);
      store_adjacent<true>(to, adds ? same::add(load_adjacent<F, kPanel<F>, true>(to, count), made) : made, count);
    }
  }
}

// Into panels, one after the other. The last is filled up with columns whose results are dropped.
template <class F, class S>
OPGEN_SHARED void pack(F* panels, Matrix<const S> from, int64_t columns, int64_t depth) {
  constexpr int W = kWidth<F>, P = kPanel<F>;
  const auto place = [=](int64_t column, int64_t k) { return panels + (column / P * depth + k) * P + column % P; };
  const int64_t padded = (columns + P - 1) / P * P;
  int64_t done = 0;
  if (from.stride == 1) {
    const int64_t whole = columns / P * P;
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t column = 0; column < whole; column += P) {
        write(place(column, k), load_adjacent<F, P, false>(from.from(column, k).data, P));
      }
      const int rest = static_cast<int>(columns - whole);
      if (rest) write(place(whole, k), load_adjacent<F, P, true>(from.from(whole, k).data, rest));
    }
    return;
  }
  // Past the last column, that one is read again.
  for (; from.depth_stride == 1 && done < padded; done += W) {
    const S* starts[W];
    for (int row = 0; row < W; ++row) starts[row] = from.from(lesser(done + row, columns - 1), 0).data;
    int64_t k = 0;
    for (; k + W <= depth; k += W) {
      Vec<F, W> block[W];
      OPGEN_UNROLLED for (int row = 0; row < W; ++row) block[row] = load_adjacent<F, W, false>(starts[row] + k, W);
      transpose(block);
      OPGEN_UNROLLED for (int row = 0; row < W; ++row) write(place(done, k) + row * P, block[row]);
    }
    for (; k < depth; ++k) {
      for (int row = 0; row < W; ++row) place(done, k)[row] = load<F>(starts[row] + k);
    }
  }
  for (int64_t column = done; column < padded; ++column) {
    F* const to = place(column, 0);
    for (int64_t k = 0; k < depth; ++k) to[k * P] = column < columns ? load<F>(from.from(column, k).data) : 0;
  }
}

// `panels` are `apart` elements from each other.
template <class F>
__attribute__((noinline)) void packed_slab(Matrix<F> result, RowTiles<F> left, const F* panels, int64_t apart,
                                           Sizes sizes, bool adds) {
  if constexpr (kHasWideTiles && std::is_same_v<F, float>) {
    const int64_t rows = sizes.rows / kLeastWideRows * kLeastWideRows;
    if (rows && sizes.columns == 2 * kPanel<F> && left.apart == kTileRows * left.first.stride) {
      two_panels<F>(result, left.first, panels, apart, rows, sizes.depth, adds);
      result = result.from(rows, 0), left = left.from_tile(rows / kTileRows), sizes.rows -= rows;
    }
  }
  for (int64_t column = 0; column < sizes.columns; column += kPanel<F>, panels += apart) {
    const Sizes rest = {sizes.rows, sizes.columns - column, sizes.depth};
    if (rest.columns >= kPanel<F>) {
      whole_panel<F>(result.from(0, column), left, {panels, kPanel<F>}, sizes.rows, sizes.depth, adds);
    } else {
      short_panel<F>(result.from(0, column), left, {panels, kPanel<F>}, rest, adds);
    }
  }
}

template <class F, class S>
const F* kept_panels(Packings& kept, Matrix<const S> part, int64_t columns, int64_t depth) {
  const Packings::Key key = {part.data, part.stride, part.depth_stride, columns, depth};
  const size_t bytes = (columns + kPanel<F> - 1) / kPanel<F> * kPanel<F> * depth * sizeof(F);
  return static_cast<const F*>(kept.find(key, bytes, [](void* to, const Packings::Key& it) {
    const Matrix<const S> from = {static_cast<const S*>(it.data), it.stride, it.depth_stride};
    pack(static_cast<F*>(to), from, it.columns, it.depth);
  }));
}

// For an operand whose rows lie side by side. The last tile has only the rows that exist.
template <class F>
__attribute__((noinline)) RowTiles<F> packed_rows(F* room, Matrix<const F> left, int64_t rows, int64_t depth) {
  const int64_t whole = rows / kTileRows * kTileRows;
  for (int64_t k = 0; k < depth; ++k) {
    const F* const from = left.from(0, k).data;
    F* const to = room + k * kTileRows;
    for (int64_t row = 0; row < whole; row += kTileRows) {
      ask_for(from + row, 2 * left.depth_stride);
      std::memcpy(to + row * depth, from + row, kTileRows * sizeof(F));
    }
    for (int64_t row = whole; row < rows; ++row) to[whole * depth + row - whole] = from[row];
  }
  return {{room, 1, kTileRows}, kTileRows * depth};
}

// Steps of the depth that are this many bytes apart fall on few of a cache's sets, and each on a page of its own.
constexpr int64_t kFarApart = 2048;

// A slab of the depth at a time, so that the left operand's stays in cache for all the columns.
template <class F, class S>
__attribute__((noinline)) void packed(Matrix<F> result, Matrix<const F> left, Matrix<const S> right, Sizes sizes,
                                      Packings* kept, bool adds) {
  alignas(64) F room[kPackedColumns * kPackedDepth];
  LocalArena<64> arena;
  const bool packs_rows = left.stride == 1 && left.depth_stride * int64_t{sizeof(F)} >= kFarApart &&
                          sizes.rows >= kTileRows && sizes.columns > kPanel<F>;
  F* const rows = packs_rows ? arena.take<F, 64>(sizes.rows + kTileRows, lesser(sizes.depth, kPackedDepth)) : nullptr;
  // A few rows are always in cache, and constant panels are best read from end to end.
  const int64_t together = kept && sizes.rows <= kFewRows * kTileRows ? sizes.depth : kPackedDepth;
  for (int64_t first = 0; first < sizes.depth; first += together) {
    const int64_t end = lesser(first + together, sizes.depth);
    RowTiles<F> tiles = {left.from(0, first)};
    if (rows && together == kPackedDepth) tiles = packed_rows(rows, tiles.first, sizes.rows, end - first);
    for (int64_t column = 0; column < sizes.columns; column += kPackedColumns) {
      const int64_t columns = lesser(sizes.columns - column, kPackedColumns);
      const Matrix<const S> part = right.from(column, 0);
      const F* const whole = kept ? kept_panels<F>(*kept, part, columns, sizes.depth) : nullptr;
      for (int64_t k = first; k < end; k += kPackedDepth) {
        const Sizes slab = {sizes.rows, columns, lesser(end - k, kPackedDepth)};
        if (!whole) pack(room, part.from(0, k), columns, slab.depth);
        const int64_t apart = (whole ? sizes.depth : slab.depth) * kPanel<F>;
        const RowTiles<F> here = {tiles.first.from(0, k - first), tiles.apart};
        packed_slab(result.from(0, column), here, whole ? whole + k * kPanel<F> : room, apart, slab, adds || k > 0);
      }
    }
  }
}

constexpr int64_t kColumnsAhead = 8;

// Lanes run along the depth, on which both operands lie.
template <int Rows, int Columns, class F, class S>
OPGEN_INLINE void dots(Matrix<F> result, Matrix<const F> left, Matrix<const S> right, int64_t depth, bool adds) {
  constexpr int W = kWidth<F>;
  Vec<F, W> sums[Rows * Columns];
  OPGEN_UNROLLED for (int each = 0; each < Rows * Columns; ++each) sums[each] = splat<F, W>(0);
  const auto step = [&](int64_t k, auto is_partial) OPGEN_LAMBDA {
    Vec<F, W> factors[Rows];
    OPGEN_UNROLLED for (int row = 0; row < Rows; ++row) {
      factors[row] = load_adjacent<F, W, is_partial>(left.data + row * left.stride + k, static_cast<int>(depth - k));
    }
    OPGEN_UNROLLED for (int column = 0; column < Columns; ++column) {
      ask_for(right.data + column * right.stride + k, kColumnsAhead * right.stride);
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
  const auto add = [](auto a, auto b) OPGEN_LAMBDA { return same::add(a, b); };
  OPGEN_UNROLLED for (int each = 0; each < Rows * Columns; ++each) {
    F& to = result.data[each / Columns * result.stride + each % Columns];
    to = join_register(add, sums[each]) + (adds ? to : 0);
  }
}

template <int Rows, int Columns, class F, class S>
OPGEN_SHARED void dots_across(Matrix<F> result, Matrix<const F> left, Matrix<const S> right, int64_t columns,
                              int64_t depth) {
  // Long enough to hide the sums across lanes, and short enough to keep the error of a sum small.
  constexpr int64_t kSlab = kPackedDepth * kWidth<F>;
  for (int64_t column = 0; column + Columns <= columns; column += Columns) {
    for (int64_t k = 0; k < depth; k += kSlab) {
      dots<Rows, Columns>(result.from(0, column), left.from(0, k), right.from(column, k), lesser(depth - k, kSlab),
                          k > 0);
    }
  }
}

template <class F, class S>
__attribute__((noinline)) void along_depth(Matrix<F> result, Matrix<const F> left, Matrix<const S> right, Sizes sizes) {
  const int64_t paired = sizes.columns / 2 * 2, fours = sizes.columns / 4 * 4;
  for (int64_t row = 0, done = 0; row < sizes.rows;) {
    const int64_t count = sizes.rows - row >= 4 && paired ? 4 : 1;
    if (count == 4) {
      dots_across<4, 2>(result.from(row, 0), left.from(row, 0), right, done = paired, sizes.depth);
    } else {
      dots_across<1, 4>(result.from(row, 0), left.from(row, 0), right, done = fours, sizes.depth);
    }
    for (const int64_t end = row + count; row < end; ++row) {
      dots_across<1, 1>(result.from(row, done), left.from(row, 0), right.from(done, 0), sizes.columns - done,
                        sizes.depth);
    }
  }
}

}  // namespace products

// result = left * right. With `kept`, the right operand is a constant, and its panels last as long as the session.
template <class F, class Left, class Right, class S = std::remove_const_t<Right>>
__attribute__((noinline)) void multiply(Matrix<F> result, Matrix<Left> a, Matrix<Right> b, Sizes sizes,
                                        Packings* kept = nullptr, bool adds = false) {
  using namespace products;
  const Matrix<const F> left = {a.data, a.stride, a.depth_stride};
  Matrix<const S> right = {b.data, b.stride, b.depth_stride};
  if (sizes.depth == 0) {
    for (int64_t row = 0; row < sizes.rows && !adds; ++row) {
      std::memset(result.from(row, 0).data, 0, sizes.columns * sizeof(F));
    }
    return;
  }
  const bool is_along_depth =
      !adds && left.depth_stride == 1 && right.depth_stride == 1 && sizes.depth >= 2 * kWidth<F>;
  if (is_along_depth && lesser(sizes.rows, sizes.columns) <= kFewRows) return along_depth(result, left, right, sizes);
  if constexpr (std::is_same_v<S, F>) {
    // A narrow operand is as good as packed.
    const bool is_narrow = right.depth_stride <= kPackedColumns;
    if ((sizes.rows <= kFewRows || is_narrow) && right.stride == 1 && !kept) {
      const int64_t whole = sizes.columns / kPanel<F> * kPanel<F>, slab = is_narrow ? kPackedDepth / 2 : kStreams;
      for (int64_t k = 0; k < sizes.depth; k += slab) {
        const int64_t depth = lesser(sizes.depth - k, slab);
        for (int64_t column = 0; column < whole; column += kPanel<F>) {
          const Panel<F> panel = {right.from(column, k).data, right.depth_stride};
          whole_panel<F>(result.from(0, column), {left.from(0, k)}, panel, sizes.rows, depth, adds || k > 0);
        }
      }
      result = result.from(0, whole), right = right.from(whole, 0), sizes.columns -= whole;
    }
  }
  packed(result, left, right, sizes, kept, adds);
}

template <class F, class Left, class Right>
OPGEN_INLINE void add_product(Matrix<F> result, Matrix<Left> a, Matrix<Right> b, Sizes sizes) {
  multiply(result, a, b, sizes, nullptr, true);
}

#undef OPGEN_SHARED
#undef OPGEN_UNROLLED

}  // namespace opgen::OPGEN_ISA
