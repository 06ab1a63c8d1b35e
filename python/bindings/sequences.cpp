// steppe.numpy: progressions, windows, grids, stacks and functions of vectors.
#include <nanobind/stl/string.h>

#include "choices.h"
#include "convert.h"
#include "module.h"
#include "steppe/creation.h"
#include "steppe/manipulation.h"
#include "steppe/vectors.h"

namespace steppe::python {
namespace {

void bind_progressions(nb::module_& m) {
  const auto dtype = "dtype"_a = nb::none();
  m.def("logspace", &logspace, "start"_a, "stop"_a, "num"_a = 50, "endpoint"_a = true,
        "base"_a = 10.0, dtype);
  m.def("geomspace", &geomspace, "start"_a, "stop"_a, "num"_a = 50, "endpoint"_a = true, dtype);
  m.def("vander", &vander, "x"_a, "N"_a = nb::none(), "increasing"_a = false);
  m.def("bartlett", &bartlett, "M"_a);
  m.def("blackman", &blackman, "M"_a);
  m.def("hamming", &hamming, "M"_a);
  m.def("hanning", &hanning, "M"_a);
  m.def("kaiser", &kaiser, "M"_a, "beta"_a);
}

void bind_arrangement(nb::module_& m) {
  m.def("fliplr", &fliplr, "m"_a);
  m.def("flipud", &flipud, "m"_a);
  m.def("rot90", &rot90, "m"_a, "k"_a = 1, "axes"_a = nb::make_tuple(0, 1));
  m.def("diagflat", &diagflat, "v"_a, "k"_a = 0);
  m.def("hstack", &hstack, "tup"_a);
  m.def("vstack", &vstack, "tup"_a);
  m.def("dstack", &dstack, "tup"_a);
  m.def("column_stack", &column_stack, "tup"_a);
  m.def(
      "append",
      [](const Tensor& x, const Tensor& more, std::optional<int> axis) {
        return concatenate({x, more}, axis);
      },
      "arr"_a, "values"_a, "axis"_a = nb::none());
  m.def(
      "meshgrid",
      [](const nb::args& coordinates, const std::string& indexing) {
        return meshgrid(
            load<Tensors>(coordinates),
            choice_named<bool>("meshgrid", "indexing", indexing, {{"xy", true}, {"ij", false}}));
      },
      "xi"_a, "indexing"_a = "xy");
}

void bind_vectors(nb::module_& m) {
  m.def("inner", &inner, "a"_a, "b"_a);
  m.def("vdot", &vdot, "a"_a, "b"_a);
  m.def("kron", &kron, "a"_a, "b"_a);
  m.def(
      "cross",
      [](const Tensor& a, const Tensor& b, int a_axis, int b_axis, int result_axis,
         std::optional<int> axis) {
        return cross(a, b, axis.value_or(a_axis), axis.value_or(b_axis),
                     axis.value_or(result_axis));
      },
      "a"_a, "b"_a, "axisa"_a = -1, "axisb"_a = -1, "axisc"_a = -1, "axis"_a = nb::none());
  m.def(
      "correlate",
      [](const Tensor& a, const Tensor& b, const std::string& mode) {
        using enum Overlap;
        return correlate(a, b,
                         choice_named<Overlap>("correlate", "mode", mode,
                                               {{"valid", Valid}, {"same", Same}, {"full", Full}}));
      },
      "a"_a, "v"_a, "mode"_a = "valid");
  m.def("diff", &diff, "a"_a, "n"_a = 1, "axis"_a = -1);
  m.def("trapezoid", &trapezoid, "y"_a, "x"_a = nb::none(), "dx"_a = 1.0, "axis"_a = -1);
}

}  // namespace

void bind_sequences(nb::module_& m) {
  bind_progressions(m);
  bind_arrangement(m);
  bind_vectors(m);
}

}  // namespace steppe::python
