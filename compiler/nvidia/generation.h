#pragma once

#include "compiler/gpu/architecture.h"
#include "compiler/gpu_targets.h"

namespace tilewright::compiler::nvidia {

/// One generation of NVIDIA GPUs.
class Generation final : public gpu::Architecture {
 public:
  explicit Generation(const GpuTarget& target) : target_(target) {}

  int capability() const { return target_.generation; }
  bool has_wgmma() const { return target_.has_wgmma(); }
  bool has_fp8() const { return capability() >= 89; }
  /// For the generations between, the assembler widens the operands, and takes more registers than we do.
  bool has_fp8_mma_sync() const { return capability() == 89 || capability() >= 120; }

  int64_t shared_bytes() const override { return target_.shared_bytes; }
  bool has_tma() const override { return target_.has_tma(); }
  bool has_device_maps() const override { return has_wgmma(); }
  bool has_clusters() const override { return has_tma(); }
  bool has_multicast() const override { return target_.has_multicast(); }
  bool has_dependent_launch() const override { return has_tma(); }
  /// Found on an H100, whose memory gives 1,700 bytes a cycle. It is also above the 2,500 of an H200's.
  Pace early_pace() const override { return {capability() == 90 ? 2800 : 0, 2 * target_.processors}; }
  bool has_producer_warps() const override { return true; }
  Type widened_operands(Type element) const override {
    return tile::is_fnuz(element) ? Float16Type::get(element.getContext()) : Type();
  }
  std::optional<gpu::MatrixPlan> plan_dot(const gpu::DotShape& shape) const override;
  std::unique_ptr<gpu::Instructions> instructions(gpu::Threads& threads) const override;

 private:
  const GpuTarget& target_;
};

}  // namespace tilewright::compiler::nvidia
