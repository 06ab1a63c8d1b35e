// Which results can be written straight over the parameter that they replace.
#pragma once

#include <utility>
#include <vector>

#include "graph/traverse.h"

namespace steppe::compile {

// The first entry of the schedule that may overwrite a parameter. With `atomic`, no entry that can
// fail may come after that. The indices of the `checked_early` Scatters are checked as soon as they
// exist, so the entry that makes them counts as the one that can fail.
std::size_t first_safe_entry(const std::vector<Tensors>& schedule, bool atomic,
                             const Tensors& checked_early);

// Moves each small update of a large value behind the other reads of that value, so that it can be
// made in place. With `atomic` it also moves behind all that can fail. An update whose result is
// needed sooner moves only that far.
std::vector<Tensors> delay_updates(std::vector<Tensors> schedule, bool atomic);

class InPlace {
 public:
  // `late_reads` are results that are copied out only after the last step. With `stores_last`, each
  // entry reads all of an element's operands before it writes anything.
  InPlace(const std::vector<Tensors>& schedule, const Tensors& late_reads,
          std::size_t first_safe_entry, bool stores_last = false);

  // Whether the kernel that computes `value` may write it over `parameter`.
  bool allows(const Tensor& value, const Tensor& parameter) const;

 private:
  // The entry of the schedule, and the place within it.
  using Position = std::pair<std::size_t, std::size_t>;
  struct Read {
    Position position;
    // Whether the reader takes each element only while it makes the same element of its own result.
    // A Cond counts as such, since lowering its branches takes care of the order.
    bool element_by_element;
  };

  void add_read(Tensor value, Read read);

  graph::NodeMap<Position> positions_;
  graph::NodeMap<std::vector<Read>> reads_;
  std::size_t first_safe_entry_;
};

}  // namespace steppe::compile
