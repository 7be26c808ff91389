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

template <std::size_t>
using ViewAt = View;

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
  CHECK_THROWS_WITH(launch({.waves_per_eu = 9}), next + ": fill: waves_per_eu is 9; it must be from 0 to 8");
  CHECK_THROWS_WITH(launch({.matrix_instr_nonkdim = 4}),
                    next + ": fill: matrix_instr_nonkdim is 4; it must be 0, 16 or 32");
  CHECK_THROWS_WITH(launch({.kpack = -1}), next + ": fill: kpack is -1; it must be 0, 1 or 2");
  CHECK_THROWS_WITH(launch({.grid = {1, 70000}}), Catch::StartsWith(next + ": fill: the grid is 1x70000"));
  launch({});
  require_values(out, {45, 45, 45, 45});
}

TEST_CASE("wrong shapes and types are explained") {
  check_refused("+: shapes 4x4 and 3 do not broadcast", [](const View&) { square() + arange(3); });
  check_refused("%: takes integers, not f32", [](const View&) { square() % 2; });
  check_refused("&&: takes bool, not f32", [](const View&) { zeros({4}, f32) && true; });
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
  check_refused("dot: the left tile is e4m3fn and the right is e4m3fnuz; convert one",
                [](const View&) { dot(square().to(e4m3fn), square().to(e4m3fnuz)); });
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

TEST_CASE("wrong rearrangements and casts are explained") {
  check_refused("permute: the order must name each of the tile's 2 axes once",
                [](const View&) { square().permute({1, 1}); });
  check_refused("slice: 2 to 5 is not a part of axis 1 of a 4x4 tile",
                [](const View&) { square().slice(1, 2, 5); });
  check_refused("concatenate: needs at least one tile", [](const View&) { concatenate({}, 0); });
  check_refused("concatenate: a 4 i32 tile cannot follow a 4x4 f32 tile along axis 0",
                [](const View&) { concatenate({square(), arange(4)}, 0); });
  check_refused("a tile has at most 5 axes", [](const View&) { zeros({1, 1, 1, 1, 1}, f32).unsqueeze(0); });
  check_refused("bitcast: 2 of f16 make one f32, so the last extent must be a multiple of 2",
                [](const View&) { zeros({4, 3}, f16).bitcast(f32); });
  check_refused("to: f32 cannot be rounded to f16 in that way",
                [](const View&) { square().to(f16, {Rounding::nearest_away}); });
  check_refused("<<: takes integers, not f32", [](const View&) { square() << 1; });
  check_refused("multiple_of: the factor is 0; it must be positive",
                [](const View&) { multiple_of(arange(4), 0); });
}

TEST_CASE("wrong pointers and atomics are explained") {
  check_refused("load: the mask is i32; it must be bool", [](const View& x) { x.pointer().load(arange(4)); });
  check_refused("an offset from a pointer must be an integer, not f32",
                [](const View& x) { x.pointer() + 0.5; });
  check_refused("view: 2 extents and 1 strides were given",
                [](const View& x) { x.pointer().view({2, 2}, {1}); });
  check_refused("view: starts at one pointer, not at a 4 tile of them",
                [](const View& x) { (x.pointer() + arange(4)).view({2}, {1}); });
  check_refused("pointers_at: an address is an i64, not i32",
                [](const View&) { pointers_at(arange(4), f32); });
  check_refused("atomic: the tile is i32 and the view is f32",
                [](const View& x) { x.atomic(Atomic::add, {0, 0}, arange(4)); });
  check_refused("atomic: cannot max f16; it takes integers of 32 and 64 bits, and f32",
                [](const View&) { pointers_at(zeros({}, i64), f16).atomic(Atomic::max, 1); });
  check_refused("pointers can only be assigned pointers into the same array", [](const View& x) {
    Pointers pointers = x.pointer();
    pointers = pointers_at(zeros({}, i64), f32);
  });
  check_refused("this view or pointer was made in a loop or branch that has ended", [](const View& x) {
    std::optional<View> inner;
    when(program_id(0) == 0, [&] { inner.emplace(x.pointer().view({4}, {1})); });
    inner->load({0}, {4});
  });
}

TEST_CASE("wrong combining functions are explained") {
  using TileList = std::vector<Tile>;
  const auto first = [](const TileList& a, const TileList&) { return TileList{a[0]}; };
  check_refused("scan: needs a tile and a combining function",
                [](const View&) { scan(square(), 0, nullptr); });
  check_refused("reduce: the tiles are 4x4 and 4; they must have one shape",
                [&](const View&) { reduce_all({square(), arange(4)}, 0, first); });
  check_refused("the combining function gives 1 values for 2 tiles",
                [&](const View&) { reduce_all({square(), square()}, 0, first); });
  check_refused("the combining function gives a scalar bool for two of f32",
                [](const View&) { reduce(square(), 0, [](const Tile& a, const Tile& b) { return a < b; }); });
  check_refused("a combining function can use only elementwise operations on scalars", [](const View&) {
    reduce(square(), 0, [](const Tile& a, const Tile&) { return a + program_id(0); });
  });
  const auto capturing = kernel("capturing", [] {
    const Tile outer = full({}, 2, f32);
    reduce(square(), 0, [&](const Tile& a, const Tile&) { return a + outer; });
  });
  CHECK_THROWS_WITH(capturing.bind({}), Catch::Contains("a combining function captured one"));
}

TEST_CASE("misplaced exits and oversized control flow are explained") {
  check_refused("continue_if: must be directly in a `range` or `tiles_of` loop",
                [](const View&) { continue_if(true); });
  check_refused("return_if: cannot be inside a loop or a branch",
                [](const View&) { when(true, [] { return_if(true); }); });
  check_refused("while_loop: the condition is scalar i32; it must be a scalar bool",
                [](const View&) { while_loop([] { return Index(1); }, [] {}); });
  check_refused("carried out of a branch must keep its shape and type", [](const View&) {
    Tile tile = square();
    when(true, [&] { tile = arange(4); });
  });
  check_refused("tiles_of: the tile is 4x0; its extents must be positive",
                [](const View& x) { tiles_of(x, {4, 0}).begin(); });
  check_refused("loops and branches nest over 32 deep", [](const View&) {
    for (int depth = 0; depth < 33; ++depth) range(0, 2).begin();
  });
  check_refused("the kernel has over 200000 operations; use `range`", [](const View&) {
    for (int count = 0; count <= 200'000; ++count) arange(1);
  });
}

TEST_CASE("wrong arguments and launches are explained") {
  using Catch::Contains;
  CHECK_THROWS_WITH(kernel("", [] {}), "a kernel's name must have 1 to 200 characters, not 0");
  const TensorView absent = TensorView::placeholder(f32, {2, 2, 2, 2, 2});
  CHECK_THROWS_WITH(ViewArgument(absent).with_constant_extents({5}),
                    "with_constant_extents: a 2x2x2x2x2 tensor has no axis 5");
  const auto pair = kernel("pair", [](const View&, const View&) {});
  CHECK_THROWS_WITH(pair(stream(), {}, absent, absent),
                    "pair: an argument has no memory; a placeholder can only be compiled for");

  const Tensor on_cpu(Device::cpu(), f32, {1});
  const Tensor elsewhere(simulated_device("sm_80"), f32, {1});
  const std::string other = elsewhere.device().id();
  CHECK_THROWS_WITH(pair.bind({}, on_cpu, elsewhere),
                    Contains("pair: argument 2 is on " + other + ", and an earlier one is on cpu"));
  CHECK_THROWS_WITH(pair(Stream(Device::cpu()), {}, elsewhere, elsewhere),
                    Contains("pair: the tensors are on " + other + " and the stream is on cpu"));

  const auto bind_many = [&]<std::size_t... index>(std::index_sequence<index...>) {
    kernel("many", [](const ViewAt<index>&...) {}).bind({}, (static_cast<void>(index), absent)...);
  };
  CHECK_THROWS_WITH(bind_many(std::make_index_sequence<13>()),
                    Contains("many: the arguments need over 128 addresses, extents, strides and scalars"));
  const auto vast = kernel("vast", [] {
    for ([[maybe_unused]] const auto& corner : tiles_of({1 << 16, 1 << 16}, {1, 1})) {
    }
  });
  CHECK_THROWS_WITH(vast(stream(), {}),
                    "vast: 4294967296 tiles are past the limit of 2^30; use larger tiles");
}

TEST_CASE("tiles exist only in their own trace") {
  CHECK_THROWS_WITH(square(), Catch::Contains("only inside a kernel's function"));
  std::optional<Tile> kept;
  kernel("first", [&] { kept.emplace(square()); }).bind({});
  CHECK_THROWS_WITH(kernel("second", [&] { *kept + 1; }).bind({}),
                    Catch::Contains("a tile from another kernel"));

  std::optional<Operand> operand;
  std::optional<View> view;
  kernel("first", [&](const View& x) {
    operand.emplace(square(), Where::current());
    view.emplace(x);
  }).bind({}, TensorView::placeholder(f32, {8}));
  check_refused("this value belongs to another kernel or variant", [&](const View&) { -*operand; });
  check_refused("this view belongs to another kernel or variant", [&](const View&) { view->load({0}, {4}); });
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
