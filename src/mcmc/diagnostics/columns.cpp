#include "mcmc/diagnostics/columns.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <vector>

#include "graph/array.h"
#include "graph/message.h"
#include "graph/state_lock.h"
#include "runtime/thread_pool.h"
#include "steppe/config.h"

namespace steppe::mcmc::diagnostics {
namespace {

// Neighbouring quantities share cache lines, so they are read together.
constexpr std::int64_t kMaxBlock = 16;
// An estimate of the least work that is worth waking a thread for.
constexpr std::int64_t kMinDrawsPerThread = 20000;

}  // namespace

Columns::Columns(const char* caller, ArrayView array) : array_(std::move(array)) {
  if (array_.shape.size() < 2) {
    throw ShapeError(graph::message(caller, ": needs an array of shape (chains, draws, ...), not ",
                                    array_.shape));
  }
  quantities_ = graph::product_of(array_.shape, 2, array_.shape.size());
  if (array_.byte_strides.empty()) {
    array_.byte_strides = graph::c_order_strides(array_.shape);
    for (std::int64_t& stride : array_.byte_strides) stride *= size_of(array_.dtype);
  }
}

void Columns::visit(const std::function<Visitor()>& make_visitor) const {
  const std::int64_t length = chains() * draws();
  if (length == 0 || quantities_ == 0) return;
  const auto threads = static_cast<int>(std::clamp<std::int64_t>(
      std::min(length * quantities_ / kMinDrawsPerThread, quantities_), 1, config::threads()));
  const std::int64_t block = std::min(kMaxBlock, quantities_ / threads);
  // Columns are an odd number of cache lines apart, so that they do not compete for one cache set.
  const std::int64_t pitch = ((length + 7) / 8 | 1) * 8;
  std::atomic<std::int64_t> next = 0;
  const auto work = [&](int /*part*/) {
    const Visitor visitor = make_visitor();
    std::vector<double> columns(block * pitch);
    for (std::int64_t first = 0; (first = next.fetch_add(block)) < quantities_;) {
      const std::int64_t count = std::min(block, quantities_ - first);
      gather(first, count, columns.data(), pitch);
      for (std::int64_t i = 0; i < count; ++i) visitor(first + i, columns.data() + i * pitch);
      try {
        graph::check_interrupt();
      } catch (...) {
        next = quantities_;
        throw;
      }
    }
  };
  graph::run_unlocked([&] { runtime::parallel(threads, work); });
}

void Columns::gather(std::int64_t first, std::int64_t count, double* columns,
                     std::int64_t pitch) const {
  const Shape& strides = array_.byte_strides;
  std::array<std::int64_t, kMaxBlock> offsets{};
  for (std::int64_t i = 0; i < count; ++i) {
    std::int64_t rest = first + i;
    for (std::size_t axis = strides.size(); axis-- > 2; rest /= array_.shape[axis]) {
      offsets[i] += rest % array_.shape[axis] * strides[axis];
    }
  }
  const auto copy = [&](std::int64_t chain, std::int64_t draw, std::int64_t length, double* to) {
    const std::byte* from =
        static_cast<const std::byte*>(array_.data) + chain * strides[0] + draw * strides[1];
    if (array_.dtype != DType::Float64) {
      for (std::int64_t i = 0; i < count; ++i) {
        graph::import_array({from + offsets[i], array_.dtype, {length}, {strides[1]}},
                            DType::Float64, reinterpret_cast<std::byte*>(to + i * pitch));
      }
      return;
    }
    // Rows are too far apart for the hardware prefetcher.
    constexpr std::int64_t kAhead = 16;
    for (std::int64_t row = 0; row < length; ++row, from += strides[1]) {
      if (row + kAhead < length) {
        const std::byte* later = from + kAhead * strides[1];
        for (const std::int64_t i : {std::int64_t{0}, count / 2, count - 1}) {
          __builtin_prefetch(later + offsets[i]);
        }
      }
      for (std::int64_t i = 0; i < count; ++i) {
        std::memcpy(to + i * pitch + row, from + offsets[i], sizeof(double));
      }
    }
  };
  const std::int64_t half = draws() / 2;
  for (std::int64_t chain = 0; chain < chains(); ++chain) {
    copy(chain, 0, half, columns + 2 * chain * half);
    copy(chain, draws() - half, half, columns + (2 * chain + 1) * half);
    if (draws() % 2 != 0) copy(chain, half, 1, columns + 2 * chains() * half + chain);
  }
}

}  // namespace steppe::mcmc::diagnostics
