#include "cpu/jit/code.h"

#include <sys/mman.h>

#include <cstring>

#include "graph/state_lock.h"
#include "steppe/config.h"

namespace steppe::cpu::jit {

// Pages are never writable and executable at once, so each piece of code has its own pages.
Code::Code(const std::vector<std::uint8_t>& bytes) {
  // The start is staggered. Loops that all began a page would crowd a few sets of the instruction
  // cache.
  static std::size_t made = 0;
  const std::size_t start = made++ * 7 % 32 * 64;
  bytes_ = start + bytes.size();
  pages_ = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages_ == MAP_FAILED) return;
  void* const entry =
      std::memcpy(static_cast<std::byte*>(pages_) + start, bytes.data(), bytes.size());
  if (mprotect(pages_, bytes_, PROT_READ | PROT_EXEC) == 0) entry_ = entry;
}

Code::~Code() {
  if (pages_ != MAP_FAILED) munmap(pages_, bytes_);
}

int vector_bytes() {
  const graph::StateLock lock;
  static const bool is_allowed = Code({0}).is_ready();
  if (!is_allowed) return 0;
  const std::string isa = config::isa();
  return isa.starts_with("avx512") ? 64 : isa == "avx2" ? 32 : 0;
}

}  // namespace steppe::cpu::jit
