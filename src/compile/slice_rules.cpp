// Rules that keep the work on a block of a large value in proportion to the block.
#include <algorithm>

#include "compile/rules.h"
#include "graph/primitive.h"
#include "graph/primitives/slices.h"
#include "graph/traverse.h"

namespace steppe::compile {
namespace {

using graph::Op;

std::optional<std::int64_t> known_index(const Tensor& x) {
  if (x->op != Op::Constant) return {};
  const std::uint64_t bits = x->attributes.bits;
  return x.dtype() == DType::Int32 ? static_cast<std::int32_t>(bits)
                                   : static_cast<std::int64_t>(bits);
}

Tensor under_reshape(const Tensor& x) {
  return x->op == Op::Reshape && !x->attributes.barrier ? x->inputs[0] : x;
}

bool is_updater(const Tensor& x) { return graph::primitive(under_reshape(x)->op).updates_in_place; }

// The value that `node` comes from by slicing, updating and concatenating.
const graph::Node* first_version(const graph::Node* node) {
  while (node->op == Op::Slice || node->op == Op::Reshape || node->op == Op::Concat ||
         graph::primitive(node->op).updates_in_place)
    node = graph::key(node->op == Op::Concat ? node->inputs.back() : node->inputs[0]);
  return node;
}

// Whether `x` is a few blocks added into zeros, as the gradient of a few slices is.
bool is_blocks_in_zeros(Tensor x) {
  constexpr int kFewBlocks = 8;
  for (int i = 0; i < kFewBlocks && x->op == Op::UpdateSlice && x->attributes.fold == Op::Add;
       ++i) {
    x = x->inputs[0];
    if (graph::is_zeros(x)) return true;
  }
  return false;
}

// `total` plus a Pad or Concat that is mostly zeros, or else an empty Tensor.
Tensor with_parts_added(Tensor total, const Tensor& term) {
  const graph::Attributes& a = term->attributes;
  if (term->op != Op::Concat && (term->op != Op::Pad || a.step != Shape(term.rank(), 1))) return {};
  std::int64_t elements = 0;
  for (const Tensor& part : term->inputs) elements += graph::is_zeros(part) ? 0 : part.size();
  if (2 * elements > term.size()) return {};
  if (term->op == Op::Pad)
    return elements == 0 ? total : prim::update_slice(Op::Add, total, term->inputs[0], {a.start});
  Shape start(term.rank(), 0);
  for (const Tensor& part : term->inputs) {
    if (!graph::is_zeros(part)) total = prim::update_slice(Op::Add, total, part, {start});
    start[a.axis] += part.shape()[a.axis];
  }
  return total;
}

// Whether `x` is an update, a Concat with one, or an update that a loop or branch returns.
bool is_updated(Tensor x) {
  while (x->op == Op::Reshape || x->op == Op::Transpose) x = x->inputs[0];
  if (x->op == Op::Concat) return std::ranges::any_of(x->inputs, is_updater);
  if (x->op != Op::Result) return is_updater(x);
  return std::ranges::any_of(x->inputs[0]->attributes.bodies, [&](const auto& body) {
    return under_reshape(body->results[x->attributes.index])->op == Op::UpdateSlice;
  });
}

// `total` plus a term that is mostly zeros, as updates of `total`. Otherwise empty. Blocks at
// constant offsets are added so only if `total` is updated in place anyway: elsewhere a plain Add
// is better, since it joins the chain around it.
Tensor add_in_place(const Tensor& total, const Tensor& given) {
  const Tensor term = under_reshape(given);
  const auto like_term = [&] { return prim::reshape(total, term.shape()); };
  Tensor sum;
  if (is_blocks_in_zeros(term)) {
    Tensors inputs = term->inputs;
    inputs[0] = graph::is_zeros(inputs[0]) ? like_term() : prim::add(like_term(), inputs[0]);
    sum = graph::record_like(term, std::move(inputs));
  } else if ((term->op == Op::Pad || term->op == Op::Concat) && is_updated(total)) {
    sum = with_parts_added(like_term(), term);
  }
  return sum ? prim::reshape(sum, total.shape()) : Tensor();
}

}  // namespace

// Drops the check of a constant index that is in range. One that is out of range is left to fail
// when the program runs.
Tensor drop_passed_check(const Tensor& x) {
  const graph::IndexRange range = graph::primitive(x->op).index_range(*x.node());
  std::optional<std::int64_t> index = known_index(x->inputs[0]);
  if (index && *index < 0 && x->attributes.wrap_negative) *index += range.length;
  if (!index || *index < 0 || *index > range.length - range.extent) return {};
  return graph::record(Op::Constant, {},
                       {.dtype = DType::Int64, .bits = static_cast<std::uint64_t>(*index)});
}

Tensor use_known_offsets(const Tensor& x) {
  const prim::Corner given = graph::corner_of(x->attributes, x->inputs);
  const Shape& block = graph::block_shape(*x.node());
  prim::Corner corner{given.start};
  for (std::size_t i = 0; i < given.axes.size(); ++i) {
    const int axis = given.axes[i];
    if (const std::optional<std::int64_t> offset = known_index(given.offsets[i])) {
      corner.start[axis] =
          std::clamp<std::int64_t>(*offset, 0, x->inputs[0].shape()[axis] - block[axis]);
    } else {
      corner.axes.push_back(axis);
      corner.offsets.push_back(given.offsets[i]);
    }
  }
  if (corner.axes == given.axes) return {};
  return x->op == Op::SliceAt
             ? prim::slice_at(x->inputs[0], corner, block)
             : prim::update_slice(x->attributes.fold, x->inputs[0], x->inputs[1], corner);
}

// The gradient of a block that is read and then replaced clears the block and adds to it again.
// That is one write.
Tensor add_to_cleared_block(const Tensor& x) {
  const Tensor& cleared = x->inputs[0];
  if (x->attributes.fold != Op::Add || cleared->op != Op::UpdateSlice ||
      cleared->attributes.fold != Op::Identity || !graph::is_zeros(cleared->inputs[1]) ||
      cleared->inputs[1].shape() != x->inputs[1].shape()) {
    return {};
  }
  const prim::Corner own = graph::corner_of(x->attributes, x->inputs),
                     other = graph::corner_of(cleared->attributes, cleared->inputs);
  const bool is_same = own.start == other.start && own.axes == other.axes &&
                       std::ranges::equal(own.offsets, other.offsets, {}, graph::key, graph::key);
  return is_same ? prim::update_slice(Op::Identity, cleared->inputs[0], x->inputs[1], own)
                 : Tensor();
}

// Where a part is sliced out, updated and put back, it is concatenated with the rest instead. The
// whole is then not read again, and so the part can be updated in place.
Tensor restack_updated_part(const Tensor& x) {
  const Tensor &whole = x->inputs[0], &part = x->inputs[1];
  const Op made_by = under_reshape(part)->op;
  if (x->attributes.fold != Op::Identity || !x->attributes.axes.empty() || part.size() == 0)
    return {};
  if (!is_updater(part) &&
      (made_by != Op::Concat || std::ranges::none_of(under_reshape(part)->inputs, is_updater)))
    return {};
  const auto axis =
      static_cast<int>(std::ranges::mismatch(part.shape(), x.shape()).in1 - part.shape().begin());
  if (axis == x.rank() ||
      graph::part_of(part.shape(), axis + 1) != graph::part_of(x.shape(), axis + 1) ||
      first_version(graph::key(part)) != first_version(graph::key(whole))) {
    return {};
  }
  const std::int64_t start = x->attributes.start[axis], end = start + part.shape()[axis];
  return prim::concat({prim::slice_axis(whole, axis, 0, start), part,
                       prim::slice_axis(whole, axis, end, x.shape()[axis] - end)},
                      axis);
}

Tensor add_blocks_in_place(const Tensor& x) {
  const Tensor sum = add_in_place(x->inputs[0], x->inputs[1]);
  return sum ? sum : add_in_place(x->inputs[1], x->inputs[0]);
}

}  // namespace steppe::compile
