// Proves that a graph treats each row of a batch alone, and all rows alike.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/node.h"
#include "graph/structure.h"

namespace steppe::exporting {

// What is known of a value.
struct RowFacts {
  // Whether it is the same whatever the batch holds.
  bool shared = true;
  // Where the batch's rows lie in the value, ascending. For each entry p, the value seen in C order
  // has the shape (p, rows, rest), and its part for row i is the same function of the batch's row i
  // for every i. So an entry of 1 means that the rows come first.
  std::vector<std::int64_t> places;
  // A value number: it identifies how the value is computed, apart from the lengths of batch axes.
  // If a value gets different numbers at two batch sizes, it depends on the size, as x / len(x)
  // does.
  std::int64_t formula = 0;
  // The op that first mixed rows on the way to this value, or null. Errors name it.
  const graph::Node* mixer = nullptr;
};

// Use one prover for the graphs of all batch sizes, so that their value numbers can be compared.
class RowProver {
 public:
  // The facts of the graph's results. `batched` marks the parameters whose first axis is the batch.
  std::vector<RowFacts> prove(const graph::Graph& graph, const std::vector<bool>& batched,
                              std::int64_t rows);

 private:
  using Facts = std::vector<RowFacts>;

  Facts follow(const graph::Graph& graph, const Facts& parameters);
  RowFacts follow_op(const graph::Node& node, const Facts& operands);
  Facts follow_cond(const graph::Node& node, const Facts& operands);
  Facts follow_loop(const graph::Node& node, const Facts& operands);
  std::vector<std::int64_t> places_by_splits(const graph::Node& node, const Facts& operands) const;
  std::int64_t number(graph::Encoding formula, const Facts& operands = {});

  std::int64_t rows_ = 0;
  std::unordered_map<graph::Encoding, std::int64_t, graph::EncodingHash> formulas_;
};

}  // namespace steppe::exporting
