// Lesson 4: loops on the device, and `dot`. out[M, N] = a[M, K] times b[K, N], written twice.
#pragma once

#include "tilewright/tilewright.h"

namespace lessons {
namespace tw = tilewright;

/// Any type with `==` can be a constant parameter.
struct MatmulKnobs {
  int block_m = 128;
  int block_n = 128;
  int block_k = 32;
  int group_m = 8;
  int num_warps = 4;
  int num_stages = 3;

  bool operator==(const MatmulKnobs&) const = default;

  /// Every stage holds a tile of each operand in shared memory. Hopper has room for larger tiles.
  static MatmulKnobs for_device(const tw::DeviceProperties& device) {
    if (device.target != "sm_90a") return {};
    return {.block_n = 256, .block_k = 64, .num_warps = 8};
  }
};

inline void matmul_kernel(const MatmulKnobs& c, const tw::View& a, const tw::View& b, const tw::View& out) {
  // `grouped` deals out neighbouring tiles together, so that they find each other's operands in the cache.
  for (const auto& [m, n] : tw::tiles_of(out, {c.block_m, c.block_n}, tw::grouped(c.group_m))) {
    tw::Tile acc = tw::zeros({c.block_m, c.block_n}, tw::f32);
    // `range` is a loop on the device. Assigning to `acc` carries it from one step to the next.
    for (const tw::Index& k : tw::range(0, a.extent(1), c.block_k)) {
      // Loads are fetched `num_stages` steps ahead. Past K they give zero.
      acc += tw::dot(a.load({m, k}, {c.block_m, c.block_k}), b.load({k, n}, {c.block_k, c.block_n}));
    }
    out.store({m, n}, acc.to(out.dtype()));
  }
}

// The same in Triton's manner. It is as right, but TMA takes only its whole tiles.
inline void matmul_with_pointers_kernel(const MatmulKnobs& c, const tw::View& a, const tw::View& b,
                                        const tw::View& out) {
  // Triton's x[:, None] is x.unsqueeze(1). Its x[None, :] is just x, by the rules of broadcasting.
  const tw::Tile rows = (tw::program_id(0) * c.block_m + tw::arange(c.block_m)).unsqueeze(1);
  const tw::Tile columns = tw::program_id(1) * c.block_n + tw::arange(c.block_n);
  const tw::Tile depths = tw::arange(c.block_k);
  tw::Pointers a_pointers = a.pointer() + rows * a.stride(0) + depths * a.stride(1);
  tw::Pointers b_pointers = b.pointer() + depths.unsqueeze(1) * b.stride(0) + columns * b.stride(1);

  tw::Tile acc = tw::zeros({c.block_m, c.block_n}, tw::f32);
  for (const tw::Index& k : tw::range(0, a.extent(1), c.block_k)) {
    const tw::Tile within_k = k + depths < a.extent(1);
    acc += tw::dot(a_pointers.load(rows < out.extent(0) && within_k),
                   b_pointers.load(within_k.unsqueeze(1) && columns < out.extent(1)));
    a_pointers += c.block_k * a.stride(1);
    b_pointers += c.block_k * b.stride(0);
  }
  const tw::Pointers out_pointers = out.pointer() + rows * out.stride(0) + columns * out.stride(1);
  out_pointers.store(acc.to(out.dtype()), rows < out.extent(0) && columns < out.extent(1));
}

/// a and b are both f16 or both bf16, with any strides. For a weight stored as [N, K], pass `weight.t()`.
inline tw::Call matmul(const tw::TensorView& a, const tw::TensorView& b, const tw::TensorView& out,
                       const MatmulKnobs& knobs) {
  static const auto kernel = tw::kernel("matmul", matmul_kernel);
  return kernel.bind({.num_warps = knobs.num_warps, .num_stages = knobs.num_stages}, knobs, a, b, out);
}

inline tw::Call matmul_with_pointers(const tw::TensorView& a, const tw::TensorView& b,
                                     const tw::TensorView& out, const MatmulKnobs& knobs) {
  static const auto kernel = tw::kernel("matmul_with_pointers", matmul_with_pointers_kernel);
  const tw::Shape grid = {(out.shape()[0] + knobs.block_m - 1) / knobs.block_m,
                          (out.shape()[1] + knobs.block_n - 1) / knobs.block_n};
  return kernel.bind({.num_warps = knobs.num_warps, .num_stages = knobs.num_stages, .grid = grid}, knobs, a,
                     b, out);
}

}  // namespace lessons
