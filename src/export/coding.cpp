#include "export/coding.h"

#include <algorithm>
#include <bit>

namespace steppe::exporting {
namespace {

// An integer takes 7 bits a byte, from the lowest. This bit says that more follow.
constexpr std::uint64_t kContinued = 128;

bool is_utf8(std::string_view text) {
  constexpr std::uint32_t kLeastOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  for (std::size_t at = 0; at < text.size();) {
    const auto lead = static_cast<std::uint8_t>(text[at++]);
    const int length = std::countl_one(lead);
    if (length == 0) continue;
    if (length == 1 || length > 4 || text.size() - at < length - 1) return false;
    std::uint32_t code = lead & (0x7F >> length);
    for (int i = 1; i < length; ++i) {
      const auto next = static_cast<std::uint8_t>(text[at++]);
      if (next >> 6 != 2) return false;
      code = code << 6 | (next & 0x3F);
    }
    const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
    if (code < kLeastOfLength[length] || code > 0x10FFFF || is_surrogate) return false;
  }
  return true;
}

}  // namespace

bool is_name(std::string_view text) {
  const auto is_control = [](unsigned char byte) { return byte < 0x20 || byte == 0x7F; };
  return text.size() <= kMaxNameBytes && is_utf8(text) && std::ranges::none_of(text, is_control);
}

void check_elements(const Shape& shape) {
  double count = 1;
  for (const std::int64_t length : shape)
    count *= static_cast<double>(std::max<std::int64_t>(length, 1));
  if (count > kMaxElements) refuse("a value of shape ", shape, " has over 2^40 elements");
}

void Encoder::integer(std::int64_t value) {
  std::uint64_t rest =
      static_cast<std::uint64_t>(value) << 1 ^ static_cast<std::uint64_t>(value >> 63);
  for (; rest >= kContinued; rest /= kContinued) bytes_ += static_cast<char>(rest | kContinued);
  bytes_ += static_cast<char>(rest);
}

void Encoder::text(std::string_view value) {
  count(value.size());
  bytes_ += value;
}

void Encoder::name(std::string_view value) {
  const auto [found, is_new] = names_.try_emplace(std::string(value), names_.size() + 1);
  count(is_new ? 0 : found->second);
  if (is_new) text(value);
}

void Encoder::spec(const TensorSpec& value) {
  dtype(value.dtype);
  integers(value.shape);
}

std::int64_t Decoder::integer(std::string_view what, std::int64_t lowest, std::int64_t highest) {
  std::uint64_t bits = 0;
  std::uint64_t byte = kContinued;
  for (int shift = 0; byte >= kContinued; shift += 7) {
    if (rest_.empty()) refuse("the description ends before ", what);
    byte = static_cast<std::uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    if (shift == 63 && byte > 1) refuse(what, " has over 64 bits");
    bits |= byte % kContinued << shift;
  }
  const auto value = static_cast<std::int64_t>(bits >> 1 ^ (bits % 2 == 0 ? 0 : ~std::uint64_t{0}));
  if (value < lowest || value > highest) {
    refuse(what, " is ", value, ", but must be from ", lowest, " to ", highest);
  }
  return value;
}

std::size_t Decoder::position(std::string_view what, std::size_t size) {
  return integer(what, 0, static_cast<std::int64_t>(size) - 1);
}

std::size_t Decoder::count(std::string_view what, std::int64_t most) {
  const std::size_t value = integer(what, 0, most);
  if (value > rest_.size()) refuse(what, " is ", value, ", but the description ends before that");
  return value;
}

Shape Decoder::integers(std::string_view what, std::int64_t lowest, std::int64_t highest) {
  Shape values(count("a number of axes", kMaxRank));
  for (std::int64_t& value : values) value = integer(what, lowest, highest);
  return values;
}

std::string Decoder::text() {
  const std::size_t size = count("the length of a text", kMaxElements);
  std::string value(rest_.substr(0, size));
  rest_.remove_prefix(size);
  if (!is_utf8(value)) refuse("a text is not UTF-8");
  return value;
}

const std::string& Decoder::name() {
  const std::size_t number = position("the number of a name", names_.size() + 1);
  if (number > 0) return names_[number - 1];
  if (names_.size() == kMaxItems) refuse("there are over ", kMaxItems, " names");
  if (!is_name(names_.emplace_back(text()))) {
    refuse("a name has a control character, or over ", kMaxNameBytes, " bytes");
  }
  return names_.back();
}

DType Decoder::dtype() {
  const std::string& text = name();
  try {
    return dtype_named(text);
  } catch (const DTypeError&) {
    refuse("there is no dtype \"", text, "\"");
  }
}

Shape Decoder::shape() {
  Shape lengths = integers("the length of an axis", 0, kMaxElements);
  check_elements(lengths);
  return lengths;
}

TensorSpec Decoder::spec() { return {dtype(), shape()}; }

void Decoder::expect_end() const {
  if (!rest_.empty()) refuse("the description has ", rest_.size(), " bytes too many");
}

}  // namespace steppe::exporting
