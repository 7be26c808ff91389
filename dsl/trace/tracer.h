// Records what a kernel's function does.
//
// A `Tile` names a variable, and a variable holds an SSA value. When a loop's body first touches an outer
// variable, the variable is given a placeholder. If it holds something else when the loop closes, the
// placeholder becomes a loop-carried value; otherwise it was the outer value all along.
//
// A body is recorded once, for however many trips, so what it does to C++ variables would be lost. To notice
// that, it is traced several times, and must record the same each time.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dsl/debug/log_format.h"
#include "dsl/trace/program.h"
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
  std::optional<DType> packed = {};  ///< Its elements' type, if all the above is of the bytes that hold them.
};

/// Whether this is a line of the language's own source.
bool is_in_library(Where where);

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
  /// Marks `result` as promoted, at least so far, if it is an i64 and none of the operands needs to be one.
  void note_promotion(ValueId result, std::initializer_list<Operand> operands,
                      Promotion least = Promotion::by_sums);
  /// `id`, or if it is only promoted by sums and `wanted` is i32, its value as that.
  ValueId demoted(ValueId id, DType wanted);
  /// An i32 or an i64 as the other, with the arithmetic that led to it done in that type too.
  ValueId recompute(ValueId integer, DType dtype, Where where);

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
  /// Whether a C++ integer is in the type's range. Those of 64 bits take any.
  static bool holds(DType integers, const Operand& number);
  /// For a C++ number, the narrowest type that holds it: bool, i8, i32, i64 or f32.
  DType dtype_of(const Operand& operand) const;
  /// Whether it is a C++ integer of 64 bits.
  static bool is_long(const Operand& operand) { return operand.is_long_; }
  static bool is_unsigned_number(const Operand& operand) { return operand.is_unsigned_; }
  /// Its value, if it is a C++ integer.
  static std::optional<std::int64_t> known_integer(const Operand& operand);
  /// The same operand, of which only the value counts.
  static Operand without_length(Operand operand);
  /// A C++ number as a scalar: an f32 if `dtype` is floating or the number is, else a `dtype`, which it must
  /// fit.
  ValueId number(const Operand& operand, DType dtype);

  /// Emits the `tile.view` for `info`, and fills in its value.
  View add_view(DType dtype, ViewInfo info, Where where);
  ViewInfo info(const View& view, Where where) const { return info(view.view_, where); }
  /// Pointers are offsets into a view with no axes.
  static Pointers pointers(const View& array, const Tile& offsets) { return {array.view_, offsets}; }
  ViewInfo info(const Pointers& pointers, Where where) const { return info(pointers.array_, where); }
  /// Notes an access in one of the sets of `usage()`.
  void note_access(const ViewInfo& view, std::uint32_t Usage::* kind);

  Usage& usage() { return usage_; }

  /// From here on bodies are traced only once.
  void trace_bodies_once() { repeats_bodies_ = false; }
  /// Whether anything was traced after a repeated body, and so could use what that did to C++ variables.
  bool may_use_repeated_body() const {
    return first_repeated_end_ >= 0 && operation_count_ > first_repeated_end_;
  }

  /// Opens a loop with `open_loop`, and gives its position.
  using LoopEntry = std::function<std::vector<ValueId>()>;
  /// Starts a range-based `for`, and returns the number that `end_trip` takes.
  int begin_loop(std::string_view construct, LoopEntry enter, std::span<Index> position, Where where);
  /// Closes the loop. Returns false if it has been opened again, with a new position.
  bool end_trip(int loop, std::span<Index> position);
  /// Returns the induction variable.
  ValueId open_loop(ValueId start, ValueId stop, ValueId step, std::string attributes, Where where);
  void while_loop(const std::function<ValueId()>& condition, const std::function<void()>& body, Where where);
  void branch(ValueId condition, const std::function<void()>& if_true, const std::function<void()>& if_false,
              Where where);
  /// Puts the rest of the kernel, or of the loop's body, in a branch that runs only if `condition` holds.
  void guard(ValueId condition, bool in_loop, Where where);
  bool inside_loop() const;

  std::vector<TileCount>& tile_counts() { return usage_.tile_counts; }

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

  /// A loop or a branch that is being traced, with what it takes to do so again.
  struct Body {
    std::string_view construct;
    Where where;
    bool is_checked;
    ValueId first_value;
    std::size_t log_sites, combiners;
    int operations;
    std::string first_record = {};
    int runs = 0;
    LoopEntry enter = {};
  };

  Body begin_body(std::string_view construct, Where where);
  /// After the body's operation is appended. Takes it back and returns true if it is to be traced again.
  bool repeat(Body& body, const std::vector<Touch>& touches);
  void enter_loop(const Body& body, std::span<Index> position);
  /// `again` is the condition of a `while_loop`.
  std::vector<Touch> close_loop(ValueId again = no_value);

  ValueId add_value(const Type& type, RegionId region, Where where);
  void append(Operation operation);
  void open_scope(std::optional<Operation> loop);
  /// For each variable that a branch assigns, its value at the end of either side.
  using Outcomes = std::map<int, std::array<ValueId, 2>>;
  /// Closes one side of a branch, restores its variables, and notes what it had left in them.
  void close_side(Operation& branch, RegionId region, Outcomes& outcomes);
  void join_sides(Operation branch, const Outcomes& outcomes);
  void close_guards();
  void note_loop_ends();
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
  Usage usage_;
  std::uint32_t loaded_outside_tiles_ = 0;
  std::set<std::pair<ValueId, std::int64_t>> stops_and_steps_;
  std::vector<Body> loops_;
  bool repeats_bodies_ = true;
  int first_repeated_end_ = -1;  ///< The count of operations then.
  int operation_count_ = 0;
  bool debugging_ = false;
  Where user_line_;
  ValueId log_argument_ = no_value;
  std::vector<LogSite> log_sites_;
};

}  // namespace tilewright::detail
