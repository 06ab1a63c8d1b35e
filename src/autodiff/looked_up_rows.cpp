#include "autodiff/looked_up_rows.h"

#include "graph/prim.h"
#include "graph/state_lock.h"
#include "graph/traverse.h"
#include "graph/unspecified.h"

namespace steppe::autodiff {
namespace {

using graph::Op;

bool is_one_number(const Tensor& x) { return x->op == Op::Broadcast && x->inputs[0].size() == 1; }

// The operands that decide in which rows the node may be non-zero. A Scatter adds the rows of its
// own indices to those. Empty if the node is not row-sparse.
Tensors sparse_operands(const Tensor& node) {
  const Op op = node->op;
  const Tensors& inputs = node->inputs;
  if (op == Op::Add || op == Op::Sub || op == Op::Neg || op == Op::Cast || op == Op::Identity)
    return inputs;
  if ((op == Op::Scatter && node->attributes.batch == 0) ||
      (op == Op::Reshape && node.shape() == inputs[0].shape()) ||
      ((multiplies(op) || divides(op)) && is_one_number(inputs[1])))
    return {inputs[0]};
  return multiplies(op) && is_one_number(inputs[0]) ? Tensors{inputs[1]} : Tensors();
}

graph::Attributes in_range(Op fold) {
  graph::Attributes attributes{.fold = fold, .wrap_negative = false};
  attributes.caller = graph::intern("take");
  attributes.in_range = true;
  return attributes;
}

}  // namespace

Tensor looked_up_rows(const Tensor& gradient) {
  const graph::StateLock lock;
  Tensors parts, left{gradient};
  graph::NodeSet seen;
  while (!left.empty()) {
    const Tensor node = std::move(left.back());
    left.pop_back();
    if (!seen.insert(graph::key(node)).second || graph::is_zeros(node)) continue;
    const Tensors operands = sparse_operands(node);
    if (operands.empty()) return {};
    left.insert(left.end(), operands.begin(), operands.end());
    if (node->op != Op::Scatter) continue;
    const graph::Attributes& a = node->attributes;
    const Tensor rows =
        prim::check_index(node->inputs[1], node.shape()[0], 1, {0, a.wrap_negative, *a.caller});
    parts.push_back(prim::reshape(rows, {rows.size()}));
  }
  return parts.empty() ? Tensor() : prim::concat(parts, 0);
}

Tensor keep_rows(const Tensor& table, const Tensor& rows) {
  const Tensor kept = graph::record(Op::Gather, {table, rows}, in_range(Op::Identity));
  return graph::record(Op::Scatter, {prim::full_like(table, 0), rows, kept},
                       in_range(Op::Identity));
}

Tensor clear_rows(const Tensor& table, const Tensor& rows) {
  const Tensor zeros =
      prim::full({table.dtype(), graph::joined(rows.shape(), graph::part_of(table.shape(), 1))}, 0);
  return graph::record(Op::Scatter, {table, rows, zeros}, in_range(Op::Identity));
}

std::pair<Tensor, Tensor> distinct_rows(const Tensor& rows, std::int64_t length) {
  const auto put = [](const Tensor& base, const Tensor& places, const Tensor& values) {
    return graph::record(Op::Scatter, {base, places, values}, in_range(Op::Identity));
  };
  const Tensor positions = prim::iota(DType::Int32, rows.size());
  const Tensor lasts = put(graph::unspecified({DType::Int32, {length}}), rows, positions);
  const Tensor is_last = prim::cast(
      prim::equal(graph::record(Op::Gather, {lasts, rows}, in_range(Op::Identity)), positions),
      DType::Int32);
  const Tensor counts = prim::cumsum(is_last, 0);
  // An occurrence that is not its row's last goes to the same place as the next occurrence that is,
  // which then overwrites it.
  return {put(prim::full_like(rows, 0), prim::sub(counts, is_last), rows),
          prim::reshape(prim::slice_axis(counts, 0, rows.size() - 1, 1), {})};
}

Tensor log_rows(const Tensor& log, const Tensor& count, const Tensor& rows) {
  const Tensor last = prim::full_like(count, static_cast<double>(log.size() - rows.size()));
  return prim::update_slice(Op::Identity, log, rows,
                            {{0}, {0}, {prim::apply(Op::Min, {count, last})}});
}

}  // namespace steppe::autodiff
