// Every result of a search, a line each, so that the search can go on after its process has died.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "runtime/support/files.h"
#include "tuner/search/result.h"

namespace tilewright::tuner {

constexpr std::size_t max_journal_bytes = std::size_t{256} << 20;

class Journal {
 public:
  /// Throws `InputError` if the config is not one of the kernel's.
  using Validate = std::function<void(const Config&)>;

  /// Kept in memory alone.
  Journal() = default;
  /// Reads what the file has, or starts it with `run`, which says what is being tuned. A damaged line is
  /// passed over with a warning, so that its candidate is measured again. So is a config that timed out,
  /// crashed or did not compile, since the cause may have been a short limit, a kill or a lack of memory.
  Journal(const std::filesystem::path& path, const std::string& run, const Validate& validate);

  const Outcome* find(const Candidate& candidate) const;
  const Winners* find_winners(std::int64_t m) const;
  const std::vector<Rejection>& rejections() const { return rejections_; }
  /// Whether an earlier run rejected it for one of those reasons, and so decided without it.
  bool deserves_another_try(const Config& config) const;

  /// A later record of the same candidate, or batch size, takes the place of the earlier. A candidate that
  /// passes voids the winners that its batch size had, which never met it.
  void record(const Candidate& candidate, const Outcome& outcome);
  void record(const Winners& winners);

 private:
  void read_line(std::string_view line, const Validate& validate);
  void remember(const Candidate& candidate, const Outcome& outcome);
  void append(const std::string& line);

  std::optional<detail::File> file_;
  std::map<std::string, std::map<std::int64_t, Outcome>> outcomes_;  ///< By config, then by batch size.
  std::set<std::string> to_try_again_;
  std::map<std::int64_t, Winners> winners_;
  std::vector<Rejection> rejections_;
};

/// The same for equal configs, whatever the order of their knobs.
std::string key_of(const Config& config);

/// The journals in `folder`, by the `run` that each was started with. A damaged one is left out.
std::map<std::string, std::filesystem::path> journals_in(const std::filesystem::path& folder);

}  // namespace tilewright::tuner
