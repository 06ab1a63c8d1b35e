// The discrete Fourier transform of any length: Stockham's passes, in which each thread makes one
// element. A length with a large prime factor becomes a convolution with a chirp (Bluestein).
#include <bit>

#include "gpu/kernels/matrices.h"

namespace steppe::gpu {
namespace {

using graph::message;

// A pass adds `radix` terms for each element, which is why radices are bounded. Both bounds are
// estimates.
constexpr std::int64_t kWidestRadix = 16, kLargestPrime = 127;

struct Complex {
  Code real, imaginary;

  Complex conjugate() const { return {real, "(-" + imaginary + ")"}; }
};

Complex complex_of(Source& s, const Code& real, const Code& imaginary) {
  return {s.let("double", real), s.let("double", imaginary)};
}

Complex times(Source& s, const Complex& a, const Complex& b) {
  return complex_of(s, message(a.real, " * ", b.real, " - ", a.imaginary, " * ", b.imaginary),
                    message(a.real, " * ", b.imaginary, " + ", a.imaginary, " * ", b.real));
}

void assign(Source& s, const Complex& to, const char* how, const Complex& value) {
  s.line(to.real, how, value.real, "; ", to.imaginary, how, value.imaginary, ";");
}

// How a transform reads and writes the element at a row and a position.
using ReadSignal = std::function<Complex(Source&, const Code& row, const Code& at)>;
using WriteSignal = std::function<void(Source&, const Code& row, const Code& at, const Complex&)>;

// Rows of complex numbers in the workspace.
class Signals {
 public:
  Signals(Builder& builder, std::int64_t rows, std::int64_t length)
      : place_(builder.allocate({DType::Float64, {rows, length, 2}})) {}

  Complex operator()(Source& s, const Code& row, const Code& at) const {
    const Code first = offset(s, row, at);
    return complex_of(s, s.load(place_, first), s.load(place_, first + " + 1"));
  }
  void operator()(Source& s, const Code& row, const Code& at, const Complex& value) const {
    const Code first = offset(s, row, at);
    s.store(place_, first, value.real);
    s.store(place_, first + " + 1", value.imaginary);
  }

 private:
  Code offset(Source& s, const Code& row, const Code& at) const {
    return s.index("2 * (", row, " * ", s.word(place_.shape()[1]), " + ", at, ")");
  }

  Place place_;
};

// The twiddle factors exp(-2 pi i k / period) for each k below `length`. With `squared`, k * k
// takes the place of k, which gives a chirp.
Signals emit_roots(Builder& builder, std::int64_t length, std::int64_t period, bool squared) {
  Signals roots(builder, 1, length);
  builder.launch({message("fft roots of ", period)}, [&](Source& s) {
    s.for_each(length, [&](const Code& k) {
      const Code turns = squared ? message("((i64)", k, " * ", k, " % ", s.word(period), ")") : k;
      const Code angle = s.let("double", "-6.283185307179586 * ", turns, " / ", s.word(period));
      roots(s, "0", k, {"cos(" + angle + ")", "sin(" + angle + ")"});
    });
  });
  return roots;
}

// Empty if a prime factor is too large.
std::vector<std::int64_t> radices_of(std::int64_t length) {
  std::vector<std::int64_t> radices;
  do {
    std::int64_t radix = kWidestRadix;
    while (length % radix != 0) --radix;
    if (radix == 1 && length > 1) {
      for (radix = kWidestRadix; radix <= kLargestPrime && length % radix != 0;) ++radix;
      if (radix > kLargestPrime) return {};
    }
    radices.push_back(radix);
    length /= radix;
  } while (length > 1);
  return radices;
}

// Each pass joins `radix` transforms of length `done`.
void emit_passes(Builder& builder, std::int64_t rows, std::int64_t length, const Signals& roots,
                 ReadSignal read, const WriteSignal& write_result) {
  std::int64_t done = 1;
  for (const std::int64_t radix : radices_of(length)) {
    const std::int64_t joined = done * radix;
    const Signals next(builder, rows, length);
    const WriteSignal write = joined == length ? write_result : WriteSignal(next);
    const auto make_element = [&](Source& s, const Code& i) {
      const Code n = s.word(length), row = s.index(i, " / ", n), own = s.index(i, " % ", n);
      const Code first =
          s.index(own, " / ", s.word(joined), " * ", s.word(done), " + ", own, " % ", s.word(done));
      const Code turn = s.index(own, " % ", s.word(joined), " * ", s.word(length / joined));
      Complex total = read(s, row, first);
      const Code root = s.index(0), step = s.word(length / radix);
      const Code at = s.open_loop(message(first, " + ", step), n, step);
      s.line(root, " += ", turn, "; if (", root, " >= ", n, ") ", root, " -= ", n, ";");
      const Complex term = read(s, row, at);
      assign(s, total, " += ", times(s, term, roots(s, "0", root)));
      s.close();
      write(s, row, own, total);
    };
    builder.launch(
        {message("fft pass of radix ", radix, " on ", rows, " rows of ", length)},
        [&](Source& s) { s.for_each(rows * length, [&](const Code& i) { make_element(s, i); }); });
    read = next;
    done = joined;
  }
}

// Bluestein's algorithm. The filter is transformed as one more row. The inverse transform is the
// forward one with a conjugation before and after.
void emit_as_convolution(Builder& builder, std::int64_t rows, std::int64_t length,
                         const ReadSignal& read, const WriteSignal& write) {
  const auto padded = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(2 * length - 1));
  const Signals chirp = emit_roots(builder, length, 2 * length, /*squared=*/true);
  const Signals roots = emit_roots(builder, padded, padded, /*squared=*/false);
  const Signals spectra(builder, rows + 1, padded);
  const auto read_padded = [&](Source& s, const Code& row, const Code& at) {
    Complex value = complex_of(s, "0", "0");
    const Code distance = s.index("min(", at, ", ", s.word(padded), " - ", at, ")");
    s.open("if (", row, " < ", s.word(rows), " && ", at, " < ", s.word(length), ")");
    const Complex element = read(s, row, at);
    assign(s, value, " = ", times(s, element, chirp(s, "0", at)));
    s.close();
    s.open("else if (", row, " == ", s.word(rows), " && ", distance, " < ", s.word(length), ")");
    const Complex scale{"(1.0 / " + s.word(padded) + ")", "0"};
    assign(s, value, " = ", times(s, chirp(s, "0", distance).conjugate(), scale));
    s.close();
    return value;
  };
  emit_passes(builder, rows + 1, padded, roots, read_padded, spectra);
  const auto read_filtered = [&](Source& s, const Code& row, const Code& at) {
    const Complex filter = spectra(s, s.word(rows), at);
    const Complex value = times(s, spectra(s, row, at), filter).conjugate();
    return complex_of(s, value.real, value.imaginary);
  };
  const auto write_first = [&](Source& s, const Code& row, const Code& at, const Complex& value) {
    s.open("if (", at, " < ", s.word(length), ")");
    write(s, row, at, times(s, value.conjugate(), chirp(s, "0", at)));
    s.close();
  };
  emit_passes(builder, rows, padded, roots, read_filtered, write_first);
}

}  // namespace

Place emit_fft(Builder& builder, const graph::Node& node, const Places& inputs,
               const Place* wanted) {
  const MatrixStack out{wanted != nullptr ? *wanted : builder.allocate(node.spec)};
  const std::int64_t rows = out.count(), length = out.columns();
  if (rows * length == 0) return out.place;
  const auto read = [&](Source& s, const Code& row, const Code& at) {
    const OneMatrix real(s, {inputs[0]}, row), imaginary(s, {inputs[1]}, row);
    const Code first = real.load("0", at);
    return complex_of(s, first, imaginary.load("0", at));
  };
  const auto write = [&](Source& s, const Code& row, const Code& at, const Complex& value) {
    const OneMatrix pair(s, out, row);
    pair.store("0", at, value.real);
    pair.store("1", at, value.imaginary);
  };
  if (radices_of(length).empty()) {
    emit_as_convolution(builder, rows, length, read, write);
  } else {
    const Signals roots = emit_roots(builder, length, length, /*squared=*/false);
    emit_passes(builder, rows, length, roots, read, write);
  }
  return out.place;
}

}  // namespace steppe::gpu
