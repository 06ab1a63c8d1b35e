// Finds the values that follow element by element from shallow, widening products, and whose only
// uses are folds and products along one of their two sides. However their axes were arranged, it
// writes each such use as the result of a sweep.
#pragma once

#include <array>
#include <optional>

#include "gpu/driver.h"
#include "gpu/sweeps/sweep.h"

namespace steppe::gpu {

// The nodes that take each node. An empty Tensor stands for the graph's results.
using Users = graph::NodeMap<Tensors>;

struct Scores {
  static constexpr std::size_t kMostTotals = 32;

  struct Total {
    Tensor original;
    // Which of the two sides is its own.
    int side = 0;
    // A Reduce or a Dot in the form of sweep.h.
    Tensor value;
    // From the value's result to the original's.
    std::function<Tensor(const Tensor&)> restore;
    // Whether `restore` has further axes to fold.
    bool is_partial = false;

    // Then its value is a Reduce along no axes.
    bool is_of_all_scores() const {
      return value->op == graph::Op::Reduce && value->attributes.axes.empty();
    }
  };

  // With each side as the own one.
  std::array<SweepAxes, 2> axes;
  std::vector<Total> totals;
  // The graph's value for each Parameter in the totals.
  graph::NodeMap<Tensor> stored;
  // For a Parameter that is one of the totals, its position.
  graph::NodeMap<std::size_t> total_in;
  // The graph's node for each element-wise one in the totals.
  graph::NodeMap<Tensor> origins;
  // The graph's products that make the scores.
  Tensors sources;
};

// Whether the node is a product whose result may be scores.
bool may_make_scores(const Tensor& node);
// Nothing if any that would have to be stored are large.
std::optional<Scores> scores_from(const Tensor& product, const Users& users, const Traits& traits);

}  // namespace steppe::gpu
