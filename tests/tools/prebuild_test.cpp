// Prebuilt caches, made by the command and used by a program in another process.
#include <fmt/format.h>

#include <catch2/catch.hpp>
#include <set>

#include "dsl/launch/variant_pool.h"
#include "runtime/cache/directory.h"
#include "runtime/config/json.h"
#include "runtime/known_devices.h"
#include "runtime/support/files.h"
#include "runtime/support/process.h"
#include "tests/runtime/stand_in_driver.h"
#include "tests/support/config_directory.h"
#include "tests/support/device.h"
#include "tilewright/cache.h"
#include "tilewright/kernels.h"
#include "tilewright/lora.h"
#include "tuner/operations/catalog.h"
#include "tuner/prebuild/reachable.h"

namespace tilewright::testing {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;
using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string command() { return installation_root() / "bin" / "tilewright"; }

/// With `words` as `env` takes them: variables, the program, its arguments.
detail::ProcessResult run(const Words& words) { return detail::run_process("/usr/bin/env", words, {}); }

std::string log_of(const Words& words, bool succeeds = true) {
  const detail::ProcessResult result = run(words);
  CAPTURE(words, result.log);
  REQUIRE(result.succeeded == succeeds);
  return result.log;
}

Json json_of(const Words& words, bool succeeds = true) {
  const detail::ProcessResult result = run(Words{"sh", "-c", R"("$@" --json >&3)", "sh", command()} + words);
  CAPTURE(words, result.log);
  REQUIRE(result.succeeded == succeeds);
  return Json::parse(result.output);
}

std::set<std::string> planned_keys(const Words& flags) {
  std::set<std::string> keys;
  const Json plan = json_of(Words{"prebuild", "--dry-run"} + flags);
  for (const Json& variant : plan.at("variants")) REQUIRE(keys.insert(variant.at("key")).second);
  return keys;
}

/// Another process cannot name a simulator.
std::string served_device() { return is_real_gpu(device()) ? device().id() : "cpu"; }

/// The test server and the runtime library in a folder of their own, which every user may read.
class Shipment {
 public:
  explicit Shipment(bool with_compiler = false) {
    fs::permissions(folder_.path(), fs::perms::others_exec | fs::perms::group_exec, fs::perm_options::add);
    for (const char* part : {"bin", "lib"}) fs::create_directories(root() / part);
    fs::copy_file(installation_root() / server, root() / server);
    for (const fs::directory_entry& file : fs::directory_iterator(detail::library_directory())) {
      const std::string name = file.path().filename();
      if (name.starts_with("libtilewright.so") || (with_compiler && name == "libtilewright_compiler.so")) {
        fs::copy(file, root() / "lib" / name, fs::copy_options::copy_symlinks);
      }
    }
  }
  Shipment(const Shipment&) = delete;
  Shipment& operator=(const Shipment&) = delete;
  ~Shipment() { run({"chmod", "-R", "u+w", folder_.path()}); }

  fs::path root() const { return folder_.path() / name_; }
  void move() {
    const fs::path before = root();
    name_ = "b";
    fs::rename(before, root());
  }
  /// With no PATH, no HOME and no variable but these.
  Words serve(const Words& variables, const Words& steps, const std::string& on = served_device()) const {
    Words words = {"-i", "PATH="};
    for (const char* finds_driver : {"LD_LIBRARY_PATH", "ROCM_PATH", "TILEWRIGHT_HIP_LIBRARY"}) {
      if (const char* value = std::getenv(finds_driver))
        words.push_back(fmt::format("{}={}", finds_driver, value));
    }
    return words + variables + Words{root() / server, on, "128", "128"} + steps;
  }

  static constexpr const char* server = "bin/tilewright-test-server";

 private:
  TemporaryDirectory folder_;
  std::string name_ = "a";
};

/// For the stand-in driver, which runs nothing. Slots do not overlap.
TensorView fake_view(Device gpu, std::uintptr_t slot, DType dtype, const Shape& shape) {
  return {gpu, reinterpret_cast<void*>(slot << 32), dtype, shape};
}

std::string entry(int block_m) {
  return fmt::format(R"({{"BLOCK_SIZE_M": {}, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1}})",
                     block_m);
}

TEST_CASE("a program runs from a prebuilt cache with no compiler and no child process", "[prebuild]") {
  Shipment shipment;
  const auto cache = [&] { return shipment.root() / "share" / "tilewright" / "kernels"; };
  const Words prebuild = {"prebuild", "--N",      "128",           "--K",         "128",  "--max-M",
                          "32",       "--device", served_device(), "--cache-dir", cache()};
  const std::size_t variants = json_of(prebuild).at("variants").size();
  CHECK(fs::status(cache()).permissions() == fs::perms::owner_all);
  const Json again = json_of(prebuild);
  for (const Json& variant : again.at("variants")) CHECK(variant.at("status") == "present");

  shipment.move();
  log_of({"find", shipment.root(), "-exec", "touch", "{}", "+"});
  const Words batches = {"1", "3", "16", "17", "32"};
  CHECK_THAT(log_of(shipment.serve({}, batches)),
             Contains("compiles=0") && Contains("compiler=0 children=0"));
  CHECK_THAT(log_of(shipment.serve({}, Words{"preload"} + batches)),
             Contains(fmt::format("preloaded={0}\ncompiles=0 disk_hits={0} ", variants)));

  const DType fp8 = fp8_format(Device::parse(served_device()).properties());
  const auto names_the_variant =
      Contains(fmt::format("block_fp8_matmul({}[?,128] aligned to 1,", name_of(fp8)));
  CHECK_THAT(log_of(shipment.serve({"TILEWRIGHT_ON_MISS=fail"}, {"offset", "17"}), false),
             names_the_variant && Contains("forbidden"));
  CHECK_THAT(log_of(shipment.serve({}, {"offset", "17"}), false),
             names_the_variant && Contains("libtilewright_compiler.so"));
}

TEST_CASE("another user gets hits from a read-only cache and one warning for misses", "[prebuild]") {
  const Shipment shipment(/*with_compiler=*/true);
  const fs::path cache = shipment.root() / "cache";
  json_of({"prebuild", "--N", "128", "--K", "128", "--max-M", "1", "--target", "cpu", "--cache-dir", cache,
           "--shared"});
  log_of({"chmod", "-R", "a-w", cache});
  for (const char* variable : {"TILEWRIGHT_CACHE_DIR=", "TILEWRIGHT_PREBUILT_DIR="}) {
    const Words variables = {variable + cache.string()};
    CHECK_THAT(log_of(shipment.serve(variables, {"nobody", "1"}, "cpu")),
               Contains("compiles=0 disk_hits=1") && !Contains("memory only") && !Contains("cannot"));
    const std::string log = log_of(shipment.serve(variables, {"nobody", "1", "own", "17"}, "cpu"));
    CHECK_THAT(log, Contains("in memory only") && Contains("compiles=2 disk_hits=1"));
    CHECK(log.find("in memory only") == log.rfind("in memory only"));
  }
  fs::permissions(cache, fs::perms::none);
  CHECK_THAT(log_of(shipment.serve({"TILEWRIGHT_PREBUILT_DIR=" + cache.string(), "TILEWRIGHT_ON_MISS=fail"},
                                   {"nobody", "1"}, "cpu"),
                    false),
             Contains("--shared"));
  fs::permissions(cache, fs::perms::owner_all);
}

TEST_CASE("a manifest replays a program's own kernels and its refused misses", "[prebuild]") {
  const Shipment shipment;
  const fs::path manifest = shipment.root() / "manifest";
  const Words recording = {"TILEWRIGHT_RECORD=" + manifest.string(), "TILEWRIGHT_ON_MISS=fail"};
  log_of(shipment.serve(recording, {"own"}), false);
  log_of(shipment.serve(recording, {"offset", "3"}), false);
  const fs::path beside = (shipment.root() / Shipment::server).concat(".kernels");
  CHECK(json_of({"prebuild", "--manifest", manifest, "--cache-dir", beside}).at("variants").size() == 2);
  CHECK_THAT(log_of(shipment.serve(recording, {"own", "offset", "3"})), Contains("compiles=0 disk_hits=2"));

  json_of({"prebuild", "--manifest", manifest, "--cache-dir", beside, "--target", "sm_86,sm_89"});
  std::multiset<std::string> targets;
  const Json listed = json_of({"cache", "list", "--cache-dir", beside});
  for (const Json& stored : listed.at("entries")) targets.insert(stored.at("target"));
  // The library's kernel is replayed only for the target that it was recorded on.
  CHECK(std::tuple(targets.size(), targets.count("sm_86"), targets.count("sm_89")) == std::tuple(4, 1, 1));
}

TEST_CASE("every library kernel runs after a prebuild with compiling forbidden", "[prebuild]") {
  const TemporaryDirectory cache;
  const ScopedVariable directory("TILEWRIGHT_CACHE_DIR", cache.path());
  const ScopedVariable policy("TILEWRIGHT_ON_MISS", "fail");
  for (const tuner::LibraryKernel& kernel : tuner::library_kernels()) {
    const Words check = {command(), "check", kernel.name, "--M", "1,3,16,17", "--device", served_device()};
    CHECK_THAT(log_of(check, false), Contains("forbidden"));
    json_of({"prebuild", kernel.name, "--max-M", "17", "--device", served_device()});
    log_of(check);
  }
}

TEST_CASE("a cache prebuilt for a GPU by name serves that GPU's host functions", "[prebuild]") {
  StandInDriver driver;
  const ScopedVariable policy("TILEWRIGHT_ON_MISS", "fail");
  // The stand-in has a name of its own, so this is a shape for which no file is shipped.
  const Json built = json_of({"prebuild", "--N", "3584", "--K", "4096", "--max-M", "16384", "--device-name",
                              "H100_80GB_HBM3", "--cache-dir", cache_directory()});

  const Stream stream(driver.gpu());
  detail::VariantPool pool;
  const detail::VariantPool::Use use(pool);
  const CacheCounters before = cache_counters();
  std::uintptr_t slot = 0;
  const auto view = [&](DType dtype, const Shape& shape) {
    return fake_view(driver.gpu(), ++slot, dtype, shape);
  };
  for (std::int64_t m = 1; m <= 16384; ++m) {
    const TensorView padded = view(f32, {32, (m + 3) / 4 * 4}).t().slice(0, 0, m);
    for (const TensorView& scales : {view(f32, {m, 32}), view(f32, {32, m}).t(), padded}) {
      block_fp8_matmul(stream, view(e4m3fn, {m, 4096}), view(e4m3fn, {3584, 4096}), scales,
                       view(f32, {28, 32}), view(bf16, {m, 3584}));
    }
  }
  CHECK(driver.launches.size() == 3 * 16384);
  CHECK(cache_counters().compiles == before.compiles);
  CHECK(cache_counters().disk_hits - before.disk_hits == std::ssize(built.at("variants")));
}

TEST_CASE("prebuilding follows the host function's options", "[prebuild]") {
  StandInDriver driver;
  const ScopedVariable policy("TILEWRIGHT_ON_MISS", "fail");
  const Stream stream(driver.gpu());
  detail::VariantPool pool;
  const detail::VariantPool::Use use(pool);
  const auto run_layer = [&](std::int64_t m) {
    const auto view = [&](int slot, DType dtype, const Shape& shape) {
      return fake_view(driver.gpu(), slot, dtype, shape);
    };
    block_fp8_linear(stream, view(1, bf16, {m, 2048}), view(2, e4m3fn, {256, 2048}), view(3, f32, {2, 16}),
                     view(4, bf16, {m, 256}), {view(5, e4m3fn, {m, 2048}), view(6, f32, {m, 16})},
                     {.batch_invariant = true, .dependent_launch = true, .constant_weights = true});
  };
  const Words prebuild = {"prebuild", "--N",           "256",  "--K",         "2048",           "--max-M",
                          "300",      "--device-name", "H200", "--cache-dir", cache_directory()};
  CHECK_THROWS_WITH(run_layer(1), Contains("dependent"));
  json_of(prebuild + Words{"--host-options", "linear,batch-invariant,dependent-launch,constant-weights"});
  for (std::int64_t m = 1; m <= 300; ++m) run_layer(m);
  CHECK(driver.launches.size() > 300);
  CHECK_THAT(log_of(Words{command()} + prebuild + Words{"--host-options", "fast"}, false),
             Contains("fast") && Contains("linear"));
}

TEST_CASE("prebuilt LoRA kernels serve any chunk size and uneven slices", "[prebuild]") {
  StandInDriver driver;
  const ScopedVariable policy("TILEWRIGHT_ON_MISS", "fail");
  for (const auto& [kernel, k] : {std::pair{"lora_shrink", "1024"}, {"lora_expand", "1536"}}) {
    json_of({"prebuild", kernel, "--K", k, "--R", "32", "--S", "3", "--max-M", "260", "--device-name", "H200",
             "--cache-dir", cache_directory()});
  }
  const Stream stream(driver.gpu());
  detail::VariantPool pool;
  const detail::VariantPool::Use use(pool);
  const auto view = [&](int slot, DType dtype, const Shape& shape) {
    return fake_view(driver.gpu(), slot, dtype, shape);
  };
  for (const int chunk_size : {16, 128}) {
    for (std::int64_t m = 1; m <= 260; ++m) {
      const LoraBatchView batch{view(1, i32, {m}), view(2, i32, {41}), view(3, i32, {40}), view(4, i32, {1}),
                                view(5, i32, {5}), view(6, f32, {5}),  chunk_size};
      lora_shrink(stream, view(7, bf16, {m, 1024}), view(8, bf16, {5, 96, 1024}), batch, 3,
                  view(9, bf16, {m, 96}));
      lora_expand(stream, view(9, bf16, {m, 96}), view(10, bf16, {5, 1536, 32}), batch, {0, 1024, 1280, 1536},
                  view(11, bf16, {m, 1536}));
    }
  }
  CHECK(driver.launches.size() == 4 * 260);
}

TEST_CASE("the search for variants finds what trying batch sizes one by one does", "[prebuild]") {
  const auto check_covers = [](const tuner::Workload& workload, Device gpu, std::int64_t max_m) {
    std::set<std::string> found;
    for (const detail::Trace& trace : tuner::reachable_variants(workload, gpu, max_m)) {
      CHECK(found.insert(trace.text_without_locations).second);
    }
    detail::VariantPool pool;
    const detail::VariantPool::Use use(pool);
    for (std::int64_t m = max_m; m > 0; m -= 1 + (m / 100)) workload.rehearse(gpu, m, {});
    std::set<std::string> tried;
    for (const auto& variant : std::set(use.bound().begin(), use.bound().end())) {
      tried.insert(variant->trace().text_without_locations);
    }
    CHECK(std::ranges::includes(found, tried));
    CHECK(found.size() == tried.size());
    return found.size();
  };
  const ConfigDirectory configs;
  const Device gpu = detail::absent_device(*detail::find_known_device("nvidia h200"));
  for (const tuner::LibraryKernel& kernel : tuner::library_kernels()) {
    CAPTURE(kernel.name);
    check_covers(*kernel.workload(), gpu, 20'000);
  }

  // One row has a narrow range far from the usual sizes. Then offsets outgrow 32 bits, in `out` and in `a`.
  const auto workload = tuner::library_kernel("block_fp8_matmul").workload({{"N", "7168"}, {"K", "6912"}});
  configs.write(workload->file_name(gpu.properties()),
                fmt::format(R"({{"1": {0}, "9000": {0}, "9500": {1}, "10000": {0}}})", entry(16), entry(32)));
  CHECK(check_covers(*workload, gpu, 1 << 20) >= 4);

  // The cost model serves only from 601 to 699 here, where there is no standard size.
  const auto gapped = tuner::library_kernel("block_fp8_matmul").workload({{"N", "7168"}, {"K", "1024"}});
  configs.write(
      gapped->file_name(gpu.properties()),
      fmt::format(R"({{"1": {0}, "4": {0}, "16": {0}, "64": {0}, "256": {0}, "300": {0}, "1400": {0}}})",
                  entry(16)));
  CHECK(check_covers(*gapped, gpu, 2000) >= 2);
}

TEST_CASE("a folder of configs stands for the shapes and devices in its names", "[prebuild]") {
  const ConfigDirectory configs;
  const ScopedVariable variable("TILEWRIGHT_CONFIG_DIR", configs.path());
  const Device gpu = detail::absent_device(*detail::find_known_device("L40S"));
  std::set<std::string> expected;
  const auto add = [&](const tuner::LibraryKernel& kernel, const std::map<std::string, std::string>& flags) {
    const auto workload = kernel.workload(flags);
    const Config config = workload->default_config(gpu.properties(), 16, {});
    configs.write(workload->file_name(gpu.properties()), fmt::format(R"({{"16": {}}})", config.to_json()));
    Words words = {kernel.name, "--device-name", "NVIDIA L40S", "--max-M", "64"};
    for (const auto& [flag, value] : flags) words = words + Words{"--" + flag, value};
    expected.merge(planned_keys(words));
  };
  for (const tuner::LibraryKernel& kernel : tuner::library_kernels()) {
    if (std::ranges::count(kernel.parameters, "K", &tuner::Parameter::name) > 0) add(kernel, {{"K", "768"}});
  }
  add(tuner::library_kernel("decode_attention"),
      {{"heads", "16"}, {"kv-heads", "1"}, {"key-size", "576"}, {"value-size", "512"}, {"mla", "1"}});
  add(tuner::library_kernel("block_fp8_matmul"),
      {{"N", "48"}, {"K", "96"}, {"block-n", "16"}, {"block-k", "48"}});
  add(tuner::library_kernel("matmul"), {{"N", "40"}, {"dtype", "f16"}});
  add(tuner::library_kernel("rope_concat"),
      {{"kv-heads", "16"}, {"k-pe", "shared"}, {"pairs", "interleaved"}});
  add(tuner::library_kernel("token_logprobs"), {{"vocab", "3000"}, {"top-k", "20"}, {"dtype", "bf16"}});
  add(tuner::library_kernel("group_quant"), {{"K", "96"}, {"group-size", "32"}, {"out-dtype", "i8"}});
  configs.write("N=1,K=1,device_name=Other,dtype=fp8_w8a8,block_shape=[128, 128].json", "{}");

  const ScopedVariable unset("TILEWRIGHT_CONFIG_DIR", std::nullopt);
  CHECK(planned_keys({"--configs", configs.path(), "--max-M", "64"}) == expected);
  CHECK_THAT(log_of({command(), "prebuild", "--configs", configs.path(), "--max-M", "1", "--dry-run"}),
             Contains("passing over N=1,K=1,device_name=Other"));
  CHECK_THAT(log_of({command(), "prebuild", "--configs", configs.path(), "--target", "sm_80"}, false),
             Contains("no config file"));
}

TEST_CASE("prebuilding takes a model's shapes and all of a target's devices", "[prebuild]") {
  const Words small = {"--max-M", "8"};
  const auto model = planned_keys(small + Words{"--tp-size", "8", "--device-name", "H20"});
  const auto shape = planned_keys(small + Words{"--N", "7168", "--K", "256", "--device-name", "H20"});
  CHECK(std::ranges::includes(model, shape));
  CHECK(model.size() >= 13);
  CHECK(std::ranges::includes(planned_keys(small + Words{"--N", "7168", "--K", "256", "--target", "sm_90a"}),
                              shape));
  CHECK(std::ranges::includes(
      planned_keys(small + Words{"group_quant", "--tp-size", "8", "--device-name", "H20"}),
      planned_keys(small + Words{"group_quant", "--K", "256", "--device-name", "H20"})));
  CHECK(std::ranges::includes(
      planned_keys(small + Words{"token_quant", "--tp-size", "8", "--device-name", "H20"}),
      planned_keys(small + Words{"token_quant", "--K", "256", "--device-name", "H20"})));
  CHECK(planned_keys({"matmul", "--device-name", "H20"}) ==
        planned_keys({"matmul", "--device-name", "New", "--target", "sm_90a", "--processors", "78"}));
  CHECK(planned_keys({"matmul", "--device-name", "H20"}).size() ==
        2 * planned_keys({"matmul", "--device-name", "H20", "--b-layout", "row"}).size());

  CHECK(planned_keys({"--K", "256", "--device-name", "MI300X"}) ==
        planned_keys({"--K", "256", "--device-name", "MI300X", "--dtype", "e4m3fnuz"}));

  CHECK_THAT(
      log_of({command(), "prebuild", "--tp-size", "8", "--target", "sm_86", "--max-M", "1", "--dry-run"}),
      Contains("65 of 65 config files are missing") && !Contains("warning"));

  // The dynamic linker reports each library that is looked for.
  CHECK_THAT(log_of({"LD_DEBUG=libs", command(), "prebuild", "matmul", "--target", "sm_80", "--dry-run"}),
             Contains("libtilewright.so") && !Contains("libcuda") && !Contains("libamdhip"));
}

TEST_CASE("prebuilding names what it cannot do and keeps the rest", "[prebuild]") {
  const auto refusal = [](const Words& flags) { return log_of(Words{command(), "prebuild"} + flags, false); };
  CHECK_THAT(refusal({"--target", "sm_80"}), Contains("--manifest"));
  CHECK_THAT(refusal({"matmul", "--target", "sm_70"}), Contains("sm_70") && Contains("sm_90a"));
  CHECK_THAT(refusal({"matmul", "--device-name", "H1000"}), Contains("H1000") && Contains("--known"));
  CHECK_THAT(refusal({"lora_expand", "--tp-size", "8", "--target", "sm_80"}),
             Contains("give no shape of lora_expand"));
  CHECK_THAT(refusal({"--manifest", "/absent"}), Contains("/absent"));

  const ConfigDirectory configs;
  const ScopedVariable no_ptxas("TILEWRIGHT_PTXAS", "");
  const char* too_many_sums =
      R"({"BLOCK_SIZE_M": 256, "BLOCK_SIZE_N": 256, "BLOCK_SIZE_K": 32, "GROUP_SIZE_M": 1,
                                  "num_warps": 1, "num_stages": 2})";
  configs.write("N=512,K=256,device_name=NVIDIA_L4,dtype=fp8_w8a8,block_shape=[128,128].json",
                fmt::format(R"({{"1": {}, "2": {}}})", entry(16), too_many_sums));
  const fs::path cache = configs.path() / "cache";
  CHECK_THAT(
      refusal({"--configs", configs.path(), "--scale-layout", "row", "--max-M", "2", "--cache-dir", cache}),
      Contains("1 compiled, 0 already there, 1 failed") && Contains("stored as PTX"));
  CHECK(detail::list_entries(cache).size() == 1);
  CHECK_THAT(refusal({"--configs", configs.path(), "--max-M", "1", "--cache-dir", configs.write("file", "")}),
             Contains("file"));
}

TEST_CASE("a cache is listed and verified and pruned", "[prebuild]") {
  const TemporaryDirectory cache;
  const auto key = [](char digit) { return std::string(32, digit); };
  for (const char digit : {'1', '2', '3', '4'}) {
    detail::Entry stored{key(digit),
                         {.name = "name\x1b", .target = "sm_80", .binary = std::string(1000, 'x')}};
    if (digit == '3') stored.compiler = "another build";
    detail::write_entry(cache.path(), key(digit),
                        detail::encode_entry(stored) + (digit == '4' ? "damage" : ""));
  }
  fs::last_write_time(detail::entry_path(cache.path(), key('2')),
                      fs::file_time_type::clock::now() - std::chrono::hours(1));
  detail::write_file_atomically(cache.path() / "notes", "mine");
  const ScopedVariable variable("TILEWRIGHT_CACHE_DIR", cache.path());

  CHECK_THAT(log_of({command(), "cache", "list"}), Contains("4 entries") && Contains("name?"));
  const Json verdict = json_of({"cache", "verify"}, false);
  CHECK(std::tuple(verdict.at("usable"), verdict.at("other_build")) == std::tuple(2, 1));
  CHECK(verdict.at("faulty").at(0).at("key") == key('4'));
  CHECK(json_of({"cache", "prune"}).at("entries") == 3);
  CHECK(json_of({"cache", "verify"}).at("faulty").empty());
  CHECK(json_of({"cache", "prune", "--other-builds"}).at("entries") == 2);
  CHECK(json_of({"cache", "prune", "--max-size", "2K"}).at("entries") == 1);
  CHECK(fs::exists(detail::entry_path(cache.path(), key('1'))));
  CHECK(json_of({"cache", "prune", "--max-size", "0"}).at("entries") == 0);
  CHECK(fs::exists(cache.path() / "notes"));
  CHECK_THAT(log_of({command(), "cache", "prune", "--max-size", "big"}, false), Contains("--max-size"));
  CHECK_THAT(log_of({command(), "cache", "verify", "--cache-dir", cache.path() / "typo"}, false),
             Contains("typo"));
}

}  // namespace
}  // namespace tilewright::testing
