// A workload whose candidates misbehave in every way that the tuner must survive.
#pragma once

#include <unistd.h>

#include <cstdlib>

#include "tilewright/library.h"
#include "tilewright/tilewright.h"
#include "tuner/workload.h"

namespace tilewright::testing {

enum class Kind : std::uint8_t {
  right,
  stops_early,
  overwrites_inputs,
  too_large,
  uncompilable,
  crashes_compiler,
  hangs_compiler,
  traps,
  spins
};

/// Configs with different `copy` are different variants that do the same.
inline Config of_kind(Kind kind, int copy = 0) { return {{"kind", static_cast<int>(kind)}, {"copy", copy}}; }

/// A matmul of ones with K = 384. The candidates that stop at K = 256 do less work, and so would win.
class RiggedWorkload : public tuner::Workload {
 public:
  std::vector<tuner::Operand> operands(std::int64_t m) const override {
    const RandomValues ones{1, 1, false};
    return {
        {"a", bf16, m, 384, ones}, {"b", bf16, 384, 64, ones, {.column_major = true}}, {"out", f32, m, 64}};
  }
  double flops(std::int64_t m) const override { return 2.0 * 384 * 64 * static_cast<double>(m); }
  void validate(std::span<const TensorView> /*operands*/) const override {}

  tuner::Launches bind(const Config& config, std::span<const TensorView> v) const override {
    const auto kind = static_cast<Kind>(config.find("kind").value());
    if (kind == Kind::too_large) throw ResourceError("needs 2 B and there is 1 B");
    if (kind == Kind::uncompilable) throw InternalError("a pass failed on <b>this</b>");
    if (kind == Kind::crashes_compiler) std::abort();
    while (kind == Kind::hangs_compiler) pause();
    if (kind != Kind::right && kind != Kind::stops_early) {
      static const auto misbehaving = kernel("misbehaving", misbehave);
      return misbehaving.bind({}, kind, v[0], v[2]);
    }
    const std::int64_t k = kind == Kind::stops_early ? 256 : 384;
    const int group = 1 + static_cast<int>(config.find("copy").value());
    const Operation& matmul = library_operation("matmul");
    const Operands operands = matmul.check(v[0].device(), {v[0].slice(1, 0, k), v[1].slice(0, 0, k), v[2]});
    const Config tile = {{"BLOCK_SIZE_M", 16},    {"BLOCK_SIZE_N", 16}, {"BLOCK_SIZE_K", 64},
                         {"GROUP_SIZE_M", group}, {"num_warps", 4},     {"num_stages", 3}};
    return matmul.description().bind(operands, matmul.choose(operands, tile))[0];
  }
  Reference reference(std::span<const tuner::HostMatrix* const> /*inputs*/, int /*output*/,
                      const Sample& sample, DeviceKind /*device*/) const override {
    return {std::vector<Reference::Element>(sample.rows.size() * sample.columns.size(), {384})};
  }

  Config default_config(const DeviceProperties& /*device*/, std::int64_t /*m*/,
                        const Config& overrides) const override {
    Config config = of_kind(Kind::right);
    for (const auto& [name, value] : overrides) config.set(name, value);
    return config;
  }
  tuner::ChosenConfig chosen_config(Device /*device*/, std::int64_t /*m*/) const override {
    return {of_kind(Kind::right), "cost model"};
  }
  std::vector<Config> candidates(const DeviceProperties& /*device*/, std::int64_t /*m*/) const override {
    return {};
  }
  std::vector<Config> neighbours(const DeviceProperties& /*device*/, std::int64_t /*m*/,
                                 const Config& /*leader*/) const override {
    return {};
  }
  std::string file_name(const DeviceProperties& device) const override {
    return "rigged," + device.target + ".json";
  }
  std::optional<Config> portable_entry(const Config& config) const override { return config; }
  Config config_from_entry(const Config& entry) const override { return entry; }

 private:
  static void misbehave(Kind kind, const View& a, const View& out) {
    if (kind == Kind::overwrites_inputs) {
      out.store({0, 0}, full({64, 64}, 384, f32));  // Right, and sooner than any honest candidate.
      a.store({0, 0}, zeros({1, 64}, bf16));
    } else if (kind == Kind::traps) {
      pointers_at(full({}, 4096, i64), f32).store(1);
    } else {
      // A chain of 2^32 dependent operations: some seconds on any device, and bounded.
      Tile x = out.load({0, 0}, {1, 1});
      for ([[maybe_unused]] const Index& step : range(0, 1 << 30, 1)) x = ((x + 1) * x + 1) * x;
      out.store({0, 0}, x);
    }
  }
};

}  // namespace tilewright::testing
