// Findings about settings that raise the floors themselves: threads, precision, the batch size.
#include "runtime/profiler/diagnosis.h"
#include "runtime/profiler/subject.h"

namespace steppe::runtime::profiler {
namespace {

using graph::message;

void threads(Diagnosis& d) {
  // A shorter program gains little from more threads.
  constexpr double kLongRun = 1e-4;
  constexpr const char* kAdvice =
      "Unset STEPPE_THREADS and OMP_NUM_THREADS, or leave out the call to set_threads.";
  const Machine& machine = d.report.machine;
  if (machine.threads < machine.usable_cores) {
    const double shareable = seconds_where(d.report.functions, [](const Function& f) {
      return f.is_steady && (f.is_repeated || f.seconds > kLongRun * static_cast<double>(f.runs));
    });
    d.add(0.15,
          {"threads",
           (shareable - d.above_floor_seconds) *
               (1 - static_cast<double>(machine.threads) / machine.usable_cores),
           message("Only ", machine.threads, machine.threads == 1 ? " thread runs" : " threads run",
                   ", though the process may use ", machine.usable_cores, " CPUs."),
           kAdvice});
  }
  // The wait was measured over the whole run, so only the steady state's share of it is taken.
  const double waited = machine.waited_seconds * d.steady_seconds / d.report.seconds;
  const double waited_elsewhere = waited * (1 - d.above_floor_seconds / d.steady_seconds);
  if (machine.threads > machine.usable_cpus) {
    d.add(0.15, {"threads", waited,
                 message(machine.threads, " threads wait for each other on ", machine.usable_cpus,
                         machine.usable_cpus == 1 ? " CPU." : " CPUs."),
                 kAdvice});
  } else {
    d.add(0.25,
          {"load", waited_elsewhere,
           message("The run waited for a CPU during ", share_text(waited, d.steady_seconds),
                   " of its time, while other processes used ", share_text(machine.other_load, 1),
                   " of one."),
           "Stop the other work, raise the CPU quota, or give each process CPUs of its own."});
  }
}

void instruction_set(Diagnosis& d) {
  const double gain = d.report.machine.best_isa_gain;
  if (gain < 1.2) return;
  // As an estimate, kernels other than products gain half as much, since they also wait for memory.
  const double products =
      seconds_where(d.report.kernels, [](const Kernel& k) { return k.is_steady && k.flops > 0; });
  d.add(0.1,
        {"instruction_set", (products + d.computing()) / 2 * (1 - 1 / gain),
         message("The instruction set is ", d.setting("isa"), ", but this CPU has ",
                 d.setting("best_isa"), ", which multiplies ", share_text(gain - 1, 1), " faster."),
         "Unset STEPPE_ISA, or leave out the call to set_isa."});
}

// Products in a wider float than the program asked for.
void precision(Diagnosis& d) {
  const std::string wanted = d.setting("compute_dtype");
  const bool has_native = wanted == "bfloat16" && d.setting("isa") == "avx512bf16";
  const auto is_wider = [&](const Kernel& kernel) {
    const Function* own =
        costliest(d.report.functions, [&](const Function& f) { return f.name == kernel.function; });
    return own != nullptr && own->is_steady && !own->is_repeated &&
           (kernel.precision == "float64" ? !wanted.empty() && wanted != "float64"
                                          : kernel.precision == "float32" && has_native);
  };
  const Kernel* worst = costliest(d.report.kernels, is_wider);
  if (worst == nullptr) return;
  d.add(0.15,
        {"precision", seconds_where(d.report.kernels, is_wider) / 2,
         message("Products run in ", worst->precision, " although the dtype policy computes in ",
                 wanted, ", above all in ", worst->layer, "."),
         "Set the policy before the model is built, and give no layer or input a wider dtype."});
}

void reference_mode(Diagnosis& d) {
  if (d.setting("reference_mode") == "on") {
    d.add(0, {"reference_mode", d.computing(), "Programs run on the reference interpreter.",
              "Turn set_reference_mode off."});
  }
}

// Only for training and for the batch loop, whose rows are independent. A loop that generates text
// also runs on few rows, but cannot do otherwise.
void small_batches(Diagnosis& d) {
  constexpr std::int64_t kFewRows = 8, kManyRuns = 200;
  const Function* const main =
      costliest(d.report.functions, [](const Function& f) { return f.is_steady; });
  if (main == nullptr) return;
  const Function& step = *main;
  const double peak = d.report.machine.peak("float32");
  if (step.rows == 0 || step.rows > kFewRows * step.runs || step.runs < kManyRuns) return;
  double flops = 0;
  bool has_batches = std::ranges::count(d.report.activities, kGathering, &Activity::name) > 0;
  for (const Kernel& kernel : d.report.kernels) {
    if (kernel.function != step.name) continue;
    flops += kernel.flops;
    has_batches |= kernel.is_backward;
  }
  if (!has_batches || flops == 0 || flops > 0.1 * peak * step.seconds) return;
  const std::int64_t rows = (step.rows + step.runs / 2) / step.runs;
  d.add(0.3,
        {"small_batches",
         (step.seconds - d.above_floor_seconds) * (1 - static_cast<double>(rows) / (4 * kFewRows)),
         message(step.name, " runs on batches of ", rows, ", at ",
                 share_text(flops, peak * step.seconds),
                 " of the machine's peak: each weight is read for only that many rows."),
         "Use batches of 32 rows or more."});
}

}  // namespace

void find_slow_settings(Diagnosis& d) {
  threads(d);
  instruction_set(d);
  precision(d);
  reference_mode(d);
  small_batches(d);
}

}  // namespace steppe::runtime::profiler
