// Compares random programs with the reference interpreter, or writes out their plans. See
// docs/testing.md.
#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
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

// One file for each seed, so that a diff of two folders shows which plans a change alters.
int write_plans(const char* command, const Seeds& seeds, const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder);
  Tally tally;
  const auto write = [&](std::uint64_t seed, std::ostream*) -> std::optional<std::string> {
    const std::filesystem::path path = folder / (std::to_string(seed) + ".txt");
    try {
      if (std::ofstream(path) << plan_of(seed, tally) << std::flush) return std::nullopt;
      return "cannot write " + path.string();
    } catch (const std::exception& error) {
      return error.what();
    }
  };
  const auto [done, faults] = run_seeds(command, seeds, write);
  std::cout << done - faults << " plans in " << folder.string() << "\n";
  return faults == 0 ? 0 : 1;
}

}  // namespace
}  // namespace steppe::testing

int main(int count, char** words) {
  std::vector<char*> options(words + 1, words + count);
  const bool lists_kernels =
      std::erase_if(options, [](std::string_view word) { return word == "--kernels"; }) > 0;
  const char* folder = nullptr;
  const auto plans = std::ranges::find(options, std::string_view("--plans"));
  if (options.end() - plans >= 2) {
    folder = plans[1];
    options.erase(plans, plans + 2);
  }
  if (const auto seeds = steppe::testing::parse_seeds(options)) {
    return folder != nullptr ? steppe::testing::write_plans(words[0], *seeds, folder)
                             : steppe::testing::run(words[0], *seeds, lists_kernels);
  }
  std::cerr << "usage: " << words[0]
            << " [--first SEED] [--count N] [--kernels | --plans FOLDER] | --replay SEED\n";
  return 2;
}
