// Where a run's time and memory went, and why.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace steppe {

namespace runtime::profiler {
struct Report;
}

// Each moment of a profile belongs to one phase. Host is the caller's own code after start-up.
enum class Phase : std::uint8_t {
  Startup,
  Tracing,
  Compiling,
  Compute,
  Input,
  Callbacks,
  Validation,
  Host,
};

struct Finding {
  // A fixed word, such as "input" or "retracing".
  std::string kind;
  // The time that the remedy would gain. It is measured where possible, and otherwise estimated.
  double seconds = 0;
  std::string cause;
  std::string remedy;
};

class Profile {
 public:
  double seconds() const;
  double seconds(Phase phase) const;
  // The costliest first. A healthy run has none.
  const std::vector<Finding>& findings() const;
  // A screenful for a terminal.
  std::string summary() const;
  // All of it, in the format that `steppe report` and `steppe diff` read.
  std::string to_json() const;
  // Replaces the file all at once.
  void save(const std::filesystem::path& path) const;

 private:
  friend class Profiler;
  std::shared_ptr<const runtime::profiler::Report> report_;
};

struct ProfileOptions {
  // If given, the profile is saved there about once a second, and when it stops. Under MPI,
  // "run.json" is rank 0's, and rank 3 has "run.rank3.json".
  std::filesystem::path output;
  std::vector<std::string> command;
  // The caller's language. With "Python", the Host phase is called "python".
  std::string language = "C++";
  // Start-up that came before the Profiler was made.
  double earlier_seconds = 0;
};

// Profiles from its construction until it is stopped or destroyed. Phases are those of the thread
// that made it; programs count whichever thread runs them. Profilers may overlap.
class Profiler {
 public:
  explicit Profiler(const ProfileOptions& options = {});
  ~Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  // Adds to the setting, which `steppe diff` compares.
  void describe(const std::string& name, const std::string& value);
  // Later calls give the same profile.
  Profile stop(const std::string& outcome = "finished");

 private:
  struct Session;
  std::unique_ptr<Session> session_;
};

bool is_profiling();

// Gives the time until its destruction to a phase, such as Input for a batch loader. It costs
// nothing while no Profiler runs.
class ProfileSpan {
 public:
  ProfileSpan(Phase phase, std::string_view name);
  ~ProfileSpan();
  ProfileSpan(const ProfileSpan&) = delete;
  ProfileSpan& operator=(const ProfileSpan&) = delete;

 private:
  std::uint64_t id_ = 0;
  bool is_engine_ = false;
};

// What a bug report needs: versions, the processor, its instruction sets, threads and limits.
std::map<std::string, std::string> describe_setting();

}  // namespace steppe
