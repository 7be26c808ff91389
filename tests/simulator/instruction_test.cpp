// Expected values are worked out from the PTX ISA, not taken from the simulator.
#include <bit>
#include <catch2/catch.hpp>
#include <cmath>

#include "tests/simulator/numbers.h"
#include "tests/simulator/ptx_case.h"

namespace tilewright {
namespace {

using Catch::Contains;
using testing::PtxCase;

TEST_CASE("The simulator computes scalar instructions at their edges", "[simulator]") {
  const auto [body, expected] = GENERATE(table<std::string, std::uint32_t>({
      {"mul.hi.s32 %r0, -2, 0x40000001;", 0xffffffff},
      {"mul.hi.u32 %r0, -2, 4;", 3},
      {"mul.wide.s16 %r0, -3, 0x7fff;", -3 * 0x7fff},
      {"mul.hi.u64 %d1, -1, -1; cvt.u32.u64 %r0, %d1;", 0xfffffffe},
      {"div.s32 %r0, -7, 2;", -3},
      {"rem.s32 %r0, -7, 2;", -1},
      {"shr.s32 %r0, 0x80000000, 40;", 0xffffffff},
      {"add.u32 %r1, -1, 3; shr.u32 %r0, %r1, 1;", 1},
      {"shf.l.wrap.b32 %r0, 0x80000000, 1, 33;", 3},
      {"shf.r.clamp.b32 %r0, 5, 9, 77;", 9},
      {"bfe.s32 %r0, 0xa50, 8, 4;", -6},
      {"bfi.b32 %r0, 0xff, 0x10001, 4, 4;", 0x100f1},
      {"prmt.b32 %r0, 0x33221180, 0x77665544, 0x8741U;", 0xff774411},
      {"lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x6a;", 0x6a},
      {"min.s16x2 %r0, 0x0001ffff, 0x80000005;", 0x8000ffff},
      {"clz.b32 %r0, 0;", 32},
      {"setp.lt.s32 %p1, -1, 0; setp.lt.or.u32 %p2|%p3, -1, 0, !%p1; selp.u32 %r0, 7, 8, %p3;", 7},
      {"setp.ltu.f32 %p1, 0f7fc00000, 0f00000000; selp.u32 %r0, 7, 8, %p1;", 7},
      {"mov.b32 {%h0, %h1}, 0x12345678; mov.b32 %r0, {%h1, %h0};", 0x56781234},
      {"cvt.s32.s8 %r0, 0x180;", -128},
      {"cvt.sat.s8.s32 %r0, 300;", 127},
      {"cvt.rzi.s32.f32 %r0, 0f4f800000;", 0x7fffffff},
      {"cvt.rni.s32.f32 %r0, 2.5;", 2},
      {"cvt.rn.f32.s64 %r0, 0x4000004000000001;", 0x5e800001},
      {"cvt.rna.tf32.f32 %r0, 0f3f801000;", 0x3f802000},
      {"cvt.rn.bf16x2.f32 %r0, 0f3f808000, 0f3f818000;", 0x3f803f82},
      {"cvt.rn.satfinite.e4m3x2.f32 %h0, 1000.0, -1.0; cvt.u32.u16 %r0, %h0;", 0x7eb8},
      {"cvt.rn.f16x2.e4m3x2 %r0, 0x7e01;", 0x5f001800},
      {"fma.rn.f16x2 %r0, 0x40003c00, 0x42004000, 0x3c003c00;", 0x47004200},
      {"fma.rn.f32 %r0, 0f3f800001, 0f3f7ffffe, -1.0;", 0xa8800000},
      {"add.rp.f32 %r0, 1.0, 0f00800000;", 0x3f800001},
      {"min.f32 %r0, 0f7fc00000, 2.0;", 0x40000000},
      {"max.NaN.f32 %r0, 2.0, 0f7fc00000;", 0x7fffffff},
      {"min.f32 %r0, 0f00000000, 0f80000000;", 0x80000000},
      {"ex2.approx.ftz.f32 %r0, 3.0;", 0x41000000},
      {".local .align 4 .b8 own[8]; st.local.u32 [own+4], 0x8000; ld.local.s16 %r0, [own+4];", 0xffff8000},
  }));
  CAPTURE(body);
  CHECK(PtxCase{body}.run()[0] == expected);
}

TEST_CASE("The simulator computes Blackwell's mixed and packed arithmetic", "[simulator]") {
  const auto result = [](const std::string& body) {
    return std::bit_cast<float>(PtxCase{.body = body, .target = "sm_100"}.run()[0]);
  };
  CHECK(result("sub.rn.f32.f16 %r0, 0x4200, 0.5;") == 2.5);
  CHECK(result("fma.rn.f32.bf16 %r0, 0x4000, 0x4040, 0.5;") == 6.5);
  CHECK(result("mov.b64 %d1, {2.0, 3.0}; mul.rn.f32x2 %d1, %d1, %d1; mov.b64 {_, %r0}, %d1;") == 9);
}

TEST_CASE("The simulator's narrow floats agree with the runtime's", "[simulator]") {
  using namespace simulator;
  for (const auto& [dtype, format] : {std::pair{e4m3fn, e4m3_format}, std::pair{e5m2, e5m2_format},
                                      std::pair{f16, f16_format}, std::pair{bf16, bf16_format}}) {
    int mismatches = 0;
    for (std::uint32_t bits = 0; bits < 1U << format.bits(); ++bits) {
      const double value = load_element(dtype, &bits);
      if (std::isnan(value) ? !std::isnan(format.decode(bits)) : format.decode(bits) != value) ++mismatches;
      const double midpoint = (value + format.decode(bits + 1)) / 2;
      std::uint32_t rounded = 0;
      store_element(dtype, &rounded, midpoint);
      if (std::isfinite(midpoint) && format.encode(midpoint) != rounded) ++mismatches;
    }
    CAPTURE(name_of(dtype));
    CHECK(mismatches == 0);
  }
}

TEST_CASE("The simulator exchanges values between lanes", "[simulator]") {
  using Expected = std::uint32_t (*)(std::uint32_t);
  const auto [body, expected] = GENERATE(table<std::string, Expected>({
      {"shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", [](auto t) { return t ^ 5; }},
      {"shfl.sync.up.b32 %r0, %t, 3, 0, -1;", [](auto t) { return t < 3 ? t : t - 3; }},
      {"shfl.sync.down.b32 %r0, %t, 2, 0x181f, -1;", [](auto t) { return t % 8 < 6 ? t + 2 : t; }},
      {"shfl.sync.idx.b32 %r0, %t, 9, 0x181f, -1;", [](auto t) { return t / 8 * 8 + 1; }},
      {"setp.lt.u32 %p1, %t, 4; vote.sync.ballot.b32 %r0, !%p1, -1;", [](auto) { return 0xfffffff0U; }},
      {"redux.sync.add.u32 %r0, %t, -1;", [](auto) { return 496U; }},
      // Each lane leaves the loop at another time, and all must meet again.
      {"more: add.u32 %r0, %r0, 2; setp.le.u32 %p1, %r0, %t; @%p1 bra more;"
       "shfl.sync.bfly.b32 %r0, %r0, 31, 31, -1;",
       [](auto t) { return (t ^ 31) / 2 * 2 + 2; }},
      // Half h of shared memory holds h, and lane l gives row l mod 8.
      {"mad.lo.u32 %r1, %t, 0x20002, 0x10000; mad.lo.u32 %r2, %t, 4, %s; st.shared.u32 [%r2], %r1;"
       "mad.lo.u32 %r2, %t, 16, %s; ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%r0}, [%r2];",
       [](auto t) { return ((t % 4 * 16 + t / 4) * 0x10001) + 0x80000; }},
      // Row r of A is all r + 1 and column c of B all c, in bytes; the last sum is at (lane / 4 + 8, 2 (lane
      // mod 4) + 1).
      {"shr.u32 %r1, %t, 2; mul.lo.u32 %r3, %r1, 0x01010101; add.u32 %r1, %r3, 0x01010101;"
       "add.u32 %r2, %r3, 0x09090909; mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%r4, %r5, %r6, %r0},"
       "{%r1, %r2, %r1, %r2}, {%r3, %r3}, {0, 0, 0, 5};",
       [](auto t) { return (32 * (t / 4 + 9) * (t % 4 * 2 + 1)) + 5; }},
      {"mov.b32 %r1, 0f3f801fff; mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%r0, %r4, %r5, %r6},"
       "{%r1, %r1, %r1, %r1}, {%r1, %r1}, {0, 0, 0, 0};",
       [](auto) { return std::bit_cast<std::uint32_t>(8.F); }},
  }));
  CAPTURE(body);
  std::vector<std::uint32_t> words(256);
  for (std::uint32_t lane = 0; lane < 32; ++lane) words[lane] = expected(lane);
  CHECK(PtxCase{body}.run() == words);
}

TEST_CASE("The simulator completes only the groups that are waited for", "[simulator]") {
  // B is all ones in f16, and so is A, from registers: each product adds 16.
  const std::string two_products = R"(
      mov.b32 %r1, 0x3c003c00; mad.lo.u32 %r2, %t, 4, %s; st.shared.u32 [%r2], %r1;
      fence.proxy.async; bar.sync 0;
      shr.u32 %r2, %s, 4; add.u32 %r2, %r2, 0x80000; cvt.u64.u32 %d1, %r2; wgmma.fence.sync.aligned;
      wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r4, %r5, %r6, %r7}, {%r1, %r1, %r1, %r1}, %d1, 0, 1, 1, 0;
      wgmma.commit_group.sync.aligned;
      wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r8, %r9, %r10, %r11}, {%r1, %r1, %r1, %r1}, %d1, 0, -1, 1, 0;
      wgmma.commit_group.sync.aligned; mov.b32 %r12, %r8; wgmma.wait_group.sync.aligned 1;)";
  const auto last_thread = [&](const std::string& rest) {
    return std::bit_cast<float>(PtxCase{two_products + rest, 128}.run()[127]);
  };
  CHECK(last_thread("add.f32 %r0, %r4, 1.0;") == 17);
  CHECK(last_thread("wgmma.wait_group.sync.aligned 0; add.f32 %r0, %r12, 1.0;") == -15);
  CHECK_THROWS_WITH(last_thread("add.f32 %r0, %r12, 1.0;"), Contains("race on a register"));

  const std::string two_copies = R"(
      st.global.u32 [%out+512], 0x11223344; mad.lo.u32 %r1, %t, 8, %s;
      cp.async.ca.shared.global [%r1], [%out+512], 4, 3; cp.async.commit_group;
      cp.async.ca.shared.global [%r1+4], [%out+512], 4; cp.async.commit_group; cp.async.wait_group 1;)";
  CHECK(PtxCase{two_copies + "ld.shared.u32 %r0, [%r1];"}.run()[0] == 0x223344);
  CHECK_THROWS_WITH(PtxCase{two_copies + "ld.shared.u32 %r0, [%r1+4];"}.run(),
                    Contains("write by a cp.async"));

  const auto odd_lanes_ignore = PtxCase{R"(
      st.global.u32 [%out+512], 7; mad.lo.u32 %r1, %t, 4, %s; and.b32 %r2, %t, 1; setp.ne.u32 %p1, %r2, 0;
      cp.async.ca.shared.global [%r1], [%out+512], 4, %p1; cp.async.wait_all; ld.shared.u32 %r0, [%r1];)"}
                                    .run();
  CHECK(odd_lanes_ignore[0] == 7);
  CHECK(odd_lanes_ignore[1] == 0);
}

TEST_CASE("The simulator refuses what it or the target does not have", "[simulator]") {
  CHECK_THROWS_WITH(PtxCase{"frob.u32 %r0;"}.run(),
                    Contains("line 7: cannot simulate 'frob.u32': unknown instruction"));
  CHECK_THROWS_WITH(PtxCase{"add.cc.u32 %r0, 1, 2;"}.run(), Contains("unknown modifier .cc"));
  CHECK_THROWS_WITH(PtxCase{"mov.u32 %r16, 1;"}.run(), Contains("unknown name %r16"));
  CHECK_THROWS_WITH((PtxCase{.body = "elect.sync _|%p1, -1;", .target = "sm_80"}.run()),
                    Contains("needs sm_90"));
}

}  // namespace
}  // namespace tilewright
