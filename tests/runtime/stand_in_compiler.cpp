#include "tests/runtime/stand_in_compiler.h"

#include "runtime/compiler_library.h"
#include "runtime/support/files.h"

namespace tilewright::testing {
namespace {

constexpr const char* add_index_ptx = R"(.version 8.0
.target sm_80
.address_size 64
.visible .entry add_index(.param .u64 out, .param .u32 addend) {
  .reg .u32 %index, %id, %count, %value;
  .reg .u64 %address;
  mov.u32 %index, %ctaid.z;
  mov.u32 %count, %nctaid.y;
  mov.u32 %id, %ctaid.y;
  mad.lo.u32 %index, %index, %count, %id;
  mov.u32 %count, %nctaid.x;
  mov.u32 %id, %ctaid.x;
  mad.lo.u32 %index, %index, %count, %id;
  ld.param.u64 %address, [out];
  mad.wide.u32 %address, %index, 4, %address;
  ld.param.u32 %value, [addend];
  add.u32 %value, %value, %index;
  red.add.u32 [%address], %value;
  ret;
}
)";

/// A code object cannot be written by hand, so for AMD the real compiler makes one.
constexpr const char* add_index_tiles = R"(func.func @add_index(%out: !tile.ptr, %addend: i32) {
  %one = arith.constant 1 : i32
  %endless = arith.constant 2147483647 : i32
  %x = tile.program_id 0
  %y = tile.program_id 1
  %z = tile.program_id 2
  %columns = tile.num_programs 0
  %rows = tile.num_programs 1
  %plane = arith.muli %z, %rows : i32
  %row = arith.addi %plane, %y : i32
  %first = arith.muli %row, %columns : i32
  %index = arith.addi %first, %x : i32
  %value = arith.addi %index, %addend : i32
  %tile = tile.splat %value : i32 -> tensor<1xi32>
  %view = tile.view %out[%endless] [%one] : [i32] [i32] -> !tile.view<1, i32>
  %old = tile.atomic <add> <relaxed> %tile, %view[%index] : tensor<1xi32>, !tile.view<1, i32> [i32]
  return
})";

}  // namespace

std::filesystem::path add_index_library() {
  return detail::library_directory() / "libtilewright_test_kernel.so";
}

void compile_add_index(const compiler::Request* request, compiler::Result* result) {
  if (request->target.starts_with("gfx")) {
    const compiler::Request real{add_index_tiles, request->target, request->stage};
    detail::call_installed_compiler(&real, result);
  } else if (request->target.starts_with("sm_")) {
    // More shared memory than a kernel gets without asking.
    result->launch = {.symbol = "add_index", .argument_count = 2, .threads = 1, .shared_bytes = 65536};
    result->output = add_index_ptx;
  } else {
    result->launch = {.symbol = "add_index", .argument_count = 2, .scratch_bytes = 100};
    result->output = detail::read_file(add_index_library(), std::size_t{1} << 24);
  }
  result->remarks = {"add.cpp:1: a remark"};
}

detail::Trace add_index_trace(int variant) {
  const std::string text = "variant " + std::to_string(variant);
  return {.name = "add_index", .text = text + " loc(here)", .text_without_locations = text};
}

detail::ExecutableCache::Pointer load_add_index(Device device) {
  return detail::ExecutableCache(compile_add_index)
      .get(add_index_trace(), RuntimeAccess::backend(device), detail::DiskCache({}));
}

void launch_add_index(const detail::Executable& executable, const Stream& stream, const Tensor& out,
                      int addend) {
  const std::array slots{reinterpret_cast<std::uint64_t>(out.data()), static_cast<std::uint64_t>(addend)};
  executable.launch(stream, {static_cast<std::int32_t>(out.shape().size()), 1, 1}, slots);
}

Tensor zeros(const Stream& stream, std::int64_t count) {
  Tensor tensor(stream.device(), i32, {count});
  tensor.fill_bytes(stream, std::byte{0});
  return tensor;
}

}  // namespace tilewright::testing
