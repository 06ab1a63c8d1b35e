// Runs one random program as a user would, and judges each step's results and variables.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>

#include "trial/coverage.h"
#include "trial/oracle.h"

namespace steppe::testing {

struct Tally {
  Tally();

  Coverage coverage;
  // By the narrowest float that went into them.
  std::map<std::string, Strictness> strictness;
};

// The fault, if there is one. The seed also decides the instruction set, the threads, the machine
// that the compiler plans for, the memory limit, and whether the program is traced.
// With a `log`, it checks each pass's result too, and writes the program there.
std::optional<std::string> run_trial(std::uint64_t seed, Tally& tally, std::ostream* log = nullptr);

// The dump of the seed's program, compiled as run_trial would compile it under a trace. Nothing
// runs.
std::string plan_of(std::uint64_t seed, Tally& tally);

}  // namespace steppe::testing
