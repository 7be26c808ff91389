#include "dsl/tracer.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <map>
#include <utility>

#include "dsl/message.h"

namespace tilewright::detail {
namespace {

constexpr int max_operations = 200'000;
constexpr std::size_t max_nesting = 32;

thread_local Tracer* current_tracer = nullptr;

std::uint64_t next_trace_id() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

}  // namespace

Tracer::Tracer(std::string name, std::string attributes, DType index_type, Where where)
    : program_{std::move(name), std::move(attributes), where},
      index_type_(index_type),
      id_(next_trace_id()),
      previous_(current_tracer) {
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

Trace Tracer::finish() const {
  if (scopes_.size() > 1) fail_on_open_loop();
  return print(program_);
}

void Tracer::fail_on_open_loop() const {
  const std::optional<Operation>& loop = scopes_.back().loop;
  fail(loop ? loop->where : program_.where,
       "a traced loop was left by `break` or `return`; use `when` to skip the rest of its body");
}

ValueId Tracer::add_value(const Type& type, RegionId region, Where where) {
  program_.values.push_back({type, region, where});
  return static_cast<ValueId>(program_.values.size()) - 1;
}

void Tracer::append(Operation operation) {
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
  if (operands.size() == 2) {
    program_.values[id].on_host =
        HostExpression::binary(name, value(operands[0]).on_host, value(operands[1]).on_host);
  }
  append({std::move(name), std::move(operands), {id}, std::move(attributes), {}, where});
  return id;
}

void Tracer::emit_effect(std::string name, std::vector<ValueId> operands, Where where) {
  append({std::move(name), std::move(operands), {}, {}, {}, where});
}

ValueId Tracer::integer(std::int64_t number, DType dtype, Where where) {
  if (dtype == boolean) number = number != 0 ? 1 : 0;
  if (dtype == i8) number = static_cast<std::int8_t>(number);  // NOLINT(bugprone-signed-char-misuse)
  if (dtype == i32) number = static_cast<std::int32_t>(number);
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

Tracer::Variable& Tracer::touch(Handle handle) {
  if (handle.trace != id_) {
    throw InputError(
        "a tile from another kernel or variant was used; a tile lives only as long as its trace");
  }
  Variable& variable = variables_[handle.id];
  // Regions are numbered as they open, so those opened since the declaration have larger numbers.
  for (Scope& scope : scopes_) {
    if (scope.region <= variable.region || !scope.touched.insert(handle.id).second) continue;
    const ValueId outer = variable.value;
    if (scope.loop && is_usable(outer)) {
      variable.value = add_value(type(outer), scope.region, value(outer).where);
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

ValueId Tracer::number(const Operand& operand, DType dtype) {
  const bool real = operand.kind_ == Operand::Kind::real;
  if (!real && !is_floating(dtype)) return integer(operand.integer_, dtype, operand.where_);
  const float number = real ? static_cast<float>(operand.real_) : static_cast<float>(operand.integer_);
  return emit("arith.constant", {}, {f32}, operand.where_,
              fmt::format("value = 0x{:08X} : f32", std::bit_cast<std::uint32_t>(number)));
}

View Tracer::add_view(ViewInfo info) {
  views_.push_back(std::move(info));
  return View({id_, static_cast<int>(views_.size()) - 1});
}

const ViewInfo& Tracer::info(const View& view, Where where) const {
  if (view.view_.trace != id_) fail(where, "this view belongs to another kernel or variant");
  return views_[view.view_.id];
}

void Tracer::open_scope(std::optional<Operation> loop) {
  if (scopes_.size() > max_nesting) {
    fail(loop ? loop->where : program_.where, "loops and branches nest over {} deep", max_nesting);
  }
  scopes_.push_back({static_cast<RegionId>(program_.regions.size()), std::move(loop)});
  program_.regions.emplace_back();
}

ValueId Tracer::open_loop(ValueId start, ValueId stop, ValueId step, std::string attributes, Where where) {
  open_scope(Operation{"scf.for", {start, stop, step}, {}, std::move(attributes), {}, where});
  const RegionId body = scopes_.back().region;
  const ValueId position = add_value(type(start), body, where);
  program_.regions[body].arguments.push_back(position);
  return position;
}

void Tracer::check_same_type(ValueId before, ValueId after, std::string_view construct) const {
  if (type(before) == type(after)) return;
  fail(value(after).where,
       "a tile carried out of a {} must keep its shape and type: it is {} at line {} "
       "and {} here",
       construct, type(before).describe(), value(before).where.line(), type(after).describe());
}

void Tracer::close_loop() {
  Scope& scope = scopes_.back();
  if (!scope.loop) fail(program_.where, "a loop was closed inside a branch that it did not start in");
  Operation loop = *scope.loop;
  const RegionId parent = scopes_[scopes_.size() - 2].region;
  std::vector<ValueId> yielded;
  for (const Touch& touch : scope.touches) {
    if (touch.placeholder == touch.outer) continue;  // It had no value before the loop.
    Variable& variable = variables_[touch.variable];
    if (variable.value == touch.placeholder) {
      program_.values[touch.placeholder].same_as = touch.outer;
      variable.value = touch.outer;
      continue;
    }
    check_same_type(touch.outer, checked({id_, variable.value}, loop.where), "loop");
    yielded.push_back(variable.value);
    loop.operands.push_back(touch.outer);
    program_.regions[scope.region].arguments.push_back(touch.placeholder);
    variable.value = add_value(type(touch.outer), parent, loop.where);
    loop.results.push_back(variable.value);
  }
  emit_effect("scf.yield", std::move(yielded), loop.where);
  loop.regions = {scope.region};
  scopes_.pop_back();
  append(std::move(loop));
}

std::vector<std::pair<int, ValueId>> Tracer::close_branch(RegionId region, Where where) {
  if (scopes_.back().region != region) fail_on_open_loop();
  std::vector<std::pair<int, ValueId>> assigned;
  for (const Touch& touch : scopes_.back().touches) {
    ValueId& held = variables_[touch.variable].value;
    if (held != touch.outer) assigned.emplace_back(touch.variable, checked({id_, held}, where));
    held = touch.outer;
  }
  scopes_.pop_back();
  return assigned;
}

void Tracer::branch(ValueId condition, const std::function<void()>& if_true,
                    const std::function<void()>& if_false, Where where) {
  Operation operation{"scf.if", {condition}, {}, {}, {}, where};
  std::map<int, std::array<ValueId, 2>> outcomes;
  for (const int side : {0, 1}) {
    open_scope(std::nullopt);
    operation.regions.push_back(scopes_.back().region);
    if (const auto& body = side == 0 ? if_true : if_false) body();
    for (const auto& [variable, assigned] : close_branch(operation.regions.back(), where)) {
      const ValueId outer = is_usable(variables_[variable].value) ? variables_[variable].value : no_value;
      outcomes.try_emplace(variable, std::array{outer, outer}).first->second[side] = assigned;
    }
  }
  std::array<std::vector<ValueId>, 2> yielded;
  for (const auto& [variable, sides] : outcomes) {
    if (sides[0] == no_value || sides[1] == no_value) {
      variables_[variable].value = std::max(sides[0], sides[1]);  // Using it will explain the mistake.
      continue;
    }
    check_same_type(std::min(sides[0], sides[1]), std::max(sides[0], sides[1]), "branch");
    for (const int side : {0, 1}) yielded[side].push_back(sides[side]);
    variables_[variable].value = add_value(type(sides[0]), scopes_.back().region, where);
    operation.results.push_back(variables_[variable].value);
  }
  for (const int side : {0, 1}) {
    program_.regions[operation.regions[side]].operations.push_back(
        {"scf.yield", yielded[side], {}, {}, {}, where});
  }
  append(std::move(operation));
}

}  // namespace tilewright::detail
