#include "traffic.h"

#include <fstream>
#include <map>
#include <set>
#include <tuple>

#include "grid.h"
#include "settings.h"

namespace emulator {
namespace {

struct Touch {
  unsigned lane;
  std::uintptr_t address;
};

struct Request {
  std::size_t bytes = 0;
  bool is_shared = false;
  std::vector<Touch> touches;
};

struct Instruction {
  std::array<unsigned, 32> times{};
  std::vector<Request> requests;
};

// The sectors or passes that were taken, and the fewest that could have moved as many bytes.
struct Cost {
  std::int64_t requests = 0, taken = 0, least = 0;

  void operator+=(const Cost& other) {
    requests += other.requests;
    taken += other.taken;
    least += other.least;
  }
};

Cost global_cost(const Request& request) {
  std::set<std::uintptr_t> addresses, sectors;
  for (const Touch& touch : request.touches) {
    addresses.insert(touch.address);
    sectors.insert(touch.address / 32);
  }
  return {1, std::ssize(sectors), std::ptrdiff_t(addresses.size() * request.bytes + 31) / 32};
}

// Shared memory serves 128 bytes' worth of lanes at a time. Lanes that read the same word share it.
Cost shared_cost(const Request& request) {
  const std::size_t lanes = 128 / std::clamp<std::size_t>(request.bytes, 4, 16);
  std::map<std::size_t, std::array<std::set<std::uintptr_t>, 32>> phases;
  for (const Touch& touch : request.touches)
    phases[touch.lane / lanes][touch.address / 4 % 32].insert(touch.address / 4);
  Cost cost{1, 0, std::ssize(phases)};
  for (const auto& [phase, banks] : phases) {
    std::size_t most = 0;
    for (const auto& words : banks) most = std::max(most, words.size());
    cost.taken += most;
  }
  return cost;
}

struct Traffic {
  std::string file = environment("EMULATED_TRAFFIC");
  std::map<std::uint32_t, Instruction> turn;
  std::map<std::tuple<const Module*, std::uint32_t, bool>, Cost> costs;

  // The lines that waste the most come first.
  ~Traffic() {
    std::map<std::string, Cost> lines;
    for (const auto& [place, cost] : costs) {
      const auto& [module, code, is_shared] = place;
      lines[(is_shared ? "passes  " : "sectors ") + module->describe_code(code)] += cost;
    }
    std::multimap<std::int64_t, std::string> sorted;
    for (const auto& [line, cost] : lines) {
      sorted.emplace(cost.least - cost.taken, std::to_string(cost.requests) + " requests take " +
                                                  std::to_string(cost.taken) + " for " +
                                                  std::to_string(cost.least) + " " + line);
    }
    for (const auto& [waste, line] : sorted) std::ofstream(file, std::ios::app) << line << "\n";
  }
};

Traffic traffic;

}  // namespace

bool is_traffic_wanted() { return !traffic.file.empty(); }

void note_traffic(const void* at, std::size_t bytes, bool is_shared, std::uint32_t code) {
  Instruction& instruction = traffic.turn[code];
  const unsigned lane = running.thread->lane(), time = instruction.times[lane]++;
  if (time == instruction.requests.size()) instruction.requests.push_back({bytes, is_shared, {}});
  instruction.requests[time].touches.push_back({lane, reinterpret_cast<std::uintptr_t>(at)});
}

void count_traffic() {
  for (const auto& [code, instruction] : traffic.turn) {
    for (const Request& request : instruction.requests) {
      traffic.costs[{running.launch->module, code, request.is_shared}] +=
          request.is_shared ? shared_cost(request) : global_cost(request);
    }
  }
  traffic.turn.clear();
}

}  // namespace emulator
