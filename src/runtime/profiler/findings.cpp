// Turns a profile's accounts into findings. Each rule looks at one way in which time is lost.
#include <algorithm>

#include "graph/message.h"
#include "graph/node.h"
#include "runtime/profiler/report.h"
#include "runtime/profiler/samples.h"
#include "runtime/profiler/subject.h"
#include "runtime/profiler/wording.h"

namespace steppe::runtime::profiler {
namespace {

using graph::message;

// Less than this is not worth a change to any script.
constexpr double kLeastSeconds = 0.1;
// A line that is seen between this many different pairs of programs is part of a loop.
constexpr std::int64_t kVisitsOfALoop = 3;

template <class Items, class Test>
double seconds_where(const Items& items, const Test& test) {
  double seconds = 0;
  for (const auto& item : items) seconds += test(item) ? item.seconds : 0;
  return seconds;
}

// Lists have the costliest first.
template <class Items, class Test>
const typename Items::value_type* costliest(const Items& items, const Test& test) {
  const auto found = std::find_if(items.begin(), items.end(), test);
  return found == items.end() ? nullptr : &*found;
}

std::string place_of(const Line& line) {
  return line.callee.empty() ? line.site : message(line.site, " (", line.callee, ")");
}

class Diagnosis {
 public:
  explicit Diagnosis(const Report& report)
      : report_(report), working_(report.seconds - report.phases[Phase::Startup]) {
    // What any run pays once should not hide what each step pays.
    for (const Function& function : report.functions) {
      if (function.is_traced) working_ -= function.setup_seconds;
    }
    working_ = std::max(working_, 0.0);
  }

  std::vector<Finding> run() {
    if (report_.machine.threads == 0 || report_.functions.empty()) return {};
    waiting(Phase::Input, "input", "waiting for ",
            "Prepare the batches ahead: pass arrays, or a PyDataset with several workers.");
    waiting(Phase::Callbacks, "callback", "in ",
            "Do that work less often, such as once an epoch, or outside the training loop.");
    validation();
    kept_memory();
    host_code();
    for (const Function& function : report_.functions) tracing(function);
    startup();
    threads();
    instruction_set();
    precision();
    debugging();
    plain_kernels();
    small_batches();
    sort_costliest_first(findings_);
    return findings_;
  }

 private:
  // Reports a loss of at least `least_share` of the working time.
  void add(double least_share, Finding finding) {
    if (finding.seconds >= std::max(kLeastSeconds, least_share * working_))
      findings_.push_back(std::move(finding));
  }

  std::string share(double seconds) const {
    return share_text(seconds, std::max(seconds, working_)) + " of the time after start-up";
  }

  std::string setting(const std::string& name) const {
    const auto found = report_.setting.find(name);
    return found == report_.setting.end() ? "" : found->second;
  }

  double computing() const {
    return seconds_where(report_.functions, [](const Function&) { return true; });
  }

  void waiting(Phase phase, const char* kind, const char* verb, const char* remedy) {
    const Activity* worst =
        costliest(report_.activities, [&](const Activity& a) { return a.phase == phase; });
    if (worst == nullptr) return;
    const double seconds = report_.phases[phase];
    const Line* line = costliest(report_.lines, [&](const Line& l) { return l.phase == phase; });
    const bool has_line =
        line != nullptr && line->kind == LineKind::Own && line->seconds > 0.3 * worst->seconds;
    // Taking rows from arrays is the least that any input can cost, unless they are on a disk.
    const bool is_gathering = worst->name == kGathering;
    add(is_gathering ? 0.5 : 0.2,
        {kind, seconds,
         message(share(seconds), " is spent ", verb,
                 worst->seconds < 0.7 * seconds ? "several, above all " : "", worst->name, ": ",
                 time_text(worst->seconds /
                           static_cast<double>(std::max<std::int64_t>(worst->count, 1))),
                 " a call", has_line ? ", mostly at " + place_of(*line) : "", "."),
         is_gathering ? "Keep the arrays in memory, in C order and in the model's dtype, with only "
                        "the columns that it uses."
                      : remedy});
  }

  void validation() {
    const double seconds = report_.phases[Phase::Validation];
    const Activity* passes = costliest(
        report_.activities, [](const Activity& a) { return a.phase == Phase::Validation; });
    if (passes == nullptr || seconds < 0.3 * working_) return;
    const std::int64_t count = std::max<std::int64_t>(passes->count, 1);
    const Function* step = costliest(report_.functions, [](const Function& f) {
      return f.phase == Phase::Validation && f.rows > 0;
    });
    // A tenth of the rest is what validation usually takes.
    add(0.15,
        {"validation", seconds - 0.1 * std::max(0.0, working_ - seconds),
         message(share(seconds), " goes to validation: ", count_text(count),
                 count == 1 ? " pass" : " passes",
                 step == nullptr ? ""
                                 : message(" over ", count_text(step->rows / count), " rows, in ",
                                           count_text(step->runs / count), " batches each"),
                 "."),
         "Validate on fewer rows (validation_steps), less often (validation_freq), or in larger "
         "batches (validation_batch_size)."});
  }

  // Steady growth over the last three quarters of a function's runs, extended to all of them.
  static double growth(const Function& function, std::int64_t StepSample::*bytes) {
    const std::vector<StepSample>& samples = function.samples;
    if (samples.size() < 16) return 0;
    const auto at = [&](std::size_t quarter) {
      return static_cast<double>(samples[(samples.size() - 1) * quarter / 4].*bytes);
    };
    const double grown = at(4) - at(1);
    for (std::size_t quarter = 1; quarter < 4; ++quarter) {
      if (at(quarter + 1) - at(quarter) < grown / 8) return 0;
    }
    return grown * 4 / 3;
  }

  // It is reported however little time it has cost, as it ends with the memory running out.
  void kept_memory() {
    constexpr double kLeastKept = 8e6, kLeastGrowth = 24e6;
    const auto report = [&](double bytes, std::string cause) {
      const double rate = report_.machine.fresh_bytes_per_second;
      paging_ = std::max(bytes / (rate > 0 ? rate : 1e9),
                         std::min(report_.machine.system_seconds, working_));
      findings_.push_back({"kept_outputs", paging_, std::move(cause),
                           "Keep only what you need of each step, such as float(loss) or a running "
                           "sum, or write the rest to disk."});
    };
    const Holding& kept = report_.memory.most_kept;
    const auto bytes = static_cast<double>(kept.bytes + kept.count * sizeof(graph::Node));
    const bool is_meant = costliest(report_.functions, [&](const Function& f) {
                            return f.collects && kept.name.ends_with(f.name);
                          }) != nullptr;
    if (bytes >= kLeastKept && !is_meant) {
      return report(bytes, message("The loop keeps every step's outputs: ", count_text(kept.count),
                                   " results of ", kept.name, ", each ", kept.spec, ", hold ",
                                   size_text(bytes), " of memory."));
    }
    for (const Function& function : report_.functions) {
      // Traces and programs take memory too, and have a finding of their own.
      if (function.collects || function.is_repeated ||
          function.compilations > function.runs / 20 + 3)
        continue;
      const double in_engine = growth(function, &StepSample::engine_bytes);
      const double grown = std::max(in_engine, growth(function, &StepSample::resident_bytes));
      if (in_engine < kLeastKept && grown < kLeastGrowth) continue;
      return report(
          grown,
          message("The loop keeps something from every step: memory grows by ",
                  size_text(grown / static_cast<double>(function.runs)), " with each run of ",
                  function.name, ", ", size_text(grown), " in all, in ",
                  in_engine > grown / 2 ? "tensors" : "arrays or objects outside the engine", "."));
    }
  }

  void host_code() {
    const Function* lazy = costliest(
        report_.functions, [](const Function& f) { return !f.is_traced && f.runs >= 10; });
    const auto is_recording = [&](const Line& line) {
      return lazy != nullptr && line.kind == LineKind::Recording && line.phase == Phase::Host;
    };
    if (const Line* line = costliest(report_.lines, is_recording))
      untraced(*line, seconds_where(report_.lines, is_recording));

    const auto is_in_loop = [&](const Line& line) {
      return line.phase == Phase::Host && line.visits >= kVisitsOfALoop && !is_recording(line);
    };
    const auto is_own = [&](const Line& line) {
      return is_in_loop(line) && line.kind != LineKind::Calling;
    };
    if (const Line* line = costliest(report_.lines, is_own)) {
      const double seconds = seconds_where(report_.lines, is_own);
      add(0.25, {"python", seconds - paging_,
                 message(share(seconds), " goes to ", report_.language, " code between the steps, ",
                         share_text(line->seconds, seconds), " of that at ", place_of(*line), "."),
                 "Move that work out of the loop or into the traced step, or do it less often."});
    }
    const auto is_calling = [&](const Line& line) {
      return is_in_loop(line) && line.kind == LineKind::Calling;
    };
    if (const Line* line = costliest(report_.lines, is_calling)) {
      const double seconds = seconds_where(report_.lines, is_calling);
      add(0.5, {"small_calls", seconds,
                message(share(seconds), " goes to the fixed cost of many small calls, at ",
                        place_of(*line), "."),
                "Do more in each call: pass many rows at once, or run longer epochs."});
    }
    if (report_.lines.empty() && report_.functions[0].runs >= 10) {
      const double seconds = report_.phases[Phase::Host];
      add(0.5, {"host", seconds, message(share(seconds), " is spent outside the engine."),
                lazy != nullptr
                    ? "Wrap the step in steppe::function, so that its ops are recorded once."
                    : "Mark the loop's own parts with ProfileSpan, to see which one it is."});
    }
  }

  void untraced(const Line& line, double seconds) {
    const Function* noted =
        costliest(report_.functions, [](const Function& f) { return f.untraced.count > 0; });
    const std::string cost = message(share(seconds), " goes to recording its ops again and again");
    add(0.15,
        {"untraced", seconds,
         noted != nullptr ? message(noted->name, " runs untraced because ", noted->untraced.cause,
                                    ": ", cost, ".")
                          : message("The step is untraced: ", cost, ", mostly at ", line.site, "."),
         noted != nullptr ? noted->untraced.remedy
                          : "Put the step in a function, and decorate it with @steppe.function."});
  }

  void tracing(const Function& function) {
    constexpr double kLongSetup = 5;
    const bool is_explained = function.retraced.count > 1;
    if (function.traces > 1) {
      add(0.15,
          {"retracing", function.repeated_setup_seconds,
           message(function.name, " was traced ", count_text(function.traces), " times because ",
                   is_explained ? function.retraced.cause : "it is made anew each time", "."),
           is_explained ? function.retraced.remedy : "Make it once, outside the loop."});
    } else {
      add(0.15, {"recompiling", function.repeated_setup_seconds,
                 message(function.name, " was compiled ", count_text(function.compilations),
                         " times because ",
                         function.is_traced ? "a setting keeps changing."
                                            : "its shapes or its ops keep changing."),
                 function.is_traced
                     ? "Choose threads, the instruction set and the memory limit once."
                     : "Pad the inputs to a few shapes, and give each step the same ops."});
    }
    if (function.setup_seconds > std::max(kLongSetup, 0.3 * report_.seconds)) {
      add(0, {"long_trace", function.setup_seconds,
              message("Tracing and compiling ", function.name, " take ",
                      share_text(function.setup_seconds, report_.seconds), " of the run."),
              "A loop over many steps is recorded step by step: write it with scan."});
    }
  }

  void startup() {
    constexpr double kLongStartup = 10;
    const double seconds = report_.phases[Phase::Startup];
    if (seconds < std::max(kLongStartup, 0.5 * report_.seconds)) return;
    const Line* line =
        costliest(report_.lines, [](const Line& l) { return l.phase == Phase::Startup; });
    add(0,
        {"startup", seconds,
         message(share_text(seconds, report_.seconds), " of the run passes before the first step",
                 line == nullptr ? "" : ", most at " + place_of(*line), "."),
         "Prepare the data once, and store it in a form that loads quickly."});
  }

  void threads() {
    // A shorter program gains little from more threads.
    constexpr double kLongRun = 1e-4;
    const Machine& machine = report_.machine;
    if (machine.threads < machine.usable_cpus) {
      const double shareable = seconds_where(report_.functions, [](const Function& f) {
        return f.is_repeated || f.seconds > kLongRun * static_cast<double>(f.runs);
      });
      add(0.15,
          {"threads", shareable * (1 - static_cast<double>(machine.threads) / machine.usable_cpus),
           message("Only ", machine.threads, machine.threads == 1 ? " thread runs" : " threads run",
                   ", though the process may use ", machine.usable_cpus, " CPUs."),
           "Unset STEPPE_THREADS, or leave out the call to set_threads."});
    }
    // The wait is that of the whole run, so its share of the working time is taken.
    const double waited = machine.waited_seconds * working_ / report_.seconds;
    if (machine.threads > machine.usable_cpus) {
      add(0.15, {"threads", waited,
                 message(machine.threads, " threads wait for each other on ", machine.usable_cpus,
                         machine.usable_cpus == 1 ? " CPU." : " CPUs."),
                 "Unset STEPPE_THREADS, or leave out the call to set_threads."});
    } else {
      add(0.25,
          {"load", waited,
           message("The run waited for a CPU during ", share_text(waited, working_),
                   " of its time, while other processes used ", share_text(machine.other_load, 1),
                   " of one."),
           "Stop the other work, raise the CPU quota, or give each process CPUs of its own."});
    }
  }

  void instruction_set() {
    const double gain = report_.machine.best_isa_gain;
    if (gain < 1.2) return;
    // Kernels other than products wait on memory for about half of their time.
    const double products =
        seconds_where(report_.kernels, [](const Kernel& k) { return k.flops > 0; });
    add(0.1,
        {"instruction_set", (products + computing()) / 2 * (1 - 1 / gain),
         message("The instruction set is ", setting("isa"), ", but this CPU has ",
                 setting("best_isa"), ", which multiplies ", share_text(gain - 1, 1), " faster."),
         "Unset STEPPE_ISA, or leave out the call to set_isa."});
  }

  // Products in a wider float than the program asked for.
  void precision() {
    const std::string wanted = setting("compute_dtype");
    const bool has_native = wanted == "bfloat16" && setting("isa") == "avx512bf16";
    const auto is_wider = [&](const Kernel& kernel) {
      const Function* own = costliest(report_.functions,
                                      [&](const Function& f) { return f.name == kernel.function; });
      return own != nullptr && !own->is_repeated &&
             (kernel.precision == "float64" ? !wanted.empty() && wanted != "float64"
                                            : kernel.precision == "float32" && has_native);
    };
    const Kernel* worst = costliest(report_.kernels, is_wider);
    if (worst == nullptr) return;
    add(0.15,
        {"precision", seconds_where(report_.kernels, is_wider) / 2,
         message("Products run in ", worst->precision, " although the dtype policy computes in ",
                 wanted, ", above all in ", worst->layer, "."),
         "Set the policy before the model is built, and give no layer or input a wider dtype."});
  }

  void debugging() {
    if (setting("reference_mode") == "on") {
      add(0, {"reference_mode", computing(), "Programs run on the reference interpreter.",
              "Turn set_reference_mode off."});
    }
  }

  void plain_kernels() {
    const Kernel* worst = costliest(report_.kernels, [](const Kernel& k) { return k.is_plain; });
    if (worst == nullptr) return;
    const double seconds = seconds_where(
        report_.kernels, [&](const Kernel& k) { return k.is_plain && k.name == worst->name; });
    add(0.3, {"plain_kernel", seconds,
              message(share(seconds), " goes to `", worst->name,
                      "`, which has no vector kernel for these operands, above all in ",
                      worst->layer, "."),
              "Compute it once outside the step if you can, or use float32 ops that have one."});
  }

  void small_batches() {
    constexpr std::int64_t kFewRows = 8, kManyRuns = 200;
    const Function& step = report_.functions[0];
    const auto peak = report_.machine.peak_flops.find("float32");
    if (step.rows == 0 || step.rows > kFewRows * step.runs || step.runs < kManyRuns ||
        peak == report_.machine.peak_flops.end())
      return;
    double flops = 0;
    for (const Kernel& kernel : report_.kernels)
      flops += kernel.function == step.name ? kernel.flops : 0;
    if (flops == 0 || flops > 0.1 * peak->second * step.seconds) return;
    const std::int64_t rows = (step.rows + step.runs / 2) / step.runs;
    add(0.3, {"small_batches", step.seconds * (1 - static_cast<double>(rows) / (4 * kFewRows)),
              message(step.name, " runs on batches of ", rows, ", at ",
                      share_text(flops, peak->second * step.seconds),
                      " of the machine's peak: each weight is read for only that many rows."),
              "Use batches of 32 rows or more."});
  }

  const Report& report_;
  double working_;
  // The time that getting fresh memory has cost, which shows in other accounts too.
  double paging_ = 0;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> diagnose(const Report& report) { return Diagnosis(report).run(); }

}  // namespace steppe::runtime::profiler
