// Merges consecutive copies into one step: the narrow parts of a join, or many small values, as
// when `pack_alike` stacks values and takes them apart.
#include <cstring>

#include "cpu/builder.h"
#include "cpu/steps/kernel.h"
#include "cpu/steps/shuffle.h"
#include "graph/message.h"

namespace steppe::cpu {
namespace {

// A larger copy is worth a chain, which threads can share. An estimate.
constexpr std::int64_t kMostSmallCopyBytes = 16 << 10;

struct SmallCopy {
  Operand from, to;
  std::int64_t bytes;
};

bool is_small_copy(const std::pair<Place, Sink>& delivery) {
  const auto& [from, to] = delivery;
  return !to.accumulates() && from.is_dense() && to.place.is_dense() &&
         from.spec().bytes() <= kMostSmallCopyBytes;
}

}  // namespace

void Builder::emit_deliveries(const std::vector<std::pair<Place, Sink>>& deliveries) {
  std::vector<Copy> writes;
  for (const auto& [from, to] : deliveries) {
    if (to.mode == Sink::Mode::Write) writes.emplace_back(from, to.place);
  }
  if (writes.size() > 1 && writes.size() == deliveries.size() && emit_shuffle(*this, writes))
    return;
  for (std::size_t first = 0, end = 1; first < deliveries.size(); first = end++) {
    while (end < deliveries.size() && is_small_copy(deliveries[end - 1]) &&
           is_small_copy(deliveries[end]))
      ++end;
    if (end == first + 1) {
      emit_delivery(deliveries[first].first, deliveries[first].second);
      continue;
    }
    std::vector<SmallCopy> copies;
    for (std::size_t i = first; i < end; ++i) {
      const Place& from = deliveries[i].first;
      copies.push_back({use(from), use(deliveries[i].second.place), from.spec().bytes()});
      count_elements(element_count(from.shape()));
    }
    emit(make_step([copies = std::move(copies)](const Frame& frame) {
           for (const SmallCopy& copy : copies) {
             // memmove, because a variable that is left unchanged may be its own source.
             if (copy.bytes == 4) {
               std::memmove(frame[copy.to], frame[copy.from], 4);
             } else {
               std::memmove(frame[copy.to], frame[copy.from], copy.bytes);
             }
           }
         }),
         graph::message("copies of ", end - first, " values, from ",
                        to_string(deliveries[first].first), " -> ",
                        to_string(deliveries[first].second.place), " on"));
  }
}

}  // namespace steppe::cpu
