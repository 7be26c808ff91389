// What keeps an `Autotuner` from damaging the user's tensors, and a wrong config from winning.
#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch.hpp>
#include <cmath>
#include <future>
#include <random>

#include "runtime/config/file.h"
#include "runtime/config/names.h"
#include "tests/support/device.h"
#include "tests/support/environment.h"
#include "tilewright/autotuner.h"
#include "tilewright/tilewright.h"

namespace tilewright {
namespace {

using Catch::Contains;
using Values = std::vector<double>;

int knob(const Config& config, const char* name, int otherwise) {
  return static_cast<int>(config.find(name).value_or(otherwise));
}

enum class Way : std::uint8_t { view, pointer, atomic, address };

void fused_kernel(int block, Way way, int step, const View& residual, const View& table, const View& out) {
  for (const auto& [i] : tiles_of(out, {block})) {
    out.store({i}, full({block}, 5, f32));
    if (way == Way::view) {
      residual.store({i}, residual.load({i}, {block}) + step);
    } else if (way == Way::atomic) {
      residual.atomic(Atomic::add, {i}, full({block}, step, f32));
    } else {
      const Pointers first = way == Way::pointer ? residual.pointer() : pointers_at(table.load({0}, {}), f32);
      const Pointers each = first + (i + arange(block));
      each.store(each.load() + step);
    }
  }
}

void fill_kernel(int block, int value, const View& out) {
  for (const auto& [m, n] : tiles_of(out, {1, block}))
    out.store({m, n}, full({1, block}, value, out.dtype()));
}

/// out = the first `terms` planes of x, summed in either direction, with a causal mask.
void sum_kernel(int terms, bool backwards, float mask, const View& x, const View& out) {
  for (const auto& [m, n] : tiles_of(out, {16, 32})) {
    Tile total = zeros({16, 32}, f32);
    for (const Index& k : range(0, terms))
      total += x.load({backwards ? Tile(terms - 1 - k) : Tile(k), m, n}, {16, 32});
    const Tile is_seen = (n + arange(32)).reshape({1, 32}) <= (m + arange(16)).reshape({16, 1});
    out.store({m, n}, select(is_seen, total, mask));
  }
}

class Checks {
 protected:
  Tensor filled(const Shape& shape, double value, DType dtype = f32) const {
    return Tensor::from_values(stream, dtype, shape, Values(shape.size(), value));
  }
  bool holds(const Tensor& tensor, double value) const {
    return tensor.to_values(stream) == Values(tensor.shape().size(), value);
  }
  Autotuner tuner_of(std::vector<Config> configs) const {
    return {"checks", std::move(configs), {.directory = directory.path()}};
  }
  /// A config's "value" and "columns" say what it writes, and where.
  static TunableCall filling(const TensorView& out, int value = 2) {
    static const auto fill = kernel("fill", fill_kernel);
    return {.bind =
                [=](const Config& config) {
                  return fill.bind({}, knob(config, "block", 16), knob(config, "value", value),
                                   out.slice(1, 0, config.find("columns").value_or(out.shape()[1])));
                },
            .outputs = {out}};
  }

  Stream stream{testing::device()};
  testing::TemporaryDirectory directory;
};

TEST_CASE_METHOD(Checks, "What a kernel writes is restored and checked, listed or not", "[tuner]") {
  static const auto fused = kernel("fused", fused_kernel);
  const Way way = GENERATE(Way::view, Way::pointer, Way::atomic, Way::address);
  const Tensor residual = filled({256}, 0);
  const Tensor unused = filled({256}, 0);
  const Tensor out = filled({256}, 0);
  const Tensor table =
      filled({1}, static_cast<double>(reinterpret_cast<std::intptr_t>(residual.data())), i64);
  TunableCall call{[&](const Config& config) {
                     return fused.bind({}, knob(config, "block", 64), way, knob(config, "step", 1),
                                       way == Way::address ? unused : residual, table, out);
                   },
                   {out}};
  const Autotuner tuner = tuner_of({{{"block", 64}}, {{"block", 128}}, {{"step", 0}}});
  if (way == Way::address) {
    CHECK_THROWS_WITH(tuner(stream, "", call), Contains("pointers_at") && Contains("in_place"));
    CHECK(holds(residual, 0));
    call.in_place = {residual};
  }
  CHECK_THAT(
      testing::capture_stderr([&] { tuner(stream, "", call); }),
      Contains(R"(rejects {"step":0})") && Contains(way == Way::address ? "in_place[0]" : "argument 4"));
  CHECK(holds(residual, 1));
  CHECK(holds(out, 5));
  if (way != Way::view) return;

  call.outputs = {};
  CHECK(tuner.tune(stream, "", call).rejected.size() == 1);
  call.outputs = {residual};
  CHECK(tuner.tune(stream, "", call).rejected.size() == 1);
  call.outputs = {};
  call.scratch = {residual};
  CHECK(tuner.tune(stream, "", call).rejected.empty());
  CHECK(holds(residual, 1));
}

TEST_CASE_METHOD(Checks, "A config that sums half of the terms is rejected, whatever the mask", "[tuner]") {
  static const auto summing = kernel("sum", sum_kernel);
  const float mask = GENERATE(-1e4F, -1e30F, -INFINITY);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat.
  Values values(std::size_t{16} * 32 * 32);
  for (double& value : values) value = std::normal_distribution<double>()(random);
  const Tensor x = Tensor::from_values(stream, f32, {16, 32, 32}, values);
  const Tensor out = filled({32, 32}, 0);
  const Config half = {{"terms", 8}};
  const TuningResult result =
      tuner_of({{}, half, {{"backwards", 1}}})
          .tune(stream, "",
                {[&](const Config& config) {
                   return summing.bind({}, knob(config, "terms", 16), config.find("backwards").has_value(),
                                       mask, x, out);
                 },
                 {out}});
  REQUIRE(result.rejected.size() == 1);
  CHECK(result.rejected[0].config == half);
}

TEST_CASE_METHOD(Checks, "A missing element is found in any layout, even where the right value was there",
                 "[tuner]") {
  const auto [dtype, value] = GENERATE(table<DType, int>({{f32, 2}, {i32, -1}}));
  const Tensor whole = filled({20, 40}, value, dtype);
  for (const TensorView& out : {TensorView(whole), whole.slice(1, 4, 24), whole.slice(1, 4, 24).t()}) {
    const Config one_short = {{"columns", out.shape()[1] - 1}};
    TunableCall call = filling(out, value);
    auto rejections = [&] { return tuner_of({{}, one_short}).tune(stream, "", call).rejected; };
    CHECK_THAT(rejections().at(0).why, Contains("is not written"));
    call.in_place = std::exchange(call.outputs, {});
    CHECK(rejections().size() == 1);
    call.outputs = std::exchange(call.in_place, {});
    call.find_mistake = [&, value = value] { return holds(whole, value) ? "" : "wrong"; };
    CHECK(rejections().size() == 1);
    CHECK(holds(whole, value));
  }
}

TEST_CASE_METHOD(Checks, "A first config that the others outvote is an error", "[tuner]") {
  const Tensor out = filled({2, 64}, 0);
  const Config wrong = {{"value", 3}};
  const Autotuner tuner = tuner_of({wrong, {{"block", 16}}, {{"block", 32}}});
  CHECK_THROWS_WITH(tuner(stream, "", filling(out)),
                    Contains("disagree") && Contains(R"({"value":3})") && Contains("find_mistake"));
  CHECK(holds(out, 0));
  CHECK(!tuner.winner(stream.device(), ""));
  CHECK_THROWS_WITH(tuner_of({{{"columns", 48}}, {}})(stream, "", filling(out)),
                    Contains("disagree") && Contains("not written"));
}

TEST_CASE_METHOD(Checks, "The first config needs a majority over those that are not plainly wrong",
                 "[tuner]") {
  const Tensor out = filled({2, 64}, 0);
  const Config wrong = {{"value", 3}};
  auto rejections = [&](const std::vector<Config>& configs) {
    return tuner_of(configs).tune(stream, "", filling(out)).rejected.size();
  };
  CHECK_THROWS_WITH(rejections({wrong, {}}),
                    Contains("the configs disagree") && Contains("`tolerance`") && Contains("`scratch`"));
  CHECK_THROWS_WITH(rejections({wrong, {}, {{"value", 4}}}), Contains("the configs disagree"));
  CHECK(rejections({{}, wrong, {{"block", 32}}}) == 1);
  CHECK(rejections({{}, {{"columns", 48}}}) == 1);

  static const auto root =
      kernel("root", [](int square, const View& y) { y.store({0, 0}, sqrt(full({2, 64}, square, f32))); });
  const TunableCall call{[&](const Config& config) { return root.bind({}, knob(config, "square", 4), out); }};
  CHECK(tuner_of({{}, {{"square", -4}}}).tune(stream, "", call).rejected.size() == 1);
}

TEST_CASE_METHOD(Checks, "A call that was bound earlier is refused before anything runs", "[tuner]") {
  const Tensor out = filled({2, 64}, 0);
  Call earlier = filling(out).bind({});
  CHECK_THROWS_WITH(tuner_of({{}, {{"block", 32}}})(stream, "", {[&](const Config&) { return earlier; }}),
                    Contains("bound earlier"));
  CHECK(holds(out, 0));
}

TEST_CASE_METHOD(Checks, "Atomic sums in bf16 agree however they are split, unless a part is missing",
                 "[tuner]") {
  static const auto split_sum = kernel("split_sum", [](int part, int terms, const View& x, const View& y) {
    for (const auto& [k] : tiles_of({terms}, {part}))
      y.atomic(Atomic::add, {0}, sum(x.load({k, 0}, {part, 256}), 0).to(bf16));
  });
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat.
  Values values(std::size_t{32} * 256);
  for (double& value : values) value = std::normal_distribution<double>()(random);
  const Tensor x = Tensor::from_values(stream, f32, {32, 256}, values);
  const Tensor out = filled({256}, 0, bf16);
  const Config one_short = {{"terms", 31}};
  const TuningResult result =
      tuner_of({{{"part", 32}}, {{"part", 2}}, {}, one_short}).tune(stream, "", {[&](const Config& config) {
                                                                      return split_sum.bind(
                                                                          {}, knob(config, "part", 1),
                                                                          knob(config, "terms", 32), x, out);
                                                                    }});
  REQUIRE(result.rejected.size() == 1);
  CHECK(result.rejected[0].config == one_short);
}

TEST_CASE_METHOD(Checks, "One step in one i8 is rounding only if it comes from floats", "[tuner]") {
  static const auto stepping = kernel("step", [](DType dtype, int odd, const View& y) {
    y.store({0}, select(arange(1024) == odd, 76, 75).to(dtype).to(i8));
  });
  const Tensor out = filled({1024}, 0, i8);
  auto rejections = [&](DType dtype) {
    const TunableCall call{
        [&](const Config& config) { return stepping.bind({}, dtype, knob(config, "odd", -1), out); }};
    return tuner_of({{}, {{"odd", -2}}, {{"odd", 5}}}).tune(stream, "", call).rejected.size();
  };
  CHECK(rejections(f32) == 0);
  CHECK(rejections(i32) == 1);
}

TEST_CASE_METHOD(Checks, "A stored winner is checked once on a launch that it has not met", "[tuner]") {
  static const auto stepping = kernel("steps", [](int block, const Scalar<int>& steps, const View& y) {
    for (const Index& step : range(0, steps))
      y.store({(program_id(0) * steps + step) * block}, full({block}, 2, f32));
  });
  const bool is_by_grid = GENERATE(false, true);
  int binds = 0;
  std::mutex counting;
  auto filling_to = [&](const TensorView& out, bool rounds_up) -> TunableCall {
    return {[&, out, rounds_up](const Config& config) {
      const std::scoped_lock lock(counting);
      ++binds;
      const int block = knob(config, "block", 8);
      const int count = (static_cast<int>(out.shape()[0]) + (rounds_up ? block - 1 : 0)) / block;
      return stepping.bind({.grid = {is_by_grid ? count : 1}}, block, is_by_grid ? 1 : count, out);
    }};
  };
  const Config second = {{"block", 32}};
  const std::vector<Config> configs = {{}, second};
  const Tensor out = filled({80}, 0);
  TunableCall first_try = filling_to(out, true);
  int checks = 0;
  first_try.find_mistake = [&] { return checks++ == 0 ? "so that the second wins" : ""; };
  REQUIRE(tuner_of(configs).tune(stream, "", first_try).winner == second);
  CHECK(tuner_of(configs).winner(stream.device(), "", filling_to(filled({80}, 0), true)) == second);

  const std::filesystem::path file = config_files_in(directory.path()).at(0);
  const auto stored = std::filesystem::last_write_time(file);
  const Tensor longer = filled({112}, 0);
  const Autotuner tuner = tuner_of(configs);
  tuner(stream, "", filling_to(longer, true));
  CHECK(holds(longer, 2));
  CHECK(tuner.winner(stream.device(), "") == second);
  CHECK((std::filesystem::last_write_time(file) == stored));
  binds = 0;
  tuner(stream, "", filling_to(filled({144}, 0), true));
  CHECK(binds == 1);

  CHECK_THAT(testing::capture_stderr([&] { tuner_of(configs)(stream, "", filling_to(out, false)); }),
             Contains("element 64 is not written"));
  CHECK(holds(out, 2));
}

TEST_CASE_METHOD(Checks, "The child of a fork tunes although another thread was tuning", "[tuner]") {
  const Autotuner tuner = tuner_of({{}, {{"block", 32}}});
  auto fills = [&](const std::function<std::string()>& find_mistake) {
    const Stream own(Device::cpu());
    const Tensor out(own.device(), f32, {2, 64});
    TunableCall call = filling(out);
    call.find_mistake = find_mistake;
    tuner(own, "", call);
    return out.to_values(own) == Values(128, 2);
  };
  std::promise<void> started, forked;
  std::future<bool> tuning = std::async(std::launch::async, [&] {
    bool is_first = true;
    return fills([&] {
      if (std::exchange(is_first, false)) {
        started.set_value();
        forked.get_future().wait();
      }
      return "";
    });
  });
  started.get_future().wait();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(fills(nullptr) ? 0 : 1);
  }
  forked.set_value();
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(tuning.get());
}

TEST_CASE_METHOD(Checks, "A stored winner counts only for the code that it was timed on", "[tuner]") {
  const Tensor out = filled({2, 64}, 0);
  const Config second = {{"block", 32}};
  const std::vector<Config> configs = {{{"block", 16}}, second, {{"block", 64}}};
  TunableCall first_try = filling(out);
  int checks = 0;
  first_try.find_mistake = [&] {
    ++checks;
    return checks == 1 || checks == 4 ? "so that the second wins" : "";
  };
  REQUIRE(tuner_of(configs).tune(stream, "", first_try).winner == second);
  CHECK(tuner_of(configs).winner(stream.device(), "", filling(out)) == second);

  SECTION("another variant under the same key gets a winner of its own") {
    tuner_of(configs)(stream, "", filling(out, 7));
    CHECK(tuner_of(configs).winner(stream.device(), "", filling(out, 7)));
    CHECK(tuner_of(configs).winner(stream.device(), "", filling(out)) == second);
    return;
  }
  SECTION("the file has the hashes") {}
  SECTION("the file is from 0.1, and has none") {
    const std::filesystem::path file = config_files_in(directory.path()).at(0);
    ConfigTable rows = read_config_file(file).preferred().rows;
    rows.at(0).measurement.value().provenance.resize(1);
    std::filesystem::remove(file);
    merge_into_config_file(directory.path(), file.filename(), rows, rows);
    const Autotuner tuner = tuner_of(configs);
    tuner(stream, "", filling(out));
    CHECK(tuner.winner(stream.device(), "") == second);
    CHECK(read_config_file(file).preferred().rows.at(0).measurement.value().provenance.size() == 1);
  }

  const TunableCall edited{
      [&](const Config& config) { return filling(out, config == second ? 9 : 2).bind(config); }};
  const Autotuner tuner = tuner_of(configs);
  CHECK(!tuner.winner(stream.device(), "", edited));
  CHECK(tuner.winner(stream.device(), "") == second);
  CHECK_THAT(testing::capture_stderr([&] { tuner(stream, "", edited); }), Contains("is 9, and was 2"));
  CHECK(holds(out, 2));
}

}  // namespace
}  // namespace tilewright
