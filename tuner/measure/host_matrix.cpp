#include "tuner/measure/host_matrix.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <cstring>
#include <numeric>

#include "tilewright/error.h"

namespace tilewright::tuner {
namespace {

constexpr int palette_bits = 12;
constexpr int palette_size = 1 << palette_bits;

/// Converting each element would take seconds for a large weight, so elements are drawn from a palette of
/// converted values, five for each random number.
template <typename Bits>
void fill_lines(const Operand& operand, const RandomValues& values, std::byte* data) {
  std::array<Bits, palette_size> palette{};
  for (int i = 0; i < palette_size; ++i) {
    double magnitude = values.smallest + (values.largest - values.smallest) * (i | 1) / palette_size;
    store_element(operand.dtype, &palette[i], values.is_signed && i % 2 == 1 ? -magnitude : magnitude);
  }

  Random random(std::accumulate(operand.name.begin(), operand.name.end(), std::uint64_t{1},
                                [](std::uint64_t seed, unsigned char c) { return seed * 257 + c; }));
  const std::size_t line_bytes = operand.line_bytes();
  for (std::int64_t line = 0; line < operand.lines(); ++line) {
    std::byte* next = data + line * operand.padded_line_bytes();
    for (const std::byte* end = next + line_bytes; next != end;) {
      std::uint64_t draws = random.next();
      for (int i = 0; i < 64 / palette_bits && next != end;
           ++i, draws >>= palette_bits, next += sizeof(Bits)) {
        std::memcpy(next, &palette[draws % palette_size], sizeof(Bits));
      }
    }
  }
}

}  // namespace

TensorView Operand::placeholder() const {
  return layout.column_major ? TensorView::placeholder(dtype, {columns, rows}).t()
                             : TensorView::placeholder(dtype, {rows, columns});
}

double total_bytes(const std::vector<Operand>& operands) {
  double bytes = 0;
  for (const Operand& operand : operands) {
    bytes += static_cast<double>(operand.rows) * static_cast<double>(operand.columns) *
             size_in_bytes(operand.dtype) * (operand.in_place ? 2 : 1);
  }
  return bytes;
}

HostMatrix::HostMatrix(const Operand& operand)
    : operand_(operand), bytes_(operand.bytes(), operand.poison()) {
  if (operand.content) {
    for (std::int64_t i = 0; i < operand.rows * operand.columns; ++i) {
      store_element(operand.dtype, &bytes_[operand.offset_of(i / operand.columns, i % operand.columns)],
                    operand.content->at(i));
    }
    return;
  }
  if (!operand.values) throw InternalError(fmt::format("the output {} has no values to draw", operand.name));
  constexpr std::array for_each_width = {fill_lines<std::uint8_t>, fill_lines<std::uint16_t>,
                                         fill_lines<std::uint32_t>, fill_lines<std::uint64_t>};
  const auto fill = for_each_width.at(std::countr_zero<unsigned>(size_in_bytes(operand.dtype)));
  fill(operand, *operand.values, bytes_.data());
}

}  // namespace tilewright::tuner
