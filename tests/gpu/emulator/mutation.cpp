#include "mutation.h"

#include <cstring>
#include <fstream>
#include <map>
#include <set>
#include <string_view>

#include "settings.h"

namespace emulator {
namespace {

// A wait may matter only at some sizes, but each try costs a launch.
constexpr int kTriesPerKernel = 4;

struct Overwritten {
  char* at;
  char byte;
};

struct Mutations {
  std::string report = environment("EMULATED_MUTATIONS");
  std::string left_out = environment("EMULATED_WITHOUT");
  std::set<std::string_view> reached, needed;
  std::map<std::pair<const Entry*, std::string_view>, int> tries;
  std::vector<Overwritten> overwritten;
};
Mutations& mutations = *new Mutations;

void undo() {
  for (auto& log = mutations.overwritten; !log.empty(); log.pop_back())
    *log.back().at = log.back().byte;
}

}  // namespace

bool keeps_wait(const char* name) {
  // Noting the waits of one lane is enough, and much faster.
  if (!mutations.report.empty() && running.thread->lane() == 0) mutations.reached.insert(name);
  return mutations.left_out.empty() || mutations.left_out != name;
}

void keep_for_undoing(const void* at, std::size_t bytes) {
  if (mutations.report.empty()) return;
  char* const first = static_cast<char*>(const_cast<void*>(at));
  for (char* byte = first; byte < first + bytes; ++byte)
    mutations.overwritten.push_back({byte, *byte});
}

std::string run_and_mutate(const Launch& launch) {
  mutations.reached.clear();
  mutations.overwritten.clear();
  std::string fault = run(launch);
  std::vector<std::string_view> doubted;
  for (const std::string_view name : mutations.reached) {
    if (!mutations.needed.contains(name) &&
        mutations.tries[{launch.entry, name}]++ < kTriesPerKernel)
      doubted.push_back(name);
  }
  if (!fault.empty() || doubted.empty()) return fault;

  Launch mutant = launch;
  mutant.describes_faults = false;
  for (const std::string_view name : doubted) {
    undo();
    mutations.left_out = name;
    if (run(mutant).empty()) continue;
    mutations.needed.insert(name);
    std::ofstream(mutations.report, std::ios::app) << name << "\n";
  }
  undo();
  mutations.left_out.clear();
  return run(launch);
}

}  // namespace emulator
