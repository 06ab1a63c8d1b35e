// The state and helpers that the writers of a sweep's kernel share.
#pragma once

#include "gpu/kernels/source.h"
#include "gpu/sweeps/tiling.h"

namespace steppe::gpu {

class TileCode {
 public:
  using Body = std::function<void(const Code&)>;

  TileCode(Source& source, const Sweep& its_sweep, const Tiling& its_tiling, const Traits& traits,
           const graph::NodeMap<Place>& places)
      : s(source), sweep(its_sweep), tiling(its_tiling), traits_(traits), places_(places) {}

  bool is_cuda() const { return traits_.dialect == Dialect::Cuda; }

  const Place& place_of(const Tensor& parameter) const { return places_.at(graph::key(parameter)); }

  // Declares an array in registers, which only unrolled loops may index.
  Code array(const char* type, const Shape& shape, const Code& start = "");
  // Writes a loop up to `count`. On CUDA it is unrolled `times` times, or fully if that is 0.
  void unrolled(std::int64_t count, const Body& body, int times = 0);
  void for_rows(const Body& body) { unrolled(tiling.thread_rows, body); }
  void for_columns(const Body& body) { unrolled(tiling.thread_columns(), body); }
  void for_scores(const std::function<void(const Code& i, const Code& j)>& body);
  Code scores_array() { return array("float", {tiling.thread_rows, tiling.thread_columns()}); }

  // The offset within a place of a position along the batch, or along one side.
  Code batch_offset(const Place& place, const Code& position);
  Code side_offset(const Place& place, Sides side, const Code& position);
  Code length(Sides side);
  // Clamps a position to the side's last.
  Code clamped(Sides side, const Code& position);

  Source& s;
  const Sweep& sweep;
  const Tiling& tiling;

 private:
  Code offset(const Place& place, int first, const Shape& shape, const Code& position);

  const Traits& traits_;
  const graph::NodeMap<Place>& places_;
  int arrays_ = 0;
};

inline Code at(const Code& array, const Code& i) { return array + "[" + i + "]"; }
inline Code at(const Code& array, const Code& i, const Code& j) { return at(at(array, i), j); }

}  // namespace steppe::gpu
