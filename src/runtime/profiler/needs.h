// The *needs* of each layer of a program: the work that any implementation of it would have to do.
// They are read off the planned graph, so they include what the plan recomputes. They do not depend
// on its row blocks or on the speed of any kernel.
#pragma once

#include <map>
#include <memory>
#include <string_view>

#include "graph/node.h"
#include "runtime/device.h"
#include "runtime/profiler/need.h"

namespace steppe::runtime::profiler {

struct RepeatedNeed {
  Need per_run;
  // For one iteration of the innermost `while` loop, whose length is known only when it runs.
  Need per_iteration;
};

// Of one layer or source line, over both passes.
struct LayerNeeds {
  RepeatedNeed of_matrix_products, of_other_ops;
  // The element-wise op of the forward pass that has the most work. Empty if there is none.
  std::string_view main_op;
};

// By the layer's path or the line. Ops that have neither are under the empty name.
using Needs = std::map<std::string_view, LayerNeeds>;

Needs needs_of(const graph::Graph& graph);

// Returns the same executable, with the needs of `graph` attached to the pointer and its copies.
std::shared_ptr<const Executable> with_needs(std::shared_ptr<const Executable> executable,
                                             const graph::Graph& graph);
// Null unless the pointer came from `with_needs`.
const Needs* needs_of(const std::shared_ptr<const Executable>& executable);

// The label for one kernel that runs all these ops: the one under which most of their work is.
const std::string* label_of_fused(const Tensors& ops);

// Whether a label's place is a source line, such as "train.py:31", and not a layer's path.
bool is_source_line(std::string_view place);

}  // namespace steppe::runtime::profiler
