#include "gpu/sweeps/totals.h"

#include "gpu/kernels/formulas.h"

namespace steppe::gpu {
namespace {

using graph::message;
using graph::Op;

constexpr const char* kNan = "f32_of_bits(0x7FC00000u)";

Code lowest() { return neutral(Op::Max, DType::Float32); }

}  // namespace

Totals::Totals(TileCode& code, const OperandTiles& operands, TileProducts& products)
    : c_(code), s_(code.s), operands_(operands), products_(products) {
  for (const Sweep::Total& total : c_.sweep.totals) {
    arrays_.push_back(c_.array("float", {c_.tiling.thread_rows, width_of(arrays_.size())},
                               neutral(total.fold(), DType::Float32)));
  }
}

int Totals::width_of(std::size_t index) const {
  const Sweep::Total& total = c_.sweep.totals[index];
  if (total.is_product()) return c_.tiling.padded(total.operand()) / c_.tiling.lanes();
  return c_.sweep.folds_batch() ? c_.tiling.thread_columns() : 1;
}

void Totals::fold_lanes(const Codes& arrays, const Fold& fold) {
  Codes all;
  for (const Code& array : arrays) {
    all.push_back(s_.shared(DType::Float32, c_.tiling.threads() * c_.tiling.thread_rows));
    c_.for_rows([&](const Code& i) {
      s_.line(all.back(), "[", i, " * THREADS + THREAD] = ", at(array, i, "0"), ";");
    });
  }
  if (!arrays.empty()) s_.line("BARRIER;  // until each lane has given its part of a fold");
  const unsigned bits = products_.lane_bits(), step = bits & -bits;
  for (std::size_t n = 0; n < arrays.size(); ++n) {
    c_.for_rows([&](const Code& i) {
      const Code own = at(arrays[n], i, "0");
      for (unsigned lane = step; lane <= bits; lane += step) {
        const Code other = s_.let("float", all[n], "[", i, " * THREADS + (THREAD ^ ", lane, ")]");
        s_.line(own, " = ", fold(n, own, other), ";");
      }
    });
  }
}

void Totals::fold_lanes_quickly(const Code& array, const Fold& fold) {
  if (!c_.is_cuda()) return fold_lanes({array}, fold);
  const unsigned bits = products_.lane_bits();
  c_.for_rows([&](const Code& i) {
    const Code own = at(array, i, "0");
    for (unsigned lane = bits & -bits; lane <= bits; lane *= 2) {
      const Code other = s_.let("float", "__shfl_xor_sync(~0u, ", own, ", ", lane, ")");
      s_.line(own, " = ", fold(0, own, other), ";");
    }
  });
}

// fmax ignores NaN. A NaN among the scores reaches the sum instead, and `mark_undefined_rows`
// copies it to the maximum at the end.
void Totals::shift(const Code& scores) {
  const auto larger = [](std::size_t, const Code& a, const Code& b) {
    return message("fmax(", a, ", ", b, ")");
  };
  const Code risen = c_.array("float", {c_.tiling.thread_rows, 1});
  c_.for_rows([&](const Code& i) {
    const Code top = at(risen, i, "0");
    s_.line(top, " = ", at(maxima(), i, "0"), ";");
    c_.for_columns(
        [&](const Code& j) { s_.line(top, " = ", larger(0, top, at(scores, i, j)), ";"); });
  });
  fold_lanes_quickly(risen, larger);
  c_.for_rows([&](const Code& i) {
    const Code old = at(maxima(), i, "0"), top = s_.let("float", at(risen, i, "0"));
    const Code scale = s_.let("float", old, " == ", top,
                              " ? 1.0f : ", c_.tiling.on_tensor_cores ? "coarse_exp(" : "exp(", old,
                              " - ", top, ")");
    s_.line(old, " = ", top, ";");
    for (std::size_t n = 1; n < arrays_.size(); ++n)
      c_.unrolled(width_of(n),
                  [&](const Code& e) { s_.line(at(arrays_[n], i, e), " *= ", scale, ";"); });
    // While all of a row's scores are -infinity, their weights are 1. The first greater score
    // rescales those weights to 0.
    s_.open("if (", top, " == ", lowest(), ")");
    c_.for_columns([&](const Code& j) {
      s_.line("if (", at(scores, i, j), " == ", top, ") ", at(scores, i, j), " = 0;");
    });
    s_.line(top, " = 0;");
    s_.close();
    c_.for_columns([&](const Code& j) { s_.line(at(scores, i, j), " -= ", top, ";"); });
  });
}

void Totals::take(const Codes& terms, const Code& turn) {
  std::vector<TileProducts::Addition> additions;
  for (std::size_t n = c_.sweep.is_online() ? 1 : 0; n < arrays_.size(); ++n) {
    const Sweep::Total& total = c_.sweep.totals[n];
    const auto fold_into = [&](const Code& sum, const Code& term) {
      s_.line(sum, " = ", folded(total.fold(), DType::Float32, sum, term), ";");
    };
    if (total.is_product()) {
      additions.push_back({arrays_[n], terms[n], operands_.tile_of(total.operand(), kOther, turn)});
    } else if (c_.sweep.folds_batch()) {
      c_.for_scores([&](const Code& i, const Code& j) {
        fold_into(at(arrays_[n], i, j), at(terms[n], i, j));
      });
    } else {
      c_.for_rows([&](const Code& i) {
        const Code part = s_.let("float", at(terms[n], i, "0"));
        c_.unrolled(c_.tiling.thread_columns() - 1,
                    [&](const Code& j) { fold_into(part, at(terms[n], i, j + " + 1")); });
        fold_into(at(arrays_[n], i, "0"), part);
      });
    }
  }
  products_.add(additions);
}

// If a row's maximum is NaN or -infinity, every exponential that was not set to 0 must be NaN.
void Totals::mark_undefined_rows(bool is_whole) {
  c_.for_rows([&](const Code& i) {
    const Code top = at(maxima(), i, "0"), sum = at(arrays_[1], i, "0");
    s_.line("if (", sum, " != ", sum, " && -", top, " != ", lowest(), ") ", top, " = ", sum, ";");
    if (!is_whole) return;
    s_.open("if (!(", top, " > ", lowest(), "))");
    for (std::size_t n = 1; n < arrays_.size(); ++n) {
      c_.unrolled(width_of(n), [&](const Code& e) {
        s_.line("if (", at(arrays_[n], i, e), " != 0) ", at(arrays_[n], i, e), " = ", kNan, ";");
      });
    }
    s_.close();
  });
}

void Totals::store(const Places& places, const Code& batch, const Code& first_row,
                   const Code& first_column, const Code& part) {
  const std::vector<Sweep::Total>& totals = c_.sweep.totals;
  Codes folds;
  std::vector<Op> ops;
  for (std::size_t n = c_.sweep.is_online() ? 1 : 0; n < totals.size(); ++n) {
    if (totals[n].is_product() || c_.sweep.folds_batch()) continue;
    folds.push_back(arrays_[n]);
    ops.push_back(totals[n].fold());
  }
  fold_lanes(folds, [&](std::size_t n, const Code& a, const Code& b) {
    return folded(ops[n], DType::Float32, a, b);
  });
  if (c_.sweep.is_online()) mark_undefined_rows(part.empty());

  for (std::size_t n = 0; n < totals.size(); ++n) {
    const Place& place = places[n];
    Code start = c_.batch_offset(place, batch);
    if (!part.empty()) start += message(" + ", part, " * ", s_.word(element_count(place.shape())));
    const bool divides = totals[n].division && part.empty();
    c_.for_rows([&](const Code& i) {
      const Code row = s_.index(first_row, " + ", products_.row(i));
      s_.open("if (", row, " < ", c_.length(kOwn), ")");
      const Code offset = s_.index(start, " + ", c_.side_offset(place, kOwn, row));
      const Code scale = divides ? s_.let("float", "1 / ", at(arrays_[1], i, "0")) : "";
      c_.unrolled(width_of(n), [&](const Code& e) {
        Code value = at(arrays_[n], i, e), along = "0";
        if (totals[n].is_product()) {
          const Tile tile = operands_.tile_of(totals[n].operand(), kOther, "0");
          along = s_.index(products_.element(tile, e));
          s_.open("if (", along, " < ", tile.depth, ")");
          along += " * " + s_.word(place.strides().back());
        } else if (c_.sweep.folds_batch()) {
          along = s_.index(first_column, " + ", products_.column(e));
          s_.open("if (", along, " < ", c_.length(kOther), ")");
          along = c_.side_offset(place, kOther, along);
        } else {
          s_.open("if (", products_.column("0"), " == 0)");
        }
        if (divides) {
          const bool keeps_zeros = totals[n].division->op == Op::DivOrZero;
          value = s_.let("float", keeps_zeros ? message(value, " == 0 ? 0 : ") : "", value, " * ",
                         scale);
        }
        s_.store(place, message(offset, " + ", along), value);
        s_.close();
      });
      s_.close();
    });
  }
}

}  // namespace steppe::gpu
