// Options that Python names with strings.
#pragma once

#include <initializer_list>
#include <string>
#include <utility>

#include "steppe/convolution.h"

namespace steppe::python {

// The choice with that name. Otherwise throws ValueError, listing the names that `argument` takes.
template <class T>
T choice_named(const std::string& op, const char* argument, const std::string& name,
               std::initializer_list<std::pair<const char*, T>> choices) {
  std::string known;
  for (const auto& choice : choices) {
    if (name == choice.first) return choice.second;
    if (!known.empty()) known += &choice + 1 == choices.end() ? " or " : ", ";
    known.append("'").append(choice.first).append("'");
  }
  throw ValueError(op + ": " + argument + " must be " + known + ", not '" + name + "'");
}

inline nn::DataFormat data_format_named(const std::string& op, const std::string& name) {
  using enum nn::DataFormat;
  return choice_named<nn::DataFormat>(
      op, "data_format", name,
      {{"channels_last", ChannelsLast}, {"channels_first", ChannelsFirst}});
}

}  // namespace steppe::python
