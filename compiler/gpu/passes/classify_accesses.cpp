// Works out once, from what is known of alignments and strides, how wide each load and store can be and
// whether TMA can make it. Later passes choose layouts and copies from that alone. For f32 rows that are
// aligned to 16 bytes, and for the same from an odd column:
//
//   load(x[0, 0])       load(x[0, 0]) {access<minor = 1, vector = 4, whole = 4, tma = true>}
//   load(x[0, 1])       load(x[0, 1]) {access<minor = 1, vector = 1, whole = 1, tma = false>}
#include "compiler/gpu/analysis/integer_facts.h"
#include "compiler/gpu/analysis/memory_use.h"
#include "compiler/gpu/passes/passes.h"

namespace tilewright::compiler::gpu {
namespace {

constexpr int64_t widest_access_bytes = 16;

/// A descriptor holds only what the host knows at launch, and has no room for an empty axis or a wide extent.
bool is_describable(Value number) {
  if (const std::optional<int64_t> constant = getConstantIntValue(number)) return *constant > 0;
  const auto argument = dyn_cast<BlockArgument>(number);
  auto kernel = argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp()) : nullptr;
  return kernel && kernel.getArgAttr(argument.getArgNumber(), tile::positive_attribute) != nullptr;
}

bool is_describable(tile::ViewOp view) {
  const auto narrow = [](Value extent) { return extent.getType().isInteger(32) && is_describable(extent); };
  return isa<BlockArgument>(view.getBase()) && llvm::all_of(view.getExtents(), narrow) &&
         llvm::all_of(view.getStrides(), [](Value stride) { return is_describable(stride); });
}

/// `most` is how many elements the tile's coordinates alone would let one access take along `minor`.
int64_t aligned_run(const IntegerFacts& facts, tile::ViewOp view, RankedTensorType tile, int minor,
                    int64_t most) {
  const int64_t bytes = std::min(facts.of(view.getBase()).multiple, widest_access_bytes);
  return std::min(std::gcd(most, tile.getDimSize(minor)),
                  std::max<int64_t>(1, bytes / tile::element_bytes(tile)));
}

AccessAttr classify_offsets(const IntegerFacts& facts, const tile::Elements& elements) {
  const auto tile = cast<RankedTensorType>(elements.type);
  const IntegerFacts::Fact offsets = facts.of(elements.coordinates[0]);
  int minor = static_cast<int>(tile.getRank()) - 1;
  int64_t counting = 1;
  for (int axis = 0; axis < tile.getRank(); ++axis) {
    if (tile.getDimSize(axis) == 1 || offsets.axes[axis].counting < counting) continue;
    minor = axis;
    counting = offsets.axes[axis].counting;
  }
  int64_t vector = aligned_run(facts, elements.view.getDefiningOp<tile::ViewOp>(), tile, minor, counting);
  vector = std::min(vector, offsets.first_of_run(minor, vector));
  const int64_t whole = elements.mask ? std::min(vector, facts.of(elements.mask).axes[minor].equal) : vector;
  return AccessAttr::get(tile.getContext(), minor, static_cast<int>(vector), static_cast<int>(whole), false);
}

AccessAttr classify(const IntegerFacts& facts, const tile::Elements& elements, bool may_use_tma) {
  if (elements.by_offsets()) return classify_offsets(facts, elements);
  const auto tile = cast<RankedTensorType>(elements.type);
  const ValueRange coordinates = elements.coordinates;
  auto view = elements.view.getDefiningOp<tile::ViewOp>();
  const int leading = static_cast<int>(coordinates.size() - tile.getRank());
  int minor = static_cast<int>(tile.getRank()) - 1;
  bool contiguous = false;
  for (int axis = 0; axis < tile.getRank(); ++axis) {
    const bool unit = isOneInteger(view.getStrides()[leading + axis]);
    if (tile.getDimSize(axis) > 1 && (unit || !contiguous)) {
      minor = axis;
      contiguous = unit;
    }
  }
  if (!contiguous || tile::is_tile(coordinates[leading + minor]))
    return AccessAttr::get(tile.getContext(), minor, 1, 1, false);

  int64_t vector = aligned_run(facts, view, tile, minor, facts.of(coordinates[leading + minor]).multiple);
  for (const auto [axis, stride] : llvm::enumerate(view.getStrides())) {
    if (std::cmp_not_equal(axis, leading + minor)) vector = std::min(vector, facts.of(stride).multiple);
  }
  const int64_t whole = std::min(vector, facts.of(view.getExtents()[leading + minor]).multiple);
  const bool tma = may_use_tma && vector * tile::element_bytes(tile) == widest_access_bytes &&
                   tile.getRank() == 2 && is_describable(view) && llvm::none_of(coordinates, tile::is_tile);
  return AccessAttr::get(tile.getContext(), minor, static_cast<int>(vector), static_cast<int>(whole), tma);
}

/// A TMA store completes some time after it is issued, so nothing else in the program may touch its elements.
bool may_complete_late(tile::StoreOp store, const MemoryUse& memory) {
  for (Operation* op = store->getParentOp(); op != nullptr; op = op->getParentOp()) {
    if (isa<LoopLikeOpInterface>(op) && !op->hasAttr(tile::independent_attribute)) return false;
  }
  return memory.loads_from(store.getView()) == 0 && memory.stores_to(store.getView()) == 1 &&
         !memory.is_ordered();
}

}  // namespace

LogicalResult require_accesses(func::FuncOp kernel) {
  const WalkResult result = kernel.walk([](Operation* op) {
    const std::optional<tile::Elements> elements = tile::elements_of(op);
    return elements && isa<RankedTensorType>(elements->type) && !access_of(op) ? WalkResult::interrupt()
                                                                               : WalkResult::advance();
  });
  if (result.wasInterrupted())
    return kernel.emitError("accesses are not classified; run gpu-classify-accesses first");
  return success();
}

LogicalResult classify_accesses(func::FuncOp kernel) {
  const IntegerFacts facts(kernel);
  const MemoryUse memory(kernel);
  kernel.walk([&](Operation* op) {
    const std::optional<tile::Elements> elements = tile::elements_of(op);
    if (!elements || !isa<RankedTensorType>(elements->type)) return;
    const AccessAttr plain = classify(facts, *elements, false);
    bool may_use_tma = architecture_of(op).has_tma() && isa<tile::LoadOp>(op);
    if (auto store = dyn_cast<tile::StoreOp>(op)) {
      // TMA clips a store only at the far edges, and there only between 16-byte runs.
      may_use_tma = architecture_of(op).has_tma() && plain.getWhole() == plain.getVector() &&
                    may_complete_late(store, memory) &&
                    llvm::all_of(store.getCoordinates(), [&](Value v) { return facts.of(v).non_negative; });
    }
    op->setAttr(access_attribute, isa<tile::AtomicOp>(op)
                                      ? AccessAttr::get(op->getContext(), plain.getMinor(), 1, 1, false)
                                      : classify(facts, *elements, may_use_tma));
  });
  return success();
}

}  // namespace tilewright::compiler::gpu
