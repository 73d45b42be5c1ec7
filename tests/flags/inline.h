#include <cstdint>
#include <functional>
#include <vector>

struct Key {};

template <>
struct std::hash<Key> {
  size_t operator()(Key) const { return 0; }
};

__attribute__((noinline)) inline std::vector<int64_t> multiples(int64_t count, int64_t factor) {
  std::vector<int64_t> table(count);
  for (int64_t i = 0; i < count; ++i) table[i] = i * factor;
  return table;
}

inline const std::vector<int64_t> kMultiples = multiples(1000, 3);
