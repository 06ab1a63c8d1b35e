#include "export/checksum.h"

#include <array>

namespace steppe::exporting {
namespace {

constexpr std::size_t kStride = 16;

// Entry [k][b] is the remainder of byte b followed by k zero bytes.
constexpr auto kRemainders = [] {
  constexpr std::uint32_t kPolynomial = 0xEDB88320;
  std::array<std::array<std::uint32_t, 256>, kStride> table{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t rest = byte;
    for (auto& row : table) {
      for (int bit = 0; bit < 8; ++bit) rest = (rest >> 1) ^ (rest % 2 * kPolynomial);
      row[byte] = rest;
    }
  }
  return table;
}();

}  // namespace

std::uint32_t crc32(std::span<const std::byte> bytes, std::uint32_t earlier) {
  std::uint32_t crc = ~earlier;
  for (; bytes.size() >= kStride; bytes = bytes.subspan(kStride)) {
    std::uint32_t next = 0;
#pragma GCC unroll 16
    for (std::size_t i = 0; i < kStride; ++i) {
      const std::uint32_t carried = i < 4 ? crc >> (8 * i) : 0;
      next ^=
          kRemainders[kStride - 1 - i][(std::to_integer<std::uint32_t>(bytes[i]) ^ carried) % 256];
    }
    crc = next;
  }
  for (const std::byte byte : bytes) {
    crc = (crc >> 8) ^ kRemainders[0][(std::to_integer<std::uint32_t>(byte) ^ crc) % 256];
  }
  return ~crc;
}

}  // namespace steppe::exporting
