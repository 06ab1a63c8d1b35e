// The moves that change a part of a value, in all the ways in which that may be done in place, and
// those that use a part of a sort.
#include <algorithm>

#include "generator/moves.h"
#include "graph/primitives/views.h"

namespace steppe::testing::moves {
namespace {

using graph::Op;

// Draws the corner of a block of `x`, and sets `block` to its shape.
prim::Corner some_corner(Generator& g, const Tensor& x, Shape& block) {
  prim::Corner corner{Shape(x.rank(), 0)};
  block = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    const std::int64_t length = x.shape()[axis];
    if (g.one_in(axis == 0 ? 4 : 2)) block[axis] = g.one_in(2) ? 1 : g.number(1, length);
    const std::int64_t places = length - block[axis] + 1;
    if (g.one_in(places > 1 ? 3 : 8) == (places > 1)) {
      corner.start[axis] = g.number(0, places - 1);
      continue;
    }
    const Tensor given =
        g.one_in(8) ? Tensor::scalar(g.number(0, places - 1)) : g.indices({}, places);
    corner.axes.push_back(axis);
    corner.offsets.push_back(prim::check_index(where(less(given, 0), given + places, given), length,
                                               block[axis], {.wrap_negative = false}));
  }
  return corner;
}

Tensor some_block(Generator& g, const Tensor& x) {
  Shape block;
  const prim::Corner corner = some_corner(g, x, block);
  return prim::slice_at(x, corner, block);
}

// `x` with a block or some rows changed to values made from `from`.
Tensor with_block(Generator& g, const Tensor& x, const Tensor& from) {
  if (g.one_in(5)) {
    const Shape rows = graph::joined(Shape{2}, graph::part_of(x.shape(), 1));
    return prim::scatter(g.one_of({Op::Add, Op::Identity}), x, g.indices({2}, x.shape()[0]),
                         bounded(g.fit(from, {x.dtype(), rows})), {});
  }
  Shape block;
  const prim::Corner corner = some_corner(g, x, block);
  const Tensor values = g.fit(from, {x.dtype(), block});
  return prim::update_slice(g.one_in(4) ? Op::Add : Op::Identity, x,
                            g.one_in(2) ? values : bounded(values), corner);
}

Tensor revised(Generator& g, const Tensor& x, int depth);

// Splits `x`, revises the parts and joins them again, as a decoder does with its stack of caches.
Tensor revised_in_parts(Generator& g, const Tensor& x, int depth) {
  const int axis = g.axis_of(x);
  const std::int64_t length = x.shape()[axis];
  Tensors parts;
  for (std::int64_t start = 0; start < length; start += parts.back().shape()[axis]) {
    const std::int64_t left = length - start;
    const Tensor part =
        prim::slice_axis(x, axis, start, parts.size() == 2 ? left : g.number(1, (left + 1) / 2));
    const bool drops_axis = part.shape()[axis] == 1 && x.rank() > 1 && g.one_in(2);
    const Tensor given = drops_axis ? squeeze(part, std::vector<int>{axis}) : part;
    parts.push_back(prim::reshape(g.one_in(4) ? given : revised(g, given, depth), part.shape()));
    if (g.one_in(2)) g.pool.push_back(bounded(prim::reduce(Op::Max, parts.back(), {x.rank() - 1})));
  }
  if (g.one_in(8)) std::ranges::reverse(parts);
  if (!g.one_in(4)) return prim::concat(parts, axis);
  Tensor whole = x;
  Shape start(x.rank(), 0);
  for (const Tensor& part : parts) {
    whole = prim::update_slice(Op::Identity, whole, part, {start});
    start[axis] += part.shape()[axis];
  }
  return whole;
}

Tensor revised_in_body(Generator& g, const Tensor& x, int depth) {
  const auto step = [&, seed = g.new_seed()](const Tensor& now, std::uint64_t variant = 0) {
    Generator body = g.inner(seed + variant, {bounded(g.pool.back())});
    return revised(body, now, depth);
  };
  switch (g.number(0, g.tapes > 0 ? 2 : 3)) {
    case 0: {
      const bool both = g.one_in(2);
      return cond(
          g.operand({DType::Bool, {}}), [&] { return Tensors{step(x)}; },
          [&] { return Tensors{both ? step(x, 1) : x}; })[0];
    }
    case 3:
      return while_loop([](const Tensors& now) { return less(now[0], 2); },
                        [&](const Tensors& now) {
                          return Tensors{now[0] + 1, step(now[1])};
                        },
                        {Tensor::scalar(0), x})[1];
    default: {
      const auto turn = [&](const Tensors& carry, const Tensors&) {
        return ScanResult{{step(carry[0])}, {prim::slice_axis(carry[0], 0, 0, 1)}};
      };
      const ScanResult out = scan(turn, {x}, {}, {g.number(1, 3)});
      if (g.one_in(3)) g.pool.push_back(out.ys[0]);
      return out.carry[0];
    }
  }
}

// The same shape, with some of it changed. What was there before is sometimes read later.
Tensor revised(Generator& g, const Tensor& x, int depth) {
  switch (depth == 0 ? g.number(0, 1) : g.number(0, 9)) {
    case 0: return with_block(g, x, g.recent());
    case 1: return with_block(g, x, g.one_in(2) ? some_block(g, x) : g.operand(x.spec()));
    case 2: {
      const Tensor earlier = some_block(g, x);
      const Tensor next = revised(g, x, depth - 1);
      return with_block(g, next, prim::add(earlier, g.fit(some_block(g, next), earlier.spec())));
    }
    case 3: return revised(g, revised(g, x, depth - 1), depth - 1);
    case 4: {
      if (g.one_in(2)) return prim::reshape(revised(g, ravel(x), depth - 1), x.shape());
      const int axis = g.axis_of(x);
      if (g.one_in(3)) return flip(revised(g, flip(x, axis), depth - 1), axis);
      return graph::with_axis_moved(revised(g, graph::with_axis_moved(x, axis, 0), depth - 1), 0,
                                    axis);
    }
    case 5:
    case 6:
    case 7: return revised_in_parts(g, x, depth - 1);
    default: return g.depth < 2 ? revised_in_body(g, x, depth - 1) : with_block(g, x, g.any());
  }
}

}  // namespace

Tensor update(Generator& g, const Tensor& x) {
  if (x.rank() == 0 || x.size() == 0) return {};
  if (g.one_in(6)) return some_block(g, x);
  if (!g.one_in(4)) return revised(g, g.one_in(3) ? bounded(x) : x, 3);
  const Variable state = g.variable(x.spec());
  state.assign(revised(g, state.value(), 3));
  return g.one_in(2) ? state.value() : x;
}

Tensor update_by_mask(Generator& g, const Tensor& x) {
  const int axis = static_cast<int>(g.number(0, 1));
  const std::int64_t length = g.number(64, 80);
  Shape whole{32, 32}, line{1, 1}, row = whole;
  whole[axis] = line[axis] = length;
  row[axis] = 1;
  // A position outside the axis changes nothing.
  const Tensor position = astype(g.indices({}, length + 2), DType::Int32) - 1;
  const Tensor mask = equal(prim::reshape(prim::iota(DType::Int32, length), line), position);
  const Variable buffer = g.variable({x.dtype(), whole});
  const Tensor changed = where(mask, g.fit(x, {x.dtype(), row}), buffer.value());
  if (g.one_in(2)) buffer.assign(changed);
  return prim::reduce(Op::Add, bounded(changed), {1 - axis});
}

Tensor rank(Generator& g, const Tensor& x) {
  if (x.rank() == 0 || x.size() == 0) return {};
  const int axis = g.axis_of(x);
  const std::int64_t length = x.shape()[axis],
                     k = g.number(1, g.one_in(2) ? std::min<std::int64_t>(length, 3) : length);
  if (g.one_in(3)) {
    const Tensor positions = prim::top_k(g.one_of({Op::Max, Op::Min}), x, axis, k, g.one_in(2));
    return g.one_in(2) ? positions : take_along_axis(x, positions, axis);
  }
  Tensor sorted = g.one_in(2) ? sort(x, axis)
                              : astype(argsort(x, axis), g.one_of({DType::Int32, DType::Int64}));
  if (g.one_in(3)) sorted = flip(sorted, axis);
  if (g.one_in(3)) sorted = prim::add(sorted, g.operand(sorted.spec()));
  if (g.one_in(4)) g.pool.push_back(prim::slice_axis(sorted, axis, g.number(0, length - 1), 1));
  return prim::slice_axis(sorted, axis, g.one_in(2) ? 0 : length - k, k);
}

}  // namespace steppe::testing::moves
