#include "trial/coverage.h"

#include <algorithm>
#include <ostream>
#include <sstream>

#include "compile/program.h"
#include "compile/rules.h"
#include "graph/primitive.h"
#include "graph/traverse.h"
#include "runtime/device.h"
#include "trial/watched_kernels.h"

namespace steppe::testing {
namespace {

using graph::Op;

// How each kind of step begins in a program's text. Those that threads can share come first.
constexpr std::string_view kSharedSteps[] = {"map",
                                             "product",
                                             "pack",
                                             "collect",
                                             "row blocks",
                                             "reduce",
                                             "argmax",
                                             "cumsum",
                                             "argsort",
                                             "top_k",
                                             "slice_at",
                                             "update_slice",
                                             "gather",
                                             "scatter",
                                             "sum_products",
                                             "add_windows",
                                             "pick_at_max",
                                             "add_at_max",
                                             "cholesky",
                                             "solve_lower",
                                             "solve_upper",
                                             "solve ",
                                             "lu",
                                             "eigh",
                                             "eig ",
                                             "svd",
                                             "fft",
                                             "rfft ",
                                             "rfft_transposed",
                                             "shuffle"};
constexpr std::string_view kOtherSteps[] = {
    "copy unless in place", "check indices", "check_index", "iota", "scan", "while", "cond",
    "all_reduce",           "copies",        "mend"};

constexpr std::string_view kUnrolled = "unrolled";

std::string step_name(std::string_view start, bool on_threads) {
  if (start.ends_with(' ')) start.remove_suffix(1);
  return std::string(start) + (on_threads ? " on threads" : "");
}

std::string kernel_group(const WatchedKernel& kernel) { return "kernels of " + kernel.isa; }

}  // namespace

Coverage::Coverage() {
  for (const auto& pass :
       graph::joined(compile::common_passes(), runtime::cpu_device().passes(0))) {
    // skip_unfilled needs longer axes than these programs have.
    if (pass.name != "skip_unfilled") expect("passes", pass.name);
  }
  expect("passes", "pack_with_tables");
  for (const compile::Rule& rule : compile::rules()) expect("rewrite rules", rule.name);
  for (int op = 0; op < graph::kOpCount; ++op) {
    // A program has its data as parameters, and its calls inlined. Only a GPU's pass makes a
    // Convolve, and a Print gives a new number each time.
    constexpr std::array kLeftOut{Op::Data, Op::Call, Op::Convolve, Op::Print};
    if (std::ranges::count(kLeftOut, static_cast<Op>(op)) == 0)
      expect("primitives", graph::primitive(static_cast<Op>(op)).name);
  }
  for (const std::string_view start : kSharedSteps) {
    for (const bool on_threads : {false, true}) expect("steps", step_name(start, on_threads));
  }
  for (const std::string_view start : kOtherSteps) expect("steps", start);
  expect("steps", kUnrolled);
  for (const WatchedKernel& kernel : watched_kernels()) expect(kernel_group(kernel), kernel.name);
}

void Coverage::expect(const std::string& group, std::string_view item) {
  groups_[group].emplace(item, 0);
}

void Coverage::note(const std::string& group, std::string_view item) {
  auto& counts = groups_[group];
  auto found = counts.find(item);
  if (found == counts.end()) found = counts.emplace(item, 0).first;
  reached_now_.insert(&found->second);
}

void Coverage::note_primitives(const graph::Graph& graph) {
  std::set<Op> ops;
  std::vector<const graph::Graph*> unvisited{&graph};
  while (!unvisited.empty()) {
    const Tensors nodes = graph::sorted_nodes(unvisited.back()->results);
    unvisited.pop_back();
    for (const Tensor& node : nodes) {
      ops.insert(node->op);
      for (const auto& body : node->attributes.bodies) unvisited.push_back(body.get());
    }
  }
  for (const Op op : ops) note("primitives", graph::primitive(op).name);
}

void Coverage::note_steps(const std::string& dump) {
  std::set<std::pair<std::string_view, bool>> kinds;
  std::istringstream lines(dump);
  for (std::string text; std::getline(lines, text);) {
    text.resize(std::min(text.find("  #"), text.size()));
    const std::string_view line =
        std::string_view(text).substr(std::min(text.find_first_not_of(" |"), text.size()));
    for (const std::string_view start : kSharedSteps) {
      if (line.starts_with(start)) kinds.emplace(start, line.ends_with(" threads"));
    }
    for (const std::string_view start : kOtherSteps) {
      if (line.starts_with(start)) kinds.emplace(start, false);
    }
    if (line.find(kUnrolled) != std::string_view::npos) kinds.emplace(kUnrolled, false);
  }
  for (const auto& [start, on_threads] : kinds) note("steps", step_name(start, on_threads));
}

void Coverage::end_program() {
  for (WatchedKernel& kernel : watched_kernels()) {
    if (kernel.was_called.exchange(false)) note(kernel_group(kernel), kernel.name);
  }
  for (std::int64_t* count : std::exchange(reached_now_, {})) ++*count;
}

void Coverage::print(std::ostream& out, bool in_full) const {
  for (const auto& [group, counts] : groups_) {
    const auto rarest = std::min_element(counts.begin(), counts.end(),
                                         [](auto& a, auto& b) { return a.second < b.second; });
    const auto reached =
        std::count_if(counts.begin(), counts.end(), [](auto& each) { return each.second > 0; });
    out << group << ": " << reached << " of " << counts.size() << " reached; the rarest, "
        << rarest->first << ", by " << rarest->second << " programs\n";
    if (!in_full && group.starts_with("kernels")) continue;
    std::string line = " ";
    for (const auto& [item, count] : counts) {
      const std::string entry = " " + item + " " + std::to_string(count) + ",";
      if (line.size() + entry.size() > 100) out << std::exchange(line, " ") << "\n";
      line += entry;
    }
    line.back() = '\n';
    out << line;
  }
}

std::vector<std::string> Coverage::unreached() const {
  std::vector<std::string> names;
  for (const auto& [group, counts] : groups_) {
    for (const auto& [item, count] : counts) {
      if (count == 0) names.emplace_back(group).append(": ").append(item);
    }
  }
  return names;
}

}  // namespace steppe::testing
