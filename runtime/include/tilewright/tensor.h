#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "tilewright/device.h"
#include "tilewright/dtype.h"
#include "tilewright/shape.h"

namespace tilewright {

/// Memory that someone else owns, seen as an array. Strides count elements. The rows of a packed type are
/// contiguous, and are whole bytes.
class TensorView {
 public:
  /// Row-major.
  TensorView(Device device, void* data, DType dtype, const Shape& shape);
  TensorView(Device device, void* data, DType dtype, const Shape& shape, const Shape& strides);
  /// A row-major view with no memory: enough to compile for, but not to launch on.
  static TensorView placeholder(DType dtype, const Shape& shape);

  Device device() const { return device_; }
  void* data() const { return data_; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const Shape& strides() const { return strides_; }
  int rank() const { return shape_.rank(); }

  /// The last two axes swapped.
  TensorView t() const;
  /// Axis i of the result is axis `order[i]` of this view.
  TensorView permute(const std::vector<int>& order) const;
  /// The elements `begin` to `end` (exclusive) of one axis.
  TensorView slice(int axis, std::int64_t begin, std::int64_t end) const;
  /// The same bytes as another type. If the sizes differ so does the last extent, which must be contiguous.
  TensorView bitcast(DType dtype) const;

 private:
  Device device_;
  void* data_;
  DType dtype_;
  Shape shape_;
  Shape strides_;
};

/// A row-major array that owns its memory, which starts uninitialised and aligned to 256 bytes.
/// Copies share the memory. The transfers are ordered on `stream`, and are complete when they return.
class Tensor : public TensorView {
 public:
  Tensor(Device device, DType dtype, const Shape& shape);
  /// Converts `values` as `store_element` does.
  static Tensor from_values(const Stream& stream, DType dtype, const Shape& shape,
                            std::span<const double> values);

  std::size_t size_in_bytes() const;
  std::vector<double> to_values(const Stream& stream) const;
  /// Copies raw bytes to or from the tensor, starting `offset` bytes into it.
  void write(const Stream& stream, std::span<const std::byte> bytes, std::size_t offset = 0) const;
  void read(const Stream& stream, std::span<std::byte> bytes, std::size_t offset = 0) const;
  /// Sets every byte. Asynchronous, like a launch.
  void fill_bytes(const Stream& stream, std::byte value) const;
  /// Copies a tensor of the same size on the same device. Asynchronous, like a launch.
  void copy_from(const Stream& stream, const Tensor& source) const;

 private:
  Tensor(Device device, DType dtype, const Shape& shape, std::shared_ptr<void> memory);
  std::shared_ptr<void> memory_;
};

}  // namespace tilewright
