// Which tiles prefill attention can run, and its default.
#pragma once

#include "tilewright/operation.h"

namespace tilewright::kernels {

std::vector<KnobDescription> prefill_knobs();
bool prefill_allows(const Sizes& sizes, const Knobs& knobs, const DeviceProperties& device);
/// Cuts the stages. False if a smaller tile is needed.
bool fit_prefill(const Sizes& sizes, Knobs& knobs, const DeviceProperties& device);
Config prefill_default(const Sizes& sizes, const DeviceProperties& device);

}  // namespace tilewright::kernels
