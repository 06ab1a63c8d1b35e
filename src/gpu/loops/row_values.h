// Writes the code that reads or computes single elements of a row's values. The code relies on the
// variables `row`, the row's number in the whole scan, and `turn`, the step's position along the
// stacks.
#pragma once

#include "gpu/builder.h"
#include "gpu/loops/row_body.h"

namespace steppe::gpu {

// The offset under `layout` of element `index`, counted in C order. The layout's sizes become part
// of the kernel's text.
Code position_in(Source& source, const graph::Layout& layout, const Code& index);

// One of the scan's operands or results, as one row sees it.
struct RowPlace {
  const Place& place;
  // The place's axis of rows, or kWhole.
  int axis;
  bool is_stack;
  std::int64_t rows;

  // The offset of the row's element `index`.
  Code offset(Source& source, const Code& index) const;
};

// It caches the variables that it has declared, so one instance serves only one block of code.
class RowValues {
 public:
  // Returns the code for a node's element in shared memory, or an empty string if the node is not
  // there.
  using Shared = std::function<Code(const Tensor& node, const Code& index)>;

  RowValues(Builder& builder, Source& source, const RowBody& body, const Places& operands,
            Shared shared = nullptr)
      : builder_(builder),
        s_(source),
        body_(body),
        operands_(operands),
        shared_(std::move(shared)) {}

  RowPlace operand(int position) const;
  // Returns a variable with element `index` of a value that any thread can read or compute.
  Code at(const Tensor& value, const Code& index);
  // Like `at`, but computes the node itself from its inputs, and does not look for it in shared
  // memory.
  Code computed(const Tensor& node, const Code& index);
  // The element's raw bits, for a view of a parameter that is in memory.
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
