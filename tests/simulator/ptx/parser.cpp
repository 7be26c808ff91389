#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "tests/simulator/fault.h"
#include "tests/simulator/ptx/syntax.h"

namespace tilewright::simulator::ptx {
namespace {

struct Token {
  std::string_view text;
  int line;
};

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_word(char c) {
  return is_digit(c) || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$' || c == '%' || c == '.';
}

std::vector<Token> tokenise(std::string_view text) {
  std::vector<Token> tokens;
  int line = 1;
  while (!text.empty()) {
    std::size_t length = 1;
    if (text.starts_with("//")) {
      length = std::min(text.find('\n'), text.size());
    } else if (text[0] == '\n') {
      ++line;
    } else if (text[0] == '"') {
      while (length < text.size() && text[length] != '"') length += text[length] == '\\' ? 2 : 1;
      length = std::min(length + 1, text.size());
      tokens.push_back({text.substr(0, length), line});
    } else if (text[0] > ' ') {
      while (is_word(text[0]) && length < text.size()) {
        if (!is_word(text[length]) && !text.substr(length).starts_with("::")) break;
        length += text[length] == ':' ? 2 : 1;
      }
      tokens.push_back({text.substr(0, length), line});
    }
    text.remove_prefix(length);
  }
  tokens.push_back({"", line});
  return tokens;
}

class Parser {
 public:
  Parser(const std::string& text, const std::string& symbol) : tokens_(tokenise(text)), symbol_(symbol) {}

  Module run() {
    while (!peek().empty()) top_level();
    if (!found_) fail("there is no kernel " + symbol_);
    for (const auto& [statement, place] : places_) {
      module_.statements[statement].source = fmt::format("{}:{}", files_[place.first], place.second);
    }
    return std::move(module_);
  }

 private:
  std::string_view peek() const { return tokens_[position_].text; }
  int line() const { return tokens_[position_].line; }

  std::string_view next() {
    if (peek().empty()) fail("the text ends early");
    return tokens_[position_++].text;
  }

  bool take(std::string_view text) {
    if (peek() != text) return false;
    ++position_;
    return true;
  }

  void expect(std::string_view text) {
    if (!take(text)) fail(fmt::format("expected '{}', not '{}'", text, peek()));
  }

  void skip_past(std::string_view text) {
    while (next() != text) {
    }
  }

  void skip_rest_of_line() {
    const int current = tokens_[position_ - 1].line;
    while (!peek().empty() && line() == current) next();
  }

  [[noreturn]] void fail(const std::string& why) const {
    throw Unsupported(fmt::format("PTX line {}: {}", line(), why));
  }

  std::uint64_t number() {
    const bool negative = take("-");
    const std::string text(next());
    if (!is_digit(text[0])) fail(fmt::format("expected a number, not '{}'", text));
    if (text.starts_with("0f") || text.starts_with("0d")) return std::strtoull(text.c_str() + 2, nullptr, 16);
    if (text.find('.') != std::string::npos) {
      return std::bit_cast<std::uint32_t>(std::strtof(text.c_str(), nullptr) * (negative ? -1.F : 1.F));
    }
    const std::uint64_t value = std::strtoull(text.c_str(), nullptr, 0);
    return negative ? -value : value;
  }

  void top_level() {
    if (take(".version") || take(".address_size")) {
      next();
    } else if (take(".target")) {
      const std::string name(next());
      module_.target = static_cast<int>(std::strtol(name.c_str() + std::strlen("sm_"), nullptr, 10));
      module_.has_target_suffix = name.ends_with('a');
      skip_rest_of_line();
    } else if (take(".file")) {
      const std::uint64_t index = number();
      const std::string_view quoted = next();
      files_[index] = quoted.substr(1, quoted.size() - 2);
      skip_rest_of_line();
    } else if (take(".section")) {
      skip_past("}");
    } else if (take(".visible") || take(".extern") || take(".weak")) {
      top_level();
    } else if (take(".func")) {
      fail("the simulator does not run functions other than the kernel");
    } else if (take(".entry")) {
      kernel();
    } else if (take(".global") || take(".const")) {
      variable(Space::global);
      expect(";");
    } else if (take(".shared")) {
      variable(Space::shared);
      expect(";");
    } else {
      fail(fmt::format("unknown directive '{}'", peek()));
    }
  }

  void variable(Space space) {
    Variable variable{.space = space, .scope = scope_};
    std::size_t element = 1;
    bool is_pointer = false;  // Then an alignment is that of what it points at.
    while (peek().starts_with('.')) {
      const std::string word(next());
      if (word == ".ptr") is_pointer = true;
      if (word == ".align") {
        const std::size_t alignment = number();
        if (!is_pointer) variable.alignment = alignment;
      } else if (word.size() > 2 && is_digit(word[2])) {
        element = std::strtoul(word.c_str() + 2, nullptr, 10) / 8;
      }
    }
    variable.name = next();
    variable.bytes = element;
    variable.alignment = std::max(variable.alignment, element);
    if (take("[")) {
      variable.bytes *= peek() == "]" ? 0 : number();
      expect("]");
    }
    if (take("=")) {
      const bool braced = take("{");
      do {
        const std::uint64_t value = number();
        for (std::size_t i = 0; i < element; ++i) variable.initial.push_back(std::byte(value >> (8 * i)));
      } while (braced && take(","));
      if (braced) expect("}");
      variable.bytes = std::max(variable.bytes, variable.initial.size());
    }
    module_.variables.push_back(std::move(variable));
  }

  void kernel() {
    if (next() != symbol_) fail("expected only the kernel " + symbol_);
    found_ = true;
    expect("(");
    while (take(".param")) {
      variable(Space::parameter);
      take(",");
    }
    expect(")");
    while (peek() != "{") {
      if (take(".maxntid") || take(".reqntid")) {
        module_.max_threads = static_cast<int>(number());
        while (take(",")) module_.max_threads *= static_cast<int>(number());
      } else if (take(".minnctapersm") || take(".maxnreg")) {
        number();
      } else if (take(".reqnctapercluster")) {
        module_.cluster = static_cast<int>(number());
        while (take(",")) {
          if (number() != 1) fail("a cluster must lie along the first axis");
        }
      } else if (!take(".explicitcluster")) {
        fail(fmt::format("unknown directive '{}'", peek()));
      }
    }
    do {
      body_item();
    } while (scope_ != 0);
  }

  void body_item() {
    if (take("{")) {
      module_.scopes.push_back({.parent = scope_});
      scope_ = static_cast<int>(module_.scopes.size()) - 1;
    } else if (take("}")) {
      scope_ = module_.scopes[scope_].parent;
    } else if (peek() == ".reg" || peek().starts_with(".reg.")) {
      registers();
    } else if (take(".loc")) {
      place_.first = number();
      place_.second = number();
      skip_rest_of_line();
    } else if (take(".pragma")) {
      skip_past(";");
    } else if (take(".local")) {
      variable(Space::local);
      expect(";");
    } else if (take(".shared")) {
      variable(Space::shared);
      expect(";");
    } else if (!peek().empty() && tokens_[position_ + 1].text == ":") {
      module_.scopes[scope_].labels[std::string(next())] = static_cast<int>(module_.statements.size());
      next();
    } else {
      statement();
    }
  }

  void registers() {
    while (peek().starts_with('.')) next();
    do {
      int& count = module_.scopes[scope_].registers[std::string(next())];
      if (take("<")) {
        count = static_cast<int>(number());
        expect(">");
      }
    } while (take(","));
    expect(";");
  }

  void statement() {
    Statement statement{.line = line(), .scope = scope_};
    if (take("@")) statement.guard = simple_operand();
    statement.opcode = next();
    if (!take(";")) statement.operands = operands_until(";");
    if (place_.second != 0) places_.emplace_back(module_.statements.size(), place_);
    module_.statements.push_back(std::move(statement));
  }

  std::vector<Operand> operands_until(std::string_view end) {
    std::vector<Operand> operands;
    do {
      operands.push_back(operand());
    } while (take(","));
    expect(end);
    return operands;
  }

  Operand operand() {
    if (take("{")) return {.kind = Operand::Kind::list, .items = operands_until("}")};
    if (take("[")) return {.kind = Operand::Kind::address, .items = operands_until("]")};
    Operand first = simple_operand();
    if (take("|")) return {.kind = Operand::Kind::list, .items = {first, simple_operand()}};
    while (take("+") || peek() == "-") first.value += number();
    return first;
  }

  Operand simple_operand() {
    if (peek() == "-" || (!peek().empty() && is_digit(peek()[0]))) {
      return {.kind = Operand::Kind::number, .value = number()};
    }
    const bool negated = take("!");
    return {.name = std::string(next()), .negated = negated};
  }

  using Place = std::pair<std::uint64_t, std::uint64_t>;  ///< A file's index and a line.

  std::vector<Token> tokens_;
  const std::string& symbol_;
  std::size_t position_ = 0;
  Module module_;
  int scope_ = 0;
  bool found_ = false;
  Place place_;
  std::vector<std::pair<std::size_t, Place>> places_;
  std::map<std::uint64_t, std::string> files_;
};

}  // namespace

Module parse(const std::string& text, const std::string& symbol) { return Parser(text, symbol).run(); }

}  // namespace tilewright::simulator::ptx
