#include "syntax.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "settings.h"

namespace emulator {
namespace {

// The stand-in has the same name and symbols, so the real library is opened by its path, with local
// symbols.
void* real_nvrtc() {
  static void* const library = [] {
    dlopen(NVRTC_BUILTINS, RTLD_NOW);
    return dlopen(NVRTC_LIBRARY, RTLD_NOW | RTLD_LOCAL);
  }();
  if (library == nullptr) throw std::runtime_error("cannot load " NVRTC_LIBRARY);
  return library;
}

}  // namespace

#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(real_nvrtc(), #name))

void check_syntax(const std::string& source) {
  // The emulator's own tests have kernels that call the emulator directly, which NVRTC would
  // refuse.
  if (source.find("emulator::") != std::string::npos) return;
  const std::string target =
      "--gpu-architecture=compute_" + std::to_string(std::max(settings().architecture, 75));
  const std::array options{target.c_str(), "--fdevice-syntax-only", "--disable-warnings"};
  nvrtcProgram program = nullptr;
  REAL(nvrtcCreateProgram)(&program, source.c_str(), "steppe.cu", 0, nullptr, nullptr);
  const nvrtcResult result = REAL(nvrtcCompileProgram)(program, options.size(), options.data());
  std::size_t bytes = 0;
  REAL(nvrtcGetProgramLogSize)(program, &bytes);
  std::string log(bytes, 0);
  REAL(nvrtcGetProgramLog)(program, log.data());
  REAL(nvrtcDestroyProgram)(&program);
  if (result != NVRTC_SUCCESS) throw std::runtime_error("NVRTC refuses the module:\n" + log);
}

}  // namespace emulator
