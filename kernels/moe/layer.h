// What the descriptions of fused_moe and dequant_moe share.
#pragma once

#include "kernels/moe/shape.h"
#include "kernels/quant/weights/operands.h"

namespace tilewright::kernels {

constexpr int max_top_k = 64;
constexpr int max_width = 1 << 16;
constexpr int max_pairs = 1 << 26;

constexpr PackedOperands packed_w1{"w1", "w1_group_scales", "w1_zeros", [](const Sizes& sizes) {
                                     return Shape{sizes.size("E"), std::int64_t{2} * sizes.size("N"),
                                                  sizes.size("H")};
                                   }};
constexpr PackedOperands packed_w2{"w2", "w2_group_scales", "w2_zeros", [](const Sizes& sizes) {
                                     return Shape{sizes.size("E"), sizes.size("H"), sizes.size("N")};
                                   }};

OptionDescription activation_option();
OperandDescription routed_experts();
OperandDescription routed_weights();
/// Adds the biases, the output and the scratch to the operands, and all else that the weights have no part
/// in.
OperationDescription as_moe(MoeShape (*shape_of)(const Sizes&), OperationDescription description);

}  // namespace tilewright::kernels
