#include "dsl/operation/formula.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "runtime/support/text.h"
#include "tilewright/error.h"

namespace tilewright::detail {

bool is_identifier(std::string_view text) {
  return !text.empty() && std::isalpha(static_cast<unsigned char>(text.front())) != 0 &&
         std::ranges::all_of(text, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

Formula::Formula(std::string_view text, const std::function<int(const std::string&)>& index_of)
    : text_(text) {
  const std::string signed_text = "+" + text_;
  for (std::size_t from = 0; from < signed_text.size();) {
    const std::size_t to = std::min(signed_text.find_first_of("+-*/", from + 1), signed_text.size());
    std::string word = signed_text.substr(from + 1, to - from - 1);
    word.erase(0, word.find_first_not_of(' ')).erase(word.find_last_not_of(' ') + 1);
    Step& step = steps_.emplace_back(signed_text[from]);
    if (is_identifier(word)) {
      step.index = index_of(word);
    } else if (const auto number = parse_number<std::int64_t>(word)) {
      step.number = *number;
    } else {
      throw InputError(fmt::format(
          "cannot read \"{}\". Join whole numbers and names with + - * and /, and no brackets.", text));
    }
    from = to;
  }
  if (steps_.size() == 1) lone_name_ = steps_.front().index;
}

std::int64_t Formula::evaluate_steps(std::span<const std::int32_t> values) const {
  std::int64_t sum = 0;
  std::int64_t term = steps_.front().index < 0 ? steps_.front().number : values[steps_.front().index];
  bool overflows = false;
  for (const auto& [sign, index, number] : std::span(steps_).subspan(1)) {
    const std::int64_t value = index < 0 ? number : values[index];
    if (sign == '*') {
      overflows |= __builtin_mul_overflow(term, value, &term);
    } else if (sign == '/') {
      if (value <= 0) throw InputError(fmt::format("\"{}\" divides by {}", text_, value));
      term = (term / value) + (term % value != 0 ? (term > 0 ? 1 : -1) : 0);
    } else {
      overflows |= __builtin_add_overflow(sum, term, &sum);
      term = sign == '+' ? value : -value;
    }
  }
  if (overflows || __builtin_add_overflow(sum, term, &sum))
    throw InputError(fmt::format("\"{}\" does not fit 64 bits. Use smaller sizes.", text_));
  return sum;
}

}  // namespace tilewright::detail
