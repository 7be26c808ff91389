// How the tracer opens and closes loops and branches, and carries variables out of them.
#include <algorithm>

#include "dsl/trace/message.h"
#include "dsl/trace/tracer.h"

namespace tilewright::detail {
namespace {

constexpr std::ptrdiff_t max_nesting = 32;
constexpr std::ptrdiff_t max_guards = 256;

}  // namespace

void Tracer::open_scope(std::optional<Operation> loop) {
  if (std::ranges::count_if(scopes_, [](const Scope& scope) { return !scope.guard; }) > max_nesting) {
    fail(loop ? loop->where : program_.where, "loops and branches nest over {} deep", max_nesting);
  }
  scopes_.push_back({static_cast<RegionId>(program_.regions.size()), std::move(loop)});
  program_.regions.emplace_back();
}

ValueId Tracer::open_loop(ValueId start, ValueId stop, ValueId step, std::string attributes, Where where) {
  if (type(stop).dtype == i32 && value(step).constant > 1)
    stops_and_steps_.emplace(stop, *value(step).constant);
  open_scope(Operation{"scf.for", {start, stop, step}, {}, std::move(attributes), {}, where});
  const RegionId body = scopes_.back().region;
  const ValueId position = add_value(type(start), body, where);
  program_.regions[body].arguments.push_back(position);
  return position;
}

void Tracer::while_loop(const std::function<ValueId()>& condition, const std::function<void()>& body,
                        Where where) {
  const ValueId entering = condition();
  Body traced = begin_body("while_loop", where);
  do {
    open_scope(Operation{"tile.while", {entering}, {}, {}, {}, where});
    body();
  } while (repeat(traced, close_loop(condition())));
}

void Tracer::check_same_type(ValueId before, ValueId after, std::string_view construct) const {
  if (type(before) == type(after)) return;
  fail(value(after).where,
       "a tile carried out of a {} must keep its shape and type: it is {} at line {} "
       "and {} here{}",
       construct, type(before).describe(), value(before).where.line(), type(after).describe(),
       promotion_hint(type(before).dtype, type(after).dtype));
}

std::vector<Tracer::Touch> Tracer::close_loop(ValueId again) {
  close_guards();
  Scope& scope = scopes_.back();
  if (!scope.loop || (scope.loop->name == "scf.for") != (again == no_value)) fail_on_open_loop();
  Operation loop = *scope.loop;
  const RegionId parent = scopes_[scopes_.size() - 2].region;
  std::vector<ValueId> yielded;
  for (const Touch& touch : scope.touches) {
    if (touch.placeholder == touch.outer) continue;  // It had no value before the loop.
    Variable& variable = variables_[touch.variable];
    if (variable.destroyed) {
      fail(loop.where,
           "a tile from before this loop was destroyed in it, so the next trip cannot see what replaced it; "
           "assign to each tile, not to a vector or an optional that holds them");
    }
    if (variable.value == touch.placeholder) {
      program_.values[touch.placeholder].same_as = touch.outer;
      variable.value = touch.outer;
      continue;
    }
    variable.value = demoted(checked({id_, variable.value}, loop.where), type(touch.outer).dtype);
    check_same_type(touch.outer, variable.value, "loop");
    yielded.push_back(variable.value);
    loop.operands.push_back(touch.outer);
    program_.regions[scope.region].arguments.push_back(touch.placeholder);
    variable.value = add_value(type(touch.outer), parent, loop.where);
    loop.results.push_back(variable.value);
  }
  if (again != no_value) yielded.push_back(again);
  emit_all(again == no_value ? "scf.yield" : "tile.yield", std::move(yielded), {}, loop.where);
  loop.regions = {scope.region};
  std::vector<Touch> touches = std::move(scope.touches);
  scopes_.pop_back();
  append(std::move(loop));
  return touches;
}

void Tracer::close_side(Operation& branch, RegionId region, Outcomes& outcomes) {
  if (scopes_.back().region != region) fail_on_open_loop();
  std::vector<std::pair<int, ValueId>> assigned;
  for (const Touch& touch : scopes_.back().touches) {
    ValueId& held = variables_[touch.variable].value;
    if (held != touch.outer && is_usable(held))
      assigned.emplace_back(touch.variable,
                            is_usable(touch.outer) ? demoted(held, type(touch.outer).dtype) : held);
    held = touch.outer;
  }
  scopes_.pop_back();
  for (const auto& [variable, value] : assigned) {
    const ValueId outer = is_usable(variables_[variable].value) ? variables_[variable].value : no_value;
    outcomes.try_emplace(variable, std::array{outer, outer}).first->second[branch.regions.size()] = value;
  }
  branch.regions.push_back(region);
}

void Tracer::join_sides(Operation branch, const Outcomes& outcomes) {
  std::array<std::vector<ValueId>, 2> yielded;
  for (const auto& [variable, sides] : outcomes) {
    if (sides[0] == no_value || sides[1] == no_value) {
      variables_[variable].value = std::max(sides[0], sides[1]);  // Using it will explain the mistake.
      continue;
    }
    check_same_type(std::min(sides[0], sides[1]), std::max(sides[0], sides[1]), "branch");
    for (const int side : {0, 1}) yielded[side].push_back(sides[side]);
    variables_[variable].value = add_value(type(sides[0]), scopes_.back().region, branch.where);
    branch.results.push_back(variables_[variable].value);
  }
  for (const int side : {0, 1}) {
    program_.regions[branch.regions[side]].operations.push_back(
        {"scf.yield", yielded[side], {}, {}, {}, branch.where});
  }
  append(std::move(branch));
}

void Tracer::branch(ValueId condition, const std::function<void()>& if_true,
                    const std::function<void()>& if_false, Where where) {
  Body traced = begin_body("when", where);
  std::vector<Touch> touches;
  do {
    Operation operation{"scf.if", {condition}, {}, {}, {}, where};
    Outcomes outcomes;
    touches.clear();
    for (const std::function<void()>* body : {&if_true, &if_false}) {
      open_scope(std::nullopt);
      const RegionId region = scopes_.back().region;
      if (*body) (*body)();
      touches.insert(touches.end(), scopes_.back().touches.begin(), scopes_.back().touches.end());
      close_side(operation, region, outcomes);
    }
    join_sides(std::move(operation), outcomes);
  } while (repeat(traced, touches));
}

void Tracer::guard(ValueId condition, bool in_loop, Where where) {
  const Scope& owner = innermost_owner();
  if (in_loop && (!owner.loop || owner.loop->name != "scf.for")) {
    fail(where, "continue_if: must be directly in a `range` or `tiles_of` loop; elsewhere use `when`");
  }
  if (!in_loop && owner.region != 0) {
    fail(where, "return_if: cannot be inside a loop or a branch; use `continue_if` or `when`");
  }
  if (std::ssize(scopes_) > max_guards)
    fail(where, "there are over {} early exits in a row; join their conditions with ||", max_guards);
  open_scope(std::nullopt);
  scopes_.back().guard = Operation{"scf.if", {condition}, {}, {}, {}, where};
}

void Tracer::close_guards() {
  while (scopes_.back().guard) {
    Operation operation = *scopes_.back().guard;
    Outcomes outcomes;
    close_side(operation, scopes_.back().region, outcomes);
    open_scope(std::nullopt);
    close_side(operation, scopes_.back().region, outcomes);
    // What is dead by now may have changed its type without harm.
    std::erase_if(outcomes, [&](const auto& outcome) {
      return variables_[outcome.first].region >= innermost_owner().region;
    });
    join_sides(std::move(operation), outcomes);
  }
}

const Tracer::Scope& Tracer::innermost_owner() const {
  return *std::find_if(scopes_.rbegin(), scopes_.rend(), [](const Scope& scope) { return !scope.guard; });
}

}  // namespace tilewright::detail
