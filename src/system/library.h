// Shared libraries that are loaded only once they are needed.
#pragma once

#include <string>
#include <vector>

namespace steppe::system {

// Where a package manager may have put libraries, such as a Python environment's prefix.
void set_package_roots(std::vector<std::string> roots);

struct LibrarySearch {
  // What errors call it, and what they advise.
  std::string title;
  std::string advice;
  // File names, best first, or paths.
  std::vector<std::string> names;
  // These are tried below each package root, before the system's own search. Absolute folders are
  // tried last.
  std::vector<std::string> folders;
};

// It stays loaded until the process ends.
class Library {
 public:
  // Throws DependencyError, naming what was looked for.
  explicit Library(const LibrarySearch& search);
  // Throws as the constructor would, but loads nothing if one of the folders has the file.
  static void require(const LibrarySearch& search);

  // Null if it has no such symbol.
  void* find(const char* name) const;
  // These two throw DependencyError instead.
  void* symbol(const char* name) const;
  template <class Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }
  // As it was opened: a path, or a bare file name.
  const std::string& path() const { return path_; }

 private:
  void* handle_ = nullptr;
  std::string path_;
};

// Empty if the variable is not set.
std::string environment(const char* name);
// Whether the variable is 1. Throws ValueError unless it is that, 0 or empty.
bool is_switched_on(const char* name);

}  // namespace steppe::system
