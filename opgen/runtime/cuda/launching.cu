// Chooses the teams and the blocks of a launch.
#include <algorithm>
#include <new>

#include "opgen/cuda/launching.cuh"
#include "opgen/host/shape_rule.h"
#include "opgen/message.h"

namespace opgen::cuda {
namespace {

// Constants, and not the device's own numbers, so that every device adds in the same order.
constexpr int64_t kThreadsThatFillADevice = 1 << 17, kMostBlocks = 1 << 20;
constexpr int kUsualThreads = 256, kFewestThreads = 64, kCacheLine = 128;
// What every device gives a block without being asked for more.
constexpr int64_t kSharedBytes = 48 << 10;
constexpr int64_t kMostOverflowBytes = 256 << 20;
// With room for an index to step past its end.
constexpr int64_t kMostIn32Bits = 1 << 30;

// Of the least power of two that is no less.
int bits_for(int64_t count) {
  int bits = 0;
  while (int64_t{1} << bits < count && bits < 62) ++bits;
  return bits;
}

// Bytes travel as a kernel's parameter, which neither waits for the stream nor outlives its capture in a graph.
struct Chunk {
  static constexpr int kBytes = 1024;

  unsigned char bytes[kBytes];
};

__global__ void copy_chunk(unsigned char* copy, const Chunk chunk, int count) {
  for (int each = threadIdx.x; each < count; each += blockDim.x) copy[each] = chunk.bytes[each];
}

}  // namespace

int64_t bytes_of(size_t element, std::initializer_list<int64_t> sizes) {
  if (std::count(sizes.begin(), sizes.end(), 0)) return 0;
  int64_t bytes = static_cast<int64_t>(element);
  for (const int64_t size : sizes) {
    if (size < 0 || size > INT64_MAX / 2 / bytes) throw std::bad_alloc();
    bytes *= size;
  }
  return bytes;
}

Work::Work(std::initializer_list<int64_t> extents) : items_(bytes_of(1, extents)) {}

Work& Work::along(std::initializer_list<int64_t> lengths) {
  longest_ = std::max(lengths);
  return *this;
}

Work& Work::across(std::initializer_list<int64_t> lengths) {
  is_interleaved_ = true;
  return along(lengths);
}

Work& Work::with_items_in_packs(int lanes, int64_t length) {
  item_lanes_ = lanes;
  has_whole_packs_ = length % lanes == 0;
  return *this;
}

Work& Work::with_loops_in_packs(int lanes, std::initializer_list<int64_t> lengths) {
  loop_lanes_ = lanes;
  for (const int64_t length : lengths) has_whole_packs_ &= length % lanes == 0;
  return *this;
}

Work& Work::in_tiles(int64_t rows, int64_t columns) {
  is_tiled_ = true;
  items_ = bytes_of(1, {items_, parts_of(rows, kTile), parts_of(columns, kTile)});
  return *this;
}

Work& Work::with_buffer(size_t element, std::initializer_list<int64_t> sizes) {
  bytes_per_team_ = Exact{bytes_per_team_} + padded_bytes(bytes_of(element, sizes));
  return *this;
}

bool Device::is_small(int64_t count) { return count >= 0 && count <= kMostIn32Bits; }

void Device::will_count_to(std::initializer_list<int64_t> counts) {
  for (const int64_t count : counts) is_small_ &= is_small(count);
}

Faults Device::faults() const { return {call_.host.stream->faults(), call_.rule.op().name}; }

Locator Device::locator(const Broadcast& broadcast, int input) const {
  Locator found;
  int64_t passed = 1;
  for (const int64_t size : broadcast.outer_sizes()) {
    if (size == 0) return {};
    if (size == 1) continue;
    const int64_t stride = broadcast.locate(input, passed);
    passed *= size;
    if (found.count && stride == found.strides[found.count - 1] * found.sizes[found.count - 1]) {
      found.sizes[found.count - 1] *= size;
    } else if (found.count == Locator::kMostAxes) {
      fail("on CUDA, an input's `...` may change between broadcast and full axes only ", Locator::kMostAxes, " times");
    } else {
      found.sizes[found.count] = size;
      found.strides[found.count++] = stride;
    }
  }
  return found;
}

void Device::upload_bytes(void* copy, const void* bytes, size_t count) const {
  for (size_t done = 0; done < count; done += Chunk::kBytes) {
    Chunk chunk{};
    const size_t length = std::min<size_t>(count - done, Chunk::kBytes);
    std::copy_n(static_cast<const unsigned char*>(bytes) + done, length, chunk.bytes);
    start(copy_chunk, 1, kWarp, 0, stream(), static_cast<unsigned char*>(copy) + done, chunk, length);
  }
}

Launch Device::laid_out(const Work& work, bool is_quick) {
  const int item_lanes = is_quick ? work.item_lanes_ : 1;
  const int64_t items = work.items_ / item_lanes, steps = work.longest_ / (is_quick ? work.loop_lanes_ : 1);

  // Interleaved teams read a cache line together.
  const int least_teams_bits =
      work.is_interleaved_ ? bits_for(std::min<int64_t>(items, kCacheLine / 4 / item_lanes)) : 0;
  const int most_bits = std::min(bits_for(steps), bits_for(kMostThreads) - least_teams_bits);
  // A team of neighbours is a warp at least, and large enough to keep its row in registers.
  int size_bits = work.is_interleaved_ ? 0 : std::max(bits_for(kWarp), bits_for(parts_of(steps, kKeptSteps)));
  while (size_bits < most_bits && items < kThreadsThatFillADevice >> size_bits) ++size_bits;
  size_bits = work.is_tiled_ ? bits_for(kTileThreads) : std::min(size_bits, most_bits);

  int teams_bits = std::min(std::max(bits_for(kUsualThreads) - size_bits, least_teams_bits), bits_for(items));
  // Only interleaved teams can repeat an item, as they must where several share a block's barriers.
  if (!work.is_interleaved_ && 1 << size_bits > kWarp) teams_bits = 0;
  const auto spans_warps = [&] { return size_bits && 1 << (size_bits + work.is_interleaved_ * teams_bits) > kWarp; };
  const auto exchange_bytes = [&] {
    return spans_warps() && !work.is_tiled_ ? kExchangedBytes << (size_bits + teams_bits) : 0;
  };
  const auto fits = [&] { return work.bytes_per_team_ <= (kSharedBytes - exchange_bytes()) >> teams_bits; };
  while (!fits() && teams_bits > least_teams_bits && 1 << (size_bits + teams_bits) > kFewestThreads) --teams_bits;

  const int64_t most_blocks = is_quick && !work.bytes_per_team_ ? kMostIn32Bits : kMostBlocks;
  Launch it{{items, size_bits, teams_bits, work.is_interleaved_ ? teams_bits : 0, exchange_bytes(),
             work.bytes_per_team_, nullptr},
            static_cast<unsigned>(std::min(parts_of(items, int64_t{1} << teams_bits), most_blocks)),
            1u << (size_bits + teams_bits),
            static_cast<size_t>(exchange_bytes())};
  if (fits()) {
    it.shared_bytes += work.bytes_per_team_ << teams_bits;
  } else {
    const int64_t per_block = bytes_of(work.bytes_per_team_, {int64_t{1} << teams_bits});
    it.blocks = static_cast<unsigned>(std::clamp<int64_t>(kMostOverflowBytes / per_block, 1, it.blocks));
    it.grid.overflow = static_cast<unsigned char*>(call_.host.device_memory(it.blocks * per_block));
  }
  return it;
}

}  // namespace opgen::cuda
