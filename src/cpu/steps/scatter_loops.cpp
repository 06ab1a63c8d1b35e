#include "cpu/steps/scatter_loops.h"

#include <cstring>
#include <type_traits>

#include "cpu/loops.h"

namespace steppe::cpu {
namespace {

using graph::Op;

// Max and Min propagate NaN. They are written so that only a NaN takes a branch.
template <Op kFold, class T>
T fold_element(T held, T update) {
  if constexpr (kFold == Op::Identity) {
    return update;
  } else if constexpr (kFold == Op::Add && std::is_integral_v<T>) {
    using Unsigned = std::make_unsigned_t<T>;
    return static_cast<T>(static_cast<Unsigned>(held) + static_cast<Unsigned>(update));
  } else if constexpr (kFold == Op::Add) {
    return held + update;
  } else {
    if (held != held) [[unlikely]]  // NOLINT(misc-redundant-expression)
      return held;
    return (kFold == Op::Max ? held > update : held < update) ? held : update;
  }
}

template <Op kFold, class T, bool kIsSingle>
void scatter_narrow(const IndexWalk& walk, runtime::Range some, const Scattering& work) {
  const std::int64_t columns = kIsSingle ? 1 : work.columns, length = walk.length;
  walk(some, [=](std::int64_t position, std::int64_t batch, std::int64_t index, bool is_masked) {
    if (is_masked) return;
    const auto* from = reinterpret_cast<const T*>(work.updates + position * work.update_stride);
    T* const to = reinterpret_cast<T*>(work.table) + (batch * length + index) * columns;
    for (std::int64_t i = 0; i < columns; ++i) to[i] = fold_element<kFold>(to[i], from[i]);
  });
}

template <Op kFold, class T>
ScatterLoop::Narrow narrow_loop(std::int64_t width) {
  return width == 1 ? scatter_narrow<kFold, T, true> : scatter_narrow<kFold, T, false>;
}

template <class T>
ScatterLoop::Narrow narrow_loop(Op fold, std::int64_t width) {
  switch (fold) {
    case Op::Identity: return narrow_loop<Op::Identity, T>(width);
    case Op::Add: return narrow_loop<Op::Add, T>(width);
    case Op::Max: return narrow_loop<Op::Max, T>(width);
    case Op::Min: return narrow_loop<Op::Min, T>(width);
    default: return nullptr;
  }
}

// Null for rows that fill a vector, and for folds and dtypes without a narrow loop.
ScatterLoop::Narrow narrow_loop(Op fold, DType dtype, std::int64_t width) {
  constexpr std::int64_t kLeastVectorWidth = 8;
  if (width >= kLeastVectorWidth) return nullptr;
  if (dtype == DType::Float32) return narrow_loop<float>(fold, width);
  if (dtype == DType::Float64) return narrow_loop<double>(fold, width);
  if (dtype == DType::Int32) return narrow_loop<std::int32_t>(fold, width);
  if (dtype == DType::Int64) return narrow_loop<std::int64_t>(fold, width);
  if (fold != Op::Identity || size_of(dtype) > 2) return nullptr;
  return size_of(dtype) == 1 ? narrow_loop<Op::Identity, std::uint8_t>(width)
                             : narrow_loop<Op::Identity, std::uint16_t>(width);
}

}  // namespace

ScatterLoop::ScatterLoop(Op fold, DType dtype, std::int64_t width)
    : fold_(fold),
      narrow_(narrow_loop(fold, dtype, width)),
      kernels_(fold == Op::Identity || fold == Op::Mul ? nullptr : fold_kernels(dtype)),
      row_loop_(fold == Op::Identity ? cast_loop(dtype, dtype) : elementwise_loop(fold, dtype)) {}

void ScatterLoop::operator()(const IndexWalk& walk, runtime::Range some,
                             const Scattering& work) const {
  if (narrow_ != nullptr) return narrow_(walk, some, work);
  constexpr std::int64_t kAtOnce = 256;
  RowPair pairs[kAtOnce];
  for (std::int64_t first = some.begin; first < some.end; first += kAtOnce) {
    RowPair* end = pairs;
    const std::byte* update = work.updates + first / work.repeats * work.update_stride;
    std::int64_t left = work.repeats - first % work.repeats;
    // The rows are selected without a branch, since it could not be predicted.
    walk({first, std::min(some.end, first + kAtOnce)},
         [&end, &update, &left, work, length = walk.length](std::int64_t, std::int64_t batch,
                                                            std::int64_t index, bool is_masked) {
           const std::int64_t row = batch * length + index;
           *end = {update, work.table + row * work.row_stride};
           if (--left == 0) {
             update += work.update_stride;
             left = work.repeats;
           }
           end += static_cast<int>(work.owner.owns(row)) & static_cast<int>(!is_masked);
         });
    fold_rows(pairs, end - pairs, work.columns);
  }
}

void ScatterLoop::fold_rows(const RowPair* pairs, std::int64_t count, std::int64_t columns) const {
  if (kernels_ != nullptr) return kernels_->fold_rows(fold_, pairs, count, columns);
  for (const RowPair* pair = pairs; pair != pairs + count; ++pair)
    row_loop_({.columns = columns, .out = pair->to, .in = {{pair->from}, {pair->to}}});
}

}  // namespace steppe::cpu
