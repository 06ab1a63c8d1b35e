// Conversions between a model's parameters and their free (unconstrained) coordinates.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "steppe/mcmc.h"

namespace steppe::mcmc {

// Such as "'sigma'", or "parameter 2" if it has no name.
std::string name_of(const Model& model, std::size_t parameter);

// The free values of `init`, or of a chain's own start. Throws ValueError, naming the parameter, if
// a value is missing or outside its constraint.
Tensors free_start(const Model& model, std::optional<std::size_t> chain = std::nullopt);

struct Constrained {
  Tensors values;
  // Scalars, to be added to the log density.
  Tensors log_jacobians;
};
Constrained constrain(const Model& model, const Tensors& free);

}  // namespace steppe::mcmc
