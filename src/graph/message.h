// Builds the text of errors and dumps.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "steppe/tensor.h"

namespace steppe::graph {

template <class T>
void append_text(std::string& text, const T& part) {
  if constexpr (std::is_arithmetic_v<T>) {
    text += std::to_string(part);
  } else if constexpr (std::is_same_v<T, DType>) {
    text += name_of(part);
  } else if constexpr (std::is_same_v<T, Shape> || std::is_same_v<T, TensorSpec>) {
    text += to_string(part);
  } else {
    text += part;
  }
}

// Joins text, numbers, dtypes, shapes and specs.
template <class... Parts>
std::string message(const Parts&... parts) {
  std::string text;
  (append_text(text, parts), ...);
  return text;
}

}  // namespace steppe::graph
