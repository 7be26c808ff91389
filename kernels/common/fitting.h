// Cutting an entry down to a device's shared memory. It may come from another card, or from Triton, whose
// stages take less room than ours.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "dsl/operation/amd_knobs.h"
#include "runtime/config/table.h"
#include "tilewright/device.h"

namespace tilewright::kernels {

/// The rows and columns of a tile as an NVIDIA GPU's warps share it out, which is how its operands are
/// staged.
std::pair<int, int> padded_tile(const DeviceProperties& device, int rows, int columns, int warps);

/// Nothing if that would leave no stage to fetch into while another is in use: a smaller tile is then better.
/// On an AMD GPU one is enough, since the others lie in registers.
template <typename Knobs>
std::optional<Knobs> with_stages_at_most(const DeviceProperties& device, Knobs knobs, int stages) {
  if (device.kind == DeviceKind::hip) return stages >= 1 ? std::optional(knobs) : std::nullopt;
  if (stages < std::min(knobs.num_stages, 2)) return std::nullopt;
  knobs.num_stages = std::min(knobs.num_stages, stages);
  return knobs;
}

/// Halves the longest side of the entry's tiles, unless all are as short as a tensor core takes.
bool halve_tile(Config& entry);

/// The entry with its stages cut to what fits, and then its tile if need be. A kernel whose shared memory
/// depends on its knobs has a method `fitted`, which cuts the stages or gives nothing.
template <typename Shape>
Shape::Knobs fitted_entry(const Shape& shape, const DeviceProperties& device, const Config& given) {
  const bool has_stages = typename Shape::Knobs{}.to_config().find("num_stages").has_value();
  Config entry = has_stages ? entry_on_device(given, device) : given;
  if constexpr (requires(Shape::Knobs knobs) { shape.fitted(device, knobs); }) {
    while (device.kind != DeviceKind::cpu) {
      if (const auto knobs = shape.fitted(device, Shape::Knobs::from_entry(entry))) return *knobs;
      if (!halve_tile(entry)) return shape.model_choice(device, 1);
    }
  }
  return Shape::Knobs::from_entry(entry);
}

}  // namespace tilewright::kernels
