// Checks a launch's arguments, and turns them into a variant's key and argument slots.
#include <algorithm>
#include <bit>

#include "dsl/launch/overlap.h"
#include "dsl/launch/variant_pool.h"
#include "dsl/launch/view_traits.h"
#include "dsl/trace/message.h"

namespace tilewright {

void ViewArgument::refuse_axis(int axis) const {
  throw InputError(
      fmt::format("with_constant_extents: a {} tensor has no axis {}", tensor_.shape().to_string(), axis));
}

namespace detail {
namespace {

constexpr int max_warps = 16;
constexpr int max_stages = 32;

void check_options(const LaunchOptions& options, const std::string& kernel, Where where) {
  const int warps = options.num_warps;
  if (warps < 1 || warps > max_warps || !std::has_single_bit(static_cast<unsigned>(warps))) {
    fail(where, "{}: num_warps is {}; it must be 1, 2, 4, 8 or 16", kernel, warps);
  }
  if (options.num_stages < 1 || options.num_stages > max_stages) {
    fail(where, "{}: num_stages is {}; it must be from 1 to {}", kernel, options.num_stages, max_stages);
  }
  if (options.waves_per_eu < 0 || options.waves_per_eu > 8) {
    fail(where, "{}: waves_per_eu is {}; it must be from 0 to 8", kernel, options.waves_per_eu);
  }
  if (const int side = options.matrix_instr_nonkdim; side != 0 && side != 16 && side != 32) {
    fail(where, "{}: matrix_instr_nonkdim is {}; it must be 0, 16 or 32", kernel, side);
  }
  if (options.kpack < 0 || options.kpack > 2) {
    fail(where, "{}: kpack is {}; it must be 0, 1 or 2", kernel, options.kpack);
  }
  for (int axis = 0; axis < options.grid.rank(); ++axis) {
    if (axis > 2 || options.grid[axis] < 0 || options.grid[axis] > (axis == 0 ? 0x7FFFFFFF : 0xFFFF)) {
      fail(where,
           "{}: the grid is {}; it has up to three axes, of at most 2^31 - 1, 65535 and 65535 programs",
           kernel, options.grid.to_string());
    }
  }
}

[[noreturn]] void refuse_slots(const std::string& kernel, Where where) {
  fail(where, "{}: the arguments need over {} addresses, extents, strides and scalars; pass fewer views",
       kernel, max_argument_slots);
}

}  // namespace

void refuse_narrowing(const std::string& number, Where where) {
  fail(where, "{} does not fit a Scalar<std::int32_t>; make the parameter a Scalar<std::int64_t>", number);
}

Binder::Binder(VariantTable& variants, const LaunchOptions& options, Where where)
    : variants_(variants), options_(options), where_(where) {
  check_options(options, variants.name(), where);
  call_.grid_ = options.grid;
  key_[key_size_++] = options.num_warps | (options.num_stages << 8) |
                      (options.arguments_may_overlap ? 1 << 16 : 0) | (options.debug ? 1 << 17 : 0) |
                      (options.line_info ? 1 << 18 : 0) | (options.dependent_launch ? 1 << 19 : 0) |
                      (options.waves_per_eu << 20) | (options.matrix_instr_nonkdim / 16 << 24) |
                      (options.kpack << 26) | (options.early_dependents ? 1 << 28 : 0);
}

void Binder::add_parameter(const Given& given) {
  parameters_[parameter_count_++] = given;
  key_[key_size_++] = given.key;
}

void Binder::add_slot(std::uint64_t bits) {
  if (call_.slot_count_ == max_argument_slots) refuse_slots(variants_.name(), where_);
  call_.slots_[call_.slot_count_++] = bits;
}

void Binder::add_view(const ViewArgument& argument) {
  const TensorView& tensor = argument.tensor_;
  const auto address = reinterpret_cast<std::uintptr_t>(tensor.data());
  if (address == 0) {
    call_.has_placeholder_ = call_.has_placeholder_ || tensor.shape().size() > 0;
  } else if (!call_.device_) {
    call_.device_ = tensor.device();
  } else if (*call_.device_ != tensor.device()) {
    fail(where_, "{}: argument {} is on {}, and an earlier one is on {}; copy them to one device",
         variants_.name(), parameter_count_ + 1, tensor.device().id(), call_.device_->id());
  }

  const auto add_at_rank = [&](int rank) __attribute__((always_inline)) {
    ViewTraits traits = traits_of(tensor, rank, argument.any_layout_, argument.constant_axes_);
    if (is_packed(argument.dtype_)) {
      traits.dtype = static_cast<unsigned>(argument.dtype_);
      traits.large |= traits_of(tensor.bitcast(u4), rank, true, 0).large;
    }
    if (argument.constant_contents_ && options_.dependent_launch) traits.constant_contents = 1;
    if (argument.streamed_contents_) traits.streamed_contents = 1;
    parameters_[parameter_count_++] = {std::bit_cast<std::uint64_t>(traits), &tensor, false};
    traits.bytes = 0;
    key_[key_size_++] = std::bit_cast<std::uint64_t>(traits);

    add_slot(address);
    for (int axis = 0; axis < rank; ++axis) {
      if (((traits.constant_axes >> axis) & 1) != 0) {
        key_[key_size_++] = tensor.shape()[axis];
      } else {
        add_slot(tensor.shape()[axis]);
      }
    }
    for (int axis = 0; axis < rank; ++axis) {
      // The stride of an axis with one element means nothing, so it is made to fit the traits.
      if (axis != traits.unit_axis) add_slot(tensor.shape()[axis] > 1 ? tensor.strides()[axis] : 16);
    }
  };
  // Most views are matrices, which so get code with no loops.
  tensor.rank() == 2 ? add_at_rank(2) : add_at_rank(tensor.rank());
}

void Binder::add_scalar(DType dtype, std::uint64_t bits) {
  add_parameter({static_cast<std::uint64_t>(dtype), nullptr, false});
  add_slot(bits);
}

void Binder::add_constant(const Constant& constant, std::uint64_t bits) {
  add_parameter({bits, nullptr, true});
  constants_[constant_count_++] = constant;
}

void Binder::check_overlaps() const {
  const Usage& usage = call_.variant_->usage();
  // At least what a view reaches, which is enough to tell most apart.
  const auto reached = [&](int index) {
    const auto traits = std::bit_cast<ViewTraits>(parameters_[index].key);
    return Footprint{reinterpret_cast<std::intptr_t>(parameters_[index].tensor->data()),
                     traits.near != 0 ? static_cast<std::int64_t>(traits.bytes) : std::int64_t{1} << 48};
  };
  for (std::uint32_t writes = usage.stored | usage.updated; writes != 0; writes &= writes - 1) {
    const int written = std::countr_zero(writes);
    const TensorView& target = *parameters_[written].tensor;
    if (((usage.stored >> written) & 1U) != 0 && may_overlap_itself(target)) {
      fail(where_,
           "{}: argument {} is written, but with shape {} and strides {} its elements overlap; give it its "
           "own memory, or set LaunchOptions::arguments_may_overlap",
           variants_.name(), written + 1, target.shape().to_string(), fmt::join(target.strides(), ", "));
    }
    const Footprint own = reached(written);
    for (int other = 0; other < parameter_count_; ++other) {
      const TensorView* tensor = parameters_[other].tensor;
      if (tensor == nullptr || other == written || !own.meets(reached(other)) ||
          !may_overlap(target, *tensor))
        continue;
      fail(where_,
           "{}: argument {} is written and overlaps argument {}; pass separate memory, or set "
           "LaunchOptions::arguments_may_overlap",
           variants_.name(), written + 1, other + 1);
    }
  }
}

Call Binder::finish(const std::function<void(ParameterReader&)>& trace) {
  call_.variant_ = VariantPool::find_or_trace(variants_, *this, trace, call_.grid_,
                                              std::span(call_.slots_).first(call_.slot_count_));
  if (!options_.arguments_may_overlap && !call_.has_placeholder_) check_overlaps();
  // Moving the call would copy all of its room for slots.
  Call call;
  call.variant_ = std::move(call_.variant_);
  std::copy_n(call_.slots_.begin(), call_.slot_count_, call.slots_.begin());
  call.slot_count_ = call_.slot_count_;
  call.grid_ = call_.grid_;
  call.device_ = call_.device_;
  call.has_placeholder_ = call_.has_placeholder_;
  return call;
}

}  // namespace detail
}  // namespace tilewright
