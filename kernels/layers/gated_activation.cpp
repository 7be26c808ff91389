// What comes between a dense MLP's two matmuls.
#include <algorithm>

#include "kernels/common/integers.h"
#include "kernels/common/launch_options.h"
#include "kernels/common/view_arguments.h"
#include "kernels/layers/row_output.h"
#include "kernels/moe/layer.h"
#include "kernels/moe/products.h"
#include "kernels/moe/reference.h"

namespace tilewright {
namespace kernels {
namespace {

void activate(MoeActivation activation, int columns, int group_size, const View& gate, const View& up,
              const View& out, const View& scales) {
  for (const auto& [m, n] : tiles_of(gate, {1, columns})) {
    const Tile row =
        activated(activation, gate.load({m, n}, {columns}).to(f32), up.load({m, n}, {columns}).to(f32));
    store_row(row, group_size, m, n, out, scales);
  }
}

MoeActivation activation_of(const Sizes& sizes) {
  return static_cast<MoeActivation>(sizes.size("activation"));
}

Reference reference(const Operands& in, std::string_view output, const Sample& sample) {
  return row_reference(in, output, sample, [&](std::int64_t m) {
    std::vector<double> row = in.row("gate", m);
    std::ranges::transform(row, in.row("up", m), row.begin(), [&](double gate, double up) {
      return exact_activation(activation_of(in), gate, up);
    });
    return row;
  });
}

OperationDescription described(bool quantises) {
  return with_row_output(
      {.name = "gated_activation",
       .summary = "the activation of a gate [M, N], times the other half of its MLP",
       .operands = {input("gate", {"M", "N"}, {bf16, f16}).with_values(0.001, 8),
                    input("up", {"M", "N"}, like("gate"))},
       .symbols = {{"N", 1024, "columns of the activations"}},
       .options = {activation_option()},
       .knobs = {{"BLOCK_SIZE_N", {1024, 2048, 512}}, {"num_warps", {4, 8, 2}}},
       .bind =
           [=](const Operands& in, const Knobs& knobs) {
             static const auto activating = kernel("gated_activation", activate);
             const RowOutput result(in, quantises, "gate");
             const auto columns =
                 static_cast<int>(round_up(knobs["BLOCK_SIZE_N"], std::max(result.group_size, 1)));
             return activating.bind(chained(knobs, /*early_dependents=*/true), activation_of(in), columns,
                                    result.group_size, with_known_width(in["gate"]),
                                    with_known_width(in["up"]), result.out, result.scales);
           },
       .reference = reference},
      quantises);
}

}  // namespace

const Operation& gated_activation_operation(bool quantises) {
  static const Operation plain(described(false)), quantising(described(true));
  return quantises ? quantising : plain;
}

}  // namespace kernels

void gated_activation(const Stream& stream, const TensorView& gate, const TensorView& up,
                      const TensorView& out, const GatedActivationOptions& options) {
  kernels::gated_activation_operation(false)(stream, {gate, up, out}, {{"activation", options.activation}},
                                             options.config);
}

void gated_activation_quant(const Stream& stream, const TensorView& gate, const TensorView& up,
                            const QuantisedRows& out, const GatedActivationOptions& options) {
  kernels::gated_activation_operation(true)(
      stream, {gate, up, out.q, out.scales},
      {{"activation", options.activation}, {"group_size", kernels::group_size_of(out)}}, options.config);
}

}  // namespace tilewright
