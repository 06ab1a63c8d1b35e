// The kernels of Gather and Scatter.
#include "graph/primitives/indexing.h"

#include "gpu/bad_indices.h"
#include "gpu/kernels/formulas.h"
#include "gpu/kernels/kernels.h"

namespace steppe::gpu {
namespace {

using graph::IndexedRows;
using graph::message;

// Folds a Scatter's updates into a table that is in C order.
class Scatterer {
 public:
  Scatterer(Builder& builder, const graph::Node& node, const Places& inputs, const Place& table)
      : builder_(builder),
        rows_(node),
        fold_(node.attributes.fold),
        keys_(in_c_order(builder, inputs[1])),
        updates_(inputs[2]),
        table_(table) {}

  // For few updates: each thread applies all updates of one column, in order.
  void in_turn() {
    builder_.launch({text()}, [&](Source& s) {
      s.for_each(rows_.batch * rows_.width, [&](const Code& i) {
        const Code batch = s.index(i, " / ", s.word(rows_.width));
        const Code column = s.index(i, " % ", s.word(rows_.width));
        const Code first = s.index(batch, " * ", s.word(rows_.count));
        const Code position = s.open_loop(first, message(first, " + ", s.word(rows_.count)));
        fold_into_table(s, batch, s.load(keys_, position), column, update(s, position, column));
        s.close();
      });
    });
  }

  // For many updates: a segmented reduction over the sorted indices, in which equal indices form
  // runs. Each level folds up to kFan totals of a run into the first of them. So a thread's work is
  // bounded however many updates hit one index, no two threads write one element, and the order of
  // the sums is fixed.
  void by_runs(const Place& given_order) {
    const Place order = in_c_order(builder_, given_order);
    const DType wide = is_half(table_.dtype) ? DType::Float32 : table_.dtype;
    const Place totals = builder_.allocate({wide, {rows_.batch, rows_.count, rows_.width}});
    for (std::int64_t apart = 1; apart < rows_.count; apart *= kFan) {
      builder_.launch({text()}, [&](Source& s) {
        s.for_each(element_count(totals.shape()),
                   [&](const Code& i) { write_level(s, i, order, totals, apart); });
      });
    }
  }

 private:
  // An estimate that trades the launches of more levels against a thread's serial work.
  static constexpr std::int64_t kFan = 64;

  std::string text() const {
    return message("scatter ", to_string(updates_), " -> ", to_string(table_));
  }

  Code update(Source& s, const Code& position, const Code& column) const {
    const std::size_t axes = keys_.shape().size();
    const Code row = offset_along(s, position, updates_, 0, axes);
    const Code within = offset_along(s, column, updates_, axes, updates_.shape().size());
    return s.let(type_of(updates_.dtype), s.load(updates_, row + " + " + within));
  }

  void fold_into_table(Source& s, const Code& batch, const Code& key, const Code& column,
                       const Code& value) const {
    const Code at = s.index("(", batch, " * ", s.word(rows_.length), " + (I)", key, ") * ",
                            s.word(rows_.width), " + ", column);
    const Code old = s.let(type_of(table_.dtype), s.load(table_, at));
    s.store(table_, at, folded(fold_, table_.dtype, old, value));
  }

  void write_level(Source& s, const Code& i, const Place& order, const Place& totals,
                   std::int64_t apart) const {
    const Code width = s.word(rows_.width), count = s.word(rows_.count);
    const Code step = s.word(apart), block = s.word(apart * kFan);
    const Code column = s.index(i, " % ", width);
    const Code own = s.index(i, " / ", width, " % ", count);
    const Code batch = s.index(i, " / ", width, " / ", count);
    const Code first = s.index(batch, " * ", count);
    const auto source_of = [&](const Code& rank) {
      return message("(", first, " + (I)", s.load(order, first + " + " + rank), ")");
    };
    const auto key_of = [&](const Code& rank) { return s.load(keys_, source_of(rank)); };
    const auto total_of = [&](const Code& rank) {
      if (apart == 1) return update(s, s.index(source_of(rank)), column);
      return s.let(type_of(totals.dtype),
                   s.load(totals, message("(", first, " + ", rank, ") * ", width, " + ", column)));
    };

    const Code key = s.index(key_of(own));
    s.open("if (", own, " % ", block, " == 0 || ", key_of(own + " - 1"), " != ", key, ")");
    const Code total = total_of(own);
    const Code next =
        s.open_loop(message("(", own, " / ", step, " + 1) * ", step),
                    message("min((", own, " / ", block, " + 1) * ", block, ", ", count, ")"), step);
    s.line("if (", key_of(next), " != ", key, ") break;");
    s.line(total, " = ", folded(fold_, totals.dtype, total, total_of(next)), ";");
    s.close();
    if (apart * kFan < rows_.count) {
      s.store(totals, i, total);
    } else {
      fold_into_table(s, batch, key, column, total);
    }
    s.close();
  }

  Builder& builder_;
  const IndexedRows rows_;
  const graph::Op fold_;
  const Place keys_;
  const Place &updates_, &table_;
};

}  // namespace

CheckedIndex check_index(Source& s, const graph::Node& gather, const Place& status,
                         const Code& value) {
  const Code given = s.let("i64", value);
  const Code length = s.word(IndexedRows(gather).length);
  const Code index =
      s.let("i64", given,
            gather.attributes.wrap_negative ? message(" < 0 ? ", given, " + ", length, " : ", given)
                                            : "");
  const Code is_valid = s.let("int", index, " >= 0 && ", index, " < ", length);
  s.open("if (!", is_valid, " && SWAP_IF_ZERO(", s.pointer(status), ", ",
         s.constant(DType::Int32, number_check(gather)), ") == 0)");
  s.store(status, "1", "(i32)" + given);
  s.store(status, "2", message("(i32)(", given, " >> 32)"));
  s.close();
  return {s.index(is_valid, " ? ", index, " : 0"), is_valid};
}

Place emit_gather(Builder& builder, const graph::Node& node, const Places& inputs,
                  const Place* wanted) {
  const IndexedRows rows(node);
  const Place &table = inputs[0], &indices = inputs[1];
  const std::size_t axis = node.attributes.batch;
  Place out = dense_destination(builder, node.spec, wanted);
  const Place& status = builder.status();
  const auto write = [&](Source& s, const Code& i) {
    const auto [position, column] = s.divided(i, rows.width);
    const auto [index, is_valid] =
        check_index(s, node, status,
                    s.load(indices, offset_along(s, position, indices, 0, indices.shape().size())));
    const Code value = s.let(type_of(out.dtype), 0);
    s.open("if (", is_valid, ")");
    const Code matrix = offset_along(s, s.divided(position, rows.count).first, table, 0, axis);
    const Code within = offset_along(s, column, table, axis + 1, table.shape().size());
    s.line(value, " = ",
           s.load(table, message(matrix, " + ", index, " * ", s.word(table.strides()[axis]), " + ",
                                 within)),
           ";");
    s.close();
    s.store(out, i, value);
  };
  builder.launch(
      {message("gather ", to_string(table), " at ", to_string(indices), " -> ", to_string(out))},
      [&](Source& s) {
        s.for_each(element_count(out.shape()), [&](const Code& i) { write(s, i); });
      });
  return out;
}

Place emit_scatter(Builder& builder, const graph::Node& node, const Places& inputs,
                   const Place* wanted) {
  Place out = dense_destination(builder, node.spec, wanted);
  emit_copy(builder, inputs[0], out);
  if (element_count(out.shape()) == 0) return out;
  Scatterer scatterer(builder, node, inputs, out);
  if (inputs.size() > 3) {
    scatterer.by_runs(inputs[3]);
  } else {
    scatterer.in_turn();
  }
  return out;
}

}  // namespace steppe::gpu
