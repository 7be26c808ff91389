// Which config a host function gets, and what the tuner is offered.
#include <fmt/format.h>

#include <algorithm>
#include <catch2/catch.hpp>
#include <set>

#include "runtime/known_devices.h"
#include "tests/support/config_directory.h"
#include "tests/support/kernel_case.h"
#include "tilewright/cache.h"
#include "tilewright/kernels.h"
#include "tilewright/library.h"
#include "tilewright/quantized.h"

namespace tilewright {
namespace {

using Catch::Contains;
using testing::ConfigDirectory;

DeviceProperties h100() {
  return {.kind = DeviceKind::cuda,
          .name = "NVIDIA H100 80GB HBM3",
          .target = "sm_90a",
          .processors = 132,
          .shared_bytes = 227 * 1024};
}

std::unique_ptr<tuner::Workload> block_fp8(int n, int k) {
  return tuner::library_kernel("block_fp8_matmul")
      .workload({{"N", std::to_string(n)}, {"K", std::to_string(k)}});
}

std::string entry(int block_m, const std::string& more = "") {
  return fmt::format(
      R"({{"BLOCK_SIZE_M": {}, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 3{}}})", block_m,
      more);
}

TEST_CASE("Files have SGLang's name, unless SGLang could not run the scale block", "[choice]") {
  CHECK(block_fp8(7168, 256)->file_name(h100()) ==
        "N=7168,K=256,device_name=NVIDIA_H100_80GB_HBM3,dtype=fp8_w8a8,block_shape=[128, 128].json");
  CHECK_THAT(tuner::library_kernel("block_fp8_matmul").workload({{"block-k", "48"}})->file_name(h100()),
             Catch::StartsWith("block_fp8_matmul,N="));
  CHECK(tuner::library_kernel("block_int8_matmul").workload()->file_name(h100()) ==
        "N=512,K=256,device_name=NVIDIA_H100_80GB_HBM3,dtype=int8_w8a8,block_shape=[128, 128].json");
  for (const tuner::LibraryKernel& kernel : tuner::library_kernels()) {
    CHECK(tuner::kernel_of_config_file(kernel.workload()->file_name(h100())).name == kernel.name);
  }
}

TEST_CASE("In a chain, a small batch passes over an entry that leaves half of the GPU idle", "[choice]") {
  const ConfigDirectory directory;
  const auto [n, k] = GENERATE(table<int, int>({{4096, 4096}, {1024, 1024}}));
  directory.write(block_fp8(n, k)->file_name(h100()), fmt::format(R"({{"1": {0}, "32": {0}}})", entry(32)));
  const Device gpu = detail::absent_device(h100());
  const Operation& matmul = library_operation("block_fp8_matmul");
  const auto blocks = [&, n = n, k = k](int m, bool is_chained) {
    const auto array = [&](DType dtype, const Shape& shape) {
      return TensorView(gpu, nullptr, dtype, shape);
    };
    const Knobs c =
        matmul.choose(matmul.check(gpu,
                                   {array(e4m3fn, {m, k}), array(e4m3fn, {n, k}), array(f32, {m, k / 128}),
                                    array(f32, {n / 128, k / 128}), array(bf16, {m, n})},
                                   {{"dependent_launch", is_chained}, {"constant_weights", is_chained}}));
    return ((m - 1) / c["BLOCK_SIZE_M"] + 1) * ((n - 1) / c["BLOCK_SIZE_N"] + 1) * c["split_k"];
  };
  for (const int m : {1, 32}) {
    CAPTURE(n, m);
    CHECK(blocks(m, false) == n / 64);
    CHECK(blocks(m, true) >= 88);
  }
}

TEST_CASE("In a chain, weights with too few steps to fill the GPU keep their usual config", "[choice]") {
  const Device gpu = detail::absent_device(h100());
  const Operation& matmul = library_operation("block_fp8_matmul");
  const auto array = [&](DType dtype, const Shape& shape) { return TensorView(gpu, nullptr, dtype, shape); };
  const auto choice = [&](bool is_chained) {
    return matmul.choose(
        matmul.check(gpu,
                     {array(e4m3fn, {1, 1024}), array(e4m3fn, {1024, 1024}), array(f32, {1, 4}),
                      array(f32, {8, 4}), array(bf16, {1, 1024})},
                     {{"block_k", 256}, {"dependent_launch", is_chained}, {"constant_weights", is_chained}}));
  };
  CHECK(choice(true) == choice(false));
}

TEST_CASE("In a chain, a small batch of 4-bit weights is split until it fills the GPU", "[choice]") {
  const auto [n, k, split] =
      GENERATE(table<int, int, int>({{24576, 4096, 2}, {4096, 4096, 3}, {2048, 6144, 6}}));
  const Device gpu = detail::absent_device(h100());
  const Operation& matmul = library_operation("dequant_matmul");
  const auto array = [&](DType dtype, const Shape& shape) { return TensorView(gpu, nullptr, dtype, shape); };
  for (const int m : {1, 9, 20, 32}) {
    CAPTURE(n, m);
    const Knobs c = matmul.choose(
        matmul.check(gpu,
                     {array(bf16, {m, k}), array(i8, {n, k / 2}), array(f32, {n}), array(bf16, {k / 128, n}),
                      std::nullopt, std::nullopt, std::nullopt, array(bf16, {m, n}), std::nullopt},
                     {{"format", WeightFormat::int4},
                      {"group_size", 128},
                      {"dependent_launch", true},
                      {"constant_weights", true}}));
    CHECK(c["split_k"] == split);
    CHECK(c["BLOCK_SIZE_M"] >= m);
  }
}

TEST_CASE("A block matmul at the power limit shares its fetches in a cluster", "[choice]") {
  const Device gpu = detail::absent_device(h100());
  const Operation& matmul = library_operation("block_fp8_matmul");
  const auto array = [&](DType dtype, const Shape& shape) { return TensorView(gpu, nullptr, dtype, shape); };
  const auto cluster = [&](int m, int n) {
    const Knobs c = matmul.choose(
        matmul.check(gpu, {array(e4m3fn, {m, 4096}), array(e4m3fn, {n, 4096}), array(f32, {m, 32}),
                           array(f32, {n / 128, 32}), array(bf16, {m, n})}));
    return c["cluster_m"];
  };
  CHECK(cluster(4096, 24576) == 2);
  CHECK(cluster(256, 24576) == 1);
  CHECK(cluster(4096, 1024) == 1);
}

TEST_CASE("Many tokens' heads are rotated by one warp, unless they would spill", "[choice]") {
  const Operation& rope = library_operation("rope_cache");
  const Device gpu = detail::absent_device(h100());
  const auto array = [&](DType dtype, const Shape& shape) { return TensorView(gpu, nullptr, dtype, shape); };
  const auto warps = [&](int m, int rotated) {
    const TensorView q = array(bf16, {m, 32, 128}), kv = array(bf16, {m, 8, 128}), rows = array(i64, {m});
    return rope.choose(rope.check(gpu, {q, kv, kv, rows, rows, array(f32, {m, rotated}), std::nullopt,
                                        std::nullopt, kv, kv, q}))["num_warps"];
  };
  CHECK(warps(4096, 128) == 1);
  CHECK(warps(4096, 64) == 4);
  CHECK(warps(32, 128) == 4);
}

TEST_CASE("A split that suits a smaller batch is not taken for many waves", "[choice]") {
  const Device gpu = detail::absent_device(h100());
  const Operation& matmul = library_operation("matmul");
  const auto array = [&](const Shape& shape) { return TensorView(gpu, nullptr, bf16, shape); };
  for (int m = 904; m <= 1024; m += 8) {
    CAPTURE(m);
    CHECK(matmul.choose(matmul.check(
              gpu, {array({m, 25600}), array({5120, 25600}).t(), array({m, 5120})}))["split_k"] == 1);
  }
}

TEST_CASE("The host function runs the nearest entry of its file, which it reads once", "[choice]") {
  const ConfigDirectory directory;
  const Stream stream(testing::device());
  const auto workload = block_fp8(88, 128);
  const auto file =
      directory.write(workload->file_name(stream.device().properties()),
                      fmt::format(R"({{"1": {}, "64": {}}})", entry(16), entry(32, R"(, "kpack": 1)")));
  tuner::InputPool pool(stream);
  const tuner::Problem problem(*workload, pool, 37, tuner::Purpose::checking);
  Config expected = Config::parse(entry(
      32, R"(, "num_warps": 4, "num_stages": 3, "unroll": 1, "split_k": 1, "cluster_m": 1, "cluster_n": 1)"));
  expected.set("last_wave_split", 1);
  if (stream.device().properties().kind == DeviceKind::hip) {
    expected.set("num_stages", 2);
    expected.set("kpack", 1);
  }
  problem.bind(expected)[0].prepare(stream.device());

  const CacheCounters before = cache_counters();
  auto run = [&](std::span<const TensorView> v) { block_fp8_matmul(stream, v[0], v[1], v[2], v[3], v[4]); };
  CHECK_THAT(problem.check(run, tuner::Coverage::all_rows).fault, Catch::Equals(""));
  std::filesystem::remove(file);
  CHECK_THAT(problem.check(run, tuner::Coverage::all_rows).fault, Catch::Equals(""));
  CHECK(cache_counters().compiles == before.compiles);
  CHECK(workload->chosen_config(stream.device(), 37).config == expected);
  CHECK(workload->chosen_config(stream.device(), 37).source == file.string());
  CHECK(workload->chosen_config(stream.device(), 2).config.find("BLOCK_SIZE_M") == 16);
}

TEST_CASE("An empty file leaves the choice to the cost model", "[choice]") {
  const ConfigDirectory directory;
  const auto workload = block_fp8(88, 128);
  directory.write(workload->file_name(testing::device().properties()), "{}");
  const auto [config, source] = workload->chosen_config(testing::device(), 37);
  CHECK(source == "cost model");
  CHECK(config == workload->default_config(testing::device().properties(), 37, {}));
}

TEST_CASE("A bad entry is reported with its file and key", "[choice]") {
  const auto [text, message] = GENERATE(table<std::string, std::string>({
      {R"({"BLOCK_SIZE_M": 16})", "\"BLOCK_SIZE_N\" is missing"},
      {entry(0), "\"BLOCK_SIZE_M\" is 0"},
      {entry(16, R"(, "time_us": 3)"), "\"time_us\" is not a knob"},
  }));
  const ConfigDirectory directory;
  const auto workload = block_fp8(88, 128);
  const auto file =
      directory.write(workload->file_name(testing::device().properties()), "{\"8\": " + text + "}");
  CHECK_THROWS_WITH(workload->chosen_config(testing::device(), 1),
                    Contains(file.string() + ": entry \"8\": " + message));
}

TEST_CASE("The default fits a GPU's shared memory, however small", "[choice]") {
  DeviceProperties device = h100();
  device.shared_bytes = GENERATE(64 * 1024, 99 * 1024, 227 * 1024);
  for (std::int64_t m : standard_batch_sizes) {
    const Config config = block_fp8(4608, 7168)->default_config(device, m, {});
    auto knob = [&](const char* name) { return config.find(name).value_or(0); };
    CAPTURE(m, config.to_json());
    CHECK(knob("num_stages") >= 2);
    CHECK((knob("BLOCK_SIZE_M") + knob("BLOCK_SIZE_N")) * knob("BLOCK_SIZE_K") * knob("num_stages") <=
          device.shared_bytes);
  }
}

TEST_CASE("A partial config with a large tile does not inherit a deep ring", "[choice]") {
  const auto workload = block_fp8(1536, 7168);
  REQUIRE(workload->default_config(h100(), 1, {}).find("num_stages") > 6);
  CHECK(workload->default_config(h100(), 1, testing::tile(128, 256, 128)).find("num_stages") == 3);
}

TEST_CASE("Every batch size is offered a portable candidate, and few are compiled in all", "[choice]") {
  const auto [n, k] = GENERATE(table<int, int>({{7168, 256}, {4608, 7168}, {576, 7168}, {1, 1}}));
  const DeviceProperties device = GENERATE(h100(), Device::cpu().properties());
  const auto workload = block_fp8(n, k);
  std::set<std::string> distinct;
  for (std::int64_t m : standard_batch_sizes) {
    CAPTURE(n, k, m, device.target);
    const std::vector<Config> candidates = workload->candidates(device, m);
    CHECK(std::ranges::any_of(candidates,
                              [&](const Config& c) { return workload->portable_entry(c).has_value(); }));
    for (const Config& config : candidates) distinct.insert(config.to_json());
  }
  CHECK(distinct.size() <= (device.kind == DeviceKind::cpu ? 20 : 200));
}

TEST_CASE("Only what every release of SGLang runs is portable", "[choice]") {
  const auto workload = block_fp8(7168, 256);
  Config config = Config::parse(entry(16, R"(, "num_warps": 8, "num_stages": 5)"));
  CHECK(workload->portable_entry(workload->config_from_entry(config)) == config);
  const auto [knob, value] = GENERATE(table<std::string, int>({{"BLOCK_SIZE_M", 8},
                                                               {"BLOCK_SIZE_N", 96},
                                                               {"BLOCK_SIZE_K", 64},
                                                               {"BLOCK_SIZE_K", 256},
                                                               {"num_warps", 2},
                                                               {"num_stages", 6},
                                                               {"unroll", 4}}));
  config.set(knob, value);
  CHECK(!workload->portable_entry(config));
}

}  // namespace
}  // namespace tilewright
