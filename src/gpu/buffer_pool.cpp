#include "gpu/buffer_pool.h"

#include <algorithm>
#include <bit>

#include "graph/message.h"
#include "runtime/gpu_account.h"
#include "runtime/launch.h"
#include "runtime/memory_limit.h"

namespace steppe::gpu {
namespace {

// When more than this lies unused, a request for a new size releases all spare blocks. An estimate.
constexpr std::int64_t kMostSpareBytes = std::int64_t{256} << 20;

// Rounds a size up by at most a sixteenth, so that similar sizes share buffers. It never adds more
// than a GPU's large page of 2 MB.
std::int64_t size_class(std::int64_t bytes) {
  const auto unit = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(bytes) / 16);
  const std::int64_t step = std::clamp<std::int64_t>(unit, 256, 2 << 20);
  return std::max(step, ceil_div(bytes, step) * step);
}

}  // namespace

BufferPool::Lease::~Lease() {
  if (pool_ == nullptr || pool_->process_ != getpid()) return;
  const std::lock_guard lock(pool_->mutex_);
  // Spares are kept sorted, so that a loop gets the same buffers in every step, whatever order it
  // returned them in. Its recordings, which are keyed by address, then stay valid.
  std::vector<Block>& alike = pool_->spares_[block.bytes];
  alike.insert(std::ranges::lower_bound(alike, block.handle, std::greater(), &Block::handle),
               block);
  pool_->spare_bytes_ += block.bytes;
}

BufferPool::Lease BufferPool::take(std::int64_t bytes) {
  bytes = std::max(bytes, std::min(size_class(bytes), driver_.traits().largest_buffer));
  do {
    if (const Block block = find_or_allocate(bytes); block.handle != 0) return {*this, block};
  } while (make_room_(bytes));
  // Something else has taken memory since the program was planned, so the next attempt must plan it
  // again.
  runtime::invalidate_programs();
  throw MemoryError(graph::message(driver_.traits().name, " has no room for a buffer of ",
                                   runtime::megabytes(bytes), ", beside the ",
                                   runtime::megabytes(held_bytes_), " that this step holds"));
}

// A quarter of the memory, up to a limit, is left to the driver and its libraries for kernels,
// graphs and scratch.
std::int64_t BufferPool::capacity() {
  constexpr std::int64_t kMostReserved = std::int64_t{256} << 20;
  const std::int64_t all =
      std::min(driver_.traits().memory_bytes, driver_.free_bytes() + held_bytes_);
  return all - std::min(all / 4, kMostReserved);
}

BufferPool::Block BufferPool::find_or_allocate(std::int64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (std::vector<Block>& alike = spares_[bytes]; !alike.empty()) {
    const Block block = alike.back();
    alike.pop_back();
    spare_bytes_ -= bytes;
    return block;
  }
  if (spare_bytes_ > kMostSpareBytes) release_spares();
  if (const Handle handle = allocate(bytes); handle != 0) return {handle, bytes};
  release_spares();
  return {allocate(bytes), bytes};
}

Handle BufferPool::allocate(std::int64_t bytes) {
  // OpenCL may grant a buffer that it has no room for, and fail in the middle of a step.
  const bool may_fit = held_bytes_ + bytes <= driver_.traits().memory_bytes;
  const Handle handle = may_fit ? driver_.allocate(bytes) : 0;
  if (handle == 0) return 0;
  held_bytes_ += bytes;
  runtime::GpuAccount& account = runtime::gpu_account;
  ++account.allocations;
  account.held_bytes += bytes;
  account.peak_bytes = std::max<std::int64_t>(account.peak_bytes, account.held_bytes);
  return handle;
}

void BufferPool::release_spares() {
  driver_.finish();
  for (const auto& [bytes, alike] : std::exchange(spares_, {})) {
    for (const Block& block : alike) driver_.release(block.handle);
  }
  held_bytes_ -= spare_bytes_;
  runtime::gpu_account.held_bytes -= std::exchange(spare_bytes_, 0);
}

}  // namespace steppe::gpu
