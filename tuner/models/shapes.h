// From --model and the flags that go with it to a kernel and its flags for each layer.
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
  std::optional<int> ep_size = {};
  bool enable_expert_parallel = false;  ///< vLLM's word for an `ep_size` of all the GPUs.
  bool takes_one_kernel = false;        ///< Even if none is named.
  std::string record = {};              ///< A folder of shapes that a program met.

  bool is_of_server() const { return !model.empty() || !record.empty(); }
  bool has_model() const { return is_of_server() || tp_size || ep_size || enable_expert_parallel; }
};

struct ChosenShape {
  Subject subject;     ///< Its kernel is named, and its parameters have the dimensions.
  std::string layers;  ///< Those of the model that have the shape. Empty if there is no model.
};

/// The shapes of --shapes; those of --model, for every kernel unless one is named or has a flag given;
/// DeepSeek-V3's if there is only --tp-size; else the one that the kernel's flags give. It warns of the
/// layers that it leaves out.
std::vector<ChosenShape> chosen_shapes(const ShapeRequest& request);

}  // namespace tilewright::tuner
