#include "kernels/lora/grouped_gemm/workspace.h"

#include <fmt/format.h>

#include <numeric>

#include "kernels/common/integers.h"

namespace tilewright {
namespace kernels {
namespace {

constexpr std::int64_t max_groups = 1 << 24;
constexpr std::int64_t element_bytes = 2;
constexpr std::int64_t alignment = 256;
/// The problems whose config serves all, if they must agree.
constexpr std::int64_t invariant_rows = 64;

/// Of each part of a workspace, in order. Rows are padded so that they can be read 16 bytes at a time.
std::array<std::int64_t, 6> part_bytes(const LoraGroupedGemmSizes& sizes) {
  const auto [tokens, k, modules, max_rank, groups] = sizes;
  lora_gemm_checker.require_within("the number of tokens", tokens, 0, max_lora_gemm_tokens);
  lora_gemm_checker.require_within("K", k, 0, max_extent);
  lora_gemm_checker.require_within("the number of modules", modules, 1, max_lora_modules);
  lora_gemm_checker.require_within("max_rank", max_rank, 1, max_lora_rank);
  lora_gemm_checker.require_within("the number of requests or segments", groups, 0, max_groups);
  const std::int64_t problems = modules * (groups + problems_beside_segments);
  std::array bytes = {problems * 24,
                      problems * 48,
                      problems * 48,
                      problems * 4,
                      modules * tokens * round_up(max_rank, 8) * element_bytes,
                      tokens * round_up(k, 8) * element_bytes};
  for (std::int64_t& each : bytes) each = round_up(each, alignment);
  return bytes;
}

}  // namespace

LoraGemmWorkspace LoraGemmWorkspace::within(const TensorView& memory, const LoraGroupedGemmSizes& sizes,
                                            DType dtype, std::int64_t problems) {
  const std::array bytes = part_bytes(sizes);
  const auto address = reinterpret_cast<std::int64_t>(memory.data());
  std::int64_t offset = round_up(address, alignment) - address;
  std::array<void*, 6> parts = {};
  for (std::size_t i = 0; i < parts.size() && address != 0; offset += bytes[i++])
    parts[i] = static_cast<std::byte*>(memory.data()) + offset;
  const Device device = memory.device();
  const auto [tokens, k, modules, max_rank, groups] = sizes;
  const std::int64_t rank_stride = round_up(max_rank, 8);
  return {{device, parts[0], i32, {2, problems, 3}},
          {device, parts[1], i64, {2, problems, 3}},
          {device, parts[2], i64, {2, problems, 3}},
          {device, parts[3], i32, {problems}},
          {device, parts[4], dtype, {modules, tokens, max_rank}, {tokens * rank_stride, rank_stride, 1}},
          {device, parts[5], dtype, {tokens, k}, {round_up(k, 8), 1}}};
}

Calls LoraGemmWorkspace::bind_products(Device device, std::int64_t mean_columns, std::int64_t typical_rows,
                                       bool batch_invariant, const std::optional<RowScatter>& scatter) const {
  const auto problems = [&](int gemm) {
    const auto half = [&](const TensorView& table) {
      return TensorView(table.device(), table.slice(0, gemm, gemm + 1).data(), table.dtype(),
                        {table.shape()[1], 3});
    };
    return GemmProblems{low_rank.dtype(), half(sizes), half(addresses), half(leading_dimensions)};
  };
  const auto sized = [&](std::int64_t n, std::int64_t k) {
    return GroupedGemmOptions{.typical_m = batch_invariant ? invariant_rows : typical_rows,
                              .typical_n = n,
                              .typical_k = k,
                              .batch_invariant = batch_invariant};
  };
  const std::int64_t rank = low_rank.shape()[2];
  Calls calls = bind_grouped_gemms(device, problems(0), sized(rank, sorted_x.shape()[1]));
  calls.append(bind_grouped_gemms(device, problems(1), sized(mean_columns, rank), scatter));
  return calls;
}

void require_addressable(std::string_view name, const TensorView& matrix, const TensorView& workspace) {
  const bool lacks_memory =
      matrix.data() == nullptr && workspace.data() != nullptr && matrix.shape().size() != 0;
  if (matrix.device() != workspace.device() || lacks_memory) {
    lora_gemm_checker.fail(
        fmt::format("{} must be in the memory of the workspace's device, {}", name, workspace.device().id()));
  }
  if (matrix.shape()[1] > 1 && matrix.strides()[1] != 1) {
    lora_gemm_checker.fail(fmt::format("the rows of {} must be contiguous, but its strides are {}. Copy it.",
                                       name, fmt::join(matrix.strides(), ", ")));
  }
}

}  // namespace kernels

std::size_t lora_grouped_gemm_workspace_bytes(const LoraGroupedGemmSizes& sizes) {
  const std::array bytes = kernels::part_bytes(sizes);
  return std::accumulate(bytes.begin(), bytes.end(), kernels::alignment);
}

}  // namespace tilewright
