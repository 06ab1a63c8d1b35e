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
  // The caller's own code, or a library that it calls.
  Own,
  // Recording ops outside a trace.
  Recording,
  // The binding's overhead around a call of a traced function.
  Calling,
  // Making a loop's next item. The callee then names the generator or the data set.
  Generating,
};
// The period of the timer that samples lines.
inline constexpr double kTickSeconds = 0.0031;
// Reports that the timer found this thread at the line `site`, `ticks` times.
void sample_line(std::string_view site, std::string_view callee, LineKind kind, int ticks);

}  // namespace steppe::runtime::profiler
