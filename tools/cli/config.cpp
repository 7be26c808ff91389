#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "runtime/config/problem.h"
#include "runtime/support/files.h"
#include "tools/cli/command_line.h"
#include "tools/cli/output.h"
#include "tuner/engines/engines.h"
#include "tuner/measure/retiming.h"
#include "tuner/operations/config_files.h"
#include "tuner/search/merge.h"

namespace tilewright::cli {
namespace {

using Paths = std::vector<std::string>;

struct ShowOptions {
  Paths file;
  std::int64_t m = 0;
};

struct TimeOptions {
  Paths files;
  std::string device = "auto";
};

struct MergeOptions {
  Paths files;
  std::string save_path;
};

const char* companion_state(const ConfigFile& file) {
  if (file.companion) return "current";
  return file.edited_since_tuning ? "outdated" : "none";
}

int config_show(const ShowOptions& options, bool /*json*/) {
  const ConfigFile file = tuner::read_valid_file(options.file.front());
  if (!file.companion_error.empty()) note("ignoring the companion: " + file.companion_error);
  if (file.edited_since_tuning)
    note("ignoring the companion, because the file was edited after it was tuned");
  const StoredTable& table = file.preferred();
  const auto leave_to_model = [&](const std::string& reason) {
    note(fmt::format("{} {}, so the cost model chooses", table.path.string(), reason));
    print_json(Json::object());
    return exit_done;
  };
  if (table.rows.empty()) return leave_to_model("has no entries");
  // The keys of these files need not be batch sizes.
  const std::string name = table.path.filename().string();
  const bool has_other_keys = name.starts_with("lora_") || name.starts_with(own_kernel_prefix);
  const ConfigRow* row =
      has_other_keys ? &nearest_row(table.rows, options.m) : serving_row(table.rows, options.m);
  if (row == nullptr) return leave_to_model(fmt::format("has no entry near {}", options.m));
  if (yields_to_model(gain_of(*row), row->m, options.m) && !name.starts_with(own_kernel_prefix)) {
    return leave_to_model(fmt::format("records its entry \"{}\" as {} than the default", row->m,
                                      gain_of(*row) == Gain::negative ? "slower" : "no faster"));
  }
  note(fmt::format("entry \"{}\" of {}", row->m, table.path.string()));
  for (const ConfigRow& other : row->others) {
    const std::string_view flags = recorded(other, "flags");
    note(fmt::format("for another problem ({}): {}", flags.empty() ? recorded(other, "operands") : flags,
                     other.config.to_json()));
  }
  print_json(config_to_json(row->config));
  return exit_done;
}

int config_check(const Paths& paths, bool json) {
  Json results = Json::array();
  int status = exit_done;
  for (const std::string path : tuner::files_named(paths)) {
    try {
      const ConfigFile file = tuner::read_intact_file(path);
      const std::size_t entries = file.own.rows.size();
      results.push_back(
          {{"file", path}, {"valid", true}, {"entries", entries}, {"companion", companion_state(file)}});
      if (!json)
        fmt::print("ok       {} ({} entries; companion: {})\n", path, entries, companion_state(file));
    } catch (const Error& error) {
      status = exit_failed;
      note(error.what());
      results.push_back({{"file", path}, {"valid", false}, {"message", error.what()}});
      if (!json) fmt::print("invalid  {}\n", path);
    }
  }
  if (json) print_json(results);
  return status;
}

Json to_json(const tuner::RetimedEntry& row) {
  Json result = {{"file", row.path.string()},
                 {"M", row.entry.m},
                 {"status", row.status()},
                 {"config", config_to_json(row.entry.config)},
                 {"recorded_microseconds", row.entry.microseconds}};
  if (row.entry.workload) result["parameters"] = row.entry.workload->flags();
  if (!row.fault.empty()) result["message"] = row.fault;
  if (row.microseconds) {
    result["microseconds"] = *row.microseconds;
    result["report"] = report_to_json(row.report);
  }
  return result;
}

void print_as_text(const std::vector<tuner::RetimedEntry>& rows) {
  Table table = {{"M", "recorded us", "now us", "ratio", "registers", "spilled B", "file"}};
  std::map<std::string, int> counts;
  for (const tuner::RetimedEntry& row : rows) {
    const std::string name = row.path.filename();
    ++counts[row.status()];
    if (!row.fault.empty()) fmt::print("failed at M={} in {}: {}\n", row.entry.m, name, row.fault);
    if (!row.is_slower()) continue;
    table.push_back({std::to_string(row.entry.m), fmt::format("{:.2f}", row.entry.microseconds),
                     fmt::format("{:.2f}", *row.microseconds),
                     fmt::format("{:.2f}", *row.microseconds / row.entry.microseconds),
                     figure_text(row.report.registers), figure_text(row.report.spilled_bytes), name});
  }
  if (table.size() > 1) print_table(table);
  fmt::print("{} ok; {} more than {:.0f}% slower than recorded; {} failed\n", counts["ok"], counts["slower"],
             (tuner::tolerated_ratio - 1) * 100, counts["failed"]);
  if (counts["skipped"] > 0)
    fmt::print("{} skipped, since they do not record their flags. Tune them again.\n", counts["skipped"]);
}

int config_time(const TimeOptions& options, bool json) {
  const Device device = from_flags([&] { return Device::parse(options.device); });
  note(describe(device));
  const std::vector<tuner::RetimedEntry> rows =
      tuner::time_again(options.files.empty() ? Paths{config_directories().back()} : options.files, device);
  Json results = Json::array();
  int status = exit_done;
  for (const tuner::RetimedEntry& row : rows) {
    results.push_back(to_json(row));
    if (row.is_slower() || !row.fault.empty()) status = exit_failed;
  }
  if (json) {
    print_json({{"device", device.id()}, {"device_name", device.properties().name}, {"results", results}});
  } else {
    print_as_text(rows);
  }
  return status;
}

int config_merge(const MergeOptions& options, bool json) {
  Json results = Json::array();
  tuner::merge_config_files(options.files, options.save_path,
                            [&](const std::string& path, std::size_t sources) {
                              const std::size_t entries = read_config_file(path).own.rows.size();
                              results.push_back({{"file", path}, {"sources", sources}, {"entries", entries}});
                              if (!json) fmt::print("wrote {} ({} entries)\n", path, entries);
                            });
  if (json) print_json({{"files", results}});
  return exit_done;
}

int config_export(const tuner::ExportRequest& options, bool json) {
  const tuner::ExportPlan plan = tuner::plan_export(options);
  Json written = Json::array();
  for (const auto& [target, text] : plan.texts) {
    detail::save_file(target, text);
    written.push_back(target.string());
    if (!json) fmt::print("wrote {}\n", target.string());
  }
  if (json) print_json({{"files", written}, {"timed_on_tilewright", plan.timed_on_ours}});
  std::ranges::for_each(plan.advice, note);
  return exit_done;
}

}  // namespace

void add_config(CommandLine& line) {
  CLI::App& config =
      *line.root.add_subcommand("config", "Inspect, merge and export config files")->require_subcommand(1);
  const auto add_files = [](CLI::App& app, Paths& files) {
    app.add_option("FILE", files, "Files, or folders of them")->required();
  };

  auto [showing, shown] = line.add(config, "show", "Print the entry that a batch size gets", config_show);
  showing.add_option("FILE", shown.file)->required()->expected(1);
  showing.add_option("--M", shown.m, "The batch size")->required()->check(batch_size_from(0));

  auto [checking, checked] =
      line.add(config, "check", "Validate config files and their companions", config_check);
  add_files(checking, checked);
  add_library(checking);

  auto [timing, timed] =
      line.add(config, "time", "Time the winners again, and list those that have slowed", config_time);
  timing.add_option("FILE", timed.files, "Files, or folders of them. Default: the shipped files");
  add_device(timing, timed.device);
  add_library(timing);

  auto [merging, merged] = line.add(config, "merge", "Combine config files of the same name", config_merge);
  add_files(merging, merged.files);
  add_library(merging);
  merging.add_option("-o,--save-path", merged.save_path, "The folder to write in")->required();

  auto [exporting, exported] =
      line.add(config, "export", "Write config files for SGLang or vLLM", config_export);
  add_files(exporting, exported.files);
  exporting.add_option("-o,--save-path", exported.save_path, "The folder to write in");
  exporting.add_flag("--install", exported.install, "Write where the installed engine looks instead")
      ->excludes("--save-path");
  exporting.add_option("--engine", exported.engine)->required()->check(CLI::IsMember({"sglang", "vllm"}));
  exporting.add_flag("--force", exported.force, "Replace files that differ");
}

}  // namespace tilewright::cli
