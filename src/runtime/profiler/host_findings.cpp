// Findings about the time in which no program runs. The least shares are judgements: each lies
// above what the healthy scripts of tests/profiler/check_findings.py lose in that way.
#include "runtime/profiler/diagnosis.h"
#include "runtime/profiler/subject.h"

namespace steppe::runtime::profiler {
namespace {

using graph::message;

std::string place_of(const Line& line) {
  return line.callee.empty() ? line.site : message(line.site, " (", line.callee, ")");
}

void waiting(Diagnosis& d, Phase phase, const char* kind, const char* verb, const char* remedy) {
  const Activity* worst =
      costliest(d.report.activities, [&](const Activity& a) { return a.phase == phase; });
  if (worst == nullptr) return;
  const double seconds = d.report.phases[phase];
  const Line* line = costliest(d.report.lines, [&](const Line& l) { return l.phase == phase; });
  const bool has_line =
      line != nullptr && line->kind != LineKind::Calling && line->seconds > 0.3 * worst->seconds;
  // No input is cheaper than rows from arrays, unless those are on a disk, so its share is higher.
  const bool is_gathering = worst->name == kGathering;
  d.add(is_gathering ? 0.5 : 0.2,
        {kind, seconds,
         message(d.share(seconds), " is spent ", verb,
                 worst->seconds < 0.7 * seconds ? "several, above all " : "", worst->name, ": ",
                 time_text(worst->seconds /
                           static_cast<double>(std::max<std::int64_t>(worst->count, 1))),
                 " a call", has_line ? ", mostly at " + place_of(*line) : "", "."),
         is_gathering ? "Keep the arrays in memory, in C order and in the model's dtype, with only "
                        "the columns that it uses."
                      : remedy});
}

void validation(Diagnosis& d) {
  const double seconds = d.report.phases[Phase::Validation];
  const Activity* passes = costliest(
      d.report.activities, [](const Activity& a) { return a.phase == Phase::Validation; });
  if (passes == nullptr || seconds < 0.3 * d.steady_seconds) return;
  const std::int64_t count = std::max<std::int64_t>(passes->count, 1);
  const Function* step = costliest(d.report.functions, [](const Function& f) {
    return f.phase == Phase::Validation && f.rows > 0;
  });
  // A tenth of the rest is what validation usually takes.
  d.add(0.15,
        {"validation", seconds - 0.1 * std::max(0.0, d.steady_seconds - seconds),
         message(d.share(seconds), " goes to validation: ", count_text(count),
                 count == 1 ? " pass" : " passes",
                 step == nullptr ? ""
                                 : message(" over ", count_text(step->rows / count), " rows, in ",
                                           count_text(step->runs / count), " batches each"),
                 "."),
         "Validate on fewer rows (validation_steps), less often (validation_freq), or in larger "
         "batches (validation_batch_size)."});
}

// The sampled lines of the caller's own code that recur between programs.
bool is_between_steps(const Line& line) { return line.phase == Phase::Host && line.is_in_loop(); }

bool has_untraced_step(const Report& report) {
  return std::ranges::any_of(report.functions, [](const Function& f) {
    return !f.is_traced && f.is_steady && f.runs >= kRunsOfALoop;
  });
}

struct Lines {
  // Null if there are none.
  const Line* costliest;
  double seconds;
};

// The kind that the lines of a kind count as. In a run with no untraced step, recording counts as
// the caller's own code. An untraced step also calls replays of its layers and its optimizer, which
// a trace would save too. So calls count as recording where most compute is untraced, unless there
// is little recording beside them.
LineKind counted_kind(const Report& report, LineKind kind) {
  if (!has_untraced_step(report)) return kind == LineKind::Recording ? LineKind::Own : kind;
  const auto seconds_of = [&](LineKind wanted) {
    return seconds_where(report.lines, [&](const Line& line) {
      return is_between_steps(line) && line.kind == wanted;
    });
  };
  const double untraced = seconds_where(
      report.functions, [](const Function& f) { return f.is_steady && !f.is_traced; });
  const double traced =
      seconds_where(report.functions, [](const Function& f) { return f.is_steady && f.is_traced; });
  return kind == LineKind::Calling && untraced > traced &&
                 4 * seconds_of(LineKind::Recording) > seconds_of(kind)
             ? LineKind::Recording
             : kind;
}

Lines lines_between_steps(const Report& report, LineKind kind) {
  std::map<LineKind, LineKind> counted;
  for (const Line& line : report.lines) {
    if (!counted.contains(line.kind)) counted[line.kind] = counted_kind(report, line.kind);
  }
  const auto is_chosen = [&](const Line& line) {
    return is_between_steps(line) && counted.at(line.kind) == kind;
  };
  return {costliest(report.lines, is_chosen), seconds_where(report.lines, is_chosen)};
}

// A function that is traced too often gives up, and runs untraced from then on.
const Function* function_that_gave_up(const Report& report) {
  return costliest(report.functions,
                   [](const Function& f) { return f.retraced.count > 1 && f.untraced.count > 0; });
}

void untraced(Diagnosis& d) {
  const auto [line, seconds] = lines_between_steps(d.report, LineKind::Recording);
  if (line == nullptr || function_that_gave_up(d.report) != nullptr) return;
  const Function* noted =
      costliest(d.report.functions, [](const Function& f) { return f.untraced.count > 0; });
  const std::string cost = message(d.share(seconds), " goes to recording its ops again and again");
  d.add(
      0.15,
      {"untraced", seconds,
       noted != nullptr
           ? message(noted->name, " runs untraced because ", noted->untraced.cause, ": ", cost, ".")
           : message("The step is untraced: ", cost, ", mostly at ", line->site, "."),
       noted != nullptr
           ? noted->untraced.remedy
           : "Put the step in a function, and decorate it with @steppe.function or @tf.function."});
}

void input_of_own_loop(Diagnosis& d) {
  const auto [line, seconds] = lines_between_steps(d.report, LineKind::Generating);
  if (line == nullptr) return;
  d.add(0.2, {"input", seconds,
              message(d.share(seconds), " is spent waiting for ", line->callee, ", most at ",
                      line->site, "."),
              "Prepare the batches ahead: before the loop, or in another thread or process."});
}

void own_code(Diagnosis& d) {
  const auto [line, seconds] = lines_between_steps(d.report, LineKind::Own);
  if (line == nullptr) return;
  d.add(0.25,
        {"python", seconds - d.paging_seconds,
         message(d.share(seconds), " goes to ", d.report.language, " code between the steps, ",
                 share_text(line->seconds, seconds), " of that at ", place_of(*line), "."),
         "Move that work out of the loop or into the traced step, or do it less often."});
}

void small_calls(Diagnosis& d) {
  const auto [line, seconds] = lines_between_steps(d.report, LineKind::Calling);
  if (line == nullptr) return;
  d.add(0.5, {"small_calls", seconds,
              message(d.share(seconds), " goes to the fixed cost of many small calls, at ",
                      place_of(*line), "."),
              "Do more in each call: pass many rows at once, or run longer epochs."});
}

// Where no lines are sampled, as in C++, only the total is known.
void unsampled_host(Diagnosis& d) {
  if (!d.report.lines.empty() || d.report.functions[0].runs < 10) return;
  const double seconds = d.report.phases[Phase::Host];
  d.add(0.5, {"host", seconds, message(d.share(seconds), " is spent outside the engine."),
              has_untraced_step(d.report)
                  ? "Wrap the step in `function`, so that its ops are recorded once."
                  : "Mark the loop's own parts with spans, to see which one it is."});
}

void tracing(Diagnosis& d, const Function& function) {
  const bool is_explained = function.retraced.count > 1;
  // The recording and compiling of untraced ops are charged to the function that gave up.
  const Function* const gave_up = function_that_gave_up(d.report);
  if (gave_up != nullptr && !function.is_traced && gave_up != &function) return;
  double lost = function.repeated_setup_seconds;
  if (gave_up == &function) lost += lines_between_steps(d.report, LineKind::Recording).seconds;
  for (const Function& other : d.report.functions) {
    if (gave_up == &function && !other.is_traced && &other != &function)
      lost += other.repeated_setup_seconds;
  }
  if (function.traces > 1) {
    d.add(0.15,
          {"retracing", lost,
           message(function.name, " was traced ", count_text(function.traces), " times because ",
                   is_explained ? function.retraced.cause : "it is made anew each time", "."),
           is_explained ? function.retraced.remedy : "Make it once, outside the loop."});
  } else {
    d.add(0.15, {"recompiling", lost,
                 message(function.name, " was compiled ", count_text(function.compilations),
                         " times because ",
                         function.is_traced ? "a setting keeps changing."
                                            : "its shapes or its ops keep changing."),
                 function.is_traced
                     ? "Choose threads, the instruction set and the memory limit once."
                     : "Pad the inputs to a few shapes, and give each step the same ops."});
  }
}

void long_trace(Diagnosis& d, const Function& function) {
  constexpr double kLongSetup = 5;
  if (function.is_traced && function.is_steady &&
      function.setup_seconds > std::max(kLongSetup, 0.3 * d.report.seconds)) {
    d.add(0, {"long_trace", function.setup_seconds,
              message("Tracing and compiling ", function.name, " take ",
                      share_text(function.setup_seconds, d.report.seconds), " of the run."),
              "A Python loop in it is recorded step by step: if it has a long one, use scan."});
  }
}

// Importing and building a model are no fault of the script.
void startup(Diagnosis& d) {
  constexpr double kLongStartup = 10;
  const auto prepares = [](const Line& line) {
    return line.phase == Phase::Startup && line.kind != LineKind::Recording &&
           !line.makes_variables && !line.callee.starts_with("import ");
  };
  const double seconds = seconds_where(d.report.lines, prepares);
  if (seconds < std::max(kLongStartup, 0.5 * d.report.seconds)) return;
  d.add(0, {"startup", seconds,
            message(share_text(seconds, d.report.seconds),
                    " of the run passes before the first step, most at ",
                    place_of(*costliest(d.report.lines, prepares)), "."),
            "Prepare the data once, and store it in a form that loads quickly."});
}

}  // namespace

void find_time_outside_programs(Diagnosis& d) {
  waiting(d, Phase::Input, "input", "waiting for ",
          "Prepare the batches ahead: pass arrays, or a PyDataset with several workers.");
  waiting(d, Phase::Callbacks, "callback", "in ",
          "Do that work less often, such as once an epoch, or outside the training loop.");
  validation(d);
  untraced(d);
  input_of_own_loop(d);
  own_code(d);
  small_calls(d);
  unsampled_host(d);
  for (const Function& function : d.report.functions) tracing(d, function);
}

void find_long_setup(Diagnosis& d) {
  for (const Function& function : d.report.functions) long_trace(d, function);
  startup(d);
}

}  // namespace steppe::runtime::profiler
