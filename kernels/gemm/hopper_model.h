// How long a matmul's config takes on Hopper.
#pragma once

#include "kernels/gemm/shape.h"

namespace tilewright::kernels::hopper {

/// How many programs run at once, if `resident` blocks fit a multiprocessor.
std::int64_t programs_at_once(const DeviceProperties& device, const MatmulTiling& tiling, int resident);
std::int64_t program_count(const MatmulShape& shape, std::int64_t m, const MatmulTiling& tiling);
/// The K steps of one block in one tile.
std::int64_t step_count(const MatmulShape& shape, const MatmulTiling& tiling);
/// Whether a block leaves registers for another beside it.
bool can_share_processor(const MatmulShape& shape, const MatmulKnobs& knobs);
/// Whether each tile of it can have so many multiprocessors.
bool has_short_last_wave(const DeviceProperties& device, std::int64_t tiles, int parts);
/// Whether two blocks that fetch their weights once, for both, save enough power to run faster.
bool gains_by_multicast(const MatmulShape& shape, std::int64_t m);

double estimated_nanoseconds(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                             const MatmulKnobs& knobs);

}  // namespace tilewright::kernels::hopper
