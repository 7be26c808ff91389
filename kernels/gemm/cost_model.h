// What a matmul's tile needs and how long it takes, roughly, on the CPU and on NVIDIA GPUs whose warps
// multiply alone. The compiler has the last word on what fits.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/gemm/shape.h"

namespace tilewright::kernels {

/// The ring depths worth telling apart.
constexpr std::array stage_ladder = {2, 3, 4, 5, 6, 8, 12, 16};

/// Whether four warps multiply together, from shared memory. Otherwise each does so alone, from registers.
bool multiplies_in_warp_groups(const DeviceProperties& device);
int usual_block_k(const MatmulShape& shape, const DeviceProperties& device);

/// A tile with fewer rows is padded to this many.
constexpr int shortest_tile = 16;

/// All the K steps of all the tiles that one block computes. A deeper ring would stay empty.
std::int64_t stages_that_fill(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                              const MatmulTiling& tiling);

int accumulators_per_thread(const MatmulKnobs& knobs);
/// For a thread. More spill from the registers.
int most_accumulators(int num_warps);
/// Whether each tile has one weight scale, or a few whole ones.
bool lines_up_with_scales(const MatmulShape& shape, int block_n);

/// The other knobs that usually suit a tile of this size.
MatmulKnobs knobs_for_tile(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                           int block_m, int block_n);

/// On a GPU. Only the ratio of two estimates means much.
double estimated_nanoseconds(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                             const MatmulKnobs& knobs);

}  // namespace tilewright::kernels
