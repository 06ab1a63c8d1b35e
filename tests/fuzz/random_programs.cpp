// Compares random programs with the reference interpreter. See docs/testing.md.
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <span>

#include "trial/trial.h"

namespace steppe::testing {
namespace {

// From this many programs on, a run that leaves something unreached fails.
constexpr std::uint64_t kLongRun = 50'000;
constexpr int kMaxFaults = 20;

struct Options {
  std::uint64_t first = 0;
  std::uint64_t count = 1000;
  bool shows_program = false;
  bool lists_kernels = false;
};

std::optional<Options> parse(std::span<char*> words) {
  Options options;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (word == "--kernels") {
      options.lists_kernels = true;
      continue;
    }
    if ((word != "--first" && word != "--count" && word != "--replay") || ++i == words.size())
      return {};
    const char* const end = words[i] + std::strlen(words[i]);
    const auto [stop, error] =
        std::from_chars(words[i], end, word == "--count" ? options.count : options.first);
    if (stop != end || error != std::errc()) return {};
    options.shows_program |= word == "--replay";
  }
  if (options.shows_program) options.count = 1;
  return options;
}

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

void print_strictness(const Tally& tally) {
  for (const auto& [dtype, counts] : tally.strictness) {
    const auto percent = [all = static_cast<double>(counts.elements)](std::int64_t part) {
      return 100 * static_cast<double>(part) / std::max(all, 1.0);
    };
    std::printf("%s programs: %lld elements, %.1f%% equal, %.2f%% judged loosely\n", dtype.c_str(),
                static_cast<long long>(counts.elements), percent(counts.equal),
                percent(counts.loose));
  }
}

int run(const char* command, const Options& options) {
  name_the_seed_on_a_crash();
  Tally tally;
  int faults = 0;
  std::uint64_t done = 0;
  for (; done < options.count && faults < kMaxFaults; ++done) {
    const std::uint64_t seed = options.first + done;
    std::snprintf(replay_note, sizeof replay_note, "  to see it again: %s --replay %llu\n", command,
                  static_cast<unsigned long long>(seed));
    const auto fault = run_trial(seed, tally, options.shows_program ? &std::cout : nullptr);
    if (!fault) continue;
    std::cout << "seed " << seed << ": " << *fault << "\n" << replay_note << std::flush;
    ++faults;
  }
  replay_note[0] = 0;
  if (!options.shows_program) {
    tally.coverage.print(std::cout, options.lists_kernels);
    print_strictness(tally);
  }
  std::cout << done << " programs, " << faults << " with a fault\n";
  if (done < kLongRun) return faults == 0 ? 0 : 1;
  const std::vector<std::string> unreached = tally.coverage.unreached();
  for (const std::string& name : unreached) std::cout << "not reached, among the " << name << "\n";
  return faults == 0 && unreached.empty() ? 0 : 1;
}

}  // namespace
}  // namespace steppe::testing

int main(int count, char** words) {
  if (const auto options = steppe::testing::parse(std::span(words, count).subspan(1)))
    return steppe::testing::run(words[0], *options);
  std::cerr << "usage: " << words[0] << " [--first SEED] [--count N] [--kernels] | --replay SEED\n";
  return 2;
}
