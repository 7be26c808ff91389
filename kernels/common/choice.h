// The choice of knobs, for a kernel that has a shape type of its own and no `Operation`.
#pragma once

#include "dsl/operation/choice.h"
#include "dsl/operation/traits.h"
#include "kernels/common/fitting.h"

namespace tilewright::kernels {

template <typename Shape>
Shape::Knobs knobs_of_entry(const Shape& shape, const DeviceProperties& device, const Config& entry,
                            bool has_run) {
  return has_run ? Shape::Knobs::from_entry(entry) : fitted_entry(shape, device, entry);
}

using detail::choose_knobs;
using detail::file_choice;
using detail::file_choices;
using detail::FileChoice;
using detail::Memo;
using detail::model_batch_index;
using detail::model_choice;
using detail::TunedShape;

}  // namespace tilewright::kernels
