// Smooth one-to-one maps from free values, which a sampler moves, onto constrained ones.
#pragma once

#include <functional>
#include <string>
#include <utility>

#include "steppe/operand.h"

namespace steppe::mcmc {

class Constraint {
 public:
  using Forward = std::function<std::pair<Tensor, Tensor>(const Tensor& free)>;
  using Inverse = std::function<Tensor(const Tensor& value)>;

  // The terms that `forward` gives for the log-Jacobian are summed. Both functions are given float
  // tensors.
  Constraint(std::string name, Forward forward, Inverse inverse);

  const std::string& name() const { return name_; }
  // The value, and log |det d value / d free| as a scalar. Where the value has more elements than
  // `free`, the Jacobian is that of the elements which determine the rest.
  std::pair<Tensor, Tensor> constrain(const Tensor& free) const;
  // Holds NaN or infinity where `value` is outside the set, or on its edge.
  Tensor unconstrain(const Tensor& value) const;

 private:
  std::string name_;
  Forward forward_;
  Inverse inverse_;
};

// Element by element. The arguments broadcast to the value's shape, and gradients flow into them.
Constraint positive();
Constraint greater_than(const Operand& low);
Constraint less_than(const Operand& high);
// A bound that is a number may be infinite.
Constraint interval(const Operand& low, const Operand& high);
// Any value, as loc + scale * free. It samples a hierarchical parameter in its non-centred form.
Constraint affine(const Operand& loc, const Operand& scale);

// Constraints on vectors along the last axis. simplex and sum_to_zero have one free element less
// than the value, and treat all elements alike.
Constraint simplex();
Constraint sum_to_zero();
Constraint ordered();
Constraint positive_ordered();

// Lower-triangular matrices with a positive diagonal, on the last two axes. A correlation matrix's
// factor has rows of length 1, and so n (n - 1) / 2 free elements instead of n (n + 1) / 2.
Constraint correlation_cholesky();
Constraint covariance_cholesky();

}  // namespace steppe::mcmc
