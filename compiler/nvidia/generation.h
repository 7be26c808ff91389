#pragma once

#include "compiler/gpu/architecture.h"

namespace tilewright::compiler::nvidia {

/// One generation of NVIDIA GPUs.
class Generation final : public gpu::Architecture {
 public:
  /// `capability` is 80 for sm_80.
  Generation(int capability, int64_t shared_bytes) : capability_(capability), shared_bytes_(shared_bytes) {}

  /// WGMMA, TMA, and the instructions that came with them. Later generations have other tensor cores, and
  /// take Ampere's path.
  bool is_hopper() const { return capability_ == 90; }
  bool has_fp8() const { return capability_ >= 89; }

  int64_t shared_bytes() const override { return shared_bytes_; }
  bool has_tma() const override { return is_hopper(); }
  bool has_clusters() const override { return is_hopper(); }
  bool has_dependent_launch() const override { return is_hopper(); }
  bool has_producer_warps() const override { return true; }
  Type widened_operands(Type element) const override {
    return tile::is_fnuz(element) ? Float16Type::get(element.getContext()) : Type();
  }
  std::optional<gpu::MatrixPlan> plan_dot(const gpu::DotShape& shape) const override;
  std::unique_ptr<gpu::Instructions> instructions(gpu::Threads& threads) const override;

 private:
  int capability_;
  int64_t shared_bytes_;
};

}  // namespace tilewright::compiler::nvidia
