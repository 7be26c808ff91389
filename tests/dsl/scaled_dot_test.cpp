// A sum of scaled dots, whose scales Hopper loads in batches and whose unrolled steps overlap.
#include <catch2/catch.hpp>
#include <numeric>

#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using Catch::Contains;
using std::int64_t;

namespace {

constexpr int step = 32;

void scaled_product(int unroll, int parts, const View& a, const View& b, const View& scales,
                    const View& out) {
  for (const auto& [m, n] : tiles_of(out, {64, 32})) {
    Tile acc = zeros({64, 32}, f32);
    for (const Index& k : range(0, a.extent(1), step).split(parts).unroll(unroll)) {
      acc += dot(a.load({m, k}, {64, step}), b.load({n, k}, {32, step}).t()) *
             scales.load({m, k / step}, {64, 1});
    }
    out.store({m, n}, acc);
  }
}

}  // namespace

TEST_CASE("each step of a sum of dots takes its own scales", "[memcheck]") {
  struct Case {
    int steps, unroll, parts, stages;
    bool known_depth, scales_by_column;
    DType dtype = bf16;
  };
  const Case c = GENERATE(values<Case>({
      {16, 8, 1, 3, true, false},
      {11, 4, 1, 2, true, true},
      {13, 8, 2, 7, false, false},
      {6, 3, 1, 1, false, true},
      {1, 4, 1, 3, false, false},
      {11, 4, 2, 3, true, false, i8},
  }));
  CAPTURE(c.steps, c.unroll, c.parts, c.stages, c.known_depth, c.scales_by_column, name_of(c.dtype));
  constexpr int64_t rows = 72;
  constexpr int64_t columns = 64;
  const int64_t depth = int64_t{c.steps} * step;
  const Numbers left = small_integers(rows * depth, 1, 2);
  const Numbers right = small_integers(columns * depth, 2, 2);
  const Numbers factors = small_integers(rows * c.steps, 3, 8);
  const Tensor a = tensor_of(c.dtype, {rows, depth}, left);
  const Tensor b = tensor_of(c.dtype, {columns, depth}, right);
  const Tensor scales =
      tensor_of(f32, c.scales_by_column ? Shape{c.steps, rows} : Shape{rows, c.steps}, factors);
  const Tensor out = filled(f32, {rows, columns}, -1);

  const Call call = kernel("scaled", scaled_product)
                        .bind({.num_stages = c.stages, .grid = {1}}, c.unroll, c.parts,
                              c.known_depth ? ViewArgument(a).with_constant_extents({1}) : ViewArgument(a), b,
                              c.scales_by_column ? scales.t() : TensorView(scales), out);
  CHECK_THAT(call.compile("sm_90a", Stage::gpu).output, Contains("tile_gpu.shift"));
  // With one stage the next operands have nowhere to go until the dot has ended.
  CHECK(Contains("wgmma.wait_group.sync.aligned 1").match(call.compile("sm_90a", Stage::assembly).output) ==
        (c.stages > 1));
  run(call);
  require_values(out, matrix_of(rows, columns, [&](int64_t i, int64_t j) {
                   double total = 0;
                   for (int64_t k = 0; k < depth; ++k) {
                     const int64_t scale =
                         c.scales_by_column ? (k / step * rows) + i : (i * c.steps) + (k / step);
                     total += left[i * depth + k] * right[j * depth + k] * factors[scale];
                   }
                   return total;
                 }));
}

TEST_CASE("a scaled dot of integers converts its largest sums exactly", "[memcheck]") {
  const int depth = GENERATE(256, 288);
  const auto body = [](int length, const View& a, const View& out) {
    const Tile lines = a.load({0, 0}, {2, length});
    out.store({0, 0}, out.load({0, 0}, {2, 2}) + dot(lines, lines.t()) * 0.5F);
  };
  const Tensor a = tensor_of(i8, {2, depth},
                             matrix_of(2, depth, [](int64_t i, int64_t) { return i == 0 ? -128.0 : 127.0; }));
  const Tensor out = filled(f32, {2, 2}, 1);
  const Call call = kernel("extremes", body).bind({.num_warps = 1}, depth, a, out);
  CHECK(Contains("cvt.rn.f32.s32").match(call.compile("sm_80", Stage::assembly).output) == (depth > 256));
  run(call);
  const double mixed = 1 - (8128.0 * depth);
  require_values(out, {1 + (8192.0 * depth), mixed, mixed, 1 + (8064.5 * depth)});
}

TEST_CASE("the assembler is told when shared memory leaves a few warps all the registers") {
  const auto is_told_with = [](int stages) {
    const auto view = TensorView::placeholder;
    const Call call = kernel("scaled", scaled_product)
                          .bind({.num_warps = 2, .num_stages = stages}, 1, 1, view(bf16, {64, 1024}),
                                view(bf16, {32, 1024}), view(f32, {64, 32}), view(f32, {64, 32}));
    return Contains(".minnctapersm 1").match(call.compile("sm_90a", Stage::assembly).output);
  };
  CHECK(is_told_with(16));
  CHECK(!is_told_with(2));
}

TEST_CASE("threads that read what TMA wrote fence before they free it") {
  const auto fences_with = [](int warps) {
    const auto view = TensorView::placeholder;
    const auto body = [](const View& a, const View& out) {
      Tile acc = zeros({64, 64}, f32);
      for (const Index& k : range(0, a.extent(1), step))
        acc += dot(a.load({0, k}, {64, step}), a.load({64, k}, {64, step}).t());
      out.store({0}, sum(acc, 1));
    };
    const Call call =
        kernel("gram", body)
            .bind({.num_warps = warps}, ViewArgument(view(bf16, {128, 256})).with_constant_extents({0}),
                  view(f32, {64}));
    return Contains("fence.proxy.async").match(call.compile("sm_90a", Stage::assembly).output);
  };
  CHECK(fences_with(2));
  CHECK(!fences_with(4));  // The tensor cores read for themselves.
}
