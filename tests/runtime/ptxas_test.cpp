#include "runtime/cuda/ptxas.h"

#include <catch2/catch.hpp>

#include "runtime/support/files.h"
#include "tests/runtime/stand_in_compiler.h"
#include "tests/runtime/stand_in_driver.h"
#include "tilewright/error.h"

namespace tilewright::testing {
namespace {

using Catch::Contains;
using detail::cuda::find_ptxas;
using detail::cuda::run_ptxas;

detail::KernelImage image_with_body(const std::string& body) {
  return {.name = "probe",
          .target = "sm_90a",
          .assembly =
              ".version 8.3\n.target sm_90a\n.address_size 64\n.visible .entry probe() {\n" + body + "\n}\n"};
}

/// A ptxas that reports `release` and fails at everything else.
std::filesystem::path broken_ptxas(const TemporaryDirectory& folder, const std::string& release) {
  const std::filesystem::path path = folder.path() / "ptxas";
  detail::write_file_atomically(
      path, "#!/bin/sh\n[ $1 = --version ] && echo 'Cuda compilation tools, release " + release +
                ", V0' && exit\necho 'no such gpu-name' >&2\nexit 1\n");
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  return path;
}

TEST_CASE("ptxas turns PTX into a cubin", "[ptxas]") {
  const compiler::Request request{.target = "sm_90a"};
  compiler::Result result;
  compile_add_index(&request, &result);
  detail::KernelImage image{.target = request.target, .assembly = result.output};
  run_ptxas(*find_ptxas(), image);
  CHECK(image.binary.starts_with("\177ELF"));
  CHECK(image.assembler.starts_with("ptxas 1"));
  CHECK(image.remarks.empty());
}

TEST_CASE("performance notes from ptxas become remarks", "[ptxas]") {
  detail::KernelImage image = image_with_body("setmaxnreg.inc.sync.aligned.u32 232; ret;");
  run_ptxas(*find_ptxas(), image);
  REQUIRE(image.remarks.size() == 1);
  CHECK_THAT(image.remarks[0], Contains("Potential Performance Loss") && Contains("setmaxnreg"));
}

TEST_CASE("invalid PTX is our bug and too large a kernel is not", "[ptxas]") {
  detail::KernelImage invalid = image_with_body("no_such_instruction;");
  CHECK_THROWS_AS(run_ptxas(*find_ptxas(), invalid), InternalError);
  CHECK_THROWS_WITH(run_ptxas(*find_ptxas(), invalid), Contains("probe") && Contains("line 5"));
  detail::KernelImage large = image_with_body(".shared .b8 a[999999]; st.volatile.shared.b8 [a], 1; ret;");
  CHECK_THROWS_AS(run_ptxas(*find_ptxas(), large), ResourceError);
}

TEST_CASE("an unusable ptxas is named with the way to override it", "[assembler]") {
  const TemporaryDirectory folder;
  detail::KernelImage image = image_with_body("ret;");
  SECTION("too old") {
    const auto path = broken_ptxas(folder, "11.8");
    CHECK_THROWS_WITH(run_ptxas({path}, image),
                      Contains(path) && Contains("11.8") && Contains("12.3") && Contains("TILEWRIGHT_PTXAS"));
  }
  SECTION("failing") {
    CHECK_THROWS_WITH(run_ptxas({broken_ptxas(folder, "12.9")}, image),
                      Contains("no such gpu-name") && Contains("TILEWRIGHT_PTXAS"));
  }
  SECTION("missing") {
    CHECK_THROWS_WITH(run_ptxas({folder.path() / "absent"}, image),
                      Contains("absent: No such file") && Contains("12.3") && Contains("TILEWRIGHT_PTXAS"));
  }
  CHECK(image.binary.empty());
}

TEST_CASE("a kernel that ptxas could not assemble is not cached", "[assembler]") {
  StandInDriver driver;
  const TemporaryDirectory tools;
  const TemporaryDirectory entries;
  const detail::DiskCache disk(entries.path());
  detail::ExecutableCache cache(compile_add_index);
  const auto load = [&] { return cache.get(add_index_trace(), RuntimeAccess::backend(driver.gpu()), disk); };
  for (const std::filesystem::path& path : {broken_ptxas(tools, "11.8"), tools.path() / "absent"}) {
    const ScopedVariable chosen("TILEWRIGHT_PTXAS", path);
    CHECK_THROWS_WITH(load(), Contains(path) && Contains("or later") && Contains("TILEWRIGHT_PTXAS"));
    CHECK(std::filesystem::is_empty(entries.path()));
  }
  load();
  CHECK(cache.counters().compiles == 3);
  CHECK_FALSE(std::filesystem::is_empty(entries.path()));
}

TEST_CASE("the driver stands in for an old ptxas unless the user chose it", "[assembler]") {
  StandInDriver driver;
  const TemporaryDirectory folder;
  const auto path = broken_ptxas(folder, "11.8");
  CHECK_FALSE(find_ptxas());
  {
    const ScopedVariable chosen("TILEWRIGHT_PTXAS", path);
    CHECK_THROWS_AS(load_add_index(driver.gpu()), SystemError);
  }
  const ScopedVariable chosen("TILEWRIGHT_PTXAS", std::nullopt);
  const ScopedVariable search_path("PATH", ".:" + folder.path().string());
  CHECK(find_ptxas()->path == path);
  CHECK_THAT(capture_stderr([&] { load_add_index(driver.gpu()); }), Contains("using the driver's assembler"));
  CHECK(driver.loaded_code == "cubin");
}

}  // namespace
}  // namespace tilewright::testing
