// A buffer that is written at a place known only at run time, such as a key-value cache, is mostly
// empty at first. A product with it becomes a loop over tiles of that axis, which stops after the
// last tile that matters.
#include <algorithm>
#include <optional>

#include "compile/forms/arranging.h"
#include "compile/passes.h"
#include "compile/rewrite.h"
#include "graph/context.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/scan_parts.h"

namespace steppe::compile {
namespace {

using graph::joined;
using graph::Op;
using graph::part_of;
using graph::Split;

// The positions in a tile. This many of a key-value cache repay the start of a product.
constexpr std::int64_t kTile = 64;

std::optional<Split> split_along(const Tensor& node, int operand, int axis) {
  if (axis < 0) return {};
  for (const Split& split : graph::primitive(node->op).splits(*node.node())) {
    if (split.operands[operand] == axis) return split;
  }
  return {};
}

bool keeps_elements_apart(Op op) {
  return graph::is_elementwise(op) || (graph::is_view(op) && op != Op::Windows);
}

// Where an operand's axis lies in the result of a view or an element-wise op, or -1 if it is
// resized or merged with another.
int axis_after(const Tensor& node, int operand, int axis) {
  const std::optional<Split> split = split_along(node, operand, axis);
  const bool stays = split && split->results[0] >= 0 &&
                     node.shape()[split->results[0]] == node->inputs[operand].shape()[axis];
  return stays ? split->results[0] : -1;
}

// The long axis along which `x` is written piece by piece, or -1.
int filled_axis(const Tensor& x) {
  if (x->op == Op::UpdateSlice && x->attributes.axes.size() == 1) {
    const int axis = x->attributes.axes[0];
    return x.shape()[axis] >= 2 * std::max(kTile, x->inputs[1].shape()[axis]) ? axis : -1;
  }
  const bool shows_it = x->op == Op::Cast || (graph::is_view(x->op) && x->op != Op::Windows);
  return shows_it ? axis_after(x, 0, filled_axis(x->inputs[0])) : -1;
}

// How a product divides along the axis that one of its operands is filled along.
struct FilledProduct {
  Split split;
  int side;
};

std::optional<FilledProduct> as_filled_product(const Tensor& node) {
  if (node->op != Op::Dot || node->inputs.size() != 2 || !is_float(node.dtype())) return {};
  for (const int side : {1, 0}) {
    if (auto split = split_along(node, side, filled_axis(node->inputs[side])))
      return FilledProduct{std::move(*split), side};
  }
  return {};
}

// The positions before the first whole tile.
Tensor head_of(const Tensor& x, int axis) {
  return prim::slice_axis(x, axis, 0, x.shape()[axis] % kTile);
}

// The whole tiles, along a new first axis.
Tensor tiles_of(const Tensor& x, int axis) {
  const std::int64_t length = x.shape()[axis], count = length / kTile;
  const Shape apart =
      joined(part_of(x.shape(), 0, axis), Shape{count, kTile}, part_of(x.shape(), axis + 1));
  const Tensor whole = prim::slice_axis(x, axis, length % kTile, count * kTile);
  return with_axes_moved(prim::reshape(whole, apart), axis, 0);
}

// The number of tiles up to the last in which a flag is set.
Tensor tiles_reached(const Tensor& flags, int axis) {
  std::vector<int> others;
  for (int other = 0; other < flags.rank(); ++other) {
    if (other != axis) others.push_back(other);
  }
  const Tensor along = prim::reshape(prim::reduce(Op::Max, flags, others), {flags.shape()[axis]});
  const std::int64_t count = along.size() / kTile;
  const Tensor is_set = prim::reshape(prim::reduce(Op::Max, tiles_of(along, 0), {1}), {count});
  const Tensor positions = prim::iota(DType::Int64, count);
  const Tensor ends = prim::add(positions, prim::full_like(positions, 1));
  return prim::reshape(
      prim::reduce(Op::Max, prim::select(is_set, ends, prim::full_like(ends, 0)), {0}), {});
}

// The product over the head and the first `count` tiles. If the tiled axis is one of the result's,
// the rest of the result is unspecified.
Tensor product_of_tiles(const Tensor& dot, const Split& split, const Tensor& count) {
  const graph::LabelScope label(dot->label);
  const int axis = split.results[0];
  graph::ScanParts loop{.layout = {.ys = axis >= 0 ? 1 : 0}};
  Tensors inner(2), heads = dot->inputs;
  for (const bool is_cut : {true, false}) {
    for (int side = 0; side < 2; ++side) {
      if ((split.operands[side] >= 0) != is_cut) continue;
      Tensor operand = dot->inputs[side];
      TensorSpec spec = operand.spec();
      if (is_cut) {
        heads[side] = head_of(operand, split.operands[side]);
        operand = tiles_of(operand, split.operands[side]);
        spec.shape = part_of(operand.shape(), 1);
        loop.layout.length = operand.shape()[0];
        ++loop.layout.xs;
      }
      loop.operands.push_back(operand);
      inner[side] = loop.body.parameters.emplace_back(graph::parameter(spec));
    }
  }
  loop.body.results = {graph::record_like(dot, inner)};
  const Tensor tiles = graph::record_scan(graph::with_count(loop, count))[1];
  const Tensor head = graph::record_like(dot, heads);
  if (axis < 0) return prim::add(head, tiles);
  Shape shape = dot.shape();
  shape[axis] = loop.layout.length * kTile;
  return prim::concat({head, prim::reshape(with_axes_moved(tiles, 0, axis), shape)}, axis);
}

// Where a product sums over the buffer's axis, it can stop after the last nonzero weight of its
// other operand.
Tensor sum_to_last_weight(const Tensor& dot) {
  const std::optional<FilledProduct> product = as_filled_product(dot);
  if (!product || product->split.results[0] != graph::kPartial) return {};
  const Tensor& weights = dot->inputs[1 - product->side];
  const Tensor counts = prim::apply(Op::NotEqual, {weights, prim::full_like(weights, 0)});
  return product_of_tiles(dot, product->split,
                          tiles_reached(counts, product->split.operands[1 - product->side]));
}

// Where only a Select uses a product, the product can stop after the last position at which the
// Select takes it.
class MaskedProduct {
 public:
  MaskedProduct(const Rewriter& rewriter, const Tensor& select)
      : rewriter_(rewriter), select_(select) {}

  Tensor rewritten() {
    for (const int branch : {1, 2}) {
      int axis = find(select_->inputs[branch]);
      if (axis < 0) continue;
      const Tensor& mask = rewriter_(select_->inputs[0]);
      const Tensor taken = branch == 1 ? mask : prim::apply(Op::Not, {mask});
      Tensor value = product_of_tiles(dot_, split_, tiles_reached(taken, axis));
      way_.emplace_back(select_, branch);
      for (const auto& [node, operand] : way_) {
        Tensors inputs = rewriter_(node->inputs);
        inputs[operand] = value;
        value = graph::record_like(node, std::move(inputs));
      }
      return value;
    }
    return {};
  }

 private:
  // The most ops between the product and the Select. Attention only scales, caps and biases its
  // scores there.
  static constexpr int kLongestWay = 8;

  // The buffer's axis in `x`, or -1.
  int find(const Tensor& x, int depth = 0) {
    if (rewriter_.uses(x) != 1 || depth > kLongestWay) return -1;
    if (x->op == Op::Dot) {
      way_.clear();
      dot_ = rewriter_(x);
      const std::optional<FilledProduct> product = as_filled_product(dot_);
      if (!product || product->split.operands[1 - product->side] != graph::kWhole) return -1;
      split_ = product->split;
      return split_.results[0];
    }
    for (int i = 0; keeps_elements_apart(x->op) && i < std::ssize(x->inputs); ++i) {
      if (const int axis = axis_after(x, i, find(x->inputs[i], depth + 1)); axis >= 0) {
        way_.emplace_back(x, i);
        return axis;
      }
    }
    return -1;
  }

  const Rewriter& rewriter_;
  const Tensor& select_;
  Tensor dot_;
  Split split_;
  // The path from the product to the Select: each node, and which of its operands the node before
  // it is.
  std::vector<std::pair<Tensor, int>> way_;
};

}  // namespace

graph::Graph skip_unfilled(const graph::Graph& graph) {
  Rewriter rewriter(graph);
  bool has_buffer = false;
  return rewriter.run([&](const Tensor& node) {
    has_buffer = has_buffer || node->op == Op::UpdateSlice;
    const Tensor copy = rewriter.copy(node, skip_unfilled);
    Tensor found;
    if (has_buffer && node->op == Op::Dot) found = sum_to_last_weight(copy);
    if (has_buffer && node->op == Op::Select) found = MaskedProduct(rewriter, node).rewritten();
    return found ? found : copy;
  });
}

}  // namespace steppe::compile
