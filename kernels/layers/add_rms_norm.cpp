// The residual's addition and an RMSNorm, with a program for each row.
#include <cmath>

#include "kernels/common/launch_options.h"
#include "kernels/common/view_arguments.h"
#include "kernels/layers/row_output.h"

namespace tilewright {
namespace kernels {
namespace {

void normalise(bool has_residual, int group_size, const View& x, const View& residual, const View& weight,
               const Scalar<float>& eps, const Scalar<float>& offset, const View& out, const View& scales,
               const View& sums) {
  const int width = known_extent(x, 1);
  for (const auto& [m] : tiles_of({x.extent(0)}, {1})) {
    const Tile factors = weight.load({0}, {width});
    Tile row = x.load({m, 0}, {width}).to(f32);
    if (has_residual) row += residual.load({m, 0}, {width}).to(f32);
    sums.store({m, 0}, row.to(sums.dtype()));
    row *= rsqrt(sum(row * row, 0) * (1.0 / width) + eps);
    store_row(row * (factors.to(f32) + offset), group_size, m, zeros({}, i32), out, scales);
  }
}

Reference reference(const Operands& in, std::string_view output, const Sample& sample) {
  const auto added = [&](std::int64_t m) {
    std::vector<double> row = in.row("x", m);
    if (in.find("residual")) std::ranges::transform(row, in.row("residual", m), row.begin(), std::plus());
    return row;
  };
  if (output == "sum") return row_reference(in, "out", sample, added);
  return row_reference(in, output, sample, [&](std::int64_t m) {
    std::vector<double> row = added(m);
    double squares = 0;
    for (const double value : row) squares += value * value;
    const double factor = 1 / std::sqrt((squares / in.size("N")) + in.number("eps"));
    std::ranges::transform(row, in.row("weight", 0), row.begin(), [&](double value, double weight) {
      return value * factor * (weight + in.number("weight_offset"));
    });
    return row;
  });
}

OperationDescription described(bool quantises) {
  return with_row_output(
      {.name = "add_rms_norm",
       .summary = "the RMSNorm of activations [M, N] plus a residual",
       .operands = {input("x", {"M", "N"}, {bf16, f16}), input("weight", {"N"}, like("x")),
                    input("residual", {"M", "N"}, like("x")).optional(),
                    output("sum", {"M", "N"}, like("x"))},
       .symbols = {{"N", 1024, "columns of the activations", 1, 1 << 15}},
       .options = {{.name = "eps", .usual = 1e-6, .use = OptionUse::argument_only},
                   {.name = "weight_offset", .usual = 0.0, .use = OptionUse::argument_only},
                   host_option("constant_tables")},
       .knobs = {{"num_warps", {8, 4, 16}}},
       .bind =
           [=](const Operands& in, const Knobs& knobs) {
             static const auto norm = kernel("add_rms_norm", normalise);
             const std::optional<TensorView>& residual = in.find("residual");
             const RowOutput result(in, quantises, "x");
             return norm.bind(chained(knobs), residual.has_value(), result.group_size,
                              with_known_width(in["x"]), with_known_width(residual.value_or(in["x"])),
                              as_table(in, ViewArgument(in["weight"]).with_constant_extents({0})),
                              in.number("eps"), in.number("weight_offset"), result.out, result.scales,
                              with_known_width(in["sum"]));
           },
       .reference = reference},
      quantises);
}

}  // namespace

const Operation& add_rms_norm_operation(bool quantises) {
  static const Operation plain(described(false)), quantising(described(true));
  return quantises ? quantising : plain;
}

}  // namespace kernels

void add_rms_norm(const Stream& stream, const TensorView& x, const TensorView& weight, const TensorView& out,
                  const TensorView& sum, const RmsNormOptions& options) {
  kernels::add_rms_norm_operation(false)(stream, {x, weight, options.residual, out, sum},
                                         {{"eps", options.eps},
                                          {"weight_offset", options.weight_offset},
                                          {"constant_tables", options.constant_tables}},
                                         options.config);
}

void add_rms_norm_quant(const Stream& stream, const TensorView& x, const TensorView& weight,
                        const QuantisedRows& out, const TensorView& sum, const RmsNormOptions& options) {
  kernels::add_rms_norm_operation(true)(stream, {x, weight, options.residual, out.q, out.scales, sum},
                                        {{"eps", options.eps},
                                         {"weight_offset", options.weight_offset},
                                         {"constant_tables", options.constant_tables},
                                         {"group_size", kernels::group_size_of(out)}},
                                        options.config);
}

}  // namespace tilewright
