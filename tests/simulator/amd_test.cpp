// The AMD simulator, on IR written by hand. Expected values are worked out from the CDNA guides.
#include <fmt/format.h>

#include <bit>
#include <catch2/catch.hpp>

#include "runtime/backend.h"
#include "tests/simulator/device.h"
#include "tests/simulator/fault.h"
#include "tilewright/tensor.h"

namespace tilewright {
namespace {

using Catch::Contains;
using Words = std::vector<std::uint32_t>;

struct IrCase {
  /// Starts with the thread's index in %t, 256 zeroed words at %out and 16 KiB of LDS at @lds. It ends by
  /// defining %r, which is stored in word %t unless it is 0.
  std::string body;
  int threads = 64;
  int blocks = 1;
  std::string target = "gfx942";
  unsigned seed = 1;
  simulator::BankConflicts* conflicts = nullptr;

  Words run() const {
    const Device device =
        simulator::make_device({.target = target, .seed = seed, .bank_conflicts = conflicts});
    const Stream stream(device);
    const Tensor out(device, i32, {256});
    out.fill_bytes(stream, std::byte{0});
    std::string lines = body;
    std::ranges::replace(lines, '|', '\n');
    const detail::KernelImage image{
        .name = "case",
        .launch = {.symbol = "k", .argument_count = 1, .threads = threads, .shared_bytes = 16384},
        .assembly = fmt::format(R"(@lds = external addrspace(3) global [0 x i8], align 16
          define amdgpu_kernel void @k(ptr addrspace(1) noundef captures(none) %out) #0 {{
            %t = tail call range(i32 0, 1024) i32 @llvm.amdgcn.workitem.id.x()
            {}
            %zero = icmp eq i32 %r, 0
            br i1 %zero, label %end, label %keep
          keep:
            %word = getelementptr inbounds nuw i32, ptr addrspace(1) %out, i32 %t
            store i32 %r, ptr addrspace(1) %word, align 4
            br label %end
          end:
            ret void
          }}
          attributes #0 = {{ "amdgpu-flat-work-group-size"="1,256" }})",
                                lines)};
    const std::array arguments = {reinterpret_cast<std::uint64_t>(out.data())};
    RuntimeAccess::backend(device).load(image)->launch(stream, {blocks, 1, 1}, arguments);
    Words words(256);
    out.read(stream, std::as_writable_bytes(std::span(words)), 0);
    return words;
  }
};

const std::string release = R"(fence syncscope("workgroup") release|)";
const std::string acquire = R"(fence syncscope("workgroup") acquire|)";
const std::string bare_barrier = "call void @llvm.amdgcn.s.barrier()|";
const std::string barrier = release + bare_barrier + acquire;

TEST_CASE("The AMD simulator computes what each instruction should", "[simulator][amd]") {
  // Each value is that of lane 37.
  const auto [body, expected] = GENERATE(table<std::string, std::uint32_t>({
      {"%r = sub nsw i32 30, %t", -7},
      {"%a = sub i32 0, %t|%r = sdiv i32 %a, 5", -7},
      {"%a = sub i32 0, %t|%r = srem i32 %a, 5", -2},
      {"%a = trunc i32 %t to i6|%b = ashr i6 %a, 1|%r = sext i6 %b to i32", -14},
      {"%a = icmp sle i32 -1, %t|%b = icmp uge i32 %t, -1|%c = xor i1 %a, %b|%r = zext i1 %c to i32", 1},
      {"%r = call i32 @llvm.smin.i32(i32 %t, i32 -3)", -3},
      {"%r = call i32 @llvm.usub.sat.i32(i32 40, i32 %t)", 3},
      {"%r = call i32 @llvm.fshl.i32(i32 %t, i32 -1, i32 4)", 0x25f},
      {"%r = call i32 @llvm.amdgcn.perm(i32 %t, i32 32768, i32 67897345)", 0x2500ff80},
      {"%a = insertelement <4 x i8> <i8 1, i8 2, i8 3, i8 poison>, i8 4, i64 3|"
       "%b = shufflevector <4 x i8> %a, <4 x i8> splat (i8 9), <4 x i32> <i32 3, i32 0, i32 4, i32 1>|"
       "%r = bitcast <4 x i8> %b to i32",
       0x02090104},
      {"%r = add i32 %t, ptrtoint (ptr addrspace(3) getelementptr inbounds nuw (i16, ptr addrspace(3) @lds, "
       "i32 8) to i32)",
       53},
      {"%a = uitofp nneg i32 %t to float|%b = call float @llvm.fma.f32(float %a, float 5.000000e-01, float "
       "0x3FF0000000000000)|%r = bitcast float %b to i32",
       std::bit_cast<std::uint32_t>(19.5F)},
      {"%a = fadd half 0xH3C00, 0xH1000|%b = bitcast half %a to i16|%r = zext i16 %b to i32", 0x3c00},
      {"%a = fcmp nsz ult float 0x7FF8000000000000, 0.0|%r = select i1 %a, i32 1, i32 2", 1},
      {"%r = call i32 @llvm.fptosi.sat.i32.f32(float -1.0e+20)", 0x80000000},
      {"%a = call float @llvm.amdgcn.exp2.f32(float -1.3e+02)|%b = bitcast float %a to i32|%r = or i32 %b, 1",
       1},
      {"%r = call i32 @llvm.amdgcn.ds.bpermute(i32 276, i32 %t)", 5},
      {"%r = call i32 @llvm.amdgcn.ds.swizzle(i32 %t, i32 16415)", 53},
      {"%r = call i32 @llvm.amdgcn.update.dpp.i32(i32 99, i32 %t, i32 177, i32 15, i32 15, i1 false)", 36},
      {"%r = call i32 @llvm.amdgcn.update.dpp.i32(i32 99, i32 %t, i32 295, i32 15, i32 15, i1 false)", 46},
      {"%r = call i32 @llvm.amdgcn.update.dpp.i32(i32 99, i32 %t, i32 280, i32 15, i32 15, i1 false)", 99},
      {"%r = call i32 @llvm.amdgcn.update.dpp.i32(i32 99, i32 %t, i32 177, i32 11, i32 15, i1 true)", 99},
      {"%r = call i32 @llvm.amdgcn.readlane.i32(i32 %t, i32 63)", 63},
      {"%a = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)|%r = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 "
       "%a)",
       37},
      {"%a = getelementptr i8, ptr addrspace(1) %out, i64 1020|"
       R"(%r = atomicrmw add ptr addrspace(1) %a, i32 2 syncscope("agent") monotonic, align 4)",
       74},
  }));
  CAPTURE(body);
  CHECK(IrCase{body}.run()[37] == expected);
}

TEST_CASE("The AMD simulator's FP8 is that of the target", "[simulator][amd]") {
  const auto pack = [](const char* target, const char* kind, const char* a, const char* b) {
    const std::string call = "%r = call i32 @llvm.amdgcn.cvt.pk.{}.f32(float {}, float {}, i32 7, i1 true)";
    return IrCase{.body = fmt::format(fmt::runtime(call), kind, a, b), .target = target}.run()[0];
  };
  CHECK(pack("gfx942", "fp8", "1.0", "-240.0") == 0xff400007);
  CHECK(pack("gfx950", "fp8", "1.0", "-448.0") == 0xfe380007);
  CHECK(pack("gfx942", "fp8", "-0.0", "248.0") == 0x80000007);
  CHECK(pack("gfx942", "bf8", "1.0", "57344.0") == 0x7f400007);
  CHECK(pack("gfx950", "bf8", "-0.0", "1.0e+9") == 0x7c800007);
  CHECK_THROWS_WITH(pack("gfx90a", "fp8", "1.0", "1.0"), Contains("this target has no such instruction"));
  const IrCase widen{"%a = call float @llvm.amdgcn.cvt.f32.fp8(i32 256, i32 1)|%r = bitcast float %a to i32"};
  CHECK(std::bit_cast<float>(widen.run()[0]) == 0x1p-10F);
}

TEST_CASE("The AMD simulator's MFMA has the layouts of AMD's calculator", "[simulator][amd]") {
  struct Place {
    int lane;
    int index;
  };
  // One element of A times one of B, and where their product lands.
  const auto [name, count, element, one, a, b, sums, d] =
      GENERATE(table<std::string, int, std::string, std::string, Place, Place, int, Place>({
          {"32x32x8f16", 4, "half", "1.0", {53, 2}, {62, 2}, 16, {62, 9}},
          {"16x16x16f16", 4, "half", "1.0", {45, 1}, {37, 1}, 4, {53, 1}},
          {"32x32x16.fp8.fp8", 8, "i8", "64", {46, 3}, {35, 3}, 16, {35, 6}},
          {"16x16x32.fp8.fp8", 8, "i8", "64", {54, 5}, {63, 5}, 4, {31, 2}},
          {"32x32x2f32", 1, "float", "1.0", {59, 0}, {40, 0}, 16, {8, 15}},
          {"16x16x4f32", 1, "float", "1.0", {39, 0}, {44, 0}, 4, {28, 3}},
      }));
  CAPTURE(name);
  const std::string type = fmt::format("<{} x {}>", count, element);
  const auto input = [&](char letter, Place place) {
    return fmt::format(
        "%{0}0 = icmp eq i32 %t, {1}|%{0}1 = select i1 %{0}0, {2} {3}, {2} zeroinitializer|"
        "%{0} = insertelement {4} zeroinitializer, {2} %{0}1, i64 {5}|",
        letter, place.lane, element, one, type, place.index);
  };
  for (int index = 0; index < sums; ++index) {
    const std::string product = fmt::format(
        "%d = call <{0} x float> @llvm.amdgcn.mfma.f32.{1}({2} %a, {2} %b, <{0} x float> splat (float 2.0), "
        "i32 0, i32 0, i32 0)|%e = extractelement <{0} x float> %d, i64 {3}|%r = fptoui float %e to i32",
        sums, name, type, index);
    Words expected(256);
    std::fill_n(expected.begin(), 64, 2);
    if (index == d.index) expected[d.lane] = 3;
    CHECK(IrCase{input('a', a) + input('b', b) + product}.run() == expected);
  }
}

TEST_CASE("Diverged lanes of a simulated wave meet again", "[simulator][amd]") {
  // Lane t goes round t % 4 + 1 times, swapping two values, and then reads its neighbour's.
  const IrCase loop{
      "%n = and i32 %t, 3|br label %again|"
      "after:|%r = call i32 @llvm.amdgcn.ds.swizzle(i32 %x, i32 1055)|br label %last|"
      "again:|%i = phi i32 [ 0, %0 ], [ %j, %more ]|%x = phi i32 [ %t, %0 ], [ %y, %more ]|"
      "%y = phi i32 [ 100, %0 ], [ %x, %more ]|%j = add i32 %i, 1|"
      "switch i32 %i, label %more [|i32 3, label %after|]|"
      "more:|%done = icmp eq i32 %i, %n|br i1 %done, label %after, label %again|last:"};
  const Words words = loop.run();
  CHECK(Words(words.begin() + 8, words.begin() + 12) == Words{100, 8, 100, 10});
}

TEST_CASE("The AMD simulator reports what a kernel must not do", "[simulator][amd]") {
  const std::string odd_lanes =
      "%odd = trunc i32 %t to i1|%r = add i32 0, 0|br i1 %odd, label %in, label %on|in:|";
  const auto [body, message] = GENERATE_COPY(table<std::string, std::string>({
      {"%a = getelementptr i8, ptr addrspace(1) %out, i64 1024|%r = load i32, ptr addrspace(1) %a, align 4",
       "offset 1024 from an allocation of 1024 bytes"},
      {"%a = getelementptr i8, ptr addrspace(1) %out, i64 4|%r = load i32, ptr addrspace(1) %a, align 8",
       "misaligned address"},
      {"%r = load i32, ptr addrspace(3) inttoptr (i32 16384 to ptr addrspace(3)), align 4",
       "shared memory at offset 16384, of 16384"},
      {odd_lanes + barrier + "br label %on|on:", "lanes 0x5555555555555555 must take part"},
      {odd_lanes + "%d = call <4 x float> @llvm.amdgcn.mfma.f32.16x16x4f32(float 1.0, float 1.0, <4 x float> "
                   "zeroinitializer, i32 0, i32 0, i32 0)|br label %on|on:",
       "must take part"},
      {"br label %spin|spin:|%r = load atomic i32, ptr addrspace(1) %out monotonic, align 4|"
       "%c = icmp eq i32 %r, 0|br i1 %c, label %spin, label %on|on:",
       "deadlock"},
      {"%r = call i32 @llvm.amdgcn.s.getreg(i32 1)", "IR line 4: the intrinsic is not known"},
  }));
  CHECK_THROWS_WITH(IrCase{body}.run(), Contains(message));
  CHECK_THROWS_WITH((IrCase{"%r = add i32 0, 0", 320}.run()), Contains("it takes at most 256"));
}

TEST_CASE("A simulated buffer gives zeros and drops stores beyond its size", "[simulator][amd]") {
  const Words words =
      IrCase{
          "%b = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %out, i16 0, "
          "i64 520, i32 159744)|%at = mul i32 %t, 4|%on = add i32 %at, 512|"
          "call void @llvm.amdgcn.raw.ptr.buffer.store.i32(i32 7, ptr addrspace(8) %b, i32 %on, i32 0, i32 "
          "0)|"
          "%v = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %b, i32 %on, i32 0, i32 0)|"
          "%r = add i32 %v, 1"}
          .run();
  CHECK(Words(words.begin(), words.begin() + 3) == Words{8, 8, 1});
  CHECK(Words(words.begin() + 128, words.begin() + 131) == Words{7, 7, 0});
}

TEST_CASE("On AMD, only a barrier between fences orders LDS", "[simulator][amd]") {
  const unsigned seed = GENERATE(range(1, 5));
  const auto run = [&](const std::string& between, const std::string& after) {
    const std::string write = "store i32 %t, ptr addrspace(3) %own, align 4|";
    return IrCase{.body =
                      "%u = xor i32 %t, 64|%own = getelementptr i32, ptr addrspace(3) @lds, i32 %t|"
                      "%other = getelementptr i32, ptr addrspace(3) @lds, i32 %u|" +
                      write + between + "%r = load i32, ptr addrspace(3) %other, align 4|" + after + write,
                  .threads = 128,
                  .seed = seed}
        .run();
  };
  CHECK(run(barrier, barrier)[3] == 67);
  for (const std::string& weaker :
       {std::string(), bare_barrier + acquire, release + bare_barrier, release + acquire}) {
    CHECK_THROWS_WITH(run(weaker, barrier), Contains("race on shared memory"));
    CHECK_THROWS_WITH(run(barrier, weaker), Contains("race on shared memory"));
  }
}

TEST_CASE("The AMD simulator counts the cycles that bank conflicts cost", "[simulator][amd]") {
  const auto lost = [](const char* target, const std::string& address, const std::string& access) {
    simulator::BankConflicts conflicts;
    IrCase{.body = address + "|%p = inttoptr i32 %a to ptr addrspace(3)|%r = add i32 0, 0|" + access,
           .target = target,
           .conflicts = &conflicts}
        .run();
    REQUIRE(conflicts.accesses == 1);
    return conflicts.read_cycles + conflicts.write_cycles;
  };
  const std::string read = "%v = load i32, ptr addrspace(3) %p, align 4";
  const std::string wide_read = "%v = load <4 x i32>, ptr addrspace(3) %p, align 16";
  const std::string wide_write = "store <4 x i32> zeroinitializer, ptr addrspace(3) %p, align 16";
  CHECK(lost("gfx942", "%a = mul i32 %t, 4", read) == 0);
  CHECK(lost("gfx942", "%a = mul i32 %t, 0", read) == 0);
  CHECK(lost("gfx942", "%a = mul i32 %t, 8", read) == 2);
  CHECK(lost("gfx942", "%a = mul i32 %t, 128", read) == 62);
  for (const char* target : {"gfx942", "gfx950"}) {
    CHECK(lost(target, "%a = mul i32 %t, 16", wide_read) == 0);
    CHECK(lost(target, "%a = mul i32 %t, 16", wide_write) == 0);
    CHECK(lost(target, "%a = mul i32 %t, 128", wide_write) == 56);
  }
  // Lanes 16 to 31 are moved on by four places, onto the banks of the lanes that they share a read with.
  const std::string shifted =
      "%h = and i32 %t, 16|%s = mul i32 %h, 132|%m = mul i32 %t, 16|%a = add i32 %m, %s";
  CHECK(lost("gfx942", shifted, wide_write) == 0);
  CHECK(lost("gfx942", shifted, wide_read) > 0);
}

}  // namespace
}  // namespace tilewright
