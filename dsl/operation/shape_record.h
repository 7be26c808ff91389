// The shapes that a program meets, for `tune` and `prebuild`. Each has a file of its own in a folder, so an
// engine's processes need no lock.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/config/problem.h"
#include "tilewright/operands.h"

namespace tilewright::detail {

struct RecordedShape {
  std::string kernel;
  Flags flags;
};

/// Into $TILEWRIGHT_RECORD_SHAPES, if that is set. A failure is only a warning.
void record_shape(const OperationPlan& plan, const Sizes& sizes);
/// Throws `InputError`, also if there are none.
std::vector<RecordedShape> read_shapes(const std::filesystem::path& folder);

}  // namespace tilewright::detail
