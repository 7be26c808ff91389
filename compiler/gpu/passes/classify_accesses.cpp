// Works out once, from what is known of alignments and strides, how wide each load and store can be and
// whether TMA can make it. Later passes choose layouts and copies from that alone. For f32 rows that are
// aligned to 16 bytes, and for the same from an odd column:
//
//   load(x[0, 0])       load(x[0, 0]) {access<minor = 1, vector = 4, whole = 4, tma = true>}
//   load(x[0, 1])       load(x[0, 1]) {access<minor = 1, vector = 1, whole = 1, tma = false>}
#include "compiler/gpu/analysis/contiguity.h"
#include "compiler/gpu/analysis/memory_use.h"
#include "compiler/gpu/passes/passes.h"

namespace tilewright::compiler::gpu {
namespace {

constexpr int64_t widest_access_bytes = 16;

/// A tensor map takes the device a microsecond or two to make, which only a loop over large tiles repays.
constexpr int64_t least_described_bytes = 16384;
constexpr std::size_t max_tma_rank = 5;

bool is_worth_describing(const IntegerFacts& facts, tile::LoadOp load) {
  auto view = load.getView().getDefiningOp<tile::ViewOp>();
  auto loop = load->getParentOfType<LoopLikeOpInterface>();
  const int64_t bytes = tile::tile_type(load).getNumElements() * tile::element_bytes(load.getType());
  return architecture_of(load).has_device_maps() && loop && loop.isDefinedOutsideOfLoop(view) &&
         bytes >= least_described_bytes && view.getExtents().size() <= max_tma_rank &&
         llvm::all_of(view.getExtents(), [](Value extent) { return extent.getType().isInteger(32); }) &&
         llvm::all_of(view.getStrides(), [&](Value stride) { return facts.of(stride).non_negative; });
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
  return AccessAttr::get(tile.getContext(), minor, static_cast<int>(vector), static_cast<int>(whole), false,
                         false);
}

/// Wide runs that each thread checks for, if the offsets look contiguous but are not known to be, or to be
/// aligned.
AccessAttr with_checks(const IntegerFacts& facts, Operation* op, const tile::Elements& elements,
                       AccessAttr proved) {
  constexpr int64_t least_row_bytes = 64;
  const auto tile = cast<RankedTensorType>(elements.type);
  const int element = tile::element_bytes(tile), vector = static_cast<int>(widest_access_bytes) / element;
  if (proved.getWhole() == vector) return proved;
  const auto asked = op->getAttrOfType<IntegerAttr>(minor_attribute);
  std::optional<std::tuple<bool, bool, int>> best;  // No stride to count on; the axis asked for; the last.
  for (int axis = 0; axis < tile.getRank(); ++axis) {
    const std::optional<Counting> counting = counting_along(facts, elements.coordinates[0], axis);
    if (!counting || tile.getDimSize(axis) % vector != 0 || tile.getDimSize(axis) * element < least_row_bytes)
      continue;
    best = std::max(best, {std::tuple(!counting->stride, asked && asked.getInt() == axis, axis)});
  }
  if (!best) return proved;
  const int minor = std::get<2>(*best);
  return AccessAttr::get(op->getContext(), minor, vector, minor == proved.getMinor() ? proved.getWhole() : 1,
                         false, true);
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
    return AccessAttr::get(tile.getContext(), minor, 1, 1, false, false);

  int64_t vector = aligned_run(facts, view, tile, minor, facts.of(coordinates[leading + minor]).multiple);
  for (const auto [axis, stride] : llvm::enumerate(view.getStrides())) {
    if (std::cmp_not_equal(axis, leading + minor)) vector = std::min(vector, facts.of(stride).multiple);
  }
  const int64_t whole = std::min(vector, facts.of(view.getExtents()[leading + minor]).multiple);
  const bool tma = may_use_tma && vector * tile::element_bytes(tile) == widest_access_bytes &&
                   tile.getRank() == 2 && llvm::none_of(coordinates, tile::is_tile);
  return AccessAttr::get(tile.getContext(), minor, static_cast<int>(vector), static_cast<int>(whole), tma,
                         false);
}

/// Whether each trip of a loop stores beyond the trip before.
bool moves_past_itself(tile::StoreOp store, Operation* op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  if (!loop || !loop.isDefinedOutsideOfLoop(store.getView()) || store.elements().by_offsets()) return false;
  const ArrayRef<int64_t> shape = tile::shape_of(store.getValue());
  return llvm::any_of(llvm::zip(store.getCoordinates().take_back(shape.size()), shape),
                      [&](const auto& axis) {
                        return std::get<0>(axis) == loop.getInductionVar() &&
                               getConstantIntValue(loop.getStep()).value_or(0) >= std::get<1>(axis);
                      });
}

/// A TMA store completes some time after it is issued, so nothing else in the program may touch its elements.
bool may_complete_late(tile::StoreOp store, const MemoryUse& memory) {
  for (Operation* op = store->getParentOp(); op != nullptr; op = op->getParentOp()) {
    if (isa<LoopLikeOpInterface>(op) && !op->hasAttr(tile::independent_attribute) &&
        !moves_past_itself(store, op))
      return false;
  }
  return memory.loads_from(store.getView()) == 0 && memory.stores_to(store.getView()) == 1 &&
         !memory.is_ordered();
}

}  // namespace

LogicalResult require_accesses(func::FuncOp kernel) {
  const auto is_unclassified = [](Operation* op) {
    const std::optional<tile::Elements> elements = tile::elements_of(op);
    return elements && isa<RankedTensorType>(elements->type) && !access_of(op);
  };
  if (tile::has_any(kernel, is_unclassified))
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
    if (elements->by_offsets() && !isa<tile::AtomicOp>(op))
      return op->setAttr(access_attribute, with_checks(facts, op, *elements, plain));
    const bool by_host = is_known_to_host(elements->view);
    auto load = dyn_cast<tile::LoadOp>(op);
    bool may_use_tma = load && (by_host || is_worth_describing(facts, load));
    if (auto store = dyn_cast<tile::StoreOp>(op)) {
      // TMA clips a store only at the far edges, and there only between 16-byte runs.
      may_use_tma = (by_host || is_cut_short(elements->view)) && plain.getWhole() == plain.getVector() &&
                    may_complete_late(store, memory) &&
                    llvm::all_of(store.getCoordinates(), [&](Value v) { return facts.of(v).non_negative; });
    }
    op->setAttr(access_attribute,
                isa<tile::AtomicOp>(op)
                    ? AccessAttr::get(op->getContext(), plain.getMinor(), 1, 1, false, false)
                    : classify(facts, *elements, may_use_tma && architecture_of(op).has_tma()));
  });
  return success();
}

}  // namespace tilewright::compiler::gpu
