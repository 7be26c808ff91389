#include <fmt/format.h>

#include <numeric>

#include "kernels/common/dot_product.h"
#include "kernels/gemm/dequant_matmul/kernel.h"

namespace tilewright {
namespace kernels {
namespace {

constexpr PackedOperands weights{"codes", "group_scales", "zeros",
                                 [](const Sizes& sizes) { return Shape{sizes.size("N"), sizes.size("K")}; }};

void infer(Operands& in) {
  in.set("has_zeros", in.find("zeros") ? 1 : 0);
  in.set("has_order", in.find("order") ? 1 : 0);
  in.set("has_bias", in.find("bias") ? 1 : 0);
}

std::string refusal(const Operands& in) {
  if (const int packed_for = in.size("columns"); packed_for != 0 && packed_for != in.size("K"))
    return fmt::format("x has {} columns, and the weights have {}", in.size("K"), packed_for);
  return weights.refusal(in);
}

std::vector<double> random_order(const Sizes& sizes) {
  std::vector<double> order(sizes.size("K"));
  std::iota(order.begin(), order.end(), 0);
  Random random(1);
  for (std::size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[random.next() % (i + 1)]);
  return order;
}

std::vector<double> reordered_row(const Operands& in, std::int64_t m) {
  if (!in.find("order")) return in.row("x", m);
  std::vector<double> row = in.row("order", 0);
  for (double& element : row) element = in.at("x", m, static_cast<std::int64_t>(element));
  return row;
}

Reference reference(const Operands& in, std::string_view /*output*/, const Sample& sample) {
  return products(
      sample, f32_sum_error(in.size("K")), [&](std::int64_t m) { return reordered_row(in, m); },
      [&](std::int64_t n) { return weights.row(in, 0, n); },
      [&](const Reference::Element& sum, std::int64_t /*m*/, std::int64_t n) {
        return scaled_and_biased(sum, in.at("channel_scales", 0, n),
                                 in.is_on("has_bias") ? in.at("bias", 0, n) : 0);
      });
}

OperationDescription described() {
  std::vector<OptionDescription> options = coding_options();
  options.insert(options.end(), {{.name = "columns",
                                  .usual = 0,
                                  .help = "K, to check x against",
                                  .least = 0,
                                  .use = OptionUse::argument_only},
                                 presence_of("order", "1 for reordered groups"),
                                 presence_of("bias", "1 to add a bias"),
                                 host_option("dependent_launch"),
                                 host_option("constant_weights")});
  const auto scratch_bytes = [](const Sizes& sizes) {
    return sizes.is_on("has_order") ? reordered_bytes(sizes.batch(), sizes.size("K")) : 0;
  };
  return {
      .name = "dequant_matmul",
      .summary = "16-bit activations [M, K] times weights [N, K] of 4 or 8 bits, as pack_weights leaves them",
      .operands = {input("x", {"M", "K"}, {bf16, f16}), weights.codes_input({"N", "bytes"}),
                   input("channel_scales", {"N"}, f32).with_values(0.001, 0.01, false),
                   weights.group_scales_input({"groups", "N"}), weights.zeros_input({"groups", "N"}),
                   input("order", {"K"}, i32).optional(when("has_order")).with_content(random_order),
                   input("bias", {"N"}, like("x")).optional(when("has_bias")).with_values(0.1, 4),
                   output("out", {"M", "N"}, like("x")),
                   scratch("scratch", scratch_bytes).optional(when("has_order"))},
      .options = options,
      .bind = bind_dequant_matmul,
      .infer = infer,
      .refusal = refusal,
      .when_tuning = [](Sizes& sizes) { weights.when_tuning(sizes); },
      .reference = reference,
  };
}

}  // namespace

const Operation& dequant_matmul_operation() {
  static const Operation operation(with_dequant_space(described()));
  return operation;
}

}  // namespace kernels

void dequant_matmul(const Stream& stream, const TensorView& x, const PackedWeights& weights,
                    const TensorView& out, const DequantMatmulOptions& options) {
  using kernels::if_any;
  kernels::dequant_matmul_operation()(
      stream,
      {x, weights.codes, weights.channel_scales, if_any(weights.group_scales), if_any(weights.zeros),
       if_any(weights.order), if_any(weights.bias), out, options.scratch},
      {{"format", weights.format},
       {"group_size", weights.group_size},
       {"columns", weights.columns},
       {"dependent_launch", options.dependent_launch},
       {"constant_weights", options.constant_weights}},
      options.config);
}

std::int64_t dequant_matmul_scratch_bytes(const PackedWeights& weights, std::int64_t rows) {
  return weights.order ? kernels::reordered_bytes(rows, weights.columns) : 0;
}

}  // namespace tilewright
