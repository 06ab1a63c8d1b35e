// How the steps of Gather and Scatter go through their indices.
#pragma once

#include <algorithm>
#include <optional>

#include "cpu/builder.h"
#include "graph/primitives/indexing.h"
#include "runtime/thread_pool.h"

namespace steppe::cpu {

// A node's indices and mask, with their addresses in one run of the program.
struct IndexWalk {
  graph::CheckedIndices checked;
  std::int64_t length, count;
  bool is_wide;
  // The distance from one batch's indices to the next batch's, counted in indices.
  std::int64_t batch_stride;
  const std::byte* indices = nullptr;
  // Null, or a flag for each position.
  const std::byte* mask = nullptr;

  // Calls visit(position, batch, index, is_masked) for a range of the batch * count positions, in
  // order. Throws at a bad index, even if it is masked.
  template <class Visit>
  void operator()(runtime::Range some, Visit visit) const {
    if (some.size() == 0) return;
    if (mask != nullptr) {
      is_wide ? walk<std::int64_t, true>(some, visit) : walk<std::int32_t, true>(some, visit);
    } else {
      is_wide ? walk<std::int64_t, false>(some, visit) : walk<std::int32_t, false>(some, visit);
    }
  }

 private:
  template <class Index, bool kHasMask, class Visit>
  [[gnu::always_inline]] void walk(runtime::Range some, Visit& visit) const {
    // Local copies, which the compiler knows that the visitor's stores cannot alias.
    const auto limit = static_cast<std::uint64_t>(length);
    const std::int64_t each = count, stride = batch_stride;
    const auto* const all = reinterpret_cast<const Index*>(indices);
    const std::byte* const flags = mask;
    std::int64_t position = some.begin;
    for (std::int64_t batch = position < each ? 0 : position / each; position < some.end; ++batch) {
      const Index* next = all + batch * stride + (position - batch * each);
      for (const std::int64_t end = std::min(some.end, (batch + 1) * each); position < end;
           ++position, ++next) {
        std::int64_t index = *next;
        if (static_cast<std::uint64_t>(index) >= limit) [[unlikely]]
          index = checked.at(reinterpret_cast<const std::byte*>(next), 0);
        visit(position, batch, index, kHasMask && flags[position] != std::byte{0});
      }
    }
  }
};

// A node's indices and mask while its step is being built. Construct it before the step's calls of
// Builder::use, because it may emit copies.
class IndexOperands {
 public:
  // `mask` may be null.
  IndexOperands(Builder& builder, const graph::Node& node, const Place& indices, const Place* mask);

  // Call it just before the step is emitted. It returns a function from a Frame to the IndexWalk.
  auto use(Builder& builder) const {
    const std::optional<Operand> mask = mask_ ? std::optional(builder.use(*mask_)) : std::nullopt;
    return [unbound = walk_, indices = builder.use(indices_), mask](const Frame& frame) {
      IndexWalk walk = unbound;
      walk.indices = frame[indices];
      if (mask) walk.mask = frame[*mask];
      return walk;
    };
  }
  // Such as " at b1(1800,)", for dumps.
  std::string describe() const;

 private:
  Place indices_;
  std::optional<Place> mask_;
  IndexWalk walk_;
};

// Views the place in that shape, with adjacent elements along the last axis. It is copied if no
// view has those.
Place as_rows(Builder& builder, const Place& place, const Shape& shape);
// The cycles to move a node's rows, as far as more threads could reduce them.
double cycles_to_move(const graph::IndexedRows& rows, DType dtype);

}  // namespace steppe::cpu
