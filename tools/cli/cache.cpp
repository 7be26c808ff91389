// The subcommands that fill a cache and look after it.
#include "tilewright/cache.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "runtime/cache/directory.h"
#include "runtime/cache/options.h"
#include "tools/cli/command_line.h"
#include "tools/cli/output.h"
#include "tuner/prebuild/prebuild.h"

namespace tilewright::cli {
namespace {

namespace fs = std::filesystem;
using detail::InspectedEntry;
using State = InspectedEntry::State;

struct PrebuildOptions : tuner::PrebuildRequest {
  std::string cache_dir;
  bool shared = false;
  bool dry_run = false;
};

struct PruneOptions {
  std::string cache_dir;
  std::optional<std::string> max_size;
  bool other_builds = false;
};

fs::path chosen_directory(const std::string& cache_dir) {
  fs::path directory = cache_dir.empty() ? cache_directory() : fs::path(cache_dir);
  if (directory.empty()) throw UsageError("HOME is not set, so name a cache with --cache-dir");
  return directory;
}

/// A misspelt name must not pass for an empty cache.
fs::path existing_directory(const std::string& cache_dir) {
  fs::path directory = chosen_directory(cache_dir);
  std::error_code error;
  if (!cache_dir.empty() && fs::status(directory, error).type() == fs::file_type::not_found) {
    throw InputError(fmt::format("there is no cache at {}", directory.string()));
  }
  return directory;
}

std::string in_mebibytes(std::int64_t bytes) {
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / (1 << 20));
}

/// A kernel's name is any text, and must not steer the terminal.
std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return std::iscntrl(c) != 0; }, '?');
  return text;
}

const char* name_of(State state) {
  return std::array{"usable", "other build", "damaged", "unreadable"}[static_cast<int>(state)];
}

Json to_json(const InspectedEntry& entry) {
  return {{"key", entry.file.path.stem().string()},
          {"state", name_of(entry.state)},
          {"target", entry.target},
          {"assembler", entry.assembler},
          {"bytes", entry.file.bytes},
          {"description", entry.description}};
}

int prebuild(const PrebuildOptions& options, bool json) {
  const fs::path directory = chosen_directory(options.cache_dir);
  std::vector<tuner::PlannedVariant> variants = tuner::plan_prebuild(options);
  note(fmt::format("{} variants{}", variants.size(), options.dry_run ? "" : ", into " + directory.string()));
  if (!options.dry_run) tuner::prebuild(variants, directory, options.shared);

  Json listed = Json::array();
  std::map<std::string, std::map<std::string, int>> counts;
  for (const tuner::PlannedVariant& variant : variants) {
    const std::string& name = detail::variant_name(variant.trace);
    ++counts[variant.target][variant.status];
    listed.push_back({{"key", variant.key},
                      {"target", variant.target},
                      {"description", name},
                      {"status", variant.status}});
    if (variant.status == "failed") {
      listed.back()["error"] = variant.error;
      note(fmt::format("failed: {} for {}: {}", printable(name), printable(variant.target), variant.error));
    }
    if (options.dry_run && !json)
      fmt::print("{}  {}  {}\n", variant.key, printable(variant.target), printable(name));
  }
  if (json) {
    print_json({{"directory", directory.string()}, {"variants", listed}});
  } else if (!options.dry_run) {
    for (auto& [target, count] : counts) {
      fmt::print("{}: {} compiled, {} already there, {} failed\n", printable(target), count["compiled"],
                 count["present"], count["failed"]);
    }
  }
  return std::ranges::count(variants, "failed", &tuner::PlannedVariant::status) > 0 ? exit_failed : exit_done;
}

int cache_list(const std::string& cache_dir, bool json) {
  const fs::path directory = existing_directory(cache_dir);
  Json listed = Json::array();
  Table table = {{"key", "state", "target", "bytes", "variant"}};
  std::int64_t bytes = 0;
  for (const InspectedEntry& entry : detail::inspect_entries(directory)) {
    bytes += entry.file.bytes;
    listed.push_back(to_json(entry));
    table.push_back({entry.file.path.stem(), name_of(entry.state), printable(entry.target),
                     std::to_string(entry.file.bytes), printable(entry.description)});
  }
  if (json) {
    print_json({{"directory", directory.string()}, {"bytes", bytes}, {"entries", listed}});
  } else {
    if (!listed.empty()) print_table(table);
    fmt::print("{}: {} entries, {}\n", directory.string(), listed.size(), in_mebibytes(bytes));
  }
  return exit_done;
}

int cache_verify(const std::string& cache_dir, bool json) {
  const fs::path directory = existing_directory(cache_dir);
  const std::vector<InspectedEntry> entries = detail::inspect_entries(directory);
  Json faulty = Json::array();
  for (const InspectedEntry& entry : entries) {
    if (!entry.is_faulty()) continue;
    faulty.push_back(to_json(entry));
    if (!json) fmt::print("{}\n", printable(entry.description));
  }
  const auto usable = std::ranges::count(entries, State::usable, &InspectedEntry::state);
  const auto others = std::ranges::count(entries, State::other_build, &InspectedEntry::state);
  if (json) {
    print_json(
        {{"directory", directory.string()}, {"usable", usable}, {"other_build", others}, {"faulty", faulty}});
  } else {
    fmt::print("{}: {} usable, {} from other builds, {} faulty\n", directory.string(), usable, others,
               faulty.size());
  }
  if (faulty.empty()) return exit_done;
  note("`tilewright cache prune` removes damaged entries, and prebuilding again replaces them.");
  return exit_failed;
}

int cache_prune(const PruneOptions& options, bool json) {
  const std::int64_t max_bytes =
      options.max_size ? from_flags([&] { return detail::parse_byte_count(*options.max_size, "--max-size"); })
                       : cache_options().max_bytes;
  const fs::path directory = existing_directory(options.cache_dir);
  const detail::Removed removed = detail::prune_directory(directory, max_bytes, options.other_builds);
  const std::vector<detail::EntryFile> left = detail::list_entries(directory);
  std::int64_t bytes = 0;
  for (const detail::EntryFile& file : left) bytes += file.bytes;
  if (json) {
    print_json({{"directory", directory.string()},
                {"removed_files", removed.files},
                {"removed_bytes", removed.bytes},
                {"entries", left.size()},
                {"bytes", bytes}});
  } else {
    fmt::print("{}: removed {} files, {}; {} entries are left, {}\n", directory.string(), removed.files,
               in_mebibytes(removed.bytes), left.size(), in_mebibytes(bytes));
  }
  return exit_done;
}

void add_cache_dir(CLI::App& app, std::string& cache_dir) {
  app.add_option("--cache-dir", cache_dir, "Default: $TILEWRIGHT_CACHE_DIR, or the user's cache");
}

void add_prebuild(CommandLine& line) {
  auto [app, options] = line.add(line.root, "prebuild", "Fill a cache, with no GPU", prebuild);
  line.add_kernel(app, options.shapes.subject);
  const auto add_list = [&](const std::string& flag, std::vector<std::string>& values,
                            const std::string& help) {
    return add_repeated(app, flag, values, help + "; may be repeated");
  };
  add_model(app, options.shapes);
  add_list("--configs", options.config_folders, "A folder of config files: take their shapes and devices");
  add_list("--manifest", options.manifests, "Variants that a program recorded with TILEWRIGHT_RECORD");
  add_list("--host-options", options.host_options, "Those that the program passes, such as dependent-launch")
      ->delimiter(',');
  add_list("--target", options.targets, "All known devices of sm_90a, gfx942, cpu, ...")->delimiter(',');
  add_list("--device-name", options.device_names, "A GPU that `devices --known` lists")->delimiter(',');
  add_list("--device", options.device_ids, "A device that is here, such as cuda:0")->delimiter(',');
  app.add_option("--processors", options.processors, "With --device-name and --target: another GPU's SMs")
      ->check(CLI::Range(1, 1 << 16));
  app.add_option("--max-M", options.max_m, "The largest batch size to cover")
      ->check(batch_size_from(1))
      ->capture_default_str();
  add_cache_dir(app, options.cache_dir);
  app.add_flag("--shared", options.shared, "Let all users read the cache");
  app.add_flag("--dry-run", options.dry_run, "List the variants, and compile nothing");
}

}  // namespace

void add_prebuild_and_cache(CommandLine& line) {
  add_prebuild(line);
  CLI::App& cache = *line.root.add_subcommand("cache", "Look after a cache")->require_subcommand(1);
  std::apply(add_cache_dir, line.add(cache, "list", "List the entries, the latest used first", cache_list));
  std::apply(add_cache_dir, line.add(cache, "verify", "Check every entry, and change nothing", cache_verify));
  auto [prune, options] = line.add(cache, "prune", "Remove damaged entries, and keep to a size", cache_prune);
  add_cache_dir(prune, options.cache_dir);
  prune.add_option("--max-size", options.max_size, "Such as 500M, or 0. Default: the cache's limit");
  prune.add_flag("--other-builds", options.other_builds, "Also remove what this build cannot use");
}

}  // namespace tilewright::cli
