// One profile while it is being taken.
#pragma once

#include <optional>
#include <thread>

#include "runtime/profiler/function_table.h"
#include "runtime/profiler/memory_watch.h"
#include "runtime/profiler/phase_clock.h"
#include "runtime/profiler/process.h"

namespace steppe::runtime::profiler {

// Any thread may call it, one at a time. Times are those of now().
class Recorder {
 public:
  Recorder(const ProfileOptions& options, const ResultLedger& ledger);

  void open(std::uint64_t id, Phase phase, std::string_view name, double time);
  void close(std::uint64_t id, double time);
  void add_runs(const Runs& runs, double sample_seconds, double time);
  void sample_line(std::string_view site, std::string_view callee, LineKind kind, int ticks,
                   double time);
  void add_core_speed(double speed) { core_speeds_.add(speed); }
  void describe(const std::string& name, const std::string& value) { setting_[name] = value; }
  // Reading the engine's settings fixes their defaults. So this is first called after a program has
  // run, by which time the profiled code has chosen its own.
  void read_setting();
  bool has_setting() const { return setting_version_.has_value(); }

  FunctionTable& functions() { return functions_; }
  MemoryWatch& memory() { return memory_; }

  // Everything but the machine's limits, the floors and the findings.
  Report report(double time);

 private:
  struct Setup {
    Phase phase;
    std::string name;
    double start;
  };

  bool is_owner() const { return std::this_thread::get_id() == owner_; }
  Moment moment(double time) const;
  void end_startup(double time);

  ProfileOptions options_;
  std::thread::id owner_;
  pid_t owner_tid_;
  double origin_, started_at_;
  CpuSeconds cpu_at_start_;
  double system_at_first_step_ = 0;
  std::vector<system::RankAccount> ranks_at_first_step_;
  GpuTotals<std::int64_t> gpu_at_first_step_ = gpu_account.since({});
  std::map<std::string, std::string> setting_;
  std::optional<std::uint64_t> setting_version_;

  Timeline timeline_;
  PhaseClock clock_;
  FunctionTable functions_;
  MemoryWatch memory_;
  Samples<double> core_speeds_;
  std::int64_t runs_reported_ = 0;
  bool was_on_host_ = true;

  // The open spans of tracing and compiling, on any thread.
  std::map<std::uint64_t, Setup> setups_;
  // The open spans in which other threads compute, and for how long there have been any.
  std::vector<std::uint64_t> elsewhere_;
  double elsewhere_since_ = 0, elsewhere_seconds_ = 0;
};

}  // namespace steppe::runtime::profiler
