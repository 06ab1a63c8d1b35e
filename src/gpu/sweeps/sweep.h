// A sweep computes totals of scores that it never stores.
//
// Its scores have the axes (batch..., own..., other...). They are made by shallow products, its
// sources, and by element-wise ops on those and on stored values. A group of threads takes a tile
// of the own side and walks along the other, where it folds scores or multiplies them by a stored
// operand. Attention is one sweep forwards, and one along each side backwards.
#pragma once

#include <functional>

#include "graph/traverse.h"

namespace steppe::gpu {

// The name of a sweep's composite.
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

// What a sweep's graph means. A stored value is a Parameter with length 1 where it does not vary.
// An operand of a product is a Parameter of shape (batch..., one side..., depth).
struct Sweep {
  struct Total {
    // A Reduce along the other side or along batch axes, or a Dot along the other side.
    Tensor node;
    // A Dot may be divided by the sum of a running sweep, cast and transposed.
    Tensor division, result;

    bool is_product() const { return node->op == graph::Op::Dot; }
    graph::Op fold() const { return is_product() ? graph::Op::Add : node->attributes.fold; }
    const Tensor& term() const { return node->inputs[0]; }
    const Tensor& operand() const { return node->inputs[1]; }
  };

  // Further operands, either of which may be empty. They spare the kernel work, and mean nothing.
  struct Aids {
    // See hidden_tiles.h.
    Tensor kinds;
    // See draws.h.
    Tensor draws;
    Sides packed_side = kNeither;
  };

  Sweep(SweepAxes axes, const Tensors& results);
  // Of a composite.
  static Sweep of(const graph::Node& node);
  // `operands` stand for `parameters`. The node's `index` is 1 if the kinds follow them, and its
  // `contracted` is the packed side if the draws come last.
  Tensors record(Tensors operands, const Aids& aids) const;

  // Then the first total is a maximum, the second the sum of exp(`shifted`), and all but the first
  // are linear in that. So they can be scaled whenever the maximum so far rises.
  bool is_running() const { return static_cast<bool>(shifted); }
  // Then its one total is a Reduce along batch axes or none, such as the gradient of a bias.
  bool folds_batch() const;
  std::int64_t flops() const;

  SweepAxes axes;
  std::vector<Total> totals;
  Tensors nodes, parameters, sources;
  // The products' Parameters along each side.
  Tensors own_operands, other_operands;
  // The scores less their maximum.
  Tensor shifted;
};

inline std::int64_t depth_of(const Tensor& operand) { return operand.shape().back(); }
// A source's operand along the other side.
inline const Tensor& other_operand(const Tensor& source) { return source->inputs[1]->inputs[0]; }
// The float without casts that change nothing, or whose rounding may be skipped.
Tensor without_casts(Tensor value);
// What `value` is made of, down to sources and folds.
Tensors parts_of(const Tensor& value);

// A copy of `roots` that shares all that is unchanged. `change` sees each node and its copy so far.
Tensors rewritten(const Tensors& roots,
                  const std::function<Tensor(const Tensor& old, const Tensor& copy)>& change);

}  // namespace steppe::gpu
