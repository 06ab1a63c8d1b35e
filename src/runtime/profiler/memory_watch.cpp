#include "runtime/profiler/memory_watch.h"

#include <algorithm>

#include "graph/message.h"
#include "runtime/profiler/process.h"

namespace steppe::runtime::profiler {
namespace {

constexpr std::size_t kMostEntries = 1024;
constexpr std::size_t kMostHoldings = 30;
constexpr double kPollSeconds = 0.01;
// Fewer live copies of one result are taken for a short history, and not for a leak.
constexpr std::int64_t kLeastKept = 20;

}  // namespace

const ResultLedger::Entry* ResultLedger::charge(graph::Storage& result, std::string_view function,
                                                const std::string* label, const TensorSpec& spec) {
  auto found = index_.find(std::tie(function, label, spec.dtype, spec.shape));
  if (found == index_.end()) {
    if (entries_.size() < kMostEntries) vacant_.push_back(&entries_.emplace_back());
    if (vacant_.empty()) {
      std::erase_if(index_, [&](const auto& indexed) {
        if (indexed.second->account.count == 0) vacant_.push_back(indexed.second);
        return indexed.second->account.count == 0;
      });
      if (vacant_.empty()) return nullptr;
    }
    found = index_
                .emplace(std::tuple(std::string(function), label, spec.dtype, spec.shape),
                         vacant_.back())
                .first;
    vacant_.pop_back();
    found->second->about = {
        "results",
        label != nullptr ? graph::message(*label, " in ", function) : std::string(function),
        to_string(spec)};
  }
  result.charge_to(found->second->account);
  return found->second;
}

MemoryWatch::MemoryWatch(Timeline& timeline, const ResultLedger& ledger)
    : timeline_(timeline),
      ledger_(ledger),
      resident_(profiler::resident_bytes()),
      earlier_high_mark_(highest_resident_bytes()) {
  memory_.resident_start = memory_.resident_peak = resident_;
}

void MemoryWatch::poll(double time) {
  if (time - last_poll_ < kPollSeconds) return;
  last_poll_ = time;
  resident_ = profiler::resident_bytes();
  memory_.resident_peak = std::max(memory_.resident_peak, resident_);
  timeline_.add_memory(time, resident_, graph::all_storage.bytes + workspace_);
}

void MemoryWatch::after_run(double time, const Executable& executable) {
  poll(time);
  // A workspace is kept for the next program, so the largest one stays.
  workspace_ = std::max(workspace_, executable.workspace_bytes());
  const std::int64_t bytes = graph::all_storage.bytes + executable.workspace_bytes();
  if (bytes <= memory_.engine_peak) return;
  memory_.engine_peak = bytes;
  memory_.peak_time = time;
  timeline_.add_memory(time, resident_, graph::all_storage.bytes + workspace_);
  if (bytes < listed_peak_ + listed_peak_ / 100) return;
  listed_peak_ = bytes;
  memory_.alive = alive_with(executable);
}

void MemoryWatch::after_charge(const ResultLedger::Entry& entry) {
  // Each tensor also has a node, which is larger than a small tensor's elements.
  const auto weight = [](std::int64_t count, std::int64_t bytes) {
    return bytes + count * graph::kDataNodeBytes;
  };
  const Holding& most = memory_.most_kept;
  if (entry.account.count >= kLeastKept &&
      weight(entry.account.count, entry.account.bytes) > weight(most.count, most.bytes))
    memory_.most_kept = entry.holding();
}

std::vector<Holding> MemoryWatch::alive_with(const Executable& executable) const {
  std::vector<Holding> alive{{"variables", "weights and other variables", "",
                              graph::all_variables.count, graph::all_variables.bytes}};
  for (const ResultLedger::Entry& entry : ledger_.entries()) alive.push_back(entry.holding());
  Holding other{"other", "inputs, constants and earlier values of variables", "",
                graph::all_storage.count, graph::all_storage.bytes};
  for (const Holding& known : alive) {
    other.count = std::max<std::int64_t>(1, other.count - known.count);
    other.bytes -= known.bytes;
  }
  alive.push_back(other);

  std::map<std::pair<std::string, std::string>, Holding> planned;
  std::int64_t spare = executable.workspace_bytes();
  for (const TensorUse& tensor : executable.workspace_tensors()) {
    const std::string name = tensor.label != nullptr ? *tensor.label : "";
    const std::string spec = to_string(tensor.spec);
    Holding& holding =
        planned.try_emplace({name, spec}, Holding{"workspace", name, spec}).first->second;
    holding.count += tensor.copies;
    holding.bytes += tensor.copies * tensor.spec.bytes();
    spare -= tensor.copies * tensor.spec.bytes();
  }
  for (const auto& [key, holding] : planned) alive.push_back(holding);
  alive.push_back({"workspace", "scratch and gaps", "", 1, spare});

  std::erase_if(alive, [](const Holding& holding) { return holding.bytes <= 0; });
  std::stable_sort(alive.begin(), alive.end(),
                   [](const Holding& a, const Holding& b) { return a.bytes > b.bytes; });
  if (alive.size() <= kMostHoldings) return alive;
  Holding rest{"other", "smaller tensors"};
  for (; alive.size() >= kMostHoldings; alive.pop_back()) {
    rest.count += alive.back().count;
    rest.bytes += alive.back().bytes;
  }
  alive.push_back(rest);
  return alive;
}

void MemoryWatch::write(Report& report) const {
  report.memory = memory_;
  // The system's high-water mark catches a peak between two polls, unless it was set before the
  // profile began.
  if (const std::int64_t mark = highest_resident_bytes(); mark > earlier_high_mark_)
    report.memory.resident_peak = std::max(memory_.resident_peak, mark);
}

}  // namespace steppe::runtime::profiler
