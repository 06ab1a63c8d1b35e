// The step of a primitive that has no CPU step of its own: its reference kernel, on copies of its
// operands.
#include <cstring>

#include "cpu/steps/kernel.h"
#include "graph/context.h"
#include "graph/message.h"
#include "graph/primitive.h"

namespace steppe::cpu {

Place emit_reference(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                     const Sink* sink) {
  const graph::Primitive& rules = graph::primitive(node.op);
  const graph::InternalScope internal;
  const Tensor alone = graph::record(node.op, graph::parameters_like(node.inputs), node.attributes);
  Places dense;
  for (const Place& input : inputs) dense.push_back(in_c_order(builder, input));
  std::vector<Operand> operands;
  for (const Place& input : dense) operands.push_back(builder.use(input));
  Place out = dense_destination(builder, node.spec, sink);
  builder.count_elements(static_cast<std::int64_t>(graph::cost_of(node).elements));
  builder.mark_plain(rules.name);
  builder.emit(
      make_step([=, reference = rules.reference, to = builder.use(out)](const Frame& frame) {
        graph::Arrays arrays;
        for (const Tensor& input : alone->inputs) {
          const std::byte* const from = frame[operands[arrays.size()]];
          std::memcpy(arrays.emplace_back(graph::Array::uninitialised(input.spec())).data(), from,
                      input.spec().bytes());
        }
        const graph::Array result = graph::Array::uninitialised(alone.spec());
        reference(*alone.node(), arrays, result);
        std::memcpy(frame[to], result.data(), result.spec.bytes());
      }),
      graph::message(rules.name, " -> ", to_string(out)));
  return out;
}

}  // namespace steppe::cpu
