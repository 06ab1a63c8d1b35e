// The primitives without operands.
#include <cstring>
#include <sstream>

#include "graph/element_types.h"
#include "graph/primitive.h"

namespace steppe::graph {
namespace {

TensorSpec declared_spec(const Node& node) {
  return {node.attributes.dtype, node.attributes.shape};
}

void constant_reference(const Node& node, const Arrays&, const Array& out) {
  std::memcpy(out.data(), &node.attributes.bits, out.spec.bytes());
}

void iota_reference(const Node&, const Arrays&, const Array& out) {
  visit_dtype(out.spec.dtype, [&]<class T>(T) {
    for (std::int64_t i = 0; i < out.spec.shape[0]; ++i) out.as<T>()[i] = convert<T>(i);
  });
}

void validate_constant(const Tensors&, Attributes& attributes) {
  const std::int64_t width = attributes.dtype == DType::Bool ? 1 : 8 * size_of(attributes.dtype);
  if (width < 64 && attributes.bits >> width != 0)
    throw ValueError("its bits do not fit its dtype");
}

void validate_iota(const Tensors&, Attributes& attributes) {
  if (attributes.shape.size() != 1) throw ShapeError("it must have one axis");
}

std::string describe_constant(const Node& node) {
  std::ostringstream text;
  visit_dtype(node.spec.dtype, [&](auto element) {
    std::memcpy(&element, &node.attributes.bits, sizeof element);
    text << ' ' << convert<double>(element);
  });
  return text.str();
}

}  // namespace

void define_sources(PrimitiveTable& table) {
  table[Op::Parameter] = {"parameter", declared_spec};
  table[Op::Data] = {"array", declared_spec};
  table[Op::Constant] = {.name = "constant",
                         .spec = declared_spec,
                         .reference = constant_reference,
                         .coding = {.version = 1,
                                    .fields = field::kDType | field::kBits,
                                    .validate = validate_constant},
                         .describe = describe_constant};
  table[Op::Iota] = {
      .name = "iota",
      .spec = declared_spec,
      .reference = iota_reference,
      .coding = {.version = 1, .fields = field::kDType | field::kShape, .validate = validate_iota},
      .counted_length = [](const Node& node) { return node.spec.shape[0]; }};
}

}  // namespace steppe::graph
