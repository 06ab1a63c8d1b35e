#include "runtime/profiler/wording.h"

#include <cmath>

#include "graph/message.h"

namespace steppe::runtime::profiler {
namespace {

// Three significant digits, whatever the locale.
std::string rounded(double value) {
  const int decimals = value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  std::string digits = std::to_string(std::llround(std::max(value, 0.0) * std::pow(10, decimals)));
  if (decimals == 0) return digits;
  if (digits.size() <= decimals) digits.insert(0, decimals + 1 - digits.size(), '0');
  return digits.insert(digits.size() - decimals, 1, '.');
}

}  // namespace

std::string time_text(double seconds) {
  if (seconds >= 0.9995) return rounded(seconds) + " s";
  return seconds >= 0.9995e-3 ? rounded(seconds * 1e3) + " ms" : rounded(seconds * 1e6) + " us";
}

std::string size_text(double bytes) {
  if (bytes >= 999.5e6) return rounded(bytes / 1e9) + " GB";
  if (bytes >= 999.5e3) return rounded(bytes / 1e6) + " MB";
  return bytes >= 999.5 ? rounded(bytes / 1e3) + " kB" : graph::message(std::llround(bytes), " B");
}

std::string share_text(double part, double whole) {
  return graph::message(whole > 0 ? std::llround(100 * part / whole) : 0, "%");
}

std::string count_text(std::int64_t count) {
  std::string digits = std::to_string(count);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string printable(std::string_view text) {
  std::string safe;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    // The C1 control characters, U+0080 to U+009F, take two bytes in UTF-8.
    const bool is_wide_control =
        byte == 0xC2 && i + 1 < text.size() && static_cast<unsigned char>(text[i + 1]) < 0xA0;
    if (is_wide_control) ++i;
    safe += byte < 0x20 || byte == 0x7F || is_wide_control ? '?' : text[i];
  }
  return safe;
}

std::string_view key_of(Phase phase, const Report& report) {
  constexpr std::array<std::string_view, kPhaseCount> kKeys{
      "startup", "tracing", "compiling", "compute", "input", "callbacks", "validation", "host"};
  return phase == Phase::Host && report.language == "Python" ? "python"
                                                             : kKeys[static_cast<int>(phase)];
}

}  // namespace steppe::runtime::profiler
