#include <fmt/format.h>

#include "kernels/common/dot_product.h"
#include "kernels/gemm/router_gemm/shape.h"
#include "tilewright/error.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace kernels {
namespace {

RouterShape shape_of(const Sizes& sizes) { return {sizes.size("N"), sizes.size("K"), sizes.is_on("atomic")}; }

Call bind(const Operands& in, const Knobs& knobs) {
  const RouterTiling tiling = as_struct<RouterKnobs>(knobs).tiling;
  if (!in.is_on("atomic") && tiling.split_k > most_ordered_parts) {
    throw InputError(
        fmt::format("router_gemm: \"split_k\" is {}, but must be from 1 to {} unless the sums are atomic",
                    tiling.split_k, most_ordered_parts));
  }
  return bind_router_gemm(tiling, knobs.launch_options(), in.is_on("atomic"), in["x"], in["weight"],
                          in["out"]);
}

std::string refusal(const Operands& in) {
  if (!in.is_on("atomic") || in.dtype("out") == f32) return {};
  return fmt::format("out is {}, but atomic sums are kept in it, so it must be f32",
                     name_of(in.dtype("out")));
}

Reference reference(const Operands& in, std::string_view /*output*/, const Sample& sample) {
  const SumError error = f32_sum_error(in.size("K"));
  return products(
      sample, error, [&](std::int64_t m) { return in.row("x", m); },
      [&](std::int64_t n) { return in.row("weight", n); },
      [&](const Reference::Element& sum, std::int64_t m, std::int64_t n) {
        const double before = in.is_on("atomic") ? in.at("out", m, n) : 0;
        return Reference::Element{before + sum.value,
                                  sum.tolerance + (std::abs(before) * error.of_magnitudes)};
      });
}

}  // namespace

const Operation& router_gemm_operation() {
  static const Operation operation(planned(
      shape_of,
      {
          .name = "router_gemm",
          .summary = "16-bit activations [M, K] times a router's weights [N, K], for a small N and a long K",
          .operands = {input("x", {"M", "K"}, {bf16, f16}), input("weight", {"N", "K"}, like("x")),
                       output("out", {"M", "N"}, {f32, f16, bf16}).updated_if([](const Sizes& sizes) {
                         return sizes.is_on("atomic");
                       })},
          .symbols = {{"N", 256, "columns of the output"}, {"K", 7168, "columns of the activations"}},
          .options = {{"atomic", false, "1 to add the parts of K to the output atomically"}},
          .bind = bind,
          .refusal = refusal,
          .reference = reference,
          .flops = "2 * M * N * K",
          .file_names = {{"router_gemm,N={N},K={K},atomic={atomic},device_name={device},dtype={dtype}.json"}},
      }));
  return operation;
}

}  // namespace kernels

void router_gemm(const Stream& stream, const TensorView& x, const TensorView& weight, const TensorView& out,
                 const RouterGemmOptions& options) {
  kernels::router_gemm_operation()(stream, {x, weight, out}, {{"atomic", options.atomic}}, options.config);
}

}  // namespace tilewright
