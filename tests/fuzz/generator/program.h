// A random program: one step of something like training, made from a seed.
#pragma once

#include "generator/generator.h"

namespace steppe::testing {

class RandomProgram {
 public:
  explicit RandomProgram(std::uint64_t seed);

  const Theme& theme() const { return theme_; }
  const std::vector<TensorSpec>& arguments() const { return arguments_; }

  // Leaves out the later half of the moves. False if there is only one.
  bool shorten();

  // Records the same ops on every call. Most programs take gradients and update their weights, at
  // `rate`. `on_value` sees the values between, in order.
  Tensors record(const Tensors& arguments, double rate,
                 const std::function<void(const Tensor&)>& on_value = nullptr);

 private:
  Theme theme_;
  std::vector<TensorSpec> arguments_;
  Variables variables_;
  std::uint64_t seed_;
  std::int64_t moves_;
};

}  // namespace steppe::testing
