// What release 0.1.0 wrote for `tune matmul --N 64 --K 64`, but for the spacing.
#pragma once

namespace tilewright::testing {

struct ReleasedFile {
  const char* sibling;
  const char* companion;
};

constexpr ReleasedFile released_for_bf16 = {R"json(
    {"1": {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1,
    "num_warps": 4, "num_stages": 3, "unroll": 1, "split_k": 1, "cluster_m": 1, "cluster_n": 1},
    "16": {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1,
    "num_warps": 4, "num_stages": 3, "unroll": 1, "split_k": 1, "cluster_m": 1, "cluster_n": 1}})json",
                                            R"json(
    {"format_version": 1, "sibling_hash": "0a62d6597bb50b83b75509d33e2b86d6",
    "entries": {"1": {"config": {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128,
    "GROUP_SIZE_M": 1, "num_warps": 4, "num_stages": 3, "unroll": 1, "split_k": 1, "cluster_m": 1,
    "cluster_n": 1}, "microseconds": 6.85, "spread": 0.0219, "default_microseconds": 19.379,
    "portable_microseconds": 6.85, "provenance": {"date": "2026-12-29", "version": "0.1.0",
    "compiler": "407482d74321d08a0c4d9804b1675e6c", "device": "AMD EPYC (x86-64-v4, 2 processors)",
    "operands": "a bf16, b bf16 column-major, out bf16", "l2_policy": "warm: one set of operands"}},
    "16": {"config": {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1,
    "num_warps": 4, "num_stages": 3, "unroll": 1, "split_k": 1, "cluster_m": 1, "cluster_n": 1},
    "microseconds": 7.621, "spread": 0.0697, "default_microseconds": 22.743,
    "portable_microseconds": 7.621, "provenance": {"date": "2026-12-29", "version": "0.1.0",
    "compiler": "407482d74321d08a0c4d9804b1675e6c", "device": "AMD EPYC (x86-64-v4, 2 processors)",
    "operands": "a bf16, b bf16 column-major, out bf16", "l2_policy": "warm: one set of operands"}}}})json"};

/// With `--out-dtype f32`.
constexpr ReleasedFile released_for_f32 = {R"json(
    {"16": {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 128, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1,
    "num_warps": 4, "num_stages": 3, "unroll": 1, "split_k": 1, "cluster_m": 1, "cluster_n": 1}})json",
                                           R"json(
    {"format_version": 1, "sibling_hash": "91ea1465f820ca2656cce8b83e20cc11",
    "entries": {"16": {"config": {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 128, "BLOCK_SIZE_K": 128,
    "GROUP_SIZE_M": 1, "num_warps": 4, "num_stages": 3, "unroll": 1, "split_k": 1, "cluster_m": 1,
    "cluster_n": 1}, "microseconds": 18.467, "spread": 0.0336, "default_microseconds": 18.467,
    "portable_microseconds": 18.467, "provenance": {"date": "2026-12-29", "version": "0.1.0",
    "compiler": "407482d74321d08a0c4d9804b1675e6c", "device": "AMD EPYC (x86-64-v4, 2 processors)",
    "operands": "a bf16, b bf16 column-major, out f32", "l2_policy": "warm: one set of operands"}}}})json"};

}  // namespace tilewright::testing
