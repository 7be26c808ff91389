// Packs on the host, so that loading a model needs no compiler.
#include <algorithm>
#include <bit>
#include <cmath>
#include <future>
#include <thread>

#include "kernels/common/integers.h"
#include "kernels/quant/weights/dequantise.h"
#include "kernels/quant/weights/layer_tensors.h"

namespace tilewright {
namespace kernels {
namespace {

/// Where a checkpoint's rows are neighbours in memory, so many share a cache line.
constexpr std::int64_t rows_together = 128;
constexpr unsigned most_threads = 8;

using Layers = std::vector<CheckpointLayer>;

/// Fills one of a stack's matrices.
template <typename T>
void write_matrix(const Stream& stream, const Tensor& stack, std::size_t index,
                  const std::vector<T>& elements) {
  stack.write(stream, std::as_bytes(std::span(elements)), index * elements.size() * sizeof(T));
}

std::vector<std::byte> as_elements(DType dtype, const std::vector<double>& values) {
  const std::size_t size = size_in_bytes(dtype);
  std::vector<std::byte> bytes(values.size() * size);
  for (std::size_t i = 0; i < values.size(); ++i) store_element(dtype, &bytes[i * size], values[i]);
  return bytes;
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

std::vector<std::uint8_t> packed_codes(const CheckpointLayer& layer) {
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
  return bytes;
}

/// A power of two for each channel, which brings its largest scale to just under `limit`. The products of
/// codes and scales then fit f16, and keep their digits there.
std::vector<double> channel_magnitudes(const CheckpointLayer& layer, double limit) {
  std::vector<double> largest(layer.rows());
  for (std::size_t i = 0; i < layer.scales.size(); ++i) {
    double& so_far = largest[i % largest.size()];
    so_far = std::max<double>(so_far, std::abs(layer.scales[i]));
  }
  for (double& each : largest)
    each = each == 0 || layer.format == WeightFormat::nvfp4 ? 1 : std::ldexp(2 / limit, std::ilogb(each));
  return largest;
}

/// The one that serves all the layers. A kernel's groups are powers of two, so others are cut into several.
WeightCoding coding_for(std::initializer_list<const Layers*> stacks) {
  WeightCoding coding{(*stacks.begin())->front().format};
  const FormatTraits& format = traits_of(coding.format);
  std::int64_t group = std::int64_t{1} << 30, longest = least_group;
  bool has_groups = format.group > 0;
  for (const Layers* stack : stacks) {
    for (const CheckpointLayer& layer : *stack) {
      if (layer.format != coding.format)
        refuse_layer("w1 is {} and w2 is {}, but they must have one format", format.name,
                     name_of(layer.format));
      coding.has_zeros |= std::ranges::count(layer.zeros, format.middle()) != std::ssize(layer.zeros);
      longest = std::max(longest, layer.columns());
      if (layer.group_size >= layer.columns()) continue;
      has_groups = true;
      group = std::min(group, layer.group_size & -layer.group_size);
    }
  }
  if (has_groups || coding.has_zeros)
    coding.group_size =
        format.group > 0
            ? format.group
            : static_cast<int>(std::min<std::uint64_t>(group, std::bit_ceil<std::uint64_t>(longest)));
  return coding;
}

void write_groups(const Stream& stream, const CheckpointLayer& layer, std::size_t index,
                  const std::vector<double>& channels, const PackedWeights& packed,
                  const Tensor& group_scales) {
  const FormatTraits& format = traits_of(layer.format);
  const std::int64_t n = layer.rows();
  std::vector<double> scales(group_scales.shape()[-2] * n);
  std::vector<std::uint8_t> zeros(scales.size(), format.middle());
  for (std::int64_t i = 0; i < std::ssize(scales); ++i) {
    const std::int64_t source = (i / n * packed.group_size / layer.group_size * n) + (i % n);
    scales[i] = layer.scales[source] / channels[i % n];
    if (!layer.zeros.empty()) zeros[i] = layer.zeros[source];
  }
  write_matrix(stream, group_scales, index,
               as_elements(format.group > 0 ? format.scale : group_scales.dtype(), scales));
  if (packed.zeros) write_matrix(stream, *packed.zeros, index, zeros);
}

/// `leading` is the stack's axis, or none.
PackedWeights pack(const Stream& stream, const Layers& layers, const Shape& leading,
                   const WeightCoding& coding, DType dtype) {
  if (dtype != bf16 && dtype != f16)
    refuse_layer("dtype is {}, but the activations must be bf16 or f16", name_of(dtype));
  const FormatTraits& format = traits_of(coding.format);
  const CheckpointLayer& first = layers.front();
  const std::int64_t n = first.rows(), k = first.columns();
  const auto stack = [&](DType type, const Shape& each) {
    Shape shape = leading;
    for (const std::int64_t extent : each) shape.push_back(extent);
    return Tensor(stream.device(), type, shape);
  };
  PackedWeights packed{coding.format, coding.group_size, stack(i8, {n, format.row_bytes(k)}),
                       stack(f32, {n})};
  packed.columns = static_cast<int>(k);
  if (coding.group_size > 0)
    packed.group_scales = stack(format.group > 0 ? u8 : dtype, {ceil_div(k, coding.group_size), n});
  if (coding.has_zeros) packed.zeros = stack(u8, {ceil_div(k, coding.group_size), n});
  if (!first.order.empty()) write_matrix(stream, packed.order.emplace(stack(i32, {k})), 0, first.order);
  if (!first.bias.empty()) packed.bias = stack(dtype, {n});
  for (std::size_t index = 0; const CheckpointLayer& layer : layers) {
    write_matrix(stream, packed.codes, index, packed_codes(layer));
    std::vector<double> channels = packed.group_scales
                                       ? channel_magnitudes(layer, coding.largest_scale(dtype))
                                       : std::vector<double>(layer.scales.begin(), layer.scales.end());
    if (packed.group_scales) write_groups(stream, layer, index, channels, packed, *packed.group_scales);
    for (double& channel : channels) channel *= layer.factor;
    write_matrix(stream, packed.channel_scales, index, as_elements(f32, channels));
    if (packed.bias) write_matrix(stream, *packed.bias, index, as_elements(dtype, layer.bias));
    ++index;
  }
  return packed;
}

}  // namespace
}  // namespace kernels

std::string_view name_of(WeightFormat format) { return kernels::traits_of(format).name; }

PackedWeights pack_weights(const Stream& stream, std::string_view method, const CheckpointTensors& tensors,
                           const PackOptions& options) {
  using namespace kernels;
  Layers layers;
  layers.push_back(read_checkpoint(method, tensors, options));
  return pack(stream, layers, {}, coding_for({&layers}), options.dtype);
}

PackedExperts pack_experts(const Stream& stream, std::string_view method, const CheckpointTensors& w1,
                           const CheckpointTensors& w2, const PackOptions& options) {
  using namespace kernels;
  Layers up = read_experts("w1", method, w1, options);
  const Layers down = read_experts("w2", method, w2, options);
  if (up.size() != down.size() || up[0].rows() != 2 * down[0].columns() ||
      up[0].columns() != down[0].rows()) {
    refuse_layer(
        "w1 stands for {}x{}x{} weights and w2 for {}x{}x{}, but they must be [E, 2 N, H] and [E, H, N]",
        up.size(), up[0].rows(), up[0].columns(), down.size(), down[0].rows(), down[0].columns());
  }
  if (method == "mxfp4") std::ranges::for_each(up, part_alternate_rows);
  const WeightCoding coding = coding_for({&up, &down});
  const Shape experts{std::ssize(up)};
  return {pack(stream, up, experts, coding, options.dtype),
          pack(stream, down, experts, coding, options.dtype)};
}

}  // namespace tilewright
