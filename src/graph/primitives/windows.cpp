// The view of sliding windows, and its transpose. The compiler may give an AddWindows a second
// operand, by which the first is multiplied.
#include "graph/primitives/windows.h"

#include <algorithm>

#include "graph/element_types.h"
#include "graph/message.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/primitives/views.h"
#include "graph/traverse.h"

namespace steppe {

Tensor prim::windows(const Tensor& x, const graph::Sliding& sliding) {
  return graph::record(Op::Windows, {x}, {.sliding = sliding});
}

Tensor prim::add_windows(const Tensor& x, const graph::Sliding& sliding, const Shape& shape) {
  const Tensor terms = is_half(x.dtype()) ? cast(x, DType::Float32) : x;
  return cast(graph::record(Op::AddWindows, {terms}, {.shape = shape, .sliding = sliding}),
              x.dtype());
}

namespace graph {
namespace {

// The offsets of all indices along some axes of a layout, in C order.
Shape offsets_along(const Layout& layout, int first, int end) {
  const Shape strides = part_of(layout.strides, first, end);
  Shape offsets;
  for_each_offset(part_of(layout.shape, first, end), strides, strides,
                  [&](std::int64_t offset, std::int64_t) { offsets.push_back(offset); });
  return offsets;
}

TensorSpec windows_spec(const Node& node) {
  return {node.inputs[0].dtype(), checked_windows(node, node.inputs[0].shape())};
}

TensorSpec add_windows_spec(const Node& node) {
  check_wide_floats(node);
  const Shape windows = checked_windows(node, node.attributes.shape);
  for (const Tensor& input : node.inputs) {
    if (input.shape() != windows) {
      throw ShapeError(message("add_windows: the windows of shape ", node.attributes.shape,
                               " have shape ", windows, ", not ", input.shape()));
    }
  }
  return {node.inputs[0].dtype(), node.attributes.shape};
}

void add_windows_reference(const Node& node, const Arrays& inputs, const Array& out) {
  const Array terms = multiplied(inputs);
  const Layout target = Layout::c_order(out.spec.shape).slid(node.attributes.sliding);
  std::vector<double> totals(element_count(out.spec.shape));
  visit_dtype(out.spec.dtype, [&]<class T>(T) {
    for_each_offset(target.shape, c_order_strides(target.shape), target.strides,
                    [&](std::int64_t from, std::int64_t to) {
                      totals[to] += convert<double>(terms.as<T>()[from]);
                    });
    for (std::size_t i = 0; i < totals.size(); ++i) out.as<T>()[i] = convert<T>(totals[i]);
  });
}

}  // namespace

Shape checked_windows(const Node& node, const Shape& source) {
  const Sliding& sliding = node.attributes.sliding;
  const int rank = sliding.rank();
  bool fits = rank > 0 && sliding.strides.size() == rank && sliding.dilations.size() == rank &&
              sliding.axis >= 0 && sliding.axis + rank <= source.size();
  for (int i = 0; fits && i < rank; ++i) {
    const std::int64_t length = source[sliding.axis + i];
    fits = std::min({length, sliding.lengths[i], sliding.strides[i], sliding.dilations[i]}) > 0 &&
           sliding.lengths[i] - 1 <= (length - 1) / sliding.dilations[i];
  }
  if (!fits) {
    throw ShapeError(message(primitive(node.op).name, ": windows of shape ", sliding.lengths,
                             " with strides ", sliding.strides, " and dilations ",
                             sliding.dilations, " do not fit ", source, " from axis ",
                             sliding.axis));
  }
  return Layout::c_order(source).slid(sliding).shape;
}

void check_wide_floats(const Node& node) {
  const DType first = node.inputs.front().dtype();
  const DType last = node.inputs.back().dtype();
  if (first != last || (first != DType::Float32 && first != DType::Float64)) {
    throw DTypeError(message(primitive(node.op).name, ": needs float32 or float64 throughout, not ",
                             first, first != last ? message(" and ", last) : ""));
  }
}

std::vector<Split> sliding_splits(const Node& node) {
  std::vector<Split> splits = aligned_splits(node);
  splits.resize(node.attributes.sliding.axis);
  return splits;
}

bool shows_windows(Tensor x) {
  while (is_view(x->op) && x->op != Op::Windows) x = x->inputs[0];
  return x->op == Op::Windows;
}

WindowGrid::WindowGrid(const Shape& source, const Sliding& sliding)
    : items(product_of(source, 0, sliding.axis)),
      item_size(product_of(source, sliding.axis, source.size())),
      columns(product_of(source, sliding.axis + sliding.rank(), source.size())) {
  const Layout windows = Layout::c_order(source).slid(sliding);
  const int last = sliding.axis + sliding.rank() - 1;
  line_length = windows.shape[last];
  window_stride = windows.strides[last];
  line_offsets = offsets_along(windows, sliding.axis, last);
  element_offsets = offsets_along(windows, last + 1, last + 1 + sliding.rank());
}

void define_windows(PrimitiveTable& table) {
  table[Op::Windows] = {"windows",
                        windows_spec,
                        view_reference,
                        [](const Backward& b) {
                          return prim::add_windows(b.cotangent, b.attributes.sliding,
                                                   b.input().shape());
                        },
                        sliding_splits,
                        vectorize_by_fields,
                        {1, 1, field::kSliding}};
  table[Op::AddWindows] = {
      "add_windows",
      add_windows_spec,
      add_windows_reference,
      [](const Backward& b) {
        const Tensor terms = prim::windows(b.cotangent, b.attributes.sliding);
        return b.inputs.size() == 1 ? terms : prim::mul(terms, b.inputs[1 - b.operand]);
      },
      sliding_splits,
      vectorize_by_fields,
      {1, 1, field::kShape | field::kSliding},
      cost_of_reading<0>};
}

}  // namespace graph
}  // namespace steppe
