#include "cpu/steps/product_lookahead.h"

#include <algorithm>

namespace steppe::cpu {
namespace {

using runtime::Range;

// The next block of b is prefetched during the last so many blocks of rows. Any earlier, it would
// be evicted again. On Zen 5, 8 and 14 did no better.
constexpr std::int64_t kRowBlocksForB = 4;

// The block that follows `some`, of the size of `first`. It is empty at the end of `all`.
Range after(Range some, Range first, Range all) {
  return {some.end, std::min(all.end, some.end + first.size())};
}

}  // namespace

ProductLookahead::ProductLookahead(const MatrixProduct& product, const MatrixProduct::Addresses& at,
                                   const ProductBlock& all)
    : product_(product), at_(at), all_(all) {
  const std::int64_t columns = columns_of(all.panels).size();
  const std::int64_t cached = cached_bytes(product, at);
  streams_rows_ = bytes_by_rows(product, all.rows.size(), all.depth.size(), columns) > cached;
  streams_b_ = bytes_of_b(product, all.depth.size(), columns) > cached;
}

Range ProductLookahead::columns_of(Range panels) const {
  const Panel& last = product_.panels[panels.end - 1];
  return {product_.panels[panels.begin].first_column, last.first_column + last.columns};
}

// It leaves out a matrix that repeats, or whose elements are adjacent along neither axis.
void ProductLookahead::add(const std::byte* matrix, Strides strides, std::int64_t size, Range rows,
                           Range columns) {
  if (strides.row == 0 || strides.column == 0 || rows.size() == 0 || columns.size() == 0) return;
  const std::byte* const start =
      matrix + (rows.begin * strides.row + columns.begin * strides.column) * size;
  if (strides.column == 1) {
    wanted_[count_++] = {start, columns.size() * size, rows.size(), strides.row * size};
  } else if (strides.row == 1) {
    wanted_[count_++] = {start, rows.size() * size, columns.size(), strides.column * size};
  }
}

void ProductLookahead::add_runs_of_a(const ProductBlock& next) {
  const auto& [lines, runs] = *product_.a_runs;
  // Windows that overlap have been read in part already.
  if (runs.stride == 1 && lines.stride < runs.length) return;
  const std::int64_t size = product_.kernels->lane_bytes;
  const std::int64_t row = next.rows.begin % lines.length;
  const Range rows{row, std::min(lines.length, row + next.rows.size())};
  const std::int64_t line_start = lines.starts[next.rows.begin / lines.length];
  for (std::int64_t k = next.depth.begin; k < next.depth.end && count_ < kMostRuns;) {
    const Range some{k % runs.length, std::min(runs.length, k % runs.length + next.depth.end - k)};
    add(at_.a + (line_start + runs.starts[k / runs.length]) * size, {lines.stride, runs.stride},
        size, rows, some);
    k += some.size();
  }
}

void ProductLookahead::add_rows(const ProductBlock& next) {
  const ProductKernels& kernels = *product_.kernels;
  if (product_.a_runs) {
    add_runs_of_a(next);
  } else if (!product_.a_is_packed) {
    add(at_.a, product_.a, kernels.element_bytes, next.rows, next.depth);
  }
  const Range columns = columns_of(next.panels);
  if (next.depth.begin == 0 && at_.addend != nullptr && at_.addend != at_.out)
    add(at_.addend, product_.addend, kernels.lane_bytes, next.rows, columns);
  add(at_.out, product_.out, kernels.lane_bytes, next.rows, columns);
}

void ProductLookahead::add_share_of_b(const ProductBlock& next, std::int64_t share,
                                      std::int64_t shares) {
  Range depth = next.depth, columns = columns_of(next.panels);
  Range& outer = product_.b.column == 1 ? depth : columns;
  const Range some = runtime::share_of(outer.size(), share, shares);
  outer = {outer.begin + some.begin, outer.begin + some.end};
  add(at_.b, product_.b, product_.kernels->element_bytes, depth, columns);
}

Lookahead* ProductLookahead::during(const ProductBlock& block) {
  if (block.rows.begin == all_.rows.begin && block.depth.begin == 0 &&
      block.panels.begin == all_.panels.begin) {
    first_ = block;
  }
  // The first block that has another part of b.
  ProductBlock later{first_.rows, after(block.depth, first_.depth, all_.depth), block.panels};
  if (later.depth.size() == 0)
    later = {first_.rows, first_.depth, after(block.panels, first_.panels, all_.panels)};
  const bool has_later = later.panels.size() > 0;
  const auto blocks_of = [&](std::int64_t rows) {
    return (rows + first_.rows.size() - 1) / first_.rows.size();
  };
  const std::int64_t blocks_left = blocks_of(all_.rows.end - block.rows.end);

  count_ = 0;
  if (streams_rows_ && blocks_left > 0) {
    add_rows({after(block.rows, first_.rows, all_.rows), block.depth, block.panels});
  } else if (streams_rows_ && has_later) {
    add_rows(later);
  }
  const std::int64_t shares = std::min(blocks_of(all_.rows.size()), kRowBlocksForB);
  if (streams_b_ && has_later && blocks_left < shares)
    add_share_of_b(later, shares - 1 - blocks_left, shares);
  lookahead_ = {wanted_.data(), wanted_.data() + count_};
  return &lookahead_;
}

}  // namespace steppe::cpu
