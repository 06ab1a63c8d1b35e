// Guards on sizes. Code that branches on a length, or turns it into something other than the
// graph's own sums and products of lengths, logs that here. A graph may serve other sizes only if
// the log is the same for them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace steppe::graph {

struct SizeLog {
  // Numbers on whose exact value the graph may depend.
  std::vector<std::int64_t> values;
  // Numbers of which it matters only whether they are negative.
  std::vector<std::int64_t> signs;
  // The named ops that the caller has used.
  std::set<std::string> ops;
  // Whether an op has refused its operands, which it might take at other sizes.
  bool has_error = false;
};

// This thread's log, or null if it keeps none.
inline thread_local SizeLog* size_log = nullptr;

class SizeLogScope {
 public:
  explicit SizeLogScope(SizeLog& log) : outer_(std::exchange(size_log, &log)) {}
  ~SizeLogScope() { size_log = outer_; }
  SizeLogScope(const SizeLogScope&) = delete;
  SizeLogScope& operator=(const SizeLogScope&) = delete;

 private:
  SizeLog* outer_;
};

inline void depend_on_value(std::int64_t value) {
  if (size_log != nullptr) size_log->values.push_back(value);
}

inline void depend_on_sign(std::int64_t value) {
  if (size_log != nullptr) size_log->signs.push_back(value);
}

// A slice's bound, which counts from the end if it is negative, brought into [lowest, highest].
inline std::int64_t clamped_bound(std::int64_t given, std::int64_t length, std::int64_t lowest,
                                  std::int64_t highest) {
  constexpr std::int64_t kBeyondAnyLength = std::int64_t{1} << 61;
  given = std::clamp(given, -kBeyondAnyLength, kBeyondAnyLength);
  const std::int64_t position = given < 0 ? given + length : given;
  depend_on_sign(given);
  depend_on_sign(position - lowest);
  depend_on_sign(highest - position);
  return std::clamp(position, lowest, highest);
}

}  // namespace steppe::graph
