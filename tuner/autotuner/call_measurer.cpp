#include "tuner/autotuner/call_measurer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tilewright/error.h"
#include "tuner/measure/problem.h"
#include "tuner/measure/timing.h"
#include "tuner/search/journal.h"
#include "tuner/workers/parallel.h"

namespace tilewright::tuner {
namespace {

using Output = WrittenMemory::Output;

/// Each keeps a copy of the outputs.
constexpr std::size_t most_camps = 8;

/// `after_poison` is from a launch on poisoned memory.
bool is_unwritten(const Elements& after_poison, const Elements& original, std::int64_t index) {
  const std::size_t size = size_in_bytes(original.dtype);
  for (std::size_t byte = index * size; byte < (index + 1) * size; ++byte) {
    if (after_poison.bytes[byte] != poison_for(original.dtype, original.bytes[byte])) return false;
  }
  return true;
}

}  // namespace

CallMeasurer::CallMeasurer(const Stream& stream, const TunableCall& call, const std::vector<Config>& configs,
                           double tolerance)
    : stream_(stream), call_(call), tolerance_(tolerance), memory_(stream, call, configs) {}

void CallMeasurer::restore() const {
  memory_.restore();
  stream_.synchronize();
}

Call CallMeasurer::bind(const Config& config) {
  const detail::VariantPool::Use use(variants_);
  return call_.bind(config);
}

void CallMeasurer::expect(const std::vector<Candidate>& candidates) {
  expected_.clear();
  for (const Candidate& candidate : candidates) expected_.push_back(candidate.config);
}

Outcome CallMeasurer::compile(const Candidate& candidate) {
  const std::string key = key_of(candidate.config);
  if (!compiled_.contains(key)) {
    std::vector batch = {candidate.config};
    for (; !expected_.empty() && std::ssize(batch) < 2 * worker_count(); expected_.pop_front()) {
      const Config& config = expected_.front();
      if (config != candidate.config && !compiled_.contains(key_of(config))) batch.push_back(config);
    }
    std::vector<Outcome> outcomes(batch.size());
    parallel_for(batch.size(), [&](std::size_t i) {
      outcomes[i].fault = prepare(stream_.device(), [&] { return bind(batch[i]); }).fault;
    });
    for (std::size_t i = 0; i < batch.size(); ++i) compiled_[key_of(batch[i])] = outcomes[i];
  }
  return compiled_.at(key);
}

std::string CallMeasurer::join_camp(const Config& config, std::vector<Reading> readings) {
  Camp own{{config}};
  for (Camp& camp : camps_) {
    std::optional<std::int64_t> element;
    std::size_t i = 0;
    while (i < readings.size() && !(element = camp.expectations[i].first_difference(readings[i].elements)))
      ++i;
    if (!element) {
      if (std::ranges::count(camp.configs, config) == 0) {
        camp.configs.push_back(config);
        opponents_ += camp.difference.empty() || camp.is_plainly_wrong ? 0 : 1;
      }
      return own.difference;
    }
    if (!own.difference.empty()) continue;

    const auto& [output, was_poisoned, got] = readings[i];
    const Expectation& expected = camp.expectations[i];
    const bool is_left = was_poisoned && output->is_poisoned && is_unwritten(got, output->original, *element);
    own.writes_more = expected.is_unwritten(*element) && !output->is_read;
    own.is_plainly_wrong = !own.writes_more && (is_left || std::isnan(got[*element]));
    own.difference =
        fmt::format("{}: element {} is {}, and was {} with the first config", output->name, *element,
                    is_left ? "not written" : fmt::format("{:.7g}", got[*element]),
                    own.writes_more ? "not written" : fmt::format("{:.7g}", expected.wanted()[*element]));
  }

  std::map<const Output*, std::vector<bool>> unwritten;
  for (auto& [output, was_poisoned, elements] : readings) {
    std::vector<bool>& marks = unwritten[output];
    if (was_poisoned && output->is_poisoned) {
      marks.resize(elements.shape.size());
      for (std::int64_t i = 0; i < std::ssize(marks); ++i)
        marks[i] = is_unwritten(elements, output->original, i);
    }
    own.expectations.emplace_back(std::move(elements), marks,
                                  output->is_read && !was_poisoned ? &output->original : nullptr, tolerance_,
                                  output->arithmetic);
  }
  opponents_ += own.difference.empty() || own.is_plainly_wrong ? 0 : 1;
  if (camps_.size() == most_camps) {
    camps_.erase(std::ranges::min_element(std::next(camps_.begin()), camps_.end(), {}, [](const Camp& camp) {
      return std::tuple(camp.writes_more, camp.configs.size(), !camp.is_plainly_wrong);
    }));
  }
  return camps_.emplace_back(std::move(own)).difference;
}

std::string CallMeasurer::doubt() const {
  for (const Camp& camp : camps_) {
    const std::vector<Config>& first = camps_.front().configs;
    const bool is_opponent = !camp.difference.empty() && !camp.is_plainly_wrong;
    if (!camp.writes_more && camp.configs.size() <= first.size() &&
        !(is_opponent && opponents_ >= first.size()))
      continue;
    const std::size_t others = camp.configs.size() - 1;
    return fmt::format("The first, {}, differs from {}{}, where {}", first.front().to_json(),
                       camp.configs.front().to_json(),
                       others == 0 ? "" : fmt::format(" and from {} more like it", others), camp.difference);
  }
  return "";
}

/// One launch starts from poison and one from the earlier content. An element that it leaves alone differs
/// between the two, so it cannot be right in both.
std::string CallMeasurer::check(const Config& config, const Call& call) {
  std::vector<Reading> readings;
  for (const bool is_poisoned : {true, false}) {
    if (is_poisoned && std::ranges::none_of(memory_.outputs(), &Output::is_poisoned)) continue;
    is_poisoned ? memory_.poison() : memory_.restore();
    try {
      call.launch(stream_);
    } catch (const SystemError&) {
      throw;
    } catch (const Error& error) {
      return fmt::format("the launch was refused: {}", error.what());
    }
    stream_.synchronize();
    if (call_.find_mistake) {
      if (std::string mistake = call_.find_mistake(); !mistake.empty()) return mistake;
      continue;
    }
    for (const Output& output : memory_.outputs()) {
      if (!output.is_scratch) readings.push_back({&output, is_poisoned, memory_.read(output)});
    }
  }
  return call_.find_mistake ? "" : join_camp(config, std::move(readings));
}

Outcome CallMeasurer::verify(const Candidate& candidate) {
  const std::string mistake = check(candidate.config, bind(candidate.config));
  return mistake.empty() ? Outcome{} : Outcome{.fault = Fault{Reason::wrong_output, mistake}};
}

Outcome CallMeasurer::screen(const Candidate& candidate, double /*hopeless_microseconds*/) {
  const Outcome checked = verify(candidate);
  return checked.fault ? checked : time(candidate);
}

Outcome CallMeasurer::time(const Candidate& candidate) {
  const Call call = bind(candidate.config);
  const auto restore = [&](int /*set*/) { memory_.restore(WrittenMemory::Part::what_is_read); };
  const double both = time_once({stream_, 1, [&](int set) {
                                   restore(set);
                                   call.launch(stream_);
                                 }});
  if (std::ranges::none_of(memory_.outputs(), &Output::is_read)) return {both};
  // Measured once, so that its noise cannot change the order of the configs.
  if (!restoring_microseconds_) restoring_microseconds_ = time_once({stream_, 1, restore});
  return {std::max(both - *restoring_microseconds_, both / 10)};
}

}  // namespace tilewright::tuner
