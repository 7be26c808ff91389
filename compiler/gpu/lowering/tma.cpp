// Cuts a copy between a view and a swizzled buffer into boxes, and tells the host how to describe the view.
#include "compiler/gpu/analysis/memory_use.h"
#include "compiler/gpu/lowering/lowering.h"

namespace tilewright::compiler::gpu {
namespace {

HostValue on_host(Value number) {
  if (const std::optional<int64_t> constant = getConstantIntValue(number)) return {.constant = *constant};
  return {.argument = static_cast<int>(cast<BlockArgument>(number).getArgNumber())};
}

/// Each box must start where the swizzle pattern does, every 8 rows.
int64_t rows_in_a_box(int64_t rows) {
  if (rows <= max_box_rows) return rows;
  int64_t box = max_box_rows;
  while (rows % box != 0) box -= 8;
  return box;
}

/// A described view is under 2^30 long, so a wide coordinate that is cut short still lies outside it.
Value narrow(Code& code, Value coordinate) {
  constexpr int64_t limit = int64_t{1} << 30;
  return coordinate.getType().isInteger(32) ? coordinate
                                            : code.resize(code.clamp(coordinate, -limit, limit), 32);
}

/// The map of a matrix whose end only the device knows has two dimensions that both step from row to row. The
/// first is one box long, and the box is placed so that the end falls on its edge; the second makes up the
/// rest.
Values cut_short(Code& code, const Values& position, Value end, int64_t box_rows) {
  const Value inside = code.clamp(code.sub(end, position[1]), 0, box_rows);
  return {position[0], code.sub(code.i32(box_rows), inside), code.add(position[1], inside)};
}

}  // namespace

SmallVector<int> tma_axes(tile::ViewOp view, BufferType type) {
  const int leading = static_cast<int>(view.getExtents().size()) - 2;
  SmallVector<int> axes = {leading + type.getMinor(), leading + 1 - type.getMinor()};
  llvm::append_range(axes, llvm::reverse(llvm::seq(leading)));
  return axes;
}

SmallVector<int> tma_box(tile::ViewOp view, BufferType type, int64_t rows) {
  SmallVector<int> box = {type.getSwizzle() / tile::element_bytes(type.getArray()),
                          static_cast<int>(rows_in_a_box(rows))};
  box.resize(view.getExtents().size(), 1);
  return box;
}

Value Lowering::host_map(tile::ViewOp view, BufferType type, int64_t box_rows, bool is_trimmed) {
  TensorMap map{.base_argument = on_host(view.getBase()).argument,
                .element_bytes = tile::element_bytes(type.getArray()),
                .box = ArrayRef<int>(tma_box(view, type, box_rows)).vec(),
                .swizzle_bytes = type.getSwizzle(),
                .is_trimmed = is_trimmed,
                .is_tentative = llvm::any_of(view->getUsers(), [](Operation* user) {
                  auto copy = dyn_cast<CopyInOp>(user);
                  return copy && copy.getTentative();
                })};
  if (is_cut_short(view)) {
    const HostValue stride = on_host(view.getStrides()[0]);
    map.rows_before = map.box[1];
    map.extents = {on_host(view.getExtents()[1]), {.constant = map.box[1]}, {.constant = int64_t{1} << 31}};
    map.strides = {{.constant = 1}, stride, stride};
    map.box.push_back(1);
  } else {
    for (const int axis : tma_axes(view, type)) {
      map.extents.push_back(on_host(view.getExtents()[axis]));
      map.strides.push_back(on_host(view.getStrides()[axis]));
    }
  }
  std::vector<TensorMap>& maps = threads_.launch.tensor_maps;
  const auto index = static_cast<int>(llvm::find(maps, map) - maps.begin());
  if (index == std::ssize(maps)) {
    maps.push_back(map);
    const OpBuilder::InsertionGuard guard(code_);
    code_.setInsertionPoint(partition_start_);
    producers_->add_tensor_map();
  }
  return threads_.function.getArgument(threads_.launch.argument_count + index);
}

SmallVector<TmaBox> Lowering::boxes_of(Value view_value, ValueRange coordinates, RankedTensorType tile,
                                       Value buffer, Rows rows, Value device_map) {
  auto view = view_value.getDefiningOp<tile::ViewOp>();
  const auto type = cast<BufferType>(buffer.getType());
  const int minor = type.getMinor();
  const int64_t box_columns = type.getSwizzle() / tile::element_bytes(tile);

  // The rows come in bands. A warp that copies only its own has one band for each register digit above it.
  int64_t band = tile.getDimSize(1 - minor);
  Digits bands;
  Value first_row = code_.i32(0);
  if (rows == Rows::of_block) {
    band /= threads_.launch.cluster;
    first_row = code_.mul(producers_->block_rank(), band);
  } else if (rows == Rows::of_warp) {
    const Layout layout = layout_of(tile);
    for (const Digit& digit : layout.warps()) band = std::min(band, digit.stride);
    llvm::copy_if(layout.registers(), std::back_inserter(bands),
                  [&](const Digit& digit) { return digit.axis != minor && digit.stride >= band; });
    first_row = Placement(threads_, with_layout(tile, Layout({}, {}, layout.warps()))).origin(1 - minor);
  }
  const int64_t box_rows = rows_in_a_box(band);

  const Value map = device_map ? device_map : host_map(view, type, box_rows, /*is_trimmed=*/false);
  Values corner;
  for (const int axis : tma_axes(view, type))
    corner.push_back(narrow(code_, threads_.scalar(coordinates[axis])));
  // The map of an empty view has one element, which the box must miss.
  if (device_map) corner[1] = code_.select(is_empty(view), code_.i32(1), corner[1]);

  const Value base = code_.add(threads_.scalar(buffer), code_.mul(first_row, type.getSwizzle()));
  corner[1] = code_.add(corner[1], first_row);
  SmallVector<TmaBox> boxes;
  for (int64_t panel = 0; panel * box_columns < tile.getDimSize(minor); ++panel) {
    for (int64_t index = 0; index < count_of(bands); ++index) {
      const int64_t start = position_of(bands, index, 2)[1 - minor];
      for (int64_t row = start; row < start + band; row += box_rows) {
        Values position = corner;
        position[0] = code_.add(corner[0], panel * box_columns);
        position[1] = code_.add(corner[1], row);
        if (!device_map && is_cut_short(view))
          position = cut_short(code_, position, threads_.scalar(view.getExtents()[0]), box_rows);
        boxes.push_back({map,
                         position,
                         {base, (panel * type.panel_bytes()) + (row * type.getSwizzle())},
                         rows == Rows::of_block,
                         has_streamed_contents(view)});
      }
    }
  }
  return boxes;
}

void Lowering::lower(CopyInOp copy) {
  if (!copy.getAccess().getTma()) {
    copy_by_threads(copy);
    return;
  }
  const Value full = mbarrier(copy.getRing(), threads_.scalar(copy.getSlot()), /*full=*/true);
  const auto tile = cast<RankedTensorType>(copy.getTile());
  const Value map = copy.getMap() ? threads_.scalar(copy.getMap()) : Value();
  if (copy.getTentative()) {
    code_.when(code_.equal(threads_.partition.warp, 0), [&] {
      producers_->announce(full, tile.getNumElements() * tile::element_bytes(tile));
      for (const TmaBox& box :
           boxes_of(copy.getView(), copy.getCoordinates(), tile, copy.getBuffer(), Rows::all))
        producers_->tma_load(box, full);
    });
    return;
  }
  const Rows rows = copy.getMulticast() ? Rows::of_block : Rows::all;
  for (TmaBox box : boxes_of(copy.getView(), copy.getCoordinates(), tile, copy.getBuffer(), rows, map)) {
    if (trims(copy)) {
      const BufferType type = copy.getBuffer().getType();
      const Value trimmed = host_map(copy.getView().getDefiningOp<tile::ViewOp>(), type,
                                     tile.getDimSize(1 - type.getMinor()), /*is_trimmed=*/true);
      box.tensor_map = code_.select(code_.equal(trimmed_rows(copy), 0), box.tensor_map, trimmed);
    }
    producers_->tma_load(box, full);
  }
}

void Lowering::when_issuing(Value buffer, function_ref<void()> body) {
  code_.when(
      allocation_of(buffer).getWarpPrivate() ? code_.truth(true) : code_.equal(threads_.partition.warp, 0),
      body);
}

void Lowering::lower(CopyOutOp copy) {
  when_issuing(copy.getBuffer(), [&] {
    producers_->tma_store(boxes_of(
        copy.getView(), copy.getCoordinates(), cast<RankedTensorType>(copy.getTile()), copy.getBuffer(),
        allocation_of(copy.getBuffer()).getWarpPrivate() ? Rows::of_warp : Rows::all));
  });
}

void Lowering::lower(DrainOp drain) {
  when_issuing(drain.getBuffer(), [&] { producers_->drain_tma_stores(); });
}

}  // namespace tilewright::compiler::gpu
