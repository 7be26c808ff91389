#include "runtime/config/file.h"

#include <fmt/format.h>

#include <catch2/catch.hpp>
#include <thread>

#include "runtime/config/search.h"
#include "runtime/support/hash.h"
#include "tests/support/config_directory.h"
#include "tilewright/error.h"

namespace tilewright {
namespace {

using Catch::Contains;
using testing::ConfigDirectory;

constexpr const char* name = "N=8,K=8,device_name=Test,dtype=fp8_w8a8,block_shape=[128, 128].json";
constexpr const char* vllm_name = "N=8,K=8,device_name=Test,dtype=fp8_w8a8,block_shape=[128,128].json";

ConfigRow row(std::int64_t m, std::int64_t value) { return {m, {{"knob", value}}}; }

/// Such as "1:10 16:20".
std::string summary(const ConfigTable& table) {
  std::vector<std::string> rows;
  for (const ConfigRow& row : table)
    rows.push_back(fmt::format("{}:{}", row.m, row.config.find("knob").value_or(-1)));
  return fmt::format("{}", fmt::join(rows, " "));
}

std::string found() {
  const std::vector<StoredTable> tables = find_config_tables(name);
  return tables.empty() ? "nothing" : summary(tables.front().rows);
}

TEST_CASE("The companion is preferred until its sibling is edited", "[config]") {
  const ConfigDirectory directory;
  merge_into_config_file(directory.path(), name, {row(1, 10)}, {row(1, 11)});
  CHECK(found() == "1:11");
  directory.write(name, "{\"1\":{\"knob\":10}}\r\n");
  CHECK(found() == "1:11");
  directory.write(name, R"({"1": {"knob": 12}})");
  CHECK(found() == "1:12");
  std::filesystem::remove(directory.path() / name);
  CHECK(found() == "nothing");
}

TEST_CASE("A companion that cannot be read is passed over with a warning", "[config]") {
  const auto [companion, reason] =
      GENERATE(table<std::string, std::string>({{"{", "not valid JSON"},
                                                {R"({"format_version": 2})", "Upgrade"},
                                                {R"({"format_version": 1})", "sibling_hash"}}));
  const ConfigDirectory directory;
  directory.write(name, R"({"1": {"knob": 10}})");
  const std::filesystem::path path = directory.write(companion_path(name), companion);
  CHECK_THAT(testing::capture_stderr([] { CHECK(found() == "1:10"); }),
             Contains(path.string()) && Contains(reason));
}

TEST_CASE("Folders named for Triton's releases are ordered by number", "[config]") {
  const std::filesystem::path parent = GENERATE("", "csgmv_configs");
  const ConfigDirectory directory;
  directory.write(parent / "triton_3_3_1" / name, R"({"1": {"knob": 3}})");
  directory.write(parent / "triton_3_9_0" / name, R"({"1": {"knob": 9}})");
  directory.write(parent / "triton_3_10_0" / name, R"({"1": {"knob": 10}})");
  directory.write(parent / "triton_3_12_0" / "another.json", "{}");
  directory.write(parent / "triton_notes" / name, "{}");
  auto warning_as = [](const std::optional<std::string>& version, const std::string& expected) {
    const testing::ScopedVariable wanted("TILEWRIGHT_TRITON_VERSION", version);
    return testing::capture_stderr([&] { CHECK(found() == expected); });
  };
  CHECK(warning_as(std::nullopt, "1:10").empty());
  CHECK(warning_as("3.9.0+git1a", "1:9").empty());
  CHECK_THAT(warning_as("3.11.0", "1:10"), Contains("Triton 3.10.0, an older version than 3.11.0"));
  CHECK_THAT(warning_as("3.4", "1:3"), Contains("an older version"));
  CHECK_THAT(warning_as("2.0.0", "1:3"), Contains("a newer version"));
  {
    const testing::ScopedVariable wanted("TILEWRIGHT_TRITON_VERSION", "latest");
    CHECK_THROWS_WITH(found(), Contains("such as 3.5.1"));
  }
  directory.write(name, R"({"1": {"knob": 1}})");
  CHECK(found() == "1:1");
}

TEST_CASE("Saving merges with the batch sizes already there, in numeric order", "[config]") {
  const ConfigDirectory directory;
  ConfigRow measured = row(128, 31);
  measured.measurement = Measurement{2.5, 3.0, std::nullopt, {{"date", "2026-01-01"}}};
  merge_into_config_file(directory.path(), name, {row(16, 20), row(128, 30)}, {row(16, 21), measured});
  merge_into_config_file(directory.path(), name, {row(2, 10), row(16, 40)}, {row(2, 11), row(16, 41)});

  const ConfigFile file = read_config_file(directory.path() / name);
  CHECK(summary(file.own.rows) == "2:10 16:40 128:30");
  REQUIRE(summary(file.preferred().rows) == "2:11 16:41 128:31");
  const Measurement kept = file.preferred().rows[2].measurement.value_or(Measurement{});
  CHECK(kept.microseconds == 2.5);
  CHECK(kept.default_microseconds == 3.0);
  CHECK(kept.provenance.at(0).second == "2026-01-01");
  CHECK(summary(read_config_file(companion_path(file.own.path)).own.rows) == "2:11 16:41 128:31");
}

TEST_CASE("Saving does not revive companion entries that an edit overruled", "[config]") {
  const ConfigDirectory directory;
  merge_into_config_file(directory.path(), name, {row(1, 10)}, {row(1, 11)});
  directory.write(name, R"({"1": {"knob": 12}})");
  merge_into_config_file(directory.path(), name, {row(2, 20)}, {row(2, 21)});
  CHECK(found() == "1:12 2:21");
}

TEST_CASE("Saving never destroys a companion that it cannot use", "[config]") {
  const ConfigDirectory directory;
  merge_into_config_file(directory.path(), name, {row(1, 10)}, {row(1, 11)});
  const std::filesystem::path companion = companion_path(directory.path() / name);
  directory.write(name, R"({"1": {"knob": 12}})");
  auto save = [&] { merge_into_config_file(directory.path(), name, {row(2, 20)}, {row(2, 21)}); };
  CHECK_THAT(testing::capture_stderr(save), Contains(companion.string() + ".old"));
  CHECK(summary(read_config_file(companion.string() + ".old").own.rows) == "1:11");

  const std::string newer = R"({"format_version": 2})";
  directory.write(companion, newer);
  CHECK_THROWS_WITH(check_config_file_writable(directory.path(), name), Contains(companion.string()));
  CHECK_THROWS_WITH(save(), Contains("Mend or delete"));
  CHECK(std::filesystem::file_size(companion) == newer.size());
}

TEST_CASE("A save that is cut short at any step loses no row of the companion", "[config]") {
  const ConfigDirectory directory;
  merge_into_config_file(directory.path(), name, {row(1, 10)}, {row(1, 11)});
  const std::string new_sibling = print_config_table({row(1, 10), row(2, 20)});
  directory.write(companion_path("." + detail::hash_hex(name) + ".pending"),
                  print_companion({content_hash(parse_config_table(new_sibling)), {row(1, 11), row(2, 21)}}));
  CHECK(found() == "1:11");
  const bool sibling_was_replaced = GENERATE(false, true);
  if (sibling_was_replaced) directory.write(name, new_sibling);
  merge_into_config_file(directory.path(), name, {row(3, 30)}, {row(3, 31)});
  CHECK(found() == (sibling_was_replaced ? "1:11 2:21 3:31" : "1:11 3:31"));
}

TEST_CASE("Tuners that save at once keep each other's batch sizes", "[config]") {
  const ConfigDirectory directory;
  {
    std::vector<std::jthread> tuners;
    for (int m = 1; m <= 6; ++m) {
      tuners.emplace_back(
          [&, m] { merge_into_config_file(directory.path(), name, {row(m, 0)}, {row(m, m)}); });
    }
  }
  CHECK(found() == "1:1 2:2 3:3 4:4 5:5 6:6");
}

TEST_CASE("A file in vLLM's spelling is found, and merged into SGLang's", "[config]") {
  const ConfigDirectory directory;
  directory.write(vllm_name, R"({"1": {"knob": 10}})");
  CHECK(found() == "1:10");
  merge_into_config_file(directory.path(), name, {row(2, 20)}, {row(2, 20)});
  CHECK(summary(read_config_file(directory.path() / name).own.rows) == "1:10 2:20");
}

TEST_CASE("The search path is the environment's folders in order, then the installed one", "[config]") {
  const testing::TemporaryDirectory first;
  const testing::TemporaryDirectory second;
  const testing::ScopedVariable variable(
      "TILEWRIGHT_CONFIG_DIR", fmt::format("{}::{}", first.path().string(), second.path().string()));
  const std::vector<std::filesystem::path> directories = config_directories();
  REQUIRE(directories.size() > 2);  // Outside a checkout, the user's own folder is among them.
  CHECK(directories[0] == first.path());
  CHECK(directories[1] == second.path());
  CHECK(directories.back().filename() == "configs");
  merge_into_config_file(second.path(), name, {row(1, 2)}, {row(1, 2)});
  CHECK(found() == "1:2");
  merge_into_config_file(first.path(), name, {row(1, 1)}, {row(1, 1)});
  CHECK(found() == "1:1");
  const ConfigDirectory chosen_instead;
  CHECK(found() == "nothing");
}

TEST_CASE("A place that cannot be saved to is refused in advance", "[config]") {
  const ConfigDirectory directory;
  const std::filesystem::path damaged = directory.write(name, "{");
  CHECK_THROWS_WITH(check_config_file_writable(directory.path(), name),
                    Contains(damaged.string()) && Contains("not valid JSON"));
  CHECK_THROWS_AS(check_config_file_writable(damaged / "below a file", name), SystemError);
}

TEST_CASE("A device's name cannot lead out of the folder", "[config]") {
  CHECK(device_name_in_files("NVIDIA A100-SXM4-80GB") == "NVIDIA_A100-SXM4-80GB");
  CHECK(device_name_in_files("Ryzen 7 w/ Radeon\\8\n") == "Ryzen_7_w__Radeon_8_");
}

}  // namespace
}  // namespace tilewright
