// The ways to compile and run a program.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/plan_overrides.h"
#include "support/data.h"

namespace steppe::testing {

struct Setup {
  explicit Setup(Random& random);

  // Takes effect for the whole process.
  void apply() const;
  // The names of this setup's choices, for the count of what the programs have reached.
  std::vector<std::string> traits() const;
  static std::vector<std::string> all_traits();

  // A position in config::available_isas().
  std::size_t isa;
  int threads;
  // Mostly a tiny machine, on which small programs are compiled as large ones would be.
  runtime::PlanOverrides machine{.cache_bytes = 1 << 20};
  int steps;
  bool is_traced;
  // How often the memory limit is set just below the program's peak.
  int squeezes;
  bool checks_each_pass;
  // Compiling takes most of the time, so most programs are kept small.
  std::int64_t max_nodes;
  // How many steps the gradient of a While stacks. It recomputes any further steps from
  // checkpoints.
  std::int64_t stacked_steps;
};

}  // namespace steppe::testing
