// Writes the code that gets single elements of a row's values. It counts on the variables `row`,
// among all of the scan's rows, and `turn`, along its stacks.
#pragma once

#include "gpu/builder.h"
#include "gpu/loops/row_body.h"

namespace steppe::gpu {

// Where the layout has element `index`, which is in C order. Its sizes become part of the text.
Code position_in(Source& source, const graph::Layout& layout, const Code& index);

// The scan's operands or results, as one row sees them.
struct RowPlace {
  const Place& place;
  // Of the place, along which it holds the rows, or kWhole.
  int axis;
  bool is_stack;
  std::int64_t rows;

  // Of element `index` of the row.
  Code offset(Source& source, const Code& index) const;
};

// It remembers what it has written, and so serves one block of code.
class RowValues {
 public:
  // Gives an element of a node from shared memory, or nothing if the node is not there.
  using Shared = std::function<Code(const Tensor& node, const Code& index)>;

  RowValues(Builder& builder, Source& source, const RowBody& body, const Places& operands,
            Shared shared = nullptr)
      : builder_(builder),
        s_(source),
        body_(body),
        operands_(operands),
        shared_(std::move(shared)) {}

  RowPlace operand(int position) const;
  // A variable with element `index` of a value that any thread can have.
  Code at(const Tensor& value, const Code& index);
  // The same for a Reduce, a Gather or a Pad, which it computes from such values.
  Code computed(const Tensor& node, const Code& index);
  // The element as it is in memory, for a view of a parameter whose place is memory.
  Code stored(const Tensor& value, const Code& index);

 private:
  Code in_operand(const Tensor& view, const Code& index);
  Code folded_terms(const Tensor& node, const Code& index);
  Code gathered(const Tensor& node, const Code& index);
  Code padded(const Tensor& node, const Code& index);

  Builder& builder_;
  Source& s_;
  const RowBody& body_;
  const Places& operands_;
  Shared shared_;
  std::map<std::pair<const graph::Node*, Code>, Code> known_;
};

}  // namespace steppe::gpu
