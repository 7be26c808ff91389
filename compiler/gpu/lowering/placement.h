// Where a thread's elements of a tile lie: in the tile, in a shared buffer, and in a view.
// Each position is a part that depends on the thread plus a constant that depends on the register.
#pragma once

#include "compiler/gpu/lowering/threads.h"

namespace tilewright::compiler::gpu {

/// The positions of a layout's registers, and the way back.
class Registers {
 public:
  explicit Registers(RankedTensorType tile);

  int count() const { return static_cast<int>(positions_.size()); }
  const Position& position(int index) const { return positions_[index]; }
  int at(const Position& position) const { return indices_.at(position); }
  /// The registers in aligned runs of `length` along the axis.
  SmallVector<SmallVector<int>> runs(int axis, int64_t length) const;

 private:
  std::vector<Position> positions_;
  std::map<Position, int> indices_;
};

class Placement {
 public:
  Placement(Threads& threads, RankedTensorType tile);

  RankedTensorType tile() const { return tile_; }
  const Layout& layout() const { return layout_; }
  const Registers& registers() const { return registers_; }
  /// The position of the thread's first register.
  Value origin(int axis) const { return origin_[axis]; }
  /// Whether the element is in the tile, and not padding.
  Value is_real(int index) const;
  Value is_real(int index, int axis) const;
  /// True in just one of the threads that hold the same elements.
  Value is_first_copy() const { return first_copy_; }

 private:
  Code& code_;
  RankedTensorType tile_;
  Layout layout_;
  Registers registers_;
  Values origin_;
  Value first_copy_;
};

struct SharedAddress {
  Value base;
  int64_t offset = 0;

  Value pointer(Code& code) const;
};

/// The bytes between neighbours on each axis of a buffer that is not swizzled.
Position plain_strides(BufferType type);

class SharedPlacement {
 public:
  SharedPlacement(Code& code, const Placement& placement, BufferType type, Value buffer);
  SharedAddress at(const Position& position);

 private:
  Code& code_;
  const Placement& placement_;
  BufferType type_;
  Value buffer_;
  Value thread_base_;
  Value thread_chunk_;
  int64_t thread_row_bits_ = 0;
  int64_t thread_byte_bits_ = 0;
  std::map<int64_t, Value> bases_;
};

/// Memory as an i32 of bytes from a `tile.near` pointer, which is the same in every lane.
struct NearAddress {
  Value base;
  Value offset;
};

class GlobalPlacement {
 public:
  /// `placement` is null for a scalar.
  GlobalPlacement(Threads& threads, const Placement* placement, const tile::Elements& elements);

  Value pointer(int index);
  /// Whether this is a tile whose elements have a `near_address`.
  bool is_near() const;
  NearAddress near_address(int index);
  /// Whether the element is in the view, and is neither masked off nor padding.
  Value is_inside(int index);
  /// How many elements there are from this one to the view's edge along a tile axis; may be negative.
  Value room_after(int index, int axis);
  /// Whether each of this thread's runs of `length` along a tile axis is all inside or all outside.
  Value has_whole_runs(int axis, int64_t length);
  /// For offsets: whether they are whole, and also contiguous and aligned.
  Value has_wide_runs(int axis, int64_t length);
  /// From now on, finds each offset from the first of its run, so that no other need be kept in a register.
  void follow_runs(int axis, int64_t length, function_ref<Value(Value)> hide);

 private:
  struct Along {
    Value position;
    Value inside;
    Value offset;
    int64_t constant_offset = 0;
  };
  const Along& along(int view_axis, int index);
  /// From the run's first offset. Runs in the same columns of a tile have the same.
  const Values& distances_in(ArrayRef<int> run);

  Threads& threads_;
  Code& code_;
  const Placement* placement_;
  tile::Elements elements_;
  tile::ViewOp view_;
  ValueRange coordinates_;
  int leading_axes_;
  std::map<std::pair<int, int64_t>, Along> known_;
  Values offsets_;
  Values mask_;
  std::map<SmallVector<void*>, Values> distances_;
};

Values gather(const Values& values, ArrayRef<int> indices);
void scatter(const Values& run, ArrayRef<int> indices, Values& values);

/// Elements to and from a packet: an i8, an i16, or i32 words.
Values pack(Code& code, ValueRange elements);
Values unpack(Code& code, ValueRange packet, Type element);

/// A packet as one integer or vector, and the way back.
Value join_words(Code& code, ValueRange packet);
Values split_words(Code& code, Value words);
Values load_packet(Code& code, Value pointer, int64_t bytes);
void store_packet(Code& code, Value pointer, const Values& packet);

}  // namespace tilewright::compiler::gpu
