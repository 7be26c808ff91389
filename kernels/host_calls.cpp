#include "kernels/host_calls.h"

#include <fmt/format.h>

#include "tilewright/error.h"
#include "tilewright/kernels.h"

namespace tilewright::kernels {
namespace {

using Names = std::set<std::string>;

void require_known(const LibraryKernel& kernel, const Names& given, const Names& known) {
  for (const std::string& option : given) {
    if (known.contains(option)) continue;
    throw InputError(fmt::format("{} has no host option \"{}\". It has {}.", kernel.name, option,
                                 known.empty() ? "none" : fmt::format("{}", fmt::join(known, ", "))));
  }
}

tuner::HostCall block_fp8_call(const Arguments& arguments, const Names& given) {
  const BlockFp8MatmulOptions options{.block_n = arguments.block_size("block-n"),
                                      .block_k = arguments.block_size("block-k"),
                                      .batch_invariant = given.contains("batch-invariant"),
                                      .dependent_launch = given.contains("dependent-launch"),
                                      .constant_weights = given.contains("constant-weights")};
  return [options, is_linear = given.contains("linear")](const Stream& stream,
                                                         std::span<const TensorView> views) {
    const TensorView &a = views[0], &b = views[1], &a_scale = views[2], &b_scale = views[3], &out = views[4];
    if (!is_linear) return block_fp8_matmul(stream, a, b, a_scale, b_scale, out, options);
    block_fp8_linear(stream, TensorView::placeholder(out.dtype(), a.shape()), b, b_scale, out, {a, a_scale},
                     options);
  };
}

}  // namespace

tuner::HostCall host_call(const LibraryKernel& kernel, const std::map<std::string, std::string>& flags,
                          const Names& options) {
  if (kernel.name != "block_fp8_matmul") {
    require_known(kernel, options, {});
    return {};
  }
  require_known(kernel, options, {"batch-invariant", "constant-weights", "dependent-launch", "linear"});
  std::map<std::string, std::string> values = flags;
  for (const Parameter& parameter : kernel.parameters)
    values.emplace(parameter.name, parameter.default_value);
  return block_fp8_call(Arguments(std::move(values)), options);
}

}  // namespace tilewright::kernels
