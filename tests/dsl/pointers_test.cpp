#include <catch2/catch.hpp>
#include <span>

#include "tests/support/device.h"
#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using std::int64_t;

TEST_CASE("masked pointers are right at every alignment and length") {
  const DType dtype = GENERATE(f32, bf16);
  const auto add = kernel("add", [](const View& x, const View& y, const View& out) {
    const Tile at = program_id(0) * 256 + arange(256);
    const Tile inside = at < out.extent(0);
    (out.pointer() + at).store((x.pointer() + at).load(inside) + (y.pointer() + at).load(inside), inside);
  });
  const Numbers x = small_integers(1024, 1), y = small_integers(1024, 2);
  const Tensor x_tensor = tensor_of(dtype, {1024}, x), y_tensor = tensor_of(dtype, {1024}, y);
  // The aligned variant runs first, and must not be taken for the arguments that are offset by one element.
  for (const auto [begin, end] : {std::array{0, 1000}, {1, 1001}, {0, 17}, {1, 2}}) {
    CAPTURE(name_of(dtype), begin, end);
    const Tensor out = filled(dtype, {1024}, 99);
    run(add.bind({.grid = {4}}, x_tensor.slice(0, begin, end), y_tensor, out.slice(0, begin, end)));
    require_values(out, matrix_of(1024, 1, [&](int64_t i, int64_t) {
                     return i >= begin && i < end ? x[i] + y[i - begin] : 99;
                   }));
  }
}

TEST_CASE("a masked load gives its fill and touches no memory") {
  const auto body = [](const View& x, const View& out) {
    const Tile odd = arange(6) % 2 == 1;
    const Pointers some_far_away = x.pointer() + select(odd, 5 - arange(6), 1 << 29);
    out.store({0, 0}, some_far_away.load(odd));
    out.store({1, 0}, some_far_away.load(odd, -1));
    out.store({2, 0}, some_far_away.load(odd, arange(6) * 100));
    const Pointers last_row = out.pointer() + 3 * out.stride(0);
    last_row.store((x.pointer() + 4 - 1).load());
    (last_row + 1).store((x.pointer() - (1 << 29)).load(program_id(0) > 0, 7));
    (last_row + 2).store(8, program_id(0) > 0);
    (last_row + 3 + arange(2)).store(9);
  };
  const Tensor out = filled(i32, {4, 6}, 50);
  run(kernel("fills", body).bind({.grid = {1}}, tensor_of(i32, {5}, {10, 11, 12, 13, 14}), out));
  require_values(out,
                 {0, 14, 0, 12, 0, 10, -1, 14, -1, 12, -1, 10, 0, 14, 200, 12, 400, 10, 13, 7, 50, 9, 9, 50});
}

TEST_CASE("pointers carried round a loop feed a dot") {
  const auto matmul = kernel("pointer_matmul", [](const View& a, const View& b, const View& out) {
    const Tile inner = arange(32);
    Pointers left = a.pointer() + arange(64).unsqueeze(1) * a.stride(0) + inner;
    Pointers right = b.pointer() + inner.unsqueeze(1) * b.stride(0) + arange(16);
    Tile acc = zeros({64, 16}, f32);
    for (const Index& k : range(0, a.extent(1), 32)) {
      const Tile inside = inner < a.extent(1) - k;
      acc += dot(left.load(inside), right.load(inside.unsqueeze(1)));
      left += 32;
      right += 32 * b.stride(0);
    }
    out.store({0, 0}, acc);
  });
  const Numbers a = small_integers(64 * 160, 1), b = small_integers(160 * 16, 2);
  for (const int depth : {8, 37, 152}) {
    CAPTURE(depth);
    const Tensor left = tensor_of(f16, {64, 160}, a), out = filled(f32, {64, 16}, 99);
    run(matmul.bind({}, left.slice(1, 0, depth), tensor_of(f16, {160, 16}, b), out));
    require_values(out, matrix_of(64, 16, [&](int64_t i, int64_t j) {
                     double total = 0;
                     for (int k = 0; k < depth; ++k) total += a[i * 160 + k] * b[k * 16 + j];
                     return total;
                   }));
  }
}

TEST_CASE("a view made from a pointer has its own edges and strides") {
  const auto body = [](const View& x, const View& out, const Scalar<std::int32_t>& rows) {
    const View columns = (x.pointer() + 5).view({rows, 3}, {1, 4});
    out.pointer().view({3, 4}, {5, 1}).store({0, 0}, columns.load({0, -1}, {4, 5}, -1));
  };
  const auto window = kernel("window", body);
  const Tensor x = tensor_of(f32, {16}, matrix_of(16, 1, [](int64_t i, int64_t) { return i; }));
  for (const int rows : {2, -3}) {
    const Tensor out = filled(f32, {4, 5}, 99);
    run(window.bind({}, x, out, rows));
    require_values(out, matrix_of(4, 5, [&](int64_t i, int64_t j) {
                     if (i == 3 || j == 4) return int64_t{99};
                     return i < rows && j > 0 ? 5 + i + 4 * (j - 1) : -1;
                   }));
  }
}

TEST_CASE("addresses loaded from a table reach other allocations") {
  const std::vector<Tensor> arrays = {filled(f16, {24}, 1), filled(f16, {24}, 2), filled(f16, {24}, 3)};
  const std::array addresses = {arrays[2].data(), arrays[0].data(), arrays[1].data()};
  const Tensor table(device(), i64, {3});
  table.write(stream(), std::as_bytes(std::span(addresses)));

  const Tensor out = filled(f16, {3, 32}, 99);
  const auto one_each = [](const View& from, const View& to) {
    const View array = pointers_at(multiple_of(from.load({program_id(0)}, {}), 16), f16).view({24}, {1});
    to.store({program_id(0), 0}, array.load({0}, {32}));
  };
  run(kernel("one_each", one_each).bind({.grid = {3}}, table, out));
  require_values(out, matrix_of(3, 32, [](int64_t i, int64_t j) { return j < 24 ? (i + 2) % 3 + 1 : 0; }));

  const auto all_at_once = [](const View& from) {
    (pointers_at(from.load({0}, {3}).unsqueeze(1), f16) + arange(5))
        .store(arange(15).reshape({3, 5}).to(f16));
  };
  run(kernel("all_at_once", all_at_once).bind({}, table));
  require_values(arrays[0], matrix_of(24, 1, [](int64_t i, int64_t) { return i < 5 ? 5 + i : 1; }));
}
