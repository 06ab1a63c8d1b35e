// Compares random programs with the reference interpreter. See docs/testing.md.
#include <cstdio>
#include <iostream>
#include <vector>

#include "seeds.h"
#include "trial/trial.h"

namespace steppe::testing {
namespace {

// From this many programs on, a run that leaves something unreached fails.
constexpr std::uint64_t kLongRun = 50'000;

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

int run(const char* command, const Seeds& seeds, bool lists_kernels) {
  Tally tally;
  const auto [done, faults] = run_seeds(command, seeds, [&](std::uint64_t seed, std::ostream* log) {
    return run_trial(seed, tally, log);
  });
  if (!seeds.is_replay) {
    tally.coverage.print(std::cout, lists_kernels);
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
  std::vector<char*> options(words + 1, words + count);
  const bool lists_kernels =
      std::erase_if(options, [](std::string_view word) { return word == "--kernels"; }) > 0;
  if (const auto seeds = steppe::testing::parse_seeds(options))
    return steppe::testing::run(words[0], *seeds, lists_kernels);
  std::cerr << "usage: " << words[0] << " [--first SEED] [--count N] [--kernels] | --replay SEED\n";
  return 2;
}
