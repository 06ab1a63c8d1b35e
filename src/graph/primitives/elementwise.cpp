// The element-wise primitives: one entry each, with its formula and its gradient. A gradient takes
// in its cotangent by mul_or_zero or div_or_zero, so that a zero stays zero whatever the slope.
#include "graph/primitives/elementwise.h"

#include <numbers>
#include <utility>

#include "graph/element_types.h"
#include "graph/flat_roots.h"
#include "graph/message.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/primitives/elementwise_definition.h"
#include "graph/primitives/scalar_math.h"
#include "graph/state_lock.h"
#include "graph/threefry.h"

namespace steppe::graph {
namespace {

using namespace elementwise;
using prim::add;
using prim::apply;
using prim::div;
using prim::div_or_zero;
using prim::equal;
using prim::full_like;
using prim::mul;
using prim::mul_or_zero;
using prim::neg;
using prim::select;
using prim::sub;
using scalar::ring;

std::array<LoopChooser, kOpCount> loop_choosers;

TensorSpec elementwise_spec(const Node& node) {
  const std::string_view name = primitive(node.op).name;
  if (node.inputs.size() != arity(node.op)) {
    throw ValueError(message(name, ": takes ", arity(node.op), " operands"));
  }
  const TensorSpec& last = node.inputs.back().spec();
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const TensorSpec& spec = node.inputs[i].spec();
    if (spec.shape != last.shape) {
      throw ShapeError(message(name, ": shapes ", spec.shape, " and ", last.shape, " differ"));
    }
    const DType wanted = node.op == Op::Select && i == 0 ? DType::Bool : last.dtype;
    if (spec.dtype != wanted) {
      throw DTypeError(message(name, ": operand ", i, " is ", spec.dtype, ", not ", wanted));
    }
  }
  if (node.op == Op::Cast) return {node.attributes.dtype, last.shape};
  if (plain_loop(node.op, last.dtype) == nullptr) {
    throw DTypeError(message(name, ": does not take ", last.dtype));
  }
  return {is_comparison(node.op) ? DType::Bool : last.dtype, last.shape};
}

TensorSpec bitcast_spec(const Node& node) {
  const DType from = node.inputs.at(0).dtype();
  const DType to = node.attributes.dtype;
  if (size_of(from) != size_of(to) || from == DType::Bool || to == DType::Bool) {
    throw DTypeError(message("bitcast: cannot take ", from, " as ", to));
  }
  return {to, node.inputs[0].shape()};
}

void elementwise_reference(const Node& node, const Arrays& inputs, const Array& out) {
  Tile tile{.columns = element_count(out.spec.shape), .out = out.data()};
  for (std::size_t i = 0; i < inputs.size(); ++i) tile.in[i].data = inputs[i].data();
  plain_loop(node)(tile);
}

std::vector<Split> elementwise_splits(const Node& node) { return aligned_splits(node); }

Tensor ones(const Backward& b) { return full_like(b.cotangent, 1); }
Tensor zeros(const Backward& b) { return full_like(b.cotangent, 0); }

// All of the cotangent where the operand was chosen, and half of it at a tie.
Tensor extremum_gradient(const Backward& b) {
  const Tensor share = select(equal(b.inputs[0], b.inputs[1]),
                              mul(b.cotangent, full_like(b.output, 0.5)), b.cotangent);
  return select(equal(b.input(), b.output), share, zeros(b));
}

// A product with a view of windows is a depthwise convolution. Its gradient uses a plain Mul, so
// that the compiler sees a convolution there too, just as the gradient of a Dot is a plain Dot.
Tensor product_gradient(const Backward& b) {
  const bool convolves = [&] {
    const StateLock lock;
    return b.inputs[0]->op == Op::Windows || b.inputs[1]->op == Op::Windows ||
           b.cotangent->op == Op::Windows;
  }();
  return (convolves ? mul : mul_or_zero)(b.cotangent, b.inputs[1 - b.operand]);
}

// The gradient of MulOrZero and MulAbsorbing, which occurs in second derivatives. It walks a first
// gradient backwards, so an infinite slope arrives as the cotangent, before the zero that cancels
// it. A zero on either side must therefore give zero.
Tensor guarded_product_gradient(const Backward& b) {
  return apply(Op::MulAbsorbing, {b.cotangent, b.inputs[1 - b.operand]});
}

// The cotangent divided by `divisor`, for a function such as log that is infinite where the divisor
// is. There the result is NaN and not 0, because a 0 would hide an earlier overflow, as in log(1 +
// exp(100)), whose true slope is 1.
Tensor over_finite(const Backward& b, const Tensor& divisor) {
  const Tensor zero_or_nan = record(Op::Identity, {sub(divisor, divisor)});
  return div_or_zero(b.cotangent, add(zero_or_nan, divisor));
}

Tensor sqrt_gradient(const Backward& b) {
  const Tensor gradient = over_finite(b, add(b.output, b.output));
  return wants_flat_roots ? select(equal(b.output, zeros(b)), zeros(b), gradient) : gradient;
}

// The selects keep 0^0 and 0 * log(0) from turning into NaN.
Tensor pow_gradient(const Backward& b) {
  const Tensor& base = b.inputs[0];
  const Tensor& exponent = b.inputs[1];
  if (b.operand == 0) {
    const Tensor lowered = select(equal(exponent, zeros(b)), ones(b), sub(exponent, ones(b)));
    Tensor gradient = mul_or_zero(b.cotangent, mul(exponent, apply(Op::Pow, {base, lowered})));
    if (!wants_flat_roots) return gradient;
    if (const StateLock lock; known_fill(exponent) >= 1) return gradient;
    const Tensor is_root = apply(Op::Less, {exponent, ones(b)});
    return select(apply(Op::And, {is_root, equal(base, zeros(b))}), zeros(b), gradient);
  }
  const Tensor safe_base = select(equal(base, zeros(b)), ones(b), base);
  return mul_or_zero(b.cotangent, mul(b.output, apply(Op::Log, {safe_base})));
}

void define_unary(PrimitiveTable& t) {
  const Coding with_dtype{.version = 1, .operands = 1, .fields = field::kDType};
  t[Op::Cast] = {"cast",
                 elementwise_spec,
                 elementwise_reference,
                 [](const Backward& b) { return prim::cast(b.cotangent, b.input().dtype()); },
                 elementwise_splits,
                 vectorize_by_fields,
                 with_dtype};
  t[Op::Bitcast] = {"bitcast", bitcast_spec,       elementwise_reference,
                    nullptr,   elementwise_splits, vectorize_by_fields,
                    with_dtype};
  define<Op::Neg, kNumbers>(
      t, "negative", [](auto x) { return -ring(x); },
      [](const Backward& b) { return neg(b.cotangent); });
  define<Op::Abs, kAny>(
      t, "abs", [](auto x) { return scalar::abs(x); },
      [](const Backward& b) { return mul_or_zero(b.cotangent, apply(Op::Sign, b.inputs)); });
  define<Op::Sign, kNumbers>(
      t, "sign", [](auto x) { return scalar::sign(x); }, zeros);
  define<Op::Exp, kFloats>(
      t, "exp", [](auto x) { return std::exp(x); },
      [](const Backward& b) { return mul_or_zero(b.cotangent, b.output); });
  define<Op::Expm1, kFloats>(
      t, "expm1", [](auto x) { return std::expm1(x); },
      [](const Backward& b) { return mul_or_zero(b.cotangent, apply(Op::Exp, b.inputs)); });
  define<Op::Log, kFloats>(
      t, "log", [](auto x) { return std::log(x); },
      [](const Backward& b) { return over_finite(b, b.input()); });
  define<Op::Log1p, kFloats>(
      t, "log1p", [](auto x) { return std::log1p(x); },
      [](const Backward& b) { return over_finite(b, add(b.input(), ones(b))); });
  define<Op::Tanh, kFloats>(
      t, "tanh", [](auto x) { return std::tanh(x); },
      [](const Backward& b) {
        return mul_or_zero(b.cotangent, sub(ones(b), mul(b.output, b.output)));
      });
  define<Op::Sigmoid, kFloats>(
      t, "sigmoid", [](auto x) { return scalar::sigmoid(x); },
      [](const Backward& b) {
        return mul_or_zero(b.cotangent, mul(b.output, sub(ones(b), b.output)));
      });
  define<Op::Erf, kFloats>(
      t, "erf", [](auto x) { return std::erf(x); },
      [](const Backward& b) {
        const Tensor bell = apply(Op::Exp, {neg(mul(b.input(), b.input()))});
        return mul_or_zero(b.cotangent, mul(bell, full_like(bell, 2 * std::numbers::inv_sqrtpi)));
      });
  define<Op::Sqrt, kFloats>(
      t, "sqrt", [](auto x) { return std::sqrt(x); }, sqrt_gradient);
  define<Op::Sin, kFloats>(
      t, "sin", [](auto x) { return std::sin(x); },
      [](const Backward& b) { return mul_or_zero(b.cotangent, apply(Op::Cos, b.inputs)); });
  define<Op::Cos, kFloats>(
      t, "cos", [](auto x) { return std::cos(x); },
      [](const Backward& b) { return neg(mul_or_zero(b.cotangent, apply(Op::Sin, b.inputs))); });
  define<Op::Floor, kFloats>(
      t, "floor", [](auto x) { return std::floor(x); }, zeros);
  define<Op::Round, kFloats>(
      t, "round", [](auto x) { return std::nearbyint(x); }, zeros);
  define<Op::Not, kBits>(t, "invert", [](auto x) { return scalar::invert(x); });
}

void define_arithmetic(PrimitiveTable& t) {
  define<Op::Add, kAny>(
      t, "add", [](auto x, auto y) { return ring(x) + ring(y); },
      [](const Backward& b) { return b.cotangent; });
  define<Op::Sub, kNumbers>(
      t, "subtract", [](auto x, auto y) { return ring(x) - ring(y); },
      [](const Backward& b) { return b.operand == 0 ? b.cotangent : neg(b.cotangent); });
  define<Op::Mul, kAny>(
      t, "multiply", [](auto x, auto y) { return ring(x) * ring(y); }, product_gradient);
  define<Op::Div, kFloats>(
      t, "divide", [](auto x, auto y) { return x / y; },
      [](const Backward& b) {
        const Tensor scaled = div_or_zero(b.cotangent, b.inputs[1]);
        return b.operand == 0 ? scaled : neg(mul_or_zero(scaled, b.output));
      });
  define<Op::MulOrZero, kFloats, 2>(
      t, "multiply_or_zero", [](auto x, auto y) { return x == 0 ? 0 : x * y; },
      guarded_product_gradient);
  define<Op::DivOrZero, kFloats, 2>(
      t, "divide_or_zero", [](auto x, auto y) { return x == 0 ? 0 : x / y; },
      [](const Backward& b) {
        if (b.operand == 0) return div_or_zero(b.cotangent, b.inputs[1]);
        return neg(div_or_zero(apply(Op::MulAbsorbing, {b.cotangent, b.output}), b.inputs[1]));
      });
  define<Op::MulAbsorbing, kFloats, 2>(
      t, "multiply_absorbing", [](auto x, auto y) { return x == 0 || y == 0 ? 0 : x * y; },
      guarded_product_gradient);
  define<Op::FloorDiv, kNumbers>(
      t, "floor_divide", [](auto x, auto y) { return scalar::floor_div(x, y); }, zeros);
  define<Op::Mod, kNumbers>(
      t, "mod", [](auto x, auto y) { return scalar::mod(x, y); },
      [](const Backward& b) {
        return b.operand == 0 ? b.cotangent
                              : neg(mul_or_zero(b.cotangent, apply(Op::FloorDiv, b.inputs)));
      });
  define<Op::Pow, kNumbers>(
      t, "power", [](auto x, auto y) { return scalar::pow(x, y); }, pow_gradient);
  define<Op::Max, kAny>(
      t, "maximum", [](auto x, auto y) { return scalar::max(x, y); }, extremum_gradient);
  define<Op::Min, kAny>(
      t, "minimum", [](auto x, auto y) { return scalar::min(x, y); }, extremum_gradient);
  define<Op::Atan2, kFloats>(
      t, "arctan2", [](auto y, auto x) { return std::atan2(y, x); },
      [](const Backward& b) {
        const Tensor& y = b.inputs[0];
        const Tensor& x = b.inputs[1];
        return mul_or_zero(b.cotangent,
                           div(b.operand == 0 ? x : neg(y), add(mul(x, x), mul(y, y))));
      });
}

void define_logic(PrimitiveTable& t) {
  define<Op::Equal, kAny>(t, "equal", [](auto x, auto y) { return x == y; });
  define<Op::NotEqual, kAny>(t, "not_equal", [](auto x, auto y) { return x != y; });
  define<Op::Less, kAny>(t, "less", [](auto x, auto y) { return x < y; });
  define<Op::LessEqual, kAny>(t, "less_equal", [](auto x, auto y) { return x <= y; });
  define<Op::And, kBits>(t, "bitwise_and", [](auto x, auto y) { return x & y; });
  define<Op::Or, kBits>(t, "bitwise_or", [](auto x, auto y) { return x | y; });
  define<Op::Xor, kBits>(t, "bitwise_xor", [](auto x, auto y) { return x ^ y; });
  define<Op::ShiftLeft, kIntegers>(t, "left_shift",
                                   [](auto x, auto y) { return scalar::shift_left(x, y); });
  define<Op::ShiftRight, kIntegers>(t, "right_shift",
                                    [](auto x, auto y) { return scalar::shift_right(x, y); });
  define<Op::Select, kAny>(
      t, "where", [](bool condition, auto x, auto y) { return condition ? x : y; },
      [](const Backward& b) {
        return b.operand == 1 ? select(b.inputs[0], b.cotangent, zeros(b))
                              : select(b.inputs[0], zeros(b), b.cotangent);
      });
  define<Op::RandomBits, kWords>(t, "random_bits",
                                 [](auto k0, auto k1, auto i) { return threefry(k0, k1, i); });
}

}  // namespace

void elementwise::define_loops(PrimitiveTable& table, Op op, std::string_view name,
                               LoopChooser chooser, Gradient gradient, int version) {
  table[op] = {name,
               elementwise_spec,
               elementwise_reference,
               gradient,
               elementwise_splits,
               vectorize_by_fields,
               {version, static_cast<int>(arity(op))}};
  loop_choosers[static_cast<std::size_t>(op)] = chooser;
}

void define_elementwise(PrimitiveTable& table) {
  define_unary(table);
  define_arithmetic(table);
  define_logic(table);
}

TileLoop plain_loop(Op op, DType dtype) {
  primitive(op);  // The choosers are filled in with the table.
  return loop_choosers[static_cast<std::size_t>(op)](dtype);
}

TileLoop plain_loop(const Node& node) {
  const DType dtype = node.inputs.back().dtype();
  if (node.op == Op::Bitcast) return plain_cast(dtype, dtype);
  return node.op == Op::Cast ? plain_cast(dtype, node.spec.dtype) : plain_loop(node.op, dtype);
}

}  // namespace steppe::graph
