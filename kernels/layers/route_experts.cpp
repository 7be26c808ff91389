// From a router's logits to each token's experts and their weights.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/common/launch_options.h"
#include "kernels/common/view_arguments.h"
#include "tilewright/layers.h"
#include "tilewright/standard.h"

namespace tilewright {
namespace kernels {
namespace {

struct Routing {
  int block_m, groups, top_groups;
  bool sigmoid, has_bias, renormalize;
  bool operator==(const Routing&) const = default;
};

/// A group is as good as its best expert, or with a bias, as in DeepSeek-V3, its best two together.
Tile within_best_groups(const Routing& c, const Tile& merits) {
  const Tile grouped = merits.reshape({c.block_m, c.groups, -1});
  const Tile worth = c.has_bias ? sum(topk(grouped, 2, 2).values, 2) : max(grouped, 2);
  const Tile best = topk(worth, c.top_groups, 1).indices;
  const Tile is_kept = max((arange(c.groups).unsqueeze(1) == best.unsqueeze(1)).to(i32), 2, keep_axis) > 0;
  return select(is_kept, grouped, -INFINITY).reshape(merits.shape());
}

void route(const Routing& c, const View& logits, const View& bias, const Scalar<float>& scale,
           const View& experts, const View& weights) {
  const int count = known_extent(logits, 1);
  for (const auto& [m] : tiles_of({logits.extent(0)}, {c.block_m})) {
    const Tile given = logits.load({m, 0}, {c.block_m, count}).to(f32);
    const Tile scores = c.sigmoid ? sigmoid(given) : softmax(given, 1);
    // The logits rank as the scores do, and no rounding has made them equal.
    const Tile merits = c.has_bias ? scores + bias.load({0}, {count}) : given;
    const Tile best =
        topk(c.top_groups < c.groups ? within_best_groups(c, merits) : merits, known_extent(experts, 1), 1)
            .indices;
    const Tile shares = gather(scores, best, 1);
    experts.store({m, 0}, best);
    weights.store({m, 0},
                  shares * (c.renormalize ? scale / maximum(sum(shares, 1, keep_axis), 1e-20) : Tile(scale)));
  }
}

Call bind(const Operands& in, const Knobs& knobs) {
  static const auto routing = kernel("route_experts", route);
  const std::optional<TensorView>& bias = in.find("bias");
  const Routing form{knobs["BLOCK_SIZE_M"], in.size("groups"), in.size("top_groups"),
                     in.is_on("sigmoid"),   bias.has_value(),  in.is_on("renormalize")};
  return routing.bind(chained(knobs), form, with_known_width(in["logits"]),
                      any_layout(bias.value_or(in["logits"])), in.number("scale"),
                      with_known_width(in["experts"]).with_any_layout(),
                      with_known_width(in["weights"]).with_any_layout());
}

std::string refusal(const Operands& in) {
  const int count = in.size("E"), groups = in.size("groups"), kept = in.size("top_groups");
  if (count % groups != 0 || kept > groups)
    return fmt::format("{} experts cannot form {} equal groups, of which {} are kept", count, groups, kept);
  if (in.size("top_k") > count / groups * kept)
    return fmt::format("top_k is {}, but only {} experts can be chosen", in.size("top_k"),
                       count / groups * kept);
  if (kept < groups && groups == count && in.find("bias"))
    return "with a bias, a group must have two experts";
  return {};
}

std::vector<int> best_of(const std::vector<double>& merits) {
  std::vector<int> order(merits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) { return std::pair(-merits[i], i); });
  return order;
}

std::vector<int> chosen(const Operands& in, std::vector<double> merits) {
  const std::ptrdiff_t size = in.size("E") / in.size("groups");
  std::vector<double> worth;
  for (auto group = merits.begin(); group != merits.end(); group += size) {
    std::vector<double> own(group, group + size);
    std::ranges::sort(own, std::greater());
    worth.push_back(own[0] + (in.find("bias") && size > 1 ? own[1] : 0));
  }
  const std::vector<int> groups = best_of(worth);
  for (const int group : std::span(groups).subspan(in.size("top_groups")))
    std::fill_n(merits.begin() + (group * size), size, -HUGE_VAL);
  std::vector<int> experts = best_of(merits);
  experts.resize(in.size("top_k"));
  return experts;
}

Reference reference(const Operands& in, std::string_view output, const Sample& sample) {
  Reference exact{.frobenius_tolerance = 0x1p-19};
  for (const std::int64_t m : sample.rows) {
    std::vector<double> scores = in.row("logits", m);
    double total = 0;
    for (const double logit : scores) total += std::exp(logit);
    for (double& score : scores)
      score = in.is_on("sigmoid") ? 1 / (1 + std::exp(-score)) : std::exp(score) / total;
    std::vector<double> merits = scores;
    if (in.find("bias")) std::ranges::transform(merits, in.row("bias", 0), merits.begin(), std::plus());
    const std::vector<int> experts = chosen(in, merits);
    double share = 0;
    for (const int expert : experts) share += scores[expert];
    for (const std::int64_t i : sample.columns) {
      const double weight = scores[experts[i]] / (in.is_on("renormalize") ? share : 1);
      exact.elements.push_back(output == "experts" ? Reference::Element{static_cast<double>(experts[i])}
                                                   : Reference::Element{weight, weight * 0x1p-17});
    }
  }
  return exact;
}

}  // namespace

const Operation& route_experts_operation() {
  constexpr int most_experts = 1024;
  static const Operation operation({
      .name = "route_experts",
      .summary = "each of M tokens' best experts and their weights, from a router's logits",
      .operands = {input("logits", {"M", "E"}, {f32, bf16, f16}).with_values(0.001, 4),
                   input("bias", {"E"}, f32).optional([](const Sizes& sizes) {
                     return sizes.is_on("has_bias");
                   }),
                   output("experts", {"M", "top_k"}, i32), output("weights", {"M", "top_k"}, f32)},
      .symbols = {{"E", 64, "experts", 1, most_experts}},
      .options = {{.name = "top_k", .usual = 8, .help = "experts of a token", .greatest = 32},
                  {.name = "sigmoid", .usual = false, .help = "1 for that in place of a softmax"},
                  {.name = "groups", .usual = 1, .help = "that the experts form", .greatest = 64},
                  {.name = "top_groups", .usual = 1, .help = "of them that a token may use", .greatest = 64},
                  {.name = "renormalize", .usual = true, .help = "1 if a token's weights add up to 1"},
                  {.name = "scale", .usual = 1.0, .use = OptionUse::argument_only},
                  {.name = "has_bias",
                   .usual = false,
                   .help = "1 to add a bias",
                   .use = OptionUse::inferred,
                   .flag = "bias"}},
      .knobs = {{"BLOCK_SIZE_M", {1, 4}, 16}, {"num_warps", {1, 4}}},
      .bind = bind,
      .infer = [](Operands& in) { in.set("has_bias", in.find("bias") ? 1 : 0); },
      .refusal = refusal,
      .reference = reference,
      .file_names = {{"route_experts,E={E},top_k={top-k},device_name={device}.json"}},
  });
  return operation;
}

}  // namespace kernels

void route_experts(const Stream& stream, const TensorView& logits, const TensorView& experts,
                   const TensorView& weights, const RouteExpertsOptions& options) {
  kernels::route_experts_operation()(stream, {logits, options.bias, experts, weights},
                                     {{"top_k", experts.rank() > 0 ? experts.shape()[-1] : 1},
                                      {"sigmoid", options.sigmoid},
                                      {"groups", options.groups},
                                      {"top_groups", options.top_groups},
                                      {"renormalize", options.renormalize},
                                      {"scale", options.scale}},
                                     options.config);
}

}  // namespace tilewright
