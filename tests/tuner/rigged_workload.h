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
  RiggedWorkload() : Workload(operation(), {{"b-layout", "column"}}) {}

  std::string file_name(const DeviceProperties& device) const override {
    return "rigged," + device.target + ".json";
  }

 private:
  static Operation operation() {
    return Operation(
        {.name = "rigged",
         .operands = {input("a", {"M", 384}, bf16).with_values(1, 1, false),
                      input("b", {384, 64}, bf16).with_values(1, 1, false).with_layout_flag("b-layout"),
                      output("out", {"M", 64}, f32)},
         .knobs = {{"kind", {static_cast<int>(Kind::right)}}, {"copy", {0}}},
         .bind = bind_candidate,
         .reference = sums_of_ones,
         .flops = "2 * 384 * 64 * M"});
  }

  static Call bind_candidate(const Operands& in, const Knobs& knobs) {
    const auto kind = static_cast<Kind>(knobs["kind"]);
    if (kind == Kind::too_large) throw ResourceError("needs 2 B and there is 1 B");
    if (kind == Kind::uncompilable) throw InternalError("a pass failed on <b>this</b>");
    if (kind == Kind::crashes_compiler) std::abort();
    while (kind == Kind::hangs_compiler) pause();
    if (kind != Kind::right && kind != Kind::stops_early) {
      static const auto misbehaving = kernel("misbehaving", misbehave);
      return misbehaving.bind({}, kind, in["a"], in["out"]);
    }
    const std::int64_t k = kind == Kind::stops_early ? 256 : 384;
    const int group = 1 + knobs["copy"];
    const Operation& matmul = library_operation("matmul");
    const Operands operands =
        matmul.check(in.device(), {in["a"].slice(1, 0, k), in["b"].slice(0, 0, k), in["out"]});
    const Config tile = {{"BLOCK_SIZE_M", 16},    {"BLOCK_SIZE_N", 16}, {"BLOCK_SIZE_K", 64},
                         {"GROUP_SIZE_M", group}, {"num_warps", 4},     {"num_stages", 3}};
    return matmul.description().bind(operands, matmul.choose(operands, tile))[0];
  }

  static Reference sums_of_ones(const Operands& /*in*/, std::string_view /*output*/, const Sample& sample) {
    return {std::vector<Reference::Element>(sample.rows.size() * sample.columns.size(), {384})};
  }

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
