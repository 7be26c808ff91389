// From an operation's sizes to the name of its config file, and back.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/config/problem.h"
#include "tilewright/description.h"

namespace tilewright::detail {

struct NameMatch {
  int score = 0;  ///< Higher for more fields in common. 0 unless the first is among them.
  Flags flags;
};

class FileNames {
 public:
  FileNames() = default;
  /// The plan must outlive it. Throws `InputError` for a wrong pattern.
  explicit FileNames(const OperationPlan& plan);

  std::string name_for(const Sizes& sizes, std::string_view device_name) const;
  /// What bears on the config, yet is not in that name.
  UnnamedFlags unnamed_flags(const Sizes& sizes) const;
  bool is_in_names(const std::string& flag) const;
  /// What the name says, by the pattern that suits it best. Other programs add fields and suffixes of their
  /// own, so it may be no name that `name_for` gives.
  NameMatch read(const std::string& name) const;

 private:
  const FileName& pattern_for(const Sizes& sizes) const;
  std::string spelled(const std::string& flag, const Sizes& sizes) const;

  const OperationPlan* plan_ = nullptr;
  std::vector<FileName> patterns_;
};

}  // namespace tilewright::detail
