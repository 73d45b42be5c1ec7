// The parts of math kernels that are the same for every instruction set.
#include <algorithm>
#include <new>

#include "opgen/host/shape_rule.h"
#include "opgen/kernel/support.h"
#include "opgen/message.h"

namespace opgen {
namespace {

int64_t size_from_end(Shape shape, int64_t back) { return back <= shape.size() ? shape[shape.size() - back] : 1; }

}  // namespace

void fail_index(const char* axis, int64_t index, int64_t size) {
  fail("index ", index, " is outside axis ", axis, ", of size ", size);
}

void fail_divisor() { fail("integer division by zero"); }

void fail_exponent(int64_t exponent) { fail("an integer is raised to the negative exponent ", exponent); }

void fail_shift(int64_t count) { fail("a shift by ", count, " is outside 0 to 63"); }

const Broadcast* Broadcast::of(const Call& call, std::initializer_list<int> operands) {
  return new (call.arena.take<Broadcast>(1)) Broadcast(call, operands);
}

Broadcast::Broadcast(const Call& call, std::initializer_list<int> operands) : inputs_(call.inputs.data()) {
  int64_t rank = 0;
  for (const Tensor& input : call.inputs) rank = std::max(rank, input.batch.size());
  int64_t* const sizes = call.arena.take<int64_t>(rank);
  bool is_inner = true;
  for (int64_t back = 1; back <= rank; ++back) {
    int64_t& size = sizes[back - 1] = 1;
    for (const Tensor& input : call.inputs) {
      if (size == 1) size = size_from_end(input.batch, back);
    }
    // The inner axis ends where an input would change between advancing and standing still.
    for (const int operand : operands) {
      const bool advances = size_from_end(inputs_[operand].batch, back) != 1;
      if (!is_inner || size == 1) break;
      if (inner != 1 && advances != static_cast<bool>(moves(operand))) is_inner = false;
    }
    if (is_inner) inner_rank_ = back;
    (is_inner ? inner : outer) *= size;
  }
  sizes_ = {sizes, rank};
}

int64_t Broadcast::moves(int input) const {
  for (int64_t back = 1; back <= inner_rank_; ++back) {
    if (size_from_end(inputs_[input].batch, back) != 1) return 1;
  }
  return inner == 1;
}

int64_t Broadcast::size(int input) const { return volume(inputs_[input].batch); }

int64_t Broadcast::locate(int input, int64_t index) const {
  int64_t offset = 0, stride = 1;
  for (int64_t back = 1; back <= sizes_.size() && index > 0; ++back) {
    const int64_t own = size_from_end(inputs_[input].batch, back), size = sizes_[back - 1];
    if (back > inner_rank_) {
      const int64_t rest = index < size ? 0 : index / size;
      if (own != 1) offset += (index - rest * size) * stride;
      index = rest;
    }
    stride *= own;
  }
  return offset;
}

}  // namespace opgen
