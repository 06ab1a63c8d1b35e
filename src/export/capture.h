// Turns a function into the contents of a file.
#pragma once

#include <vector>

#include "export/container.h"

namespace steppe::exporting {

Container capture(const TensorFunction& fn, const std::vector<Port>& inputs,
                  const ExportOptions& options);

}  // namespace steppe::exporting
