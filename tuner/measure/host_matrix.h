// An operand's description, and its random content on the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tilewright/reference.h"
#include "tilewright/tensor.h"

namespace tilewright::tuner {

struct Layout {
  bool column_major = false;
  std::int64_t padding = 0;  ///< Unused elements after each row, or each column if column-major.
  std::int64_t offset = 0;   ///< Elements from an aligned address to the first one.

  bool operator==(const Layout&) const = default;
};

/// A vector is one row. An array of more axes has the leading ones merged, and its workload parts them again.
struct Operand {
  std::string name;
  DType dtype = f32;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::optional<RandomValues> values = {};  ///< An output has none, unless it is updated in place.
  Layout layout = {};
  std::optional<std::vector<double>> content = {};  ///< Row by row, for an input that cannot be random.
  bool in_place = false;                            ///< An output that is also an input.
  bool is_scratch = false;                          ///< Starts as poison, and only its guards are checked.
  /// Its reference is asked for whole rows of the sample, since a row's elements share most of their work.
  bool is_judged_by_rows = false;

  bool is_input() const { return values || content; }
  bool is_output() const { return in_place || (!is_input() && !is_scratch); }
  std::int64_t row_stride() const { return layout.column_major ? 1 : columns + layout.padding; }
  std::int64_t column_stride() const { return layout.column_major ? rows + layout.padding : 1; }
  /// In bytes, from the first element.
  std::size_t offset_of(std::int64_t row, std::int64_t column) const {
    return (row * row_stride() + column * column_stride()) * size_in_bytes(dtype);
  }
  /// A line is a row, or a column if column-major: elements that are neighbours in memory.
  std::int64_t lines() const { return layout.column_major ? columns : rows; }
  std::size_t line_bytes() const { return (layout.column_major ? rows : columns) * size_in_bytes(dtype); }
  std::size_t padded_line_bytes() const { return line_bytes() + layout.padding * size_in_bytes(dtype); }
  std::size_t bytes() const { return lines() * padded_line_bytes(); }
  /// What fills memory that a kernel must overwrite, or must not use: NaN, or an unlikely integer.
  std::byte poison() const {
    return is_floating(dtype) && dtype != e4m3fnuz && dtype != e5m2fnuz ? std::byte{0xff} : std::byte{0x80};
  }
  TensorView view(Device device, std::byte* data) const {
    return {device, data, dtype, {rows, columns}, {row_stride(), column_stride()}};
  }
  /// Enough to compile for. It has no padding or offset.
  TensorView placeholder() const;

  bool operator==(const Operand&) const = default;
};

/// In floating point, because the sizes are not yet known to be sane.
double total_bytes(const std::vector<Operand>& operands);

/// Whether a right result may well hold the poison.
inline bool has_no_spare_value(DType dtype) {
  return !is_floating(dtype) && dtype != boolean && size_in_bytes(dtype) <= 2;
}

class HostMatrix {
 public:
  /// An input, with the same content for the same name and shape. Its padding is poisoned.
  explicit HostMatrix(const Operand& operand);
  HostMatrix(Operand operand, std::vector<std::byte> bytes)
      : operand_(std::move(operand)), bytes_(std::move(bytes)) {}

  const Operand& operand() const { return operand_; }
  const std::vector<std::byte>& bytes() const { return bytes_; }
  double at(std::int64_t row, std::int64_t column) const {
    return load_element(operand_.dtype, &bytes_[operand_.offset_of(row, column)]);
  }

 private:
  Operand operand_;
  std::vector<std::byte> bytes_;
};

}  // namespace tilewright::tuner
