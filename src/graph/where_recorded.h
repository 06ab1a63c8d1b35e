// Where in the user's code the ops of each label were recorded. Only profiles want to know.
#pragma once

#include <string>
#include <string_view>

#include "graph/node.h"

namespace steppe::graph {

// Adds to the number of reasons to keep these notes, or takes from it.
void want_op_sites(int change);
void note_op_site(const Node& node);
// For the layer whose scope has just opened. Its ops that have no line of their own, as those of a
// library's layer, are put at `made_at`.
void note_layer_site(const std::string& made_at);

// The line at which the primitive of that name did most of its work under that label. If it did
// none, the line at which all ops did most. Empty where unknown.
std::string site_of_op(std::string_view label, std::string_view op_name);

// While one exists, this thread's programs compute a variable's first value.
class InitialiserScope {
 public:
  static constexpr const char* kName = "the initialisers";

  InitialiserScope() { ++depth_; }
  ~InitialiserScope() { --depth_; }
  InitialiserScope(const InitialiserScope&) = delete;
  InitialiserScope& operator=(const InitialiserScope&) = delete;

  static bool is_open() { return depth_ > 0; }

 private:
  static inline thread_local int depth_ = 0;
};

}  // namespace steppe::graph
