// No integer wraps where C++, or the size of a view, calls for 64 bits.
#include <sys/mman.h>

#include <catch2/catch.hpp>

#include "tests/support/device.h"
#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using Catch::Contains;
using std::int64_t;

namespace {

/// What `compute` makes of the i32 tile [1, 2, 33, 40].
Numbers computed(const std::function<Tile(const Tile&)>& compute) {
  const Tensor in = tensor_of(i32, {4}, {1, 2, 33, 40}), out = filled(i64, {4}, 0);
  run(kernel("widths", [&](const View& x, const View& y) {
        y.store({0}, compute(x.load({0}, {4})).broadcast_to({4}));
      }).bind({}, in, out));
  return out.to_values(stream());
}

/// 3e9 bytes as a matrix. The host's is address space only, until it is touched.
struct LargeMatrix {
  static constexpr int rows = 60'000, columns = 50'000;
  static constexpr std::size_t bytes = std::size_t{rows} * columns;

  LargeMatrix() {
    if (device().properties().kind != DeviceKind::cpu) {
      memory = std::make_shared<Tensor>(device(), i8, Shape{rows, columns});
      data = std::static_pointer_cast<Tensor>(memory)->data();
      return;
    }
    data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(data != MAP_FAILED);
    memory.reset(data, [](void* start) { munmap(start, bytes); });
  }

  std::shared_ptr<void> memory;
  void* data = nullptr;
};

}  // namespace

TEST_CASE("a C++ number of 64 bits makes arithmetic 64-bit") {
  CHECK(computed([](const Tile& t) { return t * 20000 * int64_t{128256}; })[0] == 2'565'120'000);
  CHECK(computed([](const Tile& t) { return 1LL << t; }) == Numbers{2, 4, 0x1p33, 0x1p40});
  CHECK(computed([](const Tile& t) { return t / std::size_t{2} * 2'000'000'000; })[3] == 4e10);
  CHECK(computed([](const Tile& t) { return select(t > 2, 2L, t) * 2'000'000'000; })[3] == 4e9);
  CHECK(computed([](const Tile& t) { return t.to(i8) * int64_t{100}; })[3] == 4000);
  CHECK(computed([](const Tile&) { return Index(int64_t{3}) * 2'000'000'000; })[0] == 6e9);
  CHECK(computed([](const Tile& t) {
          Tile total = t.to(i64);
          for (const Index& i : range(int64_t{0}, 4)) total += i * 1'000'000'000;
          return total;
        })[0] == 6e9 + 1);
}

TEST_CASE("as in C++, a 64-bit number widens neither a variable that it updates nor what it shifts") {
  CHECK(computed([](const Tile& t) {
          Tile counter = t;
          for ([[maybe_unused]] const Index& i : range(0, 3)) counter += int64_t{2};
          CHECK((counter << 1L).dtype() == i32);
          return counter.to(i64);
        }) == Numbers{7, 8, 39, 46});
}

TEST_CASE("a sum with a 64-bit number may go back into an i32, and a product may not") {
  const int64_t block = 4;
  const Tensor out = filled(i32, {4}, 0);
  run(kernel("sums", [&](const View& to) {
        Tile offsets = arange(block);
        for (const Index& k : range(0, 10, block)) offsets = offsets + minimum(block, 10 - k);
        when(to.extent(0) > 0, [&] { offsets = offsets + block; });
        to.store({0}, offsets % (4 * block));
      }).bind({}, out));
  require_values(out, {14, 15, 0, 1});
  const auto product = kernel("product", [&](const View& to) { to.store({0}, arange(4) * block + 1); });
  CHECK_THROWS_WITH(product.bind({}, out), Contains("the tile is i64") && Contains("number of 64 bits"));
}

TEST_CASE("an integer that does not fit is refused") {
  CHECK_THROWS_WITH(computed([](const Tile&) { return full({}, 3'000'000'000, i32); }),
                    Contains("3000000000 does not fit an i32"));
  CHECK(computed([](const Tile&) { return full({}, 0xFFFFFFFF, i32).to(i64); })[0] == -1);
  CHECK_THROWS_WITH(computed([](const Tile& t) { return t << 32; }), Contains("an i32 has 32 bits"));
  CHECK_THROWS_WITH(computed([](const Tile& t) { return t % 0; }), Contains("divided by 0"));

  const auto keep = kernel("keep", [](const Scalar<std::int32_t>& n, const View& out) { out.store({0}, n); });
  const Tensor out = filled(i32, {1}, 0);
  keep(stream(), {}, int64_t{-7}, out);
  require_values(out, {-7});
  CHECK_THROWS_WITH(keep(stream(), {}, int64_t{1} << 31, out), Contains("2147483648 does not fit a Scalar"));

  const auto walk = kernel("walk", [](const Scalar<std::int32_t>& n, const View& to) {
    for (const auto& [i] : tiles_of(to, {1})) {
      for (const Index& k : range(0, n, 1 << 20)) to.store({i}, k);
    }
  });
  walk(stream(), {}, 3 << 20, out);
  require_values(out, {2 << 20});
  CHECK_THROWS_WITH(walk(stream(), {}, INT32_MAX, out), Contains("plus its step, overflows i32"));

  const auto flat = kernel("flat", [](const Scalar<std::int32_t>& n, const View& to) {
    for (const auto& [i] : tiles_of({n * n}, {1024})) to.store({i}, n);
  });
  CHECK_THROWS_WITH(flat(stream(), {}, 60'000, out), Contains("overflows; compute it in i64"));
}

TEST_CASE("offsets into a large view do not wrap, however they are computed") {
  const LargeMatrix matrix;
  const TensorView x(device(), matrix.data, i8, {LargeMatrix::rows, LargeMatrix::columns});
  const Tensor ids = tensor_of(i32, {2}, {59'999, 50'000}), out = filled(i8, {8}, 0);
  run(kernel("mark", [](const View& list, const View& to) {
        to.store({list.load({0}, {2}), 0}, (arange(2).unsqueeze(1) * 10 + arange(4) + 1).to(i8));
      }).bind({}, ids, x));

  const auto read = [](const View& from, const View& list, const View& to) {
    constexpr int columns = LargeMatrix::columns;
    const Pointers base = from.pointer();
    const Index last = from.extent(0) - 1;
    const Tile rows = list.load({0}, {2}), row = list.load({1}, {});
    to.store({0}, (base + last * from.extent(1)).load());
    to.store({1}, (base + (rows * columns + 1)).load());
    Tile offset = row * 10'000;
    for ([[maybe_unused]] const Index& i : range(0, 4)) offset += row * 10'000;
    when(row > 0, [&] { offset += 2; });
    to.store({3}, (base + offset).load());
    to.store({4}, base.view({2, 4}, {row * columns, 1}).load({1, 3}, {}));
    const View flat = base.view({from.extent(0) * from.extent(1)}, {1});
    to.store({5}, flat.load({row * columns}, {2}));
    to.store({7}, (from.extent(0) * from.extent(1) > 2'999'999'999).to(i8));
  };
  run(kernel("read", read).bind({}, x, ids, out));
  require_values(out, {1, 2, 12, 13, 14, 11, 12, 1});

  const auto mixed = [](const View& from, const View& list, const View& to) {
    const Tile offset = list.load({1}, {}) * LargeMatrix::columns;
    const Index size = from.extent(0) * from.extent(1);
    const auto put = [&](int place, const Tile& at, const Operand& mask = true) {
      to.store({place}, (from.pointer() + at).load(mask, -1));
    };
    put(0, offset + Index(1));
    put(1, offset + int64_t{2});
    put(2, minimum(offset, size - 1));
    put(3, offset.to(i64) % size + 3);
    put(4, offset, offset >= 0);
    put(5, offset, offset < from.extent(0));
    for (const Index& i : range(offset, offset + 1)) put(6, i);
    Tile counter = offset;
    for ([[maybe_unused]] const Index& i : range(0, 2)) counter = counter + int64_t{1};
    put(7, counter);
  };
  run(kernel("mixed", mixed).bind({}, x, ids, out));
  require_values(out, {12, 13, 11, 14, 11, -1, 11, 13});
}

TEST_CASE("offsets into a small view stay 32-bit, however they are spelled") {
  const auto add_rows = kernel("add_rows", [](const View& x, const View& out) {
    const int64_t length = 4;
    Pointers row = x.pointer() + arange(length) * int64_t{1};
    Tile total = zeros({length}, f32);
    for (const Index& i : range(0, 2)) {
      total += row.load();
      row += (i + 1) * length;
    }
    out.store({0}, total + row.load());
  });
  const Tensor x = tensor_of(f32, {4, 4}, matrix_of(4, 4, [](int64_t i, int64_t j) { return (10 * i) + j; }));
  const Tensor out = filled(f32, {4}, 0);
  run(add_rows.bind({}, x, out));
  require_values(out, {40, 43, 46, 49});
  CHECK_THAT(add_rows.bind({}, x, out).compile("sm_90a", Stage::tile).output, !Contains("tile.cast"));
}
