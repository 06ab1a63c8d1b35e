// The primitives without operands.
#include <cstring>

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

}  // namespace

void define_sources(PrimitiveTable& table) {
  table[Op::Parameter] = {"parameter", declared_spec};
  table[Op::Data] = {"array", declared_spec};
  table[Op::Constant] = {"constant", declared_spec, constant_reference};
  table[Op::Iota] = {"iota", declared_spec, iota_reference};
}

}  // namespace steppe::graph
