// A traced function for any of a range of sizes, found from its traces at a few of them.
#pragma once

#include <memory>

#include "runtime/replay.h"
#include "runtime/sizes/sized_plans.h"
#include "steppe/function.h"

namespace steppe::runtime {

class SizedTrace : public std::enable_shared_from_this<SizedTrace> {
 public:
  // Null unless the traces differ only in what formulas of their sizes explain. It is for the
  // caller to know that the function does the same at the sizes between them.
  static std::shared_ptr<SizedTrace> fit(const std::vector<Trace>& traces,
                                         const std::vector<Shape>& sizes);

  // Fits a formula to a number that the function itself computed, given its values in the first
  // traces. Returns the formula's position in `values`, or null if none fits.
  std::optional<int> fit_number(const Series& series) { return formulas_.fit(series); }
  Shape values(const Shape& sizes) const { return formulas_.at(sizes); }
  bool is_differentiable() const { return graph_->is_differentiable(); }

  Trace at(const Shape& sizes);

 private:
  // A value that the function captures. It is either the same at all sizes, or has a few elements
  // with a formula for each.
  struct Capture {
    Tensor value;
    std::vector<SizedNumber> elements;
  };
  // Formulas for the lengths.
  struct Spec {
    DType dtype;
    std::vector<int> shape;
  };

  SizedTrace(Trace model, const std::vector<Shape>& sizes)
      : model_(std::move(model)), formulas_(sizes) {}

  bool fit_capture(const Tensors& samples);
  bool fit_specs(const std::vector<std::vector<TensorSpec>>& samples, std::vector<Spec>& specs);
  bool take_numbers_out(std::vector<graph::Graph>& graphs);

  Trace model_;
  Formulas formulas_;
  std::optional<SizedGraph> graph_;
  std::vector<int> updates_;
  std::vector<Spec> arguments_, results_;
  std::vector<Capture> captures_;
  SizedPlans plans_;
};

}  // namespace steppe::runtime
