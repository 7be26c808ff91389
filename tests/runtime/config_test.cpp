#include "tilewright/config.h"

#include <fmt/format.h>

#include <catch2/catch.hpp>

#include "runtime/config/json.h"
#include "runtime/config/table.h"
#include "tilewright/error.h"

namespace tilewright {
namespace {

using Catch::Contains;

std::int64_t nearest_key(const ConfigTable& table, std::int64_t m) { return nearest_row(table, m).m; }

TEST_CASE("A config prints in the order it was written, and compares in any order", "[config]") {
  Config config = Config::parse(R"({"num_warps": 4, "BLOCK_SIZE_M": 64})");
  config.set("num_warps", 8);
  config.set("unroll", -7);
  CHECK(config.to_json() == R"({"num_warps":8,"BLOCK_SIZE_M":64,"unroll":-7})");
  CHECK(config == Config{{"unroll", -7}, {"BLOCK_SIZE_M", 64}, {"num_warps", 8}});
  CHECK(config != Config{{"unroll", -7}, {"BLOCK_SIZE_M", 64}});
  CHECK(config.find("BLOCK_SIZE_M") == 64);
  CHECK(!config.find("BLOCK_SIZE_N"));
}

TEST_CASE("A value that is not an integer is refused by name", "[config]") {
  const std::string value =
      GENERATE("64.0", "1e2", "\"64\"", "true", "null", "[64]", "{}", "9223372036854775808");
  CHECK_THROWS_WITH(parse_config_table(fmt::format(R"({{"16": {{"BLOCK_SIZE_M": {}}}}})", value)),
                    Contains(R"(entry "16": "BLOCK_SIZE_M" is)") && Contains("Write a 64-bit integer"));
}

TEST_CASE("Malformed tables are refused with the cause", "[config]") {
  using namespace std::string_literals;
  const auto [text, message] = GENERATE(table<std::string, std::string>({
      {R"({"1": {"a": 1, "a": 2}})", R"("a" appears twice in "1")"},
      {R"({"1": {}, "1": {}})", R"("1" appears twice)"},
      {R"({"1": {}, "01": {}})", "batch size 1 appears twice"},
      {R"({"tuned_with": {}})", "not a batch size"},
      {R"({"-1": {}})", "not a batch size"},
      {R"({"1.5": {}})", "not a batch size"},
      {R"({"1": null})", "found null where a config belongs"},
      {"[]", "where configs by batch size belong"},
      {"{\n\"1\": {},\n}", "line 3"},
      {R"({"1": {"a": 1e999}})", "not valid JSON"},
      {"", "not valid JSON"},
      {"{}\0{"s, "Save it as UTF-8"},
      {std::string(100'000, '['), "nested more than 8 deep"},
      {std::string(max_config_bytes + 1, ' '), "over the limit"},
  }));
  CHECK_THROWS_AS(parse_config_table(text), InputError);
  CHECK_THROWS_WITH(parse_config_table(text), Contains(message));
}

TEST_CASE("A table may have as many batch sizes as the limit, and no more", "[config]") {
  std::string text = R"({"0": {})";
  for (std::size_t m = 1; m < max_config_keys; ++m) text += fmt::format(R"(, "{}": {{}})", m);
  CHECK(parse_config_table(text + "}").size() == max_config_keys);
  CHECK_THROWS_WITH(parse_config_table(text + R"(, "99999": {}})"), Contains("limit of 4096 keys"));
}

TEST_CASE("The nearest batch size wins, and a tie goes to the first in the file", "[config]") {
  const ConfigTable ascending = parse_config_table(R"({"2": {}, "4": {}, "128": {}, "256": {}})");
  CHECK(nearest_key(ascending, 0) == 2);
  CHECK(nearest_key(ascending, 3) == 2);
  CHECK(nearest_key(ascending, 192) == 128);
  CHECK(nearest_key(ascending, 193) == 256);
  CHECK(nearest_key(ascending, 1'000'000) == 256);
  CHECK(nearest_key(parse_config_table(R"({"96": {}, "1": {}, "64": {}})"), 80) == 96);
}

TEST_CASE("The way a table was saved changes neither its content nor its hash", "[config]") {
  const ConfigTable clean = parse_config_table(R"({"1": {"a": 1, "b": 2}, "3": {"a": 3, "b": 4}})");
  const ConfigTable saved = parse_config_table(
      "\xEF\xBB\xBF{\r\n\t\"1\" : {\"b\":2,\"\\u0061\":1},\r\n\"3\":{\"a\":3,\"b\":4}}\r\n\r\n");
  CHECK(saved[0].config == Config{{"a", 1}, {"b", 2}});
  CHECK(content_hash(saved) == content_hash(clean));
  CHECK(content_hash({clean[1], clean[0]}) != content_hash(clean));
  CHECK(content_hash({clean[0], {3, {{"a", 3}, {"b", 5}}}}) != content_hash(clean));
}

TEST_CASE("A table is printed as upstream's tuners print it", "[config]") {
  CHECK(print_config_table({{16, {{"BLOCK_SIZE_M", 64}, {"num_warps", 4}}}}) ==
        "{\n    \"16\": {\n        \"BLOCK_SIZE_M\": 64,\n        \"num_warps\": 4\n    }\n}\n");
}

}  // namespace
}  // namespace tilewright
