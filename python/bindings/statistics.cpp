// steppe.numpy: statistics, searching and sets.
#include "steppe/statistics.h"

#include <nanobind/stl/string.h>

#include "choices.h"
#include "convert.h"
#include "module.h"
#include "steppe/math.h"
#include "steppe/searching.h"

namespace steppe::python {
namespace {

void bind_quantiles(nb::module_& m) {
  const auto axis = "axis"_a = nb::none();
  const auto keepdims = "keepdims"_a = false;
  for (const auto& [name, op] : {std::pair{"quantile", &quantile},
                                 {"percentile", &percentile},
                                 {"nanquantile", &nanquantile},
                                 {"nanpercentile", &nanpercentile}}) {
    const auto by_name = [name = name, op = op](const Tensor& x, const Operand& q, const Axes& axes,
                                                const std::string& method, bool keep) {
      using enum QuantileMethod;
      const auto how = choice_named<QuantileMethod>(name, "method", method,
                                                    {{"linear", Linear},
                                                     {"lower", Lower},
                                                     {"higher", Higher},
                                                     {"midpoint", Midpoint},
                                                     {"nearest", Nearest}});
      return op(x, q, axes, how, keep);
    };
    m.def(name, by_name, "a"_a, "q"_a, axis, nb::kw_only(), "method"_a = "linear", keepdims);
  }
  m.def("median", &median, "a"_a, axis, nb::kw_only(), keepdims);
  m.def("nanmedian", &nanmedian, "a"_a, axis, nb::kw_only(), keepdims);
}

void bind_nan_reductions(nb::module_& m) {
  const auto axis = "axis"_a = nb::none();
  const auto dtype = "dtype"_a = nb::none();
  const auto keepdims = "keepdims"_a = false;
  for (const auto& [name, op] : {std::pair{"nansum", &nansum}, {"nanprod", &nanprod}}) {
    const auto reordered = [op = op](const Tensor& x, const Axes& axes, std::optional<DType> as,
                                     bool keep) { return op(x, axes, keep, as); };
    m.def(name, reordered, "a"_a, axis, dtype, nb::kw_only(), keepdims);
  }
  m.def("nancumsum", &nancumsum, "a"_a, axis, dtype);
  m.def("nancumprod", &nancumprod, "a"_a, axis, dtype);
  m.def("nanmean", &nanmean, "a"_a, axis, nb::kw_only(), keepdims);
  m.def("nanmax", &nanmax, "a"_a, axis, nb::kw_only(), keepdims);
  m.def("nanmin", &nanmin, "a"_a, axis, nb::kw_only(), keepdims);
  m.def("nanvar", &nanvar, "a"_a, axis, nb::kw_only(), keepdims, "ddof"_a = 0);
  m.def("nanstd", &nanstd, "a"_a, axis, nb::kw_only(), keepdims, "ddof"_a = 0);
  m.def("nanargmax", &nanargmax, "a"_a, axis, keepdims);
  m.def("nanargmin", &nanargmin, "a"_a, axis, keepdims);
}

std::pair<Tensor, Tensor> counts_and_edges(const Tensor& x, nb::handle bins,
                                           const std::optional<std::vector<Operand>>& range,
                                           const std::optional<Tensor>& weights) {
  if (range && range->size() != 2) throw ValueError("histogram: the range must be (low, high)");
  const auto bounds =
      range ? std::optional(std::pair{range->front(), range->back()}) : std::nullopt;
  const Tensor edges = is_one_integer(bins)
                           ? histogram_bin_edges(x, load<std::int64_t>(bins), bounds)
                           : to_tensor(bins);
  return {histogram(x, edges, weights), edges};
}

nb::typed<nb::object, nb::any> requested_of_unique(const Tensor& x, bool index, bool inverse,
                                                   bool counts, std::optional<int> axis,
                                                   bool equal_nan, std::optional<std::int64_t> size,
                                                   const Operand& fill_value) {
  const Unique found = unique(x, {axis, size, fill_value, equal_nan});
  Tensors results{found.values};
  if (index) results.push_back(found.index);
  if (inverse) results.push_back(found.inverse);
  if (counts) results.push_back(found.counts);
  return results.size() == 1 ? store(results[0]) : nb::tuple(store(results));
}

void bind_searching(nb::module_& m) {
  m.def(
      "searchsorted",
      [](const Tensor& sorted, const Operand& values, const std::string& side) {
        return searchsorted(
            sorted, values,
            choice_named<bool>("searchsorted", "side", side, {{"left", false}, {"right", true}}));
      },
      "a"_a, "v"_a, "side"_a = "left");
  m.def("digitize", &digitize, "x"_a, "bins"_a, "right"_a = false);
  m.def(
      "isin",
      [](const Operand& x, const Tensor& candidates, bool /*assume_unique*/, bool inverted) {
        return inverted ? ~isin(x, candidates) : isin(x, candidates);
      },
      "element"_a, "test_elements"_a, "assume_unique"_a = false, "invert"_a = false);
  m.def("argpartition", &argpartition, "a"_a, "kth"_a, "axis"_a.none() = -1);
  m.def(
      "unravel_index",
      [](const Tensor& positions, const Shape& shape) {
        const nb::tuple coordinates(store(unravel_index(positions, shape)));
        return nb::typed<nb::tuple, Tensor, nb::ellipsis>(coordinates);
      },
      "indices"_a, "shape"_a);
  m.def("unique", &requested_of_unique, "ar"_a, "return_index"_a = false,
        "return_inverse"_a = false, "return_counts"_a = false, "axis"_a = nb::none(), nb::kw_only(),
        "equal_nan"_a = true, "size"_a = nb::none(), "fill_value"_a = 0,
        "With `size`, the results are cut off or filled up to it, and `ar` may be traced.");
}

}  // namespace

void bind_statistics(nb::module_& m) {
  m.def("average", &average, "a"_a, "axis"_a = nb::none(), "weights"_a = nb::none(), nb::kw_only(),
        "keepdims"_a = false);
  m.def("cov", &cov, "m"_a, nb::kw_only(), "ddof"_a = 1);
  m.def("corrcoef", &corrcoef, "x"_a);
  m.def("histogram", &counts_and_edges, "a"_a, "bins"_a = 10, "range"_a = nb::none(), nb::kw_only(),
        "weights"_a = nb::none());
  bind_quantiles(m);
  bind_nan_reductions(m);
  bind_searching(m);
}

}  // namespace steppe::python
