// Tuning, merging and exporting over what is already there.
#include <fcntl.h>
#include <sys/stat.h>

#include "runtime/config/file.h"
#include "runtime/config/names.h"
#include "runtime/support/hash.h"
#include "tests/tools/cli.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;
using namespace testing::cli;

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

const Words quick_tune = {"tune", "group_quant", "--K", "128", "--batch-size", "4", "--space", "{}"};

bool was_timed(const Json& result, const std::function<bool(const Config&)>& is_sought) {
  return std::ranges::any_of(result.at("screenings"), [&](const Json& each) {
    return is_sought(config_from_json(each.at("config")));
  });
}

TEST_CASE_METHOD(Cli, "A tune times what is stored, at its destination and further down the search path",
                 "[cli][tuner]") {
  // No search would come upon these values.
  const auto [shape, knob] =
      GENERATE(table<Words, std::string>({{{"matmul", "--N", "8", "--K", "64"}, "GROUP_SIZE_M"},
                                          {{"block_fp8_matmul", "--N", "16", "--K", "128"}, "GROUP_SIZE_M"},
                                          {{"lora_expand", "--K", "64"}, "num_stages"}}));
  const Words tune = Words{"tune"} + shape + Words{"--batch-size", "16", "--budget", "0", "--space", "{}"};
  const Json first = result_of(tune);
  const fs::path file = first.at("file").get<std::string>();
  const bool is_lora = knob == "num_stages";
  Config best = config_from_json(first["winners"][0]["best"]["config"]);
  Config portable = config_from_json(first["winners"][0]["portable"]["config"]);
  best.set(knob, 7);
  portable.set(knob, is_lora ? 1 : 5);
  auto has = [&, knob = knob](const Config& like) {
    return [=](const Config& config) { return config.find(knob) == like.find(knob); };
  };
  REQUIRE(!was_timed(first, has(best)));
  REQUIRE(!was_timed(first, has(portable)));
  fs::remove(file);

  const fs::path mine = configs().path() / "mine";
  const fs::path holder = GENERATE(true, false) ? mine : configs().path();
  merge_into_config_file(holder, file.filename(), {{16, portable}}, {{16, best}});
  const Json again = result_of(tune + Words{"--save-path", mine});
  CHECK(was_timed(again, has(best)));
  CHECK(was_timed(again, has(portable)));
  CHECK(again.at("rejections").empty());
}

TEST_CASE_METHOD(Cli, "A stored entry that is invalid does not stop the tune that replaces it",
                 "[cli][tuner]") {
  const fs::path file = result_of(quick_tune).at("file").get<std::string>();
  fs::remove(companion_path(file));
  configs().write(file.filename(), R"({"4": {"colour": 2}})");
  result_of(quick_tune);
  succeed({"config", "check", file});
}

TEST_CASE_METHOD(Cli, "A merge keeps the entries that were timed faster", "[cli][tuner]") {
  const std::string name = "group_quant,K=128,group_size=128,device_name=Test,dtype=bf16_to_e4m3fn.json";
  auto save = [&](const char* folder, int rows, double best, double portable, const char* device = "one") {
    const Config config = {{"BLOCK_SIZE_M", rows}};
    merge_into_config_file(
        configs().path() / folder, name, {{16, config}},
        {{16, config, Measurement{best, {}, portable, {{"device", device}, {"date", folder}}}}});
    return configs().path() / folder;
  };
  auto merged = [&](const Words& sources) {
    succeed(Words{"config", "merge", "-o", configs().path() / "all"} + sources);
    const ConfigFile file = read_config_file(configs().path() / "all" / name);
    return std::pair(file.preferred().rows.at(0).config.find("BLOCK_SIZE_M").value(),
                     file.own.rows.at(0).config.find("BLOCK_SIZE_M").value());
  };
  using Rows = std::pair<std::int64_t, std::int64_t>;
  CHECK(merged({save("good", 1, 25, 30), save("poor", 2, 425, 425)}) == Rows{1, 1});
  CHECK(merged({configs().path() / "poor"}) == Rows{1, 1});
  CHECK(merged({save("half", 4, 20, 425)}) == Rows{4, 1});
  CHECK(merged({save("equal", 8, 20.5, 30.5)}) == Rows{8, 8});
  CHECK(merged({save("unlike", 16, 425, 425, "another")}).second == 16);
}

TEST_CASE_METHOD(Cli, "A merge holds each problem's winner against that of the same problem",
                 "[cli][tuner]") {
  const std::string name = "group_quant,K=128,group_size=128,device_name=Test,dtype=bf16_to_e4m3fn.json";
  auto save = [&](const char* folder, int rows, double time, const char* operands) {
    const Config config = {{"BLOCK_SIZE_M", rows}};
    merge_into_config_file(configs().path() / folder, name, {{16, config}},
                           {{16, config, Measurement{time, {}, time, {{"operands", operands}}}}});
  };
  save("all", 1, 25, "one");
  save("all", 2, 50, "two");
  save("new", 4, 425, "one");
  save("new", 8, 40, "two");
  succeed({"config", "merge", configs().path() / "new", "-o", configs().path() / "all"});
  const ConfigRow row = read_config_file(configs().path() / "all" / name).preferred().rows.at(0);
  CHECK(row.config.find("BLOCK_SIZE_M") == 8);
  CHECK(row.others.at(0).config.find("BLOCK_SIZE_M") == 1);
}

TEST_CASE_METHOD(Cli, "An export keeps the engine's entries for other batch sizes", "[cli][tuner]") {
  const std::string name = "N=8,K=8,device_name=Test,dtype=fp8_w8a8,block_shape=[128, 128].json";
  // Two warps are not portable, but the engine had this entry, and `tune --subject` did not beat it.
  const Json tuned = Json::parse(
      R"({"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 32, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1, "num_warps": 2})");
  const Json its_own = {{"A_NEW_KNOB", true}};
  const fs::path source = configs().write(fs::path("sglang") / name, Json{{"16", tuned}}.dump());
  const fs::path target =
      configs().write(fs::path("out") / name, Json{{"4096", its_own}, {"16", its_own}}.dump());
  succeed({"config", "export", source, "--engine", "sglang", "-o", target.parent_path(), "--force"});
  CHECK(Json::parse(read(target)) == Json{{"16", tuned}, {"4096", its_own}});
}

TEST_CASE_METHOD(Cli, "Links and pipes are written through", "[cli][tuner]") {
  const fs::path root = configs().path();
  const fs::path file = result_of(quick_tune).at("file").get<std::string>();
  fs::create_directory(root / "kept");
  const std::map<fs::path, fs::path> links = {{file, root / "kept" / "file"},
                                              {companion_path(file), root / "kept" / "companion"},
                                              {root / "report.html", root / "kept" / "not there yet"}};
  for (const auto& [link, target] : links) {
    if (fs::exists(link)) fs::rename(link, target);
    fs::create_symlink(target.lexically_relative(link.parent_path()), link);
  }
  constexpr fs::perms shared = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_write;
  fs::permissions(file, shared);
  result_of(quick_tune + Words{"--batch-size", "9", "--report", root / "report.html"});
  for (const auto& [link, target] : links) CHECK(fs::is_symlink(link));
  CHECK(read_config_file(file).companion.value().rows.size() == 2);
  CHECK(fs::status(file).permissions() == shared);
  CHECK_THAT(read(root / "kept" / "not there yet"), Contains("<svg"));

  const fs::path pipe = root / "pipe";
  REQUIRE(mkfifo(pipe.c_str(), 0600) == 0);
  const detail::File reader(open(pipe.c_str(), O_RDONLY | O_NONBLOCK), pipe);
  result_of(quick_tune + Words{"--report", pipe});
  CHECK(fs::is_fifo(pipe));
  CHECK_THAT(reader.read(1 << 20), Contains("<svg"));
}

TEST_CASE("An installation saves in a folder of the user's, and finds the files there", "[cli][tuner]") {
  const testing::TemporaryDirectory home;
  const fs::path prefix = home.path() / ".local";
  const fs::path shipped = prefix / "share" / "tilewright" / "configs";
  for (const fs::path& folder : {prefix / "bin", prefix / "lib", shipped}) fs::create_directories(folder);
  fs::copy_file(testing::installation_root() / "bin" / "tilewright", prefix / "bin" / "tilewright");
  for (const fs::directory_entry& library : fs::directory_iterator(detail::library_directory())) {
    const fs::path name = library.path().filename();
    if (name.string().starts_with("libtilewright.so")) fs::copy(library, prefix / "lib" / name);
    if (name == "libtilewright_compiler.so") fs::create_symlink(library, prefix / "lib" / name);
  }
  const testing::ScopedVariable chosen("TILEWRIGHT_CONFIG_DIR", std::nullopt);
  auto run = [&](const std::optional<std::string>& home_variable, const std::string& settings,
                 const Words& words) {
    const testing::ScopedVariable first("HOME", home_variable);
    const testing::ScopedVariable second("XDG_CONFIG_HOME", settings);
    return run_program(prefix / "bin" / "tilewright", words + Words{"--device", "cpu"});
  };

  const fs::path own = home.path() / ".config" / "tilewright" / "configs";
  CHECK_THAT(run(home.path(), "relative", quick_tune).out, Contains("wrote " + own.string()));
  CHECK(config_files_in(own).size() == 1);
  CHECK_THAT(run(home.path(), "", {"check", "group_quant", "--K", "128", "--M", "4"}).out,
             Contains(own.string()));
  CHECK_THAT(run(home.path(), home.path() / "xdg", quick_tune + Words{"--dry-run"}).out,
             Contains(home.path() / "xdg" / "tilewright" / "configs"));
  CHECK_THAT(run(std::nullopt, "", quick_tune).err, Contains("--save-path"));
  CHECK(fs::is_empty(shipped));
}

TEST_CASE_METHOD(Cli, "A merge says when it replaces what may be another problem's winner", "[cli][tuner]") {
  auto save = [&](const char* folder, int rows) {
    const Config config = {
        {"BLOCK_SIZE_M", rows}, {"BLOCK_SIZE_N", 32}, {"BLOCK_SIZE_K", 32}, {"GROUP_SIZE_M", 1}};
    merge_into_config_file(configs().path() / folder, "E=4,N=32,device_name=Test.json", {{4, config}},
                           {{4, config, Measurement{5, {}, 5, {{"operands", "x bf16"}}}}});
    return (configs().path() / folder).string();
  };
  CHECK_THAT(succeed({"config", "merge", save("wide", 16), save("narrow", 32), "-o", configs().path()}).err,
             Contains("at M=4") && Contains("replaces what " + (configs().path() / "wide").string()));
}

TEST_CASE_METHOD(Cli, "A report on the standard output keeps what the log held", "[cli][tuner]") {
  const fs::path log = configs().write("log", "earlier\n");
  const Words shell = {"-c", R"("$@" >> "$0")", log, testing::installation_root() / "bin" / "tilewright"};
  REQUIRE(
      run_program("sh", shell + quick_tune + Words{"--device", "cpu", "--report", "/dev/stdout"}).status ==
      0);
  CHECK_THAT(read(log), Catch::StartsWith("earlier\n") && Contains("<svg") && Contains("wrote "));
}

TEST_CASE_METHOD(Cli, "A journal of another build is named, and left as it is", "[cli][tuner]") {
  const Words tune = quick_tune + Words{"--device", "cpu"};
  const fs::path file = succeed(tune + Words{"--json"}).json().at("file").get<std::string>();
  const std::string run = fmt::format("{}: group_quant --K 128 --batch-sizes 4 --space {}; compiler of old",
                                      file.filename().string(), detail::hash_hex(Config().to_json()));
  const std::string header = to_one_line({{"format_version", 1}, {"run", run}}) + "\n";
  const fs::path journal = configs().write("tilewright/old.journal", header);
  CHECK_THAT(succeed(tune).err, Contains("not resuming from " + journal.string()));
  CHECK_THAT(succeed(tune + Words{"--batch-size", "8"}).err, !Contains("resuming"));
  CHECK(read(journal) == header);
}

}  // namespace
}  // namespace tilewright
