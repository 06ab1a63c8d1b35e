// One instruction set's table of kernels. The build names it through STEPPE_KERNELS.
#include "cpu/simd/kernels.h"

#include "cpu/simd/cast.h"
#include "cpu/simd/elementwise.h"
#include "cpu/simd/pack.h"
#include "cpu/simd/pairs.h"
#include "cpu/simd/product.h"
#include "cpu/simd/reduce.h"
#include "cpu/simd/rows.h"
#include "cpu/simd/sampling.h"
#include "cpu/simd/windows.h"

namespace steppe::cpu {
namespace {

template <class T>
constexpr FoldKernels kFolds = {kLanes<T>,           fold_each_row<T>,   fold_each_column<T>,
                                arg_max_each_row<T>, sum_products<T>,    pick_at_max<T>,
                                add_at_max<T>,       multiply_column<T>, multiply_row<T>,
                                add_rows<T>,         spread_columns<T>};

template <class Format, class T = typename OneALane<Format>::Lane>
constexpr ProductKernels kProducts = {kLanes<T>,
                                      kPanelVectors,
                                      sizeof(typename Format::Stored),
                                      sizeof(T),
                                      1,
                                      multiply_panel<PlainArithmetic<T>>,
                                      pack<OneALane<Format>>,
                                      spin_multiply_adds<PlainArithmetic<T>>};

}  // namespace

extern const Kernels STEPPE_KERNELS;
const Kernels STEPPE_KERNELS = {elementwise_loop,
                                pair_loop,
                                cast_loop,
                                kFolds<float>,
                                kFolds<double>,
                                kProducts<PlainFormat<float>>,
                                kProducts<PlainFormat<double>>,
                                kProducts<Float16Format>,
                                kProducts<BFloat16Format>,
                                kSampling};

}  // namespace steppe::cpu
