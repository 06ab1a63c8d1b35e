// Summarises a loop's bodies, to decide whether and how to unroll them.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "graph/primitive.h"

namespace steppe::cpu::unrolled {

class BodySummary {
 public:
  BodySummary(const graph::Node& loop, int vector_bytes);

  // Whether the loop can be unrolled. If not, the other methods mean nothing.
  bool is_small() const;
  // The values of Lanes's `fewest_packed` that are worth trying.
  std::vector<int> packings() const;
  // A rough cost of running each op once as an ordinary step.
  double cycles_of_steps() const { return cycles_; }
  // The ops in order, such as "{multiply add exp}".
  std::string ops() const { return "{" + names_ + "}"; }

 private:
  void visit(const graph::Node& control);
  void visit_in_body(const graph::Node& node);
  void note(const TensorSpec& spec);
  double cycles_of_step(const graph::Node& node) const;

  int vector_bytes_;
  bool is_possible_ = true;
  std::set<std::int64_t> sizes_;
  std::string names_;
  graph::Cost cost_;
  double cycles_ = 0;
};

}  // namespace steppe::cpu::unrolled
