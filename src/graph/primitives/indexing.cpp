// The primitives that take indices from a tensor.
#include "graph/primitives/indexing.h"

#include <cstring>

#include "graph/invalid_argument.h"
#include "graph/message.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/primitives/elementwise.h"
#include "graph/primitives/views.h"
#include "graph/traverse.h"

namespace steppe::graph {

CheckedIndices::CheckedIndices(const Node& node) {
  const IndexRange range = primitive(node.op).index_range(node);
  check_ = {node.attributes.caller, node.label, range.length, node.attributes.wrap_negative};
  last_ = range.length - range.extent;
  wide_ = node.inputs[range.operand].dtype() == DType::Int64;
}

IndexedRows::IndexedRows(const Node& node) : indices_(node) {
  const Shape& table = node.inputs[0].shape();
  const Shape& indices = node.inputs[1].shape();
  const int axis = node.attributes.batch;
  batch = product_of(table, 0, axis);
  length = table[axis];
  count = product_of(indices, axis, indices.size());
  width = product_of(table, axis + 1, table.size());
}

void IndexCheck::fail(std::int64_t index) const {
  const std::string place = label != nullptr ? message(" (in ", *label, ")") : "";
  // An assertion is recorded as a Gather whose caller is the whole message, ending in a full stop.
  if (caller->ends_with('.')) throw InvalidArgumentError(*caller + place);
  const std::string text =
      message(*caller, ": index ", index, " is out of range for an axis of length ", length, place);
  if (wraps_negative) throw IndexError(text);
  throw InvalidArgumentError(text);
}

namespace {

void check_index_dtype(const std::string& name, DType dtype) {
  if (dtype != DType::Int32 && dtype != DType::Int64)
    throw DTypeError(message(name, ": indices must be int32 or int64, not ", dtype));
}

TensorSpec gather_spec(const Node& node) {
  const std::string& name = *node.attributes.caller;
  const Tensor& table = node.inputs[0];
  const Tensor& indices = node.inputs[1];
  const int batch = node.attributes.batch;
  check_index_dtype(name, indices.dtype());
  if (batch < 0 || table.rank() <= batch || indices.rank() < batch ||
      part_of(table.shape(), 0, batch) != part_of(indices.shape(), 0, batch)) {
    throw ShapeError(message(name, ": indices of shape ", indices.shape(), " do not fit axis ",
                             batch, " of shape ", table.shape()));
  }
  return {table.dtype(), joined(indices.shape(), part_of(table.shape(), batch + 1))};
}

TensorSpec scatter_spec(const Node& node) {
  const Op fold = node.attributes.fold;
  const std::string& name = *node.attributes.caller;
  if (fold != Op::Identity && fold != Op::Add && fold != Op::Mul && fold != Op::Max &&
      fold != Op::Min) {
    throw ValueError(message(name, ": cannot fold with ", primitive(fold).name));
  }
  const TensorSpec wanted = gather_spec(node);
  const TensorSpec& updates = node.inputs[2].spec();
  if (updates != wanted) {
    const std::string text = message(name, ": the updates are ", updates, ", not ", wanted);
    if (updates.shape != wanted.shape) throw ShapeError(text);
    throw DTypeError(text);
  }
  return node.inputs[0].spec();
}

// The compiler may add a last operand: a bool for each index, set where the row is left out.
bool is_masked(const Arrays& inputs, std::size_t operand, std::int64_t position) {
  return inputs.size() > operand && inputs[operand].data()[position] != std::byte{0};
}

void gather_reference(const Node& node, const Arrays& inputs, const Array& out) {
  const IndexedRows rows(node);
  const std::int64_t bytes = rows.width * size_of(out.spec.dtype);
  for (std::int64_t i = 0; i < rows.batch * rows.count; ++i) {
    std::memcpy(out.data() + i * bytes, inputs[0].data() + rows.row(inputs[1].data(), i) * bytes,
                bytes);
    if (is_masked(inputs, 2, i)) std::memset(out.data() + i * bytes, 0, bytes);
  }
}

void scatter_reference(const Node& node, const Arrays& inputs, const Array& out) {
  const IndexedRows rows(node);
  const Op fold = node.attributes.fold;
  const std::int64_t bytes = rows.width * size_of(out.spec.dtype);
  std::memcpy(out.data(), inputs[0].data(), out.spec.bytes());
  for (std::int64_t i = 0; i < rows.batch * rows.count; ++i) {
    std::byte* target = out.data() + rows.row(inputs[1].data(), i) * bytes;
    const std::byte* update = inputs[2].data() + i * bytes;
    if (is_masked(inputs, 3, i)) continue;
    if (fold == Op::Identity) {
      std::memcpy(target, update, bytes);
    } else {
      plain_loop(
          fold, out.spec.dtype)({.columns = rows.width, .out = target, .in = {{target}, {update}}});
    }
  }
}

prim::Indexing indexing_of(const Attributes& attributes) {
  return {attributes.batch, attributes.wrap_negative, *attributes.caller};
}

Tensor gather_gradient(const Backward& b) {
  return prim::scatter(Op::Add, prim::full_like(b.inputs[0], 0), b.inputs[1], b.cotangent,
                       indexing_of(b.attributes));
}

// The gradients of a Scatter that does more than add.
class ScatterGradient {
 public:
  explicit ScatterGradient(const Backward& b) : b_(b), indexing_(indexing_of(b.attributes)) {}

  // Only the last update for an index counts.
  Tensor replacing() const {
    if (b_.operand == 0) return put(Op::Identity, b_.cotangent, prim::full_like(updates(), 0));
    Shape shape = indices().shape();
    shape.resize(updates().rank(), 1);
    const Tensor wins = prim::reshape(are_last(), shape);
    return prim::select(prim::broadcast(wins, updates().shape()), take(b_.cotangent),
                        prim::full_like(updates(), 0));
  }

  // Shared evenly among the values that equal the result.
  Tensor extremum() const {
    const Tensor base_wins = as_number(prim::equal(base(), b_.output));
    const Tensor update_wins = as_number(prim::equal(updates(), take(b_.output)));
    const Tensor share = prim::div_or_zero(b_.cotangent, put(Op::Add, base_wins, update_wins));
    return b_.operand == 0 ? prim::mul_or_zero(share, base_wins)
                           : prim::mul_or_zero(take(share), update_wins);
  }

  // The product of all other factors, without dividing by a zero.
  Tensor product() const {
    if (b_.operand == 0)
      return prim::mul_or_zero(b_.cotangent, put(Op::Mul, prim::full_like(base(), 1), updates()));
    const Tensor zeros = prim::full_like(updates(), 0);
    const Tensor is_zero = prim::equal(updates(), zeros);
    const Tensor safe = prim::select(is_zero, prim::full_like(zeros, 1), updates());
    const Tensor rest = take(prim::mul_or_zero(b_.cotangent, put(Op::Mul, base(), safe)));
    const Tensor zero_count = take(put(Op::Add, prim::full_like(base(), 0), as_number(is_zero)));
    return prim::select(prim::equal(zero_count, as_number(is_zero)), prim::div_or_zero(rest, safe),
                        zeros);
  }

  Tensor take(const Tensor& table) const { return prim::gather(table, indices(), indexing_); }

 private:
  const Tensor& base() const { return b_.inputs[0]; }
  const Tensor& indices() const { return b_.inputs[1]; }
  const Tensor& updates() const { return b_.inputs[2]; }
  // For each index, whether no later one names the same row. A few are compared in pairs, so that
  // the work does not grow with the table.
  Tensor are_last() const {
    const Shape slots = part_of(base().shape(), 0, indexing_.batch + 1);
    const std::int64_t count = product_of(indices().shape(), indexing_.batch, indices().rank());
    if (count == 0 || count > slots.back() / count) {
      const Tensor positions =
          prim::reshape(prim::iota(DType::Int64, indices().size()), indices().shape());
      return prim::equal(take(put(Op::Max, prim::full({DType::Int64, slots}, 0), positions)),
                         positions);
    }
    const Shape pairs{indices().size() / count, count, count};
    const auto spread = [&](const Tensor& x, const Shape& shape) {
      return prim::broadcast(prim::reshape(x, shape), pairs);
    };
    const Tensor rows = prim::check_index(indices(), slots.back(), 1,
                                          {0, indexing_.wrap_negative, indexing_.caller});
    const Tensor order = prim::iota(DType::Int64, count);
    const Tensor is_hidden = prim::apply(
        Op::And,
        {prim::equal(spread(rows, {pairs[0], count, 1}), spread(rows, {pairs[0], 1, count})),
         prim::less(spread(order, {count, 1}), spread(order, {count}))});
    return prim::apply(Op::Not, {prim::reduce(Op::Max, is_hidden, {2})});
  }
  Tensor as_number(const Tensor& flag) const { return prim::cast(flag, base().dtype()); }
  Tensor put(Op fold, const Tensor& table, const Tensor& values) const {
    return prim::scatter(fold, table, indices(), values, indexing_);
  }

  const Backward& b_;
  prim::Indexing indexing_;
};

Tensor scatter_gradient(const Backward& b) {
  const ScatterGradient gradient(b);
  switch (b.attributes.fold) {
    case Op::Add: return b.operand == 0 ? b.cotangent : gradient.take(b.cotangent);
    case Op::Mul: return gradient.product();
    case Op::Identity: return gradient.replacing();
    default: return gradient.extremum();
  }
}

// The operands are (table, indices).
std::vector<Split> gather_splits(const Node& node) {
  const int batch = node.attributes.batch;
  const int index_rank = node.inputs[1].rank();
  std::vector<Split> splits;
  for (int i = 0; i < index_rank; ++i) splits.push_back({{i < batch ? i : kWhole, i}, {i}});
  for (int i = batch + 1; i < node.inputs[0].rank(); ++i) {
    splits.push_back({{i, kWhole}, {index_rank + i - batch - 1}});
  }
  return splits;
}

std::vector<Split> scatter_splits(const Node& node) {
  std::vector<Split> splits;
  for (const Split& split : gather_splits(node)) {
    const bool across_indices = split.operands[0] == kWhole;
    if (across_indices && node.attributes.fold != Op::Add) continue;
    const int table = across_indices ? kPartial : split.operands[0];
    splits.push_back({{table, split.operands[1], split.results[0]}, {table}});
  }
  return splits;
}

// A shared table is not repeated: the batch joins the indices' own axes.
Tensor vectorize_shared_gather(const Batching& b) {
  if (b.mapped[0]) return {};
  const int batch = b.node->attributes.batch;
  return with_axis_moved(record_like(b.node, {b.inputs[0], with_axis_moved(b.inputs[1], 0, batch)}),
                         batch, 0);
}

// With many shared indices, the batch axis goes inside the rows. A GPU then sorts the indices once,
// and not once for each element. The limit is an estimate.
Tensor vectorize_shared_scatter(const Batching& b) {
  constexpr std::int64_t kFewIndices = 32;
  const int batch = b.node->attributes.batch;
  const Tensor& indices = b.inputs[1];
  if (!b.in_lockstep || b.mapped[1] ||
      element_count(part_of(indices.shape(), batch)) <= kFewIndices)
    return {};
  const Tensor base = with_axis_moved(b.batched(0), 0, batch + 1);
  const Tensor updates = with_axis_moved(b.batched(2), 0, indices.rank());
  return with_axis_moved(record_like(b.node, {base, indices, updates}), batch + 1, 0);
}

IndexRange range_of_rows(const Node& node) {
  return {1, node.inputs[0].shape()[node.attributes.batch]};
}

// A CheckIndex keeps the axis's length in `count`, and its extent (see IndexRange) in step[0].
IndexRange range_to_check(const Node& node) {
  return {0, node.attributes.count, node.attributes.step[0]};
}

TensorSpec check_index_spec(const Node& node) {
  const Attributes& a = node.attributes;
  check_index_dtype(*a.caller, node.inputs[0].dtype());
  if (a.step.size() != 1 || a.step[0] < 1 || a.count < 0 || (a.wrap_negative && a.step[0] > 1))
    throw ShapeError(message(*a.caller, ": cannot check a run of ", a.step, " in ", a.count));
  return {DType::Int64, node.inputs[0].shape()};
}

// Gathering from 0, 1, 2, ... checks the indices and wraps the negative ones.
Tensor check_by_gather(const Node& node, const Tensors& inputs) {
  const IndexRange range = range_to_check(node);
  const auto looked_up = [&](const Tensor& positions) {
    return prim::gather(prim::iota(DType::Int64, range.length), positions,
                        {0, node.attributes.wrap_negative, *node.attributes.caller});
  };
  if (range.extent == 1) return looked_up(inputs[0]);
  const Shape runs{inputs[0].size(), range.extent};
  const Tensor firsts = prim::reshape(prim::cast(inputs[0], DType::Int64), {runs[0], 1});
  const Tensor all = looked_up(prim::add(prim::broadcast(firsts, runs),
                                         prim::broadcast(prim::iota(DType::Int64, runs[1]), runs)));
  return prim::reshape(prim::slice_axis(all, 1, 0, 1), node.spec.shape);
}

}  // namespace

void define_indexing(PrimitiveTable& table) {
  table[Op::Gather] = {.name = "gather",
                       .spec = gather_spec,
                       .reference = gather_reference,
                       .gradient = gather_gradient,
                       .splits = gather_splits,
                       .vectorize = vectorize_by_fields,
                       .coding = {1, 2, field::kIndexing},
                       .vectorize_shared = vectorize_shared_gather,
                       .index_range = range_of_rows};
  table[Op::Scatter] = {.name = "scatter",
                        .spec = scatter_spec,
                        .reference = scatter_reference,
                        .gradient = scatter_gradient,
                        .splits = scatter_splits,
                        .vectorize = vectorize_by_fields,
                        .coding = {1, 3, field::kFold | field::kIndexing},
                        .cost = cost_of_reading<2>,
                        .vectorize_shared = vectorize_shared_scatter,
                        .index_range = range_of_rows,
                        .updates_in_place = true};
  table[Op::CheckIndex] = {
      .name = "check_index",
      .spec = check_index_spec,
      .reference =
          [](const Node& node, const Arrays& inputs, const Array& out) {
            const CheckedIndices checked(node);
            for (std::int64_t i = 0, count = element_count(out.spec.shape); i < count; ++i)
              out.as<std::int64_t>()[i] = checked.at(inputs[0].data(), i);
          },
      .splits = [](const Node& node) { return aligned_splits(node); },
      .vectorize = [](const Tensor& node,
                      Tensors inputs) { return record_like(node, std::move(inputs)); },
      .coding = {3, 1, field::kStep | field::kIndexing | field::kCount},
      .decompose = check_by_gather,
      .index_range = range_to_check};
}

}  // namespace steppe::graph
