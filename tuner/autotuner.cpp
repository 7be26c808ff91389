#include "tilewright/autotuner.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <mutex>
#include <shared_mutex>

#include "runtime/backend.h"
#include "runtime/config_file.h"
#include "runtime/hash.h"
#include "runtime/log.h"
#include "tilewright/cache.h"
#include "tuner/call_measurer.h"
#include "tuner/search.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

/// In a cache.
constexpr std::string_view tuned_folder = "tuned";

/// Short and safe in a file's name, and different for different texts.
std::string in_file_name(std::string_view text) {
  constexpr std::size_t longest = 60;
  std::string safe(text.substr(0, longest));
  std::ranges::replace_if(
      safe,
      [](unsigned char c) {
        return (c >= 128 || std::isalnum(c) == 0) &&
               std::string_view("_-=,.").find(c) == std::string_view::npos;
      },
      '_');
  return safe == text ? safe : safe + "~" + detail::hash_hex(text).substr(0, 16);
}

}  // namespace

class Autotuner::State {
 public:
  State(std::string name, std::vector<Config> configs, AutotunerOptions options)
      : name_(std::move(name)), configs_(std::move(configs)), options_(std::move(options)) {
    if (configs_.empty() || configs_.size() > tuner::max_space_size) {
      throw InputError(fmt::format("{}: an autotuner takes 1 to {} configs, not {}", name_,
                                   tuner::max_space_size, configs_.size()));
    }
    std::string keys;
    for (const Config& config : configs_) keys += tuner::key_of(config) + ";";
    configs_hash_ = detail::hash_hex(keys);
  }

  /// It lives as long as the autotuner. Null if there is none.
  const Config* find(Device device, std::string_view key) {
    {
      const std::shared_lock lock(mutex_);
      if (const auto winners = winners_.find(&device.properties()); winners != winners_.end()) {
        if (const auto found = winners->second.find(key); found != winners->second.end())
          return found->second;
      }
    }
    const Config* stored = read_stored(file_name(device, key));
    if (stored != nullptr) remember(device, key, stored);
    return stored;
  }

  const Config& find_or_tune(const Stream& stream, std::string_view key, const TunableCall& call) {
    if (const Config* known = find(stream.device(), key)) return *known;
    if (RuntimeAccess::backend(stream).is_capturing()) {
      const std::string text = fmt::format(
          "{} takes its default config in a graph, since \"{}\" has not been tuned. Call it once before the "
          "capture.",
          name_, key);
      detail::warn_once(text, text);
      return configs_.front();
    }
    const std::scoped_lock lock(tuning_mutex());
    if (const Config* meanwhile = find(stream.device(), key)) return *meanwhile;
    return *own(tune(stream, key, call).winner);
  }

  TuningResult tune(const Stream& stream, std::string_view key, const TunableCall& call) {
    detail::check_not_capturing(stream, "Autotuner::tune");
    if (call.outputs.empty() && call.in_place.empty() && !call.find_mistake) {
      throw InputError(
          fmt::format("{}: list the tensors that the kernel writes, in `outputs` or `in_place`, so that they "
                      "can be checked and restored",
                      name_));
    }
    const std::scoped_lock lock(tuning_mutex());
    const tuner::SearchResult found = search(stream, call);
    const tuner::Winners& winners = found.winners.front();
    TuningResult result{winners.best.config, winners.best.microseconds};
    if (winners.by_default) result.default_microseconds = winners.by_default->microseconds;
    for (const tuner::Rejection& rejection : found.rejections)
      result.rejected.push_back({rejection.config, rejection.message});
    remember(stream.device(), key, own(result.winner));
    store(file_name(stream.device(), key), result, winners.best.spread);
    return result;
  }

 private:
  /// One for the process, since two tunings at once would spoil each other's timings.
  static std::recursive_mutex& tuning_mutex() {
    static std::recursive_mutex mutex;
    return mutex;
  }

  tuner::SearchResult search(const Stream& stream, const TunableCall& call) const {
    const tuner::Space space{[&](std::int64_t /*m*/) { return configs_.front(); },
                             [&](std::int64_t /*m*/) { return configs_; }};
    tuner::CallMeasurer measurer(stream, call, options_.tolerance);
    tuner::Journal journal;
    try {
      tuner::SearchResult result = tuner::search(space, measurer, journal, {{0}, options_.budget_seconds});
      measurer.restore();
      return result;
    } catch (const tuner::NoWinner&) {
      measurer.restore();
      const tuner::Rejection& first = journal.rejections().front();
      throw Error(fmt::format("{}: every config was rejected. The first, {}: {}", name_,
                              first.config.to_json(), first.message));
    } catch (const SystemError&) {
      throw;  // The device is past restoring anything.
    } catch (...) {
      measurer.restore();
      throw;
    }
  }

  const Config* own(const Config& config) const {
    const auto found = std::ranges::find(configs_, config);
    return found == configs_.end() ? nullptr : &*found;
  }

  void remember(Device device, std::string_view key, const Config* winner) {
    const std::scoped_lock lock(mutex_);
    winners_[&device.properties()][std::string(key)] = winner;
  }

  std::string file_name(Device device, std::string_view key) const {
    return fmt::format("{}{},key={},device_name={}.json", own_kernel_prefix, in_file_name(name_),
                       in_file_name(key), device_name_in_files(device.properties().name));
  }

  /// Empty if there is nowhere to store.
  fs::path directory() const {
    if (!options_.directory.empty()) return options_.directory;
    const fs::path cache = cache_directory();
    return cache.empty() ? cache : cache / tuned_folder;
  }

  /// A winner among other configs than today's does not count.
  const Config* read_stored(const std::string& name) const {
    std::vector<fs::path> directories = config_directories();
    if (const fs::path first = directory(); !first.empty()) directories.insert(directories.begin(), first);
    for (const fs::path& prebuilt : cache_options().prebuilt_directories)
      directories.push_back(prebuilt / tuned_folder);
    for (const fs::path& folder : directories) {
      const std::optional<fs::path> path = find_config_file(folder, name);
      if (!path) continue;
      try {
        const ConfigTable rows = read_config_file(*path).preferred().rows;
        if (rows.empty()) continue;
        const std::optional<Measurement>& measured = rows.front().measurement;
        const bool is_current = !measured || std::ranges::count(measured->provenance, provenance()) > 0;
        if (const Config* config = own(rows.front().config); config != nullptr && is_current) return config;
      } catch (const Error& error) {
        detail::warn_once(error.what(), fmt::format("{} ignores a stored winner: {}", name_, error.what()));
      }
    }
    return nullptr;
  }

  std::pair<std::string, std::string> provenance() const { return {"configs", configs_hash_}; }

  void store(const std::string& name, const TuningResult& result, std::optional<double> spread) const {
    const fs::path folder = directory();
    if (folder.empty()) return;
    const Measurement measured{result.microseconds, result.default_microseconds, {}, {provenance()}, spread};
    try {
      // The file has one row, so there is nothing to merge with, and a damaged one must not stand in the way.
      std::error_code missing;
      fs::remove(folder / name, missing);
      merge_into_config_file(folder, name, {{0, result.winner}}, {{0, result.winner, measured}});
    } catch (const Error& error) {
      detail::warn_once("winners " + folder.string(),
                        fmt::format("{} keeps its winners in memory only: {}", name_, error.what()));
    }
  }

  std::string name_;
  std::vector<Config> configs_;
  AutotunerOptions options_;
  std::string configs_hash_;
  std::shared_mutex mutex_;
  std::map<const DeviceProperties*, std::map<std::string, const Config*, std::less<>>> winners_;
};

Autotuner::Autotuner(std::string name, std::vector<Config> configs, AutotunerOptions options)
    : state_(std::make_shared<State>(std::move(name), std::move(configs), std::move(options))) {}

void Autotuner::operator()(const Stream& stream, std::string_view key, const TunableCall& call) const {
  call.bind(state_->find_or_tune(stream, key, call)).launch(stream);
}

TuningResult Autotuner::tune(const Stream& stream, std::string_view key, const TunableCall& call) const {
  return state_->tune(stream, key, call);
}

std::optional<Config> Autotuner::winner(Device device, std::string_view key) const {
  const Config* config = state_->find(device, key);
  return config != nullptr ? std::optional(*config) : std::nullopt;
}

}  // namespace tilewright
