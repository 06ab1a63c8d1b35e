// The checksum of steppe's files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace steppe::exporting {

// The CRC-32 of zlib and PNG. `earlier` is the CRC of the bytes before these.
std::uint32_t crc32(std::span<const std::byte> bytes, std::uint32_t earlier = 0);

}  // namespace steppe::exporting
