#include "compile/rows/regions.h"

#include <algorithm>
#include <set>

namespace steppe::compile {
namespace {

using graph::key;
using graph::kPartial;
using graph::Op;

// Members run in even stages, and the other nodes in odd ones, between them.
class Stages {
 public:
  explicit Stages(const Division& division) : division_(division), nodes_(division.graph().nodes) {
    place_early();
    place_late();
    place_sums_early();
  }

  int operator()(const Tensor& node) const { return stages_.at(key(node)); }

 private:
  bool is_member(const Tensor& node) const { return division_.member(node) != nullptr; }

  // The least distance in stages from an operand's origin to its user.
  int gap(const Tensor& user, std::size_t operand) const {
    const Tensor& value = user->inputs[operand];
    const Member* member = division_.member(user);
    if ((member != nullptr) != is_member(origin_of(value).node)) return 1;
    return member == nullptr || division_.yields(value, member->split.operands[operand]) ? 0 : 2;
  }

  int earliest(const Tensor& node) const {
    int stage = is_member(node) ? 0 : -1;
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      stage = std::max(stage, (*this)(origin_of(node->inputs[i]).node) + gap(node, i));
    }
    return stage;
  }

  void place_early() {
    for (const Tensor& node : nodes_) {
      const int stage = stages_[key(node)] = earliest(node);
      if (is_member(node) && (node->op == Op::Dot || has_row_bodies(node->op))) {
        main_stage_ = std::max(main_stage_, stage);
      }
    }
  }

  // Everything moves as near to the last stage with heavy work as its users allow. So a sum over
  // the inputs, such as a mask's total, runs first, and forward and backward passes stay together.
  void place_late() {
    graph::NodeMap<int> deadlines;
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      int& stage = stages_[key(*node)];
      stage = std::max(stage, main_stage_ + (is_member(*node) ? 0 : 1));
      if (const auto found = deadlines.find(key(*node)); found != deadlines.end()) {
        stage = std::min(stage, found->second);
      }
      for (std::size_t i = 0; i < (*node)->inputs.size(); ++i) {
        const int latest = stage - gap(*node, i);
        int& deadline =
            deadlines.try_emplace(key(origin_of((*node)->inputs[i]).node), latest).first->second;
        deadline = std::min(deadline, latest);
      }
    }
  }

  // A sum over the rows is small and its operands are large, so it runs as soon as they exist.
  void place_sums_early() {
    for (const Tensor& node : nodes_) {
      const Member* member = division_.member(node);
      if (member == nullptr || member->split.results == std::vector{kPartial}) {
        stages_[key(node)] = earliest(node);
      }
    }
  }

  const Division& division_;
  const Tensors& nodes_;
  graph::NodeMap<int> stages_;
  int main_stage_ = 0;
};

// A share of a sum exists only inside the region that made it.
bool drop_stray_partials(Division& division, const Stages& stage_of) {
  bool dropped = false;
  for (const Tensor& node : division.graph().nodes) {
    const Member* member = division.member(node);
    for (std::size_t i = 0; member != nullptr && i < node->inputs.size(); ++i) {
      const Tensor& input = node->inputs[i];
      if (member->split.operands[i] != kPartial || graph::is_zeros(input)) continue;
      if (division.yields(input, kPartial) && stage_of(origin_of(input).node) == stage_of(node)) {
        continue;
      }
      division.remove(node);
      member = nullptr;
      dropped = true;
    }
  }
  return dropped;
}

}  // namespace

std::vector<Region> find_regions(Division& division) {
  const Stages stage_of(division);
  if (drop_stray_partials(division, stage_of)) return find_regions(division);

  std::map<int, Region> regions;
  std::set<std::pair<std::uint64_t, int>> exported;
  const auto use = [&](const Tensor& value, int stage) {
    Cut cut = origin_of(value);
    const Member* member = division.member(cut.node);
    if (member == nullptr || stage_of(cut.node) == stage || division.is_generated(cut.node)) return;
    cut.place = member->split.results[cut.result];
    if (exported.emplace(cut.node->id, cut.result).second) {
      regions[stage_of(cut.node)].exports.push_back(cut);
    }
  };
  for (const Tensor& node : division.graph().nodes) {
    if (division.member(node) != nullptr) regions[stage_of(node)].members.push_back(node);
    for (const Tensor& input : node->inputs) use(input, stage_of(node));
  }
  for (const Tensor& result : division.graph().graph.results) use(result, -1);

  std::vector<Region> ordered;
  for (auto& entry : regions) {
    if (!entry.second.exports.empty()) ordered.push_back(std::move(entry.second));
  }
  return ordered;
}

}  // namespace steppe::compile
