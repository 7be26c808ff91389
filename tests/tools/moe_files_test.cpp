#include "runtime/config/file.h"
#include "runtime/config/names.h"
#include "tests/tools/cli.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;
using testing::cli::Cli;

TEST_CASE_METHOD(Cli, "A model's MoE file is named for one GPU's share, before any tuning",
                 "[cli][fused_moe]") {
  const fs::path model = configs().write("config.json", R"({"model_type": "qwen3_moe", "hidden_size": 2048,
    "num_attention_heads": 32, "num_experts": 256, "num_experts_per_tok": 6, "moe_intermediate_size": 512,
    "quantization_config": {"weight_block_size": [128, 128]}})");
  const Json files = result_of({"tune", "fused_moe", "--model", model, "-tp", "2", "--dry-run"})["files"];
  REQUIRE(files.size() == 1);
  CHECK(fs::path(files[0]["file"].get<std::string>()).filename() ==
        "E=256,N=256,device_name=" + device_name_in_files(testing::device().properties().name) +
            ",dtype=fp8_w8a8,block_shape=[128, 128].json");
  CHECK(files[0]["parameters"]["H"] == "2048");
  CHECK(files[0]["parameters"]["top-k"] == "6");
  CHECK(files[0]["parameters"]["routing"] == "both");

  CHECK(result_of({"tune", "router_gemm", "--model", model, "--dry-run"})["files"][0]["parameters"]["N"] ==
        "256");

  const auto quantised_by = [&](const std::string& method) {
    configs().write("config.json", R"({"model_type": "mixtral", "hidden_size": 64, "num_attention_heads": 8,
      "intermediate_size": 64, "num_local_experts": 8, "num_experts_per_tok": 2,
      "quantization_config": {"quant_method": ")" +
                                       method + "\"}}");
    return run({"tune", "fused_moe", "--model", model, "--dry-run"});
  };
  CHECK_THAT(quantised_by("w8a8_int8").out, Contains("dtype=int8_w8a8,per_channel_quant=True.json"));
  CHECK_THAT(quantised_by("awq").err, Contains("Give --scales"));

  configs().write("config.json", R"({"model_type": "llama", "hidden_size": 64, "num_attention_heads": 8,
    "intermediate_size": 64})");
  CHECK_THAT(run({"tune", "fused_moe", "--model", model, "--dry-run"}).err, Contains("has no experts"));
}

TEST_CASE_METHOD(Cli, "A MoE tune keeps the default unless it is beaten, and its file is used and exported",
                 "[cli][fused_moe]") {
  const auto with_shape = [](testing::cli::Words words) {
    words.insert(words.end(), {"fused_moe", "--E", "16", "--N", "32", "--H", "64", "--top-k", "4", "--scales",
                               "channel", "--weight-dtype", "i8"});
    return words;
  };
  const Json tuned =
      result_of(with_shape({"tune", "--batch-size=32", R"(--space={"BLOCK_SIZE_N": [32, 64]})"}));
  const Json winners = tuned["winners"][0];
  REQUIRE(winners["default"]["microseconds"].is_number());
  CHECK(winners["best"]["microseconds"] <= winners["default"]["microseconds"]);
  CHECK(result_of(with_shape({"check", "--M=32", "--routing=skewed"}))["results"][0]["config"] ==
        winners["best"]["config"]);

  const std::string stem =
      "E=16,N=32,device_name=" + device_name_in_files(testing::device().properties().name);
  for (const auto& [engine, ending] :
       {std::pair{"sglang", ",dtype=int8_w8a8,per_channel_quant=True.json"}, {"vllm", ".json"}}) {
    const fs::path out = configs().path() / engine;
    succeed({"config", "export", configs().path(), "--engine", engine, "--save-path", out});
    REQUIRE(config_files_in(out) == std::vector{out / (stem + ending)});
    CHECK(Json::parse(testing::cli::read(out / (stem + ending)))["32"].size() == 6);
  }
}

TEST_CASE_METHOD(Cli, "MoE files are exported under the names that vLLM asks for", "[cli][fused_moe]") {
  const auto table = [](int rows) {
    return print_config_table(
        {{1, {{"BLOCK_SIZE_M", rows}, {"BLOCK_SIZE_N", 64}, {"BLOCK_SIZE_K", 128}, {"GROUP_SIZE_M", 1}}}});
  };
  const auto [ours, theirs] = GENERATE(Catch::Generators::table<std::string, std::string>(
      {{"A100,dtype=int8_w8a8,block_shape=[128, 128]", "A100,block_shape=[128,128]"},
       {"A100,dtype=int8_w8a8,per_channel_quant=True", "A100"},
       {"NVIDIA_H200_NVL,dtype=fp8_w8a8,per_channel_quant=True", "NVIDIA_H200,dtype=fp8_w8a8"},
       {"NVIDIA_H200_NVL_down", "NVIDIA_H200_down"}}));
  const std::string stem = "E=4,N=128,device_name=";
  configs().write(stem + ours + ".json", table(16));
  const fs::path out = configs().path() / "out";
  const testing::cli::Words words = {"config", "export", configs().path(), "--engine", "vllm",
                                     "-o",     out,      "--force"};
  succeed(words);
  CHECK(config_files_in(out) == std::vector{out / (stem + theirs + ".json")});

  if (!ours.ends_with("int8_w8a8,per_channel_quant=True")) return;
  configs().write(stem + theirs + ".json", table(32));
  CHECK_THAT(succeed(words).err, Contains(ours) && Contains("a folder of its own"));
  CHECK(testing::cli::read(out / (stem + theirs + ".json")) == table(32));
}

TEST_CASE_METHOD(Cli,
                 "A MoE file may carry the engines' own notes, and prebuilding it needs what its name lacks",
                 "[cli][fused_moe]") {
  const fs::path file = configs().write(
      "E=4,N=128,device_name=NVIDIA_H200,dtype=int8_w8a8,block_shape=[64,64].json",
      R"({"triton_version": "3.5.0", "1": {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 256,
          "GROUP_SIZE_M": 1, "USE_TMA": true}})");
  CHECK(result_of({"check", "fused_moe", "--M", "3", "--scales", "block", "--config-file",
                   file})["results"][0]["status"] == "ok");
  CHECK_THAT(run({"prebuild", "--configs", configs().path(), "--dry-run"}).err, Contains("--H and --top-k"));
  CHECK_THAT(
      succeed({"prebuild", "--configs", configs().path(), "--H", "256", "--top-k", "2", "--dry-run"}).out,
      Contains("moe_gate_up") && Contains("i8"));
}

TEST_CASE_METHOD(Cli,
                 "An engine's MoE entry has its stages cut to what fits, and both types of id are prebuilt",
                 "[cli][fused_moe]") {
  configs().write(
      "E=4,N=256,device_name=NVIDIA_H200.json",
      R"({"1": {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 256, "GROUP_SIZE_M": 1, "num_stages": 5}})");
  const fs::path cache = configs().path() / "cache";
  succeed({"prebuild", "--configs", configs().path(), "--H", "1024", "--top-k", "2", "--max-M", "4",
           "--cache-dir", cache});
  CHECK_THAT(succeed({"cache", "list", "--cache-dir", cache}).out,
             Contains("moe_sort(i64") && Contains("moe_sort(i32"));
}

TEST_CASE_METHOD(Cli, "Upstream's MoE files are valid", "[cli][fused_moe][upstream-configs]") {
  int count = 0;
  for (const auto& file : fs::recursive_directory_iterator(std::getenv("TILEWRIGHT_TEST_UPSTREAM_CONFIGS"))) {
    if (!file.path().filename().string().starts_with("E=")) continue;
    succeed({"config", "check", file.path()});
    ++count;
  }
  CHECK(count > 0);
}

}  // namespace
}  // namespace tilewright
