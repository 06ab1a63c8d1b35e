// Machine code for a PanelProduct, where the compiler's would spend a tenth of a shallow product
// between its tiles. It gives the bits of multiply_panel, which is its oracle and its fallback.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "cpu/jit/code.h"
#include "cpu/jit/tile_writer.h"
#include "cpu/simd/kernels.h"

namespace steppe::cpu::jit {

// Panels of one width that lie side by side in the addend and the result.
struct PanelRun {
  std::int64_t panels = 1;
  // From one panel of b to the next, in lanes.
  std::int64_t b_stride = 0;
  // If not null, the panels are packed and may be beyond the cache. Each then prefetches the
  // next while it is multiplied, and the last panel prefetches this address.
  const void* next_b = nullptr;
};

class PanelKernel {
 public:
  static constexpr int kMostRows = 64;

  explicit PanelKernel(const PanelShape& shape);

  bool is_ready() const { return code_.is_ready(); }
  // `p` is for the first panel, and has from 1 to kMostRows rows.
  void multiply(const PanelProduct& p, const PanelRun& run) const;

  // Only panels of floats that fill their last vector can be packed on the way.
  bool can_pack() const { return packing_code_.has_value() && packing_code_->is_ready(); }
  // For one panel of b that is not packed yet. The first tile copies it to `packed` between its
  // multiply-adds, and the other tiles read that copy.
  void pack_and_multiply(PanelProduct p, void* packed) const;

 private:
  struct Tiles {
    std::uint8_t height, tiles, taller_tiles, b_asked_at_once;
  };

  void call(const Code& code, const PanelProduct& p, const PanelRun& run, void* packed) const;

  std::int64_t lane_bytes_, asked_at_once_;
  // By rows, since dividing would take longer than a small product.
  std::array<Tiles, kMostRows + 1> tiles_{};
  Code code_;
  std::optional<Code> packing_code_;
};

// For panels of this many columns. It lasts for ever. Null where no code is generated.
const PanelKernel* panel_kernel(const ProductKernels& kernels, std::int64_t columns);
// The same for lanes of four bytes, on a processor that has their dot product.
const PanelKernel* panel_kernel_for_bytes(std::int64_t columns);

}  // namespace steppe::cpu::jit
