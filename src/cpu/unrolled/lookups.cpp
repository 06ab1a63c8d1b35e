#include "cpu/unrolled/lookups.h"

#include <cstring>

#include "graph/primitive.h"
#include "graph/primitives/indexing.h"
#include "graph/primitives/slices.h"
#include "graph/traverse.h"

namespace steppe::cpu::unrolled {
namespace {

using graph::Layout;
using graph::Op;

constexpr std::int64_t kMostIndices = 8, kMostChoices = 512;

Elements on_indices(Lanes& lanes, Op op, const std::vector<Elements>& inputs) {
  return lanes.map(op, DType::Int64, inputs);
}

// A checked, non-negative index, and the word of the frame that holds it.
struct Index {
  Element position;
  int word;
};

std::vector<Index> checked(Lanes& lanes, const graph::Node& node, const SmallValue& indices) {
  const graph::IndexRange range = graph::primitive(node.op).index_range(node);
  const graph::IndexCheck check = graph::CheckedIndices(node).check();
  std::vector<Index> all;
  for (const Element& given : indices.elements()) {
    Elements index = lanes.cast({given}, indices.dtype, DType::Int64);
    if (check.wraps_negative) {
      const Elements is_negative = on_indices(lanes, Op::Less, {index, {{.at = 0}}});
      const Elements wrapped = on_indices(lanes, Op::Add, {index, {{.at = check.length}}});
      index = on_indices(lanes, Op::Select, {is_negative, wrapped, index});
    }
    const int word = lanes.store_word(index[0]);
    const int fail = lanes.add_callback([check, word](const Frame&, std::byte* memory) {
      std::int64_t bad = 0;
      std::memcpy(&bad, memory + word, sizeof bad);
      check.fail(bad >= 0 ? std::max(bad, check.length)
                          : bad - (check.wraps_negative ? check.length : 0));
    });
    lanes.routine().check(word, std::max<std::int64_t>(range.length - range.extent + 1, 0), fail);
    all.push_back({index[0], word});
  }
  return all;
}

// The layout of row 0 in the table that index number `position` refers to.
Layout first_row(const graph::Node& node, Layout table, std::int64_t position) {
  const int batch = node.attributes.batch;
  std::int64_t item = position / graph::IndexedRows(node).count;
  for (int axis = batch; axis-- > 0;) {
    const std::int64_t length = table.shape[axis];
    table = table.along(axis, item % length, 1);
    item /= length;
  }
  return table.along(batch, 0, 1);
}

SmallValue gathered(Lanes& lanes, const graph::Node& node, const SmallValues& inputs) {
  const SmallValue table = inputs[0].in_memory(lanes);
  const std::int64_t stride = table.layout.strides[node.attributes.batch];
  const std::vector<Index> indices = checked(lanes, node, inputs[1]);
  Elements rows;
  for (std::int64_t i = 0; i < indices.size(); ++i) {
    const Layout row = first_row(node, table.layout, i);
    rows =
        graph::joined(std::move(rows), table.moved(lanes, row, indices[i].word, stride).elements());
  }
  return SmallValue::of(node.spec, std::move(rows));
}

// Folds `update`, which has length 1 along the axis, into `part` of `all` at a run-time `position`.
void put(Lanes& lanes, Op fold, DType dtype, Elements& all, const Layout& part, int axis,
         const Element& position, const SmallValue& update) {
  Layout spread = update.layout, own{part.shape, Shape(part.shape.size(), 0)};
  spread.shape[axis] = part.shape[axis];
  spread.strides[axis] = 0;
  own.strides[axis] = 1;
  Elements positions;
  for (const std::int64_t each : offsets_in(own)) positions.push_back({.at = each});
  const DType counted = size_of(dtype) == 8 ? DType::Int64 : DType::Int32;
  const Elements wanted(positions.size(), lanes.cast({position}, DType::Int64, counted)[0]);
  const Elements old = picked(all, part), given = update.with(spread).elements();
  const Elements chosen =
      lanes.map(Op::Select, dtype,
                {lanes.map(Op::Equal, counted, {positions, wanted}),
                 fold == Op::Identity ? given : lanes.map(fold, dtype, {old, given}), old});
  const Shape offsets = offsets_in(part);
  for (std::size_t i = 0; i < offsets.size(); ++i) all[offsets[i]] = chosen[i];
}

SmallValue scattered(Lanes& lanes, const graph::Node& node, const SmallValues& inputs) {
  const graph::IndexedRows rows(node);
  const DType dtype = node.spec.dtype;
  const std::vector<Index> indices = checked(lanes, node, inputs[1]);
  const SmallValue updates =
      SmallValue::of({dtype, {rows.batch * rows.count, rows.width}}, inputs[2].elements());
  const Layout table = Layout::c_order({rows.batch * rows.length, rows.width});
  Elements all = inputs[0].elements();
  for (std::int64_t i = 0; i < indices.size(); ++i) {
    put(lanes, node.attributes.fold, dtype, all,
        table.along(0, i / rows.count * rows.length, rows.length), 0, indices[i].position,
        updates.with(updates.layout.along(0, i, 1)));
  }
  return SmallValue::of(node.spec, std::move(all));
}

Elements clamped(Lanes& lanes, const SmallValue& offset, std::int64_t most) {
  return on_indices(lanes, Op::Min,
                    {on_indices(lanes, Op::Max, {offset.elements(), {{.at = 0}}}), {{.at = most}}});
}

SmallValue sliced_at(Lanes& lanes, const graph::Node& node, const SmallValues& inputs) {
  SmallValue block = inputs[0].in_memory(lanes);
  const graph::BlockWindow window(node, block.layout);
  block = block.with(window.layout);
  for (std::size_t i = 0; i < window.shifts.size(); ++i) {
    const int word = lanes.store_word(clamped(lanes, inputs[1 + i], window.shifts[i].most)[0]);
    block = block.moved(lanes, window.layout, word, window.shifts[i].stride);
  }
  return block;
}

// An UpdateSlice with at most one start that is known only at run time.
SmallValue updated(Lanes& lanes, const graph::Node& node, const SmallValues& inputs) {
  const graph::Attributes& a = node.attributes;
  const SmallValue& block = inputs[1];
  const Shape steps(a.start.size(), 1);
  const Layout reach =
      Layout::c_order(node.spec.shape).window(a.start, steps, graph::reach_of_block(node));
  Elements all = inputs[0].elements();
  if (a.axes.empty()) {
    Elements next = block.elements();
    if (a.fold == Op::Add) next = lanes.map(Op::Add, block.dtype, {picked(all, reach), next});
    const Shape offsets = offsets_in(reach);
    for (std::size_t i = 0; i < offsets.size(); ++i) all[offsets[i]] = next[i];
    return SmallValue::of(node.spec, std::move(all));
  }
  const int axis = a.axes[0];
  const std::int64_t most = reach.shape[axis] - block.shape()[axis];
  const Element start = clamped(lanes, inputs[2], most)[0];
  for (std::int64_t i = 0; i < block.shape()[axis]; ++i) {
    put(lanes, a.fold, block.dtype, all, reach.along(axis, i, most + 1), axis, start,
        block.with(block.layout.along(axis, i, 1)));
  }
  return SmallValue::of(node.spec, std::move(all));
}

}  // namespace

std::optional<SmallValue> unroll_lookup(Lanes& lanes, const graph::Node& node,
                                        const SmallValues& inputs) {
  const std::vector<int>& axes = node.attributes.axes;
  const std::int64_t size = element_count(node.spec.shape);
  if (node.op == Op::SliceAt) return sliced_at(lanes, node, inputs);
  if (node.op == Op::UpdateSlice) {
    if (axes.size() > 1 || (!axes.empty() && inputs[1].shape()[axes[0]] * size > kMostChoices))
      return {};
    return updated(lanes, node, inputs);
  }
  const std::int64_t count = node.inputs[node.op == Op::CheckIndex ? 0 : 1].size();
  if (count > kMostIndices) return {};
  if (node.op == Op::Gather && inputs.size() == 2) return gathered(lanes, node, inputs);
  if (node.op == Op::Scatter && inputs.size() == 3 && count * size <= kMostChoices)
    return scattered(lanes, node, inputs);
  if (node.op != Op::CheckIndex) return {};
  Elements positions;
  for (const Index& index : checked(lanes, node, inputs[0])) positions.push_back(index.position);
  return SmallValue::of(node.spec, std::move(positions));
}

}  // namespace steppe::cpu::unrolled
