// A sum along axes of the product of two operands, which the compiler makes of a Reduce and a Mul.
#include "graph/message.h"
#include "graph/primitive.h"
#include "graph/primitives/elementwise.h"
#include "graph/primitives/windows.h"

namespace steppe::graph {
namespace {

TensorSpec sum_products_spec(const Node& node) {
  check_wide_floats(node);
  if (node.inputs.size() != 2 || node.inputs[0].shape() != node.inputs[1].shape() ||
      node.attributes.fold != Op::Add) {
    throw ShapeError(message("sum_products: needs two operands of one shape, to be added up"));
  }
  return primitive(Op::Reduce).spec(node);
}

void sum_products_reference(const Node& node, const Arrays& inputs, const Array& out) {
  primitive(Op::Reduce).reference(node, {multiplied(inputs)}, out);
}

std::vector<Split> sum_products_splits(const Node& node) {
  std::vector<Split> splits = aligned_splits(node, node.attributes.axes);
  for (const int axis : node.attributes.axes) splits.push_back({{axis, axis}, {kPartial}});
  return splits;
}

}  // namespace

Array multiplied(const Arrays& factors) {
  if (factors.size() == 1) return factors[0];
  Array product = Array::uninitialised(factors[0].spec);
  const TileLoop multiply = plain_loop(Op::Mul, product.spec.dtype);
  multiply({.columns = element_count(product.spec.shape),
            .out = product.data(),
            .in = {{factors[0].data()}, {factors[1].data()}}});
  return product;
}

void define_sum_products(PrimitiveTable& table) {
  // It has no gradient, as it is made after differentiation.
  table[Op::SumProducts] = {.name = "sum_products",
                            .spec = sum_products_spec,
                            .reference = sum_products_reference,
                            .splits = sum_products_splits,
                            .coding = {.fields = field::kAxes},
                            .cost = cost_of_reading<0>};
}

}  // namespace steppe::graph
