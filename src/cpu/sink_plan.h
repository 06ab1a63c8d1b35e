// Hands a graph's sinks back from its results towards the kernels, so that each value is computed
// where it is wanted.
#pragma once

#include <vector>

#include "cpu/builder.h"
#include "graph/traverse.h"

namespace steppe::cpu {

class SinkPlan {
 public:
  SinkPlan(Builder& builder, const graph::Graph& graph, const std::vector<Tensors>& schedule,
           const graph::NodeMap<int>& uses, const std::vector<Sink>& sinks);

  // Null if the node may be computed anywhere.
  const Sink* of(const Tensor& node) const {
    const auto found = sink_of_.find(graph::key(node));
    return found == sink_of_.end() ? nullptr : &found->second;
  }
  // Whether a view has left its sink to its operand, or a Dot to its addend.
  bool is_handed_back(const Tensor& node) const { return handed_back_.contains(graph::key(node)); }
  // Whether an operand of a Concat is computed in its part of the Concat's sink.
  bool is_taken(const Tensor& concat, std::size_t operand) const {
    return handed_back_.at(graph::key(concat))[operand];
  }

  // The results that are parameters, and can be copied to their sinks before the first step.
  const std::vector<std::size_t>& early() const { return early_; }
  // Those that are copied after the last step.
  const std::vector<std::size_t>& late() const { return late_; }
  // The scatters that give a variable its next value.
  const Tensors& table_updates() const { return table_updates_; }

 private:
  bool offer(const Tensor& node, const Sink& sink);
  void claim_results(const graph::Graph& graph, const std::vector<Tensors>& schedule,
                     const std::vector<Sink>& sinks, bool is_outermost);
  void hand_back(Builder& builder, const Tensor& node);

  const graph::NodeMap<int>& uses_;
  graph::NodeMap<Sink> sink_of_;
  graph::NodeMap<std::vector<bool>> handed_back_;
  Tensors table_updates_;
  std::vector<std::size_t> early_, late_;
};

// The part of a Concat's or a Pad's place that an operand takes. A Concat's `start` moves past it.
Sink part_of_join(const Tensor& join, Sink whole, std::size_t operand, std::int64_t& start);

}  // namespace steppe::cpu
