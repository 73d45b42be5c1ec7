#include "opgen/host/errors.h"

#include <exception>
#include <new>
#include <stdexcept>

#include "opgen/formula.h"
#include "opgen/message.h"

namespace opgen {

namespace {

// Hosts hand messages on as C strings, and Python decodes them strictly.
std::string printable(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size();) {
    const auto byte = [&](size_t k) { return i + k < text.size() ? static_cast<unsigned char>(text[i + k]) : 0u; };
    const unsigned lead = byte(0), second = byte(1);
    const size_t length = lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    bool is_valid = lead != 0 && (lead < 0x80 || (lead >= 0xc2 && lead <= 0xf4));
    for (size_t k = 1; k < length; ++k) is_valid &= (byte(k) & 0xc0) == 0x80;
    is_valid &= !(lead == 0xe0 && second < 0xa0) && !(lead == 0xed && second >= 0xa0);
    is_valid &= !(lead == 0xf0 && second < 0x90) && !(lead == 0xf4 && second >= 0x90);
    constexpr char kDigits[] = "0123456789abcdef";
    result +=
        is_valid ? std::string(text.substr(i, length)) : std::string{'\\', 'x', kDigits[lead >> 4], kDigits[lead & 15]};
    i += is_valid ? length : 1;
  }
  return result;
}

}  // namespace

void fail_with(std::string_view message) { throw std::invalid_argument(printable(message)); }

void fail_item(const char* list, int64_t position, int64_t length) {
  fail("attribute '", list, "' must have an item ", position, ", but has length ", length);
}

std::string current_error(const char* subject) {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return joined(subject, ": out of memory");
  } catch (const std::exception& error) {
    return printable(joined(subject, ": ", error.what()));
  } catch (...) {
    return joined(subject, ": the kernel threw something that is not a std::exception");
  }
}

}  // namespace opgen
