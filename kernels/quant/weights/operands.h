// Packed weights as operands of an operation, whose activations are `x`.
#pragma once

#include "kernels/quant/weights/dequantise.h"
#include "tilewright/operation.h"

namespace tilewright::kernels {

/// `format`, `group_size` and `has_zeros`, which all the operation's packed weights share.
std::vector<OptionDescription> coding_options();
WeightCoding coding_of(const Sizes& sizes);

/// The option `has_NAME`, which `infer` sets, and whose flag is `--NAME`.
OptionDescription presence_of(const std::string& operand, const std::string& help);
OperandDescription::Rule<bool> when(Name option);
OperandArgument if_any(const std::optional<Tensor>& tensor);

/// The names of the operands of one matrix, or of one stack of them.
struct PackedOperands {
  Name codes, group_scales, zeros;
  Shape (*shape)(const Sizes&);  ///< Of the weights that they stand for.

  // The extents are for messages.
  OperandDescription codes_input(std::vector<Extent> extents) const;
  OperandDescription group_scales_input(std::vector<Extent> extents) const;
  OperandDescription zeros_input(std::vector<Extent> extents) const;

  void when_tuning(Sizes& sizes) const;
  std::string refusal(const Operands& in) const;
  /// As a kernel rounds it, without its channel's scale.
  std::vector<double> row(const Operands& in, std::int64_t matrix, std::int64_t n) const;
};

}  // namespace tilewright::kernels
