// A Dot whose `fold` says that a zero factor gives zero, even beside an infinity or NaN.
#pragma once

#include "cpu/builder.h"

namespace steppe::cpu {

// The ordinary product, of which only the elements that came out NaN are computed again.
Place emit_guarded_dot(Builder& builder, const graph::Node& node, const Places& inputs);

}  // namespace steppe::cpu
