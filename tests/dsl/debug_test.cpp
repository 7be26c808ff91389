// Printing, assertions, debug mode and line information.
#include <fmt/format.h>

#include <algorithm>
#include <catch2/catch.hpp>

#include "tests/support/device.h"
#include "tests/support/environment.h"
#include "tests/support/tile_case.h"

namespace tilewright::testing {
namespace {

using Catch::Contains;
using Number = Scalar<std::int32_t>;

/// How a record from `line` of this file begins.
std::string origin(int line, std::string_view program = "0, 0, 0") {
  return fmt::format("debug_test.cpp:{}: program ({})", line, program);
}

std::string printed(const Call& call) {
  return capture_stdout([&] { run(call); });
}

/// Empty if no check fails.
std::string failure_of(const Call& call) {
  try {
    call.launch(stream());
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

TEST_CASE("print shows scalars and whole tiles of every type", "[debug]") {
  const int line = __LINE__ + 2;
  const auto show = kernel("show", [](View x) {
    print("row", x.load({0, 0}, {3}), x.load({1, 2}, {}));
    print(std::string("matrix"), x.load({0, 0}, {2, 3}).to(bf16));
    print("cube", arange(4).reshape({2, 1, 2}).to(i8) - 2);
    print("others", arange(2) == 0, Index(-(1LL << 40)), 0.1, -7, x.load({0, 1}, {}).to(e5m2));
    print("nothing");
  });
  const Tensor x = tensor_of(f32, {2, 3}, {1, -2.5, NAN, 40, 5, INFINITY});
  const std::string text = printed(show.bind({}, x));
  CHECK(text == origin(line) + ": row [1, -2.5, nan] inf\n" +                                          //
                    origin(line + 1) + ": matrix\n  [[   1, -2.5,  nan],\n   [  40,    5,  inf]]\n" +  //
                    origin(line + 2) + ": cube\n  [[[-2, -1]],\n   [[ 0,  1]]]\n" +                    //
                    origin(line + 3) + ": others [true, false] -1099511627776 0.1 -7 -2.5\n" +         //
                    origin(line + 4) + ": nothing\n");
}

TEST_CASE("prints come out by program, each program's in order", "[debug]") {
  const int line = __LINE__ + 3;
  const auto count = kernel("count", [] {
    for (const Index& i : range(0, program_id(0) + 1)) {
      when(program_id(2) == 1 || i == 1, [&] { print("i", i); });
    }
  });
  CHECK(printed(count.bind({.grid = {2, 1, 2}})) ==
        origin(line, "1, 0, 0") + ": i 1\n" + origin(line, "0, 0, 1") + ": i 0\n" + origin(line, "1, 0, 1") +
            ": i 0\n" + origin(line, "1, 0, 1") + ": i 1\n");
}

TEST_CASE("print sees a dot's operand and result in a pipelined loop", "[debug]") {
  const auto product = kernel("product", [](View a, View out) {
    Tile acc = zeros({64, 64}, f32);
    for (const Index& k : range(0, a.extent(1), 16)) {
      const Tile left = a.load({0, k}, {64, 16});
      acc += dot(left, left.t());
      print("step", k, left.slice(0, 0, 1).slice(1, 0, 2), acc.slice(0, 63, 64).slice(1, 62, 64));
    }
    out.store({0, 0}, acc);
  });
  const Tensor out = filled(f32, {64, 64}, -1);
  CHECK_THAT(
      printed(product.bind({}, filled(f16, {64, 32}, 2), out)),
      Contains("step 0\n  [[2, 2]]\n  [[64, 64]]\n") && Contains("step 16\n  [[2, 2]]\n  [[128, 128]]\n"));
  require_values(out, Numbers(64 * 64, 128));
}

TEST_CASE("a full log keeps whole records, says what was lost, and still reports a failure", "[debug]") {
  const auto flood = kernel("flood", [] {
    for (const Index& i : range(0, 515)) print("trip", i, zeros({4096}, i32));
    assert_that(false, "at the end");
  });
  std::string text;
  std::string failure;
  const std::string warning = capture_stderr(
      [&] { text = capture_stdout([&] { failure = failure_of(flood.bind({.debug = true})); }); });
  CHECK(std::ranges::count(text, '\n') == 511);
  CHECK(text.ends_with("0, 0]\n"));
  CHECK_THAT(warning, Contains("flood") && Contains("4 of the prints were lost"));
  CHECK_THAT(failure, Contains("at the end"));
}

TEST_CASE("an assertion names its line, program and first false element, in debug mode alone", "[debug]") {
  const int line = __LINE__ + 3;
  const auto positive = kernel("positive", [](View x, View out) {
    const Tile rows = x.load({program_id(0) * 2, 0}, {2, 3});
    assert_that(rows > 0, "x must be positive");
    out.store({program_id(0) * 2, 0}, rows);
  });
  const Numbers values = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, 0};
  const Tensor x = tensor_of(f32, {4, 3}, values);
  const Tensor out = filled(f32, {4, 3}, 9);
  CHECK(failure_of(positive.bind({.grid = {2}, .debug = true}, x, out)) ==
        origin(line, "1, 0, 0") + " of positive, element (1, 1): assertion failed: x must be positive");
  require_values(out, values);
  CHECK(failure_of(positive.bind({.grid = {2}}, x, out)).empty());
  run(positive.bind({.grid = {1}, .debug = true}, x, out));
  CHECK_THAT(failure_of(positive.bind({.grid = {3}, .debug = true}, x, out)),
             Contains("(1 more check failed)"));
}

TEST_CASE("print and assert_that refuse what they cannot do", "[debug]") {
  CHECK_THROWS_WITH(kernel("k", [] { assert_that(arange(2), ""); }).bind({}),
                    Contains("assert_that: takes bool, not i32"));
  const auto noisy = [](const Tile& a, const Tile& b) {
    print("a", a);
    return a + b;
  };
  CHECK_THROWS_WITH(kernel("k", [&] { reduce(arange(2), 0, noisy); }).bind({}),
                    Contains("only elementwise operations"));
}

TEST_CASE("kernels that differ only in their messages share code and keep their own text", "[debug]") {
  const auto say = kernel("say", [](const std::string& label) { print(label, 1); });
  CHECK_THAT(printed(say.bind({}, "first")), Contains("first 1"));
  const auto compiles = cache_counters().compiles;
  CHECK_THAT(printed(say.bind({}, "second")), Contains("second 1"));
  CHECK(cache_counters().compiles == compiles);
}

TEST_CASE("a stray pointer access is reported and not made", "[debug]") {
  const std::string operation = GENERATE("load", "store", "atomic");
  const int line = __LINE__ + 3;
  const auto touch = kernel("touch", [&](View out, View x, const Number& start) {
    const Pointers p = x.pointer() + start + arange(4);
    if (operation == "load") out.store({0}, p.load(true, -1));
    if (operation == "store") p.store(8);
    if (operation == "atomic") p.atomic(Atomic::add, 1);
  });
  const int at = line + (operation == "load" ? 0 : operation == "store" ? 1 : 2);
  const Tensor whole = filled(i32, {12}, 7);
  const TensorView x = whole.slice(0, 4, 10);
  const Tensor out = filled(i32, {4}, 0);
  CHECK(failure_of(touch.bind({.debug = true}, out, x, 4)) ==
        fmt::format("{} of touch, element (2): {}: offset 6 is outside argument 2, which spans 6 elements; "
                    "correct it or mask it off",
                    origin(at), operation));
  if (operation == "load") require_values(out, {7, 7, -1, -1});
  CHECK_THAT(failure_of(touch.bind({.debug = true}, out, x, -3)),
             Contains("element (0)") && Contains("offset -3 "));
  const double inside = operation == "load" ? 7 : 8;
  require_values(whole, {7, 7, 7, 7, inside, 7, 7, 7, inside, inside, 7, 7});
  run(touch.bind({.debug = true}, out, x, 2));
}

TEST_CASE("an argument spans from its first element to its last, and masked strays are no mistake",
          "[debug]") {
  const auto poke = kernel("poke", [](View x, const Scalar<std::int64_t>& offset) {
    (x.pointer() + offset).store(1, offset != 100);
    (x.pointer() + offset).atomic(Atomic::add, 1, offset != 100);
  });
  const Tensor whole = filled(f32, {3, 5}, 0);
  const auto failure = [&](const TensorView& x, std::int64_t offset) {
    return failure_of(poke.bind({.debug = true}, x, offset));
  };
  CHECK(failure(whole.slice(1, 0, 2), 11).empty());
  CHECK(failure(whole.slice(1, 0, 2), 100).empty());
  CHECK_THAT(failure(whole.slice(1, 0, 2), 12),
             Contains("of poke: store: offset 12") && Contains("(1 more check"));
  CHECK_THAT(failure(whole, std::int64_t{1} << 40), Contains("offset 1099511627776 "));
  CHECK_THAT(failure(whole.slice(0, 0, 0), 0), Contains("spans 0 elements"));
  require_values(whole,
                 matrix_of(3, 5, [](auto row, auto column) { return row == 2 && column == 1 ? 2 : 0; }));
}

TEST_CASE("a view that reaches outside its argument is reported and left empty", "[debug]") {
  const int line = __LINE__ + 2;
  const auto fill = kernel("fill", [](View x, const Number& start, const Number& rows, const Number& stride) {
    (x.pointer() + start).view({rows, 2}, {stride, 1}).store({0, 0}, full({4, 2}, 1, f32));
  });
  const Tensor whole = filled(f32, {12}, 0);
  const TensorView x = whole.slice(0, 0, 8);
  const auto failure = [&](int start, int rows, int stride) {
    return failure_of(fill.bind({.debug = true}, x, start, rows, stride));
  };
  CHECK_THAT(failure(1, 3, 3),
             Contains("of fill: view: offset 8 is outside argument 1") && Contains(origin(line)));
  CHECK_THAT(failure(2, 2, -3), Contains("view: offset -1 "));
  CHECK(failure(50, 0, 3).empty());
  require_values(whole, Numbers(12, 0));
  run(fill.bind({.debug = true}, x, 3, 2, 3));
  require_values(whole, {0, 0, 0, 1, 1, 0, 1, 1, 0, 0, 0, 0});
}

TEST_CASE("what is made from such a view is still checked against the argument", "[debug]") {
  const auto chain = kernel("chain", [](View x, const Number& offset) {
    const Pointers inner = (x.pointer() + 2).view({2}, {1}).pointer() + offset;
    inner.store(1);
    inner.view({}, {}).store({}, full({}, 2, f32));
  });
  const Tensor whole = filled(f32, {6}, 0);
  CHECK_THAT(failure_of(chain.bind({.debug = true}, whole.slice(0, 0, 5), 3)),
             Contains("offset 5 ") && Contains("(1 more check"));
  run(chain.bind({.debug = true}, whole.slice(0, 0, 5), -2));
  require_values(whole, {2, 0, 0, 0, 0, 0});
}

TEST_CASE("a null or misaligned address is reported where it is used", "[debug]") {
  const Shape shape = GENERATE(Shape{}, Shape{2});
  const auto follow = kernel("follow", [&](View table, View out, const Number& used) {
    const Pointers p = pointers_at(table.load({0}, shape), f32) + 2000;
    out.store({0}, p.load(used != 0, -1).broadcast_to({2}));
  });
  const Tensor target = filled(f32, {2001}, 5);
  const auto address = static_cast<double>(reinterpret_cast<std::uintptr_t>(target.data()));
  const Tensor out = filled(f32, {2}, 0);
  const auto failure = [&](double first, int used) {
    return failure_of(follow.bind({.debug = true}, tensor_of(i64, {2}, {first, address}), out, used));
  };
  CHECK(failure(address, 1).empty());
  require_values(out, {5, 5});
  CHECK_THAT(failure(0, 1), Contains("load: pointers_at was given a null address"));
  CHECK_THAT(failure(address + 2, 1), Contains("not a multiple of the element's 4 bytes"));
  require_values(out, {-1, shape.rank() == 0 ? -1.0 : 5.0});
  CHECK(failure(0, 0).empty());
}

TEST_CASE("a load with no arguments is reported at the user's line", "[debug]") {
  const int line = __LINE__ + 3;
  const auto peek = kernel("peek", [](View x) {
    const Pointers past = x.pointer() + 1;
    const Tile value = past.load();
    x.store({0}, value);
  });
  CHECK_THAT(failure_of(peek.bind({.debug = true}, filled(f32, {1}, 0))), Contains(origin(line)));
}

TEST_CASE("a view at a null address is reported", "[debug]") {
  const auto clear = kernel("clear", [](const Scalar<std::int64_t>& address) {
    pointers_at(address, f32).view({8}, {1}).store({0}, zeros({8}, f32));
  });
  CHECK_THAT(failure_of(clear.bind({.debug = true}, 0)),
             Contains("view: pointers_at was given a null address"));
}

TEST_CASE("a false promise is reported", "[debug]") {
  const int line = __LINE__ + 2;
  const auto walk = kernel("walk", [](View out, const Number& start, const Number& step) {
    Index last = multiple_of(start, 4);
    for (const Index& i : range(start, 20, step)) last = i;
    out.store({0}, last);
  });
  const Tensor out = filled(i32, {1}, 0);
  CHECK(failure_of(walk.bind({.debug = true}, out, 6, 1)) ==
        origin(line) + " of walk: multiple_of: 6 is not a multiple of 4; promise less");
  run(walk.bind({.debug = true}, out, 8, 0));
  require_values(out, {8});
  run(walk.bind({.debug = true}, out, -4, 7));
  require_values(out, {17});
}

TEST_CASE("a launch with a log is refused in a capture, which stays usable", "[debug]") {
  const auto set = kernel("set", [](View out) {
    assert_that(out.extent(0) == 1, "one element");
    out.store({0}, full({1}, 3, f32));
  });
  const Tensor out = filled(f32, {1}, 0);
  const Stream captured(device());
  const Graph graph = Graph::capture(captured, [&] {
    CHECK_THROWS_WITH(set(captured, {.debug = true}, out), Contains("set: a launch that prints or checks") &&
                                                               Contains("cannot be recorded in a graph"));
    set(captured, {}, out);
  });
  require_values(out, {0});
  graph.replay(captured);
  captured.synchronize();
  require_values(out, {3});
}

TEST_CASE("a kernel with nothing to check is the same in debug mode", "[debug]") {
  const auto copy = kernel("copy", [](View x, View out) { out.store({0}, x.load({0}, {8})); });
  const TensorView x = TensorView::placeholder(f32, {8});
  CHECK(copy.bind({.debug = true}, x, x).compile("cpu", Stage::tile).output ==
        copy.bind({}, x, x).compile("cpu", Stage::tile).output);
}

TEST_CASE("the environment turns on debug mode for kernels made from then on", "[debug]") {
  const std::string value = GENERATE("1", "0", "");
  const ScopedVariable variable("TILEWRIGHT_DEBUG", value);
  const auto never = kernel("never", [](View out) {
    assert_that(false, "no");
    out.store({0}, full({1}, 3, f32));
  });
  CHECK(failure_of(never.bind({}, filled(f32, {1}, 0))).empty() == (value != "1"));
}

const int store_line = __LINE__ + 3;
void add_one(const View& x) {
  const Tile total = sum(x.load({0}, {64}), 0) + 1;
  x.pointer().store(total);
}

TEST_CASE("line information names the user's file and lines, and none of the library's", "[debug]") {
  const TensorView x = TensorView::placeholder(f32, {64});
  const auto ptx = [&](const LaunchOptions& options) {
    return kernel("add_one", add_one).bind(options, x).compile("sm_90a", Stage::assembly).output;
  };
  CHECK_THAT(ptx({}), !Contains(".loc\t") && !Contains(".file"));
  const std::string located = ptx({.debug = GENERATE(false, true), .line_info = true});
  CHECK_THAT(located, Contains("tests/dsl") && Contains(fmt::format("\t.loc\t1 {} ", store_line)) &&
                          !Contains(".file\t2"));
  const ScopedVariable variable("TILEWRIGHT_LINE_INFO", "1");
  CHECK_THAT(ptx({}), Contains(".loc\t"));
}

TEST_CASE("line information reaches the cubin", "[debug][ptxas]") {
  const auto cubin = [](bool line_info) {
    return kernel("add_one", add_one)
        .bind({.line_info = line_info}, TensorView::placeholder(f32, {64}))
        .compile("sm_90a", Stage::binary)
        .output;
  };
  const auto has = [](const std::string& bytes, const char* text) {
    return bytes.find(text) != std::string::npos;
  };
  CHECK(has(cubin(true), "debug_test.cpp"));
  CHECK(has(cubin(true), ".nv_debug_line_sass"));
  CHECK_FALSE(has(cubin(false), "debug_test.cpp"));
}

TEST_CASE("only a variant with line information is compiled again when its lines move", "[debug]") {
  const bool line_info = GENERATE(false, true);
  const Tensor out = filled(f32, {1}, 0);
  const auto here = kernel("moved", [](View x) { x.store({0}, full({1}, 3, f32)); });
  const auto there = kernel("moved", [](View x) { x.store({0}, full({1}, 3, f32)); });
  here(stream(), {.line_info = line_info}, out);
  const auto compiles = cache_counters().compiles;
  there(stream(), {.line_info = line_info}, out);
  CHECK(cache_counters().compiles - compiles == (line_info ? 1 : 0));
  require_values(out, {3});
}

TEST_CASE("debug mode notices that a captured value has changed") {
  int captured = 1;
  const auto fill = kernel("fill", [&](const View& out) { out.store({0}, full({4}, captured, i32)); });
  const TensorView out = TensorView::placeholder(i32, {4});
  fill.bind({.debug = true}, out);
  CHECK_NOTHROW(fill.bind({.debug = true}, out));
  captured = 2;
  CHECK_THROWS_WITH(fill.bind({.debug = true}, out), Catch::Contains("captures has changed"));
}

}  // namespace
}  // namespace tilewright::testing
