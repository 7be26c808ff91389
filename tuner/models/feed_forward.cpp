#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "tilewright/error.h"
#include "tuner/models/layers.h"

namespace tilewright::tuner {
namespace {

/// No field says whether there is a gate. There always is with SiLU, and in Gemma, which has a key of its own
/// for the activation, and never with a squared ReLU.
std::optional<bool> has_gate(const Fields& fields) {
  const std::string activation = activation_of(fields);
  if (activation == "silu" || !fields.word({"hidden_activation"}).empty()) return true;
  return activation == "relu2" ? std::optional(false) : std::nullopt;
}

void add_mlp(ModelReader& reader, const std::string& prefix, const std::string& module, std::int64_t width) {
  const std::int64_t hidden = reader.model.hidden;
  const bool has_bias = reader.fields.is_on("mlp_bias");
  if (const std::optional<bool> gated = has_gate(reader.fields)) {
    reader.add_weight(prefix + (*gated ? "gate_up_proj" : "up_proj"), module + ".up_proj",
                      (*gated ? 2 : 1) * width, hidden, has_bias);
  } else {
    reader.leave_out(prefix + "up_proj",
                     fmt::format("with {} it may or may not have a gate", activation_of(reader.fields)));
  }
  if (const std::string activation = activation_of(reader.fields); activation != "silu")
    reader.leave_out("the MLP's " + activation, "only SiLU is derived");
  reader.add_weight(prefix + "down_proj", module + ".down_proj", hidden, width, has_bias);
}

/// A GPU's share may cut the blocks. vLLM then makes them smaller, and repeats their scales.
WeightFormat refined(WeightFormat format, std::int64_t width, std::int64_t hidden) {
  if (format.kind != WeightFormat::Kind::block ||
      (width % format.block_n == 0 && width % format.block_k == 0))
    return format;
  const std::int64_t side = std::gcd(std::gcd(format.block_n, format.block_k), std::gcd(width, hidden));
  if (side >= 32) format.block_n = format.block_k = side;
  return format;
}

/// As `fused_moe` spells it, or nothing if that has no such activation.
std::string expert_activation(const Fields& fields) {
  if (fields.word({"model_type"}) == "gpt_oss") return "clamped_swiglu";  // Its fields say SiLU.
  // The engines keep one config file for every form of GELU.
  const std::string activation = activation_of(fields).starts_with("gelu") ? "gelu" : activation_of(fields);
  const bool is_known = activation == "silu" || activation == "gelu";
  return is_known && has_gate(fields) == true && fields.find("swiglu_limit").is_null() ? activation : "";
}

void add_experts(ModelReader& reader, const char* width_key) {
  const Fields& fields = reader.fields;
  Model& model = reader.model;
  const std::int64_t ep_size = reader.parallelism.ep_size;
  if (model.routed_experts % ep_size != 0) {
    throw InputError(fmt::format("{} experts cannot be dealt equally to {} groups. Use another --ep-size.",
                                 model.routed_experts, ep_size));
  }
  const std::int64_t count = model.routed_experts / ep_size, width = reader.share_of(width_key, ep_size);
  const std::int64_t top_k =
      fields.number({"num_experts_per_tok", "experts_per_token", "top_k_experts", "moe_topk", "moe_k"});
  const std::string scoring = fields.word({"scoring_func"}), activation = expert_activation(fields);
  if (top_k > 0 && (scoring.empty() || scoring == "softmax" || scoring == "sigmoid")) {
    const auto at_least_one = [&](const char* key) {
      return std::to_string(std::max<std::int64_t>(fields.number(key), 1));
    };
    // As transformers saves DeepSeek-V3 and its kin, only their groups tell of their sigmoid and bias.
    const std::string method = fields.word({"topk_method"});
    const bool is_implied = scoring.empty() && method.empty() && fields.number("n_group") > 0;
    model.routing = {
        {"E", std::to_string(model.routed_experts)},
        {"top-k", std::to_string(top_k)},
        {"sigmoid", is_implied || scoring == "sigmoid" ? "1" : "0"},
        {"bias", is_implied || method == "noaux_tc" || fields.is_on("use_routing_bias") ? "1" : "0"},
        {"groups", at_least_one("n_group")},
        {"top-groups", at_least_one("topk_group")},
        {"renormalize", fields.is_on("norm_topk_prob", true) ? "1" : "0"}};
  }
  if (activation.empty()) return reader.leave_out("experts", "the library lacks their activation");
  if (!fields.find("expert_dtype").is_null())
    return reader.leave_out("experts", "no rule reads expert_dtype");
  for (const WeightFormat& format : reader.quantisation.formats_of("mlp.experts.0.up_proj", reader.layers)) {
    Experts experts{"experts",
                    count,
                    width,
                    std::min(top_k, count),
                    refined(format, width, model.hidden),
                    activation,
                    activation == "clamped_swiglu"};
    model.experts.push_back(experts);
    // SGLang runs the shared expert of DeepSeek-V3 and its kin as one more, which every token takes.
    if (ep_size == 1 && count == 256 && top_k > 0 && fields.number("n_shared_experts") == 1 &&
        reader.quantisation.formats_of("mlp.shared_experts.up_proj", reader.layers).front() == format) {
      experts.layer = "experts with the shared one";
      ++experts.count;
      ++experts.top_k;
      model.experts.push_back(experts);
    }
  }
}

}  // namespace

std::string activation_of(const Fields& fields) {
  const std::string name =
      fields.word({"mlp_hidden_act", "hidden_activation", "hidden_act", "activation_function", "activation"});
  return name.empty() || name == "swish" || name == "swiglu" ? "silu" : name;
}

void add_feed_forward(ModelReader& reader) {
  const Fields& fields = reader.fields;
  const std::int64_t experts =
      fields.number({"n_routed_experts", "num_experts", "num_local_experts", "moe_num_experts"});
  const char* dense_width = fields.key_among({"intermediate_size", "ffn_hidden_size", "ffn_dim", "n_inner"});
  const char* width = fields.key_among({"moe_intermediate_size", "intermediate_size"});
  if (fields.number(experts > 0 ? width : dense_width) == 0)
    return reader.leave_out(experts > 0 ? "the experts and any MLP" : "any MLP",
                            "there is no intermediate_size");
  reader.model.routed_experts = experts;
  // Llama 4 gives its dense layers a key of their own, and every other layer a shared expert.
  const bool has_own_key = fields.number("intermediate_size_mlp") > 0;
  const bool has_dense_layers =
      experts == 0 ||
      fields.number({"first_k_dense_replace", "num_dense_layers", "moe_layer_start_index"}) > 0 ||
      fields.find("moe_layer_freq").is_array() || fields.number("moe_layer_freq") > 1 ||
      fields.number({"decoder_sparse_step", "interleave_moe_layer_step", "expert_layer_period"}) > 1 ||
      std::ranges::count(fields.words("mlp_layer_types"), "dense") > 0 ||
      !fields.find("mlp_only_layers").empty() || fields.is_on("enable_moe_block");
  if (fields.is_on("block_auto_adjust_ff_dim")) {
    reader.leave_out("the dense MLP", "block_auto_adjust_ff_dim changes its width");
  } else if (has_dense_layers) {
    add_mlp(reader, "", "mlp", reader.share_of(has_own_key ? "intermediate_size_mlp" : dense_width));
  }
  if (fields.is_on("use_double_wide_mlp"))
    add_mlp(reader, "wide ", "mlp", reader.share_of("intermediate_size", 2));
  if (experts == 0) return;
  const char* shared_width =
      fields.key_among({"moe_shared_expert_intermediate_size", "shared_intermediate_size"});
  if (fields.number("shared_expert_intermediate_size") > 0) {
    add_mlp(reader, "shared ", "mlp.shared_expert", reader.share_of("shared_expert_intermediate_size"));
  } else if (fields.number(shared_width) > 0) {
    add_mlp(reader, "shared ", "mlp.shared_experts", reader.share_of(shared_width));
  } else if (const std::int64_t shared =
                 fields.number({"n_shared_experts", "num_shared_experts", "moe_num_shared_experts"});
             shared > 0 || has_own_key) {
    add_mlp(reader, "shared ", "mlp.shared_experts",
            reader.share_of(width, std::max<std::int64_t>(shared, 1)));
  }
  add_experts(reader, width);
}

}  // namespace tilewright::tuner
