// Loads that reach a dot through pointers or through arithmetic, as they do in a port from Triton.
#include <catch2/catch.hpp>
#include <cmath>
#include <numeric>
#include <regex>

#include "tests/support/device.h"
#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using Catch::Contains;
using std::int64_t;
using Int = Scalar<std::int32_t>;

namespace {

Compiled for_hopper(const Call& call, Stage stage = Stage::gpu) { return call.compile("sm_90a", stage); }

std::string remarks_of(const Call& call) {
  const std::vector<std::string> remarks = for_hopper(call).report.remarks;
  return std::accumulate(remarks.begin(), remarks.end(), std::string());
}

void by_pointers(const View& a, const View& b, const View& out, const Int& rows, const Int& columns,
                 const Int& depth, const Int& a_m, const Int& a_k, const Int& b_k, const Int& b_n) {
  const Tile m = (program_id(0) * 64 + arange(64)).unsqueeze(1), n = program_id(1) * 64 + arange(64),
             k = arange(32);
  Pointers left = a.pointer() + m % rows * a_m + k * a_k;
  Pointers right = b.pointer() + k.unsqueeze(1) * b_k + n % columns * b_n;
  Tile acc = zeros({64, 64}, f32);
  for (const Index& first : range(0, depth, 32)) {
    acc += dot(left.load(first + k < depth), right.load(first + k.unsqueeze(1) < depth));
    left += 32 * a_k;
    right += 32 * b_k;
  }
  (out.pointer() + m * columns + n).store(acc.to(f16), m < rows && n < columns);
}

}  // namespace

TEST_CASE("one variant multiplies through pointers whatever the strides are", "[memcheck]") {
  // Aligned, so that TMA takes the whole tiles; ragged in K; with columns that wrap within a run; and with
  // nothing aligned.
  const auto [rows, columns, depth] =
      GENERATE(table<int, int, int>({{70, 72, 160}, {64, 64, 100}, {5, 68, 96}, {33, 35, 37}}));
  const bool a_by_rows = GENERATE(true, false), b_by_rows = GENERATE(true, false);
  CAPTURE(rows, columns, depth, a_by_rows, b_by_rows);
  const int a_m = a_by_rows ? depth : 1, a_k = a_by_rows ? 1 : rows, b_k = b_by_rows ? columns : 1,
            b_n = b_by_rows ? 1 : depth;
  constexpr int64_t room = 16384;
  const Numbers a = small_integers(room, 1, 2), b = small_integers(room, 2, 2);
  const Tensor left = tensor_of(f16, {room}, a), right = tensor_of(f16, {room}, b),
               out = filled(f16, {room}, 9);
  static const auto multiply = kernel("by_pointers", by_pointers);
  const Call call =
      multiply.bind({.grid = {2, 2}}, left, right, out, rows, columns, depth, a_m, a_k, b_k, b_n);
  CHECK_THAT(remarks_of(call), !Contains("not pipelined") && !Contains("poorly coalesced"));
  CHECK_THAT(for_hopper(call).output, Contains("tentative"));
  // Its two rings, of three slots of 8 KB each, lie in the same memory.
  CHECK(for_hopper(call, Stage::assembly).report.shared_bytes < 4 * 8192);
  run(call);
  Numbers expected(room, 9);
  for (int i = 0; i < rows * columns; ++i) {
    expected[i] = 0;
    for (int k = 0; k < depth; ++k)
      expected[i] += a[(i / columns * a_m) + (k * a_k)] * b[(k * b_k) + (i % columns * b_n)];
  }
  require_values(out, expected);
}

TEST_CASE("TMA takes a tile of pointers only where it is a block of a matrix", "[memcheck]") {
  // Plain; across the ends of rows; unaligned; rows that overlap, repeat or run backwards; rows masked off.
  const auto [first, stride, rows] = GENERATE(table<int, int, int>(
      {{256, 128, 64}, {48, 128, 64}, {4, 128, 64}, {0, 8, 64}, {0, 0, 64}, {8192, -128, 64}, {0, 128, 63}}));
  CAPTURE(first, stride, rows);
  const auto body = [](const View& x, const View& out, const Int& start, const Int& row, const Int& count) {
    const Tile i = arange(64).unsqueeze(1), j = arange(32);
    Tile acc = zeros({64, 32}, f32);
    for (const Index& k : range(0, 128, 32))
      acc += dot((x.pointer() + start + (i * row + j + k)).load(i < count), (j.unsqueeze(1) == j).to(f16));
    out.store({0, 0}, acc);
  };
  const Numbers x = small_integers(16384, 1, 9);
  const Tensor in = tensor_of(f16, {16384}, x), out = filled(f32, {64, 32}, -1);
  static const auto summed = kernel("summed", body);
  const Call call = summed.bind({}, in, out, first, stride, rows);
  CHECK_THAT(for_hopper(call).output, Contains("tentative"));
  run(call);
  require_values(out, matrix_of(64, 32, [&](int64_t i, int64_t j) {
                   double total = 0;
                   for (int k = 0; k < 128 && i < rows; k += 32) total += x[first + (i * stride) + j + k];
                   return total;
                 }));
}

TEST_CASE("a mask whose arithmetic wraps still masks a tile of pointers", "[memcheck]") {
  const auto [factor, term] = GENERATE(table<int, int>({{1, INT32_MAX - 7}, {1 << 30, 0}}));
  CAPTURE(factor, term);
  const auto body = [](const View& x, const View& out, const Int& row, const Int& times, const Int& plus) {
    const Tile i = arange(64).unsqueeze(1), j = arange(32);
    Tile acc = zeros({64, 32}, f32);
    for (const Index& k : range(0, 64, 32)) {
      const Pointers at = x.pointer() + (i * multiple_of(row, 8) + j + k);
      acc += dot(at.load(i * times + plus >= 0), full({32, 32}, 1, f16));
    }
    out.store({0, 0}, acc);
  };
  const Tensor in = filled(f16, {64, 64}, 1), out = filled(f32, {64, 32}, -1);
  const Call call = kernel("wrapped", body).bind({}, in, out, 64, factor, term);
  CHECK_THAT(for_hopper(call).output, Contains("tentative"));
  run(call);
  require_values(out, matrix_of(64, 32, [&](int64_t i, int64_t) {
                   return static_cast<std::int32_t>((i * factor) + term) >= 0 ? 64 : 0;
                 }));
}

TEST_CASE("packed weights are fetched ahead, and stay in registers once unpacked", "[memcheck]") {
  const auto [rows, warps, parts] = GENERATE(table<int, int, int>({{16, 4, 2}, {64, 8, 1}, {24, 2, 1}}));
  const DType dtype = GENERATE(f16, bf16);
  CAPTURE(rows, warps, name_of(dtype));
  constexpr int64_t columns = 128, depth = 320;
  const Numbers x = small_integers(rows * depth, 1, 2), scales = small_integers(depth / 64 * columns, 2, 2);
  const Numbers codes = small_integers(depth * columns, 3, 7);
  Numbers words(depth / 8 * columns);
  for (int64_t i = 0; i < depth * columns; ++i) {
    const auto code = static_cast<std::uint32_t>(codes[i] + 8) << (i / columns % 8 * 4);
    words[(i / columns / 8 * columns) + (i % columns)] += static_cast<std::int32_t>(code);
  }
  const auto body = [](int height, int split, const View& a, const View& packed, const View& s,
                       const View& out) {
    Tile acc = zeros({height, columns}, f32);
    for (const Index& k : range(0, depth, 64).split(split)) {
      const Tile nibbles =
          (packed.load({k / 8, 0}, {8, columns}).unsqueeze(1) >> (arange(8) * 4).unsqueeze(1)) & 15;
      acc += dot(a.load({0, k}, {height, 64}),
                 (nibbles.reshape({64, columns}) - 8).to(a.dtype()) * s.load({k / 64, 0}, {1, columns}));
    }
    out.store({0, 0}, acc);
  };
  const Tensor a = tensor_of(dtype, {rows, depth}, x), packed = tensor_of(i32, {depth / 8, columns}, words);
  const Tensor s = tensor_of(dtype, {depth / 64, columns}, scales), out = filled(f32, {rows, columns}, -1);
  const Call call = kernel("dequantise", body).bind({.num_warps = warps}, rows, parts, a, packed, s, out);
  CHECK_THAT(for_hopper(call).output, !Contains("tile.load"));
  CHECK(std::regex_search(for_hopper(call).output, std::regex("tile_gpu.mma .* : tensor<128x64x")));
  CHECK_THAT(for_hopper(call, Stage::assembly).output,
             Contains("fma.rn." + std::string(name_of(dtype)) + "x2"));
  run(call);
  require_values(out, matrix_of(rows, columns, [&](int64_t i, int64_t j) {
                   double total = 0;
                   for (int64_t k = 0; k < depth; ++k)
                     total += x[(i * depth) + k] * codes[(k * columns) + j] * scales[(k / 64 * columns) + j];
                   return total;
                 }));
}

TEST_CASE("rows of one head are gathered ahead, through a reshape and a cast", "[memcheck]") {
  const DType stored = GENERATE(f16, e4m3fn);
  constexpr int64_t slots = 192, heads = 2, size = 64;
  const Numbers pool = small_integers(slots * heads * size, 1, 2), q = small_integers(64 * size, 2, 2);
  const auto body = [](const View& queries, const View& keys, const View& order, const View& out) {
    const Tile left = queries.load({0, 0}, {64, size});
    Tile acc = zeros({64, 64}, f32);
    for (const Index& t : range(0, slots, 64))
      acc +=
          dot(left, keys.load({order.load({t}, {64}), 1, 0}, {64, 1, size}).reshape({64, size}).to(f16).t());
    out.store({63 - arange(64), 1, 0}, acc.to(f16).reshape({64, 1, 64}));
  };
  const auto slot_at = [](int64_t t) { return t * 5 % slots; };
  const Tensor order =
      tensor_of(i32, {slots}, matrix_of(1, slots, [&](int64_t, int64_t t) { return slot_at(t); }));
  const Tensor queries = tensor_of(f16, {64, size}, q), keys = tensor_of(stored, {slots, heads, size}, pool);
  const Tensor out = filled(f16, {64, heads, 64}, 9);
  const Call call = kernel("paged", body).bind({}, queries, keys, order, out);
  CHECK_THAT(remarks_of(call), !Contains("not pipelined") && !Contains("poorly coalesced"));
  CHECK_THAT(for_hopper(call, Stage::assembly).output,
             Contains("st.global.v4") && !Contains("st.global.b16"));
  run(call);
  require_values(out, matrix_of(64, heads * 64, [&](int64_t i, int64_t j) {
                   if (j < 64) return 9.0;
                   double total = 0;
                   for (int64_t t = j - 64; t < slots; t += 64) {
                     const auto key = pool.begin() + ((slot_at(t) * heads + 1) * size);
                     total = std::inner_product(key, key + size, q.begin() + ((63 - i) * size), total);
                   }
                   return total;
                 }));
}

TEST_CASE("a load that only lies beside a dot gives way when shared memory is short") {
  const auto with_stages = [](int stages) {
    const auto body = [](const View& a, const View& bias, const View& out) {
      Tile acc = zeros({128, 128}, f32);
      for (const Index& k : range(0, a.extent(1), 64)) {
        const Tile rows = a.load({0, k}, {128, 64});
        acc = maximum(acc, dot(rows, rows.t()) + bias.load({0, k}, {128, 128}));
      }
      out.store({0}, sum(acc, 1));
    };
    const auto view = TensorView::placeholder;
    return remarks_of(
        kernel("biased", body)
            .bind({.num_stages = stages}, view(f16, {128, 512}), view(f32, {128, 1024}), view(f32, {128})));
  };
  CHECK(with_stages(2).empty());
  CHECK_THAT(with_stages(4), Contains("no room for it; use fewer stages"));
}

TEST_CASE("small integers become halves exactly, two at a time") {
  const DType dtype = GENERATE(f16, bf16);
  const auto [mask, offset] = GENERATE(
      table<int, int>({{15, 8}, {127, 0}, {127, 127}, {127, -1}, {255, 128}, {1023, 512}, {2047, 0}}));
  CAPTURE(name_of(dtype), mask, offset);
  const auto body = [](int bits, int zero, const View& out) {
    out.store({0}, (((arange(2048) * 3) & bits) - zero).to(out.dtype()));
  };
  const Tensor out = filled(dtype, {2048}, 0.5);
  const Call call = kernel("unpacked", body).bind({}, mask, offset, out);
  const bool fits = std::max(mask - offset, 0) + std::max(offset, 0) < (dtype == f16 ? 1024 : 128);
  CHECK(Contains("cvt.rn.").match(for_hopper(call, Stage::assembly).output) != fits);
  run(call);
  const Numbers exact = matrix_of(1, 2048, [&](int64_t, int64_t i) { return ((i * 3) & mask) - offset; });
  require_values(out, tensor_of(dtype, {2048}, exact).to_values(stream()));
}

TEST_CASE("arithmetic on pairs of halves rounds as it does on one", "[memcheck]") {
  const DType dtype = GENERATE(f16, bf16);
  constexpr int64_t count = 4096;
  const auto body = [](const View& x, const View& out) {
    const Tile a = x.load({0, 0}, {count}), b = x.load({1, 0}, {count});
    for (int row = 0; const Tile& result : {a + b, a - b, a * b}) out.store({row++, 0}, result);
  };
  // Of both signs, from under the least normal f16 to where products overflow it, and zeros.
  const Numbers digits = small_integers(2 * count, 1, 100), powers = small_integers(2 * count, 2, 12);
  Numbers values(2 * count);
  std::ranges::transform(digits, powers, values.begin(), [](double digit, double power) {
    return std::ldexp(digit, static_cast<int>(power) - 8);
  });
  const Tensor x = tensor_of(dtype, {2, count}, values), out = filled(dtype, {3, count}, 0);
  const Call call = kernel("pairs", body).bind({}, x, out);
  CHECK_THAT(for_hopper(call, Stage::assembly).output, !Contains("cvt.rn."));
  run(call);
  const Numbers exact = matrix_of(3, count, [&](int64_t row, int64_t i) {
    const double a = values[i], b = values[count + i];
    return row == 0 ? a + b : row == 1 ? a - b : a * b;
  });
  require_values(out, tensor_of(dtype, {3, count}, exact).to_values(stream()));
}

TEST_CASE("the second of two chained dots runs a step late, and scalars come a step ahead", "[memcheck]") {
  const auto [stages, unroll] = GENERATE(table<int, int>({{1, 1}, {2, 1}, {3, 2}}));
  const DType stored = GENERATE(f16, e4m3fn);
  CAPTURE(stages, unroll, name_of(stored));
  // One program takes tiles of no, one, two and three steps.
  const auto body = [](int factor, const View& q, const View& k, const View& v, const View& weights,
                       const View& out) {
    for (const auto& [m] : tiles_of({out.extent(0)}, {128})) {
      const Tile queries = q.load({m, 0}, {128, 32});
      Tile acc = zeros({128, 32}, f32);
      for (const Index& n : range(0, m, 128).unroll(factor)) {
        const Tile scores = dot(queries, k.load({n, 0}, {128, 32}).t()) * weights.load({n / 128}, {});
        acc += dot(scores.to(f16), v.load({n, 0}, {128, 32}).to(f16));
      }
      out.store({m, 0}, acc);
    }
  };
  const Numbers q = small_integers(512 * 32, 1, 1), k = small_integers(384 * 32, 2, 1), weights = {1, -2, 3};
  const Tensor queries = tensor_of(f16, {512, 32}, q), keys = tensor_of(f16, {384, 32}, k),
               values = tensor_of(stored, {384, 32}, k), factors = tensor_of(f32, {3}, weights),
               out = filled(f32, {512, 32}, -1);
  const Call call = kernel("chain", body)
                        .bind({.num_warps = 8, .num_stages = stages, .grid = {1}}, unroll, queries, keys,
                              values, factors, out);
  CHECK_THAT(for_hopper(call).output, Contains("tile_gpu.await") && Contains("later = 1"));
  // Values that threads convert need a barrier, which a group must not meet during its turn.
  CHECK(Contains("bar.arrive 6").match(for_hopper(call, Stage::assembly).output) == (stored == f16));
  CHECK(std::regex_search(for_hopper(call).output, std::regex(R"(iter_args.* -> \(f32, tensor<)")) ==
        (stages > 1));
  run(call);
  require_values(out, matrix_of(512, 32, [&](int64_t i, int64_t j) {
                   double total = 0;
                   for (int64_t n = 0; n < i / 128 * 128; ++n)
                     total += std::inner_product(&q[i * 32], &q[i * 32] + 32, &k[n * 32], 0.0) *
                              weights[n / 128] * k[(n * 32) + j];
                   return total;
                 }));
}

TEST_CASE("loops of chained dots may share their rings, and use their operands twice", "[memcheck]") {
  const int stages = GENERATE(1, 2);
  CAPTURE(stages);
  const auto body = [](const View& q, const View& k, const View& v, const View& out) {
    const Tile queries = q.load({0, 0}, {128, 32});
    Tile acc = zeros({128, 32}, f32), totals = zeros({128, 1}, f32);
    for (int pass = 0; pass < 3; ++pass) {
      for (const Index& n : range(0, k.extent(0), 64)) {
        const Tile weights = dot(queries, k.load({n, 0}, {64, 32}).t()).to(f16);
        totals += sum(weights.to(f32), 1, keep_axis);
        acc += dot(weights, v.load({n, 0}, {64, 32}));
      }
    }
    // This one holds its keys until it has its values, so they must not come late.
    for (const Index& n : range(0, k.extent(0), 64)) {
      const Tile keys = k.load({n, 0}, {64, 32}), scores = dot(queries, keys.t());
      acc += dot((scores + dot(queries, v.load({n, 0}, {64, 32}).t())).to(f16), keys);
    }
    out.store({0, 0}, acc + totals);
  };
  const Numbers q = small_integers(128 * 32, 1, 2), k = small_integers(256 * 32, 2, 2),
                v = small_integers(256 * 32, 3, 2);
  const Tensor queries = tensor_of(f16, {128, 32}, q), keys = tensor_of(f16, {256, 32}, k),
               values = tensor_of(f16, {256, 32}, v), out = filled(f32, {128, 32}, -1);
  run(kernel("passes", body).bind({.num_warps = 8, .num_stages = stages}, queries, keys, values, out));
  require_values(out, matrix_of(128, 32, [&](int64_t i, int64_t j) {
                   double total = 0;
                   for (int64_t n = 0; n < 256; ++n) {
                     const auto with = [&](const Numbers& rows) {
                       return std::inner_product(&q[i * 32], &q[i * 32] + 32, &rows[n * 32], 0.0);
                     };
                     total += (3 * with(k) * (v[(n * 32) + j] + 1)) + ((with(k) + with(v)) * k[(n * 32) + j]);
                   }
                   return total;
                 }));
}

TEST_CASE("turns leave the fourth partition its barrier, and branches their shared ring", "[memcheck]") {
  const int branches = GENERATE(0, 3);
  const auto body = [](int count, const View& q, const View& k, const View& v, const View& rows,
                       const View& out) {
    const Tile queries = q.load({0, 0}, {128, 64}), end = max(rows.load({0}, {256}), 0);
    Tile acc = zeros({128, 64}, f32);
    for (const Index& n : range(0, end, 64)) {
      const Tile scores = dot(queries, k.load({n, 0}, {64, 64}).t());
      acc += dot(scores.to(f16), v.load({rows.load({n}, {64}), 0}, {64, 64}));
      for (int i = 0; i < count; ++i) when(end > i, [&] { acc += dot(queries, k.load({i, 0}, {64, 64})); });
    }
    out.store({0, 0}, acc);
  };
  const Tensor q = filled(f16, {128, 64}, 1), k = filled(f16, {256, 64}, 1), v = filled(f16, {256, 64}, 2);
  const Tensor rows = filled(i32, {256}, 255), out = filled(f32, {128, 64}, 0);
  run(kernel("crowded", body)
          .bind({.num_warps = 8, .num_stages = 2, .dependent_launch = true}, branches, q,
                ViewArgument(k).with_constant_contents(), v, rows, out));
  require_values(out, Numbers(128 * 64, (256 * 64 * 2) + (4 * branches * 64)));
}

TEST_CASE("a loop with no dot may lie within one that has a dot", "[memcheck]") {
  const auto body = [](const View& parts, const View& w, const View& out) {
    Tile acc = zeros({64, 64}, f32);
    for (const Index& k : range(0, w.extent(1), 32)) {
      Tile x = zeros({64, 32}, f32);
      for (const Index& part : range(0, parts.extent(0), 1)) x += parts.load({part, 0, k}, {64, 32});
      acc += dot(x.to(f16), w.load({0, k}, {64, 32}).t());
    }
    out.store({0, 0}, acc);
  };
  const Tensor parts = filled(f16, {3, 64, 96}, 1), w = filled(f16, {64, 96}, 2),
               out = filled(f32, {64, 64}, 0);
  run(kernel("nested", body).bind({}, parts, w, out));
  require_values(out, Numbers(64 * 64, 3 * 96 * 2));
}

TEST_CASE("tiles that are walked in bands still leave by TMA") {
  const auto body = [](const View& a, const View& out) {
    for (const auto& [m, n] : tiles_of(out, {64, 64}, grouped(8)))
      out.store({m, n}, dot(a.load({m, 0}, {64, 32}), a.load({n, 0}, {64, 32}).t()).to(f16));
  };
  const auto view = TensorView::placeholder;
  const Call call = kernel("banded", body).bind({}, view(f16, {1024, 32}), view(f16, {1024, 1024}));
  // That needs the compiler to see that no corner is negative.
  CHECK_THAT(for_hopper(call).output, Contains("tile_gpu.copy_out"));
}
