#include "tuner/search/journal.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>

#include "runtime/support/log.h"
#include "tilewright/error.h"
#include "tuner/search/result_json.h"

namespace tilewright::tuner {
namespace {

constexpr int format_version = 1;

/// Not an `InputError`, which would cost only its line.
class NewerFormat : public Error {
 public:
  using Error::Error;
};

void check_header(const Json& header) {
  const auto version = result_reader.required<std::uint64_t>(header, "format_version");
  if (version > format_version) {
    throw NewerFormat(
        fmt::format("\"format_version\" is {}, and this release reads {}. Upgrade, or delete the file.",
                    version, format_version));
  }
}

bool is_final(Reason reason) { return reason == Reason::too_large || reason == Reason::wrong_output; }

}  // namespace

std::string key_of(const Config& config) {
  std::vector<Config::Entry> knobs(config.begin(), config.end());
  std::ranges::sort(knobs);
  std::string key;
  for (const auto& [name, value] : knobs) key += fmt::format("{}={},", name, value);
  return key;
}

std::map<std::string, std::filesystem::path> journals_in(const std::filesystem::path& folder) {
  std::map<std::string, std::filesystem::path> journals;
  for (const std::filesystem::path& path : detail::list_directory(folder)) {
    if (path.extension() != ".journal") continue;
    std::array<char, 4096> line{};
    std::ifstream(path).getline(line.data(), line.size());
    const Json header = Json::parse(line.data(), nullptr, /*allow_exceptions=*/false);
    if (header.contains("run") && header["run"].is_string())
      journals.emplace(header["run"].get<std::string>(), path);
  }
  return journals;
}

Journal::Journal(const std::filesystem::path& path, const std::string& run, const Validate& validate) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor < 0) {
    throw SystemError(fmt::format("cannot write {}: {}", path.string(), detail::describe_errno(errno)));
  }
  file_.emplace(descriptor, path.string());
  std::error_code unknown;
  if (const std::uintmax_t size = std::filesystem::file_size(path, unknown);
      !unknown && size > max_journal_bytes) {
    throw InputError(fmt::format("{} is longer than the limit of {} bytes. Delete it to start afresh.",
                                 path.string(), max_journal_bytes));
  }

  const std::string text = file_->read(max_journal_bytes);
  std::size_t begin = 0;
  for (int number = 1; begin < text.size(); ++number) {
    const std::size_t end = std::min(text.find('\n', begin), text.size());
    try {
      read_line(std::string_view(text).substr(begin, end - begin), validate);
      if (end == text.size()) append("");
    } catch (const NewerFormat& error) {
      throw InputError(fmt::format("{}: {}", path.string(), error.what()));
    } catch (const InputError& error) {
      // A line with no end was being written when the process died.
      if (end == text.size() && ftruncate(descriptor, static_cast<off_t>(begin)) == 0) break;
      detail::warn_once(path.string(),
                        fmt::format("{}: line {}: {}. What damaged lines held is measured again.",
                                    path.string(), number, error.what()));
    }
    begin = end + 1;
  }
  if (begin == 0) append(to_one_line({{"format_version", format_version}, {"run", run}}));
}

void Journal::read_line(std::string_view line, const Validate& validate) {
  if (line.find_first_not_of(" \t\r") == std::string_view::npos) return;
  const Json object = parse_config_json(line);
  if (object.contains("format_version")) return check_header(object);
  if (object.contains("best")) {
    const Winners winners = winners_from_json(object);
    validate(winners.best.config);
    validate(winners.portable.config);
    winners_[winners.m] = winners;
  } else {
    const Candidate candidate = candidate_from_json(object);
    validate(candidate.config);
    const Outcome outcome = outcome_from_json(object);
    if (!outcome.fault || is_final(outcome.fault->reason)) return remember(candidate, outcome);
    // Its times at other batch sizes go too, so that it enters their finals as well.
    const std::string key = key_of(candidate.config);
    std::erase_if(outcomes_[key], [](const auto& entry) { return !entry.second.fault; });
    to_try_again_.insert(key);
  }
}

const Outcome* Journal::find(const Candidate& candidate) const {
  const auto config = outcomes_.find(key_of(candidate.config));
  if (config == outcomes_.end()) return nullptr;
  const auto found = config->second.find(candidate.m);
  return found == config->second.end() ? nullptr : &found->second;
}

bool Journal::deserves_another_try(const Config& config) const {
  return !to_try_again_.empty() && to_try_again_.contains(key_of(config));
}

const Winners* Journal::find_winners(std::int64_t m) const {
  const auto found = winners_.find(m);
  return found == winners_.end() ? nullptr : &found->second;
}

void Journal::remember(const Candidate& candidate, const Outcome& outcome) {
  outcomes_[key_of(candidate.config)][candidate.m] = outcome;
  if (outcome.fault) {
    rejections_.push_back({candidate, *outcome.fault});
  } else {
    winners_.erase(candidate.m);
  }
}

void Journal::record(const Candidate& candidate, const Outcome& outcome) {
  remember(candidate, outcome);
  Json line = to_json(candidate);
  line.update(to_json(outcome));
  append(to_one_line(line));
}

void Journal::record(const Winners& winners) {
  winners_[winners.m] = winners;
  append(to_one_line(to_json(winners)));
}

void Journal::append(const std::string& line) {
  if (!file_) return;
  try {
    file_->write(line + "\n");
  } catch (const SystemError& error) {
    detail::warn(fmt::format("{}. Tuning goes on, but cannot be resumed from here.", error.what()));
    file_.reset();
  }
}

}  // namespace tilewright::tuner
