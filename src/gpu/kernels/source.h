// Writes one kernel, in the C that CUDA and OpenCL have in common.
//
// Sizes, strides and numbers are the kernel's arguments and not part of its text, so that another
// shape mostly finds its kernels compiled. `I` is the type of all indices.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "gpu/driver.h"
#include "gpu/place.h"
#include "graph/message.h"

namespace steppe::gpu {

// An expression in the kernel's language.
using Code = std::string;
using Codes = std::vector<Code>;

// OpenCL promises a kernel 1,024 bytes of arguments, which these two fill.
inline constexpr std::size_t kMostPointers = 47;
inline constexpr std::size_t kMostWords = 32;
// CUDA promises 4,096, and a pointer takes half as many.
inline std::size_t most_pointers(const Traits& traits) {
  return traits.dialect == Dialect::Cuda ? 8 * kMostPointers : kMostPointers;
}

// The type in which a dtype is computed. For the 16-bit floats it is float.
const char* type_of(DType dtype);
// That of its elements in memory.
const char* stored_type_of(DType dtype);

// Joins the axes that are adjacent under all the strides, and drops those of length 1.
void coalesce(Shape& shape, std::vector<Shape>& strides);

struct Kernel {
  std::string text;
  Grid grid;
  Places pointers;
  std::vector<std::int64_t> words;
  bool is_wide = false;
};

class Source {
 public:
  Code word(std::int64_t value);
  Code constant(DType dtype, std::uint64_t bits);

  template <class... Parts>
  void line(const Parts&... parts) {
    body_ += graph::message(std::string(2 * depth_, ' '), parts..., "\n");
  }
  // A block, whose head is the parts.
  template <class... Parts>
  void open(const Parts&... parts) {
    line(parts..., " {");
    ++depth_;
  }
  void close() {
    --depth_;
    line("}");
  }
  // Declares a variable with that value, and gives its name.
  template <class... Parts>
  Code let(const char* type, const Parts&... value) {
    Code name = new_name();
    line(type, " ", name, " = ", value..., ";");
    return name;
  }
  template <class... Parts>
  Code index(const Parts&... value) {
    return let("I", value...);
  }
  // Declares one of the thread's own. It stays in registers if only unrolled loops index it.
  Code array(const char* type, int count);
  // The quotient and the rest of an index that is not negative, found by multiplying.
  std::pair<Code, Code> divided(const Code& value, std::int64_t divisor);
  // Opens a block that counts from `first` up to `end`, and gives the counter.
  Code open_loop(const Code& first, const Code& end, const Code& step = "1");
  // An array that a group's threads share, of the type in which the dtype is computed. It starts at
  // a multiple of 16 bytes.
  Code shared(DType dtype, std::int64_t count);

  // Runs the body once for each index below `count`, each on a thread of its own.
  void for_each(std::int64_t count, const std::function<void(const Code& index)>& body);
  // For a kernel that lays out its threads itself.
  void set_groups(std::int64_t count) { kernel_.grid.groups = count; }
  void set_threads(int count) { kernel_.grid.threads = count; }
  void set_cooperative() { kernel_.grid.is_cooperative = true; }

  // Where element number `flat` of `shape` lies, under each set of strides.
  Codes offsets(const Code& flat, const Shape& shape, const std::vector<Shape>& strides);
  Code load(const Place& place, const Code& offset);
  void store(const Place& place, const Code& offset, const Code& value);
  // To the place's first element.
  Code pointer(const Place& place, bool writes = false);

  // Each place in memory that it reads or writes, once, and those that it writes.
  const Places& touched() const { return touched_; }
  const Places& written() const { return written_; }

  // It does nothing where `skip`, an int32, is not 0.
  Kernel finish(const Place* skip);

 private:
  Code new_name() { return graph::message("v", names_++); }
  Code pass(std::int64_t value);
  void make_room_for(std::int64_t index);

  Kernel kernel_;
  Places touched_, written_;
  std::string head_, body_;
  int depth_ = 1;
  int names_ = 0;
};

// The bits of a 16-bit float as its value in float, and back. Other dtypes stay as they are.
Code from_storage(DType dtype, const Code& stored);
Code to_storage(DType dtype, const Code& value);

}  // namespace steppe::gpu
