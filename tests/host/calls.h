// The calls that the host reads and the results that it writes. wire.py is the other end.
#pragma once

#include <cstdint>
#include <istream>
#include <ostream>
#include <string>
#include <vector>

constexpr int64_t kString = 8;

struct Tensor {
  // As ONNX numbers them. 0 is an absent tensor.
  int64_t dtype = 0;
  std::vector<int64_t> shape;
  // Exactly as long as the data, so that a sanitizer sees the first byte too many.
  std::vector<char> bytes;
  std::vector<std::string> strings;
};

struct Call {
  std::string op, model;
  int64_t signature;
  std::vector<Tensor> attributes, inputs;
  std::vector<int64_t> output_dtypes, output_item_bits;
};

inline void read(std::istream& in, int64_t& number) { in.read(reinterpret_cast<char*>(&number), sizeof number); }
inline void read(std::istream& in, Tensor& tensor);

template <class List>
void read(std::istream& in, List& list) {
  int64_t length = 0;
  read(in, length);
  list.resize(length);
  if constexpr (sizeof list[0] == 1) {
    in.read(list.data(), length);
  } else {
    for (auto& item : list) read(in, item);
  }
}

template <class... Fields>
void read_all(std::istream& in, Fields&... fields) {
  (read(in, fields), ...);
}

inline void read(std::istream& in, Tensor& tensor) {
  read_all(in, tensor.dtype, tensor.shape, tensor.bytes, tensor.strings);
}

inline void write(std::ostream& out, int64_t number) { out.write(reinterpret_cast<char*>(&number), sizeof number); }
inline void write(std::ostream& out, const Tensor& tensor);

template <class List>
void write(std::ostream& out, const List& list) {
  write(out, static_cast<int64_t>(list.size()));
  if constexpr (sizeof list[0] == 1) {
    out.write(list.data(), list.size());
  } else {
    for (const auto& item : list) write(out, item);
  }
}

inline void write(std::ostream& out, const Tensor& tensor) {
  write(out, tensor.dtype);
  write(out, tensor.shape);
  write(out, tensor.bytes);
  write(out, tensor.strings);
}
