#include "kernels/quant/weights/operands.h"

#include <fmt/format.h>

#include <bit>

#include "kernels/common/dot_product.h"
#include "kernels/common/integers.h"

namespace tilewright::kernels {
namespace {

const FormatTraits& format_of(const Sizes& sizes) { return weight_formats.at(sizes.size("format")); }
DType scale_type(const Sizes& sizes) { return format_of(sizes).group > 0 ? u8 : sizes.dtype("x"); }

OperandDescription::Rule<Shape> by_groups(Shape (*of_weights)(const Sizes&)) {
  return [=](const Sizes& sizes) {
    Shape shape = of_weights(sizes);
    shape[-1] = std::exchange(shape[-2], ceil_div(shape[-1], std::max(sizes.size("group_size"), 1)));
    return shape;
  };
}

/// No FP8 code among them is NaN.
RandomValues random_codes(const Sizes& sizes) {
  return format_of(sizes).code == e4m3fn ? RandomValues{2, 126} : RandomValues{0.5, 129};
}

RandomValues random_scales(const Sizes& sizes) {
  const FormatTraits& format = format_of(sizes);
  const double largest = coding_of(sizes).largest_scale(sizes.dtype("x"));
  if (format.group == 0) return {largest / 8, largest, false};
  return format.scale == e8m0 ? RandomValues{125, 128, false} : RandomValues{0x28, 0x40, false};
}

double decoded(DType dtype, int code) { return load_element(dtype, &code); }

}  // namespace

std::vector<OptionDescription> coding_options() {
  OptionDescription format{.name = "format", .usual = 0, .help = "of the weights:"};
  for (const FormatTraits& each : weight_formats) format.help += " " + format.words.emplace_back(each.name);
  OptionDescription zeros = presence_of("zeros", "1 for a zero point in each group");
  zeros.bears_on_config = true;
  return {format,
          {"group_size", 128, "columns that share a scale, or 0 for all; each FP4 format has its own", 0},
          zeros};
}

WeightCoding coding_of(const Sizes& sizes) {
  return {static_cast<WeightFormat>(sizes.size("format")), sizes.size("group_size"),
          sizes.is_on("has_zeros")};
}

OptionDescription presence_of(const std::string& operand, const std::string& help) {
  return {.name = "has_" + operand,
          .usual = false,
          .help = help,
          .use = OptionUse::inferred,
          .flag = operand,
          .bears_on_config = false};
}

OperandDescription::Rule<bool> when(Name option) {
  return [=](const Sizes& sizes) { return sizes.is_on(option); };
}

OperandArgument if_any(const std::optional<Tensor>& tensor) {
  return tensor ? OperandArgument(*tensor) : OperandArgument();
}

OperandDescription PackedOperands::codes_input(std::vector<Extent> extents) const {
  return input(std::string(codes.text()), std::move(extents), i8)
      .with_values(random_codes)
      .with_shape([of_weights = shape](const Sizes& sizes) {
        Shape bytes = of_weights(sizes);
        bytes[-1] = format_of(sizes).row_bytes(bytes[-1]);
        return bytes;
      });
}

OperandDescription PackedOperands::group_scales_input(std::vector<Extent> extents) const {
  return input(std::string(group_scales.text()), std::move(extents), {bf16, f16, u8})
      .with_type_flag("")
      .optional(when("group_size"))
      .with_shape(by_groups(shape))
      .with_values(random_scales);
}

OperandDescription PackedOperands::zeros_input(std::vector<Extent> extents) const {
  return input(std::string(zeros.text()), std::move(extents), u8)
      .optional(when("has_zeros"))
      .with_shape(by_groups(shape))
      .with_values(
          [](const Sizes& sizes) { return RandomValues{0.5, 2.0 * format_of(sizes).middle(), false}; });
}

void PackedOperands::when_tuning(Sizes& sizes) const {
  if (format_of(sizes).group > 0) sizes.set("group_size", format_of(sizes).group);
  sizes.set_dtype(group_scales, scale_type(sizes));
}

std::string PackedOperands::refusal(const Operands& in) const {
  const FormatTraits& format = format_of(in);
  const int group = in.size("group_size");
  const bool is_power = group >= least_group && std::has_single_bit<unsigned>(group);
  if (format.group > 0 ? group != format.group : group != 0 && !is_power) {
    return fmt::format("group_size is {}, but for {} must be {}", group, format.name,
                       format.group > 0 ? std::to_string(format.group) : "0, or a power of two from 16");
  }
  if (in.find(group_scales).has_value() != (group > 0))
    return fmt::format("{} must be given unless group_size is 0, and only then", group_scales.text());
  if (in.is_on("has_zeros") && (group == 0 || !format.is_integer()))
    return "only int4 and int8 with groups take zeros";
  if (in.is_on("has_zeros") && !in.find(zeros)) return fmt::format("{} is missing", zeros.text());
  if (group > 0 && in.dtype(group_scales) != scale_type(in)) {
    return fmt::format("{} is {}, but must be {}. Pack the weights for the type of x.", group_scales.text(),
                       name_of(in.dtype(group_scales)), name_of(scale_type(in)));
  }
  return {};
}

std::vector<double> PackedOperands::row(const Operands& in, std::int64_t matrix, std::int64_t n) const {
  const FormatTraits& format = format_of(in);
  const Shape whole = shape(in);
  const DType dtype = in.dtype("x");
  const std::int64_t k = whole[-1], group = in.size("group_size"), run = group > 0 ? group : k;
  const std::vector<double> bytes = in.row(codes, (matrix * whole[-2]) + n);
  std::vector<double> weights(k);
  for (std::int64_t first = 0; first < k; first += run) {
    const std::int64_t place = (matrix * ceil_div(k, run)) + (first / run);
    const double zero = in.find(zeros) ? in.at(zeros, place, n) : format.middle();
    const double stored = group > 0 ? in.at(group_scales, place, n) : 1;
    const double scale = format.group > 0 ? decoded(format.scale, static_cast<int>(stored)) : stored;
    for (std::int64_t i = first; i < std::min(first + run, k); ++i) {
      const std::int64_t bit = format.place_of(i) * format.bits();
      weights[i] = rounded(
          dtype, (decoded(format.code, static_cast<int>(bytes[bit / 8]) >> (bit % 8)) - zero) * scale);
    }
  }
  return weights;
}

}  // namespace tilewright::kernels
