#include "seeds.h"

#include <unistd.h>

#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <tuple>

namespace steppe::testing {
namespace {

constexpr int kMaxFaults = 20;

// Made beforehand, as a signal handler can do no more than write it.
char replay_note[4096];

void on_crash(int signal) {
  std::ignore = write(STDERR_FILENO, replay_note, std::strlen(replay_note));
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void name_the_seed_on_a_crash() {
  for (const int signal : {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTERM, SIGINT}) {
    // A sanitizer that handles a signal reports it better, and then aborts.
    const auto earlier = std::signal(signal, on_crash);
    if (earlier != SIG_DFL && signal != SIGABRT) std::signal(signal, earlier);
  }
}

}  // namespace

std::optional<Seeds> parse_seeds(std::span<char* const> words) {
  Seeds seeds;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if ((word != "--first" && word != "--count" && word != "--replay") || ++i == words.size())
      return {};
    const char* const end = words[i] + std::strlen(words[i]);
    const auto [stop, error] =
        std::from_chars(words[i], end, word == "--count" ? seeds.count : seeds.first);
    if (stop != end || error != std::errc()) return {};
    seeds.is_replay |= word == "--replay";
  }
  if (seeds.is_replay) seeds.count = 1;
  return seeds;
}

Verdict run_seeds(const char* command, const Seeds& seeds, const Trial& trial) {
  name_the_seed_on_a_crash();
  Verdict verdict;
  for (; verdict.done < seeds.count && verdict.faults < kMaxFaults; ++verdict.done) {
    const std::uint64_t seed = seeds.first + verdict.done;
    std::snprintf(replay_note, sizeof replay_note, "  to see it again: %s --replay %llu\n", command,
                  static_cast<unsigned long long>(seed));
    const auto fault = trial(seed, seeds.is_replay ? &std::cout : nullptr);
    if (!fault) continue;
    std::cout << "seed " << seed << ": " << *fault << "\n" << replay_note << std::flush;
    ++verdict.faults;
  }
  replay_note[0] = 0;
  return verdict;
}

}  // namespace steppe::testing
