#include "cpu/jit/fused_loop.h"

#include <sys/mman.h>

#include <cstring>
#include <unordered_map>

#include "cpu/jit/avx2.h"
#include "cpu/loops.h"
#include "graph/state_lock.h"
#include "graph/structure.h"
#include "steppe/config.h"

namespace steppe::cpu::jit {

// Pages are never writable and executable at once, so each loop has its own.
FusedLoop::FusedLoop(const std::vector<std::uint8_t>& code) {
  // Loops that all began a page would crowd a few sets of the instruction cache.
  static std::size_t made = 0;
  const std::size_t start = made++ * 7 % 32 * 64;
  bytes_ = start + code.size();
  pages_ = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages_ == MAP_FAILED) return;
  void* const entry =
      std::memcpy(static_cast<std::byte*>(pages_) + start, code.data(), code.size());
  if (mprotect(pages_, bytes_, PROT_READ | PROT_EXEC) == 0)
    entry_ = reinterpret_cast<decltype(entry_)>(entry);
}

FusedLoop::~FusedLoop() {
  if (pages_ != MAP_FAILED) munmap(pages_, bytes_);
}

bool is_available() {
  const graph::StateLock lock;
  static const bool is_allowed = FusedLoop({0}).is_ready();
  return is_allowed && config::isa() == "avx2";
}

std::optional<graph::Op> op_of(graph::TileLoop loop, DType from, DType to) {
  if (loop == nullptr) return std::nullopt;
  if (avx2_converts(from, to) && loop == kernels().cast(from, to))
    return from == to ? graph::Op::Identity : graph::Op::Cast;
  for (const graph::Op op : avx2_ops(from)) {
    if (loop == kernels().elementwise(op, from)) return op;
  }
  return std::nullopt;
}

std::shared_ptr<const FusedLoop> fused_loop(const Formula& formula) {
  graph::Encoding key{std::ssize(formula.values)};
  for (const Formula::Value& value : formula.values)
    key.insert(key.end(), {static_cast<int>(value.dtype), value.operand, value.repeats});
  for (const Formula::Operation& each : formula.operations)
    key.insert(key.end(),
               {static_cast<int>(each.op), each.out, each.in[0], each.in[1], each.in[2]});

  const graph::StateLock lock;
  static auto* const known =
      new std::unordered_map<graph::Encoding, std::weak_ptr<const FusedLoop>, graph::EncodingHash>;
  static std::size_t next_sweep = 0;
  if (known->size() >= next_sweep) {
    std::erase_if(*known, [](const auto& entry) { return entry.second.expired(); });
    next_sweep = 2 * known->size() + 64;
  }
  std::weak_ptr<const FusedLoop>& shared = (*known)[key];
  if (auto loop = shared.lock()) return loop;
  auto loop = std::make_shared<const FusedLoop>(avx2_code(formula));
  if (!loop->is_ready()) return nullptr;
  shared = loop;
  return loop;
}

}  // namespace steppe::cpu::jit
