// Python's operators on tensors. Two traced numbers follow Python's rules, and give a traced
// number.
#include <cmath>

#include "convert.h"
#include "module.h"
#include "steppe/linalg.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"

namespace steppe::python {
namespace {

using Binary = Tensor (*)(const Operand&, const Operand&);
// Shown as a Tensor in signatures, though it may be NotImplemented.
using OperatorResult = nb::typed<nb::object, Tensor>;

Tensor matrix_product(const Operand& a, const Operand& b) { return matmul(a.tensor(), b.tensor()); }

// In Python's arithmetic, True + True is 2.
Operand counted(const Operand& x) {
  return x.is_weak() && x.dtype() == DType::Bool ? Operand::weak(x.as(DType::Int64)) : x;
}

Tensor among_numbers(Binary op, const Operand& a, const Operand& b) {
  if (op == bitwise_and || op == bitwise_or || op == bitwise_xor) return op(a, b);
  const bool integers = !is_float(a.dtype()) && !is_float(b.dtype());
  const double exponent = op == power ? b.number().value_or(HUGE_VAL) : 0;
  if (integers && exponent < 0) return power(a.as(DType::Float64), b);
  if (integers && (exponent > 2 || op == left_shift)) {
    throw TraceError("this integer may outgrow int64 or be a fraction, so its value is needed");
  }
  return op(counted(a), counted(b));
}

// An owned reference. Without a rule, NumPy's applies.
thread_local PyObject* promotion_rule = nullptr;

void set_promotion_rule(nb::handle rule) {
  Py_XDECREF(std::exchange(promotion_rule, rule.is_none() ? nullptr : rule.inc_ref().ptr()));
}

// Whether NumPy's rule gives a dtype that no tensor among the operands has. Host data don't count.
bool widens(Binary op, const Operand& self, const Operand& operand, nb::handle other) {
  const DType dtype = result_type({self, operand});
  if (op == divide && !is_float(dtype)) return true;
  const auto has_it = [dtype](const Operand& x) { return !x.is_weak() && x.dtype() == dtype; };
  return !has_it(self) && !(has_it(operand) && nb::hasattr(other, "__steppe_tensor__"));
}

std::pair<Operand, Operand> promoted(Binary op, const Operand& self, nb::handle other) {
  const Operand operand = to_operand(other);
  const nb::object rule = nb::borrow(promotion_rule);
  if (!rule.is_valid() || (self.is_weak() && operand.is_weak()) ||
      !widens(op, self, operand, other)) {
    return {self, operand};
  }
  const nb::object pair = rule(store(self), other, op == divide);
  return {to_operand(pair[0]), to_operand(pair[1])};
}

nb::object apply(Binary op, bool reflected, const Operand& self, nb::handle other) {
  if (!is_tensor_like(other)) return nb::borrow(Py_NotImplemented);
  if (self.is_weak() && is_list_or_tuple(other)) {
    throw TraceError("a traced number meets a " + class_of(other) + ", so its value is needed");
  }
  auto [a, b] = promoted(op, self, other);
  if (reflected) std::swap(a, b);
  const bool numbers = a.is_weak() && b.is_weak();
  return wrap(numbers ? among_numbers(op, a, b) : op(a, b), numbers);
}

void def_binary(nb::handle type, const std::string& name, Binary op, bool reflected) {
  const auto method = [op, reflected](const Operand& self, Pending other) {
    return OperatorResult(apply(op, reflected, self, other.object));
  };
  def_method(type, ((reflected ? "__r" : "__") + name + "__").c_str(), method, nb::arg().none());
}

void def_unary(nb::handle type, const char* name, Tensor (*op)(const Tensor&)) {
  def_method(type, name, [op](const Operand& self) {
    // `not` would need the value, so `~` must negate a comparison, as it does one of tensors.
    const Operand operand = op == invert ? self : counted(self);
    return OperatorResult(wrap(op(operand.tensor()), self.is_weak()));
  });
}

}  // namespace

void bind_promotion_rule(nb::module_& m) {
  m.def(
      "promotion_rule", [] { return nb::borrow(promotion_rule ? promotion_rule : Py_None); },
      "This thread's rule, or None.");
  m.def("set_promotion_rule", &set_promotion_rule, "rule"_a.none(),
        "Where NumPy's rule would widen every tensor, this thread's operators instead work on the "
        "pair that `rule(tensor, other, needs_float)` gives. None removes the rule.");
}

void bind_operators(nb::handle type) {
  using Table = std::initializer_list<std::pair<const char*, Binary>>;
  for (const auto& [name, op] : Table{{"add", add},
                                      {"sub", subtract},
                                      {"mul", multiply},
                                      {"truediv", divide},
                                      {"floordiv", floor_divide},
                                      {"mod", remainder},
                                      {"pow", power},
                                      {"matmul", matrix_product},
                                      {"and", bitwise_and},
                                      {"or", bitwise_or},
                                      {"xor", bitwise_xor},
                                      {"lshift", left_shift},
                                      {"rshift", right_shift}}) {
    def_binary(type, name, op, false);
    def_binary(type, name, op, true);
  }
  for (const auto& [name, op] : Table{{"eq", equal},
                                      {"ne", not_equal},
                                      {"lt", less},
                                      {"le", less_equal},
                                      {"gt", greater},
                                      {"ge", greater_equal}}) {
    def_binary(type, name, op, false);
  }
  def_unary(type, "__neg__", negative);
  def_unary(type, "__abs__", abs);
  def_unary(type, "__invert__", invert);
  def_unary(type, "__pos__", copy);
}

}  // namespace steppe::python
