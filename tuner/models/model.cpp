#include "tuner/models/model.h"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/support/text.h"
#include "tilewright/error.h"
#include "tuner/models/layers.h"

namespace tilewright::tuner {
namespace {

namespace fs = std::filesystem;

/// ModelOpt may keep it in a file of its own.
Json quantisation_of(const Json& whole, const Json& language, const fs::path& file) {
  for (const Json* config : {&whole, &language}) {
    if (config->contains("quantization_config")) return config->at("quantization_config");
  }
  std::error_code missing;
  const fs::path beside = file.parent_path() / "hf_quant_config.json";
  if (file.filename() != "config.json" || !fs::exists(beside, missing)) return {};
  const Json own = read_model_json(beside);
  return own.contains("quantization") ? own["quantization"] : own;
}

Model model_of(const Json& whole, const fs::path& file, const Parallelism& parallelism) {
  constexpr std::int64_t most_layers = 1024;
  // A model that also takes images keeps its language model's sizes a level down.
  const Json& language = whole.contains("text_config") ? whole["text_config"] : whole;
  ModelReader reader{
      Fields(language), Quantisation(quantisation_of(whole, language, file)), parallelism, 1, {}};
  const Fields& fields = reader.fields;
  Model& model = reader.model;
  reader.layers =
      std::clamp<std::int64_t>(fields.number({"num_hidden_layers", "n_layer", "n_layers"}), 1, most_layers);
  model.hidden = fields.required(fields.key_among({"hidden_size", "n_embd", "d_model"}));
  model.vocabulary = fields.number("vocab_size");
  // The engines run a checkpoint of f32 in f16.
  const std::string dtype = fields.word({"dtype", "torch_dtype"});
  const std::string given = dtype.empty() ? Fields(whole).word({"dtype", "torch_dtype"}) : dtype;
  if (given == "float16" || given == "float32") model.dtype = "f16";
  add_mixers(reader);
  add_feed_forward(reader);

  // These size no weight.
  for (const char* key :
       {"ep_size", "rotary_dim", "qk_head_dim", "attention_chunk_size", "chunk_size", "mamba_chunk_size",
        "no_repeat_ngram_size", "encoder_no_repeat_ngram_size", "time_step_rank"})
    fields.find(key);
  if (const std::vector<std::string> unread = fields.unread_sizes(); !unread.empty())
    reader.leave_out(fmt::format("whatever is sized by {}", fmt::join(unread, ", ")), "no rule reads that");
  for (const char* part : {"vision_config", "audio_config"}) {
    if (!Fields(whole).find(part).is_null()) reader.leave_out(part, "only the language model is read");
  }
  if (fields.number("hidden_size_per_layer_input") > 0)
    reader.leave_out("each layer's own input", "no rule reads hidden_size_per_layer_input");
  if (fields.number({"num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_modules"}) > 0)
    reader.leave_out("multi-token prediction", "only the main layers are read");
  return model;
}

}  // namespace

std::int64_t ModelReader::share_of(const char* key, std::int64_t times) const {
  const std::int64_t whole = fields.required(key) * times;
  if (whole % parallelism.tp_size != 0) {
    throw InputError(fmt::format("\"{}\" is {}, which {} GPUs cannot share equally. Use another --tp-size.",
                                 key, fields.required(key), parallelism.tp_size));
  }
  return whole / parallelism.tp_size;
}

void ModelReader::add_weight(const std::string& layer, const std::string& module, std::int64_t n,
                             std::int64_t k, bool has_bias) {
  using enum Weight::Source;
  const bool is_first =
      k == model.hidden && (layer.ends_with("up_proj") || layer.find("qkv") != std::string::npos);
  const bool follows_silu = layer.ends_with("down_proj") && activation_of(fields) == "silu";
  const Weight::Source source = follows_silu                                         ? silu
                                : is_first && !fields.find("rms_norm_eps").is_null() ? norm
                                                                                     : other;
  for (const WeightFormat& format : quantisation.formats_of(module, layers))
    model.weights.push_back({layer, n, k, format, has_bias, source});
}

void ModelReader::leave_out(const std::string& layer, const std::string& reason) {
  model.left_out.push_back(layer + ": " + reason);
}

Model read_model(const fs::path& path, const Parallelism& parallelism) {
  std::error_code missing;
  const fs::path file = fs::is_directory(path, missing) ? path / "config.json" : path;
  const Json whole = read_model_json(file);
  return detail::naming(file, [&] { return model_of(whole, file, parallelism); });
}

Model upstream_model(const Parallelism& parallelism) {
  using Shapes = std::initializer_list<std::pair<std::int64_t, std::int64_t>>;
  const auto [tp_size, ep_size] = parallelism;
  const WeightFormat format{WeightFormat::Kind::block, "fp8", 128, 128};
  Model model{.hidden = 7168,
              .routed_experts = 256,
              .experts = {{"experts", 256 / ep_size, 2048 * ep_size / tp_size, 8, format}}};
  for (auto [n, k] : Shapes{{576, 7168}, {24576, 7168}, {32768, 512}, {7168, 16384}, {7168, 18432}})
    model.weights.push_back({"not split", n, k, format});
  for (auto [n, k] : Shapes{{36864, 7168}, {24576, 7168}, {32768, 512}, {24576, 1536}, {4096, 7168}})
    model.weights.push_back({"N split", n / tp_size, k, format});
  for (auto [n, k] : Shapes{{7168, 18432}, {7168, 16384}, {7168, 2048}})
    model.weights.push_back({"K split", n, k / tp_size, format});
  return model;
}

}  // namespace tilewright::tuner
