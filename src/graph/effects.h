// Effects pass a token from one to the next, in a variable, so that traces, loops and branches keep
// them and their order as they do assignments.
//
// A Print shows nothing itself. It logs a value beside the token that it took, and gives the
// entry's number as the next token. What is shown afterwards is the chain of entries that ends at
// the variable's token. So to the compiler a Print is pure: a copy that a gradient or a pass makes
// leads nowhere, or to the same chain.
#pragma once

#include <cstddef>
#include <cstdint>

#include "steppe/variable.h"

namespace steppe::graph {

// An int64 scalar.
const Variable& effect_token();

// What a Print does with its operands. Any thread may call it.
std::int64_t log_print(std::int64_t token, bool is_text, const TensorSpec& spec,
                       const std::byte* value);

// One of these follows each run that may have printed.
void show_prints();
// The token was not stored, so this takes the chain that was added to last.
void show_prints_before_failure();

}  // namespace steppe::graph
