// Prints and assertions are *effects*. Each takes a token from the one before, through a variable,
// so traces, loops and branches keep effects and their order just as they keep assignments.
//
// A Print node shows nothing itself. It adds an entry to a log, with its value and the token that
// it took, and gives the entry's number as the next token. After the run, the chain of entries that
// ends at the variable's token is shown. So the compiler may treat a Print as pure: the entry of a
// copy that a gradient or a pass makes is either on no chain, or stands in for the original's.
#pragma once

#include <cstddef>
#include <cstdint>

#include "steppe/variable.h"

namespace steppe::graph {

// The variable that holds the token, an int64 scalar.
const Variable& effect_token();

// The kernel of a Print: logs the value and returns the next token. Any thread may call it.
std::int64_t log_print(std::int64_t token, bool is_text, const TensorSpec& spec,
                       const std::byte* value);

// Shows the logged prints. Call it after each successful run that may have printed.
void show_prints();
// The same after a failed run. Such a run has not stored its token, so this shows the chain of the
// newest entry.
void show_prints_before_failure();

}  // namespace steppe::graph
