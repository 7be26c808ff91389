#include "kernels/lora/kernel.h"

#include <algorithm>
#include <numeric>

#include "kernels/common/integers.h"
#include "kernels/common/thread_columns.h"
#include "kernels/common/view_arguments.h"
#include "tilewright/tilewright.h"

namespace tilewright::kernels {
namespace {

using Int = Scalar<std::int32_t>;

/// The elements in 16 bytes.
constexpr int wide_access = 8;

/// Part of one segment. Each load that waits for another costs about as much as a small launch's arithmetic,
/// so there are two rounds of them, with no branch between.
struct RowBlock {
  RowBlock(const View& permutation, const View& seg_indptr, const View& weight_indices,
           const View& segment_count, const View& lora_ranks, const Index& segment, const Index& offset,
           int block_m, int max_rank)
      : slot(weight_indices.load({segment}, {})) {
    const Tile count = segment_count.load({0}, {}, max_extent);  // An empty view leaves none out.
    const Tile first = seg_indptr.load({segment}, {}) + offset;
    const Tile length = select(segment < count, seg_indptr.load({segment + 1}, {}) - first, 0);
    rows = select(arange(block_m) < length, permutation.load({first}, {block_m}, -1), -1);
    rank = select(length > 0, clamp(lora_ranks.load({slot}, {}), 0, max_rank), 0);
  }

  Tile slot;
  Tile rows;  ///< Past the segment's end they are -1, which is outside every view.
  Tile rank;  ///< 0 if there is nothing to do.
};

/// The first `columns` of a matrix.
View narrowed(const View& matrix, const Operand& columns) {
  return matrix.pointer().view({matrix.extent(0), columns}, {matrix.stride(0), matrix.stride(1)});
}

void shrink(const LoraTiling& c, int slices, const View& x, const View& weights, const View& permutation,
            const View& seg_indptr, const View& weight_indices, const View& segment_count,
            const View& lora_ranks, const Int& longest, const View& out) {
  // The later parts of segments are often empty, so they come last.
  for (const auto& [offset, segment, corner] :
       tiles_of({longest, weight_indices.extent(0), out.extent(1)}, {c.block_m, 1, c.block_n})) {
    const RowBlock block(permutation, seg_indptr, weight_indices, segment_count, lora_ranks, segment, offset,
                         c.block_m, known_extent(out, 1) / slices);
    const Tile columns = block.rank * slices;
    continue_if(corner >= columns);
    // The tiles are moved back to end near the adapter's last column. What is spare then lies before the
    // first, outside the view, and so is not fetched.
    const Tile spare = (c.block_n - 1) - (columns - 1) % c.block_n;
    const Tile n = corner - spare / wide_access * wide_access;

    Tile acc = zeros({c.block_m, c.block_n}, f32);
    for (const Index& k : range(0, x.extent(1), c.block_k).split(c.spread)) {
      acc += dot(x.load({block.rows, k}, {c.block_m, c.block_k}),
                 weights.load({block.slot, n, k}, {c.block_n, c.block_k}).t());
    }
    narrowed(out, columns).store({block.rows, n}, acc.to(out.dtype()));
  }
}

/// The second and third slices start at `second` and `third`. Every edge is a multiple of `alignment`.
void expand(const LoraTiling& c, int alignment, const View& x, const View& weights, const View& permutation,
            const View& seg_indptr, const View& weight_indices, const View& segment_count,
            const View& lora_ranks, const View& scalings, const Int& longest, const Int& second,
            const Int& third, const Int& span_count, const View& out) {
  const int max_rank = known_extent(weights, 2);
  const std::int64_t depth = round_up(max_rank, 16);
  const int span = c.block_n * c.spread;
  const Tile spans_before_second = (second + (span - 1)) / span;
  const Tile spans_before_third = spans_before_second + (third - second + (span - 1)) / span;

  for (const auto& [offset, segment, index] :
       tiles_of({longest, weight_indices.extent(0), span_count}, {c.block_m, 1, 1})) {
    const RowBlock block(permutation, seg_indptr, weight_indices, segment_count, lora_ranks, segment, offset,
                         c.block_m, max_rank);
    const Tile scaling = scalings.load({block.slot}, {});
    continue_if(block.rank == 0);

    auto by_slice = [&, index = index](const Operand& in_first, const Operand& in_second,
                                       const Operand& in_third) {
      return select(index < spans_before_second, in_first,
                    select(index < spans_before_third, in_second, in_third));
    };
    const Tile begin = multiple_of(
        by_slice(0, second, third) + (index - by_slice(0, spans_before_second, spans_before_third)) * span,
        std::gcd(alignment, span));
    const Tile end = multiple_of(by_slice(second, third, out.extent(1)), alignment);
    const Tile first_input = by_slice(Index(0), Index(1), Index(2)) * block.rank;
    // What lies past the rank may be NaN, so it is left outside the view.
    const View up = (weights.pointer() + block.slot * weights.stride(0))
                        .view({end, block.rank}, {weights.stride(1), weights.stride(2)});
    const View target = narrowed(out, end);

    auto add_products = [&](int input_alignment) {
      const Tile shrunk =
          narrowed(x, first_input + block.rank)
              .load({block.rows, multiple_of(first_input, input_alignment)}, {c.block_m, depth});
      for (const Index& n : range(begin, begin + minimum(end - begin, span), c.block_n)) {
        const Tile base = target.load({block.rows, n}, {c.block_m, c.block_n});
        const Tile product =
            dot(shrunk, up.load({n + shuffled_columns(c.block_n), 0}, {c.block_n, depth}).t());
        target.store({block.rows, n}, base + unshuffled((product * scaling).to(out.dtype())));
      }
    };
    if (known_extent(x, 1) == max_rank) {
      add_products(wide_access);
    } else {
      // Slices are packed by the adapter's own rank, so only the device knows whether one is aligned.
      when(first_input % wide_access == 0, [&] { add_products(wide_access); }, [&] { add_products(1); });
    }
  }
}

/// Both kernels take the weights and the batch after x, and then their `own` arguments.
template <typename Kernel, typename... Own>
Call bind_batch(const Kernel& step, const Operands& in, const LoraTiling& tiling,
                const LaunchOptions& options, int constant, const Own&... own) {
  return step.bind(options, tiling, constant, with_known_width(in["x"]),
                   ViewArgument(in["weights"]).with_constant_extents({1, 2}), any_layout(in["permutation"]),
                   any_layout(in["seg_indptr"]), any_layout(in["weight_indices"]),
                   any_layout(in["segment_count"]), any_layout(in["lora_ranks"]), own...,
                   with_known_width(in["out"]));
}

std::int32_t longest_segment(const Sizes& sizes) {
  return std::min(sizes.size("chunk_size"), sizes.size("M"));
}

}  // namespace

Call bind_lora_shrink(const Operands& in, const LoraTiling& tiling, const LaunchOptions& options) {
  static const auto shrinking = kernel("lora_shrink", shrink);
  return bind_batch(shrinking, in, tiling, options, in.size("S"), longest_segment(in));
}

Call bind_lora_expand(const Operands& in, const LoraTiling& tiling, const LaunchOptions& options) {
  static const auto expanding = kernel("lora_expand", expand);
  std::array<std::int32_t, max_lora_slices + 1> edges = {0, in.size("first_edge"), in.size("second_edge")};
  std::fill(edges.begin() + in.size("S"), edges.end(), in.size("K"));
  int alignment = wide_access;
  std::int64_t spans = 0;
  for (std::size_t i = 1; i < edges.size(); ++i) {
    alignment = std::gcd(alignment, edges[i]);
    spans += ceil_div(edges[i] - edges[i - 1], std::int64_t{tiling.block_n} * tiling.spread);
  }
  LoraTiling used = tiling;
  used.block_k = 0;
  return bind_batch(expanding, in, used, options, alignment, any_layout(in["scalings"]), longest_segment(in),
                    edges[1], edges[2], static_cast<std::int32_t>(spans));
}

}  // namespace tilewright::kernels
