// Takes a barrier, a wait or a fence out of the compiler's real output. The simulator must notice.
#include <catch2/catch.hpp>
#include <numeric>

#include "tests/simulator/device.h"
#include "tests/simulator/fault.h"
#include "tests/support/tile_case.h"

namespace tilewright {
namespace {

using Rewrite = std::function<std::string(std::string)>;
using Subject = bool (*)(const Stream&);

/// More tiles than blocks and more steps than stages, so that every buffer is used again.
bool product_is_right(const Stream& stream, int depth, int warps = 4) {
  constexpr int rows = 264;  // The last tile is trimmed, which has a loop of its own.
  constexpr int columns = 128;
  static const auto product = kernel("product", [](const View& a, const View& b, const View& out) {
    for (const auto& [m, n] : tiles_of(out, {64, 64})) {
      Tile sum = zeros({64, 64}, f32);
      for (const Index& k : range(0, a.extent(1), 32))
        sum += dot(a.load({m, k}, {64, 32}), b.load({n, k}, {64, 32}).t());
      out.store({m, n}, sum.to(f16));
    }
  });
  const testing::Numbers a = testing::small_integers(rows * depth, 1, 2);
  const testing::Numbers b = testing::small_integers(columns * depth, 2, 2);
  const Tensor out(stream.device(), f16, {rows, columns});
  product(stream, {.num_warps = warps, .num_stages = 2}, Tensor::from_values(stream, f16, {rows, depth}, a),
          Tensor::from_values(stream, f16, {columns, depth}, b), out);
  return out.to_values(stream) == testing::matrix_of(rows, columns, [&](std::int64_t i, std::int64_t j) {
           return std::inner_product(&a[i * depth], &a[i * depth] + depth, &b[j * depth], 0.0);
         });
}

bool aligned_product(const Stream& stream) { return product_is_right(stream, 160); }
/// With so few warps, threads read what TMA fetched.
bool narrow_product(const Stream& stream) { return product_is_right(stream, 160, 2); }
/// Rows that are not a multiple of 16 bytes come by cp.async.
bool copied_product(const Stream& stream) { return product_is_right(stream, 154); }
/// Rows that are not a multiple of 4 bytes go through registers.
bool staged_product(const Stream& stream) { return product_is_right(stream, 155); }

/// Attention without its softmax, which two warp groups take in turns, with the second dot a step late.
bool chained_product(const Stream& stream) {
  constexpr int rows = 128, size = 32, tokens = 256;
  static const auto chain = kernel("chain", [](const View& q, const View& k, const View& v, const View& out) {
    const Tile queries = q.load({0, 0}, {rows, size});
    Tile sum = zeros({rows, size}, f32);
    for (const Index& n : range(0, k.extent(0), size))
      sum =
          sum * 2 + dot(dot(queries, k.load({n, 0}, {size, size}).t()).to(f16), v.load({n, 0}, {size, size}));
    out.store({0, 0}, sum);
  });
  const auto results_on = [&](const Stream& on) {
    const auto input = [&](std::int64_t count, unsigned seed) {
      return Tensor::from_values(on, f16, {count, size}, testing::small_integers(count * size, seed, 2));
    };
    const Tensor out(on.device(), f32, {rows, size});
    chain(on, {.num_warps = 8, .num_stages = 2}, input(rows, 1), input(tokens, 2), input(tokens, 3), out);
    return out.to_values(on);
  };
  return results_on(stream) == results_on(Stream(Device::cpu()));
}

std::string outcome(const std::string& target, Subject subject, unsigned seed, const Rewrite& rewrite) {
  try {
    return subject(Stream(simulator::make_device({target, seed, rewrite}))) ? "right" : "wrong";
  } catch (const simulator::Fault& fault) {
    return fault.what();
  }
}

/// Replaces the statements that start with `opcode`: all, or only the one with this number. Counts them.
int replace(std::string& ptx, const std::string& opcode, const std::string& replacement, int only = -1) {
  int count = 0;
  for (std::size_t at = ptx.find(opcode); at != std::string::npos; at = ptx.find(opcode, at + 1), ++count) {
    if (only < 0 || only == count) ptx.replace(at, ptx.find(';', at) - at, replacement);
  }
  return count;
}

TEST_CASE("The simulator notices each kind of missing synchronisation", "[simulator][mutation]") {
  const auto [target, subject, opcode,
              report] = GENERATE(table<std::string, Subject, std::string, std::string>({
      {"sm_90a", staged_product, "bar.sync", "no barrier or wait"},
      {"sm_90a", aligned_product, "bar.sync", "mbarrier"},
      {"sm_90a", aligned_product, "wgmma.wait_group", "race on"},
      {"sm_90a", aligned_product, "wgmma.commit_group", "race on"},
      {"sm_90a", aligned_product, "wgmma.fence", "no wgmma.fence"},
      {"sm_90a", aligned_product, "cp.async.bulk.wait_group", "read by a TMA store"},
      {"sm_90a", aligned_product, "cp.async.bulk.commit_group", "read by a TMA store"},
      {"sm_90a", aligned_product, "fence.proxy.async", "no proxy fence"},
      {"sm_90a", copied_product, "fence.proxy.async", "no proxy fence lies between the write by a cp.async"},
      {"sm_90a", narrow_product, "fence.proxy.async", "no proxy fence lies between the read"},
      {"sm_90a", aligned_product, "mbarrier.arrive.shared", "deadlock"},
      {"sm_80", staged_product, "bar.sync", "no barrier or wait"},
      {"sm_80", aligned_product, "cp.async.mbarrier.arrive", "deadlock"},
  }));
  CAPTURE(target, opcode);
  REQUIRE(outcome(target, subject, 1, {}) == "right");
  int removed = 0;
  const std::string result = outcome(target, subject, 1, [&](std::string ptx) {
    removed = replace(ptx, opcode, "nanosleep.u32 0");
    return ptx;
  });
  REQUIRE(removed > 0);
  CHECK_THAT(result, Catch::Contains(report));
}

TEST_CASE("The simulator notices the loss of any one wait for a full or an empty slot",
          "[simulator][mutation]") {
  const auto [target, subject, opcode] = GENERATE(table<std::string, Subject, std::string>({
      {"sm_90a", aligned_product, "mbarrier.try_wait"},
      {"sm_90a", copied_product, "mbarrier.try_wait"},
      {"sm_80", aligned_product, "mbarrier.test_wait"},
  }));
  const unsigned seed = GENERATE(1, 2, 3);
  int waits = 1;
  for (int index = 0; index < waits; ++index) {
    CAPTURE(target, seed, index);
    CHECK(outcome(target, subject, seed, [&](std::string ptx) {
            waits = replace(ptx, opcode, "setp.eq.u32 done, 0, 0", index);
            return ptx;
          }) != "right");
  }
  CHECK(waits >= 2);
}

TEST_CASE("The simulator notices the loss of any one wait for a dot in flight", "[simulator][mutation]") {
  REQUIRE(outcome("sm_90a", chained_product, 1, {}) == "right");
  int waits = 1;
  for (int index = 0; index < waits; ++index) {
    CAPTURE(index);
    CHECK_THAT(outcome("sm_90a", chained_product, 1,
                       [&](std::string ptx) {
                         waits = replace(ptx, "wgmma.wait_group", "nanosleep.u32 0", index);
                         return ptx;
                       }),
               Catch::Contains("race on"));
  }
  CHECK(waits == 4);  // Two in the loop, and one on either side of it.
}

TEST_CASE("The AMD simulator notices the loss of the barriers, or of either fence",
          "[simulator][mutation][amd]") {
  const std::string target = GENERATE("gfx942", "gfx950");
  const Subject subject = GENERATE(aligned_product, staged_product);
  REQUIRE(outcome(target, subject, 1, {}) == "right");
  for (const std::string statement :
       {"call void @llvm.amdgcn.s.barrier()", R"(fence syncscope("workgroup") release)",
        R"(fence syncscope("workgroup") acquire)"}) {
    CAPTURE(target, statement);
    const auto remove = [&](std::string ir) {
      for (std::size_t at = 0; (at = ir.find(statement, at)) != std::string::npos; ++at)
        ir[ir.rfind('\n', at) + 1] = ';';
      return ir;
    };
    CHECK_THAT(outcome(target, subject, 1, remove), Catch::Contains("no barrier or wait"));
  }
}

}  // namespace
}  // namespace tilewright
