#include "graph/storage.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <new>
#include <utility>

namespace steppe::graph {
namespace {

constexpr std::size_t kAlignment = 64;
constexpr std::int64_t kHugePage = std::int64_t{2} << 20;
// Larger blocks bypass malloc, whose heap would keep them resident after they are freed.
constexpr std::int64_t kLargeBytes = std::int64_t{1} << 20;
constexpr std::int64_t kMaxSpareBytes = std::int64_t{256} << 20;

std::int64_t whole_pages(std::int64_t bytes) {
  static const std::int64_t page = sysconf(_SC_PAGESIZE);
  return (bytes + page - 1) / page * page;
}

// A cache of freed large blocks. A loop asks for the same sizes again, and so saves the page
// faults. A request for a new size first unmaps them all, so that keeping them never raises the
// peak.
class Spares {
 public:
  std::byte* take(std::int64_t bytes) {
    if (busy_.exchange(true)) return nullptr;
    std::byte* found = nullptr;
    for (Block& block : blocks_) {
      if (found == nullptr && block.bytes == bytes) found = std::exchange(block, {}).pages;
    }
    for (Block& block : blocks_) {
      if (found == nullptr && block.bytes > 0)
        unmap_pages(block.pages, std::exchange(block.bytes, 0));
    }
    busy_ = false;
    return found;
  }

  bool keep(std::byte* pages, std::int64_t bytes) {
    if (busy_.exchange(true)) return false;
    Block* vacant = nullptr;
    std::int64_t total = bytes;
    for (Block& block : blocks_) {
      total += block.bytes;
      if (block.bytes == 0) vacant = &block;
    }
    const bool fits = vacant != nullptr && total <= kMaxSpareBytes;
    if (fits) *vacant = {pages, bytes};
    busy_ = false;
    return fits;
  }

 private:
  struct Block {
    std::byte* pages = nullptr;
    std::int64_t bytes = 0;
  };

  // A thread that finds the flag set skips the cache. So nothing ever waits, not even in a forked
  // child.
  std::atomic<bool> busy_ = false;
  std::array<Block, 64> blocks_;
};

constinit Spares spares;

// Aligned by hand: glibc does not reuse a freed aligned block for the next one of the same size,
// so its heap would grow with every step. The byte before the block tells how many were skipped.
std::byte* allocate_small(std::int64_t bytes) {
  auto* const start = static_cast<std::byte*>(::operator new(bytes + kAlignment));
  const std::size_t skipped = kAlignment - reinterpret_cast<std::uintptr_t>(start) % kAlignment;
  start[skipped - 1] = static_cast<std::byte>(skipped);
  return start + skipped;
}

void free_small(std::byte* data) { ::operator delete(data - static_cast<std::size_t>(data[-1])); }

std::byte* allocate(std::int64_t bytes) {
  if (bytes < kLargeBytes) return allocate_small(bytes);
  std::byte* const spare = spares.take(bytes);
  return spare != nullptr ? spare : map_pages(bytes);
}

}  // namespace

std::byte* map_pages(std::int64_t bytes) {
  bytes = whole_pages(bytes);
  void* const region =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (region == MAP_FAILED) throw std::bad_alloc();
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(region) % kHugePage;
  std::byte* const pages = static_cast<std::byte*>(region) + skipped;
  if (skipped > 0) munmap(region, skipped);
  munmap(pages + bytes, kHugePage - skipped);
#ifdef MADV_HUGEPAGE
  // Huge pages spare address translations, and spread evenly over the cache.
  madvise(pages, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return pages;
}

void unmap_pages(std::byte* pages, std::int64_t bytes) { munmap(pages, whole_pages(bytes)); }

Storage::Storage(std::int64_t bytes) : data_(allocate(bytes)), bytes_(bytes) {
  all_storage.add(bytes, 1);
}

void Storage::charge_to(Account& account) {
  if (account_ != nullptr) account_->add(-bytes_, -1);
  account_ = &account;
  account.add(bytes_, 1);
}

Storage::~Storage() {
  // The mirror goes first, because a fork on another thread may be fetching it into `data_`.
  mirror_.reset();
  all_storage.add(-bytes_, -1);
  if (account_ != nullptr) account_->add(-bytes_, -1);
  if (bytes_ < kLargeBytes) {
    free_small(data_);
  } else if (!spares.keep(data_, bytes_)) {
    unmap_pages(data_, bytes_);
  }
}

}  // namespace steppe::graph
