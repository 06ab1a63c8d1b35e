// A value into which one thread folds terms in turn.
#pragma once

#include "gpu/kernels/source.h"
#include "graph/op.h"

namespace steppe::gpu {

// With more additions in a row than this, a float32's rounding errors would pile up.
inline constexpr std::int64_t kMostAdditions = 1024;

// Adds `term` to `total`, and leaves in `term` what the rounding lost. Both are float variables.
void add_keeping_error(Source& source, const Code& total, const Code& term);

// A long sum carries what each addition lost into the next, as Kahan's does.
class RunningFold {
 public:
  RunningFold(Source& source, graph::Op fold, DType dtype, std::int64_t terms);

  // The variable, which starts as the fold's neutral value.
  const Code& total() const { return total_; }
  void take(const Code& term) const;

 private:
  Source& source_;
  graph::Op fold_;
  DType dtype_;
  Code total_, error_;
};

}  // namespace steppe::gpu
