// What a program is on a GPU: launches, library products, loops, branches and ops on the host.
#pragma once

#include <variant>

#include "gpu/driver.h"
#include "gpu/place.h"
#include "graph/loop_steps.h"
#include "lowering/builder.h"

namespace steppe::gpu {

// A run's buffers: its workspace, its status, those of the program's parameters and results, and
// any further pieces of its workspace.
enum : std::uint8_t { kStatusSlot = lowering::kWorkspaceSlot + 1, kFirstArgumentSlot };

// A byte in one of the plan's buffers. Here the moves count bytes too.
struct Operand {
  int buffer = -1;
  std::int64_t offset = 0;
  std::vector<Move> moves;
};

struct Step;
using Steps = std::vector<Step>;

struct Launch {
  // A position among the plan's sources.
  int kernel;
  Grid grid;
  std::vector<Operand> pointers;
  std::vector<std::int64_t> words;
  bool is_wide;
};

struct CallOfLibrary {
  PlannedCall call;
  std::vector<Operand> operands;
};

// The host reads a While's first carry: a count at the start, and a flag before each step.
struct Loop {
  int depth;
  graph::LoopSteps steps;
  bool has_stacks;
  std::optional<Operand> first;
  Steps body;
};

// The host reads the predicate.
struct Branch {
  Operand predicate;
  Steps if_true, if_false;
};

// The node's plain kernel, on copies of its operands in C order.
struct OnHost {
  Tensor node;
  std::vector<Operand> inputs;
  Operand out;
};

struct Step {
  std::variant<Launch, CallOfLibrary, Loop, Branch, OnHost> action;
  // Its place among the plan's StepInfos.
  int number = 0;
  // Whether the host reads a value in it or in its bodies, and so waits for the card.
  bool reads_back = false;
};

struct Plan : lowering::Outline {
  Steps steps;
  std::vector<std::string> sources;
  std::int64_t workspace_bytes = 0;
  // The same, by buffers of the card. There are several if its largest would not hold all.
  std::vector<std::int64_t> pieces;
  bool checks_indices = false;
};

}  // namespace steppe::gpu
