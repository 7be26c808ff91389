#include <catch2/catch.hpp>

#include "tests/support/device.h"
#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using std::int64_t;

namespace {

/// Tracing `body` must fail at the caller's line, with this in the message.
void check_refused(const std::string& message, const std::function<void(const View&)>& body,
                   Where where = Where::current()) {
  INFO("line " << where.line() << ": " << message);
  try {
    kernel("wrong", body).bind({}, TensorView::placeholder(f32, {8, 8}), where);
    FAIL_CHECK("it was accepted");
  } catch (const InputError& error) {
    // The statement may be wrapped, and then spans a few lines.
    const std::string text = error.what();
    REQUIRE_THAT(text, Catch::StartsWith("error_test.cpp:") && Catch::Contains(message));
    CHECK(std::abs(std::stoi(text.substr(15)) - static_cast<int>(where.line())) <= 5);
  }
}

Tile square() { return zeros({4, 4}, f32); }

}  // namespace

TEST_CASE("a bad hint names its value and its line, and the next compile works") {
  const int line = __LINE__ + 1;
  const auto negative_unroll = kernel("unroll", [] { range(0, 4).unroll(-7); });
  CHECK_THROWS_WITH(negative_unroll.bind({}), "error_test.cpp:" + std::to_string(line) +
                                                  ": unroll: the factor is -7; it must be from 1 to 64");
  check_refused("dot: inner extents differ: the left tile is 16x32 and the right is 64x16",
                [](const View&) { dot(zeros({16, 32}, f16), zeros({64, 16}, f16)); });

  const auto fill = kernel("fill", [](const View& out) { out.store({0}, full({4}, 45, f32)); });
  const Tensor out = filled(f32, {4}, 0);
  const std::string next = "error_test.cpp:" + std::to_string(__LINE__ + 1);
  const auto launch = [&](const LaunchOptions& options) { fill(stream(), options, out); };
  CHECK_THROWS_WITH(launch({.num_warps = 3}), next + ": fill: num_warps is 3; it must be 1, 2, 4, 8 or 16");
  CHECK_THROWS_WITH(launch({.num_stages = 0}), next + ": fill: num_stages is 0; it must be from 1 to 32");
  CHECK_THROWS_WITH(launch({.grid = {1, 70000}}), Catch::StartsWith(next + ": fill: the grid is 1x70000"));
  launch({});
  require_values(out, {45, 45, 45, 45});
}

TEST_CASE("wrong shapes and types are explained") {
  check_refused("+: shapes 4x4 and 3 do not broadcast", [](const View&) { square() + arange(3); });
  check_refused("%: takes integers, not f32", [](const View&) { square() % 2; });
  check_refused("&&: takes bool, not f32", [](const View&) { square() && true; });
  check_refused("full: a tile's extents must be positive, not 0x4", [](const View&) { zeros({0, 4}, f32); });
  check_refused("past the limit of 1048576 elements",
                [](const View&) { zeros({1 << 30, 1 << 30, 1 << 30}, f32); });
  check_refused("reshape: 4x4 has 16 elements and 5 has 5", [](const View&) { square().reshape({5}); });
  check_refused("broadcast: a 4x4 tile cannot become 4", [](const View&) { square().broadcast_to({4}); });
  check_refused("transposing needs two axes", [](const View&) { arange(3).t(); });
  check_refused("sum: there is no axis 2 at rank 2", [](const View&) { sum(square(), 2); });
  check_refused("dot: both tiles must have two axes", [](const View&) { dot(square(), arange(4)); });
  check_refused("dot: the left tile is f32 and the right is f16",
                [](const View&) { dot(square(), square().to(f16)); });
  check_refused("dot: takes floats or i8, not i32",
                [](const View&) { dot(square().to(i32), square().to(i32)); });
}

TEST_CASE("wrong accesses are explained") {
  check_refused("load: the view has 2 axes, but 1 coordinates", [](const View& x) { x.load({0}, {4}); });
  check_refused("has more axes than the view's 2", [](const View& x) { x.load({0, 0}, {1, 4, 4}); });
  check_refused("a coordinate must be an integer, not f32", [](const View& x) { x.load({0.5, 0}, {4}); });
  check_refused("coordinate 0 is a 3 tile", [](const View& x) { x.load({arange(3), 0}, {4, 4}); });
  check_refused("the fill must be a scalar", [](const View& x) { x.load({0, 0}, {4, 4}, square()); });
  check_refused("store: the tile is f16 and the view is f32",
                [](const View& x) { x.store({0, 0}, square().to(f16)); });
}

TEST_CASE("wrong control flow is explained") {
  check_refused("range: the step is 0", [](const View&) { range(0, 4, 0).begin(); });
  check_refused("range: the stop must be a scalar", [](const View&) { range(0, arange(4)).begin(); });
  check_refused("when: the condition is 4 bool", [](const View&) { when(arange(4) > 1, [] {}); });
  check_refused("program_id: the axis is 3", [](const View&) { program_id(3); });
  check_refused("grouped: the band is 0 rows", [](const View&) { grouped(0); });
  check_refused("tiles_of: a 4 tile cannot cover 2 axes", [](const View& x) { tiles_of(x, {4}).begin(); });
  check_refused("this tile has no value yet", [](const View&) { Tile() + 1; });
  check_refused("a traced loop was left by `break` or `return`", [](const View&) {
    for ([[maybe_unused]] const Index& i : range(0, 4)) break;
  });
  check_refused("tiles_of: cannot be inside another loop", [](const View& x) {
    for ([[maybe_unused]] const Index& i : range(0, 4)) tiles_of(x, {4, 4}).begin();
  });
  check_refused("carried out of a loop must keep its shape and type: it is scalar i32", [](const View&) {
    Tile total = Index(0);
    for (const Index& i : range(0, 4)) total += i * 0.5;
  });
  check_refused("inside a loop or branch that has ended", [](const View& x) {
    Tile last;
    when(program_id(0) == 0, [&] { last = square(); });
    x.store({0, 0}, last);
  });
}

TEST_CASE("tiles exist only in their own trace") {
  CHECK_THROWS_WITH(square(), Catch::Contains("only inside a kernel's function"));
  std::optional<Tile> kept;
  kernel("first", [&] { kept.emplace(square()); }).bind({});
  CHECK_THROWS_WITH(kernel("second", [&] { *kept + 1; }).bind({}),
                    Catch::Contains("a tile from another kernel"));
}

TEST_CASE("a kernel that is too large for the target is told the need and the limit") {
  const auto matmul = kernel("large", [](const View& a, const View& out) {
    Tile acc = zeros({128, 256}, f32);
    for (const Index& k : range(0, a.extent(1), 128))
      acc += dot(a.load({0, k}, {128, 128}), a.load({128, k}, {256, 128}).t());
    out.store({0, 0}, acc);
  });
  const auto compile = [&](const LaunchOptions& options) {
    const TensorView a = TensorView::placeholder(e4m3fn, {384, 1024});
    return matmul.bind(options, a, TensorView::placeholder(f32, {128, 256})).compile("sm_90a", Stage::gpu);
  };
  CHECK_THROWS_MATCHES(compile({.num_warps = 8, .num_stages = 6}), ResourceError,
                       Catch::Predicate<ResourceError>([](const ResourceError& error) {
                         return std::string(error.what())
                             .ends_with(
                                 "128x256x128 with 6 stages: the kernel needs 295,008 B of "
                                 "shared memory; sm_90a has 232,448 B. Use 4 stages or a smaller tile.");
                       }));
  CHECK_THAT(compile({.num_warps = 8, .num_stages = 4}).report.remarks.at(0),
             Catch::Contains("no shared memory is left"));
}
