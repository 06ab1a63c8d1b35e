// Which positions a Scan or a While takes, for whatever runs one.
#pragma once

#include <algorithm>
#include <cstring>

#include "graph/node.h"

namespace steppe::graph {

// Each `first` is the memory of the loop's first carry. A Scan, which may have none, reads nothing.
class LoopSteps {
 public:
  explicit LoopSteps(const Node& loop)
      : length_(loop.attributes.scan.length),
        reverse_(loop.attributes.scan.reverse),
        has_flag_(loop.op == Op::While && loop.inputs[0].dtype() == DType::Bool),
        has_count_(loop.op == Op::While && !has_flag_) {}
  // As a Scan that runs forwards.
  explicit LoopSteps(std::int64_t length) : length_(length) {}

  bool has_flag() const { return has_flag_; }
  bool has_count() const { return has_count_; }

  // Before the first step: how many it takes, unless it stops.
  std::int64_t total(const std::byte* first) const {
    std::int64_t count = length_;
    if (has_count_) std::memcpy(&count, first, sizeof count);
    return std::clamp<std::int64_t>(count, 0, length_);
  }
  // Before each step.
  bool stops(const std::byte* first) const { return has_flag_ && *first == std::byte{0}; }
  std::int64_t position(std::int64_t step, std::int64_t total) const {
    return reverse_ ? total - 1 - step : step;
  }

 private:
  std::int64_t length_;
  bool reverse_ = false, has_flag_ = false, has_count_ = false;
};

}  // namespace steppe::graph
