#include "gpu/drivers/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <future>
#include <iterator>

#include "graph/message.h"
#include "runtime/atomic_file.h"
#include "system/world.h"

namespace steppe::gpu::cuda {
namespace {

using graph::message;
using std::filesystem::path;

// Empty if the cache is off.
path cache_folder() {
  using system::environment;
  if (const std::string chosen = environment("STEPPE_KERNEL_CACHE"); !chosen.empty())
    return chosen == "off" ? path() : path(chosen);
  if (const path caches = environment("XDG_CACHE_HOME"); !caches.empty()) return caches / "steppe";
  const path home = environment("HOME");
  return home.empty() ? home : home / ".cache" / "steppe";
}

// A cache file holds the key, a zero byte, the image's hash, a zero byte and the image. A file that
// does not match is treated as absent, and replaced.
std::string entry_of(const std::string& key, const std::string& image) {
  return message(key, std::string(1, 0), system::stable_hash(image), std::string(1, 0), image);
}

std::string cached_image(const path& file, const std::string& key) {
  std::ifstream in(file, std::ios::binary);
  const std::string entry(std::istreambuf_iterator<char>(in), {});
  const std::string image = entry.substr(entry.find('\0', key.size() + 1) + 1);
  return entry == entry_of(key, image) ? image : "";
}

void keep(const path& file, const std::string& contents) {
  try {
    std::filesystem::create_directories(file.parent_path());
    runtime::replace_file(file, std::array<std::string_view, 1>{contents});
  } catch (const std::filesystem::filesystem_error&) {
    return;  // A cache that cannot be written only costs time.
  }
}

}  // namespace

system::LibrarySearch search_for(const std::string& name, const std::string& package, int release) {
  system::LibrarySearch search{
      message("CUDA's ", name),
      message("Install it with `pip install 'steppe[", release < 13 ? "cuda12" : "cuda", "]'`."),
      {message("lib", name, ".so.12")},
      {"nvidia/cu13/lib", message("nvidia/", package, "/lib"), "lib", "/usr/local/cuda/lib64"}};
  if (release >= 13) search.names.insert(search.names.begin(), message("lib", name, ".so.13"));
  return search;
}

Compiler::Compiler(int architecture, int release)
    : nvrtc_{{system::Library(search_for("nvrtc", "cuda_nvrtc", release))}} {
  int major = 0, minor = 0, count = 0;
  nvrtc_.nvrtcVersion(&major, &minor);
  version_ = message(major, ".", minor);
  // NVRTC opens this library by its bare name, which works only if it is already loaded.
  const path builtins =
      path(nvrtc_.library.path()).replace_filename("libnvrtc-builtins.so." + version_);
  dlopen(builtins.c_str(), RTLD_NOW | RTLD_GLOBAL);

  nvrtc_.nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);
  nvrtc_.nvrtcGetSupportedArchs(known.data());
  std::erase_if(known, [&](int other) { return other > architecture; });
  if (known.empty()) {
    throw DependencyError(message("NVRTC ", version_, " does not compile for this card, sm_",
                                  architecture, ". Pascal and Volta need `steppe[cuda12]`."));
  }
  const int nearest = std::ranges::max(known);
  target_ = message(nearest == architecture ? "sm_" : "compute_", nearest);
}

std::vector<std::string> Compiler::images_of(const std::vector<std::string>& modules) const {
  std::vector<std::future<std::string>> pending;
  for (const std::string& source : modules) {
    // This thread compiles the first module, and any for which no thread can be started.
    const auto policy =
        pending.empty() ? std::launch::deferred : std::launch::async | std::launch::deferred;
    pending.push_back(std::async(policy, [this, &source] { return image_of(source); }));
  }
  std::vector<std::string> images;
  images.reserve(pending.size());
  for (std::future<std::string>& image : pending) images.push_back(image.get());
  return images;
}

std::string Compiler::image_of(const std::string& source) const {
  const std::string key = message("// NVRTC ", version_, ", ", target_, "\n", source);
  const path folder = cache_folder();
  const path file = folder / message(target_, "-", system::stable_hash(key), ".kernels");
  std::string image = folder.empty() ? "" : cached_image(file, key);
  if (!image.empty()) return image;
  std::string log;
  image = compile(source, log);
  if (folder.empty()) return image;
  keep(file, entry_of(key, image));
  keep(path(file).replace_extension(".log"), log);
  return image;
}

std::string Compiler::compile(const std::string& source, std::string& log) const {
  Object program = nullptr;
  if (nvrtc_.nvrtcCreateProgram(&program, source.c_str(), "steppe.cu", 0, nullptr, nullptr) != 0)
    throw DependencyError("NVRTC cannot read a kernel");
  const auto fetch = [&](auto measure, auto read) {
    Size bytes = 0;
    measure(program, &bytes);
    std::string contents(bytes, 0);
    if (bytes > 0) read(program, contents.data());
    return contents;
  };
  const std::string target = "--gpu-architecture=" + target_;
  // A value that is computed twice must have the same bits both times, so multiplications and
  // additions are not contracted to FMAs.
  const std::array options{target.c_str(), "--fmad=false", "--ptxas-options=-v"};
  const Status status = nvrtc_.nvrtcCompileProgram(program, options.size(), options.data());
  log = fetch(nvrtc_.nvrtcGetProgramLogSize, nvrtc_.nvrtcGetProgramLog);
  std::erase(log, '\0');
  std::string image = target_.starts_with("sm_")
                          ? fetch(nvrtc_.nvrtcGetCUBINSize, nvrtc_.nvrtcGetCUBIN)
                          : fetch(nvrtc_.nvrtcGetPTXSize, nvrtc_.nvrtcGetPTX);
  nvrtc_.nvrtcDestroyProgram(&program);
  if (status != 0)
    throw DependencyError("NVRTC cannot compile a kernel, please report it:\n" + log);
  return image;
}

}  // namespace steppe::gpu::cuda
