#include "export/op_codes.h"

#include <algorithm>

namespace steppe::exporting {
namespace {

using graph::Op;

template <class Key>
const OpCode* find_by(Key OpCode::*member, Key key) {
  const std::span<const OpCode> codes = op_codes();
  const auto found = std::ranges::find(codes, key, member);
  return found == codes.end() ? nullptr : &*found;
}

}  // namespace

std::span<const OpCode> op_codes() {
  static const std::vector<OpCode> codes = [] {
    std::vector<OpCode> found;
    for (int number = 0; number < graph::kOpCount; ++number) {
      const auto op = static_cast<Op>(number);
      const graph::Primitive& rules = graph::primitive(op);
      if (rules.coding.version > 0) found.push_back({rules.coding, rules.name, op});
    }
    // A gradient's While also has the fields of a Scan.
    found.push_back({{3, graph::kAnyNumber, graph::field::kLoop | graph::field::kSequences, 1},
                     kStackingWhile,
                     Op::While});
    return found;
  }();
  return codes;
}

std::uint32_t format_version() {
  return std::ranges::max(op_codes(), {}, &OpCode::version).version;
}

const OpCode* find_code(Op op) { return find_by(&OpCode::op, op); }
const OpCode* find_code(std::string_view name) { return find_by(&OpCode::name, name); }

}  // namespace steppe::exporting
