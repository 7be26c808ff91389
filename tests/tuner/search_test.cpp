#include "tuner/search.h"

#include <algorithm>
#include <catch2/catch.hpp>

#include "kernels/matmul/kernel.h"
#include "kernels/matmul/reference.h"
#include "runtime/config_file.h"
#include "tests/support/device.h"
#include "tests/support/environment.h"
#include "tilewright/error.h"
#include "tuner/save.h"

namespace tilewright::tuner {
namespace {

enum Kind : std::uint8_t {
  right,
  right_but_ours_only,
  stops_early,
  stops_early_in_large_batches,
  too_large,
  uncompilable
};

Config of_kind(Kind kind) { return {{"kind", kind}}; }

/// A matmul of ones with K = 384. The candidates that stop at K = 256 do less work, and so would win.
class RiggedWorkload : public Workload {
 public:
  RiggedWorkload(Kind by_default, std::vector<Kind> candidates, std::vector<Kind> neighbours = {})
      : default_(by_default), candidates_(std::move(candidates)), neighbours_(std::move(neighbours)) {}

  std::vector<Operand> operands(std::int64_t m) const override {
    const RandomValues ones{1, 1, false};
    return {
        {"a", bf16, m, 384, ones}, {"b", bf16, 384, 64, ones, {.column_major = true}}, {"out", f32, m, 64}};
  }
  double flops(std::int64_t m) const override { return 2.0 * 384 * 64 * static_cast<double>(m); }
  void validate(std::span<const TensorView> /*operands*/) const override {}

  Call bind(const Config& config, std::span<const TensorView> v) const override {
    if (config == of_kind(too_large)) throw ResourceError("needs 2 B and there is 1 B");
    if (config == of_kind(uncompilable)) throw InternalError("a pass failed");
    const bool is_short = config == of_kind(stops_early) ||
                          (config == of_kind(stops_early_in_large_batches) && v[0].shape()[0] > 16);
    const std::int64_t k = is_short ? 256 : 384;
    return kernels::bind_matmul({64, 64, 64}, {}, v[0].slice(1, 0, k), v[1].slice(0, 0, k), v[2]);
  }
  Reference reference(std::span<const HostMatrix* const> inputs, int /*output*/, const Sample& sample,
                      DeviceKind /*device*/) const override {
    return kernels::matmul_reference(*inputs[0], *inputs[1], sample);
  }

  Config default_config(const DeviceProperties& /*device*/, std::int64_t /*m*/,
                        const Config& /*overrides*/) const override {
    return of_kind(default_);
  }
  ChosenConfig chosen_config(Device /*device*/, std::int64_t /*m*/) const override {
    return {of_kind(default_), "cost model"};
  }
  std::vector<Config> candidates(const DeviceProperties& /*device*/, std::int64_t /*m*/) const override {
    return to_configs(candidates_);
  }
  std::vector<Config> neighbours(const DeviceProperties& /*device*/, std::int64_t /*m*/,
                                 const Config& /*leader*/) const override {
    return to_configs(neighbours_);
  }
  std::string file_name(const DeviceProperties& /*device*/) const override { return "rigged.json"; }
  std::optional<Config> portable_entry(const Config& config) const override {
    return config == of_kind(right_but_ours_only) ? std::nullopt : std::optional(config);
  }
  Config config_from_entry(const Config& entry) const override { return entry; }

 private:
  static std::vector<Config> to_configs(const std::vector<Kind>& kinds) {
    std::vector<Config> configs(kinds.size());
    std::ranges::transform(kinds, configs.begin(), of_kind);
    return configs;
  }

  Kind default_;
  std::vector<Kind> candidates_;
  std::vector<Kind> neighbours_;
};

SearchResult search_at(const Workload& workload, std::vector<std::int64_t> batch_sizes, double budget = 1e6) {
  return search(workload, testing::device(), {std::move(batch_sizes), budget});
}

const Rejection& rejection_of(const SearchResult& result, Kind kind) {
  auto found = std::ranges::find(result.rejections, of_kind(kind), &Rejection::config);
  REQUIRE(found != result.rejections.end());
  return *found;
}

TEST_CASE("Candidates that are wrong, too large or uncompilable cost only themselves", "[search]") {
  const SearchResult result =
      search_at(RiggedWorkload(right, {too_large, uncompilable}, {stops_early}), {64, 1, 64});
  REQUIRE(result.winners.size() == 2);
  CHECK(result.winners[0].m == 1);
  for (const Winners& winners : result.winners) {
    CHECK(winners.best.config == of_kind(right));
    CHECK(winners.by_default.value_or(TimedConfig{}).microseconds == winners.best.microseconds);
  }
  CHECK(result.rejections.size() == 3);
  CHECK(rejection_of(result, too_large).reason == Reason::too_large);
  CHECK(rejection_of(result, uncompilable).reason == Reason::failed_to_compile);
  CHECK(rejection_of(result, stops_early).reason == Reason::wrong_output);
  CHECK_THAT(rejection_of(result, stops_early).message, Catch::Contains("out[0, 0] is 256"));
}

TEST_CASE("A config that is wrong at one batch size wins at none, even as the default", "[search]") {
  const SearchResult result = search_at(RiggedWorkload(stops_early_in_large_batches, {right}), {1, 64});
  CHECK(rejection_of(result, stops_early_in_large_batches).m == 64);
  CHECK(result.winners.at(0).best.config == of_kind(right));
  CHECK(!result.winners.at(0).by_default);
}

TEST_CASE("A search with no right portable candidate fails", "[search]") {
  CHECK_THROWS_WITH(search_at(RiggedWorkload(right_but_ours_only, {stops_early}), {64}),
                    Catch::Contains("at M=64 no config") && Catch::Contains("is 256"));
}

TEST_CASE("With no time at all, the default and one portable config are still timed and saved", "[search]") {
  const RiggedWorkload workload(right_but_ours_only, {right, stops_early});
  const SearchResult result = search_at(workload, {64}, 0);
  CHECK(result.screened == 2);
  CHECK(result.winners.at(0).by_default);

  const testing::TemporaryDirectory directory;
  const ConfigFile file = read_config_file(
      save_winners(workload, testing::device().properties(), result.winners, directory.path()));
  CHECK(file.own.rows.at(0).config == of_kind(right));
  CHECK(file.preferred().rows.at(0).config == result.winners[0].best.config);
  CHECK(file.preferred().rows.at(0).measurement.value_or(Measurement{}).microseconds > 0);
}

}  // namespace
}  // namespace tilewright::tuner
