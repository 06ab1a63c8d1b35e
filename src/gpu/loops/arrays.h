// The arrays through which a loop's threads pass values, and the barriers that go with them.
//
// The code counts on the variables `team`, `slot`, which is a row's number within its team, and
// `side`, which changes between 0 and 1 with each step.
#pragma once

#include "gpu/builder.h"
#include "gpu/loops/tiling.h"

namespace steppe::gpu {

class LoopArrays {
 public:
  // For teams of several, it launches a kernel that clears what they meet in.
  LoopArrays(Builder& builder, const Stages& stages, const LoopTiling& tiling);

  // At the kernel's start.
  void declare(Source& source);

  // A pointer to the first element of the team's first row.
  Code start(int array) const;
  std::int64_t stride(int array) const { return tiling_.stride(stages_, stages_.arrays()[array]); }
  Code read(int array, const Code& index) const;
  void write(Source& source, int array, const Code& index, const Code& value) const;

  // Between these two goes work that the team's other members need not wait for.
  void begin_barrier(Source& source, int phase) const;
  void end_barrier(Source& source, int phase) const;

 private:
  bool is_exchanged() const { return !exchanges_.empty(); }
  bool exchanges_after(int phase) const;
  Code exchange_start(Source& source, int array) const;

  const Stages& stages_;
  const LoopTiling& tiling_;
  Codes names_;
  // For each array, two copies for each team.
  Places exchanges_;
  // For each team, how often a member has come to a barrier.
  Place arrivals_;
};

}  // namespace steppe::gpu
