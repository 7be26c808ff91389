#include "tilewright/call.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "dsl/launch/variant_pool.h"
#include "tilewright/error.h"

namespace tilewright {
namespace {

/// The size of the kernel's largest `tiles_of` loop, unless only the device knows it.
std::optional<std::int64_t> count_tiles(const detail::Variant& variant,
                                        std::span<const std::uint64_t> slots) {
  std::int64_t most = 0;
  for (const detail::TileCount& count : variant.usage().tile_counts) {
    if (!count.on_host) return std::nullopt;
    const std::int64_t tiles = count.on_host->evaluate(slots);
    const int bits = count.counted_in == i32 ? 30 : 62;
    if (tiles == detail::HostExpression::overflow) {
      throw InputError(
          fmt::format("{}: the number of tiles, or an extent of tiles_of, overflows; compute it in i64",
                      variant.trace().name));
    }
    if (tiles > (std::int64_t{1} << bits)) {
      throw InputError(fmt::format("{}: {} tiles are past the limit of 2^{}; use larger tiles",
                                   variant.trace().name, tiles, bits));
    }
    most = std::max(most, tiles);
  }
  return most;
}

/// Refuses a grid with which work would be left undone, or be done several times.
void check_grid(const detail::Variant& variant, const Shape& grid) {
  const detail::Usage& usage = variant.usage();
  if (grid.rank() == 0 && usage.program_ids == 0 && !usage.each_program_updates) return;
  const std::string& name = variant.trace().name;
  const bool has_tiles = !usage.tile_counts.empty();
  if (grid.rank() == 0 && !has_tiles && usage.program_ids != 0) {
    throw InputError(fmt::format(
        "{}: the kernel uses program_id, but has no grid; set LaunchOptions::grid, or loop with tiles_of",
        name));
  }
  // With atomics, programs that have no id can still tell themselves apart.
  const bool repeats_update = usage.updated != 0 ? usage.program_ids != 0 : usage.each_program_updates;
  if (has_tiles && usage.each_program_updates && usage.updated == 0 && usage.program_ids == 0 &&
      grid != Shape{1}) {
    throw InputError(
        fmt::format("{}: every program would update memory in place, outside tiles_of; do that only where "
                    "program_id(0) is 0",
                    name));
  }
  for (int axis = has_tiles ? 1 : 0; axis < 3; ++axis) {
    const bool has_id = ((usage.program_ids >> axis) & 1U) != 0;
    // A kernel that asks how many programs there are is taken to be right for one.
    if (axis >= grid.rank() && has_id && ((usage.program_counts >> axis) & 1U) == 0) {
      throw InputError(
          fmt::format("{}: the kernel uses program_id({}), but the grid has no such axis; give its extent, "
                      "even if that is 1",
                      name, axis));
    }
    if (axis < grid.rank() && grid[axis] > 1 && !has_id && (has_tiles || repeats_update)) {
      throw InputError(
          fmt::format("{0}: the grid is {1}, but the kernel never uses program_id({2}), so {3} programs "
                      "would do the same work. {4}",
                      name, grid.to_string(), axis, grid[axis],
                      has_tiles ? "tiles_of shares its tiles along the first axis only; leave the grid empty"
                                : "Use it, or make that extent 1"));
    }
  }
}

void check_loop_ends(const detail::Variant& variant, std::span<const std::uint64_t> slots) {
  for (const detail::HostExpression::Pointer& end : variant.usage().loop_ends) {
    if (end->evaluate(slots) - 1 <= INT32_MAX) continue;
    throw InputError(fmt::format(
        "{}: the stop of a range, plus its step, overflows i32; give it an i64 start", variant.trace().name));
  }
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

  check_grid(*variant_, grid_);
  const std::span<const std::uint64_t> slots(slots_.data(), slot_count_);
  check_loop_ends(*variant_, slots);
  const std::optional<std::int64_t> tiles = count_tiles(*variant_, slots);
  const bool sized_by_tiles = grid_.rank() == 0 && !variant_->usage().tile_counts.empty();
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
