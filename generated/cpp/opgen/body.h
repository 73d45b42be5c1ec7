// Everything that a hand-written `cpp` body has in scope.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "opgen/formula.h"
#include "opgen/message.h"

// Fails the call, with the op's name and the parts joined.
#define OPGEN_CHECK(condition, ...)                                                \
  do {                                                                             \
    if (!(condition)) ::opgen::OPGEN_ISA::fail_check(#condition, ##__VA_ARGS__);   \
  } while (false)

namespace opgen::OPGEN_ISA {

template <class... Parts>
[[noreturn]] void fail_check(const char* condition, const Parts&... parts) {
  if constexpr (sizeof...(parts) == 0) {
    fail("the check ", condition, " failed");
  } else {
    fail(parts...);
  }
}

// A contiguous, row-major tensor. It is false if the node does not have it.
template <class Element>
class View {
 public:
  View(const char* name, const Tensor& tensor) : name_(name) { reset(tensor); }

  explicit operator bool() const { return is_present_; }
  Element* data() const { return data_; }
  Element* begin() const { return data_; }
  Element* end() const { return data_ + size_; }
  int64_t size() const { return size_; }
  const std::vector<int64_t>& shape() const { return shape_; }

  // By stored axes. With fewer indices than axes, the first one runs over all the leading axes together.
  template <class... Indices>
  OPGEN_INLINE Element& operator()(Indices... indices) const {
    static_assert(sizeof...(indices) <= kMostIndices, "too many indices");
    int back = sizeof...(indices);
    int64_t offset = 0;
    ((offset = offset * sizes_from_end_[--back] + static_cast<int64_t>(indices)), ...);
    static_cast<void>(back);
#ifdef OPGEN_DEBUG
    check({static_cast<int64_t>(indices)...}, offset);
#endif
    return data_[offset];
  }

  OPGEN_INLINE Element& operator[](int64_t index) const { return (*this)(index); }

 protected:
  void reset(const Tensor& tensor) {
    is_present_ = tensor.present;
    data_ = static_cast<Element*>(tensor.data);
    shape_.assign(tensor.shape.begin(), tensor.shape.end());
    size_ = data_ ? 1 : 0;
    for (const int64_t size : shape_) size_ *= size;
    std::fill_n(sizes_from_end_, kMostIndices, 1);
    std::copy_n(shape_.rbegin(), std::min<size_t>(shape_.size(), kMostIndices), sizes_from_end_);
  }

 private:
  static constexpr int kMostIndices = 16;

  void check(std::initializer_list<int64_t> list, int64_t offset) const {
    const Shape index(list.begin(), list.size());
    if (!is_present_) fail("index ", index, " is read from '", name_, "', which this node does not have");
    bool is_inside = offset >= 0 && offset < size_;
    for (int64_t axis = 1; axis < index.size(); ++axis) {
      is_inside &= index[axis] >= 0 && index[axis] < sizes_from_end_[index.size() - 1 - axis];
    }
    if (!is_inside) fail("index ", index, " is outside '", name_, "', of shape ", Shape(shape_.data(), shape_.size()));
  }

  const char* name_;
  bool is_present_;
  Element* data_;
  int64_t size_;
  int64_t sizes_from_end_[kMostIndices];
  std::vector<int64_t> shape_;
};

template <class T>
using Input = View<const std::conditional_t<std::is_same_v<T, std::string>, std::string_view, T>>;

template <class T>
class Output : public View<T> {
 public:
  Output(const char* name, const Call& call, int index) : View<T>(name, call.outputs[index]), call_(call), index_(index) {}
  Output(const Output&) = delete;

  // Gives an output with a dynamic size its shape, once.
  void allocate(const std::vector<int64_t>& shape) { allocate_as({shape.data(), static_cast<int64_t>(shape.size())}); }
  void allocate(std::initializer_list<int64_t> shape) { allocate_as({shape.begin(), static_cast<int64_t>(shape.size())}); }
  template <class Sizes>
  auto allocate(const Sizes& shape) -> decltype(void(shape.begin())) {
    allocate(std::vector<int64_t>(shape.begin(), shape.end()));
  }

 private:
  void allocate_as(Shape shape) {
    call_.allocate(index_, shape);
    this->reset(call_.outputs[index_]);
  }

  const Call& call_;
  int index_;
};

template <class T, class Value>
Input<T> input_or_default(const char* name, const Call& call, int index, Value value) {
  if (call.inputs[index].present) return {name, call.inputs[index]};
  using Element = std::remove_const_t<std::remove_pointer_t<decltype(std::declval<Input<T>>().data())>>;
  const Shape shape = call.shape_of_omitted(index);
  int64_t size = 1;
  for (const int64_t each : shape) size = Exact{size} * each;
  Element* const data = call.arena.take<Element>(size);
  std::fill_n(data, size, static_cast<Element>(value));
  return {name, {true, data, shape}};
}

template <class T>
class Variadic {
 public:
  Variadic(const char* name, const Call& call, int first) {
    for (int64_t index = first; index < call.inputs.size(); ++index) views_.emplace_back(name, call.inputs[index]);
  }

  int64_t size() const { return static_cast<int64_t>(views_.size()); }
  auto begin() const { return views_.begin(); }
  auto end() const { return views_.end(); }
  const Input<T>& operator[](int64_t index) const { return Span<Input<T>>(views_.data(), size())[index]; }

 private:
  std::vector<Input<T>> views_;
};

// Says which call this thread is running, so that functions in a header can use parallel_for too.
class Running {
 public:
  explicit Running(const Call* call) : outer_(current()) { current() = call; }
  Running(const Running&) = delete;
  ~Running() { current() = outer_; }

  static const Call*& current() {
    thread_local const Call* call = nullptr;
    return call;
  }

 private:
  const Call* outer_;
};

// Calls `body(begin, end)` for ranges that cover [0, count), on the host's threads, each of at least `grain` indices.
// Within another parallel_for it runs on the calling thread.
template <class Body>
void parallel_for(int64_t count, int64_t grain, Body&& body) {
  constexpr int64_t kMostRanges = 64;
  const Call* const call = Running::current();
  const int64_t ranges = call ? std::min(count / std::max<int64_t>(grain, 1), kMostRanges) : 1;
  if (ranges <= 1) {
    if (count > 0) body(int64_t{0}, count);
    return;
  }
  const auto start = [=](int64_t range) { return count / ranges * range + std::min(range, count % ranges); };
  const auto task = [&](int64_t range) {
    const Running nested(nullptr);
    body(start(range), start(range + 1));
  };
  call->run(ranges, [](const void* self, int64_t range) { (*static_cast<decltype(&task)>(self))(range); }, &task);
}

template <class Body>
void parallel_for(int64_t count, Body&& body) {
  parallel_for(count, 1, body);
}

}  // namespace opgen::OPGEN_ISA

using opgen::OPGEN_ISA::parallel_for;
