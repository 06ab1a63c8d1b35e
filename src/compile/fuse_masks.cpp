// Fuses a Select that blanks whole rows, such as the padding of a graph's edges, into a Gather or a
// Scatter, which then skips those rows.
#include <limits>

#include "compile/passes.h"
#include "compile/rewrite.h"
#include "graph/prim.h"

namespace steppe::compile {
namespace {

using graph::Op;

struct MaskedRows {
  Tensor rows;
  // Of the indices' shape, and set for the rows that are blank.
  Tensor mask;
};

// Null unless `select` gives either a row or `blank` for each index. Single elements are left to
// the Select, which takes a vector of them at a time.
std::optional<MaskedRows> masked_rows(const Tensor& select, const Tensor& indices, double blank) {
  if (select->op != Op::Select || select->inputs[0]->op != Op::Broadcast ||
      select.size() <= indices.size())
    return std::nullopt;
  const bool blanks_if_set = graph::known_fill(select->inputs[1]) == blank;
  if (!blanks_if_set && graph::known_fill(select->inputs[2]) != blank) return std::nullopt;
  const Tensor& flags = select->inputs[0]->inputs[0];
  Shape shape = graph::joined(Shape(select.rank() - flags.rank(), 1), flags.shape());
  shape.resize(indices.rank());
  if (element_count(shape) != flags.size()) return std::nullopt;
  const Tensor mask = prim::reshape(blanks_if_set ? flags : prim::apply(Op::Not, {flags}), shape);
  return MaskedRows{select->inputs[blanks_if_set ? 2 : 1], prim::broadcast(mask, indices.shape())};
}

// The update that changes nothing. NaN, which equals no fill, where there is none.
double neutral_of(Op fold) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  switch (fold) {
    case Op::Add: return 0;
    case Op::Mul: return 1;
    case Op::Max: return -kInfinity;
    case Op::Min: return kInfinity;
    default: return std::numeric_limits<double>::quiet_NaN();
  }
}

}  // namespace

graph::Graph fuse_masks(const graph::Graph& graph) {
  Rewriter rewriter(graph);
  return rewriter.run([&](const Tensor& node) {
    const Tensors& in = node->inputs;
    if (node->op == Op::Scatter && rewriter.uses(in[2]) == 1) {
      const double neutral = neutral_of(node->attributes.fold);
      if (const auto masked = masked_rows(rewriter(in[2]), in[1], neutral)) {
        return graph::record_like(node,
                                  {rewriter(in[0]), rewriter(in[1]), masked->rows, masked->mask});
      }
    }
    Tensor copy = rewriter.copy(node, fuse_masks);
    for (std::size_t i = 1; node->op == Op::Select && i < 3; ++i) {
      const Tensor& gather = copy->inputs[i];
      if (in[i]->op != Op::Gather || rewriter.uses(in[i]) != 1) continue;
      if (const auto masked = masked_rows(copy, gather->inputs[1], 0))
        return graph::record_like(gather, {gather->inputs[0], gather->inputs[1], masked->mask});
    }
    return copy;
  });
}

}  // namespace steppe::compile
