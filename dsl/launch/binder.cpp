// Checks a launch's arguments, and turns them into a variant's key and argument slots.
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
                      (options.kpack << 26);
}

void Binder::add_parameter(const Given& given) {
  parameters_[parameter_count_++] = given;
  key_[key_size_++] = given.key;
}

void Binder::add_slot(std::uint64_t bits) {
  if (call_.slot_count_ == max_argument_slots) {
    fail(where_, "{}: the arguments need over {} addresses, extents, strides and scalars; pass fewer views",
         variants_.name(), max_argument_slots);
  }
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

  ViewTraits traits = traits_of(tensor, argument.any_layout_, argument.constant_axes_);
  if (is_packed(argument.dtype_)) {
    traits.dtype = static_cast<unsigned>(argument.dtype_);
    traits.large |= traits_of(tensor.bitcast(u4), true, 0).large;
  }
  traits.constant_contents = argument.constant_contents_ && options_.dependent_launch ? 1 : 0;
  traits.streamed_contents = argument.streamed_contents_ ? 1 : 0;
  add_parameter({std::bit_cast<std::uint64_t>(traits), &tensor, false});
  add_slot(address);
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (((argument.constant_axes_ >> axis) & 1) != 0) {
      key_[key_size_++] = tensor.shape()[axis];
    } else {
      add_slot(tensor.shape()[axis]);
    }
  }
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (axis != traits.unit_axis) add_slot(stride_argument(tensor, axis));
  }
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
  std::array<Footprint, max_parameters> reached;
  for (int i = 0; i < parameter_count_; ++i)
    reached[i] = parameters_[i].tensor != nullptr ? footprint(*parameters_[i].tensor) : Footprint{0, 0};
  for (int written = 0; written < parameter_count_; ++written) {
    if (!call_.variant_->writes(written)) continue;
    const TensorView& target = *parameters_[written].tensor;
    if (((call_.variant_->usage().stored >> written) & 1U) != 0 && may_overlap_itself(target)) {
      fail(where_,
           "{}: argument {} is written, but with shape {} and strides {} its elements overlap; give it its "
           "own "
           "memory, or set LaunchOptions::arguments_may_overlap",
           variants_.name(), written + 1, target.shape().to_string(), fmt::join(target.strides(), ", "));
    }
    for (int other = 0; other < parameter_count_; ++other) {
      if (other == written || !reached[written].meets(reached[other]) ||
          !may_overlap(target, *parameters_[other].tensor))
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
  return std::move(call_);
}

}  // namespace detail
}  // namespace tilewright
