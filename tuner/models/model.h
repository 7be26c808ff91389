// The layers that one GPU holds of a model, as SGLang and vLLM fuse and split them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "runtime/config/problem.h"
#include "tuner/models/quantisation.h"

namespace tilewright::tuner {

struct Weight {
  std::string layer;   ///< Such as "qkv_proj".
  std::int64_t n = 0;  ///< Outputs.
  std::int64_t k = 0;  ///< Inputs.
  WeightFormat format = {};
  bool has_bias = false;
  /// The library's step that gives its input, if one does.
  enum class Source : std::uint8_t { other, norm, silu } source = Source::other;
};

/// One GPU's share of a layer's routed experts.
struct Experts {
  std::string layer;
  std::int64_t count = 0;
  std::int64_t intermediate = 0;
  std::int64_t top_k = 0;  ///< 0 if the model does not say.
  WeightFormat format = {};
  std::string activation = "silu";  ///< As `fused_moe` spells it.
  bool has_bias = false;
};

struct Attention {
  std::string layer;
  std::int64_t heads = 0, kv_heads = 0, key_size = 0, value_size = 0;
  std::int64_t window = 0;
  std::int64_t rotated = 0;  ///< Of a head's elements, if `rope_cache` can do that.
  double logit_cap = 0;
  bool has_sinks = false;
  /// MLA decodes against latent vectors, and in prefill attends to the keys and values that they expand to.
  enum class Form : std::uint8_t { plain, latent, expanded } form = Form::plain;
};

/// A matrix for each head, in the activations' type.
struct HeadWeights {
  std::string layer;
  std::int64_t heads = 0, n = 0, k = 0;
};

struct Model {
  std::int64_t hidden = 0;
  std::int64_t vocabulary = 0;      ///< 0 if the model does not say.
  std::int64_t routed_experts = 0;  ///< On all GPUs together.
  Flags routing = {};               ///< Of `route_experts`, if that can choose them.
  std::string dtype = "bf16";       ///< Of the activations.
  std::vector<Weight> weights = {};
  std::vector<Experts> experts = {};
  std::vector<Attention> attention = {};
  std::vector<HeadWeights> head_weights = {};
  std::vector<std::string> left_out = {};  ///< Each names a layer, and says why.
};

struct Parallelism {
  std::int64_t tp_size = 1;
  std::int64_t ep_size = 1;  ///< The experts are dealt to so many groups of those GPUs.
};

/// `path` is a Hugging Face `config.json`, or its folder. Errors name the file and the key.
Model read_model(const std::filesystem::path& path, const Parallelism& parallelism);

/// The list of DeepSeek-V3's shapes in SGLang's tuning script, which has five that are not split.
Model upstream_model(const Parallelism& parallelism);

}  // namespace tilewright::tuner
