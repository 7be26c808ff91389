#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "dsl/launch/overlap.h"
#include "dsl/operation/operand_checker.h"
#include "kernels/gemm/grouped_gemm/host.h"
#include "kernels/lora/grouped_gemm/kernel.h"
#include "kernels/lora/host.h"
#include "runtime/backend.h"

namespace tilewright {
namespace {

using kernels::ceil_div;
using kernels::LoraGemmWorkspace;
using kernels::round_up;

constexpr kernels::OperandChecker checker("lora_grouped_gemm");
constexpr int max_modules = 64;
constexpr std::int64_t max_groups = 1 << 24;
constexpr std::int64_t max_tokens = (std::int64_t{1} << 30) - 1;
constexpr std::int64_t max_weight_index = 1 << 20;
constexpr std::int64_t element_bytes = 2;
constexpr std::int64_t alignment = 256;
/// The problems whose config serves all, if they must agree.
constexpr std::int64_t invariant_rows = 64;

struct Extents {
  std::int64_t tokens, k, modules, max_rank, groups;

  /// Of each part of `LoraGemmWorkspace`, in order. Rows are padded so that they can be read 16 bytes at a
  /// time.
  std::array<std::int64_t, 6> part_bytes() const {
    checker.require_within("the number of tokens", tokens, 0, max_tokens);
    checker.require_within("K", k, 0, kernels::max_extent);
    checker.require_within("the number of modules", modules, 1, max_modules);
    checker.require_within("max_rank", max_rank, 1, max_lora_rank);
    checker.require_within("the number of requests or segments", groups, 0, max_groups);
    const std::int64_t problems = modules * (groups + kernels::problems_beside_segments);
    std::array bytes = {problems * 24,
                        problems * 48,
                        problems * 48,
                        problems * 4,
                        modules * tokens * round_up(max_rank, 8) * element_bytes,
                        tokens * round_up(k, 8) * element_bytes};
    for (std::int64_t& each : bytes) each = round_up(each, alignment);
    return bytes;
  }

  std::int64_t workspace_bytes() const {
    std::int64_t total = alignment;
    for (const std::int64_t bytes : part_bytes()) total += bytes;
    return total;
  }

  /// The tables have room for `problems`, which is at most what `part_bytes` reckoned with.
  LoraGemmWorkspace divide(const TensorView& workspace, DType dtype, std::int64_t problems) const {
    if (workspace.dtype() != i8 || workspace.rank() != 1 || workspace.strides()[0] != 1 ||
        workspace.shape()[0] < workspace_bytes() || workspace.data() == nullptr) {
      checker.fail(fmt::format("workspace is {} of {}, but must be a contiguous vector of at least {} i8",
                               workspace.shape().to_string(), name_of(workspace.dtype()), workspace_bytes()));
    }
    const std::array bytes = part_bytes();
    const auto address = reinterpret_cast<std::int64_t>(workspace.data());
    std::array<std::byte*, 6> parts{static_cast<std::byte*>(workspace.data()) +
                                    (round_up(address, alignment) - address)};
    for (std::size_t i = 1; i < parts.size(); ++i) parts[i] = parts[i - 1] + bytes[i - 1];
    const Device device = workspace.device();
    const std::int64_t rank_stride = round_up(max_rank, 8);
    return {{device, parts[0], i32, {2, problems, 3}},
            {device, parts[1], i64, {2, problems, 3}},
            {device, parts[2], i64, {2, problems, 3}},
            {device, parts[3], i32, {problems}},
            {device, parts[4], dtype, {modules, tokens, max_rank}, {tokens * rank_stride, rank_stride, 1}},
            {device, parts[5], dtype, {tokens, k}, {round_up(k, 8), 1}}};
  }
};

/// Kernels get only its address, so what a launch would check is checked here.
TensorView addressed_matrix(const Stream& stream, std::string_view name, const TensorView& operand,
                            std::initializer_list<DType> dtypes) {
  const TensorView matrix = checker.batch(name, operand, dtypes);
  if (matrix.device() != stream.device() || (matrix.data() == nullptr && matrix.shape().size() != 0)) {
    checker.fail(
        fmt::format("{} must be in the memory of the stream's device, {}", name, stream.device().id()));
  }
  if (matrix.shape()[1] > 1 && matrix.strides()[1] != 1) {
    checker.fail(fmt::format("the rows of {} must be contiguous, but its strides are {}. Copy it.", name,
                             fmt::join(operand.strides(), ", ")));
  }
  return matrix;
}

std::vector<TensorView> checked_outputs(const Stream& stream, const TensorView& x,
                                        std::span<const TensorView> outs, const TensorView& workspace) {
  const auto require_apart = [](std::string_view name, const TensorView& first, std::string_view other,
                                const TensorView& second) {
    if (detail::may_overlap(first, second))
      checker.fail(fmt::format("{} overlaps {}. Give each memory of its own.", name, other));
  };
  checker.require_within("the number of modules", std::ssize(outs), 1, max_modules);
  require_apart("x", x, "the workspace", workspace);
  std::vector<TensorView> matrices;
  for (const TensorView& out : outs) {
    const TensorView& matrix = matrices.emplace_back(addressed_matrix(stream, "an output", out, {x.dtype()}));
    checker.require_shape("an output", matrix, "[T, N]", x.shape()[0], matrix.shape()[1]);
    checker.require_distinct_elements("an output", matrix);
    require_apart("an output", matrix, "the workspace", workspace);
    for (const TensorView& earlier : std::span(matrices).first(matrices.size() - 1))
      require_apart("an output", matrix, "another", earlier);
  }
  return matrices;
}

void launch_gemms(const Stream& stream, const LoraGemmWorkspace& workspace, std::span<const TensorView> outs,
                  bool batch_invariant, std::int64_t typical_rows,
                  const std::optional<kernels::RowScatter>& scatter) {
  auto problems = [&](int gemm) {
    auto half = [&](const TensorView& table) {
      return TensorView(table.device(), table.slice(0, gemm, gemm + 1).data(), table.dtype(),
                        {table.shape()[1], 3});
    };
    return GemmProblems{workspace.low_rank.dtype(), half(workspace.sizes), half(workspace.addresses),
                        half(workspace.leading_dimensions)};
  };
  const std::int64_t rank = workspace.low_rank.shape()[2];
  std::int64_t columns = 0;
  for (const TensorView& out : outs) columns += out.shape()[1];
  auto sized = [&](std::int64_t n, std::int64_t k) {
    return GroupedGemmOptions{.typical_m = batch_invariant ? invariant_rows : typical_rows,
                              .typical_n = n,
                              .typical_k = k,
                              .batch_invariant = batch_invariant};
  };
  kernels::launch_grouped_gemm(stream, {problems(0)}, sized(rank, workspace.sorted_x.shape()[1]));
  kernels::launch_grouped_gemm(stream, {.problems = problems(1), .scatter = scatter},
                               sized(columns / std::ssize(outs), rank));
}

/// Neighbouring rows with the same weights.
struct Run {
  int module;
  std::int64_t first_row, rows;
  LoraWeights weights;
};

std::int64_t rows_of(const LoraGemmRequest& request, const LoraGroupedGemmOptions& options) {
  if (request.type == LoraRequestType::generation) return 1;
  return options.padded_length > 0 ? options.padded_length : request.context_length;
}

void check_requests(std::span<const LoraGemmRequest> requests, const Extents& extents,
                    const LoraGroupedGemmOptions& options) {
  checker.require_within("padded_length", options.padded_length, 0, max_tokens);
  std::int64_t tokens = 0;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const LoraGemmRequest& request = requests[i];
    auto refuse = [&](const std::string& text) { checker.fail(fmt::format("request {} {}", i, text)); };
    const std::int64_t longest = options.padded_length > 0 ? options.padded_length : max_tokens;
    if (request.type == LoraRequestType::context &&
        (request.context_length < 0 || request.context_length > longest)) {
      refuse(fmt::format("has length {}, but must have 0 to {}", request.context_length, longest));
    }
    if (std::ssize(request.modules) != extents.modules) {
      refuse(fmt::format("has weights for {} modules, but there are {} outputs", request.modules.size(),
                         extents.modules));
    }
    for (const auto& [rank, a, b] : request.modules) {
      if (rank < 0 || rank > extents.max_rank) {
        refuse(fmt::format("has rank {}, but ranks must be from 0 to max_rank, {}", rank, extents.max_rank));
      }
      for (const void* address : {a, b}) {
        if (rank == 0 ||
            (address != nullptr && reinterpret_cast<std::uintptr_t>(address) % element_bytes == 0))
          continue;
        refuse(fmt::format("has weights at {}, which is null or odd. For no adapter use rank 0.", address));
      }
    }
    tokens += rows_of(request, options);
  }
  if (tokens != extents.tokens) {
    checker.fail(fmt::format("the requests have {} tokens, but x has {} rows", tokens, extents.tokens));
  }
}

std::vector<Run> runs_of(std::span<const LoraGemmRequest> requests, std::int64_t modules,
                         const LoraGroupedGemmOptions& options) {
  std::vector<Run> runs;
  for (int module = 0; module < modules; ++module) {
    std::int64_t row = 0;
    for (const LoraGemmRequest& request : requests) {
      const LoraWeights weights = request.modules[module].rank > 0 ? request.modules[module] : LoraWeights{};
      const Run* last = runs.empty() ? nullptr : &runs.back();
      if (last == nullptr || last->module != module || last->weights.rank != weights.rank ||
          last->weights.a != weights.a || last->weights.b != weights.b) {
        runs.push_back({module, row, 0, weights});
      }
      runs.back().rows += rows_of(request, options);
      row += rows_of(request, options);
    }
  }
  return runs;
}

void upload_tables(const Stream& stream, const std::vector<Run>& runs, const TensorView& x,
                   std::span<const TensorView> outs, int weight_index, const LoraGemmWorkspace& workspace) {
  auto* start = static_cast<std::byte*>(workspace.sizes.data());
  std::vector<std::byte> image(static_cast<std::byte*>(workspace.first_rows.data()) - start);
  auto at = [](const void* base, std::int64_t elements) {
    return reinterpret_cast<std::int64_t>(base) + elements * element_bytes;
  };
  const std::int64_t k = x.shape()[1];
  const Shape& low_strides = workspace.low_rank.strides();
  for (std::size_t problem = 0; problem < runs.size(); ++problem) {
    auto write = [&](const TensorView& table, int gemm, const std::array<std::int64_t, 3>& row) {
      const std::size_t width = size_in_bytes(table.dtype());
      std::byte* next =
          &image[static_cast<std::byte*>(table.data()) - start + (gemm * runs.size() + problem) * 3 * width];
      for (const std::int64_t& value : row) {
        const auto narrow = static_cast<std::int32_t>(value);
        std::memcpy(next, width == sizeof narrow ? static_cast<const void*>(&narrow) : &value, width);
        next += width;
      }
    };
    const auto& [module, first_row, rows, weights] = runs[problem];
    const TensorView& out = outs[module];
    const std::int64_t n = out.shape()[1];
    const std::int64_t rank = weights.rank;
    const std::int64_t low_rank =
        at(workspace.low_rank.data(), module * low_strides[0] + first_row * low_strides[1]);
    write(workspace.sizes, 0, {rows, rank, k});
    write(workspace.addresses, 0,
          {at(x.data(), first_row * x.strides()[0]), at(weights.a, weight_index * rank * k), low_rank});
    write(workspace.leading_dimensions, 0, {x.strides()[0], k, low_strides[1]});
    write(workspace.sizes, 1, {rows, n, rank});
    write(workspace.addresses, 1,
          {low_rank, at(weights.b, weight_index * rank * n), at(out.data(), first_row * out.strides()[0])});
    write(workspace.leading_dimensions, 1, {low_strides[1], rank, out.strides()[0]});
  }
  detail::check_stream_device(stream, RuntimeAccess::backend(workspace.sizes.device()), "the workspace");
  detail::check_not_capturing(stream, "lora_grouped_gemm with requests on the host");
  RuntimeAccess::backend(stream).write(start, image);
}

}  // namespace

std::size_t lora_grouped_gemm_workspace_bytes(const LoraGroupedGemmSizes& sizes) {
  return Extents{sizes.tokens, sizes.k, sizes.modules, sizes.max_rank, sizes.groups}.workspace_bytes();
}

void lora_grouped_gemm(const Stream& stream, const TensorView& x, std::span<const LoraGemmRequest> requests,
                       std::span<const TensorView> outs, const TensorView& workspace,
                       const LoraGroupedGemmOptions& options) {
  const TensorView input = addressed_matrix(stream, "x", x, {f16, bf16});
  const std::vector<TensorView> outputs = checked_outputs(stream, input, outs, workspace);
  const Extents extents{input.shape()[0], input.shape()[1], std::ssize(outs), options.max_rank,
                        std::ssize(requests)};
  checker.require_within("weight_index", options.weight_index, 0, max_weight_index);
  check_requests(requests, extents, options);
  const std::vector<Run> runs = runs_of(requests, extents.modules, options);
  const LoraGemmWorkspace parts = extents.divide(workspace, x.dtype(), std::ssize(runs));
  if (extents.tokens == 0) return;
  upload_tables(stream, runs, input, outputs, options.weight_index, parts);
  launch_gemms(stream, parts, outputs, options.batch_invariant,
               ceil_div(extents.tokens * extents.modules, std::ssize(runs)), std::nullopt);
}

void lora_grouped_gemm(const Stream& stream, const TensorView& x, const LoraBatchView& batch,
                       const LoraWeightTables& weights, std::span<const TensorView> outs,
                       const TensorView& workspace, const LoraGroupedGemmOptions& options) {
  const TensorView input = checker.batch("x", x, {f16, bf16});
  const std::vector<TensorView> outputs = checked_outputs(stream, input, outs, workspace);
  checker.require_within("the number of modules", std::ssize(outs), 1, kernels::max_graph_modules);
  checker.require_within("weight_index", options.weight_index, 0, max_weight_index);
  const std::int64_t tokens = input.shape()[0];
  const std::int64_t slots = checker.matrix("ranks", weights.ranks, {i32}).shape()[1];
  checker.require_shape("ranks", weights.ranks, "[modules, slots]", std::ssize(outs), slots);
  if (weights.addresses.dtype() != i64 || weights.addresses.shape() != Shape{std::ssize(outs), slots, 2}) {
    checker.fail(fmt::format("addresses is {} of {}, but must be [modules, slots, 2] = {}x{}x2 of i64",
                             weights.addresses.shape().to_string(), name_of(weights.addresses.dtype()),
                             outs.size(), slots));
  }
  kernels::check_lora_segments(checker, batch, tokens);
  if (batch.max_rank > options.max_rank) {
    checker.fail(fmt::format("the batch allows rank {}, but max_rank is {}. Raise it in the options.",
                             batch.max_rank, options.max_rank));
  }
  if (batch.permutation.shape()[0] < tokens) {
    checker.fail(fmt::format("x has {} rows, but the permutation lists only {}", tokens,
                             batch.permutation.shape()[0]));
  }
  const std::int64_t segments = batch.weight_indices.shape()[0];
  const Extents extents{tokens, input.shape()[1], std::ssize(outs), options.max_rank, segments};
  const LoraGemmWorkspace parts =
      extents.divide(workspace, x.dtype(), extents.modules * (segments + kernels::problems_beside_segments));
  if (tokens == 0) return;
  kernels::bind_lora_gemm_setup(input, batch, weights, outputs, options.weight_index, parts).launch(stream);
  launch_gemms(stream, parts, outputs, options.batch_invariant,
               std::min<std::int64_t>(batch.chunk_size, kernels::lora_chunk_size(tokens)),
               kernels::RowScatter{parts.first_rows, batch.permutation.slice(0, 0, tokens)});
}

}  // namespace tilewright
