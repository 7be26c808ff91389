// Chooses the layouts of one partition's tiles, once.
//
// Dots and scans fix layouts first, then the largest loads and stores that are still free to choose. Each
// choice spreads, forwards and backwards, through everything that needs no movement of data; the first to
// reach a tile wins. Tiles that cost little to make (splats, iotas, reads of shared memory, and what is
// computed from those alone) get no layout here: they are made again in each layout that is asked of them.
#pragma once

#include <deque>

#include "compiler/gpu/architecture.h"

namespace tilewright::compiler::gpu {

/// So few stores finish sooner than a trip through shared memory.
constexpr int64_t few_elements_a_thread = 16;

class LayoutChoice {
 public:
  LayoutChoice(Region& partition, int lanes, int warps);

  bool is_remade(Value tile) const { return remade_.contains(tile); }
  /// For a tile that is not remade.
  const Layout& of(Value tile) const;
  /// The layout in which an operand must arrive.
  Layout wanted_by(OpOperand& use) const;
  /// The layout of an operand from which an operation gives `result` without moving data, if there is one.
  static std::optional<Layout> operand_layout(OpOperand& use, const Layout& result);

  /// The layout that a slice has if no data moves, if there is one.
  static std::optional<Layout> slice_layout(tile::SliceOp slice, const Layout& source);

  /// For a tile with nothing to suit.
  Layout any(RankedTensorType type) const;
  /// For a copy by threads.
  Layout for_copy(CopyInOp copy) const;
  /// One in which a dot's result is stored 16 bytes at a time, if shuffles reach it from `layout`.
  static std::optional<Layout> for_wide_stores(tile::StoreOp store, const Layout& layout);

 private:
  Layout for_scatter(tile::StoreOp store) const;
  /// A line lies within one warp, one run to each lane.
  Layout for_scan(tile::ScanOp scan) const;
  Layout coalesced(RankedTensorType type, int minor, int64_t vector) const;
  void find_remade(Region& partition);
  void offer(Value tile, const std::optional<Layout>& layout);
  void spread(Value tile);

  int lanes_;
  int warps_;
  DenseSet<Value> remade_;
  std::deque<Layout> storage_;
  DenseMap<Value, const Layout*> layouts_;
  std::deque<Value> pending_;
};

}  // namespace tilewright::compiler::gpu
