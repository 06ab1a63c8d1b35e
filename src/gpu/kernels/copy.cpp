// The kernel that moves elements from one layout to another.
#include <bit>

#include "gpu/kernels/kernels.h"
#include "gpu/kernels/strip.h"

namespace steppe::gpu {

using graph::message;

void emit_copy(Builder& builder, const Place& from, const Place& to) {
  if (from == to) return;
  // Elements move as integers, so that every bit is kept, and a GPU without float64 can still copy
  // it.
  const auto raw = [](Place place) {
    constexpr DType kBySize[] = {DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64};
    place.dtype = kBySize[std::countr_zero<std::uint64_t>(size_of(place.dtype))];
    return place;
  };
  const bool is_raw = from.kind != Place::Kind::Iota;
  const Place source = is_raw ? raw(from) : from, target = is_raw ? raw(to) : to;
  builder.launch({message("copy ", to_string(from), " -> ", to_string(to))}, [&](Source& s) {
    Strip strip(s, to.shape(),
                {{&source, from.strides()}, {&target, to.strides(), /*is_store=*/true}},
                strip_width(element_count(to.shape()), builder.traits()));
    strip.for_all([&] { strip.store(target, strip.load(source)); });
  });
}

}  // namespace steppe::gpu
