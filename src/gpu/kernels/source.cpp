#include "gpu/kernels/source.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "gpu/kernels/formulas.h"

namespace steppe::gpu {
namespace {

using graph::message;

// A kernel with an index this large is wide, that is, it uses 64-bit indices. The margin below 2^31
// lets the last group's threads, and a loop's last step, overshoot.
constexpr std::int64_t kNarrowLimit = std::int64_t{1} << 30;

void add_once(Places& places, const Place& place) {
  if (std::ranges::find(places, place) == places.end()) places.push_back(place);
}

}  // namespace

void coalesce(Shape& shape, std::vector<Shape>& strides) {
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const auto is_adjacent = [&](const Shape& own) {
      return own[axis] == own[axis + 1] * shape[axis + 1];
    };
    const bool joins = axis + 1 < shape.size() && std::ranges::all_of(strides, is_adjacent);
    if (shape[axis] != 1 && !joins) continue;
    if (joins) shape[axis + 1] *= shape[axis];
    shape.erase(shape.begin() + axis);
    for (Shape& own : strides) own.erase(own.begin() + axis);
  }
}

const char* stored_type_of(DType dtype) { return is_half(dtype) ? "u16" : type_of(dtype); }

const char* type_of(DType dtype) {
  constexpr const char* kTypes[] = {"u8",  "i8",  "i16",   "i32",   "i64",   "u8",    "u16",
                                    "u32", "u64", "float", "float", "float", "double"};
  return kTypes[static_cast<int>(dtype)];
}

Code from_storage(DType dtype, const Code& stored) {
  if (!is_half(dtype)) return stored;
  return message(dtype == DType::Float16 ? "f16" : "bf16", "_of_bits(", stored, ")");
}

Code to_storage(DType dtype, const Code& value) {
  if (!is_half(dtype)) return value;
  return message("bits_of_", dtype == DType::Float16 ? "f16(" : "bf16(", value, ")");
}

void Source::make_room_for(std::int64_t index) {
  kernel_.is_wide = kernel_.is_wide || std::abs(index) >= kNarrowLimit;
}

Code Source::pass(std::int64_t value) {
  std::vector<std::int64_t>& words = kernel_.words;
  const std::size_t position = std::ranges::find(words, value) - words.begin();
  if (position == kMostWords) return message("(I)(", value, ")");
  if (position == words.size()) words.push_back(value);
  return message("w", position);
}

Code Source::word(std::int64_t value) {
  make_room_for(value);
  return value == 0 || value == 1 ? message("(I)", value) : pass(value);
}

Code Source::constant(DType dtype, std::uint64_t bits) {
  const auto half = [&](int shift) {
    const auto part = static_cast<std::int32_t>(bits >> shift);
    return part == 0 ? Code("0u") : "(u32)" + pass(part);
  };
  const Code all =
      size_of(dtype) == 8 ? message("((u64)", half(32), " << 32 | ", half(0), ")") : half(0);
  return from_bits(dtype, all);
}

Code Source::array(const char* type, int count) {
  Code name = new_name();
  line(type, " ", name, "[", count, "];");
  return name;
}

// GPUs have no instruction for integer division. For values below 2^31, a 32-bit reciprocal gives
// the exact quotient.
std::pair<Code, Code> Source::divided(const Code& value, std::int64_t divisor) {
  if (divisor <= 1) return {value, "(I)0"};
  const Code whole = word(divisor);
  Code quotient;
  if (kernel_.is_wide) {
    quotient = index("(", value, ") / ", whole);
  } else {
    const int bits = 31 + static_cast<int>(std::bit_width<std::uint64_t>(divisor - 1));
    const std::int64_t reciprocal = ((std::int64_t{1} << bits) + divisor - 1) / divisor;
    quotient = index("QUOTIENT(", value, ", ", whole, ", ",
                     pass(static_cast<std::int32_t>(reciprocal)), ")");
  }
  return {quotient, index(value, " - ", quotient, " * ", whole)};
}

Code Source::open_loop(const Code& first, const Code& end, const Code& step) {
  Code counter = new_name();
  open("for (I ", counter, " = ", first, "; ", counter, " < ", end, "; ", counter, " += ", step,
       ")");
  return counter;
}

Code Source::shared(DType dtype, std::int64_t count) {
  Code name = new_name();
  std::int64_t& taken = kernel_.grid.shared_bytes;
  head_ += message("  SHARED(", type_of(dtype), ", ", name, ", ", count, ", ", taken, ");\n");
  taken += (count * size_of(is_half(dtype) ? DType::Float32 : dtype) + 15) / 16 * 16;
  return name;
}

void Source::for_each(std::int64_t count, const std::function<void(const Code&)>& body) {
  set_groups(ceil_div(count, kernel_.grid.threads));
  const Code own = index("(I)GROUP * THREADS + (I)THREAD");
  open("if (", own, " < ", word(count), ")");
  body(own);
  close();
}

Codes Source::offsets(const Code& flat, const Shape& given, const std::vector<Shape>& all_strides) {
  make_room_for(element_count(given));
  Shape shape = given;
  std::vector<Shape> strides = all_strides;
  coalesce(shape, strides);
  Codes positions(shape.size());
  Code rest = flat;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    positions[axis] = rest;
    if (axis > 0) std::tie(rest, positions[axis]) = divided(positions[axis], shape[axis]);
  }
  std::map<Shape, Code> known;
  Codes found;
  for (const Shape& own : strides) {
    Code sum;
    for (std::size_t axis = 0; axis < shape.size() && !known.contains(own); ++axis) {
      if (own[axis] == 0) continue;
      sum += message(sum.empty() ? "" : " + ", positions[axis]);
      if (own[axis] != 1) sum += " * " + word(own[axis]);
    }
    if (!known.contains(own)) known[own] = sum.empty() ? "0" : index(sum);
    found.push_back(known[own]);
  }
  return found;
}

Code Source::pointer(const Place& place, bool writes) {
  if (writes) add_once(written_, place);
  add_once(touched_, place);
  std::int64_t reach = 0;
  for (std::size_t axis = 0; axis < place.shape().size(); ++axis)
    reach += place.shape()[axis] * std::abs(place.strides()[axis]);
  make_room_for(reach);

  const Place start = place.with({{}, {}, place.layout.offset});
  const auto position = std::ranges::find(kernel_.pointers, start) - kernel_.pointers.begin();
  if (position == std::ssize(kernel_.pointers)) kernel_.pointers.push_back(start);
  return message("p", position);
}

Code Source::load(const Place& place, const Code& offset) {
  if (place.kind == Place::Kind::Constant) return constant(place.dtype, place.bits);
  if (place.kind == Place::Kind::Memory)
    return from_storage(place.dtype, message(pointer(place), "[", offset, "]"));
  for (std::size_t axis = 0; axis < place.shape().size(); ++axis)
    make_room_for(place.shape()[axis] * place.strides()[axis]);
  return converted(DType::Int64, place.dtype,
                   message("(", word(place.layout.offset), " + ", offset, ")"));
}

void Source::store(const Place& place, const Code& offset, const Code& value) {
  line(pointer(place, /*writes=*/true), "[", offset, "] = ", to_storage(place.dtype, value), ";");
}

Kernel Source::finish(const Place* skip) {
  const Code guard = skip != nullptr ? message("  if (", pointer(*skip), "[0]) return;\n") : "";
  Code parameters, pointers;
  for (std::size_t i = 0; i < kernel_.pointers.size(); ++i) {
    const Code type = message("GLOBAL ", stored_type_of(kernel_.pointers[i].dtype), "*");
    parameters += message(i == 0 ? "" : ", ", "BUFFER(b", i, ")");
    pointers += message("  ", type, " const p", i, " = (", type, ")AT(b", i, ");\n");
  }
  for (std::size_t i = 0; i < kernel_.words.size(); ++i) parameters += message(", const I w", i);
  kernel_.text = message("#define I ", kernel_.is_wide ? "i64" : "i32", "\n#define THREADS ",
                         kernel_.grid.threads, "\nKERNEL NAME(", parameters, ") {\n", head_,
                         pointers, guard, body_, "}\n#undef THREADS\n#undef I\n");
  return std::move(kernel_);
}

}  // namespace steppe::gpu
