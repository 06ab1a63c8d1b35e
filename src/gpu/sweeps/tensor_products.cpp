// A sweep's products on tensor cores. mma.m16n8k16 leaves each lane two adjacent sums in rows g and
// g + 8 of a 16 x 8 block, and takes its left operand in the same arrangement. So the scores stay
// in registers from one product to the next.
#include "gpu/sweeps/tile_products.h"

namespace steppe::gpu {
namespace {

using graph::message;

class TensorProducts final : public TileProducts {
 public:
  explicit TensorProducts(TileCode& code)
      : c_(code),
        s_(code.s),
        type_(code.sweep.own_operands[0].dtype() == DType::Float16 ? "f16" : "bf16"),
        blocks_(code.tiling.thread_rows / 2),
        lane_(s_.index("THREAD % 32")),
        warp_row_(s_.index("THREAD / 32 * ", 16 * blocks_)) {}

  Code row(const Code& i) const override {
    return message("(", warp_row_, " + ", i, " * 8 + (", lane_, " >> 2))");
  }
  Code column(const Code& j) const override {
    return message("(", j, " / 2 * 8 + (", lane_, " & 3) * 2 + ", j, " % 2)");
  }
  Code element(const Tile&, const Code& e) const override { return column(e); }
  unsigned lane_bits() const override { return 0b11; }

  Code scores(const Tile& own, const Tile& other) override {
    Code sums = c_.array("float", {c_.tiling.thread_rows, c_.tiling.thread_columns()}, "0");
    const Code a = s_.index(warp_row_, " * ", own.pitch, " + ", down_first(own));
    const Code b = s_.index(other.start, " + ((", lane_, " >> 4) * 8 + (", lane_, " & 7)) * ",
                            other.pitch, " + (", lane_, " & 8)");
    c_.unrolled(own.padded / 16, [&](const Code& k) {
      const Code left = c_.array("u32", {blocks_, 4});
      c_.unrolled(blocks_, [&](const Code& m) { load("", at(left, m), own, a, m, k); });
      c_.unrolled(c_.tiling.columns / 16, [&](const Code& n) {
        const Code right = c_.array("u32", {4});
        load("", right, other, b, n, k);
        multiply(sums, left, right, n);
      });
    });
    return sums;
  }

  void add(const std::vector<Addition>& additions) override {
    for (const Addition& addition : additions) {
      const Tile& operand = addition.operand;
      const Code b = s_.index(operand.start, " + ", down_first(operand));
      c_.unrolled(c_.tiling.columns / 16, [&](const Code& k) {
        const Code left = c_.array("u32", {blocks_, 4});
        c_.unrolled(4 * blocks_, [&](const Code& r) {
          const Code terms = at(addition.terms, message(r, " / 4 * 2 + ", r, " % 2"));
          const Code j = message(k, " * 4 + ", r, " % 4 / 2 * 2");
          s_.line(at(left, r + " / 4", r + " % 4"), " = two_rounded_", type_, "(", at(terms, j),
                  ", ", at(terms, j + " + 1"), ");");
        });
        c_.unrolled(operand.padded / 16, [&](const Code& n) {
          const Code right = c_.array("u32", {4});
          load("_turned", right, operand, b, k, n);
          multiply(addition.sums, left, right, n);
        });
      });
    }
  }

 private:
  // The offset of the 8 elements that this lane loads of a 16 x 16 block, whose quarters are
  // numbered downwards first.
  Code down_first(const Tile& tile) const {
    return message("(", lane_, " & 15) * ", tile.pitch, " + (", lane_, " >> 4) * 8");
  }

  void load(const char* how, const Code& to, const Tile& tile, const Code& start, const Code& down,
            const Code& across) {
    s_.line("load_quarters", how, "(", to, ", ", tile.memory, " + ", start, " + ", down, " * ",
            16 * tile.pitch, " + ", across, " * 16);");
  }

  // Multiplies into block `n` of 16 columns.
  void multiply(const Code& sums, const Code& left, const Code& right, const Code& n) {
    c_.unrolled(blocks_, [&](const Code& m) {
      for (const int half : {0, 2}) {
        const Code j = message(n, " * 4 + ", half);
        s_.line("multiply_block_", type_, "(&", at(sums, m + " * 2", j), ", &",
                at(sums, m + " * 2 + 1", j), ", ", at(left, m), ", ", right, " + ", half, ");");
      }
    });
  }

  TileCode& c_;
  Source& s_;
  const char* type_;
  int blocks_;
  Code lane_, warp_row_;
};

}  // namespace

std::unique_ptr<TileProducts> products_on_tensor_cores(TileCode& code) {
  return std::make_unique<TensorProducts>(code);
}

}  // namespace steppe::gpu
