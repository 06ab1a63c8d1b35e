// Records ops, and keeps track of which of their results are sparse in their rows.
#pragma once

#include <map>
#include <optional>

#include "compile/sparse/sparse_rows.h"

namespace steppe::compile {

// Each value is also recorded in full. That is computed only if something is left that needs it.
class SparseValues {
 public:
  // Records a node that has no bodies on other inputs. `owns_base` says that nothing else uses a
  // table that the node adds rows to.
  Tensor record(const Tensor& node, const Tensors& inputs, bool owns_base);
  // Records `base` plus the terms. An empty base stands for zeros.
  Tensor add(const Tensor& base, std::vector<Term> terms, const TensorSpec& table,
             bool owns_base = false);

  // The value as rows that are added to a base, if it has that form.
  std::optional<RowSum> sum_of(const Tensor& value) const;
  // Like sum_of, but only if the base is zeros.
  std::optional<RowSum> rows_of(const Tensor& value) const;

 private:
  struct Forms {
    // Kept alive, since values are looked up by address.
    Tensor value;
    std::optional<RowSum> sum;
    std::optional<RowPatch> patch;
  };

  Forms& forms_of(const Tensor& value);
  bool is_sparse(const Tensor& value) const { return forms_.contains(graph::key(value)); }
  bool has_patch(const Tensor& value) const;
  const RowPatch* patch_of(const Tensor& value);
  std::shared_ptr<const Lookup> lookup_of(const std::vector<Term>& terms, std::int64_t length);

  Tensor scatter(const Tensor& node, bool owns_base);
  Tensor elementwise(const Tensor& node, bool owns_base);
  Tensor linear(const Tensor& node, bool owns_base);
  std::optional<RowPatch> patch_through(const Tensor& node);
  Tensor test_finiteness(const Tensor& node) const;
  Tensor reduce(const Tensor& node);
  void reshape(const Tensor& node);

  // Whether tests of finiteness first try cannot_overflow. False inside the branch that runs where
  // that bound fails.
  bool uses_bounds_ = true;
  graph::NodeMap<Forms> forms_;
  std::map<std::vector<std::uint64_t>, std::shared_ptr<const Lookup>> lookups_;
};

}  // namespace steppe::compile
