// What a language binding tells the running profilers.
#pragma once

#include <cstdint>
#include <string_view>

namespace steppe::runtime::profiler {

enum class Note : std::uint8_t {
  // Why the function is about to be traced, and the remedy.
  Retraced,
  // Why it runs with no trace, and the remedy.
  Untraced,
  // Its results are meant to pile up.
  Collects,
};
void note(Note what, std::string_view function, std::string_view cause, std::string_view remedy);

// Whether this thread is in the host's own code, and no program runs. Safe in a signal handler.
bool is_host_working();

enum class LineKind : std::uint8_t {
  Own,
  // Ops, with no trace.
  Recording,
  // The engine, with the work that a binding does around each call.
  Calling,
  // The next item of a loop. Then the callee names the generator or the data set.
  Generating,
};
inline constexpr double kTickSeconds = 0.0031;
// The line that a timer of that period found this thread at, `ticks` times.
void sample_line(std::string_view site, std::string_view callee, LineKind kind, int ticks);

}  // namespace steppe::runtime::profiler
