// What a program is on a GPU: launches, library products, loops, branches and ops on the host.
#pragma once

#include <variant>

#include "gpu/driver.h"
#include "gpu/place.h"
#include "graph/loop_steps.h"
#include "lowering/builder.h"

namespace steppe::gpu {

// The slots of a run's address table: the workspace, the status, the program's parameters and
// results, and then any further pieces of the workspace.
enum : std::uint8_t { kStatusSlot = lowering::kWorkspaceSlot + 1, kFirstArgumentSlot };

// An address within one of the plan's buffers. The offset and the moves' strides count bytes.
struct Operand {
  int buffer = -1;
  std::int64_t offset = 0;
  std::vector<Move> moves;
};

struct Step;
using Steps = std::vector<Step>;

struct Launch {
  // An index into the plan's sources.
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

// A loop that the host runs, queuing the body for each step. For a While it reads the `first`
// carry, which is a count that is read once or a flag that is read before each step.
struct Loop {
  int depth;
  graph::LoopSteps steps;
  bool has_stacks;
  std::optional<Operand> first;
  Steps body;
};

// A branch for which the host reads the predicate.
struct Branch {
  Operand predicate;
  Steps if_true, if_false;
};

// A node that the host computes with its reference kernel, on C-order copies of the operands.
struct OnHost {
  Tensor node;
  std::vector<Operand> inputs;
  Operand out;
};

struct Step {
  std::variant<Launch, CallOfLibrary, Loop, Branch, OnHost> action;
  // Its index among the plan's StepInfos.
  int number = 0;
  // Whether the host reads a value in this step or in its bodies, and so waits for the GPU.
  bool reads_back = false;
};

struct Plan : lowering::Outline {
  Steps steps;
  std::vector<std::string> sources;
  std::int64_t workspace_bytes = 0;
  // The sizes of the workspace's buffers. There are several if the GPU's largest buffer cannot hold
  // it all.
  std::vector<std::int64_t> pieces;
  bool checks_indices = false;
};

}  // namespace steppe::gpu
