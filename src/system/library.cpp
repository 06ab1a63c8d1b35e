#include "system/library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

#include "steppe/error.h"

namespace steppe::system {
namespace {

std::vector<std::string>& package_roots() {
  static auto* const roots = new std::vector<std::string>;
  return *roots;
}

std::vector<std::string> candidates_for(const LibrarySearch& search) {
  std::vector<std::string> paths, last_resorts;
  for (const std::string& name : search.names) {
    const auto add = [&](std::string folder, std::vector<std::string>& to) {
      if (access(folder.append("/").append(name).c_str(), F_OK) == 0) to.push_back(folder);
    };
    for (const std::string& folder : search.folders) {
      if (folder.starts_with('/')) {
        add(folder, last_resorts);
        continue;
      }
      for (std::string root : package_roots()) add(root.append("/").append(folder), paths);
    }
  }
  paths.insert(paths.end(), search.names.begin(), search.names.end());
  paths.insert(paths.end(), last_resorts.begin(), last_resorts.end());
  return paths;
}

}  // namespace

void set_package_roots(std::vector<std::string> roots) { package_roots() = std::move(roots); }

Library::Library(const LibrarySearch& search) {
  // The symbols are global, as MPI's plug-ins expect. If the process has already loaded a copy of
  // the library, that copy must be used.
  constexpr int kMode = RTLD_NOW | RTLD_GLOBAL;
  for (const std::string& name : search.names) {
    path_ = name;
    handle_ = dlopen(name.c_str(), kMode | RTLD_NOLOAD);
    if (handle_ != nullptr) return;
  }
  std::string failures;
  for (const std::string& path : candidates_for(search)) {
    path_ = path;
    handle_ = dlopen(path.c_str(), kMode);
    if (handle_ != nullptr) return;
    failures.append(failures.empty() ? "" : "; ").append(dlerror());
  }
  throw DependencyError(search.title + " could not be loaded (" + failures + "). " + search.advice);
}

void Library::require(const LibrarySearch& search) {
  if (candidates_for(search).size() == search.names.size()) const Library loaded(search);
}

void* Library::find(const char* name) const { return dlsym(handle_, name); }

void* Library::symbol(const char* name) const {
  if (void* const found = find(name)) return found;
  throw DependencyError(path_ + " has no " + name + ": it is too old, or another library");
}

std::string environment(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is_switched_on(const char* name) {
  const std::string text = environment(name);
  if (!text.empty() && text != "0" && text != "1")
    throw ValueError(std::string(name) + " is \"" + text + "\", but must be 0 or 1");
  return text == "1";
}

}  // namespace steppe::system
