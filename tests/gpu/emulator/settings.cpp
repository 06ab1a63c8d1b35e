#include "settings.h"

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <map>

namespace emulator {
namespace {

[[noreturn]] void refuse(const char* name, const char* expected) {
  std::fprintf(stderr, "%s is \"%s\", but must be %s.\n", name, environment(name).c_str(),
               expected);
  std::_Exit(2);
}

template <class Number>
void read_number(const char* name, Number& number) {
  const std::string text = environment(name);
  if (text.empty()) return;
  const char* const end = text.data() + text.size();
  const auto [last, error] = std::from_chars(text.data(), end, number);
  if (last != end || error != std::errc() || text[0] == '-') refuse(name, "a whole number");
}

Settings read_settings() {
  const auto card = [](int architecture, int multiprocessors, std::int64_t kib, std::int64_t gib) {
    return Settings{.architecture = architecture,
                    .multiprocessors = multiprocessors,
                    .shared_bytes = kib << 10,
                    .memory_bytes = gib << 30};
  };
  const std::map<std::string, Settings> cards = {
      {"", card(90, 4, 64, 16)},        {"t4", card(75, 40, 64, 16)},
      {"a100", card(80, 108, 163, 40)}, {"a10", card(86, 72, 99, 24)},
      {"l4", card(89, 58, 99, 24)},     {"h100", card(90, 132, 227, 80)}};
  const auto found = cards.find(environment("EMULATED_CARD"));
  if (found == cards.end()) refuse("EMULATED_CARD", "t4, a100, a10, l4 or h100");
  Settings chosen = found->second;
  read_number("EMULATED_CARDS", chosen.cards);
  read_number("EMULATED_ARCHITECTURE", chosen.architecture);
  read_number("EMULATED_MULTIPROCESSORS", chosen.multiprocessors);
  read_number("EMULATED_SHARED_BYTES", chosen.shared_bytes);
  read_number("EMULATED_MEMORY_BYTES", chosen.memory_bytes);
  read_number("EMULATED_SEED", chosen.seed);
  const std::string kernels = environment("EMULATED_KERNELS");
  chosen.runs_kernels = kernels.empty() || kernels == "run";
  if (!chosen.runs_kernels && kernels != "count" && kernels != "nvrtc")
    refuse("EMULATED_KERNELS", "run, count or nvrtc");
  return chosen;
}

}  // namespace

std::string environment(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

const Settings& settings() {
  static const Settings chosen = read_settings();
  return chosen;
}

// Knuth's 64-bit linear congruential generator, of which only the upper bits are any good.
std::uint32_t chance() {
  static std::uint64_t state = settings().seed * 0x9E3779B97F4A7C15U;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return state >> 32;
}

}  // namespace emulator
