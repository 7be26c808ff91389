// From --model, --tp-size and --input-type to a kernel and its flags for each weight.
#pragma once

#include <string>
#include <vector>

#include "tools/cli/commands.h"

namespace tilewright::cli {

struct ChosenShape {
  Options options;     ///< For this shape alone: `kernel` is named, and `parameters` has its dimensions.
  std::string layers;  ///< Those of the model that have the shape. Empty if there is no model.
};

/// The shapes of --model; DeepSeek-V3's if there is only --tp-size; else the one that the kernel's flags
/// give.
std::vector<ChosenShape> chosen_shapes(const Options& options);

}  // namespace tilewright::cli
