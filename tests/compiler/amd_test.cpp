// What the compiler makes of the library's kernels for AMD GPUs: in LLVM's own output, and in the simulator.
#include <fmt/format.h>

#include <algorithm>
#include <catch2/catch.hpp>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "runtime/config/file.h"
#include "runtime/targets.h"
#include "tests/simulator/device.h"
#include "tests/support/config_directory.h"
#include "tests/support/kernel_case.h"
#include "tilewright/error.h"
#include "tuner/operations/catalog.h"

namespace tilewright {
namespace {

using Catch::Contains;
using detail::GpuTarget;
using detail::typical_device;
using testing::tile;
using tuner::Workload;

auto every_target() {
  using namespace Catch::Generators;
  return filter([](const GpuTarget& gpu) { return !detail::is_ptx_target(gpu.name); },
                from_range(compiler::gpu_targets));
}

std::unique_ptr<Workload> workload_for(std::string_view target, std::string_view name, int n, int k) {
  const tuner::LibraryKernel& kernel = tuner::library_kernel(name);
  std::map<std::string, std::string> given;
  for (const tuner::Parameter& parameter : kernel.parameters) {
    if (parameter.name == "N" || parameter.name == "K")
      given[parameter.name] = std::to_string(parameter.name == "N" ? n : k);
  }
  return kernel.workload(kernel.with_device_format(given, typical_device(target)));
}

Config with(Config config, const Config& more) {
  for (const auto& [name, value] : more) config.set(name, value);
  return config;
}

Compiled compile(const Workload& workload, const Config& config, std::string_view target, Stage stage) {
  return workload.bind(config, 64, workload.placeholders(64))[0].compile(target, stage);
}

std::string block_fp8_assembly(std::string_view target, const Config& knobs) {
  const auto workload = workload_for(target, "block_fp8_matmul", 7168, 2048);
  const Config config = with(with(tile(64, 128, 128), {{"num_warps", 4}, {"unroll", 1}}), knobs);
  return compile(*workload, workload->default_config(typical_device(target), 4096, config), target,
                 Stage::assembly)
      .output;
}

/// From the header of the first innermost loop to its branch.
std::string inner_loop(const std::string& assembly) {
  const std::size_t begin = assembly.find("Inner Loop Header");
  REQUIRE(begin != std::string::npos);
  return assembly.substr(begin, assembly.find("s_cbranch", begin) - begin);
}

int metadata(const std::string& assembly, const std::string& field) {
  const std::size_t at = assembly.find("." + field + ":");
  REQUIRE(at != std::string::npos);
  return std::stoi(assembly.substr(at + field.size() + 2, 20));
}

std::string fault_of(Device device, const Workload& workload, std::int64_t m, const Config& config) {
  tuner::InputPool pool{Stream(device)};
  return tuner::Problem(workload, pool, m, tuner::Purpose::checking)
      .check(config, tuner::Coverage::all_rows)
      .fault;
}

TEST_CASE("Every default config fits an AMD target, and uses no scratch", "[amd]") {
  const GpuTarget target = GENERATE(every_target());
  for (const tuner::LibraryKernel& kernel : tuner::library_kernels()) {
    const auto workload = workload_for(target.name, kernel.name, 4096, 4096);
    std::set<std::string> seen;
    for (const std::int64_t m : standard_batch_sizes) {
      const Config config = workload->default_config(detail::typical_device(target.name), m, {});
      if (!seen.insert(config.to_json()).second) continue;
      CAPTURE(target.name, kernel.name, m, config.to_json());
      const Compiled compiled = compile(*workload, config, target.name, Stage::assembly);
      CHECK(compiled.report.shared_bytes <= target.shared_bytes);
      CHECK(metadata(compiled.output, "private_segment_fixed_size") == 0);
    }
  }
}

TEST_CASE("An AMD binary is a linked code object of version 5, with no use for a heap or the host", "[amd]") {
  const auto [target, machine] =
      GENERATE(table<std::string, int>({{"gfx90a", 0x3F}, {"gfx942", 0x4C}, {"gfx950", 0x4F}}));
  const auto workload = workload_for(target, "group_quant", 0, 512);
  const std::string binary =
      compile(*workload, workload->default_config(typical_device(target), 64, {}), target, Stage::binary)
          .output;
  REQUIRE(binary.starts_with("\177ELF"));
  CHECK(binary[7] == 64);  // The HSA ABI,
  CHECK(binary[8] == 3);   // whose version 3 is code object 5.
  CHECK(binary[16] == 3);  // A shared object.
  CHECK(binary[48] == machine);
  CHECK(binary.find("tw_group_quant.kd") != std::string::npos);
  CHECK(binary.find("hidden_heap") == std::string::npos);
  CHECK(binary.find("hidden_hostcall") == std::string::npos);
}

TEST_CASE("The block FP8 loop has MFMA and 128-bit loads, and fetches the next step before it multiplies",
          "[amd]") {
  const auto [target, mfma] =
      GENERATE(table<std::string, std::string>({{"gfx90a", "v_mfma_f32_32x32x8f16"},
                                                {"gfx942", "v_mfma_f32_32x32x16_fp8_fp8"},
                                                {"gfx950", "v_mfma_f32_16x16x128_f8f6f4"}}));
  const std::string loop = inner_loop(block_fp8_assembly(target, {}));
  CHECK_THAT(loop, Contains(mfma) && Contains("buffer_load_dwordx4") && Contains("ds_write_b128") &&
                       Contains("ds_read_b128"));
  CHECK_THAT(loop, !Contains("_ubyte") && !Contains("_ushort"));
  CHECK(loop.rfind("buffer_load_dwordx4") < loop.find(mfma));
  CHECK(loop.find("vmcnt", loop.find(mfma)) == std::string::npos);
}

TEST_CASE("AMD's options change the code", "[amd]") {
  const auto loop_with = [](const Config& knobs) { return inner_loop(block_fp8_assembly("gfx942", knobs)); };
  CHECK_THAT(loop_with({{"matrix_instr_nonkdim", 16}, {"kpack", 2}}),
             Contains("16x16x32_fp8") && !Contains("32x32x16") && Contains("ds_read_b128"));
  CHECK_THAT(loop_with({{"matrix_instr_nonkdim", 32}, {"kpack", 1}}),
             Contains("32x32x16_fp8") && !Contains("ds_read_b128"));
  CHECK(metadata(block_fp8_assembly("gfx942", {}), "vgpr_count") > 512 / 5);
  CHECK(metadata(block_fp8_assembly("gfx942", {{"waves_per_eu", 5}}), "vgpr_count") <= 512 / 5);
  CHECK_THROWS_WITH(block_fp8_assembly("gfx942", {{"matrix_instr_nonkdim", 24}}),
                    Contains("is 24, but must be 0, 16 or 32"));
}

TEST_CASE("A tile too large for LDS is refused with the need, the limit and a remedy", "[amd]") {
  // Only one of the stages is in LDS.
  CHECK_NOTHROW(
      block_fp8_assembly("gfx942", with(tile(128, 256, 128), {{"num_warps", 8}, {"num_stages", 4}})));
  const Config large = with(tile(512, 256, 128), {{"num_warps", 16}, {"num_stages", 4}});
  CHECK_THROWS_AS(block_fp8_assembly("gfx942", large), ResourceError);
  CHECK_THROWS_WITH(block_fp8_assembly("gfx942", large), Contains("needs 98,304 B") &&
                                                             Contains("gfx942 has 65,536 B") &&
                                                             Contains("a smaller tile"));
}

TEST_CASE("The operands of dots meet no bank conflicts", "[amd]") {
  const GpuTarget target = GENERATE(every_target());
  const std::string kernel = GENERATE("block_fp8_matmul", "matmul");
  const Config knobs = GENERATE(Config{}, Config{{"matrix_instr_nonkdim", 16}},
                                Config{{"matrix_instr_nonkdim", 16}, {"kpack", 1}});
  static simulator::BankConflicts conflicts;  // Devices are never destroyed.
  conflicts = {};
  const Device device =
      simulator::make_device({.target = std::string(target.name), .bank_conflicts = &conflicts});
  const auto workload = workload_for(target.name, kernel, 64, 256);
  const Config config = workload->default_config(
      device.properties(), 64,
      with(with(tile(64, 64, kernel == "matmul" ? 64 : 128), {{"unroll", 1}}), knobs));
  CAPTURE(target.name, kernel, config.to_json());
  CHECK_THAT(fault_of(device, *workload, 64, config), Catch::Equals(""));
  CHECK(conflicts.accesses > 0);
  CHECK(conflicts.read_cycles == 0);
  CHECK(conflicts.write_cycles == 0);
}

TEST_CASE("With no tuned choice, the K loop is unrolled if there are no more tiles than compute units",
          "[amd]") {
  const DeviceProperties device = typical_device("gfx942");
  std::set<std::int64_t> factors;
  for (const int n : {576, 7168}) {
    for (const std::int64_t m : standard_batch_sizes) {
      const Config config =
          workload_for("gfx942", "block_fp8_matmul", n, 7168)->default_config(device, m, {});
      const auto tiles = [&](std::int64_t extent, const char* knob) {
        return ((extent - 1) / config.find(knob).value_or(1)) + 1;
      };
      CHECK(config.find("unroll") ==
            (tiles(m, "BLOCK_SIZE_M") * tiles(n, "BLOCK_SIZE_N") <= device.processors ? 4 : 1));
      factors.insert(config.find("unroll").value_or(0));
    }
  }
  CHECK(factors.size() == 2);
}

TEST_CASE("An AMD device reads AMD's keys from a file, and takes two stages if none are given", "[amd]") {
  const testing::ConfigDirectory directory;
  const Device device = testing::simulated_device("gfx942");
  const auto workload = workload_for("gfx942", "block_fp8_matmul", 88, 256);
  const Config entry = with(tile(32, 32, 128), {{"GROUP_SIZE_M", 8},
                                                {"num_warps", 4},
                                                {"waves_per_eu", 2},
                                                {"matrix_instr_nonkdim", 16},
                                                {"kpack", 1}});
  directory.write(workload->file_name(device.properties()), fmt::format(R"({{"1": {}}})", entry.to_json()));
  const Config chosen = workload->chosen_config(device, 1).config;
  CHECK(workload->portable_entry(chosen) == with(entry, {{"num_stages", 2}}));
  CHECK_FALSE(workload->default_config(typical_device("sm_90a"), 1, entry).find("kpack"));
}

TEST_CASE("The AMD search space holds upstream's, and sweeps AMD's options", "[amd]") {
  const DeviceProperties device = typical_device("gfx942");
  const auto workload = workload_for("gfx942", "block_fp8_matmul", 7168, 2048);
  std::vector<Config> space = workload->candidates(device, 8192);
  std::set<std::string> seen;
  for (const Config& config : space) seen.insert(config.to_json());
  for (std::size_t next = 0; next < space.size(); ++next) {
    for (const Config& config : workload->neighbours(device, 8192, space[next])) {
      if (seen.insert(config.to_json()).second) space.push_back(config);
    }
  }
  CHECK(space.size() < 5000);
  const auto is_upstream = [](const Config& config) {
    const auto is_one_of = [&](const char* knob, std::initializer_list<std::int64_t> values) {
      return std::ranges::count(values, config.find(knob).value_or(0)) > 0;
    };
    return is_one_of("BLOCK_SIZE_M", {32, 64, 128, 256}) &&
           is_one_of("BLOCK_SIZE_N", {16, 32, 64, 128, 256}) && is_one_of("BLOCK_SIZE_K", {32, 64, 128}) &&
           is_one_of("GROUP_SIZE_M", {1, 4, 8, 16, 32}) && is_one_of("num_warps", {4, 8}) &&
           is_one_of("num_stages", {2}) && is_one_of("unroll", {1}) && !config.find("waves_per_eu") &&
           !config.find("matrix_instr_nonkdim") && !config.find("kpack");
  };
  CHECK(std::ranges::count_if(space, is_upstream) == 4 * 5 * 3 * 5 * 2);
  for (const char* knob : {"waves_per_eu", "matrix_instr_nonkdim", "kpack"}) {
    CAPTURE(knob);
    CHECK(std::ranges::any_of(space, [&](const Config& config) { return config.find(knob).has_value(); }));
  }
}

/// At K = 256, with more than one tile each way and ragged edges. N is cut short, to spare the simulator.
void require_right_on_gfx942(const Config& entry) {
  const Device device = testing::simulated_device("gfx942");
  const int n = static_cast<int>(entry.find("BLOCK_SIZE_N").value_or(0)) + 136;
  const auto workload = workload_for("gfx942", "block_fp8_matmul", n, 256);
  const Config config = workload->config_on_device(device.properties(), entry);
  CAPTURE(config.to_json());
  for (const char* knob : {"BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K"})
    CHECK(config.find(knob) == entry.find(knob));
  CHECK(compile(*workload_for("gfx942", "block_fp8_matmul", 7168, 256), config, "gfx942", Stage::binary)
            .output.starts_with("\177ELF"));
  CHECK_THAT(fault_of(device, *workload, entry.find("BLOCK_SIZE_M").value_or(0) + 3, config),
             Catch::Equals(""));
}

TEST_CASE("Entries of the kinds that AMD files hold compile for gfx942 and are right", "[amd]") {
  const Config knobs =
      GENERATE(with(tile(48, 16, 128), {{"num_stages", 2}, {"waves_per_eu", 0}}),
               with(tile(16, 256, 64), {{"num_warps", 8}, {"waves_per_eu", 4}, {"kpack", 2}}),
               with(tile(256, 64, 32), {{"matrix_instr_nonkdim", 16}, {"kpack", 1}}),
               with(tile(16, 16, 128), {{"matrix_instr_nonkdim", 32}, {"kpack", 1}, {"num_stages", 5}}));
  require_right_on_gfx942(with(knobs, {{"GROUP_SIZE_M", 4}}));
}

TEST_CASE("Every entry of upstream's AMD files for N=7168, K=256 compiles for gfx942 and is right",
          "[amd][upstream-configs]") {
  std::set<std::string> seen;
  for (const auto& file :
       std::filesystem::recursive_directory_iterator(std::getenv("TILEWRIGHT_TEST_UPSTREAM_CONFIGS"))) {
    if (!file.path().filename().string().starts_with("N=7168,K=256,device_name=AMD")) continue;
    for (const ConfigRow& row : read_config_file(file.path()).own.rows) {
      if (seen.insert(row.config.to_json()).second) require_right_on_gfx942(row.config);
    }
  }
  CHECK_FALSE(seen.empty());
}

}  // namespace
}  // namespace tilewright
