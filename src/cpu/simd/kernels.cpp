// One instruction set's table of kernels. The build names it through STEPPE_KERNELS.
#include "cpu/simd/kernels.h"

#include "cpu/simd/cast.h"
#include "cpu/simd/elementwise.h"
#include "cpu/simd/product.h"
#include "cpu/simd/reduce.h"

namespace steppe::cpu {
namespace {

template <class T>
constexpr FloatKernels kFloatKernels = {
    kLanes<T>,        kPanelVectors,       multiply_panel<T>,   pack<T>,
    fold_each_row<T>, fold_each_column<T>, arg_max_each_row<T>, spin_multiply_adds<T>};

}  // namespace

extern const Kernels STEPPE_KERNELS;
const Kernels STEPPE_KERNELS = {elementwise_loop, cast_loop, kFloatKernels<float>,
                                kFloatKernels<double>};

}  // namespace steppe::cpu
