// Plans a program once for all sizes near one another, so that a new size needs only lowering.
#pragma once

#include <functional>
#include <list>

#include "runtime/device.h"
#include "runtime/sizes/sized_graph.h"

namespace steppe::runtime {

class SizedPlans {
 public:
  using Source = std::function<compile::Program(const Shape& sizes)>;

  // As compile_program, for source(sizes). The caller holds the StateLock.
  std::shared_ptr<const Executable> compile(const Source& source, const Shape& sizes,
                                            const Device& device);

  // A graph with the formulas that it was fitted with.
  struct Fitted {
    Formulas formulas;
    SizedGraph graph;

    graph::Graph at(const Shape& sizes) const { return graph.at(formulas, formulas.at(sizes)); }
  };

 private:
  // The sizes within a fixed ratio of the first sizes that were seen there, which are its centre.
  struct Neighbourhood {
    Shape centre;
    // Whether a plan has been attempted. `plan` stays empty if the attempt failed.
    bool is_tried = false;
    std::optional<Fitted> plan;
    std::vector<int> updates;
  };

  const Neighbourhood& visit(const Source& source, const Shape& sizes, const Device& device);

  // Oldest first.
  std::list<Neighbourhood> neighbourhoods_;
  const Device* device_ = nullptr;
  std::uint64_t settings_ = 0;
};

}  // namespace steppe::runtime
