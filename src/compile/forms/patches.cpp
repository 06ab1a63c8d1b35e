#include <algorithm>

#include "compile/forms/forms.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"
#include "graph/traverse.h"

namespace steppe::compile {
namespace {

using graph::joined;
using graph::Op;
using graph::part_of;

// If `flat` is `apart` with its last axes merged into one, the lengths of those axes. Otherwise
// empty.
Shape flattened_axes(const Shape& apart, const Shape& flat) {
  const std::size_t kept = flat.size() - 1;
  if (flat.empty() || apart.size() <= flat.size() ||
      part_of(apart, 0, kept) != part_of(flat, 0, kept))
    return {};
  return part_of(apart, kept);
}

Shape axes_of_patch(const Tensor& x) {
  if (x->op != Op::Reshape || x->attributes.barrier || x->inputs[0]->op != Op::Windows) return {};
  return flattened_axes(x->inputs[0].shape(), x.shape());
}

}  // namespace

Tensor multiply_windows(const Tensor& dot) {
  const Tensor& a = dot->inputs[0];
  const Tensor& b = dot->inputs[1];
  if (dot->inputs.size() != 2 || dot->attributes.batch > 0) return {};
  if (const Shape patch = axes_of_patch(a); !patch.empty() && dot->attributes.contracted == 1) {
    if (a->inputs[0].rank() + b.rank() > kMaxRank) return {};
    graph::Attributes attributes = dot->attributes;
    attributes.contracted = static_cast<int>(patch.size());
    const Tensor kernel = prim::reshape(b, joined(patch, part_of(b.shape(), 1)));
    return graph::record_like(dot, {a->inputs[0], kernel}, std::move(attributes));
  }
  // The kernel's gradient.
  const int last = a.rank() - 1;
  if (a->op != Op::Transpose || dot->attributes.contracted != last ||
      a->attributes.axes[0] != last || !std::ranges::is_sorted(part_of(a->attributes.axes, 1)) ||
      axes_of_patch(a->inputs[0]).empty())
    return {};
  const Tensor& windows = a->inputs[0]->inputs[0];
  if (windows.rank() + b.rank() > kMaxRank) return {};
  return prim::reshape(graph::record_like(dot, {graph::swap_groups(windows, 0, last), b}),
                       dot.shape());
}

Tensor add_product_as_windows(const Tensor& add_windows) {
  const Tensor& patches = add_windows->inputs[0];
  if (add_windows->inputs.size() != 1 || patches->op != Op::Reshape || patches->attributes.barrier)
    return {};
  const Tensor& dot = patches->inputs[0];
  const Shape patch = flattened_axes(patches.shape(), dot.shape());
  if (dot->op != Op::Dot || patch.empty() || dot->inputs.size() != 2 ||
      dot->inputs[1].rank() != 2 || dot->attributes.batch > 0 || dot->attributes.contracted != 1 ||
      patch.size() >= kMaxRank)
    return {};
  const Tensor& b = dot->inputs[1];
  const Tensor kernel = prim::reshape(b, joined(Shape{b.shape()[0]}, patch));
  return graph::record_like(add_windows, {graph::record_like(dot, {dot->inputs[0], kernel})});
}

}  // namespace steppe::compile
