#include "runtime/workspace.h"

#include <atomic>
#include <utility>

#include "graph/storage.h"

namespace steppe::runtime {

// Mappings form a list that only grows, so taking one needs no lock. A fork could leave a lock held
// for ever.
struct Workspace::Mapping {
  std::atomic<bool> in_use = true;
  Mapping* next = nullptr;
  std::byte* data = nullptr;
  std::int64_t bytes = 0;

  static Mapping* take() {
    static std::atomic<Mapping*> first = nullptr;
    for (Mapping* mapping = first; mapping != nullptr; mapping = mapping->next) {
      if (!mapping->in_use.exchange(true)) return mapping;
    }
    auto* const added = new Mapping{.next = first};
    while (!first.compare_exchange_weak(added->next, added)) {
    }
    return added;
  }

  void grow_to(std::int64_t wanted) {
    if (bytes > 0) graph::unmap_pages(data, std::exchange(bytes, 0));
    data = graph::map_pages(wanted);
    bytes = wanted;
  }
};

Workspace::Workspace(std::int64_t bytes) : mapping_(Mapping::take()) {
  try {
    if (mapping_->bytes < bytes) mapping_->grow_to(bytes);
  } catch (...) {
    mapping_->in_use = false;
    throw;
  }
}

Workspace::~Workspace() { mapping_->in_use = false; }

std::byte* Workspace::data() const { return mapping_->data; }

}  // namespace steppe::runtime
