// Evaluates, while a loop is being recorded, the values that do not depend on data: its counters,
// and whatever is computed from them and from constants.
#pragma once

#include <optional>

#include "graph/scan_parts.h"
#include "graph/traverse.h"

namespace steppe::graph {

// Computes the value now, if cheap ops on at most `most_elements` elements each make it from
// constants. Inside a trace, tensors that are already computed count as constants. Outside they do
// not, because one cached program should serve all their values.
std::optional<Array> known_value(const Tensor& value, std::int64_t most_elements);

// Gives one value of a loop's body for one step after another. It runs the plain kernels of just
// the nodes that this value needs, so the counter may follow any formula.
class StepEvaluator {
 public:
  // Null unless `value`, a node of the body, is known at every step, as `known_value` means it.
  static std::optional<StepEvaluator> of(const ScanParts& loop, const Tensor& value,
                                         std::int64_t most_elements);

  // The value at the next step, valid until the next call. Null if that step meets a bad index.
  const Array* next();

 private:
  struct Instruction {
    Tensor node;
    Arrays inputs;
    Array out;
  };
  struct Carry {
    Array now, next, spare;
  };
  struct Sequence {
    Array all, now;
  };

  ScanLayout layout_;
  std::int64_t steps_ = 0;
  std::vector<Carry> carries_;
  std::vector<Sequence> xs_;
  std::vector<Instruction> instructions_;
  Array value_;
};

}  // namespace steppe::graph
