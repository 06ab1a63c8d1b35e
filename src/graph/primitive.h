// All that the engine knows of a primitive. To add one, name it in op.h and define it in
// primitives/, as docs/adding-an-op.md shows.
#pragma once

#include <array>
#include <string>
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

// What a vectorising (vmap) rule is given where the elements of a batch share some operands.
struct Batching {
  // The node as it was recorded for one element.
  const Tensor& node;
  // The operands for the batch. Those that are `mapped` have the batch axis in front, and the
  // others are shared.
  const Tensors& inputs;
  const std::vector<bool>& mapped;
  std::int64_t length;
  // Whether the batch is for vectorize_in_lockstep.
  bool in_lockstep;

  // The operand with the batch axis, repeated if it is shared.
  Tensor batched(int operand) const;
};

// The groups of attributes that an op uses. A file holds them in this order.
namespace field {
inline constexpr int kDType = 1 << 0;
inline constexpr int kBits = 1 << 1;
inline constexpr int kShape = 1 << 2;
inline constexpr int kStart = 1 << 3;
inline constexpr int kStep = 1 << 4;
inline constexpr int kAxes = 1 << 5;
inline constexpr int kAxis = 1 << 6;
inline constexpr int kFold = 1 << 7;
inline constexpr int kProduct = 1 << 8;   // batch, contracted
inline constexpr int kIndexing = 1 << 9;  // batch, wrap_negative, caller
inline constexpr int kSliding = 1 << 10;
inline constexpr int kLoop = 1 << 11;       // scan.length, scan.carries
inline constexpr int kSequences = 1 << 12;  // the rest of scan
inline constexpr int kIndex = 1 << 13;
inline constexpr int kCount = 1 << 14;
inline constexpr int kReverse = 1 << 15;
}  // namespace field

inline constexpr int kAnyNumber = -1;

// How a node is printed and exported. Once files hold an op, its name and this stay as they are.
struct Coding {
  // The first version of the file format that has it, or 0 if files cannot hold it.
  int version = 0;
  // A count, or kAnyNumber.
  int operands = 0;
  int fields = 0;
  int bodies = 0;
  // Checks attributes that were read from a file. It throws at, or normalises, those that the shape
  // rule would let through.
  void (*validate)(const Tensors& operands, Attributes&) = nullptr;

  bool has(int group) const { return (fields & group) != 0; }
};

struct Cost {
  // The FLOPs of matrix products.
  double flops = 0;
  // Other work, in units of one element's pass through a vector loop.
  double elements = 0;
};

// Says which operand holds indices. Each is the first of `extent` elements that must lie within an
// axis of `length`.
struct IndexRange {
  int operand;
  std::int64_t length;
  std::int64_t extent = 1;
};

struct Primitive {
  std::string_view name;
  // Checks the node's inputs and attributes, and gives its result's shape and dtype.
  TensorSpec (*spec)(const Node&) = nullptr;
  // The plain kernel, which is the oracle for all others. `out` is allocated and uninitialised.
  void (*reference)(const Node&, const Arrays& inputs, const Array& out) = nullptr;
  // Null where no gradient flows. The gradients of ops with several results are in autodiff/.
  Tensor (*gradient)(const Backward&) = nullptr;
  // Every way to divide the work along an axis. Null if there is none; the splits of a Scan are
  // found from its body, in compile/.
  std::vector<Split> (*splits)(const Node&) = nullptr;
  // One node that does the work for a batch, on inputs that all have its axis in front. Without
  // this, the decomposition is vectorised, or else the op runs in a loop.
  Tensor (*vectorize)(const Tensor& node, Tensors inputs) = nullptr;
  Coding coding;

  // The rest are optional.

  // By default, one visit to each element of the result.
  Cost (*cost)(const Node&) = nullptr;
  // The decomposition: records the same value from other ops on `inputs`. A GPU runs it in place of
  // the op, and vectorising falls back on it.
  Tensor (*decompose)(const Node&, const Tensors& inputs) = nullptr;
  // A vectorising rule for when some operands are shared. It returns an empty Tensor if it knows
  // nothing better than repeating them.
  Tensor (*vectorize_shared)(const Batching&) = nullptr;
  // The attributes for a dump, each after a space. By default, the coding's fields.
  std::string (*describe)(const Node&) = nullptr;
  // For an op whose values depend on a length, that length: ones(n).sum() depends on n, and ones(n)
  // + x does not. Exports use it to find results that depend on the batch size.
  std::int64_t (*counted_length)(const Node&) = nullptr;
  // For an op that throws at an index out of range.
  IndexRange (*index_range)(const Node&) = nullptr;
  // Whether the result holds positions along `axis` of the first operand.
  bool gives_positions = false;
  // Whether the result is the first operand with a part changed, and so can take its memory.
  bool updates_in_place = false;

  // An op with several results has these two in place of `spec` and `reference`.
  std::vector<TensorSpec> (*result_specs)(const Node&) = nullptr;
  Arrays (*reference_results)(const Node&, const Arrays& inputs) = nullptr;
};

const Primitive& primitive(Op op);

// Sources, views and ops with several results cost nothing themselves.
Cost cost_of(const Node& node);

class PrimitiveTable {
 public:
  Primitive& operator[](Op op) { return entries_[static_cast<std::size_t>(op)]; }

 private:
  std::array<Primitive, kOpCount> entries_;
};

// The splits that cut every operand and the result along the same axis, for each axis but those
// in `excluded`.
std::vector<Split> aligned_splits(const Node& node, const std::vector<int>& excluded = {});
// The default vectorising rule. It serves any op whose coding's fields describe all that a leading
// axis changes: axes move up by one, shapes and slices cover the whole new axis, and the count of
// batch axes grows by one.
Tensor vectorize_by_fields(const Tensor& node, Tensors inputs);
// The attributes that vectorize_by_fields gives the node, for a batch of `length`.
Attributes with_leading_axis(const Node& node, std::int64_t length);
// The cost of an op that visits each element of one operand once.
template <int kOperand>
Cost cost_of_reading(const Node& node) {
  return {.elements = static_cast<double>(node.inputs[kOperand].size())};
}
// Throws AxisError unless 0 <= axis < the rank of `shape`.
void check_axis(const Node& node, int axis, const Shape& shape);

}  // namespace steppe::graph
