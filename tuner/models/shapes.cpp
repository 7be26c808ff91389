#include "tuner/models/shapes.h"

#include <fmt/format.h>

#include "tuner/models/model.h"
#include "tuner/operations/catalog.h"
#include "tuner/usage.h"

namespace tilewright::tuner {
namespace {

std::string kernel_name(const ShapeRequest& request) {
  if (request.input_type.empty()) return kernel_of(request.subject).name;
  std::string name = fmt::format("block_{}_matmul", request.input_type);
  if (!request.subject.kernel.empty() && request.subject.kernel != name) {
    throw UsageError(fmt::format("--input-type {} means the kernel {}, not {}. Give one or the other.",
                                 request.input_type, name, request.subject.kernel));
  }
  return name;
}

const Experts& experts_of(const ShapeRequest& request, const Model& model) {
  if (model.experts) return *model.experts;
  throw UsageError(fmt::format("{} has no experts, so leave out {}", request.model, request.subject.kernel));
}

void add_quantisation(ShapeRequest& request, const Model& model) {
  const std::string& method = model.quant_method;
  if (method.empty() || request.subject.parameters.contains("scales")) return;
  const bool is_by_blocks = model.scale_block && (method == "fp8" || method == "blockwise_int8");
  if (!is_by_blocks && method != "w8a8_int8" && method != "w8a8_fp8") {
    throw UsageError(
        fmt::format("{} is quantised by \"{}\", which does not say how its experts are scaled. Give "
                    "--scales, and --weight-dtype.",
                    request.model, method));
  }
  request.subject.parameters["scales"] = is_by_blocks ? "block" : "channel";
  if (method.ends_with("int8")) request.subject.parameters.emplace("weight-dtype", "i8");
}

/// Flags that were given stay, since an engine may add a shared expert to the routed ones.
ChosenShape with_experts(ShapeRequest request, const Model& model) {
  const auto& [count, intermediate, hidden, top_k] = experts_of(request, model);
  if (top_k == 0 && !request.subject.parameters.contains("top-k"))
    throw UsageError(fmt::format("{} has no \"num_experts_per_tok\", so give --top-k", request.model));
  for (const auto& [flag, value] :
       {std::pair{"E", count}, {"N", intermediate}, {"H", hidden}, {"top-k", top_k}})
    request.subject.parameters.emplace(flag, std::to_string(value));
  if (!request.subject.parameters.contains("format")) add_quantisation(request, model);
  return {request.subject, "experts"};
}

}  // namespace

std::vector<ChosenShape> chosen_shapes(const ShapeRequest& request) {
  ShapeRequest common = request;
  common.subject.kernel = kernel_name(request);
  const bool has_dimensions =
      request.subject.parameters.contains("N") || request.subject.parameters.contains("K");
  if (request.model.empty() && (has_dimensions || !request.tp_size)) return {{common.subject}};
  if (has_dimensions) throw UsageError("--model gives the shapes, so leave out --N and --K");

  const LibraryKernel& kernel = kernel_of(common.subject);
  const bool takes_experts = kernel.has_flag("E");
  if (!takes_experts && (!kernel.has_flag("N") || !kernel.has_flag("K"))) {
    throw UsageError(
        fmt::format("--model and --tp-size give --N and --K, and {} does not take both", kernel.name));
  }
  if (kernel.has_flag("format") && !request.subject.parameters.contains("format")) {
    throw UsageError(fmt::format(
        "--model gives {} only its shapes. Give --format too, and any --group-size, --zeros and --dtype.",
        kernel.name));
  }
  const std::int64_t tp_size = request.tp_size.value_or(default_tp_size);
  const Model model = request.model.empty() ? upstream_model(tp_size) : read_model(request.model, tp_size);
  if (model.scale_block && kernel.has_flag("block-n")) {
    common.subject.parameters.emplace("block-n", std::to_string(model.scale_block->n));
    common.subject.parameters.emplace("block-k", std::to_string(model.scale_block->k));
  }
  if (takes_experts) return {with_experts(common, model)};
  std::vector<ChosenShape> shapes;
  std::vector<WeightShape> weights = model.weights;
  if (kernel.name == "router_gemm")
    weights = {{experts_of(common, model).count, experts_of(common, model).hidden, "router"}};
  for (const WeightShape& weight : weights) {
    common.subject.parameters["N"] = std::to_string(weight.n);
    common.subject.parameters["K"] = std::to_string(weight.k);
    shapes.push_back({common.subject, weight.layers});
  }
  return shapes;
}

}  // namespace tilewright::tuner
