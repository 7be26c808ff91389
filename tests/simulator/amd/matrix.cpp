// MFMA, with the layouts of the CDNA instruction set guides and AMD's matrix instruction calculator.
//
// An instruction adds A (size x depth) times B (depth x size) to C. The lanes form 64 / size groups.
// A lane holds `run` = depth / groups inputs: lane i of group g has A[i][g run ...] and B[g run ...][i].
// Lane j of a group has column j of C, in strips of four rows that are dealt to the groups in turn. So for
// size 32, lane 33 has rows 4 to 7, 12 to 15, 20 to 23 and 28 to 31 of column 1.
#include <algorithm>
#include <cmath>

#include "tests/simulator/amd/decoder.h"
#include "tests/simulator/fault.h"

namespace tilewright::simulator::amd {
namespace {

constexpr int max_size = 32;
constexpr int max_inputs = 32 * 64;

struct Kind {
  std::string_view name;
  int size;
  int depth;
  const Format* format;  ///< Null for bytes: integers, unless the instruction says which FP8 they are.
  Generation first = Generation::gfx90a;
  Generation last = Generation::gfx950;
};

using enum Generation;
constexpr std::array kinds = {
    Kind{"f32.32x32x2f32", 32, 2, &f32_format},
    Kind{"f32.16x16x4f32", 16, 4, &f32_format},
    Kind{"f32.32x32x8f16", 32, 8, &f16_format},
    Kind{"f32.16x16x16f16", 16, 16, &f16_format},
    Kind{"f32.32x32x8bf16.1k", 32, 8, &bf16_format},
    Kind{"f32.16x16x16bf16.1k", 16, 16, &bf16_format},
    Kind{"i32.32x32x8i8", 32, 8, nullptr, gfx90a, gfx90a},
    Kind{"i32.16x16x16i8", 16, 16, nullptr, gfx90a, gfx90a},
    Kind{"i32.32x32x16.i8", 32, 16, nullptr, gfx942},
    Kind{"i32.16x16x32.i8", 16, 32, nullptr, gfx942},
    Kind{"f32.32x32x4.xf32", 32, 4, &tf32_format, gfx942, gfx942},
    Kind{"f32.16x16x8.xf32", 16, 8, &tf32_format, gfx942, gfx942},
    Kind{"f32.32x32x16.fp8", 32, 16, nullptr, gfx942},
    Kind{"f32.32x32x16.bf8", 32, 16, nullptr, gfx942},
    Kind{"f32.16x16x32.fp8", 16, 32, nullptr, gfx942},
    Kind{"f32.16x16x32.bf8", 16, 32, nullptr, gfx942},
    Kind{"f32.32x32x16.f16", 32, 16, &f16_format, gfx950},
    Kind{"f32.16x16x32.f16", 16, 32, &f16_format, gfx950},
    Kind{"f32.32x32x16.bf16", 32, 16, &bf16_format, gfx950},
    Kind{"f32.16x16x32.bf16", 16, 32, &bf16_format, gfx950},
    Kind{"i32.32x32x32.i8", 32, 32, nullptr, gfx950},
    Kind{"i32.16x16x64.i8", 16, 64, nullptr, gfx950},
    // These order the depth in another way, but A and B alike, which only scales could show.
    Kind{"scale.f32.32x32x64.f8f6f4", 32, 64, nullptr, gfx950},
    Kind{"scale.f32.16x16x128.f8f6f4", 16, 128, nullptr, gfx950},
};

const float* signed_bytes() {
  static const std::array<float, 256> values = [] {
    std::array<float, 256> table;
    for (int byte = 0; byte < 256; ++byte) table[byte] = static_cast<std::int8_t>(byte);
    return table;
  }();
  return values.data();
}

/// A or B, as the instruction's operands hold it.
struct Input {
  int first_operand;
  int operands;
  int operand_bits;
  int bits;
  const float* values;  ///< By pattern. Null for 32 bits, of which `kept` count.
  Bits kept = low_bits(32);
  float least = 0;  ///< Anything smaller is taken as zero.

  /// Sets `matrix[k * size + i]`.
  void read(const Wave& wave, int size, float* matrix) const {
    const int each = operand_bits / bits;
    const int run = operands * each;
    const Bits mask = low_bits(bits) & kept;
    for (int index = 0; index < run; ++index) {
      const Row& row = wave.in(first_operand + (index / each));
      const int shift = index % each * bits;
      for (int group = 0; group < wave_size / size; ++group) {
        float* line = matrix + (((group * run) + index) * size);
        for (int i = 0; i < size; ++i) {
          const Bits pattern = row[(group * size) + i] >> shift & mask;
          const float value = values != nullptr ? values[pattern] : as_float(pattern);
          line[i] = std::abs(value) < least ? 0 : value;
        }
      }
    }
  }
};

/// Products of bytes are summed as floats too: 64 of them stay below 2^24, so nothing is rounded.
template <int size>
void multiply(Wave& wave, int depth, const Input& left, const Input& right, bool is_integer) {
  if (wave.lanes() != all_lanes) fault("lanes {:#x} must take part, but are switched off", ~wave.lanes());
  std::array<float, max_inputs> a, b;
  left.read(wave, size, a.data());
  right.read(wave, size, b.data());
  constexpr int groups = wave_size / size;
  for (int i = 0; i < size; ++i) {
    const int result = (i / 4 / groups * 4) + (i % 4);
    const int first_lane = i / 4 % groups * size;
    const Bits* before = &wave.in(right.first_operand + right.operands + result)[first_lane];
    std::array<float, size> sums;
    for (int j = 0; j < size; ++j) sums[j] = is_integer ? 0 : as_float(before[j]);
    for (int k = 0; k < depth; ++k) {
      for (int j = 0; j < size; ++j) sums[j] = std::fma(a[(k * size) + i], b[(k * size) + j], sums[j]);
    }
    Bits* after = &wave.out(result)[first_lane];
    for (int j = 0; j < size; ++j)
      after[j] =
          is_integer ? (before[j] + static_cast<std::int32_t>(sums[j])) & low_bits(32) : bits_of(sums[j]);
  }
}

/// The formats of A and B.
std::array<const Format*, 2> formats_of(Decoder& decoder, const Call& call, const Kind& kind) {
  const auto immediate = [&](int index) { return decoder.immediate(call[index]); };
  const auto eight_bits = [&](bool is_fp8) { return &eight_bit_format(decoder.code.generation, is_fp8); };
  if (kind.name.starts_with("scale")) {
    // LLVM takes two zeros to mean the instruction without scales. 127 is the exponent of one.
    const bool unscaled = immediate(6) == immediate(8) && (immediate(6) == 0 || immediate(6) == 127);
    if (immediate(3) > 1 || immediate(4) > 1 || immediate(5) != 0 || immediate(7) != 0 || !unscaled)
      decoder.line().refuse("only 8-bit formats without scales are known");
    return {eight_bits(immediate(3) == 0), eight_bits(immediate(4) == 0)};
  }
  if (immediate(3) != 0 || immediate(4) != 0 || immediate(5) != 0)
    decoder.line().refuse("broadcasts are not known");
  if (kind.format != nullptr || kind.name.starts_with("i32")) return {kind.format, kind.format};
  return {eight_bits(kind.name.ends_with("fp8")), eight_bits(call.name.ends_with("fp8"))};
}

}  // namespace

std::optional<Registers> matrix_intrinsic(Decoder& decoder, const Call& call) {
  if (!call.is("amdgcn.mfma")) return std::nullopt;
  const Call rest{call.name.substr(std::string_view("amdgcn.mfma.").size())};
  const auto* kind = std::ranges::find_if(kinds, [&](const Kind& known) { return rest.is(known.name); });
  if (kind == kinds.end()) return std::nullopt;
  decoder.require(kind->first, kind->last);

  const std::array formats = formats_of(decoder, call, *kind);
  Registers in;
  std::array<Input, 2> inputs;
  for (int side = 0; side < 2; ++side) {
    const Format* format = formats[side];
    const Type& type = call[side].type;
    Input& input = inputs[side] = {static_cast<int>(in.size()), type.count, type.bits, 8, signed_bytes()};
    if (format != nullptr) {
      input.bits = format->bits() > 16 ? 32 : format->bits();
      input.values = input.bits == 32 ? nullptr : format->table();
      if (format == &tf32_format) input.kept &= ~low_bits(13);
      // The matrix cores of gfx90a have no subnormal 16-bit numbers.
      if (decoder.code.generation == gfx90a && input.bits == 16) input.least = format->smallest_normal();
    }
    if (type.bits * type.count * wave_size != input.bits * kind->size * kind->depth)
      decoder.line().refuse("an operand has the wrong size");
    in.insert(in.end(), call[side].registers.begin(), call[side].registers.end());
  }
  if (call[2].type.count * wave_size != kind->size * kind->size)
    decoder.line().refuse("the sums have the wrong size");
  in.insert(in.end(), call[2].registers.begin(), call[2].registers.end());
  return decoder.emit(
      std::move(in), call[2].type.count, [=, is_integer = !call.result.is_floating](Wave& wave) {
        (kind->size == max_size ? multiply<max_size> : multiply<16>)(wave, kind->depth, inputs[0], inputs[1],
                                                                     is_integer);
      });
}

}  // namespace tilewright::simulator::amd
