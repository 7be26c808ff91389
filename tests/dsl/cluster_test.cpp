#include <catch2/catch.hpp>
#include <numeric>
#include <regex>

#include "tests/support/device.h"
#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using Catch::Contains;
using std::int64_t;

namespace {

/// Small whole numbers, so that sums are exact in any order.
struct Product {
  int64_t m, n, k;
  DType dtype = bf16;
  Numbers a_values = small_integers(m * k, 1, 2);
  Numbers b_values = small_integers(n * k, 2, 2);
  Tensor a = tensor_of(dtype, {m, k}, a_values);
  Tensor b = tensor_of(dtype, {n, k}, b_values);

  double at(int64_t i, int64_t j) const {
    return std::inner_product(a_values.begin() + i * k, a_values.begin() + (i + 1) * k,
                              b_values.begin() + j * k, 0.0);
  }
  Numbers plus(double offset) const {
    return matrix_of(m, n, [&](int64_t i, int64_t j) { return at(i, j) + offset; });
  }
};

Tile split_product(const View& a, const View& b, const Index& m, const Index& n, int rows, int columns,
                   int parts, Tile acc) {
  for (const Index& k : range(0, a.extent(1), 32).split(parts)) {
    acc += dot(a.load({m, k}, {rows, 32}), b.load({n, k}, {columns, 32}).t());
  }
  return acc;
}

std::string hopper_code(const Call& call) { return call.compile("sm_90a", Stage::assembly).output; }

std::string remarks_of(const Call& call, std::string_view target = "sm_90a") {
  const std::vector<std::string> remarks = call.compile(target, Stage::gpu).report.remarks;
  return std::accumulate(remarks.begin(), remarks.end(), std::string());
}

}  // namespace

TEST_CASE("a split loop sums every step once", "[memcheck]") {
  struct Case {
    DType dtype;
    int rows, columns, parts, warps, depth;
  };
  const Case c = GENERATE(values<Case>({
      {bf16, 16, 64, 8, 4, 352},
      {f16, 64, 64, 3, 4, 224},
      {bf16, 128, 48, 2, 8, 160},
      {i8, 16, 8, 4, 1, 64},     // Two parts have no steps.
      {f16, 24, 40, 5, 2, 171},  // Not pipelined, and padded.
  }));
  CAPTURE(name_of(c.dtype), c.rows, c.columns, c.parts, c.warps, c.depth);
  const Product product{140, 136, c.depth, c.dtype};
  const DType sum_type = c.dtype == i8 ? i32 : f32;
  const auto body = [&](const View& a, const View& b, const View& out) {
    for (const auto& [m, n] : tiles_of(out, {c.rows, c.columns})) {
      const Tile start = full({c.rows, c.columns}, 7, sum_type);
      out.store({m, n}, split_product(a, b, m, n, c.rows, c.columns, c.parts, start));
    }
  };
  const Tensor out = filled(sum_type, {product.m, product.n}, -1);
  // Two programs, so that each uses its receive buffer again and again.
  const Call call =
      kernel("split", body).bind({.num_warps = c.warps, .grid = {2}}, product.a, product.b, out);
  CHECK_THAT(hopper_code(call), Contains("st.async"));
  run(call);
  require_values(out, product.plus(7));
}

TEST_CASE("a last wave is split only where it has no more tiles than programs", "[memcheck]") {
  // Of 7 tiles, these grids split none, the last one, the last three, and all.
  const auto [parts, programs] = GENERATE(table<int, int>({{2, 2}, {2, 1}, {3, 2}, {4, 1}, {2, 7}, {5, 9}}));
  const auto [depth, stages] = GENERATE(table<int, int>({{768, 4}, {160, 1}}));
  CAPTURE(parts, programs, depth);
  const Product product{420, 64, depth};
  const auto body = [](int count, const View& a, const View& b, const View& out) {
    for (const auto& [m, n] : tiles_of(out, {64, 64})) {
      Tile acc = full({64, 64}, 7, f32);
      for (const Index& k : range(0, b.extent(1), 64).split_last_wave(count))
        acc += dot(a.load({m, k}, {64, 64}), b.load({n, k}, {64, 64}).t());
      out.store({m, n}, out.load({m, n}, {64, 64}) + acc);
    }
  };
  const Tensor out = filled(f32, {product.m, product.n}, 3);
  const Call call = kernel("last_wave", body)
                        .bind({.num_stages = stages, .grid = {programs}}, parts, product.a,
                              ViewArgument(product.b).with_constant_extents({1}), out);
  // The parts arrive in the ring if it has room for them.
  CHECK((call.compile("sm_90a", Stage::gpu).output.find("spent_offset") != std::string::npos) ==
        (stages > 1 && parts <= 3));
  CHECK_THAT(hopper_code(call), Contains("st.async"));
  run(call);
  require_values(out, product.plus(10));
}

TEST_CASE("a last wave needs a loop over tiles") {
  const Tensor x = tensor_of(f32, {4, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  const Tensor out = filled(f32, {2}, 0);
  const auto body = [](int parts, const View& rows, const View& result) {
    Tile acc = zeros({2}, f32);
    for (const Index& i : range(0, 4).split(parts).split_last_wave(2)) acc += rows.load({i, 0}, {2});
    result.store({0}, acc);
  };
  const Call call = kernel("fold", body).bind({}, 1, x, out);
  CHECK_THAT(remarks_of(call), Contains("not directly inside tiles_of"));
  run(call);
  require_values(out, {16, 20});
  CHECK_THROWS_WITH(kernel("fold", body).bind({}, 2, x, out), Contains("split already"));
}

TEST_CASE("what follows a split loop happens once", "[memcheck]") {
  const Product product{40, 64, 256};
  const auto body = [&](const View& a, const View& b, const View& out, const View& row_sums) {
    for (const auto& [m, n] : tiles_of(out, {16, 64})) {
      const Tile acc = split_product(a, b, m, n, 16, 64, 4, zeros({16, 64}, f32));
      out.store({m, n}, out.load({m, n}, {16, 64}) + acc);
      row_sums.store({m}, sum(acc, 1));
    }
  };
  const Tensor out = filled(f32, {40, 64}, 3);
  const Tensor row_sums = filled(f32, {40}, -1);
  const Call call = kernel("accumulate", body).bind({}, product.a, product.b, out, row_sums);
  CHECK_THAT(hopper_code(call), Contains("st.async"));
  run(call);
  require_values(out, product.plus(3));
  Numbers sums(40);
  for (int64_t i = 0; i < 40 * 64; ++i) sums[i / 64] += product.at(i / 64, i % 64);
  require_values(row_sums, sums);
}

TEST_CASE("a loop that cannot be split runs whole and says why") {
  const Tensor x = tensor_of(f32, {4, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  const Tensor out = filled(f32, {2}, 0);
  const auto with = [&](const std::function<Tile(const Tile&, const Tile&)>& step, bool steers = false) {
    const auto body = [=](const View& rows, const View& result) {
      Tile acc = zeros({2}, f32);
      for (const Index& i : range(0, rows.extent(0)).split(2)) acc = step(acc, rows.load({i, 0}, {2}));
      if (steers) return_if(max(acc, 0) < 0);
      result.store({0}, acc);
    };
    return kernel("fold", body).bind({}, x, out);
  };
  const Call horner = with([](const Tile& acc, const Tile& row) { return acc * 2 + row; });
  CHECK_THAT(remarks_of(horner), Contains("only adds to"));
  run(horner);
  require_values(out, {37, 52});

  const auto add = [](const Tile& acc, const Tile& row) { return acc + row; };
  const Call steered = with(add, true);
  CHECK_THAT(remarks_of(steered), Contains("depends on its sums"));
  run(steered);
  require_values(out, {16, 20});

  CHECK(remarks_of(with(add)).empty());
  CHECK_THAT(remarks_of(with(add), "sm_80"), Contains("no clusters"));
}

TEST_CASE("steps side by side fetch what they share once", "[memcheck]") {
  const auto [down, across, dependent] =
      GENERATE(table<int, int, bool>({{2, 1, false}, {1, 4, false}, {1, 2, true}}));
  CAPTURE(down, across, dependent);
  const Product product{200, 264, 160};
  const auto body = [&](const View& a, const View& b, const View& out) {
    for (const auto& [top, left] : tiles_of(out, {int64_t{64} * down, int64_t{32} * across})) {
      for (const Index& i : side_by_side(down * across)) {
        const Index m = top + i % down * 64;
        const Index n = left + i / down % across * 32;
        out.store({m, n}, split_product(a, b, m, n, 64, 32, 1, zeros({64, 32}, f32)));
      }
    }
  };
  const Tensor out = filled(f32, {product.m, product.n}, -1);
  const Call call = kernel("pairs", body)
                        .bind({.grid = {2}, .dependent_launch = dependent}, product.a,
                              ViewArgument(product.b).with_constant_contents(), out);
  CHECK_THAT(hopper_code(call), Contains("multicast::cluster"));
  run(call);
  require_values(out, product.plus(0));
}

TEST_CASE("steps whose results are read afterwards run in turn") {
  const auto body = [](const View& out) {
    for (const Index& i : side_by_side(2)) out.store({i}, i + 1);
    out.store({2}, out.load({0}, {}) + out.load({1}, {}));
  };
  const Tensor out = filled(i32, {3}, 0);
  const Call call = kernel("in_turn", body).bind({}, out);
  CHECK_THAT(remarks_of(call), Contains("touched outside it"));
  run(call);
  require_values(out, {1, 2, 3});
}

TEST_CASE("a dependent launch sees all that the kernel before it wrote", "[memcheck]") {
  // Each launch multiplies the last one's result by a matrix that rotates its columns.
  constexpr int size = 128;
  const auto body = [](const View& x, const View& weights, const View& out) {
    for (const auto& [m, n] : tiles_of(out, {16, 64})) {
      out.store({m, n}, split_product(x, weights, m, n, 16, 64, 2, zeros({16, 64}, f32)).to(bf16));
    }
  };
  const auto rotate = kernel("rotate", body);
  const Numbers values = small_integers(int64_t{16} * size, 3, 8);
  const Tensor weights = tensor_of(
      bf16, {size, size}, matrix_of(size, size, [](int64_t i, int64_t j) { return j == (i + 1) % size; }));
  const std::array sides = {tensor_of(bf16, {16, size}, values), filled(bf16, {16, size}, 0)};
  const auto call = [&](int from) {
    return rotate.bind({.dependent_launch = true}, sides[from],
                       ViewArgument(weights).with_constant_contents(), sides[1 - from]);
  };
  CHECK_THAT(hopper_code(call(0)), Contains("griddepcontrol.wait"));
  const int launches = is_real_gpu(device()) ? 100 : 4;
  call(0).prepare(device());
  Graph::capture(stream(), [&] {
    for (int i = 0; i < launches; ++i) call(i % 2).launch(stream());
  }).replay(stream());
  require_values(sides[0], matrix_of(16, size, [&](int64_t i, int64_t j) {
                   return values[i * size + (j + launches) % size];
                 }));
}

TEST_CASE("a pipelined dependent launch triggers the next from its last steps") {
  const auto multiply = kernel("multiply", [](const View& x, const View& weights, const View& out) {
    out.store({0, 0}, split_product(x, weights, 0, 0, 16, 64, 1, zeros({16, 64}, f32)));
  });
  const auto code_with = [&](const ViewArgument& weights) {
    return hopper_code(multiply.bind({.num_stages = 6, .dependent_launch = true},
                                     TensorView::placeholder(bf16, {16, 4096}), weights,
                                     TensorView::placeholder(f32, {16, 64})));
  };
  constexpr std::string_view trigger = "launch_dependents", wait = "griddepcontrol.wait",
                             fetch = "cp.async.bulk.tensor";
  const ViewArgument weights(TensorView::placeholder(bf16, {64, 4096}));

  const std::string late = code_with(weights);
  const std::size_t first = late.find(trigger);
  REQUIRE(first != std::string::npos);
  REQUIRE(late.find(wait) < first);
  CHECK(late.rfind(trigger) > late.find(fetch));
  CHECK(late.find("bra", late.rfind(wait, first)) < first);  // Not straight after the wait.

  const std::string early = code_with(weights.with_constant_contents());
  REQUIRE(early.find(trigger) != std::string::npos);
  CHECK(early.rfind(trigger) > early.find(fetch));

  // Only what comes from memory, and before the wait, is paced.
  CHECK_THAT(code_with(weights.with_constant_contents().with_streamed_contents()), Contains("%clock"));
  CHECK_THAT(early + code_with(weights.with_streamed_contents()), !Contains("%clock"));
}

TEST_CASE("a dependent launch reads only constants before its wait") {
  const auto look_up = kernel("look_up", [](const View& table, const View& x, const View& out) {
    for (const auto& [i] : tiles_of(out, {1})) out.store({i}, x.load({table.load({i}, {})}, {}));
  });
  const auto order_with = [&](const ViewArgument& table, bool is_early) {
    const TensorView vector = TensorView::placeholder(i32, {8});
    const std::string code = hopper_code(
        look_up.bind({.dependent_launch = true, .early_dependents = is_early}, table, vector, vector));
    const std::regex event(R"(griddepcontrol\.(\w+)|\b(ld|st)\.global)");
    std::string order;
    for (auto each = std::sregex_iterator(code.begin(), code.end(), event); each != std::sregex_iterator();
         ++each)
      order += each->str(1) + each->str(2) + " ";
    return order;
  };
  const ViewArgument table(TensorView::placeholder(i32, {8}));
  CHECK_THAT(order_with(table, false), Catch::StartsWith("wait launch_dependents ld ld st "));
  CHECK_THAT(order_with(table, true), Catch::StartsWith("launch_dependents wait ld ld st "));
  const std::string with_constants = order_with(table.with_constant_contents(), false);
  CHECK_THAT(with_constants, Catch::StartsWith("launch_dependents ld wait ld st "));
  CHECK_THAT(with_constants, Catch::EndsWith("wait "));  // For a block with no tile.
}

TEST_CASE("what was written two dependent launches ago counts as constant", "[memcheck]") {
  // A counter chooses the rows that a product takes of its weights, and another launch comes between the two.
  constexpr int size = 64;
  const auto count = kernel("count", [](const View& n) { n.store({0}, n.load({0}, {}) + 1); });
  const auto take = kernel("take", [](const View& n, const View& x, const View& weights, const View& out) {
    const Index row = n.load({0}, {});
    out.store({row, 0}, dot(x.load({0, 0}, {1, size}), weights.load({row, 0}, {size, size}).t()));
  });
  const int steps = is_real_gpu(device()) ? 200 : 3;
  const Tensor counter = filled(i32, {1}, -1), other = filled(i32, {1}, 0), x = filled(bf16, {1, size}, 1);
  const Tensor weights = tensor_of(bf16, {256 + size, size},
                                   matrix_of(256 + size, size, [](int64_t i, int64_t) { return i % 256; }));
  const Tensor out = filled(f32, {steps, size}, -1);
  const LaunchOptions dependent = {.dependent_launch = true};
  const Call between = count.bind(dependent, other);
  const Call last = take.bind(dependent, ViewArgument(counter).with_constant_contents(), x,
                              ViewArgument(weights).with_constant_contents().with_streamed_contents(), out);
  const std::string code = hopper_code(between);
  CHECK(code.find("griddepcontrol.wait") < code.find("griddepcontrol.launch_dependents"));
  CHECK_THAT(hopper_code(last), Contains("L2::cache_hint") && Contains("fence.acq_rel.gpu"));
  Graph::capture(stream(), [&] {
    for (int i = 0; i < steps; ++i) {
      for (const Call& call : {count.bind(dependent, counter), between, last}) call.launch(stream());
    }
  }).replay(stream());
  require_values(out, matrix_of(steps, size, [](int64_t i, int64_t j) { return (i + j) % 256 * size; }));
}

TEST_CASE("a cluster's size is checked") {
  const Tensor out = filled(i32, {1}, 0);
  CHECK_THROWS_WITH(kernel("k", [](const View&) { range(0, 4).split(9); }).bind({}, out), Contains("1 to 8"));
  CHECK_THROWS_WITH(kernel("k", [](const View&) { side_by_side(0); }).bind({}, out), Contains("1 to 8"));
}
