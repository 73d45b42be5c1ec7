// Transposes in registers, for a loop whose lanes lie in separate rows and whose steps walk along them.
#pragma once

#include "opgen/kernel/memory.h"

namespace opgen::OPGEN_ISA {

#define OPGEN_UNROLLED _Pragma("GCC unroll 16")

// Swaps the off-diagonal blocks of Size lanes, and then those of twice as many.
template <int Size, class F, int W>
OPGEN_INLINE void swap_blocks(Vec<F, W> (&rows)[W]) {
  if constexpr (Size < W) {
    OPGEN_UNROLLED for (int row = 0; row < W; ++row) {
      if (row & Size) continue;
      const Vec<F, W> a = rows[row], b = rows[row + Size];
      rows[row] = shuffled(a, b, [](int lane) { return lane & Size ? W + lane - Size : lane; });
      rows[row + Size] = shuffled(a, b, [](int lane) { return lane & Size ? W + lane : lane + Size; });
    }
    swap_blocks<2 * Size>(rows);
  }
}

// Within each 128 bits first, where every instruction set interleaves two registers in one step.
template <class F, int W>
OPGEN_INLINE void transpose(Vec<F, W> (&rows)[W]) {
  constexpr int G = 16 / sizeof(F);
  OPGEN_UNROLLED for (int round = 1; round < G; round *= 2) {
    Vec<F, W> mixed[W];
    OPGEN_UNROLLED for (int row = 0; row < W; row += 2) {
      const int source = row / G * G + row % G / 2;
      const Vec<F, W> a = rows[source], b = rows[source + G / 2];
      mixed[row] = shuffled(a, b, [](int lane) { return lane / G * G + lane % G / 2 + lane % 2 * W; });
      mixed[row + 1] = shuffled(a, b, [](int lane) { return lane / G * G + (G + lane % G) / 2 + lane % 2 * W; });
    }
    OPGEN_UNROLLED for (int row = 0; row < W; ++row) rows[row] = mixed[row];
  }
  swap_blocks<G>(rows);
}

// Vector K of the transposed matrix, where `parts` holds a row-major matrix that has Columns columns.
template <int Columns, int K, int Last, class F, int W, int Count>
OPGEN_INLINE Vec<F, W> transposed_part(const Vec<F, W> (&parts)[Count]) {
  if constexpr (Last == 0) {
    return parts[0];
  } else if constexpr (Columns == 2 && Count == 2) {
    return alternate_lanes<K>(parts[0], parts[1]);
  } else {
    const auto source = [](int lane) {
      const int rows = Count * W / Columns, to = K * W + lane, from = to % rows * Columns + to / rows;
      return from / W == Last ? W + from % W : Last == 1 ? from % W : lane;
    };
    return shuffled(transposed_part<Columns, K, Last - 1>(parts), parts[Last], source);
  }
}

// For a narrow matrix with no gaps, which fills a few vectors.
template <int Columns, class F, class From, class To, int... K>
OPGEN_INLINE void transpose_dense(const From* from, To* to, std::integer_sequence<int, K...>) {
  constexpr int W = kWidth<F>;
  const Vec<F, W> parts[] = {load_adjacent<F, W, false>(from + K * W, W)...};
  (store_adjacent<false>(to + K * W, transposed_part<Columns, K, sizeof...(K) - 1>(parts), W), ...);
}

// Column c of the rows at `data` becomes vector c of `tile`. There are at most W of each.
template <class F, class S, int W = kWidth<F>>
__attribute__((noinline)) void read_columns(F* tile, const S* data, int64_t stride, int rows, int columns) {
  const bool is_dense = rows == W && stride == columns;
  if (is_dense && columns == 2) return transpose_dense<2, F>(data, tile, std::make_integer_sequence<int, 2>());
  if (is_dense && columns == 3) return transpose_dense<3, F>(data, tile, std::make_integer_sequence<int, 3>());
  if (is_dense && columns == 4) return transpose_dense<4, F>(data, tile, std::make_integer_sequence<int, 4>());
  Vec<F, W> block[W];
  if (rows == W && columns == W) {
    OPGEN_UNROLLED for (int row = 0; row < W; ++row) block[row] = load_adjacent<F, W, false>(data + row * stride, W);
  } else {
    OPGEN_UNROLLED for (int row = 0; row < W; ++row) {
      block[row] = load_adjacent<F, W, true>(data + (row < rows ? row : 0) * stride, columns);
    }
  }
  transpose(block);
  OPGEN_UNROLLED for (int column = 0; column < W; ++column) write(tile + column * W, block[column]);
}

template <class F, class S, int W = kWidth<F>>
__attribute__((noinline)) void write_columns(const F* tile, S* data, int64_t stride, int rows, int columns) {
  const bool is_dense = rows == W && stride == columns;
  if (is_dense && columns == 2) return transpose_dense<W, F>(tile, data, std::make_integer_sequence<int, 2>());
  if (is_dense && columns == 3) return transpose_dense<W, F>(tile, data, std::make_integer_sequence<int, 3>());
  if (is_dense && columns == 4) return transpose_dense<W, F>(tile, data, std::make_integer_sequence<int, 4>());
  Vec<F, W> block[W];
  OPGEN_UNROLLED for (int column = 0; column < W; ++column) {
    block[column] = read<F, W>(tile + (column < columns ? column : 0) * W);
  }
  transpose(block);
  if (rows == W && columns == W) {
    OPGEN_UNROLLED for (int row = 0; row < W; ++row) store_adjacent<false>(data + row * stride, block[row], W);
  } else {
    OPGEN_UNROLLED for (int row = 0; row < W; ++row) {
      if (row < rows) store_adjacent<true>(data + row * stride, block[row], columns);
    }
  }
}

// What up to one register's width of steps read from a tensor, or write to it, for N lanes.
template <class F, int N>
class Tile {
  static constexpr int W = kWidth<F>;

 public:
  template <class L, class S>
  OPGEN_INLINE void fill(L lanes, const S* data, int64_t steps, int64_t stride) {
    for (int lane = 0; lane < N; lane += W) {
      read_columns(values_ + lane * W, data + lane * stride, stride, N == W ? lanes.count : W, static_cast<int>(steps));
    }
  }

  template <class L, class S>
  OPGEN_INLINE void flush(L lanes, S* data, int64_t steps, int64_t stride) const {
    for (int lane = 0; lane < N; lane += W) {
      write_columns(values_ + lane * W, data + lane * stride, stride, N == W ? lanes.count : W,
                    static_cast<int>(steps));
    }
  }

  template <int M = N>
  OPGEN_INLINE Vec<F, M> get(int64_t step, int lane = 0) const {
    if constexpr (M == W) {
      return read<F, W>(values_ + (lane + step) * W);
    } else {
      return {get<M / 2>(step, lane), get<M / 2>(step, lane + M / 2)};
    }
  }

  template <int M = N, class X>
  OPGEN_INLINE void set(int64_t step, X value, int lane = 0) {
    const Vec<F, M> lanes = as<Vec<F, M>>(value);
    if constexpr (M == W) {
      write(values_ + (lane + step) * W, lanes);
    } else {
      set<M / 2>(step, lanes.low, lane);
      set<M / 2>(step, lanes.high, lane + M / 2);
    }
  }

 private:
  alignas(64) F values_[N * W];
};

#undef OPGEN_UNROLLED

}  // namespace opgen::OPGEN_ISA
