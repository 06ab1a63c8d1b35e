// What each function's programs cost, step by step.
#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <unordered_map>

#include "runtime/device.h"
#include "runtime/profiler/report.h"
#include "runtime/profiler/samples.h"
#include "runtime/profiler/subject.h"

namespace steppe::runtime::profiler {

// Some runs of one program.
struct Runs {
  const std::shared_ptr<const Executable>& executable;
  const Subject& subject;
  std::int64_t count;
  double seconds;
  // The times of the steps in one of these runs. Empty if none was timed.
  StepTimes times;
  // How many threads run the program at once. `seconds` is this thread's share of the clock.
  int concurrency = 1;
};

class FunctionTable {
 public:
  bool knows(const Executable& executable) const { return programs_.contains(&executable); }
  // Returns how often the function has run. A sample of 0 seconds is left out.
  std::int64_t add(const Runs& runs, Phase phase, StepSample sample);
  // `phase` is Tracing or Compiling.
  void add_setup(Phase phase, std::string_view name, double seconds, bool is_starting_up);
  void note(Note what, std::string_view name, std::string_view cause, std::string_view remedy);

  void write(Report& report) const;

 private:
  using Explanations = std::map<std::string, Explanation, std::less<>>;
  // All that is known about the programs that ran under one name.
  struct Named {
    Function function;
    Samples<StepSample> samples;
    Explanations retraced, untraced;
    double costliest_program = 0;
    // Readings of `clock_`.
    std::int64_t first_use = 0, last_use = 0;
    // Whether one of its programs has a `scan` or a `while`.
    bool has_loop = false;
  };
  struct Program {
    std::shared_ptr<const Executable> executable;
    Named* named;
    std::int64_t runs = 0, timed_runs = 0, last_use = 0;
    double seconds = 0, thread_seconds = 0;
    // Summed over the timed runs and over all threads.
    std::vector<StepTime> steps;
  };
  // One step's part of all the runs of its program.
  struct StepShare {
    const StepInfo* info = nullptr;
    const std::string* label = nullptr;
    double seconds = 0, calls = 0;
    // What the steps of its body took in the timed runs.
    std::int64_t inner_nanoseconds = 0;
    // The calls of the outermost row blocks that it is, or lies in.
    double row_block_calls = 0;
    // The iterations of the innermost `while` that it lies in.
    double while_iterations = 0;
    bool is_in_loop = false;
  };
  // By function, label, kernel and a product's dtype.
  using Kernels =
      std::map<std::tuple<const Named*, const std::string*, const std::string*, DType>, Kernel>;

  Named& named(std::string_view name);
  Program& program(const Runs& runs);
  bool is_steady(const Named& own) const;
  // Only for the steps that ran and have no body.
  static std::vector<StepShare> shares_of(const Program& program);
  static Kernel& row(Kernels& kernels, const Named& named, const std::string* label,
                     const StepInfo& info);
  static void add_kernels(const Program& program, Kernels& kernels);

  std::map<std::string, Named, std::less<>> functions_;
  std::unordered_map<const Executable*, Program> programs_;
  // The kernels of programs that were evicted from `programs_`.
  Kernels earlier_;
  // Counts the calls of `add`.
  std::int64_t clock_ = 0;
};

}  // namespace steppe::runtime::profiler
