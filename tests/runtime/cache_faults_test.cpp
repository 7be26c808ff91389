// The cache's layers, limit and manifests, and what crashes, full disks and bad bytes do to them.
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch.hpp>
#include <csignal>
#include <fstream>
#include <random>

#include "dsl/launch/variant_pool.h"
#include "runtime/cache/directory.h"
#include "runtime/cache/manifest.h"
#include "runtime/cache/options.h"
#include "runtime/cache/prebuild.h"
#include "runtime/support/files.h"
#include "runtime/support/hash.h"
#include "tests/runtime/stand_in_compiler.h"
#include "tests/runtime/stand_in_driver.h"
#include "tests/support/environment.h"
#include "tilewright/tilewright.h"

namespace tilewright::testing {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;
using detail::DiskCache;
using detail::ExecutableCache;

detail::DeviceBackend& cpu() { return RuntimeAccess::backend(Device::cpu()); }
std::string key_of(int variant) {
  return detail::cache_key(add_index_trace(variant), cpu().properties().target);
}
std::string read(const fs::path& path) { return detail::read_file(path, std::size_t{1} << 26); }
std::ptrdiff_t file_count(const fs::path& folder) {
  return std::distance(fs::directory_iterator(folder), fs::directory_iterator());
}

/// What a new process would count.
CacheCounters use(const DiskCache& disk, int variant = 0, MissPolicy on_miss = MissPolicy::compile) {
  ExecutableCache cache(compile_add_index);
  cache.get(add_index_trace(variant), cpu(), disk, on_miss);
  return cache.counters();
}

detail::Entry entry_of_size(int variant, std::size_t bytes) {
  return {key_of(variant), {.name = "filler", .binary = std::string(bytes, static_cast<char>(variant))}};
}

/// Its exit status is 0 if `work` returns true.
pid_t start_child(const std::function<bool()>& work) {
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child != 0) return child;
  alarm(120);
  try {
    _exit(work() ? 0 : 1);
  } catch (...) {
    _exit(2);
  }
}

int wait_for(pid_t child) {
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  return status;
}

/// Writing past it raises SIGXFSZ, and fails as a full disk does.
void limit_file_size(rlim_t bytes) {
  const rlimit size{bytes, bytes};
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_FSIZE, &size);
  setrlimit(RLIMIT_CORE, &no_core);
}

/// Flips, drops, repeats or inserts a few bytes.
std::string mutated(std::string text, std::mt19937& random) {
  const std::array<std::string_view, 12> pieces = {
      "-", "99999999999999999999", "1e999", "[", "{", "\"", "null", ".5", "\n", ",", "\xff", {"\0", 1}};
  for (unsigned edits = 1 + (random() % 3); edits > 0 && !text.empty(); --edits) {
    const std::size_t at = random() % text.size();
    const std::size_t length = 1 + (random() % 12);
    switch (random() % 4) {
      case 0:
        text[at] = static_cast<char>(text[at] ^ (1 << (random() % 8)));
        break;
      case 1:
        text.erase(at, length);
        break;
      case 2:
        text.insert(at, text.substr(random() % text.size(), length));
        break;
      default:
        text.insert(at, pieces[random() % pieces.size()]);
    }
  }
  return text;
}

std::string with_checksum(const std::string& body) {
  return "tilewright-cache 1\n" + detail::hash_hex(body) + "\n" + body;
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

TEST_CASE("prebuilt layers are searched beneath the writable one and never written", "[cache]") {
  const TemporaryDirectory top;
  const TemporaryDirectory middle;
  const TemporaryDirectory bottom;
  use(DiskCache(middle.path()), 0);
  use(DiskCache(bottom.path()), 1);
  const DiskCache disk(top.path(), {middle.path(), top.path() / "absent", bottom.path()});
  CHECK(use(disk, 0).disk_hits == 1);
  CHECK(use(disk, 1).disk_hits == 1);
  CHECK(fs::is_empty(top.path()));
  CHECK(use(disk, 2).compiles == 1);

  const fs::path damaged = detail::entry_path(middle.path(), key_of(0));
  detail::write_file_atomically(damaged, "damaged");
  CHECK_THAT(capture_stderr([&] { CHECK(use(disk, 0).compiles == 1); }), Contains(damaged));
  CHECK(use(disk, 0).disk_hits == 1);
  CHECK(read(damaged) == "damaged");
  CHECK(std::tuple(file_count(top.path()), file_count(middle.path()), file_count(bottom.path())) ==
        std::tuple(2, 1, 1));
}

TEST_CASE("a miss compiles or warns or fails as the policy says", "[cache]") {
  const TemporaryDirectory folder;
  const DiskCache disk(folder.path());
  ExecutableCache cache(compile_add_index);
  CHECK_THROWS_AS(cache.get(add_index_trace(), cpu(), disk, MissPolicy::fail), CacheMissError);
  CHECK_THROWS_WITH(cache.get(add_index_trace(), cpu(), disk, MissPolicy::fail),
                    Contains("add_index") && Contains(key_of(0)) && Contains(folder.path()));
  CHECK(std::tuple(cache.counters().refused_misses, cache.counters().compiles) == std::tuple(2, 0));
  CHECK_THAT(capture_stderr([&] { CHECK(use(disk, 0, MissPolicy::warn).compiles == 1); }),
             Contains(key_of(0)));
  CHECK(capture_stderr([&] {
          CHECK(use(disk, 0, MissPolicy::warn).disk_hits == 1);
          CHECK(use(disk, 0, MissPolicy::fail).disk_hits == 1);
          CHECK(use(disk, 1, MissPolicy::compile).compiles == 1);
        }).empty());
}

TEST_CASE("preloading takes what the device can run and then needs no disk", "[cache]") {
  const TemporaryDirectory top;
  const TemporaryDirectory bottom;
  const DiskCache disk(top.path(), {bottom.path()});
  use(DiskCache(top.path()), 0);
  for (const int variant : {0, 1}) use(DiskCache(bottom.path()), variant);
  const detail::Entry usable = detail::read_entry(detail::entry_path(top.path(), key_of(0)));
  std::vector others(3, usable);
  others[0].compiler = "another build";
  others[1].image.target = "sm_80";
  others[2].is_simulated = true;
  for (int i = 0; i < 3; ++i) {
    others[i].key = key_of(10 + i);
    disk.store(others[i]);
  }
  const fs::path later_format = detail::entry_path(top.path(), key_of(20));
  detail::write_file_atomically(later_format, "tilewright-cache 2\n");

  ExecutableCache cache(compile_add_index);
  CHECK(cache.preload(cpu(), disk) == 2);
  CHECK(fs::exists(later_format));
  for (const int variant : {0, 1})
    cache.get(add_index_trace(variant), cpu(), DiskCache(std::filesystem::path()), MissPolicy::fail);
  CHECK(cache.counters().memory_hits == 2);
}

TEST_CASE("no entry is reused for another target or a chosen assembler", "[cache]") {
  const TemporaryDirectory folder;
  StandInDriver driver;
  const auto choose_ptxas = [&](const std::string& release) {
    const fs::path path = folder.path() / release;
    detail::write_file_atomically(path,
                                  fmt::format("#!/bin/sh\n[ $1 = --version ] && echo 'release {0}' && exit\n"
                                              "printf '\\177ELF {0}' > /proc/self/fd/3\n",
                                              release));
    fs::permissions(path, fs::perms::owner_all);
    return ScopedVariable("TILEWRIGHT_PTXAS", path);
  };
  const fs::path cache = folder.path() / "cache";
  const auto prebuild = [&](const char* target) {
    return detail::prebuild_into(cache, add_index_trace(), target, compile_add_index);
  };
  const auto compiles = [&] {
    ExecutableCache executables(compile_add_index);
    executables.get(add_index_trace(), RuntimeAccess::backend(driver.gpu()), DiskCache(cache));
    return executables.counters().compiles;
  };
  {
    const ScopedVariable chosen = choose_ptxas("12.4");
    for (const char* target : {"sm_80", "sm_89"}) CHECK(prebuild(target));
    CHECK(compiles() == 1);
    CHECK(compiles() == 0);
    CHECK_FALSE(prebuild("sm_90a"));
  }
  {
    const ScopedVariable chosen = choose_ptxas("12.8");
    CHECK(compiles() == 1);
    CHECK_THAT(driver.loaded_code, Contains("12.8"));
    CHECK(prebuild("sm_80"));
  }
  CHECK(compiles() == 0);  // With no ptxas, any cubin will do.
  CHECK(file_count(cache) == 3);
}

TEST_CASE("the cache keeps to its limit by dropping what was used longest ago", "[cache]") {
  const TemporaryDirectory folder;
  const std::int64_t entry_bytes = GENERATE(100, 20'000);
  constexpr std::int64_t limit = 100'000;
  const DiskCache disk(folder.path(), {}, limit);
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::hours(1000);
  const auto any = [](const detail::Entry&) { return true; };
  for (const char* name : {"notes.kernel", ".tilewright-old.tmp", ".tilewright-new.tmp"}) {
    std::ofstream(folder.path() / name) << "text";
    if (name != std::string(".tilewright-new.tmp")) fs::last_write_time(folder.path() / name, long_ago);
  }

  const int count = entry_bytes < 1000 ? 300 : 12;
  for (int variant = 0; variant < count; ++variant) {
    disk.store(entry_of_size(variant, entry_bytes));
    fs::last_write_time(detail::entry_path(folder.path(), key_of(variant)),
                        long_ago + std::chrono::minutes(variant));
    REQUIRE(disk.find(key_of(0), any));
  }
  std::int64_t total = 0;
  for (const detail::EntryFile& file : detail::list_entries(folder.path())) total += file.bytes;
  CHECK(total <= limit);
  CHECK(total > limit / 2);
  CHECK_FALSE(disk.find(key_of(1), any));
  CHECK(disk.find(key_of(count - 1), any));
  CHECK(fs::exists(folder.path() / "notes.kernel"));
  CHECK(fs::exists(folder.path() / ".tilewright-new.tmp"));
  CHECK_FALSE(fs::exists(folder.path() / ".tilewright-old.tmp"));

  disk.store(entry_of_size(count, limit));
  CHECK_FALSE(disk.find(key_of(count), any));
  CHECK(disk.find(key_of(0), any));
}

TEST_CASE("a full disk costs one warning and leaves no fragment", "[cache]") {
  const TemporaryDirectory folder;
  const DiskCache disk(folder.path());
  use(disk, 0);
  const std::string log = capture_stderr([&] {
    const pid_t child = start_child([&] {
      std::signal(SIGXFSZ, SIG_IGN);
      limit_file_size(fs::file_size(add_index_library()) + 1);
      return use(disk, 1).compiles + use(disk, 2).compiles == 2 && use(disk, 0).disk_hits == 1;
    });
    CHECK(wait_for(child) == 0);
  });
  CHECK_THAT(log, Contains("in memory only"));
  CHECK(std::ranges::count(log, '\n') == 1);
  CHECK(file_count(folder.path()) == 1);
}

TEST_CASE("processes share a cold cache although one dies in the middle of a write", "[cache]") {
  constexpr int variants = 8;
  for (int round = 0; round < 20; ++round) {
    const TemporaryDirectory folder;
    const DiskCache disk(folder.path() / "cache");
    std::vector<pid_t> children;
    children.reserve(16);
    for (int process = 0; process < 16; ++process) {
      children.push_back(start_child([&] {
        if (process == round % 16) {
          std::signal(SIGXFSZ, SIG_DFL);
          limit_file_size(1000);
          disk.store(entry_of_size(round % variants, 2000));
        }
        for (int i = 0; i < variants; ++i) use(disk, (process + i) % variants);
        return true;
      }));
    }
    for (int process = 0; process < 16; ++process) {
      const int status = wait_for(children[process]);
      REQUIRE((process == round % 16 ? WIFSIGNALED(status) && WTERMSIG(status) == SIGXFSZ : status == 0));
    }
    REQUIRE(detail::list_entries(folder.path() / "cache").size() == variants);
    for (int variant = 0; variant < variants; ++variant) REQUIRE(use(disk, variant).disk_hits == 1);
  }
}

TEST_CASE("killing a writer at any moment damages nothing and loses nothing finished", "[cache]") {
  void* memory = mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  REQUIRE(memory != MAP_FAILED);
  auto& finished = *new (memory) std::atomic<int>;
  const auto recorded = [](int variant) {
    detail::RecordedVariant result{add_index_trace(variant), "sm_90a"};
    result.trace.text.resize(20'000, ' ');
    return result;
  };
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int kill_number = 0; kill_number < 100; ++kill_number) {
    const TemporaryDirectory folder;
    const fs::path manifest = folder.path() / "manifest";
    finished = 0;
    const pid_t child = start_child([&] {
      detail::ManifestRecorder recorder(manifest);
      for (int variant = 0; variant < 1000; ++variant) {
        for (const int stored : {variant, 0}) DiskCache(folder.path()).store(entry_of_size(stored, 100'000));
        recorder.record(recorded(variant));
        ++finished;
      }
      return true;
    });
    for (int waits = 0; finished == 0 && waits < 600'000; ++waits) usleep(100);
    usleep(random() % 2000);
    kill(child, SIGKILL);
    wait_for(child);

    CAPTURE(kill_number, finished.load());
    REQUIRE(finished > 0);
    for (const detail::EntryFile& file : detail::list_entries(folder.path())) detail::read_entry(file.path);
    for (int variant = 0; variant < finished; ++variant) {
      REQUIRE(fs::exists(detail::entry_path(folder.path(), key_of(variant))));
    }
    const std::size_t before = detail::read_manifest(manifest).variants.size();
    REQUIRE(std::cmp_greater_equal(before, finished.load()));
    detail::ManifestRecorder(manifest).record(recorded(-1));
    REQUIRE(detail::read_manifest(manifest).variants.size() == before + 1);
  }
  munmap(memory, sizeof(int));
}

TEST_CASE("a manifest has each variant once and mends a torn last line", "[cache]") {
  const TemporaryDirectory folder;
  const fs::path path = folder.path() / "manifest";
  const auto variant = [](int number) { return detail::RecordedVariant{add_index_trace(number), "sm_80"}; };
  const auto line = [&](int number) { return detail::print_manifest_line(variant(number)); };
  detail::ManifestRecorder first(path);
  detail::ManifestRecorder second(path);
  first.record(variant(0));
  second.record(variant(0));
  second.record(variant(1));
  first.record(variant(1));
  REQUIRE(read(path) == line(0) + line(1));

  for (std::size_t length = 0; length < line(1).size(); ++length) {
    detail::write_file_atomically(path, line(0) + line(1).substr(0, length), detail::Durability::buffered);
    const bool lacks_only_its_end = length == line(1).size() - 1;
    REQUIRE(detail::read_manifest(path).variants.size() == (lacks_only_its_end ? 2 : 1));
    detail::ManifestRecorder(path).record(variant(2));
    REQUIRE(read(path) == line(0) + (lacks_only_its_end ? line(1) : "") + line(2));
  }

  const std::string other = R"({"not": "a manifest)";
  detail::write_file_atomically(path, other);
  CHECK_THAT(capture_stderr([&] { detail::ManifestRecorder(path).record(variant(0)); }), Contains(path));
  CHECK(read(path) == other);
}

TEST_CASE("a manifest reads however it was saved and its errors name the place", "[cache]") {
  const TemporaryDirectory folder;
  const fs::path path = folder.path() / "manifest";
  const auto parse = [&](const std::string& text) {
    detail::write_file_atomically(path, text, detail::Durability::buffered);
    return detail::read_manifest(path).variants;
  };
  // As the first release wrote it, but for the order of its keys.
  const std::string line = fmt::format(
      R"({{ "trace": "a", "trace_in_key": "b", "name": "n", "signature": "s", "target": "sm_80", )"
      R"("format_version": 1, "checksum": "{}", "later": [] }})",
      detail::hash_hex("ab"));
  const auto variants = parse("\xEF\xBB\xBF\r\n" + line + "\r\n  \r\n" + line);
  REQUIRE(variants.size() == 2);
  const auto& [trace, target] = variants.back();
  CHECK(trace.name + trace.text + trace.text_without_locations + trace.signature + target == "nabssm_80");

  const auto [bad, message] = GENERATE_REF(table<std::string, std::string>({
      {replaced(line, R"("a")", R"("x")"), R"("checksum" does not match)"},
      {replaced(line, R"("sm_80")", "80"), R"("target": it must be a string)"},
      {replaced(line, R"("name")", R"("nome")"), R"("name" is missing)"},
      {replaced(line, ": 1,", ": 2,"), R"("format_version" is 2)"},
      {std::string(100'000, '['), "deeper than the limit of 8"},
      {"[" + std::string(1 << 20, ',') + "]", "more values than the limit"},
      {line.substr(0, 20), "not a JSON object"},
  }));
  CHECK_THROWS_WITH(parse(line + "\n" + bad + "\n"),
                    Contains(path.string() + ": line 2") && Contains(message));
}

TEST_CASE("entries and manifests past their limits are refused unread", "[cache]") {
  const TemporaryDirectory folder;
  const fs::path path = detail::entry_path(folder.path(), key_of(0));
  detail::write_file_atomically(path, "");
  fs::resize_file(path, detail::max_manifest_bytes + 1);
  CHECK_THROWS_WITH(detail::read_entry(path), Contains(path) && Contains("268435456"));
  CHECK_THROWS_WITH(detail::read_manifest(path), Contains(path) && Contains("1073741824"));
}

TEST_CASE("the readers of entries and manifests survive fuzzing", "[cache]") {
  // As the first release wrote it.
  const std::string body =
      R"({"assembler":"ptxas 13.0","assembly_bytes":3,"key":"k","launch":{"argument_count":3,"persistent":true,)"
      R"("scratch_bytes":0,"shared_bytes":64,"symbol":"s","tensor_maps":[{"base_argument":0,"box":[64,8],)"
      R"("element_bytes":2,"extents":[{"argument":1,"constant":0}],"strides":[],"swizzle_bytes":128}],)"
      R"("threads":128},"name":"n","remarks":["r"],"target":"sm_90a"})"
      "\nptxcubin";
  CHECK(detail::decode_entry("k", with_checksum(body)).image.binary == "cubin");
  CHECK_THROWS_WITH(detail::decode_entry("k", with_checksum(replaced(body, "[64,8]", "[64,8e9]"))),
                    Contains(R"("launch": "tensor_maps": "box")"));

  const std::string manifest = detail::print_manifest_line({add_index_trace(0), "sm_80"}) +
                               detail::print_manifest_line({add_index_trace(1), "gfx942"});
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  std::array<int, 2> refused{};
  constexpr int rounds = 10'000;
  for (int round = 0; round < rounds; ++round) {
    // Any other exception fails the test.
    try {
      detail::decode_entry("k", with_checksum(mutated(body, random)));
    } catch (const InputError&) {
      ++refused[0];
    }
    try {
      for (const auto& [trace, target] : detail::parse_manifest(mutated(manifest, random)).variants) {
        if (trace.text != add_index_trace(0).text) REQUIRE(trace.text == add_index_trace(1).text);
      }
    } catch (const InputError&) {
      ++refused[1];
    }
  }
  for (const int count : refused) CHECK((count > rounds / 2 && count < rounds));
}

TEST_CASE("the cache's options come from the environment and nonsense is named", "[cache]") {
  const ScopedVariable prebuilt("TILEWRIGHT_PREBUILT_DIR", "/a::/b c");
  const ScopedVariable policy("TILEWRIGHT_ON_MISS", "Fail\r");
  const ScopedVariable limit("TILEWRIGHT_CACHE_LIMIT", "1.5 GiB");
  const CacheOptions options = detail::default_cache_options();
  CHECK(options.prebuilt_directories == std::vector<fs::path>{"/a", "/b c"});
  CHECK(options.on_miss == MissPolicy::fail);
  CHECK(options.max_bytes == std::int64_t{3} << 29);
  CHECK(detail::parse_byte_count("500m", "") == 500 << 20);
  CHECK(detail::parse_byte_count("4096", "") == 4096);
  for (const char* text : {"", "G", "-1", "1x", "1GG", "nan", "inf", "1e3", "99999999T"}) {
    CHECK_THROWS_WITH(detail::parse_byte_count(text, "--size"), Contains("--size"));
  }
  const ScopedVariable wrong("TILEWRIGHT_ON_MISS", "never");
  CHECK_THROWS_WITH(detail::default_cache_options(), Contains("TILEWRIGHT_ON_MISS") && Contains("never"));
  CHECK_THROWS_AS(set_cache_options({.max_bytes = -1}), InputError);
}

TEST_CASE("options that drop the cache's directories get a warning", "[cache]") {
  const ScopedVariable prebuilt("TILEWRIGHT_PREBUILT_DIR", "/prebuilt");
  const auto warnings_for = [](const CacheOptions& options) {
    return capture_stderr([&] {
      // In a child, since a process cannot go back to its environment.
      wait_for(start_child([&] {
        set_cache_options(options);
        return true;
      }));
    });
  };
  CHECK_THAT(warnings_for({.on_miss = MissPolicy::fail}),
             Contains("no directory") && Contains("cache_options()"));
  CHECK_THAT(warnings_for({.directory = "/own"}), Contains("no prebuilt_directories"));
  CHECK(warnings_for(cache_options()).empty());
}

const auto& pooled_kernel() {
  static const auto instance =
      kernel("pooled", [](int value, const View& out) { out.store({0}, full({16}, value, i32)); });
  return instance;
}

TEST_CASE("a pool unloads its own variants and no others", "[cache]") {
  StandInDriver driver;
  const TensorView out = TensorView::placeholder(i32, {16});
  const auto own = kernel("own", [](const View& x) { x.store({0}, zeros({16}, i32)); });
  own.bind({}, out).prepare(driver.gpu());
  detail::VariantPool pool;
  {
    const detail::VariantPool::Use use(pool);
    own.bind({}, out).prepare(driver.gpu());
    for (const int value : {1, 2, 1}) pooled_kernel().bind({}, value, out).prepare(driver.gpu());
    CHECK(use.bound().at(1) == use.bound().at(3));
  }
  CHECK(driver.live_libraries == 3);
  pool.clear();
  CHECK(driver.live_libraries == 1);
}

TEST_CASE("a forked child compiles for a named target as its parent did", "[cache]") {
  const auto prebuild = [](int value) {
    pooled_kernel().bind({}, value, TensorView::placeholder(i32, {16})).prebuild("sm_80");
    return true;
  };
  const std::size_t before = detail::list_entries(cache_directory()).size();
  prebuild(101);
  CHECK(wait_for(start_child([&] { return prebuild(102); })) == 0);
  CHECK(detail::list_entries(cache_directory()).size() == before + 2);
}

TEST_CASE("a child that is forked during a compile makes that variant for itself", "[cache]") {
  const pid_t parent = getpid();
  std::promise<void> started, forked;
  ExecutableCache cache([&](const compiler::Request* request, compiler::Result* result) {
    if (getpid() == parent) {
      started.set_value();
      forked.get_future().wait();
    }
    compile_add_index(request, result);
  });
  const auto get = [&] {
    return cache.get(add_index_trace(), RuntimeAccess::backend(Device::cpu()),
                     DiskCache(std::filesystem::path())) != nullptr;
  };
  const std::jthread compiling(get);
  started.get_future().wait();
  const pid_t child = start_child([&] { return get() && cache.counters().compiles == 1; });
  forked.set_value();
  CHECK(wait_for(child) == 0);
}

TEST_CASE("a child can compile and launch whatever other threads were doing at the fork", "[cache]") {
  const Stream stream(Device::cpu());
  const auto launch = [&](int value) {
    const Tensor out(stream.device(), i32, {16});
    pooled_kernel()(Stream(Device::cpu()), {}, value, out);
    return out.to_values(stream)[0] == value;
  };
  REQUIRE(launch(200));
  const std::jthread compiling([&](const std::stop_token& stop) {
    for (int value = 1000; !stop.stop_requested(); ++value) launch(value);
  });
  const std::jthread launching([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) launch(200);
  });
  for (int value = 201; value < 209; ++value)
    CHECK(wait_for(start_child([&] { return launch(value); })) == 0);
}

}  // namespace
}  // namespace tilewright::testing
