// What keeps an `Autotuner` from damaging the user's tensors, and a wrong config from winning.
#include <catch2/catch.hpp>
#include <cmath>
#include <random>

#include "runtime/config_file.h"
#include "runtime/config_names.h"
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
  CHECK(tuner_of({{}, wrong, {{"value", 4}}}).tune(stream, "", filling(out)).rejected.size() == 2);
}

TEST_CASE_METHOD(Checks, "A stored winner counts only for the code that it was timed on", "[tuner]") {
  const Tensor out = filled({2, 64}, 0);
  const Config second = {{"block", 32}};
  const std::vector<Config> configs = {{{"block", 16}}, second};
  TunableCall first_try = filling(out);
  int checks = 0;
  first_try.find_mistake = [&] { return checks++ == 0 ? "so that the second wins" : ""; };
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
