// Rearrangements of values that are large enough for shuffles, thin borders and a choice of layout.
#include "generator/moves.h"
#include "graph/primitives/windows.h"

namespace steppe::testing::moves {
namespace {

Tensor every_other(const Tensor& x, int axis, std::int64_t first, std::int64_t step) {
  Shape start(x.rank(), 0), steps(x.rank(), 1), shape = x.shape();
  start[axis] = first;
  steps[axis] = step;
  shape[axis] /= std::abs(step);
  return prim::slice(x, start, steps, shape);
}

Tensor in_short_runs(Generator& g, const Tensor& h) {
  const std::int64_t width = h.shape()[2], parts = g.number(2, 4);
  const Tensor even = prim::slice_axis(h, 2, 0, width / parts * parts);
  const Shape apart{h.shape()[0], h.shape()[1], width / parts, parts};
  switch (g.number(0, 5)) {
    case 0: return reshape(every_other(reshape(even, apart), 3, parts - 1, -1), even.shape());
    case 1: return reshape(swapaxes(reshape(even, apart), 2, 3), even.shape());
    case 2: return repeat(h, {parts}, 2);
    case 3: return take(h, g.indices({g.number(2, 20)}, width), 2);
    case 4: return max(reshape(even, {apart[0], apart[1], parts, apart[2]}), 2);
    default: break;
  }
  const int axis = static_cast<int>(g.number(1, 2));
  Tensors phases;
  for (std::int64_t i = parts; i-- > 0;) {
    const Tensor phase = every_other(h, axis, i, parts);
    phases.push_back(g.one_in(2) ? phase : -phase);
  }
  return g.one_in(2) ? stack(phases, -1) : concatenate(phases, 2);
}

Tensor with_borders(Generator& g, const Tensor& h) {
  PadWidths widths;
  for (int axis = 0; axis < h.rank(); ++axis) widths.push_back({g.number(0, 1), g.number(0, 1)});
  Tensor padded = pad(-h, widths, PadMode::Constant, g.one_of({0, 0, 1}));
  const int axis = g.axis_of(h);
  const std::int64_t start = g.number(0, 2);
  if (g.one_in(2)) return padded;
  return prim::slice_axis(padded, axis, start, g.number(1, padded.shape()[axis] - start));
}

Tensor in_another_order(Generator& g, const Tensor& h) {
  const int first = g.axis_of(h), second = (first + 1) % h.rank();
  Tensor y = swapaxes(h, first, second);
  for (std::int64_t left = g.number(1, 3); left > 0; --left) {
    const int axis = g.axis_of(y);
    y = g.one_of({y - max(y, axis, true), cumsum(y, axis) / 16, y * g.weight(y.shape()),
                  roll(y, {1}, std::vector{axis}), every_other(y, axis, y.shape()[axis] - 1, -1)});
  }
  return g.one_in(3) ? y : swapaxes(y, first, second);
}

Tensor times_patches(Generator& g, const Tensor& h) {
  const Tensor windows = prim::windows(h, {1, {g.number(2, 3)}, {g.number(1, 2)}, {1}});
  const Tensor patches = reshape(windows, {h.shape()[0], windows.shape()[1], -1});
  return matmul(patches, g.weight({patches.shape()[2], g.number(2, 5)}));
}

}  // namespace

Tensor lay_out(Generator& g, const Tensor& x) {
  const Shape shape{g.number(4, 14), g.number(12, 20), g.one_of({4, 5, 8, 13, 18, 34})};
  const Tensor h = tanh(g.fit(x, {g.theme.real, shape}) + g.weight(shape));
  Tensor y = g.one_of<Move>(
      {in_short_runs, in_short_runs, with_borders, in_another_order, times_patches})(g, h);
  if (y.size() <= g.theme.max_elements) return y;
  return mean(y * g.weight(y.shape()), std::vector{0, 1});
}

}  // namespace steppe::testing::moves
