// Gradients that the user supplies.
#include "autodiff/backprop.h"
#include "graph/context.h"
#include "graph/effects.h"
#include "graph/message.h"
#include "graph/prim.h"
#include "graph/trace_frame.h"
#include "graph/traverse.h"
#include "steppe/function.h"
#include "steppe/tape.h"

namespace steppe {
namespace {

using graph::joined;
using graph::message;
using graph::part_of;
using graph::specs_of;

// The user's function, with its results checked against the inputs.
TensorFunction checked(TensorFunction backward, const Tensors& inputs) {
  return [backward = std::move(backward), specs = specs_of(inputs)](const Tensors& cotangents) {
    Tensors gradients = backward(cotangents);
    if (gradients.size() != specs.size()) {
      throw ValueError(message("custom_gradient: got ", gradients.size(), " gradients for ",
                               specs.size(), " inputs"));
    }
    for (std::size_t i = 0; i < specs.size(); ++i) {
      if (!gradients[i]) continue;
      if (gradients[i].shape() != specs[i].shape) {
        throw ShapeError(message("custom_gradient: gradient ", i, " has shape ",
                                 gradients[i].shape(), ", but its input has ", specs[i].shape));
      }
      gradients[i] = prim::cast(gradients[i], specs[i].dtype);
    }
    return gradients;
  };
}

// Inside a trace, the tensors that `backward` has closed over are valid only in that trace. So
// `backward` is traced now, and those tensors become further `operands` of the node, which are then
// copied with the node.
TensorFunction traced_now(const TensorFunction& backward, const Tensors& outputs,
                          Tensors& operands) {
  std::vector<bool> present;
  const graph::TracedBody body = graph::trace_body(
      [&](const Tensors& cotangents) {
        Tensors gradients = backward(cotangents);
        for (const Tensor& gradient : gradients) present.push_back(static_cast<bool>(gradient));
        std::erase_if(gradients, [](const Tensor& gradient) { return !gradient; });
        return gradients;
      },
      specs_of(outputs), graph::Numbers::Inline);
  if (body.written.size() == 1 && body.variables[body.written[0]].is(graph::effect_token()))
    throw TraceError("custom_gradient: inside a trace, the gradient may not print or assert");
  if (!body.written.empty()) {
    throw ValueError("custom_gradient: inside a trace, the gradient may not assign variables");
  }
  const std::size_t first = operands.size();
  for (const Variable& variable : body.variables) operands.push_back(variable.value());
  operands = joined(operands, body.captures);
  return [graph = body.graph, present, first, last = operands.size(),
          count = outputs.size()](const Tensors& given) {
    const Tensors found = graph::inline_graph(
        graph, joined(part_of(given, given.size() - count), part_of(given, first, last)));
    Tensors gradients;
    std::size_t next = 0;
    for (const bool is_present : present)
      gradients.push_back(is_present ? found[next++] : Tensor());
    return gradients;
  };
}

}  // namespace

Tensors autodiff::call_custom_gradient(const ControlBackward& backward) {
  Tensors given = backward.inputs;
  for (std::size_t i = 0; i < backward.cotangents.size(); ++i) {
    const Tensor& cotangent = backward.cotangents[i];
    given.push_back(cotangent ? cotangent
                              : prim::full_like(backward.inputs[backward.attributes.index + i], 0));
  }
  return (*backward.attributes.backward)(given);
}

Tensors custom_gradient(const Tensors& inputs, const Tensors& outputs, TensorFunction backward) {
  backward = checked(std::move(backward), inputs);
  Tensors operands = inputs;
  if (is_tracing()) {
    backward = traced_now(backward, outputs, operands);
  } else {
    backward = [backward, count = outputs.size()](const Tensors& given) {
      return backward(part_of(given, given.size() - count));
    };
  }
  return graph::record_results(
      graph::Op::CustomGradient, joined(operands, outputs),
      {.index = static_cast<int>(operands.size()),
       .backward = std::make_shared<const TensorFunction>(std::move(backward))});
}

Tensor stop_gradient(const Tensor& x) { return graph::record(graph::Op::Identity, {x}); }

}  // namespace steppe
