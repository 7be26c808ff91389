#include "tests/simulator/amd/syntax.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>
#include <numeric>
#include <set>
#include <sstream>
#include <unordered_map>

#include "tests/simulator/fault.h"

namespace tilewright::simulator::amd {
namespace {

bool is_word_character(unsigned char c) {
  return std::isalnum(c) != 0 || std::string_view("%@!#_.$+-").find(c) != std::string_view::npos;
}

int leading_number(std::string_view text) {
  int value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

using Edges = std::vector<std::vector<int>>;

std::vector<int> reverse_post_order(const Edges& successors) {
  std::vector<int> order;
  std::vector<std::size_t> visits(successors.size());
  for (std::vector<int> stack = {0}; !stack.empty();) {
    const int block = stack.back();
    if (const std::size_t visit = visits[block]++; visit == successors[block].size()) {
      order.push_back(block);
      stack.pop_back();
    } else if (visits[successors[block][visit]] == 0) {
      stack.push_back(successors[block][visit]);
    }
  }
  std::ranges::reverse(order);
  return order;
}

Edges successors_of(const std::vector<BasicBlock>& blocks) {
  std::unordered_map<std::string_view, int> numbers;
  for (const BasicBlock& block : blocks) numbers.emplace(block.name, numbers.size());
  Edges successors(blocks.size());
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    if (blocks[i].lines.empty()) throw Unsupported("the block " + blocks[i].name + " is empty");
    for (const std::string_view name : blocks[i].lines.back().tokens_after("label")) {
      if (!numbers.contains(name)) blocks[i].lines.back().refuse("there is no such block");
      successors[i].push_back(numbers[name]);
    }
  }
  return successors;
}

std::vector<BasicBlock> permuted(std::vector<BasicBlock> blocks, const std::vector<int>& order) {
  std::vector<BasicBlock> result;
  result.reserve(order.size());
  for (const int index : order) result.push_back(std::move(blocks[index]));
  return result;
}

/// For blocks in reverse post-order: the headers of the loops round each, outermost first.
Edges enclosing_loops(const std::vector<BasicBlock>& blocks) {
  const Edges successors = successors_of(blocks);
  Edges predecessors(blocks.size());
  for (int from = 0; from < std::ssize(blocks); ++from) {
    for (const int to : successors[from]) predecessors[to].push_back(from);
  }
  Edges loops(blocks.size());
  for (int header = 0; header < std::ssize(blocks); ++header) {
    std::vector<int> pending = predecessors[header];
    std::erase_if(pending, [&](int from) { return from < header; });
    while (!pending.empty()) {
      const int block = pending.back();
      pending.pop_back();
      if (block < header) blocks[header].lines.front().refuse("this loop has more than one entry");
      if (!loops[block].empty() && loops[block].back() == header) continue;
      loops[block].push_back(header);
      if (block != header)
        pending.insert(pending.end(), predecessors[block].begin(), predecessors[block].end());
    }
  }
  return loops;
}

std::vector<BasicBlock> in_running_order(std::vector<BasicBlock> blocks) {
  std::vector<int> order = reverse_post_order(successors_of(blocks));
  blocks = permuted(std::move(blocks), order);
  const Edges loops = enclosing_loops(blocks);
  Edges keys = loops;
  for (int block = 0; block < std::ssize(blocks); ++block) keys[block].push_back(block);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int a, int b) { return keys[a] < keys[b]; });
  for (int place = 0; place < std::ssize(order); ++place) {
    for (const int header : loops[order[place]]) blocks[header].loop_end = place;
  }
  return permuted(std::move(blocks), order);
}

/// An unnamed entry block takes the number after those of the unnamed parameters.
std::string entry_name(Line signature) {
  int unnamed = 0;
  while (!signature.at_end()) unnamed += signature.take() == fmt::format("%{}", unnamed) ? 1 : 0;
  return fmt::format("%{}", unnamed);
}

int max_threads_of(const Line& signature, const std::vector<std::string>& lines) {
  constexpr std::string_view key = R"("amdgpu-flat-work-group-size"=")";
  for (const std::string& text : lines) {
    const std::size_t at = text.starts_with("attributes ") ? text.find(key) : std::string::npos;
    if (at == std::string::npos || !signature.has(Line(text, 0).peek(1))) continue;
    return leading_number(std::string_view(text).substr(text.find(',', at) + 1));
  }
  return 1024;
}

}  // namespace

double Type::decode(Bits pattern) const {
  if (format == nullptr) return std::bit_cast<double>(pattern);
  return is_f32() ? std::bit_cast<float>(static_cast<std::uint32_t>(pattern)) : format->table()[pattern];
}

Bits Type::encode(double value) const {
  if (format == nullptr) return std::bit_cast<Bits>(value);
  return is_f32() ? std::bit_cast<std::uint32_t>(static_cast<float>(value)) : format->encode(value);
}

Line::Line(std::string_view text, int number) : text_(text), number_(number) {
  for (std::size_t at = 0; at < text.size() && text[at] != ';';) {
    std::size_t end = at;
    while (end < text.size() && is_word_character(text[end])) ++end;
    if (end < text.size() && text[end] == '"') end = std::min(text.find('"', end + 1), text.size() - 1) + 1;
    end = std::max(end, at + 1);
    if (text[at] != ' ' && text[at] != ',') tokens_.push_back(text.substr(at, end - at));
    at = end;
  }
}

std::string_view Line::peek(std::size_t ahead) const {
  return next_ + ahead < tokens_.size() ? tokens_[next_ + ahead] : std::string_view();
}

std::string_view Line::take() {
  if (at_end()) refuse("the line ends early");
  return tokens_[next_++];
}

bool Line::accept(std::string_view token) {
  if (peek() != token) return false;
  ++next_;
  return true;
}

void Line::expect(std::string_view token) {
  if (!accept(token)) refuse(fmt::format("expected '{}', not '{}'", token, peek()));
}

std::int64_t Line::integer() {
  const std::string_view token = take();
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(token.data(), token.data() + token.size(), value);
  if (error != std::errc() || end != token.data() + token.size())
    refuse(fmt::format("'{}' is not an integer", token));
  return value;
}

bool Line::has(std::string_view token) const { return std::ranges::find(tokens_, token) != tokens_.end(); }

std::vector<std::string_view> Line::tokens_after(std::string_view token) const {
  std::vector<std::string_view> found;
  for (std::size_t i = 1; i < tokens_.size(); ++i) {
    if (tokens_[i - 1] == token) found.push_back(tokens_[i]);
  }
  return found;
}

int Line::alignment() const {
  const std::vector<std::string_view> stated = tokens_after("align");
  return stated.empty() ? 1 : leading_number(stated.back());
}

bool Line::at_scalar_type() const {
  const std::string_view token = peek();
  return (token.size() > 1 && token[0] == 'i' && std::isdigit(static_cast<unsigned char>(token[1])) != 0) ||
         token == "float" || token == "ptr" || token == "half" || token == "bfloat" || token == "double" ||
         token == "void";
}

void Line::skip_word() {
  if (take() == "align") take();
  for (int depth = accept("(") ? 1 : 0; depth > 0;) {
    const std::string_view token = take();
    if (token == "(") ++depth;
    if (token == ")") --depth;
  }
}

void Line::skip_attributes() {
  static const std::set<std::string_view> attributes = {
      "align",     "captures",    "dereferenceable", "dereferenceable_or_null",
      "immarg",    "initializes", "inreg",           "noalias",
      "nofpclass", "nonnull",     "noundef",         "range",
      "readnone",  "readonly",    "returned",        "signext",
      "nofree",    "writeonly",   "zeroext"};
  while (!peek().starts_with('%') && attributes.contains(peek())) skip_word();
}

Type Line::type() {
  while (!at_scalar_type() && peek() != "<" && peek() != "[" && peek() != "{") skip_word();
  const std::string_view token = take();
  if (token == "<" || token == "[") {
    const auto count = static_cast<int>(integer());
    expect("x");
    Type all = type();
    all.count *= count;
    take();
    return all;
  }
  if (token == "{") {
    Type all = type();
    for (; !accept("}"); ++all.count) {
      if (type().count != 1) refuse("a structure may hold only scalars");
    }
    return all;
  }
  if (token == "void") return {.count = 0};
  if (token == "half") return {16, 1, true, &f16_format};
  if (token == "bfloat") return {16, 1, true, &bf16_format};
  if (token == "float") return {32, 1, true, &f32_format};
  if (token == "double") return {64, 1, true};
  if (token != "ptr") {
    const int bits = leading_number(token.substr(1));
    if (bits > 64) refuse("an integer may have at most 64 bits");
    return {bits};
  }
  Space space = Space::flat;
  if (accept("addrspace")) {
    expect("(");
    space = static_cast<Space>(integer());
    expect(")");
  }
  switch (space) {
    case Space::flat:
    case Space::global:
    case Space::constant:
      return {.bits = 64, .space = space};
    case Space::shared:
    case Space::scratch:
      return {.bits = 32, .space = space};
    case Space::resource:
      return {.bits = 64, .count = 2, .space = space};
  }
  refuse("the address space is not known");
}

void Line::refuse(std::string_view why) const {
  const std::string_view text = text_.substr(std::min(text_.find_first_not_of(' '), text_.size()));
  throw Unsupported(fmt::format("IR line {}: {}: {}", number_, why, text));
}

std::vector<std::string> split_lines(const std::string& text) {
  std::vector<std::string> lines;
  std::optional<std::size_t> open_switch;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    line.erase(0, line.find_first_not_of(' '));
    if (open_switch) lines[*open_switch] += " " + line;
    lines.push_back(open_switch ? "" : line);
    if (line.starts_with("switch ") && line.ends_with('[')) open_switch = lines.size() - 1;
    if (line.starts_with(']')) open_switch.reset();
  }
  return lines;
}

Module parse(const std::vector<std::string>& lines, const std::string& symbol) {
  Module module;
  bool inside = false;
  for (std::size_t index = 0; index < lines.size(); ++index) {
    const std::string& text = lines[index];
    if (!inside && !text.starts_with('@') && !text.starts_with("define ")) continue;
    Line line(text, static_cast<int>(index + 1));
    if (text.starts_with('@')) {
      module.variables.push_back(std::move(line));
    } else if (!inside) {
      inside = line.has("@" + symbol) || line.has("@\"" + symbol + "\"");
      if (inside) module.signature = std::move(line);
    } else if (line.peek() == "}") {
      inside = false;
    } else if (line.peek(1) == ":") {
      module.blocks.push_back({"%" + std::string(line.peek())});
    } else if (!line.at_end() && !line.peek().starts_with("#dbg")) {
      if (module.blocks.empty()) module.blocks.push_back({entry_name(*module.signature)});
      (line.peek(2) == "phi" ? module.blocks.back().phis : module.blocks.back().lines)
          .push_back(std::move(line));
    }
  }
  if (module.blocks.empty()) throw Unsupported("the IR does not define " + symbol);
  if (!module.signature->has("amdgpu_kernel")) module.signature->refuse("it is not a kernel");
  module.blocks = in_running_order(std::move(module.blocks));
  module.max_threads = max_threads_of(*module.signature, lines);
  return module;
}

}  // namespace tilewright::simulator::amd
