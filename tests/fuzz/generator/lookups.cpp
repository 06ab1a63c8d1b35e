// The moves that index: by a loop's counter, and into a table large enough to be kept sparse.
#include "generator/moves.h"

namespace steppe::testing::moves {
namespace {

// The gradient of a few lookups in `table`, some of them inside a loop or a branch.
Tensor table_gradient(Generator& g, const Tensor& table) {
  const std::int64_t count = g.number(1, 6), steps = g.number(1, 3);
  // Sometimes the indices take so few values that they repeat.
  const std::int64_t spread = g.one_of({std::int64_t{3}, table.shape()[0]});
  const Tensor weights = bounded(g.fit(g.recent(), {table.dtype(), {count, table.shape()[1]}}));
  GradientTape tape;
  tape.watch(table);
  tape.start();
  Tensor total = prim::full({table.dtype(), {}}, 0);
  for (std::int64_t left = g.number(1, 2); left > 0; --left) {
    const Tensor ids = g.indices({steps, count}, spread);
    const auto term = [&](const Operand& step) {
      const Tensor own = slice(ids, {step, 0}, {1, count});
      return sum(tanh(prim::gather(table, prim::reshape(own, {count}), {}) * weights));
    };
    const auto add = [&](const Tensor& i, const Tensors& sums) {
      return Tensors{sums[0] + term(i)};
    };
    switch (g.number(0, 3)) {
      case 0: total = fori_loop(0, steps, add, {total})[0]; break;
      case 1: {
        const Tensor end = g.operand({DType::Int32, {}}) % (steps + 1);
        const auto goes_on = [&](const Tensors& now) { return less(now[0], end); };
        const auto step = [&](const Tensors& now) {
          return Tensors{now[0] + 1, now[1] + term(now[0])};
        };
        total = while_loop(goes_on, step, {Tensor::scalar(0), total}, steps)[1];
        break;
      }
      case 2: {
        const bool is_idle = g.one_in(2);
        total = cond(
            g.operand({DType::Bool, {}}), [&] { return Tensors{total + term(0)}; },
            [&] { return Tensors{is_idle ? total : total - term(steps - 1)}; })[0];
        break;
      }
      default: total = total + term(0);
    }
  }
  tape.stop();
  return tape.gradient({total}, {table})[0];
}

Tensor tamed(Generator& g, const Tensor& gradient) {
  switch (g.number(0, 6)) {
    case 0:
      return gradient / maximum(sqrt(sum(square(g.one_in(2) ? gradient : ravel(gradient)))), 1);
    case 1: return gradient / maximum(sqrt(sum(square(gradient), {1}, true)), 1);
    case 2: return minimum(maximum(gradient, -0.1), 0.1);
    case 3: return where(all(isfinite(gradient)), gradient, 0);
    case 4: return -gradient * 0.5;
    default: return gradient;
  }
}

void update(Generator& g, const Variable& table, const Tensor& gradient) {
  const Tensor change = tamed(g, gradient);
  const Variable state = g.variable(table.spec());
  switch (g.number(0, 4)) {
    case 0:
      state.assign(state + square(change));
      table.assign_sub(change / sqrt(abs(state) + 0.5));
      break;
    case 1:
      state.assign(state * 0.9 + change);
      table.assign_sub(state * 0.1);
      break;
    case 2: table.assign(where(less(change, 0), table * 0.5, table)); break;
    default: table.assign_sub(change * 0.1);
  }
}

}  // namespace

Tensor count_along(Generator& g, const Tensor& x) {
  if (g.depth > 1 || x.rank() > 3) return {};
  const std::int64_t steps = g.number(1, 4), width = g.number(1, 2);
  const std::int64_t stride = g.one_of({width, width, -width, std::int64_t{1}, std::int64_t{-3}});
  const std::int64_t reach = (steps - 1) * std::abs(stride), margin = g.number(0, 1);
  const std::int64_t first = margin + (stride < 0 ? reach : 0), end = first + steps * stride;
  const int axis = static_cast<int>(g.number(0, x.rank()));
  Shape block = x.shape();
  block.insert(block.begin() + axis, width);
  Shape whole = block;
  whole[axis] += reach + margin + g.number(0, 1);
  const Tensor source = g.operand({x.dtype(), whole});

  const std::int64_t comparison = g.number(0, 2), reading = g.number(0, 2);
  const Tensor is_allowed = g.one_in(4) ? g.operand({DType::Bool, {}}) : Tensor();
  const auto goes_on = [&](const Tensors& now) {
    const Tensor counts = comparison == 0 ? not_equal(now[0], end)
                          : stride > 0    ? less(now[0], end)
                                          : greater_equal(now[0], end + 1);
    return is_allowed ? is_allowed & counts : counts;
  };
  const std::uint64_t seed = g.new_seed();
  const auto step = [&](const Tensors& now) {
    std::vector<Operand> corner(block.size(), 0);
    corner[axis] = now[0];
    const Tensor read = reading == 0 ? take(now[3], now[0] + prim::iota(DType::Int32, width), axis)
                        : reading == 1 ? take(source, now[0], axis)
                                       : slice(source, corner, block);
    Generator body = g.inner(seed, {now[1], read});
    body.grow(body.number(0, 2));
    const Tensor next =
        bounded(prim::add(body.fit(read, x.spec()), body.fit(body.recent(), x.spec())));
    return Tensors{now[0] + stride, next,
                   slice_update(now[2], corner, body.fit(next, {x.dtype(), block})), now[3]};
  };
  const auto limit = g.one_in(3) ? std::optional(g.number(0, 5)) : std::nullopt;
  const Tensors last =
      while_loop(goes_on, step,
                 {Tensor::scalar(first, DType::Int32), x, g.operand(source.spec()), source}, limit);
  if (source.size() <= g.theme.max_elements) g.pool.push_back(last[2]);
  return last[1];
}

Tensor train_table(Generator& g, const Tensor& x) {
  if (g.depth > 0 || g.tapes > 0 || !is_float(x.dtype())) return {};
  const Variable table = g.variable({x.dtype(), {g.number(1030, 1100), 4}});
  const Tensor gradient = table_gradient(g, table.value());
  const auto step = [&, seed = g.new_seed()] {
    Generator own = g.inner(seed, {});
    update(own, table, gradient);
    return Tensors{};
  };
  if (g.one_in(2)) {
    step();
  } else {
    cond(g.one_in(2) ? logical_not(any(isnan(gradient))) : g.operand({DType::Bool, {}}), step,
         [] { return Tensors{}; });
  }
  switch (g.number(0, 2)) {
    case 0: return max(abs(gradient), {0});
    case 1: return sum(cos(gradient), {0}) / table.shape()[0];
    default: return all(isfinite(gradient));
  }
}

}  // namespace steppe::testing::moves
