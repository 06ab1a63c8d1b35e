// Loops, branches and effects, on flat lists. The package adds the nesting.
#include "steppe/control.h"

#include <nanobind/stl/string.h>

#include "autodiff/looked_up_rows.h"
#include "convert.h"
#include "graph/effects.h"
#include "graph/prim.h"
#include "interpreter.h"
#include "module.h"
#include "ndarray.h"
#include "steppe/effects.h"
#include "steppe/recurrent.h"
#include "steppe/tape.h"

namespace steppe::python {
namespace {

using TensorPair = std::pair<Tensors, Tensors>;

// Converts the function's result to a list of tensors.
auto giving_tensors(const Callback& fn) {
  return [fn](const auto&... arguments) { return load<Tensors>(fn(arguments...)); };
}

// Calls a function that maps two lists to two lists.
TensorPair call_on_pair(nb::handle function, const Tensors& first, const Tensors& second) {
  const nb::object result = function(first, second);
  return {load<Tensors>(result[0]), load<Tensors>(result[1])};
}

void bind_scans_and_cond(nb::module_& m) {
  m.def(
      "scan",
      [](const Callback& body, const Tensors& carry, const Tensors& xs,
         std::optional<std::int64_t> length, bool reverse) {
        const auto step = [&](const Tensors& now, const Tensors& x) {
          auto [next, y] = call_on_pair(body, now, x);
          return ScanResult{std::move(next), std::move(y)};
        };
        const ScanResult result = scan(step, carry, xs, {length, reverse});
        return TensorPair{result.carry, result.ys};
      },
      "body"_a, "carry"_a, "xs"_a, "length"_a.none(), "reverse"_a);
  m.def("remat", [](const Callback& fn) { return remat(giving_tensors(fn)); });
  m.def("cond", [](const Tensor& predicate, const Callback& if_true, const Callback& if_false) {
    return cond(predicate, giving_tensors(if_true), giving_tensors(if_false));
  });
  m.def(
      "rnn",
      [](const Callback& step, const Tensors& inputs, const Tensors& states,
         const std::optional<Tensor>& mask, bool go_backwards, bool zero_output_for_mask,
         bool return_all_outputs) -> nb::typed<nb::tuple, Tensors, Tensors, Tensors> {
        const auto cell = [&](const Tensors& x, const Tensors& now) {
          auto [outputs, next] = call_on_pair(step, x, now);
          return RnnStepResult{std::move(outputs), std::move(next)};
        };
        const RnnResult result =
            rnn(cell, inputs, states,
                {mask.value_or(Tensor()), go_backwards, zero_output_for_mask, return_all_outputs});
        return nb::make_tuple(result.last_outputs, result.outputs, result.states);
      },
      "step"_a, "inputs"_a, "states"_a, "mask"_a = nb::none(), "go_backwards"_a = false,
      "zero_output_for_mask"_a = false, "return_all_outputs"_a = true);
}

}  // namespace

void bind_control_flow(nb::module_& m) {
  bind_scans_and_cond(m);
  m.def(
      "while_loop",
      [](const Callback& condition, const Callback& body, const Tensors& carry,
         std::optional<std::int64_t> limit) {
        return while_loop([&](const Tensors& now) { return to_tensor(condition(now)); },
                          giving_tensors(body), carry, limit);
      },
      "condition"_a, "body"_a, "carry"_a, "maximum_iterations"_a.none());
  m.def("fori_loop",
        [](const Operand& lower, const Operand& upper, const Callback& body, const Tensors& carry) {
          return fori_loop(lower, upper, giving_tensors(body), carry);
        });
  m.def("switch", [](const Tensor& index, const nb::typed<nb::iterable, Callback>& branches) {
    std::vector<std::function<Tensors()>> converted;
    for (const nb::handle branch : branches) {
      converted.emplace_back(giving_tensors(nb::borrow<Callback>(branch)));
    }
    return switch_case(index, converted);
  });
  m.def("associative_scan", [](const Callback& fn, const Tensors& xs, bool reverse, int axis) {
    return associative_scan(giving_tensors(fn), xs, reverse, axis);
  });
  m.def("vectorized_map", [](const Callback& fn, const Tensors& xs) {
    return vectorized_map(giving_tensors(fn), xs);
  });
  m.def(
      "gather",
      [](const Tensor& x, const Tensor& indices, int batch, const std::string& caller) {
        return prim::gather(x, indices, {batch, false, caller});
      },
      "x"_a, "indices"_a, "batch"_a, "caller"_a,
      "Takes along the axis after the `batch` ones, and fails on a negative index too. A `caller` "
      "that ends in a full stop is the error's whole text.");
  m.def("assert_all", &assert_all, "holds"_a, "message"_a);
  m.def("print", &print, "text"_a, "values"_a);
  m.def("set_printer", [](const nb::callable& printer) {
    // It is never released, as a thread may print while the interpreter exits.
    set_printer([kept = printer.inc_ref()](const std::string& text, const Tensors& values) {
      with_gil([&] {
        nb::list arrays;
        for (const Tensor& value : values) arrays.append(view_as_numpy(value));
        kept(text, arrays);
      });
    });
  });
  m.def("effect_token",
        [] { return nb::typed<nb::object, PyVariable>(PyVariable::of(graph::effect_token())); });
  m.def("looked_up_rows", [](const Tensor& gradient) {
    const Tensor rows = autodiff::looked_up_rows(gradient);
    return rows ? std::optional(rows) : std::nullopt;
  });
  m.def("keep_rows", autodiff::keep_rows);
  m.def("clear_rows", autodiff::clear_rows);
  m.def("distinct_rows", autodiff::distinct_rows);
  m.def("log_rows", autodiff::log_rows);
  m.def("jvp", [](const Callback& fn, const Tensors& primals, const Tensors& tangents) {
    return jvp(giving_tensors(fn), primals, tangents);
  });
}

}  // namespace steppe::python
