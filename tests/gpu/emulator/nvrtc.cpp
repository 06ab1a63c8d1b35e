// Stands in for NVRTC, and passes the source on. Its version is 0.0, so that the kernel cache never
// mistakes its results for those of a real NVRTC.
#include <nvrtc.h>

#include <string>

#include "image.h"
#include "settings.h"

struct _nvrtcProgram {  // NOLINT(bugprone-reserved-identifier)
  std::string image;
};

namespace {

template <class T>
nvrtcResult give(T* out, T value) {
  *out = value;
  return NVRTC_SUCCESS;
}

}  // namespace

extern "C" {

nvrtcResult nvrtcVersion(int* major, int* minor) { return give(major, *minor = 0); }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return give(count, 1); }
nvrtcResult nvrtcGetSupportedArchs(int* all) {
  return give(all, emulator::settings().architecture);
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int,
                               const char* const*, const char* const*) {
  return give(program, new _nvrtcProgram{std::string(emulator::kImageHeading) + source});
}
nvrtcResult nvrtcCompileProgram(nvrtcProgram, int, const char* const*) { return NVRTC_SUCCESS; }
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return give<nvrtcProgram>(program, nullptr);
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram, size_t* bytes) { return give<size_t>(bytes, 1); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram, char* log) { return give(log, '\0'); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* bytes) {
  return give(bytes, program->image.size() + 1);
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) {
  return give(image + program->image.copy(image, std::string::npos), '\0');
}
nvrtcResult nvrtcGetPTXSize(nvrtcProgram, size_t*) { return NVRTC_ERROR_INVALID_PROGRAM; }
nvrtcResult nvrtcGetPTX(nvrtcProgram, char*) { return NVRTC_ERROR_INVALID_PROGRAM; }

}  // extern "C"
