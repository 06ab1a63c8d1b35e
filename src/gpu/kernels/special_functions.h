// The special functions in the kernels' language. All compute in double.
#pragma once

namespace steppe::gpu {

// Their names start with "special_". They give the results of graph/numerics/special.h.
extern const char* const kSpecialFunctions;

}  // namespace steppe::gpu
