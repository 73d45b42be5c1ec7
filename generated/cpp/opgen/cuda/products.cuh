// A matrix product. A block makes one tile of it, from slabs of both operands that it computes into shared memory.
#pragma once

#include "opgen/cuda/teams.cuh"

#define OPGEN_TILE_KERNEL __global__ void __launch_bounds__(kTileThreads)

namespace opgen::cuda {

// Each thread keeps a square of sums in registers.
constexpr int kTile = 64, kSlab = 16, kSquare = 4, kTileThreads = kTile * kTile / (kSquare * kSquare);

// Which way neighbouring threads go through an operand, so that they read neighbouring addresses.
enum class Lies { along_depth, across_depth };

// For whose zeros give zero, even times what is not finite.
constexpr int kZerosOfLeft = 1, kZerosOfRight = 2;

template <class Int>
struct Tile {
  OPGEN_DEVICE Tile(Digits<Int>& item, Int all_rows, Int all_columns)
      : rows(all_rows),
        columns(all_columns),
        column(item.next((columns + kTile - 1) / kTile) * kTile),
        row(item.next((rows + kTile - 1) / kTile) * kTile) {}

  const Int rows, columns, column, row;
};

namespace products {

// The padding spreads a transposing store over the banks.
template <class F>
using Slab = F[kSlab][kTile + kSquare];

// The part of a slab that one thread fetches, while the block still works on the one before.
template <class F, Lies How>
class Fetched {
  static constexpr int kCount = kTile * kSlab / kTileThreads;

 public:
  template <class Int, class Operand>
  OPGEN_DEVICE void fetch(const Operand& operand, Int first, Int size, Int start, Int depth) {
#pragma unroll
    for (int each = 0; each < kCount; ++each) {
      const Int own = first + across(each), step = start + along(each);
      values_[each] = own < size && step < depth ? operand(Digits<Int>{own}, Digits<Int>{step}) : F(0);
    }
  }

  // Returns whether any is not finite.
  OPGEN_DEVICE bool store(Slab<F>& slab) const {
    bool is_odd = false;
#pragma unroll
    for (int each = 0; each < kCount; ++each) {
      slab[along(each)][across(each)] = values_[each];
      is_odd |= values_[each] - values_[each] != 0;
    }
    return is_odd;
  }

 private:
  OPGEN_DEVICE static int across(int each) {
    return How == Lies::along_depth ? threadIdx.x / kSlab + each * (kTileThreads / kSlab) : threadIdx.x % kTile;
  }

  OPGEN_DEVICE static int along(int each) {
    return How == Lies::along_depth ? threadIdx.x % kSlab : threadIdx.x / kTile + each * (kTileThreads / kTile);
  }

  F values_[kCount];
};

template <int Zeros, class F>
OPGEN_DEVICE void add_step(F (&sums)[kSquare][kSquare], const F* left, const F* right) {
  const Pack<F, kSquare> a = load_raw<kSquare>(left), b = load_raw<kSquare>(right);
#pragma unroll
  for (int i = 0; i < kSquare; ++i) {
#pragma unroll
    for (int j = 0; j < kSquare; ++j) {
      const bool is_zero = (Zeros & kZerosOfLeft && a.lane[i] == 0) || (Zeros & kZerosOfRight && b.lane[j] == 0);
      if (!is_zero) sums[i][j] = multiply_add(a.lane[i], b.lane[j], sums[i][j]);
    }
  }
}

}  // namespace products

// `left` takes a row and a depth, `right` a column and a depth, and `result` a row, a column and their sum.
template <class F, Lies LeftLies, Lies RightLies, int Zeros = 0, class Int, class Left, class Right, class Result>
OPGEN_DEVICE void multiply(const Tile<Int>& tile, int64_t whole_depth, const Left& left, const Right& right,
                           const Result& result) {
  using namespace products;
  // Sums move to a second level after this many slabs, so that their error grows slowly with the depth.
  constexpr int kSettleEvery = 16;
  struct Slabs {
    Slab<F> left, right;
  };
  union alignas(kWidestAccess) Room {
    Slabs slabs;
    F results[kTile][kTile];
  };
  __shared__ Room room;

  const Int depth = static_cast<Int>(whole_depth);
  const int row = threadIdx.x / (kTile / kSquare) * kSquare, column = threadIdx.x % (kTile / kSquare) * kSquare;
  F sums[kSquare][kSquare] = {}, totals[kSquare][kSquare] = {};
  Fetched<F, LeftLies> of_left;
  Fetched<F, RightLies> of_right;
  const bool has_sums = tile.row + row < tile.rows && tile.column + column < tile.columns;
  bool is_odd = false;
  for (Int start = 0;; start += kSlab) {
    of_left.fetch(left, tile.row, tile.rows, start, depth);
    of_right.fetch(right, tile.column, tile.columns, start, depth);
    if (start > 0 && has_sums && is_odd) {
      for (int step = 0; step < kSlab; ++step) {
        add_step<Zeros>(sums, room.slabs.left[step] + row, room.slabs.right[step] + column);
      }
    } else if (start > 0 && has_sums) {
#pragma unroll
      for (int step = 0; step < kSlab; ++step) {
        add_step<0>(sums, room.slabs.left[step] + row, room.slabs.right[step] + column);
      }
    }
    __syncthreads();
    if (start >= depth) break;
    const bool is_left_odd = of_left.store(room.slabs.left), is_right_odd = of_right.store(room.slabs.right);
    if constexpr (Zeros != 0) {
      is_odd = __syncthreads_or(is_left_odd || is_right_odd);
    } else {
      __syncthreads();
    }
    if (start % (kSettleEvery * kSlab) == 0) {
#pragma unroll
      for (int each = 0; each < kSquare * kSquare; ++each) {
        F& sum = sums[each / kSquare][each % kSquare];
        totals[each / kSquare][each % kSquare] += sum;
        sum = 0;
      }
    }
  }

  // Through shared memory, so that neighbouring threads finish neighbouring columns.
#pragma unroll
  for (int each = 0; each < kSquare * kSquare; ++each) {
    const int i = each / kSquare, j = each % kSquare;
    room.results[row + i][column + j] = totals[i][j] + sums[i][j];
  }
  __syncthreads();
  const Int own_column = tile.column + static_cast<int>(threadIdx.x % kTile);
  for (int i = threadIdx.x / kTile; i < kTile && tile.row + i < tile.rows; i += kTileThreads / kTile) {
    if (own_column >= tile.columns) break;
    result(Digits<Int>{tile.row + i}, Digits<Int>{own_column}, room.results[i][threadIdx.x % kTile]);
  }
}

}  // namespace opgen::cuda
