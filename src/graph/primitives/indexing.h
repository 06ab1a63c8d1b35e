// What Gather and Scatter share: (B..., n, R...) is indexed by (B..., I...).
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include "graph/node.h"

namespace steppe::graph {

// What the error for a bad index says. The texts are interned.
struct IndexCheck {
  const std::string* caller;
  const std::string* label;
  std::int64_t length;
  bool wraps_negative;

  [[noreturn]] void fail(std::int64_t index) const;
  bool operator==(const IndexCheck&) const = default;
};

// Reads the indices of a node whose primitive has an `index_range`.
class CheckedIndices {
 public:
  explicit CheckedIndices(const Node& node);

  // Index number `position`, counted from the start of its axis. Throws IndexError.
  std::int64_t at(const std::byte* indices, std::int64_t position) const {
    const std::int64_t given = wide_ ? reinterpret_cast<const std::int64_t*>(indices)[position]
                                     : reinterpret_cast<const std::int32_t*>(indices)[position];
    const std::int64_t index = given < 0 && check_.wraps_negative ? given + check_.length : given;
    // The error names the first element that is missing.
    if (index < 0 || index > last_)
      check().fail(index < 0 ? given : std::max(index, check_.length));
    return index;
  }

  IndexCheck check() const { return check_; }

 private:
  IndexCheck check_{};
  std::int64_t last_;
  bool wide_;
};

class IndexedRows {
 public:
  explicit IndexedRows(const Node& node);

  // The number of elements in B, the length of the indexed axis, and the numbers of elements in I
  // and in R.
  std::int64_t batch, length, count, width;

  // The row of (batch * length, width) that index number `position` of (batch * count) names.
  // Throws IndexError.
  std::int64_t row(const std::byte* indices, std::int64_t position) const {
    const std::int64_t index = indices_.at(indices, position);
    return (batch == 1 ? 0 : count == 1 ? position : position / count) * length + index;
  }

  IndexCheck check() const { return indices_.check(); }

 private:
  CheckedIndices indices_;
};

}  // namespace steppe::graph
