// An amount of work that any implementation would have to do. See needs.h for how it is counted.
#pragma once

namespace steppe::runtime::profiler {

// How many times as fast a core reads its second-level cache as memory: see system/rates.cpp.
inline constexpr double kCacheOverMemory = 5;

struct Need {
  // A layer's inputs, weights and outputs, and the operands and results of its products. Its other
  // intermediate values do not count.
  double bytes = 0;
  // Those of depthwise convolutions and matrix factorisations. Product kernels count their own.
  double flops = 0;
  // Element-wise ops and reductions, in additions.
  double arithmetic = 0;

  void add(const Need& more, double times) {
    bytes += times * more.bytes;
    flops += times * more.flops;
    arithmetic += times * more.arithmetic;
  }
};

}  // namespace steppe::runtime::profiler
