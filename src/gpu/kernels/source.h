// Writes one kernel, in the C that CUDA and OpenCL have in common.
//
// Sizes, strides and numbers are passed as integer arguments, called words, and are not part of the
// text. So a new shape mostly finds its kernels compiled. `I` is the type of all indices.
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

// OpenCL guarantees 1,024 bytes of arguments. A pointer takes 16 bytes with its offset, and a word
// up to 8, so these two limits fill that.
inline constexpr std::size_t kMostPointers = 47;
inline constexpr std::size_t kMostWords = 32;
// CUDA guarantees 4,096 bytes, and a pointer takes 8.
inline std::size_t most_pointers(const Traits& traits) {
  return traits.dialect == Dialect::Cuda ? 8 * kMostPointers : kMostPointers;
}

// The type in which a dtype is computed. For the 16-bit floats it is float.
const char* type_of(DType dtype);
// The type of a dtype's elements in memory.
const char* stored_type_of(DType dtype);

// Merges the axes that are contiguous under all the sets of strides, and drops those of length 1.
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
  // Opens a block, such as an `if`. The parts form its heading.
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
  // Declares an array that is private to the thread. It stays in registers if only unrolled loops
  // index it.
  Code array(const char* type, int count);
  // The quotient and remainder of a non-negative index, computed by multiplying with a reciprocal.
  std::pair<Code, Code> divided(const Code& value, std::int64_t divisor);
  // Opens a block that counts from `first` up to `end`, and gives the counter.
  Code open_loop(const Code& first, const Code& end, const Code& step = "1");
  // Declares an array in shared memory, aligned to 16 bytes. Its element type is `type_of(dtype)`.
  Code shared(DType dtype, std::int64_t count);

  // Runs the body once for each index below `count`, each on a thread of its own.
  void for_each(std::int64_t count, const std::function<void(const Code& index)>& body);
  // For a kernel that lays out its threads itself.
  void set_groups(std::int64_t count) { kernel_.grid.groups = count; }
  void set_threads(int count) { kernel_.grid.threads = count; }
  void set_cooperative() { kernel_.grid.is_cooperative = true; }

  // The offset of element number `flat` of `shape`, under each set of strides.
  Codes offsets(const Code& flat, const Shape& shape, const std::vector<Shape>& strides);
  Code load(const Place& place, const Code& offset);
  void store(const Place& place, const Code& offset, const Code& value);
  // A pointer to the place's first element.
  Code pointer(const Place& place, bool writes = false);

  // The places in memory that the kernel reads or writes, without repeats, and those that it
  // writes.
  const Places& touched() const { return touched_; }
  const Places& written() const { return written_; }

  // If `skip` is not null, the kernel returns at once unless that int32 is 0.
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

// Convert between the bits of a 16-bit float and its value as a float. Other dtypes pass unchanged.
Code from_storage(DType dtype, const Code& stored);
Code to_storage(DType dtype, const Code& value);

}  // namespace steppe::gpu
