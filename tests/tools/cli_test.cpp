#include <fmt/format.h>

#include <bit>
#include <catch2/catch.hpp>

#include "runtime/config/file.h"
#include "tests/tools/cli.h"
#include "tuner/operations/catalog.h"

namespace tilewright {
namespace {

using Catch::Contains;
using namespace testing::cli;

std::string entry(int block_m, const std::string& more = "") {
  return fmt::format(
      R"({{"BLOCK_SIZE_M": {}, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1{}}})", block_m,
      more);
}

bool is_on_amd() { return testing::device().properties().kind == DeviceKind::hip; }

void check_is_loadable_upstream(const Json& entry) {
  Words keys;
  for (const auto& item : entry.items()) keys.push_back(item.key());
  if (is_on_amd()) {
    for (const char* key : {"waves_per_eu", "matrix_instr_nonkdim", "kpack"}) std::erase(keys, key);
  }
  CHECK(keys ==
        Words{"BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K", "GROUP_SIZE_M", "num_warps", "num_stages"});
  for (const char* key : {"BLOCK_SIZE_M", "BLOCK_SIZE_N"}) {
    CHECK(entry.at(key) >= 16);
    CHECK(std::has_single_bit(entry.at(key).get<unsigned>()));
  }
  CHECK(entry.at("BLOCK_SIZE_K") == 128);
  CHECK(entry.at("num_stages") <= 5);
}

TEST_CASE_METHOD(Cli, "A tuned file loads upstream, and a second process uses it and compiles nothing",
                 "[cli]") {
  const Json first = result_of({"tune", "--N", "32", "--K", "256", "--batch-sizes", "16"});
  const Json second = result_of({"tune", "--N", "32", "--K", "256", "--batch-sizes", "2"});
  CHECK(first["rejections"].empty());
  const std::filesystem::path file =
      configs().path() / fmt::format("N=32,K=256,device_name={},dtype=fp8_w8a8,block_shape=[128, 128].json",
                                     device_name_in_files(testing::device().properties().name));
  REQUIRE(first["file"] == file.string());
  const Json table = Json::parse(read(file));
  REQUIRE(table.size() == 2);
  CHECK(table.begin().key() == "2");
  for (const Json& entry : table) check_is_loadable_upstream(entry);

  const Json used = result_of({"check", "--N", "32", "--K", "256", "--M", "2,16"});
  CHECK(used["variants_compiled"] == 0);
  CHECK(used["results"][0]["config"] == second["winners"][0]["best"]["config"]);
  CHECK(used["results"][1]["config"] == first["winners"][0]["best"]["config"]);
  CHECK(used["results"][1]["config_source"] == companion_path(file).string());
  CHECK_THAT(succeed({"config", "check", file}).out, Contains("2 entries; companion: current"));
}

TEST_CASE_METHOD(Cli, "Tuning prints progress on stderr and winners on stdout", "[cli]") {
  const Outcome outcome = succeed(
      {"tune", "group_quant", "--K", "128", "--batch-sizes", "1", "--device", testing::device().id()});
  CHECK_THAT(outcome.err, Contains("round 1: M=1"));
  CHECK_THAT(outcome.out, Contains("default us") && Contains("wrote ") && !Contains("round 1"));
}

TEST_CASE_METHOD(Cli, "A bad save path fails before the sweep", "[cli]") {
  const std::filesystem::path below_a_file = configs().write("file", "") / "configs";
  const Outcome outcome = run({"tune", "--save-path", below_a_file});
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err,
             Contains("cannot save config files in " + below_a_file.string()) && !Contains("round 1"));
}

TEST_CASE_METHOD(Cli, "Every listed kernel passes a bare check", "[cli]") {
  const Json kernels = succeed({"kernels", "--json"}).json();
  REQUIRE(kernels.size() >= 3);
  for (const Json& kernel : kernels) {
    const Json result = result_of({"check", kernel["name"]})["results"][0];
    CHECK(result["status"] == "ok");
    const auto source = result["config_source"].get<std::string>();
    INFO(source);
    // A GPU may have a shipped file for the default shape.
    CHECK((source == "cost model" || std::filesystem::is_regular_file(source)));
    std::int64_t elements = 0;
    for (const tuner::Operand& operand :
         tuner::library_kernel(kernel["name"].get<std::string>()).workload()->operands(64)) {
      if (operand.is_output()) elements += operand.rows * operand.columns;
    }
    CHECK(result["elements_compared"] == elements);
  }
}

TEST_CASE_METHOD(Cli, "Bench gives a row for each batch size and partial config", "[cli]") {
  const Json rows = result_of({"bench", "--M", "1,16", "--config", R"({"unroll": 2})", "--config", "{}",
                               "block_fp8_matmul"})["results"];
  REQUIRE(rows.size() == 4);
  CHECK(rows[2]["M"] == 16);
  CHECK(rows[2]["config"]["unroll"] == 2);
  CHECK(rows[2]["config"]["BLOCK_SIZE_M"] == rows[3]["config"]["BLOCK_SIZE_M"]);
  CHECK(rows[2]["tflops"].get<double>() * rows[2]["microseconds"].get<double>() ==
        Approx(2.0 * 16 * 512 * 256 / 1e6));
}

TEST_CASE_METHOD(Cli, "Check runs each distinct entry of config files once", "[cli]") {
  const auto first =
      configs().write("a [1, 2].json", fmt::format(R"({{"1": {}, "2": {}}})", entry(16), entry(32)));
  const auto second =
      configs().write("b.json", fmt::format(R"({{"1": {}}})", entry(32, R"(, "waves_per_eu": 0)")));
  CHECK(result_of({"check", "--config-file", first, second})["results"].size() == 2);
}

TEST_CASE_METHOD(Cli, "An entry too large for shared memory is cut to fit, unless it is asked for",
                 "[cli][gpu]") {
  // On AMD, further stages are in registers.
  const std::string huge =
      is_on_amd() ? R"({"BLOCK_SIZE_M": 512, "BLOCK_SIZE_N": 256, "BLOCK_SIZE_K": 256, "GROUP_SIZE_M": 1})"
                  : entry(128, R"(, "num_stages": 32)");
  const Json row =
      result_of({"check", "--config-file", configs().write("a.json", "{\"1\": " + huge + "}")})["results"][0];
  CHECK(row["status"] == "ok");
  const Outcome asked = run({"check", "--config", huge, "--device", testing::device().id()});
  CHECK(asked.status == 1);
  CHECK_THAT(asked.out, Contains("refused") && Contains("shared memory"));
}

TEST_CASE_METHOD(Cli, "Compile writes each stage with no device", "[cli]") {
  CHECK_THAT(succeed({"compile", "matmul", "--target", "cpu", "--emit", "tile"}).out, Contains("tile.dot"));
  CHECK_THAT(succeed({"compile", "group_quant", "--target", "cpu", "--emit", "llvm"}).out,
             Contains("define "));
  const std::filesystem::path binary = configs().path() / "kernel.so";
  CHECK(succeed({"compile", "group_quant", "--target", "cpu", "--emit", "binary", "-o", binary}).out.empty());
  CHECK(read(binary).substr(1, 3) == "ELF");
}

TEST_CASE_METHOD(Cli, "Compile chooses a config that fits the target", "[cli]") {
  const Json result =
      succeed({"compile", "--N", "4096", "--K", "4096", "--M", "4096", "--target", "sm_89", "--json"}).json();
  CHECK(result["report"]["shared_bytes"] <= 101376);
  CHECK_THAT(result["output"].get<std::string>(), Contains(".target sm_89") && Contains("mma.sync"));
  CHECK_THAT(run({"compile", "--target", "sm_75"}).err, Contains("sm_75") && Contains("sm_80"));
}

TEST_CASE_METHOD(Cli, "Config show prints the nearest entry, and config check names what is wrong", "[cli]") {
  const auto good =
      configs().write("good.json", fmt::format(R"({{"96": {}, "64": {}}})", entry(32), entry(16)));
  CHECK(succeed({"config", "show", good, "--M", "80"}).json() == Json::parse(entry(32)));
  CHECK(succeed({"config", "show", good, "--M", "79"}).json() == Json::parse(entry(16)));

  const auto bad =
      configs().write("bad.json", fmt::format(R"({{"8": {}}})", entry(16, R"(, "num_warps": 3)")));
  const Outcome outcome = run({"config", "check", bad, good, "missing.json", "--json"});
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, Contains(R"(bad.json: entry "8": "num_warps" is 3)") && Contains("missing.json"));
  CHECK(outcome.json()[1]["valid"] == true);
}

TEST_CASE_METHOD(Cli, "Devices lists the CPU last", "[cli]") {
  CHECK(succeed({"devices", "--json"}).json().back()["id"] == "cpu");
}

TEST_CASE_METHOD(Cli, "The doctor checks every kernel, and says which it could not", "[cli]") {
  const Json report = succeed({"doctor", "--device", "cpu", "--json"}).json();
  CHECK(report["checks"].size() == 2 * succeed({"kernels", "--json"}).json().size());
  CHECK_THAT(report["facts"]["host"].get<std::string>(), Contains("glibc"));
  CHECK(report["timings"][0]["floor_microseconds"] > 0);

  const testing::TemporaryDirectory empty;
  const testing::ScopedVariable cache("TILEWRIGHT_CACHE_DIR", empty.path()),
      on_miss("TILEWRIGHT_ON_MISS", "fail");
  const Outcome outcome = run({"doctor", "--device", "cpu", "--only-checks"});
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.out, Contains("\n0 of ") && Contains("failed: tilewright check matmul --M 150"));
}

TEST_CASE_METHOD(Cli, "Bad usage exits with 2 and names the cause", "[cli]") {
  const auto [words, message] = GENERATE(table<Words, std::string>({
      {{}, "Find the fastest configs"},
      {{"tuen"}, "tuen"},
      {{"check", "gemm"}, "The kernels are block_fp8_matmul, block_int8_matmul, "},
      {{"check", "matmul", "--block-n", "64"}, "matmul has no --block-n"},
      {{"check", "--N", "1e3"}, "--N is \"1e3\""},
      {{"check", "--block-k", "0"}, "--block-k is \"0\""},
      {{"check", "--M", "-1"}, "--M"},
      {{"check", "--N", "200000", "--K", "200000"}, "GiB"},
      {{"tune", "lora_grouped_gemm"}, "has no knobs"},
      {{"check", "--out-dtype", "i8"}, "must be bf16 or f16 or f32"},
      {{"check", "--scale-layout", "diagonal"}, "row or column"},
      {{"check", "group_quant", "--K", "192"}, "does not divide"},
      {{"check", "--config", "{unroll: 2}"}, "--config: not valid JSON"},
      {{"check", "--config", R"({"num_stages": 0})"}, "\"num_stages\" is 0"},
      {{"check", "--device", "tpu"}, "tpu"},
      {{"tune", "--batch-sizes", "0"}, "--batch-sizes"},
      {{"tune", "--K", "0"}, "nothing to tune"},
      {{"tune", "--shard", "2/2"}, "i from 0 to n - 1"},
      {{"tune", "--shard", "1"}, "i/n"},
      {{"tune", "--space", R"({"num_warps": [4, 3]})"}, "--space: \"num_warps\" is 3"},
      {{"tune", "--space", "missing.json"}, "missing.json"},
      {{"tune", "--space", "{}", "--exhaustive"}, "excludes"},
      {{"tune", "--devices", "cpu,cpu"}, "cpu twice"},
      {{"tune", "--model", "config.json", "--N", "64"}, "leave out --N"},
      {{"tune", "lora_shrink", "--tp-size", "2"}, "give no shape of lora_shrink"},
      {{"tune", "matmul", "--input-type", "fp8"}, "not matmul"},
      {{"worker"}, "not by hand"},
      {{"compile", "--emit", "sass"}, "--emit"},
      {{"config", "show", "a.json"}, "--M"},
  }));
  const Outcome outcome = run(words);
  CAPTURE(words);
  CHECK(outcome.status == 2);
  CHECK(outcome.out.empty());
  CHECK_THAT(outcome.err, Contains(message));
}

}  // namespace
}  // namespace tilewright
