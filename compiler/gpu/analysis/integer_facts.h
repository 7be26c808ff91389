// What is known of a kernel's integers, masks and pointers, given that index arithmetic does not overflow.
//
// All numbers here are powers of two, and a run starts at a multiple of its length. Along the axis of
// [8, 9, 10, 11, 24, 25, 26, 27], runs of 4 count up by one, and each starts at a multiple of 8.
#pragma once

#include "compiler/tile/dialect.h"

namespace tilewright::compiler::gpu {

class IntegerFacts {
 public:
  /// What holds along one axis of a tile.
  struct Runs {
    int64_t counting = 1;  ///< Runs of this length count up by one.
    int64_t first = 1;     ///< This divides the first element of each such run.
    int64_t equal = 1;     ///< Runs of this length hold one value.

    bool operator==(const Runs&) const = default;
  };

  struct Fact {
    int64_t multiple = 1;  ///< This divides every element.
    bool non_negative = false;
    SmallVector<Runs, 2> axes;

    /// What divides the first element of each run of `length` along the axis.
    int64_t first_of_run(int axis, int64_t length) const;
    bool operator==(const Fact&) const = default;
  };

  explicit IntegerFacts(func::FuncOp kernel);
  Fact of(Value value) const;

 private:
  Fact derive(Value value) const;
  Fact derive_shaped(Operation* op, Value result) const;
  Fact derive_binary(Operation* op) const;

  DenseMap<Value, Fact> facts_;
};

}  // namespace tilewright::compiler::gpu
