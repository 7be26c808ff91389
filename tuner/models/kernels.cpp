#include "tuner/models/kernels.h"

#include <fmt/format.h>

#include <bit>

namespace tilewright::tuner {
namespace {

using Kind = WeightFormat::Kind;
using std::to_string;

std::string as_flag(bool is_on) { return is_on ? "1" : "0"; }

Subject with(Subject subject, const Flags& more) {
  subject.parameters.insert(more.begin(), more.end());
  return subject;
}

Flags block_flags(const WeightFormat& format) {
  return {{"block-n", to_string(format.block_n)}, {"block-k", to_string(format.block_k)}};
}

/// Packing makes a whole channel one group if it has a zero point.
Flags packing_flags(const WeightFormat& format, std::uint64_t k) {
  const std::uint64_t group = format.block_k == 0 && format.has_zeros ? std::bit_ceil(k) : format.block_k;
  return {{"format", format.name}, {"group-size", to_string(group)}, {"zeros", as_flag(format.has_zeros)}};
}

}  // namespace

std::optional<Subject> kernel_for(const Model& model, const Weight& weight) {
  const WeightFormat& format = weight.format;
  const auto sized = [&](std::string kernel, const Flags& more) {
    return with({std::move(kernel), {{"N", to_string(weight.n)}, {"K", to_string(weight.k)}}}, more);
  };
  const Flags::value_type out = {"out-dtype", model.dtype}, in = {"dtype", model.dtype};
  const Flags::value_type bias = {"bias", as_flag(weight.has_bias)};
  switch (format.kind) {
    case Kind::plain:
      return sized("matmul", {in, out});
    case Kind::block:
      return with(sized("block_" + format.name + "_matmul", {out}), block_flags(format));
    case Kind::channel:
    case Kind::tensor:
      return sized(format.name + "_scaled_matmul", {out, bias});
    case Kind::weight_only:
      return with(sized("dequant_matmul", {in, bias, {"order", as_flag(format.has_order)}}),
                  packing_flags(format, weight.k));
    case Kind::unknown:
      break;
  }
  return std::nullopt;
}

std::optional<Subject> kernel_for(const Model& model, const Experts& experts) {
  const WeightFormat& format = experts.format;
  Subject moe{"fused_moe",
              {{"E", to_string(experts.count)},
               {"N", to_string(experts.intermediate)},
               {"H", to_string(model.hidden)},
               {"top-k", to_string(experts.top_k)},
               {"dtype", model.dtype},
               {"activation", experts.activation},
               {"bias", as_flag(experts.has_bias)}}};
  if (format.kind == Kind::plain) return moe;
  if (format.kind == Kind::unknown || format.has_order) return std::nullopt;
  if (format.kind == Kind::weight_only)
    return with({"dequant_moe", moe.parameters},
                packing_flags(format, std::max(model.hidden, experts.intermediate)));
  if (format.name == "int8") moe.parameters["weight-dtype"] = "i8";
  // An expert's one scale can be repeated for its channels.
  moe.parameters["scales"] = format.kind == Kind::block ? "block" : "channel";
  return format.kind == Kind::block ? with(moe, block_flags(format)) : moe;
}

Subject kernel_for(const Model& model, const HeadWeights& weights) {
  return {"batched_matmul",
          {{"heads", to_string(weights.heads)},
           {"N", to_string(weights.n)},
           {"K", to_string(weights.k)},
           {"dtype", model.dtype}}};
}

std::optional<Subject> quantiser_for(const Model& model, const Weight& weight) {
  const WeightFormat& format = weight.format;
  const bool is_fp8 = format.name == "fp8";
  Flags flags = {{"K", to_string(weight.k)}, {"dtype", model.dtype}};
  if (format.kind == Kind::block) {
    if (!is_fp8) flags["out-dtype"] = "i8";
    return with({"group_quant", flags}, {{"group-size", to_string(format.block_k)},
                                         {"power-of-two", as_flag(format.has_power_of_two_scales)}});
  }
  if (format.kind != Kind::channel && format.kind != Kind::tensor) return std::nullopt;
  if (is_fp8 && format.has_static_input_scale) return with({"tensor_quant", flags}, {{"static", "1"}});
  return with({"token_quant", flags}, {{"out-dtype", is_fp8 ? "e4m3fn" : "i8"}});
}

std::optional<Subject> source_of(const Model& model, const Weight& weight) {
  if (weight.source == Weight::Source::other) return std::nullopt;
  Subject step{weight.source == Weight::Source::norm ? "add_rms_norm" : "gated_activation",
               {{"N", to_string(weight.k)}, {"dtype", model.dtype}}};
  if (weight.format.kind != Kind::block) return step;
  step.kernel += "_quant";
  if (weight.format.name == "int8") step.parameters["out-dtype"] = "i8";
  return with(step, {{"group-size", to_string(weight.format.block_k)}});
}

std::vector<Subject> kernels_for(const Model& model, const Attention& attention) {
  const Flags flags = {{"heads", to_string(attention.heads)},
                       {"kv-heads", to_string(attention.kv_heads)},
                       {"key-size", to_string(attention.key_size)},
                       {"value-size", to_string(attention.value_size)},
                       {"window", to_string(attention.window)},
                       {"logit-cap", fmt::format("{}", attention.logit_cap)},
                       {"sinks", attention.has_sinks ? model.dtype : "none"},
                       {"dtype", model.dtype}};
  const Subject decode{"decode_attention", flags}, prefill{"prefill_attention", flags};
  if (attention.form == Attention::Form::latent) return {with(decode, {{"mla", "1"}})};
  if (attention.form == Attention::Form::expanded) return {with(prefill, {{"paged", "0"}})};
  if (attention.rotated == 0 || attention.value_size != attention.key_size) return {decode, prefill};
  return {decode,
          prefill,
          {"rope_cache",
           {*flags.find("heads"),
            *flags.find("kv-heads"),
            {"head-size", to_string(attention.key_size)},
            {"rope-dim", to_string(attention.rotated)},
            {"dtype", model.dtype},
            {"kv-dtype", model.dtype}}}};
}

}  // namespace tilewright::tuner
