// The search's decisions, against a measurer whose times are made up.
#include "tuner/search/search.h"

#include <algorithm>
#include <catch2/catch.hpp>
#include <cmath>
#include <map>
#include <set>

#include "tests/support/environment.h"

namespace tilewright::tuner {
namespace {

using Catch::Contains;

Config at(std::int64_t x, std::int64_t y = 0) { return {{"x", x}, {"y", y}}; }
std::int64_t x_of(const Config& config) { return config.find("x").value(); }
std::int64_t y_of(const Config& config) { return config.find("y").value(); }

struct Killed {};

class Script final : public Measurer {
 public:
  using Rule = std::function<Outcome(const Candidate&)>;
  explicit Script(Rule rule) : on_screen(rule), on_time(std::move(rule)) {}

  Rule on_screen;
  Rule on_time;
  Rule on_compile = [](const Candidate&) { return Outcome{}; };
  Rule on_verify = on_compile;
  std::size_t screenings_until_killed = -1;
  std::vector<std::string> screened;
  std::vector<std::int64_t> timed;
  std::vector<double> hopeless;
  std::set<std::string> announced;

  void expect(const std::vector<Candidate>& candidates) override {
    for (const Candidate& candidate : candidates)
      announced.insert(key_of(candidate.config) + std::to_string(candidate.m));
  }
  Outcome compile(const Candidate& candidate) override { return on_compile(candidate); }
  Outcome screen(const Candidate& candidate, double hopeless_microseconds) override {
    if (screened.size() == screenings_until_killed) throw Killed();
    screened.push_back(key_of(candidate.config) + std::to_string(candidate.m));
    hopeless.push_back(hopeless_microseconds);
    return on_screen(candidate);
  }
  Outcome time(const Candidate& candidate) override {
    timed.push_back(x_of(candidate.config));
    return on_time(candidate);
  }
  Outcome verify(const Candidate& candidate) override { return on_verify(candidate); }
};

Outcome fault(Reason reason) { return {.fault = Fault{reason, "made up"}}; }

/// `at(0)` to `at(count - 1)`, with `at(0)` the default.
Space line_of(int count) {
  return {[](std::int64_t) { return at(0); },
          [=](std::int64_t) {
            std::vector<Config> configs(count);
            for (int x = 0; x < count; ++x) configs[x] = at(x);
            return configs;
          }};
}

/// A step in `y` either way is a neighbour.
Space guided_line_of(int count) {
  Space space = line_of(count);
  space.neighbours = [](std::int64_t, const Config& c) {
    return std::vector{at(x_of(c), y_of(c) - 1), at(x_of(c), y_of(c) + 1)};
  };
  return space;
}

Script::Rule bowl_at(double x, double y) {
  return [=](const Candidate& c) {
    return Outcome{10 + std::abs(static_cast<double>(x_of(c.config)) - x) +
                   std::abs(static_cast<double>(y_of(c.config)) - y)};
  };
}

SearchResult run(const Space& space, Script& script, std::vector<std::int64_t> batch_sizes = {1},
                 std::optional<double> budget = {}) {
  Journal journal;
  return search(space, script, journal, {std::move(batch_sizes), budget});
}

TEST_CASE("The search follows the cost model's list while it pays, and then the leaders' neighbours",
          "[tuner]") {
  Script script(bowl_at(45, 2));
  const SearchResult result = run(guided_line_of(1000), script);
  CHECK(result.winners.at(0).best.config == at(45, 2));
  CHECK(script.screened.size() < 200);
  CHECK(std::set(script.screened.begin(), script.screened.end()).size() == script.screened.size());
  for (const std::string& key : script.screened) CHECK(script.announced.contains(key));
  CHECK(std::isinf(script.hopeless.front()));
  CHECK(script.hopeless.back() == Approx(12.5));
}

TEST_CASE("A space without neighbours is screened whole", "[tuner]") {
  Script script([](const Candidate& c) {
    return Outcome{x_of(c.config) == 700 ? 1.0 : 10.0 + static_cast<double>(x_of(c.config))};
  });
  CHECK(run(line_of(1000), script).winners.at(0).best.config == at(700));
  CHECK(script.screened.size() == 1000);
}

TEST_CASE("Batch sizes hand their leaders to those on both sides", "[tuner]") {
  Space space = guided_line_of(3);
  space.candidates = [](std::int64_t m) { return std::vector{at(m == 16 ? 90 : 1)}; };
  Script script(bowl_at(90, 0));
  const SearchResult result = run(space, script, {64, 1, 16, 64});
  REQUIRE(result.winners.size() == 3);
  for (const Winners& winners : result.winners) CHECK(winners.best.config == at(90));
}

TEST_CASE("Finalists are timed in turn, and a lucky screening does not win", "[tuner]") {
  Script script(
      [](const Candidate& c) { return Outcome{std::array{12.0, 10.0, 11.0, 50.0}.at(x_of(c.config))}; });
  script.on_screen = [](const Candidate& c) {
    return Outcome{std::array{12.0, 10.0, 9.9, 50.0}.at(x_of(c.config))};
  };
  const Winners winners = run(line_of(4), script).winners.at(0);
  CHECK(winners.best.config == at(1));
  CHECK(winners.by_default.value().microseconds == 12);
  CHECK(script.timed == std::vector<std::int64_t>{2, 1, 0, 1, 0, 2, 0, 2, 1, 2, 1, 0, 1, 0, 2});
}

TEST_CASE("The default stays unless it is beaten beyond the noise", "[tuner]") {
  const auto [gain, noise, winner] =
      GENERATE(table<double, double, int>({{0.005, 0, 0}, {0.03, 0, 1}, {0.03, 0.02, 0}, {0.1, 0.02, 1}}));
  int round = 0;
  Script script(bowl_at(0, 0));
  script.on_time = [&, gain = gain, noise = noise](const Candidate& c) {
    return Outcome{x_of(c.config) == 0 ? 100 : 100 * (1 - gain) * (1 + noise * (round++ - 2))};
  };
  const Winners winners = run(line_of(2), script).winners.at(0);
  CHECK(winners.best.config == at(winner));
  CHECK(winners.portable.config == at(winner));
  CHECK(winners.best.spread.value() == Approx(winner == 0 ? 0 : 2 * noise));
}

TEST_CASE("A config that is wrong at one batch size wins at none, even if only the last check shows it",
          "[tuner]") {
  Script script(bowl_at(0, 0));
  (GENERATE(true, false) ? script.on_verify : script.on_screen) = [](const Candidate& c) {
    return c.m == 64 && c.config == at(0) ? fault(Reason::wrong_output) : bowl_at(0, 0)(c);
  };
  const SearchResult result = run(line_of(3), script, {1, 64});
  REQUIRE(result.rejections.size() == 1);
  CHECK(result.rejections[0].m == 64);
  for (const Winners& winners : result.winners) {
    CHECK(winners.best.config == at(1));
    CHECK(!winners.by_default);
  }
}

TEST_CASE("A config that is too large at one batch size may win at another", "[tuner]") {
  Script script(bowl_at(1, 0));
  script.on_compile = [](const Candidate& c) {
    return c.m == 1 && c.config == at(1) ? fault(Reason::too_large) : Outcome{};
  };
  const SearchResult result = run(line_of(2), script, {1, 64});
  CHECK(result.winners.at(0).best.config == at(0));
  CHECK(result.winners.at(1).best.config == at(1));
}

TEST_CASE("The best portable config is found however far down the list, or the search fails", "[tuner]") {
  Space space = guided_line_of(500);
  space.is_portable = [](const Config& config) { return x_of(config) >= 400; };
  Script script(bowl_at(0, 0));
  const Winners winners = run(space, script).winners.at(0);
  CHECK(winners.best.config == at(0));
  CHECK(winners.portable.config == at(400));

  script.on_screen = [](const Candidate& c) {
    return x_of(c.config) >= 400 ? fault(Reason::wrong_output) : Outcome{1};
  };
  CHECK_THROWS_WITH(run(space, script, {64}), Contains("at M=64 no config") && Contains("made up"));
}

TEST_CASE("With no time at all, the default and one portable config are still timed", "[tuner]") {
  Space space = guided_line_of(100);
  space.is_portable = [](const Config& config) { return x_of(config) >= 5; };
  Script script(bowl_at(9, 0));
  const SearchResult result = run(space, script, {1}, 0);
  CHECK(result.screened == 2);
  CHECK(script.timed.size() == 2);
  CHECK(result.winners.at(0).best.config == at(5));
  CHECK(result.winners.at(0).by_default);
}

TEST_CASE("A search that is cut short anywhere goes on, repeats nothing and ends the same", "[tuner]") {
  auto make_script = [] {
    Script script(bowl_at(3, 1));
    script.on_compile = [](const Candidate& c) {
      return x_of(c.config) == 2 ? fault(Reason::failed_to_compile) : Outcome{};
    };
    return script;
  };
  const Space space = guided_line_of(5);
  Script whole = make_script();
  const SearchResult expected = run(space, whole, {1, 16, 64});

  for (std::size_t cut = 0; cut <= whole.screened.size(); ++cut) {
    CAPTURE(cut);
    const testing::TemporaryDirectory directory;
    Script script = make_script();
    auto go_on = [&] {
      Journal journal(directory.path() / "journal", "a test", [](const Config&) {});
      return search(space, script, journal, {{1, 16, 64}});
    };
    script.screenings_until_killed = cut;
    if (cut < whole.screened.size()) {
      CHECK_THROWS_AS(go_on(), Killed);
    } else {
      go_on();
    }
    script.screenings_until_killed = -1;
    const SearchResult result = go_on();
    CHECK(script.screened == whole.screened);
    CHECK(script.timed == whole.timed);
    CHECK(result.resumed >= static_cast<std::int64_t>(cut));
    CHECK(result.winners.at(2).best.config == expected.winners.at(2).best.config);
    CHECK(result.rejections.at(0).config == at(2));
  }
}

Space holding(Space space, const Incumbents& incumbents) {
  space.incumbents = [=](std::int64_t) { return incumbents; };
  return space;
}

Script::Rule taking(std::map<std::int64_t, double> times) {
  return [times = std::move(times)](const Candidate& c) { return Outcome{times.at(x_of(c.config))}; };
}

TEST_CASE("What is stored is in the finals, and stays unless it is beaten", "[tuner]") {
  const auto [by_default, newcomer, winner] = GENERATE(table<double, double, int>(
      {{425, 430, 7}, {425, 24.9, 7}, {24.9, 430, 7}, {425, 20, 1}, {20, 430, 0}, {20.1, 20, 0}}));
  Script script(taking({{0, by_default}, {1, newcomer}, {7, 25}}));
  script.on_screen = taking({{0, by_default}, {1, newcomer}, {7, 9999}});
  const Winners winners = run(holding(line_of(2), {{at(7)}}), script).winners.at(0);
  CHECK(winners.best.config == at(winner));
  CHECK(winners.portable.config == at(winner));
}

TEST_CASE("The stored portable entry stays too, even with no time at all, unless it is wrong", "[tuner]") {
  Space space = holding(line_of(2), {{at(7)}, {at(8)}});
  space.is_portable = [](const Config& config) { return x_of(config) != 7; };
  Script script(taking({{0, 425}, {1, 430}, {7, 25}, {8, 30}}));
  const Winners winners = run(space, script, {1}, 0).winners.at(0);
  CHECK(winners.best.config == at(7));
  CHECK(winners.portable.config == at(8));

  script.on_verify = [](const Candidate& c) {
    return c.config == at(7) ? fault(Reason::wrong_output) : Outcome{};
  };
  CHECK(run(space, script).winners.at(0).best.config == at(8));
}

TEST_CASE("A noisy default does not take the place of a faster stored config", "[tuner]") {
  int round = 0;
  Script script(taking({{0, 110}, {1, 90}, {7, 100}}));
  script.on_time = [&](const Candidate& c) {
    return c.config == at(0) ? Outcome{110.0 + 20 * (round++ - 2)} : script.on_screen(c);
  };
  CHECK(run(holding(line_of(2), {{at(7)}}), script).winners.at(0).best.config == at(1));
}

class Resumed {
 protected:
  SearchResult go_on(const Space& space, Script& script) const {
    Journal journal(directory_.path() / "journal", "a test", [](const Config&) {});
    return search(space, script, journal, {{1, 16, 64}});
  }

 private:
  testing::TemporaryDirectory directory_;
};

TEST_CASE_METHOD(Resumed, "A resumed search meets what was stored meanwhile", "[tuner]") {
  Script script(taking({{0, 425}, {1, 430}, {7, 25}}));
  go_on(line_of(2), script);
  for (const Winners& winners : go_on(holding(line_of(2), {{at(7)}}), script).winners)
    CHECK(winners.best.config == at(7));
}

TEST_CASE_METHOD(Resumed, "A resumed search tries again what may have failed through no fault of its own",
                 "[tuner]") {
  const Reason reason =
      GENERATE(Reason::timed_out, Reason::crashed, Reason::failed_to_compile, Reason::wrong_output);
  const int best = GENERATE(0, 1);
  Script failing(bowl_at(best, 0));
  (GENERATE(true, false) ? failing.on_screen : failing.on_time) = [&](const Candidate& c) {
    return c.m == 16 && c.config == at(best) ? fault(reason) : bowl_at(best, 0)(c);
  };
  REQUIRE(go_on(line_of(2), failing).winners.at(1).best.config != at(best));

  Script patient(bowl_at(best, 0));
  const SearchResult result = go_on(line_of(2), patient);
  const bool is_tried = reason != Reason::wrong_output;
  CHECK(result.rejections.empty() == is_tried);
  CHECK(patient.screened.empty() == !is_tried);
  for (const Winners& winners : result.winners) CHECK((winners.best.config == at(best)) == is_tried);

  Script idle(bowl_at(best, 0));
  go_on(line_of(2), idle);
  CHECK(idle.screened.empty());
  CHECK(idle.timed.empty());
}

TEST_CASE("A space may list as many configs as the limit", "[tuner]") {
  std::string text = "[";
  for (std::size_t x = 0; x < max_space_size; ++x) text += R"({"y":0,"x":)" + std::to_string(x) + "},";
  text.back() = ']';
  const std::vector<Config> configs = parse_space(text);
  REQUIRE(configs.size() == max_space_size);
  CHECK(configs.back() == at(max_space_size - 1));
}

TEST_CASE("A user's space is every combination of each object's values", "[tuner]") {
  CHECK(parse_space(R"([{"x": [1, 2], "y": [3, 4]}, {"y": 0, "x": 9}])") ==
        std::vector{at(1, 3), at(2, 3), at(1, 4), at(2, 4), at(9)});
  CHECK_THROWS_WITH(parse_space(R"({"x": []})"), Contains("\"x\" has no values"));
  CHECK_THROWS_WITH(parse_space(R"({"x": [1.5]})"), Contains("\"x\" is 1.5"));
  CHECK_THROWS_WITH(parse_space("[3]"), Contains("found 3"));
  std::string huge = "{";
  for (const char knob : std::string("abcdefghijklmnopqrstuvwxyz"))
    huge += std::string("\"") + knob + "\": [1, 2, 3], ";
  CHECK_THROWS_WITH(parse_space(huge + "\"_\": 1}"), Contains("limit of 100000"));
}

TEST_CASE("If every candidate times out, the error names the limit", "[tuner]") {
  Script script([](const Candidate&) { return Outcome{.fault = Fault{Reason::timed_out, "too slow"}}; });
  const Space space{[](std::int64_t) { return at(0); }, [](std::int64_t) { return std::vector{at(1)}; }};
  Journal journal;
  CHECK_THROWS_WITH(search(space, script, journal, {{1}}), Contains("--timeout"));
}

}  // namespace
}  // namespace tilewright::tuner
