// The few elements that a thread takes at a time. It loads them all before it computes any, since
// one load in flight for each thread leaves most of the memory's bandwidth unused.
#pragma once

#include "gpu/kernels/source.h"

namespace steppe::gpu {

// How many elements a thread takes, in a kernel that has that many in all.
int strip_width(std::int64_t elements, const Traits& traits);

class Strip {
 public:
  struct Access {
    const Place* place;
    // Along the strip's shape.
    Shape strides;
    bool is_store = false;
    // Where the shape's first element lies, which is a sum of multiples of `outer_strides`.
    Code start = "0";
    Shape outer_strides;
  };
  using Filter = std::function<bool(const Place*)>;

  // It is narrower than `width` if the accesses would take too many registers.
  Strip(Source& source, Shape shape, std::vector<Access> accesses, int width);
  int width() const { return width_; }

  // Gives each of the shape's elements to one thread of the kernel.
  void for_all(const std::function<void()>& body);
  // `lanes` threads share `lanes * width()` elements from `first` on, as far as `end`. It calls the
  // body once, which may use the places that `is_used` accepts. Neighbouring elements go to one
  // thread if they can move as a vector, and else to neighbouring threads, the same in every call.
  void write(const Code& first, const Code& lane, int lanes, const Code& end, const Filter& is_used,
             const std::function<void()>& body);

  // For the body's current element.
  Code load(const Place& place) const { return elements_.at(&place); }
  void store(const Place& place, const Code& value) const;

 private:
  using Accesses = std::vector<const Access*>;

  bool is_vector(const Access& access) const;
  bool is_aligned(const Access& access) const;
  Codes offsets_of(const Accesses& accesses, const Code& element);
  Code open_unrolled();
  void write_adjacent(const Code& element, const Accesses& used, const std::function<void()>& body);
  void write_apart(const Code& element, int lanes, const Code& end, const Accesses& used,
                   const std::function<void()>& body);

  Source& s_;
  Shape shape_;
  std::vector<Access> accesses_;
  int width_;
  bool is_adjacent_ = false;
  // A value for a load. For a store, an offset, or the element of the vector that is stored later.
  std::map<const Place*, Code> elements_;
};

}  // namespace steppe::gpu
