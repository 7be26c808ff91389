#include "tuner/models/quantisation.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <regex>

#include "tilewright/error.h"
#include "tuner/models/fields.h"

namespace tilewright::tuner {
namespace {

using Kind = WeightFormat::Kind;

WeightFormat in_blocks(std::string name, const Json& block, std::string_view key) {
  if (!block.is_array() || block.size() != 2 || block[0] == 0 || block[1] == 0)
    throw InputError(fmt::format("\"{}\" is {}, but must be like [128, 128]", key, describe_json(block)));
  return {Kind::block, std::move(name), to_dimension(block[0], key), to_dimension(block[1], key)};
}

WeightFormat integers(std::int64_t bits, const Fields& fields, bool has_zeros, bool has_order) {
  if (bits != 4 && bits != 8) return {Kind::unknown, fmt::format("integers of {} bits", bits)};
  const std::int64_t group =
      fields.find("group_size") == -1 ? 0 : fields.number({"group_size", "q_group_size"});
  return {.kind = Kind::weight_only,
          .name = fmt::format("int{}", bits),
          .block_k = group,
          .has_zeros = has_zeros,
          .has_order = has_order && group > 0};
}

WeightFormat fp4(std::int64_t group) {
  return {.kind = Kind::weight_only, .name = group == 32 ? "mxfp4" : "nvfp4", .block_k = group};
}

/// A group of compressed-tensors, in whose form ModelOpt writes too.
WeightFormat of_group(const Json& group) {
  const Fields parts(group), weights(parts.find("weights")), inputs(parts.find("input_activations"));
  const std::int64_t bits = weights.number("num_bits"), size = weights.number("group_size");
  const bool is_float = weights.word({"type"}) == "float";
  const std::string name = is_float ? "fp8" : "int8";
  if (is_float && bits == 4 && (size == 16 || size == 32)) return fp4(size);
  if (is_float && bits != 8) return {Kind::unknown, fmt::format("floats of {} bits", bits)};
  const bool is_symmetric = weights.is_on("symmetric", true);
  const bool by_blocks = weights.word({"strategy"}) == "block";
  if (bits == 8 && inputs.number("num_bits") == 8 && size == 0 && is_symmetric) {
    if (by_blocks) return in_blocks(name, weights.find("block_structure"), "block_structure");
    if (!inputs.is_on("symmetric", true)) return {Kind::unknown, "activations with zero points"};
    return {.kind = weights.word({"strategy"}) == "channel" ? Kind::channel : Kind::tensor,
            .name = name,
            .has_static_input_scale = inputs.find("dynamic") != true};
  }
  if (is_float) {
    const WeightFormat blocks =
        by_blocks ? in_blocks(name, weights.find("block_structure"), "block_structure") : WeightFormat();
    return {.kind = Kind::weight_only, .name = name, .block_k = by_blocks ? blocks.block_k : size};
  }
  const Json& order = weights.find("actorder");
  return integers(bits, weights, !is_symmetric, order == "group" || order == "dynamic" || order == true);
}

WeightFormat of_groups(const Json& groups) {
  WeightFormat first = of_group(groups.front());
  if (std::ranges::all_of(groups, [&](const Json& group) { return of_group(group) == first; })) return first;
  return {Kind::unknown, "several config_groups"};
}

WeightFormat format_of(const Fields& config) {
  const std::string method = config.word({"quant_method"}), algorithm = config.word({"quant_algo"});
  if (const Json& groups = config.find("config_groups"); groups.is_object() && !groups.empty())
    return of_groups(groups);
  if (algorithm == "NVFP4") return fp4(16);
  if (algorithm == "FP8") return {.kind = Kind::tensor, .name = "fp8", .has_static_input_scale = true};
  if (!algorithm.empty()) return {Kind::unknown, algorithm};
  if (method == "mxfp4") return fp4(32);
  if (method == "gptq")
    return integers(config.number("bits"), config, !config.is_on("sym", true), config.is_on("desc_act"));
  if (method == "awq")
    return integers(config.number({"bits", "w_bit"}), config, config.is_on("zero_point", true), false);
  if (method == "w8a8_int8") return {Kind::channel, "int8"};
  if (method == "w8a8_fp8" || method == "fbgemm_fp8") return {Kind::channel, "fp8"};
  if (!method.empty() && method != "fp8" && method != "blockwise_int8") return {Kind::unknown, method};
  const Json& block = config.find("weight_block_size");
  if (block.is_null() && method != "fp8") return {Kind::unknown, "a method that it does not name"};
  WeightFormat format =
      block.is_null() ? WeightFormat{Kind::tensor, "fp8"}
                      : in_blocks(method == "blockwise_int8" ? "int8" : "fp8", block, "weight_block_size");
  format.has_static_input_scale = config.word({"activation_scheme"}) == "static";
  format.has_power_of_two_scales = config.word({"scale_fmt"}) == "ue8m0";
  return format;
}

/// A pattern is "re:" and a regular expression, or else whole parts of a name, with wildcards.
void erase_matches(std::vector<std::string>& modules, std::string pattern) {
  constexpr std::size_t longest_pattern = 1024;
  if (pattern.size() > longest_pattern)
    throw InputError(fmt::format("a pattern of modules has over {} characters", longest_pattern));
  if (pattern.starts_with("re:")) {
    try {
      const std::regex expression(pattern.substr(3));
      std::erase_if(modules, [&](const std::string& module) {
        return std::regex_search(module, expression, std::regex_constants::match_continuous);
      });
    } catch (const std::regex_error&) {
      throw InputError(fmt::format("\"{}\" cannot be read as a regular expression. Simplify it.", pattern));
    }
    return;
  }
  // A model that also takes images has its language model's modules a level down.
  constexpr std::string_view level = "language_model.";
  if (const std::size_t at = pattern.find(level); at != std::string::npos) pattern.erase(at, level.size());
  pattern = "*." + pattern + ".*";
  std::erase_if(modules, [&](const std::string& module) {
    return fnmatch(pattern.c_str(), ("." + module + ".").c_str(), 0) == 0;
  });
}

}  // namespace

Quantisation::Quantisation(const Json& config) {
  if (!config.is_object()) return;
  const Fields fields(config);
  format_ = format_of(fields);
  for (const char* key : {"ignore", "ignored_layers", "modules_to_not_convert", "exclude_modules"})
    std::ranges::copy(fields.words(key), std::back_inserter(exempt_));
}

std::vector<WeightFormat> Quantisation::formats_of(const std::string& module, std::int64_t layers) const {
  std::vector<std::string> quantised(layers);
  for (std::int64_t i = 0; i < layers; ++i) quantised[i] = fmt::format("model.layers.{}.{}", i, module);
  for (const std::string& pattern : exempt_) erase_matches(quantised, pattern);
  if (quantised.empty()) return {WeightFormat()};
  if (std::ssize(quantised) == layers) return {format_};
  return {format_, WeightFormat()};
}

}  // namespace tilewright::tuner
