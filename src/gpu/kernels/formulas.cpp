#include "gpu/kernels/formulas.h"

#include <iomanip>
#include <sstream>

#include "cpu/simd/coefficients.h"
#include "graph/primitive.h"

namespace steppe::gpu {
namespace {

using graph::message;
using graph::Op;

bool is_signed_integer(DType dtype) { return is_integer(dtype) && !is_unsigned(dtype); }
int bits_in(DType dtype) { return static_cast<int>(8 * size_of(dtype)); }

template <class... Parts>
Code as(DType dtype, const Parts&... value) {
  return message("(", type_of(dtype), ")(", value..., ")");
}

Code rounded(DType dtype, const Code& value) {
  return from_storage(dtype, to_storage(dtype, value));
}

// Integers are computed as unsigned, for which overflow is defined.
Code wrapping(DType dtype, const Code& a, const char* op, const Code& b) {
  if (is_float(dtype)) return message("(", a, op, b, ")");
  const char* const ring = size_of(dtype) == 8 ? "(u64)" : "(u32)";
  return as(dtype, ring, a, op, ring, b);
}

Code largest(DType dtype) {
  if (dtype == DType::Bool) return "(u8)1";
  if (is_float(dtype)) return as(dtype, "f32_of_bits(0x7F800000u)");
  return as(dtype, "~(u64)0 >> ", 64 - bits_in(dtype) + (is_unsigned(dtype) ? 0 : 1));
}

Code smallest(DType dtype) {
  if (is_float(dtype)) return "-" + largest(dtype);
  return is_signed_integer(dtype) ? as(dtype, "~", largest(dtype)) : as(dtype, 0);
}

Code to_bits(DType dtype, const Code& value) {
  if (dtype == DType::Float32) return message("bits_of_f32(", value, ")");
  if (dtype == DType::Float64) return message("bits_of_f64(", value, ")");
  return to_storage(dtype, value);
}

Code divide_floats(Source& s, Op op, DType dtype, const Code& a, const Code& b) {
  const Code rest = s.let(type_of(dtype), "fmod(", a, ", ", b, ")");
  const Code crosses = message(rest, " != 0 && (", rest, " < 0) != (", b, " < 0)");
  if (op == Op::Mod) {
    return message(rest, " == 0 ? copysign(", as(dtype, 0), ", ", b, ") : ", crosses, " ? ", rest,
                   " + ", b, " : ", rest);
  }
  return message(b, " == 0 ? ", a, " / ", b, " : rint((", a, " - ", rest, ") / ", b, ") - (",
                 crosses, " ? 1 : 0)");
}

// The divisors 0 and -1 could trap, so they never reach the division.
Code divide_integers(Source& s, Op op, DType dtype, const Code& a, const Code& b) {
  const bool is_signed = is_signed_integer(dtype);
  const Code is_trivial = s.let("int", b, " == 0", is_signed ? message(" || ", b, " == -1") : "");
  const Code divisor = s.let(type_of(dtype), is_trivial, " ? 1 : ", b);
  const Code rest = s.let(type_of(dtype), a, " % ", divisor);
  const Code crosses =
      is_signed ? message("(", rest, " != 0 && (", rest, " < 0) != (", b, " < 0))") : "0";
  if (op == Op::Mod) return message(crosses, " ? ", rest, " + ", b, " : ", rest);
  return message(is_trivial, " ? ", wrapping(dtype, a, " * ", b), " : ", a, " / ", divisor, " - ",
                 crosses);
}

Code integer_power(Source& s, DType dtype, const Code& base, const Code& exponent) {
  const Code result = s.let("u64", 1);
  const Code square = s.let("u64", base);
  const Code bits = s.let("u64", exponent);
  s.line("for (; ", bits, " != 0; ", bits, " >>= 1, ", square, " *= ", square, ") if (", bits,
         " & 1) ", result, " *= ", square, ";");
  if (!is_signed_integer(dtype)) return as(dtype, result);
  return as(dtype, exponent, " < 0 && ", base, " != 1 && ", base, " != -1 ? 0 : ", result);
}

const char* function_for(Op op) {
  switch (op) {
    case Op::Exp: return "exp";
    case Op::Expm1: return "expm1";
    case Op::Log: return "log";
    case Op::Log1p: return "log1p";
    case Op::Tanh: return "tanh";
    case Op::Erf: return "erf";
    case Op::Sqrt: return "sqrt";
    case Op::Sin: return "sin";
    case Op::Cos: return "cos";
    case Op::Floor: return "floor";
    case Op::Round: return "rint";
    case Op::Pow: return "pow";
    case Op::Atan2: return "atan2";
    case Op::RandomBits: return "threefry";
    default: throw Error(message("a GPU has no formula for ", graph::primitive(op).name));
  }
}

const char* operator_for(Op op) {
  switch (op) {
    case Op::Div: return " / ";
    case Op::Equal: return " == ";
    case Op::NotEqual: return " != ";
    case Op::Less: return " < ";
    case Op::LessEqual: return " <= ";
    case Op::And: return " & ";
    case Op::Or: return " | ";
    case Op::Xor: return " ^ ";
    default: return nullptr;
  }
}

// Uses the polynomials of the CPU's kernel. Every normal random draw goes through this function.
template <class T>
Code inverse_erf(Source& s, const Code& x) {
  const char* const type = type_of(dtype_of<T>());
  const auto polynomial = [&](const Code& argument, const auto& coefficients) {
    const Code t = s.let(type, argument);
    std::ostringstream sum;
    sum << std::scientific << std::setprecision(17) << std::string(std::size(coefficients), '(');
    for (const T& c : coefficients)
      sum << (&c == coefficients ? "" : " * " + t + " + ") << c << (sizeof(T) == 4 ? "f)" : ")");
    return sum.str();
  };
  const Code w = s.let(type, "-log((1 - ", x, ") * (1 + ", x, "))");
  const Code near = polynomial(w + " - 3", cpu::Coefficients<T>::kErfinv);
  const Code far = polynomial("sqrt(" + w + ") - 4", cpu::Coefficients<T>::kErfinvFar);
  return message(x, " * (", w, " < 6 ? ", near, " : ", w, " < 99 ? ", far, " : ", w, ")");
}

// `dtype` is that of the last operand. The result is not yet rounded to a 16-bit dtype.
Code unrounded(Source& s, Op op, DType dtype, const Codes& x) {
  const Code& a = x.front();
  const Code& b = x.back();
  const Code shift_fits = message("(u64)", b, " < ", bits_in(dtype), " ? ");
  Code negated = is_float(dtype) ? "-" + a : wrapping(dtype, "0", " - ", a);
  switch (op) {
    case Op::Add:
    case Op::Mul:
    case Op::Max:
    case Op::Min: return folded(op, dtype, a, b);
    case Op::Sub: return wrapping(dtype, a, " - ", b);
    case Op::MulOrZero: return message(a, " == 0 ? 0 : ", a, " * ", b);
    case Op::DivOrZero: return message(a, " == 0 ? 0 : ", a, " / ", b);
    case Op::MulAbsorbing: return message(a, " == 0 || ", b, " == 0 ? 0 : ", a, " * ", b);
    case Op::Neg: return negated;
    case Op::Abs:
      return is_float(dtype) ? message("fabs(", a, ")") : message(a, " < 0 ? ", negated, " : ", a);
    case Op::Sign:
      return message(a, " < 0 ? ", as(dtype, -1), " : ", a, " > 0 ? ", as(dtype, 1), " : ", a);
    case Op::Not: return (dtype == DType::Bool ? "!" : "~") + a;
    case Op::Sigmoid: {
      const Code small = s.let(type_of(dtype), "exp(-fabs(", a, "))");
      const Code above = message("(", a, " < 0 ? ", small, " : 1)");
      if (dtype == DType::Float64) return message(above, " / (1 + ", small, ")");
      return message("over_moderate(", above, ", 1 + ", small, ")");
    }
    case Op::Erfc: return message("erfc((double)", a, ")");
    case Op::Lgamma: return message("lgamma((double)", a, ")");
    case Op::Erfinv:
      return dtype == DType::Float64 ? inverse_erf<double>(s, a) : inverse_erf<float>(s, a);
    case Op::I0e:
    case Op::I1e: return message("special_bessel(", op == Op::I1e ? 1 : 0, ", ", a, ")");
    case Op::Polygamma: return message("special_polygamma(", a, ", ", b, ")");
    case Op::Gammainc:
    case Op::GammaincSlope:
      return message("special_gammainc(", op == Op::GammaincSlope ? 1 : 0, ", ", a, ", ", b, ")");
    case Op::FloorDiv:
    case Op::Mod: return (is_float(dtype) ? divide_floats : divide_integers)(s, op, dtype, a, b);
    case Op::ShiftLeft: return message(shift_fits, "(u64)", a, " << ", b, " : 0");
    case Op::ShiftRight: return message(shift_fits, a, " >> ", b, " : ", a, " < 0 ? -1 : 0");
    case Op::Select: return message(a, " ? ", x[1], " : ", b);
    default: break;
  }
  if (op == Op::Pow && !is_float(dtype)) return integer_power(s, dtype, a, b);
  if (const char* const symbol = operator_for(op)) return a + symbol + b;
  Code call = message(function_for(op), "(", a);
  for (std::size_t i = 1; i < x.size(); ++i) call += ", " + x[i];
  return call + ")";
}

}  // namespace

bool has_formula(const graph::Node& node, const Traits& traits) {
  const bool is_special = (node.op >= Op::Erfc && node.op <= Op::I1e) ||
                          (node.op >= Op::Polygamma && node.op <= Op::GammaincSlope);
  return !is_special || node.op == Op::Erfinv || traits.has_float64;
}

Code formula(Source& source, const graph::Node& node, const Codes& operands) {
  const DType from = node.inputs.back().dtype();
  const DType to = node.spec.dtype;
  if (node.op == Op::Cast) return converted(from, to, operands[0]);
  if (node.op == Op::Bitcast) return from_bits(to, to_bits(from, operands[0]));
  // Digamma, the gradient of lgamma, is polygamma of order 0, and needs far less code than the
  // other orders.
  const bool is_digamma = node.op == Op::Polygamma && graph::is_zeros(node.inputs[0]);
  const Code value = as(to, is_digamma ? message("special_digamma(", operands[1], ")")
                                       : unrounded(source, node.op, from, operands));
  return node.op == Op::Select ? value : rounded(to, value);
}

Code folded(Op fold, DType dtype, const Code& a, const Code& b) {
  if (fold == Op::Identity) return b;
  if (dtype == DType::Bool)
    return message("(", a, fold == Op::Add || fold == Op::Max ? " | " : " & ", b, ")");
  if (fold == Op::Add || fold == Op::Mul)
    return wrapping(dtype, a, fold == Op::Add ? " + " : " * ", b);
  const Code or_nan = is_float(dtype) ? message(" || ", a, " != ", a) : "";
  return message("(", a, fold == Op::Max ? " > " : " < ", b, or_nan, " ? ", a, " : ", b, ")");
}

Code neutral(Op fold, DType dtype) {
  if (fold == Op::Max) return smallest(dtype);
  return fold == Op::Min ? largest(dtype) : as(dtype, fold == Op::Mul ? 1 : 0);
}

Code converted(DType from, DType to, const Code& value) {
  if (from == to) return value;
  if (to == DType::Bool) return as(to, value, " != 0");
  if (is_float(to) || !is_float(from)) return rounded(to, as(to, value));
  return as(to, value, " != ", value, " ? 0 : ", value, " >= ", as(from, largest(to)), " ? ",
            largest(to), " : ", value, " <= ", as(from, smallest(to)), " ? ", smallest(to), " : ",
            as(to, value));
}

Code from_bits(DType dtype, const Code& bits) {
  if (dtype == DType::Float32) return message("f32_of_bits((u32)", bits, ")");
  if (dtype == DType::Float64) return message("f64_of_bits((u64)", bits, ")");
  return is_half(dtype) ? from_storage(dtype, "(u16)" + bits) : as(dtype, bits);
}

}  // namespace steppe::gpu
