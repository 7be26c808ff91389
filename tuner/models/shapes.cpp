#include "tuner/models/shapes.h"

#include <fmt/format.h>

#include <algorithm>

#include "dsl/operation/shape_record.h"
#include "runtime/support/log.h"
#include "tilewright/error.h"
#include "tuner/models/kernels.h"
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

Parallelism parallelism_of(const ShapeRequest& request) {
  const int tp_size = request.tp_size.value_or(default_tp_size);
  const int ep_size = request.ep_size.value_or(request.enable_expert_parallel ? tp_size : 1);
  if (tp_size % ep_size != 0)
    throw UsageError(
        fmt::format("--ep-size is {}, but must divide --tp-size, which is {}", ep_size, tp_size));
  return {tp_size, ep_size};
}

void warn_left_out(const std::string& what) { detail::warn_once("left out " + what, "leaving out " + what); }

/// Layers with the same kernel and flags share an entry.
void add(std::vector<ChosenShape>& shapes, const Subject& subject, const std::string& layer) {
  const auto same = std::ranges::find_if(shapes, [&](const ChosenShape& shape) {
    return shape.subject.kernel == subject.kernel && shape.subject.parameters == subject.parameters;
  });
  if (same == shapes.end()) {
    shapes.push_back({subject, layer});
  } else if ((", " + same->layers + ",").find(", " + layer + ",") == std::string::npos) {
    same->layers += ", " + layer;
  }
}

Flags sizes(std::int64_t n, std::int64_t k) { return {{"N", std::to_string(n)}, {"K", std::to_string(k)}}; }

void add_or_leave_out(std::vector<ChosenShape>& shapes, const Subject& subject, const std::string& layer) {
  try {
    workload_of(subject);
    add(shapes, subject, layer);
  } catch (const Error& refusal) {
    warn_left_out(fmt::format("{}: {}", layer, refusal.what()));
  }
}

/// A form, such as `block_fp8_linear`, is tuned as the kernel whose files it reads.
std::string owner_of(const std::string& operation) {
  for (const LibraryKernel& kernel : library_kernels()) {
    for (const auto& [option, form] : kernel.operation.description().forms) {
      if (form->description().name == operation) return kernel.name;
    }
  }
  return operation;
}

/// The user's flags go before the recorded ones.
std::vector<ChosenShape> of_record(const ShapeRequest& request, const std::string& only_kernel) {
  std::vector<ChosenShape> shapes;
  for (auto& [operation, flags] : detail::read_shapes(request.record)) {
    const std::string kernel = owner_of(operation);
    if (!only_kernel.empty() && kernel != only_kernel) continue;
    Subject subject = request.subject;
    subject.kernel = kernel;
    subject.parameters.merge(flags);
    add_or_leave_out(shapes, subject, "recorded " + operation);
  }
  if (shapes.empty())
    throw UsageError(fmt::format(
        "{} has no usable shape of {}. To take other kernels, name one, or give no kernel's flags.",
        request.record, only_kernel.empty() ? "any kernel" : only_kernel));
  return shapes;
}

std::vector<ChosenShape> of_every_kernel(const Model& model, std::int64_t tp_size) {
  std::vector<ChosenShape> shapes;
  const auto add_layer = [&](const auto& layer) {
    if (const std::optional<Subject> subject = kernel_for(model, layer))
      return add_or_leave_out(shapes, *subject, layer.layer);
    warn_left_out(
        fmt::format("{}: no kernel takes its weights, which are {}", layer.layer, layer.format.name));
  };
  for (const Weight& weight : model.weights) {
    add_layer(weight);
    if (const std::optional<Subject> subject = quantiser_for(model, weight))
      add_or_leave_out(shapes, *subject, "the input of " + weight.layer);
    if (const std::optional<Subject> subject = source_of(model, weight))
      add_or_leave_out(shapes, *subject, "the input of " + weight.layer);
  }
  for (const Experts& experts : model.experts) add_layer(experts);
  if (model.routed_experts > 0) {
    Subject router{"router_gemm", sizes(model.routed_experts, model.hidden)};
    router.parameters["dtype"] = model.dtype;
    add_or_leave_out(shapes, router, "router");
  }
  if (!model.routing.empty()) add_or_leave_out(shapes, {"route_experts", model.routing}, "router");
  if (std::ranges::count(model.weights, Weight::Source::norm, &Weight::source) > 0)
    add_or_leave_out(shapes, {"add_rms_norm", {{"N", std::to_string(model.hidden)}, {"dtype", model.dtype}}},
                     "the last norm");
  for (const Attention& attention : model.attention) {
    for (const Subject& subject : kernels_for(model, attention))
      add_or_leave_out(shapes, subject, attention.layer);
  }
  for (const HeadWeights& weights : model.head_weights)
    add_or_leave_out(shapes, kernel_for(model, weights), weights.layer);
  if (model.vocabulary > 0) {
    // The engines pad the vocabulary to a multiple of 64.
    add_layer(Weight{"lm_head", (model.vocabulary + 63) / 64 * 64 / tp_size, model.hidden});
    add_or_leave_out(shapes, {"token_logprobs", {{"vocab", std::to_string(model.vocabulary)}}}, "logits");
    add_or_leave_out(shapes, {"sample_tokens", {{"V", std::to_string(model.vocabulary)}}}, "logits");
  }
  return shapes;
}

/// The user's flags stay, and so can add a shared expert, or quantise a checkpoint as it loads. If the
/// checkpoint is for another kernel, only the sizes carry over.
class OneKernel {
 public:
  OneKernel(const ShapeRequest& request, const Model& model)
      : request_(request), model_(model), kernel_(kernel_of(request.subject)) {}

  std::vector<ChosenShape> shapes() {
    if (kernel_.has_flag("E") && kernel_.has_flag("H")) {
      for (const Experts& experts : model_.experts) add_experts(experts);
    } else if (kernel_.name == "router_gemm") {
      if (model_.routed_experts > 0) take(sizes(model_.routed_experts, model_.hidden), "router");
    } else if (kernel_.has_flag("key-size")) {
      for (const Attention& attention : model_.attention) add_attention(attention);
    } else if (is_for_linear_layers()) {
      for (const Weight& weight : model_.weights) add_weight(weight);
    } else {
      for (const auto& [own, layers] : of_every_kernel(model_, parallelism_of(request_).tp_size)) {
        if (own.kernel == kernel_.name) take(own.parameters, layers);
      }
      if (shapes_.empty())
        throw UsageError(
            fmt::format("--model and --tp-size give no shape of {}. Give its flags.", kernel_.name));
    }
    if (!shapes_.empty()) return shapes_;
    throw UsageError(fmt::format("{} has no {} for {}, so leave that out",
                                 request_.model.empty() ? "--tp-size alone" : request_.model,
                                 kernel_.has_flag("key-size") ? "attention" : "experts", kernel_.name));
  }

 private:
  bool is_for_linear_layers() const {
    return kernel_.has_flag("K") && !kernel_.has_flag("heads") &&
           (kernel_.has_flag("N") || kernel_.name.ends_with("_quant"));
  }

  bool is_given(const std::string& flag) const { return request_.subject.parameters.contains(flag); }

  void take(const Flags& flags, const std::string& layer) {
    Subject subject = request_.subject;
    for (const auto& flag : flags) {
      if (kernel_.has_flag(flag.first)) subject.parameters.insert(flag);
    }
    add(shapes_, subject, layer);
  }

  void add_weight(const Weight& weight) {
    const bool is_quantiser = !kernel_.has_flag("N");
    const std::optional<Subject> own =
        is_quantiser ? quantiser_for(model_, weight) : kernel_for(model_, weight);
    if (own && own->kernel == kernel_.name && !is_given("format")) {
      Flags flags = own->parameters;
      if (is_given("dtype")) flags.erase("out-dtype");
      return take(flags, weight.layer);
    }
    if (kernel_.has_flag("format") && !is_given("format")) {
      if (std::ranges::any_of(model_.weights, [](const Weight& each) {
            return each.format.kind == WeightFormat::Kind::weight_only;
          }))
        return;
      throw UsageError(fmt::format(
          "{} has no linear layer that is packed for {}. Give --format, and any --group-size and --zeros.",
          request_.model, kernel_.name));
    }
    Flags flags = sizes(weight.n, weight.k);
    if (weight.format.kind == WeightFormat::Kind::block) {
      flags["block-n"] = std::to_string(weight.format.block_n);
      flags["block-k"] = std::to_string(weight.format.block_k);
    }
    take(flags, weight.layer);
  }

  void add_experts(Experts experts) {
    if (experts.top_k == 0 && !is_given("top-k"))
      throw UsageError(fmt::format("{} has no \"num_experts_per_tok\", so give --top-k", request_.model));
    const std::string stored = experts.format.name;
    if (is_given("format") || (is_given("scales") && experts.format.kind != WeightFormat::Kind::block))
      experts.format = {};
    const std::optional<Subject> own = kernel_for(model_, experts);
    if (!own || (own->kernel != kernel_.name && !is_given("format"))) {
      throw UsageError(fmt::format("the experts of {} are {}, which {} does not take. Give {}.",
                                   request_.model, stored.empty() ? "not quantised" : stored, kernel_.name,
                                   kernel_.has_flag("format") ? "--format" : "--scales, and --weight-dtype"));
    }
    take(own->parameters, experts.layer);
  }

  void add_attention(const Attention& attention) {
    for (const Subject& own : kernels_for(model_, attention)) {
      if (own.kernel == kernel_.name) take(own.parameters, attention.layer);
    }
  }

  const ShapeRequest& request_;
  const Model& model_;
  const LibraryKernel& kernel_;
  std::vector<ChosenShape> shapes_;
};

}  // namespace

std::vector<ChosenShape> chosen_shapes(const ShapeRequest& request) {
  ShapeRequest common = request;
  common.subject.kernel = kernel_name(request);
  const Flags& given = request.subject.parameters;
  const bool has_dimensions = given.contains("N") || given.contains("K");
  const bool takes_all = request.subject.kernel.empty() && given.empty() && request.input_type.empty() &&
                         !request.takes_one_kernel;
  if (!request.record.empty()) return of_record(request, takes_all ? "" : common.subject.kernel);
  if (request.model.empty() && (has_dimensions || !request.has_model())) return {{common.subject}};
  if (has_dimensions) throw UsageError("--model gives the shapes, so leave out --N and --K");

  const Parallelism parallelism = parallelism_of(request);
  if (request.model.empty()) return OneKernel(common, upstream_model(parallelism)).shapes();
  const Model model = read_model(request.model, parallelism);
  for (const std::string& layer : model.left_out) warn_left_out(layer);
  if (takes_all) return of_every_kernel(model, parallelism.tp_size);
  return OneKernel(common, model).shapes();
}

}  // namespace tilewright::tuner
