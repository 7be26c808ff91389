// Each format as the tool that writes it reads it back: GPTQModel, AutoAWQ, compressed-tensors, ModelOpt, and
// transformers for gpt-oss.
#include "kernels/quant/weights/checkpoint.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "kernels/common/integers.h"
#include "kernels/quant/weights/layer_tensors.h"
#include "kernels/quant/weights/layout.h"

namespace tilewright::kernels {
namespace {

using enum WeightFormat;

/// The size of each of so many parts, of which the last may be short. `given` is the caller's `option`, or 0.
std::int64_t part_size(const std::string& name, std::int64_t extent, std::int64_t parts, std::int64_t given,
                       std::string_view option) {
  if (parts == 1) return round_up(extent, least_group);
  const std::int64_t least = round_up(ceil_div(extent, parts), least_group);
  const std::int64_t size = given > 0 ? given : least;
  if (size % least_group != 0 || ceil_div(extent, size) != parts) {
    refuse_layer("{} cuts {} weights into {} parts, and {}. If you cut a layer up, cut {} too.", name, extent,
                 parts,
                 given > 0 && given % least_group == 0
                     ? fmt::format("parts of {} would be {}", given, ceil_div(extent, given))
                     : fmt::format("their size must be a multiple of {}", least_group),
                 name);
  }
  const bool is_plain = size * parts == extent && std::has_single_bit<std::uint64_t>(size);
  if (given == 0 && !is_plain && ceil_div(extent, size + least_group) == parts)
    refuse_layer("{} cuts {} weights into {} parts, which may be of {} or more. Give {}.", name, extent,
                 parts, size, option);
  return size;
}

/// The first `columns` fields of `bits` in each row, from each element's lowest bits up.
CodeMatrix fields_of(const TensorView& matrix, int bits, std::int64_t columns) {
  const int element = size_in_bits(matrix.dtype());
  CodeMatrix codes{static_cast<const std::uint8_t*>(matrix.data()), bits};
  for (std::int64_t row = 0; row < matrix.shape()[0]; ++row)
    codes.row_bits.push_back(row * matrix.strides()[0] * element);
  for (std::int64_t bit = 0; bit < columns * bits; bit += bits)
    codes.column_bits.push_back((bit / element * matrix.strides()[1] * element) + (bit % element));
  return codes;
}

class Reader {
 public:
  // Checkpoints say -1 for whole channels.
  Reader(std::string_view method, const CheckpointTensors& tensors, const PackOptions& options)
      : tensors_(method, tensors),
        group_size_(std::max(options.group_size, 0)),
        block_n_(std::max(options.block_n, 0)) {}

  /// The first version stores one less than each zero point, by a subtraction that borrows across the word.
  void read_gptq(bool is_first_version) {
    const TensorView words = tensors_.take("qweight", 2, {i32}), scales = tensors_.take("scales", 2);
    const std::int64_t n = words.shape()[1], groups = scales.shape()[0];
    if (scales.shape()[1] != n)
      refuse_layer("scales is {}, but must have the {} columns of qweight", scales.shape().to_string(), n);
    const TensorView stored = tensors_.take("qzeros", 2, {i32});
    const int bits = take_bits("qzeros", n, stored.shape()[1]);
    tensors_.require_shape("qzeros", {groups, stored.shape()[1]}, "with the rows of scales");
    layer_.codes = fields_of(words.t(), bits, words.shape()[0] * 32 / bits);
    take_order("g_idx");
    take_scales("scales", scales.t());
    const std::uint32_t ones = !is_first_version ? 0 : bits == 4 ? 0x11111111 : 0x01010101;
    std::vector<std::uint32_t> zeros;
    for (const double word : LayerTensors::values("qzeros", stored))
      zeros.push_back(static_cast<std::int32_t>(word) + ones);
    take_zeros(fields_of(TensorView(Device::cpu(), zeros.data(), i32, stored.shape()), bits, n));
  }

  void read_awq() {
    const TensorView words = tensors_.take("qweight", 2, {i32}), scales = tensors_.take("scales", 2);
    const TensorView zeros = tensors_.take("qzeros", 2, {i32});
    const std::int64_t n = 8 * words.shape()[1], groups = scales.shape()[0];
    tensors_.require_shape("scales", {groups, n}, "since only version gemm with 4 bits is supported");
    tensors_.require_shape("qzeros", {groups, n / 8}, "to match scales");
    // A word holds columns 0, 2, 4, 6, 1, 3, 5 and 7.
    const auto untangled = [&](const TensorView& matrix) {
      CodeMatrix codes = fields_of(matrix, 4, n);
      const std::vector<std::int64_t> stored = codes.column_bits;
      for (std::int64_t i = 0; i < n; ++i)
        codes.column_bits[i] = stored[(i / 8 * 8) + (i % 2 * 4) + (i % 8 / 2)];
      return codes;
    };
    layer_.codes = untangled(words);
    std::swap(layer_.codes.row_bits, layer_.codes.column_bits);
    take_scales("scales", scales.t());
    take_zeros(untangled(zeros));
  }

  void read_compressed_tensors() {
    if (!tensors_.has("weight_packed")) return read_whole_bytes();
    const TensorView words = tensors_.take("weight_packed", 2, {i32, u8, e2m1});
    if (words.dtype() == u8) {
      read_fp4(words, "weight_scale");
      if (layer_.format == nvfp4) layer_.factor = 1 / take_positive_number("weight_global_scale");
      return;
    }
    const std::vector<double> shape =
        LayerTensors::values("weight_shape", tensors_.take("weight_shape", 1, {i64, i32}));
    const std::int64_t n = words.shape()[0];
    if (shape.size() != 2 || shape[0] != static_cast<double>(n) || shape[1] < 1 || shape[1] > 0x1p30)
      refuse_layer(
          "weight_shape must be the {} rows of weight_packed and their length. If you cut a layer up, change "
          "it too.",
          n);
    const auto k = static_cast<std::int64_t>(shape[1]);
    const int bits = take_bits("weight_packed", k, words.shape()[1]);
    layer_.codes = fields_of(words, bits, k);
    const TensorView scales = take_matrix("weight_scale", {});
    take_order("weight_g_idx");
    take_scales("weight_scale", scales);
    if (!tensors_.has("weight_zero_point")) return;
    const TensorView zeros = tensors_.take("weight_zero_point", -1, {i32, i8});
    if (zeros.dtype() == i8) return take_signed_zeros(scales.shape());
    tensors_.require_shape("weight_zero_point", {ceil_div(n * bits, 32), scales.shape()[1]},
                           "to match weight_scale");
    take_zeros(fields_of(zeros.t(), bits, n));
  }

  void read_modelopt() {
    if (!tensors_.has("weight_scale_2")) return read_whole_bytes();
    read_fp4(tensors_.take("weight", 2, {u8, e2m1}), "weight_scale");
    layer_.factor = take_positive_number("weight_scale_2");
  }

  void read_mxfp4() {
    const TensorView blocks = tensors_.take("blocks", 3, {u8, e2m1});
    const Shape &shape = blocks.shape(), &strides = blocks.strides();
    if (shape[2] != 16 || (shape[1] > 1 && strides[1] != 16 * strides[2]))
      refuse_layer("blocks is {}, but each row must be contiguous blocks of 16 bytes", shape.to_string());
    read_fp4({blocks.device(), blocks.data(), u8, {shape[0], 16 * shape[1]}, {strides[0], strides[2]}},
             "scales");
  }

  void read_whole_bytes() {
    const TensorView bytes = tensors_.take("weight", 2, {e4m3fn, i8});
    layer_.format = bytes.dtype() == i8 ? int8 : fp8;
    layer_.codes = fields_of(bytes, 8, bytes.shape()[1]);
    layer_.codes.flipped = traits_of(layer_.format).middle();
    // Despite its name, that one multiplies too.
    const std::string name = tensors_.has("weight_scale_inv") ? "weight_scale_inv" : "weight_scale";
    TensorView scales = take_matrix(name, {f32, bf16, f16, e8m0, u8});
    if (scales.dtype() == u8) scales = scales.bitcast(e8m0);
    take_scales(name, scales);
    if (layer_.format == int8 && tensors_.has("weight_zero_point")) take_signed_zeros(scales.shape());
  }

  CheckpointLayer finish() {
    if (tensors_.has("bias")) {
      layer_.bias = LayerTensors::values("bias", tensors_.take("bias", 1));
      tensors_.require_shape("bias", {layer_.rows()}, "one for each channel");
    }
    tensors_.require_all_taken();
    return std::move(layer_);
  }

 private:
  void read_fp4(const TensorView& bytes, const std::string& scales_name) {
    TensorView scales = tensors_.take(scales_name, 2, {e4m3fn, u8, e8m0});
    layer_.format = scales.dtype() == e4m3fn ? nvfp4 : mxfp4;
    const FormatTraits& format = traits_of(layer_.format);
    layer_.codes = fields_of(bytes, 4, 2 * bytes.shape()[1]);
    group_size_ = format.group;
    tensors_.require_shape(scales_name, {layer_.rows(), ceil_div(layer_.columns(), group_size_)},
                           fmt::format("since {} has a scale for {} weights", format.name, group_size_));
    take_scales(scales_name, scales.bitcast(format.scale));
  }

  /// From how many words so many codes take. It sets the format.
  int take_bits(const std::string& name, std::int64_t codes, std::int64_t words) {
    std::vector<int> widths;
    for (int bits = 1; bits <= 8; ++bits) {
      if (ceil_div(codes * bits, 32) == words) widths.push_back(bits);
    }
    if (widths.empty() || (widths.back() != 4 && widths.back() != 8) ||
        (widths.size() > 1 && codes * widths.back() != 32 * words)) {
      refuse_layer(
          "{} has {} words for {} codes, which is {:.3g} bits each, and only 4 and 8 are supported{}", name,
          words, codes, 32.0 * static_cast<double>(words) / static_cast<double>(codes),
          tensors_.has("weight_shape") ? ". If you cut the layer up, change weight_shape too." : "");
    }
    layer_.format = widths.back() == 4 ? int4 : int8;
    return widths.back();
  }

  /// A number or a vector counts as a column.
  TensorView take_matrix(const std::string& name, std::initializer_list<DType> types) {
    const TensorView tensor = tensors_.take(name, -1, types);
    if (tensor.rank() == 2) return tensor;
    const std::int64_t size = tensor.shape().size();
    if (size > 1)
      tensors_.require_shape(
          name, {layer_.rows()},
          "or one number, or a matrix. Repeat the scales of a fused layer for their channels.");
    return {
        tensor.device(), tensor.data(), tensor.dtype(), {size, 1}, {size > 1 ? tensor.strides()[0] : 1, 1}};
  }

  double take_positive_number(const std::string& name) {
    const std::vector<double> values = LayerTensors::values(name, tensors_.take(name, -1));
    if (values.size() != 1 || values[0] <= 0)
      refuse_layer("{} must be one positive number. Pack each layer by itself.", name);
    return values[0];
  }

  void take_order(const std::string& name) {
    if (!tensors_.has(name)) return;
    const std::vector<double> group_of = LayerTensors::values(name, tensors_.take(name, 1, {i32, i64}));
    tensors_.require_shape(name, {layer_.columns()}, "one for each column");
    if (std::ranges::count(group_of, -1) == layer_.columns())
      return;  // As compressed-tensors leaves it unset.
    std::vector<std::int32_t> order(layer_.columns());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::int32_t k) { return std::pair(group_of[k], k); });
    // A part of a layer may start at a later group.
    const double first = group_of[order[0]];
    const std::int64_t size = std::ranges::count(group_of, first);
    for (std::int64_t k = 0; k < layer_.columns(); ++k) {
      if (const std::int64_t wanted = k / size;
          first >= 0 && group_of[order[k]] - first == static_cast<double>(wanted))
        continue;
      refuse_layer(
          "{} does not share the columns evenly among its groups. Cut a layer along K only between groups, "
          "and not if they are reordered.",
          name);
    }
    if (group_size_ > 0 && group_size_ != size && size < layer_.columns())
      refuse_layer("{} has groups of {}, and group_size is {}", name, size, group_size_);
    group_size_ = size;
    if (!std::ranges::is_sorted(order)) layer_.order = std::move(order);
  }

  /// From a matrix with a row for each channel, or for each block of them, to one with a row for each group.
  template <typename T>
  std::vector<T> by_groups(const std::string& name, const TensorView& matrix, double offset = 0) const {
    const std::int64_t n = layer_.rows(), groups = matrix.shape()[1];
    const std::int64_t block =
        matrix.shape()[0] == n ? 1 : part_size(name, n, matrix.shape()[0], block_n_, "block_n");
    const std::vector<double> values = LayerTensors::values(name, matrix);
    std::vector<T> result(groups * n);
    for (std::int64_t i = 0; i < groups * n; ++i)
      result[i] = static_cast<T>(values[(i % n / block * groups) + (i / n)] + offset);
    return result;
  }

  void take_scales(const std::string& name, const TensorView& matrix) {
    layer_.group_size = part_size(name, layer_.columns(), matrix.shape()[1], group_size_, "group_size");
    layer_.scales = by_groups<float>(name, matrix);
  }

  /// They have a row for each group.
  void take_zeros(const CodeMatrix& zeros) {
    for (std::int64_t group = 0; group < std::ssize(zeros.row_bits); ++group) {
      for (std::int64_t n = 0; n < layer_.rows(); ++n) layer_.zeros.push_back(zeros.at(group, n));
    }
  }

  void take_signed_zeros(const Shape& shape) {
    const std::string name = "weight_zero_point";
    const TensorView zeros = take_matrix(name, {i8});
    if (zeros.shape() != shape) tensors_.require_shape(name, shape, "to match weight_scale");
    const int middle = traits_of(layer_.format).middle();
    for (const int zero : by_groups<int>(name, zeros, middle)) {
      if (zero < 0 || zero >= 2 * middle)
        refuse_layer("{} holds {}, which does not fit the weights' bits", name, zero - middle);
      layer_.zeros.push_back(zero);
    }
  }

  LayerTensors tensors_;
  std::int64_t group_size_, block_n_;
  CheckpointLayer layer_{int4};
};

}  // namespace

CheckpointLayer read_checkpoint(std::string_view method, const CheckpointTensors& tensors,
                                const PackOptions& options) {
  Reader reader(method, tensors, options);
  if (method == "gptq" || method == "gptq_v2") {
    reader.read_gptq(method == "gptq");
  } else if (method == "awq") {
    reader.read_awq();
  } else if (method == "compressed-tensors") {
    reader.read_compressed_tensors();
  } else if (method == "modelopt") {
    reader.read_modelopt();
  } else if (method == "mxfp4") {
    reader.read_mxfp4();
  } else if (method == "fp8") {
    reader.read_whole_bytes();
  } else {
    refuse_layer(
        "the method \"{}\" is not supported. Those that are: gptq, gptq_v2, awq, compressed-tensors, "
        "modelopt, mxfp4 and fp8.",
        method);
  }
  return reader.finish();
}

}  // namespace tilewright::kernels
