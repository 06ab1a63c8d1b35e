// A strip is the few elements that one thread takes at a time (thread coarsening). The thread loads
// them all before it computes any, since one load in flight for each thread would leave most of the
// memory's bandwidth unused.
#pragma once

#include "gpu/kernels/source.h"

namespace steppe::gpu {

// The width of a strip, in a kernel that has `elements` in all.
int strip_width(std::int64_t elements, const Traits& traits);

class Strip {
 public:
  struct Access {
    const Place* place;
    // One stride for each axis of the strip's shape.
    Shape strides;
    bool is_store = false;
    // The offset of the shape's first element. It is a sum of multiples of `outer_strides`, which
    // give its alignment.
    Code start = "0";
    Shape outer_strides;
  };
  using Filter = std::function<bool(const Place*)>;

  // The width becomes 1 if the accesses would take too many registers.
  Strip(Source& source, Shape shape, std::vector<Access> accesses, int width);
  int width() const { return width_; }

  // Runs the body for every element of the shape, and sets the kernel's grid to match.
  void for_all(const std::function<void()>& body);
  // Writes the code in which `lanes` threads share the `lanes * width()` elements from `first` on,
  // stopping at `end`. `body` is called once, and may use the places that `is_used` accepts.
  // Adjacent elements go to one thread if they can be moved as a vector, and else to adjacent
  // threads. The assignment is the same in every call.
  void write(const Code& first, const Code& lane, int lanes, const Code& end, const Filter& is_used,
             const std::function<void()>& body);

  // These access the body's current element.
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
  // For a load, the current value. For a store, the current offset, or the element of a vector that
  // is stored later.
  std::map<const Place*, Code> elements_;
};

}  // namespace steppe::gpu
