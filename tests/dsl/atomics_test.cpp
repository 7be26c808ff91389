#include <algorithm>
#include <catch2/catch.hpp>

#include "tests/support/device.h"
#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using std::int64_t;

TEST_CASE("an atomic updates each element once and gives the old value") {
  const auto [operation, dtype] = GENERATE(table<Atomic, DType>({{Atomic::add, i64},
                                                                 {Atomic::add, f32},
                                                                 {Atomic::add, f16},
                                                                 {Atomic::add, bf16},
                                                                 {Atomic::min, i32},
                                                                 {Atomic::min, f32},
                                                                 {Atomic::max, i64},
                                                                 {Atomic::max, f32},
                                                                 {Atomic::exchange, f32}}));
  CAPTURE(operation, name_of(dtype));
  // Fewer elements than threads, so that several threads hold each.
  const auto body = [&](const View& memory, const View& operands, const View& old) {
    old.store({0}, memory.atomic(operation, {0}, operands.load({0}, {24})));
  };
  const Numbers before = small_integers(21, 1), operands = small_integers(24, 2);
  const Tensor memory = tensor_of(dtype, {21}, before), old = filled(dtype, {24}, 99);
  run(kernel("atomic", body).bind({}, memory, tensor_of(dtype, {24}, operands), old));
  require_values(old, matrix_of(24, 1, [&](int64_t i, int64_t) { return i < 21 ? before[i] : 0; }));
  require_values(memory, matrix_of(21, 1, [&](int64_t i, int64_t) {
                   if (operation == Atomic::add) return before[i] + operands[i];
                   if (operation == Atomic::min) return std::min(before[i], operands[i]);
                   return operation == Atomic::max ? std::max(before[i], operands[i]) : operands[i];
                 }));
}

TEST_CASE("atomic adds to one address all count") {
  const auto body = [](const View& x, const View& bins) {
    const Tile values = x.load({program_id(0) * 200}, {200}, -1);
    (bins.pointer() + values).atomic(Atomic::add, 1, values >= 0);
  };
  const Numbers values = small_integers(1100, 1);
  const Tensor bins = filled(i32, {5}, 0);
  run(kernel("histogram", body).bind({.grid = {6}}, tensor_of(i32, {1100}, values), bins));
  require_values(bins,
                 matrix_of(5, 1, [&](int64_t bin, int64_t) { return std::ranges::count(values, bin); }));
}

TEST_CASE("compare_and_swap compares bits") {
  const auto body = [](const View& memory, const View& old) {
    old.store({0}, (memory.pointer() + arange(4)).compare_and_swap(0, 5, arange(4) < 3));
  };
  const Tensor memory = tensor_of(f32, {4}, {0, -0.0, 2, 0}), old = filled(f32, {4}, 99);
  run(kernel("swap", body).bind({}, memory, old));
  require_values(memory, {5, 0, 2, 0});
  require_values(old, {0, 0, 2, 0});
}

TEST_CASE("the program that draws the last ticket sees what the others stored") {
  constexpr int programs = 12;
  const auto body = [](const View& parts, const View& counter, const View& out) {
    parts.store({program_id(0), 0}, arange(300) * (program_id(0) + 1));
    const Tile ticket = counter.pointer().atomic(Atomic::add, 1, true, Ordering::acquire_release);
    return_if(ticket != programs - 1);
    out.store({0}, sum(parts.load({0, 0}, {programs, 300}), 0));
  };
  const Tensor counter = filled(i32, {1}, 0), out = filled(i32, {300}, -1);
  run(kernel("ticket", body).bind({.grid = {programs}}, filled(i32, {programs, 300}, -1), counter, out));
  require_values(counter, {programs});
  require_values(out,
                 matrix_of(300, 1, [](int64_t i, int64_t) { return i * programs * (programs + 1) / 2; }));
}

TEST_CASE("a lock keeps plain loads and stores of several programs apart") {
  constexpr int programs = 7;
  const auto body = [](const View& lock, const View& total) {
    Tile held = full({}, 1, i32);
    while_loop([&] { return held != 0; },
               [&] { held = lock.pointer().compare_and_swap(0, 1, true, Ordering::acquire); });
    total.store({0, 0}, total.load({0, 0}, {16, 16}).t() + arange(256).reshape({16, 16}));
    lock.pointer().atomic(Atomic::exchange, 0, true, Ordering::release);
  };
  const Tensor lock = filled(i32, {1}, 0), total = filled(i32, {16, 16}, 0);
  run(kernel("lock", body).bind({.grid = {programs}}, lock, total));
  require_values(lock, {0});
  require_values(total,
                 matrix_of(16, 16, [](int64_t i, int64_t j) { return 4 * (16 * i + j) + 3 * (16 * j + i); }));
}
