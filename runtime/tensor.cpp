#include "tilewright/tensor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "runtime/backend.h"
#include "tilewright/error.h"

namespace tilewright {
namespace {

/// 256 TiB: more than an address space holds, and far from overflowing.
constexpr std::int64_t max_bytes = std::int64_t{1} << 48;

[[noreturn]] void throw_too_large(DType dtype, const Shape& shape) {
  throw InputError(fmt::format("a {} tensor of {} would span more than the limit of 2^48 bytes",
                               shape.to_string(), name_of(dtype)));
}

void check_extents(const Shape& shape) {
  if (std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 0; })) {
    throw InputError(
        fmt::format("a tensor's extents cannot be negative, but they are {}", shape.to_string()));
  }
}

Shape row_major_strides(DType dtype, const Shape& shape) {
  check_extents(shape);
  Shape strides = shape;
  std::int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    if (__builtin_mul_overflow(stride, std::max<std::int64_t>(shape[axis], 1), &stride)) {
      throw_too_large(dtype, shape);
    }
  }
  if (stride > max_bytes / size_in_bytes(dtype)) throw_too_large(dtype, shape);
  return strides;
}

void check_strides(DType dtype, const Shape& shape, const Shape& strides) {
  if (strides.rank() != shape.rank()) {
    throw InputError(fmt::format("a {} tensor needs {} strides, but was given {}", shape.to_string(),
                                 shape.rank(), strides.rank()));
  }
  std::int64_t span = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (strides[axis] < 0) {
      throw InputError(fmt::format("a tensor's strides cannot be negative, but they are ({})",
                                   fmt::join(strides.begin(), strides.end(), ", ")));
    }
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(std::max<std::int64_t>(shape[axis] - 1, 0), strides[axis], &reach) ||
        __builtin_add_overflow(span, reach, &span)) {
      throw_too_large(dtype, shape);
    }
  }
  if (span > max_bytes / size_in_bytes(dtype)) throw_too_large(dtype, shape);
}

/// Whether the elements of each row are neighbours, and the rows are whole units of so many elements.
bool has_whole_rows(const Shape& shape, const Shape& strides, std::int64_t unit) {
  if (shape.rank() == 0 || shape[-1] % unit != 0) return false;
  for (int axis = 0; axis < shape.rank() && shape.size() > 0; ++axis) {
    if (shape[axis] > 1 && (axis + 1 == shape.rank() ? strides[axis] != 1 : strides[axis] % unit != 0))
      return false;
  }
  return true;
}

void check_packing(const TensorView& tensor) {
  if (!is_packed(tensor.dtype()) || has_whole_rows(tensor.shape(), tensor.strides(), 2)) return;
  throw InputError(
      fmt::format("two {} share a byte, so the last axis must be contiguous, and its extent and the other "
                  "strides even, but the shape is {} and the strides are ({})",
                  name_of(tensor.dtype()), tensor.shape().to_string(), fmt::join(tensor.strides(), ", ")));
}

std::int64_t bytes_of(DType dtype, std::int64_t elements) { return elements * size_in_bits(dtype) / 8; }

std::shared_ptr<void> allocate(Device device, DType dtype, const Shape& shape) {
  row_major_strides(dtype, shape);  // Refuses a bad shape before any memory is asked for.
  // An empty tensor has an address too, which tells it from a placeholder.
  const std::size_t bytes = std::max<std::int64_t>(bytes_of(dtype, shape.size()), 1);
  const std::size_t blocks = (bytes + detail::memory_alignment - 1) / detail::memory_alignment;
  return RuntimeAccess::backend(device).allocate(blocks * detail::memory_alignment);
}

detail::StreamBackend& backend_for(const Tensor& tensor, const Stream& stream) {
  detail::check_stream_device(stream, RuntimeAccess::backend(tensor.device()), "the tensor");
  return RuntimeAccess::backend(stream);
}

std::byte* checked_address(const Tensor& tensor, std::size_t offset, std::size_t bytes) {
  const std::size_t size = tensor.size_in_bytes();
  if (offset > size || bytes > size - offset) {
    throw InputError(
        fmt::format("{} bytes at offset {} do not fit in a tensor of {} bytes", bytes, offset, size));
  }
  return static_cast<std::byte*>(tensor.data()) + offset;
}

}  // namespace

TensorView::TensorView(Device device, void* data, DType dtype, const Shape& shape)
    : TensorView(device, data, dtype, shape, row_major_strides(dtype, shape)) {}

TensorView::TensorView(Device device, void* data, DType dtype, const Shape& shape, const Shape& strides)
    : device_(device), data_(data), dtype_(dtype), shape_(shape), strides_(strides) {
  check_extents(shape);
  check_strides(dtype, shape, strides);
  check_packing(*this);
  if (reinterpret_cast<std::uintptr_t>(data) % size_in_bytes(dtype) != 0) {
    throw InputError(fmt::format("the address of a tensor of {} must be a multiple of {}, but it is {}",
                                 name_of(dtype), size_in_bytes(dtype), data));
  }
}

TensorView TensorView::placeholder(DType dtype, const Shape& shape) {
  return {Device::cpu(), nullptr, dtype, shape};
}

TensorView TensorView::t() const {
  if (rank() < 2) {
    throw InputError(fmt::format("t() swaps the last two axes, but the tensor has {}", rank()));
  }
  TensorView result = *this;
  std::swap(result.shape_[rank() - 2], result.shape_[rank() - 1]);
  std::swap(result.strides_[rank() - 2], result.strides_[rank() - 1]);
  check_packing(result);
  return result;
}

TensorView TensorView::permute(const std::vector<int>& order) const {
  constexpr std::array<int, Shape::max_rank> axes = {0, 1, 2, 3, 4};
  if (!std::ranges::is_permutation(order, std::span(axes).first(rank())))
    throw InputError(
        fmt::format("permute: the order must name each of the tensor's {} axes once, from 0", rank()));
  TensorView result = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    result.shape_[axis] = shape_[order[axis]];
    result.strides_[axis] = strides_[order[axis]];
  }
  check_packing(result);
  return result;
}

TensorView TensorView::slice(int axis, std::int64_t begin, std::int64_t end) const {
  if (axis < 0 || axis >= rank()) {
    throw InputError(fmt::format("slice: a {} tensor has no axis {}", shape_.to_string(), axis));
  }
  if (begin < 0 || begin > end || end > shape_[axis]) {
    throw InputError(fmt::format("slice: {} to {} is not within axis {} of a {} tensor", begin, end, axis,
                                 shape_.to_string()));
  }
  if (is_packed(dtype_) && axis + 1 == rank() && (begin | end) % 2 != 0)
    throw InputError(
        fmt::format("slice: two {} share a byte, so {} and {} must be even", name_of(dtype_), begin, end));
  TensorView result = *this;
  result.shape_[axis] = end - begin;
  if (data_ != nullptr && begin < end) {
    result.data_ = static_cast<std::byte*>(data_) + bytes_of(dtype_, begin * strides_[axis]);
  }
  return result;
}

TensorView TensorView::bitcast(DType dtype) const {
  const int from = size_in_bits(dtype_), to = size_in_bits(dtype);
  Shape shape = shape_, strides = strides_;
  if (from == to) return {device_, data_, dtype, shape, strides};
  if (!has_whole_rows(shape, strides, std::max(to / from, 1))) {
    throw InputError(
        fmt::format("bitcast: the rows of a {} tensor of {} with strides ({}) are not contiguous runs of "
                    "whole {}; copy it",
                    shape.to_string(), name_of(dtype_), fmt::join(strides, ", "), name_of(dtype)));
  }
  for (int axis = 0; axis < rank(); ++axis) strides[axis] = strides[axis] * from / to;
  shape[-1] = shape[-1] * from / to;
  strides[-1] = 1;
  return {device_, data_, dtype, shape, strides};
}

Tensor::Tensor(Device device, DType dtype, const Shape& shape)
    : Tensor(device, dtype, shape, allocate(device, dtype, shape)) {}

Tensor::Tensor(Device device, DType dtype, const Shape& shape, std::shared_ptr<void> memory)
    : TensorView(device, memory.get(), dtype, shape), memory_(std::move(memory)) {}

Tensor Tensor::from_values(const Stream& stream, DType dtype, const Shape& shape,
                           std::span<const double> values) {
  check_extents(shape);
  if (std::cmp_not_equal(values.size(), shape.size())) {
    throw InputError(fmt::format("a {} tensor needs {} values, but was given {}", shape.to_string(),
                                 shape.size(), values.size()));
  }
  Tensor tensor(stream.device(), dtype, shape);
  const std::size_t bits = size_in_bits(dtype);
  std::vector<std::byte> bytes(tensor.size_in_bytes());
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::byte& first = bytes[i * bits / 8];
    const std::byte low_half = first;
    store_element(dtype, &first, values[i]);
    if (i * bits % 8 != 0) first = first << 4 | low_half;
  }
  tensor.write(stream, bytes);
  return tensor;
}

std::size_t Tensor::size_in_bytes() const { return bytes_of(dtype(), shape().size()); }

std::vector<double> Tensor::to_values(const Stream& stream) const {
  std::vector<std::byte> bytes(size_in_bytes());
  read(stream, bytes);
  const std::size_t bits = size_in_bits(dtype());
  std::vector<double> values(shape().size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::byte& first = bytes[i * bits / 8];
    first >>= i * bits % 8;
    values[i] = load_element(dtype(), &first);
  }
  return values;
}

void Tensor::write(const Stream& stream, std::span<const std::byte> bytes, std::size_t offset) const {
  detail::StreamBackend& backend = backend_for(*this, stream);
  std::byte* address = checked_address(*this, offset, bytes.size());
  stream.require_not_capturing("Tensor::write");
  if (!bytes.empty()) backend.write(address, bytes);
}

void Tensor::read(const Stream& stream, std::span<std::byte> bytes, std::size_t offset) const {
  detail::StreamBackend& backend = backend_for(*this, stream);
  const std::byte* address = checked_address(*this, offset, bytes.size());
  stream.require_not_capturing("Tensor::read");
  if (!bytes.empty()) backend.read(bytes, address);
}

void Tensor::fill_bytes(const Stream& stream, std::byte value) const {
  detail::StreamBackend& backend = backend_for(*this, stream);
  if (size_in_bytes() > 0) backend.fill(data(), value, size_in_bytes());
}

void Tensor::copy_from(const Stream& stream, const Tensor& source) const {
  detail::StreamBackend& backend = backend_for(*this, stream);
  detail::check_stream_device(stream, RuntimeAccess::backend(source.device()), "the source tensor");
  if (source.size_in_bytes() != size_in_bytes()) {
    throw InputError(fmt::format("copy_from: the source has {} bytes and the destination has {}",
                                 source.size_in_bytes(), size_in_bytes()));
  }
  if (size_in_bytes() > 0 && source.data() != data()) backend.copy(data(), source.data(), size_in_bytes());
}

}  // namespace tilewright
