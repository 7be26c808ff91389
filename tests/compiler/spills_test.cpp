// A change to the compiler can leave every result right and make a kernel several times as slow. The
// assembler shows the two usual causes with no GPU: registers that spill, and WGMMA that it has to serialise.
#include <fmt/format.h>

#include <catch2/catch.hpp>
#include <cstdlib>
#include <map>
#include <set>

#include "dsl/launch/variant_pool.h"
#include "runtime/config/names.h"
#include "runtime/cuda/ptx.h"
#include "runtime/cuda/ptxas.h"
#include "runtime/known_devices.h"
#include "runtime/support/process.h"
#include "tests/support/choices.h"
#include "tuner/operations/catalog.h"
#include "tuner/operations/config_files.h"
#include "tuner/workers/parallel.h"

namespace tilewright::testing {
namespace {

using Catch::Contains;

/// Empty if there is nothing to complain of.
std::string complaints_of_ptxas(const std::string& ptx, int allowed_bytes = 0) {
  const detail::ProcessResult result = detail::run_process(
      detail::cuda::find_ptxas().value().path,
      {"--verbose", "--gpu-name", "sm_90a", detail::process_input_path, "-o", detail::process_output_path},
      ptx);
  std::vector<std::string> notes;
  detail::cuda::add_performance_notes(result.log, notes);
  constexpr std::string_view label = "stack frame, ";
  const std::size_t place = result.log.find(label);
  const bool spills =
      place == std::string::npos || std::stoi(result.log.substr(place + label.size())) > allowed_bytes;
  return !result.succeeded || spills || !notes.empty() ? result.log : "";
}

std::string ptx_of(const detail::Trace& trace) {
  return detail::compile_trace(trace, "sm_90a", Stage::assembly).output;
}

struct Case {
  detail::Trace trace;
  std::string origin;
  double flops = 0;
};

/// These spill a few registers, and may not spill more. Those with a shape won its tuning all the same.
int allowed_spill_bytes(const Case& test) {
  struct Known {
    std::string_view kernel, file;
    int bytes;
  };
  for (const auto& [kernel, file, bytes] :
       {Known{"block_fp8_matmul", "N=24576,K=7168,", 32},
        Known{"lora_shrink", "lora_shrink,K=4096,R=64,S=2,", 48}, Known{"moe_gate_up", "E=256,N=256,", 12},
        Known{"moe_count", "E=", 8}, Known{"moe_sort", "E=", 8}, Known{"lora_gemm_setup", "", 16},
        Known{"prefill_attention", "prefill_attention,H=8,HKV=2,DK=256,", 8}}) {
    if (test.trace.name == kernel && test.origin.starts_with(file)) return bytes;
  }
  return 0;
}

/// Distinct variants, by the name of the kernel that is launched.
using Groups = std::map<std::string, std::vector<Case>>;

class Cases {
 public:
  void add(const tuner::Workload& workload, Device device, std::int64_t m, const Config& config) {
    const detail::VariantPool::Use use(pool_);
    workload.bind_placeholders(device, m, config);
    for (const auto& variant : use.bound()) {
      if (!seen_.insert(variant->trace().text_without_locations).second) continue;
      const std::string file = workload.file_name(device.properties());
      groups[variant->trace().name].push_back({variant->trace(),
                                               fmt::format("{} at M={} with {}", file, m, config.to_json()),
                                               workload.flops(m)});
    }
  }

  void add_default(const tuner::Workload& workload, Device device, std::int64_t m) {
    add(workload, device, m, workload.default_config(device.properties(), m, {}));
  }

  Groups groups;

 private:
  detail::VariantPool pool_;
  std::set<std::string> seen_;
};

Groups shipped_and_default_cases() {
  Cases cases;
  for (const std::filesystem::path& path : config_files_in(config_directories().back())) {
    const std::string name = path.filename();
    CAPTURE(name);
    const std::optional<DeviceProperties> known = detail::find_known_device(
        field_of_name(name, "device_name").value_or(field_of_name(name, "device").value_or("")));
    if (!known || known->target != "sm_90a") continue;
    const Device device = detail::absent_device(*known);
    const std::vector<tuner::TunedEntry> entries = tuner::tuned_entries(read_config_file(path), *known);
    REQUIRE(!entries.empty());
    for (const tuner::TunedEntry& entry : entries) {
      REQUIRE(entry.workload != nullptr);
      cases.add(*entry.workload, device, entry.m, entry.config);
      cases.add_default(*entry.workload, device, entry.m);
    }
  }
  const Device h100 = detail::absent_device(detail::find_known_device("H100 80GB HBM3").value());
  for (const tuner::LibraryKernel& kernel : tuner::library_kernels()) {
    std::map<std::string, std::string> layer;
    for (const tuner::Parameter& parameter : kernel.parameters) {
      if (parameter.name == "K" || parameter.name == "H" ||
          (parameter.name == "N" && kernel.name != "router_gemm"))
        layer[parameter.name] = "4096";
    }
    for (const std::int64_t m : {1, 16, 64, 256, 1024, 4096})
      cases.add_default(*kernel.workload(layer), h100, m);
  }
  for (const char* size : {"64", "256"}) {
    const auto prefill =
        tuner::library_kernel("prefill_attention").workload({{"key-size", size}, {"value-size", size}});
    cases.add_default(*prefill, h100, 8192);
  }
  return std::move(cases.groups);
}

/// Of each kernel, the variant with the most work, which has the largest tiles, and a few more by chance.
std::vector<Case> sample_of(Groups groups) {
  const char* variable = std::getenv("TILEWRIGHT_TEST_ALL_CONFIGS");
  const bool takes_all = variable != nullptr && std::string_view(variable) == "1";
  const char* seed = std::getenv("TILEWRIGHT_TEST_SEED");
  Choices choices(seed != nullptr ? std::strtoull(seed, nullptr, 10) : 1);
  std::vector<Case> sample;
  for (auto& [name, group] : groups) {
    std::swap(group.front(), *std::ranges::max_element(group, {}, &Case::flops));
    constexpr std::int64_t of_each = 5;
    if (!takes_all && std::ssize(group) > of_each) {
      for (int i = 1; i < of_each; ++i) std::swap(group[i], group[choices.between(i, std::ssize(group) - 1)]);
      group.resize(of_each);
    }
    std::ranges::move(group, std::back_inserter(sample));
  }
  return sample;
}

TEST_CASE("Shipped and default configs assemble for Hopper with no spills or serialised WGMMA", "[ptxas]") {
  const std::vector<Case> sample = sample_of(shipped_and_default_cases());
  REQUIRE(sample.size() >= tuner::library_kernels().size());
  std::vector<std::string> complaints(sample.size());
  tuner::parallel_for(sample.size(), [&](std::size_t i) {
    complaints[i] = complaints_of_ptxas(ptx_of(sample[i].trace), allowed_spill_bytes(sample[i]));
  });
  for (std::size_t i = 0; i < sample.size(); ++i) {
    INFO(sample[i].trace.name << " of " << sample[i].origin);
    CHECK_THAT(complaints[i], Catch::Equals(""));
  }
}

TEST_CASE("Spills and serialised WGMMA are noticed", "[ptxas]") {
  const auto ptx_with = [](int block_m, int block_n) {
    const auto workload = tuner::library_kernel("matmul").workload();
    const Config config = {{"BLOCK_SIZE_M", block_m}, {"BLOCK_SIZE_N", block_n}, {"BLOCK_SIZE_K", 64},
                           {"GROUP_SIZE_M", 1},       {"num_warps", 4},          {"num_stages", 2}};
    return workload->bind(config, 512, workload->placeholders(512))[0]
        .compile("sm_90a", Stage::assembly)
        .output;
  };
  std::string ptx = ptx_with(64, 64);
  CHECK_THAT(complaints_of_ptxas(ptx), Catch::Equals(""));
  CHECK_THAT(complaints_of_ptxas(ptx_with(192, 192)),
             Contains("spill stores") && !Contains(" 0 bytes spill stores"));

  // The sums are then read while the tensor cores may still be writing them.
  for (std::size_t at = 0; (at = ptx.find("wgmma.wait_group", at)) != std::string::npos;)
    ptx.erase(at, ptx.find(';', at) + 1 - at);
  CHECK_THAT(complaints_of_ptxas(ptx), Contains("(C75") && Contains(" 0 bytes spill stores"));
}

}  // namespace
}  // namespace tilewright::testing
