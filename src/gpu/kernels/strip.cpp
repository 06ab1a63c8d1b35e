#include "gpu/kernels/strip.h"

#include <algorithm>

#include "gpu/kernels/kernels.h"

namespace steppe::gpu {
namespace {

using graph::message;

// Four float32 are the widest load that a GPU has.
constexpr int kWidth = 4;
// The most registers for one element's operands and results. A strip of four then leaves half of a
// thread's 255 for arithmetic.
constexpr std::int64_t kMostRegisters = 28;

}  // namespace

int strip_width(std::int64_t elements, const Traits& traits) {
  // A multiprocessor holds up to 2,048 threads. While each element can have a resident thread,
  // wider strips gain nothing.
  return elements > 2048 * std::max<std::int64_t>(traits.multiprocessors, 8) ? kWidth : 1;
}

Strip::Strip(Source& source, Shape shape, std::vector<Access> accesses, int width)
    : s_(source), shape_(std::move(shape)), accesses_(std::move(accesses)), width_(width) {
  std::vector<Shape> strides;
  std::int64_t registers = 0;
  for (const Access& access : accesses_) {
    strides.push_back(access.strides);
    if (access.place->kind == Place::Kind::Memory)
      registers += size_of(access.place->dtype) > 4 ? 2 : 1;
  }
  coalesce(shape_, strides);
  for (std::size_t i = 0; i < strides.size(); ++i) accesses_[i].strides = strides[i];
  if (registers > kMostRegisters || shape_.empty()) width_ = 1;
  is_adjacent_ = width_ > 1 && shape_.back() % width_ == 0 &&
                 std::ranges::all_of(accesses_, [&](const Access& access) {
                   return is_vector(access) ? is_aligned(access) : !access.is_store;
                 });
}

bool Strip::is_vector(const Access& access) const {
  return access.place->kind == Place::Kind::Memory && access.strides.back() == 1;
}

bool Strip::is_aligned(const Access& access) const {
  Shape steps = graph::joined(access.outer_strides, access.strides);
  steps.back() = alignment_of(*access.place) / size_of(access.place->dtype);
  return std::ranges::all_of(steps, [&](std::int64_t step) { return step % width_ == 0; });
}

Codes Strip::offsets_of(const Accesses& accesses, const Code& element) {
  std::vector<Shape> strides;
  for (const Access* access : accesses) strides.push_back(access->strides);
  Codes offsets = s_.offsets(element, shape_, strides);
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    if (accesses[i]->start != "0") offsets[i] += " + " + accesses[i]->start;
  }
  return offsets;
}

Code Strip::open_unrolled() {
  s_.line("#pragma unroll");
  return s_.open_loop("0", message(width_));
}

void Strip::for_all(const std::function<void()>& body) {
  const std::int64_t count = element_count(shape_), each = std::int64_t{kGroupThreads} * width_;
  s_.set_groups(ceil_div(count, each));
  write(
      message("(I)GROUP * ", each), "(I)THREAD", kGroupThreads, s_.word(count),
      [](const Place*) { return true; }, body);
}

void Strip::write(const Code& first, const Code& lane, int lanes, const Code& end,
                  const Filter& is_used, const std::function<void()>& body) {
  Accesses used;
  for (const Access& access : accesses_) {
    if (is_used(access.place)) used.push_back(&access);
  }
  const Code element = s_.index(first, " + ", lane, is_adjacent_ ? message(" * ", width_) : "");
  s_.open("if (", element, " < ", end, ")");
  if (is_adjacent_) {
    write_adjacent(element, used, body);
  } else if (width_ > 1) {
    write_apart(element, lanes, end, used, body);
  } else {
    const Codes offsets = offsets_of(used, element);
    for (std::size_t i = 0; i < used.size(); ++i)
      elements_[used[i]->place] =
          used[i]->is_store ? offsets[i] : s_.load(*used[i]->place, offsets[i]);
    body();
  }
  s_.close();
}

void Strip::write_adjacent(const Code& element, const Accesses& used,
                           const std::function<void()>& body) {
  const Codes offsets = offsets_of(used, element);
  Codes vectors, in_memory;
  for (std::size_t i = 0; i < used.size(); ++i) {
    const Place& place = *used[i]->place;
    if (!is_vector(*used[i])) {
      vectors.push_back(s_.array(type_of(place.dtype), width_));
      in_memory.emplace_back();
      const Code step = s_.word(used[i]->strides.back());
      for (int j = 0; j < width_; ++j) {
        s_.line(vectors[i], "[", j,
                "] = ", s_.load(place, message(offsets[i], " + ", j, " * ", step)), ";");
      }
      continue;
    }
    const Code type = message("four_", stored_type_of(place.dtype));
    in_memory.push_back(message("*(GLOBAL ", type, "*)(", s_.pointer(place, used[i]->is_store),
                                " + (", offsets[i], "))"));
    vectors.push_back(s_.let(type.c_str(), used[i]->is_store ? "{{0}}" : in_memory[i]));
  }
  const Code j = open_unrolled();
  for (std::size_t i = 0; i < used.size(); ++i) {
    const Code own = message(vectors[i], in_memory[i].empty() ? "[" : ".at[", j, "]");
    const bool is_raw = !in_memory[i].empty() && !used[i]->is_store;
    elements_[used[i]->place] = is_raw ? from_storage(used[i]->place->dtype, own) : own;
  }
  body();
  s_.close();
  for (std::size_t i = 0; i < used.size(); ++i) {
    if (used[i]->is_store) s_.line(in_memory[i], " = ", vectors[i], ";");
  }
}

void Strip::write_apart(const Code& element, int lanes, const Code& end, const Accesses& used,
                        const std::function<void()>& body) {
  Codes arrays;
  for (const Access* access : used)
    arrays.push_back(s_.array(access->is_store ? "I" : type_of(access->place->dtype), width_));
  const auto for_each_inside = [&](const auto& write_one) {
    const Code j = open_unrolled();
    const Code own = s_.index(element, " + ", j, " * ", lanes);
    s_.open("if (", own, " < ", end, ")");
    for (std::size_t i = 0; i < used.size(); ++i)
      elements_[used[i]->place] = message(arrays[i], "[", j, "]");
    write_one(own);
    s_.close();
    s_.close();
  };
  for_each_inside([&](const Code& own) {
    const Codes offsets = offsets_of(used, own);
    for (std::size_t i = 0; i < used.size(); ++i) {
      const Place& place = *used[i]->place;
      s_.line(elements_[&place], " = ", used[i]->is_store ? offsets[i] : s_.load(place, offsets[i]),
              ";");
    }
  });
  for_each_inside([&](const Code&) { body(); });
}

void Strip::store(const Place& place, const Code& value) const {
  if (!is_adjacent_) return s_.store(place, elements_.at(&place), value);
  s_.line(elements_.at(&place), " = ", to_storage(place.dtype, value), ";");
}

}  // namespace steppe::gpu
