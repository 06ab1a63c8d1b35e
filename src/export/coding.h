// The integers, texts and shapes of which a file's description is made.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/message.h"
#include "steppe/export.h"

namespace steppe::exporting {

// Limits on what a file may hold. The first two keep all that the engine computes from shapes
// within 64 bits.
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 40;
inline constexpr std::int64_t kMaxItems = std::int64_t{1} << 20;
inline constexpr std::size_t kMaxNameBytes = 1024;

// Throws FormatError with a message made of the parts.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw FormatError(graph::message(parts...));
}

// Whether it is UTF-8 of at most kMaxNameBytes, with no control character.
bool is_name(std::string_view text);
// Throws FormatError if it has over kMaxElements, where an empty axis counts as 1.
void check_elements(const Shape& shape);

class Encoder {
 public:
  void integer(std::int64_t value);
  void count(std::size_t value) { integer(static_cast<std::int64_t>(value)); }
  template <class T>
  void integers(const std::vector<T>& values) {
    count(values.size());
    for (const T value : values) integer(static_cast<std::int64_t>(value));
  }
  void text(std::string_view value);
  // Writes a name in full the first time, and as its number from then on.
  void name(std::string_view value);
  void dtype(DType value) { name(name_of(value)); }
  void spec(const TensorSpec& value);

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
  std::unordered_map<std::string, std::size_t> names_;
};

// Trusts nothing: whatever is out of range throws FormatError, which names `what`.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  std::int64_t integer(std::string_view what, std::int64_t lowest, std::int64_t highest);
  bool flag(std::string_view what) { return integer(what, 0, 1) != 0; }
  // The position of one of `size` items.
  std::size_t position(std::string_view what, std::size_t size);
  // The number of items that follow. Each takes at least a byte, so the bytes that are left bound
  // it.
  std::size_t count(std::string_view what, std::int64_t most = kMaxItems);
  // A list of up to kMaxRank integers.
  Shape integers(std::string_view what, std::int64_t lowest, std::int64_t highest);
  std::string text();
  const std::string& name();
  DType dtype();
  Shape shape();
  TensorSpec spec();

  void expect_end() const;

 private:
  std::string_view rest_;
  std::deque<std::string> names_;
};

}  // namespace steppe::exporting
