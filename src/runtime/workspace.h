// The memory that a program uses while it runs.
#pragma once

#include <cstddef>
#include <cstdint>

namespace steppe::runtime {

// Borrows one of the process's workspaces: there is one for each concurrent run, as large as the
// largest program that has used it. Throws std::bad_alloc.
class Workspace {
 public:
  explicit Workspace(std::int64_t bytes);
  ~Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  // Aligned to a page.
  std::byte* data() const;

 private:
  struct Mapping;
  Mapping* mapping_;
};

}  // namespace steppe::runtime
