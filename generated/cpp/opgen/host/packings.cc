#include "opgen/packings.h"

#include <map>
#include <mutex>
#include <new>
#include <tuple>

namespace opgen {

struct Packings::Store {
  static constexpr std::align_val_t kAlignment{64};

  struct Copy {
    std::once_flag once;
    void* data = nullptr;

    ~Copy() { operator delete(data, kAlignment); }
  };

  std::mutex mutex;
  std::map<std::tuple<const void*, int64_t, int64_t, int64_t, int64_t>, Copy> copies;
};

Packings::Packings() : store_(new Store) {}

Packings::~Packings() { delete store_; }

const void* Packings::find(const Key& key, size_t bytes, Pack pack) {
  std::unique_lock lock(store_->mutex);
  Store::Copy& copy = store_->copies[{key.data, key.stride, key.depth_stride, key.columns, key.depth}];
  if (!copy.data) copy.data = operator new(bytes, Store::kAlignment);
  lock.unlock();
  std::call_once(copy.once, pack, copy.data, key);
  return copy.data;
}

}  // namespace opgen
