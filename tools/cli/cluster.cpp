#include "tools/cli/cluster.h"

#include <fmt/format.h>

#include "runtime/hash.h"
#include "tools/cli/common.h"
#include "tools/cli/python.h"
#include "tuner/report.h"
#include "tuner/result_json.h"
#include "tuner/save.h"

namespace tilewright::cli {
namespace {

namespace fs = std::filesystem;

/// Of a `tune` for this shape alone, which reads no file: the nodes need not see this machine's.
std::vector<std::string> flags_for(const tuner::Job& job, const Options& options) {
  std::vector<std::string> words = {job.subject.kernel};
  for (const auto& [flag, value] : job.subject.parameters)
    words.push_back(fmt::format("--{}={}", flag, value));
  words.push_back(fmt::format("--batch-sizes={}", fmt::join(job.batch_sizes, ",")));
  if (!options.engine.empty()) words.push_back("--subject=" + options.engine);
  if (options.exhaustive) words.emplace_back("--exhaustive");
  return words;
}

/// Returns the share's result, with the paths that its files have here.
Json save_share(const Json& share, const fs::path& directory) {
  Json result = share.at("result");
  const fs::path file = directory / fs::path(result.at("file").get<std::string>()).filename();
  const ConfigTable portable = parse_config_table(share.at("file_text").get<std::string>());
  if (share.contains("companion_text")) {
    merge_into_config_file(directory, file.filename(), portable,
                           parse_companion(share["companion_text"].get<std::string>()).table);
    result["companion"] = companion_path(file).string();
  } else {
    tuner::save_without_companion(portable, file);
  }
  result["file"] = file.string();
  if (share.contains("resumed")) result["resumed"] = std::exchange(result["screened"], 0);
  return result;
}

void print_share(const Json& result) {
  std::vector<tuner::Winners> winners;
  for (const Json& row : result.at("winners")) winners.push_back(tuner::winners_from_json(row));
  print_table(tuner::tabulate(winners));
  fmt::print("wrote {}\n\n", result.at("file").get<std::string>());
}

}  // namespace

int tune_on_cluster(const Options& options, const std::vector<tuner::Job>& jobs,
                    const tuner::RunOptions& run) {
  if (options.device != "auto" && options.device != "cpu")
    throw UsageError("--ray takes every GPU of the cluster, or its CPUs with --device cpu");
  Json request = {{"action", "spread"},
                  {"address", options.ray->empty() ? "auto" : *options.ray},
                  {"device", options.device},
                  {"program", fs::read_symlink("/proc/self/exe").string()},
                  {"version", "tilewright " TILEWRIGHT_VERSION},
                  {"batch_size_count", jobs.front().batch_sizes.size()},
                  {"space", Json::array()}};
  for (const tuner::Job& job : jobs) request["shapes"].push_back(flags_for(job, options));
  for (const Config& config : run.space) request["space"].push_back(config_to_json(config));
  const fs::path receipts =
      companion_path(run.directory / (detail::hash_hex(to_one_line(request["shapes"])) + ".shares"));
  create_config_directory(receipts);
  request["folder"] = receipts.string();
  request["budget"] = run.budget_seconds ? Json(*run.budget_seconds) : Json();
  request["timeout"] = run.timeout_seconds ? Json(*run.timeout_seconds) : Json();

  Python python;
  Json document = {{"files", Json::array()}, {"failures", Json::array()}};
  // The answer to the request itself comes last.
  for (Json share = python.ask(request); !share.contains("id"); share = python.receive()) {
    if (share.contains("failure")) {
      note("tilewright: " + document["failures"].emplace_back(share["failure"]).get<std::string>());
    } else {
      const Json& result = document["files"].emplace_back(save_share(share, run.directory / options.engine));
      if (!options.json) print_share(result);
    }
  }
  if (options.json) print_json(document);
  if (!document["failures"].empty()) return exit_failed;
  std::error_code ignored;
  fs::remove_all(receipts, ignored);
  return exit_done;
}

}  // namespace tilewright::cli
