// The host's side of a launch.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string_view>

#include "tilewright/compiled.h"
#include "tilewright/device.h"
#include "tilewright/tensor.h"

namespace tilewright {
namespace detail {
class Binder;
class Variant;
/// A view takes one slot for its address and one for each extent and stride.
constexpr int max_argument_slots = 128;
}  // namespace detail

struct LaunchOptions {
  /// The warps that compute: 1, 2, 4, 8 or 16. The compiler may add others that only fetch.
  int num_warps = 4;
  /// How many steps of a loop may have their operands fetched, or on their way, at once: 1 to 32.
  int num_stages = 3;
  /// Programs on up to three axes. Left empty, it is chosen for `tiles_of`; a kernel with neither that nor
  /// `program_id` is one program.
  Shape grid = {};
  /// Lets an argument that is written overlap another one, or itself. Without it such a launch is refused.
  bool arguments_may_overlap = false;
  /// Checks assertions, pointers and promises on the device. TILEWRIGHT_DEBUG=1 sets it for every kernel.
  bool debug = false;
  /// Gives GPU code the kernel's source lines, for profilers. TILEWRIGHT_LINE_INFO=1 sets it for every
  /// kernel.
  bool line_info = false;
  /// Lets the kernel start while the one before it on the stream is ending, where the device can. It still
  /// touches no memory until that one has ended, but see `ViewArgument::with_constant_contents`.
  bool dependent_launch = false;
  /// With that, lets the next kernel start even before the last has ended. For a small kernel between two
  /// that fetch constants.
  bool early_dependents = false;

  // For AMD GPUs; other devices ignore them. None changes a result by more than rounding, and 0 leaves the
  // choice to the compiler.
  /// Keeps a thread's registers few enough for this many waves to share a SIMD: up to 8.
  int waves_per_eu = 0;
  /// The side of the square that one matrix instruction computes: 16 or 32.
  int matrix_instr_nonkdim = 0;
  /// How many matrix instructions one read of shared memory feeds, within its 16 bytes: 1 or 2.
  int kpack = 0;
};

/// A tensor, with what its variants are to be specialised on. See docs/language.md for the defaults.
class ViewArgument {
 public:
  ViewArgument(const TensorView& tensor)
      : tensor_(is_packed(tensor.dtype()) ? tensor.bitcast(u8) : tensor), dtype_(tensor.dtype()) {}

  /// These extents become constants of the variant.
  ViewArgument with_constant_extents(std::initializer_list<int> axes) const {
    ViewArgument result = *this;
    for (const int axis : axes) {
      if (axis < 0 || axis >= tensor_.rank()) refuse_axis(axis);
      result.constant_axes_ |= 1U << axis;
    }
    return result;
  }
  /// One variant serves every alignment and stride. For small operands, where neither gains anything.
  ViewArgument with_any_layout() const { return with(&ViewArgument::any_layout_); }
  /// Promises that no earlier work that may still be running writes it, so a dependent launch may fetch it
  /// at once.
  ViewArgument with_constant_contents() const { return with(&ViewArgument::constant_contents_); }
  /// Says that its elements are seldom read twice, so the device's cache should give up their room first.
  ViewArgument with_streamed_contents() const { return with(&ViewArgument::streamed_contents_); }

 private:
  friend class detail::Binder;
  ViewArgument with(bool ViewArgument::* trait) const {
    ViewArgument result = *this;
    result.*trait = true;
    return result;
  }
  [[noreturn]] void refuse_axis(int axis) const;

  TensorView tensor_;  ///< Its bytes, if it is packed.
  DType dtype_;
  std::uint8_t constant_axes_ = 0;
  bool any_layout_ = false;
  bool constant_contents_ = false;
  bool streamed_contents_ = false;
};

/// A variant of a kernel with its arguments. It does not keep their memory alive.
class Call {
 public:
  /// Compiles or loads the variant if this is its first use on the stream's device.
  void launch(const Stream& stream) const;
  /// Compiles or loads it now, so that a launch will not.
  KernelReport prepare(Device device) const;
  /// Needs no device. `target` is "sm_90a", "cpu", ...
  Compiled compile(std::string_view target, Stage stage) const;
  /// Compiles it for `target` into the cache directory, unless it is there. Needs no device.
  void prebuild(std::string_view target) const;

 private:
  friend class detail::Binder;
  Call() = default;

  std::shared_ptr<detail::Variant> variant_;
  std::array<std::uint64_t, detail::max_argument_slots> slots_;
  int slot_count_ = 0;
  Shape grid_;
  std::optional<Device> device_;  ///< Where the tensors are, if there are any.
  bool has_placeholder_ = false;
};

}  // namespace tilewright
