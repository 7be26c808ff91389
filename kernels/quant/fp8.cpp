// Which FP8 a device prefers, and the conversion of weights to it.
#include "kernels/quant/fp8.h"

#include <fmt/format.h>

#include "tilewright/kernels.h"
#include "tilewright/operand_checker.h"
#include "tilewright/tilewright.h"

namespace tilewright {
namespace {

constexpr OperandChecker checker("convert_to_fnuz");
constexpr int tile_rows = 16;
constexpr int tile_columns = 256;

/// Halving is exact in e4m3fnuz, and the cast gives minus zero and NaN their new codes.
void convert_elements(const View& from, const View& to) {
  for (const auto& [row, column] : tiles_of(from, {tile_rows, tile_columns})) {
    const Tile values = from.load({row, column}, {tile_rows, tile_columns}).to(f32);
    to.store({row, column}, (values * (to.dtype() == f32 ? 2 : 0.5)).to(to.dtype()));
  }
}

Call bind_conversion(const std::string& name, const TensorView& input, DType input_type,
                     const TensorView& output, DType output_type) {
  static const auto convert = kernel("convert_to_fnuz", convert_elements);
  const TensorView from = checker.merge_rows(name, input), to = checker.merge_rows("out_" + name, output);
  checker.require_array(name, from, input_type, "", from.shape());
  checker.require_array("out_" + name, to, output_type, "that of " + name, from.shape());
  checker.require_distinct_elements("out_" + name, to);
  const bool in_place = from.data() == to.data() && from.strides() == to.strides();
  return convert.bind({.arguments_may_overlap = in_place}, from, to);
}

}  // namespace

std::string kernels::refuse_mixed_formats(DType a, DType b) {
  if (is_fnuz(a) == is_fnuz(b)) return {};
  return fmt::format(
      "a is {} and b is {}, in which the same bits mean different numbers. Convert e4m3fn weights and their "
      "scales with convert_to_fnuz, or quantise a to the format of b.",
      name_of(a), name_of(b));
}

DType fp8_format(const DeviceProperties& device) { return device.target == "gfx942" ? e4m3fnuz : e4m3fn; }

void convert_to_fnuz(const Stream& stream, const TensorView& weights, const TensorView& scales,
                     const TensorView& out_weights, const TensorView& out_scales) {
  // Whatever can be refused is refused before the first launch, so that the two always change together.
  const Call halve = bind_conversion("weights", weights, e4m3fn, out_weights, e4m3fnuz);
  const Call redouble = bind_conversion("scales", scales, f32, out_scales, f32);
  if (scales.device() != weights.device())
    checker.fail("the weights are on " + weights.device().id() + " and the scales on " +
                 scales.device().id());
  redouble.prepare(stream.device());
  halve.launch(stream);
  redouble.launch(stream);
}

}  // namespace tilewright
