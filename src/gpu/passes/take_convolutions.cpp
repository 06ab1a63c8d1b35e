// A Convolve pads as it reads, and crops as it writes. So it also replaces the Pad before its
// windows, or the Slices after them.
#include <algorithm>

#include "compile/rewrite.h"
#include "gpu/kernels/product_tile.h"
#include "gpu/passes/convolution_forms.h"
#include "gpu/passes/passes.h"
#include "gpu/passes/unrounded.h"
#include "graph/prim.h"

namespace steppe::gpu {
namespace {

using graph::Convolution;
using graph::key;
using graph::Op;

// A range of the positions along the axes from `first` on.
struct Box {
  int first = 0;
  Shape start, end;

  int last() const { return first + static_cast<int>(start.size()); }
};

// Whether the node is a Cast, or a Reshape that changes only the axes from `count` on.
bool keeps_positions(const Tensor& node, int count) {
  if (node->op != Op::Reshape) return node->op == Op::Cast;
  const Shape& inner = node->inputs[0].shape();
  return inner.size() >= count && node.rank() >= count &&
         std::equal(inner.begin(), inner.begin() + count, node.shape().begin());
}

// Applies a node that `keeps_positions` to an operand whose first `count` axes have other lengths.
Tensor repeated_on(const Tensor& node, const Tensor& operand, int count) {
  if (node->op == Op::Cast) return graph::record_like(node, {operand});
  return prim::reshape(operand, graph::joined(graph::part_of(operand.shape(), 0, count),
                                              graph::part_of(node.shape(), count)));
}

// Strips any Pads from the images, and adds their leading zeros to `padding`.
Tensor unpadded(const Tensor& x, Shape& padding) {
  const int count = static_cast<int>(padding.size()) + 1;
  if (keeps_positions(x, count)) {
    const Tensor inner = unpadded(x->inputs[0], padding);
    return inner.is(x->inputs[0]) ? x : repeated_on(x, inner, count);
  }
  if (x->op != Op::Pad || x->attributes.step != Shape(x.rank(), 1)) return x;
  const Tensor& inner = x->inputs[0];
  if (inner.size() == 0 || inner.shape()[0] != x.shape()[0] ||
      graph::part_of(inner.shape(), count) != graph::part_of(x.shape(), count)) {
    return x;
  }
  for (int axis = 1; axis < count; ++axis) padding[axis - 1] += x->attributes.start[axis];
  return unpadded(inner, padding);
}

class ConvolutionRewriter {
 public:
  ConvolutionRewriter(const graph::Graph& graph, const Traits& traits)
      : rewriter_(graph), traits_(traits), kept_(kept_unrounded(graph)) {
    for (const Tensor& node : rewriter_.nodes()) {
      for (const Tensor& input : node->inputs) users_[key(input)].push_back(node);
    }
  }

  graph::Graph run() {
    return rewriter_.run([&](const Tensor& node) {
      if (!node->inputs.empty() && cropped_.contains(key(node->inputs[0]))) return after_crop(node);
      const Tensor copy = rewriter_.copy(
          node, [&](const graph::Graph& body) { return take_convolutions(body, traits_); });
      const std::optional<ConvolutionForm> form = form_of(copy);
      return form && has_kernel(form->convolution) ? take(node, *form) : copy;
    });
  }

 private:
  // The images' gradient has no kernel if an axis has both a stride and a dilation, since each
  // phase would then have other taps at other distances.
  static bool has_kernel(const Convolution& c) {
    for (int i = 0; c.made == Convolution::kImages && i < c.rank(); ++i) {
      if (c.strides[i] > 1 && c.dilations[i] > 1) return false;
    }
    return is_float(c.operand_dtype()) && c.rank() <= 3;
  }

  Tensor take(const Tensor& node, ConvolutionForm form) {
    Convolution& c = form.convolution;
    Shape& images = c.parts[Convolution::kImages].shape;
    if (c.made != Convolution::kImages) {
      form.parts[0] = unpadded(form.parts[0], c.padding);
      images = form.parts[0].shape();
    } else if (Box box{node->attributes.sliding.axis, graph::part_of(images, 1, c.rank() + 1),
                       Shape(c.rank(), 0)};
               widen_to_uses(box, node)) {
      c.padding = box.start;
      for (int i = 0; i < c.rank(); ++i) images[i + 1] = box.end[i] - box.start[i];
      cropped_[key(node)] = box;
    }
    narrow(node, form);
    return prim::cast(form.as_node(in_runs(c, form.parts)), node.dtype());
  }

  // Makes the operands 16-bit if they were widened from that. The result of a 16-bit Dot may be
  // 16-bit too. Ops that were written in float32, as a depthwise convolution is, give 16 bits only
  // if all their users would round anyway.
  void narrow(const Tensor& node, ConvolutionForm& form) const {
    Convolution& c = form.convolution;
    const int first = (c.made + 1) % 3, second = (c.made + 2) % 3;
    const Tensor a = before_widening(form.parts[first]), b = before_widening(form.parts[second]);
    if (!a || !b || a.dtype() != b.dtype() || node.dtype() != DType::Float32) return;
    if (is_half(c.operand_dtype()) ? !kept_.contains(key(node)) : is_only_cast(node, a.dtype()))
      c.parts[c.made].dtype = a.dtype();
    form.parts[first] = a;
    form.parts[second] = b;
    c.parts[first].dtype = c.parts[second].dtype = a.dtype();
  }

  // Records the Convolve, with its channels and filters padded to the multiples that tensor cores
  // need. With only one or two of either, the tensor cores would mostly multiply zeros, so those
  // are not padded.
  Tensor in_runs(Convolution c, const std::array<Tensor, 3>& parts) const {
    constexpr std::int64_t kRun = 8;
    const Shape shape = c.shape(c.made), zeros(shape.size(), 0), ones(shape.size(), 1);
    Shape& filters = c.parts[Convolution::kFilters].shape;
    if (has_tensor_kernel(c.operand_dtype(), traits_) && c.groups() == 1 &&
        std::min(filters.front(), filters.back()) > 2) {
      for (std::int64_t* count : {&filters.front(), &filters.back()})
        *count = (*count + kRun - 1) / kRun * kRun;
      c.parts[Convolution::kImages].shape.back() = filters.back();
      c.parts[Convolution::kOutputs].shape.back() = filters.front();
    }
    Tensors operands;
    for (int part = 0; part < 3; ++part) {
      if (part != c.made)
        operands.push_back(prim::pad(parts[part], zeros, ones, c.parts[part].shape));
    }
    return prim::slice(c.record(operands[0], operands[1]), zeros, ones, shape);
  }

  bool is_only_cast(const Tensor& node, DType dtype) const {
    return !is_result(node) && std::ranges::all_of(users_.at(key(node)), [&](const Tensor& user) {
      return user->op == Op::Cast ? user.dtype() == dtype
                                  : graph::is_view(user->op) && is_only_cast(user, dtype);
    });
  }

  bool is_result(const Tensor& node) const {
    const auto users = users_.find(key(node));
    return users == users_.end() || rewriter_.uses(node) > std::ssize(users->second);
  }

  // Widens the box to cover every part of the node that is used. Returns false unless all uses are
  // slices.
  bool widen_to_uses(Box& box, const Tensor& node) const {
    return !is_result(node) && std::ranges::all_of(users_.at(key(node)), [&](const Tensor& user) {
      if (keeps_positions(user, box.last())) return widen_to_uses(box, user);
      if (user->op != Op::Slice || user->attributes.step != Shape(user.rank(), 1)) return false;
      for (int axis = box.first; axis < box.last(); ++axis) {
        const std::int64_t start = user->attributes.start[axis];
        const int i = axis - box.first;
        box.start[i] = std::min(box.start[i], start);
        box.end[i] = std::max(box.end[i], start + user.shape()[axis]);
      }
      return true;
    });
  }

  Tensor after_crop(const Tensor& node) {
    const Box box = cropped_.at(key(node->inputs[0]));
    const Tensor& operand = rewriter_(node->inputs[0]);
    if (node->op != Op::Slice) {
      cropped_[key(node)] = box;
      return repeated_on(node, operand, box.last());
    }
    Shape start = node->attributes.start;
    for (int axis = box.first; axis < box.last(); ++axis)
      start[axis] -= box.start[axis - box.first];
    return prim::slice(operand, start, node->attributes.step, node.shape());
  }

  compile::Rewriter rewriter_;
  const Traits& traits_;
  graph::NodeSet kept_;
  graph::NodeMap<Tensors> users_;
  // The nodes whose replacements hold only the positions in the box.
  graph::NodeMap<Box> cropped_;
};

}  // namespace

graph::Graph take_convolutions(const graph::Graph& graph, const Traits& traits) {
  return ConvolutionRewriter(graph, traits).run();
}

}  // namespace steppe::gpu
