// A Print takes a token and a value, which is the print's text if `index` is 1: see
// graph/effects.h.
#include "graph/effects.h"

#include "graph/message.h"
#include "graph/primitive.h"

namespace steppe::graph {
namespace {

TensorSpec print_spec(const Node& node) {
  const TensorSpec& token = node.inputs.at(0).spec();
  if (token != TensorSpec{DType::Int64, {}})
    throw DTypeError(message("print: the token must be an int64 scalar, not ", token));
  return token;
}

void print_reference(const Node& node, const Arrays& inputs, const Array& out) {
  *out.as<std::int64_t>() = log_print(*inputs[0].as<std::int64_t>(), node.attributes.index != 0,
                                      inputs[1].spec, inputs[1].data());
}

}  // namespace

void define_effects(PrimitiveTable& table) {
  table[Op::Print] = {.name = "print",
                      .spec = print_spec,
                      .reference = print_reference,
                      .coding = {.operands = 2, .fields = field::kIndex}};
}

}  // namespace steppe::graph
