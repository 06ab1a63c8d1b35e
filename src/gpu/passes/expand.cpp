// Rewrites the primitives that have no GPU kernel. Most become element-wise ops and reductions,
// which then share one kernel.
#include <algorithm>
#include <map>
#include <numeric>

#include "compile/passes.h"
#include "compile/rewrite.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/running_fold.h"
#include "gpu/loops/loop_kernel.h"
#include "gpu/passes/matrices.h"
#include "gpu/passes/passes.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"
#include "graph/primitives/indexing.h"
#include "graph/primitives/windows.h"
#include "graph/scan_parts.h"

namespace steppe::gpu {
namespace {

using graph::joined;
using graph::Op;
using graph::part_of;

std::vector<int> axes_from(int first, int count) {
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

// Broadcasts `x` to `shape`, where the axes of `x` are those from `first` on.
Tensor spread(const Tensor& x, std::size_t first, const Shape& shape) {
  Shape own = joined(Shape(first, 1), x.shape());
  own.resize(shape.size(), 1);
  return prim::broadcast(prim::reshape(x, own), shape);
}

// For each element of `shape`, its position within the adjacent `axes`, counted in C order.
Tensor positions_in(const Shape& shape, const std::vector<int>& axes) {
  const Shape own = part_of(shape, axes.front(), axes.back() + 1);
  const std::int64_t count = element_count(own);
  const DType dtype =
      count < std::numeric_limits<std::int32_t>::max() ? DType::Int32 : DType::Int64;
  return spread(prim::reshape(prim::iota(dtype, count), own), axes.front(), shape);
}

// Leaves out a Reduce over axes of length 1, which a region cannot represent.
Tensor folded(Op fold, const Tensor& terms, const std::vector<int>& axes) {
  const bool folds = std::ranges::any_of(axes, [&](int axis) { return terms.shape()[axis] != 1; });
  return folds ? prim::reduce(fold, terms, axes) : terms;
}

// The position of the first extreme or NaN along the adjacent axes, which are kept with length 1.
Tensor first_extreme(Op fold, const Tensor& x, const std::vector<int>& axes) {
  const Tensor extreme = prim::broadcast(folded(fold, x, axes), x.shape());
  const Tensor is_it =
      prim::apply(Op::Or, {prim::equal(x, extreme), prim::apply(Op::NotEqual, {x, x})});
  const Tensor positions = positions_in(x.shape(), axes);
  const auto count = element_count(part_of(x.shape(), axes.front(), axes.back() + 1));
  return folded(
      Op::Min,
      prim::select(is_it, positions, prim::full_like(positions, static_cast<double>(count))), axes);
}

// Expands PickAtMax and AddAtMax.
Tensor move_at_maxima(const Tensor& node, const Tensors& inputs) {
  const graph::Sliding& sliding = node->attributes.sliding;
  const std::vector<int> axes = axes_from(sliding.axis + sliding.rank(), sliding.rank());
  const Tensor keys = prim::windows(inputs[0], sliding);
  const Tensor first = first_extreme(Op::Max, keys, axes);
  const Tensor is_first =
      prim::equal(positions_in(keys.shape(), axes), prim::broadcast(first, keys.shape()));
  const bool picks = node->op == Op::PickAtMax;
  const Tensor values =
      picks ? prim::windows(inputs[1], sliding)
            : prim::broadcast(prim::reshape(inputs[1], first.shape()), keys.shape());
  const Tensor chosen = prim::select(is_first, values, prim::full_like(values, 0));
  if (picks) return prim::reshape(folded(Op::Add, chosen, axes), node.shape());
  return prim::add_windows(chosen, sliding, node.shape());
}

Tensor product_as_sums(const Tensor& node, const Tensors& inputs) {
  const graph::DotAxes axes(*node.node());
  const Shape all = joined(inputs[0].shape(), part_of(node.shape(), axes.batch_axes + axes.m_axes));
  const Tensor right =
      prim::reshape(inputs[1], joined(part_of(all, 0, axes.batch_axes), Shape(axes.m_axes, 1),
                                      part_of(inputs[1].shape(), axes.batch_axes)));
  const DType wide = is_half(node.dtype()) ? DType::Float32 : node.dtype();
  const Tensor terms = prim::mul(prim::cast(spread(inputs[0], 0, all), wide),
                                 prim::cast(prim::broadcast(right, all), wide));
  const Tensor sums =
      prim::reduce(Op::Add, terms, axes_from(axes.batch_axes + axes.m_axes, axes.k_axes));
  return prim::reshape(prim::cast(sums, node.dtype()), node.shape());
}

// One step of Kahan summation, like add_keeping_error: the new total and its rounding error.
std::pair<Tensor, Tensor> sum_and_error(const Tensor& total, const Tensor& term) {
  const Tensor sum = prim::add(total, term);
  const Tensor zeros = prim::full_like(sum, 0);
  const Tensor is_finite = prim::equal(prim::sub(sum, sum), zeros);
  return {sum, prim::select(is_finite, prim::sub(term, prim::sub(sum, total)), zeros)};
}

// Turns a loop's sums into carries. The totals go first, after only a While's flag or count. The
// rounding errors of long sums follow them.
Tensors with_sums_carried(graph::ScanParts scan) {
  const graph::ScanLayout old = scan.layout;
  const Tensors terms = part_of(scan.body.results, old.first_sum());
  Tensors carries = graph::parameters_like(terms), next(terms.size()), zeros;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    if (terms[i].dtype() != DType::Float32 || old.length <= 4 * kMostAdditions) {
      next[i] = prim::add(carries[i], terms[i]);
      continue;
    }
    carries.push_back(graph::parameter(terms[i].spec()));
    const auto [sum, error] = sum_and_error(carries[i], prim::add(terms[i], carries.back()));
    next[i] = sum;
    next.push_back(error);
  }
  for (const Tensor& carry : carries) zeros.push_back(prim::full_like(carry, 0));
  const std::size_t first = scan.op == Op::While ? 1 : 0;
  const auto among = [&](const Tensors& own, const Tensors& added) {
    return joined(part_of(own, 0, first), added, part_of(own, first));
  };
  scan.operands = among(scan.operands, zeros);
  scan.body = {among(scan.body.parameters, carries),
               among(part_of(scan.body.results, 0, old.first_sum()), next)};
  scan.layout.carries += static_cast<int>(carries.size());
  const Tensors results = graph::record_scan(scan);
  return joined(part_of(results, 0, first), part_of(results, first + carries.size()),
                part_of(results, first, first + terms.size()));
}

// Whether the graph has no nested bodies, except for branches whose sides can both be computed.
// Such a side cannot fail, and by estimate costs less than the host's reading the predicate.
bool can_be_flat(const graph::Graph& graph, bool is_branch) {
  constexpr std::int64_t kMostFlops = std::int64_t{1} << 27;
  return std::ranges::all_of(graph::sorted_nodes(graph.results), [&](const Tensor& node) {
    if (node->op == Op::Cond) {
      return std::ranges::all_of(node->attributes.bodies,
                                 [](const auto& body) { return can_be_flat(*body, true); });
    }
    const bool is_large = node->op == Op::Dot && graph::DotAxes(*node.node()).flops() > kMostFlops;
    return !graph::has_several_results(node->op) &&
           !(is_branch && (is_large || graph::can_fail(*node.node())));
  });
}

class Expansion {
 public:
  Expansion(const graph::Graph& graph, const Traits& traits, bool is_loop_kernel)
      : rewriter_(graph), traits_(traits), is_loop_kernel_(is_loop_kernel) {}

  graph::Graph run() {
    return rewriter_.run(
        [&](const Tensor& node) { return expanded(node, rewriter_(node->inputs)); });
  }

 private:
  Tensor expanded(const Tensor& node, const Tensors& inputs) {
    const graph::Attributes& a = node->attributes;
    switch (node->op) {
      case Op::ArgMax: return prim::cast(first_extreme(a.fold, inputs[0], {a.axis}), DType::Int64);
      case Op::PickAtMax:
      case Op::AddAtMax:
        // If the windows would exceed kMaxRank, the host computes the op.
        if (inputs[0].rank() + a.sliding.rank() > kMaxRank) break;
        return move_at_maxima(node, inputs);
      case Op::SumProducts: return folded(Op::Add, prim::mul(inputs[0], inputs[1]), a.axes);
      case Op::Reduce: return folded(a.fold, inputs[0], a.axes);
      case Op::Dot:
        if (is_loop_kernel_) break;
        if (is_better_as_sums(node)) return product_as_sums(node, inputs);
        if (!is_for_library(*node.node(), traits_)) break;
        if (Tensor sum = product_in_pieces(node, inputs, traits_.multiprocessors)) return sum;
        break;
      case Op::Cond:
        if (!is_loop_kernel_) break;
        rewriter_.replace_results(node, both_branches(node, inputs));
        return {};
      case Op::Scatter: return checked_and_sorted(node, inputs);
      default: break;
    }
    const auto in_body = [&](const graph::Graph& body) { return expand(body, traits_); };
    if (node->op != Op::Scan && node->op != Op::While) return rewriter_.copy(node, in_body);
    graph::ScanParts scan = graph::parts_of_scan(a, inputs);
    scan.op = node->op;
    const bool is_flat = node->op == Op::Scan && can_be_flat(scan.body, /*is_branch=*/false);
    scan.body = Expansion(scan.body, traits_, /*is_loop_kernel=*/is_flat).run();
    Tensors results = with_sums_carried(scan);
    if (is_flat && !is_one_kernel(*results.at(0)->inputs[0].node(), traits_)) {
      scan.body = in_body(*a.bodies[0]);
      results = with_sums_carried(scan);
    }
    rewriter_.replace_results(node, std::move(results));
    return {};
  }

  Tensors both_branches(const Tensor& cond, const Tensors& inputs) const {
    const auto results_of = [&](int branch) {
      return graph::inline_graph(Expansion(*cond->attributes.bodies[branch], traits_, true).run(),
                                 part_of(inputs, 1));
    };
    Tensors results = results_of(0);
    const Tensors others = results_of(1);
    for (std::size_t i = 0; i < results.size(); ++i)
      results[i] =
          prim::select(prim::broadcast(inputs[0], results[i].shape()), results[i], others[i]);
    return results;
  }

  // A product with a vector is bound by memory, so tiles gain it nothing.
  bool is_better_as_sums(const Tensor& node) const {
    const graph::DotAxes axes(*node.node());
    return node.rank() + axes.k_axes <= kMaxRank && axes.k > 1 && (axes.m == 1 || axes.n == 1);
  }

  // A Gather from an iota checks the Scatter's indices, and wraps the negative ones. Many indices
  // are also sorted.
  Tensor checked_and_sorted(const Tensor& node, const Tensors& inputs) {
    // By estimate, one thread applies this many updates faster than they could be sorted.
    constexpr std::int64_t kFewUpdates = 32;
    const graph::IndexedRows rows(*node.node());
    const graph::Attributes& a = node->attributes;
    Tensors& known = keys_[{inputs[1]->id, rows.length, a.batch, a.wrap_negative}];
    if (known.empty()) {
      const Shape slots = part_of(node.shape(), 0, a.batch + 1);
      known = {prim::gather(positions_in(slots, {a.batch}), inputs[1],
                            {a.batch, a.wrap_negative, *a.caller})};
      if (rows.count > kFewUpdates)
        known.push_back(prim::arg_sort(prim::reshape(known[0], {rows.batch, rows.count}), 1));
    }
    return graph::record_like(node,
                              joined(Tensors{inputs[0], known[0], inputs[2]}, part_of(known, 1)));
  }

  compile::Rewriter rewriter_;
  const Traits& traits_;
  bool is_loop_kernel_;
  std::map<std::tuple<std::uint64_t, std::int64_t, int, bool>, Tensors> keys_;
};

}  // namespace

graph::Graph expand(const graph::Graph& graph, const Traits& traits) {
  return Expansion(graph, traits, /*is_loop_kernel=*/false).run();
}

}  // namespace steppe::gpu
