#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tilewright/cache.h"
#include "tools/cli/common.h"
#include "tuner/save.h"
#include "tuner/search.h"

namespace tilewright::cli {
namespace {

const char* name_of(tuner::Reason reason) {
  if (reason == tuner::Reason::too_large) return "too_large";
  return reason == tuner::Reason::failed_to_compile ? "failed_to_compile" : "wrong_output";
}

Json to_json(const tuner::TimedConfig& timed) {
  return {{"config", config_to_json(timed.config)}, {"microseconds", timed.microseconds}};
}

void print_as_json(Json document, const tuner::SearchResult& result, const std::filesystem::path& file) {
  document["file"] = file.string();
  document["companion"] = companion_path(file).string();
  document["seconds"] = result.seconds;
  document["screened"] = result.screened;
  document["variants_compiled"] = cache_counters().compiles;
  document["winners"] = Json::array();
  for (const tuner::Winners& winners : result.winners) {
    document["winners"].push_back({{"M", winners.m},
                                   {"best", to_json(winners.best)},
                                   {"portable", to_json(winners.portable)},
                                   {"default", winners.by_default ? to_json(*winners.by_default) : Json()}});
  }
  document["rejections"] = Json::array();
  for (const tuner::Rejection& rejection : result.rejections) {
    document["rejections"].push_back({{"M", rejection.m},
                                      {"config", config_to_json(rejection.config)},
                                      {"reason", name_of(rejection.reason)},
                                      {"message", rejection.message}});
  }
  print_json(document);
}

/// A column for each knob, headed by its name.
void print_winners(const std::vector<tuner::Winners>& all) {
  std::vector<std::vector<std::string>> rows = {{"M", "default us", "portable us", "best us", "speed-up"}};
  for (const auto& [name, value] : all.front().best.config) rows[0].push_back(name);
  for (const auto& [m, best, portable, by_default] : all) {
    rows.push_back({std::to_string(m), by_default ? fmt::format("{:.2f}", by_default->microseconds) : "-",
                    fmt::format("{:.2f}", portable.microseconds), fmt::format("{:.2f}", best.microseconds),
                    by_default ? fmt::format("{:.2f}x", by_default->microseconds / best.microseconds) : "-"});
    for (const auto& [name, value] : best.config) rows.back().push_back(std::to_string(value));
  }
  print_table(rows);
}

void print_as_text(const tuner::SearchResult& result, const std::filesystem::path& file) {
  print_winners(result.winners);
  auto count = [&](tuner::Reason reason) {
    return std::ranges::count(result.rejections, reason, &tuner::Rejection::reason);
  };
  fmt::print("\n{:.1f} s; {} variants compiled; {} candidates screened\n", result.seconds,
             cache_counters().compiles, result.screened);
  fmt::print("configs rejected: {} too large, {} failed to compile, {} gave wrong output\n",
             count(tuner::Reason::too_large), count(tuner::Reason::failed_to_compile),
             count(tuner::Reason::wrong_output));
  fmt::print("wrote {}\nwrote {}\n", file.string(), companion_path(file).string());
}

bool is_searched(const std::filesystem::path& directory) {
  return std::ranges::any_of(config_directories(), [&](const std::filesystem::path& searched) {
    std::error_code missing;
    return std::filesystem::equivalent(searched, directory, missing);
  });
}

}  // namespace

int tune(const Options& options) {
  const auto workload = chosen_workload(options);
  if (workload->flops(1) == 0) throw UsageError("a dimension is 0, so there is nothing to tune");
  tuner::SearchOptions search_options{.budget_seconds = options.budget_seconds, .progress = note};
  if (!options.batch_sizes.empty()) search_options.batch_sizes = options.batch_sizes;
  const Device device = chosen_device(options, *workload, search_options.batch_sizes);

  const std::filesystem::path directory =
      options.save_path.empty() ? config_directories().front() : std::filesystem::path(options.save_path);
  const std::string name = workload->file_name(device.properties());
  check_config_file_writable(directory, name);
  note(fmt::format("tuning {} for {}", chosen_kernel(options).name, (directory / name).string()));

  const tuner::SearchResult result = tuner::search(*workload, device, search_options);
  const std::filesystem::path file =
      tuner::save_winners(*workload, device.properties(), result.winners, directory);
  if (options.json) {
    print_as_json(describe_run(options, device), result, file);
  } else {
    print_as_text(result, file);
  }
  if (!is_searched(directory))
    note(fmt::format("to use it, set TILEWRIGHT_CONFIG_DIR to {}", directory.string()));
  return exit_done;
}

}  // namespace tilewright::cli
