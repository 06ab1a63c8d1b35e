// Which results can be written straight over the parameter that they replace.
#pragma once

#include <utility>
#include <vector>

#include "graph/traverse.h"

namespace steppe::compile {

// The entry from which on a parameter may be overwritten. With `atomic`, no step that can fail may
// be still to come. The indices of the `checked_early` scatters are checked as soon as they exist.
std::size_t first_safe_entry(const std::vector<Tensors>& schedule, bool atomic,
                             const Tensors& checked_early);

// Puts each small update of a large value after the other reads of that value, and with `atomic`
// after all that can fail, unless its result is needed sooner.
std::vector<Tensors> delay_updates(std::vector<Tensors> schedule, bool atomic);

class InPlace {
 public:
  // `late_reads` are results that are copied out only after the last step. With `stores_last`, each
  // entry reads all of an element's operands before it writes anything.
  InPlace(const std::vector<Tensors>& schedule, const Tensors& late_reads,
          std::size_t first_safe_entry, bool stores_last = false);

  bool allows(const Tensor& value, const Tensor& parameter) const;

 private:
  // The entry of the schedule, and the place within it.
  using Position = std::pair<std::size_t, std::size_t>;
  struct Read {
    Position position;
    // Whether it reads each element only while making that same element of its own result, or
    // is a Cond, whose branches see to that themselves.
    bool element_by_element;
  };

  void add_read(Tensor value, Read read);

  graph::NodeMap<Position> positions_;
  graph::NodeMap<std::vector<Read>> reads_;
  std::size_t first_safe_entry_;
};

}  // namespace steppe::compile
