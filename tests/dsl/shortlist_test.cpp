// The choice for the exact batch size, by an operation's estimate.
#include <catch2/catch.hpp>
#include <set>

#include "runtime/known_devices.h"
#include "tests/support/config_directory.h"
#include "tilewright/operation.h"
#include "tuner/operations/catalog.h"
#include "tuner/prebuild/reachable.h"
#include "tuner/search/save.h"

namespace tilewright {
namespace {

/// One processor takes the tiles in turn, and each costs a little besides its rows.
double time_of(std::int64_t m, std::int64_t rows) {
  const std::int64_t tiles = (m + rows - 1) / rows;
  return static_cast<double>(tiles * (rows + 1));
}

/// Its cost model takes the best of all heights up to `tallest`.
Operation copying(int tallest) {
  return Operation({
      .name = "copying",
      .operands = {input("x", {"M", 16}, f32), output("out", {"M", 16}, f32)},
      .knobs = {{"rows", {8}}, {"tag", {1}}},
      .bind =
          [](const Operands& in, const Knobs& c) {
            static const auto copy = kernel("copy", [](int rows, const View& x, const View& out) {
              for (const auto& [m, k] : tiles_of(out, {rows, 16}))
                out.store({m, k}, x.load({m, k}, {rows, 16}));
            });
            return copy.bind({}, c["rows"], in["x"], in["out"]);
          },
      .default_config =
          [=](const Sizes& sizes, const DeviceProperties& /*device*/) {
            int best = 8;
            for (int rows = 8; rows <= tallest; rows += 8)
              best = time_of(sizes.batch(), rows) < time_of(sizes.batch(), best) ? rows : best;
            return Config{{"rows", best}};
          },
      .estimate = [](const Sizes& sizes, const Knobs& c,
                     const DeviceProperties& /*device*/) { return time_of(sizes.batch(), c["rows"]); },
  });
}

Knobs choice_at(const Operation& operation, std::int64_t m) {
  const TensorView x = TensorView::placeholder(f32, {m, 16});
  return operation.choose(operation.check(Device::cpu(), {x, x}));
}

TEST_CASE("An estimate chooses for the exact batch size, not for a rounded one", "[choice]") {
  const testing::ConfigDirectory directory;
  const Operation operation = copying(24);
  for (const auto& [m, rows] : {std::pair{0, 8}, {1, 8}, {65, 24}, {72, 24}, {73, 16}, {80, 16}, {96, 24}}) {
    CAPTURE(m);
    CHECK(choice_at(operation, m)["rows"] == rows);
  }
}

TEST_CASE("The configs that an estimate chooses among are few, and all prebuilt", "[choice]") {
  const testing::ConfigDirectory directory;
  const Operation operation = copying(1024);
  std::set<int> heights;
  for (std::int64_t m = 1; m <= 20'000; ++m) heights.insert(choice_at(operation, m)["rows"]);
  CHECK(heights.size() > 8);
  CHECK(heights.size() <= 24);
  const auto workload = tuner::LibraryKernel(operation).workload();
  CHECK(tuner::reachable_variants(*workload, Device::cpu(), 20'000, {}).size() == heights.size());
}

TEST_CASE("A tuned winner serves its key, and the sizes near it that it suits", "[choice]") {
  const testing::ConfigDirectory directory;
  const Operation operation = copying(24);
  const auto workload = tuner::LibraryKernel(operation).workload();
  const Config winner = {{"rows", 64}, {"tag", 2}};
  const DeviceProperties& cpu = Device::cpu().properties();
  const auto tags = [&] {
    set_config_directories({directory.path()});
    std::string text;
    for (const std::int64_t m : {24, 64, 70, 72, 128, 192})
      text += std::to_string(choice_at(operation, m)["tag"]);
    return text;
  };
  SECTION("with its time") {
    tuner::save_winners(*workload, cpu, {{70, {winner, 5}, {winner, 5}}}, directory.path());
    CHECK(tags() == "122121");
  }
  SECTION("but an entry with no time serves all that are near") {
    directory.write(workload->file_name(cpu), R"({"70": )" + winner.to_json() + "}");
    CHECK(tags() == "122221");
  }
}

TEST_CASE("A matmul on an H100 reaches at most 24 configs, and none that is mostly past the edge",
          "[choice]") {
  const testing::ConfigDirectory directory;
  const Device h100 = detail::absent_device(detail::find_known_device("H100 80GB HBM3").value());
  const auto [kernel, n, k] =
      GENERATE(table<std::string, std::string, std::string>({{"block_fp8_matmul", "4608", "7168"},
                                                             {"block_fp8_matmul", "3584", "5120"},
                                                             {"matmul", "4096", "4096"}}));
  const auto workload = tuner::library_kernel(kernel).workload({{"N", n}, {"K", k}});
  std::set<std::string> configs;
  for (std::int64_t m = 1; m <= 20'000; ++m)
    configs.insert(workload->chosen_config(h100, m).config.to_json());
  CHECK(configs.size() <= 24);
  for (const std::int64_t m : {130, 140}) {
    const std::int64_t height = workload->chosen_config(h100, m).config.find("BLOCK_SIZE_M").value();
    CAPTURE(kernel, n, m, workload->chosen_config(h100, m).config.to_json());
    CHECK((m + height - 1) / height * height <= 192);
  }
}

}  // namespace
}  // namespace tilewright
