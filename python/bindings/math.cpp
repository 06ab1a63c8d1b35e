// steppe.numpy: element-wise functions, reductions and products.
#include "steppe/math.h"

#include <nanobind/stl/string.h>

#include "convert.h"
#include "module.h"
#include "steppe/creation.h"
#include "steppe/linalg.h"
#include "steppe/manipulation.h"
#include "steppe/reduction.h"

namespace steppe::python {
namespace {

template <class Function>
using Table = std::initializer_list<std::pair<const char*, Function*>>;

void bind_elementwise(nb::module_& m) {
  // clang-format off
  const Table<Tensor(const Tensor&)> unary = {
      {"negative", negative}, {"abs", abs}, {"absolute", abs}, {"sign", sign}, {"square", square},
      {"floor", floor}, {"ceil", ceil}, {"trunc", trunc}, {"reciprocal", reciprocal},
      {"sqrt", sqrt}, {"rsqrt", rsqrt}, {"exp", exp}, {"exp2", exp2}, {"expm1", expm1},
      {"log", log}, {"log2", log2}, {"log10", log10}, {"log1p", log1p}, {"erf", erf},
      {"sin", sin}, {"cos", cos}, {"tan", tan}, {"arcsin", arcsin}, {"arccos", arccos},
      {"arctan", arctan}, {"sinh", sinh}, {"cosh", cosh}, {"tanh", tanh}, {"arcsinh", arcsinh},
      {"arccosh", arccosh}, {"arctanh", arctanh}, {"isnan", isnan}, {"isinf", isinf},
      {"isfinite", isfinite}, {"logical_not", logical_not}, {"invert", invert},
      {"bitwise_not", invert}, {"fabs", fabs}, {"cbrt", cbrt}, {"sinc", sinc}, {"angle", angle},
      {"deg2rad", deg2rad}, {"rad2deg", rad2deg}, {"signbit", signbit}, {"isposinf", isposinf},
      {"isneginf", isneginf}, {"real", copy}, {"conj", copy}, {"conjugate", copy},
      {"imag", [](const Tensor& x) { return zeros_like(x); }},
      {"isreal", [](const Tensor& x) { return ones_like(x, DType::Bool); }}};
  const Table<Tensor(const Operand&, const Operand&)> binary = {
      {"add", add}, {"subtract", subtract}, {"multiply", multiply}, {"divide", divide},
      {"true_divide", divide}, {"divide_no_nan", divide_no_nan}, {"floor_divide", floor_divide},
      {"remainder", remainder}, {"mod", remainder}, {"power", power}, {"maximum", maximum},
      {"minimum", minimum}, {"arctan2", arctan2}, {"hypot", hypot}, {"logaddexp", logaddexp},
      {"equal", equal}, {"not_equal", not_equal}, {"less", less}, {"less_equal", less_equal},
      {"greater", greater}, {"greater_equal", greater_equal}, {"logical_and", logical_and},
      {"logical_or", logical_or}, {"logical_xor", logical_xor}, {"bitwise_and", bitwise_and},
      {"bitwise_or", bitwise_or}, {"bitwise_xor", bitwise_xor}, {"left_shift", left_shift},
      {"right_shift", right_shift}, {"fmod", fmod}, {"fmax", fmax}, {"fmin", fmin}, {"gcd", gcd},
      {"lcm", lcm}, {"float_power", float_power}, {"logaddexp2", logaddexp2},
      {"heaviside", heaviside}, {"copysign", copysign}, {"nextafter", nextafter}};
  // clang-format on
  for (const auto& [name, op] : unary) m.def(name, op, "x"_a);
  for (const auto& [name, op] : binary) m.def(name, op, "x1"_a, "x2"_a);
  m.def("astype", &astype_or_copy, "x"_a, "dtype"_a);
  m.def("view", &view, "x"_a, "dtype"_a, "The same bytes as another dtype.");
  m.def("ldexp", &ldexp, "x1"_a, "x2"_a);
  m.def("round", static_cast<Tensor (*)(const Tensor&, int)>(&round), "a"_a, "decimals"_a = 0);
  m.def("clip", &clip, "a"_a, "min"_a = nb::none(), "max"_a = nb::none());
  m.def("where", &where, "condition"_a, "x"_a, "y"_a);
  m.def("select", &select, "condlist"_a, "choicelist"_a, "default"_a = 0);
  for (const auto& [name, op] : {std::pair{"isclose", &isclose}, {"allclose", &allclose}}) {
    m.def(name, op, "a"_a, "b"_a, "rtol"_a = 1e-5, "atol"_a = 1e-8, "equal_nan"_a = false);
  }
  m.def("nan_to_num", &nan_to_num, "x"_a, "nan"_a = 0.0, "posinf"_a = nb::none(),
        "neginf"_a = nb::none());
  m.def("promote_types", &promote_types, "type1"_a, "type2"_a);
  m.def("result_type", [](const nb::args& given) {
    std::vector<Operand> operands;
    for (const nb::handle item : given) {
      const bool value = !item.is_type() && is_tensor_like(item);
      operands.push_back(value ? to_operand(item) : Tensor::scalar(0, load<DType>(item)));
    }
    return result_type(operands);
  });
}

void bind_reductions(nb::module_& m) {
  const auto axis = "axis"_a = nb::none();
  const auto dtype = "dtype"_a = nb::none();
  const auto keepdims = "keepdims"_a = false;
  for (const auto& [name, op] : {std::pair{"sum", &sum}, {"prod", &prod}, {"mean", &mean}}) {
    const auto reordered = [op = op](const Tensor& x, const Axes& axes, std::optional<DType> as,
                                     bool keep) { return op(x, axes, keep, as); };
    m.def(name, reordered, "a"_a, axis, dtype, nb::kw_only(), keepdims);
  }
  m.def("var", &var, "a"_a, axis, nb::kw_only(), keepdims, "ddof"_a = 0);
  m.def("std", &stddev, "a"_a, axis, nb::kw_only(), keepdims, "ddof"_a = 0);
  for (const auto& [name, op] :
       Table<Tensor(const Tensor&, const Axes&, bool)>{{"max", max},
                                                       {"amax", max},
                                                       {"min", min},
                                                       {"amin", min},
                                                       {"ptp", ptp},
                                                       {"all", all},
                                                       {"any", any},
                                                       {"count_nonzero", count_nonzero},
                                                       {"logsumexp", logsumexp}}) {
    m.def(name, op, "a"_a, axis, keepdims);
  }
  m.def("argmax", &argmax, "a"_a, axis, keepdims);
  m.def("argmin", &argmin, "a"_a, axis, keepdims);
  m.def("cumsum", &cumsum, "a"_a, axis, dtype);
  m.def("cumprod", &cumprod, "a"_a, axis, dtype);
  m.def("sort", &sort, "a"_a, "axis"_a.none() = -1);
  m.def("argsort", &argsort, "a"_a, "axis"_a.none() = -1);
  m.def("top_k", &top_k, "a"_a, "k"_a, "The k largest along the last axis, and their positions.");
}

void bind_products(nb::module_& m) {
  m.def("matmul", &matmul, "x1"_a, "x2"_a);
  m.def(
      "dot",
      [](const Operand& a, const Operand& b) {
        return a.is_weak() || b.is_weak() ? a * b : dot(a.tensor(), b.tensor());
      },
      "a"_a, "b"_a);
  m.def("outer", &outer, "a"_a, "b"_a);
  m.def(
      "tensordot",
      [](const Tensor& a, const Tensor& b, nb::handle axes) {
        using AxisList = std::vector<int>;
        if (is_one_integer(axes)) return tensordot(a, b, load<int>(axes));
        if (nb::len(axes) != 2) throw ValueError("tensordot: axes must be a count or a pair");
        return tensordot(a, b, load<AxisList>(axes[0]), load<AxisList>(axes[1]));
      },
      "a"_a, "b"_a, "axes"_a = 2);
  m.def("einsum", [](const std::string& subscripts, const nb::args& operands) {
    return einsum(subscripts, load<Tensors>(operands));
  });
}

}  // namespace

Tensor astype_or_copy(const Tensor& x, DType dtype) {
  return x.dtype() == dtype && is_float(dtype) ? copy(x) : astype(x, dtype);
}

void bind_math(nb::module_& m) {
  bind_elementwise(m);
  bind_reductions(m);
  bind_products(m);
  bind_special(m);
}

}  // namespace steppe::python
