// The public Profiler and Profile.
#include <pthread.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <optional>

#include "runtime/atomic_file.h"
#include "runtime/profiler/hooks.h"
#include "runtime/profiler/limits.h"
#include "runtime/profiler/recorder.h"
#include "system/launcher.h"

namespace steppe {

using runtime::profiler::Report;

double Profile::seconds() const { return report_->seconds; }
double Profile::seconds(Phase phase) const { return report_->phases[phase]; }
const std::vector<Finding>& Profile::findings() const { return report_->findings; }
std::string Profile::summary() const { return summarise(*report_); }
std::string Profile::to_json() const { return runtime::profiler::to_json(*report_); }

void Profile::save(const std::filesystem::path& path) const {
  const std::string text = to_json();
  runtime::replace_file(path, std::array<std::string_view, 1>{text});
}

struct Profiler::Session {
  Report report() const {
    Report so_far;
    runtime::profiler::exclusively([&] { so_far = recorder->report(runtime::profiler::now()); });
    return so_far;
  }

  static Profile conclude(Report report) {
    set_floors(report);
    report.findings = diagnose(report);
    Profile profile;
    profile.report_ = std::make_shared<const Report>(std::move(report));
    return profile;
  }

  // Saves periodically, so that a process which is killed still leaves a profile.
  void keep_saving() {
    // Saving may take 0.5% of the time.
    constexpr double kPeriodOverSave = 200;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    std::unique_lock lock(mutex);
    for (double period = 1;
         !woken.wait_for(lock, std::chrono::duration<double>(period), [&] { return is_over; });) {
      try {
        const double start = runtime::profiler::now();
        conclude(report()).save(output);
        period = std::clamp(kPeriodOverSave * (runtime::profiler::now() - start), 1.0, 30.0);
      } catch (const std::exception&) {
        period = 10;  // The final save will report the error, such as a full disk.
      }
    }
  }

  void end_saving() {
    if (!saver.joinable()) return;
    {
      const std::lock_guard lock(mutex);
      is_over = true;
    }
    woken.notify_one();
    saver.join();
  }

  pid_t process = getpid();
  std::filesystem::path output;
  std::unique_ptr<runtime::profiler::Recorder> recorder;
  std::optional<Profile> result;
  std::mutex mutex;
  std::condition_variable woken;
  bool is_over = false;
  std::thread saver;
};

Profiler::Profiler(const ProfileOptions& options) : session_(std::make_unique<Session>()) {
  Session& session = *session_;
  // The profiled code may change the working directory.
  if (!options.output.empty()) session.output = std::filesystem::absolute(options.output);
  if (const int rank = system::launch().rank;
      rank > 0 && session.output.has_filename() && !std::filesystem::is_other(session.output)) {
    session.output.replace_extension("rank" + std::to_string(rank) +
                                     session.output.extension().string());
  }
  session.recorder = runtime::profiler::start_recorder(options);
  if (session.output.empty()) return;
  try {
    // A pipe or a terminal gets only the final profile.
    if (std::filesystem::is_other(session.output)) return;
    // A file that cannot be written is reported now, and not after the run.
    Session::conclude(session.report()).save(session.output);
    session.saver = std::thread(&Session::keep_saving, &session);
  } catch (...) {
    stop_recorder(*session.recorder);
    throw;
  }
}

Profiler::~Profiler() {
  // A forked child has no saving thread to wait for, and the profile is its parent's.
  if (session_->process != getpid()) {
    [[maybe_unused]] const Session* const abandoned = session_.release();
    return;
  }
  try {
    if (!session_->output.empty())
      stop(std::uncaught_exceptions() > 0 ? "an exception" : "finished");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "steppe: the profile was not saved: %s\n", error.what());
  }
  if (session_->recorder) stop_recorder(*session_->recorder);
}

void Profiler::describe(const std::string& name, const std::string& value) {
  if (session_->recorder)
    runtime::profiler::exclusively([&] { session_->recorder->describe(name, value); });
}

Profile Profiler::stop(const std::string& outcome) {
  Session& session = *session_;
  if (session.result) return *session.result;
  const bool is_parent = session.process == getpid();
  if (is_parent) session.end_saving();
  stop_recorder(*session.recorder);
  try {
    if (!session.recorder->has_setting()) session.recorder->read_setting();
    runtime::current_device().wait();
  } catch (const Error& error) {
    session.recorder->describe("error", error.what());
  }
  Report report = session.report();
  report.outcome = outcome;
  if (session.recorder->has_setting() && !report.uses_gpu()) measure_limits(report);
  session.result = Session::conclude(std::move(report));
  session.recorder.reset();
  if (is_parent && !session.output.empty()) session.result->save(session.output);
  return *session.result;
}

}  // namespace steppe
