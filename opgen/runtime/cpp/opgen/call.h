// What a kernel is given. Nothing here knows whether ONNX Runtime or torch is calling.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "opgen/dtypes.h"

namespace opgen {

// Fails the call. The host adds the op's name.
[[noreturn]] void fail_with(std::string_view message);

// A read-only sequence that lives elsewhere.
template <class T>
class Span {
 public:
  constexpr Span() = default;
  constexpr Span(const T* data, int64_t size) : data_(data), size_(size) {}
  template <size_t N>
  constexpr Span(const T (&items)[N]) : data_(items), size_(N) {}

  OPGEN_INLINE constexpr const T* data() const { return data_; }
  OPGEN_INLINE constexpr int64_t size() const { return size_; }
  OPGEN_INLINE constexpr bool empty() const { return size_ == 0; }
  OPGEN_INLINE constexpr const T* begin() const { return data_; }
  OPGEN_INLINE constexpr const T* end() const { return data_ + size_; }
  OPGEN_INLINE constexpr const T& front() const { return (*this)[0]; }
  OPGEN_INLINE constexpr const T& back() const { return (*this)[size_ - 1]; }
  OPGEN_INLINE constexpr const T& operator[](int64_t position) const {
#ifdef OPGEN_DEBUG
    if (position < 0 || position >= size_) fail_with("an index is outside its list");
#endif
    return data_[position];
  }

 private:
  const T* data_ = nullptr;
  int64_t size_ = 0;
};

using Shape = Span<int64_t>;

// Contiguous and row-major. The elements of a string input are std::string_view, and of a string output std::string.
struct Tensor {
  bool present = false;
  void* data = nullptr;
  Shape shape = {};
  // The part of an input's shape that its `...` stands for.
  Shape batch = {};
};

// Only the member of the attribute's type is set. A bool or a dtype is an integer.
struct Attribute {
  int64_t integer = 0;
  float real = 0;
  std::string_view text = {};
  Span<int64_t> integers = {};
  Span<float> reals = {};
  Tensor tensor = {};
  Span<std::string_view> texts = {};
};

// Memory that lasts as long as the arena does, and costs no allocation while it is small.
class Arena {
 public:
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  OPGEN_INLINE ~Arena() {
    if (blocks_) release();
  }

  // Room for as many elements as the product of `sizes`, uninitialised.
  template <class T, size_t Alignment = alignof(T), class... Sizes>
  OPGEN_INLINE T* take(Sizes... sizes) {
    size_t bytes = sizeof(T);
    if ((false || ... || __builtin_mul_overflow(bytes, static_cast<size_t>(sizes), &bytes))) {
      bytes = (false || ... || (sizes == 0)) ? 0 : SIZE_MAX;
    }
    const size_t start = (used_ + Alignment - 1) & ~(Alignment - 1);
    if (kAlwaysAllocates || bytes > capacity_ - start) return static_cast<T*>(allocate(bytes));
    used_ = start + bytes;
    return reinterpret_cast<T*>(local_ + start);
  }

  // This many bytes may be read past the end of what is taken, so that a short last vector needs no mask.
#ifdef OPGEN_SANITIZE
  static constexpr size_t kSlack = 0;
#else
  static constexpr size_t kSlack = 128;
#endif

 protected:
  OPGEN_INLINE Arena(char* local, size_t capacity) : local_(local), capacity_(capacity) {}

 private:
  // Under the sanitizers, so that an overrun is seen.
  static constexpr bool kAlwaysAllocates = kSlack == 0;

  void* allocate(size_t bytes);
  void release();

  char* local_;
  size_t capacity_, used_ = 0;
  void* blocks_ = nullptr;
};

template <size_t Capacity>
class LocalArena : public Arena {
  static_assert(Capacity % 64 == 0);

 public:
  OPGEN_INLINE LocalArena() : Arena(storage_, Capacity) {}

 private:
  alignas(64) char storage_[Capacity + kSlack];
};

using Task = void (*)(const void* context, int64_t index);

class Packings;

namespace cuda {
class Stream;
}

class Host {
 public:
  virtual void* allocate(int output, Shape shape) = 0;
  // Calls `task` for every index below `count`, on any of the host's threads. `task` does not throw.
  virtual void run(int64_t count, Task task, const void* context) = 0;
  // Null unless the input is the same in every call.
  virtual Packings* packings_of(int) { return nullptr; }
  // Memory on a CUDA kernel's device, for the work that this call puts on the stream.
  virtual void* device_memory(size_t) { return nullptr; }

  // Set while a CUDA kernel is called.
  cuda::Stream* stream = nullptr;

 protected:
  ~Host() = default;
};

class ShapeRule;

// One run of an op, with its shapes checked and its outputs of known size allocated.
struct Call {
  Host& host;
  ShapeRule& rule;
  Arena& arena;
  Span<Tensor> inputs;
  Tensor* outputs;
  const Attribute* attributes;
  const int64_t* sizes;
  int output_count;
  // What the op's `prepare` made for this node.
  const void* state;

  template <class T>
  OPGEN_INLINE const T* input(int index) const {
    return static_cast<const T*>(inputs[index].data);
  }

  template <class T>
  OPGEN_INLINE T* output(int index) const {
    return static_cast<T*>(outputs[index].data);
  }

  OPGEN_INLINE Packings* packings_of(int input) const { return host.packings_of(input); }

  // Like Host::run, but a task may throw: the first exception is thrown again here, once all have stopped.
  void run(int64_t count, Task task, const void* context) const;
  // Allocates an output that has a dynamic size.
  void allocate(int output, Shape shape) const;
  // The shape that an omitted input keeps.
  Shape shape_of_omitted(int input) const;
};

using Kernel = void (*)(const Call&);

struct State {
  const void* object = nullptr;
  void (*release)(const void*) = nullptr;
};

using Prepare = State (*)(const Attribute*);

}  // namespace opgen
