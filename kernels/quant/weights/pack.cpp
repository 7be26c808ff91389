// Packs on the host, so that loading a model needs no compiler.
#include <algorithm>
#include <bit>
#include <cmath>
#include <future>
#include <thread>

#include "kernels/common/integers.h"
#include "kernels/quant/weights/layer_tensors.h"
#include "kernels/quant/weights/layout.h"

namespace tilewright {
namespace kernels {
namespace {

/// Where a checkpoint's rows are neighbours in memory, so many share a cache line.
constexpr std::int64_t rows_together = 128;
constexpr unsigned most_threads = 8;

template <typename T>
Tensor uploaded(const Stream& stream, DType dtype, const Shape& shape, const std::vector<T>& elements) {
  Tensor tensor(stream.device(), dtype, shape);
  tensor.write(stream, std::as_bytes(std::span(elements)));
  return tensor;
}

template <int bits>
void pack_rows(const CodeMatrix& codes, std::span<const std::int64_t> by_place, std::int64_t first,
               std::int64_t last, std::uint8_t* packed) {
  const std::int64_t places = std::ssize(by_place);
  for (std::int64_t chunk = 0; chunk < places; chunk += chunk_columns) {
    for (std::int64_t row = first; row < last; ++row) {
      const std::int64_t start = codes.row_bits[row];
      std::array<std::uint8_t, chunk_columns * bits / 8> bytes{};
      for (int i = 0; i < chunk_columns; ++i)
        bytes[i * bits / 8] |= codes.at_bit(start + by_place[chunk + i]) << (i * bits % 8);
      std::ranges::copy(bytes, packed + ((row * places + chunk) * bits / 8));
    }
  }
}

Tensor packed_codes(const Stream& stream, const CheckpointLayer& layer) {
  const FormatTraits& format = traits_of(layer.format);
  const std::int64_t n = layer.rows(), k = layer.columns();
  // The padding repeats a code of the row, and meets only zeros of x.
  std::vector<std::int64_t> by_place(round_up(k, chunk_columns));
  for (std::int64_t i = 0; i < k; ++i)
    by_place[format.place_of(i)] = layer.codes.column_bits[layer.order.empty() ? i : layer.order[i]];
  std::vector<std::uint8_t> bytes(n * format.row_bytes(k));
  const std::int64_t threads = std::clamp(std::thread::hardware_concurrency(), 1U, most_threads);
  const auto pack_share = [&](std::int64_t share) {
    for (std::int64_t row = share * rows_together; row < n; row += threads * rows_together)
      (format.bits() == 4 ? pack_rows<4> : pack_rows<8>)(layer.codes, by_place, row,
                                                         std::min(row + rows_together, n), bytes.data());
  };
  std::vector<std::future<void>> shares(threads);
  for (std::int64_t i = 0; i < threads; ++i) shares[i] = std::async(pack_share, i);
  for (std::future<void>& share : shares) share.get();
  return uploaded(stream, i8, {n, format.row_bytes(k)}, bytes);
}

/// A power of two for each channel, which brings its largest scale to about 1. The products of codes and
/// scales then fit f16, and keep their digits there.
std::vector<double> channel_magnitudes(const CheckpointLayer& layer) {
  std::vector<double> largest(layer.rows());
  for (std::size_t i = 0; i < layer.scales.size(); ++i) {
    double& so_far = largest[i % largest.size()];
    so_far = std::max<double>(so_far, std::abs(layer.scales[i]));
  }
  for (double& each : largest)
    each = each == 0 || layer.format == WeightFormat::nvfp4 ? 1 : std::ldexp(1.0, std::ilogb(each));
  return largest;
}

}  // namespace
}  // namespace kernels

std::string_view name_of(WeightFormat format) { return kernels::traits_of(format).name; }

PackedWeights pack_weights(const Stream& stream, std::string_view method,
                           const std::map<std::string, TensorView>& tensors, const PackOptions& options) {
  using namespace kernels;
  if (options.dtype != bf16 && options.dtype != f16)
    refuse_layer("dtype is {}, but the activations must be bf16 or f16", name_of(options.dtype));
  const CheckpointLayer layer = read_checkpoint(method, tensors, options.group_size);
  const FormatTraits& format = traits_of(layer.format);
  const std::int64_t n = layer.rows(), k = layer.columns();
  const bool has_zeros = std::ranges::count(layer.zeros, format.middle()) != std::ssize(layer.zeros);
  const bool is_one_group = layer.group_size >= k && format.group == 0;
  std::vector<double> channels = is_one_group && !has_zeros
                                     ? std::vector<double>(layer.scales.begin(), layer.scales.end())
                                     : channel_magnitudes(layer);
  std::vector<double> factors = channels;
  for (double& factor : factors) factor *= layer.factor;
  PackedWeights packed{layer.format, 0, packed_codes(stream, layer),
                       Tensor::from_values(stream, f32, {n}, factors)};
  packed.columns = static_cast<int>(k);
  if (!layer.order.empty()) packed.order = uploaded(stream, i32, {k}, layer.order);
  if (!layer.bias.empty()) packed.bias = Tensor::from_values(stream, options.dtype, {n}, layer.bias);
  if (is_one_group && !has_zeros) return packed;

  // The kernel's groups are powers of two, so another size is cut into several.
  packed.group_size = static_cast<int>(is_one_group ? std::bit_ceil<std::uint64_t>(layer.group_size)
                                                    : layer.group_size & -layer.group_size);
  const Shape shape{ceil_div(k, packed.group_size), n};
  const DType scale_type = format.group > 0 ? format.scale : options.dtype;
  const int scale_bytes = size_in_bytes(scale_type);
  std::vector<std::byte> scales(shape.size() * scale_bytes);
  std::vector<std::uint8_t> zeros;
  for (std::int64_t i = 0; i < shape.size(); ++i) {
    const std::int64_t source = (i / n * packed.group_size / layer.group_size * n) + (i % n);
    store_element(scale_type, &scales[i * scale_bytes], layer.scales[source] / channels[i % n]);
    if (has_zeros) zeros.push_back(layer.zeros[source]);
  }
  packed.group_scales = uploaded(stream, format.group > 0 ? u8 : options.dtype, shape, scales);
  if (has_zeros) packed.zeros = uploaded(stream, u8, shape, zeros);
  return packed;
}

}  // namespace tilewright
