// Making tensors. Default dtypes are NumPy's.
#pragma once

#include <cstdint>
#include <optional>

#include "steppe/operand.h"

namespace steppe {

Tensor zeros(const Shape& shape, DType dtype = DType::Float64);
Tensor ones(const Shape& shape, DType dtype = DType::Float64);
// `value` is broadcast to `shape`.
Tensor full(const Shape& shape, const Operand& value, std::optional<DType> dtype = {});
Tensor zeros_like(const Tensor& x, std::optional<DType> dtype = {});
Tensor ones_like(const Tensor& x, std::optional<DType> dtype = {});
Tensor full_like(const Tensor& x, const Operand& value, std::optional<DType> dtype = {});

// The length depends on the bounds, so any that are tensors are read.
Tensor arange(const Operand& start, const Operand& stop, const Operand& step = 1,
              std::optional<DType> dtype = {});
// The samples lie along a new first axis.
Tensor linspace(const Operand& start, const Operand& stop, std::int64_t count = 50,
                bool endpoint = true, std::optional<DType> dtype = {});
// logspace raises `base` to the powers that linspace gives, and geomspace gives a geometric
// progression. Their samples lie along a new first axis too.
Tensor logspace(const Operand& start, const Operand& stop, std::int64_t count = 50,
                bool endpoint = true, const Operand& base = 10, std::optional<DType> dtype = {});
Tensor geomspace(const Operand& start, const Operand& stop, std::int64_t count = 50,
                 bool endpoint = true, std::optional<DType> dtype = {});
// The powers of a vector's elements, one row for each.
Tensor vander(const Tensor& x, std::optional<std::int64_t> columns = {}, bool increasing = false);

// Symmetric windows, in float64.
Tensor bartlett(std::int64_t length);
Tensor blackman(std::int64_t length);
Tensor hamming(std::int64_t length);
Tensor hanning(std::int64_t length);
Tensor kaiser(std::int64_t length, const Operand& beta);

// `k` picks a diagonal: 0 is the main one, and positive ones lie above it.
Tensor eye(std::int64_t rows, std::optional<std::int64_t> columns = {}, std::int64_t k = 0,
           DType dtype = DType::Float64);
Tensor tri(std::int64_t rows, std::optional<std::int64_t> columns = {}, std::int64_t k = 0,
           DType dtype = DType::Float64);
Tensor tril(const Tensor& x, std::int64_t k = 0);
Tensor triu(const Tensor& x, std::int64_t k = 0);

}  // namespace steppe
