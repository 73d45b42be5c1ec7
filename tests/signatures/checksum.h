#pragma once

#include <cstdint>

#include "zlib.h"

// Not inline, which only a private header can afford.
int64_t checksum(const uint8_t* bytes, int64_t count) { return count ? crc32(0, bytes, static_cast<uInt>(count)) : 0; }
