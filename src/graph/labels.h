// A node's label says where the node came from: the path of its layer or else its source line, and
// whether it belongs to the backward pass.
#pragma once

#include <string>
#include <string_view>

#include "graph/node.h"

namespace steppe::graph {

// The label of the innermost NameScope. Outside all scopes it is the host's source line, but only
// inside a trace or while lines are wanted. Elsewhere it is null, because a line would cost time on
// every op, and would keep equal programs from sharing a cache entry.
const std::string* label_for_new_node();
// Pass 1 to ask for source lines as labels, and -1 to withdraw the request. Requests are counted.
void want_source_lines(int change);
// The line of the user's code that this thread is at. Empty if the host gives none.
std::string source_line();

// The label for the gradient of a node that has `label`.
const std::string* backward_label(const std::string* label);

struct LabelParts {
  std::string_view place;
  bool is_backward = false;
};
LabelParts parts_of_label(const std::string* label);

}  // namespace steppe::graph
