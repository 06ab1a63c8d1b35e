// A Dot whose `fold` says that a zero factor gives zero, even beside an infinity or NaN.
#pragma once

#include "cpu/builder.h"

namespace steppe::cpu {

// Emits the ordinary product, and then recomputes only the elements that came out NaN.
Place emit_guarded_dot(Builder& builder, const graph::Node& node, const Places& inputs);

}  // namespace steppe::cpu
