// What Gather and Scatter share: (B..., n, R...) is indexed by (B..., I...).
#pragma once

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

class IndexedRows {
 public:
  explicit IndexedRows(const Node& node);

  // Elements in B, along the indexed axis, in I and in R.
  std::int64_t batch, length, count, width;

  // The row of (batch * length, width) that index number `position` of (batch * count) names.
  // Throws IndexError.
  std::int64_t row(const std::byte* indices, std::int64_t position) const {
    const std::int64_t given = wide_ ? reinterpret_cast<const std::int64_t*>(indices)[position]
                                     : reinterpret_cast<const std::int32_t*>(indices)[position];
    const std::int64_t index = given < 0 && wrap_negative_ ? given + length : given;
    if (index < 0 || index >= length) check().fail(given);
    return (batch == 1 ? 0 : count == 1 ? position : position / count) * length + index;
  }

  IndexCheck check() const { return {caller_, label_, length, wrap_negative_}; }

 private:
  bool wide_;
  bool wrap_negative_;
  const std::string* caller_;
  const std::string* label_;
};

}  // namespace steppe::graph
