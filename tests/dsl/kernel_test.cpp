#include <catch2/catch.hpp>
#include <latch>
#include <thread>

#include "tests/support/device.h"
#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using std::int64_t;

namespace {

auto scaler(float factor) {
  return kernel("scale", [factor](const View& x, const View& out) {
    for (const auto& [i] : tiles_of(x, {256})) out.store({i}, x.load({i}, {256}) * factor);
  });
}

}  // namespace

TEST_CASE("one lambda with different captures gives different kernels, also from the disk cache") {
  const Tensor x = filled(f32, {1}, 1);
  const Tensor out = filled(f32, {1}, 0);
  for (const bool restarted : {false, true}) {
    // Nothing holds the first round's kernels by now, so the second finds them only on disk.
    const CacheCounters before = cache_counters();
    for (const float factor : {2.F, 3.F}) {
      const auto scale = scaler(factor);
      scale(stream(), {}, x, out);
      require_values(out, {factor});
    }
    CHECK(cache_counters().compiles - before.compiles == (restarted ? 0 : 2));
    CHECK(cache_counters().disk_hits - before.disk_hits == (restarted ? 2 : 0));
  }
}

TEST_CASE("a kernel's first call can be inside a graph capture") {
  const Stream own(device());
  const Tensor x = filled(f32, {1024}, 1);
  const Tensor out = filled(f32, {1024}, 0);
  const auto scale = scaler(41);
  const int64_t compiles = cache_counters().compiles;
  const Graph graph = Graph::capture(own, [&] { scale(own, {}, x, out); });
  CHECK(cache_counters().compiles == compiles + 1);
  own.synchronize();
  require_values(out, Numbers(1024, 0));
  graph.replay(own);
  own.synchronize();
  require_values(out, Numbers(1024, 41));
}

TEST_CASE("new threads call a kernel cold and then warm, and it compiles once") {
  const auto scale = scaler(43);
  const int64_t compiles = cache_counters().compiles;
  for (const int round : {1, 2}) {
    const Tensor x = filled(f32, {1024}, round);
    const Tensor out = filled(f32, {8 * 1024}, 0);
    std::latch start(8);
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (int i = 0; i < 8; ++i) {
      threads.emplace_back([&, i] {
        const Stream own(device());
        start.arrive_and_wait();
        scale(own, {}, x, out.slice(0, i * 1024, (i + 1) * 1024));
        own.synchronize();
      });
    }
    threads.clear();
    require_values(out, Numbers(8 * 1024, 43 * round));
  }
  CHECK(cache_counters().compiles == compiles + 1);
}

TEST_CASE("a variant is traced once for each set of constants and traits, and not for run-time values") {
  int traces = 0;
  const auto add =
      kernel("add", [&](int block, const std::string& label, const Scalar<float>& addend, const View& x) {
        ++traces;
        for (const auto& [i] : tiles_of(x, {block}))
          x.store({i}, x.load({i}, {block}) + addend + label.size());
      });
  const Tensor x = filled(f32, {64}, 0);
  add(stream(), {}, 32, "", 1, x);
  add(stream(), {}, 32, "", 2, x.slice(0, 0, 32));
  CHECK(traces == 1);
  add(stream(), {}, 16, "", 4, x);
  add(stream(), {}, 16, "12345678", 0, x);
  add(stream(), {}, 32, "", 16, x.slice(0, 1, 64));
  add(stream(), {}, 32, "", 32, ViewArgument(x).with_constant_extents({0}));
  CHECK(traces == 5);
  require_values(
      x, matrix_of(64, 1, [](int64_t i, int64_t) { return 45 + (i < 32 ? 2 : 0) + (i > 0 ? 16 : 0); }));
}

TEST_CASE("a written argument may overlap another only if the launch says so") {
  const auto shift =
      kernel("shift", [](const View& from, const View& to) { to.store({0, 0}, from.load({0, 0}, {2, 2})); });
  const Tensor x = tensor_of(f32, {2, 4}, {1, 2, 3, 4, 5, 6, 7, 8});
  CHECK_THROWS_WITH(shift(stream(), {}, x.slice(1, 0, 2), x.slice(1, 1, 3)),
                    Catch::Contains("shift: argument 2 is written and overlaps argument 1"));
  shift(stream(), {}, x.slice(1, 0, 2), x.slice(1, 2, 4));
  run(shift.bind({.arguments_may_overlap = true}, x.slice(1, 0, 2), x.slice(1, 1, 3)));
  require_values(x, {1, 1, 2, 2, 5, 5, 6, 6});
}

TEST_CASE("column slices of three axes do not overlap for having padded rows") {
  const auto copy = kernel(
      "copy", [](const View& from, const View& to) { to.store({0, 0, 0}, from.load({0, 0, 0}, {2, 2, 2})); });
  const Tensor x = filled(f32, {32}, 0);
  const auto bind = [&](int64_t start, int64_t row_stride) {
    const TensorView heads(x.device(), x.data(), f32, {2, 2, 4}, {row_stride, 4, 1});
    copy.bind({}, heads.slice(2, 0, 2), heads.slice(2, start, start + 2));
  };
  CHECK_NOTHROW(bind(2, 9));
  CHECK_THROWS_WITH(bind(1, 9), Catch::Contains("overlaps"));
  CHECK_THROWS_WITH(bind(2, 7), Catch::Contains("overlaps"));
}

TEST_CASE("a kernel's name stays text") {
  const Tensor out = filled(i32, {1}, 0);
  run(kernel("a\") { \n../é $0", [](const View& x) { x.store({0}, Index(5)); }).bind({}, out));
  require_values(out, {5});
}

TEST_CASE("a kernel may do nothing") {
  const Tensor x = filled(i32, {1}, 5);
  run(kernel("idle", [](const View& unread) { unread.load({0}, {4}); }).bind({}, x));
  require_values(x, {5});
}
