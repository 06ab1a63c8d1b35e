// What a product too large for the cache prefetches while it multiplies one block: the next block's
// part of each matrix. Packing and multiplying then find them in the cache.
#pragma once

#include <algorithm>
#include <array>

#include "cpu/steps/matrix_product.h"

namespace steppe::cpu {

struct ProductBlock {
  runtime::Range rows, depth, panels;
};

class ProductLookahead {
 public:
  // Whether this thread's part of the product has a matrix that is worth asking for.
  static bool is_needed(const MatrixProduct& product, const MatrixProduct::Addresses& at,
                        std::int64_t rows, std::int64_t depth, std::int64_t columns) {
    return std::max(bytes_by_rows(product, rows, depth, columns),
                    bytes_of_b(product, depth, columns)) > cached_bytes(product, at);
  }

  // `all` is this thread's part of the product.
  ProductLookahead(const MatrixProduct& product, const MatrixProduct::Addresses& at,
                   const ProductBlock& all);

  // Blocks follow each other by rows, then by depth, and then by panels. The first one's size
  // is taken for that of the others.
  Lookahead* during(const ProductBlock& block);

 private:
  static constexpr std::size_t kMostRuns = 16;

  // Smaller matrices are likely to be in the cache already. If an enclosing loop has its own memory
  // to prefetch, only much larger matrices take its place.
  static std::int64_t cached_bytes(const MatrixProduct& product,
                                   const MatrixProduct::Addresses& at) {
    return at.lookahead != nullptr ? product.cache_bytes : product.cache_bytes / 4;
  }
  static std::int64_t bytes_by_rows(const MatrixProduct& product, std::int64_t rows,
                                    std::int64_t depth, std::int64_t columns) {
    return rows * (depth * product.kernels->element_bytes + columns * product.kernels->lane_bytes);
  }
  static std::int64_t bytes_of_b(const MatrixProduct& product, std::int64_t depth,
                                 std::int64_t columns) {
    return product.b_is_packed ? 0 : depth * columns * product.kernels->element_bytes;
  }

  runtime::Range columns_of(runtime::Range panels) const;
  void add(const std::byte* matrix, Strides strides, std::int64_t size, runtime::Range rows,
           runtime::Range columns);
  void add_runs_of_a(const ProductBlock& next);
  void add_rows(const ProductBlock& next);
  void add_share_of_b(const ProductBlock& next, std::int64_t share, std::int64_t shares);

  const MatrixProduct& product_;
  const MatrixProduct::Addresses& at_;
  const ProductBlock all_;
  ProductBlock first_;
  bool streams_rows_, streams_b_;
  std::array<MemoryRows, kMostRuns + 3> wanted_;
  std::size_t count_;
  Lookahead lookahead_;
};

}  // namespace steppe::cpu
