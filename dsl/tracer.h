// Records what a kernel's function does.
//
// A `Tile` names a variable, and a variable holds an SSA value. When a loop's body first touches an outer
// variable, the variable is given a placeholder. If it holds something else when the loop closes, the
// placeholder becomes a loop-carried value; otherwise it was the outer value all along.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "dsl/log_format.h"
#include "dsl/program.h"
#include "tilewright/reductions.h"
#include "tilewright/view.h"

namespace tilewright::detail {

struct ViewInfo {
  ValueId value = no_value;
  ValueId base = no_value;
  std::vector<ValueId> extents;
  std::vector<ValueId> strides;
  int parameter = -1;  ///< The kernel parameter whose memory it is, or -1 if it came from a loaded address.
  /// In debug mode, for what was made from a pointer: how many elements into that memory `base` is, as an
  /// i64.
  ValueId origin = no_value;
};

class Tracer {
 public:
  /// Becomes the thread's current tracer until destroyed.
  Tracer(std::string name, std::string attributes, DType index_type, Where where);
  ~Tracer();
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;

  static Tracer& current();
  Trace finish();
  /// Traces a function that a reduction or a scan applies to scalars of these types. Returns its symbol.
  std::string add_combiner(const std::vector<DType>& dtypes, const CombineAll& combine, Where where);

  DType index_type() const { return index_type_; }
  const Value& value(ValueId id) const { return program_.values[id]; }
  Type type(ValueId id) const { return program_.values[id].type; }

  ValueId add_argument(const Type& type, std::string attributes);
  ValueId emit(std::string name, std::vector<ValueId> operands, const Type& result, Where where,
               std::string attributes = {});
  /// For an operation with no result, or with several.
  std::vector<ValueId> emit_all(std::string name, std::vector<ValueId> operands,
                                const std::vector<Type>& results, Where where, std::string attributes = {});
  ValueId integer(std::int64_t number, DType dtype, Where where);
  /// Lets the host see through a cast that changes no value.
  void copy_known_value(ValueId from, ValueId to);

  Handle declare();
  /// Notes that a variable is gone. Safe when its trace has ended.
  static void forget(Handle variable) noexcept;
  void assign(const Tile& target, const Tile& source);
  Handle read(const Tile& tile);
  /// As `read`, but fails unless the tile has a value that can be used here.
  ValueId use(const Tile& tile, Where where);
  Tile tile(ValueId value);

  /// The tile that an operand holds, or nothing for a C++ number.
  std::optional<ValueId> tile_in(const Operand& operand) const;
  /// For a C++ number, the narrowest type that holds it: bool, i8, i32, i64 or f32.
  DType dtype_of(const Operand& operand) const;
  /// A C++ number as a scalar: an f32 if `dtype` is floating or the number is, else a `dtype`.
  ValueId number(const Operand& operand, DType dtype);

  /// Emits the `tile.view` for `info`, and fills in its value.
  View add_view(DType dtype, ViewInfo info, Where where);
  ViewInfo info(const View& view, Where where) const { return info(view.view_, where); }
  /// Pointers are offsets into a view with no axes.
  static Pointers pointers(const View& array, const Tile& offsets) { return {array.view_, offsets}; }
  ViewInfo info(const Pointers& pointers, Where where) const { return info(pointers.array_, where); }
  void mark_written(const ViewInfo& view);
  std::uint32_t written_parameters() const { return written_parameters_; }

  Usage& usage() { return usage_; }

  /// Returns the induction variable.
  ValueId open_loop(ValueId start, ValueId stop, ValueId step, std::string attributes, Where where);
  void open_while(ValueId condition, Where where);
  /// `again` is the condition of a loop that `open_while` opened.
  void close_loop(ValueId again = no_value);
  void branch(ValueId condition, const std::function<void()>& if_true, const std::function<void()>& if_false,
              Where where);
  /// Puts the rest of the kernel, or of the loop's body, in a branch that runs only if `condition` holds.
  void guard(ValueId condition, bool in_loop, Where where);
  bool inside_loop() const;

  std::vector<TileCount>& tile_counts() { return tile_counts_; }

  void enable_debugging() { debugging_ = true; }
  bool debugging() const { return debugging_; }
  void enable_line_info();
  /// An operation that the library traces for the user takes this line, or that of the user's latest one.
  void set_line(Where where) { user_line_ = where; }
  /// The view that the launch gave for this parameter.
  ViewInfo argument(int parameter) const;
  /// The log's address. The first call adds it to the kernel's arguments.
  ValueId log_argument();
  /// Returns its number.
  int add_log_site(LogSite site);
  const std::vector<LogSite>& log_sites() const { return log_sites_; }

 private:
  struct Variable {
    RegionId region;
    ValueId value = no_value;
    bool destroyed = false;
  };
  /// An outer variable that an open region has read or assigned.
  struct Touch {
    int variable;
    ValueId outer;
    ValueId placeholder;
  };
  struct Scope {
    RegionId region;
    std::optional<Operation> loop;
    std::optional<Operation> guard;  ///< The branch that ends where the enclosing scope does.
    std::vector<Touch> touches;
    std::set<int> touched;
  };

  ValueId add_value(const Type& type, RegionId region, Where where);
  void append(Operation operation);
  void open_scope(std::optional<Operation> loop);
  /// For each variable that a branch assigns, its value at the end of either side.
  using Outcomes = std::map<int, std::array<ValueId, 2>>;
  /// Closes one side of a branch, restores its variables, and notes what it had left in them.
  void close_side(Operation& branch, RegionId region, Outcomes& outcomes);
  void join_sides(Operation branch, const Outcomes& outcomes);
  void close_guards();
  /// The innermost scope that is not a guard.
  const Scope& innermost_owner() const;
  ViewInfo info(Handle view, Where where) const;
  Variable& touch(Handle handle);
  bool is_open(RegionId region) const;
  bool is_usable(ValueId id) const { return id != no_value && is_open(value(id).region); }
  ValueId checked(Handle handle, Where where) const;
  void check_same_type(ValueId before, ValueId after, std::string_view construct) const;
  [[noreturn]] void fail_on_open_loop() const;

  Program program_;
  DType index_type_;
  std::uint64_t id_;
  Tracer* previous_;
  std::vector<Variable> variables_;
  std::vector<Scope> scopes_;
  std::vector<ViewInfo> views_;
  std::vector<TileCount> tile_counts_;
  std::uint32_t written_parameters_ = 0;
  Usage usage_;
  int operation_count_ = 0;
  bool debugging_ = false;
  Where user_line_;
  ValueId log_argument_ = no_value;
  std::vector<LogSite> log_sites_;
};

}  // namespace tilewright::detail
