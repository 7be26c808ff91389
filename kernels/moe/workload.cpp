#include <algorithm>
#include <cmath>

#include "dsl/operation/operand_checker.h"
#include "kernels/common/shape_workload.h"
#include "kernels/common/workload_operands.h"
#include "kernels/library/library.h"
#include "kernels/moe/host.h"
#include "kernels/moe/reference.h"
#include "runtime/config/names.h"
#include "tuner/measure/random.h"

namespace tilewright::kernels {
namespace {

using enum MoeScaling::Kind;

/// Under skewed routing, four routes in five go to so many experts, or to a quarter of them if that is fewer.
constexpr std::int64_t favourites = 8;

MoeShape shape_from(const Arguments& arguments) {
  const std::string& scales = arguments.choice("scales", {"none", "block", "channel"});
  MoeShape shape{arguments.extent("E"), arguments.extent("N"), arguments.extent("H"),
                 arguments.block_size("top-k"), arguments.dtype(scales == "none" ? "dtype" : "weight-dtype")};
  if (scales == "block")
    shape.scaling = {block, arguments.block_size("block-n"), arguments.block_size("block-k")};
  if (scales == "channel") shape.scaling = {channel};
  const OperandChecker checker("fused_moe");
  if (const DType given = arguments.dtype("weight-dtype");
      given != shape.weights && given != e4m3fn && given != e4m3fnuz)
    checker.fail(fmt::format("--weight-dtype {} needs --scales block or channel", name_of(given)));
  checker.require_within("--E", shape.experts, 1, max_experts);
  checker.require_within("--N", shape.n, 1, max_moe_width);
  checker.require_within("--H", shape.hidden, 1, max_moe_width);
  checker.require_within("--top-k", shape.top_k, 1, std::min<std::int64_t>(shape.experts, max_top_k));
  return shape;
}

/// Each token's experts differ.
std::vector<double> routes(const MoeShape& shape, std::int64_t tokens, bool is_skewed) {
  tuner::Random random(tokens);
  const std::int64_t few = std::clamp<std::int64_t>(shape.experts / 4, 1, favourites);
  std::vector<double> experts(tokens * shape.top_k);
  for (std::int64_t pair = 0; pair < std::ssize(experts); ++pair) {
    const std::int64_t slot = pair % shape.top_k;
    const bool is_favoured = is_skewed && random.next() % 5 != 0;
    const auto taken = std::span(experts).subspan(pair - slot, slot);
    const auto is_favourite = [&](double expert) { return expert < static_cast<double>(few); };
    const std::int64_t among =
        is_favoured && std::ranges::count_if(taken, is_favourite) < few ? few : shape.experts;
    do {
      experts[pair] = static_cast<double>(random.next() % among);
    } while (std::ranges::count(taken, experts[pair]) > 0);
  }
  return experts;
}

/// With both routings, a run is the layer once with each.
class MoeWorkload : public ShapeWorkload<MoeShape> {
 public:
  explicit MoeWorkload(const Arguments& arguments)
      : ShapeWorkload(shape_from(arguments)),
        dtype_(arguments.dtype("dtype")),
        index_dtype_(arguments.dtype("index-dtype")),
        activation_(arguments.choice("activation", {"silu", "gelu"}) == "silu" ? MoeActivation::silu
                                                                               : MoeActivation::gelu),
        first_routing_(shape().scaling.kind == none ? 4 : 6) {
    const std::string& routing = arguments.choice("routing", {"even", "skewed", "both"});
    if (routing != "skewed") skews_.push_back(false);
    if (routing != "even") skews_.push_back(true);
  }

  std::vector<tuner::Operand> operands(std::int64_t m) const override {
    std::vector<tuner::Operand> all = outlines(m);
    for (std::size_t run = 0; run < skews_.size(); ++run)
      all[first_routing_ + run].content = routes(shape(), m, skews_[run]);
    return all;
  }

  std::vector<TensorView> placeholders(std::int64_t m) const override {
    std::vector<TensorView> views;
    for (const tuner::Operand& operand : outlines(m)) views.push_back(operand.placeholder());
    return views;
  }

  double flops(std::int64_t m) const override {
    return 2 * static_cast<double>(m * shape().top_k * std::ssize(skews_)) * expert_elements();
  }

  double bytes_moved(std::int64_t m) const override {
    double bytes = 0;
    for (const bool is_skewed : skews_) {
      const std::vector<double> experts = routes(shape(), m, is_skewed);
      const auto used = static_cast<double>(std::set(experts.begin(), experts.end()).size());
      bytes += (used * expert_elements() * size_in_bytes(shape().weights)) +
               static_cast<double>(4 * m * shape().hidden);
    }
    return bytes;
  }

  void validate(std::span<const TensorView> views) const override { check(views, 0); }

  tuner::Launches bind(const Config& config, std::span<const TensorView> views) const override {
    tuner::Launches all;
    for (std::size_t run = 0; run < skews_.size(); ++run) {
      std::ranges::move(check(views, run).bind(Knobs::from_entry(config), {activation_}).calls,
                        std::back_inserter(all.calls));
    }
    return all;
  }

  tuner::Reference reference(std::span<const tuner::HostMatrix* const> inputs, int output,
                             const tuner::Sample& sample, DeviceKind device) const override {
    const auto scales = [&](int index) { return index < first_routing_ ? inputs[index] : nullptr; };
    return moe_reference(
        shape(), activation_,
        {inputs[0], inputs[2], inputs[3], scales(4), scales(5), inputs[first_routing_ + output], inputs[1]},
        sample, device);
  }

 protected:
  Traits traits() const override { return check(placeholders(1), 0).traits(activation_); }

 private:
  /// The operands, but for the content of the routings.
  std::vector<tuner::Operand> outlines(std::int64_t m) const {
    const auto& [experts, n, hidden, top_k, type, scaling] = shape();
    OperandChecker("fused_moe").require_within("M", m, 0, max_moe_pairs / top_k);
    // Weights are sized so that products are near 1, where the activation is not yet a straight line.
    const double range = scaling.kind == none ? 1 : type == i8 ? 127 : 224;
    const auto size = [&](std::int64_t depth) { return 4 / std::sqrt(static_cast<double>(depth)) / range; };
    const auto weights = [&](std::int64_t depth) {
      return scaling.kind == none ? tuner::RandomValues{size(depth) / 64, size(depth)}
                                  : tuner::RandomValues{1, range};
    };
    const auto scales = [&](const char* name, std::int64_t rows, std::int64_t depth) {
      const tuner::RandomValues values{size(depth) / 4, 2 * size(depth), false};
      return scaling.kind == channel ? tuner::Operand{name, f32, experts, rows, values}
                                     : tuner::Operand{name, f32, experts * ceil_div(rows, scaling.block_n),
                                                      ceil_div(depth, scaling.block_k), values};
    };
    std::vector<tuner::Operand> all = {{"x", dtype_, m, hidden, tuner::RandomValues{0.001, 1}},
                                       {"weights", f32, m, top_k, tuner::RandomValues{0.05, 1, false}},
                                       {"w1", type, experts * 2 * n, hidden, weights(hidden)},
                                       {"w2", type, experts * hidden, n, weights(n)}};
    if (scaling.kind != none)
      all.insert(all.end(), {scales("w1_scale", 2 * n, hidden), scales("w2_scale", hidden, n)});
    all.insert(all.end(), skews_.size(), {"experts", index_dtype_, m, top_k});
    all.insert(all.end(), skews_.size(),
               {.name = "out", .dtype = dtype_, .rows = m, .columns = hidden, .is_judged_by_rows = true});
    all.push_back({.name = "scratch",
                   .dtype = i8,
                   .rows = 1,
                   .columns = moe_scratch_bytes(shape(), m),
                   .is_scratch = true});
    return all;
  }

  double expert_elements() const { return 3 * static_cast<double>(shape().n * shape().hidden); }

  MoeOperands check(std::span<const TensorView> views, std::size_t run) const {
    const MoeScaling& scaling = shape().scaling;
    const auto stack = [&](int index) { return with_rows_parted(views[index], shape().experts); };
    MoeWeights weights{stack(2), stack(3), {}, {}, scaling.block_n, scaling.block_k};
    if (scaling.kind != none) {
      weights.w1_scale = scaling.kind == block ? stack(4) : views[4];
      weights.w2_scale = scaling.kind == block ? stack(5) : views[5];
    }
    return MoeOperands::check(views[0], weights, {views[first_routing_ + run], views[1]},
                              views[first_routing_ + skews_.size() + run], only_row(views.back()));
  }

  DType dtype_;
  DType index_dtype_;
  MoeActivation activation_;
  int first_routing_;  ///< Among the operands.
  std::vector<bool> skews_;
};

/// The name does not give H or the experts of a token.
std::map<std::string, std::string> flags_in_name(std::string_view name) {
  const bool is_by_blocks = field_of_name(name, "block_shape").has_value();
  std::map<std::string, std::string> flags = {{"scales", is_by_blocks ? "block"
                                                         : field_of_name(name, "per_channel_quant")
                                                             ? "channel"
                                                             : "none"}};
  if (field_of_name(name, "dtype") == "int8_w8a8") flags["weight-dtype"] = "i8";
  return flags;
}

}  // namespace

LibraryKernel describe_fused_moe() {
  return {.name = "fused_moe",
          .summary = "a mixture-of-experts layer: activations [M, H] through each token's top-k gated MLPs",
          .parameters = {{"E", "8", "experts"},
                         {"N", "256", "an expert's intermediate width"},
                         {"H", "512", "columns of the activations and the output"},
                         {"top-k", "2", "experts of a token"},
                         {"dtype", "bf16", "type of the inputs"},
                         {"scales", "none", "of the weights: none, block or channel"},
                         {"weight-dtype", "e4m3fn", "type of weights that have scales"},
                         {"block-n", "128", "weight rows that share a scale"},
                         {"block-k", "128", "columns that share a scale"},
                         {"activation", "silu", "silu or gelu"},
                         index_dtype_parameter("i32"),
                         {"routing", "even", "even, skewed, or both in turn, which is the default for tuning",
                          "both"}},
          .create = create_workload<MoeWorkload>,
          .flags_in_name = flags_in_name,
          .has_sizes_not_in_name = true};
}

}  // namespace tilewright::kernels
