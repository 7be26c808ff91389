#include "kernels/common/shape_workload.h"
#include "kernels/common/workload_operands.h"
#include "kernels/layers/rope_concat/host.h"
#include "kernels/layers/rope_concat/reference.h"
#include "kernels/library/library.h"

namespace tilewright::kernels {
namespace {

enum Position : std::uint8_t { positions, cos_sin, q_nope, q_pe, k_nope, k_pe, q_out, k_out };

constexpr std::int64_t table_rows = 4096;

class RopeWorkload : public ShapeWorkload<RopeShape> {
 public:
  explicit RopeWorkload(const Arguments& arguments)
      : ShapeWorkload({.q_heads = arguments.block_size("heads"),
                       .k_heads = arguments.block_size("kv-heads"),
                       .nope_width = arguments.extent("nope-dim"),
                       .pe_width = arguments.block_size("rope-dim"),
                       .shares_k_pe = arguments.choice("k-pe", {"own", "shared"}) == "shared" &&
                                      arguments.extent("kv-heads") > 1,
                       .interleaved = arguments.choice("pairs", {"neox", "interleaved"}) == "interleaved",
                       .dtype = arguments.dtype("dtype")}),
        table_dtype_(arguments.dtype("table-dtype")),
        position_dtype_(arguments.dtype("index-dtype")) {}

  std::vector<tuner::Operand> operands(std::int64_t m) const override {
    const tuner::RandomValues values{0.001, 1};
    const std::int64_t d = shape().nope_width, r = shape().pe_width;
    const DType dtype = shape().dtype;
    return {{"positions", position_dtype_, 1, m, tuner::RandomValues{1, table_rows - 1, false}},
            {"cos_sin", table_dtype_, table_rows, r, values},
            {"q_nope", dtype, m, shape().q_heads * d, values},
            {"q_pe", dtype, m, shape().q_heads * r, values},
            {"k_nope", dtype, m, shape().k_heads * d, values},
            {"k_pe", dtype, m, k_pe_heads() * r, values},
            {"q_out", dtype, m, shape().q_heads * (d + r)},
            {"k_out", dtype, m, shape().k_heads * (d + r)}};
  }

  double flops(std::int64_t m) const override {
    return 3 * static_cast<double>(m) *
           static_cast<double>((shape().q_heads + k_pe_heads()) * shape().pe_width);
  }

  /// A token reads one row of the table.
  double bytes_moved(std::int64_t m) const override {
    const std::int64_t unread = std::max<std::int64_t>(table_rows - m, 0) * shape().pe_width;
    return ShapeWorkload::bytes_moved(m) - static_cast<double>(unread * size_in_bytes(table_dtype_));
  }

  void validate(std::span<const TensorView> views) const override { check(views); }

  tuner::Launches bind(const Config& config, std::span<const TensorView> views) const override {
    return check(views).bind(Knobs::from_entry(config));
  }

  tuner::Reference reference(std::span<const tuner::HostMatrix* const> inputs, int output,
                             const tuner::Sample& sample, DeviceKind /*device*/) const override {
    const bool is_q = output == 0;
    return rope_concat_reference(
        {*inputs[positions], *inputs[cos_sin], *inputs[is_q ? q_nope : k_nope], *inputs[is_q ? q_pe : k_pe]},
        shape().nope_width, shape().interleaved, sample);
  }

 protected:
  Traits traits() const override { return check(placeholders(1)).traits(); }

 private:
  std::int64_t k_pe_heads() const { return shape().shares_k_pe ? 1 : shape().k_heads; }

  RopeOperands check(std::span<const TensorView> views) const {
    const auto parted = [&](Position which, std::int64_t heads) {
      return with_columns_parted(views[which], heads);
    };
    const std::int64_t h = shape().q_heads, hk = shape().k_heads;
    return RopeOperands::check(
        only_row(views[positions]), views[cos_sin], {parted(q_nope, h), parted(q_pe, h), parted(q_out, h)},
        {parted(k_nope, hk), parted(k_pe, k_pe_heads()), parted(k_out, hk)}, shape().interleaved);
  }

  DType table_dtype_;
  DType position_dtype_;
};

}  // namespace

LibraryKernel describe_rope_concat() {
  return {"rope_concat",
          "rotates the positional parts of M tokens' queries and keys, and joins each to its other part",
          {{"heads", "16", "heads of the queries"},
           {"kv-heads", "1", "heads of the keys"},
           {"nope-dim", "128", "elements of a head that are only copied"},
           {"rope-dim", "64", "elements of a head that are rotated"},
           {"k-pe", "own", "the positional part of each of the keys' heads: own or shared"},
           {"pairs", "neox", "how rotated elements are paired: neox or interleaved"},
           {"dtype", "bf16", "type of the inputs"},
           {"table-dtype", "f32", "type of the cosines and sines"},
           index_dtype_parameter("i64")},
          create_workload<RopeWorkload>};
}

}  // namespace tilewright::kernels
