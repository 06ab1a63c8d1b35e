#include "runtime/profiler/recorder.h"

#include <unistd.h>

#include <chrono>

#include "graph/where_recorded.h"
#include "runtime/launch.h"
#include "runtime/profiler/hooks.h"

namespace steppe::runtime::profiler {

Recorder::Recorder(const ProfileOptions& options, const ResultLedger& ledger)
    : options_(options),
      owner_(std::this_thread::get_id()),
      owner_tid_(gettid()),
      origin_(now() - options.earlier_seconds),
      started_at_(std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch())
                      .count() -
                  options.earlier_seconds),
      cpu_at_start_(cpu_seconds(owner_tid_)),
      clock_(timeline_, {options.earlier_seconds}),
      memory_(timeline_, ledger) {}

Moment Recorder::moment(double time) const {
  return {time - origin_, elsewhere_seconds_ + (elsewhere_.empty() ? 0 : time - elsewhere_since_)};
}

void Recorder::open(std::uint64_t id, Phase phase, std::string_view name, double time) {
  if (phase == Phase::Tracing || phase == Phase::Compiling)
    setups_[id] = {phase, std::string(name), time};
  if (phase != Phase::Compute && phase != Phase::Compiling) end_startup(time);
  if (is_owner()) {
    clock_.open(id, phase, name, moment(time));
  } else if (phase == Phase::Compute) {
    if (elsewhere_.empty()) elsewhere_since_ = time;
    elsewhere_.push_back(id);
  }
}

void Recorder::close(std::uint64_t id, double time) {
  if (const auto setup = setups_.extract(id)) {
    const Setup& own = setup.mapped();
    functions_.add_setup(own.phase, own.name, time - own.start, clock_.is_starting_up());
  }
  if (std::erase(elsewhere_, id) > 0 && elsewhere_.empty())
    elsewhere_seconds_ += time - elsewhere_since_;
  clock_.close(id, moment(time));
  memory_.poll(time - origin_);
}

void Recorder::end_startup(double time) {
  if (!clock_.is_starting_up()) return;
  clock_.end_startup(moment(time));
  system_at_first_step_ = cpu_seconds(owner_tid_).system;
  ranks_at_first_step_ = system::rank_accounts();
  gpu_at_first_step_ = gpu_account.since({});
}

void Recorder::add_runs(const Runs& runs, double sample_seconds, double time) {
  ++runs_reported_;
  if (setting_version_ != settings_version() || was_on_host_ != runs.executable->is_on_host())
    read_setting();
  was_on_host_ = runs.executable->is_on_host();
  memory_.after_run(time - origin_, *runs.executable);
  const Phase around = clock_.host_phase();
  const std::int64_t so_far =
      functions_.add(runs, around == Phase::Host ? Phase::Compute : around,
                     {sample_seconds, 0, graph::all_storage.bytes, memory_.resident_bytes()});
  const Subject& subject = runs.subject;
  if (subject.is_traced || (so_far >= kRunsOfALoop && !graph::InitialiserScope::is_open()))
    end_startup(time);
}

void Recorder::sample_line(std::string_view site, std::string_view callee, LineKind kind, int ticks,
                           double time) {
  if (is_owner())
    clock_.sample_line(site, callee, kind, ticks, runs_reported_, graph::all_variables.count);
  memory_.poll(time - origin_);
}

void Recorder::read_setting() {
  for (const auto& [name, value] : describe_setting()) setting_[name] = value;
  setting_version_ = settings_version();
}

Report Recorder::report(double time) {
  clock_.advance(moment(time));
  memory_.poll(time - origin_);
  Report report{options_.command, options_.language, "running",
                started_at_,      time - origin_,    setting_};
  memory_.write(report);
  timeline_.write(report);
  clock_.write(report);
  functions_.write(report);

  Machine& machine = report.machine;
  if (has_setting()) {
    machine.threads = std::stoi(setting_.at("threads"));
    machine.usable_cpus = std::stoi(setting_.at("usable_cpus"));
    machine.usable_cores = std::stoi(setting_.at("usable_cores"));
  }
  machine.core_speeds = core_speeds_.values();
  const CpuSeconds cpu = cpu_seconds(owner_tid_);
  const double others = (cpu.busy - cpu_at_start_.busy) - (cpu.own - cpu_at_start_.own);
  // The system counts in hundredths of a second, which says nothing about a very short run.
  machine.other_load =
      std::max(0.0, others) / std::max(0.2, report.seconds - options_.earlier_seconds);
  machine.waited_seconds = std::max(0.0, cpu.waited - cpu_at_start_.waited);
  machine.system_seconds = clock_.is_starting_up() ? 0 : cpu.system - system_at_first_step_;
  report.gpu = gpu_account.since(gpu_at_first_step_);
  if (!clock_.is_starting_up()) report.ranks = system::rank_accounts();
  for (std::size_t i = 0; i < std::min(report.ranks.size(), ranks_at_first_step_.size()); ++i) {
    const system::RankAccount& before = ranks_at_first_step_[i];
    system::RankAccount& own = report.ranks[i];
    own = {own.waiting_seconds - before.waiting_seconds,
           own.transfer_seconds - before.transfer_seconds, own.exchanges - before.exchanges,
           own.bytes - before.bytes};
  }
  return report;
}

}  // namespace steppe::runtime::profiler
