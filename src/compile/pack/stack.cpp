#include "compile/pack/stack.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "graph/prim.h"
#include "graph/primitives/views.h"
#include "graph/traverse.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;

// Whether the node is a view that repeats no element.
bool picks_elements(const Tensor& node) {
  return node->op == Op::Slice || node->op == Op::Transpose ||
         (node->op == Op::Reshape && !node->attributes.barrier);
}

// The value that a part's elements are picked from, and their positions there in C order.
struct Origin {
  explicit Origin(const Tensor& part) : source(part), positions(part.size()) {
    std::iota(positions.begin(), positions.end(), 0);
  }

  Tensor source;
  std::vector<std::int64_t> positions;
};

Origin picks_of(const Tensor& part) {
  Origin origin(part);
  for (; picks_elements(origin.source); origin.source = Tensor(origin.source->inputs[0])) {
    if (origin.source->op == Op::Reshape) continue;
    const graph::Layout layout =
        graph::view_layout(*key(origin.source),
                           graph::Layout::c_order(origin.source->inputs[0].shape()))
            .value();
    for (std::int64_t& position : origin.positions) {
      std::int64_t rest = std::exchange(position, layout.offset);
      for (std::size_t axis = layout.shape.size(); axis-- > 0; rest /= layout.shape[axis])
        position += rest % layout.shape[axis] * layout.strides[axis];
    }
  }
  return origin;
}

Tensor as_vector(const Tensor& x) { return prim::reshape(x, {x.size()}); }

// Gives the constants one table as their source.
void tabulate_constants(std::vector<Origin>& origins) {
  std::vector<Origin*> constants;
  for (Origin& origin : origins) {
    if (origin.source->op == Op::Constant) constants.push_back(&origin);
  }
  if (constants.empty()) return;
  const DType dtype = constants[0]->source.dtype();
  const auto array = graph::Array::uninitialised({dtype, {std::ssize(constants)}});
  const Tensor table = graph::data(array);
  for (std::int64_t i = 0; i < std::ssize(constants); ++i) {
    std::memcpy(array.data() + i * size_of(dtype), &constants[i]->source->attributes.bits,
                size_of(dtype));
    constants[i]->source = table;
    constants[i]->positions = {i};
  }
}

// Makes one vector the source of all origins, and returns it. Several sources are concatenated into
// it. Of a source that is mostly unused, only the parts are copied.
Tensor join_sources(const Tensors& parts, std::vector<Origin>& origins) {
  constexpr std::int64_t kMostWaste = 8;
  graph::NodeMap<std::int64_t> used, starts;
  for (std::size_t i = 0; i < parts.size(); ++i) used[key(origins[i].source)] += parts[i].size();
  if (used.size() == 1) return as_vector(origins[0].source);
  Tensors sources;
  std::int64_t end = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    Origin& origin = origins[i];
    if (origin.source.size() > kMostWaste * used.at(key(origin.source))) origin = Origin(parts[i]);
    const auto [start, is_new] = starts.try_emplace(key(origin.source), end);
    for (std::int64_t& position : origin.positions) position += start->second;
    if (!is_new) continue;
    sources.push_back(as_vector(origin.source));
    end += origin.source.size();
  }
  return prim::concat(sources, 0);
}

}  // namespace

Tensor in_a_row(const Tensors& parts) {
  std::vector<Origin> origins;
  for (const Tensor& part : parts) origins.push_back(picks_of(part));
  tabulate_constants(origins);
  const Tensor all = join_sources(parts, origins);

  std::vector<std::int64_t> indices;
  for (const Origin& origin : origins)
    indices.insert(indices.end(), origin.positions.begin(), origin.positions.end());
  const std::int64_t count = std::ssize(indices);
  const std::int64_t step = count > 1 ? indices[1] - indices[0] : 1;
  const auto breaks_step = [step](std::int64_t a, std::int64_t b) { return b - a != step; };
  if (step != 0 && std::ranges::adjacent_find(indices, breaks_step) == indices.end())
    return prim::slice(all, {indices[0]}, {step}, {count});
  return prim::gather(all, Tensor::from_vector(indices, {count}), {.wrap_negative = false});
}

}  // namespace steppe::compile
