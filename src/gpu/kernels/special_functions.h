// The special functions in the kernels' language. All compute in double.
#pragma once

namespace steppe::gpu {

// Their names start with "special_". They give what graph/numerics/special.h does.
extern const char* const kSpecialFunctions;

}  // namespace steppe::gpu
