#include "tuner/models/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "runtime/config/json.h"
#include "runtime/support/files.h"
#include "runtime/support/text.h"
#include "tilewright/error.h"

namespace tilewright::tuner {
namespace {

/// Far above any model's, and low enough that a product of two cannot overflow.
constexpr std::int64_t max_dimension = std::int64_t{1} << 24;

constexpr std::array known_model_types = {"deepseek_v2", "deepseek_v3", "kimi_k2",   "llama", "mistral",
                                          "mixtral",     "qwen2",       "qwen2_moe", "qwen3", "qwen3_moe"};

void add_weight(Model& model, const std::string& layer, std::int64_t n, std::int64_t k) {
  auto same = std::ranges::find_if(model.weights, [&](const WeightShape& w) { return w.n == n && w.k == k; });
  if (same == model.weights.end()) {
    model.weights.push_back({n, k, layer});
  } else {
    same->layers += ", " + layer;
  }
}

std::int64_t to_dimension(const Json& value, std::string_view key) {
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() > max_dimension) {
    throw InputError(fmt::format("\"{}\" is {}, but must be a whole number up to {}", key,
                                 describe_json(value), max_dimension));
  }
  return value.get<std::int64_t>();
}

class Splitter {
 public:
  Splitter(const Json& config, std::int64_t tp_size)
      : config_(config), tp_size_(tp_size), hidden_(required("hidden_size")) {}

  Model run() {
    if (optional("kv_lora_rank") != 0) {
      add_latent_attention();
    } else {
      add_attention();
    }
    add_feed_forward();
    return model_;
  }

 private:
  /// 0 if it is missing or null.
  std::int64_t optional(const char* key) const {
    const auto value = config_.find(key);
    return value == config_.end() || value->is_null() ? 0 : to_dimension(*value, key);
  }

  std::int64_t required(const char* key) const {
    if (const std::int64_t value = optional(key)) return value;
    throw InputError(fmt::format("\"{}\" is missing or 0. Give the model's whole config.json.", key));
  }

  std::int64_t share_of(const char* key, std::int64_t times = 1) const {
    const std::int64_t whole = required(key) * times;
    if (whole % tp_size_ != 0) {
      throw InputError(fmt::format("\"{}\" is {}, which {} GPUs cannot share equally. Use another --tp-size.",
                                   key, required(key), tp_size_));
    }
    return whole / tp_size_;
  }

  void add_attention() {
    const std::int64_t all_heads = required("num_attention_heads");
    const std::int64_t head_size = optional("head_dim") != 0 ? required("head_dim") : hidden_ / all_heads;
    if (head_size == 0) throw InputError("\"num_attention_heads\" is more than \"hidden_size\"");
    const std::int64_t heads = share_of("num_attention_heads");
    std::int64_t kv_heads = heads;
    if (const std::int64_t all_kv_heads = optional("num_key_value_heads")) {
      // With fewer of them than GPUs, each is repeated on several.
      kv_heads = tp_size_ % all_kv_heads == 0 ? 1 : share_of("num_key_value_heads");
    }
    add_weight(model_, "qkv_proj", (heads + 2 * kv_heads) * head_size, hidden_);
    add_weight(model_, "o_proj", hidden_, heads * head_size);
  }

  /// Every GPU has the whole of the projections down to the latent vectors. Some releases fuse the two.
  void add_latent_attention() {
    const std::int64_t heads = share_of("num_attention_heads");
    const std::int64_t plain = required("qk_nope_head_dim");
    const std::int64_t rotary = required("qk_rope_head_dim");
    const std::int64_t value = required("v_head_dim");
    const std::int64_t kv_rank = required("kv_lora_rank");
    add_weight(model_, "kv_a_proj", kv_rank + rotary, hidden_);
    if (const std::int64_t q_rank = optional("q_lora_rank")) {
      add_weight(model_, "q_a_proj", q_rank, hidden_);
      add_weight(model_, "fused_qkv_a_proj", q_rank + kv_rank + rotary, hidden_);
      add_weight(model_, "q_b_proj", heads * (plain + rotary), q_rank);
    } else {
      add_weight(model_, "q_proj", heads * (plain + rotary), hidden_);
    }
    add_weight(model_, "kv_b_proj", heads * (plain + value), kv_rank);
    add_weight(model_, "o_proj", hidden_, heads * value);
  }

  void add_mlp(const std::string& prefix, std::int64_t width) {
    add_weight(model_, prefix + "gate_up_proj", 2 * width, hidden_);
    add_weight(model_, prefix + "down_proj", hidden_, width);
  }

  void add_feed_forward() {
    const std::int64_t experts =
        std::max({optional("n_routed_experts"), optional("num_experts"), optional("num_local_experts")});
    const bool has_experts = experts > 0;
    const bool has_dense_layers = !has_experts || optional("first_k_dense_replace") > 0 ||
                                  optional("moe_layer_freq") > 1 || optional("decoder_sparse_step") > 1 ||
                                  !config_.value("mlp_only_layers", Json()).empty();
    if (has_dense_layers) add_mlp("", share_of("intermediate_size"));
    if (!has_experts) return;
    const char* width =
        optional("moe_intermediate_size") != 0 ? "moe_intermediate_size" : "intermediate_size";
    if (const std::int64_t shared = optional("n_shared_experts")) add_mlp("shared ", share_of(width, shared));
    if (optional("shared_expert_intermediate_size") != 0) {
      add_mlp("shared ", share_of("shared_expert_intermediate_size"));
    }
    add_mlp("expert ", share_of(width));
    model_.experts = {experts, share_of(width), hidden_, optional("num_experts_per_tok")};
  }

  const Json& config_;
  std::int64_t tp_size_;
  std::int64_t hidden_;
  Model model_;
};

void require_known_type(const Json& config) {
  const Json type = config.is_object() ? config.value("model_type", Json()) : Json();
  if (std::ranges::none_of(known_model_types, [&](const char* known) { return type == known; })) {
    throw InputError(fmt::format("\"model_type\" is {}, and the known ones are {}. Give --N and --K instead.",
                                 type.is_null() ? "missing" : describe_json(type),
                                 fmt::join(known_model_types, ", ")));
  }
}

std::optional<ScaleBlock> scale_block_of(const Json& config) {
  const auto quantization = config.find("quantization_config");
  if (quantization == config.end() || !quantization->is_object()) return std::nullopt;
  constexpr const char* key = "weight_block_size";
  const Json block = quantization->value(key, Json());
  if (block.is_null()) return std::nullopt;
  if (!block.is_array() || block.size() != 2 || block[0] == 0 || block[1] == 0) {
    throw InputError(fmt::format("\"{}\" is {}, but must be like [128, 128]", key, describe_json(block)));
  }
  return ScaleBlock{to_dimension(block[0], key), to_dimension(block[1], key)};
}

}  // namespace

Model read_model(const std::filesystem::path& path, std::int64_t tp_size) {
  std::error_code missing;
  const std::filesystem::path file =
      std::filesystem::is_directory(path, missing) ? path / "config.json" : path;
  const std::string text = detail::read_file(file, max_config_bytes);
  return detail::naming(file, [&] {
    const Json whole = parse_config_json(text);
    // A model that also takes images keeps its language model's sizes a level down.
    const Json& language = whole.contains("text_config") ? whole["text_config"] : whole;
    require_known_type(language);
    Model model = Splitter(language, tp_size).run();
    const Json& quantised = whole.contains("quantization_config") ? whole : language;
    model.scale_block = scale_block_of(quantised);
    if (const Json details = quantised.value("quantization_config", Json()); details.is_object()) {
      const Json method = details.value("quant_method", Json("fp8"));
      model.quant_method = method.is_string() ? method.get<std::string>() : describe_json(method);
    }
    return model;
  });
}

Model upstream_model(std::int64_t tp_size) {
  using Shapes = std::initializer_list<std::pair<std::int64_t, std::int64_t>>;
  Model model{.scale_block = ScaleBlock{128, 128},
              .experts = Experts{256, 2048 / tp_size, 7168, 8},
              .quant_method = "fp8"};
  for (auto [n, k] : Shapes{{576, 7168}, {24576, 7168}, {32768, 512}, {7168, 16384}, {7168, 18432}}) {
    add_weight(model, "not split", n, k);
  }
  for (auto [n, k] : Shapes{{36864, 7168}, {24576, 7168}, {32768, 512}, {24576, 1536}, {4096, 7168}}) {
    add_weight(model, "N split", n / tp_size, k);
  }
  for (auto [n, k] : Shapes{{7168, 18432}, {7168, 16384}, {7168, 2048}}) {
    add_weight(model, "K split", n, k / tp_size);
  }
  return model;
}

}  // namespace tilewright::tuner
