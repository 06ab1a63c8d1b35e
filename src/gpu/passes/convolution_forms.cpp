#include "gpu/passes/convolution_forms.h"

#include <algorithm>
#include <numeric>

#include "gpu/passes/unrounded.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"
#include "graph/primitives/views.h"
#include "graph/primitives/windows.h"
#include "graph/traverse.h"

namespace steppe::gpu {
namespace {

using graph::Convolution;
using graph::joined;
using graph::Op;
using graph::part_of;

// Each axis is named by its number among the axes of the windows. The axes of a group's filters are
// not among those, and get names from kMaxRank up.
using Names = std::vector<int>;

struct Named {
  Tensor value;
  Names names;
};

// The two factors of a sum of products, and its result.
using Contraction = std::array<Named, 3>;

Names numbers(int first, int count) {
  Names names(count);
  std::iota(names.begin(), names.end(), first);
  return names;
}

// The names here are provisional, and only say which axes are the same. The result of a SumProducts
// keeps all axes.
Contraction contraction_of(const Tensor& node) {
  const Tensor &a = node->inputs[0], &b = node->inputs[1];
  if (node->op != Op::Dot) {
    const Names all = numbers(0, a.rank());
    return {Named{a, all}, {b, all}, {node, all}};
  }
  const graph::DotAxes axes(*node.node());
  const Names batch = numbers(0, axes.batch_axes), m = numbers(axes.batch_axes, axes.m_axes);
  const Names k = numbers(a.rank() - axes.k_axes, axes.k_axes), n = numbers(a.rank(), axes.n_axes);
  return {Named{a, joined(batch, m, k)}, {b, joined(batch, k, n)}, {node, joined(batch, m, n)}};
}

Tensor under_views_to_windows(Tensor x) {
  while (graph::is_view(x->op) && x->op != Op::Windows) x = x->inputs[0];
  return x;
}

std::optional<graph::Layout> layout_over_windows(const Tensor& x) {
  if (!graph::is_view(x->op) || x->op == Op::Windows) return graph::Layout::c_order(x.shape());
  const std::optional<graph::Layout> inner = layout_over_windows(x->inputs[0]);
  return inner ? graph::view_layout(*x.node(), *inner) : std::nullopt;
}

// Pairs each axis of a view that is longer than 1 with the axis of the viewed node. Returns nothing
// unless the view only permutes those axes.
std::optional<std::vector<std::pair<int, int>>> axes_under(const Tensor& view) {
  const std::optional<graph::Layout> layout = layout_over_windows(view);
  const Shape shape = under_views_to_windows(view).shape(), strides = graph::c_order_strides(shape);
  if (!layout || view.size() != element_count(shape)) return std::nullopt;
  std::vector<std::pair<int, int>> pairs;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape()[axis] == 1) continue;
    int own = 0;
    while (own < shape.size() &&
           (shape[own] != view.shape()[axis] || strides[own] != layout->strides[axis])) {
      ++own;
    }
    if (own == shape.size()) return std::nullopt;
    pairs.emplace_back(axis, own);
  }
  return pairs;
}

// Renames the axes. `known` pairs a provisional name with the axis of the windows that it stands
// for.
void name_after_windows(Contraction& arrays, const std::vector<std::pair<int, int>>& known) {
  for (Named& array : arrays) {
    for (int axis = 0; axis < array.value.rank(); ++axis) {
      int& name = array.names[axis];
      const auto found = std::ranges::find(known, name, &std::pair<int, int>::first);
      name = array.value.shape()[axis] == 1 ? -1
             : found != known.end()         ? found->second
                                            : kMaxRank + name;
    }
  }
}

// An order of the axes that has the `wanted` names first. Returns an empty order if a name is
// missing, or if another axis is not a broadcast.
std::vector<int> order_for(const Named& x, const Names& wanted) {
  std::vector<int> order;
  for (const int name : wanted) {
    order.push_back(static_cast<int>(std::ranges::find(x.names, name) - x.names.begin()));
    if (order.back() == x.value.rank()) return {};
  }
  const std::optional<graph::Layout> layout = layout_over_windows(x.value);
  for (int axis = 0; axis < x.value.rank(); ++axis) {
    if (std::ranges::count(order, axis) > 0) continue;
    if (x.value.shape()[axis] > 1 && (!layout || layout->strides[axis] != 0)) return {};
    order.push_back(axis);
  }
  return order;
}

Tensor arranged(const Tensor& x, const std::vector<int>& order, const Shape& shape) {
  const Tensor in_order = prim::transpose(x, order);
  Shape once = in_order.shape();
  for (int axis = x.rank() - 1; element_count(once) > element_count(shape); --axis) once[axis] = 1;
  return prim::reshape(prim::slice(in_order, Shape(x.rank(), 0), Shape(x.rank(), 1), once), shape);
}

// The windows have shape (batch..., windows..., window..., groups and channels...).
std::optional<ConvolutionForm> form_with(const Shape& windows, const graph::Sliding& sliding,
                                         Convolution::Part made, const Tensor& images,
                                         const Named& filters, const Named& outputs) {
  const int rank = sliding.rank(), first_tap = sliding.axis + rank, end = first_tap + rank;
  Names positions, taps, groups, channels, own;
  std::int64_t group_count = 1, channel_count = 1, own_count = 1;
  for (int axis = 0; axis < windows.size(); ++axis) {
    if (windows[axis] == 1) continue;
    const bool is_group = std::ranges::count(outputs.names, axis) > 0;
    (axis < first_tap ? positions
     : axis < end     ? taps
     : is_group       ? groups
                      : channels)
        .push_back(axis);
    if (axis >= end) (is_group ? group_count : channel_count) *= windows[axis];
  }
  for (int axis = 0; axis < filters.value.rank(); ++axis) {
    if (filters.names[axis] < kMaxRank) continue;
    own.push_back(filters.names[axis]);
    own_count *= filters.value.shape()[axis];
  }
  std::vector<int> image_order = numbers(0, first_tap);
  for (const int name : joined(groups, channels)) image_order.push_back(name - rank);
  for (int axis = first_tap; axis < images.rank(); ++axis) {
    if (images.shape()[axis] == 1) image_order.push_back(axis);
  }
  const std::array values{images, filters.value, outputs.value};
  const std::array orders{image_order, order_for(filters, joined(groups, own, taps, channels)),
                          order_for(outputs, joined(positions, groups, own))};
  if (orders[1].empty() || orders[2].empty()) return std::nullopt;

  const Shape batch{graph::product_of(windows, 0, sliding.axis)}, all{group_count * own_count};
  const std::array shapes{joined(batch, part_of(images.shape(), sliding.axis, first_tap),
                                 Shape{group_count * channel_count}),
                          joined(all, sliding.lengths, Shape{channel_count}),
                          joined(batch, part_of(windows, sliding.axis, first_tap), all)};
  ConvolutionForm form{{made, {}, sliding.strides, sliding.dilations, Shape(rank, 0)}};
  for (int part = 0; part < 3; ++part) {
    form.convolution.parts[part] = {values[part].dtype(), shapes[part]};
    if (part != made) form.parts[part] = arranged(values[part], orders[part], shapes[part]);
  }
  form.as_node = [made, rank, first = sliding.axis, order = orders[made],
                  own_shape = values[made].shape()](const Tensor& part) {
    Shape shape;
    for (const int axis : order) shape.push_back(own_shape[axis]);
    if (made == Convolution::kImages) std::copy_n(&part.shape()[1], rank, &shape[first]);
    return prim::transpose(prim::reshape(part, shape), graph::inverse_order(order));
  };
  return form;
}

std::optional<ConvolutionForm> form_of_added_windows(const Tensor& node) {
  Tensor terms = node->inputs[0];
  if (node->inputs.size() == 2) terms = prim::mul(terms, node->inputs[1]);
  // A product of depth 1 has become a Mul in 16 bits, followed by a widening cast.
  if (const Tensor narrow = before_widening(terms)) terms = narrow;
  const Tensor product = under_views_to_windows(terms);
  const bool multiplies =
      (product->op == Op::Dot || product->op == Op::Mul) && product->inputs.size() == 2;
  const auto pairs = multiplies ? axes_under(terms) : std::nullopt;
  if (!pairs) return std::nullopt;
  Contraction arrays = contraction_of(product);
  std::vector<std::pair<int, int>> known;
  for (const auto& [axis, own] : *pairs) known.emplace_back(arrays[2].names[own], axis);
  name_after_windows(arrays, known);
  for (const int i : {0, 1}) {
    if (auto form = form_with(terms.shape(), node->attributes.sliding, Convolution::kImages, node,
                              arrays[i], arrays[1 - i])) {
      return form;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<ConvolutionForm> form_of(const Tensor& node) {
  if (node->op == Op::AddWindows) return form_of_added_windows(node);
  if ((node->op != Op::Dot && node->op != Op::SumProducts) || node->inputs.size() != 2)
    return std::nullopt;
  for (const int i : {0, 1}) {
    const Tensor windows = under_views_to_windows(node->inputs[i]);
    auto known = windows->op == Op::Windows ? axes_under(node->inputs[i]) : std::nullopt;
    if (!known) continue;
    Contraction arrays = contraction_of(node);
    for (auto& pair : *known) pair.first = arrays[i].names[pair.first];
    name_after_windows(arrays, *known);
    const auto form_if = [&](Convolution::Part made, const Named& filters, const Named& outputs) {
      return form_with(windows.shape(), windows->attributes.sliding, made, windows->inputs[0],
                       filters, outputs);
    };
    if (auto form = form_if(Convolution::kOutputs, arrays[1 - i], arrays[2])) return form;
    if (auto form = form_if(Convolution::kFilters, arrays[2], arrays[1 - i])) return form;
  }
  return std::nullopt;
}

}  // namespace steppe::gpu
