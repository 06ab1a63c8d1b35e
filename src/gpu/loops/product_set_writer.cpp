#include "gpu/loops/product_set_writer.h"

#include <algorithm>

#include "gpu/loops/row_values.h"

namespace steppe::gpu {
namespace {

using graph::message;

void open_unrolled(Source& s, const char* counter, std::int64_t count) {
  s.line("#pragma unroll");
  s.open("for (int ", counter, " = 0; ", counter, " < ", count, "; ++", counter, ")");
}

}  // namespace

ProductSetWriter::ProductSetWriter(Builder& builder, const RowBody& body, const Places& operands,
                                   const ProductSet& set, const LoopTiling& tiling, int number)
    : set_(set),
      tiling_(tiling),
      own_(tiling.product_sets[number]),
      quad_(message("Quad", number)),
      tile_(message("Tile", number)),
      held_(message("held", number)),
      packed_(builder.allocate({own_.uses_tensor_cores ? set.operands : set.dtype,
                                {tiling.members, own_.deep, own_.across, own_.threads,
                                 own_.uses_tensor_cores ? 2 * kQuad : kQuad}})) {
  builder.launch({"pack a loop's weights -> " + to_string(packed_)}, [&](Source& s) {
    s.for_each(element_count(packed_.shape()),
               [&](const Code& i) { write_packing(builder, s, body, operands, i); });
  });
}

void ProductSetWriter::write_packing(Builder& builder, Source& s, const RowBody& body,
                                     const Places& operands, const Code& index) const {
  const std::int64_t units = tiling_.units(set_.width), each = packed_.shape().back();
  const Code element = s.index(index, " % ", each);
  const Code thread = s.index(index, " / ", each, " % ", own_.threads);
  const Code tile = s.index(index, " / ", each * own_.threads);
  const Code worker = s.index(thread, " / ", own_.worker_threads());
  const Code part = s.index(worker, " / ", own_.lanes);
  // A tensor core accepts any order of the depth, provided that the weights and the vector agree.
  // This order makes a thread's share of the vector one quad.
  const Code depth_in_tile = own_.uses_tensor_cores ? message(thread, " % 4 * 4 + ", element,
                                                              " / 4 * 2 + ", element, " % 2")
                                                    : element;
  const Code column_in_tile =
      own_.uses_tensor_cores ? message(thread, " % 32 / 4 + ", element, " / 2 % 2 * 8") : "0";
  const Code depth =
      s.index("(", tile, " / ", own_.across, " % ", own_.deep, " * ", own_.splits, " + ", part,
              " % ", own_.splits, ") * ", own_.tile_depth(), " + ", depth_in_tile);
  const Code column = s.index("(", tile, " % ", own_.across, " * ", own_.lanes, " + ", worker,
                              " % ", own_.lanes, ") * ", own_.tile_width(), " + ", column_in_tile);
  const Code unit =
      s.index(tile, " / ", own_.across * own_.deep, " * ", units, " + ", column, " % ", units);
  const Code weight = s.let(type_of(set_.dtype), 0);
  s.open("if (", depth, " < ", set_.depth, " && ", unit, " < ", set_.width, ")");
  for (std::size_t v = 0; v < set_.vectors.size(); ++v) {
    for (std::size_t p = 0; p < set_.vectors[v].panels.size(); ++p) {
      const Panel& panel = set_.vectors[v].panels[p];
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

Code ProductSetWriter::packed_tile(Source& s, const Code& number) const {
  return message("((GLOBAL const ", tile_, "*)", s.pointer(packed_), ")[(member * ",
                 own_.deep * own_.across, " + ", number, ") * ", own_.threads, " + thread]");
}

void ProductSetWriter::hold_weights(Source& s) {
  const auto define = [&](const Code& name, const char* type) {
    s.line("typedef struct ALIGNED(16) { ", type, " at[", kQuad, "]; } ", name, ";");
  };
  define(quad_, type_of(set_.dtype));
  define(tile_, own_.uses_tensor_cores ? "u32" : type_of(set_.dtype));
  sums_ = s.shared(set_.dtype, own_.all_sums());
  const int in_registers = own_.in_registers * own_.across,
            in_shared = own_.in_shared * own_.across;
  if (in_shared > 0) {
    shared_ = message("((LOCAL ", tile_, "*)",
                      s.shared(set_.dtype, in_shared * own_.threads * kQuad), ")");
    s.line("#pragma unroll 8");
    s.open("for (int i = 0, thread = THREAD; i < ", in_shared, "; ++i)");
    s.line("if (thread < ", own_.threads, ") ", shared_, "[i * ", own_.threads,
           " + thread] = ", packed_tile(s, message(in_registers, " + i")), ";");
    s.close();
  }
  if (in_registers == 0) return;
  s.line(tile_, " ", held_, "[", in_registers, "];");
  open_unrolled(s, "i", in_registers);
  s.line("const int thread = THREAD % ", own_.threads, ";");
  s.line(held_, "[i] = ", packed_tile(s, "i"), ";");
  s.close();
}

void ProductSetWriter::multiply(Source& s, const LoopArrays& arrays) const {
  s.open(own_.threads < tiling_.threads ? message("if (THREAD < ", own_.threads, ")") : "");
  s.line("const int thread = THREAD, lane = THREAD / ", own_.worker_threads(), " % ", own_.lanes,
         ", part = THREAD / ", own_.worker_threads() * own_.lanes, ";");
  Code start;
  for (std::size_t v = 0; v + 1 < set_.vectors.size(); ++v)
    start += message("part < ", (v + 1) * own_.splits, " ? ", arrays.start(set_.vectors[v].array),
                     " : ");
  s.line("LOCAL const ", quad_, "* const vector = (LOCAL const ", quad_, "*)(", start,
         arrays.start(set_.vectors.back().array), ") + part % ", own_.splits,
         own_.uses_tensor_cores ? " * 4 + THREAD % 4;" : ";");
  s.line(type_of(set_.dtype), " sums[", own_.sums(tiling_.rows), "] = {0};");
  const std::int64_t stride = arrays.stride(set_.vectors[0].array) / kQuad;
  const int on_chip = own_.in_registers + own_.in_shared;
  const Code number = message("layer * ", own_.across, " + c");
  multiply_layers(s, 0, own_.in_registers, message(held_, "[", number, "]"), stride);
  multiply_layers(s, own_.in_registers, on_chip,
                  message(shared_, "[(", number, " - ", own_.in_registers * own_.across, ") * ",
                          own_.threads, " + thread]"),
                  stride);
  multiply_layers(s, on_chip, own_.deep, packed_tile(s, number), stride);
  store_sums(s);
  s.close();
}

// Multiplies the layers [first, end). `tile` is the expression for tile `c` of `layer`. `stride` is
// the distance between the vector's rows, in quads.
void ProductSetWriter::multiply_layers(Source& s, int first, int end, const Code& tile,
                                       std::int64_t stride) const {
  if (first == end) return;
  s.line("#pragma unroll", end <= own_.in_registers ? "" : " 2");
  s.open("for (int layer = ", first, "; layer < ", end, "; ++layer)");
  s.line(tile_, " tiles[", own_.across, "];");
  open_unrolled(s, "c", own_.across);
  s.line("tiles[c] = ", tile, ";");
  s.close();
  open_unrolled(s, "r", own_.passes(tiling_.rows));
  own_.uses_tensor_cores ? multiply_squares(s, stride) : multiply_columns(s, stride);
  s.close();
  s.close();
}

void ProductSetWriter::multiply_columns(Source& s, std::int64_t stride) const {
  s.line("const ", quad_, " x = vector[r * ", stride, " + layer * ", own_.splits, "];");
  open_unrolled(s, "k", kQuad);
  open_unrolled(s, "c", own_.across);
  const Code sum = message("sums[r * ", own_.across, " + c]");
  s.line(sum, " = fma(x.at[k], tiles[c].at[k], ", sum, ");");
  s.close();
  s.close();
}

// On tensor cores, the weights' columns are the rows of the matrix instruction. If the team has too
// few rows to fill its other operand, the last row is repeated.
void ProductSetWriter::multiply_squares(Source& s, std::int64_t stride) const {
  const char* const kind = set_.operands == DType::Float16 ? "_f16(" : "_bf16(";
  s.line("const ", quad_, " x = vector[min(r * 8 + thread % 32 / 4, ", tiling_.rows - 1, ") * ",
         stride, " + layer * ", 4 * own_.splits, "];");
  s.line("const u32 pairs[] = {two_rounded", kind, "x.at[0], x.at[1]), two_rounded", kind,
         "x.at[2], x.at[3])};");
  open_unrolled(s, "c", own_.across);
  s.line("float* const upper = sums + (r * ", own_.across, " + c) * 4;");
  s.line("multiply_block", kind, "upper, upper + 2, tiles[c].at, pairs);");
  s.close();
}

void ProductSetWriter::store_sums(Source& s) const {
  open_unrolled(s, "i", own_.sums(tiling_.rows));
  if (own_.uses_tensor_cores) {
    s.line("const int r = i / ", 4 * own_.across, " * 8 + thread % 4 * 2 + i % 2;");
    s.line("const int column = (i / 4 % ", own_.across, " * ", own_.lanes,
           " + lane) * 16 + thread % 32 / 4 + i / 2 % 2 * 8;");
  } else {
    s.line("const int r = i / ", own_.across, ", column = i % ", own_.across, " * ", own_.lanes,
           " + lane;");
  }
  s.line("if (r < ", tiling_.rows, ") ", sums_, "[part * ", own_.split_stride, " + r * ",
         own_.row_stride, " + column] = sums[i];");
  s.close();
}

Code ProductSetWriter::sum(Source& s, const Panel& panel) const {
  for (std::int64_t v = 0; v < std::ssize(set_.vectors); ++v) {
    const std::vector<Panel>& panels = set_.vectors[v].panels;
    const std::int64_t p = std::ranges::find(panels, panel) - panels.begin();
    if (p == std::ssize(panels)) continue;
    const Code first = message("slot * ", own_.row_stride, " + own + ",
                               v * own_.splits * own_.split_stride + p * tiling_.units(set_.width));
    Code total = s.let(type_of(set_.dtype), sums_, "[", first, "]");
    s.line("#pragma unroll 16");
    s.line("for (int part = 1; part < ", own_.splits, "; ++part) ", total, " += ", sums_, "[",
           first, " + part * ", own_.split_stride, "];");
    return total;
  }
  return "";
}

}  // namespace steppe::gpu
