#include "tilewright/error.h"
#include "tuner/models/layers.h"

namespace tilewright::tuner {
namespace {

const char* heads_key_of(const Fields& fields) { return fields.key_among({"num_attention_heads", "n_head"}); }

/// With fewer of them than GPUs, each is repeated on several.
std::int64_t share_or_one(const ModelReader& reader, const char* key) {
  return reader.parallelism.tp_size % reader.fields.required(key) == 0 ? 1 : reader.share_of(key);
}

void add_grouped(ModelReader& reader, Attention attention, const char* kv_heads_key) {
  const Fields& fields = reader.fields;
  const std::string type = fields.word({"model_type"});
  const std::int64_t heads = reader.share_of(heads_key_of(fields)), size = attention.key_size;
  attention.heads = heads;
  attention.kv_heads = fields.number(kv_heads_key) > 0 ? share_or_one(reader, kv_heads_key) : heads;
  if (fields.is_on("multi_query") && !fields.is_on("new_decoder_architecture")) attention.kv_heads = 1;
  attention.value_size = fields.number("v_head_dim") > 0 ? fields.number("v_head_dim") : size;
  attention.rotated = fields.number("rotary_dim") > 0 ? fields.number("rotary_dim") : size;
  const Fields rope(fields.find("rope_parameters"));
  for (const Json* share : {&fields.find("partial_rotary_factor"), &rope.find("partial_rotary_factor")}) {
    if (share->is_number() && *share >= 0 && *share <= 1)
      attention.rotated = static_cast<std::int64_t>(share->get<double>() * static_cast<double>(size));
  }
  if (const Json& cap = fields.find("attn_logit_softcapping"); cap.is_number()) attention.logit_cap = cap;
  // No field tells of gpt-oss's sinks, or of Qwen2's bias.
  attention.has_sinks = type == "gpt_oss";
  const bool has_bias = fields.is_on("attention_bias");
  // Beside each head's query is the gate of its output.
  const int gates = fields.is_on("attn_output_gate", fields.number("linear_num_value_heads") > 0) ? 1 : 0;
  reader.add_weight("qkv_proj", "self_attn.q_proj",
                    ((1 + gates) * heads * size) + (attention.kv_heads * (size + attention.value_size)),
                    reader.model.hidden, has_bias || type.starts_with("qwen2"));
  reader.add_weight("o_proj", "self_attn.o_proj", reader.model.hidden, heads * attention.value_size,
                    has_bias);
  reader.model.attention.push_back(attention);
}

void add_attention(ModelReader& reader) {
  const Fields& fields = reader.fields;
  const std::int64_t given = fields.number({"head_dim", "attention_head_dim", "kv_channels"});
  const std::int64_t size = given > 0 ? given : reader.model.hidden / fields.required(heads_key_of(fields));
  if (size == 0) throw InputError("\"num_attention_heads\" is more than \"hidden_size\"");
  const std::int64_t window = fields.is_on("use_sliding_window", true) ? fields.number("sliding_window") : 0;
  const std::int64_t global_size = fields.number("global_head_dim");
  const char* kv_heads = fields.is_on("multi_query_attention")
                             ? "multi_query_group_num"
                             : fields.key_among({"num_key_value_heads", "num_kv_heads", "n_head_kv"});
  add_grouped(reader, {.layer = "attention", .key_size = global_size > 0 ? global_size : size},
              fields.key_among({"num_global_key_value_heads", kv_heads}));
  if (window > 0)
    add_grouped(reader, {.layer = "sliding attention", .key_size = size, .window = window}, kv_heads);
}

/// Every GPU has the whole of the projections down to the latent vectors. Some releases fuse the two.
void add_latent_attention(ModelReader& reader) {
  const Fields& fields = reader.fields;
  const std::int64_t hidden = reader.model.hidden, heads = reader.share_of("num_attention_heads");
  const std::int64_t plain = fields.required("qk_nope_head_dim"),
                     rotary = fields.required("qk_rope_head_dim");
  const std::int64_t value = fields.required("v_head_dim"), kv_rank = fields.required("kv_lora_rank");
  fields.number({"head_dim", "num_key_value_heads"});  // These only repeat the others.
  reader.add_weight("kv_a_proj", "self_attn.kv_a_proj_with_mqa", kv_rank + rotary, hidden);
  if (const std::int64_t q_rank = fields.number("q_lora_rank")) {
    reader.add_weight("q_a_proj", "self_attn.q_a_proj", q_rank, hidden);
    reader.add_weight("fused_qkv_a_proj", "self_attn.q_a_proj", q_rank + kv_rank + rotary, hidden);
    reader.add_weight("q_b_proj", "self_attn.q_b_proj", heads * (plain + rotary), q_rank);
  } else {
    reader.add_weight("q_proj", "self_attn.q_proj", heads * (plain + rotary), hidden);
  }
  reader.add_weight("kv_b_proj", "self_attn.kv_b_proj", heads * (plain + value), kv_rank);
  reader.add_weight("o_proj", "self_attn.o_proj", hidden, heads * value);
  // In decode, kv_b_proj's halves multiply the queries and the results instead of the cache.
  reader.model.head_weights = {{"absorbed keys", heads, kv_rank, plain},
                               {"absorbed values", heads, value, kv_rank}};
  reader.model.attention.push_back({.layer = "attention",
                                    .heads = heads,
                                    .kv_heads = 1,
                                    .key_size = kv_rank + rotary,
                                    .value_size = kv_rank,
                                    .form = Attention::Form::latent});
  reader.model.attention.push_back({.layer = "attention",
                                    .heads = heads,
                                    .kv_heads = heads,
                                    .key_size = plain + rotary,
                                    .value_size = value,
                                    .form = Attention::Form::expanded});
}

/// DeepSeek-V4's, whose output passes through a low rank in groups of heads.
void add_compressed_attention(ModelReader& reader) {
  const Fields& fields = reader.fields;
  const std::int64_t hidden = reader.model.hidden, size = fields.required("head_dim");
  const std::int64_t q_rank = fields.required("q_lora_rank");
  fields.number({"num_key_value_heads", "qk_rope_head_dim"});  // These size no weight.
  reader.add_weight("wq_a", "attn.wq_a", q_rank, hidden);
  reader.add_weight("wkv", "attn.wkv", size, hidden);
  reader.add_weight("wqkv_a", "attn.wq_a", q_rank + size, hidden);
  reader.add_weight("wq_b", "attn.wq_b", reader.share_of("num_attention_heads", size), q_rank);
  reader.add_weight("wo_b", "attn.wo_b", hidden, reader.share_of("o_groups", fields.required("o_lora_rank")));
  reader.leave_out("attention, its compressors and wo_a", "the library has no such kernels");
}

/// It picks the tokens of sparse attention, and is not split.
void add_indexer(ModelReader& reader) {
  const Fields& fields = reader.fields;
  const std::int64_t size = fields.required("index_head_dim");
  reader.add_weight("indexer wq_b", "self_attn.indexer.wq_b", fields.required("index_n_heads") * size,
                    fields.required("q_lora_rank"));
  if (fields.number("kv_lora_rank") > 0)
    reader.add_weight("indexer wk", "self_attn.indexer.wk", size, reader.model.hidden);
  reader.leave_out("the indexer's scores and weights_proj", "the library has no such kernel");
}

void add_gated_delta_net(ModelReader& reader) {
  const std::int64_t hidden = reader.model.hidden;
  const std::int64_t keys =
      reader.share_of("linear_num_key_heads") * reader.fields.required("linear_key_head_dim");
  const std::int64_t heads = reader.share_of("linear_num_value_heads");
  const std::int64_t values = heads * reader.fields.required("linear_value_head_dim");
  reader.fields.find("linear_conv_kernel_dim");
  reader.add_weight("in_proj_qkvz", "linear_attn.in_proj_qkv", 2 * (keys + values), hidden);
  reader.model.weights.push_back({"in_proj_ba", 2 * heads, hidden});  // It is too narrow to be quantised.
  reader.add_weight("out_proj", "linear_attn.out_proj", hidden, values);
  reader.leave_out("linear attention's convolution and recurrence", "the library has no such kernels");
}

void add_mamba(ModelReader& reader, const char* heads_key) {
  const Fields& fields = reader.fields;
  const std::int64_t heads = reader.share_of(heads_key);
  const std::int64_t width = heads * fields.required(fields.key_among({"mamba_head_dim", "mamba_d_head"}));
  const std::int64_t states = share_or_one(reader, fields.key_among({"n_groups", "mamba_n_groups"})) *
                              fields.required(fields.key_among({"ssm_state_size", "mamba_d_state"}));
  reader.add_weight("in_proj", "mixer.in_proj", (2 * (width + states)) + heads, reader.model.hidden);
  reader.add_weight("out_proj", "mixer.out_proj", reader.model.hidden, width);
  reader.leave_out("Mamba's convolution and scan", "the library has no such kernels");
}

}  // namespace

void add_mixers(ModelReader& reader) {
  const Fields& fields = reader.fields;
  if (fields.number("kv_lora_rank") > 0) {
    add_latent_attention(reader);
  } else if (fields.number("o_lora_rank") > 0) {
    add_compressed_attention(reader);
  } else if (fields.word({"model_type"}) == "jetmoe") {  // No field tells of it.
    reader.leave_out("attention", "its queries and results pass through experts");
  } else if (fields.number(heads_key_of(fields)) > 0) {
    add_attention(reader);
  } else {
    reader.leave_out("attention, or what takes its place", "there is no num_attention_heads");
  }
  if (fields.number("index_n_heads") > 0 && fields.number("q_lora_rank") > 0) add_indexer(reader);
  std::set<std::string> known = {"attention", "full_attention", "sliding_attention", "chunked_attention"};
  if (fields.number("linear_num_value_heads") > 0) {
    add_gated_delta_net(reader);
    known.insert("linear_attention");
  }
  if (const char* heads = fields.key_among({"mamba_num_heads", "mamba_n_heads"}); fields.number(heads) > 0) {
    add_mamba(reader, heads);
    known.insert({"mamba", "linear_attention"});
  }
  for (const std::string& type : fields.words("layer_types")) {
    if (known.insert(type).second) reader.leave_out("layers of the type " + type, "no rule derives them");
  }
}

}  // namespace tilewright::tuner
