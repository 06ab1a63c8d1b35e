// Orders the work of a row's step into phases, with a barrier between one and the next.
//
// In a phase, each width has a stage, in which a thread computes element `unit` of all values of
// that width. These stay in its registers, as do the carries. A value that other threads need goes
// through an array in shared memory, and is there from the next phase on. A product takes its
// vector from such an array, and leaves partial sums for the next phase.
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
  // Among the arrays, or the body's results.
  int position;
  // Where its elements go, counted in the destination's C order.
  graph::Layout layout;
};

// As many columns of a Dot as a stage is wide. Unit u of that stage uses column `first + u`.
struct Panel {
  const graph::Node* dot;
  std::int64_t first;
  std::int64_t width;
  bool operator==(const Panel&) const = default;
};

// Products of one shape and phase, which the threads work on side by side.
struct Bank {
  // The panels of one vector. All of a bank's have equally many.
  struct Vector {
    int array;
    std::vector<Panel> panels;
  };

  int phase;
  // Of the sums, and of the vectors and weights.
  DType dtype, operands;
  std::int64_t depth, width;
  std::vector<Vector> vectors;
};

struct Stage {
  int phase = 0;
  std::int64_t width = 0;
  // The views of xs and invariants that it reads at its own unit.
  Tensors inputs;
  std::vector<Panel> panels;
  // How many of those each bank has.
  std::vector<int> panels_by_bank;
  // What it computes for stages of later phases.
  Tensors kept;
  std::vector<Store> stores;
  // For one unit, roughly, and without adding up the panels.
  double instructions = 0;
};

// How a stage that is as wide as a value gets it.
struct Access {
  enum class Kind : std::uint8_t {
    // Element `unit` of `node`, which the same thread has or computes.
    Own,
    Panel,
    // By its position, from memory or by computing it there and then.
    Indexed
  };

  Kind kind;
  // What the value is a view of.
  Tensor node;
  Panel panel{};
};

class Stages {
 public:
  explicit Stages(const RowBody& body);

  // By phase.
  const std::vector<Stage>& all() const { return stages_; }
  int phases() const { return stages_.empty() ? 0 : stages_.back().phase + 1; }
  const std::vector<SharedArray>& arrays() const { return arrays_; }
  const std::vector<Bank>& banks() const { return banks_; }

  Access access(const Tensor& value) const;
  // The array from which stages read the node, if they do.
  std::optional<int> array_of(const Tensor& node) const;
  // Whether a stage of that phase finds the node among an earlier stage's `kept`.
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
  void make_banks();

  const RowBody& body_;
  const Tensors nodes_;
  // The Dots that are computed whole, because panels would compute some columns twice.
  graph::NodeSet whole_products_;
  graph::NodeSet after_carries_;
  // What it takes to get an element by its position. Infinite where only its own thread has it.
  graph::NodeMap<double> indexed_costs_;
  graph::NodeMap<int> array_numbers_, vector_arrays_, own_phases_, indexed_phases_;
  std::vector<Store> stores_;
  std::map<std::pair<int, std::int64_t>, Stage> by_phase_;
  std::vector<Stage> stages_;
  std::vector<SharedArray> arrays_;
  std::vector<Bank> banks_;
};

}  // namespace steppe::gpu
