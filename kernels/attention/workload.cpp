#include <cmath>

#include "dsl/operation/operand_checker.h"
#include "kernels/attention/host.h"
#include "kernels/attention/reference.h"
#include "kernels/common/shape_workload.h"
#include "kernels/common/workload_operands.h"
#include "kernels/library/library.h"
#include "tuner/measure/random.h"

namespace tilewright::kernels {
namespace {

/// With MLA there is no `v`. The output and the scratch come last.
enum Position : std::uint8_t { q, kv_indptr, kv_indices, k, v };

/// [count * heads, columns] as [count, heads, columns].
TensorView with_heads(const TensorView& matrix, std::int64_t heads) {
  const Shape& strides = matrix.strides();
  return {matrix.device(),
          matrix.data(),
          matrix.dtype(),
          {matrix.shape()[0] / heads, heads, matrix.shape()[1]},
          {heads * strides[0], strides[0], strides[1]}};
}

/// M is the number of requests. Their tokens are scattered over the pool.
class AttentionWorkload : public ShapeWorkload<AttentionShape> {
 public:
  explicit AttentionWorkload(const Arguments& arguments)
      : ShapeWorkload({{},
                       arguments.block_size("heads"),
                       arguments.block_size("kv-heads"),
                       arguments.block_size("key-size"),
                       arguments.block_size("value-size"),
                       arguments.is_on("mla")}),
        dtype_(arguments.dtype("dtype")),
        index_dtype_(arguments.dtype("index-dtype")),
        length_(arguments.extent("length")),
        spread_(std::min(arguments.extent("spread"), length_)),
        slots_(arguments.extent("slots")),
        logit_cap_(arguments.amount("logit-cap")) {}

  std::vector<tuner::Operand> operands(std::int64_t m) const override {
    constexpr std::int64_t most_tokens = 1 << 26;
    if (m > max_attention_batch || m * length_ > most_tokens) {
      throw InputError(fmt::format("M is {} and --length {}, but the limits are {} requests and {} tokens", m,
                                   length_, max_attention_batch, most_tokens));
    }
    std::vector<tuner::Operand> all = without_indices(m);
    // Of two neighbours, one is as much longer as the other is shorter.
    tuner::Random random(1);
    std::vector<double>& starts = all[kv_indptr].content.emplace();
    for (std::int64_t b = 0; b <= m; ++b) {
      const auto excess = static_cast<std::int64_t>(b % 2 == 1 && b < m ? random.next() % (spread_ + 1) : 0);
      starts.push_back(static_cast<double>(b * length_ + excess));
    }
    constexpr std::int64_t prime = 1'000'003;
    std::vector<double>& slots = all[kv_indices].content.emplace();
    for (std::int64_t i = 0; i < m * length_; ++i)
      slots.push_back(static_cast<double>(i * prime % slot_count(m)));
    return all;
  }

  std::vector<TensorView> placeholders(std::int64_t m) const override {
    std::vector<TensorView> views;
    for (const tuner::Operand& operand : without_indices(m)) views.push_back(operand.placeholder());
    return views;
  }

  double flops(std::int64_t m) const override {
    return 2 * static_cast<double>(m * length_) *
           static_cast<double>(shape().heads * (shape().key_size + shape().value_size));
  }

  double bytes_moved(std::int64_t m) const override {
    const AttentionShape& s = shape();
    const std::int64_t token = 2 * s.kv_heads * (s.key_size + (s.values_in_keys ? 0 : s.value_size)) + 4;
    return static_cast<double>(m) *
           static_cast<double>(length_ * token + 2 * s.heads * (s.key_size + s.value_size));
  }

  void validate(std::span<const TensorView> views) const override { check(views); }

  tuner::Launches bind(const Config& config, std::span<const TensorView> views) const override {
    return bind_decode_attention(Knobs::from_entry(config), check(views));
  }

  tuner::Reference reference(std::span<const tuner::HostMatrix* const> inputs, int /*output*/,
                             const tuner::Sample& sample, DeviceKind /*device*/) const override {
    return decode_attention_reference(
        {inputs[q], inputs[k], inputs[shape().values_in_keys ? k : v], inputs[kv_indptr], inputs[kv_indices],
         shape().heads, shape().kv_heads, 1 / std::sqrt(shape().key_size), logit_cap_},
        sample);
  }

 protected:
  Traits traits() const override { return traits_of(check(placeholders(1))); }

 private:
  std::int64_t token_count(std::int64_t m) const { return std::min(m * length_, max_attention_tokens); }
  std::int64_t slot_count(std::int64_t m) const { return slots_ > 0 ? slots_ : token_count(m); }

  std::vector<tuner::Operand> without_indices(std::int64_t m) const {
    const AttentionShape& s = shape();
    const tuner::RandomValues values{0.001, 1};
    // Such queries give the scores a standard deviation of 2, so that a few tokens stand out.
    std::vector<tuner::Operand> all = {{"q", dtype_, m * s.heads, s.key_size, tuner::RandomValues{0.001, 6}},
                                       {"kv_indptr", i32, 1, m + 1},
                                       {"kv_indices", index_dtype_, 1, token_count(m)},
                                       {"k", dtype_, slot_count(m) * s.kv_heads, s.key_size, values}};
    if (!s.values_in_keys) all.push_back({"v", dtype_, slot_count(m) * s.kv_heads, s.value_size, values});
    all.push_back({"out", dtype_, m * s.heads, s.value_size});
    all.push_back({.name = "scratch",
                   .dtype = i8,
                   .rows = 1,
                   .columns = decode_attention_scratch_bytes(s.heads, s.value_size),
                   .is_scratch = true});
    return all;
  }

  AttentionOperands check(std::span<const TensorView> views) const {
    const AttentionShape& s = shape();
    if (s.values_in_keys && s.value_size > s.key_size)
      throw InputError(
          "with --mla 1 the values are part of the keys, so --value-size cannot be over --key-size");
    const TensorView values = s.values_in_keys ? views[k].slice(1, 0, s.value_size) : views[v];
    AttentionOperands checked = check_decode_attention(
        with_heads(views[q], s.heads),
        {with_heads(views[k], s.kv_heads), with_heads(values, s.kv_heads), only_row(views[kv_indptr]),
         only_row(views[kv_indices])},
        with_heads(views[views.size() - 2], s.heads), only_row(views.back()), {.logit_cap = logit_cap_});
    checked.values_in_keys = s.values_in_keys;  // Placeholders all have one address.
    return checked;
  }

  DType dtype_;
  DType index_dtype_;
  std::int64_t length_;
  std::int64_t spread_;
  std::int64_t slots_;
  float logit_cap_;
};

}  // namespace

LibraryKernel describe_decode_attention() {
  return {"decode_attention",
          "one new token of each of M requests attends to its keys and values in a paged cache",
          {{"heads", "8", "query heads"},
           {"kv-heads", "2", "heads of the cache"},
           {"key-size", "128", "columns of a query and a key"},
           {"value-size", "128", "columns of a value"},
           {"mla", "0", "1 if the values are the first columns of the keys"},
           {"length", "256", "mean tokens of a request"},
           {"spread", "0", "by how many tokens a request may differ from the mean"},
           {"slots", "0", "tokens that the cache holds; 0 for as many as the batch has"},
           {"logit-cap", "0", "the cap on scores; 0 for none"},
           {"dtype", "bf16", "type of the inputs"},
           index_dtype_parameter("i32")},
          create_workload<AttentionWorkload>,
          nullptr,
          /*has_sizes_not_in_name=*/true};
}

}  // namespace tilewright::kernels
