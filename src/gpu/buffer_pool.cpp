#include "gpu/buffer_pool.h"

#include <algorithm>
#include <bit>

#include "graph/message.h"
#include "runtime/gpu_account.h"

namespace steppe::gpu {
namespace {

// When more than this lies unused, a request for a new size releases it.
constexpr std::int64_t kMostSpareBytes = std::int64_t{256} << 20;

// Up to a sixteenth more, so that near sizes share buffers.
std::int64_t size_class(std::int64_t bytes) {
  const auto unit = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(bytes) / 16);
  const std::int64_t step = std::max<std::int64_t>(unit, 256);
  return std::max(step, (bytes + step - 1) / step * step);
}

}  // namespace

BufferPool::Lease::~Lease() {
  if (pool_ == nullptr || pool_->process_ != getpid()) return;
  const std::lock_guard lock(pool_->mutex_);
  // In order, so that a loop gets the same buffers each time however it gave them back, and finds
  // its recordings.
  std::vector<Block>& alike = pool_->spares_[block.bytes];
  alike.insert(std::ranges::lower_bound(alike, block.handle, std::greater(), &Block::handle),
               block);
  pool_->spare_bytes_ += block.bytes;
}

BufferPool::Lease BufferPool::take(std::int64_t bytes) {
  bytes = std::max(bytes, std::min(size_class(bytes), driver_.traits().largest_buffer));
  const std::lock_guard lock(mutex_);
  if (std::vector<Block>& alike = spares_[bytes]; !alike.empty()) {
    const Block block = alike.back();
    alike.pop_back();
    spare_bytes_ -= bytes;
    return {*this, block};
  }
  if (spare_bytes_ > kMostSpareBytes) release_spares();
  Handle handle = driver_.allocate(bytes);
  if (handle == 0) {
    release_spares();
    handle = driver_.allocate(bytes);
  }
  runtime::GpuAccount& account = runtime::gpu_account;
  if (handle == 0) {
    throw MemoryError(graph::message(driver_.traits().name, " has no room for a buffer of ", bytes,
                                     " bytes, beside the ", account.held_bytes.load(), " in use"));
  }
  ++account.allocations;
  account.held_bytes += bytes;
  account.peak_bytes = std::max<std::int64_t>(account.peak_bytes, account.held_bytes);
  return {*this, {handle, bytes}};
}

void BufferPool::release_spares() {
  driver_.finish();
  for (const auto& [bytes, alike] : std::exchange(spares_, {})) {
    for (const Block& block : alike) driver_.release(block.handle);
  }
  runtime::gpu_account.held_bytes -= std::exchange(spare_bytes_, 0);
}

}  // namespace steppe::gpu
