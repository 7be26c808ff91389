// From --model, --tp-size and --input-type to a kernel and its flags for each weight.
#pragma once

#include <string>
#include <vector>

#include "tuner/workload.h"

namespace tilewright::tuner {

constexpr int default_tp_size = 8;

struct ShapeRequest {
  Subject subject = {};
  std::string model = {};
  std::optional<int> tp_size = {};
  std::string input_type = {};

  bool has_model() const { return !model.empty() || tp_size; }
};

struct ChosenShape {
  Subject subject;     ///< Its kernel is named, and its parameters have the dimensions.
  std::string layers;  ///< Those of the model that have the shape. Empty if there is no model.
};

/// The shapes of --model; DeepSeek-V3's if there is only --tp-size; else the one that the kernel's flags
/// give.
std::vector<ChosenShape> chosen_shapes(const ShapeRequest& request);

}  // namespace tilewright::tuner
