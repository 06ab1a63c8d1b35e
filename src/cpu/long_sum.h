// A float32 sum to which a loop adds so often that it must spill into float64. See steps/spill.h.
#pragma once

#include <cstring>

#include "cpu/builder.h"
#include "cpu/steps/spill.h"

namespace steppe::cpu {

class LongSum {
 public:
  // Whether result `index` of a loop or RowBlocks needs a LongSum, if one thread runs `rounds`
  // iterations. If so, the result needs its own memory, in C order and starting as zeros.
  static bool is_needed(const graph::Node& loop, std::size_t index, std::int64_t rounds);

  // Construct it inside the loop's scope.
  LongSum(Builder& builder, const graph::Node& loop, std::size_t index, const Place& running);

  void start(const Frame& frame) const {
    std::memset(frame[totals_], 0, elements_ * sizeof(double));
  }
  void after(std::int64_t rounds, const Frame& frame) const {
    if (rounds % period_ == 0) spill(frame[running_], frame[totals_], elements_);
  }
  void finish(const Frame& frame) const { unspill(frame[running_], frame[totals_], elements_); }

 private:
  std::int64_t elements_, period_;
  Operand running_, totals_;
};

}  // namespace steppe::cpu
