// A sweep is a kernel in the style of FlashAttention. It computes "totals", which are reductions
// and products of a large matrix of scores, tile by tile and without ever storing the scores.
//
// The scores have the axes (batch..., own..., other...). They come from shallow products, the
// sweep's sources, and from element-wise ops on those and on stored values. A group of threads
// keeps one tile of the own side (in attention's forward pass, the queries) and walks along the
// other side (the keys), where it reduces the scores or multiplies them by a stored operand.
// Attention takes one sweep forwards, and one along each side backwards.
#pragma once

#include <functional>

#include "graph/traverse.h"

namespace steppe::gpu {

// The name of the composite node that holds a sweep.
inline constexpr const char* kSweep = "sweep";

// The sides along which a value varies.
enum Sides : std::uint8_t { kNeither, kOwn, kOther, kBoth };

struct SweepAxes {
  Shape shape;
  int first_own = 0, first_other = 0;

  Shape batch(const Shape& all) const { return graph::part_of(all, 0, first_own); }
  Shape own(const Shape& all) const { return graph::part_of(all, first_own, first_other); }
  Shape other(const Shape& all) const { return graph::part_of(all, first_other, shape.size()); }
  std::int64_t own_length() const { return element_count(own(shape)); }
  std::int64_t other_length() const { return element_count(other(shape)); }
  Sides sides_of(const Tensor& value) const;
};

// The parts of a sweep's graph. A stored value is a Parameter with length 1 along the axes where it
// does not vary. An operand of a product is a Parameter of shape (batch..., one side..., depth).
struct Sweep {
  struct Total {
    // A Reduce along the other side or along batch axes, or a Dot along the other side.
    Tensor node;
    // A Dot may be divided by an online sweep's sum, which gives `division`, and then cast and
    // transposed, which gives `result`.
    Tensor division, result;

    bool is_product() const { return node->op == graph::Op::Dot; }
    graph::Op fold() const { return is_product() ? graph::Op::Add : node->attributes.fold; }
    const Tensor& term() const { return node->inputs[0]; }
    const Tensor& operand() const { return node->inputs[1]; }
  };

  // Extra operands, either of which may be empty. They save the kernel work, and do not change its
  // results.
  struct Aids {
    // See hidden_tiles.h.
    Tensor kinds;
    // See draws.h.
    Tensor draws;
    Sides packed_side = kNeither;
  };

  Sweep(SweepAxes axes, const Tensors& results);
  // Reads a sweep back from its composite node.
  static Sweep of(const graph::Node& node);
  // Records the composite, with `operands` in place of `parameters`. The node's `index` is 1 if the
  // tile kinds follow those operands. If the draws come last, its `contracted` is their packed
  // side.
  Tensors record(Tensors operands, const Aids& aids) const;

  // Whether the sweep is an online softmax. Its first total is then a maximum, and its second the
  // sum of exp(`shifted`). All totals but the first are linear in that exponential, so they can be
  // rescaled whenever the running maximum rises.
  bool is_online() const { return static_cast<bool>(shifted); }
  // Whether the sweep's only total is a Reduce along batch axes or along none, such as the gradient
  // of a bias.
  bool folds_batch() const;
  std::int64_t flops() const;

  SweepAxes axes;
  std::vector<Total> totals;
  Tensors nodes, parameters, sources;
  // The products' Parameters along each side.
  Tensors own_operands, other_operands;
  // The scores minus their maximum.
  Tensor shifted;
};

inline std::int64_t depth_of(const Tensor& operand) { return operand.shape().back(); }
// A source's operand along the other side.
inline const Tensor& other_operand(const Tensor& source) { return source->inputs[1]->inputs[0]; }
// Strips the casts that change nothing, and those whose rounding may be skipped.
Tensor without_casts(Tensor value);
// The nodes that `value` is computed from, back to the sources and reductions.
Tensors parts_of(const Tensor& value);

// Copies `roots`, sharing all nodes that are unchanged. `change` gets each node and its copy on the
// rewritten inputs, and returns the node to use.
Tensors rewritten(const Tensors& roots,
                  const std::function<Tensor(const Tensor& old, const Tensor& copy)>& change);

}  // namespace steppe::gpu
