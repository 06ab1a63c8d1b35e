// An accumulator into which one thread folds terms, one after another.
#pragma once

#include "gpu/kernels/source.h"
#include "graph/op.h"

namespace steppe::gpu {

// A float32 sum of more terms than this is compensated, or its rounding errors would pile up.
inline constexpr std::int64_t kMostAdditions = 1024;

// One step of Kahan summation: adds `term` to `total`, and leaves the rounding error in `term`.
// Both are float variables.
void add_keeping_error(Source& source, const Code& total, const Code& term);

// A long float sum uses Kahan summation.
class RunningFold {
 public:
  RunningFold(Source& source, graph::Op fold, DType dtype, std::int64_t terms);

  // The accumulator's variable, which starts at the fold's identity.
  const Code& total() const { return total_; }
  void take(const Code& term) const;

 private:
  Source& source_;
  graph::Op fold_;
  DType dtype_;
  Code total_, error_;
};

}  // namespace steppe::gpu
