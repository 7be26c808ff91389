#include <fmt/format.h>

#include "kernels/common/dot_product.h"
#include "kernels/common/integers.h"
#include "kernels/common/launch_options.h"
#include "kernels/common/view_arguments.h"
#include "kernels/gemm/router_gemm/shape.h"
#include "tilewright/error.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace kernels {
namespace {

Tile product(const RouterTiling& c, const View& x, const View& weight, const Index& m, const Index& n,
             const Range& steps) {
  Tile acc = zeros({c.block_m, c.block_n}, f32);
  for (const Index& k : steps)
    acc += dot(x.load({m, k}, {c.block_m, c.block_k}), weight.load({n, k}, {c.block_n, c.block_k}).t());
  return acc;
}

void sum_in_order(const RouterTiling& c, const View& x, const View& weight, const View& out) {
  for (const auto& [m, n] : tiles_of(out, {c.block_m, c.block_n})) {
    const Range steps = range(0, x.extent(1), c.block_k).split(c.split_k);
    out.store({m, n}, product(c, x, weight, m, n, steps).to(out.dtype()));
  }
}

void sum_atomically(const RouterTiling& c, const View& x, const View& weight, const View& out) {
  const std::int64_t depth = known_extent(x, 1);
  const std::int64_t each = round_up(std::max<std::int64_t>(ceil_div(depth, c.split_k), 1), c.block_k);
  const Index share = std::in_range<int>(each) ? Index(static_cast<int>(each)) : Index(each);
  for (const auto& [part, m, n] :
       tiles_of({ceil_div(depth, each), out.extent(0), out.extent(1)}, {1, c.block_m, c.block_n})) {
    const Index first = part * share;
    out.atomic(Atomic::add, {m, n}, product(c, x, weight, m, n, range(first, first + share, c.block_k)));
  }
}

RouterShape shape_of(const Sizes& sizes) { return {sizes.size("N"), sizes.size("K"), sizes.is_on("atomic")}; }

Call bind(const Operands& in, const Knobs& knobs) {
  static const auto ordered = kernel("router_gemm", sum_in_order);
  static const auto atomic = kernel("router_gemm_atomic", sum_atomically);
  const RouterTiling tiling = as_struct<RouterKnobs>(knobs).tiling;
  if (!in.is_on("atomic") && tiling.split_k > most_ordered_parts) {
    throw InputError(
        fmt::format("router_gemm: \"split_k\" is {}, but must be from 1 to {} unless the sums are atomic",
                    tiling.split_k, most_ordered_parts));
  }
  return (in.is_on("atomic") ? atomic : ordered)
      .bind(launch_options(in, knobs), tiling, with_known_width(in["x"]),
            as_weights(in, tiling.block_m, with_known_shape(in["weight"])), with_known_width(in["out"]));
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
          .options = {{"atomic", false, "1 to add the parts of K to the output atomically"},
                      host_option("dependent_launch"),
                      host_option("constant_weights")},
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
  kernels::router_gemm_operation()(stream, {x, weight, out},
                                   {{"atomic", options.atomic},
                                    {"dependent_launch", options.dependent_launch},
                                    {"constant_weights", options.constant_weights}},
                                   options.config);
}

}  // namespace tilewright
