// Shifts, masks and sign fixes have many spellings. So the ops are not matched, but tried on all
// 256 values of a byte.
#include "compile/quantised/integer_codes.h"

#include <algorithm>
#include <numeric>

#include "compile/rules.h"
#include "graph/interpreter.h"
#include "graph/prim.h"

namespace steppe::compile {
namespace {

constexpr int kByteValues = 256;
constexpr int kNotPacked = graph::QuantisedDot::kNotPacked;

// The element-wise function of one byte that gives the even, or the odd, elements of a matrix.
class ByteFunction {
 public:
  ByteFunction(const MatrixWalk& walk, int part) : part_(part) {
    const Tensor result = follow(walk, kNotPacked);
    if (!result || !byte_) return;
    const graph::Array all = graph::Array::uninitialised(byte_.spec());
    std::iota(all.as<std::uint8_t>(), all.as<std::uint8_t>() + kByteValues, 0);
    values_ = graph::interpret({{byte_}, {prim::cast(result, DType::Float64)}}, {all})[0];
  }

  bool exists() const { return values_.storage != nullptr; }
  const StridedMatrix& bytes() const { return bytes_; }
  int packed_side() const { return packed_side_; }

  template <class Fn>
  bool is(Fn fn) const {
    for (int byte = 0; byte < kByteValues; ++byte) {
      if (values_.as<double>()[byte] != fn(byte)) return false;
    }
    return true;
  }

 private:
  Tensor follow(const MatrixWalk& walk, int packed_side) {
    const Tensor& node = walk.tensor();
    if (--visits_left_ < 0) return {};
    if (graph::known_fill(node)) return refill(node, {kByteValues});
    if (graph::is_elementwise(node->op)) {
      Tensors inputs;
      for (std::size_t i = 0; i < node->inputs.size(); ++i) {
        if (!inputs.emplace_back(follow(walk.into_operand(i), packed_side))) return {};
      }
      return graph::record_like(node, std::move(inputs));
    }
    if (node->op == graph::Op::Concat) {
      const auto part = walk.into_alternate(part_);
      if (part && packed_side == kNotPacked) return follow(part->first, part->second);
    }
    const auto bytes = is_byte(node.dtype()) ? walk.strided() : std::nullopt;
    if (!bytes) return {};
    if (byte_) return *bytes == bytes_ && packed_side == packed_side_ ? byte_ : Tensor();
    bytes_ = *bytes;
    packed_side_ = packed_side;
    return byte_ = graph::parameter({node.dtype(), {kByteValues}});
  }

  int part_, packed_side_ = kNotPacked, visits_left_ = 64;
  StridedMatrix bytes_;
  Tensor byte_;
  graph::Array values_;
};

bool has_each_code(const StridedMatrix& codes, const MatrixWalk& walk, int packed_side) {
  return std::ranges::all_of(std::array{0, 1}, [&](int side) {
    const std::int64_t run = side == packed_side ? 2 : 1;
    const StridedMatrix::Side& own = codes.sides[side];
    return own.length == (walk.length(side) + run - 1) / run && (own.run == run || own.length == 1);
  });
}

std::optional<StoredCodes> unpacked_codes_of(const MatrixWalk& walk) {
  const ByteFunction even(walk, 0);
  const int side = even.packed_side();
  if (!even.exists() || !has_each_code(even.bytes(), walk, side)) return std::nullopt;
  if (side == kNotPacked) {
    const int top = even.bytes().source.tensor.dtype() == DType::Int8 ? 128 : 0;
    if (even.is([&](int byte) { return (byte ^ top) - top; })) return StoredCodes{even.bytes()};
    return std::nullopt;
  }
  const ByteFunction odd(walk, 1);
  if (!odd.exists() || odd.bytes() != even.bytes() || odd.packed_side() != side)
    return std::nullopt;
  // Unsigned, in two's complement, and with an offset.
  using Reading = std::pair<std::uint8_t, std::uint8_t>;
  for (const Reading& reading : {Reading{0, 0}, Reading{8, 8}, Reading{0, 8}}) {
    const auto nibble = [&](bool high) {
      return [=](int byte) {
        return ((high ? byte >> 4 : byte & 15) ^ reading.first) - reading.second;
      };
    };
    for (const bool high_first : {false, true}) {
      if (!even.is(nibble(high_first)) || !odd.is(nibble(!high_first))) continue;
      return StoredCodes{even.bytes(),
                         {.packed_axis = static_cast<std::int8_t>(side),
                          .is_odd = walk.length(side) % 2 == 1,
                          .high_nibble_first = high_first,
                          .flip = reading.first,
                          .bias = reading.second}};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<StoredCodes> plain_codes_of(const MatrixWalk& walk) {
  const auto matrix = walk.strided();
  if (!matrix || !has_each_code(*matrix, walk, kNotPacked)) return std::nullopt;
  return StoredCodes{*matrix};
}

std::optional<StoredCodes> integer_codes_of(const MatrixWalk& walk) {
  if (auto codes = unpacked_codes_of(walk)) return codes;
  return is_byte(walk.tensor().dtype()) ? plain_codes_of(walk) : std::nullopt;
}

}  // namespace steppe::compile
