#include "tuner/search.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <limits>
#include <set>

#include "tilewright/error.h"
#include "tuner/parallel.h"
#include "tuner/problem.h"
#include "tuner/timing.h"

namespace tilewright::tuner {
namespace {

struct Round {
  const char* name;
  int leaders;           ///< How many of the fastest so far it starts from.
  int portable_leaders;  ///< Likewise, among portable configs.
  double budget_share;   ///< Its part of the time that is left once its candidates are compiled.
};

constexpr Round first_round = {"round 1", 0, 0, 0.4};
constexpr std::array refining_rounds = {Round{"round 2", 3, 1, 0.45}, Round{"round 3", 1, 1, 0.25}};
constexpr Round final_round = {"finals", 4, 2, 1.0};
/// With less of the budget left than this, nothing more is compiled.
constexpr double budget_kept_for_finals = 0.3;

/// The state of the search at one batch size.
struct Contest {
  Problem problem;
  Config by_default;
  std::vector<Config> tried = {};
  std::vector<Config> queue = {};         ///< To be screened in this round.
  std::vector<TimedConfig> ranking = {};  ///< Fastest first.

  void enqueue(const Config& config) {
    if (std::ranges::find(tried, config) != tried.end()) return;
    tried.push_back(config);
    queue.push_back(config);
  }
};

void insert_by_time(std::vector<TimedConfig>& ranking, TimedConfig timed) {
  auto place = std::ranges::upper_bound(ranking, timed.microseconds, {}, &TimedConfig::microseconds);
  ranking.insert(place, std::move(timed));
}

std::string describe_best(const std::vector<TimedConfig>& ranking) {
  return ranking.empty() ? "" : fmt::format(", best {:.2f} us", ranking.front().microseconds);
}

class Search {
 public:
  Search(const Workload& workload, Device device, const SearchOptions& options)
      : workload_(workload),
        device_(device.properties()),
        options_(options),
        budget_(options.budget_seconds.value_or(device_.kind == DeviceKind::cpu
                                                    ? default_cpu_budget_seconds
                                                    : std::numeric_limits<double>::infinity())),
        pool_(Stream(device)) {}

  SearchResult run() {
    create_contests();
    for (Contest& contest : contests_) {
      contest.enqueue(contest.by_default);
      for (const Config& config : workload_.candidates(device_, contest.problem.m())) contest.enqueue(config);
    }
    play(first_round);

    for (const Round& round : refining_rounds) {
      if (budget_ - elapsed() < budget_kept_for_finals * budget_) break;
      for (Contest& contest : contests_) enqueue_neighbours(contest, round);
      play(round);
    }

    start_clock(final_round);
    for (Contest& contest : contests_) contest.ranking = time_finalists(contest);
    for (const Contest& contest : contests_) result_.winners.push_back(decide(contest));
    result_.seconds = elapsed();
    return std::move(result_);
  }

 private:
  double elapsed() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }
  void start_clock(const Round& round) {
    round_deadline_ = elapsed() + round.budget_share * (budget_ - elapsed());
  }

  /// An equal part of what the round has left. Small batches come first, and leave most of theirs to the
  /// rest.
  double seconds_for(const Contest& contest) const {
    return (round_deadline_ - elapsed()) /
           static_cast<double>(contests_.data() + contests_.size() - &contest);
  }

  void say(const std::string& line) const {
    options_.progress(fmt::format("[{:5.1f} s] {}", elapsed(), line));
  }

  bool is_portable(const Config& config) const { return workload_.portable_entry(config).has_value(); }

  void create_contests() {
    const std::set<std::int64_t> batch_sizes(options_.batch_sizes.begin(), options_.batch_sizes.end());
    for (std::int64_t m : batch_sizes) require_operands_fit(workload_.operands(m), device_);
    say(fmt::format("making operands and references for {} batch sizes", batch_sizes.size()));
    for (std::int64_t m : batch_sizes) {
      contests_.push_back(
          {Problem(workload_, pool_, m, Purpose::timing), workload_.default_config(device_, m, {})});
    }
  }

  std::vector<Config> leaders(const Contest& contest, const Round& round) const {
    std::vector<Config> chosen;
    int rank = 0;
    int portable_rank = 0;
    for (const TimedConfig& timed : contest.ranking) {
      const bool leads = rank++ < round.leaders;
      const bool leads_portable = is_portable(timed.config) && portable_rank++ < round.portable_leaders;
      if (leads || leads_portable) chosen.push_back(timed.config);
    }
    return chosen;
  }

  void enqueue_neighbours(Contest& contest, const Round& round) const {
    for (const Config& leader : leaders(contest, round)) {
      for (const Config& config : workload_.neighbours(device_, contest.problem.m(), leader)) {
        contest.enqueue(config);
      }
    }
  }

  void play(const Round& round) {
    compile_queues(round);
    start_clock(round);
    for (Contest& contest : contests_) {
      if (contest.queue.empty()) continue;
      if (&contest != &contests_.front()) promote_winner_of(*(&contest - 1), contest);
      screen_queue(contest, round);
    }
  }

  void compile_queues(const Round& round) {
    std::vector<Trial> trials;
    std::set<std::string> distinct;
    for (const Contest& contest : contests_) {
      for (const Config& config : contest.queue) {
        trials.push_back({&contest.problem, config});
        distinct.insert(config.to_json());
      }
    }
    if (trials.empty()) return;
    say(fmt::format("{}: compiling {} configs on {} threads", round.name, distinct.size(), worker_count()));

    const std::vector<Preparation> preparations = prepare_all(trials);
    auto next = preparations.begin();
    for (Contest& contest : contests_) {
      for (const Config& config : std::exchange(contest.queue, {})) {
        const Preparation& preparation = *next++;
        if (preparation.status == Preparation::Status::ready) {
          contest.queue.push_back(config);
        } else {
          const bool too_large = preparation.status == Preparation::Status::too_large;
          reject(contest, config, too_large ? Reason::too_large : Reason::failed_to_compile,
                 preparation.error);
        }
      }
    }
  }

  /// What won at the batch size before is the best guess, should time run out.
  static void promote_winner_of(const Contest& previous, Contest& contest) {
    if (previous.ranking.empty()) return;
    auto found = std::ranges::find(contest.queue, previous.ranking.front().config);
    if (found != contest.queue.end()) std::rotate(contest.queue.begin(), found, found + 1);
  }

  bool must_screen(const Contest& contest, const Config& config) const {
    return config == contest.by_default ||
           (is_portable(config) && std::ranges::none_of(contest.ranking, [&](const TimedConfig& timed) {
              return is_portable(timed.config);
            }));
  }

  void screen_queue(Contest& contest, const Round& round) {
    const double deadline = elapsed() + seconds_for(contest);
    const std::vector<Config> queue = std::exchange(contest.queue, {});
    int screened = 0;
    for (const Config& config : queue) {
      if (elapsed() > deadline && !must_screen(contest, config)) continue;
      ++screened;
      if (is_right(contest, config, Coverage::sampled_rows)) {
        insert_by_time(contest.ranking, {config, screen(contest.problem, config)});
      }
    }
    result_.screened += screened;
    say(fmt::format("{}: M={}: screened {} of {}{}", round.name, contest.problem.m(), screened, queue.size(),
                    describe_best(contest.ranking)));
  }

  bool is_right(const Contest& contest, const Config& config, Coverage coverage) {
    const Verdict verdict = contest.problem.check(config, coverage);
    if (!verdict.passed()) reject(contest, config, Reason::wrong_output, verdict.fault);
    return verdict.passed();
  }

  bool was_rejected(const Config& config, Reason reason) const {
    return std::ranges::any_of(result_.rejections, [&](const Rejection& rejection) {
      return rejection.reason == reason && rejection.config == config;
    });
  }

  void reject(const Contest& contest, const Config& config, Reason reason, const std::string& message) {
    if (was_rejected(config, reason)) return;
    result_.rejections.push_back({contest.problem.m(), config, reason, message});
    if (reason != Reason::too_large) {
      say(fmt::format("rejected {} at M={}: {}", config.to_json(), contest.problem.m(), message));
    }
  }

  /// A config that was wrong at any batch size must not win at another: a launch takes the nearest entry.
  bool was_ever_wrong(const Config& config) const { return was_rejected(config, Reason::wrong_output); }

  /// The default, and the leaders whose whole output is right, timed by the full method. Fastest first.
  std::vector<TimedConfig> time_finalists(const Contest& contest) {
    const double seconds = seconds_for(contest);
    const double deadline = elapsed() + seconds;
    const double seconds_each = seconds / (2 * (final_round.leaders + final_round.portable_leaders));
    std::vector<TimedConfig> finalists;
    int portable_count = 0;
    for (const auto& [config, screened_microseconds] : contest.ranking) {
      const bool portable = is_portable(config);
      const bool needed =
          finalists.empty() || config == contest.by_default || (portable && portable_count == 0);
      const bool wanted = std::ssize(finalists) < final_round.leaders ||
                          (portable && portable_count < final_round.portable_leaders);
      if (!needed && (!wanted || elapsed() > deadline)) continue;
      if (was_ever_wrong(config) || !is_right(contest, config, Coverage::all_rows)) continue;
      insert_by_time(finalists, {config, measure(contest.problem, config, seconds_each)});
      portable_count += portable ? 1 : 0;
    }
    say(fmt::format("{}: M={}: timed {}{}", final_round.name, contest.problem.m(), finalists.size(),
                    describe_best(finalists)));
    return finalists;
  }

  Winners decide(const Contest& contest) const {
    const std::int64_t m = contest.problem.m();
    std::vector<TimedConfig> finalists = contest.ranking;
    std::erase_if(finalists, [&](const TimedConfig& finalist) { return was_ever_wrong(finalist.config); });
    for (const TimedConfig& finalist : finalists) {
      if (std::optional<Config> entry = workload_.portable_entry(finalist.config)) {
        auto by_default = std::ranges::find(finalists, contest.by_default, &TimedConfig::config);
        return {m,
                finalists.front(),
                {*entry, finalist.microseconds},
                by_default == finalists.end() ? std::nullopt : std::optional(*by_default)};
      }
    }
    throw Error(fmt::format(
        "at M={} no config that the file can hold fits {} and gives right results{}", m, device_.name,
        result_.rejections.empty() ? "" : ". First rejection: " + result_.rejections[0].message));
  }

  const Workload& workload_;
  const DeviceProperties& device_;
  const SearchOptions& options_;
  double budget_;
  double round_deadline_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  InputPool pool_;
  std::vector<Contest> contests_;
  SearchResult result_;
};

}  // namespace

SearchResult search(const Workload& workload, Device device, const SearchOptions& options) {
  return Search(workload, device, options).run();
}

}  // namespace tilewright::tuner
