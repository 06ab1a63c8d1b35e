// Finds scores: values that are computed element-wise from shallow products with large results, and
// that are only reduced or multiplied along one of their two sides. Whatever the arrangement of
// their axes, each such use is rewritten as the result of a sweep.
#pragma once

#include <array>
#include <optional>

#include "gpu/driver.h"
#include "gpu/sweeps/sweep.h"

namespace steppe::gpu {

// The users of each node. An empty Tensor stands for the graph's results.
using Users = graph::NodeMap<Tensors>;

struct Scores {
  static constexpr std::size_t kMostTotals = 32;

  struct Total {
    Tensor original;
    // Which of the two sides is the total's own, along which it is not reduced.
    int side = 0;
    // A Reduce or a Dot in the form of sweep.h.
    Tensor value;
    // Converts the result of `value` into that of `original`.
    std::function<Tensor(const Tensor&)> restore;
    // Whether `restore` has further axes to fold.
    bool is_partial = false;

    // Whether the total is the scores themselves, which must be stored. Its value is then a Reduce
    // along no axes.
    bool is_of_all_scores() const {
      return value->op == graph::Op::Reduce && value->attributes.axes.empty();
    }
  };

  // axes[i] has side i as the own side.
  std::array<SweepAxes, 2> axes;
  std::vector<Total> totals;
  // The graph's value for each Parameter in the totals.
  graph::NodeMap<Tensor> stored;
  // For a Parameter that stands for one of the totals, that total's index.
  graph::NodeMap<std::size_t> total_in;
  // The graph's node for each element-wise node in the totals.
  graph::NodeMap<Tensor> origins;
  // The graph's products that make the scores.
  Tensors sources;
};

// Whether the node is a product whose result may be scores.
bool may_make_scores(const Tensor& node);
// Returns nothing if large scores would have to be stored anyway.
std::optional<Scores> scores_from(const Tensor& product, const Users& users, const Traits& traits);

}  // namespace steppe::gpu
