#include "graph/where_recorded.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "graph/context.h"
#include "graph/labels.h"
#include "graph/primitive.h"

namespace steppe::graph {
namespace {

struct LabelSites {
  struct Largest {
    double size = -1;
    std::string line;
  };
  std::map<Op, Largest> ops;
  std::string made_at, called_at;
};

struct SiteTable {
  // Null once the table is full.
  LabelSites* of(const std::string& label) {
    constexpr std::size_t kMostLabels = 20'000;
    return labels.size() < kMostLabels || labels.contains(label) ? &labels[label] : nullptr;
  }

  std::mutex mutex;
  std::map<std::string, LabelSites, std::less<>> labels;
};

std::atomic<int> reasons_for_sites = 0;

// A forked child starts anew, as the thread that held the mutex may be gone.
SiteTable& site_table() {
  static SiteTable* table = [] {
    pthread_atfork(nullptr, nullptr, [] { table = new SiteTable; });
    return new SiteTable;
  }();
  return *table;
}

// These cost about ten times as much as plain arithmetic.
bool is_costly_function(std::string_view op) {
  constexpr std::string_view kOps[] = {"exp",     "expm1", "log",          "log1p",      "tanh",
                                       "sigmoid", "erf",   "sin",          "cos",        "power",
                                       "arctan2", "mod",   "floor_divide", "random_bits"};
  return std::ranges::find(kOps, op) != std::end(kOps);
}

}  // namespace

void want_op_sites(int change) { reasons_for_sites += change; }

void note_op_site(const Node& node) {
  if (reasons_for_sites == 0 || node.label == nullptr || node.inputs.empty() || is_view(node.op) ||
      context().internal || parts_of_label(node.label).is_backward)
    return;
  const auto size = static_cast<double>(
      std::max(element_count(node.spec.shape), element_count(node.inputs[0]->spec.shape)));
  SiteTable& table = site_table();
  {
    const std::lock_guard lock(table.mutex);
    LabelSites* const sites = table.of(*node.label);
    if (sites == nullptr || size <= sites->ops[node.op].size) return;
  }
  // The host may run code of its own for this, so no lock is held.
  std::string line = source_line();
  const std::lock_guard lock(table.mutex);
  table.labels[*node.label].ops[node.op] = {size, std::move(line)};
}

void note_layer_site(const std::string& made_at) {
  if (current_label() == nullptr) return;
  SiteTable& table = site_table();
  const std::string called_at = source_line();
  const std::lock_guard lock(table.mutex);
  LabelSites* const sites = table.of(*current_label());
  if (sites == nullptr) return;
  if (sites->made_at != made_at) sites->ops.clear();
  // Ops that were put at the line of the layer's previous call move to the line of this call.
  for (auto& [op, largest] : sites->ops) {
    if (largest.line == sites->called_at) largest.line = called_at;
  }
  sites->made_at = made_at;
  sites->called_at = called_at;
}

OpSite site_of_kernel(std::string_view label, std::string_view kernel) {
  SiteTable& table = site_table();
  const std::lock_guard lock(table.mutex);
  const auto found = table.labels.find(label);
  if (found == table.labels.end()) return {};
  const LabelSites& sites = found->second;
  // Prefers an op that matches the kernel, and among those the costliest. If none matches, the line
  // is that of the costliest op.
  std::pair<bool, double> best{false, -1};
  OpSite site;
  for (const auto& [op, largest] : sites.ops) {
    const std::string_view name = primitive(op).name;
    const bool matches =
        kernel == "map" ? is_elementwise(op) : name == (kernel == "product" ? "dot" : kernel);
    const bool is_costly = !is_elementwise(op) || is_costly_function(name);
    const std::pair rank{matches, largest.size * (is_costly ? 10 : 1)};
    if (rank <= best) continue;
    best = rank;
    site = {matches && is_costly ? name : "", largest.line};
  }
  if (!sites.made_at.empty() && (site.line.empty() || site.line == sites.called_at))
    site.line = sites.made_at;
  return site;
}

}  // namespace steppe::graph
