#include "mcmc/parameters.h"

#include <algorithm>
#include <cmath>

#include "graph/message.h"
#include "steppe/math.h"

namespace steppe::mcmc {
namespace {

using graph::message;

// Calls visit(i, bijection or none) for each parameter, taking those with dependent constraints
// last. `visit` returns the parameter's constrained value.
template <class Visit>
Tensors in_order_of_dependence(const Model& model, const Visit& visit) {
  Tensors values(model.parameters.size());
  for (const bool dependent : {false, true}) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Parameter& parameter = model.parameters[i];
      if (static_cast<bool>(parameter.dependent_constraint) != dependent) continue;
      values[i] =
          visit(i, dependent ? parameter.dependent_constraint(values) : parameter.constraint);
    }
  }
  return values;
}

bool all_finite(const Tensor& x) {
  return std::ranges::all_of(x.to_vector<double>(), [](double v) { return std::isfinite(v); });
}

bool nearly_equal(const Tensor& a, const Tensor& b) {
  const auto near = [](double x, double y) { return std::abs(x - y) <= 1e-3 * (1 + std::abs(y)); };
  return a.shape() == b.shape() &&
         std::ranges::equal(a.to_vector<double>(), b.to_vector<double>(), near);
}

}  // namespace

std::string name_of(const Model& model, std::size_t parameter) {
  const std::string& name = model.parameters[parameter].name;
  return name.empty() ? message("parameter ", parameter) : message("'", name, "'");
}

Tensors free_start(const Model& model, std::optional<std::size_t> chain) {
  Tensors free(model.parameters.size());
  if (chain && model.starts[*chain].size() != free.size())
    throw ValueError(message("sample: chain ", *chain, " needs a start for each parameter"));
  in_order_of_dependence(model, [&](std::size_t i, const std::optional<Bijection>& bijection) {
    const Tensor& init = model.parameters[i].init;
    const Tensor& given = chain ? model.starts[*chain][i] : init;
    const std::string name = name_of(model, i) + (chain ? message(" in chain ", *chain) : "");
    if (!given) throw ValueError(message("sample: ", name, " has no initial value"));
    if (given.shape() != init.shape()) {
      throw ShapeError(message("sample: the initial value of ", name, " has shape ", given.shape(),
                               ", but init has ", init.shape()));
    }
    Tensor value = astype(given, model.dtype);
    if (!all_finite(value))
      throw ValueError(message("sample: the initial value of ", name, " is not finite"));
    free[i] = bijection ? bijection->unconstrain(value) : value;
    if (bijection &&
        !(all_finite(free[i]) && nearly_equal(bijection->constrain(free[i]).first, value))) {
      throw ValueError(message("sample: the initial value of ", name,
                               " is outside its constraint, or on the edge of it"));
    }
    return value;
  });
  return free;
}

Constrained constrain(const Model& model, const Tensors& free) {
  Constrained result;
  result.values =
      in_order_of_dependence(model, [&](std::size_t i, const std::optional<Bijection>& bijection) {
        if (!bijection) return free[i];
        const auto [value, log_jacobian] = bijection->constrain(free[i]);
        if (log_jacobian.rank() != 0) {
          throw ShapeError(message("sample: the constraint of ", name_of(model, i),
                                   " gives a log Jacobian of shape ", log_jacobian.shape(),
                                   ", not a scalar"));
        }
        result.log_jacobians.push_back(log_jacobian);
        return astype(value, model.dtype);
      });
  return result;
}

}  // namespace steppe::mcmc
