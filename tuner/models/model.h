// The weights that one GPU holds when a model's linear layers are split by tensor parallelism.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tilewright::tuner {

struct WeightShape {
  std::int64_t n = 0;  ///< Outputs.
  std::int64_t k = 0;  ///< Inputs.
  std::string layers;  ///< Those that have this shape, such as "qkv_proj".
};

struct ScaleBlock {
  std::int64_t n = 0;
  std::int64_t k = 0;
};

/// A layer's routed experts, each split among the GPUs.
struct Experts {
  std::int64_t count = 0;
  std::int64_t intermediate = 0;  ///< One GPU's share.
  std::int64_t hidden = 0;
  std::int64_t top_k = 0;  ///< 0 if the model does not say.
};

struct Model {
  std::vector<WeightShape> weights;            ///< No two have the same shape.
  std::optional<ScaleBlock> scale_block = {};  ///< If the checkpoint is quantised by blocks.
  std::optional<Experts> experts = {};
  std::string quant_method = {};  ///< Empty if the checkpoint is not quantised.
};

/// `path` is a Hugging Face `config.json`, or its folder. Errors name the file and the key.
Model read_model(const std::filesystem::path& path, std::int64_t tp_size);

/// The list of DeepSeek-V3's shapes in SGLang's tuning script, which has five that are not split.
Model upstream_model(std::int64_t tp_size);

}  // namespace tilewright::tuner
