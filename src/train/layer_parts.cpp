#include "train/layer_parts.h"

#include <algorithm>
#include <cmath>

#include "graph/message.h"
#include "steppe/creation.h"
#include "steppe/linalg.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/random.h"

namespace steppe::train {
namespace {

using graph::message;

void check_lengths(const std::string& name, const Shape& shape) {
  if (std::ranges::all_of(shape, [](std::int64_t length) { return length > 0; })) return;
  throw ValueError(message(name, ": the sizes must be positive, but give the shape ", shape));
}

}  // namespace

Variable add_filled(VariableStore& store, const std::string& name, const Shape& shape, double value,
                    bool trainable) {
  check_lengths(name, shape);
  return store.add(name, full(shape, value, store.dtype()), trainable);
}

Variable add_uniform(VariableStore& store, const std::string& name, const Shape& shape,
                     double limit) {
  check_lengths(name, shape);
  return store.add(name, random::uniform(store.next_key(), shape, -limit, limit, store.dtype()));
}

Variable add_glorot(VariableStore& store, const std::string& name, const Shape& shape,
                    double fan_in, double fan_out) {
  return add_uniform(store, name, shape, std::sqrt(6 / (fan_in + fan_out)));
}

Variable add_orthogonal(VariableStore& store, const std::string& name, std::int64_t rows,
                        std::int64_t columns) {
  check_lengths(name, {rows, columns});
  const auto [q, r] = linalg::qr(random::normal(store.next_key(), {columns, rows}));
  // The signs make the distribution uniform.
  return store.add(name, astype(transpose(q * sign(diagonal(r))), store.dtype()));
}

Tensor checked_input(const std::string& layer, const Tensor& x, const Variable& weight,
                     std::int64_t width, int rank) {
  if (x.rank() == 0 || x.shape().back() != width || (rank > 0 && x.rank() != rank)) {
    throw ShapeError(message(layer, ": takes ", rank > 0 ? message(rank, " axes with ") : "",
                             "a last axis of length ", width, ", not shape ", x.shape()));
  }
  return astype(x, weight.dtype());
}

double checked_fraction(const std::string& owner, const char* name, double value) {
  if (value >= 0 && value < 1) return value;
  throw ValueError(
      message(owner, ": ", name, " is ", value, ", but must be at least 0 and below 1"));
}

double checked_positive(const std::string& owner, const char* name, double value) {
  if (value > 0 && std::isfinite(value)) return value;
  throw ValueError(message(owner, ": ", name, " is ", value, ", but must be positive"));
}

}  // namespace steppe::train
