// For a cost model that works on a plain struct of knobs, whose method `list()` names them.
#pragma once

#include <algorithm>
#include <vector>

#include "tilewright/operation.h"

namespace tilewright::kernels {

struct Knob {
  std::string_view name;
  int* value = nullptr;
  int greatest = 0;
  bool is_required = false;  ///< In the entry of a file.
  bool is_power_of_two = false;
};

// The limits of the launch options are the same for all operations.
inline Knob warps_knob(int& value) { return {"num_warps", &value}; }
inline Knob stages_knob(int& value) { return {"num_stages", &value}; }

template <typename Struct>
Struct as_struct(const Knobs& knobs) {
  Struct plain;
  for (std::size_t i = 0; const Knob& knob : plain.list()) *knob.value = knobs.values()[i++];
  if constexpr (requires { plain.share(); }) plain.share();
  return plain;
}

template <typename Struct>
void assign(Knobs& knobs, Struct plain) {
  for (std::size_t i = 0; const Knob& knob : plain.list()) knobs.values()[i++] = *knob.value;
}

/// Of the knobs that `is_wanted` says. Those that are 0 are left out.
template <typename Struct>
Config as_config(Struct plain, const std::function<bool(std::string_view)>& is_wanted = {}) {
  Config config;
  for (const Knob& knob : plain.list()) {
    if (*knob.value != 0 && (!is_wanted || is_wanted(knob.name))) config.set(knob.name, *knob.value);
  }
  return config;
}

/// Gives the description its knobs, cost model and search space, from the methods of a `Shape`. That has
/// `model_choice`, `candidates`, `neighbours`, `fitted` and `with_usual_stages`, and may have
/// `estimate` and `portable_entry`.
template <typename Shape>
OperationDescription planned(Shape (*shape_of)(const Sizes&), OperationDescription description) {
  using Struct = Shape::Knobs;
  const auto as_configs = [](const std::vector<Struct>& all) {
    std::vector<Config> configs(all.size());
    for (std::size_t i = 0; Struct each : all) {
      for (const Knob& knob : each.list()) configs[i].set(knob.name, *knob.value);
      ++i;
    }
    return configs;
  };
  for (Struct usual; const auto& [name, value, greatest, is_required, is_power_of_two] : usual.list()) {
    description.knobs.push_back({std::string(name),
                                 {std::max(*value, is_required ? 1 : 0)},
                                 greatest,
                                 is_power_of_two,
                                 !is_required,
                                 1});
  }
  description.default_config = [=](const Sizes& sizes, const DeviceProperties& device) {
    return as_config(shape_of(sizes).model_choice(device, sizes.batch()));
  };
  description.candidates = [=](const Sizes& sizes, const DeviceProperties& device) {
    return as_configs(shape_of(sizes).candidates(device, sizes.batch()));
  };
  description.neighbours = [=](const Sizes& sizes, const Knobs& leader, const DeviceProperties& device) {
    return as_configs(shape_of(sizes).neighbours(device, sizes.batch(), as_struct<Struct>(leader)));
  };
  description.suit = [=](const Sizes& sizes, Knobs& knobs, const DeviceProperties& device) {
    assign(knobs, shape_of(sizes).with_usual_stages(device, as_struct<Struct>(knobs)));
  };
  description.fit = [=](const Sizes& sizes, Knobs& knobs, const DeviceProperties& device) {
    const std::optional<Struct> fitted = shape_of(sizes).fitted(device, as_struct<Struct>(knobs));
    if (fitted) assign(knobs, *fitted);
    return fitted.has_value();
  };
  if constexpr (requires { &Shape::estimate; }) {
    description.estimate = [=](const Sizes& sizes, const Knobs& knobs, const DeviceProperties& device) {
      return shape_of(sizes).estimate(device, sizes.batch(), as_struct<Struct>(knobs));
    };
  }
  if constexpr (requires { &Shape::portable_entry; }) {
    description.portable_entry = [=](const Sizes& sizes, const Knobs& knobs) {
      return shape_of(sizes).portable_entry(as_struct<Struct>(knobs));
    };
  }
  return description;
}

}  // namespace tilewright::kernels
