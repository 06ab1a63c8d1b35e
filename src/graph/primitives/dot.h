// The axes of a Dot: (B..., M..., K...) times (B..., K..., N...) gives (B..., M..., N...). The
// compiler may give it a third operand, of the result's shape, which is added, and may make the
// result of 16-bit floats a float32. It may also give it MulOrZero or MulAbsorbing as `fold`, which
// then replaces the multiplication in each term.
#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/node.h"

namespace steppe::graph {

struct DotAxes {
  DotAxes(const Attributes& attributes, const Tensors& inputs);
  explicit DotAxes(const Node& node) : DotAxes(node.attributes, node.inputs) {}

  // How many axes each group has.
  int batch_axes, m_axes, k_axes, n_axes;
  // How many elements each group has.
  std::int64_t batch = 1, m = 1, k = 1, n = 1;

  std::int64_t flops() const { return 2 * batch * m * k * n; }
  // Whether the result is at least twice as large as either operand.
  bool expands() const { return 2 * k <= m && 2 * k <= n; }
};

template <class T>
T term_of_dot(Op fold, T a, T b) {
  return (fold != Op::Identity && a == 0) || (fold == Op::MulAbsorbing && b == 0) ? 0 : a * b;
}

// The plain kernel, on operands in C order. `addend` may be null, or the same as `out`.
void plain_dot(DType dtype, const DotAxes& axes, const std::byte* a, const std::byte* b,
               const std::byte* addend, std::byte* out, Op fold = Op::Identity);

// `x` with the `first` axes after its `batch` axes moved to the end.
Tensor swap_groups(const Tensor& x, int batch, int first);

}  // namespace steppe::graph
