// A launch has many items, such as rows, and gives each to a team: from one thread to a whole block.
#pragma once

#include "opgen/cuda/memory.cuh"

extern "C" {
extern __shared__ __align__(16) unsigned char opgen_shared_memory[];
}

#define OPGEN_KERNEL __global__ void __launch_bounds__(kMostThreads)

namespace opgen::cuda {

constexpr int kWarp = 32, kMostThreads = 512;

// How the host has laid out a launch. A team that spans warps keeps step with its whole block.
struct Grid {
  int64_t items;
  // Logarithms to the base 2: of a team's threads, of a block's teams, and of the distance between a team's threads.
  int size_bits, teams_bits, spacing_bits;
  // The bytes at the start of shared memory through which warps exchange values.
  int exchange_bytes;
  int64_t bytes_per_team;
  // Where the teams' buffers are, unless they fit in shared memory.
  unsigned char* overflow;
};

constexpr int kExchangedBytes = 16;

OPGEN_ANYWHERE int64_t parts_of(int64_t count, int64_t part) { return count / part + (count % part != 0); }
OPGEN_ANYWHERE int64_t padded_bytes(int64_t bytes) { return parts_of(bytes, kWidestAccess) * kWidestAccess; }

// Takes a flat index apart, last axis first.
template <class Int>
struct Digits {
  Int rest;

  OPGEN_DEVICE Int next(Int size) {
    const Int whole = rest;
    rest /= size;
    return whole - rest * size;
  }
};

class Team {
 public:
  OPGEN_DEVICE explicit Team(const Grid& grid)
      : size(1 << grid.size_bits),
        rank(threadIdx.x >> grid.spacing_bits & (size - 1)),
        grid_(grid),
        in_block_(grid.spacing_bits ? threadIdx.x & ((1 << grid.spacing_bits) - 1) : threadIdx.x >> grid.size_bits) {}

  const int size, rank;

  // Calls `work` with the digits of each of this team's items.
  template <class Int, class Work>
  OPGEN_DEVICE void each_item(const Work& work) const {
    const Int items = static_cast<Int>(grid_.items), step = static_cast<Int>(gridDim.x) << grid_.teams_bits;
    for (Int first = static_cast<Int>(blockIdx.x) << grid_.teams_bits; first < items; first += step) {
      Int item = first + in_block_;
      if (item >= items && !spans_warps()) return;
      // All threads must reach a block's barriers, so a spare team repeats the last item.
      if (item >= items) item = items - 1;
      work(Digits<Int>{item});
      // The grid then has a team for every item. With no loop, the compiler hoists nothing and needs fewer registers.
      if (sizeof(Int) == 4 && !has_buffers_) return;
    }
  }

  // Calls `work` with each of this thread's packs. With `IsKept`, the first few have slots that the compiler knows.
  template <class Int, int N, bool IsKept = false, class Work>
  OPGEN_DEVICE void each_pack(Int begin, Int end, const Work& work) const {
    Int first = begin + rank * N;
    if constexpr (IsKept && N > 1) {
#pragma unroll
      for (int slot = 0; slot < kKeptSteps; ++slot, first += size * N) {
        if (first < end) work(Lanes<Int, N>{first, slot});
      }
    }
    for (; first < end; first += size * N) work(Lanes<Int, N>{first});
  }

  // Memory of this team's own, as the host has counted it.
  template <class T, class... Sizes>
  OPGEN_DEVICE T* buffer(Sizes... sizes) {
    const int64_t in_grid = (int64_t{blockIdx.x} << grid_.teams_bits) + in_block_, used = used_;
    has_buffers_ = true;
    used_ += padded_bytes((int64_t{sizeof(T)} * ... * sizes));
    unsigned char* const own = grid_.overflow
                                   ? grid_.overflow + in_grid * grid_.bytes_per_team
                                   : opgen_shared_memory + grid_.exchange_bytes + in_block_ * grid_.bytes_per_team;
    return reinterpret_cast<T*>(own + used);
  }

  OPGEN_DEVICE bool leads() const { return rank == 0; }

  // Afterwards, each thread sees what the others have written.
  OPGEN_DEVICE void sync() const {
    if (spans_warps()) {
      __syncthreads();
    } else if (size > 1) {
      __syncwarp(lanes());
    }
  }

  // Every thread gets all the threads' values, merged.
  template <class T, class Merge>
  OPGEN_DEVICE T merged(T value, const Merge& merge) const {
    T all;
    scanned(value, all, merge);
    return all;
  }

  // The values of the threads up to this one, merged. `all` gets those of the whole team.
  // They meet by shuffles within a warp, and then in shared memory.
  template <class T, class Merge>
  OPGEN_DEVICE T scanned(T value, T& all, const Merge& merge) const {
    static_assert(sizeof(T) <= kExchangedBytes);
    const int spacing = 1 << grid_.spacing_bits, span = size * spacing;
    const unsigned mask = lanes();
    all = value;
    for (int distance = spacing; distance < span && distance < kWarp; distance *= 2) {
      const T other = shuffled(mask, all, distance);
      if (threadIdx.x & distance) value = merge(other, value);
      all = merge(all, other);
    }
    if (!spans_warps()) return value;
    T* const exchange = reinterpret_cast<T*>(opgen_shared_memory);
    const int first = threadIdx.x - rank * spacing, step = spacing > kWarp ? spacing : kWarp;
    if ((rank * spacing & (step - 1)) == 0) exchange[threadIdx.x] = all;
    __syncthreads();
    all = exchange[first];
    for (int other = step; other < span; other += step) {
      if (other == (rank * spacing & -step)) value = merge(all, value);
      all = merge(all, exchange[first + other]);
    }
    __syncthreads();
    return value;
  }

 private:
  OPGEN_DEVICE bool spans_warps() const { return grid_.exchange_bytes > 0; }

  // The team's threads within this warp.
  OPGEN_DEVICE unsigned lanes() const {
    const int spacing = 1 << grid_.spacing_bits, span = size * spacing;
    unsigned mask = 1u << threadIdx.x % kWarp;
    for (int distance = spacing; distance < span && distance < kWarp; distance *= 2) {
      mask |= threadIdx.x & distance ? mask >> distance : mask << distance;
    }
    return mask;
  }

  template <class T>
  OPGEN_DEVICE static T shuffled(unsigned mask, T value, int distance) {
    unsigned words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (unsigned& word : words) word = __shfl_xor_sync(mask, word, distance);
    memcpy(&value, words, sizeof value);
    return value;
  }

  const Grid grid_;
  const int in_block_;
  int64_t used_ = 0;
  bool has_buffers_ = false;
};

}  // namespace opgen::cuda
