// Numbers and names as people read them.
#pragma once

#include <string>
#include <string_view>

#include "runtime/profiler/report.h"

namespace steppe::runtime::profiler {

// "1.25 s", "340 ms"
std::string time_text(double seconds);
// "1.25 GB", "340 kB"
std::string size_text(double bytes);
// "61%"
std::string share_text(double part, double whole);
// "12,500"
std::string count_text(std::int64_t count);
// With control characters replaced, so that a name cannot steer a terminal.
std::string printable(std::string_view text);

// As the JSON has it, such as "startup". The Host phase is "python" or "host".
std::string_view key_of(Phase phase, const Report& report);

}  // namespace steppe::runtime::profiler
