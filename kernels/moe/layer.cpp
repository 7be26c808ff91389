#include "kernels/moe/layer.h"

#include <set>

#include "kernels/moe/kernel.h"
#include "kernels/moe/reference.h"
#include "tilewright/operand_checker.h"

namespace tilewright::kernels {
namespace {

enum Routing : std::uint8_t { even, skewed, both };

constexpr int max_experts = 4096;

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

double bytes_moved(const Sizes& sizes, const MoeShape& shape) {
  const std::vector<double> experts = routes(sizes);
  const auto used = std::ssize(std::set(experts.begin(), experts.end()));
  const int bits =
      shape.scaling.packed ? traits_of(shape.scaling.packed->format).bits() : size_in_bits(shape.weights);
  const std::int64_t each_column = (used * 3 * shape.n * bits / 8) + (4 * sizes.batch());
  return static_cast<double>(each_column) * static_cast<double>(shape.hidden);
}

}  // namespace

OptionDescription activation_option() {
  return {.name = "activation",
          .usual = 0,
          .help = "silu, gelu or clamped_swiglu",
          .words = {"silu", "gelu", "clamped_swiglu"}};
}

OperandDescription routed_experts() {
  return input("experts", {"M", "top_k"}, {i32, i64}).with_type_flag("index-dtype").with_content(routes);
}

OperandDescription routed_weights() {
  return input("weights", {"M", "top_k"}, f32).with_values(0.05, 1, false);
}

OperationDescription as_moe(MoeShape (*shape_of)(const Sizes&), OperationDescription description) {
  const auto bias = [](std::string name, const Extent& rows) {
    return input(std::move(name), {"E", rows}, like("x")).optional(when("has_bias")).with_values(0.01, 1);
  };
  description.operands.insert(description.operands.end(),
                              {bias("w1_bias", "2 * N"), bias("w2_bias", "H"),
                               output("out", {"M", "H"}, like("x")).may_replace("x").judged_by_rows(),
                               scratch("scratch", [=](const Sizes& sizes) {
                                 return moe_scratch_bytes(shape_of(sizes), sizes.batch());
                               })});
  description.symbols = {{"E", 8, "experts", 1, max_experts},
                         {"N", 256, "an expert's intermediate width", 1, max_width},
                         {"H", 512, "columns of the activations and the output", 1, max_width},
                         {"top_k", 2, "experts of a token", 1, max_top_k}};
  description.options.insert(description.options.end(),
                             {activation_option(),
                              {.name = "routed_scaling", .usual = 1.0, .use = OptionUse::argument_only},
                              {.name = "routing",
                               .usual = even,
                               .help = "even, skewed, or both in turn, which is the default for tuning",
                               .use = OptionUse::tuning_only,
                               .words = {"even", "skewed", "both"},
                               .tuning_default = "both"},
                              presence_of("bias", "1 to add a bias")});
  description.bind = [=](const Operands& in, const Knobs& knobs) {
    return bind_moe(in, knobs, shape_of(in));
  };
  description.infer = [own = description.infer](Operands& in) {
    in.set("has_bias", in.find("w1_bias") ? 1 : 0);
    own(in);
  };
  description.refusal = [own = description.refusal, name = description.name](const Operands& in) {
    OperandChecker(name).require_within("T", in.batch(), 0, max_pairs / in.size("top_k"));
    return in.find("w2_bias").has_value() != in.is_on("has_bias")
               ? "give both w1_bias and w2_bias, or neither"
               : own(in);
  };
  description.when_tuning = [own = description.when_tuning, name = description.name](Sizes& sizes) {
    OperandChecker(name).require_within("--top-k", sizes.size("top_k"), 1, sizes.size("E"));
    own(sizes);
  };
  description.runs = [](const Sizes& sizes) { return sizes.size("routing") == both ? 2 : 1; };
  description.reference = [=](const Operands& in, std::string_view /*output*/, const Sample& sample) {
    return moe_reference(in, shape_of(in), sample);
  };
  description.flops = "6 * M * top_k * N * H";
  description.bytes_moved = [=](const Sizes& sizes) { return bytes_moved(sizes, shape_of(sizes)); };
  description.spelled_out = spelled_out_for_moe;
  return planned(shape_of, std::move(description));
}

}  // namespace tilewright::kernels
