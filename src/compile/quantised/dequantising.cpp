#include "compile/quantised/dequantising.h"

#include <algorithm>

#include "graph/prim.h"

namespace steppe::compile {
namespace {

using Formula = graph::QuantisedDot::Formula;

// What a walk from the weights towards their codes has passed already.
enum class Past : std::uint8_t { Nothing, Scales, Zeros };

std::optional<FactorTable> factor_table_of(MatrixWalk walk) {
  FactorTable table;
  for (;;) {
    const graph::Op op = walk.tensor()->op;
    if (op == graph::Op::Cast) {
      table.casts.push_back(walk.tensor());
      walk = walk.into_operand(0);
      continue;
    }
    if (op != graph::Op::Gather || table.looked_up_side >= 0) break;
    const auto indices = walk.into_indices().strided();
    const int side = indices && indices->sides[0].length > 1 ? 0 : 1;
    if (!indices || indices->sides[1 - side].length > 1 ||
        indices->sides[side].length != walk.length(side))
      break;
    std::optional<MatrixWalk> rows = walk.into_table(side);
    if (!rows) break;
    table.lookup = walk.value();
    table.indices = *indices;
    table.looked_up_side = side;
    walk = std::move(*rows);
  }
  const auto matrix = walk.strided();
  if (!matrix) return std::nullopt;
  if (const int side = table.looked_up_side;
      side >= 0 && matrix->sides[side].length != walk.length(side))
    return std::nullopt;
  table.matrix = *matrix;
  return table;
}

bool holds_bytes(const FactorTable& table) {
  const DType dtype = table.matrix.source.tensor.dtype();
  return is_byte(dtype) && std::ranges::all_of(table.casts, [&](const Tensor& cast) {
           return keeps_bytes(cast, dtype);
         });
}

bool has_groups_along(const FactorTable& table, int side) {
  return table.looked_up_side == side || table.matrix.sides[side].run > 1;
}

// Whether the scales and zero points can share one grouping along this side. Each must have those
// groups or be constant along it, and have no groups along the other side.
bool can_group_along(const Dequantising& found, int side) {
  const FactorTable* grouped = nullptr;
  for (const auto* each : {&found.scales, &found.zeros}) {
    if (!*each) continue;
    const FactorTable& table = **each;
    const StridedMatrix::Side& own = table.matrix.sides[side];
    if (has_groups_along(table, 1 - side)) return false;
    if (!has_groups_along(table, side)) {
      if (own.length > 1) return false;
      continue;
    }
    if (grouped != nullptr &&
        (grouped->looked_up_side != table.looked_up_side || grouped->indices != table.indices ||
         grouped->matrix.sides[side].length != own.length ||
         grouped->matrix.sides[side].run != own.run ||
         (table.lookup.tensor && table.lookup.tensor->attributes.wrap_negative !=
                                     grouped->lookup.tensor->attributes.wrap_negative)))
      return false;
    grouped = &table;
  }
  return true;
}

std::optional<Dequantising> follow(const MatrixWalk& walk, Past past, int depth);

// The weights pass through a value of this dtype, after they have been scaled.
std::optional<Dequantising> rounded(std::optional<Dequantising> found, DType dtype) {
  if (!found || !is_half(dtype) || dtype == found->code_dtype()) return found;
  DType& rounded_to = found->codes.format.rounded_to;
  if (found->outer || (is_half(rounded_to) && rounded_to != dtype)) return std::nullopt;
  rounded_to = dtype;
  return found;
}

std::optional<Dequantising> follow_cast(const MatrixWalk& walk, Past past, int depth) {
  const DType dtype = walk.tensor().dtype();
  auto found = follow(walk.into_operand(0), past, depth);
  if (!found) return found;
  // Unsigned bytes may hold nibbles that stand for negative codes.
  const DType codes = found->codes.format.bias > 0 ? DType::Int8 : found->code_dtype();
  if (is_byte(codes) && !found->is_scaled() && keeps_bytes(walk.tensor(), codes)) return found;
  const bool can_round = is_half(dtype) && past == Past::Nothing;
  return dtype == DType::Float32 || can_round ? rounded(std::move(found), dtype) : std::nullopt;
}

// As in a chain, a 16-bit difference that is only scaled is not rounded.
std::optional<Dequantising> follow_factor(const MatrixWalk& walk, Past past, int operand,
                                          int depth) {
  const Tensor& node = walk.tensor();
  const bool is_zero = node->op == graph::Op::Sub;
  auto found = follow(walk.into_operand(operand), is_zero ? Past::Zeros : Past::Scales, depth);
  if (!found || !is_byte(found->code_dtype())) return std::nullopt;
  std::optional<FactorTable>& table = is_zero ? found->zeros : found->scales;
  table = factor_table_of(walk.into_operand(1 - operand));
  if (!table) return std::nullopt;
  const DType dtype = node.dtype();
  const bool cannot_wrap =
      is_zero && !is_unsigned(dtype) && size_of(dtype) > 1 && holds_bytes(*table);
  if (dtype != DType::Float32 && !is_half(dtype) && !cannot_wrap) return std::nullopt;
  found->codes.format.formula = node->op == graph::Op::Div ? Formula::Divides : Formula::Multiplies;
  return past == Past::Nothing ? rounded(std::move(found), dtype) : found;
}

// Scaled codes plus a minimum. As in a chain, a 16-bit product on the way is not rounded.
std::optional<Dequantising> follow_minimum(const MatrixWalk& walk, int operand, int depth) {
  const MatrixWalk scaled = walk.into_operand(operand);
  const DType dtype = walk.tensor().dtype();
  if (scaled.tensor()->op != graph::Op::Mul || (dtype != DType::Float32 && !is_half(dtype)))
    return std::nullopt;
  for (const int codes : {0, 1}) {
    auto found = follow_factor(scaled, Past::Scales, codes, depth);
    if (!found || found->zeros) continue;
    found->zeros = factor_table_of(walk.into_operand(1 - operand));
    found->codes.format.formula = Formula::AddsLast;
    if (found->zeros) return rounded(std::move(found), dtype);
  }
  return std::nullopt;
}

std::optional<Dequantising> follow_outer_factor(const MatrixWalk& walk, int depth) {
  const auto factors = walk.into_operand(1).strided();
  if (!factors || walk.tensor().dtype() != DType::Float32) return std::nullopt;
  const int side = factors->sides[0].length > 1 ? 0 : 1;
  if (factors->sides[1 - side].length > 1 || factors->sides[side].run > 1) return std::nullopt;
  auto found = follow(walk.into_operand(0), Past::Nothing, depth);
  if (!found || !found->scales || found->outer) return std::nullopt;
  found->outer = {walk.tensor()->op, *factors};
  return found;
}

std::optional<Dequantising> follow(const MatrixWalk& walk, Past past, int depth) {
  constexpr int kDeepest = 12;
  const Tensor& node = walk.tensor();
  if (++depth > kDeepest) return std::nullopt;
  if (const auto codes = integer_codes_of(walk)) return Dequantising{*codes};
  switch (node->op) {
    case graph::Op::Parameter: {
      const bool is_stored = node.dtype() == DType::Float32 || is_half(node.dtype());
      const auto codes = is_stored ? plain_codes_of(walk) : std::nullopt;
      return codes ? std::optional(Dequantising{*codes}) : std::nullopt;
    }
    case graph::Op::Cast: return follow_cast(walk, past, depth);
    case graph::Op::Add: {
      if (past > Past::Nothing) return std::nullopt;
      auto found = follow_minimum(walk, 0, depth);
      return found ? found : follow_minimum(walk, 1, depth);
    }
    case graph::Op::Sub:
      return past < Past::Zeros ? follow_factor(walk, past, 0, depth) : std::nullopt;
    case graph::Op::Mul:
    case graph::Op::Div: {
      if (past > Past::Nothing) return std::nullopt;
      auto found = follow_factor(walk, past, 0, depth);
      if (!found && node->op == graph::Op::Mul) found = follow_factor(walk, past, 1, depth);
      return found ? found : follow_outer_factor(walk, depth);
    }
    default: return std::nullopt;
  }
}

Nested groups_of(const FactorTable& table, int side, std::int64_t length) {
  const StridedMatrix::Side& groups = table.matrix.sides[side];
  if (table.looked_up_side < 0) {
    const Tensor positions = prim::iota(DType::Int64, length);
    const Tensor run = prim::full_like(positions, static_cast<double>(groups.run));
    return {prim::apply(graph::Op::FloorDiv, {positions, run}), table.matrix.source.nest};
  }
  Nest& nest = *table.lookup.nest;
  const Tensor indices = nest.bring_in({table.indices.view(), table.indices.source.nest});
  graph::Attributes check = table.lookup.tensor->attributes;
  check.batch = 0;
  check.step = {1};
  check.count = groups.length;
  return {graph::record(graph::Op::CheckIndex, {prim::reshape(indices, {length})}, check), &nest};
}

}  // namespace

bool keeps_bytes(const Tensor& cast, DType byte) {
  const DType dtype = cast.dtype();
  return dtype == byte || (size_of(dtype) > 1 && (byte == DType::UInt8 || !is_unsigned(dtype)));
}

std::optional<Dequantising> dequantising_of(const MatrixWalk& weights) {
  auto found = follow(weights, Past::Nothing, 0);
  for (const std::uint8_t side : {0, 1}) {
    if (!found || !can_group_along(*found, side)) continue;
    found->codes.format.grouped_axis = side;
    return found;
  }
  return std::nullopt;
}

graph::QuantisedDot Dequantising::operands_in(Nest& nest) const {
  graph::QuantisedDot dot{codes.format,
                          nest.bring_in({codes.matrix.view(), codes.matrix.source.nest})};
  const int side = codes.format.grouped_axis;
  Shape shape = dot.codes.shape();
  if (is_packed())
    shape[codes.format.packed_axis] += shape[codes.format.packed_axis] - int{codes.format.is_odd};
  const std::int64_t length = std::exchange(shape[side], 1);
  for (const auto* table : {&scales, &zeros}) {
    if (!*table || !has_groups_along(**table, side)) continue;
    shape[side] = (*table)->matrix.sides[side].length;
    if (!dot.groups) dot.groups = nest.bring_in(groups_of(**table, side, length));
  }
  const auto entries_of = [&](const FactorTable& table, bool as_bytes) {
    Tensor entries = table.matrix.view();
    for (auto cast = table.casts.rbegin(); !as_bytes && cast != table.casts.rend(); ++cast)
      entries = graph::record_like(*cast, {entries});
    if (!as_bytes) entries = prim::cast(entries, DType::Float32);
    return prim::broadcast(nest.bring_in({entries, table.matrix.source.nest}), shape);
  };
  if (zeros)
    dot.zeros =
        entries_of(*zeros, codes.format.formula != Formula::AddsLast && holds_bytes(*zeros));
  if (is_scaled())
    dot.scales = scales ? entries_of(*scales, false) : prim::full({DType::Float32, shape}, 1);
  return dot;
}

}  // namespace steppe::compile
