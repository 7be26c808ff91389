#include "tuner/workers/cluster.h"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/config/names.h"
#include "runtime/config/search.h"
#include "runtime/support/files.h"
#include "runtime/support/hash.h"
#include "tuner/search/save.h"
#include "tuner/usage.h"
#include "tuner/workers/python.h"

namespace tilewright::tuner {
namespace {

namespace fs = std::filesystem;

/// Of a `tune` for this shape alone, which reads no file but a user's library: the nodes need not see this
/// machine's.
std::vector<std::string> flags_for(const Job& job, const RunOptions& run, const ClusterOptions& cluster) {
  std::vector<std::string> words = {job.subject.kernel};
  for (const auto& [flag, value] : job.subject.parameters)
    words.push_back(fmt::format("--{}={}", flag, value));
  words.push_back(fmt::format("--batch-sizes={}", fmt::join(job.batch_sizes, ",")));
  if (!cluster.engine.empty()) words.push_back("--subject=" + cluster.engine);
  if (!cluster.library.empty()) words.push_back("--library=" + cluster.library);
  if (run.exhaustive) words.emplace_back("--exhaustive");
  return words;
}

/// The files that may be the shape's on some device, and their companions, by the folder that they are in.
/// The nodes put them on their search path, so that a share must beat them as a run here would.
Json stored_for(const Job& job, const std::string& engine) {
  const std::string name = job.workload->file_name({});
  const std::string before_device = name.substr(0, name.find(",device"));
  Json folders = Json::array();
  for (const fs::path& folder : searched_folders()) {
    Json paths = Json::array();
    for (const fs::path& holder : {folder / engine, companion_path(folder / engine / name).parent_path()}) {
      for (const fs::path& file : config_files_in(holder)) {
        if (file.filename().string().starts_with(before_device + ",device"))
          paths.push_back(file.lexically_relative(folder).string());
      }
    }
    if (!paths.empty()) folders.push_back({{"folder", folder.string()}, {"paths", paths}});
  }
  return folders;
}

/// Returns the share's result, with the paths that its files have here.
Json save_share(const Json& share, const fs::path& directory) {
  Json result = share.at("result");
  const fs::path file = directory / fs::path(result.at("file").get<std::string>()).filename();
  const ConfigTable portable = parse_config_table(share.at("file_text").get<std::string>());
  const bool has_companion = share.contains("companion_text");
  result["file"] = file.string();
  if (has_companion) result["companion"] = companion_path(file).string();
  if (share.contains("resumed")) {
    result["resumed"] = std::exchange(result["screened"], 0);
    // It was saved before its receipt was written, and its rows may have been beaten since.
    const std::optional<fs::path> saved = find_config_file(directory, file.filename());
    const ConfigTable rows = saved ? read_config_file(*saved).own.rows : ConfigTable{};
    auto is_saved = [&](const ConfigRow& row) { return std::ranges::count(rows, row.m, &ConfigRow::m) > 0; };
    if (std::ranges::all_of(portable, is_saved)) return result;
  }
  if (has_companion) {
    merge_into_config_file(directory, file.filename(), portable,
                           parse_companion(share["companion_text"].get<std::string>()).table);
  } else {
    save_without_companion(portable, file);
  }
  if (share.contains("receipt"))
    detail::write_file_atomically(share["receipt"].get<std::string>(), to_one_line(share));
  return result;
}

}  // namespace

Json tune_on_cluster(const std::vector<Job>& jobs, const RunOptions& run, const ClusterOptions& cluster,
                     const std::function<void(const Json&)>& saved) {
  if (cluster.device != "auto" && cluster.device != "cpu")
    throw UsageError("--ray takes every GPU of the cluster, or its CPUs with --device cpu");
  Json request = {{"action", "spread"},
                  {"address", cluster.address.empty() ? "auto" : cluster.address},
                  {"device", cluster.device},
                  {"program", fs::read_symlink("/proc/self/exe").string()},
                  {"version", "tilewright " TILEWRIGHT_VERSION},
                  {"batch_size_count", jobs.front().batch_sizes.size()},
                  {"space", Json::array()}};
  for (const Job& job : jobs) {
    request["shapes"].push_back(flags_for(job, run, cluster));
    request["stored"].push_back(stored_for(job, cluster.engine));
  }
  for (const Config& config : run.space) request["space"].push_back(config_to_json(config));
  const fs::path receipts = companion_path(
      run.directory / (detail::hash_hex(to_one_line(request["shapes"]) + run.library_hash) + ".shares"));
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
      saved(document["files"].emplace_back(save_share(share, run.directory / cluster.engine)));
    }
  }
  std::error_code ignored;
  if (document["failures"].empty()) fs::remove_all(receipts, ignored);
  return document;
}

}  // namespace tilewright::tuner
