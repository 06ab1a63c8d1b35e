// Orders the work of one step for one row into phases, with a barrier between each phase and the
// next.
//
// A value's width is its number of elements, and a unit is one position within a width. Each phase
// has one stage for each width, in which a thread computes element `unit` of all values of that
// width. Those stay in the thread's registers, as do the carries. A value that other threads need
// goes through an array in shared memory, where it is available from the next phase on. A product
// reads its vector from such an array, and leaves partial sums for the next phase.
#pragma once

#include <map>

#include "gpu/loops/row_body.h"
#include "graph/primitives/views.h"

namespace steppe::gpu {

struct SharedArray {
  Tensor value;
  // The parts of a Concat may be written in several phases.
  int first_phase = 0, last_phase = 0;
  bool feeds_products = false;
  bool feeds_stages = false;
};

struct Store {
  enum class To : std::uint8_t { Array, Stack, Carry };

  Tensor value;
  To to;
  // The destination's index among the arrays, or among the body's results.
  int position;
  // Where the value's elements go, counted in the destination's C order.
  graph::Layout layout;
};

// A range of a Dot's columns that is as wide as a stage, such as one gate of an LSTM. Unit u of
// that stage uses column `first + u`.
struct Panel {
  const graph::Node* dot;
  std::int64_t first;
  std::int64_t width;
  bool operator==(const Panel&) const = default;
};

// The products of one shape and phase, which the threads compute side by side.
struct ProductSet {
  // One left operand, and the panels that it is multiplied by. All vectors of a set have equally
  // many panels.
  struct Vector {
    int array;
    std::vector<Panel> panels;
  };

  int phase;
  // `dtype` is that of the sums, and `operands` that of the vectors and weights.
  DType dtype, operands;
  std::int64_t depth, width;
  std::vector<Vector> vectors;
};

struct Stage {
  int phase = 0;
  std::int64_t width = 0;
  // The views of xs and invariants that the stage reads at its own unit.
  Tensors inputs;
  std::vector<Panel> panels;
  // How many of the stage's panels belong to each ProductSet.
  std::vector<int> panels_by_set;
  // The values that the stage keeps in registers for stages of later phases.
  Tensors kept;
  std::vector<Store> stores;
  // A rough count for one unit, without adding up the panels' partial sums.
  double instructions = 0;
};

// How a stage gets a value of its own width.
struct Access {
  enum class Kind : std::uint8_t {
    // It is element `unit` of `node`, which the same thread holds or computes.
    Own,
    Panel,
    // It is read from memory by its position, or computed on the spot.
    Indexed
  };

  Kind kind;
  // The node that the value is a view of.
  Tensor node;
  Panel panel{};
};

class Stages {
 public:
  explicit Stages(const RowBody& body);

  // Sorted by phase.
  const std::vector<Stage>& all() const { return stages_; }
  int phases() const { return stages_.empty() ? 0 : stages_.back().phase + 1; }
  const std::vector<SharedArray>& arrays() const { return arrays_; }
  const std::vector<ProductSet>& product_sets() const { return product_sets_; }

  Access access(const Tensor& value) const;
  // The shared array from which stages read the node, if there is one.
  std::optional<int> array_of(const Tensor& node) const;
  // Whether a stage of that phase finds the node among the values that an earlier stage has `kept`.
  bool is_kept_for(const Tensor& node, int phase) const;

 private:
  void find_products_in_panels();
  void note_inputs(const Tensor& node);
  void need_own(const Tensor& value);
  void need_indexed(const Tensor& value, double most_instructions);
  int add_array(Tensor value);
  void add_stores(Tensor value, Store::To to, int position, const graph::Layout& layout);

  int phase_of(const Tensor& value);
  int indexed_phase(const Tensor& node);
  int own_phase(const Tensor& node);
  int last_phase_of(int array);

  Stage& stage_at(int phase, std::int64_t width);
  void follow(Stage& stage, const Tensor& value, graph::NodeSet& seen);
  void follow_node(Stage& stage, const Tensor& node, graph::NodeSet& seen);
  void make_product_sets();

  const RowBody& body_;
  const Tensors nodes_;
  // The Dots that are computed whole, because panels would compute some columns twice.
  graph::NodeSet whole_products_;
  graph::NodeSet after_carries_;
  // The instructions to get one element of each node by its position. Infinite if only the
  // element's own thread has it.
  graph::NodeMap<double> indexed_costs_;
  graph::NodeMap<int> array_numbers_, vector_arrays_, own_phases_, indexed_phases_;
  std::vector<Store> stores_;
  std::map<std::pair<int, std::int64_t>, Stage> by_phase_;
  std::vector<Stage> stages_;
  std::vector<SharedArray> arrays_;
  std::vector<ProductSet> product_sets_;
};

}  // namespace steppe::gpu
