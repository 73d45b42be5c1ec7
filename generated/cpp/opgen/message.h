// Error messages, joined from parts of any printable type.
#pragma once

#include <sstream>
#include <string>
#include <vector>

#include "opgen/call.h"

namespace opgen {

template <class T>
void print(std::ostream& out, const T& part) {
  if constexpr (std::is_same_v<T, int8_t> || std::is_same_v<T, uint8_t>) {
    out << static_cast<int>(part);
  } else {
    out << part;
  }
}

template <class T>
void print(std::ostream& out, const Span<T>& items) {
  out << '[';
  for (int64_t i = 0; i < items.size(); ++i) out << (i ? ", " : "") << items[i];
  out << ']';
}

template <class T>
void print(std::ostream& out, const std::vector<T>& items) {
  print(out, Span<T>(items.data(), static_cast<int64_t>(items.size())));
}

template <class... Parts>
std::string joined(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (print(out, parts), ...);
  return out.str();
}

template <class... Parts>
[[noreturn]] __attribute__((noinline, cold)) void fail(const Parts&... parts) {
  fail_with(joined(parts...));
}

}  // namespace opgen
