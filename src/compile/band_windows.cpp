#include "compile/band_windows.h"

#include <algorithm>

#include "compile/forms/arranging.h"
#include "compile/rewrite.h"
#include "compile/teams.h"
#include "compile/tiling.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"
#include "graph/primitives/windows.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;

// `count` equal parts of an axis, stacked.
Tensor bands_of(const Tensor& x, int axis, std::int64_t count) {
  Shape shape = x.shape();
  shape[axis] /= count;
  shape.insert(shape.begin() + axis, count);
  return with_axes_moved(prim::reshape(x, shape), axis, 0);
}

Tensor parameter_for_a_step(const Tensor& stack) {
  return graph::parameter({stack.dtype(), graph::part_of(stack.shape(), 1)});
}

// An AddWindows of a product (col2im, as in a convolution's input gradient) has to store all
// windows first. With strides of 1, the same result is a convolution of the padded operand with the
// reversed kernel, which can be banded. Empty for other strides or operands.
Tensor as_convolution(const graph::Node& add_windows, const Tensors& inputs) {
  const graph::Sliding& sliding = add_windows.attributes.sliding;
  const Tensor& dot = inputs[0];
  if (inputs.size() != 1 || dot->op != Op::Dot || dot->inputs.size() != 2 || dot.size() == 0 ||
      dot.rank() == kMaxRank || sliding.strides != Shape(sliding.rank(), 1)) {
    return {};
  }
  const graph::DotAxes axes(*key(dot));
  if (axes.batch_axes != 0 || axes.m_axes != sliding.axis + sliding.rank() || axes.k_axes != 1)
    return {};

  const Tensor& x = dot->inputs[0];
  const Tensor& kernel = dot->inputs[1];
  Shape border(x.rank(), 0);
  Shape padded = x.shape();
  Shape last(kernel.rank(), 0);
  Shape direction(kernel.rank(), 1);
  for (int i = 0; i < sliding.rank(); ++i) {
    border[sliding.axis + i] = sliding.span(i) - 1;
    padded[sliding.axis + i] += 2 * (sliding.span(i) - 1);
    last[i + 1] = sliding.lengths[i] - 1;
    direction[i + 1] = -1;
  }
  const Tensor reversed =
      with_axes_moved(prim::slice(kernel, last, direction, kernel.shape()), 0, sliding.rank());
  // Every band would otherwise copy the reversed kernel.
  const Tensor in_order = flattened_and_restored(reversed);
  const Tensor windows = prim::windows(prim::pad(x, border, Shape(x.rank(), 1), padded), sliding);
  graph::Attributes attributes = dot->attributes;
  attributes.contracted = sliding.rank() + 1;
  return graph::record_like(dot, {windows, in_order}, attributes);
}

// How many bands to make of `bytes` of windows. The count must divide `length`, so a length with
// few divisors leaves a choice between bands that overflow the cache and thin ones, each of which
// starts a product and goes over the `revisited` bytes.
std::int64_t band_count(std::int64_t length, std::int64_t bytes, std::int64_t revisited,
                        std::int64_t cache_bytes) {
  constexpr std::int64_t kBytesOfAStart = 32 << 10;
  std::int64_t more =
      std::clamp<std::int64_t>(bytes / std::max(cache_bytes / 4, revisited), 2, length);
  std::int64_t fewer = more;
  while (length % more != 0) ++more;
  while (length % fewer != 0) --fewer;
  const auto cost = [&](std::int64_t count) {
    return count * (revisited + std::min(kBytesOfAStart, cache_bytes / 16)) +
           std::max<std::int64_t>(bytes - count * (cache_bytes / 2), 0);
  };
  return cost(fewer) < cost(more) ? fewer : more;
}

// A loop over bands of the left operand's longer side, or the product itself if that is small.
Tensor banded(const Tensor& dot, std::int64_t cache_bytes) {
  const graph::DotAxes axes(*key(dot));
  const Tensor& a = dot->inputs[0];
  const Tensor& b = dot->inputs[1];
  if (a.spec().bytes() <= cache_bytes) return dot;
  const bool cuts_rows = axes.m >= axes.k;
  // Every band reads or writes all of these bytes, so a smaller band would gain nothing.
  const std::int64_t revisited = (cuts_rows ? b : dot).spec().bytes();
  if (a.spec().bytes() <= 2 * std::max(b.spec().bytes(), dot.spec().bytes())) return dot;

  int axis = axes.batch_axes + (cuts_rows ? 0 : axes.m_axes);
  while (a.shape()[axis] == 1) ++axis;
  const std::int64_t length = a.shape()[axis];
  const std::int64_t count = band_count(length, a.spec().bytes(), revisited, cache_bytes);
  if (count == 1) return dot;

  Tensors operands{bands_of(a, axis, count),
                   cuts_rows ? b : bands_of(b, axis - axes.m_axes, count)};
  Tensors parts{parameter_for_a_step(operands[0]),
                cuts_rows ? graph::parameter(b.spec()) : parameter_for_a_step(operands[1])};
  const bool has_addend = dot->inputs.size() == 3;
  if (cuts_rows && has_addend) {
    operands.push_back(bands_of(dot->inputs[2], axis, count));
    parts.push_back(parameter_for_a_step(operands[2]));
  }
  const Tensor band = banded(graph::record_like(dot, parts), cache_bytes);
  // The stacks come before the invariant.
  for (Tensors* list : {&operands, &parts}) std::swap((*list)[1], list->back());
  const graph::Attributes loop{
      .scan = {.length = count, .xs = cuts_rows && !has_addend ? 1 : 2, .ys = cuts_rows ? 1 : 0},
      .bodies = {graph::share({parts, {band}})}};
  Tensor result = graph::record_results(Op::Scan, operands, loop)[0];
  if (!cuts_rows) return has_addend ? prim::add(result, dot->inputs[2]) : result;
  return prim::reshape(with_axes_moved(result, 0, axis), dot.shape());
}

// Replaces an AddWindows by a banded convolution if its windows would not fit in the cache.
// Otherwise empty.
Tensor gathered_instead(const graph::Node& node, const Tensors& inputs, std::int64_t cache_bytes) {
  const int positions = node.attributes.sliding.axis + node.attributes.sliding.rank();
  // The border is extra work, which only a large image hides.
  if (inputs[0].spec().bytes() <= 2 * cache_bytes ||
      4 * graph::product_of(node.spec.shape, 0, positions) >
          5 * graph::product_of(inputs[0].shape(), 0, positions)) {
    return {};
  }
  const Tensor convolution = as_convolution(node, inputs);
  return convolution ? banded(convolution, cache_bytes) : Tensor();
}

class Banding {
 public:
  explicit Banding(std::int64_t own_cache_bytes) : own_cache_bytes_(own_cache_bytes) {}

  graph::Graph run(const graph::Graph& graph, int threads) {
    // Bands are sized for at most this many threads' caches, so that the workspace does not grow
    // with the threads.
    constexpr int kMostCaches = 4;
    const std::int64_t cache_bytes = own_cache_bytes_ * std::min(threads, kMostCaches);
    Rewriter rewriter(graph);
    return rewriter.run([&](const Tensor& node) {
      note_windows_passed_on(node);
      Tensor made;
      if (node->op == Op::AddWindows) {
        made = gathered_instead(*key(node), rewriter(node->inputs), cache_bytes);
      } else if (node->op == Op::Dot && is_windows(node->inputs[0])) {
        made = banded(rewriter.copy(node), cache_bytes);
      }
      if (made) return made;
      const int inside =
          node->op == Op::RowBlocks ? teams_of(node->attributes, threads).size : threads;
      return rewriter.copy(node, [&](const graph::Graph& body) { return run(body, inside); });
    });
  }

 private:
  bool is_windows(const Tensor& x) const {
    return graph::shows_windows(x) || window_parameters_.contains(key(x));
  }

  // Row blocks along a sliding axis take the windows themselves as an operand.
  void note_windows_passed_on(const Tensor& node) {
    for (std::size_t i = 0; node->op == Op::RowBlocks && i < node->inputs.size(); ++i) {
      if (!is_windows(node->inputs[i])) continue;
      for (const auto& body : node->attributes.bodies) {
        window_parameters_.insert(key(body->parameters[i]));
      }
    }
  }

  const std::int64_t own_cache_bytes_;
  graph::NodeSet window_parameters_;
};

}  // namespace

graph::Graph band_windows(const graph::Graph& graph, std::int64_t cache_bytes, int threads) {
  return Banding(cache_bytes).run(graph, threads);
}

}  // namespace steppe::compile
