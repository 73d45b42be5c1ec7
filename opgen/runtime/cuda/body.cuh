// Everything that a hand-written `cuda` body has in scope. The body runs on the host, and its tensors are on the
// device.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "opgen/any_body.h"
#include "opgen/cuda/launching.cuh"

namespace opgen::cuda {

// A contiguous, row-major tensor, which a kernel or a lambda takes by value. It is false if the node does not have it.
template <class Element>
class View {
 public:
  View(const char* name, const Tensor& tensor) : name_(name) { reset(tensor); }

  OPGEN_ANYWHERE explicit operator bool() const { return is_present_; }
  OPGEN_ANYWHERE Element* data() const { return data_; }
  OPGEN_ANYWHERE int64_t size() const { return size_; }
  std::vector<int64_t> shape() const { return {shape_.begin(), shape_.end()}; }

  // By stored axes. With fewer indices than axes, the first one runs over all the leading axes together.
  template <class... Indices>
  OPGEN_DEVICE Element& operator()(Indices... indices) const {
    static_assert(sizeof...(indices) <= kMostIndices, "too many indices");
    [[maybe_unused]] int back = sizeof...(indices);
    int64_t offset = 0;
    ((offset = offset * sizes_from_end_[--back] + static_cast<int64_t>(indices)), ...);
    return data_[offset];
  }

  OPGEN_DEVICE Element& operator[](int64_t index) const { return data_[index]; }

 protected:
  void reset(const Tensor& tensor) {
    is_present_ = tensor.present, data_ = static_cast<Element*>(tensor.data), shape_ = tensor.shape;
    size_ = data_ != nullptr;
    for (const int64_t each : shape_) size_ *= each;
    for (int back = 0; back < kMostIndices; ++back) {
      sizes_from_end_[back] = back < shape_.size() ? shape_[shape_.size() - 1 - back] : 1;
    }
  }

 private:
  static constexpr int kMostIndices = 8;

  const char* name_;
  bool is_present_;
  Element* data_;
  Shape shape_;
  int64_t size_, sizes_from_end_[kMostIndices];
};

template <class T>
using Input = View<const T>;

template <class T>
class Output : public View<T> {
 public:
  Output(const char* name, const Call& call, int index)
      : View<T>(name, call.outputs[index]), call_(&call), index_(index) {}

  // Gives an output with a dynamic size its shape, once.
  template <class Sizes = std::initializer_list<Extent>>
  void allocate(const Sizes& sizes) {
    allocate_output(*call_, index_, sizes);
    this->reset(call_->outputs[index_]);
  }

 private:
  const Call* call_;
  int index_;
};

template <class T>
using DynamicOutput = Output<T>;

template <class Base>
using Optional = Base;

template <class Work>
__global__ void run_each_index(int64_t count, Work work) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; index < count; index += step) work(index);
}

class Gpu : private Device {
 public:
  explicit Gpu(const Call& call) : Device(call) {}

  using Device::faults;
  using Device::stream;

  template <class T>
  T* scratch(int64_t count) {
    return buffer<T>({count});
  }

  template <class T>
  const T* copy_of(Span<T> list) {
    return upload(list).data;
  }

  // Calls `work` on the device, with every index below `count`.
  template <class Work>
  void for_each(int64_t count, const Work& work) {
    constexpr int kThreads = 256;
    if (count <= 0) return;
    const auto blocks = static_cast<unsigned>(std::min<int64_t>((count - 1) / kThreads + 1, 1 << 20));
    start(run_each_index<Work>, blocks, kThreads, 0, stream(), count, work);
  }
};

template <class T>
struct Filling {
  T* data;
  T value;

  OPGEN_DEVICE void operator()(int64_t index) const { data[index] = value; }
};

template <class T, class Value>
Input<T> input_or_default(const char* name, const Call& call, int index, Value value) {
  if (call.inputs[index].present) return {name, call.inputs[index]};
  const Shape shape = call.shape_of_omitted(index);
  int64_t size = 1;
  for (const int64_t each : shape) size = Exact{size} * each;
  Gpu gpu(call);
  T* const data = gpu.scratch<T>(size);
  gpu.for_each(size, Filling<T>{data, static_cast<T>(value)});
  return {name, {true, data, shape}};
}

// A copy on the device, for this call.
template <class T>
Input<T> tensor_attribute(const char* name, const Call& call, const Tensor& tensor) {
  const Input<T> own(name, tensor);
  return {name, {true, const_cast<T*>(Gpu(call).copy_of(Span<T>(own.data(), own.size()))), tensor.shape}};
}

// A launch that the body wrote by hand has no one else to check it.
template <Kernel Body>
void with_launches_checked(const Call& call) {
  Body(call);
  check(cudaGetLastError());
}

}  // namespace opgen::cuda
