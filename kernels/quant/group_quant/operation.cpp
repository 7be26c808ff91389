#include <fmt/format.h>

#include "kernels/common/integers.h"
#include "kernels/quant/group_quant/kernel.h"
#include "kernels/quant/group_quant/reference.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace kernels {
namespace {

Call bind(const Operands& operands, const Knobs& knobs) {
  return bind_group_quant(knobs["BLOCK_SIZE_M"], knobs.launch_options(), operands.size("group_size"),
                          operands["x"], operands["q"], operands["scales"], operands.is_on("power_of_two"));
}

Reference reference(const Operands& in, std::string_view output, const Sample& sample) {
  return group_quant_reference(in, in.size("group_size"), output, sample,
                               in.is_on("power_of_two") || in.dtype("scales") == e8m0);
}

/// The tallest tile that gives a thread at most 32 elements and leaves every processor several tiles.
Config default_config(const Sizes& sizes, const DeviceProperties& device) {
  const std::int64_t group_size = sizes.size("group_size");
  auto is_good = [&](std::int64_t block_m) {
    const std::int64_t elements = block_m * group_size;
    const std::int64_t tiles = ceil_div(sizes.size("M"), block_m) * (sizes.size("K") / group_size);
    return block_m <= 128 && elements <= 4096 &&
           (elements <= 1024 || tiles >= std::int64_t{4} * device.processors);
  };
  std::int64_t block_m = 1;
  while (is_good(2 * block_m)) block_m *= 2;
  return {{"BLOCK_SIZE_M", block_m}};
}

std::vector<Config> candidates(const Sizes& sizes, const DeviceProperties& device) {
  const std::vector<int> warp_counts =
      device.kind == DeviceKind::cpu ? std::vector{4} : std::vector{4, 8, 2, 1};
  std::vector<Config> all;
  for (std::int64_t block_m = 1; block_m <= 128 && block_m < 2 * sizes.batch(); block_m *= 2) {
    for (const int warps : warp_counts) {
      const std::int64_t per_thread = ceil_div(block_m * sizes.size("group_size"), std::int64_t{32} * warps);
      if (per_thread <= 64 && (per_thread >= 4 || warps == 4))
        all.push_back({{"BLOCK_SIZE_M", block_m}, {"num_warps", warps}});
    }
  }
  return all;
}

std::vector<Config> neighbours(const Sizes& /*sizes*/, const Knobs& /*leader*/,
                               const DeviceProperties& device) {
  if (device.kind == DeviceKind::cpu) return {};
  return {Config{{"num_stages", 2}}, Config{{"num_stages", 4}}};
}

}  // namespace

OptionDescription e8m0_flag() {
  return {
      .name = "e8m0", .usual = false, .help = "1 for scales of e8m0, not f32", .use = OptionUse::inferred};
}

std::string refuse_partial_group(int k, int group_size) {
  if (k % group_size == 0) return {};
  return fmt::format("group_size {} does not divide K = {}. Pad x, or choose another size.", group_size, k);
}

const Operation& group_quant_operation() {
  static const Operation operation({
      .name = "group_quant",
      .summary = "activations [M, K] to FP8 or INT8, with a scale for each group of columns",
      .operands = {input("x", {"M", "K"}, {bf16, f16, f32}).with_values(0.001, 8),
                   output("q", {"M", "K"}, {e4m3fn, e5m2, e4m3fnuz, e5m2fnuz, i8}),
                   output("scales", {"M", "K / group_size"}, {f32, e8m0})
                       .with_type_flag("")
                       .with_layout_flag("scale-layout")},
      .symbols = {{"K", 1024, "columns of the activations"}},
      .options = {{"group_size", 128, "columns that share a scale"},
                  {.name = "power_of_two",
                   .usual = false,
                   .help = "1 to round the scales up to powers of two",
                   .bears_on_config = false},
                  e8m0_flag()},
      .knobs = {{"BLOCK_SIZE_M", {1}, 1024}, {"num_warps", {4}}, {"num_stages", {1}}},
      .bind = bind,
      .infer = [](Operands& in) { in.set("e8m0", in.dtype("scales") == e8m0 ? 1 : 0); },
      .refusal = [](const Operands& in) { return refuse_partial_group(in.size("K"), in.size("group_size")); },
      .when_tuning = [](Sizes& sizes) { sizes.set_dtype("scales", sizes.is_on("e8m0") ? e8m0 : f32); },
      .reference = reference,
      .flops = "2 * M * K",
      .default_config = default_config,
      .candidates = candidates,
      .neighbours = neighbours,
      .file_names = {{"group_quant,K={K},group_size={group-size},device_name={device},dtype={dtype}_to_{out-"
                      "dtype}.json"}},
  });
  return operation;
}

}  // namespace kernels

void group_quant(const Stream& stream, const TensorView& x, const TensorView& q, const TensorView& scales,
                 const GroupQuantOptions& options) {
  kernels::group_quant_operation()(
      stream, {x, q, scales}, {{"group_size", options.group_size}, {"power_of_two", options.power_of_two}},
      options.config);
}

}  // namespace tilewright
