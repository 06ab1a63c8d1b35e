// steppe.numpy.linalg, steppe.numpy.fft and the special functions.
#include "steppe/linalg.h"

#include <nanobind/stl/string.h>

#include "choices.h"
#include "convert.h"
#include "module.h"
#include "steppe/fft.h"
#include "steppe/special.h"

namespace steppe::python {
namespace {

Tensor norm_by_name(const Tensor& x, nb::handle order, const Axes& axes, bool keepdims) {
  if (!nb::isinstance<nb::str>(order)) {
    return linalg::norm(x, load<std::optional<double>>(order), axes, keepdims);
  }
  const auto name = load<std::string>(order);
  if ((name != "fro" && name != "nuc") || axes.resolve(x.rank()).size() != 2) {
    throw ValueError("norm: the named orders are 'fro' and 'nuc', over two axes, but got '" + name +
                     "' for shape " + to_string(x.shape()));
  }
  return name == "fro" ? linalg::norm(x, {}, axes, keepdims)
                       : linalg::nuclear_norm(x, axes, keepdims);
}

fft::Complex to_complex(const char* op, nb::handle x) {
  if (!is_list_or_tuple(x) || nb::len(x) != 2) {
    throw ValueError(std::string(op) + ": needs a pair of real and imaginary parts, not " +
                     (is_list_or_tuple(x) ? std::to_string(nb::len(x)) : "a " + class_of(x)));
  }
  return {to_tensor(x[0]), to_tensor(x[1])};
}

}  // namespace

void bind_linalg(nb::module_& m) {
  using namespace linalg;
  m.def("norm", &norm_by_name, "x"_a, "ord"_a = nb::none(), "axis"_a = nb::none(),
        "keepdims"_a = false);
  m.def(
      "qr",
      [](const Tensor& x, const std::string& mode) {
        return qr(x,
                  choice_named<bool>("qr", "mode", mode, {{"reduced", false}, {"complete", true}}));
      },
      "a"_a, "mode"_a = "reduced");
  m.def("cholesky", &cholesky, "a"_a, "upper"_a = false,
        "The factor of the symmetric part of a; NaN if that is not positive definite.");
  m.def("cholesky_inverse", &cholesky_inverse, "a"_a, "upper"_a = false,
        "The inverse of the matrix whose Cholesky factor is a.");
  m.def("solve", &solve, "a"_a, "b"_a);
  m.def("solve_triangular", &solve_triangular, "a"_a, "b"_a, "lower"_a = false);
  m.def("inv", &inv, "a"_a);
  m.def("det", &det, "a"_a);
  m.def("slogdet", &slogdet, "a"_a);
  m.def("lu_factor", &lu_factor, "a"_a);
  m.def("matrix_power", &matrix_power, "a"_a, "n"_a);
  m.def("eigh", &eigh, "a"_a);
  m.def("eig", &eig, "a"_a, "The real eigenvalues and their vectors, and NaN for complex ones.");
  m.def(
      "eigvalsh", [](const Tensor& a) { return eigh(a).first; }, "a"_a);
  m.def(
      "svd",
      [](const Tensor& a, bool full_matrices, bool compute_uv) -> nb::object {
        if (!compute_uv) return wrap(svdvals(a));
        const Svd parts = svd(a, full_matrices);
        return nb::make_tuple(parts.u, parts.s, parts.vh);
      },
      "a"_a, "full_matrices"_a = true, "compute_uv"_a = true,
      nb::sig("def svd(a: steppe.typing.TensorLike, full_matrices: bool = True, "
              "compute_uv: bool = True) -> typing.Any"));
  m.def("svdvals", &svdvals, "x"_a);
  m.def("pinv", &pinv, "a"_a, "rcond"_a = nb::none());
  m.def("lstsq", &lstsq, "a"_a, "b"_a, "rcond"_a = nb::none(), "Gives the solution alone.");
  m.def("matrix_rank", &matrix_rank, "a"_a, "tol"_a = nb::none());
}

void bind_fft(nb::module_& m) {
  using Length = std::optional<std::int64_t>;
  const auto n = "n"_a = nb::none();
  const auto axis = "axis"_a = -1;
  for (const auto& [name, op] : {std::pair{"fft", &fft::fft}, {"ifft", &fft::ifft}}) {
    const auto call = [name = name, op = op](nb::handle x, Length length, int along) {
      return op(to_complex(name, x), length, along);
    };
    m.def(name, call, "a"_a, n, axis);
  }
  for (const auto& [name, op] : {std::pair{"fft2", &fft::fft2}, {"ifft2", &fft::ifft2}}) {
    m.def(
        name, [name = name, op = op](nb::handle x) { return op(to_complex(name, x)); }, "a"_a);
  }
  m.def("rfft", &fft::rfft, "a"_a, n, axis);
  m.def(
      "irfft",
      [](nb::handle x, Length length, int along) {
        return fft::irfft(to_complex("irfft", x), length, along);
      },
      "a"_a, n, axis);
  m.def("extract_sequences", &fft::extract_sequences, "x"_a, "length"_a, "stride"_a);
  const auto window = "window"_a = nb::none();
  m.def(
      "stft",
      [](const Tensor& x, std::int64_t length, std::int64_t stride,
         const std::optional<Tensor>& weights, bool center) {
        return fft::stft(x, {length, stride, weights.value_or(Tensor()), center});
      },
      "x"_a, "length"_a, "stride"_a, window, "center"_a = true);
  m.def(
      "istft",
      [](nb::handle x, std::int64_t length, std::int64_t stride,
         const std::optional<Tensor>& weights, bool center, Length samples) {
        return fft::istft(to_complex("istft", x),
                          {length, stride, weights.value_or(Tensor()), center}, samples);
      },
      "x"_a, "length"_a, "stride"_a, window, "center"_a = true, "samples"_a = nb::none());
}

void bind_special(nb::module_& m) {
  using Unary = Tensor (*)(const Tensor&);
  for (const auto& [name, op] : {std::pair<const char*, Unary>{"erfc", erfc},
                                 {"erfinv", erfinv},
                                 {"erfcinv", erfcinv},
                                 {"erfcx", erfcx},
                                 {"ndtr", ndtr},
                                 {"log_ndtr", log_ndtr},
                                 {"ndtri", ndtri},
                                 {"ndtri_exp", ndtri_exp},
                                 {"log1mexp", log1mexp},
                                 {"lgamma", lgamma},
                                 {"digamma", digamma},
                                 {"i0", i0},
                                 {"i1", i1},
                                 {"i0e", i0e},
                                 {"i1e", i1e}}) {
    m.def(name, op, "x"_a);
  }
  m.def("polygamma", &polygamma, "n"_a, "x"_a);
  m.def("owens_t", &owens_t, "h"_a, "a"_a);
  using Binary = Tensor (*)(const Operand&, const Operand&);
  for (const auto& [name, op] : {std::pair<const char*, Binary>{"gammainc", gammainc},
                                 {"gammaincc", gammaincc},
                                 {"log_gammainc", log_gammainc},
                                 {"log_gammaincc", log_gammaincc},
                                 {"gammaincinv", gammaincinv},
                                 {"gammainccinv", gammainccinv}}) {
    m.def(name, op, "a"_a, "x"_a);
  }
  for (const auto& [name, op] : {std::pair<const char*, Binary>{"ive", ive},
                                 {"kve", kve},
                                 {"log_ive", log_ive},
                                 {"log_kve", log_kve}}) {
    m.def(name, op, "v"_a, "x"_a);
  }
  using Ternary = Tensor (*)(const Operand&, const Operand&, const Operand&);
  for (const auto& [name, op] : {std::pair<const char*, Ternary>{"betainc", betainc},
                                 {"betaincc", betaincc},
                                 {"log_betainc", log_betainc},
                                 {"log_betaincc", log_betaincc},
                                 {"betaincinv", betaincinv}}) {
    m.def(name, op, "a"_a, "b"_a, "x"_a);
  }
  m.def("cdist", &cdist, "x"_a, "y"_a, "The Euclidean distance of each row of x from each of y.");
}

}  // namespace steppe::python
