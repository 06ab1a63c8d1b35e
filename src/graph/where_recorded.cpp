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
  // The elements that each op has visited at each line. An op that has no line of its own, because
  // a library's layer recorded it, is under the empty line.
  std::map<std::pair<Op, std::string>, double> elements;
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

}  // namespace

void want_op_sites(int change) { reasons_for_sites += change; }

void note_op_site(const Node& node) {
  if (reasons_for_sites == 0 || node.label == nullptr || node.inputs.empty() || is_view(node.op) ||
      context().internal || parts_of_label(node.label).is_backward)
    return;
  const auto size = static_cast<double>(
      std::max(element_count(node.spec.shape), element_count(node.inputs[0]->spec.shape)));
  // The host may run code of its own for this, so no lock is held yet.
  std::string line = source_line();
  SiteTable& table = site_table();
  const std::lock_guard lock(table.mutex);
  LabelSites* const sites = table.of(*node.label);
  if (sites == nullptr) return;
  if (line == sites->called_at) line.clear();
  sites->elements[{node.op, std::move(line)}] += size;
}

void note_layer_site(const std::string& made_at) {
  if (current_label() == nullptr) return;
  SiteTable& table = site_table();
  const std::string called_at = source_line();
  const std::lock_guard lock(table.mutex);
  LabelSites* const sites = table.of(*current_label());
  if (sites == nullptr) return;
  if (sites->made_at != made_at) sites->elements.clear();
  sites->made_at = made_at;
  sites->called_at = called_at;
}

std::string site_of_op(std::string_view label, std::string_view op_name) {
  SiteTable& table = site_table();
  const std::lock_guard lock(table.mutex);
  const auto found = table.labels.find(label);
  if (found == table.labels.end()) return "";
  const LabelSites& sites = found->second;
  // For each line, the elements of that op and those of all ops.
  std::map<std::string_view, std::pair<double, double>> lines;
  for (const auto& [site, elements] : sites.elements) {
    auto& [of_op, of_all] = lines[site.second];
    if (primitive(site.first).name == op_name) of_op += elements;
    of_all += elements;
  }
  const auto best =
      std::ranges::max_element(lines, {}, [](const auto& line) { return line.second; });
  return best == lines.end() || best->first.empty() ? sites.made_at : std::string(best->first);
}

}  // namespace steppe::graph
