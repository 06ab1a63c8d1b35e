// steppe.numpy: making, rearranging and indexing tensors.
#include <nanobind/stl/string.h>

#include "choices.h"
#include "module.h"
#include "ndarray.h"
#include "steppe/creation.h"
#include "steppe/indexing.h"
#include "steppe/manipulation.h"

namespace steppe::python {
namespace {

// A tensor that needs no conversion comes back as the same object, with its attributes.
nb::typed<nb::object, Tensor> asarray(Pending value, std::optional<DType> dtype) {
  const PyTensor* wrapped = as_py_tensor(value.object);
  Tensor tensor = to_tensor(value.object, dtype);
  const bool same = wrapped != nullptr && !wrapped->weak && wrapped->tensor.is(tensor);
  return same ? nb::borrow(value.object) : wrap(std::move(tensor));
}

Tensor new_array(Pending value, std::optional<DType> dtype) {
  const Tensor tensor = to_tensor(value.object, dtype);
  return nb::hasattr(value.object, "__steppe_tensor__") ? copy(tensor) : tensor;
}

// NumPy's forms: n, (before, after), or a sequence of either with one for each axis.
PadWidths to_pad_widths(nb::handle given) {
  const auto pair_of = [](nb::handle widths) {
    const auto numbers = load<Shape>(widths);
    if (numbers.empty() || numbers.size() > 2) {
      throw ShapeError("pad: widths " + to_string(numbers) + " are not (before, after)");
    }
    return std::pair{numbers.front(), numbers.back()};
  };
  if (is_one_integer(given) || (nb::len(given) > 0 && is_one_integer(given[0]))) {
    return {pair_of(given)};
  }
  PadWidths widths;
  for (const nb::handle item : given) widths.push_back(pair_of(item));
  return widths;
}

// Typed integers on the host are as well known as Python's, and give a plain slice.
std::vector<Operand> to_starts(nb::handle given) {
  std::vector<Operand> starts;
  for (const nb::handle start : given) {
    starts.push_back(is_numpy_value(start) ? Operand(load<std::int64_t>(start))
                                           : to_operand(start));
  }
  return starts;
}

// `where` is a number of sections, which `into_sections` makes, or the positions of the cuts.
Tensors split_by(decltype(&split) into_sections, const Tensor& x, nb::handle where, int axis) {
  return is_one_integer(where) ? into_sections(x, load<std::int64_t>(where), axis)
                               : split_at(x, load<Shape>(where), axis);
}

void bind_splits(nb::module_& m) {
  for (const auto& [name, op] : {std::pair{"split", &split}, {"array_split", &array_split}}) {
    m.def(
        name,
        [op = op](const Tensor& x, nb::handle where, int axis) {
          return split_by(op, x, where, axis);
        },
        "ary"_a, "indices_or_sections"_a, "axis"_a = 0);
  }
  for (const auto& [name, axis] : {std::pair{"vsplit", 0}, {"hsplit", 1}, {"dsplit", 2}}) {
    m.def(
        name,
        [axis = axis](const Tensor& x, nb::handle where) {
          return split_by(split, x, where, axis == 1 && x.rank() == 1 ? 0 : axis);
        },
        "ary"_a, "indices_or_sections"_a);
  }
}

// Known shifts need no gather.
Tensor roll_by_any(const Tensor& x, nb::handle shift, const std::optional<std::vector<int>>& axes) {
  const Tensor shifts = to_tensor(shift);
  return shifts.is_symbolic() ? roll_by(x, shifts, axes) : roll(x, load<Shape>(shift), axes);
}

void bind_creation(nb::module_& m) {
  using Optional = std::optional<DType>;
  const auto dtype = "dtype"_a = nb::none();
  m.def("asarray", &asarray, "a"_a, dtype);
  m.def("array", &new_array, "object"_a, dtype);
  m.def("copy", &copy, "a"_a, "The same value, as a point of its own on a tape.");
  m.def("from_dlpack", &copy_dlpack, "x"_a);
  for (const auto& [name, op] : {std::pair{"zeros", &zeros}, {"empty", &zeros}, {"ones", &ones}}) {
    m.def(
        name,
        [op = op](const Shape& shape, Optional as) {
          return op(shape, as.value_or(DType::Float64));
        },
        "shape"_a, dtype);
  }
  m.def(
      "identity",
      [](std::int64_t n, Optional as) { return eye(n, n, 0, as.value_or(DType::Float64)); }, "n"_a,
      dtype);
  m.def("full", &full, "shape"_a, "fill_value"_a, dtype);
  m.def("zeros_like", &zeros_like, "a"_a, dtype);
  m.def("empty_like", &zeros_like, "prototype"_a, dtype);
  m.def("ones_like", &ones_like, "a"_a, dtype);
  m.def("full_like", &full_like, "a"_a, "fill_value"_a, dtype);
  m.def(
      "arange",
      [](const Operand& start, const std::optional<Operand>& stop,
         const std::optional<Operand>& step, Optional as) {
        return arange(stop ? start : 0, stop.value_or(start), step.value_or(1), as);
      },
      "start"_a, "stop"_a = nb::none(), "step"_a = nb::none(), dtype);
  m.def("linspace", &linspace, "start"_a, "stop"_a, "num"_a = 50, "endpoint"_a = true, dtype);
  for (const auto& [name, op] : {std::pair{"eye", &eye}, {"tri", &tri}}) {
    m.def(
        name,
        [op = op](std::int64_t rows, std::optional<std::int64_t> columns, std::int64_t k,
                  Optional as) { return op(rows, columns, k, as.value_or(DType::Float64)); },
        "N"_a, "M"_a = nb::none(), "k"_a = 0, dtype);
  }
  m.def("tril", &tril, "m"_a, "k"_a = 0);
  m.def("triu", &triu, "m"_a, "k"_a = 0);
}

void bind_manipulation(nb::module_& m) {
  const auto any_axis = "axis"_a = nb::none();
  m.def("reshape", &reshape, "a"_a, "shape"_a);
  m.def("ravel", &ravel, "a"_a);
  m.def("transpose", &transpose, "a"_a, "axes"_a = nb::none());
  m.def("swapaxes", &swapaxes, "a"_a, "axis1"_a, "axis2"_a);
  m.def("moveaxis", &moveaxis, "a"_a, "source"_a, "destination"_a);
  m.def("expand_dims", &expand_dims, "a"_a, "axis"_a);
  m.def("squeeze", &squeeze, "a"_a, any_axis);
  m.def("broadcast_to", &broadcast_to, "array"_a, "shape"_a);
  m.def("broadcast_shapes", [](const nb::args& shapes) {
    Shape result;
    for (const nb::handle shape : shapes) result = broadcast_shapes(result, load<Shape>(shape));
    return nb::typed<nb::tuple, int, nb::ellipsis>(to_tuple(result));
  });
  m.def("flip", &flip, "m"_a, any_axis);
  m.def("concatenate", &concatenate, "arrays"_a, "axis"_a.none() = 0);
  m.def("stack", &stack, "arrays"_a, "axis"_a = 0);
  bind_splits(m);
  m.def("unstack", &unstack, "x"_a, "axis"_a = 0);
  m.def("roll", &roll_by_any, "a"_a, "shift"_a, any_axis);
  m.def("tile", &tile, "A"_a, "reps"_a);
  m.def("repeat", &repeat, "a"_a, "repeats"_a, any_axis);
  m.def(
      "pad",
      [](const Tensor& x, nb::handle widths, const std::string& mode, const Operand& value) {
        using enum PadMode;
        const auto how = choice_named<PadMode>("pad", "mode", mode,
                                               {{"constant", Constant},
                                                {"edge", Edge},
                                                {"reflect", Reflect},
                                                {"symmetric", Symmetric},
                                                {"wrap", Wrap}});
        return pad(x, to_pad_widths(widths), how, value);
      },
      "array"_a, "pad_width"_a, "mode"_a = "constant", "constant_values"_a = 0);
  m.def("diag", &diag, "v"_a, "k"_a = 0);
  m.def("diagonal", &diagonal, "a"_a, "offset"_a = 0, "axis1"_a = 0, "axis2"_a = 1);
  m.def("trace", &trace, "a"_a, "offset"_a = 0, "axis1"_a = 0, "axis2"_a = 1);
}

void bind_indexing(nb::module_& m) {
  m.def(
      "nonzero",
      [](const Tensor& x) {
        return nb::typed<nb::tuple, Tensor, nb::ellipsis>(nb::tuple(store(nonzero(x))));
      },
      "a"_a);
  m.def("take", &take, "a"_a, "indices"_a, "axis"_a = nb::none());
  m.def("take_along_axis", &take_along_axis, "arr"_a, "indices"_a, "axis"_a.none() = -1);
  m.def(
      "slice",
      [](const Tensor& x, nb::handle starts, const Shape& shape) {
        return slice(x, to_starts(starts), shape);
      },
      "x"_a, "starts"_a, "shape"_a, "The block of `shape` at `starts`, which may be tensors.");
  m.def(
      "slice_update",
      [](const Tensor& x, nb::handle starts, const Tensor& block) {
        return slice_update(x, to_starts(starts), block);
      },
      "x"_a, "starts"_a, "updates"_a, "`x` with the block at `starts` replaced.");
  m.def("scatter", &scatter, "indices"_a, "values"_a, "shape"_a,
        "Zeros of `shape`, with `values` added at the index vectors in `indices`.");
  m.def(
      "scatter_update",
      [](const Tensor& x, const Tensor& indices, const Operand& updates,
         const std::optional<std::string>& reduction) {
        using enum Combine;
        const auto how = choice_named<Combine>(
            "scatter_update", "reduction", reduction.value_or("set"),
            {{"set", Replace}, {"add", Add}, {"mul", Multiply}, {"max", Max}, {"min", Min}});
        return scatter_update(x, indices, updates, how);
      },
      "x"_a, "indices"_a, "updates"_a, "reduction"_a = nb::none(),
      "`x` with `updates` put or folded in at the index vectors in `indices`.");
  for (const auto& [name, op] : {std::pair{"segment_sum", &segment_sum},
                                 {"segment_max", &segment_max},
                                 {"segment_min", &segment_min},
                                 {"segment_prod", &segment_prod}}) {
    m.def(name, op, "data"_a, "segment_ids"_a, "num_segments"_a = nb::none());
  }
  m.def("bincount", &bincount, "x"_a, "weights"_a = nb::none(), "minlength"_a = 0,
        "length"_a = nb::none());
  m.def("one_hot", &one_hot, "x"_a, "num_classes"_a, "axis"_a = -1, "dtype"_a = "float32");
}

}  // namespace

void bind_arrays(nb::module_& m) {
  bind_creation(m);
  bind_manipulation(m);
  bind_indexing(m);
}

}  // namespace steppe::python
