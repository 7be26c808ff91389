#include "kernels/library/host_calls.h"

#include <fmt/format.h>

#include "dsl/operation/operand_checker.h"
#include "tilewright/error.h"
#include "tilewright/grouped_gemm.h"
#include "tilewright/kernels.h"
#include "tilewright/lora.h"

namespace tilewright::kernels {
namespace {

using Names = std::set<std::string>;

void require_known(const LibraryKernel& kernel, const Names& given, const Names& known) {
  for (const std::string& option : given) {
    if (known.contains(option)) continue;
    throw InputError(fmt::format("{} has no host option \"{}\". It has {}.", kernel.name, option,
                                 known.empty() ? "none" : fmt::format("{}", fmt::join(known, ", "))));
  }
}

/// Column-major scales as SGLang and vLLM also make them: each column starts on a multiple of 16 bytes.
TensorView with_aligned_columns(const TensorView& scales) {
  if (scales.strides()[0] != 1 || scales.shape()[1] == 1) return scales;
  const std::int64_t rows = scales.shape()[0];
  return TensorView::placeholder(scales.dtype(), {scales.shape()[1], round_up(rows, 4)})
      .t()
      .slice(0, 0, rows);
}

tuner::HostCall block_matmul_call(const Arguments& arguments, const Names& given) {
  const BlockFp8MatmulOptions options{.block_n = arguments.block_size("block-n"),
                                      .block_k = arguments.block_size("block-k"),
                                      .batch_invariant = given.contains("batch-invariant"),
                                      .dependent_launch = given.contains("dependent-launch"),
                                      .constant_weights = given.contains("constant-weights")};
  return [options, is_linear = given.contains("linear")](const Stream& stream,
                                                         std::span<const TensorView> views) {
    const TensorView &a = views[0], &b = views[1], &a_scale = views[2], &b_scale = views[3], &out = views[4];
    for (const TensorView& scales : {a_scale, with_aligned_columns(a_scale)}) {
      if (is_linear) {
        block_fp8_linear(stream, TensorView::placeholder(out.dtype(), a.shape()), b, b_scale, out,
                         {a, scales}, options);
      } else {
        (a.dtype() == i8 ? block_int8_matmul : block_fp8_matmul)(stream, a, b, scales, b_scale, out, options);
      }
    }
  };
}

/// With each of SGLang's chunk sizes, since a caller's need not be the one that suits its batch.
tuner::HostCall lora_call(const Arguments& arguments, const Names& given, bool shrinks) {
  const LoraOptions options{.batch_invariant = given.contains("batch-invariant")};
  return [shrinks, options, slices = arguments.block_size("S")](const Stream& stream,
                                                                std::span<const TensorView> views) {
    const TensorView &x = views.front(), &merged = views[1], &out = views.back();
    const std::int64_t columns = out.shape()[1];
    if (columns == 0) return;
    const auto weights =
        TensorView::placeholder(x.dtype(), {merged.shape()[0] / columns, columns, merged.shape()[1]});
    const auto vector = [&](int index) {
      return TensorView::placeholder(views[index].dtype(), {views[index].shape()[1]});
    };
    std::vector<std::int64_t> offsets(slices + 1, columns);
    for (int i = 0; i < slices; ++i) offsets[i] = columns * i / slices / 8 * 8;
    for (const int chunk_size : {16, 32, 64, 128}) {
      const LoraBatchView batch{vector(2), vector(3), vector(4), vector(5), vector(6), vector(7), chunk_size};
      if (shrinks) {
        lora_shrink(stream, x, weights, batch, slices, out, options);
      } else {
        lora_expand(stream, x, weights, batch, offsets, out, options);
      }
    }
  };
}

tuner::HostCall grouped_gemm_call(const Arguments& arguments, const Names& given) {
  const GroupedGemmOptions options{.typical_n = arguments.extent("N"),
                                   .typical_k = arguments.extent("K"),
                                   .b_is_k_by_n = given.contains("b-is-k-by-n"),
                                   .batch_invariant = given.contains("batch-invariant")};
  return [options](const Stream& stream, std::span<const TensorView> views) {
    GroupedGemmOptions sized = options;
    sized.typical_m = views[0].shape()[0] / views[2].shape()[0];
    grouped_gemm(stream, {views[0].dtype(), views[2], views[3], views[4]}, sized);
  };
}

}  // namespace

tuner::HostCall host_call(const LibraryKernel& kernel, const std::map<std::string, std::string>& flags,
                          const Names& options) {
  std::map<std::string, std::string> values = flags;
  for (const Parameter& parameter : kernel.parameters)
    values.emplace(parameter.name, parameter.default_value);
  const Arguments arguments(std::move(values));
  if (kernel.name == "block_fp8_matmul") {
    require_known(kernel, options, {"batch-invariant", "constant-weights", "dependent-launch", "linear"});
    return block_matmul_call(arguments, options);
  }
  if (kernel.name == "block_int8_matmul") {
    require_known(kernel, options, {"batch-invariant", "constant-weights", "dependent-launch"});
    return block_matmul_call(arguments, options);
  }
  if (kernel.name == "grouped_gemm") {
    require_known(kernel, options, {"b-is-k-by-n", "batch-invariant"});
    return grouped_gemm_call(arguments, options);
  }
  if (kernel.name == "lora_shrink" || kernel.name == "lora_expand") {
    require_known(kernel, options, {"batch-invariant"});
    return lora_call(arguments, options, kernel.name == "lora_shrink");
  }
  require_known(kernel, options, {});
  return {};
}

}  // namespace tilewright::kernels
