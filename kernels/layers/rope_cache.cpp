// All that comes between a layer's first matmul and its attention.
#include <fmt/format.h>

#include <cmath>

#include "kernels/attention/form.h"
#include "kernels/common/launch_options.h"
#include "kernels/common/view_arguments.h"
#include "tilewright/layers.h"

namespace tilewright {
namespace kernels {
namespace {

using Float = Scalar<float>;

struct Rotation {
  int block_h;
  bool norms_q, norms_k;
  bool operator==(const Rotation&) const = default;
};

void rotate_and_store(const Rotation& c, const View& q, const View& k, const View& v, const View& positions,
                      const View& slots, const View& cos_sin, const View& q_weight, const View& k_weight,
                      const Float& eps, const Float& k_scale, const Float& v_scale, const View& k_cache,
                      const View& v_cache, const View& out) {
  const int size = known_extent(q, 2), half = known_extent(cos_sin, 1) / 2, rest = size - (2 * half);
  for (const auto& [m, head] : tiles_of({q.extent(0), q.extent(1)}, {1, c.block_h})) {
    const Tile position = positions.load({m}, {}), slot = slots.load({m}, {});
    const Tile cosines = cos_sin.load({position, 0}, {half}, NAN).to(f32);
    const Tile sines = cos_sin.load({position, half}, {half}, NAN).to(f32);
    // A head is taken in parts, so that the two elements of a pair lie in one thread.
    const auto in_parts = [&](const std::function<Tile(int column, int width)>& load) {
      std::vector parts = {load(0, half), load(half, half)};
      if (rest > 0) parts.push_back(load(2 * half, rest));
      return parts;
    };
    const auto factors = [&](bool norms, const View& weight) {
      const auto load = [&](int column, int width) { return weight.load({column}, {width}); };
      return norms ? in_parts(load) : std::vector<Tile>();
    };
    const auto heads = [&](const View& from) {
      return in_parts(
          [&](int column, int width) { return from.load({m, head, column}, {c.block_h, width}).to(f32); });
    };
    // All the loads come first, so that their latencies overlap.
    const std::vector<Tile> q_factors = factors(c.norms_q, q_weight),
                            k_factors = factors(c.norms_k, k_weight);
    const std::vector<Tile> queries = heads(q), keys = heads(k);
    const Tile values = v.load({m, head, 0}, {c.block_h, size});

    const auto store = [&](const View& to, const Tile& row, int column, const Tile& tile, const Tile& scale) {
      to.store({row, head, column}, (size_in_bytes(to.dtype()) == 1 ? tile / scale : tile).to(to.dtype()));
    };
    const auto rotate = [&](std::vector<Tile> parts, const std::vector<Tile>& weights, const View& to,
                            const Tile& row) {
      if (!weights.empty()) {
        Tile squares = zeros({c.block_h, 1}, f32);
        for (const Tile& part : parts) squares += sum(part * part, 1, keep_axis);
        const Tile factor = rsqrt(squares * (1.0 / size) + eps);
        for (int i = 0; Tile& part : parts) part *= factor * weights[i++].to(f32);
      }
      store(to, row, 0, parts[0] * cosines - parts[1] * sines, k_scale);
      store(to, row, half, parts[1] * cosines + parts[0] * sines, k_scale);
      if (rest > 0) store(to, row, 2 * half, parts[2], k_scale);
    };
    rotate(queries, q_factors, out, m);
    when(head < k.extent(1), [&] {
      rotate(keys, k_factors, k_cache, slot);
      store(v_cache, slot, 0, values.to(f32), v_scale);
    });
  }
}

Call bind(const Operands& in, const Knobs& knobs) {
  static const auto rotating = kernel("rope_cache", rotate_and_store);
  const auto heads = [&](Name name) { return ViewArgument(in[name]).with_constant_extents({1, 2}); };
  const std::optional<TensorView>&q_weight = in.find("q_weight"), &k_weight = in.find("k_weight");
  return rotating.bind(chained(knobs), Rotation{knobs["BLOCK_H"], q_weight.has_value(), k_weight.has_value()},
                       heads("q"), heads("k"), heads("v"), as_table(in, any_layout(in["positions"])),
                       as_table(in, any_layout(in["slots"])), as_table(in, with_known_width(in["cos_sin"])),
                       as_table(in, any_layout(q_weight.value_or(in["slots"]))),
                       as_table(in, any_layout(k_weight.value_or(in["slots"]))), in.number("eps"),
                       in.number("k_scale"), value_scale(in), heads("k_cache"), heads("v_cache"),
                       heads("out"));
}

std::string refusal(const Operands& in) {
  if (in.size("rope_dim") % 2 != 0 || in.size("rope_dim") > in.size("head_size"))
    return fmt::format("cos_sin has {} columns, but must have an even number, of at most a head's {}",
                       in.size("rope_dim"), in.size("head_size"));
  if (in.size("kv_heads") > in.size("heads")) return "k has more heads than q";
  return scale_refusal(in, in.dtype("k_cache"));
}

/// A few tokens wait for one load, and are spread wide. Many need more bytes in flight for each thread.
/// Other heads than these come in more or unequal parts, and would spill.
Config default_config(const Sizes& sizes, const DeviceProperties& device) {
  const int size = sizes.size("head_size");
  const bool has_two_even_parts = (size == 64 || size == 128) && sizes.size("rope_dim") == size;
  if (device.kind != DeviceKind::cuda || sizes.batch() <= 128 || !has_two_even_parts) return {};
  return {{"BLOCK_H", sizes.size("heads") > 8 ? 16 : 8}, {"num_warps", 1}};
}

/// The tuner's tokens fill the cache backwards.
std::vector<double> backwards(const Sizes& sizes) {
  std::vector<double> places(sizes.batch());
  for (std::size_t i = 0; i < places.size(); ++i) places[i] = static_cast<double>(places.size() - 1 - i);
  return places;
}

std::vector<double> rotated(const Operands& in, Name from, Name weight, std::int64_t m, std::int64_t row) {
  std::vector<double> head = in.row(from, row);
  double squares = 0;
  for (const double value : head) squares += value * value;
  for (int i = 0; in.find(weight) && i < std::ssize(head); ++i)
    head[i] *= in.at(weight, 0, i) / std::sqrt((squares / in.size("head_size")) + in.number("eps"));
  const std::vector<double> turn = in.row("cos_sin", static_cast<std::int64_t>(in.at("positions", 0, m)));
  for (std::size_t i = 0, half = turn.size() / 2; i < half; ++i) {
    const double first = head[i], second = head[half + i];
    head[i] = (first * turn[i]) - (second * turn[half + i]);
    head[half + i] = (second * turn[i]) + (first * turn[half + i]);
  }
  return head;
}

Reference reference(const Operands& in, std::string_view output, const Sample& sample) {
  const int heads = output == "out" ? in.size("heads") : in.size("kv_heads");
  Reference exact{.frobenius_tolerance = 0x1p-19};
  for (const std::int64_t row : sample.rows) {
    const std::int64_t m = output == "out" ? row / heads : in.batch() - 1 - (row / heads);
    const std::int64_t source = (m * heads) + (row % heads);
    const std::vector<double> head = output == "out"       ? rotated(in, "q", "q_weight", m, source)
                                     : output == "k_cache" ? rotated(in, "k", "k_weight", m, source)
                                                           : in.row("v", source);
    for (const std::int64_t column : sample.columns) exact.elements.push_back({head[column], 0x1p-17});
  }
  return exact;
}

}  // namespace

const Operation& rope_cache_operation() {
  static const Operation operation({
      .name = "rope_cache",
      .summary =
          "normalises and rotates M tokens' queries and keys, and writes their keys and values to the cache",
      .operands =
          {input("q", {"M", "heads", "head_size"}, {bf16, f16}),
           input("k", {"M", "kv_heads", "head_size"}, like("q")),
           input("v", {"M", "kv_heads", "head_size"}, like("q")),
           input("positions", {"M"}, {i64, i32}).with_type_flag("index-dtype").with_content(backwards),
           input("slots", {"M"}, {i64, i32}).with_type_flag("slot-dtype").with_content(backwards),
           input("cos_sin", {"P", "rope_dim"}, {f32, bf16, f16}).with_type_flag("table-dtype"),
           input("q_weight", {"head_size"}, like("q")).optional(),
           input("k_weight", {"head_size"}, like("q")).optional(),
           in_place("k_cache", {"pool", "kv_heads", "head_size"}, {bf16, f16, e4m3fn, e5m2, e4m3fnuz})
               .with_type_flag("kv-dtype"),
           in_place("v_cache", {"pool", "kv_heads", "head_size"}, like("k_cache")),
           output("out", {"M", "heads", "head_size"}, like("q"))},
      .symbols = {{"heads", 8, "query heads", 1, 1024},
                  {"kv_heads", 2, "heads of the cache", 1, 1024},
                  {"head_size", 128, "elements of a head", 2, 1024},
                  {"rope_dim", 128, "elements of a head that are rotated", 2, 1024},
                  flagless("P"),
                  flagless("pool")},
      .options = {{.name = "eps", .usual = 1e-6, .use = OptionUse::argument_only},
                  {.name = "k_scale", .usual = 1.0, .use = OptionUse::argument_only},
                  {.name = "v_scale", .usual = std::nullopt, .use = OptionUse::argument_only},
                  host_option("constant_tables")},
      .knobs = {{.name = "BLOCK_H", .values = {8, 16, 4}, .greatest = 64, .is_optional = true},
                {"num_warps", {4, 2, 1}}},
      .bind = bind,
      .refusal = refusal,
      .when_tuning =
          [](Sizes& sizes) {
            sizes.set("P", sizes.batch());
            sizes.set("pool", sizes.batch());
          },
      .reference = reference,
      .default_config = default_config,
      .file_names =
          {{"rope_cache,H={heads},HKV={kv-heads},D={head-size},R={rope-dim},device_name={device}.json"}},
  });
  return operation;
}

}  // namespace kernels

void rope_cache(const Stream& stream, const NewTokens& tokens, const TensorView& cos_sin,
                const TensorView& k_cache, const TensorView& v_cache, const TensorView& out,
                const RopeCacheOptions& options) {
  kernels::rope_cache_operation()(stream,
                                  {tokens.q, tokens.k, tokens.v, tokens.positions, tokens.slots, cos_sin,
                                   options.q_weight, options.k_weight, k_cache, v_cache, out},
                                  {{"eps", options.eps},
                                   {"k_scale", options.k_scale},
                                   {"v_scale", options.v_scale},
                                   {"constant_tables", options.constant_tables}},
                                  options.config);
}

}  // namespace tilewright
