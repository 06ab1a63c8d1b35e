// A Scan can be divided if its whole body can, with each carry cut the same before and after a
// step.
#include <algorithm>

#include "compile/rows/division.h"

namespace steppe::compile {
namespace {

using graph::kWhole;

int place_of_parameter(const Division& body, const Tensor& parameter) {
  const Member* member = body.member(parameter);
  return member != nullptr ? member->split.results[0] : kWhole;
}

// Extends the division over the ties between each carry's parameter and its result.
void close_carries(Division& body, int carries, SplitFinder& finder) {
  const graph::Graph& graph = body.graph().graph;
  const auto pull_in = [&](const std::optional<Cut>& cut) {
    if (!cut || cut->place < 0 || body.member(cut->node) != nullptr) return false;
    for (const Member& how : finder(cut->node, body.rows())) {
      if (how.split.results[cut->result] != cut->place) continue;
      body.grow(cut->node, how, finder);
      return true;
    }
    return false;
  };
  for (bool grew = true; grew;) {
    grew = false;
    for (int i = 0; i < carries; ++i) {
      const Tensor& before = graph.parameters[i];
      const Tensor& after = graph.results[i];
      grew = pull_in(body.trace(after, place_of_parameter(body, before))) || grew;
      grew = pull_in(Cut{before, 0, body.place_of(after).value_or(kWhole)}) || grew;
    }
  }
}

// The split of the Scan, if no node of its body needs rows other than its own.
std::optional<graph::Split> split_of(const Division& body, const graph::ScanLayout& scan) {
  for (const Tensor& node : body.graph().nodes) {
    const Member* member = body.member(node);
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      if (!body.yields(node->inputs[i], member != nullptr ? member->split.operands[i] : kWhole)) {
        return std::nullopt;
      }
    }
  }
  const auto stacked = [](int place, bool is_stacked) {
    return is_stacked && place >= 0 ? place + 1 : place;
  };
  const graph::Graph& graph = body.graph().graph;
  graph::Split split;
  for (int i = 0; i < graph.parameters.size(); ++i) {
    split.operands.push_back(stacked(place_of_parameter(body, graph.parameters[i]),
                                     i >= scan.carries && i < scan.first_invariant()));
  }
  for (int i = 0; i < graph.results.size(); ++i) {
    const bool is_carry = i < scan.carries;
    const std::optional<int> place = is_carry ? split.operands[i] : body.place_of(graph.results[i]);
    if (!place || !body.yields(graph.results[i], *place)) return std::nullopt;
    split.results.push_back(stacked(*place, !is_carry && i < scan.first_sum()));
  }
  return split;
}

}  // namespace

std::vector<Member> SplitFinder::scan_splits(const Tensor& node, std::int64_t rows) {
  const graph::ScanLayout& scan = node->attributes.scan;
  const auto graph = std::make_shared<const RowGraph>(*node->attributes.bodies[0]);
  std::vector<Member> found;
  std::vector<std::shared_ptr<const Division>> tried;
  for (int i = 0; i < scan.first_invariant(); ++i) {
    const Tensor& parameter = graph->graph.parameters[i];
    for (const Member& seed : (*this)(parameter, rows)) {
      const auto has_seed = [&](const std::shared_ptr<const Division>& earlier) {
        return place_of_parameter(*earlier, parameter) == seed.split.results[0];
      };
      if (std::any_of(tried.begin(), tried.end(), has_seed)) continue;
      const auto body = std::make_shared<Division>(graph, rows, /*is_body=*/true);
      body->grow(parameter, seed, *this);
      close_carries(*body, scan.carries, *this);
      body->add_partial_sums();
      tried.push_back(body);
      if (auto split = split_of(*body, scan)) found.push_back({std::move(*split), body});
    }
  }
  return found;
}

}  // namespace steppe::compile
