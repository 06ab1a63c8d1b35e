#include "compile/rows/regions.h"

#include <algorithm>
#include <array>
#include <limits>
#include <set>

namespace steppe::compile {
namespace {

using graph::kPartial;
using graph::Op;

// Assigns each node to a stage. Members run in even stages, each of which is a region, and the
// other nodes in the odd stages between them. Nodes are named by their positions in the RowGraph.
class Stages {
 public:
  explicit Stages(const Sharding& sharding)
      : graph_(sharding.graph()), count_(static_cast<int>(graph_.nodes.size())), stages_(count_) {
    for (const Tensor& node : graph_.nodes) members_.push_back(sharding.member(node));
    find_gaps(sharding);
    place_early();
    place_late();
    place_weight_gradients_early();
    place_sums_early();
  }

  int operator()(int node) const { return stages_[node]; }
  const Member* member(int node) const { return members_[node]; }

 private:
  bool is_member(int node) const { return members_[node] != nullptr; }
  bool is_sum_or_outside(int node) const {
    return !is_member(node) ||
           std::ranges::equal(members_[node]->split.results, std::array{kPartial});
  }

  void find_gaps(const Sharding& sharding) {
    for (int node = 0; node < count_; ++node) {
      for (int edge = graph_.first_edges[node], i = 0; edge < graph_.first_edges[node + 1];
           ++edge, ++i) {
        if (is_member(node) != is_member(graph_.origins[edge])) {
          gaps_.push_back(1);
        } else {
          const bool flows = !is_member(node) || sharding.yields(graph_.nodes[node]->inputs[i],
                                                                 members_[node]->split.operands[i]);
          gaps_.push_back(flows ? 0 : 2);
        }
      }
    }
  }

  int earliest(int node) const {
    int stage = is_member(node) ? 0 : -1;
    for (int edge = graph_.first_edges[node]; edge < graph_.first_edges[node + 1]; ++edge)
      stage = std::max(stage, stages_[graph_.origins[edge]] + gaps_[edge]);
    return stage;
  }

  // Gives each node the stage `wanted(node)`, or the last one that its users allow if that is
  // earlier.
  template <class Wanted>
  void place_up_to(const Wanted& wanted) {
    std::vector<int> deadlines(count_, std::numeric_limits<int>::max());
    for (int node = count_; node-- > 0;) {
      const int stage = stages_[node] = std::min(deadlines[node], wanted(node));
      for (int edge = graph_.first_edges[node]; edge < graph_.first_edges[node + 1]; ++edge) {
        int& deadline = deadlines[graph_.origins[edge]];
        deadline = std::min(deadline, stage - gaps_[edge]);
      }
    }
  }

  void place_early() {
    for (int node = 0; node < count_; ++node) {
      stages_[node] = earliest(node);
      if (is_member(node) && (graph_.ops[node] == Op::Dot || has_row_bodies(graph_.ops[node])))
        main_stage_ = std::max(main_stage_, stages_[node]);
    }
  }

  // Everything moves as near to the last stage with heavy work as its users allow. So a sum over
  // the inputs, such as a mask's total, runs first, and forward and backward passes stay together.
  void place_late() {
    place_up_to(
        [&](int node) { return std::max(stages_[node], main_stage_ + (is_member(node) ? 0 : 1)); });
  }

  // Moves each product that sums over the rows, such as a weight's gradient, to its earliest stage,
  // together with the element-wise ops that make its operands. Otherwise an activation that is
  // recomputed for it would come last, and every layer's cotangent would stay alive until then.
  void place_weight_gradients_early() {
    const std::vector<int> late = stages_;
    for (int node = 0; node < count_; ++node) {
      if (is_sum_or_outside(node) || graph::is_elementwise(graph_.ops[node]) ||
          graph_.nodes[node]->inputs.empty())
        stages_[node] = earliest(node);
    }
    place_up_to([&](int node) {
      return graph_.ops[node] == Op::Dot && is_sum_or_outside(node) ? stages_[node] : late[node];
    });
  }

  // A sum over the rows is small and its operands are large, so it runs as soon as they exist.
  void place_sums_early() {
    for (int node = 0; node < count_; ++node) {
      if (is_sum_or_outside(node)) stages_[node] = earliest(node);
    }
  }

  const RowGraph& graph_;
  int count_;
  std::vector<const Member*> members_;
  // For each edge, the least number of stages from the operand's origin to its user: 1 between a
  // member and another node, and 2 between members whose places disagree.
  std::vector<std::uint8_t> gaps_;
  std::vector<int> stages_;
  int main_stage_ = 0;
};

// A partial sum exists only inside the region that made it, so members that take one from another
// region are removed. Returns whether there were any.
bool drop_stray_partials(Sharding& sharding, const Stages& stages) {
  const RowGraph& graph = sharding.graph();
  bool dropped = false;
  for (int node = 0; node < graph.nodes.size(); ++node) {
    const Member* member = stages.member(node);
    for (int i = 0; member != nullptr && i < member->split.operands.size(); ++i) {
      if (member->split.operands[i] != kPartial) continue;
      const Tensor& input = graph.nodes[node]->inputs[i];
      const int origin = graph.origins[graph.first_edges[node] + i];
      if (graph::is_zeros(input) ||
          (sharding.yields(input, kPartial) && stages(origin) == stages(node)))
        continue;
      sharding.remove(graph.nodes[node]);
      member = nullptr;
      dropped = true;
    }
  }
  return dropped;
}

}  // namespace

std::vector<Region> find_regions(Sharding& sharding) {
  const Stages stages(sharding);
  if (drop_stray_partials(sharding, stages)) return find_regions(sharding);

  const RowGraph& graph = sharding.graph();
  std::map<int, Region> regions;
  std::set<std::pair<int, int>> exported;
  const auto leave = [&](const Tensor& value, int origin) {
    ShardedValue sharded = origin_of(value);
    if (sharding.is_generated(sharded.node) || !exported.emplace(origin, sharded.result).second)
      return;
    sharded.place = stages.member(origin)->split.results[sharded.result];
    regions[stages(origin)].exports.push_back(sharded);
  };
  for (int node = 0; node < graph.nodes.size(); ++node) {
    if (stages.member(node) != nullptr) regions[stages(node)].members.push_back(graph.nodes[node]);
    for (int edge = graph.first_edges[node]; edge < graph.first_edges[node + 1]; ++edge) {
      const int origin = graph.origins[edge];
      if (stages.member(origin) != nullptr && stages(origin) != stages(node))
        leave(graph.nodes[node]->inputs[edge - graph.first_edges[node]], origin);
    }
  }
  for (std::size_t i = 0; i < graph.graph.results.size(); ++i) {
    const int origin = graph.origins[graph.first_edges.back() + i];
    if (stages.member(origin) != nullptr) leave(graph.graph.results[i], origin);
  }

  std::vector<Region> ordered;
  for (auto& entry : regions) {
    if (!entry.second.exports.empty()) ordered.push_back(std::move(entry.second));
  }
  return ordered;
}

}  // namespace steppe::compile
