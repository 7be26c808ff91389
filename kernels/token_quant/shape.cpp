#include "kernels/token_quant/shape.h"

#include <fmt/format.h>

#include <algorithm>

#include "kernels/operands.h"
#include "runtime/config_file.h"

namespace tilewright::kernels {
namespace {

constexpr int most_warps = 16;
constexpr int most_elements_a_thread = 64;

/// A row that fits the registers is read once. A longer one goes in parts, of which two are held at a time.
int usual_block_k(std::int64_t k) {
  constexpr int longest_held = most_warps * 32 * most_elements_a_thread;
  return k <= longest_held ? std::max(static_cast<int>(k), 1) : longest_held / 4;
}

std::int64_t elements_a_thread(const DeviceProperties& device, const TokenQuantKnobs& knobs) {
  const std::int64_t lanes = device.kind == DeviceKind::hip ? 64 : 32;
  return ceil_div(std::int64_t{knobs.block_m} * knobs.block_k, lanes * knobs.num_warps);
}

}  // namespace

std::string TokenQuantShape::file_name(const DeviceProperties& device) const {
  return fmt::format("token_quant,K={},device_name={},dtype={}_to_{}.json", k,
                     device_name_in_files(device.name), name_of(input), name_of(output));
}

/// A small batch waits for its slowest thread, so each gets little. A large one needs many bytes on their
/// way.
TokenQuantKnobs TokenQuantShape::model_choice(const DeviceProperties& device, std::int64_t m) const {
  const bool is_large = device.kind == DeviceKind::cpu || m > std::int64_t{2} * device.processors;
  const int share = is_large ? 32 : 8;
  Knobs knobs{.block_m = 1, .block_k = usual_block_k(k)};
  while (knobs.block_m < 32 && 2 * elements_a_thread(device, knobs) <= share) knobs.block_m *= 2;
  if (device.kind == DeviceKind::cpu) return knobs;
  while (knobs.num_warps < most_warps && elements_a_thread(device, knobs) > share) knobs.num_warps *= 2;
  return knobs;
}

std::vector<TokenQuantKnobs> TokenQuantShape::candidates(const DeviceProperties& device,
                                                         std::int64_t m) const {
  const Knobs usual = model_choice(device, m);
  std::vector<Knobs> candidates = {usual};
  for (int block_m = 1; block_m <= 32 && block_m < 2 * m; block_m *= 2) {
    for (const int warps : {4, 8, 16, 2}) {
      const Knobs knobs{.block_m = block_m, .block_k = usual.block_k, .num_warps = warps};
      const std::int64_t share = elements_a_thread(device, knobs);
      const bool is_usual = block_m == usual.block_m && warps == usual.num_warps;
      if (!is_usual && share >= 4 && share <= most_elements_a_thread &&
          (warps == 4 || device.kind != DeviceKind::cpu))
        candidates.push_back(knobs);
    }
  }
  return candidates;
}

}  // namespace tilewright::kernels
