// Derivatives of functions, on tapes of their own.
#include "graph/message.h"
#include "graph/node.h"
#include "graph/prim.h"
#include "steppe/tape.h"

namespace steppe {
namespace {

// Watching a copy lets the tape tell the argument apart from other uses of the same tensor.
Tensor watched_copy(GradientTape& tape, const Tensor& argument) {
  Tensor own = prim::copy(argument);
  tape.watch(own);
  return own;
}

// The gradient for each source, or zeros, given weights for the targets that are not empty.
Tensors weighed_gradient(GradientTape& tape, const Tensors& targets, const Tensors& weights,
                         const Tensors& sources) {
  Tensors present;
  Tensors their_weights;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (!targets[i]) continue;
    present.push_back(targets[i]);
    their_weights.push_back(weights[i]);
  }
  Tensors gradients = tape.gradient(present, {sources.begin(), sources.end()}, their_weights);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (!gradients[i]) gradients[i] = prim::full_like(sources[i], 0);
  }
  return gradients;
}

}  // namespace

std::function<std::pair<Tensor, Tensors>(const Tensors&)> value_and_grad(ScalarFunction fn) {
  return [fn = std::move(fn)](const Tensors& arguments) {
    GradientTape tape(/*persistent=*/false, /*watch_accessed_variables=*/false);
    Tensors own;
    for (const Tensor& argument : arguments) {
      if (!is_float(argument.dtype())) {
        throw DTypeError(
            graph::message("grad: an argument is ", argument.dtype(), ", not a float"));
      }
      own.push_back(watched_copy(tape, argument));
    }
    tape.start();
    const Tensor value = fn(own);
    tape.stop();
    if (value.rank() != 0 || !is_float(value.dtype())) {
      throw ShapeError(graph::message("grad: the function gives ", value.spec(),
                                      ", not a floating-point scalar"));
    }
    return std::pair{value, weighed_gradient(tape, {value}, {Tensor()}, own)};
  };
}

TensorFunction grad(ScalarFunction fn) {
  return [both = value_and_grad(std::move(fn))](const Tensors& arguments) {
    return both(arguments).second;
  };
}

// Forward mode by two reverse passes. A gradient is linear in the cotangents (`weights`) that it
// starts from, and its own gradient with respect to them is the wanted derivative. The weights'
// values are never needed, so the first gradient is recorded but never computed.
std::pair<Tensors, Tensors> jvp(const TensorFunction& fn, const Tensors& primals,
                                const Tensors& tangents) {
  if (primals.size() != tangents.size()) {
    throw ValueError(
        graph::message("jvp: got ", tangents.size(), " tangents for ", primals.size(), " primals"));
  }
  GradientTape forward(/*persistent=*/false, /*watch_accessed_variables=*/false);
  Tensors own;
  for (std::size_t i = 0; i < primals.size(); ++i) {
    if (primals[i].shape() != tangents[i].shape()) {
      throw ShapeError(graph::message("jvp: tangent ", i, " has shape ", tangents[i].shape(),
                                      ", but its primal has ", primals[i].shape()));
    }
    own.push_back(watched_copy(forward, primals[i]));
  }
  forward.start();
  const Tensors results = fn(own);
  forward.stop();

  GradientTape backward(/*persistent=*/false, /*watch_accessed_variables=*/false);
  Tensors weights;
  for (const Tensor& result : results)
    weights.push_back(watched_copy(backward, stop_gradient(result)));
  backward.start();
  const Tensors gradients = forward.gradient(results, {own.begin(), own.end()}, weights);
  backward.stop();
  return {results, weighed_gradient(backward, gradients, tangents, weights)};
}

}  // namespace steppe
