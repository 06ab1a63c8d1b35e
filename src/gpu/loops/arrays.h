// The arrays through which the threads of a loop's kernel exchange values, and the barriers that go
// with them.
//
// The generated code relies on three variables: `team`; `slot`, the row's number within its team;
// and `side`, which alternates between 0 and 1 from step to step.
#pragma once

#include "gpu/builder.h"
#include "gpu/loops/tiling.h"

namespace steppe::gpu {

class LoopArrays {
 public:
  // If a team has several groups, this launches a kernel that clears their exchange buffers and
  // counters.
  LoopArrays(Builder& builder, const Stages& stages, const LoopTiling& tiling);

  // Call it at the kernel's start.
  void declare(Source& source);

  // A pointer to the first element of the team's first row.
  Code start(int array) const;
  std::int64_t stride(int array) const { return tiling_.stride(stages_, stages_.arrays()[array]); }
  Code read(int array, const Code& index) const;
  void write(Source& source, int array, const Code& index, const Code& value) const;

  // A split barrier. Work that the team's other groups need not wait for goes between the two
  // calls.
  void begin_barrier(Source& source, int phase) const;
  void end_barrier(Source& source, int phase) const;

 private:
  bool is_exchanged() const { return !exchanges_.empty(); }
  bool exchanges_after(int phase) const;
  Code exchange_start(Source& source, int array) const;

  const Stages& stages_;
  const LoopTiling& tiling_;
  Codes names_;
  // Global memory in which a team's groups exchange each array. Each team has two copies.
  Places exchanges_;
  // For each team, a count of its groups' arrivals at barriers.
  Place arrivals_;
};

}  // namespace steppe::gpu
