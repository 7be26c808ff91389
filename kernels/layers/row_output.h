// The result of a layer's step, which is either 16-bit rows or, for a block matmul, their quantised form.
#pragma once

#include <functional>
#include <vector>

#include "tilewright/layers.h"
#include "tilewright/operation.h"

namespace tilewright::kernels {

/// Adds `out` [M, N] of the first input's type. If it `quantises`, adds `q` and `scales` in its place, with
/// the option `group_size`, and "_quant" to the name.
OperationDescription with_row_output(OperationDescription description, bool quantises);

/// `group_size` is 0 if nothing is quantised. `scales` is then any input, which is not touched.
struct RowOutput {
  RowOutput(const Operands& in, bool quantises, Name first_input);
  int group_size;
  ViewArgument out, scales;
};

/// In a kernel, for one row's whole groups from column `n` on.
void store_row(const Tile& row, int group_size, const Index& m, const Tile& n, const View& out,
               const View& scales);

/// `row` gives the f32 results, which the kernel may miss by a few parts in a million of the largest.
Reference row_reference(const Operands& in, std::string_view output, const Sample& sample,
                        const std::function<std::vector<double>(std::int64_t)>& row);

int group_size_of(const QuantisedRows& rows);

}  // namespace tilewright::kernels
