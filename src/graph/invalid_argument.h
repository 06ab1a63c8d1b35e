// The failure of a run-time check, as opposed to that of a subscript.
#pragma once

#include "steppe/error.h"

namespace steppe::graph {

// Thrown for an index that cannot count from the end. Such an index is an id, a label or the
// verdict of an assertion, so to Python this is a bad value as well.
class InvalidArgumentError : public IndexError {
 public:
  using IndexError::IndexError;
};

}  // namespace steppe::graph
