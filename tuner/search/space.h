// The configs that a search may try.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "tilewright/config.h"
#include "tilewright/device.h"

namespace tilewright::tuner {

class Workload;

/// At one batch size.
constexpr std::size_t max_space_size = 100'000;

/// Configs that are in use, the one with the best claim first. Like the default, which comes after them, each
/// is always in the finals, and gives way only to a config that beats it.
struct Incumbents {
  std::vector<Config> best = {};
  std::vector<Config> portable = {};
};

struct Space {
  std::function<Config(std::int64_t m)> default_config;
  /// Likeliest first.
  std::function<std::vector<Config>(std::int64_t m)> candidates;
  /// What is worth trying next to a config that did well. If there is no such function, the candidates are
  /// the whole space, and all of them are screened.
  std::function<std::vector<Config>(std::int64_t m, const Config& leader)> neighbours = {};
  /// Whether other programs that read the file could run the config.
  std::function<bool(const Config&)> is_portable = [](const Config& /*config*/) { return true; };
  std::function<Incumbents(std::int64_t m)> incumbents = [](std::int64_t /*m*/) { return Incumbents{}; };
};

// The workload and the device's properties must outlive these spaces.

/// The workload's candidates in its cost model's order, and their neighbours.
Space guided_space(const Workload& workload, const DeviceProperties& device);
/// Everything that a guided search could reach.
Space exhaustive_space(const Workload& workload, const DeviceProperties& device);
/// Knobs that a config leaves out are as in the default. If none is portable, one that is gets added.
Space listed_space(const Workload& workload, const DeviceProperties& device,
                   const std::vector<Config>& configs);

/// Reads an object that gives each knob a value or a list of values, which stands for every combination, or a
/// list of such objects. Throws `InputError`, naming the knob.
std::vector<Config> parse_space(std::string_view json);

}  // namespace tilewright::tuner
