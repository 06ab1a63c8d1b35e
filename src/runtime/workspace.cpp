#include "runtime/workspace.h"

#include <sys/mman.h>

#include <atomic>
#include <new>

namespace steppe::runtime {
namespace {

constexpr std::int64_t kHugePage = std::int64_t{2} << 20;

}  // namespace

// Mappings form a list that only grows, so taking one needs no lock, which a fork could strand.
struct Workspace::Mapping {
  std::atomic<bool> in_use = true;
  Mapping* next = nullptr;
  void* region = nullptr;
  std::int64_t region_bytes = 0;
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

  bool grow_to(std::int64_t wanted) {
    if (region != nullptr) munmap(region, region_bytes);
    bytes = 0;
    region_bytes = wanted + kHugePage;
    region =
        mmap(nullptr, region_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (region == MAP_FAILED) {
      region = nullptr;
      return false;
    }
    data = static_cast<std::byte*>(region) + -reinterpret_cast<std::uintptr_t>(region) % kHugePage;
    bytes = wanted;
#ifdef MADV_HUGEPAGE
    // Huge pages spare address translations, and spread evenly over the cache.
    madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
    return true;
  }
};

Workspace::Workspace(std::int64_t bytes) : mapping_(Mapping::take()) {
  if (mapping_->bytes >= bytes || mapping_->grow_to(bytes)) return;
  mapping_->in_use = false;
  throw std::bad_alloc();
}

Workspace::~Workspace() { mapping_->in_use = false; }

std::byte* Workspace::data() const { return mapping_->data; }

}  // namespace steppe::runtime
