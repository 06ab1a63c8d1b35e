#include "gpu/loops/bank_writer.h"

#include <algorithm>

#include "gpu/loops/row_values.h"

namespace steppe::gpu {

using graph::message;

BankWriter::BankWriter(Builder& builder, const RowBody& body, const Places& operands,
                       const Bank& bank, const Tiling& tiling, int number)
    : bank_(bank),
      tiling_(tiling),
      own_(tiling.banks[number]),
      quad_(message("Quad", number)),
      held_(message("held", number)),
      packed_(builder.allocate(
          {bank.dtype, {tiling.members, own_.quads, own_.columns, own_.threads, kQuad}})) {
  builder.launch({"pack a loop's weights -> " + to_string(packed_)}, [&](Source& s) {
    s.for_each(element_count(packed_.shape()),
               [&](const Code& i) { write_packing(builder, s, body, operands, i); });
  });
}

// Threads count lanes first, then splits, and then vectors. What lies beyond the weights is zero.
void BankWriter::write_packing(Builder& builder, Source& s, const RowBody& body,
                               const Places& operands, const Code& index) const {
  const std::int64_t units = tiling_.units(bank_.width);
  const Code thread = s.index(index, " / ", kQuad, " % ", own_.threads);
  const Code rest = s.index(index, " / ", kQuad * own_.threads);
  const Code part = s.index(thread, " / ", own_.lanes);
  const Code depth =
      s.index("(", rest, " / ", own_.columns, " % ", own_.quads, " * ", own_.splits, " + ", part,
              " % ", own_.splits, ") * ", kQuad, " + ", index, " % ", kQuad);
  const Code column =
      s.index(rest, " % ", own_.columns, " * ", own_.lanes, " + ", thread, " % ", own_.lanes);
  const Code unit =
      s.index(rest, " / ", own_.columns * own_.quads, " * ", units, " + ", column, " % ", units);
  const Code weight = s.let(type_of(bank_.dtype), 0);
  s.open("if (", depth, " < ", bank_.depth, " && ", unit, " < ", bank_.width, ")");
  for (std::size_t v = 0; v < bank_.vectors.size(); ++v) {
    for (std::size_t p = 0; p < bank_.vectors[v].panels.size(); ++p) {
      const Panel& panel = bank_.vectors[v].panels[p];
      s.open("if (", part, " / ", own_.splits, " == ", v, " && ", column, " / ", units, " == ", p,
             ")");
      const Code at =
          s.index(depth, " * ", panel.dot->spec.shape[0], " + ", panel.first, " + ", unit);
      s.line(weight, " = ", RowValues(builder, s, body, operands).at(panel.dot->inputs[1], at),
             ";");
      s.close();
    }
  }
  s.close();
  s.store(packed_, index, weight);
}

Code BankWriter::packed_quad(Source& s, const Code& number) const {
  return message("((GLOBAL const ", quad_, "*)", s.pointer(packed_), ")[(member * ",
                 own_.quads * own_.columns, " + ", number, ") * ", own_.threads, " + thread]");
}

void BankWriter::hold_weights(Source& s) {
  s.line("typedef struct ALIGNED(16) { ", type_of(bank_.dtype), " at[", kQuad, "]; } ", quad_, ";");
  sums_ = s.shared(bank_.dtype, own_.threads / own_.lanes * own_.split_stride);
  const int in_registers = own_.in_registers * own_.columns,
            in_shared = own_.in_shared * own_.columns;
  if (in_registers > 0) {
    s.line(quad_, " ", held_, "[", in_registers, "];");
    s.line("#pragma unroll");
    s.open("for (int i = 0; i < ", in_registers, "; ++i)");
    s.line("const int thread = (int)THREAD % ", own_.threads, ";");
    s.line(held_, "[i] = ", packed_quad(s, "i"), ";");
    s.close();
  }
  if (in_shared == 0) return;
  shared_ = message("((LOCAL ", quad_, "*)",
                    s.shared(bank_.dtype, in_shared * own_.threads * kQuad), ")");
  s.open("for (int i = 0, thread = THREAD; i < ", in_shared, " && thread < ", own_.threads,
         "; ++i)");
  s.line(shared_, "[i * ", own_.threads,
         " + thread] = ", packed_quad(s, message(in_registers, " + i")), ";");
  s.close();
}

// `weights` is those of quad `q` and column `c`.
void BankWriter::multiply_quads(Source& s, int first, int end, const Code& weights,
                                std::int64_t stride) const {
  // More multiply-adds than this in one block only cost time to compile.
  constexpr int kMostUnrolled = 512;
  if (first == end) return;
  const int each = kQuad * own_.columns * tiling_.rows;
  const bool unrolls = end <= own_.in_registers || (end - first) * each <= kMostUnrolled;
  s.line("#pragma unroll", unrolls ? "" : message(" ", std::clamp(kMostUnrolled / 2 / each, 1, 4)));
  s.open("for (int q = ", first, "; q < ", end, "; ++q)");
  s.line(quad_, " weights[", own_.columns, "];");
  s.line("#pragma unroll");
  s.line("for (int c = 0; c < ", own_.columns, "; ++c) weights[c] = ", weights, ";");
  s.line("#pragma unroll");
  s.open("for (int r = 0; r < ", tiling_.rows, "; ++r)");
  s.line("const ", quad_, " x = vector[r * ", stride / kQuad, " + q * ", own_.splits, "];");
  s.line("#pragma unroll");
  s.open("for (int k = 0; k < ", kQuad, "; ++k)");
  s.line("#pragma unroll");
  s.line("for (int c = 0; c < ", own_.columns,
         "; ++c) sums[r][c] = fma(x.at[k], weights[c].at[k], sums[r][c]);");
  s.close();
  s.close();
  s.close();
}

void BankWriter::multiply(Source& s, const LoopArrays& arrays) const {
  s.open("if (THREAD < ", own_.threads, ")");
  s.line("const int thread = THREAD, part = thread / ", own_.lanes, ";");
  Code start;
  for (std::size_t v = 0; v + 1 < bank_.vectors.size(); ++v)
    start += message("part < ", (v + 1) * own_.splits, " ? ", arrays.start(bank_.vectors[v].array),
                     " : ");
  s.line("LOCAL const ", quad_, "* const vector = (LOCAL const ", quad_, "*)(", start,
         arrays.start(bank_.vectors.back().array), ") + part % ", own_.splits, ";");
  s.line(type_of(bank_.dtype), " sums[", tiling_.rows, "][", own_.columns, "] = {{0}};");
  const std::int64_t stride = arrays.stride(bank_.vectors[0].array);
  const int on_chip = own_.in_registers + own_.in_shared;
  const Code number = message("q * ", own_.columns, " + c");
  multiply_quads(s, 0, own_.in_registers, message(held_, "[", number, "]"), stride);
  multiply_quads(s, own_.in_registers, on_chip,
                 message(shared_, "[(", number, " - ", own_.in_registers * own_.columns, ") * ",
                         own_.threads, " + thread]"),
                 stride);
  multiply_quads(s, on_chip, own_.quads, packed_quad(s, number), stride);
  s.line("#pragma unroll");
  s.open("for (int i = 0; i < ", tiling_.rows * own_.columns, "; ++i)");
  s.line(sums_, "[part * ", own_.split_stride, " + i * ", own_.lanes, " + thread % ", own_.lanes,
         "] = sums[i / ", own_.columns, "][i % ", own_.columns, "];");
  s.close();
  s.close();
}

Code BankWriter::sum(Source& s, const Panel& panel) const {
  for (std::int64_t v = 0; v < std::ssize(bank_.vectors); ++v) {
    const std::vector<Panel>& panels = bank_.vectors[v].panels;
    const std::int64_t p = std::ranges::find(panels, panel) - panels.begin();
    if (p == std::ssize(panels)) continue;
    const Code first =
        message("slot * ", own_.lanes * own_.columns, " + own + ",
                v * own_.splits * own_.split_stride + p * tiling_.units(bank_.width));
    Code total = s.let(type_of(bank_.dtype), sums_, "[", first, "]");
    s.line("#pragma unroll 16");
    s.line("for (int part = 1; part < ", own_.splits, "; ++part) ", total, " += ", sums_, "[",
           first, " + part * ", own_.split_stride, "];");
    return total;
  }
  return "";
}

}  // namespace steppe::gpu
