// Problems that share a file's name, and timing their winners again.
#include "runtime/config/file.h"
#include "runtime/config/problem.h"
#include "tests/tools/cli.h"
#include "tests/tools/released_files.h"
#include "tuner/operations/catalog.h"
#include "tuner/search/save.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;
using namespace testing::cli;

const char* marking_knob(const std::string& kernel) {
  return kernel == "rope_concat" || kernel == "token_logprobs" ? "num_warps" : "num_stages";
}

/// Saves a winner at 16 that can be told by one knob.
void save(const std::string& kernel, const Flags& flags, int mark, const fs::path& folder,
          double microseconds = 1) {
  const auto workload = tuner::library_kernel(kernel).workload(flags);
  const DeviceProperties& cpu = Device::cpu().properties();
  Config portable;
  for (const Config& config : workload->candidates(cpu, 16)) {
    if (workload->portable_entry(config)) portable = config;
  }
  const Config best = workload->default_config(cpu, 16, {{marking_knob(kernel), mark}});
  tuner::save_winners(*workload, cpu, {{16, {best, microseconds}, {portable, microseconds}}}, folder);
}

/// 0 for the cost model's choice.
std::int64_t mark_for(const std::string& kernel, const Flags& flags) {
  const auto [config, source] =
      tuner::library_kernel(kernel).workload(flags)->chosen_config(Device::cpu(), 16);
  if (source == "cost model") return 0;
  return config.find(marking_knob(kernel)).value();
}

TEST_CASE("Problems that share a file keep their own winners", "[config]") {
  const auto [kernel, flag, value] = GENERATE(table<std::string, std::string, std::string>({
      {"fused_moe", "H", "64"},
      {"fused_moe", "top-k", "1"},
      {"fused_moe", "dtype", "f16"},
      {"fused_moe", "activation", "gelu"},
      {"fused_moe", "index-dtype", "i64"},
      {"block_fp8_matmul", "dtype", "e5m2"},
      {"block_fp8_matmul", "out-dtype", "float16"},
      {"block_fp8_matmul", "e8m0", "1"},
      {"block_int8_matmul", "scale-layout", "column"},
      {"matmul", "b-layout", "row"},
      {"matmul", "out-dtype", "f32"},
      {"int8_scaled_matmul", "bias", "1"},
      {"router_gemm", "out-dtype", "bf16"},
      {"group_quant", "scale-layout", "column"},
      {"lora_shrink", "dtype", "f16"},
      {"lora_expand", "dtype", "f16"},
      {"grouped_gemm", "dtype", "f16"},
      {"decode_attention", "dtype", "f16"},
      {"decode_attention", "logit-cap", "30"},
      {"rope_concat", "table-dtype", "bf16"},
  }));
  CAPTURE(kernel, flag);
  const testing::ConfigDirectory directory;
  save(kernel, {}, 1, directory.path());
  save(kernel, {{flag, value}}, 2, directory.path());
  save(kernel, {{flag, value}}, 8, directory.path());
  CHECK(mark_for(kernel, {}) == 1);
  CHECK(mark_for(kernel, {{flag, value}}) == 8);
  const std::string name = tuner::library_kernel(kernel).workload()->file_name(Device::cpu().properties());
  CHECK(each_problem(read_config_file(directory.path() / name).preferred().rows.at(0)).size() == 2);
}

TEST_CASE("Sizes that are rounded to one variant share its winner", "[config]") {
  const testing::ConfigDirectory directory;
  save("token_logprobs", {{"top-k", "5"}}, 2, directory.path());
  CHECK(mark_for("token_logprobs", {{"top-k", "8"}}) == 2);
  CHECK(mark_for("token_logprobs", {{"top-k", "9"}}) == 0);
}

TEST_CASE("A winner for other types stands in, and one for other sizes does not", "[config]") {
  const testing::ConfigDirectory directory;
  save("fused_moe", {{"H", "256"}}, 5, directory.path());
  CHECK(mark_for("fused_moe", {{"H", "256"}, {"dtype", "f16"}}) == 5);
  CHECK(mark_for("fused_moe", {{"H", "64"}}) == 0);
}

TEST_CASE_METHOD(Cli, "Tuning an MoE of other sizes, and merging, lose no winner", "[cli][tuner]") {
  const auto words = [](const char* command, const char* hidden, const char* top_k, const Words& more) {
    Words all = {command, "fused_moe", "--E", "2",        "--N", "32",    "--H",
                 hidden,  "--top-k",   top_k, "--device", "cpu", "--json"};
    all.insert(all.end(), more.begin(), more.end());
    return all;
  };
  const Words quickly = {"--batch-sizes", "16", "--space", R"({"BLOCK_SIZE_M": [16]})"};
  const Json first = succeed(words("tune", "256", "2", quickly)).json();
  succeed(words("tune", "64", "1", quickly));
  save("fused_moe", {{"E", "2"}, {"N", "32"}, {"H", "128"}}, 7, configs().path() / "elsewhere");
  succeed({"config", "merge", configs().path() / "elsewhere", "-o", configs().path()});

  std::vector<std::string> sizes;
  for (const ConfigRow& row :
       each_problem(read_config_file(first["file"].get<std::string>()).preferred().rows.at(0)))
    sizes.push_back(recorded_flags(row).at("H") + "x" + recorded_flags(row).at("top-k"));
  CHECK(sizes == Words{"128x2", "64x1", "256x2"});
  CHECK(succeed(words("check", "256", "2", {"--M", "16"})).json()["results"][0]["config_source"] ==
        first["companion"]);
}

TEST_CASE_METHOD(Cli, "Companions of the first release open whole, and merge by their types", "[cli]") {
  const Flags flags = {{"N", "64"}, {"K", "64"}};
  const std::string name =
      tuner::library_kernel("matmul").workload(flags)->file_name(Device::cpu().properties());
  for (const auto& [folder, file] :
       {std::pair("bf16", testing::released_for_bf16), std::pair("f32", testing::released_for_f32)}) {
    configs().write(fs::path(folder) / name, file.sibling);
    configs().write(fs::path(folder) / "tilewright" / name, file.companion);
    CHECK(Json::parse(print_companion(parse_companion(file.companion))) == Json::parse(file.companion));
  }
  succeed({"config", "merge", configs().path() / "bf16", configs().path() / "f32", "-o", configs().path()});
  const auto width_for = [&](const char* type) {
    Flags typed = flags;
    typed["out-dtype"] = type;
    return tuner::library_kernel("matmul")
        .workload(typed)
        ->chosen_config(Device::cpu(), 16)
        .config.find("BLOCK_SIZE_N");
  };
  CHECK(width_for("bf16") == 64);
  CHECK(width_for("f32") == 128);

  const Json timed = run({"config", "time", configs().path(), "--device", "cpu", "--json"}).json()["results"];
  REQUIRE(timed.size() == 3);
  CHECK(timed[1]["parameters"]["out-dtype"] == "f32");
  for (const Json& row : timed) CHECK(row["microseconds"] > 0);
}

TEST_CASE_METHOD(Cli, "config time lists the entries that are slower than recorded", "[cli]") {
  // No machine is so slow, or so fast.
  save("group_quant", {{"K", "128"}}, 1, configs().path(), 1e9);
  const Words time = {"config", "time", configs().path(), "--device", "cpu"};
  CHECK_THAT(succeed(time).out, Contains("1 ok; 0 more than 10% slower"));
  save("group_quant", {{"K", "256"}}, 1, configs().path(), 1e-3);
  const Outcome outcome = run(time);
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.out, Contains("spilled B") && Contains("K=256") && !Contains("K=128") &&
                              Contains("1 ok; 1 more than 10% slower"));
}

}  // namespace
}  // namespace tilewright
