#include "gpu/loops/row_values.h"

#include "gpu/kernels/formulas.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/running_fold.h"
#include "graph/primitives/indexing.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::Layout;
using graph::message;
using graph::Op;

// The coordinate of element `index` along one axis.
Code coordinate(const Shape& shape, std::size_t axis, const Code& index) {
  const std::int64_t inner = element_count(graph::part_of(shape, axis + 1));
  const bool is_outermost = inner * shape[axis] == element_count(shape);
  return message("(", index, inner > 1 ? message(" / ", inner) : "",
                 is_outermost ? "" : message(" % ", shape[axis]), ")");
}

}  // namespace

Code position_in(Source& source, const Layout& layout, const Code& index) {
  if (element_count(layout.shape) == 1) return message(layout.offset);
  if (layout.is_c_order())
    return layout.offset == 0 ? index : message("(", index, " + ", layout.offset, ")");
  Code sum;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] != 0)
      sum += message(" + ", coordinate(layout.shape, axis, index), " * ", layout.strides[axis]);
  }
  return sum.empty() ? message(layout.offset) : source.let("int", layout.offset, sum);
}

Code RowPlace::offset(Source& source, const Code& index) const {
  Layout own{place.shape(), place.strides()};
  Code start;
  if (axis >= 0) {
    own.shape[axis] /= rows;
    start += message("row * ", source.word(own.strides[axis] * own.shape[axis]), " + ");
  }
  if (is_stack) {
    own.shape[0] = 1;
    start += message("turn * ", source.word(own.strides[0]), " + ");
  }
  return start + (own.is_c_order() ? index : source.offsets(index, own.shape, {own.strides})[0]);
}

RowPlace RowValues::operand(int position) const {
  return {operands_[position], body_.split.operands[position],
          position >= body_.layout.carries && position < body_.layout.first_invariant(),
          body_.rows};
}

Code RowValues::in_operand(const Tensor& view, const Code& index) {
  return position_in(
      s_, graph::view_layout(*key(view), Layout::c_order(view->inputs[0].shape())).value(), index);
}

Code RowValues::stored(const Tensor& value, const Code& index) {
  if (graph::is_view(value->op)) return stored(value->inputs[0], in_operand(value, index));
  const RowPlace from = operand(body_.position_of(value));
  return message(s_.pointer(from.place), "[", from.offset(s_, index), "]");
}

Code RowValues::at(const Tensor& value, const Code& index) {
  if (graph::is_view(value->op)) return at(value->inputs[0], in_operand(value, index));
  if (const auto found = known_.find({key(value), index}); found != known_.end())
    return found->second;
  Code element = shared_ ? shared_(value, index) : "";
  if (element.empty()) element = computed(value, index);
  return known_[{key(value), index}] = s_.let(type_of(value.dtype()), element);
}

Code RowValues::computed(const Tensor& node, const Code& index) {
  switch (node->op) {
    case Op::Constant: return s_.constant(node.dtype(), node->attributes.bits);
    case Op::Iota: return converted(DType::Int64, node.dtype(), "(i64)" + index);
    case Op::Parameter: {
      const RowPlace from = operand(body_.position_of(node));
      return s_.load(from.place, from.offset(s_, index));
    }
    case Op::Reduce: return folded_terms(node, index);
    case Op::Gather: return gathered(node, index);
    case Op::Pad: return padded(node, index);
    default: break;
  }
  Codes operands;
  for (const Tensor& input : node->inputs) operands.push_back(at(input, index));
  return formula(s_, *key(node), operands);
}

Code RowValues::folded_terms(const Tensor& node, const Code& index) {
  const Tensor& terms = node->inputs[0];
  const Shape strides = graph::c_order_strides(terms.shape());
  Layout along{Shape(terms.rank(), 1), strides};
  for (const int axis : node->attributes.axes) along.shape[axis] = terms.shape()[axis];
  const std::int64_t count = element_count(along.shape);
  const Code first = position_in(s_, {node.shape(), strides}, index);
  const RunningFold fold(s_, node->attributes.fold, node.dtype(), count);
  const auto known_outside = known_;
  const Code term = s_.open_loop("0", message(count));
  fold.take(at(terms, s_.let("int", first, " + ", position_in(s_, along, term))));
  s_.close();
  known_ = known_outside;
  return fold.total();
}

Code RowValues::gathered(const Tensor& node, const Code& index) {
  const graph::IndexedRows rows(*key(node));
  const Code position = s_.let("int", index, " / ", rows.width);
  const CheckedIndex checked =
      check_index(s_, *key(node), builder_.status(), at(node->inputs[1], position));
  const Code row =
      message(position, " / ", rows.count, " * ", rows.length, " + (int)", checked.index);
  const Code element = at(node->inputs[0], s_.let("int", "(", row, ") * ", rows.width, " + ", index,
                                                  " % ", rows.width));
  return message(checked.is_valid, " ? ", element, " : 0");
}

Code RowValues::padded(const Tensor& node, const Code& index) {
  const Shape& inner = node->inputs[0].shape();
  const graph::Attributes& window = node->attributes;
  Code is_inside = "1", position = "0";
  for (std::size_t axis = 0; axis < inner.size(); ++axis) {
    if (node.shape()[axis] == 1) continue;
    const Code apart =
        s_.let("int", coordinate(node.shape(), axis, index), " - ", window.start[axis]);
    const Code own = s_.let("int", apart, " / ", window.step[axis]);
    is_inside += message(" && ", own, " * ", window.step[axis], " == ", apart, " && ", own,
                         " >= 0 && ", own, " < ", inner[axis]);
    position = message("(", position, " * ", inner[axis], " + ", own, ")");
  }
  is_inside = s_.let("int", is_inside);
  const Code element = at(node->inputs[0], s_.let("int", is_inside, " ? ", position, " : 0"));
  return message(is_inside, " ? ", element, " : 0");
}

}  // namespace steppe::gpu
