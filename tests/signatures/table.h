#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

int64_t tables_made();
int64_t tables_alive();

class Table {
 public:
  Table(const std::string_view* begin, const std::string_view* end);
  Table(const Table&) = delete;
  ~Table();

  int64_t length(int64_t id, int64_t missing) const;

 private:
  std::vector<std::string_view> words_;
};
