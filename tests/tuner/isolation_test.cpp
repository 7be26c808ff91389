// Real worker processes, with candidates that misbehave.
#include <unistd.h>

#include <algorithm>
#include <catch2/catch.hpp>
#include <fstream>
#include <set>

#include "runtime/config/file.h"
#include "tests/support/device.h"
#include "tests/support/environment.h"
#include "tests/tuner/rigged_workload.h"
#include "tuner/report/report.h"
#include "tuner/search/search.h"
#include "tuner/workers/supervisor.h"

namespace tilewright::tuner {
namespace {

using Catch::Contains;
using testing::Kind;
using testing::of_kind;

/// Another process cannot be given a simulated device.
Device real_device() {
  return testing::is_real_gpu(testing::device()) ? Device::parse(testing::device().id()) : Device::cpu();
}

std::vector<std::string> rigged_worker() {
  return {testing::installation_root() / "bin" / "tilewright-rigged-worker"};
}

Timeouts run_timeout(double seconds) {
  return {.run_seconds = [=](std::int64_t /*m*/) { return seconds; }};
}

SearchResult search_among(Supervisor& supervisor, const std::vector<Config>& configs,
                          std::vector<std::int64_t> batch_sizes) {
  const testing::RiggedWorkload workload;
  Journal journal;
  return search(listed_space(workload, real_device().properties(), configs), supervisor, journal,
                {std::move(batch_sizes)});
}

const Rejection& rejection_of(const SearchResult& result, Kind kind) {
  auto found = std::ranges::find(result.rejections, of_kind(kind), &Rejection::config);
  REQUIRE(found != result.rejections.end());
  return *found;
}

TEST_CASE("A candidate that crashes, traps, hangs or is wrong costs only itself", "[tuner]") {
  const bool overlap = GENERATE(false, true);
  Supervisor supervisor(rigged_worker(), overlap);
  supervisor.begin({{"rigged"}, real_device().id(), 3}, run_timeout(1));
  const SearchResult result =
      search_among(supervisor,
                   {of_kind(Kind::spins), of_kind(Kind::traps), of_kind(Kind::right, 1),
                    of_kind(Kind::crashes_compiler), of_kind(Kind::too_large), of_kind(Kind::uncompilable),
                    of_kind(Kind::stops_early), of_kind(Kind::overwrites_inputs), of_kind(Kind::right, 2)},
                   {1, 64});

  CHECK(result.rejections.size() == 7);
  CHECK(rejection_of(result, Kind::spins).reason == Reason::timed_out);
  CHECK(rejection_of(result, Kind::traps).reason == Reason::crashed);
  CHECK_THAT(rejection_of(result, Kind::crashes_compiler).message,
             Contains("while compiling") && Contains("signal 6"));
  CHECK(rejection_of(result, Kind::too_large).reason == Reason::too_large);
  CHECK(rejection_of(result, Kind::uncompilable).reason == Reason::failed_to_compile);
  CHECK_THAT(rejection_of(result, Kind::stops_early).message, Contains("out[0, 0] is 256"));
  CHECK(rejection_of(result, Kind::overwrites_inputs).message == "it wrote over its input a");
  CHECK(result.screenings.size() == 2 * 3);
  REQUIRE(result.winners.size() == 2);
  for (const Winners& winners : result.winners) CHECK(winners.best.config.find("kind") == 0);
}

TEST_CASE("A compile that never ends is stopped", "[tuner]") {
  Supervisor supervisor(rigged_worker(), true);
  supervisor.begin({{"rigged"}, real_device().id(), 2}, {.compile_seconds = 0.3});
  const Outcome hung = supervisor.compile({1, of_kind(Kind::hangs_compiler)});
  CHECK(hung.fault.value().reason == Reason::timed_out);
  supervisor.begin({{"rigged"}, real_device().id(), 2}, {});
  CHECK(!supervisor.screen({1, of_kind(Kind::right)}, 1).fault);
}

TEST_CASE("A candidate that timed out does not slow those that follow", "[tuner][gpu]") {
  Supervisor supervisor(rigged_worker(), true);
  supervisor.begin({{"rigged"}, real_device().id(), 4}, run_timeout(1));
  const Candidate good{4096, of_kind(Kind::right)};
  auto fastest = [&] {
    return std::min(supervisor.time(good).microseconds, supervisor.time(good).microseconds);
  };
  const double alone = fastest();
  CHECK(supervisor.screen({4096, of_kind(Kind::traps)}, 1).fault.value().reason == Reason::crashed);
  CHECK(supervisor.screen({4096, of_kind(Kind::spins)}, 1).fault.value().reason == Reason::timed_out);
  const double afterwards = fastest();
  WARN("alone " << alone << " us, after a trap and a timeout " << afterwards << " us");
  CHECK(afterwards == Approx(alone).epsilon(0.05));
}

TEST_CASE("A worker that cannot work ends the search, and no candidate is blamed", "[tuner]") {
  const auto [command, device, message] = GENERATE(table<std::string, std::string, std::string>({
      {"/no/such/worker", "cpu", "cannot start the worker /no/such/worker"},
      {"/bin/true", "cpu", "exited with status 0"},
      {rigged_worker().front(), "tpu", "unknown device 'tpu'"},
  }));
  Supervisor supervisor({command}, false);
  supervisor.begin({{"rigged"}, device}, {});
  CHECK_THROWS_WITH(supervisor.compile({1, of_kind(Kind::right)}), Contains(message));
}

/// The CPU's variants are shared objects in memory files.
std::size_t variants_in_child() {
  std::string child;
  std::ifstream("/proc/thread-self/children") >> child;
  std::ifstream maps("/proc/" + child + "/maps");
  std::set<std::string> inodes;
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/memfd:") == std::string::npos) continue;
    std::istringstream fields(line);
    std::string inode;
    for (int i = 0; i < 5; ++i) fields >> inode;
    inodes.insert(inode);
  }
  return inodes.size();
}

TEST_CASE("A worker keeps no more variants than its limit, however many it has tried", "[tuner]") {
  Supervisor supervisor(rigged_worker(), false);
  supervisor.begin({{"rigged"}, "cpu", 1, /*configs_kept=*/2}, {});
  std::vector<std::size_t> loaded;
  for (const int copy : {0, 1, 2, 3, 4, 0}) {
    CHECK(!supervisor.screen({1, of_kind(Kind::right, copy)}, 1).fault);
    loaded.push_back(variants_in_child());
  }
  CHECK(loaded == std::vector<std::size_t>{1, 2, 2, 2, 2, 2});
}

TEST_CASE("Like devices share a file's batch sizes, and the report shows rejections as text", "[tuner]") {
  const testing::TemporaryDirectory directory;
  const std::vector<Device> devices(2, real_device());
  const Job job{{"<rigged>"}, std::make_shared<testing::RiggedWorkload>(), {1, 16, 64}};
  std::vector<TunedFile> files = plan_files({job}, devices, directory.path());
  REQUIRE(files.size() == 1);
  int searches = 0;
  tune_files(
      files, devices,
      {.worker_command = rigged_worker(),
       .directory = directory.path(),
       .space = {of_kind(Kind::stops_early), of_kind(Kind::uncompilable)},
       .progress = [&](const std::string& line) { searches += line.find("tuning") != std::string::npos; }});
  CHECK(searches == 2);
  CHECK(files[0].error.empty());
  CHECK(files[0].result.rejections.size() == 2);

  const ConfigFile file = read_config_file(files[0].path);
  REQUIRE(file.preferred().rows.size() == 3);
  for (const ConfigRow& row : file.preferred().rows) {
    CHECK(row.config == of_kind(Kind::right));
    CHECK(row.measurement.value().microseconds > 0);
  }
  CHECK_THAT(html_report(files), Contains("Roofline") && Contains("1 gave wrong output") &&
                                     Contains("&#60;b&#62;this") && !Contains("<rigged>") &&
                                     !Contains("<script") && !Contains("http") && !Contains("nan"));
}

TEST_CASE("Unlike devices get a file each", "[tuner]") {
  const Job job{{"rigged"}, std::make_shared<testing::RiggedWorkload>(), {1}};
  const Device gpu = testing::simulated_device("sm_80");
  const std::vector<TunedFile> files = plan_files({job}, {gpu, Device::cpu(), gpu}, "out");
  REQUIRE(files.size() == 2);
  CHECK(files[0].path == "out/rigged,sm_80.json");
  CHECK(files[1].device == Device::cpu());
}

TEST_CASE("Shards cover every shape and batch size once", "[tuner]") {
  const int shapes = GENERATE(1, 3, 13);
  const int count = GENERATE(1, 2, 5, 16, 100);
  std::vector<Job> jobs;
  std::multiset<std::pair<std::string, std::int64_t>> all;
  for (int i = 0; i < shapes; ++i) {
    jobs.push_back({{std::to_string(i)}, std::make_shared<testing::RiggedWorkload>(), {1, 2, 4, 8, 16}});
    for (const std::int64_t m : jobs.back().batch_sizes) all.emplace(std::to_string(i), m);
  }
  decltype(all) dealt;
  int busy = 0;
  for (int index = 0; index < count; ++index) {
    const std::vector<Job> part = shard(jobs, index, count);
    busy += part.empty() ? 0 : 1;
    for (const Job& job : part) {
      for (const std::int64_t m : job.batch_sizes) dealt.emplace(job.subject.kernel, m);
    }
  }
  CHECK(dealt == all);
  CHECK(busy == std::min(count, shapes * 5));
}

}  // namespace
}  // namespace tilewright::tuner
