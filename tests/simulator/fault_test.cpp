#include <catch2/catch.hpp>
#include <set>

#include "tests/simulator/ptx/tensor_map.h"
#include "tests/simulator/ptx_case.h"

namespace tilewright {
namespace {

using Catch::Contains;
using testing::PtxCase;

TEST_CASE("The simulator reports stray accesses", "[simulator]") {
  const auto [body, message] = GENERATE(table<std::string, std::string>({
      {"ld.global.u32 %r0, [%out+1024];", "offset 1024 from an allocation of 1024 bytes"},
      {"st.global.u8 [%out+-1], 0;", "out of bounds: 1 bytes of global memory"},
      {"ld.global.v2.u32 {%r0, %r1}, [%out+4];", "misaligned address"},
      {"ld.shared.u32 %r0, [%s+4096];", "shared memory at offset 4096, of 4096"},
      {"cp.async.cg.shared.global [%s+8], [%out], 16;", "misaligned address"},
      {"mbarrier.arrive.shared.b64 _, [%s];", "no mbarrier has been initialised"},
      {"trap;", "block (0, 0, 0), warp 0, at trap (PTX line 7): the kernel trapped"},
  }));
  CHECK_THROWS_WITH(PtxCase{body}.run(), Contains(message));
}

TEST_CASE("The simulator's shared memory starts poisoned", "[simulator]") {
  CHECK(PtxCase{"ld.shared.u32 %r0, [%s+64];"}.run()[0] == 0xffffffff);
}

TEST_CASE("The simulator finds a race in any schedule, and none across a barrier", "[simulator]") {
  const unsigned seed = GENERATE(range(1, 9));
  const auto run = [&](const std::string& body) {
    const std::string addresses = "mad.lo.u32 %r1, %t, 4, %s; xor.b32 %r2, %r1, 128;";
    return PtxCase{.body = addresses + body, .threads = 64, .seed = seed}.run();
  };
  const std::string write = "st.shared.u32 [%r1], %t;";
  const std::string read = "ld.shared.u32 %r0, [%r2];";
  const std::string barrier = "bar.sync 0;";
  CHECK(run(write + barrier + read + barrier + write)[3] == 35);
  CHECK_THROWS_WITH(run(write + read), Contains("race on shared memory"));
  CHECK_THROWS_WITH(run(write + barrier + read + write), Contains("no barrier or wait"));
  CHECK_THROWS_WITH(run("st.shared.u32 [%s], %w;"), Contains("between the write by warp"));
  CHECK(run("st.shared.u32 [%s], 7;" + barrier + "red.shared.add.u32 [%s], 1;" + barrier +
            "ld.shared.u32 %r0, [%s];")[0] == 71);
  CHECK(run("add.u32 %r1, %s, %w; st.shared.u8 [%r1], %w;" + barrier + "ld.shared.u16 %r0, [%s];")[0] ==
        0x100);
}

TEST_CASE("The simulator says who waits for what in a deadlock", "[simulator]") {
  const PtxCase stuck{R"(
      setp.eq.u32 %p1, %t, 0; @%p1 mbarrier.init.shared.b64 [%s+8], 2; bar.sync 0;
      @%p1 mbarrier.arrive.shared.b64 _, [%s+8];
      setp.eq.u32 %p1, %w, 1; @%p1 bar.sync 3, 64;
      again: mbarrier.test_wait.parity.shared.b64 %p2, [%s+8], 0; @!%p2 bra again;)",
                      64};
  CHECK_THROWS_WITH(stuck.run(), Contains("deadlock") && Contains("waits at barrier 3, which 1 warps") &&
                                     Contains("mbarrier at offset 8, whose phase 0 lacks 1 of 2 arrivals"));
}

TEST_CASE("Simulated blocks and lanes that spin on each other make progress", "[simulator]") {
  // Block b waits until the counter is 3 - b, so the last one to start must go first.
  const PtxCase blocks{R"(
      mov.u32 %r1, %ctaid.x; sub.u32 %r1, 3, %r1;
      again: ld.acquire.gpu.global.u32 %r2, [%out]; setp.ne.u32 %p1, %r2, %r1; @%p1 bra again;
      red.release.gpu.global.add.u32 [%out], 1;)",
                       1, 4};
  CHECK(blocks.run()[0] == 4);
  const PtxCase lock{R"(
      again: atom.global.cas.b32 %r1, [%out], 0, 1; setp.ne.u32 %p1, %r1, 0; @%p1 bra again;
      ld.global.u32 %r2, [%out+4]; add.u32 %r2, %r2, 1; st.global.u32 [%out+4], %r2;
      atom.global.exch.b32 %r1, [%out], 0;)",
                     64, 2};
  CHECK(lock.run()[1] == 128);
}

TEST_CASE("The blocks of a simulated cluster exchange data, and are held to the rules", "[simulator]") {
  const unsigned seed = GENERATE(range(1, 9));
  // %r3 is where the shared memory of the next of three blocks starts.
  const auto run = [&](const std::string& body) {
    const std::string start = R"(
        mov.u32 %r1, %cluster_ctarank; add.u32 %r2, %r1, 1; rem.u32 %r2, %r2, 3; mapa.shared::cluster.u32 %r3, %s, %r2;
        mov.u32 %t, %ctaid.x; mov.u32 %r4, %clusterid.x; mad.lo.u32 %r4, %r4, 10, %r1; mbarrier.init.shared.b64 [%s], 1;)";
    return PtxCase{.body = start + body, .threads = 1, .blocks = 2, .seed = seed, .cluster = 3}.run();
  };
  const std::string fence = "fence.mbarrier_init.release.cluster;";
  const std::string meet = "barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;";
  const std::string send =
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%r3+16], %r4, [%r3];";
  const std::string expect = "mbarrier.arrive.expect_tx.shared.b64 _, [%s], 4;";
  const std::string signal = "mbarrier.arrive.shared::cluster.b64 _, [%r3];";
  const std::string store = "st.shared::cluster.u32 [%r3+16], %r4;";
  const std::string wait = "again: mbarrier.try_wait.parity.shared.b64 %p1, [%s], 0; @!%p1 bra again;";
  const std::string read = "ld.shared.u32 %r0, [%s+16];";
  const std::string exchange = GENERATE(true, false) ? send + expect : store + signal;
  const std::vector<std::uint32_t> words = run(fence + meet + exchange + wait + read);
  CHECK(std::vector(words.begin(), words.begin() + 6) == std::vector<std::uint32_t>{2, 0, 1, 12, 10, 11});
  CHECK_THROWS_WITH(run(meet + exchange + wait + read), Contains("race on shared memory at offset 0"));
  CHECK_THROWS_WITH(run(fence + meet + exchange + read + wait),
                    Contains("race on shared memory at offset 16"));
  CHECK_THROWS_WITH(run(fence + meet + signal), Contains("has ended"));
  CHECK_NOTHROW(run(fence + meet + signal + meet));
  CHECK_THROWS_WITH(run("barrier.cluster.wait.aligned;"), Contains("without having arrived"));
}

TEST_CASE("The simulator's schedule depends on the seed alone", "[simulator]") {
  std::set<std::vector<std::uint32_t>> orders;
  for (const unsigned seed : {1, 2, 3, 1, 2, 3}) {
    orders.insert(
        PtxCase{.body = "atom.global.add.u32 %r0, [%out+1020], 1;", .threads = 224, .seed = seed}.run());
  }
  CHECK(orders.size() == 3);
}

TEST_CASE("The simulator refuses the tensor maps that the hardware does", "[simulator]") {
  const auto encode = [](std::uint64_t address, std::int64_t stride, std::vector<int> box) {
    const compiler::TensorMap map{.element_bytes = 2,
                                  .extents = {{.constant = 100}, {.constant = 7}},
                                  .strides = {{.constant = 1}, {.constant = stride}},
                                  .box = std::move(box),
                                  .swizzle_bytes = 128};
    return simulator::ptx::TensorMap::encode(map, std::array{address}).box_bytes();
  };
  CHECK(encode(4096, 104, {64, 8}) == 1024);
  CHECK_THROWS_WITH(encode(4104, 104, {64, 8}), Contains("the address must be a multiple of 16"));
  CHECK_THROWS_WITH(encode(4096, 100, {64, 8}), Contains("an outer stride"));
  CHECK_THROWS_WITH(encode(4096, 104, {128, 8}), Contains("as long as its swizzle"));
  CHECK_THROWS_WITH(encode(4096, 104, {64, 264}), Contains("from 1 to 256"));
}

}  // namespace
}  // namespace tilewright
