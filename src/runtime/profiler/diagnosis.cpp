#include "runtime/profiler/diagnosis.h"

#include "runtime/profiler/samples.h"

namespace steppe::runtime::profiler {

Diagnosis::Diagnosis(const Report& given)
    : report(given), steady_seconds(given.seconds - given.phases[Phase::Startup]) {
  for (const Function& function : report.functions)
    steady_seconds -= function.setup_seconds + (function.is_steady ? 0 : function.seconds);
  steady_seconds -= seconds_where(report.lines, [](const Line& line) {
    return line.phase == Phase::Host && !line.is_in_loop();
  });
  // Threads that run programs at the same time may add up to more than the clock.
  steady_seconds = std::max(steady_seconds, std::min(computing(), report.phases[Phase::Compute]));
}

bool Diagnosis::add(double least_share, Finding finding) {
  // Less than this is not worth a change to any script.
  constexpr double kLeastSeconds = 0.1;
  if (finding.seconds < std::max(kLeastSeconds, least_share * steady_seconds)) return false;
  findings.push_back(std::move(finding));
  return true;
}

std::string Diagnosis::share(double seconds) const {
  return share_text(seconds, std::max(seconds, steady_seconds)) + " of the steady state";
}

std::string Diagnosis::setting(const std::string& name) const {
  const auto found = report.setting.find(name);
  return found == report.setting.end() ? "" : found->second;
}

double Diagnosis::computing() const {
  return seconds_where(report.functions, [](const Function& f) { return f.is_steady; });
}

std::vector<Finding> diagnose(const Report& report) {
  if (report.machine.threads == 0 || report.functions.empty()) return {};
  Diagnosis diagnosis(report);
  find_kept_memory(diagnosis);
  find_time_outside_programs(diagnosis);
  find_work_above_floor(diagnosis);
  (report.uses_gpu() ? find_gpu_losses : find_slow_settings)(diagnosis);
  find_waiting_ranks(diagnosis);
  sort_costliest_first(diagnosis.findings);
  // Set-up is paid once, so it is listed after everything that each step pays.
  find_long_setup(diagnosis);
  return diagnosis.findings;
}

}  // namespace steppe::runtime::profiler
