#include "dsl/operation/amd_knobs.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "tilewright/error.h"

namespace tilewright::kernels {
namespace {

struct Key {
  std::string_view name;
  int AmdKnobs::* value;
  int greatest;
  int multiple;
  std::string_view allowed;
};

constexpr std::array keys = {
    Key{"waves_per_eu", &AmdKnobs::waves_per_eu, 8, 1, "from 0 to 8"},
    Key{"matrix_instr_nonkdim", &AmdKnobs::matrix_instr_nonkdim, 32, 16, "0, 16 or 32"},
    Key{"kpack", &AmdKnobs::kpack, 2, 1, "0, 1 or 2"}};

}  // namespace

void AmdKnobs::set(const Config& config) {
  for (const Key& key : keys) {
    const std::int64_t value = config.find(key.name).value_or(this->*key.value);
    if (value < 0 || value > key.greatest || value % key.multiple != 0) {
      throw InputError(fmt::format("\"{}\" is {}, but must be {}", key.name, value, key.allowed));
    }
    this->*key.value = static_cast<int>(value);
  }
}

Config AmdKnobs::added_to(Config config) const {
  for (const Key& key : keys) {
    if (this->*key.value != 0) config.set(key.name, this->*key.value);
  }
  return config;
}

LaunchOptions AmdKnobs::added_to(LaunchOptions options) const {
  options.waves_per_eu = waves_per_eu;
  options.matrix_instr_nonkdim = matrix_instr_nonkdim;
  options.kpack = kpack;
  return options;
}

Config entry_on_device(const Config& entry, const DeviceProperties& device) {
  const bool is_amd = device.kind == DeviceKind::hip;
  Config meant;
  for (const auto& [name, value] : entry) {
    if (is_amd || std::ranges::count(keys, name, &Key::name) == 0) meant.set(name, value);
  }
  if (is_amd && !entry.find("num_stages")) meant.set("num_stages", 2);
  return meant;
}

}  // namespace tilewright::kernels
