#include "kernels/sampling/token_logprobs/shape.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "dsl/operation/operand_checker.h"
#include "kernels/sampling/token_logprobs/kernel.h"
#include "runtime/config/file.h"

namespace tilewright::kernels {
namespace {

/// Enough to leave each thread at most 16 keys, as far as a block has the registers.
int warps_to_finish(const LogprobsShape& shape) {
  if (shape.top == 0) return 4;
  const std::int64_t keys =
      std::max<std::int64_t>(shape.top * logit_group, ceil_div(shape.vocabulary, logit_group));
  return keys <= 2048 ? 4 : 8;
}

}  // namespace

int LogprobsShape::rounded_top(std::int64_t k) {
  return k == 0 ? 0
                : static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::clamp<std::int64_t>(k, 8, 64))));
}

std::string LogprobsShape::file_name(const DeviceProperties& device) const {
  return fmt::format("token_logprobs,V={},top_k={},device_name={},dtype={}.json", vocabulary, top,
                     device_name_in_files(device.name), name_of(dtype));
}

/// The longest chunk that leaves every processor several, up to 8 loads of 16 bytes for each of 128 threads.
LogprobsKnobs LogprobsShape::model_choice(const DeviceProperties& device, std::int64_t m) const {
  const std::int64_t longest = std::min<std::int64_t>(16384 / size_in_bytes(dtype), vocabulary);
  int chunk = least_logit_chunk;
  while (chunk < longest && m * ceil_div(vocabulary, chunk) >= std::int64_t{6} * device.processors)
    chunk *= 2;
  return {.chunk = chunk, .num_warps = 4, .finish_warps = warps_to_finish(*this)};
}

std::vector<LogprobsKnobs> LogprobsShape::candidates(const DeviceProperties& device, std::int64_t m) const {
  std::vector<Knobs> all;
  const Knobs likely = model_choice(device, m);
  const int longest = std::min(4 * likely.chunk, greatest_logit_chunk);
  for (int chunk = std::max(likely.chunk / 2, least_logit_chunk); chunk <= longest; chunk *= 2) {
    for (const int warps : {4, 8, 2, 1}) {
      const int each_thread = chunk / (32 * warps);
      if (device.kind == DeviceKind::cpu ? warps == 4 : each_thread >= 8 && each_thread <= 64)
        all.push_back({.chunk = chunk, .num_warps = warps, .finish_warps = likely.finish_warps});
    }
  }
  return all;
}

std::vector<LogprobsKnobs> LogprobsShape::neighbours(const DeviceProperties& device, std::int64_t /*m*/,
                                                     const Knobs& leader) const {
  if (device.kind == DeviceKind::cpu) return {};
  const int likely = warps_to_finish(*this);
  std::vector<Knobs> all;
  for (const int warps : {likely / 2, top == 0 ? 1 : 2 * likely})
    all.push_back({.chunk = leader.chunk, .num_warps = leader.num_warps, .finish_warps = warps});
  return all;
}

}  // namespace tilewright::kernels
