// Runs one random sequence of statements on the engine and on the reference.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <ostream>
#include <string>

namespace steppe::testing {

// How often each kind of thing has happened.
using Events = std::map<std::string, std::int64_t>;

// Gives the first difference. It prints the statements on `log`, unless that is null.
std::optional<std::string> run_sequence(std::uint64_t seed, Events& events, std::ostream* log);

}  // namespace steppe::testing
