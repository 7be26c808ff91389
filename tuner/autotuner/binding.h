// What a user's `bind` does with one config, as its traces tell. Nothing is compiled.
#pragma once

#include <string>
#include <vector>

#include "dsl/launch/variant_pool.h"
#include "tilewright/autotuner.h"

namespace tilewright::tuner {

struct Binding {
  std::string code = "refused";  ///< A hash of the traces.
  std::string launch = {};       ///< A hash of the grids, extents, strides and scalars.
  detail::BoundTensors tensors = {};
  std::vector<TensorView> atomic_targets = {};
  bool quantises = false;  ///< It converts floats to integers.
};

/// A config that cannot be bound gets the defaults. Throws `InputError` if `bind` binds nothing.
Binding binding_of(const TunableCall& call, const Config& config);

}  // namespace tilewright::tuner
