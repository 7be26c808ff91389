// One scale for a whole tensor: a checkpoint's, or one that is found first.
#include <algorithm>
#include <cmath>

#include "kernels/common/view_arguments.h"
#include "kernels/quant/fp8.h"
#include "kernels/quant/group_quant/kernel.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace kernels {
namespace {

constexpr int parts = tensor_quant_scratch_bytes / sizeof(float);

void find_magnitudes(const Knobs& c, const View& x, const View& magnitudes) {
  const int rows = c["BLOCK_SIZE_M"], columns = c["BLOCK_SIZE_K"];
  const Index across = (x.extent(1) + (columns - 1)) / columns, down = (x.extent(0) + (rows - 1)) / rows;
  Tile largest = zeros({rows, columns}, f32);
  for (const Index& tile : range(program_id(0), down * across, parts))
    largest = maximum(largest,
                      abs(x.load({tile / across * rows, tile % across * columns}, {rows, columns}).to(f32)));
  magnitudes.store({program_id(0)}, max(row_magnitudes(largest), 0));
}

/// `source` is the scale, or else the parts' magnitudes.
void quantise_tensor(const Knobs& c, bool is_static, const View& x, const View& source, const View& q,
                     const View& scale) {
  const Shape tile = {c["BLOCK_SIZE_M"], c["BLOCK_SIZE_K"]};
  const Tile divisor =
      is_static ? source.load({0}, {}) : scale_for(max(source.load({0}, {parts}), 0), q.dtype());
  // Even an empty tensor gets a scale.
  for (const auto& [m, k] :
       tiles_of({maximum(x.extent(0), 1), maximum(x.extent(1), 1)}, {tile[0], tile[1]})) {
    q.store({m, k}, (x.load({m, k}, tile).to(f32) / divisor).to(q.dtype()));
    scale.store({m | k}, divisor);
  }
}

Calls bind(const Operands& in, const Knobs& knobs) {
  static const auto find = kernel("tensor_magnitudes", find_magnitudes);
  static const auto quantise = kernel("tensor_quant", quantise_tensor);
  const std::optional<TensorView>& given = in.find("static_scale");
  const TensorView source =
      given.value_or(TensorView(in["scratch"].device(), in["scratch"].data(), f32, {parts}));
  Calls calls;
  LaunchOptions in_parts = knobs.launch_options();
  in_parts.grid = {parts};
  if (!given) calls.push_back(find.bind(in_parts, knobs, with_known_width(in["x"]), source));
  calls.push_back(quantise.bind(knobs.launch_options(), knobs, given.has_value(), with_known_width(in["x"]),
                                any_layout(source), with_known_width(in["q"]), any_layout(in["scale"])));
  return calls;
}

Reference reference(const Operands& in, std::string_view output, const Sample& sample) {
  const auto greatest = quantised_limit(in.dtype("q"));
  float largest = 1e-10F;
  for (std::int64_t m = 0; m < in.batch() && !in.is_on("is_static"); ++m) {
    for (const double value : in.row("x", m))
      largest = std::max(largest, std::abs(static_cast<float>(value)));
  }
  const float scale =
      in.is_on("is_static") ? static_cast<float>(in.at("static_scale", 0, 0)) : largest / greatest;
  Reference exact;
  for (const std::int64_t m : sample.rows) {
    for (const std::int64_t k : sample.columns)
      exact.elements.push_back({output == "q" ? static_cast<float>(in.at("x", m, k)) / scale : scale});
  }
  return exact;
}

}  // namespace

const Operation& tensor_quant_operation() {
  static const Operation operation({
      .name = "tensor_quant",
      .summary = "activations [M, K] to FP8, with one scale for them all",
      .operands = {input("x", {"M", "K"}, {bf16, f16, f32}).with_values(0.001, 8),
                   input("static_scale", {1}, f32)
                       .or_column()
                       .optional([](const Sizes& sizes) { return sizes.is_on("is_static"); })
                       .with_values(0.04, 0.1, false),
                   output("q", {"M", "K"}, fp8_types), output("scale", {1}, f32),
                   scratch("scratch", [](const Sizes& /*sizes*/) { return tensor_quant_scratch_bytes; })},
      .symbols = {{"K", 1024, "columns of the activations"}},
      .options = {{.name = "is_static",
                   .usual = false,
                   .help = "1 if the scale is given",
                   .use = OptionUse::inferred,
                   .flag = "static"}},
      .knobs = {{"BLOCK_SIZE_M", {4, 1, 8}, 1024}, {"BLOCK_SIZE_K", {1024, 512}}, {"num_warps", {4, 8}}},
      .bind = bind,
      .infer = [](Operands& in) { in.set("is_static", in.find("static_scale") ? 1 : 0); },
      .reference = reference,
      .flops = "2 * M * K",
  });
  return operation;
}

}  // namespace kernels

void tensor_quant(const Stream& stream, const TensorView& x, const TensorView& q, const TensorView& scale,
                  const TensorView& scratch, const TensorQuantOptions& options) {
  kernels::tensor_quant_operation()(stream, {x, options.static_scale, q, scale, scratch}, {}, options.config);
}

}  // namespace tilewright
