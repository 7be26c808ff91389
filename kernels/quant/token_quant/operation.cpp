#include <algorithm>
#include <cmath>

#include "kernels/common/integers.h"
#include "kernels/quant/group_quant/reference.h"
#include "kernels/quant/token_quant/kernel.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace kernels {
namespace {

constexpr int most_warps = 16;
constexpr int most_elements_a_thread = 64;

std::int64_t elements_a_thread(const DeviceProperties& device, std::int64_t tile, std::int64_t warps) {
  return ceil_div(tile, (device.kind == DeviceKind::hip ? 64 : 32) * warps);
}

/// A small batch waits for its slowest thread, so each gets little. A large one needs many bytes in flight.
Config default_config(const Sizes& sizes, const DeviceProperties& device) {
  // A row that fits the registers is read once. A longer one goes in parts, of which two are held at a time.
  constexpr int longest_held = most_warps * 32 * most_elements_a_thread;
  const std::int64_t k = sizes.size("K");
  const std::int64_t block_k = k <= longest_held ? std::max<std::int64_t>(k, 1) : longest_held / 4;
  const bool on_cpu = device.kind == DeviceKind::cpu;
  const int share = on_cpu || sizes.size("M") > std::int64_t{2} * device.processors ? 32 : 8;
  int block_m = 1;
  int warps = 4;
  while (block_m < 32 && 2 * elements_a_thread(device, block_m * block_k, warps) <= share) block_m *= 2;
  while (!on_cpu && warps < most_warps && elements_a_thread(device, block_m * block_k, warps) > share)
    warps *= 2;
  return {{"BLOCK_SIZE_M", block_m}, {"BLOCK_SIZE_K", block_k}, {"num_warps", warps}};
}

std::vector<Config> candidates(const Sizes& sizes, const DeviceProperties& device) {
  std::vector<Config> all = {default_config(sizes, device)};
  const std::int64_t block_k = all.front().find("BLOCK_SIZE_K").value_or(1);
  for (int block_m = 1; block_m <= 32 && block_m < 2 * sizes.batch(); block_m *= 2) {
    for (const int warps : {4, 8, 16, 2}) {
      const Config config = {{"BLOCK_SIZE_M", block_m}, {"BLOCK_SIZE_K", block_k}, {"num_warps", warps}};
      const std::int64_t share = elements_a_thread(device, block_m * block_k, warps);
      const bool suits = share >= 4 && share <= most_elements_a_thread;
      if (suits && config != all.front() && (warps == 4 || device.kind != DeviceKind::cpu))
        all.push_back(config);
    }
  }
  return all;
}

/// INT8 is exact, since each step is one correctly rounded operation. All else is a group as long as the row.
Reference reference(const Operands& in, std::string_view output, const Sample& sample) {
  if (output != "q" || in.dtype("q") != i8) return group_quant_reference(in, in.size("K"), output, sample);
  Reference exact;
  for (const std::int64_t m : sample.rows) {
    const std::vector<double> row = in.row("x", m);
    float largest = 1e-10F;
    for (const double value : row) largest = std::max(largest, std::abs(static_cast<float>(value)));
    for (const std::int64_t k : sample.columns)
      exact.elements.push_back({std::round(static_cast<float>(row[k]) * (127 / largest))});
  }
  return exact;
}

}  // namespace

const Operation& token_quant_operation() {
  static const Operation operation({
      .name = "token_quant",
      .summary = "activations [M, K] to INT8 or FP8, with a scale for each row",
      .operands = {input("x", {"M", "K"}, {bf16, f16, f32}).with_values(0.001, 8),
                   output("q", {"M", "K"}, {i8, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz}),
                   output("scales", {"M", 1}, f32)},
      .symbols = {{"K", 1024, "columns of the activations"}},
      .knobs = {{"BLOCK_SIZE_M", {1}, 1024}, {"BLOCK_SIZE_K", {1}}, {"num_warps", {4}}, {"num_stages", {1}}},
      .bind = bind_token_quant,
      .reference = reference,
      .flops = "2 * M * K",
      .default_config = default_config,
      .candidates = candidates,
  });
  return operation;
}

}  // namespace kernels

void token_quant(const Stream& stream, const TensorView& x, const TensorView& q, const TensorView& scales,
                 const TokenQuantOptions& options) {
  kernels::token_quant_operation()(stream, {x, q, scales}, {}, options.config);
}

}  // namespace tilewright
