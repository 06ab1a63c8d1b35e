// Automatic differentiation.
#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <variant>
#include <vector>

#include "steppe/tensor.h"
#include "steppe/variable.h"

namespace steppe {

namespace autodiff {
class Tape;
}

// Remembers the ops that this thread records on watched values between start() and stop(), with
// TensorFlow's semantics. Tapes may nest or overlap; an open tape also sees the ops that another
// one's gradient() records, which gives higher derivatives.
class GradientTape {
 public:
  using Source = std::variant<Tensor, Variable>;

  explicit GradientTape(bool persistent = false, bool watch_accessed_variables = true);
  ~GradientTape();
  GradientTape(const GradientTape&) = delete;
  GradientTape& operator=(const GradientTape&) = delete;

  // Starts or resumes. Starting an outermost tape for the first time carries out pending
  // assignments, so that every step of a training loop compiles to the same program.
  void start();
  // Stops, keeping what was recorded. Does nothing if it is not recording.
  void stop();
  bool recording() const;
  // Forgets all that was recorded and watched.
  void reset();

  // Only floating-point values have gradients; watching another kind has no effect.
  void watch(const Source& source);
  // In the order first read or watched.
  std::vector<Variable> watched_variables() const;

  // The gradient of the sum of all `targets` for each source, or an empty Tensor for a source
  // that they do not depend on. `output_gradients` is empty or weighs each target, where an empty
  // Tensor means ones. A tape that is not persistent allows one call, and then throws Error.
  Tensors gradient(const Tensors& targets, const std::vector<Source>& sources,
                   const Tensors& output_gradients = {});

 private:
  std::unique_ptr<autodiff::Tape> tape_;
};

// The same value, through which no gradient flows.
Tensor stop_gradient(const Tensor& x);

// `fn` gives one floating-point scalar. The result gives it with its gradient for each argument,
// which is zeros for an argument that it does not depend on.
using ScalarFunction = std::function<Tensor(const Tensors&)>;
std::function<std::pair<Tensor, Tensors>(const Tensors&)> value_and_grad(ScalarFunction fn);
TensorFunction grad(ScalarFunction fn);

// The results of `fn` at `primals`, and their derivatives in the direction of `tangents`. A result
// that is no float has zeros as its derivative.
std::pair<Tensors, Tensors> jvp(const TensorFunction& fn, const Tensors& primals,
                                const Tensors& tangents);

// Returns `outputs`, which the caller computed from `inputs`, with `backward` as their gradient.
// It maps one cotangent for each output (zeros if unused) to one for each input (empty for none).
// No gradient flows through the ops that computed `outputs`.
Tensors custom_gradient(const Tensors& inputs, const Tensors& outputs, TensorFunction backward);

// Rematerialisation. Calls `fn` once, on symbolic values, and returns its results. Their gradient
// computes the values inside it again, so that none of them is kept meanwhile.
Tensors remat(const std::function<Tensors()>& fn);

}  // namespace steppe
