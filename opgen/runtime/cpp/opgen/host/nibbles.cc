#include "opgen/nibbles.h"

#include <algorithm>

#include "opgen/host/cuda.h"
#include "opgen/host/shape_rule.h"
#include "opgen/packings.h"

namespace opgen {
namespace {

// Eight elements at a time, spread out or drawn together in a 64-bit word, whose low byte is the first.
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

OPGEN_INLINE uint64_t spread(uint64_t pairs, bool is_signed) {
  pairs = (pairs | pairs << 16) & 0x0000ffff0000ffff;
  pairs = (pairs | pairs << 8) & 0x00ff00ff00ff00ff;
  pairs = (pairs | pairs << 4) & 0x0f0f0f0f0f0f0f0f;
  return is_signed ? pairs | (pairs & 0x0808080808080808) * 0x1e : pairs;
}

OPGEN_INLINE uint32_t drawn_together(uint64_t bytes) {
  bytes &= 0x0f0f0f0f0f0f0f0f;
  bytes = (bytes | bytes >> 4) & 0x00ff00ff00ff00ff;
  bytes = (bytes | bytes >> 8) & 0x0000ffff0000ffff;
  return static_cast<uint32_t>(bytes | bytes >> 16);
}

void unpack_nibbles(const char* pairs, char* bytes, int64_t length, bool is_signed) {
  const auto step = [=](int64_t first, int64_t count) __attribute__((always_inline)) {
    uint32_t given = 0;
    std::memcpy(&given, pairs + first / 2, (count + 1) / 2);
    const uint64_t made = spread(given, is_signed);
    std::memcpy(bytes + first, &made, count);
  };
  for (int64_t first = 0; first + 8 <= length; first += 8) step(first, 8);
  if (length & 7) step(length & ~7, length & 7);
}

void pack_nibbles(const char* bytes, char* pairs, int64_t length) {
  const auto step = [=](int64_t first, int64_t count) __attribute__((always_inline)) {
    uint64_t given = 0;
    std::memcpy(&given, bytes + first, count);
    const uint32_t made = drawn_together(given);
    std::memcpy(pairs + first / 2, &made, (count + 1) / 2);
  };
  for (int64_t first = 0; first + 8 <= length; first += 8) step(first, 8);
  if (length & 7) step(length & ~7, length & 7);
}

const Nibbles* nibbles_at(std::initializer_list<Nibbles> list, int position, int declared) {
  const auto is_it = [=](const Nibbles& each) { return each.position == std::min(position, declared - 1); };
  const Nibbles* const found = std::find_if(list.begin(), list.end(), is_it);
  return found == list.end() ? nullptr : found;
}

char* room_for(const Call& call, Shape shape) {
  if (!call.host.stream) return call.arena.take<char, 64>(volume(shape));
  return static_cast<char*>(call.host.device_memory(greater<size_t>(volume(shape), 1)));
}

void unpack_for([[maybe_unused]] const Call& call, const char* pairs, char* bytes, int64_t length, bool is_signed) {
  if constexpr (kHasCuda) {
    if (call.host.stream) return cuda::unpack_nibbles(*call.host.stream, pairs, bytes, length, is_signed);
  }
  unpack_nibbles(pairs, bytes, length, is_signed);
}

void pack_for([[maybe_unused]] const Call& call, const char* bytes, char* pairs, int64_t length) {
  if constexpr (kHasCuda) {
    if (call.host.stream) return cuda::pack_nibbles(*call.host.stream, bytes, pairs, length);
  }
  pack_nibbles(bytes, pairs, length);
}

// A constant is unpacked once. What a product packs of it is found again by address, so the bytes may not move.
void* unpacked(const Call& call, int input, bool is_signed) {
  const char* const pairs = call.input<char>(input);
  const int64_t length = volume(call.inputs[input].shape);
  if (Packings* const kept = call.packings_of(input)) {
    const auto unpack = [](void* to, const Packings::Key& key) {
      unpack_nibbles(static_cast<const char*>(key.data), static_cast<char*>(to), key.columns, key.depth != 0);
    };
    return const_cast<void*>(kept->find({pairs, 0, 0, length, is_signed}, length + Arena::kSlack, unpack));
  }
  char* const bytes = room_for(call, call.inputs[input].shape);
  unpack_for(call, pairs, bytes, length, is_signed);
  return bytes;
}

// Gives the kernel bytes in place of each packed output, also of one that it allocates itself.
class UnpackingHost final : public Host {
 public:
  UnpackingHost(const Call& call, const Unpacking& plan)
      : call_(call), plan_(plan), packed_(call.arena.take<void*>(call.output_count)) {
    stream = call.host.stream;
    for (int index = 0; index < call.output_count; ++index) {
      packed_[index] = nullptr;
      Tensor& output = call.outputs[index];
      if (output.data) output.data = stand_in(index, output.shape, output.data);
    }
  }

  void* allocate(int output, Shape shape) override {
    return stand_in(output, shape, call_.host.allocate(output, shape));
  }
  void run(int64_t count, Task task, const void* context) override { call_.host.run(count, task, context); }
  Packings* packings_of(int input) override { return call_.host.packings_of(input); }
  void* device_memory(size_t bytes) override { return call_.host.device_memory(bytes); }

  void pack_outputs() const {
    for (int index = 0; index < call_.output_count; ++index) {
      if (!packed_[index]) continue;
      const int64_t length = volume(call_.outputs[index].shape);
      pack_for(call_, call_.output<char>(index), static_cast<char*>(packed_[index]), length);
    }
  }

 private:
  void* stand_in(int output, Shape shape, void* data) {
    if (!nibbles_at(plan_.outputs, output, count(call_.rule.op().outputs))) return data;
    packed_[output] = data;
    return room_for(call_, shape);
  }

  const Call& call_;
  const Unpacking& plan_;
  void** packed_;
};

}  // namespace

void run_unpacked(const Call& call, Kernel kernel, const Unpacking& plan) {
  Tensor* const inputs = call.arena.take<Tensor>(call.inputs.size());
  for (int index = 0; index < call.inputs.size(); ++index) {
    Tensor& input = inputs[index] = call.inputs[index];
    const Nibbles* const nibbles = nibbles_at(plan.inputs, index, count(call.rule.op().inputs));
    if (!nibbles || !input.data) continue;
    input.data = unpacked(call, index, nibbles->is_signed);
  }
  const int64_t* sizes = call.sizes;
  if (plan.halved) {
    const int own = count(call.rule.op().sizes);
    int64_t* const more = call.arena.take<int64_t>(own + 1);
    *std::copy_n(call.sizes, own, more) = *plan.halved / 2;
    sizes = more;
  }
  UnpackingHost host(call, plan);
  kernel({host,
          call.rule,
          call.arena,
          {inputs, call.inputs.size()},
          call.outputs,
          call.attributes,
          sizes,
          call.output_count,
          call.state});
  host.pack_outputs();
}

}  // namespace opgen
