#include "tilewright/cache.h"

#include <catch2/catch.hpp>

#include "runtime/cache/directory.h"
#include "runtime/cache/options.h"
#include "runtime/support/files.h"
#include "runtime/support/hash.h"
#include "tests/runtime/stand_in_compiler.h"
#include "tests/support/device.h"
#include "tests/support/environment.h"
#include "tilewright/error.h"

namespace tilewright::testing {
namespace {

using Catch::Contains;
using detail::cache_key;
using detail::DiskCache;
using detail::ExecutableCache;

/// What a new process would count after using the kernel once, checking that it works.
CacheCounters use_in_new_cache(const DiskCache& disk, int variant = 0) {
  ExecutableCache cache(compile_add_index);
  const auto kernel = cache.get(add_index_trace(variant), RuntimeAccess::backend(device()), disk);
  const Stream stream(device());
  const Tensor out = zeros(stream, 2);
  launch_add_index(*kernel, stream, out, 5);
  CHECK(out.to_values(stream) == std::vector<double>{5, 6});
  CHECK(kernel->report().remarks == std::vector<std::string>{"add.cpp:1: a remark"});
  return cache.counters();
}

TEST_CASE("the key covers the trace and target and compiler but no location", "[cache]") {
  const std::string key = cache_key(add_index_trace(), "sm_90a");
  detail::Trace moved = add_index_trace();
  moved.text += " elsewhere";
  CHECK(cache_key(moved, "sm_90a") == key);
  CHECK(cache_key(add_index_trace(1), "sm_90a") != key);
  CHECK(cache_key(add_index_trace(), "sm_80") != key);
  CHECK(cache_key(add_index_trace(), "sm_90a", "another compiler") != key);
}

TEST_CASE("an entry keeps every field and notices any damage", "[cache]") {
  const compiler::TensorMap map{1,  2,   {{0, 0}, {-1, 1LL << 40}}, {{-1, 1}, {2, 0}}, {64, 8}, 128, true,
                                16, true};
  const detail::KernelImage image{
      "name",  "sm_90a",       {"symbol", 3, {map}, 384, 1024, 77, true, 4, true}, {"two\nlines"}, "ptxas",
      "p\ntx", {"\0\n\xff", 3}};
  const std::string bytes = detail::encode_entry({"key", image});
  const detail::KernelImage back = detail::decode_entry("key", bytes).image;
  CHECK(std::tie(back.name, back.target, back.remarks, back.assembler, back.assembly, back.binary) ==
        std::tie(image.name, image.target, image.remarks, image.assembler, image.assembly, image.binary));
  const auto& [symbol, argument_count, maps, threads, shared_bytes, scratch_bytes, persistent, cluster,
               dependent] = back.launch;
  CHECK(std::tuple(symbol, argument_count, threads, shared_bytes, scratch_bytes, persistent, cluster,
                   dependent) == std::tuple("symbol", 3, 384, 1024, 77, true, 4, true));
  const auto& [base, element_bytes, extents, strides, box, swizzle_bytes, is_trimmed, rows_before,
               is_tentative] = maps.at(0);
  CHECK(std::tuple(is_trimmed, rows_before, is_tentative) == std::tuple(true, 16, true));
  CHECK(std::tuple(base, element_bytes, extents.at(1).constant, strides.at(1).argument, box, swizzle_bytes) ==
        std::tuple(1, 2, 1LL << 40, 2, map.box, 128));

  CHECK_THROWS_WITH(detail::decode_entry("other", bytes), Contains("another name"));
  for (std::size_t position = 0; position < bytes.size(); ++position) {
    std::string flipped = bytes;
    flipped[position] ^= 1;
    REQUIRE_THROWS_AS(detail::decode_entry("key", flipped), InputError);
    REQUIRE_THROWS_AS(detail::decode_entry("key", bytes.substr(0, position)), InputError);
  }
}

TEST_CASE("a right checksum does not excuse a wrong header", "[cache]") {
  for (const std::string& header : {std::string("{}"), std::string("[1"), std::string(100000, '['),
                                    std::string(R"({"key": "key", "assembly_bytes": -1})")}) {
    const std::string body = header + "\n";
    CHECK_THROWS_AS(
        detail::decode_entry("key", "tilewright-cache 1\n" + detail::hash_hex(body) + "\n" + body),
        InputError);
  }
}

TEST_CASE("a private disk cache saves the compile even after a move", "[cache]") {
  const TemporaryDirectory folder;
  const DiskCache disk(folder.path() / "a" / "cache");
  CHECK(use_in_new_cache(disk).compiles == 1);
  CHECK(use_in_new_cache(disk, 1).compiles == 1);
  CHECK(std::filesystem::status(folder.path() / "a").permissions() == std::filesystem::perms::owner_all);
  std::filesystem::rename(folder.path() / "a" / "cache", folder.path() / "b");
  const CacheCounters counters = use_in_new_cache(DiskCache(folder.path() / "b"));
  CHECK(counters.compiles == 0);
  CHECK(counters.disk_hits == 1);
}

TEST_CASE("a damaged entry is reported and rebuilt", "[cache]") {
  const TemporaryDirectory folder;
  const DiskCache disk(folder.path());
  use_in_new_cache(disk);
  const auto path =
      detail::entry_path(folder.path(), cache_key(add_index_trace(), device().properties().target));
  std::string bytes = detail::read_file(path, detail::max_entry_bytes);
  SECTION("emptied") { bytes.clear(); }
  SECTION("halved") { bytes.resize(bytes.size() / 2); }
  SECTION("one bit flipped") { bytes.back() ^= 1; }
  detail::write_file_atomically(path, bytes);
  CHECK_THAT(capture_stderr([&] { CHECK(use_in_new_cache(disk).compiles == 1); }),
             Contains(path) && Contains("damaged"));
  CHECK(use_in_new_cache(disk).disk_hits == 1);
}

TEST_CASE("a cache that cannot be written warns once and goes on", "[cache]") {
  const TemporaryDirectory folder;
  detail::write_file_atomically(folder.path() / "file", "");
  const DiskCache disk(folder.path() / "file" / "cache");
  CHECK_THAT(capture_stderr([&] { use_in_new_cache(disk); }), Contains("TILEWRIGHT_CACHE_DIR"));
  CHECK(capture_stderr([&] { use_in_new_cache(disk); }).empty());
}

TEST_CASE("the memory cache holds a variant only while someone uses it", "[cache]") {
  ExecutableCache cache(compile_add_index);
  const auto get = [&](int variant) {
    return cache.get(add_index_trace(variant), RuntimeAccess::backend(Device::cpu()), DiskCache({}));
  };
  const auto kept = get(0);
  for (int variant = 1; variant <= 20; ++variant) {
    const std::weak_ptr dropped = get(variant);
    CHECK(dropped.expired());
  }
  CHECK(get(0) == kept);
  CHECK(cache.counters().compiles == 21);
  CHECK(cache.counters().memory_hits == 1);
}

TEST_CASE("a failed compile has its own error type and is not cached", "[cache]") {
  const TemporaryDirectory folder;
  auto status = compiler::Status::invalid;
  ExecutableCache cache([&](const compiler::Request* request, compiler::Result* result) {
    compile_add_index(request, result);
    result->status = status;
    result->error = "the reason";
  });
  const auto get = [&] {
    return cache.get(add_index_trace(), RuntimeAccess::backend(device()), DiskCache(folder.path()));
  };
  CHECK_THROWS_MATCHES(get(), InputError, Catch::Message("the reason"));
  status = compiler::Status::too_large;
  CHECK_THROWS_AS(get(), ResourceError);
  status = compiler::Status::internal;
  CHECK_THROWS_AS(get(), InternalError);
  CHECK(std::filesystem::is_empty(folder.path()));
  status = compiler::Status::ok;
  CHECK(get() != nullptr);
}

TEST_CASE("the process's cache finds a stored variant without compiling", "[cache]") {
  constexpr int variant = 12345;
  use_in_new_cache(DiskCache(cache_directory()), variant);
  const CacheCounters before = cache_counters();
  const auto kernel = detail::load_executable(add_index_trace(variant), device());
  CHECK(detail::load_executable(add_index_trace(variant), device()) == kernel);
  CHECK(cache_counters().compiles == before.compiles);
  CHECK(cache_counters().disk_hits == before.disk_hits + 1);
  CHECK(cache_counters().memory_hits == before.memory_hits + 1);
}

TEST_CASE("the cache directory comes from the environment", "[cache]") {
  const ScopedVariable unnamed("TILEWRIGHT_CACHE_DIR", std::nullopt);
  const ScopedVariable relative("XDG_CACHE_HOME", "relative");
  const ScopedVariable homeless("HOME", std::nullopt);
  CHECK(detail::default_cache_directory().empty());
  const ScopedVariable home("HOME", "/home/user");
  CHECK(detail::default_cache_directory() == "/home/user/.cache/tilewright");
  const ScopedVariable absolute("XDG_CACHE_HOME", "/xdg");
  CHECK(detail::default_cache_directory() == "/xdg/tilewright");
  const ScopedVariable named("TILEWRIGHT_CACHE_DIR", "/named");
  CHECK(detail::default_cache_directory() == "/named");
}

TEST_CASE("a chosen cache directory overrides the environment", "[cache]") {
  const std::filesystem::path before = cache_directory();
  set_cache_directory("/chosen");
  CHECK(cache_directory() == "/chosen");
  set_cache_directory(before);
}

TEST_CASE("a missing or mismatched compiler library is named", "[cache]") {
  const TemporaryDirectory folder;
  CHECK_THROWS_WITH(detail::open_compiler(folder.path() / "libabsent.so"),
                    Contains("Put libabsent.so beside"));
  CHECK_THROWS_WITH(detail::open_compiler(add_index_library()), Contains("identity another build"));
}

}  // namespace
}  // namespace tilewright::testing
