#include "tilewright/call.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "dsl/log_reader.h"
#include "dsl/variant_pool.h"
#include "tilewright/error.h"

namespace tilewright {
namespace {

/// The size of the kernel's largest `tiles_of` loop, unless only the device knows it.
std::optional<std::int64_t> count_tiles(const detail::Variant& variant,
                                        std::span<const std::uint64_t> slots) {
  std::int64_t most = 0;
  for (const detail::TileCount& count : variant.tile_counts()) {
    if (!count.on_host) return std::nullopt;
    const std::int64_t tiles = count.on_host->evaluate(slots);
    const int bits = count.counted_in == i32 ? 30 : 62;
    if (tiles > (std::int64_t{1} << bits)) {
      throw InputError(fmt::format("{}: {} tiles are past the limit of 2^{}; use larger tiles",
                                   variant.trace().name, tiles, bits));
    }
    most = std::max(most, tiles);
  }
  return most;
}

}  // namespace

void Call::launch(const Stream& stream) const {
  const std::string& name = variant_->trace().name;
  const Device device = stream.device();
  if (has_placeholder_) {
    if (detail::VariantPool::is_rehearsing()) return;
    throw InputError(
        fmt::format("{}: an argument has no memory; a placeholder can only be compiled for", name));
  }
  if (device_ && *device_ != device) {
    throw InputError(fmt::format("{}: the tensors are on {} and the stream is on {}; use a stream of {}",
                                 name, device_->id(), device.id(), device_->id()));
  }

  const std::span<const std::uint64_t> slots(slots_.data(), slot_count_);
  const std::optional<std::int64_t> tiles = count_tiles(*variant_, slots);
  const bool sized_by_tiles = grid_.rank() == 0 && !variant_->tile_counts().empty();
  if (sized_by_tiles ? tiles == 0 : grid_.size() == 0) return;

  const auto try_launch = [&](const detail::Executable& executable) {
    const std::int32_t programs = executable.programs_on(stream, tiles);
    if (programs == 0) return false;
    detail::GridSize grid = {sized_by_tiles ? programs : 1, 1, 1};
    for (int axis = 0; axis < grid_.rank(); ++axis) grid[axis] = static_cast<std::int32_t>(grid_[axis]);
    if (variant_->log_sites().empty()) {
      executable.launch(stream, grid, slots);
    } else {
      detail::launch_with_log(*variant_, executable, stream, grid, slots);
    }
    return true;
  };
  bool is_launched = false;
  try {
    is_launched = try_launch(variant_->executable(device));
  } catch (const detail::ClusterTooLarge&) {
    is_launched = false;
  }
  if (!is_launched && !try_launch(variant_->unclustered_executable(device)))
    throw InternalError(fmt::format("{}: the stream has no room for a single block", name));
}

KernelReport Call::prepare(Device device) const {
  const detail::Executable& usual = variant_->executable(device);
  return (usual.resident_programs() > 0 ? usual : variant_->unclustered_executable(device)).report();
}

Compiled Call::compile(std::string_view target, Stage stage) const {
  return detail::compile_trace(variant_->trace(), target, stage);
}

void Call::prebuild(std::string_view target) const { detail::prebuild_trace(variant_->trace(), target); }

}  // namespace tilewright
