#include "tuner/search/search.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <limits>
#include <set>

namespace tilewright::tuner {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();

/// How many of the fastest configs, and how many of the fastest portable ones.
struct Places {
  int overall;
  int portable;
};

struct Round {
  Places newcomers;     ///< Taken from the head of the cost model's list.
  Places leaders;       ///< Whose neighbours it tries.
  double budget_share;  ///< Its part of the time that is left.
};

constexpr std::array rounds = {Round{{32, 8}, {0, 0}, 0.4}, Round{{32, 4}, {3, 1}, 0.45},
                               Round{{64, 0}, {3, 1}, 0.3}, Round{{128, 0}, {2, 1}, 0.25},
                               Round{{0, 0}, {1, 1}, 0.25}};
/// The list is read further only while its last stretch put a config among these.
constexpr Places promising = {3, 0};
/// What a batch size hands to the two next to it.
constexpr Places seeds = {2, 1};
constexpr Places finalist_places = {5, 3};
constexpr int final_rounds = 5;

/// With less of the budget left than this, no round is begun.
constexpr double budget_kept_for_finals = 0.3;
/// A config that takes this many times as long as the leader is a clear loser.
constexpr double hopeless_ratio = 1.25;
/// An incumbent is never displaced for less, nor for less than the second if the noise is unknown.
constexpr double least_gain = 0.01;
constexpr double least_gain_without_spread = 0.05;

/// The state of the search at one batch size.
struct Contest {
  std::int64_t m = 0;
  Config by_default;
  Incumbents incumbents = {};          ///< Both lists have all of them, and end with the default.
  std::deque<Config> untried = {};     ///< The rest of the cost model's list.
  std::vector<Config> newcomers = {};  ///< The latest stretch of it.
  std::set<std::string> enqueued = {};
  std::deque<Config> queue = {};          ///< To be screened in this round.
  std::vector<TimedConfig> ranking = {};  ///< Fastest first.

  bool enqueue(const Config& config) {
    const bool is_new = enqueued.insert(key_of(config)).second;
    if (is_new) queue.push_back(config);
    return is_new;
  }
};

void insert_by_time(std::vector<TimedConfig>& ranking, TimedConfig timed) {
  auto place = std::ranges::upper_bound(ranking, timed.microseconds, {}, &TimedConfig::microseconds);
  ranking.insert(place, std::move(timed));
}

TimedConfig summarise(const Config& config, std::vector<double> times) {
  std::ranges::sort(times);
  const double median = times[(times.size() - 1) / 2];
  if (times.size() < 4 || median <= 0) return {config, median};
  return {config, median, (times[times.size() - 2] - times[1]) / median};
}

bool beats(const TimedConfig& one, const TimedConfig& other) {
  const double noise = std::max({least_gain, one.spread.value_or(least_gain_without_spread),
                                 other.spread.value_or(least_gain_without_spread)});
  return one.microseconds * (1 + noise) < other.microseconds;
}

/// The first incumbent that nothing beats and that beats those before it, or else the fastest.
const TimedConfig& choose(const std::vector<TimedConfig>& finalists, const std::vector<Config>& incumbents) {
  std::vector<const TimedConfig*> displaced;
  auto displaces_those = [&](const TimedConfig& timed) {
    return std::ranges::all_of(displaced, [&](const TimedConfig* other) { return beats(timed, *other); });
  };
  for (const Config& config : incumbents) {
    const auto incumbent = std::ranges::find(finalists, config, &TimedConfig::config);
    if (incumbent == finalists.end()) continue;
    if (displaces_those(*incumbent) &&
        std::ranges::none_of(finalists, [&](const TimedConfig& other) { return beats(other, *incumbent); })) {
      return *incumbent;
    }
    displaced.push_back(&*incumbent);
  }
  return finalists.front();
}

/// Each once.
std::vector<Config> joined(const std::vector<Config>& first, const std::vector<Config>& second,
                           const Config& last) {
  std::vector<Config> all;
  auto add = [&](const Config& config) {
    if (std::ranges::count(all, config) == 0) all.push_back(config);
  };
  std::ranges::for_each(first, add);
  std::ranges::for_each(second, add);
  add(last);
  return all;
}

/// A launch takes the nearest entry, so a config that misbehaves at one batch size must not win at another.
bool bans_everywhere(Reason reason) {
  return reason != Reason::too_large && reason != Reason::failed_to_compile;
}

class Search {
 public:
  Search(const Space& space, Measurer& measurer, Journal& journal, const SearchOptions& options)
      : space_(space),
        measurer_(measurer),
        journal_(journal),
        options_(options),
        budget_(options.budget_seconds.value_or(never)) {}

  SearchResult run() {
    for (const Rejection& rejection : journal_.rejections()) note_rejection(rejection);
    for (std::int64_t m : std::set(options_.batch_sizes.begin(), options_.batch_sizes.end())) enter(m);

    for (std::size_t round = 0; round < rounds.size(); ++round) {
      if (round > 0 && budget_ - elapsed() < budget_kept_for_finals * budget_) break;
      round_deadline_ = elapsed() + rounds[round].budget_share * (budget_ - elapsed());
      for (Contest& contest : contests_) {
        add_seeds(contest);
        screen_queue(contest, round);
        // Planned at once, so that it is compiled while the other batch sizes are timed.
        if (space_.neighbours && round + 1 < rounds.size()) plan(contest, rounds[round + 1]);
      }
    }

    round_deadline_ = budget_;
    auto is_open = [&](const Contest& contest) { return !is_decided(contest); };
    // Again from the start each time, since a finalist may be found out after it has won elsewhere.
    for (auto open = std::ranges::find_if(contests_, is_open); open != contests_.end();
         open = std::ranges::find_if(contests_, is_open)) {
      hold_finals(*open);
    }
    for (const Contest& contest : contests_) {
      Winners& winners = result_.winners.emplace_back(*journal_.find_winners(contest.m));
      if (is_banned(contest.by_default)) winners.by_default.reset();
      for (const TimedConfig& timed : contest.ranking) {
        if (!is_rejected({contest.m, timed.config})) result_.screenings.push_back({contest.m, timed});
      }
    }
    result_.seconds = elapsed();
    return std::move(result_);
  }

 private:
  double elapsed() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  std::size_t index_of(const Contest& contest) const { return &contest - contests_.data(); }

  /// An equal part of what the round has left. Small batches come first, and leave most of theirs to the
  /// rest.
  double seconds_for(const Contest& contest) const {
    return (round_deadline_ - elapsed()) / static_cast<double>(contests_.size() - index_of(contest));
  }

  void say(const std::string& line) const {
    options_.progress(fmt::format("[{:5.1f} s] {}", elapsed(), line));
  }

  bool is_banned(const Config& config) const { return !banned_.empty() && banned_.contains(key_of(config)); }

  bool is_rejected(const Candidate& candidate) const {
    const Outcome* known = journal_.find(candidate);
    return (known != nullptr && known->fault) || is_banned(candidate.config);
  }

  bool is_decided(const Contest& contest) const {
    const Winners* winners = journal_.find_winners(contest.m);
    return winners != nullptr && !is_banned(winners->best.config) && !is_banned(winners->portable.config) &&
           space_.is_portable(winners->portable.config);
  }

  /// Returns whether it is news.
  bool note_rejection(const Rejection& rejection) {
    if (bans_everywhere(rejection.reason)) banned_.insert(key_of(rejection.config));
    const bool is_new = reported_.emplace(rejection.reason, key_of(rejection.config)).second;
    if (is_new) result_.rejections.push_back(rejection);
    return is_new;
  }

  bool passes(const Candidate& candidate, const Outcome& outcome) {
    if (!outcome.fault) return true;
    journal_.record(candidate, outcome);
    const auto& [reason, message] = *outcome.fault;
    if (note_rejection({candidate, *outcome.fault}) && reason != Reason::too_large) {
      say(fmt::format("rejected {} at M={}: {}", candidate.config.to_json(), candidate.m, message));
    }
    return false;
  }

  /// Fastest first. Leaves out clear losers, and what has been rejected since it was screened.
  std::vector<TimedConfig> leaders(const Contest& contest, Places places) const {
    std::vector<TimedConfig> chosen;
    double limit = never;
    double portable_limit = never;
    for (const TimedConfig& timed : contest.ranking) {
      if (places.overall <= 0 && places.portable <= 0) break;
      if (is_rejected({contest.m, timed.config})) continue;
      limit = std::min(limit, hopeless_ratio * timed.microseconds);
      bool leads = places.overall-- > 0 && timed.microseconds <= limit;
      if (space_.is_portable(timed.config)) {
        portable_limit = std::min(portable_limit, hopeless_ratio * timed.microseconds);
        leads |= places.portable-- > 0 && timed.microseconds <= portable_limit;
      }
      if (leads) chosen.push_back(timed);
    }
    return chosen;
  }

  void enter(std::int64_t m) {
    Contest& contest = contests_.emplace_back(Contest{m, space_.default_config(m)});
    const Incumbents given = space_.incumbents(m);
    contest.incumbents = {joined(given.best, given.portable, contest.by_default),
                          joined(given.portable, given.best, contest.by_default)};
    contest.enqueue(contest.by_default);
    for (const Config& config : contest.incumbents.best) contest.enqueue(config);
    for (const Config& config : space_.candidates(m)) {
      if (space_.neighbours) {
        contest.untried.push_back(config);
      } else {
        contest.enqueue(config);
      }
    }
    admit(contest, rounds.front().newcomers);
  }

  void admit(Contest& contest, Places places) const {
    contest.newcomers.clear();
    for (const Config& config : std::exchange(contest.untried, {})) {
      const bool has_portable_place = places.portable > 0 && space_.is_portable(config);
      if (places.overall <= 0 && !has_portable_place) {
        contest.untried.push_back(config);
      } else if (contest.enqueue(config)) {
        contest.newcomers.push_back(config);
        --places.overall;
        places.portable -= has_portable_place ? 1 : 0;
      }
    }
  }

  void plan(Contest& contest, const Round& round) const {
    for (const TimedConfig& leader : leaders(contest, round.leaders)) {
      for (const Config& config : space_.neighbours(contest.m, leader.config)) contest.enqueue(config);
    }
    const bool list_still_pays = std::ranges::any_of(
        leaders(contest, promising),
        [&](const TimedConfig& leader) { return std::ranges::count(contest.newcomers, leader.config) > 0; });
    if (list_still_pays) admit(contest, round.newcomers);
  }

  /// They go first, being the best guesses should time run out.
  void add_seeds(Contest& contest) const {
    if (!space_.neighbours) return;
    const std::size_t index = index_of(contest);
    for (const std::size_t other : {index + 1, index - 1}) {
      if (other >= contests_.size()) continue;
      const std::vector<TimedConfig> theirs = leaders(contests_[other], seeds);
      for (auto leader = theirs.rbegin(); leader != theirs.rend(); ++leader) {
        contest.enqueue(leader->config);
        const auto found = std::ranges::find(contest.queue, leader->config);
        if (found != contest.queue.end()) std::rotate(contest.queue.begin(), found, found + 1);
      }
    }
  }

  /// The queues from this contest on, and then the next round's.
  void announce_queues(const Contest& first) {
    std::vector<Candidate> coming;
    for (std::size_t i = 0; i < contests_.size(); ++i) {
      const Contest& contest = contests_[(index_of(first) + i) % contests_.size()];
      if (is_decided(contest)) continue;
      for (const Config& config : contest.queue) {
        Candidate candidate{contest.m, config};
        if (journal_.find(candidate) == nullptr && !is_banned(config)) coming.push_back(std::move(candidate));
      }
    }
    measurer_.expect(coming);
  }

  bool must_screen(const Contest& contest, const Config& config) const {
    return std::ranges::count(contest.incumbents.best, config) > 0 ||
           (!is_decided(contest) && space_.is_portable(config) && leaders(contest, {0, 1}).empty());
  }

  void screen_queue(Contest& contest, std::size_t round) {
    if (contest.queue.empty()) return;
    // Compiling serves other batch sizes too, so it is charged to the round alone.
    const double deadline = elapsed() - seconds_compiling_ + seconds_for(contest);
    auto has_time = [&] { return elapsed() - seconds_compiling_ < deadline && elapsed() < round_deadline_; };
    const std::size_t queued = contest.queue.size();
    const std::int64_t screened_before = result_.screened;
    if (!is_decided(contest) && has_time()) announce_queues(contest);
    for (const Config& config : std::exchange(contest.queue, {})) {
      // A newcomer that passes opens a decided contest again.
      const bool is_wanted = !is_decided(contest) || journal_.deserves_another_try(config);
      if (journal_.find({contest.m, config}) != nullptr || (is_wanted && has_time())) {
        screen(contest, config);
      } else if (must_screen(contest, config)) {
        measurer_.expect({});
        screen(contest, config);
      } else {
        contest.queue.push_back(config);  // A later round may have the time.
      }
    }
    if (result_.screened == screened_before) return;
    const std::vector<TimedConfig> best = leaders(contest, {1, 0});
    say(fmt::format("round {}: M={}: screened {} of {}{}", round + 1, contest.m,
                    result_.screened - screened_before, queued,
                    best.empty() ? "" : fmt::format(", best {:.2f} us", best.front().microseconds)));
  }

  void screen(Contest& contest, const Config& config) {
    const Candidate candidate{contest.m, config};
    if (journal_.find(candidate) != nullptr) {
      ++result_.resumed;
    } else if (!is_banned(config)) {
      measure(contest, candidate);
    }
    if (!is_rejected(candidate))
      insert_by_time(contest.ranking, {config, journal_.find(candidate)->microseconds});
  }

  void measure(const Contest& contest, const Candidate& candidate) {
    const double before = elapsed();
    const Outcome compiled = measurer_.compile(candidate);
    seconds_compiling_ += elapsed() - before;
    if (!passes(candidate, compiled)) return;

    const std::vector<TimedConfig> rival =
        leaders(contest, space_.is_portable(candidate.config) ? Places{0, 1} : Places{1, 0});
    const Outcome outcome =
        measurer_.screen(candidate, rival.empty() ? never : hopeless_ratio * rival.front().microseconds);
    ++result_.screened;
    if (passes(candidate, outcome)) journal_.record(candidate, outcome);
  }

  /// Goes back to the list if every portable config so far has been rejected.
  void require_portable_leader(Contest& contest) {
    if (!leaders(contest, {0, 1}).empty()) return;
    for (const Config& config : space_.candidates(contest.m)) {
      if (!space_.is_portable(config) || is_rejected({contest.m, config})) continue;
      screen(contest, config);
      if (!leaders(contest, {0, 1}).empty()) return;
    }
    const bool has_timeout =
        std::ranges::count(result_.rejections, Reason::timed_out, &Rejection::reason) > 0;
    throw NoWinner(fmt::format(
        "at M={} no config that the file can hold fits the device and gives right results{}{}", contest.m,
        result_.rejections.empty() ? "" : ". First rejection: " + result_.rejections[0].message,
        has_timeout ? ". Candidates timed out: give a longer --timeout" : ""));
  }

  /// The incumbents, and the leaders but for those that the time at hand does not allow even one round for.
  std::vector<Candidate> pick_finalists(const Contest& contest) const {
    std::vector<TimedConfig> chosen = leaders(contest, finalist_places);
    double microseconds = 0;
    for (const TimedConfig& timed : chosen) microseconds += timed.microseconds;
    if (2 * microseconds * 1e-6 > seconds_for(contest)) chosen = leaders(contest, {1, 1});

    std::vector<Candidate> finalists;
    finalists.reserve(chosen.size() + contest.incumbents.best.size());
    for (const TimedConfig& timed : chosen) finalists.push_back({contest.m, timed.config});
    for (const Config& config : contest.incumbents.best) {
      if (!is_rejected({contest.m, config}) && std::ranges::count(finalists, config, &Candidate::config) == 0)
        finalists.push_back({contest.m, config});
    }
    return finalists;
  }

  /// Each round times every finalist once, starting one further on, so that drift favours none. Fastest
  /// first.
  std::vector<TimedConfig> time_interleaved(const std::vector<Candidate>& finalists, double seconds) {
    measurer_.expect(finalists);
    for (const Candidate& finalist : finalists) passes(finalist, measurer_.compile(finalist));

    const double start = elapsed();
    std::vector<std::vector<double>> times(finalists.size());
    for (int round = 0; round < final_rounds; ++round) {
      // Leaves the time of one more round for checking the winners.
      if (round > 0 && (elapsed() - start) * (round + 2) / round > seconds) break;
      for (std::size_t turn = 0; turn < finalists.size(); ++turn) {
        const std::size_t i = (turn + round) % finalists.size();
        if (is_rejected(finalists[i])) continue;
        const Outcome outcome = measurer_.time(finalists[i]);
        if (passes(finalists[i], outcome)) times[i].push_back(outcome.microseconds);
      }
    }
    std::vector<TimedConfig> ranking;
    for (std::size_t i = 0; i < finalists.size(); ++i) {
      if (!is_rejected(finalists[i])) insert_by_time(ranking, summarise(finalists[i].config, times[i]));
    }
    return ranking;
  }

  /// Decides the contest, or else rejects at least one config.
  void hold_finals(Contest& contest) {
    require_portable_leader(contest);
    const std::vector<TimedConfig> finalists =
        time_interleaved(pick_finalists(contest), seconds_for(contest));
    std::vector<TimedConfig> portable = finalists;
    std::erase_if(portable, [&](const TimedConfig& timed) { return !space_.is_portable(timed.config); });
    if (portable.empty()) return;

    Winners winners{contest.m, choose(finalists, contest.incumbents.best),
                    choose(portable, contest.incumbents.portable)};
    const auto by_default = std::ranges::find(finalists, contest.by_default, &TimedConfig::config);
    if (by_default != finalists.end()) winners.by_default = *by_default;
    auto is_right = [&](const TimedConfig& winner) {
      const Candidate candidate{contest.m, winner.config};
      return passes(candidate, measurer_.verify(candidate));
    };
    if (!is_right(winners.best)) return;
    if (winners.portable.config != winners.best.config && !is_right(winners.portable)) return;
    journal_.record(winners);
    say(fmt::format("finals: M={}: timed {}, best {:.2f} us", contest.m, finalists.size(),
                    winners.best.microseconds));
  }

  const Space& space_;
  Measurer& measurer_;
  Journal& journal_;
  const SearchOptions& options_;
  double budget_;
  double round_deadline_ = 0;
  double seconds_compiling_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::vector<Contest> contests_;
  std::set<std::string> banned_;
  std::set<std::pair<Reason, std::string>> reported_;
  SearchResult result_;
};

}  // namespace

SearchResult search(const Space& space, Measurer& measurer, Journal& journal, const SearchOptions& options) {
  return Search(space, measurer, journal, options).run();
}

}  // namespace tilewright::tuner
