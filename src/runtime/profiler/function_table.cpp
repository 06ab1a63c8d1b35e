#include "runtime/profiler/function_table.h"

#include "graph/labels.h"
#include "graph/message.h"
#include "graph/where_recorded.h"
#include "runtime/profiler/needs.h"

namespace steppe::runtime::profiler {
namespace {

constexpr std::size_t kMostFunctions = 200;
constexpr std::size_t kMostPrograms = 64;
constexpr std::size_t kMostKernels = 20'000;
constexpr std::size_t kMostExplanations = 20;
// A healthy step is traced once to make its variables, once for whole batches, and once for the
// short last batch.
constexpr std::int64_t kUsualTraces = 3;

template <class Explanations>
Explanation most_frequent(const Explanations& explanations) {
  Explanation best;
  for (const auto& [cause, explanation] : explanations) {
    if (explanation.count > best.count) best = explanation;
  }
  return best;
}

std::string list_of(std::span<const TensorSpec> specs) {
  std::string text;
  for (const TensorSpec& spec : specs) text += graph::message(text.empty() ? "" : ", ", spec);
  return text;
}

bool is_named(const StepInfo* step, std::string_view kernel) {
  return step != nullptr && step->kernel != nullptr && *step->kernel == kernel;
}

bool is_loop(const StepInfo* step) { return is_named(step, "scan") || is_named(step, "while"); }

bool serves_a_product(const StepInfo& step) {
  return step.work.product_flops > 0 || is_named(&step, "pack") || is_named(&step, "collect");
}

// The name of the op whose source line is the kernel's.
std::string_view op_to_locate(const Kernel& kernel) {
  if (!kernel.op.empty()) return kernel.op;
  if (kernel.name == "product") return "dot";
  if (kernel.name == "while") return "while_loop";
  if (kernel.name == "scatter" && kernel.is_backward) return "gather";
  return kernel.name;
}

// Lists the part of the compute phase that no program took as kernels, so that the kernels add up
// to the phase: a sampler's own work, and the batch loop's few microseconds around each step.
void add_time_between_programs(Report& report) {
  double sampler = 0;
  for (const Activity& activity : report.activities) {
    if (activity.phase == Phase::Compute && activity.name == kSampler) sampler += activity.seconds;
  }
  for (const Function& function : report.functions)
    sampler -= function.is_repeated ? function.seconds : 0;
  if (sampler > 0)
    report.kernels.push_back(
        {.function = kSampler, .layer = kSampler, .name = kSampler, .seconds = sampler});
  double loop = report.phases[Phase::Compute] - std::max(sampler, 0.0);
  for (const Function& function : report.functions)
    loop -= function.phase == Phase::Compute || function.is_repeated ? function.seconds : 0;
  if (loop > 0 && std::ranges::count(report.activities, kGathering, &Activity::name) > 0)
    report.kernels.push_back({.layer = "(between steps)", .name = "loop", .seconds = loop});
}

}  // namespace

FunctionTable::Named& FunctionTable::named(std::string_view name) {
  if (const auto found = functions_.find(name); found != functions_.end()) return found->second;
  const std::string key(functions_.size() < kMostFunctions ? name : kOthers);
  return functions_.try_emplace(key, Named{{key}}).first->second;
}

FunctionTable::Program& FunctionTable::program(const Runs& runs) {
  if (const auto found = programs_.find(runs.executable.get()); found != programs_.end())
    return found->second;
  if (programs_.size() == kMostPrograms) {
    const auto oldest = std::min_element(programs_.begin(), programs_.end(), [](auto& a, auto& b) {
      return a.second.last_use < b.second.last_use;
    });
    add_kernels(oldest->second, earlier_);
    programs_.erase(oldest);
  }
  Program& added = programs_[runs.executable.get()] = {runs.executable, &named(runs.subject.name)};
  added.steps.resize(runs.executable->steps().size());
  for (const StepInfo& info : runs.executable->steps()) added.named->has_loop |= is_loop(&info);
  return added;
}

std::int64_t FunctionTable::add(const Runs& runs, Phase phase, StepSample sample) {
  Program& own = program(runs);
  own.named->last_use = own.last_use = ++clock_;
  own.runs += runs.count;
  own.seconds += runs.seconds;
  own.thread_seconds += runs.seconds * runs.concurrency;
  if (!runs.times.empty()) ++own.timed_runs;
  for (std::size_t first = 0; first < runs.times.size(); first += own.steps.size()) {
    for (std::size_t i = 0; i < own.steps.size(); ++i) {
      own.steps[i].nanoseconds += runs.times[first + i].nanoseconds;
      own.steps[i].calls += runs.times[first + i].calls;
    }
  }

  const Subject& subject = runs.subject;
  Function& function = own.named->function;
  if (function.runs == 0) {
    function.phase = phase;
    own.named->first_use = clock_;
  }
  function.is_traced |= subject.is_traced;
  function.assigns |= subject.assigns;
  function.is_repeated |= subject.is_repeated;
  function.runs += runs.count;
  function.seconds += runs.seconds;
  const bool has_rows = !subject.arguments.empty() && !subject.arguments[0].shape.empty();
  sample.rows = has_rows ? subject.arguments[0].shape[0] : 0;
  function.rows += sample.rows * runs.count;
  if (sample.seconds > 0) own.named->samples.add(sample);
  // The costliest program is chosen by work, not time, so that two profiles choose the same. The
  // margin keeps `arguments` from being formatted again on every run.
  const Work work = runs.executable->work();
  const double cost =
      static_cast<double>(own.runs) * static_cast<double>(work.product_flops + work.elements + 1);
  if (cost > 1.5 * own.named->costliest_program) {
    own.named->costliest_program = cost;
    function.arguments = list_of(subject.arguments);
  }
  return function.runs;
}

void FunctionTable::add_setup(Phase phase, std::string_view name, double seconds,
                              bool is_starting_up) {
  Function& function = named(name).function;
  const std::int64_t count = ++(phase == Phase::Tracing ? function.traces : function.compilations);
  const bool is_usual =
      is_starting_up || name == graph::InitialiserScope::kName || count <= kUsualTraces;
  (is_usual ? function.setup_seconds : function.repeated_setup_seconds) += seconds;
}

void FunctionTable::note(Note what, std::string_view name, std::string_view cause,
                         std::string_view remedy) {
  Named& own = named(name);
  if (what == Note::Collects) {
    own.function.collects = true;
    return;
  }
  Explanations& known = what == Note::Retraced ? own.retraced : own.untraced;
  auto found = known.find(cause);
  if (found == known.end()) {
    if (known.size() == kMostExplanations) return;
    found = known.emplace(cause, Explanation{std::string(cause), std::string(remedy)}).first;
  }
  ++found->second.count;
}

// A program's time is shared among its steps, and a loop's among those of its body, in proportion
// to what they took when timed. So waiting for other threads is spread over the work waited for.
std::vector<FunctionTable::StepShare> FunctionTable::shares_of(const Program& program) {
  const std::span<const StepInfo> infos = program.executable->steps();
  const double runs_per_timed =
      static_cast<double>(program.runs) / static_cast<double>(program.timed_runs);
  // Indexed by step number plus one. The program itself comes first.
  std::vector<StepShare> shares(infos.size() + 1);
  shares[0].seconds = program.seconds;
  for (std::size_t i = 0; i < infos.size(); ++i)
    shares[infos[i].parent + 1].inner_nanoseconds += program.steps[i].nanoseconds;
  // A loop comes after its body, so this order visits it first.
  for (std::size_t i = infos.size(); i-- > 0;) {
    const StepInfo& info = infos[i];
    const StepShare& outer = shares[info.parent + 1];
    StepShare& own = shares[i + 1];
    own.info = &info;
    own.label = info.label != nullptr ? info.label : outer.label;
    own.calls = static_cast<double>(program.steps[i].calls) * runs_per_timed;
    own.row_block_calls =
        outer.row_block_calls == 0 && is_named(&info, "row") ? own.calls : outer.row_block_calls;
    own.while_iterations = is_named(outer.info, "while") ? own.calls : outer.while_iterations;
    own.is_in_loop = outer.is_in_loop || is_loop(outer.info);
    if (program.steps[i].nanoseconds == 0) continue;
    own.seconds = outer.seconds * static_cast<double>(program.steps[i].nanoseconds) /
                  static_cast<double>(outer.inner_nanoseconds);
  }
  std::erase_if(shares, [](const StepShare& share) {
    return share.info == nullptr || share.seconds == 0 || share.inner_nanoseconds > 0;
  });
  return shares;
}

Kernel& FunctionTable::row(Kernels& kernels, const Named& named, const std::string* label,
                           const StepInfo& info) {
  if (kernels.size() >= kMostKernels) label = graph::intern(kOthers);
  Kernel& kernel = kernels[{&named, label, info.kernel, info.dtype}];
  if (!kernel.name.empty()) return kernel;
  const graph::LabelParts parts = graph::parts_of_label(label);
  return kernel = {named.function.name,
                   std::string(parts.place),
                   parts.is_backward,
                   info.kernel != nullptr ? *info.kernel : "program",
                   info.work.product_flops > 0 ? std::string(name_of(info.dtype)) : "",
                   info.is_plain};
}

// A layer's needs are divided among its kernels by their time: once among its products, and once
// among the others. Each side gets some of the other's needs too, since a product's kernel may also
// apply the ops after it, and another kernel may copy a product's operands in the cache.
void FunctionTable::add_kernels(const Program& program, Kernels& kernels) {
  if (program.timed_runs == 0) {
    row(kernels, *program.named, nullptr, {}).seconds += program.seconds;
    return;
  }
  struct LayerTotals {
    double product_seconds = 0, other_seconds = 0, while_iterations = 0;
  };
  std::map<std::string_view, LayerTotals> layers;
  const std::vector<StepShare> shares = shares_of(program);
  for (const StepShare& share : shares) {
    LayerTotals& layer = layers[graph::parts_of_label(share.label).place];
    (serves_a_product(*share.info) ? layer.product_seconds : layer.other_seconds) += share.seconds;
    layer.while_iterations = std::max(layer.while_iterations, share.while_iterations);
  }
  const Needs* const needs = needs_of(program.executable);
  for (const StepShare& share : shares) {
    const Work& work = share.info->work;
    Kernel& kernel = row(kernels, *program.named, share.label, *share.info);
    kernel.is_on_host = share.info->is_on_host;
    kernel.is_whole_loop = is_loop(share.info);
    kernel.is_in_loop |= share.is_in_loop;
    kernel.concurrency = program.thread_seconds / program.seconds;
    kernel.calls += share.calls;
    kernel.barriers += share.row_block_calls > 0 ? share.row_block_calls : share.calls;
    kernel.seconds += share.seconds;
    kernel.flops += share.calls * static_cast<double>(work.product_flops);
    kernel.elements += share.calls * static_cast<double>(work.elements);
    kernel.bytes += share.calls * static_cast<double>(work.bytes);
    kernel.memory_bytes += share.calls * static_cast<double>(work.memory_bytes);

    const std::string_view place = graph::parts_of_label(share.label).place;
    // Copies that the compiler adds belong to no layer, and are taken to be needed.
    if (needs == nullptr || place.empty() || !needs->contains(place)) {
      kernel.need.add({static_cast<double>(work.bytes), 0, static_cast<double>(work.elements)},
                      share.calls);
      continue;
    }
    const LayerNeeds& own = needs->at(place);
    const LayerTotals& layer = layers.at(place);
    const auto add = [&](const RepeatedNeed& need, double part) {
      kernel.need.add(need.per_run, part * static_cast<double>(program.runs));
      kernel.need.add(need.per_iteration, part * layer.while_iterations);
    };
    const bool is_product = serves_a_product(*share.info);
    const double part = share.seconds / (is_product ? layer.product_seconds : layer.other_seconds);
    add(own.of_other_ops, part);
    add(own.of_matrix_products, is_product ? part : part / kCacheOverMemory);
    if (kernel.name == "map") kernel.op = own.main_op;
  }
}

// A function that ran only once or twice is set-up if a loop follows it. If it is neither traced
// nor has a loop inside, then any loop makes it set-up, as with the analysis of a run's results.
bool FunctionTable::is_steady(const Named& own) const {
  // A function with a loop inside, such as one that generates text, stays the steady state unless
  // the later loop took this share of its time.
  constexpr double kLeastShare = 0.05;
  if (own.function.name == graph::InitialiserScope::kName) return false;
  if (own.function.runs >= kRunsOfALoop) return true;
  return std::ranges::none_of(functions_, [&](const auto& entry) {
    const auto& [name, other] = entry;
    if (name == graph::InitialiserScope::kName ||
        !(other.has_loop || other.function.runs >= kRunsOfALoop))
      return false;
    const bool follows = other.first_use > own.last_use;
    return own.has_loop ? follows && other.function.seconds > kLeastShare * own.function.seconds
                        : follows || !own.function.is_traced;
  });
}

void FunctionTable::write(Report& report) const {
  std::map<const Named*, bool> steady;
  for (const auto& [name, own] : functions_) {
    Function& function = report.functions.emplace_back(own.function);
    function.is_steady = steady[&own] = is_steady(own);
    function.samples = own.samples.values();
    function.retraced = most_frequent(own.retraced);
    function.untraced = most_frequent(own.untraced);
  }
  Kernels kernels = earlier_;
  for (const auto& [executable, own] : programs_) add_kernels(own, kernels);
  for (auto& [key, kernel] : kernels) {
    kernel.is_steady = steady.at(std::get<const Named*>(key));
    kernel.site = graph::site_of_op(kernel.layer, op_to_locate(kernel));
    report.kernels.push_back(std::move(kernel));
  }
  add_time_between_programs(report);
  sort_costliest_first(report.functions);
  sort_costliest_first(report.kernels);
}

}  // namespace steppe::runtime::profiler
