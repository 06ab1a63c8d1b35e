// The values in a loop's body that are known before the loop runs: its counters, and what is
// computed from them and from constants.
#pragma once

#include <optional>

#include "graph/scan_parts.h"
#include "graph/traverse.h"

namespace steppe::graph {

// The value, if a few ops on at most `most_elements` elements each make it from constants. In a
// trace computed tensors are constants too, while outside one program should serve all of them.
std::optional<Array> known_value(const Tensor& value, std::int64_t most_elements);

// Runs the plain kernels of only those nodes that one value needs, so it takes any formula.
class StepEvaluator {
 public:
  // Null unless `value`, a node of the body, is known at every step, as `known_value` means it.
  static std::optional<StepEvaluator> of(const ScanParts& loop, const Tensor& value,
                                         std::int64_t most_elements);

  // The value at the next step, until the next call. Null if that step meets a bad index.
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
