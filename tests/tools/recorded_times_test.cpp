// Hopper's cost model, held against what an H100 80GB HBM3 took. Nothing is timed here.
//
// Each row of h100_matmul_times.csv is a graph of launches that rotate through 2 to 64 sets of random
// operands, 150 MB if they can. The kernel is block_fp8_matmul, or else matmul in bf16, with weights as N x
// K.
#include <catch2/catch.hpp>
#include <fstream>
#include <sstream>

#include "runtime/known_devices.h"
#include "tuner/operations/catalog.h"

namespace tilewright {
namespace {

using Numbers = std::vector<std::int64_t>;
constexpr std::array knobs = {"BLOCK_SIZE_M", "BLOCK_SIZE_N", "num_warps",       "unroll",    "split_k",
                              "cluster_m",    "cluster_n",    "last_wave_split", "num_stages"};

/// By the kernel, N, K and M, and then by the knobs.
std::map<Numbers, std::map<Numbers, double>> recorded_times() {
  std::ifstream file(std::filesystem::canonical("/proc/self/exe").parent_path() /
                     "../share/h100_matmul_times.csv");
  std::map<Numbers, std::map<Numbers, double>> times;
  std::string line;
  for (std::getline(file, line); std::getline(file, line);) {
    Numbers row;
    std::istringstream cells(line);
    for (std::string cell; std::getline(cells, cell, ',');) row.push_back(std::stoll(cell));
    times[{row.begin(), row.begin() + 4}][{row.begin() + 4, row.end() - 1}] = static_cast<double>(row.back());
  }
  return times;
}

TEST_CASE("The default for an H100 is close to the best that was recorded there", "[choice]") {
  const DeviceProperties h100 = detail::find_known_device("H100 80GB HBM3").value();
  const auto times = recorded_times();
  std::vector<double> logs;
  for (const auto& [problem, by_config] : times) {
    const Config config =
        tuner::library_kernel(problem[0] == 1 ? "block_fp8_matmul" : "matmul")
            .workload({{"N", std::to_string(problem[1])}, {"K", std::to_string(problem[2])}})
            ->default_config(h100, problem[3], {});
    Numbers chosen(knobs.size());
    std::ranges::transform(knobs, chosen.begin(),
                           [&](const char* knob) { return config.find(knob).value(); });
    if (!by_config.contains(chosen)) continue;
    double best = by_config.at(chosen);
    for (const auto& [other, time] : by_config) best = std::min(best, time);
    logs.push_back(std::log(by_config.at(chosen) / best));
  }
  REQUIRE(times.size() == 312);
  REQUIRE(logs.size() >= 275);
  CHECK(std::exp(std::reduce(logs.begin(), logs.end()) / static_cast<double>(logs.size())) < 1.035);
  CHECK(std::exp(std::ranges::max(logs)) < 1.35);
}

}  // namespace
}  // namespace tilewright
