// The *subject*: the function whose program a thread compiles or runs, for profiles and errors.
#pragma once

#include <span>
#include <string_view>
#include <utility>

#include "steppe/tensor.h"

namespace steppe::runtime::profiler {

// The name of the span in which a sampler runs its programs.
inline constexpr const char* kSampler = "sampler";
// The name of the span in which the batch loop gathers its rows.
inline constexpr const char* kGathering = "rows from the arrays";

struct Subject {
  std::string_view name = "a program";
  std::span<const TensorSpec> arguments;
  bool is_traced = false;
  bool assigns = false;
  // Whether a sampler runs it.
  bool is_repeated = false;
};

inline Subject& current_subject() {
  thread_local Subject subject;
  return subject;
}

// What the subject refers to must outlive the scope.
class SubjectScope {
 public:
  explicit SubjectScope(const Subject& subject)
      : outer_(std::exchange(current_subject(), subject)) {}
  ~SubjectScope() { current_subject() = outer_; }
  SubjectScope(const SubjectScope&) = delete;
  SubjectScope& operator=(const SubjectScope&) = delete;

 private:
  Subject outer_;
};

}  // namespace steppe::runtime::profiler
