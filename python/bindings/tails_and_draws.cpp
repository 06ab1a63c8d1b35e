// steppe.mcmc's logcdf, logsf and draw, which take the parameters of its logp.
#include "convert.h"
#include "forms.h"
#include "module.h"
#include "steppe/draws.h"
#include "steppe/tails.h"

namespace steppe::python {
namespace {

using mcmc::LogTails;
using mcmc::draw::Request;

// Each of these binds the functions of one family. Their first argument is a `First`.
struct TailBinder {
  using First = Operand;
  nb::module_& m;
  Tensor LogTails::*side;

  template <class... Parameters, class Function, class... Names>
  void def(const char* name, Function function, const Names&... names) const {
    const auto call = [function, side = side](const Operand& x, const Parameters&... given) {
      return function(x, given...).*side;
    };
    m.def(name, call, "x"_a, names...);
  }
  template <class... Parameters, class Function, class... Names>
  void def_with_keywords(const char* name, Function function, const Names&... names) const {
    def<Parameters...>(name, function, names...);
  }
};

struct DrawBinder {
  using First = Request;
  nb::module_& m;

  template <class... Parameters, class Function, class... Names>
  void def(const char* name, Function function, const Names&... names) const {
    def_with_keywords<Parameters...>(name, function, names..., nb::kw_only());
  }
  template <class... Parameters, class Function, class... Names>
  void def_with_keywords(const char* name, Function function, const Names&... names) const {
    const auto call = [function](const Tensor& key, const Parameters&... given,
                                 const Shape& shape) {
      return function({key, shape}, given...);
    };
    m.def(name, call, "key"_a, names..., "shape"_a = nb::tuple());
  }
};

template <class Binder, class Result, class... Parameters, class... Names>
void def_plain(const Binder& binder, const char* name,
               Result (*function)(const typename Binder::First&, Parameters...),
               const Names&... names) {
  binder.template def<std::remove_cvref_t<Parameters>...>(name, function, names...);
}

// Binds a family whose last parameter has two forms, such as `probs` and the keyword `logits`. At
// most one `Fixed` parameter comes before it.
template <class Last, class... Fixed, class Binder, class Function, class... Names>
void def_forms(const Binder& binder, const char* name, Function plain, const char* plain_name,
               Function other, const char* other_name, const Names&... fixed_names) {
  const std::string both = std::string(plain_name) + " and " + other_name;
  const auto choose = [=](const typename Binder::First& first, const Fixed&... fixed,
                          const std::optional<Last>& a, const std::optional<Last>& b) {
    const auto [given, is_plain] = either_form(name, both.c_str(), a, b);
    return (is_plain ? plain : other)(first, fixed..., given);
  };
  binder.template def_with_keywords<Fixed..., std::optional<Last>, std::optional<Last>>(
      name, choose, fixed_names..., nb::arg(plain_name) = nb::none(), nb::kw_only(),
      nb::arg(other_name) = nb::none());
}

#define STEPPE_BIND_UNIVARIATE(binder, family)                                                    \
  const auto loc = "loc"_a = 0;                                                                   \
  const auto scale = "scale"_a = 1;                                                               \
  const auto rate = "rate"_a = 1;                                                                 \
  def_plain(binder, "normal", family::normal, loc, scale);                                        \
  def_plain(binder, "student_t", family::student_t, "df"_a, loc, scale);                          \
  def_plain(binder, "cauchy", family::cauchy, loc, scale);                                        \
  def_plain(binder, "laplace", family::laplace, loc, scale);                                      \
  def_plain(binder, "half_normal", family::half_normal, scale);                                   \
  def_plain(binder, "half_cauchy", family::half_cauchy, scale);                                   \
  def_plain(binder, "log_normal", family::log_normal, loc, scale);                                \
  def_plain(binder, "exponential", family::exponential, rate);                                    \
  def_plain(binder, "gamma", family::gamma, "concentration"_a, rate);                             \
  def_plain(binder, "inverse_gamma", family::inverse_gamma, "concentration"_a, scale);            \
  def_plain(binder, "uniform", family::uniform, "low"_a = 0, "high"_a = 1);                       \
  def_plain(binder, "beta", family::beta, "a"_a, "b"_a);                                          \
  def_forms<Operand>(binder, "bernoulli", family::bernoulli, "probs", family::bernoulli_logits,   \
                     "logits");                                                                   \
  def_forms<Operand, Operand>(binder, "binomial", family::binomial, "probs",                      \
                              family::binomial_logits, "logits", "trials"_a);                     \
  def_forms<Operand>(binder, "poisson", family::poisson, "rate", family::poisson_log_rate,        \
                     "log_rate");                                                                 \
  def_forms<Operand, Operand>(binder, "negative_binomial", family::negative_binomial, "mean",     \
                              family::negative_binomial_log_mean, "log_mean", "concentration"_a); \
  def_forms<Tensor>(binder, "categorical", family::categorical, "probs",                          \
                    family::categorical_logits, "logits")

void bind_tails(const TailBinder& binder) { STEPPE_BIND_UNIVARIATE(binder, mcmc::tails); }

Tensor draw_multivariate_normal(const Request& request, const Operand& loc,
                                const MaybeTensor& covariance, const MaybeTensor& scale_tril,
                                const MaybeTensor& precision) {
  namespace draw = mcmc::draw;
  if (covariance && !scale_tril && !precision)
    return draw::multivariate_normal(request, loc, *covariance);
  if (scale_tril && !covariance && !precision)
    return draw::multivariate_normal_cholesky(request, loc, *scale_tril);
  if (precision && !covariance && !scale_tril)
    return draw::multivariate_normal_precision(request, loc, *precision);
  throw DTypeError(
      "multivariate_normal: takes exactly one of covariance, scale_tril and precision");
}

}  // namespace

void bind_log_cdfs(nb::module_& m) { bind_tails({m, &LogTails::lower}); }
void bind_log_survivals(nb::module_& m) { bind_tails({m, &LogTails::upper}); }

void bind_draws(nb::module_& m) {
  const DrawBinder binder{m};
  STEPPE_BIND_UNIVARIATE(binder, mcmc::draw);
  binder.def_with_keywords<Operand, MaybeTensor, MaybeTensor, MaybeTensor>(
      "multivariate_normal", draw_multivariate_normal, loc, "covariance"_a = nb::none(),
      nb::kw_only(), "scale_tril"_a = nb::none(), "precision"_a = nb::none());
  def_plain(binder, "dirichlet", mcmc::draw::dirichlet, "concentration"_a);
  def_plain(binder, "lkj", mcmc::draw::lkj, "size"_a, "concentration"_a = 1);
  def_plain(binder, "lkj_cholesky", mcmc::draw::lkj_cholesky, "size"_a, "concentration"_a = 1);
}

}  // namespace steppe::python
