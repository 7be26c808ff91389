// What the tuner reads: journals, models and config files, whole and damaged.
#include <fmt/format.h>

#include <catch2/catch.hpp>

#include "runtime/config/file.h"
#include "runtime/config/json.h"
#include "runtime/config/search.h"
#include "tests/support/choices.h"
#include "tests/support/config_directory.h"
#include "tilewright/error.h"
#include "tuner/models/model.h"
#include "tuner/search/journal.h"

namespace tilewright::tuner {
namespace {

using Catch::Contains;

std::string read(const std::filesystem::path& path) { return detail::read_file(path, max_config_bytes); }

Journal open_journal(const std::filesystem::path& path) {
  return {path, "a test", [](const Config& config) {
            if (!config.find("x")) throw InputError("\"x\" is missing");
          }};
}

const Candidate timed{16, {{"x", 1}, {"y", 2}}};
const Candidate wrong{16, {{"x", 2}}};

std::string sample_journal() {
  const testing::TemporaryDirectory directory;
  Journal journal = open_journal(directory.path() / "journal");
  journal.record(timed, {3.5});
  journal.record(wrong, {.fault = Fault{Reason::wrong_output, "two\nlines \xff"}});
  journal.record({16, {timed.config, 3.25, 0.01}, {timed.config, 3.25}, std::nullopt});
  return read(directory.path() / "journal");
}

TEST_CASE("A journal that ends anywhere keeps its whole lines, and takes more", "[tuner]") {
  const std::string text = sample_journal();
  const testing::ConfigDirectory directory;
  for (std::size_t length = 0; length <= text.size(); ++length) {
    CAPTURE(length);
    const auto path = directory.write("journal", text.substr(0, length));
    // A line that lacks only its end is whole.
    const auto lines = std::ranges::count(text.substr(0, length + 1), '\n');
    const std::string warnings = testing::capture_stderr([&] {
      open_journal(path).record({1, wrong.config}, {7});
      const Journal journal = open_journal(path);
      CHECK(journal.find({1, wrong.config}) != nullptr);
      CHECK((journal.find({16, {{"y", 2}, {"x", 1}}}) != nullptr) == (lines >= 2));
      CHECK(journal.rejections().size() == (lines >= 3 ? 1 : 0));
      CHECK((journal.find_winners(16) != nullptr) == (lines >= 4));
    });
    CHECK(warnings.empty());
  }
}

TEST_CASE("A journal's damaged line costs only itself, and is named", "[tuner]") {
  const testing::ConfigDirectory directory;
  const auto path =
      directory.write("journal",
                      "\xEF\xBB\xBF{\"format_version\": 1}\r\n"
                      "{\"M\": 16, \"config\": {\"x\": 2}, \"microseconds\": \"fast\"}\r\n\r\n"
                      "{\"M\": 1, \"config\": {\"z\": 2}, \"microseconds\": 1}\r\n"
                      "{\"microseconds\": 3.5, \"config\": {\"y\": 2, \"x\": 1}, \"M\": 16}\r\n");
  const std::string warnings = testing::capture_stderr([&] {
    const Journal journal = open_journal(path);
    CHECK(journal.find(wrong) == nullptr);
    CHECK(journal.find({1, {{"z", 2}}}) == nullptr);
    REQUIRE(journal.find(timed) != nullptr);
    CHECK(journal.find(timed)->microseconds == 3.5);
  });
  CHECK_THAT(warnings, Contains(path.string() + ": line 2: \"microseconds\" cannot be \"fast\""));
}

TEST_CASE("A journal from a later release, or past the limit, is refused and left alone", "[tuner]") {
  const testing::ConfigDirectory directory;
  const auto path = directory.write("journal", "{\"format_version\": 2}\nsomething new");
  CHECK_THROWS_WITH(open_journal(path), Contains(path.string()) && Contains("\"format_version\" is 2"));
  CHECK_THAT(read(path), Contains("something new"));
  std::filesystem::resize_file(path, max_journal_bytes + 1);
  CHECK_THROWS_WITH(open_journal(path), Contains(path.string()) && Contains("limit"));
}

constexpr const char* deepseek_v3 =
    R"({"model_type": "deepseek_v3", "hidden_size": 7168, "intermediate_size": 18432,
  "num_attention_heads": 128, "num_key_value_heads": 128, "q_lora_rank": 1536, "kv_lora_rank": 512,
  "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128, "moe_intermediate_size": 2048,
  "n_routed_experts": 256, "n_shared_experts": 1, "first_k_dense_replace": 3, "rms_norm_eps": 1e-06,
  "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 64]}})";
constexpr const char* qwen3_235b = R"({"text_config": {"model_type": "qwen3_moe", "hidden_size": 4096,
  "intermediate_size": 12288, "num_attention_heads": 64, "num_key_value_heads": 4, "head_dim": 128,
  "num_experts": 128, "moe_intermediate_size": 1536, "decoder_sparse_step": 1, "mlp_only_layers": []}})";

std::string mutated(std::string text, testing::Choices& choices) {
  for (int edits = choices.between(1, 3); edits > 0 && !text.empty(); --edits) {
    const int at = choices.below(std::ssize(text));
    const std::size_t value = text.find(':', at);
    if (choices.percent(50) && value != std::string::npos) {
      // Still JSON, mostly, so that it gets past the parser.
      text.replace(value + 1, text.find_first_of(",}", value) - value - 1,
                   choices.among<std::string>({"null", "-1", "0", "1e999", "0.5", "true", "[]", "{}", "\"\"",
                                               "[[1], {}]", "18446744073709551615", "9223372036854775807",
                                               std::string(5000, '[')}));
    } else if (choices.percent(40)) {
      text[at] = static_cast<char>(choices.below(256));
    } else if (choices.percent(50)) {
      text.erase(at, choices.below(30));
    } else {
      text.insert(at, text.substr(choices.below(std::ssize(text)), choices.below(60)));
    }
  }
  return text;
}

TEST_CASE("Every reader either takes a mutated file or names it in an InputError", "[tuner][config]") {
  const testing::ConfigDirectory directory;
  const ConfigTable table = {{1, timed.config, Measurement{1, 2, 3, {{"date", "today"}}, 0.1}},
                             {16, wrong.config}};
  using Reader = std::function<void(const std::filesystem::path&)>;
  const Reader config_reader = [](const auto& path) {
    print_companion({"", read_config_file(path).preferred().rows});
  };
  const std::vector<std::pair<std::string, Reader>> readers = {
      {print_config_table(table), config_reader},
      {print_companion({"hash", table}), config_reader},
      {sample_journal(), [](const auto& path) { open_journal(path); }},
      {deepseek_v3, [](const auto& path) { read_model(path, {8}); }},
      {qwen3_235b, [](const auto& path) { read_model(path, {8}); }}};

  testing::Choices choices(1);
  int refused = 0;
  constexpr int rounds = 1500;
  testing::capture_stderr([&] {
    for (int round = 0; round < rounds; ++round) {
      for (const auto& [sample, reader] : readers) {
        const std::string text = mutated(sample, choices);
        CAPTURE(text);
        const auto path = directory.write("file", text);
        try {
          reader(path);
        } catch (const InputError& error) {
          ++refused;
          REQUIRE(std::string_view(error.what()).starts_with(path.string()));
        }
      }
    }
  });
  CHECK(refused > rounds);
  CHECK(refused < 4 * rounds);
}

TEST_CASE("A missed look-up warns once, with the name sought and those near it", "[tuner][config]") {
  const testing::ConfigDirectory directory;
  auto name = [](const char* device, int n = 11) {
    return fmt::format("N={},K=13,device_name={},dtype=fp8_w8a8,block_shape=[128, 128].json", n, device);
  };
  for (const char* device : {"Radeon_8060S_Graphics", "AMD_Instinct_MI300X"})
    directory.write(name(device), "{}");
  directory.write(name("NVIDIA_L4", 12), "{}");
  auto warnings_for = [&](const char* device) {
    return testing::capture_stderr([&] { CHECK(find_config_tables(name(device)).empty()); });
  };
  CHECK_THAT(describe_miss(name("AMD_Radeon_8060S")),
             Contains("no config file " + name("AMD_Radeon_8060S")) &&
                 Contains(name("Radeon_8060S_Graphics")) && !Contains("NVIDIA_L4"));
  warnings_for("AMD_Radeon_8060S");  // Another test in this process may have had the warning.
  CHECK(warnings_for("AMD_Instinct_MI325X").empty());
  const std::string near = describe_miss(name("AMD_Instinct_MI325X"));
  CHECK(near.find("MI300X") < near.find("8060S"));
  CHECK(find_config_tables(name("AMD_Instinct_MI300X_VF"), name("AMD_Instinct_MI300X")).size() == 1);
}

}  // namespace
}  // namespace tilewright::tuner
