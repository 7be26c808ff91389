#include "tuner/search/merge.h"

#include "runtime/config/json.h"
#include "runtime/config/names.h"
#include "runtime/support/files.h"
#include "tuner/operations/catalog.h"
#include "tuner/operations/config_files.h"
#include "tuner/usage.h"

namespace tilewright::tuner {
namespace {

/// What the timings of two runs can differ by for one config, beyond each run's own spread.
constexpr double noise_between_runs = 0.05;

bool are_comparable(const ConfigRow& one, const ConfigRow& other, bool has_sizes_not_in_name) {
  if (!one.measurement || !other.measurement) return false;
  // Not every companion records the flags.
  const bool has_flags = !recorded(one, "flags").empty() && !recorded(other, "flags").empty();
  if (!has_flags && has_sizes_not_in_name) return false;
  const auto agree = [&](const char* item) { return recorded(one, item) == recorded(other, item); };
  return (has_flags ? have_same_flags(one, other) : agree("operands")) && agree("device") &&
         agree("l2_policy");
}

/// Whether `theirs` is faster beyond the noise, by the time that `time_of` picks. They are comparable.
template <typename Time>
bool is_faster(const ConfigRow& theirs, const ConfigRow& ours, Time Measurement::* time_of) {
  const std::optional<double> their_time = (*theirs.measurement).*time_of;
  const std::optional<double> our_time = (*ours.measurement).*time_of;
  const double noise = std::max(
      {noise_between_runs, theirs.measurement->spread.value_or(0), ours.measurement->spread.value_or(0)});
  return their_time && our_time && *their_time * (1 + noise) < *our_time;
}

/// A sibling has the entry of a row's latest problem alone. Returns whether it took that of `earlier`.
bool keep_faster_entry(const ConfigFile& earlier, const ConfigRow& theirs, ConfigFile& later, ConfigRow& ours,
                       std::int64_t key) {
  const auto their_entry = std::ranges::find(earlier.own.rows, key, &ConfigRow::m);
  const auto our_entry = std::ranges::find(later.own.rows, key, &ConfigRow::m);
  if (their_entry == earlier.own.rows.end() || our_entry == later.own.rows.end() ||
      !is_faster(theirs, ours, &Measurement::portable_microseconds)) {
    return false;
  }
  *our_entry = *their_entry;
  ours.measurement->portable_microseconds = theirs.measurement->portable_microseconds;
  return true;
}

/// For rows that were timed with no sight of each other, such as two runs'. Where `earlier` was clearly
/// faster on the same problem and device, its entries take the place of those in `later`. Returns their batch
/// sizes.
std::vector<std::int64_t> keep_faster_rows(const ConfigFile& earlier, ConfigFile& later,
                                           const Workload& workload, bool has_sizes_not_in_name) {
  std::vector<std::int64_t> kept;
  for (ConfigRow& row : later.companion->rows) {
    const auto rivals = std::ranges::find(earlier.companion->rows, row.m, &ConfigRow::m);
    if (rivals == earlier.companion->rows.end()) continue;
    bool keeps = are_comparable(*rivals, row, has_sizes_not_in_name) &&
                 keep_faster_entry(earlier, *rivals, later, row, workload.portable_key(row.m));
    auto keep_faster_winner = [&](ConfigRow& ours) {
      for (const ConfigRow& theirs : each_problem(*rivals)) {
        if (!are_comparable(theirs, ours, has_sizes_not_in_name) ||
            !is_faster(theirs, ours, &Measurement::microseconds))
          continue;
        const std::optional<double> portable = ours.measurement->portable_microseconds;
        ours.config = theirs.config;
        ours.measurement.emplace(*theirs.measurement).portable_microseconds = portable;
        keeps = true;
      }
    };
    keep_faster_winner(row);
    std::ranges::for_each(row.others, keep_faster_winner);
    if (keeps) kept.push_back(row.m);
  }
  return kept;
}

/// The batch sizes at which `later` replaces a winner that may be another problem's, for all that they
/// record.
std::vector<std::int64_t> rows_of_unknown_problems(const ConfigFile& earlier, const ConfigFile& later) {
  std::vector<std::int64_t> replaced;
  for (const ConfigRow& row : later.companion->rows) {
    const auto rivals = std::ranges::find(earlier.companion->rows, row.m, &ConfigRow::m);
    if (rivals == earlier.companion->rows.end()) continue;
    const auto is_replaced = [&](const ConfigRow& theirs) {
      return theirs.measurement && recorded(theirs, "flags").empty() &&
             std::ranges::any_of(each_problem(row), [&](const ConfigRow& ours) {
               return is_same_problem(theirs, ours) && theirs.config != ours.config;
             });
    };
    if (std::ranges::any_of(each_problem(*rivals), is_replaced)) replaced.push_back(row.m);
  }
  return replaced;
}

/// Runs that saved elsewhere never met each other's winners, nor those at the destination.
void keep_what_is_faster(std::vector<ConfigFile>& files, const std::filesystem::path& directory,
                         const std::string& name) {
  if (is_unknown_kernels_file(name)) return;  // There is no workload to compare them by.
  const LibraryKernel& kernel = kernel_of_config_file(name);
  const auto workload = kernel.workload();
  std::vector<ConfigFile> earlier;
  if (const auto path = find_config_file(directory, name)) earlier.push_back(read_config_file(*path));
  for (ConfigFile& file : files) {
    for (const ConfigFile& rival : earlier) {
      if (!rival.companion || !file.companion) continue;
      const std::vector<std::int64_t> kept =
          keep_faster_rows(rival, file, *workload, kernel.has_sizes_not_in_name);
      if (const auto lost = rows_of_unknown_problems(rival, file); !lost.empty()) {
        note(fmt::format(
            "at M={}, what {} has replaces what {} has. Their companions do not record all of the "
            "problem's flags; if those differ, tune the earlier problem again",
            fmt::join(lost, ","), file.own.path.string(), rival.own.path.string()));
      }
      if (kept.empty()) continue;
      note(fmt::format("at M={}, keeping what {} has, which was timed faster than what {} has",
                       fmt::join(kept, ","), rival.own.path.string(), file.own.path.string()));
    }
    earlier.push_back(file);
  }
}

}  // namespace

void merge_config_files(
    const std::vector<std::string>& paths, const std::filesystem::path& directory,
    const std::function<void(const std::filesystem::path&, std::size_t sources)>& merged) {
  // All are read before any is written, so that a bad one changes nothing.
  std::map<std::string, std::vector<ConfigFile>> by_name;
  for (const std::filesystem::path& path : without_shadowed(files_named(paths))) {
    ConfigFile file = read_intact_file(path);
    if (is_companion(detail::read_file(path, max_config_bytes))) {
      throw InputError(fmt::format(
          "{} is a companion. Name the file in the folder above, which brings it along.", path.string()));
    }
    by_name[sglang_spelling(path.filename().string())].push_back(std::move(file));
  }
  for (const auto& [name, files] : by_name) check_config_file_writable(directory, name);

  for (auto& [name, files] : by_name) {
    keep_what_is_faster(files, directory, name);
    ConfigTable portable;
    ConfigTable best;
    for (const ConfigFile& file : files) {
      portable.insert(portable.end(), file.own.rows.begin(), file.own.rows.end());
      best.insert(best.end(), file.preferred().rows.begin(), file.preferred().rows.end());
    }
    // A companion would pass off an engine's file as timed on our kernel.
    if (std::ranges::none_of(files, [](const ConfigFile& file) { return file.companion.has_value(); }))
      best.clear();
    merge_into_config_file(directory, name, portable, best);
    merged(directory / name, files.size());
  }
}

}  // namespace tilewright::tuner
