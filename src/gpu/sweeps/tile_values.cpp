#include "gpu/sweeps/tile_values.h"

#include <algorithm>

#include "gpu/kernels/formulas.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::message;
using graph::Op;

Tensors parameters_in(const Tensor& value) {
  Tensors parts = parts_of(value);
  std::erase_if(parts, [](const Tensor& part) { return part->op != Op::Parameter; });
  return parts;
}

}  // namespace

TileValues::TileValues(TileCode& code, const Tensor& given) : c_(code) {
  const auto is_in_memory = [&](const Tensor& parameter) {
    return c_.place_of(parameter).kind == Place::Kind::Memory;
  };
  Tensors terms;
  for (const Sweep::Total& total : c_.sweep.totals) {
    terms.push_back(total.term());
    if (total.is_product()) note_linear(total.term());
  }
  const auto is_known = [&](const Tensor& x) { return x->op == Op::Dot || x.is(given); };
  for (const Tensor& part : graph::sorted_nodes(terms, is_known)) {
    if (part->op == Op::Parameter) stored_.push_back(part);
    if (part->op != Op::Broadcast || std::ranges::none_of(parameters_in(part), is_in_memory))
      continue;
    const Sides sides = c_.sweep.axes.sides_of(part);
    if (sides == kOther) {
      of_columns_.emplace_back(part, c_.s.shared(part.dtype(), 2 * c_.tiling.columns));
    } else if (sides != kBoth) {
      of_rows_.emplace_back(part, "");
    }
  }
}

void TileValues::note_linear(const Tensor& node) {
  if (node->op != Op::Cast && node->op != Op::Select && node->op != Op::Mul) return;
  if (!linear_.insert(key(node)).second) return;
  for (const Tensor& input : node->inputs) {
    if (is_float(input.dtype())) note_linear(input);
  }
}

void TileValues::set_rows(const Code& batch, const Code& rows) {
  const Shape shape{c_.tiling.thread_rows};
  for (const Tensor& parameter : stored_) {
    const Place& place = c_.place_of(parameter);
    const Code start = c_.batch_offset(place, batch);
    const Code& offsets = offsets_[key(parameter)] = c_.array("I", shape);
    c_.for_rows([&](const Code& i) {
      c_.s.line(at(offsets, i), " = ", start, " + ", c_.side_offset(place, kOwn, at(rows, i)), ";");
    });
  }
  for (auto& entry : of_rows_) {
    entry.second = c_.array(type_of(entry.first.dtype()), shape);
    c_.for_rows([&](const Code& i) {
      Known known;
      c_.s.line(at(entry.second, i), " = ", value_of(entry.first, known, i, "0"), ";");
    });
  }
}

TileValues::Known TileValues::fetch(const Code& first) {
  Known fetched;
  if (of_columns_.empty()) return fetched;
  const Code position = c_.clamped(kOther, message(first, " + THREAD % ", c_.tiling.columns));
  for (const auto& entry : of_columns_) {
    for (const Tensor& parameter : parameters_in(entry.first))
      value_of(parameter, fetched, "0", position);
  }
  return fetched;
}

void TileValues::put(Known fetched, const Code& turn) {
  if (of_columns_.empty()) return;
  c_.s.open("if (THREAD < ", c_.tiling.columns, ")");
  for (const auto& [value, memory] : of_columns_) {
    c_.s.line(memory, "[(", turn, ") * ", c_.tiling.columns,
              " + THREAD] = ", value_of(value, fetched, "0", "0"), ";");
  }
  c_.s.close();
}

void TileValues::add_prepared(Known& known, const Code& i, const Code& column,
                              const Code& turn) const {
  for (const auto& [value, array] : of_rows_) known.emplace(key(value), at(array, i));
  for (const auto& [value, memory] : of_columns_)
    known.emplace(key(value), at(memory, message(turn, " * ", c_.tiling.columns, " + ", column)));
}

Code TileValues::value_of(const Tensor& node, Known& known, const Code& i, const Code& position) {
  if (const auto found = known.find(key(node)); found != known.end()) return found->second;
  if (node->op == Op::Broadcast) return value_of(node->inputs[0], known, i, position);
  Code value;
  if (node->op == Op::Constant) {
    value = c_.s.constant(node.dtype(), node->attributes.bits);
  } else if (node->op == Op::Parameter) {
    const Place& place = c_.place_of(node);
    value = c_.s.load(place, message(at(offsets_.at(key(node)), i), " + ",
                                     c_.side_offset(place, kOther, position)));
  } else {
    Codes operands;
    for (const Tensor& input : node->inputs)
      operands.push_back(value_of(input, known, i, position));
    value = computed(node, std::move(operands));
  }
  return known[key(node)] = c_.s.let(type_of(node.dtype()), value);
}

Code TileValues::computed(const Tensor& node, Codes operands) {
  const DType from = node->inputs.back().dtype(), to = node.dtype();
  if (node->op == Op::Exp && c_.tiling.on_tensor_cores && to != DType::Float64)
    return "coarse_exp(" + operands[0] + ")";
  if (node->op == Op::Cast && is_half(to) && size_of(from) <= 4 && is_float(from) &&
      (node->attributes.provisional || linear_.contains(key(node)))) {
    return operands[0];
  }
  if (is_half(from) && !is_float(to)) {
    for (Code& operand : operands)
      operand = c_.s.let("float", converted(DType::Float32, from, operand));
  }
  if (!is_half(to) || node->op == Op::Cast || node->op == Op::Bitcast || node->op == Op::Select)
    return formula(c_.s, *key(node), operands);
  const Tensors wide(operands.size(), graph::parameter({DType::Float32, {}}));
  return formula(c_.s, *key(graph::record_like(node, wide)), operands);
}

}  // namespace steppe::gpu
