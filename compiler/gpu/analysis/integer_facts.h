#pragma once

#include "compiler/tile/dialect.h"

namespace tilewright::compiler::gpu {

/// What is known of each scalar integer and pointer of a kernel, given that index arithmetic does not
/// overflow.
class IntegerFacts {
 public:
  struct Fact {
    int64_t multiple = 1;  ///< A power of two that divides the value.
    bool non_negative = false;

    bool operator==(const Fact&) const = default;
  };

  explicit IntegerFacts(func::FuncOp kernel);
  Fact of(Value value) const;

 private:
  Fact derive(Value value) const;

  DenseMap<Value, Fact> facts_;
};

}  // namespace tilewright::compiler::gpu
