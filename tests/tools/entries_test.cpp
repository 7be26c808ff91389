// Which entry of which file a launch takes, and what becomes of one that does not fit.
#include "runtime/config/names.h"
#include "runtime/config/problem.h"
#include "runtime/known_devices.h"
#include "tests/support/kernel_case.h"
#include "tests/tools/cli.h"
#include "tuner/operations/catalog.h"
#include "tuner/operations/config_files.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;
using testing::ConfigDirectory;
using namespace testing::cli;

Device known(const char* name) { return detail::absent_device(detail::find_known_device(name).value()); }

std::unique_ptr<tuner::Workload> workload_of(const char* kernel, const Flags& flags = {}) {
  return tuner::library_kernel(kernel).workload(flags);
}

/// A row that can be told by its `GROUP_SIZE_M`.
ConfigRow marked(std::int64_t m, int mark) {
  Config config = testing::tile(16, 64, 128);
  config.set("GROUP_SIZE_M", mark);
  return {m, config};
}

/// 0 for the cost model's choice.
std::int64_t mark_at(const tuner::Workload& workload, Device device, std::int64_t m) {
  const auto [config, source] = workload.chosen_config(device, m);
  if (source != "cost model") return config.find("GROUP_SIZE_M").value();
  CHECK(config == workload.default_config(device.properties(), m, {}));
  return 0;
}

TEST_CASE("No kernel uses an entry that is far from its batch size", "[choice]") {
  const ConfigDirectory directory;
  const Device device = known("H800");
  for (const tuner::LibraryKernel& kernel : tuner::library_kernels()) {
    if (kernel.operation.description().knobs.empty()) continue;
    const auto workload = kernel.workload();
    const fs::path file =
        directory.write(workload->file_name(device.properties()),
                        print_config_table({{8, workload->default_config(device.properties(), 8, {})}}));
    for (const std::int64_t m : {1, 3, 4, 8, 16, 17, 512, 4096}) {
      CAPTURE(kernel.name, m);
      const auto [config, source] = workload->chosen_config(device, m);
      CHECK(source == (m >= 4 && m <= 16 ? file.string() : "cost model"));
      CHECK(config == workload->default_config(device.properties(), m >= 4 && m <= 16 ? 8 : m, {}));
    }
  }
}

TEST_CASE("The cost model fills wide gaps, and only a large last key serves all that is above", "[choice]") {
  const ConfigDirectory directory;
  const Device device = known("H800");
  const auto workload = workload_of("block_fp8_matmul");
  const std::int64_t last = GENERATE(2048, 4096);
  directory.write(workload->file_name(device.properties()),
                  print_config_table({marked(4, 1), marked(16, 2), marked(last, 3)}));
  CHECK(mark_at(*workload, device, 1) == 0);
  CHECK(mark_at(*workload, device, 8) == 1);
  CHECK(mark_at(*workload, device, 9) == 2);
  CHECK(mark_at(*workload, device, 512) == 0);
  CHECK(mark_at(*workload, device, 4096) == 3);
  CHECK(mark_at(*workload, device, 32768) == (last == 4096 ? 3 : 0));
}

TEST_CASE("With upstream's usual keys every batch size gets the nearest entry", "[choice]") {
  ConfigTable table;
  for (const std::int64_t m : standard_batch_sizes) table.push_back({m});
  std::int64_t m = 0;
  while (m < 40'000 && serving_row(table, m) == &nearest_row(table, m)) ++m;
  CHECK(m == 40'000);
}

TEST_CASE("The shipped grouped GEMM for 512 rows is not used for 4", "[choice]") {
  const auto workload = workload_of("grouped_gemm", {{"N", "4096"}, {"K", "4096"}});
  const Device h100 = known("H100 80GB HBM3");
  CHECK(workload->chosen_config(h100, 4).source == "cost model");
  CHECK_THAT(workload->chosen_config(h100, 512).source, Contains("N=4096,K=4096"));
}

TEST_CASE("SGLang's LoRA entry is not used for a far chunk size", "[choice][lora]") {
  const ConfigDirectory directory;
  const Device device = known("H800");
  const auto workload = workload_of("lora_expand");
  const fs::path file =
      directory.write(workload->file_name(device.properties()), R"({"16": {"BLOCK_N": 16, "BLOCK_K": 16}})");
  CHECK(workload->chosen_config(device, 1).source == file.string());
  CHECK(workload->chosen_config(device, 4096).source == "cost model");
}

TEST_CASE("An entry that was slower than the default is not used", "[choice]") {
  const ConfigDirectory directory;
  const Device device = known("H800");
  const auto workload = workload_of("matmul");
  ConfigTable rows = {marked(8, 1), marked(16, 2)};
  rows[0].measurement = {.microseconds = 5, .default_microseconds = 5};
  rows[1].measurement = {.microseconds = 425, .default_microseconds = 25};
  merge_into_config_file(directory.path(), workload->file_name(device.properties()), rows, rows);
  CHECK(mark_at(*workload, device, 8) == 1);
  CHECK(mark_at(*workload, device, 16) == 0);
}

TEST_CASE("A partial file leaves other batch sizes to the files behind it, and an empty one does not",
          "[choice]") {
  const Device h100 = known("H100 80GB HBM3");
  const auto workload = workload_of("block_fp8_matmul", {{"N", "7168"}, {"K", "256"}});
  std::map<std::int64_t, Config> shipped;
  for (const std::int64_t m : {1, 8, 24, 4096}) shipped[m] = workload->chosen_config(h100, m).config;

  const ConfigDirectory directory;
  const std::string name = workload->file_name(h100.properties());
  directory.write(name, print_config_table({marked(16, 77)}));
  CHECK(mark_at(*workload, h100, 16) == 77);
  for (const auto& [m, config] : shipped) CHECK(workload->chosen_config(h100, m).config == config);

  directory.write(name, "{}");
  set_config_directories({directory.path()});
  CHECK(mark_at(*workload, h100, 16) == 0);
}

TEST_CASE("Each shipped entry is what its problem gets, and none would be cut", "[choice]") {
  const Device h100 = known("H100 80GB HBM3");
  int count = 0;
  for (const fs::path& path : config_files_in(config_directories().back())) {
    for (const auto& [m, config, microseconds, workload] :
         tuner::tuned_entries(read_config_file(path), h100.properties())) {
      CAPTURE(path, m);
      REQUIRE(workload != nullptr);
      CHECK(workload->chosen_config(h100, m).config == config);
      CHECK(workload->config_on_device(h100.properties(), config) == config);
      ++count;
    }
  }
  CHECK(count > 500);
}

void require_compiles(const tuner::Workload& workload, Device device, std::int64_t m) {
  const auto [config, source] = workload.chosen_config(device, m);
  CAPTURE(source, config.to_json(), device.properties().target);
  REQUIRE(source != "cost model");
  const Calls calls = workload.bind_placeholders(device, m, config);
  for (std::size_t i = 0; i < calls.size(); ++i)
    CHECK_NOTHROW(calls[i].compile(device.properties().target, Stage::gpu));
}

TEST_CASE("An entry that is too large for the card has its stages cut, and then its tile", "[choice]") {
  const ConfigDirectory directory;
  const Device l40 = known("L40");
  const auto workload = workload_of("block_fp8_matmul", {{"N", "5120"}, {"K", "2048"}});
  directory.write(workload->file_name(l40.properties()), R"({
    "16": {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1, "num_stages": 5},
    "1024": {"BLOCK_SIZE_M": 128, "BLOCK_SIZE_N": 128, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1, "num_stages": 4},
    "4096": {"BLOCK_SIZE_M": 256, "BLOCK_SIZE_N": 256, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1, "num_warps": 8}})");
  const auto summary = [&](std::int64_t m) {
    require_compiles(*workload, l40, m);
    const Config config = workload->chosen_config(l40, m).config;
    const auto knob = [&](const char* name) { return config.find(name).value(); };
    return fmt::format("{}x{}x{}", knob("BLOCK_SIZE_M"), knob("BLOCK_SIZE_N"), knob("num_stages"));
  };
  CHECK(summary(16) == "16x64x5");
  CHECK(summary(1024) == "128x128x3");
  CHECK(summary(4096) == "128x256x2");
}

TEST_CASE("Every kernel's entries are read on every kind of GPU, and cut to fit", "[choice]") {
  const Device device = known(GENERATE("H800", "L40S", "MI300X"));
  const ConfigDirectory directory;
  for (const tuner::LibraryKernel& kernel : tuner::library_kernels()) {
    if (kernel.operation.description().knobs.empty()) continue;
    Flags flags;
    if (std::ranges::count(kernel.parameters, "K", &tuner::Parameter::name) > 0) flags["K"] = "4096";
    const auto workload = kernel.workload(kernel.with_device_format(flags, device.properties()));
    Config entry = workload->default_config(device.properties(), 256, {});
    for (const auto& [name, value] : Config(entry)) {
      if (name.ends_with("_stages")) entry.set(name, 32);
      if (name == "BLOCK_SIZE_M" || name == "BLOCK_N")
        entry.set(name, std::min<std::int64_t>(16 * value, 256));
    }
    directory.write(workload->file_name(device.properties()), print_config_table({{256, entry}}));
    require_compiles(*workload, device, 256);
  }
}

TEST_CASE("An MoE entry fits although its warps pad a narrow tile", "[choice]") {
  const ConfigDirectory directory;
  const Device l40s = known("L40S");
  const auto workload = workload_of("fused_moe", {{"H", "4096"}});
  directory.write(workload->file_name(l40s.properties()), R"({"1": {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 32,
    "BLOCK_SIZE_K": 256, "GROUP_SIZE_M": 1, "num_warps": 8, "num_stages": 3, "SPLIT_K": 1}})");
  require_compiles(*workload, l40s, 1);
}

TEST_CASE("SGLang's entries with SWAP_AB and SPLIT_K are read, and give right results", "[choice]") {
  const ConfigDirectory directory;
  const Device device = testing::simulated_device("sm_90a");
  const auto workload = workload_of("block_fp8_matmul", {{"N", "72"}, {"K", "640"}});
  const auto entry = [](int parts) {
    return fmt::format(R"({{"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1,
                           "SWAP_AB": true, "SPLIT_K": {}}})",
                       parts);
  };
  directory.write(workload->file_name(device.properties()),
                  fmt::format(R"({{"1": {}, "8": {}}})", entry(32), entry(4)));
  tuner::InputPool pool{Stream(device)};
  for (const auto [m, parts] : {std::pair(1, 8), std::pair(8, 4)}) {
    const Config config = workload->chosen_config(device, m).config;
    CHECK(config.find("split_k") == parts);
    const tuner::Problem problem(*workload, pool, m, tuner::Purpose::checking);
    CHECK_THAT(problem.check(config, tuner::Coverage::all_rows).fault, Catch::Equals(""));
  }
  CHECK_THROWS_WITH(workload->config_from_entry(Config::parse(entry(0))), Contains("\"SPLIT_K\" is 0"));
}

TEST_CASE_METHOD(Cli, "config show says when the cost model chooses instead", "[cli]") {
  const fs::path file = configs().write("N=1,K=1.json", print_config_table({marked(1, 5)}));
  CHECK(succeed({"config", "show", file, "--M", "2"}).json()["GROUP_SIZE_M"] == 5);
  const Outcome far = succeed({"config", "show", file, "--M", "512"});
  CHECK(far.json().empty());
  CHECK_THAT(far.err, Contains("no entry near 512"));
}

TEST_CASE_METHOD(Cli, "The GPUs that engines ship files for are known, or said to be unsupported", "[cli]") {
  for (const auto& [name, target] : std::map<std::string, std::string>{
           {"B300", "sm_103"},
           {"NVIDIA_B300_SXM6_AC", "sm_103"},
           {"NVIDIA_GB300", "sm_103"},
           {"NVIDIA_GB10", "sm_121"},
           {"NVIDIA_H100", "sm_90a"},
           {"NVIDIA_L20Y", "sm_90a"},
           {"NVIDIA_RTX_5880_Ada_Generation", "sm_89"},
           {"NVIDIA_RTX_PRO_5000_72GB_Blackwell", "sm_120"},
           {"NVIDIA_RTX_PRO_6000_Blackwell_Workstation_Edition", "sm_120"},
           {"NVIDIA_RTX_PRO_6000_Blackwell_Max-Q_Workstation_Edition", "sm_120"},
           {"AMD_Radeon_Graphics", "gfx942"},
           {"MI308X", "gfx942"},
           {"AMD_Instinct_MI350P", "gfx950"},
           {"MI350_OAM", "gfx950"},
           {"MI355_OAM", "gfx950"}}) {
    CAPTURE(name);
    CHECK_THAT(succeed({"prebuild", "token_quant", "--max-M", "1", "--dry-run", "--device-name", name}).err,
               Contains("(" + target + ","));
  }
  CHECK(detail::find_known_device("H100").value().name == "NVIDIA H100 80GB HBM3");
  CHECK(detail::find_known_device("NVIDIA_H100").value().name == "NVIDIA H100");
  CHECK_FALSE(detail::find_known_device("A100"));  // Which of them?
  for (const char* name : {"AMD_Instinct_MI455X", "AMD_Radeon_R9700", "Radeon_8060S_Graphics",
                           "Intel(R)_Arc(TM)_Pro_B60_Graphics"}) {
    CHECK_THAT(run({"prebuild", "matmul", "--device-name", name}).err,
               Contains("not supported: its architecture"));
  }
}

TEST_CASE("An entry that did not beat the default serves only its own key", "[choice]") {
  const ConfigDirectory directory;
  const Device device = known("H800");
  const auto workload = workload_of("matmul");
  ConfigTable rows = {marked(8, 1)};
  rows[0].measurement = {.microseconds = 5, .default_microseconds = 5.1, .spread = 0.03};
  merge_into_config_file(directory.path(), workload->file_name(device.properties()), rows, rows);
  for (const std::int64_t m : {4, 7, 8, 9, 16}) CHECK(mark_at(*workload, device, m) == (m == 8 ? 1 : 0));
}

TEST_CASE("A winner is not stretched over more row tiles where the cost model takes a taller one",
          "[choice]") {
  const ConfigDirectory directory;
  const Device device = Device::cpu();
  const auto workload = workload_of("matmul", {{"N", "512"}, {"K", "512"}});
  REQUIRE(workload->default_config(device.properties(), 17, {}).find("BLOCK_SIZE_M") > 16);
  ConfigTable rows = {marked(16, 1)};
  const bool has_next = GENERATE(false, true);
  if (has_next) rows.push_back(marked(24, 2));
  for (ConfigRow& row : rows) row.measurement = {.microseconds = 4, .default_microseconds = 5};
  merge_into_config_file(directory.path(), workload->file_name(device.properties()), rows, rows);
  for (const std::int64_t m : {8, 16}) CHECK(mark_at(*workload, device, m) == 1);
  for (const std::int64_t m : {17, 24, 32}) CHECK(mark_at(*workload, device, m) == (has_next ? 2 : 0));
}

TEST_CASE("A nearer winner for another layout does not displace a problem's own", "[choice]") {
  const ConfigDirectory directory;
  const Device device = known("L40S"), hopper = known("H800");
  const auto workload = workload_of("matmul", {{"b-layout", "row"}});
  ConfigTable rows = {marked(8, 1), marked(12, 2)};
  rows[0].measurement = {.microseconds = 4, .provenance = {{"flags", "--b-layout row"}}};
  rows[1].measurement = {.microseconds = 4, .provenance = {{"flags", "--b-layout column"}}};
  rows[1].config.set("BLOCK_SIZE_M", 64);
  merge_into_config_file(directory.path(), workload->file_name(device.properties()), rows, rows);
  for (const std::int64_t m : {11, 12, 16}) CHECK(mark_at(*workload, device, m) == 1);
  CHECK(mark_at(*workload, device, 17) == 2);
  // There the winners contend with the defaults.
  merge_into_config_file(directory.path(), workload->file_name(hopper.properties()), rows, rows);
  for (const std::int64_t m : {11, 12, 16})
    CHECK(workload->chosen_config(hopper, m).config.find("GROUP_SIZE_M") != 2);
}

}  // namespace
}  // namespace tilewright
