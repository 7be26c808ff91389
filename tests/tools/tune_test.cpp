// Whole models, shards, export, and a tuner that is killed.
#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <set>
#include <sstream>
#include <thread>

#include "runtime/config/file.h"
#include "runtime/config/names.h"
#include "tests/support/choices.h"
#include "tests/tools/cli.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;
using namespace testing::cli;

Words joined(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Three quick configs of a small kernel.
const Words small_tune = {"tune", "group_quant", "--K", "128", "--space", R"({"BLOCK_SIZE_M": [1, 2, 4]})"};

std::vector<std::int64_t> batch_sizes_in(const ConfigTable& table) {
  std::vector<std::int64_t> sizes;
  for (const ConfigRow& row : table) sizes.push_back(row.m);
  return sizes;
}

TEST_CASE_METHOD(Cli, "A dry run lists a model's files and writes nothing", "[cli][tuner]") {
  const fs::path saved = configs().path() / "saved";
  const Json upstream =
      result_of({"tune", "-tp", "16", "--input-type", "fp8", "--out-dtype", "float16", "--block-n", "64",
                 "--batch-size", "8", "--save-path", saved, "--dry-run"})["files"];
  REQUIRE(upstream.size() == 13);
  CHECK_THAT(upstream.back()["file"].get<std::string>(),
             Contains("saved/N=7168,K=128,") && Contains("[64, 128].json"));
  CHECK(upstream.back()["batch_sizes"] == Json{8});
  CHECK(!fs::exists(saved));
  CHECK(result_of({"tune", "--dry-run"})["files"].back()["parameters"]["K"] == "256");

  const fs::path model = configs().write("config.json", R"({"model_type": "llama", "hidden_size": 4096,
    "intermediate_size": 14336, "num_attention_heads": 32, "num_key_value_heads": 8,
    "quantization_config": {"weight_block_size": [64, 64]}})");
  const Outcome listed = succeed({"tune", "--model", model, "--tp-size", "2", "--dry-run"});
  CHECK(std::ranges::count(listed.out, '\n') ==
        11);  // With three quantisers, SiLU, RoPE and attention's two.
  CHECK(result_of({"tune", "block_fp8_matmul", "--model", model, "--dry-run"})["files"].size() == 4);
  CHECK_THAT(listed.out, Contains("N=3072,K=4096,") && Contains("[64, 64].json"));
  CHECK_THAT(listed.err, Contains("qkv_proj"));
}

TEST_CASE_METHOD(Cli, "An exhaustive search has more candidates than a guided one starts from",
                 "[cli][tuner]") {
  const Words dry_run = {"tune", "--N", "512", "--K", "512", "--batch-size", "64", "--dry-run"};
  CHECK(result_of(joined(dry_run, {"--exhaustive"}))["files"][0]["candidates"] >
        result_of(dry_run)["files"][0]["candidates"]);
}

TEST_CASE_METHOD(Cli, "Shards that are merged make one whole file", "[cli][tuner]") {
  const fs::path root = configs().path();
  for (const std::string shard : {"0", "1"}) {
    const Json result =
        result_of(joined(small_tune, {"--batch-sizes", "1,2,30,4", "--shard", shard + "/2", "--save-path",
                                      root / shard, "--report", root / "reports" / (shard + ".html")}));
    CHECK(result["files"][0]["winners"].size() == 2);
    CHECK(result["files"][0]["winners"][0]["best"]["spread"].is_number());
    CHECK_THAT(read(root / "reports" / (shard + ".html")), Contains("<svg"));
  }
  CHECK(result_of(joined(small_tune, {"--batch-size", "1", "--shard", "1/2"}))["files"].empty());

  const fs::path bad = configs().write("bad/group_quant,K=1.json", R"({"1": {"colour": 2}})");
  CHECK_THAT(run({"config", "merge", root / "0", bad, "--save-path", root / "all"}).err, Contains("colour"));
  CHECK(!fs::exists(root / "all"));

  const Json merged =
      succeed({"config", "merge", root / "0", root / "1", "--save-path", root / "all", "--json"}).json();
  const ConfigFile file = read_config_file(merged["files"].at(0)["file"].get<std::string>());
  CHECK(batch_sizes_in(file.own.rows) == std::vector<std::int64_t>{1, 2, 4, 30});
  for (const ConfigRow& row : file.companion.value().rows) CHECK(row.measurement);
}

TEST_CASE_METHOD(Cli, "Export spells names as each engine does, and replaces nothing unasked",
                 "[cli][tuner]") {
  const std::string stem = "N=8,K=8,device_name=Test,dtype=fp8_w8a8,block_shape=[128,";
  const Config entry = {
      {"BLOCK_SIZE_M", 16}, {"BLOCK_SIZE_N", 32}, {"BLOCK_SIZE_K", 128}, {"GROUP_SIZE_M", 1}};
  Config with_ours = entry;
  with_ours.set("unroll", 1);
  merge_into_config_file(configs().path(), stem + " 128].json", {{1, with_ours}},
                         {{1, entry, Measurement{1}}});
  configs().write("matmul,N=8,K=8,device_name=Test,dtype=bf16.json", "{}");

  const fs::path out = configs().path() / "out";
  const Outcome vllm =
      succeed({"config", "export", configs().path(), "--engine", "vllm", "--save-path", out});
  CHECK_THAT(vllm.err,
             Contains("not on vLLM's") && Contains("--linear-backend triton") && Contains("passing over"));
  REQUIRE(config_files_in(out) == std::vector{out / (stem + "128].json")});
  CHECK(read(out / (stem + "128].json")) == print_config_table({{1, entry}}));

  const Words back = {"config",      "export",        out / (stem + "128].json"), "--engine", "sglang",
                      "--save-path", configs().path()};
  CHECK_THAT(run(back).err, Contains("--force"));
  CHECK(read_config_file(configs().path() / (stem + " 128].json")).companion);
  CHECK_THAT(succeed(joined(back, {"--force"})).err, Contains("--fp8-gemm-backend triton") &&
                                                         Contains("kernels/ops/gemm/configs") &&
                                                         !Contains("warning"));

  Config unsafe = entry;
  unsafe.set("BLOCK_SIZE_K", 64);
  configs().write(fs::path("out") / (stem + "128].json"), print_config_table({{1, unsafe}}));
  CHECK_THAT(run(joined(back, {"--force"})).err, Contains("entry \"1\"") && Contains("wrong numbers"));
}

TEST_CASE_METHOD(Cli, "A tuned INT8 file is exported under both of vLLM's spellings", "[cli][tuner]") {
  const fs::path saved = configs().path() / "saved";
  const fs::path out = configs().path() / "out";
  succeed({"tune", "--input-type", "int8", "--N", "16", "--K", "128", "--batch-size", "1", "--space",
           R"({"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 16})", "--save-path", saved});
  succeed({"config", "export", saved, "--engine", "vllm", "--save-path", out});
  const std::vector<fs::path> files = config_files_in(out);
  REQUIRE(files.size() == 2);
  CHECK_THAT(files[0].string(), Catch::EndsWith("dtype=int8_w8a8,block_shape=[128, 128].json"));
  CHECK_THAT(files[1].string(), Catch::EndsWith("dtype=int8_w8a8,block_shape=[128,128].json"));
  CHECK(read(files[0]) == read(files[1]));
}

TEST_CASE_METHOD(Cli, "Export names an AMD card by its model for vLLM alone", "[cli][tuner]") {
  const Config entry = {
      {"BLOCK_SIZE_M", 16}, {"BLOCK_SIZE_N", 32}, {"BLOCK_SIZE_K", 128}, {"GROUP_SIZE_M", 1}};
  merge_into_config_file(
      configs().path(), "N=8,K=8,device_name=AMD_Radeon_Graphics,dtype=fp8_w8a8,block_shape=[128, 128].json",
      {{1, entry}}, {{1, entry, Measurement{.provenance = {{"model", "AMD Instinct MI300X"}}}}});
  auto exported = [&](const char* engine) {
    return succeed(
               {"config", "export", configs().path(), "--engine", engine, "-o", configs().path() / engine})
        .out;
  };
  CHECK_THAT(exported("vllm"), Contains("device_name=AMD_Instinct_MI300X,dtype"));
  CHECK_THAT(exported("sglang"), Contains("device_name=AMD_Radeon_Graphics,dtype"));
}

TEST_CASE_METHOD(Cli, "Merge and export pass over a stale file in vLLM's spelling", "[cli][tuner]") {
  const std::string stem = "N=8,K=8,device_name=Test,dtype=fp8_w8a8,block_shape=[128,";
  auto table = [](int rows) {
    return print_config_table(
        {{1, {{"BLOCK_SIZE_M", rows}, {"BLOCK_SIZE_N", 32}, {"BLOCK_SIZE_K", 128}, {"GROUP_SIZE_M", 1}}}});
  };
  configs().write(stem + " 128].json", table(16));
  configs().write(stem + "128].json", table(32));
  const fs::path out = configs().path() / "out";
  succeed({"config", "merge", configs().path(), "-o", out});
  CHECK(read(out / (stem + " 128].json")) == table(16));
  succeed({"config", "export", configs().path(), "--engine", "vllm", "-o", out});
  CHECK(read(out / (stem + "128].json")) == table(16));
}

/// The command in the background.
class Background {
 public:
  Background(Words words, const fs::path& log) {
    words.insert(words.begin(), testing::installation_root() / "bin" / "tilewright");
    std::vector<char*> argv;
    for (std::string& word : words) argv.push_back(word.data());
    argv.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    const int error = posix_spawn(&id_, argv[0], &actions, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    REQUIRE(error == 0);
  }

  /// Returns the status that `waitpid` gives.
  int end_with(int signal) const {
    if (signal != 0) kill(id_, signal);
    int status = 0;
    waitpid(id_, &status, 0);
    return status;
  }

 private:
  pid_t id_ = 0;
};

/// The whole lines of the journal in that folder. None if there is no journal.
std::vector<std::string> journal_lines(const fs::path& directory) {
  std::vector<std::string> lines;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory / "tilewright")) {
    if (entry.path().extension() != ".journal") continue;
    std::istringstream text(read(entry.path()));
    for (std::string line; std::getline(text, line) && !text.eof();) lines.push_back(line);
  }
  return lines;
}

TEST_CASE_METHOD(Cli, "A tuner that is killed at any moment damages nothing and loses nothing",
                 "[cli][tuner]") {
  const fs::path log = configs().path() / "log";
  const Words tune = joined(small_tune, {"--device", "cpu", "--batch-sizes", "1,2,3,4,5,6,7,8"});
  // These rows are never tuned again, and must outlive every save that is cut short.
  const fs::path path = succeed(joined(small_tune, {"--device", "cpu", "--batch-size", "99", "--json"}))
                            .json()["file"]
                            .get<std::string>();
  const double kept = read_config_file(path).preferred().rows.back().measurement.value().microseconds;
  succeed(tune);
  const auto start = std::chrono::steady_clock::now();
  REQUIRE(Background(tune, log).end_with(0) == 0);
  const auto whole_run = std::chrono::steady_clock::now() - start;

  testing::Choices choices(1);
  std::vector<std::string> before;
  int cut_short = 0;
  for (int round = 0, kills = 0; kills < 100; ++round) {
    REQUIRE(round < 5000);
    const Background tuner(tune, log);
    std::this_thread::sleep_for(whole_run * choices.below(1000) / 1000);
    const int status = tuner.end_with(choices.percent(80) ? SIGKILL : SIGTERM);
    const std::string printed = read(log);
    CAPTURE(round, printed);
    REQUIRE((WIFSIGNALED(status) || status == 0));
    kills += WIFSIGNALED(status) ? 1 : 0;
    CHECK_THAT(printed, !Contains("warning") && !Contains("rejected {"));

    const ConfigFile file = read_config_file(path);
    REQUIRE(file.own.rows.size() == 9);
    REQUIRE(file.companion.value().rows.back().measurement.value().microseconds == kept);

    const std::vector<std::string> after = journal_lines(configs().path());
    if (after.empty()) {
      // The journal goes only once what it held is in the file.
      for (const std::string& line : before) {
        const Json record = Json::parse(line);
        if (!record.contains("best")) continue;
        const ConfigRow& saved = nearest_row(file.companion->rows, record["M"]);
        CHECK(saved.measurement.value().microseconds ==
              Approx(record["best"]["microseconds"].get<double>()).margin(1e-3));
      }
    } else {
      REQUIRE(after.size() >= before.size());
      CHECK(std::equal(before.begin(), before.end(), after.begin()));
      std::set<std::string> subjects;
      for (const std::string& line : after) {
        const Json record = Json::parse(line);
        CHECK(subjects.insert(Json{record.value("M", Json()), record.value("config", Json())}.dump()).second);
      }
      for (int m = 1; m <= 8; ++m) {
        if (printed.find(fmt::format("finals: M={}:", m)) == std::string::npos) continue;
        CHECK(subjects.contains(Json{m, nullptr}.dump()));
      }
      cut_short += after.size() > before.size() ? 1 : 0;
    }
    before = after;
  }
  CHECK(cut_short > 0);
  succeed(tune);
  CHECK(journal_lines(configs().path()).empty());
}

}  // namespace
}  // namespace tilewright
