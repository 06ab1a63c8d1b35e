// A Scan or a While taken apart, for code that builds one from another.
#pragma once

#include "graph/node.h"

namespace steppe::graph {

struct ScanParts {
  Tensors operands;
  ScanLayout layout;
  Graph body;
  Op op = Op::Scan;
};

// Records the body's work that depends on invariants alone in the current context, and passes its
// results in as the new invariants. Broadcasts stay inside, where they cost nothing, and so does
// whatever could fail in a While, which may take no step, and so does every AllReduce, which might
// be invariant on only some ranks.
ScanParts hoist_invariants(const ScanParts& scan);

// Whether it is a While whose first carry is a count, and not a flag.
inline bool has_count(const ScanParts& loop) {
  return loop.op == Op::While && loop.operands[0].dtype() != DType::Bool;
}
// The loop as a While with a count, which goes in front of its own carries.
ScanParts with_count(ScanParts loop, const Tensor& count);
// The loop with one more sum, the number of its steps.
ScanParts with_steps_summed(ScanParts loop);
inline std::int64_t steps_left(std::int64_t limit, std::int64_t taken) {
  return limit == kUnbounded ? limit : limit - taken;
}

ScanParts parts_of_scan(const Attributes& attributes, Tensors operands);
Attributes scan_attributes(const ScanParts& scan);
Tensors record_scan(const ScanParts& scan);

}  // namespace steppe::graph
