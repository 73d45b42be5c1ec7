// Packed copies of the parts of one input that is a constant of the model. Each is made once, and lasts as the node
// does.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opgen {

class Packings {
 public:
  struct Key {
    const void* data;
    int64_t stride, depth_stride, columns, depth;
  };
  using Pack = void (*)(void* to, const Key& key);

  Packings();
  ~Packings();
  Packings(const Packings&) = delete;
  Packings& operator=(const Packings&) = delete;

  // Any number of threads may call it at once.
  const void* find(const Key& key, size_t bytes, Pack pack);

 private:
  struct Store;
  Store* store_;
};

}  // namespace opgen
