// Chooses among the kernels of product_tile.h, and into how many parts to split the depth
// (split-K).
#include <algorithm>

#include "gpu/kernels/product_tile.h"
#include "steppe/config.h"

namespace steppe::gpu {
namespace {

// A deep product with few tiles, such as the gradient of a convolution's filters, would leave the
// GPU idle unless its depth is split. In a loop, only a very deep product repays the extra launch.
// The sizes are estimates.
std::int64_t parts_for(const Product& p, std::int64_t threads, std::int64_t enough_threads,
                       bool is_in_loop) {
  constexpr std::int64_t kDepthOfAPart = 256, kVeryDeep = 1 << 15;
  const std::int64_t depth = p.axes.k;
  if ((is_in_loop && depth < kVeryDeep) || !is_float(p.dtype()) || !p.out.edges.empty()) return 1;
  const std::int64_t to_fill = enough_threads / std::max<std::int64_t>(threads, 1);
  // The tensor-core kernel has no compensated summation, so its depth is also split to keep each
  // sum short.
  const std::int64_t to_shorten = is_half(p.dtype()) ? depth / kVeryDeep : 1;
  return std::max({std::int64_t{1}, std::min(to_fill, depth / kDepthOfAPart), to_shorten});
}

}  // namespace

bool has_tensor_kernel(DType dtype, const Traits& traits) {
  // Enough for the stages of the largest tile in tensor_product.cpp.
  constexpr std::int64_t kSharedBytes = 60 << 10;
  return traits.architecture >= 80 && traits.shared_bytes >= kSharedBytes &&
         (is_half(dtype) || (dtype == DType::Float32 && config::allow_tf32()));
}

void emit_own_product(Builder& builder, Product p, const std::string& name) {
  // About two groups for each multiprocessor of a large GPU. The thin kernel needs fewer registers,
  // so it aims at four times as many threads.
  constexpr std::int64_t kEnoughThreads = std::int64_t{256} * kGroupThreads;
  const Traits& traits = builder.traits();
  const graph::DotAxes& axes = p.axes;
  const bool is_thin =
      axes.n <= 2 && axes.k > 0 && axes.k_axes > 0 && is_float(p.dtype()) && !p.addend;
  const bool on_tensor_cores =
      !is_thin && has_tensor_kernel(p.dtype(), traits) && suits_tensor_cores(p);
  const ProductTiling tiling = on_tensor_cores ? tensor_tiling(p) : plain_tiling(p, traits);
  const std::int64_t tiles =
      axes.batch * ceil_div(axes.m, tiling.rows) * ceil_div(axes.n, tiling.columns);
  p.parts =
      is_thin ? parts_for(p, axes.batch * axes.m * axes.n, 4 * kEnoughThreads, builder.is_in_loop())
              : parts_for(p, tiles * kGroupThreads, kEnoughThreads, builder.is_in_loop());
  Place whole = p.out.place;
  whole.layout.offset += p.out.shift;
  if (p.parts > 1)
    p.out = {builder.allocate({p.sum_dtype(), graph::joined(Shape{p.parts}, whole.shape())})};

  const std::string text =
      graph::message(name, " ", to_string(p.factors[0].place), " x ", to_string(p.factors[1].place),
                     p.addend ? " + " + to_string(*p.addend) : "", " -> ", to_string(p.out.place),
                     on_tensor_cores ? " on tensor cores" : "");
  builder.launch({text, axes.flops(), p.dtype()}, [&](Source& source) {
    if (is_thin) return write_thin_product(source, p);
    (on_tensor_cores ? write_tensor_product : write_plain_product)(source, p, tiling);
  });
  if (p.parts > 1) emit_fold_of_parts(builder, {graph::Op::Add}, {p.out.place}, {{whole}});
}

}  // namespace steppe::gpu
