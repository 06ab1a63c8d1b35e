// What the layers share: Keras's initial weights, and checks.
#pragma once

#include <cstdint>
#include <string>

#include "steppe/variable_store.h"

namespace steppe::train {

// These throw ValueError unless every length is positive.
Variable add_filled(VariableStore& store, const std::string& name, const Shape& shape, double value,
                    bool trainable = true);
Variable add_uniform(VariableStore& store, const std::string& name, const Shape& shape,
                     double limit);
Variable add_glorot(VariableStore& store, const std::string& name, const Shape& shape,
                    double fan_in, double fan_out);
// A matrix with orthonormal rows. It needs at least as many columns as rows.
Variable add_orthogonal(VariableStore& store, const std::string& name, std::int64_t rows,
                        std::int64_t columns);

// `x` in the dtype of the layer's weights. Throws ShapeError unless its last axis has this width
// and, if `rank` is given, it has that many axes.
Tensor checked_input(const std::string& layer, const Tensor& x, const Variable& weight,
                     std::int64_t width, int rank = 0);

// Throws ValueError unless 0 <= value < 1.
double checked_fraction(const std::string& owner, const char* name, double value);
double checked_positive(const std::string& owner, const char* name, double value);

}  // namespace steppe::train
