// The kernels that run a model's layers, with their flags.
#pragma once

#include <optional>

#include "tuner/models/model.h"
#include "tuner/workload.h"

namespace tilewright::tuner {

/// These give nothing if no kernel takes the format.
std::optional<Subject> kernel_for(const Model& model, const Weight& weight);
std::optional<Subject> kernel_for(const Model& model, const Experts& experts);
Subject kernel_for(const Model& model, const HeadWeights& weights);
/// What quantises the layer's input, if anything must.
std::optional<Subject> quantiser_for(const Model& model, const Weight& weight);
/// What gives the input, quantising it too if it can.
std::optional<Subject> source_of(const Model& model, const Weight& weight);
/// Decode, prefill and the rotation before them, or those of them that have this form.
std::vector<Subject> kernels_for(const Model& model, const Attention& attention);

}  // namespace tilewright::tuner
