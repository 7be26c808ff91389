#include <catch2/catch.hpp>
#include <cmath>

#include "tests/support/device.h"
#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using std::int64_t;

namespace {

struct Product {
  int64_t m, n, k;
  Numbers a = small_integers(m * k, 1, 2);
  Numbers b = small_integers(n * k, 2, 2);

  /// a[m, k] times b[n, k] transposed.
  double at(int64_t i, int64_t j, int64_t depth) const {
    return std::inner_product(&a[i * k], &a[i * k] + std::min(depth, k), &b[j * k], 0.0);
  }
};

/// A rows x columns view of these values, stored row-major or column-major.
std::pair<Tensor, TensorView> stored(DType dtype, int64_t rows, int64_t columns, const Numbers& values,
                                     bool by_column) {
  const Tensor tensor =
      by_column
          ? tensor_of(dtype, {columns, rows},
                      matrix_of(columns, rows, [&](int64_t j, int64_t i) { return values[i * columns + j]; }))
          : tensor_of(dtype, {rows, columns}, values);
  return {tensor, by_column ? tensor.t() : TensorView(tensor)};
}

}  // namespace

TEST_CASE("dot is exact on small integers for any tile, type and storage order", "[memcheck]") {
  struct Case {
    DType dtype;
    int block_m, block_n, block_k, warps;
    bool a_by_column = false, b_by_column = false;
    int depth = 160;
  };
  const Case c = GENERATE(values<Case>({
      {bf16, 64, 64, 64, 4},
      {f16, 128, 256, 64, 8},
      {bf16, 128, 112, 32, 8},
      {bf16, 128, 144, 32, 8},  // Two blocks fit in shared memory, but not quite in the registers.
      {f16, 16, 128, 16, 4},
      {f16, 8, 8, 48, 8},
      {bf16, 192, 96, 64, 16},
      {bf16, 128, 128, 64, 8, true, true},
      {f16, 64, 32, 32, 4, false, true},
      {f16, 64, 48, 64, 4, true, true},
      {bf16, 32, 128, 32, 4, true, true},
      {f16, 40, 24, 20, 4, false, true},
      {bf16, 64, 64, 64, 4, false, false, 154},
      {f16, 64, 64, 64, 4, false, false, 155},
      {e4m3fn, 320, 32, 32, 4},
      {e5m2, 64, 64, 256, 4, true, false},
      {e4m3fnuz, 48, 64, 96, 4},
      {e5m2fnuz, 64, 32, 40, 2, false, true},
      {i8, 128, 40, 64, 4},
      {i8, 16, 64, 96, 4, false, true},
      {f32, 32, 48, 16, 4},
      {f32, 20, 33, 7, 2, true, true},
      {bf16, 32, 32, 32, 1},
  }));
  CAPTURE(name_of(c.dtype), c.block_m, c.block_n, c.block_k, c.warps, c.a_by_column, c.b_by_column, c.depth);
  const Product product{200, 264, c.depth};
  const DType sum_type = c.dtype == i8 ? i32 : f32;
  const auto body = [&](const View& a, const View& b, const View& out) {
    for (const auto& [m, n] : tiles_of(out, {c.block_m, c.block_n})) {
      Tile acc = zeros({c.block_m, c.block_n}, sum_type);
      for (const Index& k : range(0, a.extent(1), c.block_k)) {
        acc += dot(a.load({m, k}, {c.block_m, c.block_k}), b.load({n, k}, {c.block_n, c.block_k}).t());
      }
      out.store({m, n}, acc.to(out.dtype()));
    }
  };
  const auto a = stored(c.dtype, product.m, product.k, product.a, c.a_by_column);
  const auto b = stored(c.dtype, product.n, product.k, product.b, c.b_by_column);
  const Tensor out = filled(c.dtype == f16 || c.a_by_column ? f16 : sum_type, {product.m, product.n}, 77);
  // Three programs, so that each runs its ring through many tiles.
  run(kernel("dot", body)
          .bind({.num_warps = c.warps, .num_stages = stages_that_fit(3), .grid = {3}}, a.second, b.second,
                out));
  require_values(
      out, matrix_of(product.m, product.n, [&](int64_t i, int64_t j) { return product.at(i, j, c.depth); }));
}

TEST_CASE("a pipelined loop is right for every number of steps and stages, with a tile used twice") {
  const int stages = GENERATE(1, 2, 3, 5);
  const auto matmul =
      kernel("steps", [&](const Scalar<std::int32_t>& depth, const View& a, const View& b, const View& out) {
        for (const auto& [m, n] : tiles_of(out, {64, 64})) {
          Tile acc = zeros({64, 64}, f32);
          for (const Index& k : range(0, depth, 32).unroll(stages)) {
            const Tile left = a.load({m, k}, {64, 32});
            acc += dot(left, b.load({n, k}, {64, 32}).t());
            acc += sum(left, 1, keep_axis);
          }
          out.store({m, n}, acc);
        }
      });
  const Product product{128, 128, 256};
  const Tensor a = tensor_of(f16, {128, 256}, product.a);
  const Tensor b = tensor_of(f16, {128, 256}, product.b);
  const Tensor out = filled(f32, {128, 128}, 77);
  const LaunchOptions options{.num_stages = stages, .grid = {1}};
  run(matmul.bind(options, 0, a, b, out));
  for (int depth = 0; depth <= 256; depth += 32) {
    CAPTURE(stages, depth);
    matmul(stream(), options, depth, a, b, out);
    require_values(out, matrix_of(128, 128, [&](int64_t i, int64_t j) {
                     return product.at(i, j, depth) +
                            std::accumulate(&product.a[i * 256], &product.a[i * 256] + depth, 0.0);
                   }));
  }
}

TEST_CASE("a dot takes gathered rows, a batch coordinate and a bias", "[memcheck]") {
  const auto body = [](const View& rows, const View& a, const View& b, const View& bias, const View& out) {
    for (const auto& [m, n] : tiles_of(out, {32, 64})) {
      const Tile picked = rows.load({m}, {32}, -1);
      Tile acc = zeros({32, 64}, f32);
      for (const Index& k : range(0, a.extent(1), 64))
        acc += dot(a.load({picked, k}, {32, 64}), b.load({1, n, k}, {64, 64}).t());
      out.store({m, n}, acc + bias.load({n}, {64}));
    }
  };
  const Product product{9, 2 * 72, 200};
  Numbers rows = small_integers(50, 3);
  for (double& row : rows) row += 4;
  const Numbers bias = small_integers(72, 4);
  const Tensor out = filled(f32, {50, 72}, 77);
  run(kernel("gathered", body)
          .bind({.grid = {1}}, tensor_of(i32, {50}, rows), tensor_of(bf16, {9, 200}, product.a),
                tensor_of(bf16, {2, 72, 200}, product.b), tensor_of(bf16, {72}, bias), out));
  require_values(out, matrix_of(50, 72, [&](int64_t i, int64_t j) {
                   return product.at(static_cast<int64_t>(rows[i]), 72 + j, 200) + bias[j];
                 }));
}

TEST_CASE("one dot's result feeds another, as in attention") {
  const int warps = GENERATE(4, 8);
  const auto body = [](const View& q, const View& k, const View& v, const View& out) {
    for (const auto& [m, n] : tiles_of(out, {64, 32})) {
      const Tile queries = q.load({m, 0}, {64, 32});
      Tile acc = zeros({64, 32}, f32);
      for (const Index& i : range(0, k.extent(0), 48)) {
        const Tile scores = dot(queries, k.load({i, 0}, {48, 32}).t());
        acc += dot((scores - max(scores, 1, keep_axis)).to(f16), v.load({i, n}, {48, 32}));
      }
      out.store({m, n}, acc);
    }
  };
  const Product scores{100, 96, 32};
  const Numbers v = small_integers(96 * 32, 3);
  const Tensor out = filled(f32, {100, 32}, 77);
  run(kernel("chained", body)
          .bind({.num_warps = warps, .grid = {1}}, tensor_of(f16, {100, 32}, scores.a),
                tensor_of(f16, {96, 32}, scores.b), tensor_of(f16, {96, 32}, v), out));
  require_values(out, matrix_of(100, 32, [&](int64_t i, int64_t j) {
                   double total = 0;
                   for (int first = 0; first < 96; first += 48) {
                     double largest = -1e9;
                     for (int t = first; t < first + 48; ++t)
                       largest = std::max(largest, scores.at(i, t, 32));
                     for (int t = first; t < first + 48; ++t)
                       total += (scores.at(i, t, 32) - largest) * v[t * 32 + j];
                   }
                   return total;
                 }));
}

TEST_CASE("an operand may decide whether another is loaded") {
  const auto body = [](const View& a, const View& b, const View& out) {
    Tile acc = zeros({64, 64}, i32);
    for (const Index& k : range(0, a.extent(1), 32)) {
      const Tile left = a.load({0, k}, {64, 32});
      when(max(max(left, 1), 0) > 0, [&] { acc += dot(left, b.load({0, k}, {64, 32}).t()); });
    }
    out.store({0, 0}, acc);
  };
  const Product product{64, 64, 160};
  const Tensor out = filled(i32, {64, 64}, 77);
  run(kernel("deciding", body)
          .bind({}, tensor_of(i8, {64, 160}, product.a), tensor_of(i8, {64, 160}, product.b), out));
  require_values(out, matrix_of(64, 64, [&](int64_t i, int64_t j) { return product.at(i, j, 160); }));
}

TEST_CASE("nothing is fetched for the steps after a loop's last", "[memcheck]") {
  const int stages = GENERATE(2, 4);
  // Neither the table of pages nor the operands have any bounds but the loop's.
  const auto paged = kernel("paged", [](const View& pages, const View& a, const View& b, const View& out) {
    const Tile square = arange(32).unsqueeze(1) * 32 + arange(32);
    Pointers left = a.pointer() + square;
    Tile acc = zeros({32, 32}, f32);
    for (const Index& step : range(0, pages.extent(0), 1)) {
      acc += dot(left.load(), (b.pointer() + (pages.pointer() + step).load() * 1024 + square).load().t());
      left += 1024;
    }
    out.store({0, 0}, acc);
  });
  for (const int steps : {1, 2, 5}) {
    CAPTURE(stages, steps);
    const Product product{32 * steps, 32 * steps, 32};
    const Numbers pages = matrix_of(1, steps, [&](int64_t, int64_t step) { return steps - 1 - step; });
    const Tensor out = filled(f32, {32, 32}, 77);
    run(paged.bind({.num_stages = stages}, tensor_of(i32, {steps}, pages),
                   tensor_of(f16, {1024 * steps}, product.a), tensor_of(f16, {1024 * steps}, product.b),
                   out));
    require_values(out, matrix_of(32, 32, [&](int64_t i, int64_t j) {
                     double total = 0;
                     for (int step = 0; step < steps; ++step)
                       total += product.at(32 * step + i, 32 * (steps - 1 - step) + j, 32);
                     return total;
                   }));
  }
}

TEST_CASE("a dot of FP8 is exact for each finite value, in each mix of types") {
  const auto [left, right] = GENERATE(
      table<DType, DType>({{e4m3fn, e5m2}, {e5m2, e4m3fn}, {e4m3fnuz, e5m2fnuz}, {e5m2fnuz, e4m3fnuz}}));
  CAPTURE(name_of(left), name_of(right));
  const Numbers values = matrix_of(16, 128, [dtype = left](int64_t i, int64_t k) {
    const auto bits = static_cast<std::uint8_t>(i * 16 + k);
    return std::isfinite(load_element(dtype, &bits)) ? load_element(dtype, &bits) : 0;
  });
  const Numbers identity = matrix_of(128, 128, [](int64_t n, int64_t k) { return n == k ? 1 : 0; });
  const auto body = [](const View& a, const View& b, const View& out) {
    out.store({0, 0}, dot(a.load({0, 0}, {16, 128}), b.load({0, 0}, {128, 128}).t()));
  };
  const Tensor out = filled(f32, {16, 128}, 77);
  run(kernel("identity", body)
          .bind({}, tensor_of(left, {16, 128}, values), tensor_of(right, {128, 128}, identity), out));
  require_values(out, values);
}
