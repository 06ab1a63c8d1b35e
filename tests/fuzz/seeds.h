// The command line and the loop over seeds that the random testers share.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <ostream>
#include <span>
#include <string>

namespace steppe::testing {

struct Seeds {
  std::uint64_t first = 0;
  std::uint64_t count = 1000;
  // There is one seed, and its trial is to be printed.
  bool is_replay = false;
};

// From `[--first SEED] [--count N]` or `--replay SEED`. Nothing if the words are anything else.
std::optional<Seeds> parse_seeds(std::span<char* const> words);

// Gives the fault that it found. It describes itself on `log`, unless that is null.
using Trial = std::function<std::optional<std::string>(std::uint64_t seed, std::ostream* log)>;

struct Verdict {
  std::uint64_t done = 0;
  int faults = 0;
};

// Prints each fault, and a crash too, with the command that replays it. It stops after 20.
Verdict run_seeds(const char* command, const Seeds& seeds, const Trial& trial);

}  // namespace steppe::testing
