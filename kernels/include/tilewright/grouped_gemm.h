// Many matmuls of different sizes in one launch, and TensorRT-LLM's LoRA on top of them. See docs/lora.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tilewright/lora.h"

namespace tilewright {

/// In device memory, with a row for each problem: c[M, N] = a[M, K] times b[N, K] transposed, summed in f32.
/// Matrices are row-major, at any alignment. No `c` may overlap another matrix.
struct GemmProblems {
  DType dtype = bf16;             ///< Of every matrix: f16 or bf16.
  TensorView sizes;               ///< i32 [G, 3]: M, N and K.
  TensorView addresses;           ///< i64 [G, 3]: of a, b and c.
  TensorView leading_dimensions;  ///< i64 [G, 3]: the elements from one row to the next, in a, b and c.
};

struct GroupedGemmOptions {
  /// The size of a usual problem. It chooses the config, and changes only the speed.
  std::int64_t typical_m = 128;
  std::int64_t typical_n = 1024;
  std::int64_t typical_k = 1024;
  bool b_is_k_by_n = false;  ///< Each b is [K, N], and is not transposed.
  std::optional<Config> config = {};
  /// The config then does not depend on the number of problems, and so neither do a row's bits.
  bool batch_invariant = false;
};

void grouped_gemm(const Stream& stream, const GemmProblems& problems, const GroupedGemmOptions& options = {});

/// One adapter's matrices for one module, in device memory and tightly packed.
struct LoraWeights {
  int rank = 0;             ///< At 0 the output is zeros, and the pointers are not used.
  const void* a = nullptr;  ///< [rank, K]
  const void* b = nullptr;  ///< [N, rank]
};

enum class LoraRequestType : std::uint8_t { context, generation };

struct LoraGemmRequest {
  LoraRequestType type = LoraRequestType::generation;
  std::int64_t context_length = 0;   ///< A generation request has one token, whatever this is.
  std::vector<LoraWeights> modules;  ///< One for each output.
};

struct LoraGroupedGemmOptions {
  int max_rank = 64;
  int weight_index = 0;  ///< Moves each `a` on by this many times rank * K elements, and `b` by N * rank.
  /// If positive, every context request has this many rows of x, whatever its length.
  std::int64_t padded_length = 0;
  bool batch_invariant = false;  ///< As in `LoraOptions`.
};

struct LoraGroupedGemmSizes {
  std::int64_t tokens = 0;
  std::int64_t k = 0;
  int modules = 1;
  int max_rank = 64;
  std::int64_t groups = 0;  ///< The requests, or for the graph-safe form the length of `weight_indices`.
};

/// Enough for any call that is no larger.
std::size_t lora_grouped_gemm_workspace_bytes(const LoraGroupedGemmSizes& sizes);

/// For each module i and each request's rows: outs[i][T, N] = (x[T, K] times a transposed) times b
/// transposed. `workspace` is a vector of i8. Uploads tables, and so waits for the stream and cannot be
/// captured.
void lora_grouped_gemm(const Stream& stream, const TensorView& x, std::span<const LoraGemmRequest> requests,
                       std::span<const TensorView> outs, const TensorView& workspace,
                       const LoraGroupedGemmOptions& options = {});

/// `LoraWeights` for each module and slot, in device memory.
struct LoraWeightTables {
  TensorView ranks;      ///< i32 [modules, slots]
  TensorView addresses;  ///< i64 [modules, slots, 2]: of a and b.
};

/// The graph-safe form, for 1 to 4 modules: three launches that read all that changes from the device. The
/// batch gives each row its slot; its ranks and scalings are not used. Rows in no segment get zeros.
void lora_grouped_gemm(const Stream& stream, const TensorView& x, const LoraBatchView& batch,
                       const LoraWeightTables& weights, std::span<const TensorView> outs,
                       const TensorView& workspace, const LoraGroupedGemmOptions& options = {});

}  // namespace tilewright
