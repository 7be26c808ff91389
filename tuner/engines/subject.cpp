// `tune --subject`: an engine's own Triton kernel in place of ours.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "dsl/operation/plan.h"
#include "runtime/support/log.h"
#include "tuner/engines/engines.h"
#include "tuner/operations/catalog.h"
#include "tuner/usage.h"
#include "tuner/workers/python.h"

namespace tilewright::tuner {
namespace {

/// It does the job of one of our workloads, with the configs that the Python side described. That side also
/// runs them.
class EngineWorkload final : public Workload {
 public:
  EngineWorkload(const Subject& ours, std::string file_name, const Json& spaces)
      : Workload(kernel_of(ours).operation, ours.parameters), file_name_(std::move(file_name)) {
    for (const Json& space : spaces) spaces_[space.at("M")] = space;
  }

  Config default_config(const DeviceProperties& /*device*/, std::int64_t m,
                        const Config& overrides) const override {
    Config config = config_from_json(spaces_.at(m).at("default"));
    for (const auto& [knob, value] : overrides) {
      if (!config.find(knob) && !detail::is_triton_hint(knob)) {
        throw InputError(
            fmt::format("the engine's kernel has no knob \"{}\". Its default is {}", knob, config.to_json()));
      }
      config.set(knob, value);
    }
    return config_from_entry(config);
  }

  ChosenConfig chosen_config(Device device, std::int64_t m) const override {
    return {default_config(device.properties(), m, {}), "the engine"};
  }

  std::vector<Config> candidates(const DeviceProperties& /*device*/, std::int64_t m) const override {
    std::vector<Config> configs;
    for (const Json& entry : spaces_.at(m).at("candidates"))
      add_if_portable(configs, config_from_json(entry));
    return configs;
  }

  std::vector<Config> neighbours(const DeviceProperties& /*device*/, std::int64_t m,
                                 const Config& leader) const override {
    // Only the engine's own entries keep the knobs that other releases fail on.
    Config plain;
    for (const auto& [knob, value] : leader) {
      if (spaces_.at(m).at("default").contains(knob) || spaces_.at(m).at("values").contains(knob))
        plain.set(knob, value);
    }
    std::vector<Config> configs;
    for (const auto& knob : spaces_.at(m).at("values").items()) {
      auto add = [&](std::int64_t value) {
        Config changed = plain;
        changed.set(knob.key(), value);
        add_if_portable(configs, changed);
      };
      const auto values = knob.value().get<std::vector<std::int64_t>>();
      const auto [below, above] = std::ranges::equal_range(values, leader.find(knob.key()).value_or(0));
      if (below != values.begin()) add(*std::prev(below));
      if (above != values.end()) add(*above);
    }
    return configs;
  }

  std::string file_name(const DeviceProperties& /*device*/) const override { return file_name_; }

  /// As for our own files, so that one outlives an upgrade of the engine.
  std::optional<Config> portable_entry(const Config& config) const override {
    return Workload::portable_entry(Workload::config_from_entry(config)) ? std::optional(config)
                                                                         : std::nullopt;
  }

  Config config_from_entry(const Config& entry) const override {
    Workload::config_from_entry(entry);
    return entry;
  }
  Config config_on_device(const DeviceProperties& /*device*/, const Config& entry) const override {
    return config_from_entry(entry);
  }

 private:
  void add_if_portable(std::vector<Config>& configs, const Config& config) const {
    if (portable_entry(config) && std::ranges::count(configs, config) == 0) configs.push_back(config);
  }

  std::string file_name_;
  std::map<std::int64_t, Json> spaces_;
};

std::vector<Config> configs_in_use(const Json& space, const Workload& workload) {
  std::vector<Config> configs;
  for (const Json& entry : space.at("in_use")) {
    try {
      configs.push_back(workload.config_from_entry(config_from_json(entry)));
    } catch (const InputError& error) {
      detail::warn_once(error.what(),
                        fmt::format("an entry of the engine's cannot be timed, so the new file may be "
                                    "slower than that: {}",
                                    error.what()));
    }
  }
  return configs;
}

}  // namespace

void plan_for_engine(std::vector<TunedFile>& files, const std::string& engine) {
  Python python;
  for (TunedFile& file : files) {
    Job& job = file.job;
    const std::string name =
        engine_file_names(engine, file.path.filename(), file.device.properties().model).back();
    job.subject.parameters = job.workload->flags();
    const Json reply = python.ask({{"action", "describe"},
                                   {"engine", engine},
                                   {"kernel", job.subject.kernel},
                                   {"parameters", job.subject.parameters},
                                   {"device", file.device.id()},
                                   {"batch_sizes", job.batch_sizes},
                                   {"file", name}});
    if (name.starts_with(job.subject.kernel))
      throw UsageError(fmt::format("{} reads no config file for this kernel with these flags", engine));
    job.subject.engine = engine;
    job.engine_release = reply.at("release");
    job.workload = std::make_shared<EngineWorkload>(job.subject, name, reply.at("spaces"));
    for (const Json& space : reply.at("spaces"))
      job.engine_configs[space.at("M")] = configs_in_use(space, *job.workload);
    file.path = file.path.parent_path() / engine / name;
    if (&file == files.data()) note("subject: " + job.engine_release);
    if (const std::string shipped = reply.at("shipped"); !shipped.empty())
      note("the defaults are from " + shipped);
  }
}

}  // namespace tilewright::tuner
