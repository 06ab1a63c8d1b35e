// Findings about kernels that take a large share of the steady state, far above their floors.
#include "runtime/profiler/diagnosis.h"
#include "runtime/profiler/needs.h"
#include "runtime/profiler/samples.h"

namespace steppe::runtime::profiler {
namespace {

using graph::message;

// A finding is a group of parts that each take this many times their floors, and that together lose
// this share of the steady state. On Zen 5, such parts lost at most 28% of the compute time in 55
// healthy scripts, among them those in tests/profiler/scripts, and in most under 10%.
constexpr double kTimesTheFloor = 3, kLeastShareLost = 1.0 / 3;

// One kind of kernel in one layer, over both passes and all functions.
struct Part {
  // The costliest of the kernels that were added.
  const Kernel* kernel = nullptr;
  double seconds = 0, floor = 0, calls = 0;

  // Parts are added from the costliest on.
  void add(const Part& other) {
    if (kernel == nullptr) kernel = other.kernel;
    seconds += other.seconds;
    floor += other.floor;
    calls += other.calls;
  }
  double excess() const { return seconds - floor; }
};
using Parts = std::vector<Part>;

Parts steady_parts(const Report& report) {
  std::map<std::pair<std::string_view, std::string_view>, Part> all;
  for (const Kernel& kernel : report.kernels) {
    if (kernel.is_steady && kernel.floor > 0)
      all[{kernel.layer, kernel.name}].add({&kernel, kernel.seconds, kernel.floor, kernel.calls});
  }
  Parts parts;
  for (const auto& [key, part] : all) parts.push_back(part);
  sort_costliest_first(parts);
  return parts;
}

std::string_view name_of_kernel(const Kernel& kernel) { return kernel.name; }

// The same for all the layers that Keras named after one class, such as "a/mixer" and "b/mixer_1",
// and for all the lines of one file.
std::string_view family_of_layer(const Kernel& kernel) {
  std::string_view name = kernel.layer;
  if (!is_source_line(name)) name.remove_prefix(name.rfind('/') + 1);
  return name.substr(0, name.find_last_not_of("0123456789_") + 1);
}

// The parts that lose most together: one kind of kernel in all layers, or all kernels of one family
// of layers.
Parts worst_group(const Parts& parts) {
  Parts worst;
  double most = 0;
  for (const auto key_of_group : {name_of_kernel, family_of_layer}) {
    std::map<std::string_view, Parts> groups;
    for (const Part& part : parts) groups[key_of_group(*part.kernel)].push_back(part);
    for (const auto& [key, group] : groups) {
      double excess = 0;
      for (const Part& part : group) excess += part.excess();
      if (excess <= most) continue;
      most = excess;
      worst = group;
    }
  }
  return worst;
}

std::string op_text(const Kernel& kernel) {
  if (kernel.name == "product") return "matrix products";
  if (kernel.is_whole_loop) return message("a `", kernel.name, "` loop of small steps");
  if (kernel.name == "scatter" && kernel.is_backward) return "`scatter`, the gradient of `gather`,";
  if (kernel.name == "top_k") return "sorting (`top_k` or `argsort`)";
  if (kernel.name == "shuffle" || kernel.name == "copies") return "copies";
  if (kernel.name != "map") return message("`", kernel.name, "`");
  return kernel.op.empty() ? "element-wise ops or copies"
                           : message("element-wise ops (above all `", kernel.op, "`) or copies");
}

std::string place_text(const Kernel& kernel) {
  if (kernel.layer.empty()) return message(" in ", kernel.function);
  if (is_source_line(kernel.layer)) return message(" at ", kernel.layer);
  return message(" in ", kernel.layer, kernel.site.empty() ? "" : ", at ", kernel.site);
}

// Names up to two more parts, if each has a tenth of the group's time.
std::string further_parts_text(const Parts& group, const Part& total) {
  std::string text;
  for (std::size_t i = 1; i < std::min<std::size_t>(group.size(), 3); ++i) {
    if (group[i].seconds < 0.1 * total.seconds) break;
    const Kernel& next = *group[i].kernel;
    const bool is_same_place = next.layer == total.kernel->layer && next.site == total.kernel->site;
    text += message(i == 1 ? ", with " : ", and ", op_text(next),
                    is_same_place ? " there" : place_text(next));
  }
  return text;
}

const char* remedy_for(const Part& worst) {
  // A few times the cost of starting a kernel.
  constexpr double kShortCall = 0.5e-6;
  const Kernel& kernel = *worst.kernel;
  if (kernel.is_whole_loop || (kernel.is_in_loop && worst.seconds < kShortCall * worst.calls))
    return "Each step of the loop has too little to do. Put ops on whole arrays in its place, or "
           "give each step more rows.";
  if (kernel.is_plain)
    return "It has no vector kernel for these operands. Give it fewer values, or use an op or a "
           "dtype that has one.";
  if (kernel.flops > 0)
    return "Small or thin products leave the vector units idle: use fewer and larger ones. If they "
           "are large already, the plan is at fault: raise the memory limit if it is low, and "
           "otherwise please report it with this profile.";
  return "Use a cheaper formula or smaller intermediate arrays, or compute it once outside the "
         "step "
         "if its operands do not change. If it is a library's layer, please report it with this "
         "profile.";
}

Finding finding_for(const Diagnosis& d, const Parts& group, const Part& total) {
  return {"above_floor", total.excess(),
          message(d.share(total.seconds), " goes to ", op_text(*total.kernel),
                  place_text(*total.kernel), further_parts_text(group, total), ": ",
                  time_text(total.seconds), ", where the floor is ", time_text(total.floor), "."),
          remedy_for(group[0])};
}

}  // namespace

void find_work_above_floor(Diagnosis& d) {
  Parts parts = steady_parts(d.report);
  std::erase_if(parts, [](const Part& part) { return part.seconds < kTimesTheFloor * part.floor; });
  while (true) {
    const Parts group = worst_group(parts);
    Part total;
    for (const Part& part : group) total.add(part);
    if (group.empty() || !d.add(kLeastShareLost, finding_for(d, group, total))) return;
    d.above_floor_seconds += total.excess();
    std::erase_if(parts, [&](const Part& part) {
      return std::ranges::count(group, part.kernel, &Part::kernel) > 0;
    });
  }
}

}  // namespace steppe::runtime::profiler
