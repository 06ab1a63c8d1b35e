#include "gpu/sweeps/parts.h"

#include <algorithm>

#include "graph/prim.h"

namespace steppe::gpu {

using graph::Op;

std::int64_t parts_for(const Sweep& sweep, const Tiling& tiling, const Traits& traits) {
  // An estimate of the tiles with which a part takes far longer than the extra launches.
  constexpr std::int64_t kLeastTiles = 16;
  const SweepAxes& axes = sweep.axes;
  const std::int64_t groups =
      element_count(axes.batch(axes.shape)) * ceil_div(axes.own_length(), tiling.rows());
  if (sweep.folds_batch()) return 1;
  return std::max<std::int64_t>(1, std::min(2 * traits.multiprocessors / groups,
                                            axes.other_length() / tiling.columns / kLeastTiles));
}

graph::Graph join_of_parts(const Sweep& sweep, std::int64_t parts) {
  graph::Graph join;
  graph::Substitution joined;
  Tensor maximum, scales;
  for (const Sweep::Total& total : sweep.totals) {
    const Shape& shape = total.node.shape();
    const std::int64_t rows = element_count(graph::part_of(shape, 0, sweep.axes.first_other));
    join.parameters.push_back(
        graph::parameter({DType::Float32, graph::joined(Shape{parts}, shape)}));
    const Tensor each =
        prim::reshape(join.parameters.back(), {parts, rows, total.node.size() / rows});
    Tensor all = prim::reduce(
        total.fold(),
        scales ? prim::mul_or_zero(each, prim::broadcast(scales, each.shape())) : each, {0});
    if (scales) {
      // If the maximum is not finite, every exponential that was not set to 0 must be NaN.
      const Tensor top = prim::broadcast(maximum, all.shape());
      const Tensor factor = prim::add(prim::sub(top, top), prim::full_like(top, 1));
      all = prim::mul_or_zero(all, factor);
    } else if (sweep.is_online()) {
      maximum = all;
      const Tensor top = prim::broadcast(maximum, each.shape());
      scales = prim::select(prim::equal(each, top), prim::full_like(top, 1),
                            prim::apply(Op::Exp, {prim::sub(each, top)}));
    }
    joined.bind(total.node, prim::reshape(all, shape));
  }
  for (const Sweep::Total& total : sweep.totals)
    join.results.push_back(joined.rebuild_all({total.result})[0]);
  return join;
}

}  // namespace steppe::gpu
