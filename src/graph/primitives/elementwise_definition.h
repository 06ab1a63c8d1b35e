// Builds an element-wise primitive, with its plain loops for all dtypes, from a scalar formula.
#pragma once

#include <string_view>
#include <type_traits>

#include "graph/element_types.h"
#include "graph/primitive.h"
#include "graph/tile.h"

namespace steppe::graph::elementwise {

// The dtypes that an op takes.
enum Takes : std::uint8_t { kAny, kNumbers, kFloats, kBits, kIntegers, kWords };

template <class T>
constexpr bool takes(Takes kind) {
  constexpr bool kFloat = std::is_floating_point_v<Wide<T>>;
  constexpr bool kBool = std::is_same_v<T, bool>;
  return kind == kAny || (kind == kNumbers && !kBool) || (kind == kFloats && kFloat) ||
         (kind == kBits && !kFloat) || (kind == kIntegers && !kFloat && !kBool) ||
         (kind == kWords && std::is_same_v<T, std::uint32_t>);
}

constexpr bool is_comparison(Op op) { return op >= Op::Equal && op <= Op::LessEqual; }

constexpr std::size_t arity(Op op) { return op < Op::Add ? 1 : op < Op::Select ? 2 : 3; }

template <class T>
auto element(const Tile::Input& in, std::int64_t row, std::int64_t column) {
  return widen(static_cast<const T*>(in.data)[row * in.row_stride + column * in.column_stride]);
}

template <Op kOp, class Formula, class T>
void loop(const Tile& given) {
  using Out = std::conditional_t<is_comparison(kOp), bool, T>;
  using First = std::conditional_t<kOp == Op::Select, bool, T>;
  const Tile tile = given;
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    Out* out = static_cast<Out*>(tile.out) + row * tile.out_row_stride;
    for (std::int64_t i = 0; i < tile.columns; ++i) {
      const auto first = element<First>(tile.in[0], row, i);
      if constexpr (arity(kOp) == 1) {
        out[i] = convert<Out>(Formula{}(first));
      } else if constexpr (arity(kOp) == 2) {
        out[i] = convert<Out>(Formula{}(first, element<T>(tile.in[1], row, i)));
      } else {
        out[i] = convert<Out>(
            Formula{}(first, element<T>(tile.in[1], row, i), element<T>(tile.in[2], row, i)));
      }
    }
  }
}

using LoopChooser = TileLoop (*)(DType);
using Gradient = Tensor (*)(const Backward&);

void define_loops(PrimitiveTable& table, Op op, std::string_view name, LoopChooser chooser,
                  Gradient gradient, int version);

// Defines the op. kVersion is the first version of the file format that has it.
template <Op kOp, Takes kTakes, int kVersion = 1, class Formula>
void define(PrimitiveTable& table, std::string_view name, Formula, Gradient gradient = nullptr) {
  const LoopChooser chooser = [](DType dtype) {
    return visit_dtype(dtype, []<class T>(T) -> TileLoop {
      if constexpr (takes<T>(kTakes)) return loop<kOp, Formula, T>;
      return nullptr;
    });
  };
  define_loops(table, kOp, name, chooser, gradient, kVersion);
}

}  // namespace steppe::graph::elementwise
