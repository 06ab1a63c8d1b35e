#include "compile/quantised/stored_lookups.h"

#include <map>

#include "compile/forms/arranging.h"
#include "compile/forms/progression.h"
#include "compile/quantised/integer_codes.h"
#include "compile/rules.h"
#include "graph/prim.h"

namespace steppe::compile {
namespace {

// Makes the values that a table is made of again, with only the looked-up rows.
class RowPicker {
 public:
  RowPicker(const Tensor& gather, Nest& nest)
      : gather_(gather), count_(gather->inputs[1].size()), nest_(nest) {}

  Tensor run() {
    const Tensor rows = picked({gather_->inputs[0], &nest_}, 0);
    return rows && is_converted_ && is_looked_up_ ? prim::reshape(rows, gather_.shape()) : Tensor();
  }

 private:
  // The table's rows lie along `axis` of the value. Empty if it cannot be taken apart.
  Tensor picked(const Nested& given, int axis) {
    constexpr std::size_t kMostNodes = 64;
    const Nested value = given.outermost();
    const auto [found, is_new] = known_.try_emplace({value.tensor->id, axis});
    if (is_new && known_.size() <= kMostNodes) found->second = make(value, axis);
    return found->second;
  }

  Tensor make(const Nested& value, int axis) {
    const Tensor& node = value.tensor;
    Shape shape = node.shape();
    shape[axis] = count_;
    if (graph::known_fill(node)) return refill(node, shape);
    if (node->op == graph::Op::Parameter) return looked_up(nest_.bring_in(value), axis);
    if (node->inputs.empty() || node->attributes.barrier) return {};
    const Tensor& first = node->inputs[0];
    graph::Attributes attributes = node->attributes;
    int inner = axis;
    switch (node->op) {
      case graph::Op::Broadcast:
        inner -= node.rank() - first.rank();
        if (inner < 0 || first.shape()[inner] == 1)
          return prim::broadcast(nest_.bring_in(value.input(0)), shape);
        break;
      case graph::Op::Reshape: inner = axis_after_reshape(node.shape(), first.shape(), axis); break;
      case graph::Op::Transpose: inner = attributes.axes[axis]; break;
      case graph::Op::Slice:
        if (first.shape()[axis] != node.shape()[axis] || attributes.step[axis] != 1) return {};
        break;
      case graph::Op::Concat:
        if (attributes.axis == axis) return {};
        break;
      default:
        if (!graph::is_elementwise(node->op)) return {};
        is_converted_ = is_converted_ || node->op == graph::Op::Cast || is_byte(node.dtype());
    }
    if (inner < 0) return {};
    if (!attributes.shape.empty()) attributes.shape = shape;
    Tensors inputs;
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      if (!inputs.emplace_back(picked(value.input(i), inner))) return {};
    }
    return graph::record_like(node, std::move(inputs), std::move(attributes));
  }

  Tensor looked_up(const Tensor& table, int axis) {
    is_looked_up_ = true;
    graph::Attributes attributes = gather_->attributes;
    attributes.batch = axis;
    const Tensor indices =
        prim::broadcast(prim::reshape(gather_->inputs[1], {count_}),
                        graph::joined(graph::part_of(table.shape(), 0, axis), Shape{count_}));
    return graph::record_like(gather_, {table, indices}, std::move(attributes));
  }

  const Tensor& gather_;
  std::int64_t count_;
  Nest& nest_;
  std::map<std::pair<std::uint64_t, int>, Tensor> known_;
  bool is_converted_ = false, is_looked_up_ = false;
};

}  // namespace

Tensor look_up_as_stored(const Tensor& gather, Nest& nest) {
  const Tensor& table = gather->inputs[0];
  if (gather->attributes.batch > 0 || gather.size() == 0 || 2 * gather.size() > table.size() ||
      Nested{table, &nest}.outermost().tensor->op == graph::Op::Parameter)
    return {};
  return RowPicker(gather, nest).run();
}

}  // namespace steppe::compile
