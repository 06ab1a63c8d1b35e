// The step of a Scatter, and how threads share it so that its result never depends on timing.
#include <cstring>

#include "cpu/loops.h"
#include "cpu/steps/busy_rows.h"
#include "cpu/steps/chain.h"
#include "cpu/steps/kernel.h"
#include "cpu/steps/scatter_loops.h"
#include "cpu/steps/shuffled_rows.h"
#include "cpu/steps/spill.h"
#include "graph/message.h"
#include "graph/primitive.h"
#include "graph/unspecified.h"

namespace steppe::cpu {
namespace {

using graph::IndexedRows;
using graph::message;
using graph::Op;
using runtime::Range;

// How the work is divided, that is, what each thread takes.
enum class Share : std::uint8_t {
  All,
  // Some of the batch's tables, with their updates.
  Batches,
  // Some of the updates, and a table of its own. The tables are then folded in order.
  Updates,
  // Some columns of every update.
  Columns,
  // Some of the table's rows. It reads all indices, to find the updates for those.
  Rows,
};

Share choose_share(const IndexedRows& rows, Op fold, DType dtype, bool is_narrow, int parts) {
  // By estimate, clearing another table and folding it in takes as long as this many updates to
  // each row.
  constexpr std::int64_t kUpdatesForATable = 4;
  // A thread's columns should span several cache lines, so that few lines are shared.
  constexpr std::int64_t kLeastBytesOfColumns = 256;
  if (parts == 1) return Share::All;
  if (rows.batch % parts == 0 || rows.batch >= 4 * parts) return Share::Batches;
  const bool commutes = fold == Op::Max || fold == Op::Min || (fold == Op::Add && !is_half(dtype));
  if (commutes && rows.count >= kUpdatesForATable * parts * rows.length) return Share::Updates;
  if (is_narrow) return Share::All;
  return rows.width * size_of(dtype) >= kLeastBytesOfColumns * parts ? Share::Columns : Share::Rows;
}

// If all rows are likely to be hit, a thread owns a contiguous range, the same as in the steps
// before and after. Otherwise rows are hashed, since the hits may all lie in one range, as the ids
// of common words do.
RowOwner first_owner(const IndexedRows& rows, int parts) {
  constexpr std::uint32_t kGoldenRatio = 0x9E3779B9;
  if (rows.count < rows.length) return {0, parts, 2, kGoldenRatio};
  return {0, parts, 0, static_cast<std::uint32_t>(0xFFFFFFFF / (rows.batch * rows.length))};
}

// In row blocks, the step runs `count` times onto one table. `number` is the current run.
struct Round {
  std::int64_t number = 0;
  std::int64_t count = 1;
};

class ScatterParts {
 public:
  // The step may run up to `rounds` times onto the same table.
  ScatterParts(Builder& builder, const graph::Node& node, std::int64_t rounds)
      : rows_(node),
        size_(size_of(node.spec.dtype)),
        rounds_(rounds),
        loop_(node.attributes.fold, node.spec.dtype, rows_.width),
        parts_(rows_.length == 0 ? 1 : builder.parts_for(cycles_to_move(rows_, node.spec.dtype))),
        share_(
            choose_share(rows_, node.attributes.fold, node.spec.dtype, loop_.is_narrow(), parts_)),
        has_long_sums_(node.attributes.fold == Op::Add && node.spec.dtype == DType::Float32 &&
                       rows_.count * rounds > kMostAdditions) {
    if (share_ == Share::All) parts_ = 1;
    if (share_ == Share::Rows) owner_ = first_owner(rows_, parts_);
  }

  int count() const { return parts_; }
  bool has_own_tables() const { return share_ == Share::Updates; }
  // The bytes that each part needs for its BusyRows, which last through all rounds.
  std::int64_t room() const {
    std::int64_t most = 0;
    for (int part = 0; has_long_sums_ && part < parts_; ++part) {
      const std::int64_t updates = positions_of(part).size() * rounds_;
      most = std::max(most, BusyRows::bytes_for(updates, columns_of(part).size()));
    }
    return (most + 63) / 64 * 64;
  }

  void run(int part, Round round, const IndexWalk& walk, const std::byte* updates,
           std::int64_t update_stride, std::int64_t repeats, std::byte* table,
           std::byte* room) const {
    const Range positions = positions_of(part), columns = columns_of(part);
    Scattering work{updates + columns.begin * size_,
                    update_stride,
                    table + columns.begin * size_,
                    rows_.width * size_,
                    columns.size(),
                    owner_,
                    repeats};
    if (share_ == Share::Rows) work.owner.part = part;
    if (!has_long_sums_) return loop_(walk, positions, work);
    BusyRows& busy = round.number > 0 ? BusyRows::in(room)
                                      : BusyRows::start(positions.size() * rounds_, table,
                                                        rows_.width, columns, room);
    for (std::int64_t next = positions.begin; next < positions.end;) {
      const Range some{next, next + busy.take(positions.end - next)};
      loop_(walk, some, work);
      next = some.end;
      if (!busy.is_due()) break;
      walk({next - 1, next}, [&](auto, std::int64_t batch, std::int64_t index, auto) {
        const std::int64_t row = batch * rows_.length + index;
        if (work.owner.owns(row)) busy.set_aside(row);
      });
    }
    if (round.number + 1 == round.count) busy.finish();
  }

 private:
  Range positions_of(int part) const {
    const std::int64_t all = rows_.batch * rows_.count;
    if (share_ == Share::Batches) return runtime::share_of(all, part, parts_, rows_.count);
    return share_ == Share::Updates ? runtime::share_of(all, part, parts_) : Range{0, all};
  }
  Range columns_of(int part) const {
    return share_ == Share::Columns ? runtime::share_of(rows_.width, part, parts_, 64 / size_)
                                    : Range{0, rows_.width};
  }

  IndexedRows rows_;
  std::int64_t size_, rounds_;
  ScatterLoop loop_;
  int parts_;
  Share share_;
  bool has_long_sums_;
  RowOwner owner_;
};

// The gradient of a pooled lookup has the same row for all indices of a bag. This drops the
// trailing axes among the first `index_axes` along which the updates are broadcast, and returns
// their total length.
std::int64_t drop_repeats(Place& updates, std::size_t index_axes) {
  graph::Layout& layout = updates.layout;
  std::int64_t repeats = 1;
  for (std::size_t axis = index_axes; axis-- > 0 && layout.shape[axis] > 0;) {
    if (layout.strides[axis] != 0 && layout.shape[axis] != 1) break;
    repeats *= std::exchange(layout.shape[axis], 1);
  }
  return repeats;
}

// Allocates the tables of the parts after the first, in one buffer. Each starts on its own cache
// line.
Place further_tables(Builder& builder, Op fold, const Place& first, int count) {
  const std::int64_t elements = element_count(first.shape());
  Place tables = builder.allocate({first.dtype, {count, (elements + 63) / 64 * 64}});
  tables.layout.shape[1] = elements;
  // For Max and Min they start as copies of the first table, since folding that in again changes
  // nothing. For Add, each part clears its own table.
  if (fold != Op::Add)
    emit_copy(builder, first.with({tables.shape(), {0, 1}, first.layout.offset}), tables);
  return tables;
}

void fold_tables(Builder& builder, Op fold, const Place& tables, const Place& first) {
  const Shape shape{tables.shape()[1]};
  const Place total = first.with({shape, {1}, first.layout.offset});
  Chain chain(shape);
  int value = chain.input(total);
  for (std::int64_t i = 0; i < tables.shape()[0]; ++i) {
    const int next = chain.input(tables.with({shape, {1}, i * tables.strides()[0]}));
    value = chain.apply(graph::primitive(fold).name, elementwise_loop(fold, total.dtype),
                        {value, next}, total.dtype, std::nullopt);
  }
  chain.place_newest(value, total);
  chain.emit(builder);
}

}  // namespace

Place emit_scatter(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                   const Sink* sink) {
  const IndexedRows rows(node);
  const Op fold = node.attributes.fold;
  const IndexOperands indices(builder, node, inputs[1], inputs.size() > 3 ? &inputs[3] : nullptr);
  const bool accumulates =
      fold == Op::Add && sink != nullptr && sink->accumulates() && sink->place.layout.is_c_order();
  const bool shuffles = !accumulates && shuffles_rows(node, inputs[1]);
  Place distinct = inputs[2];
  const std::int64_t repeats =
      shuffles || ScatterLoop(fold, node.spec.dtype, rows.width).is_narrow()
          ? 1
          : drop_repeats(distinct, inputs[1].shape().size());
  const Place updates = as_rows(builder, distinct,
                                shuffles ? Shape{rows.batch, rows.count}
                                         : Shape{rows.batch * rows.count / repeats, rows.width});
  Place out = accumulates ? sink->place : dense_destination(builder, node.spec, sink);
  if (!accumulates) {
    if (!graph::is_unspecified(node.inputs[0])) emit_copy_unless_same(builder, inputs[0], out);
  } else if (!graph::is_zeros(node.inputs[0])) {
    emit_add(builder, inputs[0], out);
  }
  if (shuffles) {
    emit_shuffled_rows(builder, node, indices, updates,
                       as_rows(builder, out, {rows.batch, rows.length}));
    return out;
  }

  // In row blocks the Scatter limits the rounding of their sum itself, so its BusyRows last through
  // all blocks.
  const lowering::Builder::Scope& scope = builder.scope(builder.depth());
  const bool has_rounds = accumulates && scope.kind == ScopeKind::RowBlocks;
  const ScatterParts parts(builder, node, has_rounds ? scope.length : 1);
  const std::int64_t size = size_of(out.dtype), room_each = parts.room();
  const Place tables =
      parts.has_own_tables() ? further_tables(builder, fold, out, parts.count() - 1) : out;
  const std::int64_t table_stride = parts.has_own_tables() ? tables.strides()[0] * size : 0;
  const TensorSpec all_room{DType::UInt8, {parts.count(), room_each}};
  const Place room = room_each == 0 ? out
                     : has_rounds   ? builder.allocate_for_loop(all_room)
                                    : builder.allocate(all_room);
  builder.count_elements(element_count(updates.shape()) * repeats);
  builder.emit(
      make_step([=, from = builder.use(updates), stride = updates.strides()[0] * size,
                 walk_of = indices.use(builder),
                 to = builder.use(out, 2 * repeats * updates.spec().bytes()),
                 further = builder.use(tables, 0), spare = builder.use(room, 0),
                 counter = scope.counter](const Frame& frame) {
        const Round round =
            has_rounds ? Round{frame.slot(counter).count, frame.slot(counter + 1).count} : Round{};
        runtime::parallel(parts.count(), [&](int part) {
          const bool has_own = part > 0 && table_stride > 0;
          std::byte* const table = has_own ? frame[further] + (part - 1) * table_stride : frame[to];
          if (has_own && fold == Op::Add) std::memset(table, 0, table_stride);
          parts.run(part, round, walk_of(frame), frame[from], stride, repeats, table,
                    frame[spare] + part * room_each);
        });
      }),
      message("scatter ", to_string(updates), indices.describe(), " -> ", to_string(out),
              threads_note(parts.count())));
  if (parts.has_own_tables()) fold_tables(builder, fold, tables, out);
  return out;
}

}  // namespace steppe::cpu
