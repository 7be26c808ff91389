#include "tools/cli/tune_output.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>

#include "runtime/config/file.h"
#include "tools/cli/output.h"
#include "tuner/measure/timing.h"
#include "tuner/report/report.h"
#include "tuner/search/result_json.h"
#include "tuner/usage.h"

namespace tilewright::cli {
namespace {

Json describe(const tuner::TunedFile& file) {
  Json object = describe_run(file.job.subject, file.device);
  if (!file.job.layers.empty()) object["layers"] = file.job.layers;
  object["file"] = file.path.string();
  if (file.job.subject.engine.empty()) {
    object["companion"] = companion_path(file.path).string();
  } else {
    object["subject"] = file.job.engine_release;
  }
  object["batch_sizes"] = file.job.batch_sizes;
  return object;
}

Json to_json(const tuner::TunedFile& file) {
  const tuner::SearchResult& result = file.result;
  Json object = describe(file);
  if (!file.error.empty()) object["error"] = file.error;
  object["seconds"] = result.seconds;
  object["screened"] = result.screened;
  object["resumed"] = result.resumed;
  object["variants_compiled"] = file.variants_compiled;
  object["l2_policy"] = tuner::l2_policy(file.device.properties().kind);
  for (const char* list : {"winners", "rejections", "screenings"}) object[list] = Json::array();
  for (tuner::Winners winners : result.winners) {
    winners.portable.config =
        file.job.workload->portable_entry(winners.portable.config).value_or(winners.portable.config);
    object["winners"].push_back(tuner::to_json(winners));
  }
  auto add = [&](const char* list, const tuner::Candidate& candidate, const tuner::Outcome& outcome) {
    object[list].emplace_back(tuner::to_json(candidate)).update(tuner::to_json(outcome));
  };
  for (const tuner::Rejection& rejection : result.rejections)
    add("rejections", rejection, {.fault = rejection});
  for (const auto& [m, timed] : result.screenings) add("screenings", {m, timed.config}, {timed.microseconds});
  return object;
}

/// This process's, and that of the largest worker.
std::int64_t peak_memory_bytes() {
  rusage own{};
  rusage workers{};
  getrusage(RUSAGE_SELF, &own);
  getrusage(RUSAGE_CHILDREN, &workers);
  return (own.ru_maxrss + workers.ru_maxrss) * 1024;
}

}  // namespace

void print_plan(const std::vector<tuner::TunedFile>& files, const tuner::RunOptions& run, bool as_json) {
  Json objects = Json::array();
  for (const tuner::TunedFile& file : files) {
    const tuner::Space space = tuner::space_of(file.job, file.device.properties(), run);
    std::size_t candidates = 0;
    for (const std::int64_t m : file.job.batch_sizes) candidates += space.candidates(m).size();
    objects.emplace_back(describe(file))["candidates"] = candidates;
    if (as_json) continue;
    fmt::print("{}\n", file.path.string());
    tuner::note(fmt::format("  {}{} candidates at M={}",
                            file.job.layers.empty() ? "" : file.job.layers + ": ", candidates,
                            fmt::join(file.job.batch_sizes, ",")));
  }
  if (as_json) print_json({{"files", objects}});
}

void print_results(const std::vector<tuner::TunedFile>& files) {
  for (const tuner::TunedFile& file : files) {
    const tuner::SearchResult& result = file.result;
    if (result.winners.empty()) continue;
    if (files.size() > 1)
      fmt::print("{}{}\n", &file == files.data() ? "" : "\n", file.path.filename().string());
    print_table(tuner::tabulate(result.winners));
    fmt::print("\n{:.1f} s; {} variants compiled; {} candidates screened{}\n", result.seconds,
               file.variants_compiled, result.screened,
               result.resumed == 0 ? "" : fmt::format(", and {} taken from the journal", result.resumed));
    std::string counts;
    for (const auto& [reason, key, phrase] : tuner::reason_names) {
      counts += fmt::format("{}{} {}", counts.empty() ? "" : ", ",
                            std::ranges::count(result.rejections, reason, &tuner::Rejection::reason), phrase);
    }
    fmt::print("configs rejected: {}\nL2 cache {}\n", counts,
               tuner::l2_policy(file.device.properties().kind));
    fmt::print("wrote {}\n", file.path.string());
    if (file.job.subject.engine.empty()) fmt::print("wrote {}\n", companion_path(file.path).string());
  }
}

void print_results_as_json(const std::vector<tuner::TunedFile>& files, bool is_one_file) {
  Json objects = Json::array();
  for (const tuner::TunedFile& file : files) objects.push_back(to_json(file));
  Json document = is_one_file ? objects.front() : Json{{"files", objects}};
  document["peak_memory_bytes"] = peak_memory_bytes();
  print_json(document);
}

void print_share(const Json& result) {
  std::vector<tuner::Winners> winners;
  for (const Json& row : result.at("winners")) winners.push_back(tuner::winners_from_json(row));
  print_table(tuner::tabulate(winners));
  fmt::print("wrote {}\n\n", result.at("file").get<std::string>());
}

}  // namespace tilewright::cli
