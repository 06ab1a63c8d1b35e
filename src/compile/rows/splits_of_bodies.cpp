// A loop or a Cond can be sharded if no node in its bodies needs the rows of another shard. A carry
// must have the same place before and after a step, and a Cond's operands and results the same
// places in both branches. A loop's condition and a Cond's predicate are scalars, and so
// replicated.
#include <algorithm>

#include "compile/rows/sharding.h"
#include "graph/primitives/collectives.h"

namespace steppe::compile {
namespace {

using graph::kWhole;
using graph::Op;
using Bodies = std::vector<std::shared_ptr<Sharding>>;

const Tensor& parameter_of(const Sharding& body, std::size_t i) {
  return body.graph().graph.parameters[i];
}

const Tensor& result_of(const Sharding& body, std::size_t i) {
  return body.graph().graph.results[i];
}

int place_of_parameter(const Sharding& body, std::size_t i) {
  const Member* member = body.member(parameter_of(body, i));
  return member != nullptr ? member->split.results[0] : kWhole;
}

// Seeds the sharding at `value`, unless that is a member already or cannot have `place`. Returns
// whether the sharding has grown.
bool shard_at(Sharding& body, const Tensor& value, int place, SplitFinder& finder) {
  const std::optional<ShardedValue> sharded = body.trace(value, place);
  if (!sharded || sharded->place < 0 || body.member(sharded->node) != nullptr) return false;
  for (const Member& how : finder(sharded->node, body.rows())) {
    if (how.split.results[sharded->result] != sharded->place) continue;
    body.grow(sharded->node, how, finder);
    return true;
  }
  return false;
}

// Extends the shardings until values that must have the same place do: a carry before and after a
// step, and the parameters and results of two branches.
void close_ties(const Bodies& bodies, int carries, SplitFinder& finder) {
  Sharding& first = *bodies.front();
  Sharding& last = *bodies.back();
  bool grew = true;
  const auto tie = [&](const Tensor& of_first, const Tensor& of_last) {
    grew = shard_at(last, of_last, first.place_of(of_first).value_or(kWhole), finder) || grew;
    grew = shard_at(first, of_first, last.place_of(of_last).value_or(kWhole), finder) || grew;
  };
  while (std::exchange(grew, false)) {
    for (int i = 0; i < carries; ++i) tie(parameter_of(first, i), result_of(first, i));
    if (bodies.size() == 1) continue;
    const graph::Graph& branch = first.graph().graph;
    for (std::size_t i = 0; i < branch.parameters.size(); ++i)
      tie(branch.parameters[i], parameter_of(last, i));
    for (std::size_t i = 0; i < branch.results.size(); ++i)
      tie(branch.results[i], result_of(last, i));
  }
}

// Whether no node needs rows other than its own.
bool is_closed(const Sharding& body) {
  for (const Tensor& node : body.graph().nodes) {
    const Member* member = body.member(node);
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      if (!body.yields(node->inputs[i], member != nullptr ? member->split.operands[i] : kWhole))
        return false;
    }
  }
  return true;
}

// The place of result `i` in the first body that shards it. A body that gives a fill there can take
// any place.
int place_of_result(const Bodies& bodies, std::size_t i) {
  for (const auto& body : bodies) {
    const int place = body->place_of(result_of(*body, i)).value_or(kWhole);
    if (place != kWhole) return place;
  }
  return kWhole;
}

std::optional<graph::Split> split_of(const Tensor& node, const Bodies& bodies) {
  const graph::ScanLayout& scan = node->attributes.scan;
  const auto stacked = [&](int place, int i, int end) {
    return place >= 0 && i >= scan.carries && i < end ? place + 1 : place;
  };
  const Sharding& first = *bodies.front();
  if (!is_closed(first) || (bodies.size() > 1 && !is_closed(*bodies.back()))) return std::nullopt;
  graph::Split split;
  if (node->op == Op::Cond) split.operands.push_back(kWhole);
  for (int i = 0; i < first.graph().graph.parameters.size(); ++i) {
    const int place = place_of_parameter(first, i);
    if (place != place_of_parameter(*bodies.back(), i)) return std::nullopt;
    split.operands.push_back(stacked(place, i, scan.first_invariant()));
  }
  for (int i = 0; i < node->results.size(); ++i) {
    const int place = i < scan.carries ? split.operands[i] : place_of_result(bodies, i);
    for (const auto& body : bodies) {
      const Tensor& result = result_of(*body, i);
      if (!body->yields(result, place) && (place < 0 || !graph::known_fill(result)))
        return std::nullopt;
    }
    split.results.push_back(stacked(place, i, scan.first_sum()));
  }
  return split;
}

}  // namespace

Tensors varying_parameters(const Tensor& node) {
  const Tensors& all = node->attributes.bodies[0]->parameters;
  return node->op == Op::Cond ? all
                              : graph::part_of(all, 0, node->attributes.scan.first_invariant());
}

double expected_runs(const Tensor& node) {
  // Only a guess: enough that the body counts for more than what surrounds it.
  constexpr std::int64_t kUsualSteps = 16;
  if (node->op == Op::Cond) return 1;
  const std::int64_t length = node->attributes.scan.length;
  return static_cast<double>(node->op == Op::While ? std::min(length, kUsualSteps) : length);
}

std::vector<Member> SplitFinder::splits_of_bodies(const Tensor& node, std::int64_t rows) {
  if (graph::communicates(*graph::key(node))) return {};
  std::vector<std::shared_ptr<const RowGraph>> graphs;
  for (const auto& body : node->attributes.bodies)
    graphs.push_back(std::make_shared<const RowGraph>(*body));
  const Tensors seeds = varying_parameters(node);
  std::vector<Member> found;
  Bodies tried;
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    for (const Member& seed : (*this)(seeds[i], rows)) {
      const auto has_seed = [&](const std::shared_ptr<Sharding>& earlier) {
        return place_of_parameter(*earlier, i) == seed.split.results[0];
      };
      if (std::ranges::any_of(tried, has_seed)) continue;
      Bodies bodies;
      for (const auto& graph : graphs)
        bodies.push_back(std::make_shared<Sharding>(graph, rows, /*is_body=*/true));
      bodies[0]->grow(seeds[i], seed, *this);
      close_ties(bodies, node->attributes.scan.carries, *this);
      for (const auto& body : bodies) body->add_partial_sums();
      tried.push_back(bodies[0]);
      if (auto split = split_of(node, bodies))
        found.push_back({std::move(*split), {bodies.begin(), bodies.end()}});
    }
  }
  return found;
}

}  // namespace steppe::compile
