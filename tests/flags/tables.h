// Every way of having code run when a library loads or a process ends. The compiler vectorises each.
#include <cstdint>
#include <cstdio>
#include <iostream>
#include <vector>

#if defined(__AVX512F__)
constexpr int kSet = 2;
#elif defined(__AVX2__)
constexpr int kSet = 1;
#else
constexpr int kSet = 0;
#endif

std::vector<int64_t> powers(volatile int count, int exponent) {
  std::vector<int64_t> table(count, 1);
  for (int round = 0; round < exponent; ++round) {
    for (size_t i = 0; i < table.size(); ++i) table[i] *= static_cast<int64_t>(i);
  }
  return table;
}

void announce(const char* event) { std::fprintf(stderr, "%s %d\n", event, kSet * static_cast<int>(powers(99, 2)[1])); }

struct Announced {
  Announced() : last(powers(100, 2).back()) { announce("constructed"); }
  ~Announced() { announce("destroyed"); }
  int64_t last;
};

const std::vector<int64_t> kSquares = powers(1000, 2);
extern const Announced kEarly;
const int64_t kLate = kEarly.last + 1;
__attribute__((init_priority(200))) const Announced kEarly;

template <class T>
struct Cubes {
  static inline const std::vector<T> table = powers(1000, 3);
};

__attribute__((constructor)) void starting() { announce("started"); }
__attribute__((destructor)) void ending() { announce("ended"); }

// An old CPU takes LZCNT for another instruction, and gives a wrong value where it would otherwise stop.
int64_t bit_length(uint64_t value) { return 64 - __builtin_clzll(value); }
