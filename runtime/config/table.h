// Configs by batch size, and the two JSON documents that hold them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tilewright/config.h"

namespace tilewright {

/// How a tuned config was timed.
struct Measurement {
  double microseconds = 0;
  std::optional<double> default_microseconds;
  std::optional<double> portable_microseconds;  ///< Of the entry in the sibling file.
  std::vector<std::pair<std::string, std::string>> provenance;
  std::optional<double> spread = {};  ///< Of the repeated timings, as a fraction of `microseconds`.
};

struct ConfigRow {
  std::int64_t m = 0;
  Config config;
  std::optional<Measurement> measurement = {};  ///< Only a companion keeps it.
  /// The winners of other problems that have the same file and batch size, the latest first.
  std::vector<ConfigRow> others = {};
};

/// In file order.
using ConfigTable = std::vector<ConfigRow>;

/// The row whose `m` is nearest; a tie goes to the earlier one. `rows` is not empty.
template <typename Row>
const Row& nearest_row(const std::vector<Row>& rows, std::int64_t m) {
  return *std::ranges::min_element(rows, {}, [m](const Row& row) { return std::abs(row.m - m); });
}

/// The cost model makes one choice for all batches from this size up, since each fills the device.
constexpr std::int64_t large_batch_size = 4096;

/// Whether an entry for the batch size `key` says anything about `m`: within a factor of two, or for any
/// larger batch if it is large itself.
constexpr bool is_near(std::int64_t key, std::int64_t m) {
  key = std::max<std::int64_t>(key, 1);
  m = std::max<std::int64_t>(m, 1);
  return key > m ? key - m <= m : key >= large_batch_size || m - key <= key;
}

/// The nearest of the rows that are near, if any; a tie goes to the earlier one.
template <typename Row>
const Row* serving_row(const std::vector<Row>& rows, std::int64_t m) {
  const Row* best = nullptr;
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  for (const Row& row : rows) {
    if (const std::int64_t distance = std::abs(row.m - m); distance < least && is_near(row.m, m)) {
      best = &row;
      least = distance;
    }
  }
  return best;
}

/// The overall winners, which may use knobs that SGLang and vLLM would fail on.
struct Companion {
  std::string sibling_hash;
  ConfigTable table;
};

/// Covers the rows, their order and their values, but neither spacing nor the order of keys in an entry.
std::string content_hash(const ConfigTable& table);

/// The parsers throw `InputError`; the caller adds the file's name.
ConfigTable parse_config_table(std::string_view text);
Companion parse_companion(std::string_view text);
bool is_companion(std::string_view text);

std::string print_config_table(const ConfigTable& table);
std::string print_companion(const Companion& companion);

}  // namespace tilewright
