// The kernels that run a model's layers, with their flags.
#pragma once

#include <optional>

#include "tuner/models/model.h"
#include "tuner/workload.h"

namespace tilewright::tuner {

/// These give nothing if no kernel takes the format.
std::optional<Subject> kernel_for(const Model& model, const Weight& weight);
std::optional<Subject> kernel_for(const Model& model, const Experts& experts);
/// What quantises the layer's input, if anything must.
std::optional<Subject> quantiser_for(const Model& model, const Weight& weight);
/// For decode and for prefill, or for the one that has this form.
std::vector<Subject> kernels_for(const Model& model, const Attention& attention);

}  // namespace tilewright::tuner
