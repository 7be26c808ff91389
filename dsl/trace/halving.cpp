#include <algorithm>
#include <bit>

#include "dsl/trace/message.h"
#include "dsl/trace/program.h"

namespace tilewright::detail {
namespace {

/// How many of each value's low bits are known to be zero.
class LowZeros {
 public:
  explicit LowZeros(const Program& program) : program_(program), zeros_(program.values.size()) {}

  void walk(RegionId region) {
    for (const Operation& operation : program_.regions[region].operations) {
      if (operation.attributes == halving_mark && of(operation.operands[0]) == 0) {
        fail(operation.where,
             "two elements of this view share a byte, so its last coordinate must be known to be even; if it "
             "is, say so with `multiple_of(i, 2)`");
      }
      if (operation.name == "scf.for") {
        zeros_[program_.regions[operation.regions[0]].arguments[0]] =
            std::min(of(operation.operands[0]), of(operation.operands[2]));
      }
      for (const RegionId inner : operation.regions) walk(inner);
      if (operation.results.size() == 1) zeros_[operation.results[0]] = std::clamp(made_by(operation), 0, 32);
    }
  }

 private:
  int of(ValueId id) const { return zeros_[program_.resolved(id)]; }
  std::uint64_t constant(ValueId id) const {
    return program_.values[program_.resolved(id)].constant.value_or(1);
  }

  int made_by(const Operation& operation) const {
    const auto& [name, operands, results, attributes, regions, where] = operation;
    if (name == "arith.constant") return std::countr_zero(constant(results[0]));
    if (name == "tile.assume_multiple")
      return std::max(of(operands[0]),
                      std::countr_zero(std::stoull(attributes.substr(attributes.rfind(' ')))));
    if (name == "tile.cast")
      return is_floating(program_.values[operands[0]].type.dtype) ? 0 : of(operands[0]);
    if (operands.size() < 2 || !name.starts_with("arith.")) return 0;
    const int left = of(operands[operands.size() - 2]), right = of(operands.back());
    if (name == "arith.muli") return left + right;
    if (name == "arith.andi") return std::max(left, right);
    if (name == "arith.shli") return left;
    if (name == "arith.divsi")
      return constant(operands[1]) > 1 && std::has_single_bit(constant(operands[1])) ? left - right : 0;
    const auto keeps = {"arith.addi",  "arith.subi",  "arith.remsi",
                        "arith.minsi", "arith.maxsi", "arith.select"};
    return std::ranges::count(keeps, name) > 0 ? std::min(left, right) : 0;
  }

  const Program& program_;
  std::vector<int> zeros_;
};

}  // namespace

void check_halvings(const Program& program) { LowZeros(program).walk(0); }

}  // namespace tilewright::detail
