// How the tracer runs a body several times, to see that it records the same.
#include "dsl/trace/message.h"
#include "dsl/trace/tracer.h"

namespace tilewright::detail {
namespace {

/// Enough to see a counter that acts on every 16th trip. An even number, so that a swap is not undone.
constexpr int runs_of_a_loop = 18;
constexpr int runs_of_a_branch = 2;

}  // namespace

Tracer::Body Tracer::begin_body(std::string_view construct, Where where) {
  return {.construct = construct,
          .where = where,
          .is_checked = repeats_bodies_ && !is_in_library(where),
          .first_value = static_cast<ValueId>(program_.values.size()),
          .log_sites = log_sites_.size(),
          .combiners = program_.combiners.size(),
          .operations = operation_count_};
}

bool Tracer::repeat(Body& body, const std::vector<Touch>& touches) {
  if (!body.is_checked) return false;
  std::vector<Operation>& operations = program_.regions[scopes_.back().region].operations;
  std::string record;
  std::vector<ValueId> left_behind;
  for (const Touch& touch : touches) {
    if (!is_usable(variables_[touch.variable].value)) continue;
    record += fmt::format("{} ", touch.variable);
    left_behind.push_back(variables_[touch.variable].value);
  }
  record += print(program_, operations.back(), left_behind, body.first_value);

  if (body.runs++ == 0) body.first_record = record;
  if (record != body.first_record) {
    fail(body.where,
         "{}: the body does something else when it runs again, so it changes a C++ variable, which the "
         "device cannot. Keep counters and flags in tiles, and swap tiles, not what holds them",
         body.construct);
  }
  // Bodies within later runs are traced once, or deep nests would take exponential time.
  repeats_bodies_ = body.runs == (body.construct == "when" ? runs_of_a_branch : runs_of_a_loop);
  if (repeats_bodies_) {
    if (first_repeated_end_ < 0) first_repeated_end_ = operation_count_;
    return false;
  }
  operations.pop_back();
  for (const Touch& touch : touches) variables_[touch.variable].value = touch.outer;
  log_sites_.resize(body.log_sites);
  program_.combiners.resize(body.combiners);
  operation_count_ = body.operations;
  return true;
}

void Tracer::enter_loop(const Body& body, std::span<Index> position) {
  const std::vector<ValueId> values = body.enter();
  for (std::size_t axis = 0; axis < position.size(); ++axis)
    variables_[position[axis].variable_.id] = {scopes_.back().region, values[axis]};
}

int Tracer::begin_loop(std::string_view construct, LoopEntry enter, std::span<Index> position, Where where) {
  loops_.push_back(begin_body(construct, where));
  loops_.back().enter = std::move(enter);
  enter_loop(loops_.back(), position);
  return static_cast<int>(loops_.size());
}

bool Tracer::end_trip(int loop, std::span<Index> position) {
  if (loop != std::ssize(loops_)) fail_on_open_loop();
  if (repeat(loops_.back(), close_loop())) {
    enter_loop(loops_.back(), position);
    return false;
  }
  loops_.pop_back();
  return true;
}

}  // namespace tilewright::detail
