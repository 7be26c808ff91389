#include "kernels/quant/group_quant/kernel.h"

#include "kernels/common/view_arguments.h"
#include "tilewright/tilewright.h"

namespace tilewright::kernels {
namespace {

/// Keeps the scale of an all-zero group from being zero.
constexpr float smallest_magnitude = 1e-10F;

/// As DeepSeek's UE8M0 does. Rounding the scales up keeps every quotient in range.
Quantised quantise_by_powers_of_two(const Tile& x, DType dtype) {
  constexpr int fraction = 0x7FFFFF;
  const Tile scales =
      ((scale_for(row_magnitudes(x), dtype).bitcast(i32) + fraction) & ~fraction).bitcast(f32);
  const Tile quotients = x.to(f32) * (1 / scales);
  return {dtype == i8 ? nearest_int8(select(is_nan(quotients), 0, quotients)) : quotients.to(dtype), scales};
}

void quantise_groups(int block_m, int group_size, bool power_of_two, const View& x, const View& q,
                     const View& scales) {
  for (const auto& [m, k] : tiles_of(x, {block_m, group_size})) {
    const Tile values = x.load({m, k}, {block_m, group_size});
    const Quantised group =
        power_of_two ? quantise_by_powers_of_two(values, q.dtype()) : quantise_rows(values, q.dtype());
    q.store({m, k}, group.values);
    scales.store({m, k / group_size}, group.scales.to(scales.dtype()));
  }
}

}  // namespace

Tile row_magnitudes(const Tile& x) { return maximum(max(abs(x.to(f32)), 1, keep_axis), smallest_magnitude); }

float quantised_limit(DType dtype) {
  if (dtype == i8) return 127;
  if (dtype == e4m3fnuz) return 224;  // As SGLang has it: half of e4m3fn's, though the format reaches 240.
  return dtype == e4m3fn ? 448 : 57344;
}

Tile scale_for(const Tile& magnitudes, DType dtype) { return magnitudes / quantised_limit(dtype); }

// The addition leaves the nearest integer in the low bits.
Tile nearest_int8(const Tile& x) { return (x + 0x1.8p23F).bitcast(i32).to(i8); }

Quantised quantise_rows(const Tile& x, DType dtype) {
  const Tile values = x.to(f32);
  return quantise_rows(values, row_magnitudes(values), dtype);
}

Quantised quantise_rows(const Tile& x, const Tile& magnitudes, DType dtype) {
  const Tile values = x.to(f32);
  const Tile scales = scale_for(magnitudes, dtype);
  // One step of refinement rounds as a division does, at a fraction of its cost.
  const Tile inverses = 1 / scales;
  const Tile rough = values * inverses;
  const Tile quotients = fma(fma(rough, -scales, values), inverses, rough);
  // A quotient fits i8, and the conversion to FP8 saturates, so no clamp is needed.
  return {dtype == i8 ? nearest_int8(select(is_nan(quotients), 0, quotients)) : quotients.to(dtype), scales};
}

Call bind_group_quant(int block_m, const LaunchOptions& options, int group_size, const TensorView& x,
                      const TensorView& q, const TensorView& scales, bool power_of_two) {
  static const auto quantise = kernel("group_quant", quantise_groups);
  return quantise.bind(options, block_m, group_size, power_of_two || scales.dtype() == e8m0,
                       with_known_width(x), with_known_width(q), with_known_width(scales).with_any_layout());
}

}  // namespace tilewright::kernels
