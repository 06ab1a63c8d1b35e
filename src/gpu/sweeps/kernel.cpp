#include "gpu/sweeps/kernel.h"

#include <algorithm>

#include "gpu/kernels/formulas.h"
#include "gpu/sweeps/draws.h"
#include "gpu/sweeps/hidden_tiles.h"
#include "gpu/sweeps/parts.h"
#include "gpu/sweeps/tile_values.h"
#include "gpu/sweeps/totals.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::message;
using graph::Op;
using Known = TileValues::Known;

class SweepWriter {
 public:
  SweepWriter(TileCode& code, const lowering::Control& control)
      : c_(code),
        s_(code.s),
        sweep_(code.sweep),
        tiling_(code.tiling),
        kinds_(control.node.attributes.index == 1 ? &control.inputs[sweep_.parameters.size()]
                                                  : nullptr),
        mask_(kinds_ != nullptr ? mask_of(sweep_, tiling_) : std::nullopt),
        draws_(control.node.attributes.contracted != kNeither ? draws_in(sweep_) : Tensor()),
        operands_(code),
        values_(code, draws_),
        products_(tiling_.on_tensor_cores ? products_on_tensor_cores(code)
                                          : products_in_registers(code)),
        totals_(code, operands_, *products_) {
    if (draws_)
      draw_tiles_.emplace(code, control.inputs.back(),
                          static_cast<Sides>(control.node.attributes.contracted));
  }

  // If there are several parts, `results` are the first part's places, and those of the other parts
  // follow them in memory.
  void write(const Places& results, std::int64_t parts) {
    const SweepAxes& axes = sweep_.axes;
    const Shape batch = axes.batch(axes.shape), kept = axes.batch(sweep_.totals[0].node.shape());
    const std::int64_t own_tiles = ceil_div(axes.own_length(), tiling_.rows());
    const std::int64_t other_tiles = ceil_div(axes.other_length(), tiling_.columns);
    // If the sweep folds the batch, a group takes one tile of each side, and loops over the batch.
    const Shape groups{element_count(kept), own_tiles, sweep_.folds_batch() ? other_tiles : parts};
    s_.set_threads(tiling_.threads());
    s_.set_groups(element_count(groups));
    const Codes group = s_.offsets(s_.index("GROUP"), groups, {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}});
    first_row_ = s_.index(group[1], " * ", tiling_.rows());
    const Shape strides = graph::c_order_strides(batch);
    const Code own_batch = s_.offsets(group[0], kept, {strides})[0];

    const Code each = s_.word(ceil_div(other_tiles, groups[2]));
    const Code first = s_.index(group[2], " * ", each);
    const Code end = s_.index("min(", first, " + ", each, ", ", s_.word(other_tiles), ")");

    if (sweep_.folds_batch()) {
      Shape folded = batch;
      std::ranges::transform(batch, kept, folded.begin(), std::divides());
      const Code step = s_.open_loop("0", s_.word(element_count(folded)));
      begin(s_.index(own_batch, " + ", s_.offsets(step, folded, {strides})[0]));
      walk(first, end, {});
      s_.line("BARRIER;  // until the last example's tiles have been read");
      s_.close();
    } else {
      begin(own_batch);
      mask_ ? walk_past_hidden(group[1], first, end) : walk(first, end, {});
    }
    totals_.store(results, own_batch, first_row_, start_of(first), parts > 1 ? group[2] : "");
  }

 private:
  // Advances a tile's number to the next tile that is to be visited.
  using Skip = std::function<void(const Code& tile)>;

  Code start_of(const Code& tile) const { return message(tile, " * ", tiling_.columns); }

  void begin(const Code& batch) {
    operands_.set_batch(batch_ = batch);
    const Code rows = c_.array("I", {tiling_.thread_rows});
    c_.for_rows([&](const Code& i) {
      s_.line(at(rows, i), " = ", c_.clamped(kOwn, first_row_ + " + " + products_->row(i)), ";");
    });
    values_.set_rows(batch, rows);
    turn_ = s_.let("int", 0);
  }

  // Starts to load a tile's per-column values and draws. The function that it returns puts them
  // into the current buffer in shared memory.
  std::function<void()> fetch(const Code& tile) {
    const Known values = values_.fetch(start_of(tile));
    const Code draws = draws_ ? draw_tiles_->fetch(batch_, first_row_, start_of(tile)) : "";
    return [=, this] {
      values_.put(values, turn_);
      if (draws_) draw_tiles_->put(draws, turn_);
    };
  }

  void walk(const Code& first, const Code& end, const Skip& skip) {
    const Code tile = s_.index(first);
    if (skip) skip(tile);
    s_.open("if (", tile, " < ", end, ")");
    operands_.fill(kOwn, first_row_, "0");
    operands_.fill(kOther, start_of(tile), turn_);
    fetch(tile)();
    s_.close();
    s_.open("while (", tile, " < ", end, ")");
    const Code next = s_.index(tile, " + 1");
    if (skip) skip(next);
    operands_.await();
    s_.line("BARRIER;  // until this tile has arrived, and the last has been read");
    s_.open("if (", next, " < ", end, ")");
    operands_.fill(kOther, start_of(next), turn_ + " ^ 1");
    s_.close();
    const auto put = fetch(next);
    visit(tile);
    s_.line(turn_, " ^= 1;");
    put();
    s_.line(tile, " = ", next, ";");
    s_.close();
  }

  // Walks the tiles that are not hidden. If the proof's checks then show that the hidden tiles
  // matter, a second round walks those.
  void walk_past_hidden(const Code& own_tile, const Code& first, const Code& end) {
    const auto stride = [&](int axis) {
      return s_.word(kinds_->shape()[axis] == 1 ? 0 : kinds_->strides()[axis]);
    };
    const int axis = sweep_.axes.first_own;
    const Code start =
        s_.index(c_.batch_offset(*kinds_, batch_), " + ", own_tile, " * ", stride(axis));
    kind_of_ = [=, this](const Code& tile) {
      return s_.load(*kinds_, message(start, " + ", tile, " * ", stride(axis + 1)));
    };
    const auto is_hidden = [&](const Code& tile) {
      return message(kind_of_(tile), " == ", +kHidden);
    };
    const Code has_skipped = s_.let("int", 0), round = s_.open_loop("0", "2");
    walk(first, end, [&](const Code& tile) {
      s_.line("for (; ", tile, " < ", end, " && (", is_hidden(tile), ") != ", round, "; ++", tile,
              ") ", has_skipped, " = 1;");
    });
    s_.line("if (", round, " == 1 || !", has_skipped, ") break;");

    const Code matters = s_.let("u32", 0);
    c_.for_rows([&](const Code& i) { check_witnesses(matters, /*of_columns=*/false, i, "0"); });
    check_limits(matters, kOwn, first_row_);
    const Code tile = s_.open_loop(first, end);
    s_.open("if (", is_hidden(tile), ")");
    check_witnesses(matters, /*of_columns=*/true, "0",
                    c_.clamped(kOther, message(start_of(tile), " + THREAD % ", tiling_.columns)));
    check_limits(matters, kOther, start_of(tile));
    s_.close();
    s_.close();
    s_.line("if (!", any_thread(matters), ") break;");
    s_.close();
  }

  void check_witnesses(const Code& matters, bool of_columns, const Code& i, const Code& position) {
    Known known;
    if (sweep_.is_online()) known[key(sweep_.totals[0].node)] = at(totals_.maxima(), i, "0");
    for (const Tensor& witness : mask_->proof.witnesses) {
      if ((sweep_.axes.sides_of(witness) == kOther) == of_columns)
        s_.line(matters, " |= ", values_.value_of(witness, known, i, position), " != 0;");
    }
  }

  void check_limits(const Code& matters, Sides side, const Code& first) {
    for (const Proof::Limit& limit : mask_->proof.limits) {
      if (limit.side == side) operands_.check(limit.operand, side, first, limit.magnitude, matters);
    }
  }

  Code any_thread(const Code& flag) {
    const Code flags = s_.shared(DType::UInt8, tiling_.threads());
    s_.line(flags, "[THREAD] = ", flag, " != 0;");
    s_.line("BARRIER;  // until all have said whether hidden tiles matter");
    Code any = s_.let("int", 0);
    c_.unrolled(tiling_.threads(), [&](const Code& t) { s_.line(any, " |= ", at(flags, t), ";"); });
    return any;
  }

  void visit(const Code& tile) {
    const Code first = s_.index(start_of(tile));
    const Code is_visible = mask_ ? s_.let("int", kind_of_(tile), " == ", +kVisible) : "";
    Known arrays;
    for (const Tensor& source : sweep_.sources) {
      arrays[key(source)] =
          products_->scores(operands_.tile_of(source->inputs[0], kOwn, turn_),
                            operands_.tile_of(other_operand(source), kOther, turn_));
    }
    std::vector<Sweep::Total> totals = sweep_.totals;
    Codes terms;
    if (sweep_.is_online()) {
      terms = terms_of({totals[0]}, arrays, first, is_visible);
      totals_.shift(arrays[key(sweep_.shifted)] = terms[0]);
      totals.erase(totals.begin());
    }
    totals_.take(graph::joined(terms, terms_of(totals, arrays, first, is_visible)), turn_);
  }

  // Returns an array of terms for each total, with the fold's identity beyond the edge. `arrays`
  // has the values that are already computed.
  Codes terms_of(const std::vector<Sweep::Total>& totals, const Known& arrays, const Code& first,
                 const Code& is_visible) {
    Codes terms;
    Tensors roots;
    for (const Sweep::Total& total : totals) {
      terms.push_back(c_.scores_array());
      roots.push_back(total.term());
    }
    const auto compute = [&](const Known& given) {
      c_.for_scores([&](const Code& i, const Code& j) {
        Known known = given;
        for (const auto& [node, array] : arrays) known[node] = at(array, i, j);
        values_.add_prepared(known, i, products_->column(j), turn_);
        if (draws_)
          known[key(draws_)] = draw_tiles_->draw(products_->row(i), products_->column(j), turn_);
        const Code position = c_.clamped(kOther, first + " + " + products_->column(j));
        for (std::size_t n = 0; n < totals.size(); ++n)
          s_.line(at(terms[n], i, j), " = ", values_.value_of(roots[n], known, i, position), ";");
      });
    };
    const auto is_given = [&](const Tensor& x) { return arrays.contains(key(x)); };
    const auto is_mask = [&](const Tensor& x) { return mask_ && x.is(mask_->value); };
    const bool is_masked = std::ranges::any_of(graph::sorted_nodes(roots, is_given), is_mask);
    if (is_masked) {
      s_.open("if (", is_visible, ")");
      compute({{key(mask_->value), message(mask_->if_visible)}});
      s_.close();
    }
    s_.open(is_masked ? "else" : "");
    compute({});
    s_.close();

    const Code inside = s_.index(c_.length(kOther), " - ", first);
    s_.open("if (", inside, " < ", tiling_.columns, ")");
    c_.for_scores([&](const Code& i, const Code& j) {
      for (std::size_t n = 0; n < totals.size(); ++n) {
        s_.line("if (", products_->column(j), " >= ", inside, ") ", at(terms[n], i, j), " = ",
                neutral(totals[n].fold(), DType::Float32), ";");
      }
    });
    s_.close();
    return terms;
  }

  TileCode& c_;
  Source& s_;
  const Sweep& sweep_;
  const Tiling& tiling_;
  const Place* kinds_;
  const std::optional<Mask> mask_;
  const Tensor draws_;
  std::optional<DrawTiles> draw_tiles_;
  OperandTiles operands_;
  TileValues values_;
  std::unique_ptr<TileProducts> products_;
  Totals totals_;
  Code batch_, first_row_, turn_;
  std::function<Code(const Code& tile)> kind_of_;
};

}  // namespace

void emit_sweep(Builder& builder, const lowering::Control& control) {
  const Sweep sweep = Sweep::of(control.node);
  const Tiling tiling = tiling_for(sweep, builder.traits()).value();
  const Places& inputs = control.inputs;
  graph::NodeMap<Place> places;
  for (std::size_t i = 0; i < sweep.parameters.size(); ++i)
    places[key(sweep.parameters[i])] = inputs[i];

  const std::int64_t parts = parts_for(sweep, tiling, builder.traits());
  Places results, of_parts;
  std::string text = message("sweep ", sweep.axes.shape, " of");
  for (const Tensor& operand : graph::joined(sweep.own_operands, sweep.other_operands))
    text += message(" b", places.at(key(operand)).buffer);
  text += " ->";
  for (std::size_t i = 0; i < sweep.totals.size(); ++i) {
    const Sweep::Total& total = sweep.totals[i];
    Place place = control.results[i].place;
    if (parts > 1) {
      place = builder.allocate({DType::Float32, graph::joined(Shape{parts}, total.node.shape())});
      of_parts.push_back(place);
    }
    text += " " + to_string(place);
    if (parts > 1) {
      place.layout = graph::Layout::c_order(total.node.shape());
    } else if (total.result->op == Op::Transpose) {
      place.layout = place.layout.transposed(graph::inverse_order(total.result->attributes.axes));
    }
    results.push_back(place);
  }
  if (control.node.attributes.index == 1) text += ", past hidden tiles";
  if (control.node.attributes.contracted != kNeither) text += ", with kept draws";
  builder.launch({text, sweep.flops(), sweep.own_operands[0].dtype()}, [&](Source& source) {
    TileCode code(source, sweep, tiling, builder.traits(), places);
    SweepWriter(code, control).write(results, parts);
  });
  if (parts > 1) builder.lower(join_of_parts(sweep, parts), of_parts, control.results);
}

}  // namespace steppe::gpu
