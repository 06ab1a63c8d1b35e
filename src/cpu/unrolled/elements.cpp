#include "cpu/unrolled/elements.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "cpu/loops.h"

namespace steppe::cpu::unrolled {
namespace {

using graph::Layout;
using graph::Op;
using jit::Width;

int lane_bytes(DType dtype) { return size_of(dtype) == 8 ? 8 : 4; }
Width width_of(std::size_t count, DType dtype) {
  return jit::width_for(static_cast<int>(count) * lane_bytes(dtype));
}

std::span<const Element> some_of(const Elements& all, std::size_t first, std::size_t most) {
  return std::span(all).subspan(first, std::min(most, all.size() - first));
}

// Whether they lie in memory, each `stride` bytes after the one before.
bool lie_evenly(std::span<const Element> elements, std::int64_t stride) {
  Element expected = elements[0];
  return expected.kind == Element::Kind::Memory &&
         std::ranges::all_of(elements, [&](const Element& element) {
           const bool is_there = element == expected;
           expected.at += stride;
           return is_there;
         });
}

}  // namespace

Shape offsets_in(const Layout& layout) {
  Shape offsets{layout.offset};
  for (std::size_t axis = layout.shape.size(); axis-- > 0;) {
    const std::size_t inner = offsets.size();
    offsets.resize(inner * layout.shape[axis]);
    for (std::size_t i = inner; i < offsets.size(); ++i)
      offsets[i] = offsets[i - inner] + layout.strides[axis];
  }
  return offsets;
}

Elements picked(const Elements& base, const Layout& layout) {
  Elements elements;
  for (const std::int64_t offset : offsets_in(layout)) elements.push_back(base[offset]);
  return elements;
}

Elements numbers(DType dtype, double value, std::size_t count) {
  const std::int64_t bits = dtype == DType::Float64 ? std::bit_cast<std::int64_t>(value)
                            : dtype == DType::Float32
                                ? std::bit_cast<std::uint32_t>(static_cast<float>(value))
                                : static_cast<std::int64_t>(value);
  return Elements(count, {.at = bits});
}

Lanes::Lanes(int vector_bytes, int fewest_packed)
    : vector_bytes_(vector_bytes), fewest_packed_(fewest_packed) {
  static_assert(jit::Routine::kPoll == 0);
  add_callback([](const Frame& frame, std::byte*) { frame.check(); });
}

int Lanes::add_callback(Callback callback) {
  callbacks_.push_back(std::move(callback));
  return static_cast<int>(callbacks_.size()) - 1;
}

std::size_t Lanes::at_once(std::size_t count, DType dtype) const {
  return count < fewest_packed_ ? 1 : vector_bytes_ / lane_bytes(dtype);
}

jit::VectorOps Lanes::ops(std::size_t count, DType dtype) {
  return {routine_, width_of(count, dtype)};
}

void Lanes::unpack(Value vector, std::size_t count, DType dtype, Elements& to) {
  const int words = lane_bytes(dtype) / 4;
  for (int i = 0; i < count; ++i)
    to.push_back({Element::Kind::Lane, words == 2, vector, i * words});
}

// Loads an element from memory, as part of a vector-sized window. If no other element needs that
// window, the element is broadcast to all lanes instead, and so needs no shuffle.
Element Lanes::fetched(std::span<const Element> all, std::size_t index, DType dtype, Width width) {
  const Element& element = all[index];
  const auto [begin, end] = spans_.at(element.source);
  const int size = static_cast<int>(size_of(dtype));
  const std::int64_t most = vector_bytes_ / lane_bytes(dtype) * size;
  const auto window = static_cast<int>(std::bit_floor<std::uint64_t>(std::min(most, end - begin)));
  const auto start_of = [&, begin = begin, end = end](const Element& each) {
    return std::min(each.at - (each.at - begin) % window, end - window);
  };
  const std::int64_t start = start_of(element);
  const auto lane = static_cast<int>(element.at - start) / size;
  if (dtype == DType::Bool) {
    const Value bytes = routine_.load(element.source, start, window, Width::Xmm);
    return {Element::Kind::Lane, false, ops(window, dtype).flags_of_bytes(bytes), lane};
  }
  const bool is_alone = std::ranges::none_of(all, [&](const Element& other) {
    return other.kind == element.kind && other.source == element.source && other.at != element.at &&
           start_of(other) == start;
  });
  const Value vector = is_alone ? routine_.load(element.source, element.at, size, width)
                                : routine_.load(element.source, start, window, Width::Xmm);
  return {Element::Kind::Lane, size == 8, vector,
          (is_alone ? static_cast<int>(index) : lane) * (size / 4)};
}

Value Lanes::pack(std::span<const Element> elements, DType dtype, bool are_bools) {
  const DType own = are_bools ? DType::Bool : dtype;
  const int words = lane_bytes(dtype) / 4;
  const Width width = width_of(elements.size(), dtype);
  if (own != DType::Bool && elements.size() > 1 && lie_evenly(elements, size_of(own))) {
    const Element& first = elements[0];
    const auto bytes = static_cast<int>(std::bit_ceil(elements.size()) * size_of(own));
    if (first.at + bytes <= spans_.at(first.source).end)
      return routine_.load(first.source, first.at, bytes, width);
  }

  // What one source vector contributes: a mask of the result's words, and the source word for each.
  struct Share {
    Value source;
    unsigned words = 0;
    jit::Words from{};
    bool moves = false;
  };
  std::vector<Share> shares;
  jit::Words constants{};
  for (int i = 0; i < elements.size(); ++i) {
    const Element element =
        elements[i].kind == Element::Kind::Memory ? fetched(elements, i, own, width) : elements[i];
    const bool is_constant = element.kind == Element::Kind::Constant;
    const Value source = is_constant ? jit::kNoValue : element.source;
    auto share = std::ranges::find(shares, source, &Share::source);
    if (share == shares.end()) {
      share = shares.insert(share, {source});
      std::iota(share->from.begin(), share->from.end(), 0);
    }
    for (int part = 0, word = i * words; part < words; ++part, ++word) {
      share->words |= 1U << word;
      if (is_constant) {
        constants[word] = own == DType::Bool ? -(element.at & 1) : element.at >> 32 * part;
      } else {
        share->from[word] = element.at + (element.is_long ? part : 0);
        share->moves = share->moves || share->from[word] != word;
      }
    }
  }

  // The oldest sources are merged first, as they are likely to be ready first, and to be
  // loop-invariant.
  std::ranges::sort(shares, {}, &Share::source);
  jit::VectorOps vectors(routine_, width);
  Value packed = jit::kNoValue;
  for (const Share& share : shares) {
    const Value placed = share.source == jit::kNoValue ? routine_.constant(constants, width)
                         : share.moves                 ? vectors.permute(share.source, share.from)
                                                       : share.source;
    packed = packed == jit::kNoValue ? placed : vectors.merge(share.words, placed, packed);
  }
  return packed;
}

Elements Lanes::map(Op op, DType dtype, const std::vector<Elements>& inputs) {
  if (!jit::has_instructions(op, dtype)) {
    const DType used = dtype_of_loop(op, dtype);
    std::vector<Elements> widened;
    for (const Elements& input : inputs) widened.push_back(cast(input, dtype, used));
    return cast(called(elementwise_loop(op, used), used, used, std::move(widened)), used, dtype);
  }
  // Bools keep the lane size that their comparison gave them.
  const DType of_lanes = dtype == DType::Bool && inputs[0][0].is_long ? DType::Int64 : dtype;
  const std::size_t count = inputs[0].size(), each = at_once(count, of_lanes);
  Elements results;
  for (std::size_t first = 0; first < count; first += each) {
    std::array<Value, graph::kMaxTileInputs> in{};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const bool are_bools = dtype == DType::Bool || (op == Op::Select && i == 0);
      in[i] = pack(some_of(inputs[i], first, each), of_lanes, are_bools);
    }
    const std::size_t some = std::min(each, count - first);
    unpack(ops(some, of_lanes).apply(op, dtype, {in.data(), inputs.size()}), some, of_lanes,
           results);
  }
  return results;
}

Elements Lanes::cast(Elements x, DType from, DType to) {
  if (from == to) return x;
  if (to == DType::Bool) return map(Op::NotEqual, from, {x, numbers(from, 0, x.size())});
  if (!is_float(from) && !is_float(to) && size_of(to) <= size_of(from)) {
    for (Element& element : x) element.is_long = element.is_long && size_of(to) == 8;
    return x;
  }
  if (!jit::has_instructions(from, to)) return called(cast_loop(from, to), from, to, {x});
  const DType wider = size_of(to) > size_of(from) ? to : from;
  const std::size_t each = at_once(x.size(), wider);
  Elements results;
  for (std::size_t first = 0; first < x.size(); first += each) {
    const auto some = some_of(x, first, each);
    const Value packed = from == DType::Bool ? pack(some, to, true) : pack(some, from);
    unpack(ops(some.size(), wider).cast(from, to, packed), some.size(), to, results);
  }
  return results;
}

// Calls a precompiled loop through the frame. The loop gets whole vectors, since its loads would
// stall after a partial store.
Elements Lanes::called(graph::TileLoop loop, DType from, DType to, std::vector<Elements> inputs) {
  constexpr int kCyclesOfAVector = 25;
  const std::size_t count = inputs[0].size();
  const std::size_t lanes = vector_bytes_ / std::min(size_of(from), size_of(to));
  const auto padded = static_cast<std::int64_t>((count + lanes - 1) / lanes * lanes);
  const int pointer = routine_.pointer_to_frame();
  std::array<int, graph::kMaxTileInputs> starts{};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Element last = inputs[i].back();
    inputs[i].resize(padded, last);
    starts[i] = routine_.reserve(padded * size_of(from));
    store_run(inputs[i], from, pointer, starts[i]);
  }
  const int out = routine_.reserve(padded * size_of(to));
  routine_.call(add_callback([=](const Frame&, std::byte* memory) {
                  loop({.columns = padded,
                        .out = memory + out,
                        .in = {{memory + starts[0]}, {memory + starts[1]}, {memory + starts[2]}}});
                }),
                kCyclesOfAVector * static_cast<int>(padded / lanes));
  Elements results;
  const std::size_t each = vector_bytes_ / size_of(to);
  for (std::size_t first = 0; first < count; first += each) {
    const std::size_t some = std::min(each, count - first);
    const Width width = width_of(some, to);
    unpack(routine_.load(pointer, out + first * size_of(to), jit::bytes_of(width), width), some, to,
           results);
  }
  return results;
}

int Lanes::spanning(int pointer, DType dtype, const Layout& layout) {
  std::int64_t first = layout.offset, last = layout.offset;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis)
    (layout.strides[axis] < 0 ? first : last) += (layout.shape[axis] - 1) * layout.strides[axis];
  spans_.try_emplace(pointer, Span{first * size_of(dtype), (last + 1) * size_of(dtype)});
  return pointer;
}

Elements Lanes::in_memory(int pointer, DType dtype, const Layout& layout) {
  Elements elements;
  for (const std::int64_t offset : offsets_in(layout))
    elements.push_back({Element::Kind::Memory, false, pointer, offset * size_of(dtype)});
  return elements;
}

// Stores in powers of two, so that nothing beyond the run is touched.
void Lanes::store_run(std::span<const Element> run, DType dtype, int pointer, std::int64_t offset) {
  constexpr std::size_t kBoolsAtOnce = 4;
  const std::size_t most = dtype == DType::Bool ? kBoolsAtOnce : vector_bytes_ / size_of(dtype);
  while (!run.empty()) {
    const std::size_t count = std::bit_floor(std::min(most, run.size()));
    const Value packed = pack(run.first(count), dtype);
    const auto bytes = static_cast<int>(count * size_of(dtype));
    routine_.store(pointer, offset, bytes,
                   dtype == DType::Bool ? ops(count, dtype).bytes_of_flags(packed) : packed);
    run = run.subspan(count);
    offset += bytes;
  }
}

void Lanes::store(const Elements& elements, DType dtype, int pointer, const Layout& layout) {
  const Shape offsets = offsets_in(layout);
  std::vector<std::size_t> order(offsets.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return offsets[i]; });
  const bool is_packed = at_once(elements.size(), dtype) > 1;
  for (std::size_t i = 0; i < order.size();) {
    const std::int64_t start = offsets[order[i]];
    Elements run{elements[order[i++]]};
    while (is_packed && i < order.size() && offsets[order[i]] == start + std::ssize(run))
      run.push_back(elements[order[i++]]);
    store_run(run, dtype, pointer, start * size_of(dtype));
  }
}

std::pair<int, Layout> Lanes::reserve(const TensorSpec& spec) {
  Layout layout = Layout::c_order(spec.shape);
  layout.offset = routine_.reserve(spec.bytes()) / size_of(spec.dtype);
  return {spanning(routine_.pointer_to_frame(), spec.dtype, layout), layout};
}

int Lanes::store_word(const Element& element) {
  const int word = routine_.reserve(sizeof(std::int64_t));
  store_run({&element, 1}, DType::Int64, routine_.pointer_to_frame(), word);
  return word;
}

Lanes::Cells Lanes::add_cells(DType dtype, std::size_t count) {
  Cells cells{dtype, count};
  const std::size_t each = at_once(count, dtype);
  for (std::size_t first = 0; first < count; first += each)
    cells.numbers.push_back(routine_.add_cell(width_of(std::min(each, count - first), dtype)));
  return cells;
}

Elements Lanes::read(const Cells& cells) {
  Elements elements;
  const std::size_t each = at_once(cells.count, cells.dtype);
  for (const int cell : cells.numbers)
    unpack(routine_.read(cell), std::min(each, cells.count - elements.size()), cells.dtype,
           elements);
  return elements;
}

void Lanes::write(const Cells& cells, const Elements& elements) {
  const std::size_t each = at_once(cells.count, cells.dtype);
  for (std::size_t i = 0; i < cells.numbers.size(); ++i)
    routine_.write(cells.numbers[i], pack(some_of(elements, i * each, each), cells.dtype));
}

}  // namespace steppe::cpu::unrolled
