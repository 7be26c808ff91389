// The library's kernels on each GPU target, with no device.
#include "runtime/targets.h"

#include <fmt/format.h>

#include <algorithm>
#include <catch2/catch.hpp>
#include <set>

#include "tests/support/kernel_case.h"
#include "tilewright/error.h"

namespace tilewright {
namespace {

using Catch::Contains;
using detail::GpuTarget;

/// These have the code of sm_100 or sm_120 under another name. TILEWRIGHT_TEST_ALL_CONFIGS takes them too.
constexpr auto twins = std::to_array<std::string_view>({"sm_90", "sm_103", "sm_110", "sm_121"});

auto every_target() {
  using namespace Catch::Generators;
  const bool takes_all = std::getenv("TILEWRIGHT_TEST_ALL_CONFIGS") != nullptr;
  return filter(
      [=](const GpuTarget& gpu) {
        return detail::is_ptx_target(gpu.name) && (takes_all || std::ranges::count(twins, gpu.name) == 0);
      },
      from_range(compiler::gpu_targets));
}

std::unique_ptr<tuner::Workload> large_workload(const tuner::LibraryKernel& kernel) {
  std::map<std::string, std::string> extents;
  for (const tuner::Parameter& parameter : kernel.parameters) {
    if (parameter.name == "N" || parameter.name == "K") extents[parameter.name] = "4096";
  }
  return kernel.workload(extents);
}

Compiled compile(const tuner::Workload& workload, const Config& config, std::string_view target,
                 Stage stage) {
  return workload.bind(config, 64, workload.placeholders(64))[0].compile(target, stage);
}

TEST_CASE("Every default config fits its target", "[targets]") {
  const GpuTarget target = GENERATE(every_target());
  for (const tuner::LibraryKernel& kernel : tuner::library_kernels()) {
    const auto workload = large_workload(kernel);
    std::set<std::string> seen;
    for (const std::int64_t m : standard_batch_sizes) {
      const Config config = workload->default_config(detail::typical_device(target.name), m, {});
      if (!seen.insert(config.to_json()).second) continue;
      CAPTURE(target.name, kernel.name, m, config.to_json());
      // Shared memory is placed by this stage. Going further for every config would take minutes.
      CHECK_NOTHROW(compile(*workload, config, target.name, Stage::gpu));
    }
  }
}

TEST_CASE("The default for a large batch assembles for each target", "[targets][ptxas]") {
  const GpuTarget target = GENERATE(every_target());
  for (const tuner::LibraryKernel& kernel : tuner::library_kernels()) {
    const auto workload = large_workload(kernel);
    const Config config = workload->default_config(detail::typical_device(target.name), 4096, {});
    CAPTURE(target.name, kernel.name, config.to_json());
    const Compiled compiled = compile(*workload, config, target.name, Stage::binary);
    CHECK(compiled.output.starts_with("\177ELF"));
    CHECK(compiled.report.shared_bytes <= target.shared_bytes);
    if (target.generation >= 100) CHECK(compiled.report.spilled_bytes == 0);
  }
}

TEST_CASE("Blackwell's targets have TMA, clusters and dependent launch beside mma.sync", "[targets][ptxas]") {
  const std::string_view target = GENERATE(from_range(twins), "sm_100", "sm_120");
  CAPTURE(target);
  const auto workload = large_workload(tuner::library_kernel("block_fp8_matmul"));
  Config config = workload->default_config(detail::typical_device(target), 64, {});
  config.set("split_k", 2);
  config.set("num_stages", 2);
  const std::string ptx = compile(*workload, config, target, Stage::assembly).output;
  CHECK_THAT(ptx, Contains("cp.async.bulk.tensor") && Contains("st.async") && Contains("mma.sync") &&
                      !Contains("wgmma"));
  CHECK(Contains("2d.shared::cta").match(ptx) == (target != "sm_90"));
  CHECK(compile(*workload, config, target, Stage::binary).report.spilled_bytes == 0);
  const auto chained = large_workload(tuner::library_kernel("decode_attention"));
  CHECK_THAT(compile(*chained, chained->default_config(detail::typical_device(target), 64, {}), target,
                     Stage::assembly)
                 .output,
             Contains("griddepcontrol.wait"));
}

TEST_CASE("The tuner is offered only tiles that suit mma.sync, and a portable one among them", "[targets]") {
  const DeviceProperties device = detail::typical_device(GENERATE("sm_80", "sm_89"));
  const auto workload = large_workload(tuner::library_kernel(GENERATE("block_fp8_matmul", "matmul")));
  for (const std::int64_t m : standard_batch_sizes) {
    std::vector<Config> configs = workload->candidates(device, m);
    REQUIRE(std::ranges::any_of(configs,
                                [&](const Config& c) { return workload->portable_entry(c).has_value(); }));
    for (const Config& neighbour : workload->neighbours(device, m, configs.front()))
      configs.push_back(neighbour);
    for (const Config& config : configs) {
      const auto knob = [&](const char* name) { return config.find(name).value_or(0); };
      CAPTURE(device.target, m, config.to_json());
      CHECK(knob("BLOCK_SIZE_M") % 16 == 0);
      CHECK(knob("BLOCK_SIZE_M") * knob("BLOCK_SIZE_N") <= 128 * 128);
      CHECK((knob("BLOCK_SIZE_M") + knob("BLOCK_SIZE_N")) * knob("BLOCK_SIZE_K") * knob("num_stages") <=
            device.shared_bytes);
    }
  }
}

TEST_CASE("A ring too deep for the target is refused with the need, the limit and a remedy", "[targets]") {
  const GpuTarget target = GENERATE(every_target());
  const auto workload = large_workload(tuner::library_kernel("block_fp8_matmul"));
  const Config config{{"BLOCK_SIZE_M", 128}, {"BLOCK_SIZE_N", 256},
                      {"BLOCK_SIZE_K", 128}, {"GROUP_SIZE_M", 8},
                      {"num_warps", 8},      {"num_stages", target.shared_bytes > 200'000 ? 5 : 4}};
  CHECK_THROWS_AS(compile(*workload, config, target.name, Stage::assembly), ResourceError);
  const std::string limit = fmt::format("{},{:03} B", target.shared_bytes / 1000, target.shared_bytes % 1000);
  CHECK_THROWS_WITH(compile(*workload, config, target.name, Stage::assembly),
                    Catch::Matches(".*needs [12][0-9]{2},[0-9]{3} B of shared memory.*") && Contains(limit) &&
                        Contains("stages"));
}

}  // namespace
}  // namespace tilewright
