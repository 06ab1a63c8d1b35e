// A profile as a screenful of text.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "graph/message.h"
#include "runtime/profiler/report.h"
#include "runtime/profiler/samples.h"
#include "runtime/profiler/wording.h"

namespace steppe::runtime::profiler {
namespace {

using graph::message;

constexpr std::size_t kWidth = 100;
constexpr std::size_t kRowsShown = 6;
constexpr std::size_t kLongestName = 44;

using Row = std::vector<std::string>;

// Keeps the end of a layer's path, which says most, and does not cut a UTF-8 character.
std::string shortened(const std::string& name) {
  if (name.size() <= kLongestName) return name;
  std::size_t start = name.size() - kLongestName + 3;
  while ((name[start] & 0xC0) == 0x80) ++start;
  return "..." + name.substr(start);
}

// The first column is aligned left, and the others right.
std::string table(std::vector<Row> rows) {
  std::vector<std::size_t> widths(rows[0].size());
  for (Row& row : rows) {
    row[0] = shortened(printable(row[0]));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text = "\n";
  for (const Row& row : rows) {
    std::string line = row[0] + std::string(widths[0] - row[0].size(), ' ');
    for (std::size_t i = 1; i < row.size(); ++i)
      line += std::string(widths[i] + 2 - row[i].size(), ' ') + row[i];
    text += line.erase(line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

// Wraps `words` after the prefix `line`, with a hanging indent.
std::string paragraph(std::string line, const std::string& words) {
  const std::string indent(line.size(), ' ');
  const std::string safe = printable(words);
  std::string text;
  for (std::size_t start = 0; start < safe.size();) {
    const std::size_t end = std::min(safe.find(' ', start + 1), safe.size());
    if (line.size() > indent.size() && line.size() + end - start > kWidth) {
      text += std::exchange(line, indent) + "\n";
      ++start;
    }
    line.append(safe, start, end - start);
    start = end;
  }
  return text + line + "\n";
}

std::string findings_text(const Report& report) {
  if (report.functions.empty()) return "\nNo steppe program ran.\n";
  if (report.findings.empty()) return "\nNo findings.\n";
  std::string text = "\n";
  int rank = 0;
  for (const Finding& finding : report.findings) {
    text += paragraph(message(++rank, ". "),
                      message(time_text(finding.seconds), " lost: ", finding.cause));
    text += paragraph("   ", finding.remedy);
  }
  return text;
}

std::string phases_text(const Report& report) {
  std::string text;
  for (int i = 0; i < kPhaseCount; ++i) {
    const auto phase = static_cast<Phase>(i);
    if (report.phases[phase] < 0.005 * report.seconds) continue;
    text += message(text.empty() ? "" : ", ", key_of(phase, report), " ",
                    share_text(report.phases[phase], report.seconds));
  }
  return paragraph("Phases: ", text);
}

std::string functions_text(const Report& report) {
  std::vector<Row> rows{{"Function", "runs", "time", "a run", "traces"}};
  for (const Function& function : report.functions) {
    if (rows.size() > kRowsShown / 2 || function.seconds <= 0.01 * report.functions[0].seconds)
      break;
    std::vector<double> steps;
    for (const StepSample& sample : function.samples) steps.push_back(sample.seconds);
    std::sort(steps.begin(), steps.end());
    rows.push_back({function.name, count_text(function.runs), time_text(function.seconds),
                    steps.empty() ? "" : time_text(steps[steps.size() / 2]),
                    count_text(function.traces)});
  }
  return rows.size() > 1 ? table(rows) : "";
}

// Some kernels of the steady state together.
struct Total {
  std::string name;
  double seconds = 0, backward_seconds = 0, flops = 0, memory_bytes = 0, floor = 0;
  // What their products would take at the machine's peak.
  double at_peak = 0;

  void add(const Kernel& kernel, const Machine& machine) {
    seconds += kernel.seconds;
    backward_seconds += kernel.is_backward ? kernel.seconds : 0;
    floor += kernel.floor;
    flops += kernel.flops;
    memory_bytes += kernel.memory_bytes;
    if (const double peak = machine.peak(kernel.precision); peak > 0)
      at_peak += kernel.flops / peak;
  }
};

template <class Name>
std::vector<Total> totals_by(const Report& report, const Name& name_of_kernel) {
  std::map<std::string, Total> named;
  for (const Kernel& kernel : report.kernels) {
    if (kernel.is_steady) named[std::invoke(name_of_kernel, kernel)].add(kernel, report.machine);
  }
  std::vector<Total> totals;
  for (const auto& [name, total] : named) {
    if (total.seconds > 0) totals.emplace_back(total).name = name;
  }
  sort_costliest_first(totals);
  return totals;
}

std::string layers_text(const Report& report) {
  std::vector<Row> rows{
      {"Layer or line", "forward", "backward", "floor", "GFLOP/s", "of peak", "GB/s"}};
  for (const Total& layer : totals_by(report, &Kernel::layer)) {
    if (rows.size() > kRowsShown) break;
    const auto billions = [&](double amount) {
      return count_text(std::llround(amount / layer.seconds / 1e9));
    };
    const auto unless_zero = [](double amount, const std::string& text) {
      return amount > 0 ? text : "";
    };
    const double forward = layer.seconds - layer.backward_seconds;
    rows.push_back({layer.name.empty() ? "(no name)" : layer.name,
                    unless_zero(forward - 1e-9, time_text(forward)),
                    unless_zero(layer.backward_seconds, time_text(layer.backward_seconds)),
                    unless_zero(layer.floor, time_text(layer.floor)),
                    unless_zero(layer.flops, billions(layer.flops)),
                    unless_zero(layer.at_peak, share_text(layer.at_peak, layer.seconds)),
                    unless_zero(layer.memory_bytes, billions(layer.memory_bytes))});
  }
  return rows.size() > 1 ? table(rows) : "";
}

// The ranks that waited least come first, since the others were waiting for them.
std::string ranks_text(const Report& report) {
  std::vector<int> order(report.ranks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int rank) { return report.ranks[rank].waiting_seconds; });
  if (order.size() > kRowsShown) order.erase(order.begin() + kRowsShown - 1, order.end() - 1);
  std::vector<Row> rows{{"Rank", "waiting", "transferring", "exchanges", "data"}};
  for (const int rank : order) {
    const system::RankAccount& own = report.ranks[rank];
    rows.push_back({message(rank), time_text(own.waiting_seconds), time_text(own.transfer_seconds),
                    count_text(own.exchanges), size_text(static_cast<double>(own.bytes))});
  }
  return rows.size() > 1 ? table(rows) : "";
}

std::string products_text(const Report& report) {
  std::string text;
  for (const Total& products : totals_by(report, &Kernel::precision)) {
    if (products.name.empty()) continue;
    text += message(
        text.empty() ? "" : "; ", products.name, " for ", time_text(products.seconds), " at ",
        count_text(std::llround(products.flops / products.seconds / 1e9)), " GFLOP/s",
        products.at_peak > 0
            ? message(", ", share_text(products.at_peak, products.seconds), " of the peak")
            : "");
  }
  return text.empty() ? "" : paragraph("Products: ", text);
}

std::string memory_text(const Memory& memory) {
  const auto size = [](std::int64_t bytes) { return size_text(static_cast<double>(bytes)); };
  std::string text = message("peak ", size(memory.resident_peak), " resident, ",
                             size(memory.engine_peak), " in the engine");
  for (std::size_t i = 0; i < std::min<std::size_t>(2, memory.alive.size()); ++i) {
    const Holding& holding = memory.alive[i];
    text += message(i == 0 ? ": " : "; ", size(holding.bytes), " ", holding.name,
                    holding.spec.empty()
                        ? ""
                        : message(" (", count_text(holding.count), " x ", holding.spec, ")"));
  }
  return paragraph("Memory: ", text);
}

std::string gpu_text(const Report& report) {
  if (!report.uses_gpu()) return "";
  const auto size = [](std::int64_t bytes) { return size_text(static_cast<double>(bytes)); };
  std::set<std::string> names;
  for (const Kernel& kernel : report.kernels) {
    if (kernel.is_on_host) names.insert(kernel.name);
  }
  std::string on_host;
  for (const std::string& name : names) on_host += (on_host.empty() ? "" : ", ") + name;
  const GpuTotals<std::int64_t>& gpu = report.gpu;
  const auto device = report.setting.find("device");
  return paragraph("GPU: ",
                   message(device != report.setting.end() ? device->second : "it", " was busy for ",
                           time_text(report.gpu_busy_seconds()), " and idle for ",
                           time_text(report.gpu_idle_seconds()), "; ", size(gpu.uploaded_bytes),
                           " sent and ", size(gpu.downloaded_bytes), " fetched, with ",
                           count_text(gpu.waits), " waits; peak ", size(gpu.peak_bytes), "; ",
                           names.empty() ? "no op on the host" : "on the host: " + on_host));
}

std::string setting_text(const Report& report) {
  const Machine& machine = report.machine;
  if (machine.threads == 0) return "";
  std::string text = message(machine.threads, machine.threads == 1 ? " thread" : " threads", " on ",
                             report.setting.at("cpu"), ", ", report.setting.at("isa"));
  if (machine.bytes_per_second > 0)
    text += message(", memory at ", size_text(machine.bytes_per_second), "/s");
  return paragraph("Setting: ",
                   message(text, ", other load ", share_text(machine.other_load, 1), " of a CPU"));
}

}  // namespace

std::string summarise(const Report& report) {
  std::string command;
  for (const std::string& word : report.command) command += " " + word;
  const std::string ending = report.outcome == "finished"  ? ""
                             : report.outcome == "running" ? ", as last saved while it ran"
                                                           : ", ended by " + report.outcome;
  return paragraph("", message("Profile", command.empty() ? "" : " of", command, ": ",
                               time_text(report.seconds), ending)) +
         findings_text(report) + functions_text(report) + layers_text(report) + ranks_text(report) +
         "\n" + phases_text(report) + products_text(report) + memory_text(report.memory) +
         gpu_text(report) + setting_text(report);
}

}  // namespace steppe::runtime::profiler
