#include "cpu/steps/small_products.h"

#include "cpu/loops.h"
#include "cpu/steps/kernel.h"
#include "cpu/steps/matrix_place.h"
#include "cpu/steps/side_by_side.h"
#include "cpu/steps/tiling.h"
#include "graph/message.h"

namespace steppe::cpu {
namespace {

struct ProductSizes {
  ProductSizes(const Place& a, const Place& b)
      : batch_axes(static_cast<int>(a.shape().size()) - 2),
        count(graph::product_of(a.shape(), 0, batch_axes)),
        m(rows_of(a)),
        k(columns_of(a)),
        n(columns_of(b)),
        lanes(size_of(a.dtype) == 8 ? kernels().fold64.lanes : kernels().fold32.lanes) {}

  // These two are the cycles for one product of the batch, fitted to timings on Zen 3.
  double cycles_side_by_side() const {
    return static_cast<double>(3 * (m * k + k * n + m * n) + m * k * n) /
           static_cast<double>(lanes);
  }
  double cycles_alone() const {
    return 150 + static_cast<double>(n == 1 ? m * k / lanes : (m + 4) * k * ceil_div(n, lanes) / 2);
  }

  int batch_axes;
  std::int64_t count, m, k, n, lanes;
};

std::string describe_products(Builder& builder, const Place& a, const Place& b, const Place& out) {
  builder.count_product(2 * element_count(out.shape()) * columns_of(a), a.dtype);
  return graph::message("product ", to_string(a), " x ", to_string(b), " -> ", to_string(out));
}

}  // namespace

bool multiplies_side_by_side(const Place& a, const Place& b) {
  const ProductSizes sizes(a, b);
  return sizes.count >= sizes.lanes && sizes.m * sizes.k * sizes.n > 0 &&
         sizes.cycles_side_by_side() < sizes.cycles_alone();
}

void emit_products_side_by_side(Builder& builder, const Place& a, const Place& b,
                                const Place& out) {
  const ProductSizes sizes(a, b);
  const std::int64_t m = sizes.m, k = sizes.k, n = sizes.n, size = size_of(a.dtype);
  const Blocks blocks(builder, sizes.count, block_width((m * k + k * n + m * n) * size),
                      sizes.cycles_side_by_side());
  const SideBySide left(builder, a, sizes.batch_axes), right(builder, b, sizes.batch_axes),
      results(builder, out, sizes.batch_axes);
  const std::int64_t b_at = left.bytes(blocks.width()), out_at = b_at + right.bytes(blocks.width());
  builder.need_scratch(out_at + results.bytes(blocks.width()));
  const auto sum_products = kernels().sum_products(a.dtype);
  const std::string text = describe_products(builder, a, b, out);
  builder.emit(make_step([=](const Frame& frame) {
                 blocks.run(frame, [&](std::byte* scratch, runtime::Range items) {
                   const std::int64_t width = items.size();
                   left.gather(frame, items, scratch, width);
                   right.gather(frame, items, scratch + b_at, width);
                   // A call makes a row of each result, or a column if those are fewer.
                   const bool by_rows = m <= n;
                   for (std::int64_t i = 0; i < std::min(m, n); ++i) {
                     sum_products({std::max(m, n),
                                   width,
                                   1,
                                   k,
                                   {scratch + (by_rows ? i * k * width * size : 0),
                                    by_rows ? 0 : k * width, 1, 0, width},
                                   {scratch + b_at + (by_rows ? 0 : i * width * size),
                                    by_rows ? width : 0, 1, 0, n * width},
                                   scratch + out_at + i * (by_rows ? n : 1) * width * size,
                                   (by_rows ? 1 : n) * width,
                                   false});
                   }
                   results.scatter(scratch + out_at, width, items, frame);
                 });
               }),
               text + " side by side" + threads_note(blocks.parts()));
}

void emit_integer_products(Builder& builder, const Place& a, const Place& b, const Place& out) {
  // So much of b's depth at a time keeps a column of vectors in the first cache.
  constexpr std::int64_t kDepthAtOnce = 128;
  const ProductSizes sizes(a, b);
  const std::int64_t m = sizes.m, k = sizes.k, n = sizes.n, size = size_of(a.dtype),
                     rows = sizes.count * m;
  const int parts = builder.parts_for(static_cast<double>(rows * k * ceil_div(n, sizes.lanes)));
  const std::string text = describe_products(builder, a, b, out);
  builder.emit(make_step([=, sum_products = kernels().sum_products(a.dtype), left = builder.use(a),
                          right = builder.use(b), to = builder.use(out)](const Frame& frame) {
                 runtime::parallel(parts, [&](int part) {
                   const runtime::Range share = runtime::share_of(rows, part, parts);
                   for (std::int64_t row = share.begin, count = 0; row < share.end; row += count) {
                     count = std::min(share.end - row, m - row % m);
                     for (std::int64_t done = 0; done == 0 || done < k; done += kDepthAtOnce) {
                       sum_products({count,
                                     n,
                                     1,
                                     std::min(kDepthAtOnce, k - done),
                                     {frame[left] + (row * k + done) * size, k, 0, 0, 1},
                                     {frame[right] + (row / m * k + done) * n * size, 0, 1, 0, n},
                                     frame[to] + row * n * size,
                                     n,
                                     done > 0});
                     }
                   }
                 });
               }),
               text + threads_note(parts));
}

}  // namespace steppe::cpu
