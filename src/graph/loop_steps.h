// Which positions a Scan or a While visits, and when it stops. The interpreter and the devices
// share it.
#pragma once

#include <algorithm>
#include <cstring>

#include "graph/node.h"

namespace steppe::graph {

// Each argument `first` points to the loop's first carry, which holds a While's flag or count. For
// a Scan it is not read, and may be null.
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

  // Call it before the first step. It gives the number of steps, unless the flag stops the loop
  // earlier.
  std::int64_t total(const std::byte* first) const {
    std::int64_t count = length_;
    if (has_count_) std::memcpy(&count, first, sizeof count);
    return std::clamp<std::int64_t>(count, 0, length_);
  }
  // Call it before each step.
  bool stops(const std::byte* first) const { return has_flag_ && *first == std::byte{0}; }
  std::int64_t position(std::int64_t step, std::int64_t total) const {
    return reverse_ ? total - 1 - step : step;
  }

 private:
  std::int64_t length_;
  bool reverse_ = false, has_flag_ = false, has_count_ = false;
};

}  // namespace steppe::graph
