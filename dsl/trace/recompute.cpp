// Offsets are computed in as many bits as their array needs, whatever the types that they were written in.
//
// A row number loaded as i32, times a row's length, wraps before a cast to i64 could save it. So the cast is
// moved back through the arithmetic, to the numbers that it started from:
//
//   cast(add(mul(row, 4096), column))   ->   add(mul(cast(row), 4096), cast(column))
//
// A kernel with a large view does so wherever an i32 becomes an i64, or is compared. The same in the other
// direction spares a small array 64-bit arithmetic. It waits until the trace is whole, since only then is it
// known which values a loop carries.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "dsl/trace/program.h"

namespace tilewright::detail {
namespace {

/// Their low bits depend only on their operands' low bits.
constexpr auto modular_operations =
    std::to_array<std::string_view>({"arith.addi", "arith.subi", "arith.muli", "arith.ori", "arith.select",
                                     "tile.assume_multiple", "tile.splat", "tile.broadcast", "tile.reshape",
                                     "tile.transpose", "tile.slice", "tile.concatenate", "tile.item"});
/// These may only be widened. `&` and `^` are left out, since the hashes that they make are meant to wrap.
constexpr auto widening_operations = std::to_array<std::string_view>(
    {"arith.shli", "arith.shrsi", "arith.divsi", "arith.remsi", "arith.minsi", "arith.maxsi"});

/// A value's twin is the same number in the other integer type.
class Recomputation {
 public:
  explicit Recomputation(Program& program)
      : program_(program), casts_(program.recomputed.begin(), program.recomputed.end()) {}

  void run() {
    find_definitions(0);
    while (!wanted_.empty()) {
      const ValueId id = program_.resolved(wanted_.back());
      wanted_.pop_back();
      if (twins_.contains(id)) continue;
      const Value value = program_.values[id];
      twins_[id] = static_cast<ValueId>(program_.values.size());
      program_.values.push_back({{value.type.dtype == i32 ? i64 : i32, value.type.shape}, value.region});
      if (const auto found = inputs_.find(id); found != inputs_.end())
        wanted_.insert(wanted_.end(), found->second.begin(), found->second.end());
    }
    rewrite(0);
  }

 private:
  DType dtype(ValueId id) const { return program_.values[id].type.dtype; }
  ValueId twin(ValueId id) const { return twins_.at(program_.resolved(id)); }
  std::vector<ValueId>& yielded(RegionId region) {
    return program_.regions[region].operations.back().operands;
  }

  /// Notes what each value's twin would be computed from. One with no such inputs is cast.
  void find_definitions(RegionId region) {
    for (const Operation& operation : program_.regions[region].operations) {
      for (const RegionId inner : operation.regions) find_definitions(inner);
      for (std::size_t i = 0; i < operation.results.size(); ++i) {
        const ValueId result = operation.results[i];
        if (casts_.contains(result)) {
          wanted_.push_back(operation.operands[0]);
        } else if (operation.regions.size() == 2) {
          inputs_[result] = {yielded(operation.regions[0])[i], yielded(operation.regions[1])[i]};
        } else if (operation.regions.size() == 1) {
          const std::ptrdiff_t from_end = std::ssize(operation.results) - static_cast<std::ptrdiff_t>(i);
          const ValueId carried = program_.regions[operation.regions[0]].arguments.end()[-from_end];
          inputs_[result] = {operation.operands.end()[-from_end], yielded(operation.regions[0])[i], carried};
          inputs_[carried] = {result};
        } else if (std::ranges::count(modular_operations, operation.name) > 0 ||
                   (dtype(result) == i32 && std::ranges::count(widening_operations, operation.name) > 0)) {
          std::ranges::copy_if(operation.operands, std::back_inserter(inputs_[result]),
                               [&](ValueId operand) { return dtype(operand) == dtype(result); });
        }
      }
    }
  }

  void rewrite(RegionId region) {
    std::vector<Operation> old = std::exchange(program_.regions[region].operations, {});
    std::vector<Operation> rewritten;
    for (const ValueId argument : program_.regions[region].arguments) {
      if (twins_.contains(argument) && !inputs_.contains(argument))
        rewritten.push_back(
            {"tile.cast", {argument}, {twin(argument)}, {}, {}, program_.values[argument].where});
    }
    for (Operation& operation : old) {
      for (const RegionId inner : operation.regions) rewrite(inner);
      const std::size_t place = rewritten.size();
      for (std::size_t i = 0, count = operation.results.size(); i < count; ++i) {
        if (!twins_.contains(operation.results[i])) continue;
        if (operation.regions.empty()) {
          define_twin(operation, operation.results[i], rewritten);
        } else {
          carry_twin(operation, operation.results[i]);
        }
      }
      if (!operation.results.empty() && casts_.contains(operation.results[0])) {
        replaced_.emplace_back(operation.results[0], twin(operation.operands[0]));
      } else {
        rewritten.insert(rewritten.begin() + static_cast<std::ptrdiff_t>(place), std::move(operation));
      }
    }
    program_.regions[region].operations = std::move(rewritten);
    // Last, since twins are looked up by the values that the trace had.
    if (region != 0) return;
    for (const auto& [id, replacement] : replaced_) program_.values[id].same_as = replacement;
  }

  void define_twin(const Operation& operation, ValueId result, std::vector<Operation>& operations) {
    Operation copy{"tile.cast", {result}, {twin(result)}, {}, {}, operation.where};
    const DType other = dtype(twin(result));
    if (casts_.contains(result) || (operation.name == "tile.cast" && dtype(operation.operands[0]) == i32)) {
      replaced_.emplace_back(twin(result), operation.operands[0]);
      return;
    }
    if (const auto constant = program_.values[result].constant; constant && other == i32) {
      copy = {"arith.constant",
              {},
              copy.results,
              fmt::format("value = {} : i32", static_cast<std::int32_t>(*constant)),
              {},
              operation.where};
    } else if (inputs_.contains(result)) {
      copy = operation;
      copy.results = {twin(result)};
      for (ValueId& operand : copy.operands) {
        if (dtype(operand) == dtype(result)) operand = twin(operand);
      }
    }
    operations.push_back(std::move(copy));
  }

  void carry_twin(Operation& operation, ValueId result) {
    const std::vector<ValueId>& inputs = inputs_.at(result);
    const auto yield = [&](RegionId region, ValueId id) {
      std::vector<ValueId>& operands = yielded(region);
      operands.insert(operands.begin() + std::ssize(operation.results), twin(id));
    };
    if (operation.regions.size() == 2) {
      for (const int side : {0, 1}) yield(operation.regions[side], inputs[side]);
    } else {
      operation.operands.push_back(twin(inputs[0]));
      yield(operation.regions[0], inputs[1]);
      program_.regions[operation.regions[0]].arguments.push_back(twin(inputs[2]));
    }
    operation.results.push_back(twin(result));
  }

  Program& program_;
  std::set<ValueId> casts_;
  std::vector<ValueId> wanted_;
  std::unordered_map<ValueId, std::vector<ValueId>> inputs_;
  std::unordered_map<ValueId, ValueId> twins_;
  std::vector<std::pair<ValueId, ValueId>> replaced_;
};

}  // namespace

void recompute_offsets(Program& program) {
  if (!program.recomputed.empty()) Recomputation(program).run();
}

}  // namespace tilewright::detail
