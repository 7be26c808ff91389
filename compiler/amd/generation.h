#pragma once

#include "compiler/gpu/architecture.h"

namespace tilewright::compiler::amd {

constexpr int wave_size = 64;

/// One generation of AMD's Instinct GPUs.
class Generation final : public gpu::Architecture {
 public:
  /// `cdna` is 2 for gfx90a, 3 for gfx942 and 4 for gfx950.
  Generation(int cdna, int64_t shared_bytes) : cdna_(cdna), shared_bytes_(shared_bytes) {}

  int cdna() const { return cdna_; }
  /// Whether this is an FP8 type that instructions convert and multiply.
  bool has_fp8(Type type) const { return type.isFloat(8) && cdna_ == (tile::is_fnuz(type) ? 3 : 4); }

  int64_t shared_bytes() const override { return shared_bytes_; }
  bool has_tma() const override { return false; }
  bool has_producer_warps() const override { return false; }
  std::optional<gpu::MatrixPlan> plan_dot(const gpu::DotShape& shape) const override;
  std::unique_ptr<gpu::Instructions> instructions(gpu::Threads& threads) const override;

 private:
  int cdna_;
  int64_t shared_bytes_;
};

}  // namespace tilewright::compiler::amd
