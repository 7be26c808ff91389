#include "dsl/trace/tracer.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

#include "dsl/trace/message.h"

namespace tilewright::detail {
namespace {

constexpr int max_operations = 200'000;

thread_local Tracer* current_tracer = nullptr;

std::uint64_t next_trace_id() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

}  // namespace

bool is_in_library(Where where) {
  constexpr std::string_view this_file = Where::current().file_name();
  return std::string_view(where.file_name()).starts_with(this_file.substr(0, this_file.rfind("trace/")));
}

Tracer::Tracer(std::string name, std::string attributes, DType index_type, Where where)
    : program_{std::move(name), std::move(attributes), where},
      index_type_(index_type),
      id_(next_trace_id()),
      previous_(current_tracer),
      user_line_(where) {
  open_scope(std::nullopt);
  current_tracer = this;
}

Tracer::~Tracer() { current_tracer = previous_; }

Tracer& Tracer::current() {
  if (current_tracer == nullptr) {
    throw InputError("tiles and views exist only inside a kernel's function, on the thread that traces it");
  }
  return *current_tracer;
}

void Tracer::note_loop_ends() {
  std::set<std::pair<ValueId, std::int64_t>> seen;
  for (const auto& [placeholder, step] : stops_and_steps_) {
    const ValueId stop = program_.resolved(placeholder);
    const auto has_extent = [&](const ViewInfo& view) { return std::ranges::count(view.extents, stop) > 0; };
    // An i32 extent is under 2^30, and a constant has been dealt with, so most launches check nothing.
    if (!value(stop).on_host || value(stop).constant || std::ranges::any_of(views_, has_extent) ||
        !seen.emplace(stop, step).second) {
      continue;
    }
    if (auto end =
            HostExpression::binary("arith.addi", false, value(stop).on_host, HostExpression::constant(step)))
      usage_.loop_ends.push_back(std::move(end));
  }
}

Trace Tracer::finish() {
  close_guards();
  if (scopes_.size() > 1) fail_on_open_loop();
  note_loop_ends();
  check_halvings(program_);
  recompute_offsets(program_);
  return print(program_);
}

std::string Tracer::add_combiner(const std::vector<DType>& dtypes, const CombineAll& combine, Where where) {
  Tracer inner(fmt::format("combine{}", program_.combiners.size()), "", index_type_, where);
  inner.debugging_ = debugging_;
  inner.program_.line_info = program_.line_info;
  inner.user_line_ = is_in_library(where) ? user_line_ : where;
  std::array<std::vector<Tile>, 2> sides;
  for (std::vector<Tile>& side : sides) {
    for (const DType dtype : dtypes) side.push_back(inner.tile(inner.add_argument({dtype}, "")));
  }
  const std::vector<Tile> results = combine(sides[0], sides[1]);
  if (results.size() != dtypes.size()) {
    fail(where, "the combining function gives {} values for {} tiles", results.size(), dtypes.size());
  }
  for (std::size_t i = 0; i < dtypes.size(); ++i) {
    inner.program_.returned.push_back(inner.use(results[i], where));
    const Type type = inner.type(inner.program_.returned.back());
    if (type != Type{dtypes[i]}) {
      fail(where, "the combining function gives a {} for two of {}", type.describe(), name_of(dtypes[i]));
    }
  }
  const auto is_elementwise = [&](const Operation& operation) {
    const bool arithmetic = !operation.name.starts_with("tile.") || operation.name.ends_with("cast");
    return arithmetic && operation.results.size() == 1 && inner.type(operation.results[0]).is_scalar();
  };
  if (inner.program_.regions.size() > 1 ||
      !std::ranges::all_of(inner.program_.regions[0].operations, is_elementwise)) {
    fail(where, "a combining function can use only elementwise operations on scalars; choose with `select`");
  }
  return symbol_of(program_.combiners.emplace_back(std::move(inner.program_)));
}

void Tracer::fail_on_open_loop() const {
  const std::optional<Operation>& loop = scopes_.back().loop;
  fail(loop ? loop->where : program_.where,
       "a traced loop was left by `break` or `return`; use `continue_if`, `when` or `while_loop`");
}

ValueId Tracer::add_value(const Type& type, RegionId region, Where where) {
  program_.values.push_back({type, region, where});
  return static_cast<ValueId>(program_.values.size()) - 1;
}

void Tracer::append(Operation operation) {
  if (!is_in_library(operation.where)) user_line_ = operation.where;
  operation.where = user_line_;
  if (++operation_count_ > max_operations) {
    fail(operation.where, "the kernel has over {} operations; use `range` in place of a long C++ loop",
         max_operations);
  }
  program_.regions[scopes_.back().region].operations.push_back(std::move(operation));
}

ValueId Tracer::add_argument(const Type& type, std::string attributes) {
  std::vector<ValueId>& arguments = program_.regions.front().arguments;
  const ValueId id = add_value(type, 0, program_.where);
  if (type.kind == Type::Kind::tile && !is_floating(type.dtype)) {
    program_.values[id].on_host = HostExpression::argument(static_cast<int>(arguments.size()));
  }
  arguments.push_back(id);
  program_.argument_attributes.push_back(std::move(attributes));
  return id;
}

ValueId Tracer::emit(std::string name, std::vector<ValueId> operands, const Type& result, Where where,
                     std::string attributes) {
  const ValueId id = add_value(result, scopes_.back().region, where);
  if (operands.size() == 1 && result.dtype == i64)
    program_.values[id].promotion = value(operands[0]).promotion;
  if (operands.size() == 2) {
    program_.values[id].on_host =
        HostExpression::binary(name, result.dtype == i32 && index_type_ == i32, value(operands[0]).on_host,
                               value(operands[1]).on_host);
  }
  append({std::move(name), std::move(operands), {id}, std::move(attributes), {}, where});
  return id;
}

std::vector<ValueId> Tracer::emit_all(std::string name, std::vector<ValueId> operands,
                                      const std::vector<Type>& results, Where where, std::string attributes) {
  std::vector<ValueId> ids;
  ids.reserve(results.size());
  for (const Type& result : results) ids.push_back(add_value(result, scopes_.back().region, where));
  append({std::move(name), std::move(operands), ids, std::move(attributes), {}, where});
  return ids;
}

ValueId Tracer::integer(std::int64_t number, DType dtype, Where where) {
  const int spare_bits = 64 - (8 * size_in_bytes(dtype));
  if (dtype == boolean) number = number != 0 ? 1 : 0;
  number = static_cast<std::int64_t>(static_cast<std::uint64_t>(number) << spare_bits) >> spare_bits;
  const ValueId id =
      emit("arith.constant", {}, {dtype}, where, fmt::format("value = {} : {}", number, mlir_type(dtype)));
  program_.values[id].constant = number;
  program_.values[id].on_host = HostExpression::constant(number);
  return id;
}

void Tracer::copy_known_value(ValueId from, ValueId to) {
  program_.values[to].constant = value(from).constant;
  program_.values[to].on_host = value(from).on_host;
}

void Tracer::note_promotion(ValueId result, std::initializer_list<Operand> operands, Promotion least) {
  if (type(result).dtype != i64) return;
  for (const Operand& operand : operands) {
    const std::optional<ValueId> tile = tile_in(operand);
    if (dtype_of(operand) == i64) least = std::max(least, tile ? value(*tile).promotion : Promotion::none);
  }
  program_.values[result].promotion = least;
}

ValueId Tracer::demoted(ValueId id, DType wanted) {
  return wanted == i32 && value(id).promotion == Promotion::by_sums ? recompute(id, i32, value(id).where)
                                                                    : id;
}

ValueId Tracer::recompute(ValueId integer, DType dtype, Where where) {
  if (type(integer).dtype == dtype) return integer;
  const ValueId result = emit("tile.cast", {integer}, {dtype, type(integer).shape}, where);
  copy_known_value(integer, result);
  return program_.recomputed.emplace_back(result);
}

bool Tracer::is_open(RegionId region) const {
  return std::ranges::any_of(scopes_, [&](const Scope& scope) { return scope.region == region; });
}

bool Tracer::inside_loop() const {
  return std::ranges::any_of(scopes_, [](const Scope& scope) { return scope.loop.has_value(); });
}

Handle Tracer::declare() {
  variables_.push_back({scopes_.back().region});
  return {id_, static_cast<int>(variables_.size()) - 1};
}

void Tracer::forget(Handle variable) noexcept {
  if (current_tracer != nullptr && current_tracer->id_ == variable.trace)
    current_tracer->variables_[variable.id].destroyed = true;
}

Tracer::Variable& Tracer::touch(Handle handle) {
  if (handle.trace != id_) {
    throw InputError(
        "a tile from another kernel or variant was used, or a combining function captured one; a tile "
        "lives only in the function that made it");
  }
  Variable& variable = variables_[handle.id];
  // Regions are numbered as they open, so those opened since the declaration have larger numbers.
  for (Scope& scope : scopes_) {
    if (scope.region <= variable.region || !scope.touched.insert(handle.id).second) continue;
    const ValueId outer = variable.value;
    if (scope.loop && is_usable(outer)) {
      variable.value = add_value(type(outer), scope.region, value(outer).where);
      program_.values[variable.value].promotion = value(outer).promotion;
    }
    scope.touches.push_back({handle.id, outer, variable.value});
  }
  return variable;
}

void Tracer::assign(const Tile& target, const Tile& source) {
  const ValueId assigned = touch(source.variable_).value;
  touch(target.variable_).value = assigned;
}

Handle Tracer::read(const Tile& tile) { return {id_, touch(tile.variable_).value}; }

ValueId Tracer::use(const Tile& tile, Where where) { return checked(read(tile), where); }

ValueId Tracer::checked(Handle handle, Where where) const {
  if (handle.trace != id_) fail(where, "this value belongs to another kernel or variant");
  if (handle.id == no_value) fail(where, "this tile has no value yet; assign one first");
  if (!is_usable(handle.id)) {
    fail(where,
         "this tile got its value at line {}, inside a loop or branch that has ended; give it a value "
         "before that loop or branch",
         value(handle.id).where.line());
  }
  return handle.id;
}

Tile Tracer::tile(ValueId value) {
  Tile result;
  variables_[result.variable_.id].value = value;
  return result;
}

std::optional<ValueId> Tracer::tile_in(const Operand& operand) const {
  if (operand.kind_ != Operand::Kind::tile) return std::nullopt;
  return checked(operand.value_, operand.where_);
}

DType Tracer::dtype_of(const Operand& operand) const {
  if (const auto id = tile_in(operand)) return type(*id).dtype;
  if (operand.kind_ == Operand::Kind::real) return f32;
  if (operand.kind_ == Operand::Kind::truth) return boolean;
  if (std::in_range<std::int8_t>(operand.integer_)) return i8;
  return std::in_range<std::int32_t>(operand.integer_) ? i32 : i64;
}

std::optional<std::int64_t> Tracer::known_integer(const Operand& operand) {
  return operand.kind_ == Operand::Kind::integer ? std::optional(operand.integer_) : std::nullopt;
}

bool Tracer::holds(DType integers, const Operand& number) {
  const int bits = size_in_bits(integers);
  if (bits == 64) return true;
  const std::int64_t beyond = number.integer_ >> (is_unsigned(integers) ? bits : bits - 1);
  return beyond == 0 || (beyond == -1 && !is_unsigned(integers));
}

Operand Tracer::without_length(Operand operand) {
  operand.is_long_ = false;
  return operand;
}

ValueId Tracer::number(const Operand& operand, DType dtype) {
  const bool real = operand.kind_ == Operand::Kind::real;
  if (!real && !is_floating(dtype)) {
    const int bits = size_in_bits(dtype);
    const bool is_bit_pattern = operand.is_unsigned_ && bits < 64 && operand.integer_ >> bits == 0;
    if (dtype != boolean && !holds(dtype, operand) && !is_bit_pattern)
      fail(operand.where_, "{} does not fit an {}; use a wider type", operand.integer_, name_of(dtype));
    return integer(operand.integer_, dtype, operand.where_);
  }
  const float number = real ? static_cast<float>(operand.real_) : static_cast<float>(operand.integer_);
  return emit("arith.constant", {}, {f32}, operand.where_,
              fmt::format("value = 0x{:08X} : f32", std::bit_cast<std::uint32_t>(number)));
}

View Tracer::add_view(DType dtype, ViewInfo info, Where where) {
  std::vector<ValueId> operands = {info.base};
  operands.insert(operands.end(), info.extents.begin(), info.extents.end());
  operands.insert(operands.end(), info.strides.begin(), info.strides.end());
  const Shape axes(std::vector<std::int64_t>(info.extents.size()));
  info.value = emit("tile.view", std::move(operands), {dtype, axes, Type::Kind::view}, where);
  views_.push_back(std::move(info));
  return View({id_, static_cast<int>(views_.size()) - 1});
}

ViewInfo Tracer::info(Handle view, Where where) const {
  if (view.trace != id_) fail(where, "this view belongs to another kernel or variant");
  if (!is_usable(views_[view.id].value))
    fail(where, "this view or pointer was made in a loop or branch that has ended");
  return views_[view.id];
}

void Tracer::enable_line_info() {
  program_.line_info = true;
  program_.attributes += ", tile.line_info";
}

ViewInfo Tracer::argument(int parameter) const {
  return *std::ranges::find(views_, parameter, &ViewInfo::parameter);
}

ValueId Tracer::log_argument() {
  if (log_argument_ == no_value)
    log_argument_ = add_argument({i64, {}, Type::Kind::pointer}, "tile.multiple_of = 8");
  return log_argument_;
}

int Tracer::add_log_site(LogSite site) {
  log_sites_.push_back(std::move(site));
  return static_cast<int>(log_sites_.size()) - 1;
}

void Tracer::note_access(const ViewInfo& view, std::uint32_t Usage::* kind) {
  if (view.parameter < 0) {
    usage_.writes_addresses =
        usage_.writes_addresses || (kind != &Usage::loaded && view.base != log_argument_);
    return;
  }
  const std::uint32_t bit = 1U << view.parameter;
  usage_.*kind |= bit;
  if (!loops_.empty() && loops_.front().construct == "tiles_of") return;
  if (kind == &Usage::loaded) loaded_outside_tiles_ |= bit;
  if (kind == &Usage::stored && (loaded_outside_tiles_ & bit) != 0) usage_.each_program_updates = true;
}

}  // namespace tilewright::detail
