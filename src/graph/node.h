// The graph: nodes, and closed functions of them.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/array.h"
#include "graph/op.h"
#include "steppe/tensor.h"

namespace steppe::graph {

// Every path back from a result ends at one of the parameters, a Constant or an Iota.
struct Graph {
  Tensors parameters;
  Tensors results;
};

// When a computation is divided into parts, each value is either sliced along an axis, or treated
// in one of these two ways.
inline constexpr int kWhole = -1;    // Each part sees, or gives, all of it.
inline constexpr int kPartial = -2;  // Each part has a share, and the shares add up to it.

// One way to divide a node's work into independent parts. For each operand and each result it gives
// the axis along which that is sliced, or kWhole or kPartial. A product has a split along its rows,
// for example: operands {0, kWhole} and results {0}.
struct Split {
  std::vector<int> operands;
  std::vector<int> results;

  bool operator==(const Split&) const = default;
};

// The operands of a Scan, and the parameters of its body, are (carries, xs, invariants). A *carry*
// passes from each step to the next, each of the *xs* gives one slice to each step, and an
// *invariant* is the same in all steps. The results of the Scan, and of its body, are (carries, ys,
// sums). Each of the *ys* is stacked over the steps, and each *sum* is added up.
//
// A While is a Scan that may stop before `length` steps. If its first carry is a bool *flag*, it
// runs as long as that is set. If it is an int64 *count*, it takes as many steps as that holds at
// the start, and only then may it run in reverse. The ys of steps that are not taken are
// unspecified.
struct ScanLayout {
  std::int64_t length = 0;
  bool reverse = false;
  int carries = 0;
  int xs = 0;
  int ys = 0;

  int first_invariant() const { return carries + xs; }
  int first_sum() const { return carries + ys; }
  bool operator==(const ScanLayout&) const = default;
};

inline constexpr std::int64_t kUnbounded = std::numeric_limits<std::int64_t>::max();

// RowBlocks runs a body on each of `blocks` near-equal parts of `rows` rows. A split axis holds
// the same whole number of elements for each row. bodies[0] takes rows / blocks rows and, where
// that leaves a remainder, bodies[1] takes one more.
struct BlockLayout {
  std::int64_t rows = 0;
  std::int64_t blocks = 0;
  Split split;
  // The CPU's plan: `teams` blocks run at once, each on `team_size` threads. 0 leaves the number
  // to the device. See compile/teams.h.
  int teams = 0;
  int team_size = 0;

  std::int64_t first_row(std::int64_t block) const { return block * rows / blocks; }
  bool operator==(const BlockLayout&) const = default;
};

// Windows that slide along consecutive axes from `axis` on, as many as fit. Along each axis,
// element k of window i is element i * stride + k * dilation.
struct Sliding {
  int axis = 0;
  Shape lengths;
  Shape strides;
  Shape dilations;

  int rank() const { return static_cast<int>(lengths.size()); }
  std::int64_t span(int i) const { return (lengths[i] - 1) * dilations[i] + 1; }
};

// What an op needs besides its operands. Each op's coding names the fields that it uses, and the
// others keep their defaults.
struct Attributes {
  DType dtype = DType::Bool;  // In a Dot, Float32 has 16-bit floats summed in float32.
  Shape shape;
  Shape start;
  Shape step;
  std::vector<int> axes;
  int axis = 0;
  int batch = 0;
  int contracted = 0;
  int index = 0;
  std::int64_t count = 0;
  Op fold = Op::Identity;
  bool reverse = false;
  bool wrap_negative = true;
  bool in_range = false;     // Gather, Scatter, CheckIndex: checked before, so it cannot fail
  bool unspecified = false;  // Constant: nothing reads its value, so a copy may be left out
  bool provisional = false;  // Cast: made by the compiler, which may skip its rounding
  bool barrier = false;      // Reshape: never simplified away
  const std::string* caller = nullptr;  // The op that an error names; interned.
  std::uint64_t bits = 0;               // Constant: the element's bytes; AllReduce
  Sliding sliding;
  ScanLayout scan;
  BlockLayout blocks;
  std::vector<std::shared_ptr<const Graph>> bodies;  // loops, Cond (true, false), RowBlocks
  // CustomGradient: from (operands, cotangents) to the cotangents of the leading operands.
  std::shared_ptr<const TensorFunction> backward;
};

// One recorded op. A Tensor is a handle to one. Evaluating a node changes it in place, to Data, so
// code that looks at a node which users may hold takes the StateLock.
struct Node {
  Node(Op op, Tensors inputs, std::shared_ptr<const Attributes> attributes);
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  // Stores the node's computed value: the node becomes Data and releases its inputs.
  void settle(std::shared_ptr<Storage> value);
  // The same for a value that can never be computed: whatever needs it throws `error`.
  void settle_failed(std::exception_ptr error);

  Op op;
  Tensors inputs;
  // Copies of a node share its attributes, which are far larger than the rest of it.
  const std::shared_ptr<const Attributes> shared_attributes;
  const Attributes& attributes = *shared_attributes;
  TensorSpec spec;                   // Unused where the op has several results.
  std::vector<TensorSpec> results;   // Only where it has.
  std::shared_ptr<Storage> storage;  // Only for Data, unless that has a `failure`.
  std::exception_ptr failure;
  // Greater than those of its inputs, so that sorting by it gives the order of recording.
  const std::uint64_t id;
  const std::string* label = nullptr;  // From NameScope; interned.
  // Whether it depends on a Parameter, and so has no value.
  bool symbolic = false;
  // Whether it depends on an index that nobody has checked, or on a loop that may never end.
  std::atomic<bool> may_fail = false;
  // References from other nodes and from tapes. Any further one is a handle that a user holds.
  std::atomic<int> uses = 0;
};

// The memory that a Data node takes besides its elements.
inline constexpr std::int64_t kDataNodeBytes = sizeof(Node) + sizeof(Attributes);

// Whether the op itself, rather than an input, may fail or never end.
bool can_fail(const Node& node);
inline bool is_known(const Tensor& node) {
  return node->op == Op::Data || node->op == Op::Constant;
}

// The id that the next node will get, or less.
std::uint64_t next_node_id();
// Gives the one copy of this text, which lives as long as the process. To bound the memory, new
// texts lose their digits once all take 4 MB, and become "unnamed" from 8 MB on.
const std::string* intern(const std::string& text);

// Checks the operands, adds a node and shows it to this thread's tapes.
Tensor record(Op op, Tensors inputs);
Tensor record(Op op, Tensors inputs, Attributes attributes);
// The same for an op with several results, which it returns.
Tensors record_results(Op op, Tensors inputs, Attributes attributes);
Tensor result_of(const Tensor& node, int index);
// The same op, under the same label, on other operands.
Tensor record_like(const Tensor& node, Tensors inputs);
Tensor record_like(const Tensor& node, Tensors inputs, Attributes attributes);

Tensor parameter(const TensorSpec& spec);
Tensors parameters_like(const Tensors& tensors);
Tensor data(Array array);
std::vector<TensorSpec> specs_of(const Tensors& tensors);

// The one number that fills a tensor, if that is known from its structure.
std::optional<double> known_fill(const Tensor& x);
inline bool is_zeros(const Tensor& x) { return known_fill(x) == 0.0; }

}  // namespace steppe::graph
