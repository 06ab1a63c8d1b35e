// The ops that a file may hold: the primitives whose coding has a version.
#pragma once

#include <span>
#include <string_view>

#include "graph/primitive.h"

namespace steppe::exporting {

struct OpCode : graph::Coding {
  std::string_view name;
  graph::Op op;
};

// The name in files of a While that has xs or ys or runs in reverse. Only gradients make one.
inline constexpr std::string_view kStackingWhile = "stacking_while_loop";

std::span<const OpCode> op_codes();
// The version of the format in which this build writes functions, and the newest that it reads.
// Versions only add ops, so it is that of the newest op.
std::uint32_t format_version();
// Null if a file cannot hold the op.
const OpCode* find_code(graph::Op op);
const OpCode* find_code(std::string_view name);

}  // namespace steppe::exporting
