// Blocked Cholesky and LU factorisations, and the solvers. They work in panels of 32 columns: one
// kernel factors a panel, one solves with its triangle, and one subtracts its product from the
// rest. Each kernel takes a whole batch. A small matrix is simply one with a single panel.
#include <algorithm>
#include <bit>

#include "gpu/kernels/matrices.h"

namespace steppe::gpu {
namespace {

using graph::message;

constexpr std::int64_t kPanel = 32;
// Each thread keeps one row of a panel in shared memory. This many fill about half of the 32 KB
// that OpenCL guarantees.
constexpr int kPanelThreads = 64;
constexpr const char* kNan = "(double)f32_of_bits(0x7FC00000u)";

MatrixStack square(const MatrixStack& a, std::int64_t first, std::int64_t end) {
  return a.with_rows(first, end).with_columns(first, end);
}

// Launches a thread for each element. `body` gets the number of its matrix, its row and its column.
void for_each_element(
    Builder& builder, const std::string& name, const MatrixStack& a,
    const std::function<void(Source&, const Code&, const Code&, const Code&)>& body) {
  builder.launch({name + " " + to_string(a.place)}, [&](Source& s) {
    s.for_each(element_count(a.place.shape()), [&](const Code& i) {
      const Code line = s.index(i, " / ", s.word(a.columns()));
      const Code number = s.index(line, " / ", s.word(a.rows()));
      const Code row = s.index(line, " % ", s.word(a.rows()));
      body(s, number, row, s.index(i, " % ", s.word(a.columns())));
    });
  });
}

Code symmetric_part(const OneMatrix& a, const Code& row, const Code& column) {
  const Code own = a.load(row, column);
  return message(own, " / 2 + ", a.load(column, row), " / 2");
}

// c -= a b, where b has at most kPanel rows. A group takes a tile of c, and a thread four rows in
// one column. With `is_lower_enough`, tiles above the diagonal are skipped.
void subtract_product(Builder& builder, const MatrixStack& c, const MatrixStack& a,
                      const MatrixStack& b, bool is_lower_enough) {
  constexpr int kRowsEach = 4, kApart = kPanel / kRowsEach, kPitch = kPanel + 1;
  const std::int64_t down = ceil_div(c.rows(), kPanel), across = ceil_div(c.columns(), kPanel);
  if (down * across == 0) return;
  const std::int64_t flops = element_count(c.place.shape()) * b.rows() * (is_lower_enough ? 1 : 2);
  const auto write = [&](Source& s) {
    s.set_threads(kPanel * kApart);
    s.set_groups(c.count() * down * across);
    const Code left = s.shared(DType::Float64, kPanel * kPitch);
    const Code right = s.shared(DType::Float64, kPanel * kPitch);
    const Code band = s.index("(I)GROUP / ", s.word(across));
    const Code number = s.index(band, " / ", s.word(down));
    const Code top = s.index(band, " % ", s.word(down), " * ", kPanel);
    const Code edge = s.index("(I)GROUP % ", s.word(across), " * ", kPanel);
    const Code x = s.index("(I)THREAD % ", kPanel), y = s.index("(I)THREAD / ", kPanel);
    const Code column = s.index(edge, " + ", x), depth = s.word(b.rows());
    const OneMatrix own(s, c, number), first(s, a, number), second(s, b, number);
    const Code is_wanted = s.let("int", is_lower_enough ? edge + " <= " + top : "1");
    const Code has_column = s.let("int", is_wanted, " && ", column, " < ", s.word(c.columns()));
    const Code line = s.open_loop(y, message(kPanel), message(kApart));
    s.line(left, "[", line, " * ", kPitch, " + ", x, "] = ", is_wanted, " && ", top, " + ", line,
           " < ", s.word(c.rows()), " && ", x, " < ", depth, " ? ",
           first.load(top + " + " + line, x), " : 0;");
    s.line(right, "[", line, " * ", kPitch, " + ", x, "] = ", has_column, " && ", line, " < ",
           depth, " ? ", second.load(line, column), " : 0;");
    s.close();
    s.line("BARRIER;");
    s.open("if (", has_column, ")");
    Codes sums;
    for (int i = 0; i < kRowsEach; ++i) sums.push_back(s.let("double", 0));
    const Code k = s.open_loop("0", depth);
    for (int i = 0; i < kRowsEach; ++i) {
      s.line(sums[i], " = fma(", left, "[(", y, " + ", i * kApart, ") * ", kPitch, " + ", k, "], ",
             right, "[", k, " * ", kPitch, " + ", x, "], ", sums[i], ");");
    }
    s.close();
    for (int i = 0; i < kRowsEach; ++i) {
      const Code row = s.index(top, " + ", y, " + ", i * kApart);
      s.open("if (", row, " < ", s.word(c.rows()), ")");
      own.store(row, column, own.load(row, column) + " - " + sums[i]);
      s.close();
    }
    s.close();
  };
  builder.launch({"eliminate " + to_string(c.place), flops, DType::Float64}, write);
}

// Solves a x = b by forward substitution, for the lower triangle of one panel. A thread takes one
// column of x.
void substitute_panel(Builder& builder, const MatrixStack& a, const MatrixStack& b,
                      const MatrixStack& x, bool has_unit_diagonal) {
  if (x.columns() == 0) return;
  builder.launch({"substitute " + to_string(x.place)}, [&](Source& s) {
    s.set_threads(kPanelThreads);
    const Code known = s.shared(DType::Float64, kPanel * kPanelThreads);
    const auto known_at = [&](const Code& row) {
      return message(known, "[", row, " * THREADS + THREAD]");
    };
    s.for_each(x.count() * x.columns(), [&](const Code& i) {
      const Code number = s.index(i, " / ", s.word(x.columns()));
      const Code column = s.index(i, " % ", s.word(x.columns()));
      const OneMatrix triangle(s, a, number), side(s, b, number), solution(s, x, number);
      const Code row = s.open_loop("0", s.word(x.rows()));
      const Code rest = s.let("double", side.load(row, column));
      const Code k = s.open_loop("0", row);
      s.line(rest, " -= ", triangle.load(row, k), " * ", known_at(k), ";");
      s.close();
      if (!has_unit_diagonal) s.line(rest, " /= ", triangle.load(row, row), ";");
      s.line(known_at(row), " = ", rest, ";");
      s.close();
      const Code done = s.open_loop("0", s.word(x.rows()));
      solution.store(done, column, known_at(done));
      s.close();
    });
  });
}

void solve_lower(Builder& builder, const MatrixStack& a, const MatrixStack& given,
                 const MatrixStack& x) {
  const std::int64_t n = a.rows();
  const MatrixStack& b = n > kPanel ? x : given;
  emit_copy(builder, given.place, b.place);
  for (std::int64_t first = 0; first < n; first += kPanel) {
    const std::int64_t end = std::min(first + kPanel, n);
    const MatrixStack part = x.with_rows(first, end);
    substitute_panel(builder, square(a, first, end), b.with_rows(first, end), part, false);
    subtract_product(builder, x.with_rows(end, n), a.with_rows(end, n).with_columns(first, end),
                     part, false);
  }
}

// With its rows and columns in reverse, an upper triangle is a lower one.
void solve_upper(Builder& builder, const MatrixStack& a, const MatrixStack& b,
                 const MatrixStack& x) {
  solve_lower(builder, a.upside_down().transposed().upside_down().transposed(), b.upside_down(),
              x.upside_down());
}

// Factors matrices that are no larger than a panel, several in each group. A thread takes a row,
// and computes each diagonal element for itself, so that a column needs only one barrier.
void cholesky_of_panel(Builder& builder, const MatrixStack& a, const MatrixStack& factor) {
  const std::int64_t teams = kPanelThreads / a.rows();
  builder.launch({"cholesky " + to_string(factor.place)}, [&](Source& s) {
    s.set_threads(kPanelThreads);
    s.set_groups(ceil_div(a.count(), teams));
    const Code rows = s.shared(DType::Float64, kPanelThreads * (kPanel + 1));
    const Code n = s.word(a.rows()), row = s.index("(I)THREAD % ", n);
    const Code team = s.index("(I)THREAD / ", n);
    const Code number = s.index("(I)GROUP * ", s.word(teams), " + ", team);
    const Code works =
        s.let("int", team, " < ", s.word(teams), " && ", number, " < ", s.word(a.count()));
    const auto at = [&](const Code& i, const Code& j) {
      return message(rows, "[(", team, " * ", n, " + ", i, ") * ", kPanel + 1, " + ", j, "]");
    };
    const OneMatrix given(s, a, number), result(s, factor, number);
    const Code read = s.open_loop("0", message("(", works, " ? ", row, " + 1 : 0)"));
    s.line(at(row, read), " = ", symmetric_part(given, row, read), ";");
    s.close();
    const Code diagonal = s.let("double", 0), root = s.let("double", 0);
    s.line("BARRIER;");
    const Code j = s.open_loop("0", n);
    s.open("if (", works, ")");
    const Code below = s.index("max(", row, ", ", j, ")");
    const Code pivot = s.let("double", at(j, j));
    const Code rest = s.let("double", row, " > ", j, " ? ", at(row, j), " : 0");
    const Code k = s.open_loop("0", j);
    s.line(pivot, " -= ", at(j, k), " * ", at(j, k), ";");
    s.line(rest, " -= ", at(below, k), " * ", at(j, k), ";");
    s.close();
    s.line(root, " = ", pivot, " > 0 ? sqrt(", pivot, ") : ", kNan, ";");
    s.line("if (", row, " == ", j, ") ", diagonal, " = ", root, ";");
    s.line("if (", row, " > ", j, ") ", at(row, j), " = ", rest, " / ", root, ";");
    s.close();
    s.line("BARRIER;");
    s.close();
    // A workaround for PoCL, which sends all threads down the first thread's path from a loop's
    // last barrier to the next barrier.
    if (builder.traits().dialect == Dialect::OpenCl) s.line("BARRIER;");
    const Code column = s.open_loop("0", message("(", works, " ? ", n, " : 0)"));
    result.store(row, column,
                 message(root, " != ", root, " ? ", root, " : ", column, " < ", row, " ? ",
                         at(row, column), " : ", column, " == ", row, " ? ", diagonal, " : 0"));
    s.close();
  });
}

// Leaves in `rows[0]` the first row, from `k` on, whose element in column `k` has the largest
// magnitude.
void find_pivot(Source& s, const OneMatrix& m, const Code& height, const Code& k, const Code& rows,
                const Code& sizes) {
  const Code best = s.index(k), size = s.let("double", "fabs(", m.load(k, k), ")");
  const Code i = s.open_loop(k + " + 1 + (I)THREAD", height, "THREADS");
  const Code other = s.let("double", "fabs(", m.load(i, k), ")");
  s.line("if (", other, " > ", size, ") { ", best, " = ", i, "; ", size, " = ", other, "; }");
  s.close();
  s.line(rows, "[THREAD] = ", best, "; ", sizes, "[THREAD] = ", size, ";");
  s.line("BARRIER;");
  s.open("for (int apart = THREADS / 2; apart > 0; apart /= 2)");
  s.open("if (THREAD < apart)");
  const Code row = s.index(rows, "[THREAD + apart]");
  const Code theirs = s.let("double", sizes, "[THREAD + apart]");
  s.open("if (", theirs, " > ", size, " || (", theirs, " == ", size, " && ", row, " < ", best,
         "))");
  s.line(rows, "[THREAD] = ", best, " = ", row, "; ", sizes, "[THREAD] = ", size, " = ", theirs,
         ";");
  s.close();
  s.close();
  s.line("BARRIER;");
  s.close();
}

// Eliminates within the columns [first, end), with one group for each matrix, and swaps whole rows.
// With `notes_pivots`, the last column but one is not swapped, and records each pivot's row.
void lu_of_panel(Builder& builder, const MatrixStack& a, std::int64_t first, std::int64_t end,
                 bool notes_pivots) {
  const int threads = a.rows() <= kPanel ? kPanel : kGroupThreads;
  builder.launch({"lu " + to_string(a.with_columns(first, end).place)}, [&](Source& s) {
    s.set_threads(threads);
    s.set_groups(a.count());
    const Code rows = s.shared(DType::Int32, threads), sizes = s.shared(DType::Float64, threads);
    const OneMatrix m(s, a, s.index("(I)GROUP"));
    const Code height = s.word(a.rows()), width = s.word(a.columns());
    const Code k = s.open_loop(s.word(first), s.word(end));
    find_pivot(s, m, height, k, rows, sizes);
    const Code row = s.index(rows, "[0]");
    const Code column = s.open_loop("(I)THREAD", width, "THREADS");
    if (notes_pivots) {
      s.open("if (", column, " == ", width, " - 2)");
      m.store(k, column, row);
      s.line("continue;");
      s.close();
    }
    const Code old = s.let("double", m.load(k, column));
    m.store(k, column, m.load(row, column));
    m.store(row, column, old);
    s.close();
    s.line("BARRIER;");
    const Code pivot = s.let("double", m.load(k, k));
    const Code i = s.open_loop(k + " + 1 + (I)THREAD",
                               message("(", pivot, " == 0 ? 0 : ", height, ")"), "THREADS");
    const Code multiple = s.let("double", m.load(i, k), " / ", pivot);
    m.store(i, k, multiple);
    const Code j = s.open_loop(k + " + 1", s.word(end));
    const Code own = m.load(i, j);
    m.store(i, j, message(own, " - ", multiple, " * ", m.load(k, j)));
    s.close();
    s.close();
    s.line("BARRIER;");
    s.close();
  });
}

// Eliminates below the first `steps` elements of the diagonal, in the columns before `width`.
void eliminate(Builder& builder, const MatrixStack& m, std::int64_t steps, std::int64_t width) {
  for (std::int64_t first = 0; first < steps; first += kPanel) {
    const std::int64_t end = std::min(first + kPanel, steps);
    lu_of_panel(builder, m, first, end, /*notes_pivots=*/width < m.columns());
    const MatrixStack top = m.with_rows(first, end).with_columns(end, width);
    const MatrixStack below = m.with_rows(end, m.rows());
    substitute_panel(builder, square(m, first, end), top, top, /*has_unit_diagonal=*/true);
    subtract_product(builder, below.with_columns(end, width), below.with_columns(first, end), top,
                     false);
  }
}

}  // namespace

Place emit_cholesky(Builder& builder, const graph::Node& node, const Places& inputs,
                    const Place* wanted) {
  const MatrixStack a{inputs[0]}, factor{dense_destination(builder, node.spec, wanted)};
  const std::int64_t n = a.rows();
  if (a.count() * n == 0) return factor.place;
  if (n <= kPanel) {
    cholesky_of_panel(builder, a, factor);
    return factor.place;
  }
  for_each_element(builder, "cholesky starts", factor,
                   [&](Source& s, const Code& number, const Code& i, const Code& j) {
                     const OneMatrix given(s, a, number);
                     OneMatrix(s, factor, number).store(i, j, symmetric_part(given, i, j));
                   });
  for (std::int64_t first = 0; first < n; first += kPanel) {
    const std::int64_t end = std::min(first + kPanel, n);
    const MatrixStack corner = square(factor, first, end);
    const MatrixStack below = factor.with_rows(end, n).with_columns(first, end);
    cholesky_of_panel(builder, corner, corner);
    substitute_panel(builder, corner, below.transposed(), below.transposed(), false);
    subtract_product(builder, square(factor, end, n), below, below.transposed(),
                     /*is_lower_enough=*/true);
  }
  // A failure anywhere has made the last element NaN. Then the whole matrix becomes NaN, and
  // otherwise its upper triangle is cleared.
  for_each_element(builder, "cholesky ends", factor,
                   [&](Source& s, const Code& number, const Code& i, const Code& j) {
                     const OneMatrix m(s, factor, number);
                     const Code edge = s.index(s.word(n), " - 1"),
                                last = s.let("double", m.load(edge, edge));
                     s.open("if (", last, " != ", last, " ? ", i, " + ", j, " < 2 * ", edge, " : ",
                            j, " > ", i, ")");
                     m.store(i, j, message(last, " != ", last, " ? ", last, " : 0"));
                     s.close();
                   });
  return factor.place;
}

Place emit_substitution(Builder& builder, const graph::Node& node, const Places& inputs,
                        const Place* wanted) {
  Place x = dense_destination(builder, node.spec, wanted);
  if (element_count(x.shape()) == 0) return x;
  const auto solve = node.op == graph::Op::SolveLower ? &solve_lower : &solve_upper;
  solve(builder, {inputs[0]}, {inputs[1]}, {x});
  return x;
}

Place emit_lu(Builder& builder, const graph::Node& node, const Places& inputs,
              const Place* wanted) {
  const MatrixStack a{inputs[0]}, packed{dense_destination(builder, node.spec, wanted)};
  if (a.count() * a.rows() == 0) return packed.place;
  for_each_element(builder, "lu starts", packed,
                   [&](Source& s, const Code& number, const Code& i, const Code& j) {
                     const Code given = OneMatrix(s, a, number).load(i, j);
                     const Code value =
                         message(j, " < ", s.word(a.columns()), " ? ", given, " : ", i);
                     OneMatrix(s, packed, number).store(i, j, value);
                   });
  eliminate(builder, packed, std::min(a.rows(), a.columns()), a.columns());
  return packed.place;
}

Place emit_solve(Builder& builder, const graph::Node& node, const Places& inputs,
                 const Place* wanted) {
  const MatrixStack x{dense_destination(builder, node.spec, wanted)};
  if (element_count(node.spec.shape) == 0) return x.place;
  TensorSpec spec = node.spec;
  const std::int64_t n = x.rows(), width = spec.shape.back() += n;
  const MatrixStack both{builder.allocate(spec)};
  const MatrixStack a = both.with_columns(0, n), b = both.with_columns(n, width);
  emit_copy(builder, inputs[0], a.place);
  emit_copy(builder, inputs[1], b.place);
  eliminate(builder, both, n, width);
  solve_upper(builder, a, b, x);
  return x.place;
}

}  // namespace steppe::gpu
