// An operation that is listed here is known to the command, the tuner, Python and PyTorch.
#include "tilewright/library.h"

#include <fmt/format.h>

#include "tilewright/error.h"

namespace tilewright {
namespace kernels {

const Operation& block_fp8_matmul_operation();
const Operation& block_int8_matmul_operation();
const Operation& int8_scaled_matmul_operation();
const Operation& fp8_scaled_matmul_operation();
const Operation& dequant_matmul_operation();
const Operation& matmul_operation();
const Operation& router_gemm_operation();
const Operation& group_quant_operation();
const Operation& token_quant_operation();
const Operation& tensor_quant_operation();
const Operation& lora_shrink_operation();
const Operation& lora_expand_operation();
const Operation& grouped_gemm_operation();
const Operation& lora_grouped_gemm_operation();
const Operation& decode_attention_operation();
const Operation& prefill_attention_operation();
const Operation& merge_attention_operation();
const Operation& fused_moe_operation();
const Operation& dequant_moe_operation();
const Operation& rope_concat_operation();
const Operation& token_logprobs_operation();
const Operation& add_rms_norm_operation(bool quantises);
const Operation& gated_activation_operation(bool quantises);
const Operation& rope_cache_operation();
const Operation& route_experts_operation();
const Operation& batched_matmul_operation();
const Operation& sample_tokens_operation();

}  // namespace kernels

std::span<const Operation> library_operations() {
  using namespace kernels;
  static const std::array all = {block_fp8_matmul_operation(),
                                 block_int8_matmul_operation(),
                                 int8_scaled_matmul_operation(),
                                 matmul_operation(),
                                 router_gemm_operation(),
                                 group_quant_operation(),
                                 token_quant_operation(),
                                 lora_shrink_operation(),
                                 lora_expand_operation(),
                                 grouped_gemm_operation(),
                                 lora_grouped_gemm_operation(),
                                 decode_attention_operation(),
                                 fused_moe_operation(),
                                 rope_concat_operation(),
                                 token_logprobs_operation(),
                                 fp8_scaled_matmul_operation(),
                                 dequant_matmul_operation(),
                                 tensor_quant_operation(),
                                 dequant_moe_operation(),
                                 prefill_attention_operation(),
                                 merge_attention_operation(),
                                 add_rms_norm_operation(false),
                                 add_rms_norm_operation(true),
                                 gated_activation_operation(false),
                                 gated_activation_operation(true),
                                 rope_cache_operation(),
                                 route_experts_operation(),
                                 batched_matmul_operation(),
                                 sample_tokens_operation()};
  return all;
}

const Operation& library_operation(std::string_view name) {
  for (const Operation& operation : library_operations()) {
    if (operation.description().name == name) return operation;
  }
  throw InputError(
      fmt::format("the library has no operation \"{}\". `tilewright kernels` lists them.", name));
}

}  // namespace tilewright
