// Works out how ranks, each holding some of the rows of the arguments, compute a graph together.
#pragma once

#include <deque>
#include <map>

#include "compile/rows/sharding.h"

namespace steppe::compile {

// One value that a rank computes: a node's result whole, as a partial sum, or sharded along an
// axis.
struct RankTask {
  enum class Kind : std::uint8_t {
    // The node's own op, sharded as `how` says, or whole if that is null.
    Compute,
    // One number throughout.
    Fill,
    // The rank's rows of the whole value.
    Take,
    // A partial sum that stands for the value: the rank's rows padded with zeros, or the whole
    // value on the leader and zeros elsewhere.
    Share,
    // The whole value, by an all-reduce of the ranks' partial sums.
    Exchange,
  };
  Kind kind;
  Tensor node;
  int place;
  const Member* how = nullptr;
  std::vector<const RankTask*> inputs;
  // The most exchanges on a path from it to a result, its own included.
  int exchanges_ahead = 0;
};

// The sharding spreads from the arguments through the primitives' splits. An op that has no split
// for it gets its operands whole, and runs on every rank.
class RankPlan {
 public:
  // The first `arguments` parameters have `rows` rows along their first axis.
  RankPlan(const graph::Graph& graph, std::size_t arguments, std::int64_t rows);

  // Each comes after its inputs.
  const std::vector<RankTask*>& tasks() const { return ordered_; }
  // The tasks that give the graph's results, each whole.
  const std::vector<const RankTask*>& results() const { return results_; }

 private:
  using Kind = RankTask::Kind;

  void choose_sharding(const Tensor& node);
  const Member* best_split(const Tensor& node);
  bool passes_shares_on(const Tensor& node) const;
  int place_of(const Tensor& node) const;
  const Member* sharding_of(const Tensor& node) const;
  const Member* split_that_gives(const Tensor& node, int place);

  const RankTask* need(const Tensor& node, int place);
  const RankTask* task(Kind kind, const Tensor& node, int place, const Member* how = nullptr);
  void find_inputs(RankTask& task);

  std::int64_t rows_;
  graph::NodeMap<int> uses_;
  SplitFinder finder_;
  std::deque<Member> own_shardings_;
  graph::NodeMap<const Member*> shardings_;
  std::deque<RankTask> tasks_;
  std::map<std::tuple<std::uint64_t, Kind, int, const Member*>, RankTask*> known_;
  std::vector<RankTask*> ordered_;
  std::vector<const RankTask*> results_;
};

}  // namespace steppe::compile
