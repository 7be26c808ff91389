// The estimate of shared memory, held against the compiler's own plan.
#include "tilewright/shared_memory.h"

#include <catch2/catch.hpp>

#include "runtime/targets.h"
#include "tests/support/choices.h"
#include "tilewright/tilewright.h"

namespace tilewright {
namespace {

void dots(int rows, int columns, int depth, int count, int parts, const View& x, const View& w,
          const View& out) {
  for (const auto& [m, n] : tiles_of(out, {rows, columns})) {
    std::vector<Tile> sums(count, zeros({rows, columns}, f32));
    for (const Index& k : range(0, x.extent(1), depth).split(parts)) {
      const Tile left = x.load({m, k}, {rows, depth});
      std::vector<Tile> rights;
      rights.reserve(count);
      for (int i = 0; i < count; ++i) rights.push_back(w.load({i, n, k}, {columns, depth}));
      for (int i = 0; i < count; ++i) sums[i] += dot(left, rights[i].t());
    }
    out.store({m, n}, (count == 1 ? sums[0] : sums[0] * sums[1]).to(out.dtype()));
  }
}

std::int64_t compiled_bytes(const DotLoop& loop, int stages, const std::string& target) {
  static const auto multiply = kernel("dots", dots);
  const auto view = [](const Shape& shape) { return TensorView::placeholder(f16, shape); };
  return multiply
      .bind({.num_warps = loop.num_warps, .num_stages = stages}, loop.rows, loop.columns, loop.step_bytes / 2,
            loop.dots, loop.split, view({1024, 4096}), view({2, 1024, 4096}), view({1024, 1024}))
      .compile(target, Stage::assembly)
      .report.shared_bytes;
}

TEST_CASE("The estimate of shared memory is never under the compiler's, nor far over", "[targets]") {
  const std::string target = GENERATE("sm_80", "sm_90a", "gfx942");
  const DeviceProperties device = detail::typical_device(target);
  testing::Choices choices(1);
  const auto one_of = [&](std::initializer_list<int> values) {
    return values.begin()[choices.between(0, std::ssize(values) - 1)];
  };
  for (int tried = 0; tried < 40;) {
    DotLoop loop = {one_of({8, 16, 48, 64, 128}),
                    one_of({16, 32, 64, 112, 128}),
                    one_of({64, 128, 256}),
                    one_of({2, 4, 8}),
                    one_of({1, 1, 2}),
                    one_of({1, 1, 3, 4})};
    loop.output_bytes = 2 * loop.rows * loop.columns;
    const int stages = device.kind == DeviceKind::hip ? 1 : one_of({2, 3, 5});
    if (loop.stages_that_fit(device) < stages) continue;
    ++tried;
    CAPTURE(target, loop.rows, loop.columns, loop.step_bytes, loop.num_warps, loop.dots, loop.split, stages);
    const std::int64_t estimate = loop.shared_bytes(device, stages),
                       real = compiled_bytes(loop, stages, target);
    CHECK(estimate >= real);
    CHECK(estimate <= real + loop.output_bytes + 1024);
  }
}

TEST_CASE("Stages that are said to fit leave each resident block its reserve", "[targets]") {
  const DeviceProperties h100 = detail::typical_device("sm_90a");
  const DotLoop loop = {64, 64, 128};
  CHECK(loop.stages_that_fit(h100) == 14);
  CHECK(loop.stages_that_fit(h100, 2) == 7);
  CHECK(DotLoop{1024, 1024, 128}.stages_that_fit(h100) == 0);
}

}  // namespace
}  // namespace tilewright
