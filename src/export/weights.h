// The variables and outer tensors that an exported function needs, each once.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "graph/trace_frame.h"
#include "graph/traverse.h"

namespace steppe::exporting {

// A function's traces, by batch size.
using Bodies = std::map<std::int64_t, graph::TracedBody>;

class Weights {
 public:
  // Takes the present values of the variables and captures. A variable that no output depends on,
  // in this call or a later one, is left out with its assignments: a layer may advance a seed that
  // only training uses.
  explicit Weights(const Bodies& bodies);

  const graph::Arrays& arrays() const { return arrays_; }
  // The numbers of the arrays that are assigned.
  const std::set<std::size_t>& state() const { return state_; }
  // Rewrites one of the bodies as a Variant's graph, which takes the arrays as parameters.
  graph::Graph close(const graph::TracedBody& body) const;

 private:
  void add_needs_of(const graph::TracedBody& body);
  std::size_t add_unless_known(const graph::Array& array);

  graph::Arrays arrays_;
  std::set<std::size_t> state_;
  // These hold positions in `arrays_`.
  std::unordered_map<const graph::VariableState*, std::size_t> variables_;
  graph::NodeMap<std::size_t> captures_;
  std::unordered_map<std::uint32_t, std::vector<std::size_t>> by_checksum_;
};

}  // namespace steppe::exporting
