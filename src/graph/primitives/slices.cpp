// The primitives that read or write a block whose place may be known only at run time.
#include "graph/primitives/slices.h"

#include <cstring>

#include "graph/message.h"
#include "graph/primitive.h"
#include "graph/primitives/elementwise.h"
#include "graph/traverse.h"

namespace steppe::graph {

prim::Corner corner_of(const Attributes& attributes, const Tensors& inputs) {
  return {attributes.start, attributes.axes,
          part_of(inputs, inputs.size() - attributes.axes.size())};
}

const Shape& block_shape(const Node& node) {
  return node.op == Op::SliceAt ? node.attributes.shape : node.inputs[1].shape();
}

Shape reach_of_block(const Node& node) {
  Shape reach = block_shape(node);
  for (const int axis : node.attributes.axes) reach[axis] = node.inputs[0].shape()[axis];
  return reach;
}

BlockWindow::BlockWindow(const Node& node, const Layout& whole)
    : layout(whole.window(node.attributes.start, Shape(whole.shape.size(), 1), block_shape(node))) {
  for (const int axis : node.attributes.axes)
    shifts.push_back({whole.strides[axis], whole.shape[axis] - layout.shape[axis]});
}

namespace {

TensorSpec block_spec(const Node& node) {
  const std::string_view name = primitive(node.op).name;
  const Attributes& a = node.attributes;
  const std::size_t first_offset = node.op == Op::SliceAt ? 1 : 2;
  if (node.inputs.size() != first_offset + a.axes.size())
    throw ValueError(message(name, ": takes ", first_offset + a.axes.size(), " operands"));
  const TensorSpec& whole = node.inputs[0].spec();
  const Shape& block = block_shape(node);
  bool fits = block.size() == whole.shape.size() && a.start.size() == block.size();
  for (std::size_t axis = 0; fits && axis < block.size(); ++axis)
    fits =
        a.start[axis] >= 0 && block[axis] >= 0 && a.start[axis] <= whole.shape[axis] - block[axis];
  if (!fits)
    throw ShapeError(message(name, ": a block of shape ", block, " at ", a.start, " does not fit ",
                             whole.shape));
  for (std::size_t i = 0; i < a.axes.size(); ++i) {
    check_axis(node, a.axes[i], block);
    if ((i > 0 && a.axes[i] <= a.axes[i - 1]) || a.start[a.axes[i]] != 0)
      throw AxisError(message(name, ": axis ", a.axes[i], " is out of order, or has two starts"));
    const TensorSpec& offset = node.inputs[first_offset + i].spec();
    if (offset != TensorSpec{DType::Int64, {}})
      throw DTypeError(message(name, ": an offset must be an int64 scalar, not ", offset));
  }
  if (node.op == Op::SliceAt) return {whole.dtype, block};
  if (a.fold != Op::Identity && a.fold != Op::Add)
    throw ValueError(message(name, ": cannot fold with ", primitive(a.fold).name));
  if (node.inputs[1].dtype() != whole.dtype)
    throw DTypeError(message(name, ": ", whole.dtype, " and ", node.inputs[1].dtype(), " differ"));
  return whole;
}

// The layout of the block within its array, which is in C order.
Layout located_block(const Node& node, const Arrays& inputs) {
  BlockWindow window(node, Layout::c_order(inputs[0].spec.shape));
  std::size_t next = inputs.size() - window.shifts.size();
  for (const BlockWindow::Shift& shift : window.shifts)
    window.layout.offset += shift.by(*inputs[next++].as<std::int64_t>());
  return window.layout;
}

void slice_at_reference(const Node& node, const Arrays& inputs, const Array& out) {
  if (out.spec.bytes() == 0) return;
  const Layout from = located_block(node, inputs);
  copy_strided(out.spec.dtype, from.shape, inputs[0].data() + from.offset * size_of(out.spec.dtype),
               from.strides, out.data(), c_order_strides(from.shape));
}

void update_slice_reference(const Node& node, const Arrays& inputs, const Array& out) {
  const DType dtype = out.spec.dtype;
  std::memcpy(out.data(), inputs[0].data(), out.spec.bytes());
  Array block = inputs[1];
  if (block.spec.bytes() == 0) return;
  if (node.attributes.fold == Op::Add) {
    block = Array::uninitialised(block.spec);
    slice_at_reference(node, inputs, block);
    plain_loop(Op::Add, dtype)({.columns = element_count(block.spec.shape),
                                .out = block.data(),
                                .in = {{block.data()}, {inputs[1].data()}}});
  }
  const Layout to = located_block(node, inputs);
  copy_strided(dtype, to.shape, block.data(), c_order_strides(to.shape),
               out.data() + to.offset * size_of(dtype), to.strides);
}

Tensor slice_at_gradient(const Backward& b) {
  return prim::update_slice(Op::Add, prim::full_like(b.input(), 0), b.cotangent,
                            corner_of(b.attributes, b.inputs));
}

Tensor update_slice_gradient(const Backward& b) {
  const prim::Corner corner = corner_of(b.attributes, b.inputs);
  if (b.operand == 1) return prim::slice_at(b.cotangent, corner, b.input().shape());
  if (b.attributes.fold == Op::Add) return b.cotangent;
  return prim::update_slice(Op::Identity, b.cotangent, prim::full_like(b.inputs[1], 0), corner);
}

// The splits are along the axes that the block covers whole.
std::vector<Split> block_splits(const Node& node) {
  const std::size_t arrays = node.inputs.size() - node.attributes.axes.size();
  std::vector<Split> splits;
  for (int axis = 0; axis < node.spec.shape.size(); ++axis) {
    if (block_shape(node)[axis] != node.inputs[0].shape()[axis]) continue;
    splits.push_back({std::vector<int>(arrays, axis), {axis}});
    splits.back().operands.resize(node.inputs.size(), kWhole);
  }
  return splits;
}

// Serves only where the offsets are shared. Otherwise the decomposition is vectorised, into gathers
// or scatters.
Tensor vectorize_at_shared_corner(const Batching& b) {
  const std::size_t arrays = b.inputs.size() - b.node->attributes.axes.size();
  if (std::ranges::count(part_of(b.mapped, arrays), true) > 0) return {};
  Tensors inputs = b.inputs;
  for (int i = 0; i < arrays; ++i) inputs[i] = b.batched(i);
  return vectorize_by_fields(b.node, std::move(inputs));
}

// Takes a block out, or puts it in, one axis at a time.
class AxisByAxis {
 public:
  AxisByAxis(const Node& node, const Tensors& inputs)
      : node_(node), block_(block_shape(node)), positions_(block_.size()) {
    const prim::Corner corner = corner_of(node.attributes, inputs);
    for (std::size_t i = 0; i < corner.axes.size(); ++i) {
      const std::int64_t count = block_[corner.axes[i]];
      const Tensor first = prim::broadcast(corner.offsets[i], {count});
      positions_[corner.axes[i]] =
          count == 1 ? first : prim::add(first, prim::iota(DType::Int64, count));
    }
  }

  Tensor cut(const Tensor& x, int axis) const {
    if (!positions_[axis]) return prim::slice_axis(x, axis, start(axis), block_[axis]);
    return prim::gather(x, indices(x, axis), indexing(axis));
  }

  // `x`, which is already cut to the block along the axes before `axis`, with the block put in.
  Tensor paste(const Tensor& x, int axis, const Tensor& block) const {
    const Op fold = node_.attributes.fold;
    if (axis == x.rank()) return fold == Op::Add ? prim::add(x, block) : block;
    if (positions_[axis] && is_whole_after(x, axis))
      return prim::scatter(fold, x, indices(x, axis), block, indexing(axis));
    Tensor part = paste(cut(x, axis), axis + 1, block);
    if (positions_[axis])
      return prim::scatter(Op::Identity, x, indices(x, axis), part, indexing(axis));
    if (part.shape() == x.shape()) return part;
    const std::int64_t end = start(axis) + block_[axis];
    return prim::concat({prim::slice_axis(x, axis, 0, start(axis)), part,
                         prim::slice_axis(x, axis, end, x.shape()[axis] - end)},
                        axis);
  }

 private:
  std::int64_t start(int axis) const { return node_.attributes.start[axis]; }
  prim::Indexing indexing(int axis) const {
    return {axis, false, std::string(primitive(node_.op).name)};
  }
  Tensor indices(const Tensor& x, int axis) const {
    return prim::broadcast(positions_[axis],
                           joined(part_of(x.shape(), 0, axis), Shape{block_[axis]}));
  }
  bool is_whole_after(const Tensor& x, int axis) const {
    const std::vector<int>& axes = node_.attributes.axes;
    return axes.back() == axis && part_of(x.shape(), axis + 1) == part_of(block_, axis + 1);
  }

  const Node& node_;
  const Shape& block_;
  // Empty along the axes whose start is known.
  Tensors positions_;
};

Tensor slice_at_by_gathers(const Node& node, const Tensors& inputs) {
  const AxisByAxis steps(node, inputs);
  Tensor block = inputs[0];
  for (int axis = 0; axis < block.rank(); ++axis) block = steps.cut(block, axis);
  return block;
}

}  // namespace

void define_slices(PrimitiveTable& table) {
  table[Op::SliceAt] = {.name = "slice_at",
                        .spec = block_spec,
                        .reference = slice_at_reference,
                        .gradient = slice_at_gradient,
                        .splits = block_splits,
                        .coding = {3, kAnyNumber, field::kShape | field::kStart | field::kAxes},
                        .decompose = slice_at_by_gathers,
                        .vectorize_shared = vectorize_at_shared_corner};
  table[Op::UpdateSlice] = {.name = "update_slice",
                            .spec = block_spec,
                            .reference = update_slice_reference,
                            .gradient = update_slice_gradient,
                            .splits = block_splits,
                            .coding = {3, kAnyNumber, field::kStart | field::kAxes | field::kFold},
                            .cost = cost_of_reading<1>,
                            .decompose =
                                [](const Node& node, const Tensors& inputs) {
                                  return AxisByAxis(node, inputs).paste(inputs[0], 0, inputs[1]);
                                },
                            .vectorize_shared = vectorize_at_shared_corner,
                            .updates_in_place = true};
}

}  // namespace steppe::graph
