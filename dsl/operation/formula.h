#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright::detail {

bool is_identifier(std::string_view text);

/// Numbers and names joined by + - * and /, which rounds up. There are no brackets.
class Formula {
 public:
  /// `index_of` gives a name's place among the values. Throws `InputError`.
  Formula(std::string_view text, const std::function<int(const std::string&)>& index_of);

  std::int64_t evaluate(std::span<const std::int32_t> values) const {
    return lone_name_ >= 0 ? values[lone_name_] : evaluate_steps(values);
  }
  /// The place of the name that is all of it, or else -1.
  int lone_name() const { return lone_name_; }

 private:
  struct Step {
    char sign = '+';
    int index = -1;  ///< Of a name.
    std::int64_t number = 0;
  };
  std::int64_t evaluate_steps(std::span<const std::int32_t> values) const;

  std::string text_;
  std::vector<Step> steps_;
  int lone_name_ = -1;
};

}  // namespace tilewright::detail
