#include "tilewright/autotuner.h"

#include <atomic>
#include <catch2/catch.hpp>
#include <fstream>
#include <future>

#include "runtime/config/names.h"
#include "tests/support/device.h"
#include "tests/support/environment.h"
#include "tilewright/tilewright.h"
#include "tuner/measure/problem.h"
#include "tuner/operations/catalog.h"

namespace tilewright {
namespace {

using Catch::Contains;

void add_kernel(int block, int amount, const View& x, const View& y) {
  for (const auto& [i] : tiles_of(y, {block})) y.store({i}, x.load({i}, {block}) + amount);
}

void increment_kernel(int block, const View& y) {
  for (const auto& [i] : tiles_of(y, {block})) y.store({i}, y.load({i}, {block}) + 1);
}

int knob(const Config& config, const char* name) { return static_cast<int>(config.find(name).value_or(1)); }

class Ones {
 protected:
  Tensor ones(std::int64_t count) const {
    return Tensor::from_values(stream, f32, {count}, std::vector<double>(count, 1));
  }
  bool holds(const Tensor& tensor, double value) const {
    return tensor.to_values(stream) == std::vector<double>(tensor.shape().size(), value);
  }
  TunableCall increment(const TensorView& y) {
    static const auto incrementing = kernel("increment", increment_kernel);
    return {.bind =
                [this, y](const Config& config) {
                  binds += 1;
                  return incrementing.bind({}, knob(config, "block"), y);
                },
            .in_place = {y}};
  }
  Autotuner tuner_of(std::vector<Config> configs = {
                         {{"block", 128}}, {{"block", 256}}, {{"block", 1024}}}) const {
    return {"increment/1", std::move(configs), {.directory = directory.path()}};
  }

  Stream stream{testing::device()};
  testing::TemporaryDirectory directory;
  std::atomic<int> binds = 0;
};

TEST_CASE_METHOD(Ones, "The call that tunes an in-place kernel runs it exactly once", "[tuner]") {
  const Autotuner tuner = tuner_of();
  const Tensor y = ones(1000);
  tuner(stream, "n=1000", increment(y));
  CHECK(holds(y, 2));
  binds = 0;
  tuner(stream, "n=1000", increment(y));
  CHECK(holds(y, 3));
  CHECK(binds == 1);
  CHECK(!tuner.winner(stream.device(), "n=2000"));
}

TEST_CASE_METHOD(Ones, "The call that tunes LoRA expand adds to its output exactly once", "[tuner]") {
  const auto workload = tuner::library_kernel("lora_expand").workload({{"K", "64"}});
  tuner::InputPool pool(stream);
  const tuner::Problem problem(*workload, pool, 8, tuner::Purpose::checking);
  const DeviceProperties& device = stream.device().properties();
  std::vector<Config> configs;
  for (const int width : {16, 32, 64})
    configs.push_back(workload->default_config(device, 8, {{"BLOCK_N", width}}));

  const Autotuner tuner = tuner_of(configs);
  const auto expand = [&](std::span<const TensorView> views) {
    tuner(stream, "expand",
          {.bind = [&](const Config& config) { return workload->bind(config, 8, views)[0]; },
           .in_place = {views.back()}});
  };
  CHECK(problem.check(expand, tuner::Coverage::all_rows).passed());
  CHECK(tuner.winner(stream.device(), "expand"));
  CHECK(problem.check(expand, tuner::Coverage::all_rows).passed());
}

TEST_CASE_METHOD(Ones, "Winners are stored, and count while the configs are the same", "[tuner]") {
  const std::string key = "../" + std::string(300, 'k');
  const Tensor y = ones(1000);
  const TuningResult result = tuner_of().tune(stream, key, increment(y));
  CHECK(holds(y, 1));
  CHECK(result.rejected.empty());
  CHECK(result.microseconds <= result.default_microseconds.value());
  CHECK(tuner_of().winner(stream.device(), key) == result.winner);
  CHECK(!tuner_of().winner(stream.device(), key + "k"));
  CHECK(!tuner_of({result.winner, {{"block", 64}}}).winner(stream.device(), key));

  const std::filesystem::path file = config_files_in(directory.path()).at(0);
  std::ofstream(file) << "{ damaged";
  CHECK_THAT(testing::capture_stderr([&] { tuner_of()(stream, key, increment(y)); }),
             Contains(file.string()));
  CHECK(holds(y, 2));
  CHECK(tuner_of().winner(stream.device(), key));
}

TEST_CASE_METHOD(Ones, "A config that disagrees, writes too little or does not compile is rejected",
                 "[tuner]") {
  static const auto add = kernel("add", add_kernel);
  const Tensor x = ones(1000);
  const Tensor y = Tensor::from_values(stream, f32, {1000}, std::vector<double>(1000, 2));
  TunableCall call{[&](const Config& config) {
                     const std::int64_t end = config.find("short") ? 896 : 1000;
                     return add.bind({.num_warps = knob(config, "warps")}, 128, knob(config, "amount"), x,
                                     y.slice(0, 0, end));
                   },
                   {y}};
  const Config right = {{"amount", 1}};
  const Config wrong = {{"amount", 2}};
  const TuningResult result =
      tuner_of({right, wrong, {{"short", 1}}, {{"warps", 3}}, {{"warps", 2}}}).tune(stream, "", call);
  CHECK(knob(result.winner, "amount") == 1);
  REQUIRE(result.rejected.size() == 3);
  CHECK_THAT(result.rejected[0].why, Contains("outputs[0]: element 0 is 3, and was 2"));
  CHECK_THAT(result.rejected[1].why, Contains("element 896"));
  CHECK_THAT(result.rejected[2].why, Contains("warps"));

  call.find_mistake = [&] { return holds(y, 2) ? "" : "not 2"; };
  CHECK(tuner_of({wrong, right}).tune(stream, "", call).winner == right);
  CHECK_THROWS_WITH(tuner_of({wrong}).tune(stream, "", call),
                    Contains("every config was rejected") && Contains("not 2"));
  CHECK(holds(y, 2));
}

TEST_CASE_METHOD(Ones, "Winners that are shipped in a prebuilt cache are found", "[tuner]") {
  const std::vector<Config> configs = {{{"block", 128}}};
  const Tensor y = ones(1000);
  Autotuner("shipped", configs, {.directory = directory.path() / "tuned"}).tune(stream, "", increment(y));
  CHECK(!Autotuner("shipped", configs).winner(stream.device(), ""));
  const testing::ScopedVariable prebuilt("TILEWRIGHT_PREBUILT_DIR", directory.path());
  CHECK(Autotuner("shipped", configs).winner(stream.device(), "") == configs[0]);
}

TEST_CASE_METHOD(Ones, "An untuned call in a capture records the default", "[tuner]") {
  const Autotuner tuner = tuner_of();
  const Tensor y = ones(1024);
  const std::string warnings = testing::capture_stderr([&] {
    Graph::capture(stream, [&] { tuner(stream, "captured", increment(y)); }).replay(stream);
    stream.synchronize();
  });
  CHECK(holds(y, 2));
  CHECK_THAT(warnings, Contains("before the capture"));
  CHECK(!tuner.winner(stream.device(), "captured"));
}

TEST_CASE_METHOD(Ones, "Threads that meet one new key share one tuning", "[tuner]") {
  const Autotuner tuner = tuner_of();
  std::atomic<int> tunings = 0;
  std::vector<std::future<bool>> threads(8);
  for (std::future<bool>& thread : threads) {
    thread = std::async(std::launch::async, [&, y = ones(1024)] {
      const Stream own(stream.device());
      TunableCall call = increment(y);
      bool has_tuned = false;
      call.find_mistake = [&] {
        tunings += std::exchange(has_tuned, true) ? 0 : 1;
        return "";
      };
      tuner(own, "shared", call);
      return y.to_values(own) == std::vector<double>(1024, 2);
    });
  }
  for (std::future<bool>& thread : threads) CHECK(thread.get());
  CHECK(tunings == 1);
}

}  // namespace
}  // namespace tilewright
