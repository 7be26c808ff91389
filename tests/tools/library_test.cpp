// The command on a user's operation.
#include "tests/tools/cli.h"
#include "tilewright/operation.h"

namespace tilewright::testing::cli {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;

fs::path lesson() { return installation_root() / "lib" / "liblesson-07-swiglu.so"; }

/// Its knob "slip" makes it write a wrong result, or crash.
constexpr std::string_view source = R"(#include "tilewright/operation.h"
#include "number.h"
namespace tw = tilewright;
const tw::Operation add({
    .name = "add",
    .operands = {tw::input("x", {"M", "width"}, tw::f32), tw::output("y", {"M", "width"}, tw::f32)},
    .knobs = {{"slip", {0, 1, 2}}},
    .bind = [](const tw::Operands& in, const tw::Knobs& c) {
      static const auto kernel = tw::kernel("add", [](int slip, const tw::View& x, const tw::View& y) {
        for (const auto& [m, n] : tw::tiles_of(y, {4, 16})) y.store({m, n}, x.load({m, n}, {4, 16}) + number + slip);
      });
      if (c["slip"] == 2) std::abort();
      return kernel.bind({}, c["slip"], in["x"], in["y"]);
    },
});
TILEWRIGHT_EXPORT(add);
)";

TEST_CASE_METHOD(Cli, "The command tunes, checks, times, compiles and prebuilds a user's library",
                 "[library]") {
  const auto with_lesson = [](Words words) {
    words.insert(words.end(), {"--library", lesson(), "--N", "48", "--K", "80"});
    return words;
  };
  const Json tuned =
      result_of(with_lesson({"tune", "swiglu", "--batch-sizes", "8", "--space", R"({"columns": [32, 64]})"}));
  const fs::path file = tuned["file"].get<std::string>();
  const Json checked = result_of(with_lesson({"check", "--M", "8"}))["results"][0];
  CHECK(checked["status"] == "ok");
  CHECK_THAT(checked["config_source"].get<std::string>(), Contains(file.filename()));
  CHECK_THAT(succeed(with_lesson({"check"})).err, Contains("swiglu has no reference"));
  const Json timed = result_of(with_lesson({"bench", "--M", "8"}))["results"][0];
  CHECK(timed["tflops"].get<double>() * timed["microseconds"].get<double>() ==
        Approx(4.0 * 8 * 48 * 80 / 1e6));
  CHECK_THAT(succeed(with_lesson({"compile", "--M", "512", "--target", "sm_90a"})).out, Contains("wgmma"));
  CHECK_THAT(succeed({"prebuild", "--library", lesson(), "--configs", configs().path(), "--dry-run"}).out,
             Contains("swiglu("));
  CHECK_THAT(succeed({"kernels", "--library", lesson()}).out, Contains("swiglu"));

  // Only with the library are its knobs known.
  const fs::path wrong = configs().write("other" / file.filename(), R"({"8": {"row": 16}})");
  succeed({"config", "check", file, wrong});
  const Outcome refused = run({"config", "check", wrong, "--library", lesson()});
  CHECK(refused.status != 0);
  CHECK_THAT(refused.out + refused.err, Contains("\"row\" is not a knob"));
}

TEST_CASE_METHOD(Cli, "A source is built once for each content, and its faulty configs are survived",
                 "[library]") {
  const TemporaryDirectory cache;
  const ScopedVariable variable("TILEWRIGHT_CACHE_DIR", cache.path());
  const fs::path file = configs().write("my code/add.cpp", source);
  const auto built = [&] { return std::distance(fs::directory_iterator(cache.path() / "operations"), {}); };
  const Words tune = {"tune", "--library=" + file.string(), "--width", "20", "--batch-sizes", "3"};

  configs().write("my code/number.h", "constexpr int number = one;\n");
  const Outcome refused = run(tune);
  CHECK(refused.status == 2);
  CHECK_THAT(refused.err, Contains("number.h:1:24: error"));

  configs().write("my code/number.h", "constexpr int number = 1;\n");
  const Json first = result_of(tune);
  INFO(first.dump());
  CHECK(first["rejections"].size() == 2);
  CHECK(result_of(
            {"check", "--library", file, "--width", "20", "--M", "3"})["results"][0]["config"]["slip"] == 0);
  CHECK(built() == 1);

  configs().write("my code/number.h", "constexpr int number = 2;\n");
  succeed({"kernels", "--library", file});
  CHECK(built() == 2);
}

TEST_CASE_METHOD(Cli, "A library that cannot be used is refused with the reason", "[library]") {
  const auto refuses = [&](const fs::path& library, const std::string& message) {
    const Outcome outcome = run({"check", "--library", library});
    CHECK(outcome.status != 0);
    CHECK_THAT(outcome.err, Contains(message));
  };
  std::string bytes = read(lesson());
  refuses(configs().write("cut.so", TILEWRIGHT_RELEASE_MARK), "cannot load");
  const std::string_view mark = TILEWRIGHT_RELEASE_MARK;
  bytes.at(bytes.find(mark) + mark.rfind(' ') + 1) = '9';
  refuses(configs().write("later.so", bytes), "was built for Tilewright 9.");
  refuses(configs().write("notes.txt", "text"), "exports no operation");
  refuses(configs().path() / "missing.cpp", "missing.cpp");
  const ScopedVariable compiler("CXX", "no-such-compiler");
  refuses(configs().write("empty.cpp", ""), "Set CXX");
}

}  // namespace
}  // namespace tilewright::testing::cli
