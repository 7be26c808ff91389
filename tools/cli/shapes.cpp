#include "tools/cli/shapes.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/cli/common.h"
#include "tuner/models/model.h"

namespace tilewright::cli {
namespace {

std::string kernel_name(const Options& options) {
  if (options.input_type.empty()) return chosen_kernel(options).name;
  std::string name = fmt::format("block_{}_matmul", options.input_type);
  if (!options.kernel.empty() && options.kernel != name) {
    throw UsageError(fmt::format("--input-type {} means the kernel {}, not {}. Give one or the other.",
                                 options.input_type, name, options.kernel));
  }
  return name;
}

bool has_flag(const tuner::LibraryKernel& kernel, std::string_view flag) {
  return std::ranges::count(kernel.parameters, flag, &tuner::Parameter::name) > 0;
}

const tuner::Experts& experts_of(const Options& options, const tuner::Model& model) {
  if (model.experts) return *model.experts;
  throw UsageError(fmt::format("{} has no experts, so leave out {}", options.model, options.kernel));
}

void add_quantisation(Options& options, const tuner::Model& model) {
  const std::string& method = model.quant_method;
  if (method.empty() || options.parameters.contains("scales")) return;
  const bool is_by_blocks = model.scale_block && (method == "fp8" || method == "blockwise_int8");
  if (!is_by_blocks && method != "w8a8_int8" && method != "w8a8_fp8") {
    throw UsageError(
        fmt::format("{} is quantised by \"{}\", which does not say how its experts are scaled. Give "
                    "--scales, and --weight-dtype.",
                    options.model, method));
  }
  options.parameters["scales"] = is_by_blocks ? "block" : "channel";
  if (method.ends_with("int8")) options.parameters.emplace("weight-dtype", "i8");
}

/// Flags that were given stay, since an engine may add a shared expert to the routed ones.
ChosenShape with_experts(Options options, const tuner::Model& model) {
  const auto& [count, intermediate, hidden, top_k] = experts_of(options, model);
  if (top_k == 0 && !options.parameters.contains("top-k"))
    throw UsageError(fmt::format("{} has no \"num_experts_per_tok\", so give --top-k", options.model));
  for (const auto& [flag, value] :
       {std::pair{"E", count}, {"N", intermediate}, {"H", hidden}, {"top-k", top_k}})
    options.parameters.emplace(flag, std::to_string(value));
  add_quantisation(options, model);
  return {options, "experts"};
}

}  // namespace

std::vector<ChosenShape> chosen_shapes(const Options& options) {
  Options common = options;
  common.kernel = kernel_name(options);
  const bool has_dimensions = options.parameters.contains("N") || options.parameters.contains("K");
  if (options.model.empty() && (has_dimensions || !options.tp_size)) return {{common}};
  if (has_dimensions) throw UsageError("--model gives the shapes, so leave out --N and --K");

  const tuner::LibraryKernel& kernel = chosen_kernel(common);
  const bool takes_experts = has_flag(kernel, "E");
  if (!takes_experts && (!has_flag(kernel, "N") || !has_flag(kernel, "K"))) {
    throw UsageError(
        fmt::format("--model and --tp-size give --N and --K, and {} does not take both", kernel.name));
  }
  const std::int64_t tp_size = options.tp_size.value_or(default_tp_size);
  const tuner::Model model =
      options.model.empty() ? tuner::upstream_model(tp_size) : tuner::read_model(options.model, tp_size);
  if (model.scale_block && has_flag(kernel, "block-n")) {
    common.parameters.emplace("block-n", std::to_string(model.scale_block->n));
    common.parameters.emplace("block-k", std::to_string(model.scale_block->k));
  }
  if (takes_experts) return {with_experts(common, model)};
  std::vector<ChosenShape> shapes;
  std::vector<tuner::WeightShape> weights = model.weights;
  if (kernel.name == "router_gemm")
    weights = {{experts_of(common, model).count, experts_of(common, model).hidden, "router"}};
  for (const tuner::WeightShape& weight : weights) {
    common.parameters["N"] = std::to_string(weight.n);
    common.parameters["K"] = std::to_string(weight.k);
    shapes.push_back({common, weight.layers});
  }
  return shapes;
}

}  // namespace tilewright::cli
