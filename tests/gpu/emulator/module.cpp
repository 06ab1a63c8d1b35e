#include "module.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "settings.h"
#include "syntax.h"
#include "translate.h"

namespace emulator {
namespace {

namespace fs = std::filesystem;

std::string shell_word(const std::string& word) {
  std::string result = "'";
  for (const char c : word) result += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return result + "'";
}

// Returns what a command prints. If the command fails, throws that text instead.
std::string output_of(const std::string& command) {
  std::FILE* const pipe = popen(("unset LD_PRELOAD; " + command + " 2>&1").c_str(), "r");
  if (pipe == nullptr) throw std::runtime_error("cannot start " + command);
  std::string output;
  std::array<char, 4096> piece{};
  while (std::fgets(piece.data(), piece.size(), pipe) != nullptr) output += piece.data();
  if (pclose(pipe) != 0) throw std::runtime_error(output);
  return output;
}

fs::path headers() { return environment("EMULATOR_HEADERS"); }

// ThreadSanitizer's instrumentation calls a hook for each access, and accesses.cpp takes the place
// of its library. Unoptimised code keeps each access as it was written, and compiles fastest.
std::string common_options() {
  std::string options =
      " -std=c++17 -O0 -w -pipe -fPIC -shared -nostdlib -fno-exceptions -fno-rtti"
      " -fno-asynchronous-unwind-tables -fno-stack-protector -fvisibility=hidden"
      " -ffp-contract=off -fsigned-char -fmax-errors=3 -fsanitize=thread"
      " --param=tsan-distinguish-volatile=1 --param=tsan-instrument-func-entry-exit=0"
      " -fsanitize=bounds,shift-exponent,integer-divide-by-zero,signed-integer-overflow"
      " -fno-sanitize-recover=all -D__CUDA_ARCH__=" +
      std::to_string(10 * settings().architecture);
#if __GNUC__ >= 12
  options += " -ftrivial-auto-var-init=pattern";
#endif
#ifdef __x86_64__
  if (__builtin_cpu_supports("fma")) options += " -mfma";
#endif
  return options;
}

// All that a compiled module depends on, apart from its own text.
const std::string& surroundings() {
  static const std::string text = [] {
    std::ostringstream all;
    for (const char* name : {"calls.h", "intrinsics.h", "math.h", "twins.h"})
      all << std::ifstream(headers() / name).rdbuf();
    return all.str() + common_options();
  }();
  return text;
}

}  // namespace

Module::Module(const std::string& source) : source_(source) {
  const std::string text = translate(source);
  const fs::path cache = environment("EMULATOR_CACHE");
  if (cache.empty() || headers().empty())
    throw std::runtime_error("only a command under tests/gpu/emulate can run kernels");
  stem_ = cache / std::to_string(std::hash<std::string>()(surroundings() + text));
  const std::string library = stem_ + ".so";
  if (!fs::exists(library)) {
    check_syntax(source);
    // Other processes may be compiling the same module, so each file is written atomically.
    const std::string own = stem_ + "." + std::to_string(getpid());
    fs::create_directories(cache);
    for (const auto& [ending, contents] : {std::pair{".cu", source}, {".cpp", text}}) {
      std::ofstream(own) << contents;
      fs::rename(own, stem_ + ending);
    }
    compile("", own);
    fs::rename(own, library);
  }
  library_ = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library_ == nullptr) throw std::runtime_error(dlerror());
  link_map* map = nullptr;
  dlinfo(library_, RTLD_DI_LINKMAP, &map);
  first_ = std::bit_cast<const char*>(map->l_addr);
  end_ = first_ + fs::file_size(library);
}

void Module::compile(const std::string& options, const std::string& library) const {
  output_of("g++" + common_options() + options + " -include " +
            shell_word((headers() / "twins.h").string()) + " " + shell_word(stem_ + ".cpp") +
            " -o " + shell_word(library));
}

const Entry* Module::entry(const std::string& kernel) const {
  return static_cast<const Entry*>(dlsym(library_, (kernel + "_entry").c_str()));
}

bool Module::holds(const void* at) const { return at >= first_ && at < end_; }

std::string Module::describe_code(std::uint32_t code) const {
  const std::string library = stem_ + ".lines";
  if (!fs::exists(library)) {
    const std::string own = library + std::to_string(getpid());
    compile(" -g1", own);
    fs::rename(own, library);
  }
  // `code` is a return address, so the call itself is just before it.
  const std::uint32_t offset = code - 1 - reinterpret_cast<std::uintptr_t>(first_);
  std::ostringstream command;
  command << "addr2line -i -e " << shell_word(library) << " " << std::hex << offset;
  const std::string place = output_of(command.str());
  // The last line is that of the function into which the others were inlined.
  if (place.find(".cpp:") == std::string::npos) return place.substr(0, place.find('\n'));
  return describe_line(std::stoi(place.substr(place.rfind(':') + 1)));
}

std::string Module::describe_line(int line) const {
  std::istringstream lines(source_);
  std::string text;
  for (int i = 0; i < line; ++i) std::getline(lines, text);
  return stem_ + ".cu:" + std::to_string(line) + ": " + text.erase(0, text.find_first_not_of(' '));
}

}  // namespace emulator
