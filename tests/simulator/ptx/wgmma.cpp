// wgmma. Each warp of a group computes its own 16 rows, reading its operands only when it waits.
#include <algorithm>
#include <cstring>

#include "tests/simulator/fault.h"
#include "tests/simulator/ptx/block.h"
#include "tests/simulator/ptx/product.h"
#include "tests/simulator/ptx/tensor_map.h"

namespace tilewright::simulator::ptx {
namespace {

constexpr int chunk_bytes = 16;
constexpr int depth_bytes = 32;
constexpr int max_columns = 256;

/// A factor in shared memory, as lines (rows of the left one, columns of the right) by depth.
class SharedFactor {
 public:
  SharedFactor(Bits descriptor, const Element& element, bool transposed, int first_line, int lines)
      : start_((descriptor & 0x3fff) << 4),
        leading_((descriptor >> 16 & 0x3fff) << 4),
        stride_((descriptor >> 32 & 0x3fff) << 4),
        width_(std::array{16, 128, 64, 32}[descriptor >> 62]),
        element_(element),
        transposed_(transposed),
        first_line_(first_line),
        lines_(lines) {
    if ((descriptor >> 49 & 7) != 0)
      throw Unsupported("the simulator has no base offsets in wgmma descriptors");
  }

  void check(SharedMemory::Access& access) const {
    for_each_chunk([&](std::uint32_t address, int, int) { access.touch(address, chunk_bytes); });
  }

  void read(SharedMemory& memory, float* values, int line_step, int depth_step) const {
    const int bytes = element_.bytes();
    const int step = transposed_ ? line_step : depth_step;
    for_each_chunk([&](std::uint32_t address, int line, int k) {
      std::array<std::uint32_t, 4> words;
      std::memcpy(words.data(), memory.at(address, chunk_bytes), chunk_bytes);
      float* next = values + (line * line_step) + (k * depth_step);
      for (const std::uint32_t word : words) {
        for (int shift = 0; shift < 32; shift += 8 * bytes, next += step)
          *next = element_.value(word >> shift);
      }
    });
  }

 private:
  /// The ISA's canonical layouts. `visit` gets a chunk's address, and the line and depth at which it starts.
  template <typename Visit>
  void for_each_chunk(Visit visit) const {
    const int bytes = element_.bytes();
    const int each = chunk_bytes / bytes;
    const bool swizzles = width_ > chunk_bytes;
    for (int line = 0; line < lines_; line += transposed_ ? each : 1) {
      const int at = first_line_ + line;
      const int line_offset =
          transposed_ ? (at * bytes % width_) + (at * bytes / width_ * (swizzles ? leading_ : stride_))
                      : (at % 8 * width_) + (at / 8 * stride_);
      for (int k = 0; k * bytes < depth_bytes; k += transposed_ ? 1 : each) {
        const int depth_offset = transposed_ ? (k % 8 * width_) + (k / 8 * (swizzles ? stride_ : leading_))
                                             : (k == 0 ? 0 : 1) * (swizzles ? chunk_bytes : leading_);
        visit(swizzled(start_ + line_offset + depth_offset, width_), line, k);
      }
    }
  }

  int start_;
  int leading_;
  int stride_;
  int width_;
  const Element& element_;
  bool transposed_;
  int first_line_;
  int lines_;
};

class Multiply {
 public:
  explicit Multiply(Decoder& decoder)
      : product_(decoder, 64),
        sums_(decoder.list(0, product_.columns / 2)),
        left_in_registers_(decoder.operand(1).kind == Operand::Kind::list),
        left_(decoder.list(1, left_in_registers_ ? 4 : 1)),
        right_(decoder.reg(2)),
        accumulates_(decoder.reg(3)) {
    const int columns = product_.columns;
    const bool is_float = product_.sum_type.is_float;
    if (product_.depth * product_.left_type.bytes() != depth_bytes || columns > max_columns ||
        columns % (is_float || columns <= 32 ? 8 : 16) != 0) {
      decoder.reject("unknown shape");
    }
    std::size_t next = 4;
    for (; is_float && next < 6; ++next) scale_ *= static_cast<float>(static_cast<int>(decoder.number(next)));
    if (product_.left_type.bytes() == 2) {
      left_transposed_ = !left_in_registers_ && decoder.number(next++) != 0;
      right_transposed_ = decoder.number(next++) != 0;
    }
    if (next != decoder.operand_count()) decoder.reject("wrong number of operands");
    // Products on the same sums may follow each other without a wait.
    std::erase_if(decoder.instruction().registers,
                  [&](Register reg) { return std::ranges::count(sums_, reg) > 0; });
  }

  void operator()(Warp& warp, Mask lanes) const {
    if (lanes != all_lanes || (warp.index() / 4 + 1) * 4 * warp_size > warp.block.launch.info.threads) {
      fault("wgmma needs a whole group of four warps");
    }
    if (!warp.has_fenced_products) fault("no wgmma.fence comes before the first wgmma");
    SharedMemory::Access access =
        warp.access(Use::unit_read, warp.products.agent(), warp.products.next_epoch());
    const SharedFactor right(warp.uniform(right_, lanes), product_.right_type, right_transposed_, 0,
                             product_.columns);
    right.check(access);
    std::optional<SharedFactor> left;
    if (!left_in_registers_) {
      left.emplace(warp.uniform(left_[0], lanes), product_.left_type, left_transposed_,
                   warp.index() % 4 * product_rows, product_rows);
      left->check(access);
    }
    for (const Register sum : sums_) warp.reserve_for_product(sum);
    const bool adds = warp.uniform(accumulates_, lanes, 1) != 0;
    warp.products.issue(lanes, [=, this, &warp](Mask) { complete(warp, left, right, adds); });
  }

 private:
  void complete(Warp& warp, const std::optional<SharedFactor>& left, const SharedFactor& right,
                bool adds) const {
    Product::Left left_values;
    if (left) {
      left->read(warp.block.shared, left_values.data(), product_.depth, 1);
    } else {
      left_values = product_.left_from_registers(warp, left_);
    }
    std::array<float, max_product_depth * max_columns> right_values;
    right.read(warp.block.shared, right_values.data(), 1, product_.columns);
    product_.multiply(warp, left_values, right_values.data(), std::span(sums_).first(adds ? sums_.size() : 0),
                      sums_, scale_);
  }

  Product product_;
  std::vector<Register> sums_;
  bool left_in_registers_;
  std::vector<Register> left_;
  Register right_;
  Register accumulates_;
  float scale_ = 1;
  bool left_transposed_ = false;
  bool right_transposed_ = false;
};

}  // namespace

Action decode_wgmma(Decoder& decoder) {
  if (decoder.name() != "wgmma") return {};
  decoder.require_hopper();
  decoder.take_one({"sync"});
  decoder.take_one({"aligned"});
  decoder.require_whole_warp();
  if (decoder.take("fence")) return [](Warp& warp, Mask) { warp.has_fenced_products = true; };
  if (decoder.take("commit_group")) return [](Warp& warp, Mask lanes) { warp.products.commit(lanes); };
  if (decoder.take("wait_group")) {
    return [newest = static_cast<int>(decoder.number(0))](Warp& warp, Mask lanes) {
      warp.products.wait(lanes, newest, warp.clock);
    };
  }
  decoder.take_one({"mma_async"});
  return Multiply(decoder);
}

}  // namespace tilewright::simulator::ptx
