// The gradient of a While is that of a Scan with the same results.
#include "autodiff/backprop.h"
#include "graph/context.h"
#include "graph/prim.h"
#include "graph/scan_parts.h"
#include "graph/traverse.h"

namespace steppe::autodiff {
namespace {

using graph::Graph;
using graph::Op;
using graph::part_of;

// Takes the step while the flag is set, and afterwards leaves the carries as they are.
Graph guarded(const graph::ScanParts& loop) {
  const graph::InternalScope internal;
  const Tensors& inner = loop.body.parameters;
  const Tensors idle = graph::parameters_like(inner);
  const Tensors parameters = graph::parameters_like(inner);
  return {parameters,
          graph::record_results(
              Op::Cond, graph::joined(Tensors{parameters[0]}, parameters),
              {.bodies = {graph::share(loop.body),
                          graph::share({idle, part_of(idle, 0, loop.layout.carries)})}})};
}

// Runs the loop now, with a counter as one more carry.
std::int64_t count_steps(graph::ScanParts loop) {
  for (const Tensor& operand : loop.operands) {
    if (!operand.is_symbolic()) continue;
    throw TraceError(
        "while_loop: the gradient needs the number of steps, which is not known inside a trace. "
        "Give maximum_iterations, or a fori_loop bounds that are not traced");
  }
  const int last = loop.layout.carries++;
  {
    const graph::InternalScope internal;
    const Tensor count = graph::parameter({DType::Int64, {}});
    loop.body.parameters.insert(loop.body.parameters.begin() + last, count);
    loop.body.results.push_back(prim::add(count, prim::full_like(count, 1)));
  }
  const graph::ContextScope outside_tapes({});
  loop.operands.insert(loop.operands.begin() + last, Tensor::scalar(0, DType::Int64));
  loop.op = Op::While;
  return graph::record_scan(loop)[last].item<std::int64_t>();
}

}  // namespace

Tensors while_gradient(const ControlBackward& backward) {
  graph::ScanParts loop = graph::parts_of_scan(backward.attributes, backward.inputs);
  if (loop.layout.length == graph::kUnbounded) {
    loop.layout.length = count_steps(loop);
  } else {
    loop.body = guarded(loop);
  }
  return scan_gradient(
      {graph::scan_attributes(loop), backward.inputs, backward.cotangents, backward.wanted});
}

}  // namespace steppe::autodiff
