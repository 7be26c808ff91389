#include <fmt/format.h>

#include <cmath>

#include "kernels/layers/rope_concat/kernel.h"
#include "tilewright/operation.h"
#include "tilewright/rope.h"

namespace tilewright {
namespace kernels {
namespace {

constexpr int max_heads = 1024;
constexpr int max_head_width = 4096;
/// Of the tuner's table.
constexpr int usual_table_rows = 4096;

std::int64_t all_heads(const Sizes& sizes) {
  return sizes.batch() * (sizes.size("heads") + sizes.size("kv_heads"));
}

std::string refusal(const Operands& in) {
  const std::int64_t d = in.size("nope_dim"), r = in.size("rope_dim");
  if (r == 0 || r % 2 != 0)
    return fmt::format("cos_sin has {} columns, but must have as many sines as cosines, and some", r);
  if (d + r > max_head_width) return fmt::format("D + R is {}, and the limit is {}", d + r, max_head_width);
  if (all_heads(in) > max_extent)
    return fmt::format("T * (H + Hk) is {}, and the limit is {}", all_heads(in), max_extent);
  if (d > 0 && !(in.find("q_nope") && in.find("k_nope")))
    return fmt::format("{}_nope is missing, but D is {}", in.find("q_nope") ? 'k' : 'q', d);
  const auto refuse_heads = [](char side, int own, int all) {
    return own == 1 || own == all ? ""
                                  : fmt::format("{}_pe has {} heads, but must have {}, or 1", side, own, all);
  };
  const std::string of_q = refuse_heads('q', in.size("q_pe_heads"), in.size("heads"));
  return of_q.empty() ? refuse_heads('k', in.size("k_pe_heads"), in.size("kv_heads")) : of_q;
}

void infer(Operands& in) { in.set("k_pe", in.size("k_pe_heads") != in.size("kv_heads") ? 1 : 0); }

void when_tuning(Sizes& sizes) {
  if (sizes.size("kv_heads") == 1) sizes.set("k_pe", 0);
  sizes.set("table_rows", usual_table_rows);
  sizes.set("q_pe_heads", sizes.size("heads"));
  sizes.set("k_pe_heads", sizes.is_on("k_pe") ? 1 : sizes.size("kv_heads"));
}

/// A token reads one row of the table.
double bytes_moved(const Sizes& sizes) {
  const std::int64_t m = sizes.batch(), d = sizes.size("nope_dim"), r = sizes.size("rope_dim");
  const std::int64_t elements =
      (all_heads(sizes) * ((2 * d) + r)) + (m * (sizes.size("heads") + sizes.size("k_pe_heads")) * r);
  return static_cast<double>(
      (elements * size_in_bytes(sizes.dtype("q_pe"))) + (m * size_in_bytes(sizes.dtype("positions"))) +
      (std::min<std::int64_t>(m, usual_table_rows) * r * size_in_bytes(sizes.dtype("cos_sin"))));
}

Reference reference(const Operands& in, std::string_view output, const Sample& sample) {
  constexpr double error = 0x1p-22;  // Two products and their sum, each rounded to f32.
  const bool is_q = output == "q_out", interleaved = in.is_on("interleaved");
  const std::int64_t d = in.size("nope_dim"), r = in.size("rope_dim"), pairs = r / 2;
  Reference all{.frobenius_tolerance = error};
  for (const std::int64_t row : sample.rows) {
    const std::int64_t token = row / (is_q ? in.size("heads") : in.size("kv_heads"));
    const std::vector<double> nope = in.row(is_q ? Name("q_nope") : Name("k_nope"), row);
    const std::vector<double> pe =
        is_q ? in.row("q_pe", row) : in.row("k_pe", in.is_on("k_pe") ? token : row);
    const std::vector<double> angles =
        in.row("cos_sin", static_cast<std::int64_t>(in.at("positions", 0, token)));
    const auto rotated = [&](std::int64_t i) {
      const std::int64_t pair = interleaved ? i / 2 : i % pairs,
                         partner = interleaved ? i ^ 1 : (i + pairs) % r;
      const double own = pe[i] * angles[pair], other = pe[partner] * angles[pairs + pair];
      return Reference::Element{i < partner ? own - other : own + other,
                                (std::abs(own) + std::abs(other)) * error};
    };
    for (const std::int64_t i : sample.columns)
      all.elements.push_back(i < d ? Reference::Element{nope[i]} : rotated(i - d));
  }
  return all;
}

std::int64_t bytes_a_thread(const Sizes& sizes, const DeviceProperties& device, std::int64_t rows,
                            std::int64_t warps) {
  const int lanes = device.kind == DeviceKind::hip ? 64 : 32;
  return rows * (sizes.size("nope_dim") + sizes.size("rope_dim")) * size_in_bytes(sizes.dtype("q_pe")) /
         (lanes * warps);
}

/// A program starts as one warp with four heads. While that leaves every processor several programs, it gains
/// warps, and then more loads for each thread.
Config default_config(const Sizes& sizes, const DeviceProperties& device) {
  std::int64_t rows = device.kind == DeviceKind::hip ? 8 : 4, warps = 1;
  while (rows > 1 && bytes_a_thread(sizes, device, rows, warps) > 160) rows /= 2;
  while (rows < 64 && all_heads(sizes) >= 8 * rows * device.processors) {
    if (warps == 4 && bytes_a_thread(sizes, device, rows, warps) > 48) break;
    rows *= 2;
    if (warps < 4) warps *= 2;
  }
  return {{"BLOCK_SIZE_M", rows}, {"num_warps", warps}};
}

std::vector<Config> candidates(const Sizes& sizes, const DeviceProperties& device) {
  std::vector<Config> all;
  for (int rows = 1; rows <= 128 && rows < 2 * all_heads(sizes); rows *= 2) {
    for (const int warps : {4, 2, 8, 1}) {
      const std::int64_t bytes = bytes_a_thread(sizes, device, rows, warps);
      if (bytes >= 16 && bytes <= 160 && (device.kind != DeviceKind::cpu || warps == 4))
        all.push_back({{"BLOCK_SIZE_M", rows}, {"num_warps", warps}});
    }
  }
  return all;
}

}  // namespace

const Operation& rope_concat_operation() {
  static const Operation operation({
      .name = "rope_concat",
      .summary =
          "rotates the positional parts of M tokens' queries and keys, and joins each to its other part",
      .operands =
          {input("positions", {"M"}, {i64, i32})
               .with_type_flag("index-dtype")
               .with_values(1, usual_table_rows - 1, false),
           input("cos_sin", {"table_rows", "rope_dim"}, {f32, f16, bf16}).with_type_flag("table-dtype"),
           input("q_nope", {"M", "heads", "nope_dim"}, {bf16, f16, f32}).optional(),
           input("q_pe", {"M", "q_pe_heads", "rope_dim"}, like("q_nope")),
           input("k_nope", {"M", "kv_heads", "nope_dim"}, like("q_nope")).optional(),
           input("k_pe", {"M", "k_pe_heads", "rope_dim"}, like("q_nope")),
           output("q_out", {"M", "heads", "nope_dim + rope_dim"}, like("q_nope")),
           output("k_out", {"M", "kv_heads", "nope_dim + rope_dim"}, like("q_nope"))},
      .symbols = {{"heads", 16, "heads of the queries", 0, max_heads},
                  {"kv_heads", 1, "heads of the keys", 0, max_heads},
                  {"nope_dim", 128, "elements of a head that are only copied"},
                  {"rope_dim", 64, "elements of a head that are rotated"},
                  flagless("table_rows"),
                  flagless("q_pe_heads"),
                  flagless("k_pe_heads")},
      .options = {{.name = "k_pe",
                   .usual = false,
                   .help = "the positional part of each of the keys' heads: own or shared",
                   .use = OptionUse::inferred,
                   .words = {"own", "shared"}},
                  {.name = "interleaved",
                   .usual = false,
                   .help = "how rotated elements are paired: neox or interleaved",
                   .words = {"neox", "interleaved"},
                   .flag = "pairs"}},
      // The heads of one program, over all its tokens.
      .knobs = {{.name = "BLOCK_SIZE_M", .values = {1}, .greatest = 256, .is_power_of_two = true},
                {"num_warps", {4}}},
      .bind = bind_rope_concat,
      .infer = infer,
      .refusal = refusal,
      .when_tuning = when_tuning,
      .reference = reference,
      .flops = "3 * M * heads * rope_dim + 3 * M * k_pe_heads * rope_dim",
      .bytes_moved = bytes_moved,
      .default_config = default_config,
      .candidates = candidates,
      .file_names =
          {{"rope_concat,H={heads},HKV={kv-heads},D={nope-dim},R={rope-dim},k_pe={k-pe},pairs={pairs},"
            "device_name={device},dtype={dtype}.json"}},
  });
  return operation;
}

}  // namespace kernels

void rope_concat(const Stream& stream, const TensorView& positions, const TensorView& cos_sin,
                 const RopeHeads& q, const RopeHeads& k, const RopeConcatOptions& options) {
  kernels::rope_concat_operation()(stream, {positions, cos_sin, q.nope, q.pe, k.nope, k.pe, q.out, k.out},
                                   {{"interleaved", options.interleaved}}, options.config);
}

}  // namespace tilewright
