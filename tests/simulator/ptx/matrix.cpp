// The matrix instructions of one warp: mma.sync, ldmatrix and stmatrix.
#include <cstring>

#include "tests/simulator/fault.h"
#include "tests/simulator/ptx/product.h"

namespace tilewright::simulator::ptx {
namespace {

void take_aligned(Decoder& decoder) {
  decoder.take_one({"sync"});
  decoder.take_one({"aligned"});
  decoder.require_whole_warp();
}

void check_none_exited(Mask lanes) {
  if (lanes != all_lanes) fault("a matrix instruction needs all 32 lanes, but has {:#x}", lanes);
}

Action decode_mma(Decoder& decoder) {
  take_aligned(decoder);
  decoder.take_one({"row"});
  decoder.take_one({"col"});
  const Product product(decoder, product_rows);
  decoder.take_one({product.sum_type.is_float ? "f32" : "s32"});
  const int bytes = product.right_type.bytes();
  const int depth_bytes = product.depth * bytes;
  if (product.columns != 8 || (depth_bytes != 16 && depth_bytes != 32)) decoder.reject("unknown shape");
  return [=, sums = decoder.list(0, 4), a = decoder.list(1, depth_bytes / 8),
          b = decoder.list(2, depth_bytes / 16), addends = decoder.list(3, 4)](Warp& warp, Mask lanes) {
    check_none_exited(lanes);
    // Register r of a lane holds neighbours along the depth, in column lane / 4, from byte 4 (lane mod 4) +
    // 16 r.
    std::array<float, max_product_depth * 8> right;
    const int each = 4 / bytes;
    for (int r = 0; r < std::ssize(b); ++r) {
      for (int lane = 0; lane < warp_size; ++lane) {
        for (int i = 0; i < each; ++i) {
          const int k = (((lane % 4) + (4 * r)) * each) + i;
          right[(8 * k) + (lane / 4)] = product.right_type.value(warp[b[r]][lane] >> (8 * i * bytes));
        }
      }
    }
    product.multiply(warp, product.left_from_registers(warp, a), right.data(), addends, sums);
  };
}

using Matrix = std::array<std::array<std::uint16_t, 8>, 8>;

/// Half `half` of a lane's register.
std::uint16_t& element_of(Matrix& matrix, int lane, int half, bool transposed) {
  const int across = (2 * (lane % 4)) + half;
  return transposed ? matrix[across][lane / 4] : matrix[lane / 4][across];
}

/// Lane 8 m + r gives the address of row r of matrix m.
Action decode_transfer(Decoder& decoder, bool loads) {
  if (!loads) decoder.require_target(90);
  take_aligned(decoder);
  decoder.take_one({"m8n8"});
  decoder.take_one({"b16"});
  const int count = 1 << decoder.take_one({"x1", "x2", "x4"});
  return
      [=, transposed = decoder.take("trans"), address = decoder.address(loads ? 1 : 0, decoder.take_space()),
       registers = decoder.list(loads ? 0 : 1, count)](Warp& warp, Mask lanes) {
        check_none_exited(lanes);
        SharedMemory::Access access = warp.access(loads ? Use::read : Use::write);
        const Row bases = warp[address.base];
        for (int m = 0; m < count; ++m) {
          Matrix matrix;
          Row& words = warp[registers[m]];
          for (int lane = 0; lane < warp_size && !loads; ++lane) {
            for (const int half : {0, 1})
              element_of(matrix, lane, half, transposed) = words[lane] >> (16 * half);
          }
          for (int row = 0; row < 8; ++row) {
            const int lane = (8 * m) + row;
            auto* held = reinterpret_cast<std::byte*>(matrix[row].data());
            std::byte* data = warp.locate(address.space, bases[lane] + address.offset, 16, lane, access,
                                          loads ? nullptr : held);
            std::memcpy(loads ? held : data, loads ? data : held, 16);
          }
          for (int lane = 0; lane < warp_size && loads; ++lane) {
            words[lane] =
                element_of(matrix, lane, 0, transposed) | Bits{element_of(matrix, lane, 1, transposed)} << 16;
          }
        }
      };
}

}  // namespace

Action decode_matrix(Decoder& decoder) {
  if (decoder.name() == "mma") return decode_mma(decoder);
  if (decoder.name() == "ldmatrix") return decode_transfer(decoder, /*loads=*/true);
  if (decoder.name() == "stmatrix") return decode_transfer(decoder, /*loads=*/false);
  return {};
}

}  // namespace tilewright::simulator::ptx
