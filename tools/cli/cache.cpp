// The subcommands that fill a cache and look after it.
#include "tilewright/cache.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cctype>

#include "runtime/cache/directory.h"
#include "runtime/cache/options.h"
#include "runtime/cache/prebuild.h"
#include "tools/cli/common.h"
#include "tools/cli/prebuild_plan.h"
#include "tuner/workers/parallel.h"

namespace tilewright::cli {
namespace {

namespace fs = std::filesystem;

fs::path chosen_directory(const Options& options) {
  fs::path directory = options.cache_dir.empty() ? cache_directory() : fs::path(options.cache_dir);
  if (directory.empty()) throw UsageError("HOME is not set, so name a cache with --cache-dir");
  return directory;
}

/// A misspelt name must not pass for an empty cache.
fs::path existing_directory(const Options& options) {
  fs::path directory = chosen_directory(options);
  std::error_code error;
  if (!options.cache_dir.empty() && fs::status(directory, error).type() == fs::file_type::not_found) {
    throw InputError(fmt::format("there is no cache at {}", directory.string()));
  }
  return directory;
}

std::int64_t total_bytes(const std::vector<detail::EntryFile>& files) {
  std::int64_t bytes = 0;
  for (const detail::EntryFile& file : files) bytes += file.bytes;
  return bytes;
}

std::string in_mebibytes(std::int64_t bytes) {
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / (1 << 20));
}

/// A kernel's name is any text, and must not steer the terminal.
std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return std::iscntrl(c) != 0; }, '?');
  return text;
}

struct Outcome {
  std::string status = "planned";  ///< Or compiled, present, failed.
  std::string error;
};

std::vector<Outcome> build_all(const std::vector<detail::RecordedVariant>& variants,
                               const fs::path& directory) {
  std::vector<Outcome> outcomes(variants.size());
  std::atomic<std::size_t> done = 0;
  tuner::parallel_for(variants.size(), [&](std::size_t i) {
    try {
      const bool compiled = detail::prebuild_into(directory, variants[i].trace, variants[i].target,
                                                  detail::call_installed_compiler);
      outcomes[i].status = compiled ? "compiled" : "present";
    } catch (const SystemError&) {
      throw;  // No variant's fault, so the rest would fail too.
    } catch (const Error& error) {
      outcomes[i] = {"failed", error.what()};
    }
    if (const std::size_t count = ++done; count % 50 == 0)
      note(fmt::format("{} of {}", count, variants.size()));
  });
  return outcomes;
}

void open_to_all_users(const fs::path& directory) {
  constexpr auto read = fs::perms::group_read | fs::perms::others_read;
  fs::permissions(directory, read | fs::perms::group_exec | fs::perms::others_exec, fs::perm_options::add);
  for (const detail::EntryFile& file : detail::list_entries(directory)) {
    fs::permissions(file.path, read, fs::perm_options::add);
  }
}

struct Inspected {
  enum class State : std::uint8_t { usable, other_build, damaged, unreadable };

  detail::EntryFile file;
  State state = State::usable;
  std::string target = "?";
  std::string description = {};  ///< The variant, or what is wrong.
  std::string assembler = {};

  bool is_faulty() const { return state == State::damaged || state == State::unreadable; }
  const char* state_name() const {
    return std::array{"usable", "other build", "damaged", "unreadable"}[static_cast<int>(state)];
  }
};

Inspected inspect(const detail::EntryFile& file) {
  using enum Inspected::State;
  try {
    const detail::Entry entry = detail::read_entry(file.path);
    return {file, entry.compiler == detail::own_compiler() ? usable : other_build, entry.image.target,
            entry.signature.empty() ? entry.image.name : entry.signature, entry.image.assembler};
  } catch (const detail::OtherFormatError& error) {
    return {.file = file, .state = other_build, .description = error.what()};
  } catch (const InputError& error) {
    return {.file = file, .state = damaged, .description = error.what()};
  } catch (const SystemError& error) {
    return {.file = file, .state = unreadable, .description = error.what()};
  }
}

std::vector<Inspected> inspect_all(const fs::path& directory) {
  std::vector<Inspected> entries;
  for (const detail::EntryFile& file : detail::list_entries(directory)) {
    Inspected entry = inspect(file);
    std::error_code error;
    const bool was_evicted_meanwhile = entry.is_faulty() && !fs::exists(file.path, error) && !error;
    if (!was_evicted_meanwhile) entries.push_back(std::move(entry));
  }
  return entries;
}

Json to_json(const Inspected& entry) {
  return {{"key", entry.file.path.stem().string()},
          {"state", entry.state_name()},
          {"target", entry.target},
          {"assembler", entry.assembler},
          {"bytes", entry.file.bytes},
          {"description", entry.description}};
}

}  // namespace

int prebuild(const Options& options) {
  const fs::path directory = chosen_directory(options);
  const std::vector<detail::RecordedVariant> variants = plan_prebuild(options);
  note(fmt::format("{} variants, into {}", variants.size(), directory.string()));
  std::vector<Outcome> outcomes(variants.size());
  if (!options.dry_run) {
    if (options.shared) fs::create_directories(directory);  // Its parents must not be private either.
    outcomes = build_all(variants, directory);
    if (options.shared) open_to_all_users(directory);
  }

  Json listed = Json::array();
  std::map<std::string, std::map<std::string, int>> counts;
  bool has_failed = false;
  for (std::size_t i = 0; i < variants.size(); ++i) {
    const auto& [trace, target] = variants[i];
    const std::string& name = detail::variant_name(trace);
    const std::string key = detail::cache_key(trace, target);
    ++counts[target][outcomes[i].status];
    listed.push_back(
        {{"key", key}, {"target", target}, {"description", name}, {"status", outcomes[i].status}});
    if (outcomes[i].status == "failed") {
      has_failed = true;
      listed.back()["error"] = outcomes[i].error;
      note(fmt::format("failed: {} for {}: {}", printable(name), printable(target), outcomes[i].error));
    }
    if (options.dry_run && !options.json) fmt::print("{}  {}  {}\n", key, printable(target), printable(name));
  }
  if (options.json) {
    print_json({{"directory", directory.string()}, {"variants", listed}});
  } else if (!options.dry_run) {
    for (auto& [target, count] : counts) {
      fmt::print("{}: {} compiled, {} already there, {} failed\n", printable(target), count["compiled"],
                 count["present"], count["failed"]);
    }
  }
  return has_failed ? exit_failed : exit_done;
}

int cache_list(const Options& options) {
  const fs::path directory = existing_directory(options);
  Json listed = Json::array();
  std::vector<std::vector<std::string>> table = {{"key", "state", "target", "bytes", "variant"}};
  std::int64_t bytes = 0;
  for (const Inspected& entry : inspect_all(directory)) {
    bytes += entry.file.bytes;
    listed.push_back(to_json(entry));
    table.push_back({entry.file.path.stem(), entry.state_name(), printable(entry.target),
                     std::to_string(entry.file.bytes), printable(entry.description)});
  }
  if (options.json) {
    print_json({{"directory", directory.string()}, {"bytes", bytes}, {"entries", listed}});
  } else {
    if (!listed.empty()) print_table(table);
    fmt::print("{}: {} entries, {}\n", directory.string(), listed.size(), in_mebibytes(bytes));
  }
  return exit_done;
}

int cache_verify(const Options& options) {
  const fs::path directory = existing_directory(options);
  const std::vector<Inspected> entries = inspect_all(directory);
  Json faulty = Json::array();
  for (const Inspected& entry : entries) {
    if (!entry.is_faulty()) continue;
    faulty.push_back(to_json(entry));
    if (!options.json) fmt::print("{}\n", printable(entry.description));
  }
  const auto usable = std::ranges::count(entries, Inspected::State::usable, &Inspected::state);
  const auto others = std::ranges::count(entries, Inspected::State::other_build, &Inspected::state);
  if (options.json) {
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

int cache_prune(const Options& options) {
  const std::int64_t max_bytes =
      options.max_size ? from_flags([&] { return detail::parse_byte_count(*options.max_size, "--max-size"); })
                       : cache_options().max_bytes;
  const fs::path directory = existing_directory(options);
  detail::Removed removed;
  for (const Inspected& entry : inspect_all(directory)) {
    if (entry.state == Inspected::State::damaged ||
        (options.other_builds && entry.state == Inspected::State::other_build)) {
      detail::remove_entry(entry.file, removed);
    }
  }
  detail::trim_directory(directory, max_bytes, removed);
  const std::vector<detail::EntryFile> left = detail::list_entries(directory);
  if (options.json) {
    print_json({{"directory", directory.string()},
                {"removed_files", removed.files},
                {"removed_bytes", removed.bytes},
                {"entries", left.size()},
                {"bytes", total_bytes(left)}});
  } else {
    fmt::print("{}: removed {} files, {}; {} entries are left, {}\n", directory.string(), removed.files,
               in_mebibytes(removed.bytes), left.size(), in_mebibytes(total_bytes(left)));
  }
  return exit_done;
}

}  // namespace tilewright::cli
