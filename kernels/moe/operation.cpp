#include <fmt/format.h>

#include <cmath>
#include <set>

#include "kernels/common/integers.h"
#include "kernels/moe/launches.h"
#include "kernels/moe/reference.h"
#include "tilewright/operand_checker.h"

namespace tilewright {
namespace kernels {
namespace {

using enum MoeScaling::Kind;
enum Routing : std::uint8_t { even, skewed, both };

constexpr OperandChecker checker("fused_moe");
constexpr int max_experts = 4096;
constexpr int max_top_k = 64;
constexpr int max_width = 1 << 16;
constexpr int max_block_k = 1024;
constexpr int max_pairs = 1 << 26;

MoeScaling::Kind kind_of(const std::optional<TensorView>& scales) {
  return !scales ? none : scales->rank() == 2 ? channel : block;
}

void check_sizes(const MoeShape& shape, std::int64_t tokens) {
  checker.require_within("T", tokens, 0, max_pairs / shape.top_k);
  if (shape.scaling.kind != block) return;
  checker.require_within("block_n", shape.scaling.block_n, 1, max_width);
  checker.require_within("block_k", shape.scaling.block_k, 1, max_block_k);
}

std::string refusal(const Operands& in) {
  const MoeShape shape = moe_shape_of(in);
  const bool is_quantised = size_in_bytes(shape.weights) == 1;
  if (in.find("w1_scale").has_value() != is_quantised || in.find("w2_scale").has_value() != is_quantised) {
    return fmt::format("the weights are {}, so give {} w1_scale {} w2_scale", name_of(shape.weights),
                       is_quantised ? "both" : "neither", is_quantised ? "and" : "nor");
  }
  if (!is_quantised && shape.weights != in.dtype("x"))
    return fmt::format("x is {} and the weights {}. Convert one.", name_of(in.dtype("x")),
                       name_of(shape.weights));
  check_sizes(shape, in.batch());
  return {};
}

void when_tuning(Sizes& sizes) {
  const MoeShape shape = moe_shape_of(sizes);
  checker.require_within("--top-k", shape.top_k, 1, shape.experts);
  check_sizes(shape, 0);
  if (shape.scaling.kind != none) return;
  if (shape.weights != sizes.dtype("x") && shape.weights != e4m3fn && shape.weights != e4m3fnuz)
    checker.fail(fmt::format("--weight-dtype {} needs --scales block or channel", name_of(shape.weights)));
  sizes.set_dtype("w1", sizes.dtype("x"));
}

/// Each token's experts differ. Under skewed routing, four routes in five go to 8 experts, or to a quarter of
/// them if that is fewer.
std::vector<double> routes(const Sizes& sizes) {
  const std::int64_t count = sizes.size("E"), top_k = sizes.size("top_k");
  const std::int64_t few = std::clamp<std::int64_t>(count / 4, 1, 8);
  const bool is_skewed = sizes.size("routing") == skewed || sizes.run() == 1;
  Random random(sizes.batch());
  std::vector<double> experts(sizes.batch() * top_k);
  for (std::int64_t pair = 0; pair < std::ssize(experts); ++pair) {
    const std::int64_t slot = pair % top_k;
    const bool is_favoured = is_skewed && random.next() % 5 != 0;
    const auto taken = std::span(experts).subspan(pair - slot, slot);
    const auto is_favourite = [&](double expert) { return expert < static_cast<double>(few); };
    const std::int64_t among = is_favoured && std::ranges::count_if(taken, is_favourite) < few ? few : count;
    do {
      experts[pair] = static_cast<double>(random.next() % among);
    } while (std::ranges::count(taken, experts[pair]) > 0);
  }
  return experts;
}

double bytes_moved(const Sizes& sizes) {
  const MoeShape shape = moe_shape_of(sizes);
  const std::vector<double> experts = routes(sizes);
  const auto used = std::ssize(std::set(experts.begin(), experts.end()));
  return static_cast<double>((used * 3 * shape.n * size_in_bytes(shape.weights)) + (4 * sizes.batch())) *
         static_cast<double>(shape.hidden);
}

// The tuner's weights are sized so that products are near 1, where the activation is not yet a straight line.
double weight_size(const Sizes& sizes, Name depth) { return 4 / std::sqrt(sizes.size(depth)); }
double quantised_range(const Sizes& sizes) { return sizes.dtype("w1") == i8 ? 127 : 224; }
bool has_scales(const Sizes& sizes) { return sizes.is_on("scales"); }

OperandDescription weights(OperandDescription stack, Name depth) {
  return std::move(stack).with_values([=](const Sizes& sizes) {
    const double size = weight_size(sizes, depth);
    return has_scales(sizes) ? RandomValues{1, quantised_range(sizes)} : RandomValues{size / 64, size};
  });
}

/// Of a stack whose matrices have `parts` times `rows` rows.
OperandDescription scales(std::string name, int parts, Name rows, Name depth) {
  return input(std::move(name), {"E", "rows] or [E, rows / block_n, columns / block_k"}, f32)
      .optional(has_scales)
      .with_shape([=](const Sizes& sizes) {
        const MoeScaling scaling = moe_shape_of(sizes).scaling;
        const std::int64_t all_rows = std::int64_t{parts} * sizes.size(rows);
        if (scaling.kind != block) return Shape{sizes.size("E"), all_rows};
        return Shape{sizes.size("E"), ceil_div(all_rows, scaling.block_n),
                     ceil_div(sizes.size(depth), scaling.block_k)};
      })
      .with_values([=](const Sizes& sizes) {
        const double size = weight_size(sizes, depth) / quantised_range(sizes);
        return RandomValues{size / 4, 2 * size, false};
      });
}

std::vector<FileName> upstream_names() {
  const std::string layer = "E={E},N={N},device_name={device}";
  const std::string by_blocks = ",block_shape=[{block-n}, {block-k}].json",
                    by_channels = ",per_channel_quant=True.json";
  return {{layer + ".json", {{"scales", "none"}}},
          {layer + ",dtype=int8_w8a8" + by_blocks, {{"scales", "block"}, {"weight-dtype", "i8"}}},
          {layer + ",dtype=int8_w8a8" + by_channels, {{"scales", "channel"}, {"weight-dtype", "i8"}}},
          {layer + ",dtype=fp8_w8a8" + by_blocks, {{"scales", "block"}}},
          {layer + ",dtype=fp8_w8a8" + by_channels, {{"scales", "channel"}}}};
}

}  // namespace

const Operation& fused_moe_operation() {
  static const Operation operation(planned(
      moe_shape_of,
      {
          .name = "fused_moe",
          .summary = "a mixture-of-experts layer: activations [M, H] through each token's top-k gated MLPs",
          .operands = {input("x", {"M", "H"}, {bf16, f16}),
                       weights(
                           input("w1", {"E", "2 * N", "H"}, {e4m3fn, e5m2, e4m3fnuz, e5m2fnuz, i8, bf16, f16})
                               .with_type_flag("weight-dtype"),
                           "H"),
                       weights(input("w2", {"E", "H", "N"}, like("w1")), "N"),
                       input("experts", {"M", "top_k"}, {i32, i64})
                           .with_type_flag("index-dtype")
                           .with_content(routes),
                       input("weights", {"M", "top_k"}, f32).with_values(0.05, 1, false),
                       scales("w1_scale", 2, "N", "H"), scales("w2_scale", 1, "H", "N"),
                       output("out", {"M", "H"}, like("x")).may_replace("x").judged_by_rows(),
                       scratch("scratch",
                               [](const Sizes& sizes) {
                                 return moe_scratch_bytes(moe_shape_of(sizes), sizes.batch());
                               })},
          .symbols = {{"E", 8, "experts", 1, max_experts},
                      {"N", 256, "an expert's intermediate width", 1, max_width},
                      {"H", 512, "columns of the activations and the output", 1, max_width},
                      {"top_k", 2, "experts of a token", 1, max_top_k}},
          .options = {{.name = "scales",
                       .usual = 0,
                       .help = "of the weights: none, block or channel",
                       .use = OptionUse::inferred,
                       .words = {"none", "block", "channel"}},
                      {"block_n", 128, "weight rows that share a scale", 0},
                      {"block_k", 128, "columns that share a scale", 0},
                      {.name = "activation", .usual = 0, .help = "silu or gelu", .words = {"silu", "gelu"}},
                      {.name = "routed_scaling", .usual = 1.0, .use = OptionUse::argument_only},
                      {.name = "routing",
                       .usual = even,
                       .help = "even, skewed, or both in turn, which is the default for tuning",
                       .use = OptionUse::tuning_only,
                       .words = {"even", "skewed", "both"},
                       .tuning_default = "both"}},
          .bind = bind_moe,
          .infer = [](Operands& in) { in.set("scales", static_cast<int>(kind_of(in.find("w1_scale")))); },
          .refusal = refusal,
          .when_tuning = when_tuning,
          .runs = [](const Sizes& sizes) { return sizes.size("routing") == both ? 2 : 1; },
          .reference = moe_reference,
          .flops = "6 * M * top_k * N * H",
          .bytes_moved = bytes_moved,
          .spelled_out = spelled_out_for_moe,
          .file_names = upstream_names(),
      }));
  return operation;
}

}  // namespace kernels

std::int64_t fused_moe_scratch_bytes(const MoeWeights& weights, std::int64_t tokens, int top_k) {
  using namespace kernels;
  const Shape& of_w2 = weights.w2.shape();
  if (of_w2.rank() != 3) checker.fail(fmt::format("w2 is {}, but must be [E, H, N]", of_w2.to_string()));
  checker.require_within("T", tokens, 0, max_pairs);
  checker.require_within("top_k", top_k, 1, max_top_k);
  const DType dtype = size_in_bytes(weights.w1.dtype()) == 2 ? weights.w1.dtype() : bf16;
  const TensorView rows = TensorView::placeholder(dtype, {tokens, of_w2[1]});
  return fused_moe_operation()
      .scratch_bytes(
          {rows, weights.w1, weights.w2, TensorView::placeholder(i32, {tokens, top_k}),
           TensorView::placeholder(f32, {tokens, top_k}), weights.w1_scale, weights.w2_scale, rows},
          {{"block_n", weights.block_n}, {"block_k", weights.block_k}})
      .front();
}

void fused_moe(const Stream& stream, const TensorView& x, const MoeWeights& weights,
               const MoeRouting& routing, const TensorView& out, const TensorView& scratch,
               const FusedMoeOptions& options) {
  kernels::fused_moe_operation()(stream,
                                 {x, weights.w1, weights.w2, routing.experts, routing.weights,
                                  weights.w1_scale, weights.w2_scale, out, scratch},
                                 {{"block_n", weights.block_n},
                                  {"block_k", weights.block_k},
                                  {"activation", options.activation},
                                  {"routed_scaling", options.routed_scaling}},
                                 options.config);
}

}  // namespace tilewright
