#include "cpu/jit/fused_loop.h"

#include <unordered_map>

#include "cpu/jit/loop_writer.h"
#include "cpu/loops.h"
#include "graph/state_lock.h"
#include "graph/structure.h"

namespace steppe::cpu::jit {

std::optional<graph::Op> op_of(graph::TileLoop loop, DType from, DType to) {
  if (loop == nullptr) return std::nullopt;
  if (is_fusable_cast(from, to) && loop == kernels().cast(from, to))
    return from == to ? graph::Op::Identity : graph::Op::Cast;
  for (const graph::Op op : fusable_ops(from)) {
    if (loop == kernels().elementwise(op, from)) return op;
  }
  return std::nullopt;
}

std::shared_ptr<const FusedLoop> fused_loop(const Formula& formula) {
  graph::Encoding key{vector_bytes(), std::ssize(formula.values)};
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
  auto loop = std::make_shared<const FusedLoop>(write_loop(formula, vector_bytes()));
  if (!loop->is_ready()) return nullptr;
  shared = loop;
  return loop;
}

}  // namespace steppe::cpu::jit
