// The moves that hold further moves: loops, branches and gradients. And assignments.
#include <algorithm>

#include "generator/moves.h"

namespace steppe::testing::moves {
namespace {

using graph::joined;
using graph::part_of;

constexpr int kMaxDepth = 2;
constexpr int kMaxTapes = 2;

Tensors some_values(Generator& g, const Tensor& x, std::int64_t count) {
  Tensors values;
  while (values.size() < count) values.push_back(values.empty() ? x : g.any());
  return values;
}

// A body's results: mostly its newest value, but also its arguments and what it captured.
Tensors results_like(Generator& body, const Tensors& models) {
  body.grow(body.number(0, body.depth > 1 ? 2 : 4) * (body.theme.has_small_loops ? 3 : 1));
  Tensors results;
  for (const Tensor& model : models) {
    const Tensor from = results.empty() ? body.recent() : body.any();
    results.push_back(body.fit(from, model.spec()));
  }
  return results;
}

Tensors next_carry(Generator& body, const Tensors& carry) {
  Tensors next = results_like(body, carry);
  for (std::size_t i = 0; i < next.size(); ++i) {
    switch (body.number(0, 7)) {
      case 0: next[i] = carry[i]; break;
      case 1: break;
      case 2:
      case 3: next[i] = prim::add(carry[i], bounded(next[i])); break;
      default: next[i] = bounded(next[i]);
    }
  }
  return next;
}

// Drops some of the values, returns the first that is left, and puts the others in the pool.
Tensor offer(Generator& g, const Tensors& values) {
  Tensors kept;
  for (const Tensor& value : values) {
    if (value && value.size() <= g.theme.max_elements && !g.one_in(6)) kept.push_back(value);
  }
  if (kept.empty()) return {};
  g.pool.insert(g.pool.end(), kept.begin() + 1, kept.end());
  return kept[0];
}

Tensor predicate(Generator& g) {
  if (g.one_in(6)) return Tensor::scalar(g.one_in(2));
  return g.operand({DType::Bool, {}});
}

}  // namespace

Tensor loop(Generator& g, const Tensor& x) {
  if (g.depth >= kMaxDepth) return {};
  // `hoist` moves work on tiny values only out of loops of eight steps or more.
  const bool is_long = g.depth == 0 && x.size() <= 64 && g.one_in(3);
  const std::int64_t length = is_long ? 8 : g.number(g.theme.has_empty_shapes ? 0 : 1, 4);
  Tensors xs;
  for (std::int64_t count = g.number(0, 2); count > 0; --count) {
    const Tensor from = g.any();
    const Shape step = from.rank() > 0 && g.one_in(2) ? part_of(from.shape(), 1) : x.shape();
    xs.push_back(g.fit(from, {from.dtype(), joined(Shape{length}, step)}));
  }
  const std::uint64_t seed = g.new_seed();
  const auto step = [&](const Tensors& carry, const Tensors& parts) {
    Generator body = g.inner(seed, joined(parts, carry));
    const Tensors next = next_carry(body, carry);
    body.pool = joined(body.pool, next);
    return ScanResult{next, some_values(body, body.recent(), body.number(0, 2))};
  };
  const ScanResult out = scan(step, some_values(g, x, g.number(0, 3)), xs, {length, g.one_in(3)});
  return offer(g, g.one_in(3) ? joined(out.ys, out.carry) : joined(out.carry, out.ys));
}

Tensor repeat_while(Generator& g, const Tensor& x) {
  if (g.depth >= kMaxDepth) return {};
  // From none to five steps, as the data decide.
  const Tensor steps = g.operand({DType::Int32, {}}) % 6;
  const bool may_end_early = g.one_in(3);
  const std::uint64_t seed = g.new_seed();
  const auto goes_on = [&](const Tensors& carry) {
    const Tensor counts = less(carry[0], steps);
    return may_end_early ? counts & g.inner(seed, {}).fit(carry[1], counts.spec()) : counts;
  };
  const auto step = [&](const Tensors& carry) {
    Generator body = g.inner(seed, carry);
    return joined(Tensors{carry[0] + 1}, next_carry(body, part_of(carry, 1)));
  };
  const Tensors first = joined(Tensors{Tensor::scalar(0)}, some_values(g, x, g.number(1, 2)));
  const auto limit = g.one_in(2) ? std::optional(g.number(1, 5)) : std::nullopt;
  return offer(g, part_of(while_loop(goes_on, step, first, limit), 1));
}

Tensor branch(Generator& g, const Tensor& x) {
  if (g.depth >= kMaxDepth) return {};
  const Tensors models = some_values(g, x, g.number(1, 2));
  const auto side = [&]() -> std::function<Tensors()> {
    return [&, seed = g.new_seed()] {
      Generator body = g.inner(seed, models);
      return results_like(body, models);
    };
  };
  if (g.one_in(6))
    return offer(g, switch_case(g.operand({DType::Int32, {}}), {side(), side(), side()}));
  return offer(g, cond(predicate(g), side(), side()));
}

Tensor transform(Generator& g, const Tensor& x) {
  if (g.depth >= kMaxDepth) return {};
  const std::uint64_t seed = g.new_seed();
  const auto grown = [&](const Tensors& given) {
    Generator body = g.inner(seed, given);
    return results_like(body, given);
  };
  switch (g.number(0, 2)) {
    case 0: return remat([&] { return grown({x}); })[0];
    case 1: {
      const auto halved = [](const Tensors& cotangents) { return Tensors{cotangents[0] * 0.5}; };
      return is_float(x.dtype()) ? custom_gradient({x}, {tanh(x)}, halved)[0] : Tensor();
    }
    default: return x.rank() > 0 && x.shape()[0] <= 8 ? vectorized_map(grown, {x})[0] : Tensor();
  }
}

Tensor loss(Generator& g) {
  const auto term = [&](const Tensor& x) {
    const Tensor real = g.fit(x, {is_float(x.dtype()) ? x.dtype() : g.theme.real, x.shape()});
    const Tensor total = sum(prim::cast(g.one_in(2) ? real * real : real, g.theme.weights));
    return total / static_cast<double>(x.size() + 1);
  };
  const Tensor last = term(g.pool.back());
  return last + term(g.pool[g.pool.size() * 2 / 3]);
}

// Under another tape, this gives second derivatives.
Tensor differentiate(Generator& g, const Tensor& x) {
  if (g.tapes >= kMaxTapes || !is_float(x.dtype())) return {};
  GradientTape tape;
  tape.watch(x);
  tape.start();
  Generator inside = g.inner(g.new_seed(), {x});
  inside.depth = std::max(g.depth, g.tapes);
  ++inside.tapes;
  inside.grow(g.number(1, 4));
  const Tensor target = loss(inside) * static_cast<double>(std::min<std::int64_t>(x.size(), 64));
  tape.stop();
  std::vector<GradientTape::Source> sources{x};
  for (const Variable& variable : tape.watched_variables()) {
    if (sources.size() < 3) sources.emplace_back(variable);
  }
  return offer(g, tape.gradient({target}, sources));
}

Tensor assign(Generator& g, const Tensor& x) {
  const Variable state = g.variable(x.spec());
  const Tensor before = state.value();
  switch (g.number(0, 4)) {
    case 0: state.assign(x); break;
    case 1: {
      const Variable other = g.variable(x.spec());
      state.assign(other.value());
      other.assign(g.one_in(2) ? before : prim::add(before, x));
      break;
    }
    case 2: {
      // From its own elements in another order, which cannot be written in place.
      const Tensor moved = g.one_in(2) ? flip(before) : prim::reshape(transpose(before), x.shape());
      state.assign(g.one_in(2) ? moved : prim::add(moved, x));
      break;
    }
    case 3: {
      Generator update = g.inner(g.new_seed(), {before});
      update.depth = kMaxDepth;
      state.assign(results_like(update, {x})[0]);
      break;
    }
    default: state.assign(prim::add(before, x));
  }
  return g.one_in(2) ? before : state.value();
}

}  // namespace steppe::testing::moves
