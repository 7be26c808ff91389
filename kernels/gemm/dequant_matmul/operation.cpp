#include <fmt/format.h>

#include <bit>
#include <numeric>

#include "kernels/common/dot_product.h"
#include "kernels/common/integers.h"
#include "kernels/gemm/dequant_matmul/kernel.h"
#include "kernels/gemm/dequant_matmul/shape.h"

namespace tilewright {
namespace kernels {
namespace {

const FormatTraits& format_of(const Sizes& sizes) { return weight_formats.at(sizes.size("format")); }
DequantShape shape_of(const Sizes& sizes) { return {sizes.size("N"), sizes.size("K"), coding_of(sizes)}; }

Shape codes_shape(const Sizes& sizes) {
  return {sizes.size("N"), format_of(sizes).row_bytes(sizes.size("K"))};
}
Shape groups_shape(const Sizes& sizes) {
  return {ceil_div(sizes.size("K"), std::max(sizes.size("group_size"), 1)), sizes.size("N")};
}
DType scale_type(const Sizes& sizes) { return format_of(sizes).group > 0 ? u8 : sizes.dtype("x"); }

void infer(Operands& in) {
  in.set("has_zeros", in.find("zeros") ? 1 : 0);
  in.set("has_order", in.find("order") ? 1 : 0);
  in.set("has_bias", in.find("bias") ? 1 : 0);
}

void when_tuning(Sizes& sizes) {
  if (format_of(sizes).group > 0) sizes.set("group_size", format_of(sizes).group);
  sizes.set_dtype("group_scales", scale_type(sizes));
}

std::string refusal(const Operands& in) {
  const FormatTraits& format = format_of(in);
  const int group = in.size("group_size"), packed_for = in.size("columns");
  if (packed_for != 0 && packed_for != in.size("K"))
    return fmt::format("x has {} columns, and the weights have {}", in.size("K"), packed_for);
  if (format.group > 0 ? group != format.group
                       : group != 0 && (group < least_group || !std::has_single_bit<unsigned>(group)))
    return fmt::format("group_size is {}, but for {} must be {}", group, format.name,
                       format.group > 0 ? std::to_string(format.group) : "0, or a power of two from 16");
  if (in.find("group_scales").has_value() != (group > 0))
    return "group_scales must be given unless group_size is 0, and only then";
  if (in.is_on("has_zeros") && (group == 0 || !format.is_integer()))
    return "only int4 and int8 with groups take zeros";
  if (group > 0 && in.dtype("group_scales") != scale_type(in))
    return fmt::format("group_scales is {}, but must be {}. Pack the weights for the type of x.",
                       name_of(in.dtype("group_scales")), name_of(scale_type(in)));
  if (in.is_on("has_order") && !in.find("scratch"))
    return "weights with an order need a scratch, of dequant_matmul_scratch_bytes";
  return {};
}

/// No FP8 code among them is NaN.
RandomValues random_codes(const Sizes& sizes) {
  return format_of(sizes).code == e4m3fn ? RandomValues{2, 126} : RandomValues{0.5, 129};
}

RandomValues random_scales(const Sizes& sizes) {
  const FormatTraits& format = format_of(sizes);
  if (format.group == 0) return {0.25, 2, false};
  return format.scale == e8m0 ? RandomValues{123, 128, false} : RandomValues{0x28, 0x40, false};
}

std::vector<double> random_order(const Sizes& sizes) {
  std::vector<double> order(sizes.size("K"));
  std::iota(order.begin(), order.end(), 0);
  Random random(1);
  for (std::size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[random.next() % (i + 1)]);
  return order;
}

/// As the kernel rounds them, in the order of x's columns.
std::vector<double> dequantised_row(const Operands& in, std::int64_t n) {
  const FormatTraits& format = format_of(in);
  const int group = in.size("group_size"), bits = format.bits();
  const DType dtype = in.dtype("x");
  const auto decoded = [](DType type, int code) { return load_element(type, &code); };
  const auto column = [&](Name name) { return in.find(name) ? in.column(name, n) : std::vector<double>(); };
  const std::vector<double> bytes = in.row("codes", n), zeros = column("zeros");
  const std::vector<double> order = in.find("order") ? in.row("order", 0) : std::vector<double>();
  std::vector<double> scales = column("group_scales"), row(in.size("K"));
  for (double& scale : scales)
    scale = format.group > 0 ? decoded(format.scale, static_cast<int>(scale)) : scale;
  for (std::int64_t k = 0; k < std::ssize(row); ++k) {
    const std::int64_t bit = format.place_of(k) * bits;
    const double weight = decoded(format.code, static_cast<int>(bytes[bit / 8]) >> (bit % 8)) -
                          (zeros.empty() ? format.middle() : zeros[k / group]);
    row[order.empty() ? k : static_cast<std::int64_t>(order[k])] =
        group > 0 ? rounded(dtype, weight * scales[k / group]) : weight;
  }
  return row;
}

Reference reference(const Operands& in, std::string_view /*output*/, const Sample& sample) {
  return products(
      sample, f32_sum_error(in.size("K")), [&](std::int64_t m) { return in.row("x", m); },
      [&](std::int64_t n) { return dequantised_row(in, n); },
      [&](const Reference::Element& sum, std::int64_t /*m*/, std::int64_t n) {
        return scaled_and_biased(sum, in.at("channel_scales", 0, n),
                                 in.is_on("has_bias") ? in.at("bias", 0, n) : 0);
      });
}

OperationDescription described() {
  const auto when = [](Name option) { return [=](const Sizes& sizes) { return sizes.is_on(option); }; };
  const auto presence = [](const std::string& operand, const std::string& help, bool bears_on_config) {
    return OptionDescription{.name = "has_" + operand,
                             .usual = false,
                             .help = help,
                             .use = OptionUse::inferred,
                             .flag = operand,
                             .bears_on_config = bears_on_config};
  };
  std::vector<std::string> formats;
  for (const FormatTraits& format : weight_formats) formats.emplace_back(format.name);
  return {
      .name = "dequant_matmul",
      .summary = "16-bit activations [M, K] times weights [N, K] of 4 or 8 bits, as pack_weights leaves them",
      .operands = {input("x", {"M", "K"}, {bf16, f16}),
                   input("codes", {"N", "row_bytes"}, i8).with_shape(codes_shape).with_values(random_codes),
                   input("channel_scales", {"N"}, f32).with_values(0.001, 0.01, false),
                   input("group_scales", {"groups", "N"}, {bf16, f16, u8})
                       .with_type_flag("")
                       .optional(when("group_size"))
                       .with_shape(groups_shape)
                       .with_values(random_scales),
                   input("zeros", {"groups", "N"}, u8)
                       .optional(when("has_zeros"))
                       .with_shape(groups_shape)
                       .with_values([](const Sizes& sizes) {
                         return RandomValues{0.5, 2.0 * format_of(sizes).middle(), false};
                       }),
                   input("order", {"K"}, i32).optional(when("has_order")).with_content(random_order),
                   input("bias", {"N"}, like("x")).optional(when("has_bias")).with_values(0.1, 4),
                   output("out", {"M", "N"}, like("x")),
                   scratch("scratch",
                           [](const Sizes& sizes) {
                             return sizes.is_on("has_order") ? reordered_bytes(sizes.batch(), sizes.size("K"))
                                                             : 0;
                           })
                       .optional(when("has_order"))},
      .options = {{.name = "format", .usual = 0, .help = "of the weights", .words = formats},
                  {"group_size", 128,
                   "columns that share a scale, or 0 for a whole channel; the FP4 formats have their own", 0},
                  {.name = "columns",
                   .usual = 0,
                   .help = "K, to check x against",
                   .least = 0,
                   .use = OptionUse::argument_only},
                  presence("zeros", "1 for a zero point in each group", true),
                  presence("order", "1 for reordered groups", false),
                  presence("bias", "1 to add a bias", false)},
      .bind = bind_dequant_matmul,
      .infer = infer,
      .refusal = refusal,
      .when_tuning = when_tuning,
      .reference = reference,
  };
}

}  // namespace

const Operation& dequant_matmul_operation() {
  static const Operation operation(planned(shape_of, with_matmul_flags(described())));
  return operation;
}

}  // namespace kernels

void dequant_matmul(const Stream& stream, const TensorView& x, const PackedWeights& weights,
                    const TensorView& out, const DequantMatmulOptions& options) {
  const auto given = [](const std::optional<Tensor>& tensor) {
    return tensor ? OperandArgument(*tensor) : OperandArgument();
  };
  kernels::dequant_matmul_operation()(
      stream,
      {x, weights.codes, weights.channel_scales, given(weights.group_scales), given(weights.zeros),
       given(weights.order), given(weights.bias), out, options.scratch},
      {{"format", weights.format}, {"group_size", weights.group_size}, {"columns", weights.columns}},
      options.config);
}

std::int64_t dequant_matmul_scratch_bytes(const PackedWeights& weights, std::int64_t rows) {
  return weights.order ? kernels::reordered_bytes(rows, weights.columns) : 0;
}

}  // namespace tilewright
