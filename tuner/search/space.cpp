#include "tuner/search/space.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "runtime/config/json.h"
#include "tilewright/error.h"
#include "tuner/search/journal.h"
#include "tuner/workload.h"

namespace tilewright::tuner {
namespace {

void require_within_limit(std::size_t size) {
  if (size > max_space_size) {
    throw InputError(fmt::format("the space has more than the limit of {} configs. Give a smaller --space.",
                                 max_space_size));
  }
}

std::vector<Config> combinations(const Json& object) {
  if (!object.is_object()) {
    throw InputError(fmt::format("found {} where knobs belong. Write them like {{\"num_warps\": [4, 8]}}.",
                                 describe_json(object)));
  }
  std::vector<Config> configs(1);
  for (const auto& item : object.items()) {
    const Json values = item.value().is_array() ? item.value() : Json::array({item.value()});
    if (values.empty()) throw InputError(fmt::format("\"{}\" has no values. Give at least one.", item.key()));
    require_within_limit(configs.size() * values.size());
    std::vector<Config> longer;
    for (const Json& value : values) {
      const std::int64_t number = config_from_json({{item.key(), value}}).begin()->second;
      for (const Config& config : configs) longer.emplace_back(config).set(item.key(), number);
    }
    configs = std::move(longer);
  }
  return configs;
}

}  // namespace

Space guided_space(const Workload& workload, const DeviceProperties& device) {
  return {[&](std::int64_t m) { return workload.default_config(device, m, {}); },
          [&](std::int64_t m) { return workload.candidates(device, m); },
          [&](std::int64_t m, const Config& leader) { return workload.neighbours(device, m, leader); },
          [&](const Config& config) { return workload.portable_entry(config).has_value(); }};
}

Space exhaustive_space(const Workload& workload, const DeviceProperties& device) {
  Space space = guided_space(workload, device);
  space.candidates = [guided = space](std::int64_t m) {
    std::vector<Config> reached;
    std::set<std::string> seen;
    auto add = [&](const std::vector<Config>& configs) {
      for (const Config& config : configs) {
        if (seen.insert(key_of(config)).second) reached.push_back(config);
      }
      require_within_limit(reached.size());
    };
    add({guided.default_config(m)});
    add(guided.candidates(m));
    for (std::size_t done = 0; done < reached.size();) add(guided.neighbours(m, reached[done++]));
    return reached;
  };
  space.neighbours = {};
  return space;
}

Space listed_space(const Workload& workload, const DeviceProperties& device,
                   const std::vector<Config>& configs) {
  Space space = guided_space(workload, device);
  space.candidates = [&workload, &device, configs, guided = space](std::int64_t m) {
    std::vector<Config> whole;
    whole.reserve(configs.size() + 1);
    for (const Config& config : configs) whole.push_back(workload.default_config(device, m, config));
    if (!guided.is_portable(guided.default_config(m)) && std::ranges::none_of(whole, guided.is_portable)) {
      const std::vector<Config> likely = guided.candidates(m);
      const auto portable = std::ranges::find_if(likely, guided.is_portable);
      if (portable != likely.end()) whole.push_back(*portable);
    }
    return whole;
  };
  space.neighbours = {};
  return space;
}

std::vector<Config> parse_space(std::string_view json) {
  const Json document = parse_config_json(json);
  if (!document.is_array()) return combinations(document);
  if (document.empty()) throw InputError("the list is empty. Give at least one config.");
  std::vector<Config> configs;
  for (const Json& object : document) {
    for (Config& config : combinations(object)) configs.push_back(std::move(config));
    require_within_limit(configs.size());
  }
  return configs;
}

}  // namespace tilewright::tuner
