#include "table.h"

#include <atomic>
#include <chrono>
#include <thread>

static std::atomic<int64_t> made{0}, alive{0};

int64_t tables_made() { return made; }
int64_t tables_alive() { return alive; }

Table::Table(const std::string_view* begin, const std::string_view* end) : words_(begin, end) {
  ++made, ++alive;
  // Long enough for other threads to arrive.
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
}

Table::~Table() { --alive; }

int64_t Table::length(int64_t id, int64_t missing) const {
  return id >= 0 && id < static_cast<int64_t>(words_.size()) ? static_cast<int64_t>(words_[id].size()) : missing;
}
