#include "cpu/steps/shuffled_rows.h"

#include <memory>

#include "cpu/sharing.h"
#include "cpu/steps/kernel.h"
#include "cpu/steps/shuffle_plan.h"
#include "graph/message.h"
#include "graph/primitive.h"

namespace steppe::cpu {
namespace {

// By estimate, planning takes as long as moving four rows word by word. Rows are bounded because
// the plan needs scratch for one pass a word.
constexpr std::int64_t kLeastShuffledRows = 12, kLongestShuffledRow = 1024;

// A Scatter's update whose index has already occurred. It is added separately.
struct RepeatedIndex {
  std::int64_t position, index;
};

class RowShuffle {
 public:
  RowShuffle(const graph::Node& node, const Place& from, const Place& to)
      : adds_(node.op == graph::Op::Scatter),
        read_{0, from.shape()[1]},
        width_(to.shape()[1]),
        from_stride_(from.strides()[0]),
        to_stride_(to.strides()[0]) {}

  std::int64_t scratch_bytes() const {
    return width_ * std::int64_t{sizeof(WordOrigin) + sizeof(ShufflePass)} +
           read_.end * std::int64_t{sizeof(RepeatedIndex)};
  }

  void run(const IndexWalk& walk, const std::byte* from, std::byte* to, runtime::Range rows,
           std::byte* scratch) const {
    auto* const origins = reinterpret_cast<WordOrigin*>(scratch);
    auto* const passes = reinterpret_cast<ShufflePass*>(origins + width_);
    auto* const repeats = reinterpret_cast<RepeatedIndex*>(passes + width_);
    RepeatedIndex* repeats_end = repeats;
    std::uninitialized_fill_n(origins, width_, WordOrigin{});
    walk({0, walk.count}, [&](std::int64_t position, auto, std::int64_t index, auto) {
      if (!adds_) {
        origins[position] = {0, index};
      } else if (origins[index].source < 0) {
        origins[index] = {0, position};
      } else {
        *repeats_end++ = {position, index};
      }
    });
    const std::span planned(passes,
                            shuffler_.plan({origins, origins + width_}, &read_, adds_, passes));
    const std::int64_t at_once = Shuffler::items_at_once(std::max(width_, read_.end));
    for (std::int64_t row = rows.begin; row < rows.end; row += at_once) {
      const std::int64_t count = std::min(at_once, rows.end - row);
      const ShuffleSource source{from + row * from_stride_ * kWordBytes, from_stride_};
      std::byte* const out = to + row * to_stride_ * kWordBytes;
      shuffler_.run(planned, &source, out, to_stride_, count);
      for (const auto& [position, index] : std::span(repeats, repeats_end)) {
        const float* const term = static_cast<const float*>(source.data) + position;
        float* const total = reinterpret_cast<float*>(out) + index;
        for (std::int64_t i = 0; i < count; ++i) total[i * to_stride_] += term[i * from_stride_];
      }
    }
  }

 private:
  Shuffler shuffler_;
  bool adds_;
  WordExtent read_;
  std::int64_t width_, from_stride_, to_stride_;
};

}  // namespace

bool shuffles_rows(const graph::Node& node, const Place& indices) {
  const graph::IndexedRows rows(node);
  const bool gathers = node.op == graph::Op::Gather;
  const auto layout = indices.layout.reshaped({rows.batch, rows.count});
  return node.inputs.size() == (gathers ? 2 : 3) && rows.width == 1 &&
         (gathers ? size_of(node.spec.dtype) == kWordBytes
                  : node.spec.dtype == DType::Float32 && node.attributes.fold == graph::Op::Add) &&
         layout && layout->strides[0] == 0 && (layout->strides[1] == 1 || rows.count == 1) &&
         rows.batch >= kLeastShuffledRows && rows.count > 1 && rows.length > 0 &&
         std::max(rows.count, rows.length) <= kLongestShuffledRow;
}

void emit_shuffled_rows(Builder& builder, const graph::Node& node, const IndexOperands& indices,
                        const Place& from, const Place& to) {
  const graph::IndexedRows rows(node);
  const RowShuffle shuffle(node, from, to);
  const Sharing sharing(builder, static_cast<double>(rows.batch * rows.count) / 2);
  builder.need_scratch(shuffle.scratch_bytes());
  builder.count_elements(rows.batch * rows.count);
  builder.emit(
      make_step([shuffle, sharing, batch = rows.batch, source = builder.use(from),
                 walk_of = indices.use(builder), out = builder.use(to)](const Frame& frame) {
        sharing.run(batch, 1, [&](runtime::Range some, int seat) {
          shuffle.run(walk_of(frame), frame[source], frame[out], some, frame.scratch(seat));
        });
      }),
      graph::message(graph::primitive(node.op).name, " ", to_string(from), indices.describe(),
                     " -> ", to_string(to), " by shuffles", threads_note(sharing.threads)));
}

}  // namespace steppe::cpu
