#include "kernels/layers/rope_concat/shape.h"

#include <fmt/format.h>

#include "runtime/config/file.h"

namespace tilewright::kernels {
namespace {

std::int64_t bytes_a_thread(const RopeShape& shape, const DeviceProperties& device, const RopeKnobs& knobs) {
  const int lanes = device.kind == DeviceKind::hip ? 64 : 32;
  return knobs.rows * (shape.nope_width + shape.pe_width) * size_in_bytes(shape.dtype) /
         (std::int64_t{lanes} * knobs.num_warps);
}

}  // namespace

std::string RopeShape::file_name(const DeviceProperties& device) const {
  return fmt::format("rope_concat,H={},HKV={},D={},R={},k_pe={},pairs={},device_name={},dtype={}.json",
                     q_heads, k_heads, nope_width, pe_width, shares_k_pe ? "shared" : "own",
                     interleaved ? "interleaved" : "neox", device_name_in_files(device.name), name_of(dtype));
}

/// A program starts as one warp with four heads. While that leaves every processor several programs, it gains
/// warps, and then more loads for each thread.
RopeKnobs RopeShape::model_choice(const DeviceProperties& device, std::int64_t m) const {
  Knobs knobs{.rows = device.kind == DeviceKind::hip ? 8 : 4, .num_warps = 1};
  while (knobs.rows > 1 && bytes_a_thread(*this, device, knobs) > 160) knobs.rows /= 2;
  while (knobs.rows < 64 && m * (q_heads + k_heads) >= std::int64_t{8} * knobs.rows * device.processors) {
    if (knobs.num_warps == 4 && bytes_a_thread(*this, device, knobs) > 48) break;
    knobs.rows *= 2;
    if (knobs.num_warps < 4) knobs.num_warps *= 2;
  }
  return knobs;
}

std::vector<RopeKnobs> RopeShape::candidates(const DeviceProperties& device, std::int64_t m) const {
  std::vector<Knobs> all;
  for (int rows = 1; rows <= 128 && rows < 2 * m * (q_heads + k_heads); rows *= 2) {
    for (const int warps : {4, 2, 8, 1}) {
      const Knobs knobs{.rows = rows, .num_warps = warps};
      const std::int64_t bytes = bytes_a_thread(*this, device, knobs);
      if (bytes >= 16 && bytes <= 160 && (device.kind != DeviceKind::cpu || warps == 4)) all.push_back(knobs);
    }
  }
  return all;
}

}  // namespace tilewright::kernels
