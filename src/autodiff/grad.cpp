// Gradients of functions, on a tape of their own.
#include "graph/message.h"
#include "graph/node.h"
#include "graph/prim.h"
#include "steppe/tape.h"

namespace steppe {

std::function<std::pair<Tensor, Tensors>(const Tensors&)> value_and_grad(ScalarFunction fn) {
  return [fn = std::move(fn)](const Tensors& arguments) {
    GradientTape tape(/*persistent=*/false, /*watch_accessed_variables=*/false);
    Tensors own;
    for (const Tensor& argument : arguments) {
      if (!is_float(argument.dtype())) {
        throw DTypeError(
            graph::message("grad: an argument is ", argument.dtype(), ", not a float"));
      }
      // A node of its own tells an argument from other uses of the same tensor.
      own.push_back(graph::record(graph::Op::Reshape, {argument}, {.shape = argument.shape()}));
      tape.watch(own.back());
    }
    tape.start();
    const Tensor value = fn(own);
    tape.stop();
    if (value.rank() != 0 || !is_float(value.dtype())) {
      throw ShapeError(graph::message("grad: the function gives ", value.spec(),
                                      ", not a floating-point scalar"));
    }
    Tensors gradients = tape.gradient({value}, {own.begin(), own.end()});
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (!gradients[i]) gradients[i] = prim::full_like(own[i], 0);
    }
    return std::pair{value, gradients};
  };
}

TensorFunction grad(ScalarFunction fn) {
  return [both = value_and_grad(std::move(fn))](const Tensors& arguments) {
    return both(arguments).second;
  };
}

}  // namespace steppe
