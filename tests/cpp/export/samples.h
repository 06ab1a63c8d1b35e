// Small functions that between them use every op of the file format.
#pragma once

#include <string>
#include <vector>

#include "steppe/export.h"

namespace steppe::testing {

struct ExportSample {
  std::string name;
  // Takes one float32 batch of 4 columns, whose elements lie between 0 and 1.
  TensorFunction fn;
};

std::vector<ExportSample> export_samples();
std::vector<Port> sample_ports();
// The same on every platform.
Tensor sample_batch(std::int64_t rows);

}  // namespace steppe::testing
