// A sweep's products by fused multiply-adds. A warp is arranged as 4 rows of 8 lanes. Each thread
// keeps a small matrix of sums, so that each element that it reads from shared memory serves
// several.
#include "gpu/sweeps/tile_products.h"

namespace steppe::gpu {
namespace {

using graph::message;

class RegisterProducts final : public TileProducts {
 public:
  // Shared memory serves 16 bytes each to half a warp at once only if nearby lanes read the same
  // address. So each lane shares its column with one neighbour, and its row with the other.
  explicit RegisterProducts(TileCode& code)
      : c_(code),
        s_(code.s),
        across_(s_.index("THREAD >> 1 & 7")),
        first_row_(s_.index("THREAD / 32 * ", 4 * code.tiling.thread_rows,
                            " + (THREAD >> 3 & 2) + (THREAD & 1)")) {}

  Code row(const Code& i) const override { return message("(", first_row_, " + ", i, " * 4)"); }
  Code column(const Code& j) const override { return message("(", across_, " + ", j, " * 8)"); }
  Code element(const Tile& operand, const Code& e) const override {
    const int run = run_in(operand);
    return message("(", column(message(e, " / ", run)), " * ", run, " + ", e, " % ", run, ")");
  }
  unsigned lane_bits() const override { return 0b1110; }

  Code scores(const Tile& own, const Tile& other) override {
    Code sums = c_.array("float", {c_.tiling.thread_rows, c_.tiling.thread_columns()}, "0");
    const auto step = [&](const Code& k) {
      const Code left = four_of_each_row(own.memory, own.pitch, k);
      c_.for_columns([&](const Code& j) {
        const Code right = c_.array("float", {4});
        load(right, 4, other.memory,
             message(other.start, " + ", column(j), " * ", other.pitch, " + ", k, " * 4"));
        c_.unrolled(4, [&](const Code& d) {
          c_.for_rows([&](const Code& i) { add_to(at(sums, i, j), at(left, i, d), at(right, d)); });
        });
      });
    };
    c_.unrolled(ceil_div(own.depth, 4), step, kRounds);
    return sums;
  }

  // The terms go through shared memory, because each lane of a row needs all of the row's terms.
  void add(const std::vector<Addition>& additions) override {
    const int pitch = c_.tiling.pitch_of_terms();
    Codes all_terms;
    for (const Addition& addition : additions) {
      all_terms.push_back(s_.shared(DType::Float32, c_.tiling.rows() * pitch));
      c_.for_scores([&](const Code& i, const Code& j) {
        s_.line(at(all_terms.back(), message(row(i), " * ", pitch, " + ", column(j))), " = ",
                at(addition.terms, i, j), ";");
      });
    }
    if (!additions.empty())
      s_.line(c_.is_cuda() ? "__syncwarp();" : "BARRIER;", "  // until the row's terms are there");
    for (std::size_t n = 0; n < additions.size(); ++n) {
      const auto step = [&](const Code& k) {
        const Code left = four_of_each_row(all_terms[n], pitch, k);
        c_.unrolled(4, [&](const Code& d) { add_row(additions[n], left, k, d); });
      };
      c_.unrolled(c_.tiling.columns / 4, step, kRounds);
    }
  }

 private:
  // How far loops over the depth are unrolled, so that loads run ahead of the arithmetic.
  static constexpr int kRounds = 4;

  // How many adjacent elements of a sum one thread has.
  static int run_in(const Tile& operand) {
    return operand.padded % 32 == 0 ? 4 : operand.padded % 16 == 0 ? 2 : 1;
  }

  void add_to(const Code& sum, const Code& a, const Code& b) {
    s_.line(sum, " = fma(", a, ", ", b, ", ", sum, ");");
  }

  void load(const Code& to, int count, const Code& memory, const Code& offset) {
    if (count == 1) return s_.line(to, "[0] = ", at(memory, offset), ";");
    const Code type = message("float", count), from = message(memory, " + ", offset);
    const Code vector =
        s_.let(type.c_str(), c_.is_cuda() ? message("*(const ", type, "*)(", from, ")")
                                          : message("vload", count, "(0, ", from, ")"));
    for (int i = 0; i < count; ++i)
      s_.line(to, "[", i, "] = ", vector, ".", Code(1, "xyzw"[i]), ";");
  }

  Code four_of_each_row(const Code& memory, int pitch, const Code& k) {
    Code values = c_.array("float", {c_.tiling.thread_rows, 4});
    c_.for_rows([&](const Code& i) {
      load(at(values, i), 4, memory, message(row(i), " * ", pitch, " + ", k, " * 4"));
    });
    return values;
  }

  // Adds the products with row 4 * k + d of the operand.
  void add_row(const Addition& addition, const Code& left, const Code& k, const Code& d) {
    const Tile& operand = addition.operand;
    const int run = run_in(operand);
    c_.unrolled(operand.padded / 8 / run, [&](const Code& n) {
      const Code right = c_.array("float", {run});
      load(right, run, operand.memory,
           message(operand.start, " + (", k, " * 4 + ", d, ") * ", operand.pitch, " + ", column(n),
                   " * ", run));
      c_.unrolled(run, [&](const Code& e) {
        c_.for_rows([&](const Code& i) {
          add_to(at(addition.sums, i, message(n, " * ", run, " + ", e)), at(left, i, d),
                 at(right, e));
        });
      });
    });
  }

  TileCode& c_;
  Source& s_;
  Code across_, first_row_;
};

}  // namespace

std::unique_ptr<TileProducts> products_in_registers(TileCode& code) {
  return std::make_unique<RegisterProducts>(code);
}

}  // namespace steppe::gpu
