#include <catch2/catch.hpp>
#include <numeric>

#include "tests/support/device.h"
#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using Catch::Contains;
using std::int64_t;

namespace {

constexpr int depth = 384;

double product_of(const Numbers& a, int64_t i, const Numbers& b, int64_t j) {
  return std::inner_product(a.begin() + i * depth, a.begin() + (i + 1) * depth, b.begin() + j * depth, 0.0);
}

}  // namespace

TEST_CASE("rows past the end are zeros although TMA leaves them out", "[memcheck]") {
  const int rows = GENERATE(1, 32, 41, 64, 75, 128);
  const int step = GENERATE(16, 128);  // A narrow swizzle, and two panels.
  CAPTURE(rows, step);
  const Numbers a = small_integers(int64_t{rows} * depth, 1, 2),
                b = small_integers(int64_t{72} * depth, 2, 2);
  // One program takes whole tiles and trimmed ones in turn, and the result shows the rows past the end too.
  const auto body = [](int width, const View& left, const View& right, const View& out) {
    for (const auto& [n, m] : tiles_of({out.extent(1), out.extent(0)}, {32, 64})) {
      Tile acc = zeros({64, 32}, f32);
      for (const Index& k : range(0, depth, width))
        acc += dot(left.load({m, k}, {64, width}), right.load({n, k}, {32, width}).t());
      out.store({m, n}, acc);
    }
  };
  const Tensor out = filled(f32, {192, 96}, -1);
  const Tensor left = tensor_of(f16, {rows, depth}, a), right = tensor_of(f16, {72, depth}, b);
  const Call call = kernel("trimmed", body).bind({.num_stages = 4, .grid = {1}}, step, left, right, out);
  CHECK_THAT(call.compile("sm_90a", Stage::gpu).output, Contains("trims"));
  run(call);
  require_values(out, matrix_of(192, 96, [&](int64_t i, int64_t j) {
                   return i < rows && j < 72 ? product_of(a, i, b, j) : 0;
                 }));
}

TEST_CASE("TMA stores to a matrix that the kernel cuts short", "[memcheck]") {
  const int warps = GENERATE(4, 8);  // Each warp sends its own rows, or one sends all.
  const Numbers edges = {0, 5, 5, 69, 200}, a = small_integers(int64_t{256} * depth, 1, 1),
                b = small_integers(int64_t{128} * depth, 2, 1);
  const auto body = [](const View& starts, const View& left, const View& right, const View& out) {
    for (const auto& [group] : tiles_of({starts.extent(0) - 1}, {1})) {
      const Tile end = starts.load({group + 1}, {});
      const View part = out.pointer().view({end, out.extent(1)}, {out.stride(0), 1});
      for (const Index& m : range(maximum(starts.load({group}, {}), 0), end, 64)) {
        Tile acc = zeros({64, 128}, f32) + group;
        for (const Index& k : range(0, depth, 64))
          acc += dot(left.load({m, k}, {64, 64}), right.load({0, k}, {128, 64}).t());
        part.store({m, 0}, acc.to(f16));
      }
    }
  };
  const Tensor out = filled(f16, {256, 128}, -1), starts = tensor_of(i32, {5}, edges);
  const Tensor left = tensor_of(f16, {256, depth}, a), right = tensor_of(f16, {128, depth}, b);
  const Call call =
      kernel("cut_short", body)
          .bind({.num_warps = warps}, starts, left, right, ViewArgument(out).with_constant_extents({1}));
  CHECK_THAT(call.compile("sm_90a", Stage::gpu).output, Contains("copy_out"));
  run(call);
  require_values(
      out, matrix_of(256, 128, [&](int64_t i, int64_t j) {
        return i < 200 ? product_of(a, i, b, j) +
                             static_cast<double>(std::ranges::upper_bound(edges, i) - edges.begin() - 1)
                       : -1;
      }));
}

TEST_CASE("TMA fetches from views that the kernel makes", "[memcheck]") {
  // Each group's first row, its rows, and how far apart those lie. One is empty, and one repeats a row.
  const Numbers table = {3, 100, 1, 0, 0, 1, 10, 64, 2, 7, 5, 0, 0, 128, 1};
  const int groups = 5, blocks = GENERATE(1, 2);
  const Numbers a = small_integers(int64_t{140} * depth, 1, 2), b = small_integers(int64_t{32} * depth, 2, 2);
  const auto body = [](int across, const View& rows, const View& left, const View& right, const View& out) {
    for (const auto& [group] : tiles_of({rows.extent(0)}, {1})) {
      const auto field = [&](int column) { return rows.load({group, column}, {}); };
      const View part =
          (left.pointer() + field(0) * depth).view({field(1), depth}, {maximum(field(2), 0) * depth, 1});
      for (const Index& block : side_by_side(across)) {
        const int width = 32 / across;
        Tile acc = zeros({128, width}, f32);
        for (const Index& k : range(0, depth, 64))
          acc += dot(part.load({0, k}, {128, 64}), right.load({block * width, k}, {width, 64}).t());
        out.store({group * 128, block * width}, acc);
      }
    }
  };
  const Tensor out = filled(f32, {int64_t{groups} * 128, 32}, -1), rows = tensor_of(i32, {groups, 3}, table);
  const Tensor left = tensor_of(bf16, {140, depth}, a), right = tensor_of(bf16, {32, depth}, b);
  const Call call = kernel("described", body).bind({.grid = {2}}, blocks, rows, left, right, out);
  const Compiled code = call.compile("sm_90a", Stage::assembly);
  CHECK_THAT(code.output, Contains("tensormap.replace") && !Contains("cp.async.cg"));
  // More launches than the pool has entries would hang if a block kept its own.
  for (int launch = 0; launch < (is_real_gpu(device()) ? 2000 : 1); ++launch) run(call);
  require_values(out, matrix_of(int64_t{groups} * 128, 32, [&](int64_t i, int64_t j) {
                   const auto field = [&](int column) {
                     return static_cast<int64_t>(table[(i / 128 * 3) + column]);
                   };
                   return i % 128 < field(1) ? product_of(a, field(0) + (i % 128 * field(2)), b, j) : 0;
                 }));
}
