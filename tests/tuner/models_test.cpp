// From a model's config.json to kernels and their flags. The sizes that are expected were worked out from the
// engines' layers.
#include <fmt/format.h>

#include <catch2/catch.hpp>
#include <set>

#include "tests/support/config_directory.h"
#include "tuner/models/shapes.h"

namespace tilewright::tuner {
namespace {

using Catch::Contains;
using Lines = std::set<std::string>;

struct Reader {
  /// These flags of each shape of the kernel.
  Lines shapes(const std::string& fields, const std::string& kernel,
               const std::vector<std::string>& flags = {"N", "K"}) {
    request.model = directory.write("config.json", "{" + fields + "}").parent_path();
    Lines lines;
    warnings += testing::capture_stderr([&] {
      for (const auto& [subject, layers] : chosen_shapes(request)) {
        if (subject.kernel != kernel) continue;
        std::string line;
        for (const std::string& flag : flags) line += (line.empty() ? "" : " ") + subject.parameters.at(flag);
        lines.insert(line);
      }
    });
    return lines;
  }

  testing::ConfigDirectory directory;
  ShapeRequest request{.tp_size = 8};
  std::string warnings;
};

std::string deepseek_v3() {
  return R"("hidden_size": 7168, "intermediate_size": 18432, "num_attention_heads": 128, "q_lora_rank": 1536,
  "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
  "moe_intermediate_size": 2048, "n_routed_experts": 256, "n_shared_experts": 1, "first_k_dense_replace": 3,
  "num_experts_per_tok": 8, "num_hidden_layers": 61)";
}
std::string llama_70b() {
  return R"("hidden_size": 8192, "intermediate_size": 28672, "num_attention_heads": 64,
  "num_key_value_heads": 8, "head_dim": null, "num_hidden_layers": 80)";
}
std::string qwen3_235b() {
  return R"("hidden_size": 4096, "intermediate_size": 12288, "num_attention_heads": 64, "num_key_value_heads": 4,
  "head_dim": 128, "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 1536,
  "decoder_sparse_step": 1, "mlp_only_layers": [])";
}
std::string quantised(const std::string& details) { return R"(, "quantization_config": {)" + details + "}"; }
std::string block_fp8() { return quantised(R"("quant_method": "fp8", "weight_block_size": [128, 128])"); }

TEST_CASE_METHOD(Reader, "A model's weights are split by columns, rows and heads", "[tuner]") {
  CHECK(shapes(deepseek_v3() + block_fp8(), "block_fp8_matmul") ==
        Lines{"576 7168", "1536 7168", "2112 7168", "3072 1536", "4096 512", "7168 2048", "4608 7168",
              "7168 2304", "512 7168", "7168 256"});
  CHECK(shapes(deepseek_v3(), "decode_attention", {"heads", "kv-heads", "key-size", "value-size", "mla"}) ==
        Lines{"16 1 576 512 1"});
  CHECK(shapes(deepseek_v3(), "prefill_attention", {"heads", "kv-heads", "key-size", "value-size"}) ==
        Lines{"16 16 192 128"});
  request.tp_size = 4;
  CHECK(shapes(llama_70b() + R"(, "vocab_size": 32001)", "matmul") ==
        Lines{"2560 8192", "8192 2048", "14336 8192", "8192 7168", "8016 8192"});
  CHECK(shapes(R"("text_config": {)" + qwen3_235b() + "}", "matmul") == Lines{"2304 4096", "4096 2048"});
  CHECK(warnings.empty());
  // With more GPUs than key heads, each still has a whole one.
  request.tp_size = 16;
  CHECK(shapes(llama_70b(), "matmul").contains("768 8192"));
  request.tp_size = 3;
  CHECK_THROWS_WITH(shapes(llama_70b(), ""),
                    Contains("config.json: \"num_attention_heads\" is 64, which 3 GPUs"));
  CHECK_THROWS_WITH(shapes(R"("width": 768)", ""), Contains("\"hidden_size\" is missing"));
  CHECK_THROWS_WITH(shapes(R"("hidden_size": "8k")", ""), Contains("\"hidden_size\" is \"8k\""));
}

TEST_CASE_METHOD(Reader, "Experts are split, dealt out, fused with the shared one and refined", "[tuner]") {
  const std::vector<std::string> flags = {"E", "N", "top-k", "block-n", "block-k"};
  CHECK(shapes(deepseek_v3() + block_fp8(), "fused_moe", flags) ==
        Lines{"256 256 8 128 128", "257 256 9 128 128"});
  CHECK(shapes(qwen3_235b() + block_fp8(), "fused_moe", flags) == Lines{"128 192 8 64 64"});
  CHECK(shapes(qwen3_235b() + block_fp8(), "group_quant", {"K"}) == Lines{"4096", "1024"});
  request.ep_size = 2;
  CHECK(shapes(qwen3_235b() + block_fp8(), "fused_moe", flags) == Lines{"64 384 8 128 128"});
  request.ep_size = 3;
  CHECK_THROWS_WITH(shapes(qwen3_235b(), ""), Contains("must divide --tp-size"));
  request.ep_size.reset();
  request.enable_expert_parallel = true;
  CHECK(shapes(deepseek_v3() + block_fp8(), "fused_moe", flags) == Lines{"32 2048 8 128 128"});
  CHECK(shapes(deepseek_v3(), "router_gemm") == Lines{"256 7168"});
}

TEST_CASE_METHOD(Reader, "The checkpoint's format chooses the kernel", "[tuner]") {
  const auto group = [](const std::string& weights, const std::string& inputs = "null") {
    return fmt::format(R"("config_groups": {{"a": {{"weights": {{{}}}, "input_activations": {}}}}})", weights,
                       inputs);
  };
  const std::vector<std::string> packing = {"format", "group-size", "zeros", "order"};
  const auto [details, kernel, flags,
              line] = GENERATE_COPY(table<std::string, std::string, std::vector<std::string>, std::string>({
      {R"("quant_method": "gptq", "bits": 4, "group_size": 32, "desc_act": true)", "dequant_matmul", packing,
       "int4 32 0 1"},
      {R"("quant_method": "gptq", "bits": 8, "group_size": -1)", "dequant_matmul", packing, "int8 0 0 0"},
      {R"("quant_method": "awq", "bits": 4, "group_size": 128)", "dequant_matmul", packing, "int4 128 1 0"},
      {group(R"("num_bits": 4, "type": "float", "group_size": 16)"), "dequant_matmul", packing,
       "nvfp4 16 0 0"},
      {group(R"("num_bits": 8, "type": "float", "strategy": "channel")"), "dequant_matmul", packing,
       "fp8 0 0 0"},
      {group(R"("num_bits": 8, "type": "int", "strategy": "channel")", R"({"num_bits": 8, "dynamic": true})"),
       "token_quant",
       {"out-dtype"},
       "i8"},
      {group(R"("num_bits": 8, "type": "float")", R"({"num_bits": 8, "dynamic": false})"),
       "tensor_quant",
       {"static"},
       "1"},
      {R"("quant_method": "fp8")", "fp8_scaled_matmul", {"out-dtype"}, "f16"},
      {R"("quant_method": "blockwise_int8", "weight_block_size": [128, 64])",
       "block_int8_matmul",
       {"block-k"},
       "64"},
  }));
  CAPTURE(details);
  const std::string fields = llama_70b() + R"(, "torch_dtype": "float16")" + quantised(details);
  CHECK(shapes(fields, kernel, flags) == Lines{line});
  CHECK(shapes(fields, "matmul").empty());
  request.subject.kernel = kernel;
  CHECK(shapes(fields, kernel, flags) == Lines{line});
}

TEST_CASE_METHOD(Reader, "Layers that the checkpoint exempts keep 16 bits", "[tuner]") {
  const auto plain = [&](const std::string& patterns) {
    return shapes(llama_70b() + quantised(R"("quant_method": "fp8", "ignore": [)" + patterns + "]"),
                  "matmul");
  };
  CHECK(plain(R"("gate", "up", "lm_head")").empty());
  CHECK(plain(R"("re:.*self_attn.*")") == Lines{"1280 8192", "8192 1024"});
  CHECK(plain(R"("model.layers.*.self_attn")") == Lines{"1280 8192", "8192 1024"});
  CHECK(plain(R"("model.language_model.layers.79.mlp.down_proj")") == Lines{"8192 3584"});
  CHECK_THROWS_WITH(plain(R"("re:(")"), Contains("regular expression"));
  directory.write("hf_quant_config.json",
                  R"({"quantization": {"quant_algo": "NVFP4", "exclude_modules": ["mlp"]}})");
  CHECK(shapes(llama_70b(), "dequant_matmul", {"N", "format"}) == Lines{"1280 nvfp4", "8192 nvfp4"});
}

TEST_CASE_METHOD(Reader, "A hybrid model's projections are derived, and what is not is named", "[tuner]") {
  const std::string mamba = llama_70b() + R"(, "mamba_num_heads": 256, "mamba_head_dim": 64, "n_groups": 8,
    "ssm_state_size": 256, "mlp_hidden_act": "relu2", "time_step_limit": [-Infinity, NaN], "name": "\"NaN")";
  CHECK(shapes(mamba, "matmul") ==
        Lines{"1280 8192", "8192 1024", "4640 8192", "8192 2048", "3584 8192", "8192 3584"});
  CHECK_THAT(warnings, Contains("leaving out Mamba's convolution"));
  const std::string linear = qwen3_235b() + R"(, "linear_num_key_heads": 16, "linear_num_value_heads": 32,
    "linear_key_head_dim": 128, "linear_value_head_dim": 128)";
  CHECK(shapes(linear, "matmul") == Lines{"2304 4096", "4096 1024", "1536 4096", "8 4096", "4096 512"});

  const std::string strange =
      llama_70b() + R"(, "hidden_act": "gelu_new", "adapter_rank": 8, "layer_types": ["conv"],
    "hidden_size_per_layer_input": 256)";
  CHECK(shapes(strange, "matmul") == Lines{"1280 8192", "8192 1024", "8192 3584"});
  CHECK_THAT(warnings, Contains("up_proj: with gelu_new") && Contains("sized by adapter_rank") &&
                           Contains("type conv") && Contains("each layer's own input"));
  CHECK(shapes(llama_70b() + quantised(R"("quant_method": "bitnet")"), "matmul").empty());
  CHECK_THAT(warnings, Contains("o_proj: no kernel takes its weights, which are bitnet"));
}

TEST_CASE_METHOD(Reader, "Sliding and global layers each get their attention", "[tuner]") {
  request.tp_size = 2;
  CHECK(shapes(llama_70b() +
                   R"(, "sliding_window": 1024, "global_head_dim": 512, "num_global_key_value_heads": 2)",
               "decode_attention", {"kv-heads", "key-size", "window"}) == Lines{"1 512 0", "4 128 1024"});
  CHECK(shapes(llama_70b() + R"(, "sliding_window": 1024, "use_sliding_window": false)", "prefill_attention",
               {"window"}) == Lines{"0"});
}

TEST_CASE_METHOD(Reader, "The steps between a model's matmuls can be named too", "[tuner]") {
  request.subject.kernel = "route_experts";
  CHECK(shapes(deepseek_v3() + R"(, "n_group": 8, "topk_group": 4)", "route_experts",
               {"sigmoid", "bias", "groups"}) == Lines{"1 1 8"});
  request.subject.kernel = "gated_activation";
  CHECK(shapes(qwen3_235b() + R"(, "mlp_layer_types": ["dense", "sparse"])", "gated_activation", {"N"}) ==
        Lines{"1536"});
}

TEST_CASE_METHOD(Reader, "Sampling and MLA's absorbed weights are derived, named or not", "[tuner]") {
  const std::string fields = deepseek_v3() + R"(, "vocab_size": 129280)" + block_fp8();
  const bool is_named = GENERATE(false, true);
  request.subject.kernel = is_named ? "sample_tokens" : "";
  CHECK(shapes(fields, "sample_tokens", {"V"}) == Lines{"129280"});
  request.subject.kernel = is_named ? "batched_matmul" : "";
  CHECK(shapes(fields, "batched_matmul", {"heads", "N", "K"}) == Lines{"16 512 128", "16 128 512"});
  if (is_named) CHECK_THROWS_WITH(shapes(llama_70b(), ""), Contains("no shape of batched_matmul"));
}

// The sizes are those of the modules that transformers builds from these fields.
TEST_CASE_METHOD(Reader, "Other families' spellings are read", "[tuner]") {
  request.tp_size = 1;
  const std::string ernie = R"("hidden_size": 2560, "intermediate_size": 12288, "num_attention_heads": 20,
    "num_key_value_heads": 4, "moe_intermediate_size": 1536, "moe_k": 6, "moe_num_experts": 64,
    "moe_num_shared_experts": 2, "moe_layer_start_index": 1)";
  CHECK(shapes(ernie, "fused_moe", {"E", "N", "top-k"}) == Lines{"64 1536 6"});
  CHECK(shapes(ernie, "matmul") ==
        Lines{"3584 2560", "2560 2560", "24576 2560", "2560 12288", "6144 2560", "2560 3072"});
  const std::string granite =
      R"("hidden_size": 4096, "intermediate_size": [512, 512], "num_attention_heads": 32,
    "num_local_experts": 8, "num_experts_per_tok": 2, "shared_intermediate_size": 1024, "mamba_n_heads": 128,
    "mamba_d_head": 64, "mamba_n_groups": 1, "mamba_d_state": 256)";
  CHECK(shapes(granite, "matmul") ==
        Lines{"12288 4096", "4096 4096", "17024 4096", "4096 8192", "2048 4096", "4096 1024"});
  CHECK(shapes(granite, "fused_moe", {"N"}) == Lines{"512"});
  const std::string falcon = R"("hidden_size": 4544, "ffn_hidden_size": 18176, "num_attention_heads": 71,
    "num_kv_heads": 71, "multi_query": true, "activation": "gelu")";
  CHECK(shapes(falcon, "matmul") == Lines{"4672 4544", "4544 4544", "4544 18176"});
  CHECK_THROWS_WITH(shapes(R"("hidden_size": [64, 128])", ""), Contains("must be a whole number"));
}

TEST_CASE_METHOD(Reader, "A model with neither heads nor an MLP still gets its output layer", "[tuner]") {
  CHECK(shapes(R"("hidden_size": 4096, "vocab_size": 32768, "state_size": 128)", "matmul") ==
        Lines{"4096 4096"});
  CHECK_THAT(warnings, Contains("no num_attention_heads") && Contains("no intermediate_size") &&
                           Contains("state_size"));
}

TEST_CASE_METHOD(Reader, "Attention through experts is named, and not taken for the usual kind", "[tuner]") {
  request.tp_size = 1;
  CHECK(shapes(R"("model_type": "jetmoe", "hidden_size": 2048, "vocab_size": 32000, "kv_channels": 128,
    "num_attention_heads": 32, "num_key_value_heads": 16)",
               "matmul") == Lines{"32000 2048"});
  CHECK_THAT(warnings, Contains("pass through experts"));
}

TEST_CASE_METHOD(Reader, "The spellings of GPT-2's and MPT's kin are read", "[tuner]") {
  request.tp_size = 1;
  CHECK(shapes(R"("n_embd": 6144, "n_head": 48, "multi_query": true, "n_inner": 24576,
    "activation_function": "gelu_fast")",
               "matmul") == Lines{"6400 6144", "6144 6144", "6144 24576"});
  CHECK_THAT(warnings, Contains("the MLP's gelu_fast"));
  // Its cache's heads are a level down, where no rule reads.
  CHECK(shapes(R"("d_model": 6144, "n_heads": 48, "attn_config": {"kv_n_heads": 8}, "vocab_size": 32000)",
               "matmul") == Lines{"32000 6144"});
  CHECK_THAT(warnings, Contains("sized by n_heads"));
}

TEST_CASE("Upstream's list has its 13 shapes", "[tuner]") {
  Lines lines;
  for (const auto& [subject, layers] : chosen_shapes({.tp_size = 8}))
    lines.insert(subject.parameters.at("N") + " " + subject.parameters.at("K"));
  CHECK(lines == Lines{"576 7168", "24576 7168", "32768 512", "7168 16384", "7168 18432", "4608 7168",
                       "3072 7168", "4096 512", "3072 1536", "512 7168", "7168 2304", "7168 2048",
                       "7168 256"});
}

}  // namespace
}  // namespace tilewright::tuner
