#include "kernels/layers/rope_concat/host.h"

#include <fmt/format.h>

#include "dsl/operation/operand_checker.h"
#include "kernels/common/choice.h"

namespace tilewright {
namespace kernels {
namespace {

constexpr OperandChecker checker("rope_concat");
constexpr std::int64_t max_heads = 1024;
constexpr std::int64_t max_head_width = 4096;

/// The names of one side's operands.
struct Names {
  std::string_view nope, pe, out;
};

std::int64_t heads_of(std::string_view name, const TensorView& out) {
  if (out.rank() != 3) {
    checker.fail(fmt::format("{} must be [T, H, D + R], but its shape is {}", name, out.shape().to_string()));
  }
  checker.require_within("the number of heads", out.shape()[1], 0, max_heads);
  return out.shape()[1];
}

bool shares_pe(const RopeHeads& side) {
  return side.pe.rank() == 3 && side.pe.shape()[1] == 1 && side.out.shape()[1] != 1;
}

RopeSide check_side(const Names& names, const RopeHeads& side, std::int64_t tokens, const RopeShape& shape) {
  const std::int64_t heads = side.out.shape()[1], d = shape.nope_width, r = shape.pe_width;
  checker.require_array(names.out, side.out, shape.dtype, "[T, H, D + R]", {tokens, heads, d + r});
  checker.require_array(names.pe, side.pe, shape.dtype, "[T, H or 1, R]",
                        {tokens, shares_pe(side) ? 1 : heads, r});
  if (side.nope) {
    checker.require_array(names.nope, *side.nope, shape.dtype, "[T, H, D]", {tokens, heads, d});
  } else if (d > 0) {
    checker.fail(fmt::format("{} is missing, but D is {}", names.nope, d));
  }
  checker.require_distinct_elements(names.out, side.out);

  Shape strides = side.pe.strides();
  if (shares_pe(side)) strides[1] = 0;
  const TensorView nope_out = side.out.slice(2, 0, d);
  return {side.nope && d > 0 ? *side.nope : nope_out,
          {side.pe.device(), side.pe.data(), shape.dtype, {tokens, heads, r}, strides},
          nope_out,
          side.out.slice(2, d, d + r)};
}

}  // namespace

RopeOperands RopeOperands::check(const TensorView& positions, const TensorView& cos_sin, const RopeHeads& q,
                                 const RopeHeads& k, bool interleaved) {
  const std::int64_t tokens = checker.vector("positions", positions, positions.dtype() == i32 ? i32 : i64);
  const std::int64_t r = checker.matrix("cos_sin", cos_sin, {f32, f16, bf16}).shape()[1];
  if (r == 0 || r % 2 != 0) {
    checker.fail(fmt::format("cos_sin has {} columns, but must have as many sines as cosines, and some", r));
  }
  const RopeShape shape{.q_heads = heads_of("q_out", q.out),
                        .k_heads = heads_of("k_out", k.out),
                        .nope_width = q.nope && q.nope->rank() > 0 ? q.nope->shape()[-1] : 0,
                        .pe_width = r,
                        .shares_k_pe = shares_pe(k),
                        .interleaved = interleaved,
                        .dtype = q.pe.dtype()};
  if (shape.dtype != f16 && shape.dtype != bf16 && shape.dtype != f32) {
    checker.fail(fmt::format("q_pe is {}, but must be f16 or bf16 or f32", name_of(shape.dtype)));
  }
  checker.require_within("D + R", shape.nope_width + r, 2, max_head_width);
  checker.require_within("T * (H + Hk)", tokens * (shape.q_heads + shape.k_heads), 0, max_extent);
  return {positions, cos_sin, check_side({"q_nope", "q_pe", "q_out"}, q, tokens, shape),
          check_side({"k_nope", "k_pe", "k_out"}, k, tokens, shape), shape};
}

Call RopeOperands::bind(const RopeKnobs& knobs) const {
  return bind_rope_concat(knobs.rows, knobs.num_warps, shape.interleaved, positions, cos_sin, q, k);
}

}  // namespace kernels

void rope_concat(const Stream& stream, const TensorView& positions, const TensorView& cos_sin,
                 const RopeHeads& q, const RopeHeads& k, const RopeConcatOptions& options) {
  const auto operands = kernels::RopeOperands::check(positions, cos_sin, q, k, options.interleaved);
  const auto knobs = kernels::choose_knobs(operands.shape, operands.traits(), stream.device(),
                                           positions.shape()[0], options.config);
  if (q.out.shape().size() + k.out.shape().size() != 0) operands.bind(knobs).launch(stream);
}

}  // namespace tilewright
