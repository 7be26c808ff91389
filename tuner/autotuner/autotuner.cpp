#include "tilewright/autotuner.h"

#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <shared_mutex>

#include "runtime/backend.h"
#include "runtime/support/fork.h"
#include "runtime/support/log.h"
#include "tuner/autotuner/binding.h"
#include "tuner/autotuner/call_measurer.h"
#include "tuner/autotuner/winner_files.h"
#include "tuner/search/search.h"

namespace tilewright {
namespace {

/// How many configs a stored winner may be held against.
constexpr std::size_t most_witnesses = 4;

constexpr std::string_view if_right =
    ". If that is only rounding, raise `tolerance`; if the tensor is a workspace, list it under `scratch`";

/// One for the process, since two tunings at once would spoil each other's timings. A fork does not wait for
/// it: the child starts with a free one.
std::recursive_mutex tuning_mutex;
[[maybe_unused]] const int registered =
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&tuning_mutex); });

}  // namespace

class Autotuner::State {
 public:
  State(std::string name, std::vector<Config> configs, AutotunerOptions options)
      : name_(std::move(name)),
        configs_(std::move(configs)),
        options_(std::move(options)),
        files_(name_, configs_, options_.directory) {
    if (configs_.empty() || configs_.size() > tuner::max_space_size) {
      throw InputError(fmt::format("{}: an autotuner takes 1 to {} configs, not {}", name_,
                                   tuner::max_space_size, configs_.size()));
    }
    if (!(options_.tolerance >= 0))
      throw InputError(
          fmt::format("{}: the tolerance is {}, but must be 0 or more", name_, options_.tolerance));
  }

  // These configs live as long as the autotuner. Null if there is none.

  const Config* latest(Device device, std::string_view key) {
    if (const Config* known = in_memory(device, key)) return known;
    for (const tuner::StoredWinner& stored : files_.read(device, key)) {
      if (const Config* config = own(stored.config)) return config;
    }
    return nullptr;
  }

  /// A stored one counts if it was timed on this code and launch. If only the launch differs, or its file
  /// does not say, `unproven` gets it instead.
  const Config* find(Device device, std::string_view key, const TunableCall& call,
                     const Config** unproven = nullptr) {
    if (const Config* known = in_memory(device, key)) return known;
    std::string default_code;
    for (const tuner::StoredWinner& stored : files_.read(device, key)) {
      const Config* config = own(stored.config);
      if (config == nullptr) continue;
      if (!stored.code.empty()) {
        if (default_code.empty()) default_code = tuner::binding_of(call, configs_.front()).code;
        if (stored.default_code != default_code) continue;
        const tuner::Binding binding = tuner::binding_of(call, *config);
        if (stored.code != binding.code) continue;
        if (stored.launch == binding.launch) return remember(device, key, config);
      }
      if (unproven == nullptr) continue;
      *unproven = config;
      return nullptr;
    }
    return nullptr;
  }

  const Config& find_or_tune(const Stream& stream, std::string_view key, const TunableCall& call) {
    const Device device = stream.device();
    const Config* unproven = nullptr;
    if (const Config* known = find(device, key, call, &unproven)) return *known;
    if (RuntimeAccess::backend(stream).is_capturing()) {
      const std::string text = fmt::format(
          "{} takes its default config in a graph, since \"{}\" has not been {}. Call it once before the "
          "capture.",
          name_, key, unproven != nullptr ? "checked" : "tuned");
      detail::warn_once(text, text);
      return configs_.front();
    }
    const std::scoped_lock lock(tuning_mutex);
    if (const Config* meanwhile = in_memory(device, key)) return *meanwhile;
    if (unproven != nullptr && is_right(stream, call, *unproven)) return *remember(device, key, unproven);
    return *own(tune(stream, key, call, /*warns=*/true).winner);
  }

  /// `warns` is for a caller that is not shown the rejections.
  TuningResult tune(const Stream& stream, std::string_view key, const TunableCall& call, bool warns) {
    stream.require_not_capturing("Autotuner::tune");
    const std::scoped_lock lock(tuning_mutex);
    const Config* unproven = nullptr;
    const Config* known = find(stream.device(), key, call, &unproven);
    const tuner::SearchResult found = search(stream, call, known != nullptr ? known : unproven);
    const tuner::Winners& winners = found.winners.front();
    TuningResult result{winners.best.config, winners.best.microseconds};
    if (winners.by_default) result.default_microseconds = winners.by_default->microseconds;
    for (const tuner::Rejection& rejection : found.rejections) {
      result.rejected.push_back({rejection.config, rejection.message});
      if (warns && rejection.reason == tuner::Reason::wrong_output) {
        detail::warn(fmt::format("{} rejects {}: {}{}", name_, rejection.config.to_json(), rejection.message,
                                 call.find_mistake ? "" : if_right));
      }
    }
    remember(stream.device(), key, own(result.winner));
    const tuner::Binding binding = tuner::binding_of(call, result.winner);
    files_.store(
        stream.device(), key,
        {result.winner, binding.code, tuner::binding_of(call, configs_.front()).code, binding.launch},
        {result.microseconds, result.default_microseconds, {}, {}, winners.best.spread});
    return result;
  }

 private:
  /// Gives the tensors their content back, however `work` ends.
  template <typename Work>
  auto measuring(const Stream& stream, const TunableCall& call, const std::vector<Config>& configs,
                 Work work) const {
    tuner::CallMeasurer measurer(stream, call, configs, options_.tolerance);
    try {
      auto result = work(measurer);
      measurer.restore();
      return result;
    } catch (...) {
      const std::exception_ptr failure = std::current_exception();
      try {
        measurer.restore();
      } catch (const SystemError&) {
        std::rethrow_exception(failure);  // The device is past restoring anything, and this says why.
      }
      throw;
    }
  }

  /// With no timing. It must agree with the first config that runs, or with another if it is that one.
  bool is_right(const Stream& stream, const TunableCall& call, const Config& config) const {
    if (!call.find_mistake && configs_.size() == 1) return true;
    std::vector configs = {config};
    for (const Config& other : configs_) {
      if (other != config && !call.find_mistake && configs.size() <= most_witnesses) configs.push_back(other);
    }
    return measuring(stream, call, configs, [&](tuner::CallMeasurer& measurer) {
      if (measurer.compile({0, config}).fault || measurer.verify({0, config}).fault) return false;
      for (const Config& other : std::span(configs).subspan(1)) {
        if (measurer.compile({0, other}).fault) continue;
        if (!measurer.verify({0, other}).fault) break;
        if (own(other) < own(config)) return false;
      }
      return measurer.doubt().empty();
    });
  }

  tuner::SearchResult search(const Stream& stream, const TunableCall& call, const Config* incumbent) const {
    tuner::Space space{[&](std::int64_t /*m*/) { return configs_.front(); },
                       [&](std::int64_t /*m*/) { return configs_; }};
    if (incumbent != nullptr)
      space.incumbents = [&](std::int64_t /*m*/) { return tuner::Incumbents{{*incumbent}}; };
    return measuring(stream, call, configs_, [&](tuner::CallMeasurer& measurer) {
      tuner::Journal journal;
      tuner::SearchResult result;
      try {
        result = tuner::search(space, measurer, journal, {{0}, options_.budget_seconds});
      } catch (const tuner::NoWinner&) {
        const tuner::Rejection& first = journal.rejections().front();
        throw Error(fmt::format("{}: every config was rejected. The first, {}: {}", name_,
                                first.config.to_json(), first.message));
      }
      if (const std::string doubt = measurer.doubt(); !doubt.empty()) {
        throw Error(fmt::format(
            "{}: the configs disagree. {}. Mend the kernel, or give `find_mistake` to say which is right{}",
            name_, doubt, if_right));
      }
      return result;
    });
  }

  const Config* own(const Config& config) const {
    const auto found = std::ranges::find(configs_, config);
    return found == configs_.end() ? nullptr : &*found;
  }

  const Config* in_memory(Device device, std::string_view key) {
    const std::shared_lock lock(mutex_);
    const auto winners = winners_.find(&device.properties());
    if (winners == winners_.end()) return nullptr;
    const auto found = winners->second.find(key);
    return found == winners->second.end() ? nullptr : found->second;
  }

  const Config* remember(Device device, std::string_view key, const Config* winner) {
    const std::scoped_lock lock(mutex_);
    return winners_[&device.properties()][std::string(key)] = winner;
  }

  std::string name_;
  std::vector<Config> configs_;
  AutotunerOptions options_;
  tuner::WinnerFiles files_;
  detail::ForkSafeMutex mutex_;
  std::map<const DeviceProperties*, std::map<std::string, const Config*, std::less<>>> winners_;
};

Autotuner::Autotuner(std::string name, std::vector<Config> configs, AutotunerOptions options)
    : state_(std::make_shared<State>(std::move(name), std::move(configs), std::move(options))) {}

void Autotuner::operator()(const Stream& stream, std::string_view key, const TunableCall& call) const {
  call.bind(state_->find_or_tune(stream, key, call)).launch(stream);
}

TuningResult Autotuner::tune(const Stream& stream, std::string_view key, const TunableCall& call) const {
  return state_->tune(stream, key, call, /*warns=*/false);
}

std::optional<Config> Autotuner::winner(Device device, std::string_view key) const {
  const Config* config = state_->latest(device, key);
  return config != nullptr ? std::optional(*config) : std::nullopt;
}

std::optional<Config> Autotuner::winner(Device device, std::string_view key, const TunableCall& call) const {
  const Config* config = state_->find(device, key, call);
  return config != nullptr ? std::optional(*config) : std::nullopt;
}

}  // namespace tilewright
