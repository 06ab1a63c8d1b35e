// A kernel must copy an operand whose axes are out of order. These rules move the transposition to
// a smaller value, or on to where it may meet its inverse, as between channels-first layers.
#include <algorithm>
#include <numeric>

#include "compile/rules.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"
#include "graph/primitives/views.h"
#include "graph/primitives/windows.h"
#include "graph/traverse.h"

namespace steppe::compile {
namespace {

using graph::Op;
using Order = std::vector<int>;

bool is_transposed(const Tensor& value) {
  return value->op == Op::Transpose && !value->attributes.barrier && !graph::shows_windows(value);
}

Order unchanged_order(int rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// `x` with the axes from `first` on in this order.
Tensor reordered(const Tensor& x, int first, const Order& part) {
  Order order = unchanged_order(x.rank());
  for (std::size_t i = 0; i < part.size(); ++i) order[first + i] = first + part[i];
  return prim::transpose(x, order);
}

// The order in which `count` axes from `first` lie in memory. Empty if nothing is to be gained.
Order stored_order(const Tensor& x, int first, int count) {
  if (!is_transposed(x)) return {};
  Order order = unchanged_order(count);
  const Order& axes = x->attributes.axes;
  std::sort(order.begin(), order.end(),
            [&](int a, int b) { return axes[first + a] < axes[first + b]; });
  Order long_axes = order;
  std::erase_if(long_axes, [&](int axis) { return x.shape()[first + axis] == 1; });
  return std::is_sorted(long_axes.begin(), long_axes.end()) ? Order() : order;
}

Tensor reduce_in_stored_order(const Tensor& x) {
  const Tensor& terms = x->inputs[0];
  if (stored_order(terms, 0, terms.rank()).empty()) return {};
  const Order& order = terms->attributes.axes;
  graph::Attributes attributes = x->attributes;
  for (int& axis : attributes.axes) axis = order[axis];
  std::sort(attributes.axes.begin(), attributes.axes.end());
  return prim::transpose(graph::record_like(x, terms->inputs, std::move(attributes)), order);
}

Tensor gather_in_stored_order(const Tensor& x) {
  const Order order = stored_order(x->inputs[0], 0, x->attributes.batch);
  if (order.empty() || x.size() >= x->inputs[0].size()) return {};
  const Tensor picked =
      graph::record_like(x, {reordered(x->inputs[0], 0, order), reordered(x->inputs[1], 0, order)});
  return reordered(picked, 0, graph::inverse_order(order));
}

// Reorders a product's axes to suit how its larger operand lies in memory. Only the largest of the
// operands and the result decides, so that the rewriting ends.
Tensor multiply_in_stored_order(const Tensor& x) {
  const graph::DotAxes axes(*x.node());
  const Tensor& a = x->inputs[0];
  const Tensor& b = x->inputs[1];
  if (x->inputs.size() != 2) return {};
  // The order of the left operand's rows always decides, though. The result can take its rows in
  // any order, while the operand would have to be copied.
  const bool moves_rows = axes.batch_axes == 0 && axes.k_axes == 1 && is_transposed(a) &&
                          a->attributes.axes.back() == a.rank() - 1;
  const bool a_leads = moves_rows || a.size() > b.size();
  const Tensor& larger = a_leads ? a : b;
  if (!moves_rows && (a.size() == b.size() || larger.size() <= x.size())) return {};
  const int batch = axes.batch_axes;
  const int after_m = batch + axes.m_axes;
  if (const Order order = stored_order(larger, a_leads ? after_m : batch, axes.k_axes);
      !order.empty()) {
    if (graph::shows_windows(a_leads ? b : a)) return {};
    return graph::record_like(x, {reordered(a, after_m, order), reordered(b, batch, order)});
  }
  const int first = a_leads ? batch : batch + axes.k_axes;
  const Order order = stored_order(larger, first, a_leads ? axes.m_axes : axes.n_axes);
  if (order.empty()) return {};
  const Tensor moved = reordered(larger, first, order);
  return reordered(graph::record_like(x, {a_leads ? moved : a, a_leads ? b : moved}),
                   a_leads ? batch : after_m, graph::inverse_order(order));
}

// Moves a Transpose behind an element-wise op. That is needless if the last axis stays last, since
// a chain reads whole rows in any order at no cost, except to keep a bias next to its product. The
// transposition of a matrix is best left to the product that made it.
Tensor compute_in_stored_order(const Tensor& x) {
  const auto first = std::find_if(x->inputs.begin(), x->inputs.end(), is_transposed);
  const auto is_of_product = [](const Tensor& input) {
    return is_transposed(input) && input->inputs[0]->op == Op::Dot;
  };
  if (first == x->inputs.end() || (x.rank() < 3 && std::ranges::any_of(x->inputs, is_of_product)))
    return {};
  const Order& order = (*first)->attributes.axes;
  const bool adds_bias = x->op == Op::Add && is_of_product(*first);
  if ((order.back() == x.rank() - 1 && !adds_bias) || stored_order(*first, 0, x.rank()).empty())
    return {};
  return in_stored_order(x);
}

}  // namespace

Tensor in_stored_order(const Tensor& x) {
  const auto first = std::ranges::find_if(x->inputs, is_transposed);
  if (first == x->inputs.end()) return {};
  const Order& order = (*first)->attributes.axes;
  const Shape& stored_shape = (*first)->inputs[0].shape();
  Tensors inputs;
  for (const Tensor& input : x->inputs) {
    if (is_transposed(input) && input->attributes.axes == order) {
      inputs.push_back(input->inputs[0]);
    } else if (input->op == Op::Broadcast && input->inputs[0].size() < x.size()) {
      const Tensor& source = input->inputs[0];
      const Shape shape = graph::joined(Shape(x.rank() - source.rank(), 1), source.shape());
      inputs.push_back(prim::broadcast(
          prim::transpose(prim::reshape(source, shape), graph::inverse_order(order)),
          stored_shape));
    } else {
      return {};
    }
  }
  return prim::transpose(graph::record_like(x, inputs), order);
}

Tensor move_transposes(const Tensor& x) {
  if (std::none_of(x->inputs.begin(), x->inputs.end(), is_transposed)) return {};
  switch (x->op) {
    case Op::Reduce: return reduce_in_stored_order(x);
    case Op::Gather: return gather_in_stored_order(x);
    case Op::Dot: return multiply_in_stored_order(x);
    default: return graph::is_elementwise(x->op) ? compute_in_stored_order(x) : Tensor();
  }
}

}  // namespace steppe::compile
