#include "graph/loop_sequences.h"

#include <algorithm>

#include "graph/context.h"
#include "graph/known_values.h"
#include "graph/prim.h"
#include "graph/primitives/slices.h"
#include "graph/primitives/views.h"

namespace steppe::graph {
namespace {

// Evaluating the indices of all steps must stay cheap beside the loop itself. Both limits are
// estimates.
constexpr std::int64_t kMostIndicesInAStep = 1 << 10;
constexpr std::int64_t kMostStepsToFollow = 1 << 18;

// At position t of the loop, consecutive indices start from first + t * stride.
struct Progression {
  std::int64_t first = 0;
  std::int64_t stride = 0;
};

// Null unless the indices form such a progression within [0, length). `wrap`, which is `length` or
// 0, is added to negative indices.
std::optional<Progression> progression_of(const ScanParts& scan, const Tensor& indices,
                                          std::int64_t length, std::int64_t wrap) {
  std::optional<StepEvaluator> evaluator = StepEvaluator::of(scan, indices, kMostIndicesInAStep);
  if (!evaluator) return std::nullopt;
  const std::int64_t steps = scan.layout.length, count = indices.size();
  Progression found;
  for (std::int64_t step = 0; step < steps; ++step) {
    const Array* values = evaluator->next();
    if (values == nullptr) return std::nullopt;
    for (std::int64_t i = 0; i < count; ++i) {
      std::int64_t index = indices.dtype() == DType::Int64 ? values->as<std::int64_t>()[i]
                                                           : values->as<std::int32_t>()[i];
      if (index < 0) index += wrap;
      if (index < 0 || index >= length) return std::nullopt;
      if (step == 0 && i == 0) found.first = index;
      if (step == 1 && i == 0) found.stride = index - found.first;
      if (index != found.first + step * found.stride + i) return std::nullopt;
    }
  }
  if (!scan.layout.reverse) return found;
  return Progression{found.first + (steps - 1) * found.stride, -found.stride};
}

// A block that moves along one axis of an array, by `stride` for each of the loop's positions.
struct MovingBlock {
  Shape start;
  Shape block;
  int axis = 0;
  std::int64_t stride = 0;
  std::int64_t steps = 0;

  // Whether the blocks lie side by side.
  bool tiles() const { return std::abs(stride) == block[axis]; }
  // If they do, the corner and the extent of the region that they cover.
  Shape corner() const {
    Shape least = start;
    least[axis] += std::min<std::int64_t>(0, (steps - 1) * stride);
    return least;
  }
  Shape extent() const {
    Shape all = block;
    all[axis] *= steps;
    return all;
  }
  // Reverses a stack of blocks if they move backwards through the array.
  Tensor in_order(const Tensor& stack) const {
    if (stride > 0) return stack;
    Shape from(stack.rank(), 0), step(stack.rank(), 1);
    from[0] = steps - 1;
    step[0] = -1;
    return prim::slice(stack, from, step, stack.shape());
  }

  // The blocks, stacked.
  Tensor read(const Tensor& array) const {
    Shape apart = block, step(block.size(), 1);
    apart.insert(apart.begin() + axis, steps);
    if (!tiles()) step[axis] = stride;
    const Tensor all = prim::slice(array, tiles() ? corner() : start, step, extent());
    const Tensor stack = with_axis_moved(prim::reshape(all, apart), axis, 0);
    return tiles() ? in_order(stack) : stack;
  }

  // `array` with a stack of blocks put in or added. The blocks must lie side by side.
  Tensor write(Op fold, const Tensor& array, const Tensor& stack) const {
    const Tensor blocks = in_order(prim::reshape(stack, joined(Shape{steps}, block)));
    const Tensor all = prim::reshape(with_axis_moved(blocks, 0, axis), extent());
    if (all.shape() != array.shape()) return prim::update_slice(fold, array, all, {corner()});
    return fold == Op::Add ? prim::add(array, all) : all;
  }
};

std::optional<MovingBlock> motion_of_rows(const ScanParts& scan, const Tensor& node) {
  const Tensor& array = node->inputs[0];
  const int axis = node->attributes.batch;
  Tensor indices = node->inputs[1];
  const std::int64_t count = product_of(indices.shape(), axis, indices.rank());
  // The indices must be the same for all positions along the batch axes.
  if (indices->op == Op::Broadcast && indices->inputs[0].rank() + axis <= indices.rank())
    indices = Tensor(indices->inputs[0]);
  if (indices.size() != count) return std::nullopt;
  const std::int64_t length = array.shape()[axis];
  const auto found =
      progression_of(scan, indices, length, node->attributes.wrap_negative ? length : 0);
  if (!found) return std::nullopt;
  MovingBlock moving{Shape(array.rank(), 0), array.shape(), axis, found->stride,
                     scan.layout.length};
  moving.start[axis] = found->first;
  moving.block[axis] = count;
  return moving;
}

std::optional<MovingBlock> motion_of_block(const ScanParts& scan, const Tensor& node) {
  const prim::Corner corner = corner_of(node->attributes, node->inputs);
  MovingBlock moving{
      .start = corner.start, .block = block_shape(*key(node)), .steps = scan.layout.length};
  for (std::size_t i = 0; i < corner.axes.size(); ++i) {
    const int axis = corner.axes[i];
    const std::int64_t places = node->inputs[0].shape()[axis] - moving.block[axis] + 1;
    const auto found = progression_of(scan, corner.offsets[i], places, 0);
    if (!found || (found->stride != 0 && moving.stride != 0)) return std::nullopt;
    moving.start[axis] = found->first;
    if (found->stride != 0) std::tie(moving.axis, moving.stride) = std::pair(axis, found->stride);
  }
  return moving;
}

bool takes_rows(const Tensor& node) { return node->op == Op::Gather || node->op == Op::Scatter; }

std::optional<MovingBlock> motion_of(const ScanParts& scan, const Tensor& node) {
  const Tensor& array = node->inputs[0];
  if (node.size() == 0 || array.rank() >= kMaxRank) return std::nullopt;
  auto moving = takes_rows(node) ? motion_of_rows(scan, node) : motion_of_block(scan, node);
  const bool suits =
      moving && moving->stride != 0 && (moving->tiles() || moving->block[moving->axis] == 1);
  return suits ? moving : std::nullopt;
}

struct StackedWrite {
  int carry;
  Op fold;
  MovingBlock moving;
};

}  // namespace

Tensors record_with_sequences(const ScanParts& scan) {
  const ScanLayout& layout = scan.layout;
  const Graph& body = scan.body;
  if (layout.length < 2 || layout.length > kMostStepsToFollow) return record_scan(scan);
  const Tensors nodes = sorted_nodes(body.results);
  NodeMap<Tensor> invariants;
  for (std::size_t i = layout.first_invariant(); i < body.parameters.size(); ++i)
    invariants[key(body.parameters[i])] = scan.operands[i];

  Tensors reads, xs;
  for (const Tensor& node : nodes) {
    if ((node->op != Op::Gather && node->op != Op::SliceAt) ||
        !invariants.contains(key(node->inputs[0])))
      continue;
    const std::optional<MovingBlock> moving = motion_of(scan, node);
    if (!moving) continue;
    const LabelScope label(node->label);
    reads.push_back(node);
    xs.push_back(prim::reshape(moving->read(invariants.at(key(node->inputs[0]))),
                               joined(Shape{layout.length}, node.shape())));
  }

  const NodeMap<int> uses = count_uses(nodes, body.results);
  Tensors carries = part_of(body.results, 0, layout.carries), ys;
  std::vector<StackedWrite> writes;
  for (int i = 0; i < layout.carries; ++i) {
    const Tensor& node = body.results[i];
    const Op fold = node->attributes.fold;
    if ((node->op != Op::Scatter && node->op != Op::UpdateSlice) ||
        (fold != Op::Identity && fold != Op::Add) || !node->inputs[0].is(body.parameters[i]) ||
        uses.at(key(node)) > 1 || uses.at(key(body.parameters[i])) > 1)
      continue;
    const std::optional<MovingBlock> moving = motion_of(scan, node);
    if (!moving || !moving->tiles()) continue;
    writes.push_back({i, fold, *moving});
    ys.push_back(node->inputs[takes_rows(node) ? 2 : 1]);
    carries[i] = body.parameters[i];
  }
  if (reads.empty() && writes.empty()) return record_scan(scan);

  ScanParts stacking{
      joined(part_of(scan.operands, 0, layout.carries), xs, part_of(scan.operands, layout.carries)),
      layout};
  stacking.layout.xs += static_cast<int>(xs.size());
  stacking.layout.ys += static_cast<int>(ys.size());
  {
    const InternalScope internal;
    const Tensors boundary = joined(part_of(body.parameters, 0, layout.carries), reads,
                                    part_of(body.parameters, layout.carries));
    stacking.body.parameters = parameters_like(boundary);
    stacking.body.results =
        Substitution(boundary, stacking.body.parameters)
            .rebuild_all(joined(carries, ys, part_of(body.results, layout.carries)));
  }
  const Tensors outputs = record_scan(stacking);
  Tensors results =
      joined(part_of(outputs, 0, layout.carries), part_of(outputs, layout.carries + ys.size()));
  for (std::size_t i = 0; i < writes.size(); ++i) {
    const StackedWrite& each = writes[i];
    results[each.carry] =
        each.moving.write(each.fold, scan.operands[each.carry], outputs[layout.carries + i]);
  }
  return results;
}

}  // namespace steppe::graph
