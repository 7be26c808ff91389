// The form of `lora_grouped_gemm` whose requests are on the host.
#include <fmt/format.h>

#include <array>
#include <cstring>

#include "kernels/common/integers.h"
#include "kernels/lora/grouped_gemm/workspace.h"

namespace tilewright {
namespace {

using kernels::LoraGemmWorkspace;

constexpr const OperandChecker& checker = kernels::lora_gemm_checker;
constexpr std::int64_t max_tokens = kernels::max_lora_gemm_tokens;
constexpr std::int64_t element_bytes = 2;

void check_workspace(const Stream& stream, const TensorView& workspace, const LoraGroupedGemmSizes& sizes) {
  const auto bytes = static_cast<std::int64_t>(lora_grouped_gemm_workspace_bytes(sizes));
  if (workspace.dtype() != i8 || workspace.rank() != 1 || workspace.strides()[0] != 1 ||
      workspace.shape()[0] < bytes || workspace.data() == nullptr || workspace.device() != stream.device()) {
    checker.fail(
        fmt::format("workspace is {} of {} on {}, but must be a contiguous vector of at least {} i8 on {}",
                    workspace.shape().to_string(), name_of(workspace.dtype()), workspace.device().id(), bytes,
                    stream.device().id()));
  }
}

std::vector<TensorView> checked_outputs(const TensorView& x, std::span<const TensorView> outs,
                                        const TensorView& workspace) {
  checker.require_apart("x", x, "the workspace", workspace);
  std::vector<TensorView> matrices;
  for (const TensorView& out : outs) {
    const TensorView& matrix = matrices.emplace_back(checker.merge_rows("an output", out));
    checker.require_array("an output", matrix, x.dtype(), "[T, N]", {x.shape()[0], matrix.shape()[1]});
    checker.require_within("an output's N", matrix.shape()[1], 0, max_extent);
    kernels::require_addressable("an output", matrix, workspace);
    checker.require_distinct_elements("an output", matrix);
    checker.require_apart("an output", matrix, "the workspace", workspace);
    for (const TensorView& earlier : std::span(matrices).first(matrices.size() - 1))
      checker.require_apart("an output", matrix, "another", earlier);
  }
  return matrices;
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

void check_requests(std::span<const LoraGemmRequest> requests, const LoraGroupedGemmSizes& sizes,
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
    if (std::ssize(request.modules) != sizes.modules) {
      refuse(fmt::format("has weights for {} modules, but there are {} outputs", request.modules.size(),
                         sizes.modules));
    }
    for (const auto& [rank, a, b] : request.modules) {
      if (rank < 0 || rank > sizes.max_rank) {
        refuse(fmt::format("has rank {}, but ranks must be from 0 to max_rank, {}", rank, sizes.max_rank));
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
  if (tokens != sizes.tokens) {
    checker.fail(fmt::format("the requests have {} tokens, but x has {} rows", tokens, sizes.tokens));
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
  stream.write(start, image);
}

}  // namespace

void lora_grouped_gemm(const Stream& stream, const TensorView& x, std::span<const LoraGemmRequest> requests,
                       std::span<const TensorView> outs, const TensorView& workspace,
                       const LoraGroupedGemmOptions& options) {
  if (x.dtype() != f16 && x.dtype() != bf16)
    checker.fail(fmt::format("x is {}, but must be f16 or bf16", name_of(x.dtype())));
  const TensorView input = checker.merge_rows("x", x);
  checker.require_within("the number of modules", std::ssize(outs), 1, kernels::max_lora_modules);
  checker.require_within("weight_index", options.weight_index, 0, kernels::max_weight_index);
  const LoraGroupedGemmSizes sizes{input.shape()[0], input.shape()[1], static_cast<int>(outs.size()),
                                   options.max_rank, std::ssize(requests)};
  check_workspace(stream, workspace, sizes);
  kernels::require_addressable("x", input, workspace);
  const std::vector<TensorView> outputs = checked_outputs(input, outs, workspace);
  check_requests(requests, sizes, options);
  if (sizes.tokens == 0) return;

  const std::vector<Run> runs = runs_of(requests, sizes.modules, options);
  const auto parts = LoraGemmWorkspace::within(workspace, sizes, x.dtype(), std::ssize(runs));
  std::int64_t columns = 0;
  for (const TensorView& out : outputs) columns += out.shape()[1];
  stream.require_not_capturing("lora_grouped_gemm with requests on the host");
  upload_tables(stream, runs, input, outputs, options.weight_index, parts);
  parts
      .bind_products(stream.device(), columns / sizes.modules,
                     kernels::ceil_div(sizes.tokens * sizes.modules, std::ssize(runs)),
                     options.batch_invariant, {})
      .launch(stream);
}

}  // namespace tilewright
