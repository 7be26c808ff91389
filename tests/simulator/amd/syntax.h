// LLVM IR as LLVM prints it: an instruction a line. Read here, so that the tests need no LLVM.
#pragma once

#include <optional>
#include <string_view>

#include "tests/simulator/amd/code.h"
#include "tests/simulator/numbers.h"

namespace tilewright::simulator::amd {

enum class Space : std::uint8_t { flat = 0, global = 1, shared = 3, constant = 4, scratch = 5, resource = 8 };

/// Vectors, arrays and structures of scalars are all `count` elements, described by the first.
struct Type {
  int bits = 0;
  int count = 1;
  bool is_floating = false;
  const Format* format = nullptr;  ///< Null for a double.
  Space space = Space::flat;

  bool is_f32() const { return format == &f32_format; }
  int element_bytes() const { return (bits + 7) / 8; }
  int bytes() const { return count * element_bytes(); }
  double decode(Bits pattern) const;
  Bits encode(double value) const;
};

/// A cursor over the tokens of one line. Commas and comments are dropped.
class Line {
 public:
  Line(std::string_view text, int number);

  int number() const { return number_; }
  bool at_end() const { return next_ >= tokens_.size(); }
  std::string_view peek(std::size_t ahead = 0) const;
  std::string_view take();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  std::int64_t integer();
  /// Looks at the whole line, wherever the cursor is.
  bool has(std::string_view token) const;
  /// What follows each occurrence of `token` in the whole line.
  std::vector<std::string_view> tokens_after(std::string_view token) const;
  int alignment() const;

  bool at_scalar_type() const;
  /// Passes over any flags and attributes before it.
  Type type();
  void skip_attributes();

  [[noreturn]] void refuse(std::string_view why) const;

 private:
  void skip_word();

  std::string_view text_;
  int number_;
  std::vector<std::string_view> tokens_;
  std::size_t next_ = 0;
};

struct BasicBlock {
  std::string name;  ///< With its '%'.
  std::vector<Line> phis;
  std::vector<Line> lines;
  int loop_end = -1;  ///< If it heads a loop, the last block of that.
};

struct Module {
  std::vector<Line> variables;
  std::optional<Line> signature;
  /// Those that can be reached. Each comes after whatever leads to it, but for a loop's own back edges, and
  /// nothing lies among the blocks of a loop.
  std::vector<BasicBlock> blocks;
  int max_threads = 1024;
};

/// A `switch` is joined into its first line, and leaves the others empty.
std::vector<std::string> split_lines(const std::string& text);
/// The result points into `lines`.
Module parse(const std::vector<std::string>& lines, const std::string& symbol);

}  // namespace tilewright::simulator::amd
