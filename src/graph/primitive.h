// The rules that define a primitive. To add one, name it in op.h and define it in primitives/.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "graph/array.h"
#include "graph/node.h"

namespace steppe::graph {

// What a gradient rule sees. The node's own inputs may be gone, if it has been evaluated.
struct Backward {
  const Attributes& attributes;
  const Tensors& inputs;
  const Tensor& output;
  const Tensor& cotangent;
  // The floating-point input whose cotangent is wanted.
  int operand;

  const Tensor& input() const { return inputs[operand]; }
};

struct Primitive {
  std::string_view name;
  // Checks the node's inputs and attributes, and gives its result's shape and dtype.
  TensorSpec (*spec)(const Node&) = nullptr;
  // The plain kernel, which is the oracle for all others. `out` is allocated and uninitialised.
  void (*reference)(const Node&, const Arrays& inputs, const Array& out) = nullptr;
  // Null where no gradient flows. Those of ops with several results are in autodiff/.
  Tensor (*gradient)(const Backward&) = nullptr;
  // Every way to divide the work along an axis. Null if there is none; a Scan's are found from
  // its body, in compile/.
  std::vector<Split> (*splits)(const Node&) = nullptr;

  // An op with several results has these two in place of `spec` and `reference`.
  std::vector<TensorSpec> (*result_specs)(const Node&) = nullptr;
  Arrays (*reference_results)(const Node&, const Arrays& inputs) = nullptr;
};

const Primitive& primitive(Op op);

class PrimitiveTable {
 public:
  Primitive& operator[](Op op) { return entries_[static_cast<std::size_t>(op)]; }

 private:
  std::array<Primitive, kOpCount> entries_;
};

void define_sources(PrimitiveTable& table);
void define_elementwise(PrimitiveTable& table);
void define_special(PrimitiveTable& table);
void define_views(PrimitiveTable& table);
void define_joins(PrimitiveTable& table);
void define_windows(PrimitiveTable& table);
void define_window_maxima(PrimitiveTable& table);
void define_sum_products(PrimitiveTable& table);
void define_reductions(PrimitiveTable& table);
void define_dot(PrimitiveTable& table);
void define_convolve(PrimitiveTable& table);
void define_indexing(PrimitiveTable& table);
void define_collectives(PrimitiveTable& table);
void define_matrices(PrimitiveTable& table);
void define_control(PrimitiveTable& table);

// The splits that cut every operand and the result along the same axis, for each axis but those
// in `excluded`.
std::vector<Split> aligned_splits(const Node& node, const std::vector<int>& excluded = {});
// Throws AxisError unless 0 <= axis < the rank of `shape`.
void check_axis(const Node& node, int axis, const Shape& shape);

}  // namespace steppe::graph
