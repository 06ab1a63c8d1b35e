// What a node's label says: the path of its layer, or else its source line, and its pass.
#pragma once

#include <string>
#include <string_view>

#include "graph/node.h"

namespace steppe::graph {

// That of the scope. Outside all scopes it is the host's source line, inside a trace or while
// lines are wanted. Elsewhere a line would cost time on every op, and split the program cache.
const std::string* label_for_new_node();
// Adds to the number of reasons to want lines, or takes from it.
void want_source_lines(int change);
// Empty if the host gives none.
std::string source_line();

// The label for the gradient of a node with this one.
const std::string* backward_label(const std::string* label);

struct LabelParts {
  std::string_view place;
  bool is_backward = false;
};
LabelParts parts_of_label(const std::string* label);

}  // namespace steppe::graph
