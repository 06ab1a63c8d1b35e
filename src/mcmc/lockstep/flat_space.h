// Packs the parts of a batch of states into one matrix, so that the ops of a step do not grow with
// the number of parts.
#pragma once

#include <vector>

#include "steppe/transitions.h"

namespace steppe::mcmc::lockstep {

// The position and the gradient are (chains, coordinates), and the log density (chains).
struct FlatPoint {
  Tensor position, gradient, log_density;
};

class FlatSpace {
 public:
  // Throws unless the parts have one float dtype, and their shapes start with the log density's.
  FlatSpace(LogDensity density, const State& like);

  // Each value is broadcast to the shape of its part. A single value serves for all parts.
  Tensor flat(const Tensors& values) const;
  FlatPoint flat(const State& state) const;
  Tensors parts(const Tensor& matrix) const;
  State state(const FlatPoint& point) const;
  // Reshapes a vector with one value for each chain to the batch's shape.
  Tensor batched(const Tensor& vector) const;

  FlatPoint at(const Tensor& position) const;
  Tensor fresh_momentum(const Tensor& key) const;

  // Takes `count` leapfrog steps, in place.
  void integrate(FlatPoint& point, Tensor& momentum, const Tensor& step,
                 const Operand& count) const;

 private:
  LogDensity density_;
  TensorSpec batch_;
  std::vector<Shape> shapes_;
  DType dtype_;
  std::int64_t chains_, coordinates_ = 0;
};

Tensor kinetic_energy(const Tensor& momentum);

}  // namespace steppe::mcmc::lockstep
