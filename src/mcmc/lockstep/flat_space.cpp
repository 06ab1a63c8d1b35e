#include "mcmc/lockstep/flat_space.h"

#include "ops/common.h"
#include "steppe/control.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/random.h"
#include "steppe/reduction.h"
#include "steppe/tape.h"

namespace steppe::mcmc::lockstep {

using namespace ops;

State state_at(const LogDensity& density, const Tensors& parts) {
  GradientTape tape(/*persistent=*/false, /*watch_accessed_variables=*/false);
  Tensors own;
  for (const Tensor& part : parts) {
    if (!is_float(part.dtype())) fail<DTypeError>("the state must be floats, not ", part.dtype());
    // Several parts may start as the same tensor, so each is copied to get its own gradient.
    tape.watch(own.emplace_back(prim::copy(part)));
  }
  tape.start();
  const Tensor log_density = density(own);
  tape.stop();
  // The chains are independent, so the gradient of their sum gives each chain's gradient.
  const Tensors gradients = tape.gradient({log_density}, {own.begin(), own.end()});
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (gradients[i]) continue;
    fail<ValueError>("the log density has no gradient for part ", i,
                     " of the state. Compute it from every part, with differentiable ops");
  }
  return {parts, log_density, gradients};
}

FlatSpace::FlatSpace(LogDensity density, const State& like)
    : density_(std::move(density)), batch_(like.log_density.spec()) {
  if (like.parts.empty()) fail<ValueError>("the state has no parts");
  dtype_ = like.parts[0].dtype();
  chains_ = like.log_density.size();
  if (chains_ == 0) fail<ShapeError>("the log density of shape ", batch_.shape, " has no chains");
  const int rank = like.log_density.rank();
  for (const Tensor& part : like.parts) {
    if (!is_float(part.dtype()) || part.dtype() != dtype_) {
      fail<DTypeError>("the state's parts must have one float dtype, but have ", dtype_, " and ",
                       part.dtype());
    }
    if (part.rank() < rank || lengths(part.shape(), 0, rank) != batch_.shape) {
      fail<ShapeError>("the log density has shape ", batch_.shape,
                       ", one value for each chain, but "
                       "a part of the state has shape ",
                       part.shape(), ". Sum the density's terms over all other axes");
    }
    shapes_.push_back(part.shape());
    coordinates_ += part.size() / chains_;
  }
}

Tensor FlatSpace::flat(const Tensors& values) const {
  if (values.size() != 1 && values.size() != shapes_.size()) {
    fail<ValueError>("there must be one step size, or one for each of the state's ", shapes_.size(),
                     " parts, but there are ", values.size());
  }
  if (values.size() == 1 && values[0].rank() == 0)
    return prim::broadcast(astype(values[0], dtype_), {chains_, coordinates_});
  Tensors columns;
  for (std::size_t i = 0; i < shapes_.size(); ++i) {
    const Tensor part = broadcast_to(astype(values[i % values.size()], dtype_), shapes_[i]);
    columns.push_back(prim::reshape(part, {chains_, part.size() / chains_}));
  }
  return concatenate(columns, 1);
}

FlatPoint FlatSpace::flat(const State& state) const {
  return {flat(state.parts), flat(state.gradients),
          prim::reshape(astype(state.log_density, dtype_), {chains_})};
}

Tensors FlatSpace::parts(const Tensor& matrix) const {
  Tensors found;
  std::int64_t first = 0;
  for (const Shape& shape : shapes_) {
    const std::int64_t count = element_count(shape) / chains_;
    found.push_back(prim::reshape(prim::slice_axis(matrix, 1, first, count), shape));
    first += count;
  }
  return found;
}

State FlatSpace::state(const FlatPoint& point) const {
  return {parts(point.position), batched(point.log_density), parts(point.gradient)};
}

Tensor FlatSpace::batched(const Tensor& vector) const {
  const DType dtype = is_float(vector.dtype()) ? batch_.dtype : vector.dtype();
  return prim::reshape(astype(vector, dtype), batch_.shape);
}

FlatPoint FlatSpace::at(const Tensor& position) const {
  FlatPoint point = flat(state_at(density_, parts(position)));
  point.position = position;
  return point;
}

Tensor FlatSpace::fresh_momentum(const Tensor& key) const {
  const Tensor values = random::normal(key, {chains_ * coordinates_}, 0, 1, dtype_);
  return prim::reshape(values, {chains_, coordinates_});
}

void FlatSpace::integrate(FlatPoint& point, Tensor& momentum, const Tensor& step,
                          const Operand& count) const {
  const Tensor half = 0.5 * step;
  const auto advance = [&](const Tensor& /*index*/, const Tensors& now) {
    const Tensor midway = now[3] + half * now[1];
    const FlatPoint next = at(now[0] + step * midway);
    return Tensors{next.position, next.gradient, next.log_density, midway + half * next.gradient};
  };
  const Tensors start{point.position, point.gradient, point.log_density, momentum};
  const Tensors end =
      count.number() == 1 ? advance({}, start) : fori_loop(0, count, advance, start);
  point = {end[0], end[1], end[2]};
  momentum = end[3];
}

Tensor kinetic_energy(const Tensor& momentum) { return 0.5 * sum(square(momentum), 1); }

}  // namespace steppe::mcmc::lockstep
