// Lessons 1 to 5 as operations, for `tilewright.load`. Each default config is the lesson's own.
#include "../examples/01_vector_add.h"
#include "../examples/02_softmax.h"
#include "../examples/03_rms_norm.h"
#include "../examples/04_matmul.h"
#include "../examples/05_attention.h"
#include "tilewright/operation.h"

namespace tw = tilewright;

namespace {

tw::Operation describe_add(const char* name, decltype(lessons::add)* add) {
  const lessons::AddKnobs usual;
  const auto bind = [add](const tw::Operands& o, const tw::Knobs& c) {
    return add(o["x"], o["y"], o["out"], {c["block"], c["num_warps"]});
  };
  return tw::Operation({
      .name = name,
      .operands = {tw::input("x", {"M"}, tw::f32), tw::input("y", {"M"}, tw::f32),
                   tw::output("out", {"M"}, tw::f32)},
      .knobs = {{"block", {usual.block}}, {"num_warps", {usual.num_warps}}},
      .bind = bind,
  });
}

tw::Operation describe_matmul(const char* name, tw::BindFunction bind) {
  return tw::Operation({
      .name = name,
      .operands = {tw::input("a", {"M", "K"}, tw::bf16), tw::input("b", {"K", "N"}, tw::bf16),
                   tw::output("out", {"M", "N"}, tw::bf16)},
      .bind = std::move(bind),
  });
}

tw::Call bind_matmul(const tw::Operands& o, const tw::Knobs& /*c*/) {
  const auto knobs = lessons::MatmulKnobs::for_device(o["a"].device().properties());
  return lessons::matmul(o["a"], o["b"], o["out"], knobs);
}

tw::Call bind_matmul_with_pointers(const tw::Operands& o, const tw::Knobs& /*c*/) {
  return lessons::matmul_with_pointers(o["a"], o["b"], o["out"], {});
}

template <typename RowKnobs>
tw::Config row_config(const tw::Sizes& sizes, const tw::DeviceProperties& /*device*/) {
  const RowKnobs c = RowKnobs::for_columns(sizes.size("N"));
  return {{"rows", c.rows}, {"num_warps", c.num_warps}};
}

tw::Call bind_softmax(const tw::Operands& o, const tw::Knobs& c) {
  return lessons::softmax(o["x"], o["out"], {c["rows"], c["num_warps"]});
}

tw::Call bind_rms_norm(const tw::Operands& o, const tw::Knobs& c) {
  return lessons::rms_norm(o["x"], o["weight"], o.number("epsilon"), o["out"], {c["rows"], c["num_warps"]});
}

tw::Config attention_config(const tw::Sizes& /*sizes*/, const tw::DeviceProperties& device) {
  const auto c = lessons::AttentionKnobs::for_device(device);
  return {{"block_m", c.block_m},     {"block_n", c.block_n},       {"group_heads", c.group_heads},
          {"num_warps", c.num_warps}, {"num_stages", c.num_stages}, {"persistent", c.persistent ? 1 : 0}};
}

tw::Call bind_attention(const tw::Operands& o, const tw::Knobs& c) {
  return lessons::causal_attention(
      o["q"], o["k"], o["v"], o["out"],
      {c["block_m"], c["block_n"], c["group_heads"], c["num_warps"], c["num_stages"], c["persistent"] != 0});
}

}  // namespace

const tw::Operation add = describe_add("add", lessons::add);
TILEWRIGHT_EXPORT(add);
const tw::Operation add_with_pointers = describe_add("add_with_pointers", lessons::add_with_pointers);
TILEWRIGHT_EXPORT(add_with_pointers);
const tw::Operation matmul = describe_matmul("lesson_matmul", bind_matmul);
TILEWRIGHT_EXPORT(matmul);
const tw::Operation matmul_with_pointers = describe_matmul("matmul_with_pointers", bind_matmul_with_pointers);
TILEWRIGHT_EXPORT(matmul_with_pointers);

const tw::Operation softmax({
    .name = "softmax",
    .operands = {tw::input("x", {"M", "N"}, {tw::f32, tw::bf16}),
                 tw::output("out", {"M", "N"}, tw::like("x"))},
    .knobs = {{"rows", {1, 2, 4}}, {"num_warps", {4, 2, 8, 16}}},
    .bind = bind_softmax,
    .default_config = row_config<lessons::SoftmaxKnobs>,
});
TILEWRIGHT_EXPORT(softmax);

const tw::Operation rms_norm({
    .name = "rms_norm",
    .operands = {tw::input("x", {"M", "N"}, tw::bf16), tw::input("weight", {"N"}, tw::bf16),
                 tw::output("out", {"M", "N"}, tw::bf16)},
    .options = {{"epsilon", 1e-6}},
    .knobs = {{"rows", {1, 2, 4}}, {"num_warps", {4, 2, 8, 16}}},
    .bind = bind_rms_norm,
    .default_config = row_config<lessons::RmsNormKnobs>,
});
TILEWRIGHT_EXPORT(rms_norm);

const tw::Operation attention({
    .name = "attention",
    .operands = {tw::input("q", {"B", "H", "M", "D"}, {tw::bf16, tw::f16}),
                 tw::input("k", {"B", "H", "M", "D"}, tw::like("q")),
                 tw::input("v", {"B", "H", "M", "D"}, tw::like("q")),
                 tw::output("out", {"B", "H", "M", "D"}, tw::like("q"))},
    .knobs = {{"block_m", {64, 128}},
              {"block_n", {32, 64, 128}},
              {"group_heads", {8, 4, 1}},
              {"num_warps", {4, 8}},
              {"num_stages", {2, 3, 4}},
              {"persistent", {0, 1}}},
    .bind = bind_attention,
    .default_config = attention_config,
});
TILEWRIGHT_EXPORT(attention);
