// What passes between the runtime and the compiler library. No LLVM header is needed to read it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tilewright::compiler {

/// A hash of the compiler's sources and LLVM's version, built into both libraries.
const char* identity();

/// Where compilation stops, and so what `Result::output` holds.
enum class Stage : std::uint8_t {
  tile,      ///< The simplified `tile` dialect.
  gpu,       ///< The `tile_gpu` dialect. GPU targets only.
  llvm,      ///< Optimised LLVM IR.
  assembly,  ///< PTX, AMDGCN or the CPU's assembly.
  loadable,  ///< What the runtime takes: PTX, an AMD code object, or a shared object for the CPU.
};

struct Request {
  std::string ir;      ///< One kernel in the `tile` dialect.
  std::string target;  ///< "sm_90a", "x86-64-v3", ...
  Stage stage = Stage::loadable;
};

/// A number that the host knows at launch: a kernel argument (sign-extended), or else a constant.
struct HostValue {
  int argument = -1;
  std::int64_t constant = 0;

  bool operator==(const HostValue&) const = default;
};

/// A TMA descriptor (tensor map), encoded by the host at each launch. Innermost dimension first.
struct TensorMap {
  int base_argument = 0;
  int element_bytes = 0;
  std::vector<HostValue> extents;
  std::vector<HostValue> strides;  ///< In elements; the first is always 1.
  std::vector<int> box;
  int swizzle_bytes = 0;    ///< 0, 32, 64 or 128.
  bool is_trimmed = false;  ///< The box has only the rows that whole boxes leave over, if they leave any.
  int rows_before = 0;      ///< The map starts so many steps of its second dimension before the base.
  /// Of a matrix whose stride is any number. The kernel uses the map only if `suits` that.
  bool is_tentative = false;

  bool suits(std::uint64_t stride) const {
    return stride - 1 < INT32_MAX && stride * element_bytes % 16 == 0;
  }
  int box_extent(std::size_t axis, std::int64_t extent) const {
    return is_trimmed && axis == 1 && extent % box[1] != 0 ? static_cast<int>(extent % box[1]) : box[axis];
  }

  bool operator==(const TensorMap&) const = default;
};

/// How to call a compiled kernel. Every argument sits in the low bytes of a 64-bit slot.
///
/// A GPU kernel takes its arguments one by one, followed by its tensor maps.
/// A CPU kernel is a `CpuEntry`, called once for each program.
struct LaunchInfo {
  std::string symbol;
  int argument_count = 0;
  std::vector<TensorMap> tensor_maps;
  int threads = 0;                 ///< GPU: threads in a block.
  int shared_bytes = 0;            ///< GPU: dynamic shared memory.
  std::int64_t scratch_bytes = 0;  ///< CPU: private memory for each thread, aligned to 64 bytes.
  bool persistent = false;         ///< A program overlaps its tiles, so launch no more than can be resident.
  int cluster = 1;                 ///< GPU: the blocks of one program, which lie along the grid's first axis.
  bool dependent = false;          ///< GPU: it waits by itself for the kernel before it, so may start early.
};

/// `position` holds the program's id on three axes, then the number of programs on each.
using CpuEntry = void (*)(const std::uint64_t* arguments, const std::int32_t* position, void* scratch);

enum class Status : std::uint8_t {
  ok,
  invalid,    ///< The program or the request is wrong; the message is for the user.
  too_large,  ///< The program needs more of some resource than the target has.
  internal,   ///< Our bug.
};

struct Result {
  Status status = Status::ok;
  std::string error;
  std::vector<std::string> remarks;  ///< Slower paths that were taken, each with its source line and why.
  LaunchInfo launch;
  std::string output;
};

}  // namespace tilewright::compiler

// The exports of libtilewright_compiler.so. Check the identity before passing any structure above.
extern "C" {
[[gnu::visibility("default")]] const char* tilewright_compiler_identity();
/// Safe to call from several threads at once.
[[gnu::visibility("default")]] void tilewright_compile(const tilewright::compiler::Request* request,
                                                       tilewright::compiler::Result* result);
/// The body of `tilewright-opt`, which thus needs no second copy of MLIR.
[[gnu::visibility("default")]] int tilewright_opt_main(int argc, char** argv);
}
