// What each value of a loop's body depends on, which says how far out of the loop it could move.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "graph/scan_parts.h"
#include "graph/traverse.h"

namespace steppe::graph {

// The most changeable thing that a value depends on.
enum class Source : std::uint8_t {
  Invariants,  // It can be computed once, before the loop.
  Xs,          // It can be computed for all steps at once, before the loop.
  Carries,     // It can be computed for all steps after the loop, unless it leads to a carry.
};

class LoopDependence {
 public:
  // A node for which `must_stay` holds counts as depending on a carry. `must_stay` may ask for the
  // sources of the node's inputs.
  LoopDependence(const ScanParts& loop,
                 const std::function<bool(const Tensor&, const LoopDependence&)>& must_stay)
      : nodes_(sorted_nodes(loop.body.results)),
        carries_(part_of(loop.body.results, 0, loop.layout.carries)) {
    for (int i = 0; i < loop.layout.first_invariant(); ++i)
      varying_[key(loop.body.parameters[i])] =
          i < loop.layout.carries ? Source::Carries : Source::Xs;
    for (const Tensor& node : nodes_) {
      if (node->op == Op::Parameter) continue;
      Source source = must_stay(node, *this) ? Source::Carries : Source::Invariants;
      for (const Tensor& input : node->inputs) source = std::max(source, source_of(input));
      if (source != Source::Invariants) varying_[key(node)] = source;
    }
  }

  // The nodes of the body, each after its inputs.
  const Tensors& nodes() const { return nodes_; }

  Source source_of(const Tensor& node) const {
    const auto found = varying_.find(key(node));
    return found == varying_.end() ? Source::Invariants : found->second;
  }

  bool leads_to_carry(const Tensor& node) const {
    if (leading_.empty()) {
      for (const Tensor& each : sorted_nodes(carries_)) leading_.insert(key(each));
    }
    return leading_.contains(key(node));
  }

 private:
  Tensors nodes_, carries_;
  NodeMap<Source> varying_;
  mutable NodeSet leading_;
};

}  // namespace steppe::graph
