// Elementwise operations. Narrow floats are storage types: their arithmetic is done in f32 and rounded back.
#include <algorithm>
#include <optional>

#include "dsl/debug/checks.h"
#include "dsl/language/values.h"
#include "tilewright/operations.h"

namespace tilewright {
using namespace detail;

namespace {

using Operands = std::initializer_list<Operand>;

DType join(DType a, DType b) {
  if (a == b) return a;
  if (is_floating(a) != is_floating(b)) return is_floating(a) ? a : b;
  if (is_floating(a) && size_in_bytes(a) == size_in_bytes(b)) return f32;
  if (is_unsigned(a) != is_unsigned(b) && a != boolean && b != boolean) {
    // A signed type that holds both. None holds a u64.
    if (is_unsigned(a)) std::swap(a, b);
    return b == u64 ? u64 : signed_type(std::max(size_in_bytes(a), 2 * size_in_bytes(b)));
  }
  return a == boolean || size_in_bytes(b) > size_in_bytes(a) ? b : a;
}

/// The narrowest type that holds all the operands.
DType holding_type(Operands operands) {
  const Tracer& tracer = Tracer::current();
  std::optional<DType> tiles;
  DType numbers = boolean;
  for (const Operand& operand : operands) {
    DType dtype = tracer.dtype_of(operand);
    if (is_coded(dtype)) dtype = is_floating(dtype) ? f32 : i32;
    if (tracer.tile_in(operand)) {
      tiles = join(tiles.value_or(dtype), dtype);
    } else {
      numbers = join(numbers, dtype);
    }
  }
  if (tiles && is_floating(*tiles)) return *tiles;
  const auto fits = [&](const Operand& operand) {
    return tracer.tile_in(operand) || Tracer::holds(*tiles, operand);
  };
  if (tiles && tiles != boolean && !is_floating(numbers) && std::ranges::all_of(operands, fits))
    return *tiles;
  if (numbers == i8) numbers = i32;
  return join(tiles.value_or(boolean), numbers);
}

/// The type of what is computed from the operands. A C++ number of 64 bits counts as such, however small.
DType common_type(Operands operands) {
  const DType dtype = holding_type(operands);
  if (is_floating(dtype) || dtype == u64 || std::ranges::none_of(operands, Tracer::is_long)) return dtype;
  const auto has_no_sign = [](const Operand& operand) {
    return Tracer::is_unsigned_number(operand) || is_unsigned(Tracer::current().dtype_of(operand));
  };
  const bool has_tile = !std::ranges::all_of(operands, Tracer::is_unsigned_number);
  return has_tile && std::ranges::all_of(operands, has_no_sign) ? u64 : i64;
}

/// The type of the result of arithmetic on operands of this type.
DType arithmetic_type(DType dtype) {
  if (dtype == boolean) return i32;
  return is_floating(dtype) && size_in_bytes(dtype) == 1 ? f32 : dtype;
}

DType computing_type(DType dtype) { return is_floating(dtype) ? f32 : arithmetic_type(dtype); }

std::vector<ValueId> unify(Operands operands, const Type& type) {
  std::vector<ValueId> values;
  for (const Operand& operand : operands) {
    values.push_back(broadcast(value_as(operand, type.dtype), type.shape, operand.where()));
  }
  return values;
}

/// An operation as the user spells it, and as MLIR does for each kind of number (null if it has none).
struct Spelling {
  std::string_view user;
  const char* floating;
  const char* integer = nullptr;
  const char* attributes = "";

  std::string in(DType dtype) const {
    std::string name = is_floating(dtype) ? floating : integer;
    if (is_unsigned(dtype) && name.ends_with("si")) name[name.size() - 2] = 'u';
    return name;
  }
};

Tile arithmetic(const Spelling& spelling, Operands operands) {
  Tracer& tracer = Tracer::current();
  const Where where = operands.begin()->where();
  DType dtype = arithmetic_type(common_type(operands));
  if (!is_floating(dtype) && spelling.integer == nullptr) dtype = f32;
  if (is_floating(dtype) && spelling.floating == nullptr) {
    fail(where, "{}: takes integers, not {}", spelling.user, name_of(dtype));
  }
  const Type type{computing_type(dtype), common_shape(spelling.user, operands)};
  const ValueId result =
      tracer.emit(spelling.in(dtype), unify(operands, type), type, where, spelling.attributes);
  tracer.note_promotion(result, operands, spelling.user == "*" ? Promotion::by_products : Promotion::by_sums);
  return tile_of(cast(result, dtype, where));
}

/// The predicates are MLIR's numbers for `arith.cmpf` and `arith.cmpi`.
Tile compare(std::string_view user, int floating_predicate, int integer_predicate, Operands operands) {
  Tracer& tracer = Tracer::current();
  Type type{computing_type(holding_type(operands)), common_shape(user, operands)};
  // A mask must agree with the offsets that it guards, which a large view has in 64 bits.
  if (type.dtype == i32) type.dtype = tracer.index_type();
  const bool floating = is_floating(type.dtype);
  if (is_unsigned(type.dtype) && integer_predicate > 1) integer_predicate += 4;
  return tile_of(
      tracer.emit(floating ? "arith.cmpf" : "arith.cmpi", unify(operands, type), {boolean, type.shape},
                  operands.begin()->where(),
                  fmt::format("predicate = {} : i64", floating ? floating_predicate : integer_predicate)));
}

void require_boolean(std::string_view user, const Operand& operand) {
  const DType dtype = Tracer::current().dtype_of(operand);
  if (dtype != boolean) fail(operand.where(), "{}: takes bool, not {}; compare first", user, name_of(dtype));
}

Tile logical(std::string_view user, const char* name, Operands operands) {
  for (const Operand& operand : operands) require_boolean(user, operand);
  const Type type{boolean, common_shape(user, operands)};
  return tile_of(Tracer::current().emit(name, unify(operands, type), type, operands.begin()->where()));
}

Tile bitwise(std::string_view user, const char* name, Operands operands) {
  return common_type(operands) == boolean ? logical(user, name, operands)
                                          : arithmetic({user, nullptr, name}, operands);
}

Tile shift(std::string_view user, const char* name, const Operand& left, const Operand& count) {
  Tracer& tracer = Tracer::current();
  // The count may widen the result, but has no say in its sign.
  const DType counted_in = tracer.dtype_of(count), own = common_type({left});
  const Operand places =
      is_unsigned(counted_in)
          ? Operand(tile_of(value_as(count, signed_type(std::min(size_in_bytes(counted_in), 4)))),
                    count.where())
          : Tracer::without_length(count);
  const DType dtype =
      is_unsigned(own) ? unsigned_type(std::max(size_in_bytes(own), size_in_bytes(tracer.dtype_of(places))))
                       : arithmetic_type(common_type({left, places}));
  const int width = 8 * size_in_bytes(dtype);
  if (const std::optional<std::int64_t> known = Tracer::known_integer(count);
      known && (*known < 0 || *known >= width)) {
    fail(count.where(), "{}: the count is {}, and an {} has {} bits; widen it first with `.to(i64)`", user,
         *known, name_of(dtype), width);
  }
  const Tile bounded = arithmetic({user, nullptr, "arith.andi"}, {places, width - 1});
  Tile result = arithmetic({user, nullptr, name}, {left, bounded.to(dtype)});
  tracer.note_promotion(value_of(result, left.where()), {left, places},
                        user == "<<" ? Promotion::by_products : Promotion::by_sums);
  return result;
}

Tile divide(const Spelling& spelling, const Operand& left, const Operand& right) {
  if (Tracer::known_integer(right) == 0 && !is_floating(common_type({left, right})))
    fail(right.where(), "{}: an integer is divided by 0", spelling.user);
  return arithmetic(spelling, {left, right});
}

/// As in C++, the variable keeps its type, so a 64-bit number that fits it does not widen it.
Tile& update(Tile& left, Tile (*operation)(const Operand&, const Operand&), const Operand& right) {
  return left = operation(Operand(left, right.where()), Tracer::without_length(right));
}

}  // namespace

Tile operator&(const Operand& left, const Operand& right) {
  return bitwise("&", "arith.andi", {left, right});
}
Tile operator|(const Operand& left, const Operand& right) { return bitwise("|", "arith.ori", {left, right}); }
Tile operator^(const Operand& left, const Operand& right) {
  return bitwise("^", "arith.xori", {left, right});
}
Tile operator~(const Operand& operand) {
  const DType dtype = common_type({operand});
  if (dtype == boolean) return !operand;
  if (!is_unsigned(dtype)) return bitwise("~", "arith.xori", {operand, -1});
  return operand ^ tile_of(Tracer::current().integer(-1, dtype, operand.where()));
}
Tile operator<<(const Operand& left, const Operand& count) { return shift("<<", "arith.shli", left, count); }
Tile operator>>(const Operand& left, const Operand& count) { return shift(">>", "arith.shrsi", left, count); }
Tile shift_right_logical(const Operand& left, const Operand& count) {
  return shift("shift_right_logical", "arith.shrui", left, count);
}

Tile multiple_of(const Operand& integers, std::int64_t factor) {
  Tracer& tracer = Tracer::current();
  if (factor < 1) fail(integers.where(), "multiple_of: the factor is {}; it must be positive", factor);
  const ValueId value = integer_value(integers, "multiple_of: the value");
  if (tracer.debugging()) {
    // The compiler is not told, so that a false promise is reported and does not fault.
    check_multiple(tile_of(value), factor, integers.where());
    return tile_of(value);
  }
  const ValueId result = tracer.emit("tile.assume_multiple", {value}, type_of(value), integers.where(),
                                     fmt::format("factor = {}", factor));
  tracer.copy_known_value(value, result);
  return tile_of(result);
}

Tile operator+(const Operand& left, const Operand& right) {
  return arithmetic({"+", "arith.addf", "arith.addi"}, {left, right});
}
Tile operator-(const Operand& left, const Operand& right) {
  return arithmetic({"-", "arith.subf", "arith.subi"}, {left, right});
}
Tile operator*(const Operand& left, const Operand& right) {
  return arithmetic({"*", "arith.mulf", "arith.muli"}, {left, right});
}
Tile operator/(const Operand& left, const Operand& right) {
  return divide({"/", "arith.divf", "arith.divsi"}, left, right);
}
Tile operator%(const Operand& left, const Operand& right) {
  return divide({"%", nullptr, "arith.remsi"}, left, right);
}
Tile operator-(const Operand& operand) {
  if (is_floating(common_type({operand}))) return arithmetic({"-", "arith.negf"}, {operand});
  return Operand(0, operand.where()) - operand;
}

Tile& operator+=(Tile& left, const Operand& right) { return update(left, operator+, right); }
Tile& operator-=(Tile& left, const Operand& right) { return update(left, operator-, right); }
Tile& operator*=(Tile& left, const Operand& right) { return update(left, operator*, right); }
Tile& operator/=(Tile& left, const Operand& right) { return update(left, operator/, right); }
Tile& operator%=(Tile& left, const Operand& right) { return update(left, operator%, right); }
Tile& operator&=(Tile& left, const Operand& right) { return update(left, operator&, right); }
Tile& operator|=(Tile& left, const Operand& right) { return update(left, operator|, right); }
Tile& operator^=(Tile& left, const Operand& right) { return update(left, operator^, right); }
Tile& operator<<=(Tile& left, const Operand& right) { return update(left, operator<<, right); }
Tile& operator>>=(Tile& left, const Operand& right) { return update(left, operator>>, right); }

Tile operator==(const Operand& left, const Operand& right) { return compare("==", 1, 0, {left, right}); }
Tile operator!=(const Operand& left, const Operand& right) { return compare("!=", 13, 1, {left, right}); }
Tile operator<(const Operand& left, const Operand& right) { return compare("<", 4, 2, {left, right}); }
Tile operator<=(const Operand& left, const Operand& right) { return compare("<=", 5, 3, {left, right}); }
Tile operator>(const Operand& left, const Operand& right) { return compare(">", 2, 4, {left, right}); }
Tile operator>=(const Operand& left, const Operand& right) { return compare(">=", 3, 5, {left, right}); }

Tile operator&&(const Operand& left, const Operand& right) {
  return logical("&&", "arith.andi", {left, right});
}
Tile operator||(const Operand& left, const Operand& right) {
  return logical("||", "arith.ori", {left, right});
}
Tile operator!(const Operand& operand) {
  return logical("!", "arith.xori", {operand, Operand(true, operand.where())});
}

Tile operator&&(const Tile& left, const Operand& right) { return Operand(left, right.where()) && right; }
Tile operator||(const Tile& left, const Operand& right) { return Operand(left, right.where()) || right; }

Tile operator!(const Tile& operand) { return !Operand(operand, detail::where_made(operand)); }

Where detail::where_made(const Tile& tile) {
  return Tracer::current().value(value_of(tile, Where::current())).where;
}

Tile minimum(const Operand& left, const Operand& right) {
  return arithmetic({"minimum", "arith.minnumf", "arith.minsi"}, {left, right});
}
Tile maximum(const Operand& left, const Operand& right) {
  return arithmetic({"maximum", "arith.maxnumf", "arith.maxsi"}, {left, right});
}
Tile clamp(const Operand& value, const Operand& low, const Operand& high) {
  return minimum(Operand(maximum(value, low), value.where()), high);
}

Tile select(const Operand& condition, const Operand& if_true, const Operand& if_false) {
  Tracer& tracer = Tracer::current();
  require_boolean("select", condition);
  const DType own = tracer.dtype_of(if_true);
  const Type type{is_coded(own) && own == tracer.dtype_of(if_false) ? own : common_type({if_true, if_false}),
                  common_shape("select", {condition, if_true, if_false})};
  std::vector<ValueId> operands = unify({condition}, {boolean, type.shape});
  for (const ValueId side : unify({if_true, if_false}, type)) operands.push_back(side);
  const ValueId result = tracer.emit("arith.select", operands, type, condition.where());
  tracer.note_promotion(result, {if_true, if_false});
  return tile_of(result);
}

Tile is_nan(const Operand& operand) { return compare("is_nan", 14, 1, {operand, operand}); }

Tile abs(const Operand& operand) {
  return is_unsigned(common_type({operand})) ? operand + 0
                                             : arithmetic({"abs", "math.absf", "math.absi"}, {operand});
}

Tile fma(const Operand& a, const Operand& b, const Operand& c) {
  if (!is_floating(common_type({a, b, c}))) return Operand(a * b, a.where()) + c;
  // Halves are widened like all operands, but need not be rounded to f32 on the way back.
  const bool of_halves = size_in_bytes(common_type({a, b, c})) == 2;
  return arithmetic({"fma", "math.fma", nullptr, of_halves ? "fastmath = #arith.fastmath<contract>" : ""},
                    {a, b, c});
}

Tile floor(const Operand& operand) { return arithmetic({"floor", "math.floor"}, {operand}); }
Tile ceil(const Operand& operand) { return arithmetic({"ceil", "math.ceil"}, {operand}); }
Tile sqrt(const Operand& operand) { return arithmetic({"sqrt", "math.sqrt"}, {operand}); }
Tile rsqrt(const Operand& operand) { return arithmetic({"rsqrt", "math.rsqrt"}, {operand}); }
Tile exp(const Operand& operand) { return arithmetic({"exp", "math.exp"}, {operand}); }
Tile exp2(const Operand& operand) { return arithmetic({"exp2", "math.exp2"}, {operand}); }
Tile log(const Operand& operand) { return arithmetic({"log", "math.log"}, {operand}); }
Tile log2(const Operand& operand) { return arithmetic({"log2", "math.log2"}, {operand}); }
Tile sin(const Operand& operand) { return arithmetic({"sin", "math.sin"}, {operand}); }
Tile cos(const Operand& operand) { return arithmetic({"cos", "math.cos"}, {operand}); }
Tile erf(const Operand& operand) { return arithmetic({"erf", "math.erf"}, {operand}); }
Tile tanh(const Operand& operand) { return arithmetic({"tanh", "math.tanh"}, {operand}); }
Tile fast_divide(const Operand& dividend, const Operand& divisor) {
  return arithmetic({"fast_divide", "arith.divf", nullptr, "fastmath = #arith.fastmath<arcp>"},
                    {dividend, divisor});
}

Tile fast_tanh(const Operand& operand) {
  return arithmetic({"fast_tanh", "math.tanh", nullptr, "fastmath = #arith.fastmath<afn>"}, {operand});
}

}  // namespace tilewright
