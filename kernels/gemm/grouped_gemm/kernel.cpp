#include "kernels/gemm/grouped_gemm/kernel.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "kernels/common/thread_columns.h"
#include "kernels/common/view_arguments.h"

namespace tilewright::kernels {
namespace {

using Address = Scalar<std::int64_t>;

struct Form {
  DType dtype;
  int capacity;  ///< At least the number of problems.
  bool b_is_k_by_n;
  bool scatters;

  bool operator==(const Form&) const = default;
};

/// One of a problem's three. Only the device knows whether it is aligned, so kernels branch on that.
struct Matrix {
  DType dtype;
  Tile address, leading_dimension, rows, columns;

  /// Whether every row starts and ends on a multiple of 16 bytes, and they go forwards, as TMA needs.
  Tile is_aligned() const {
    return ((address & 15) | ((leading_dimension | columns) & 7)) == 0 && leading_dimension >= 0;
  }
  View view(bool aligned) const {
    const int run = aligned ? 8 : 1;
    return pointers_at(multiple_of(address, 2 * run), dtype)
        .view({rows, multiple_of(columns, run)},
              {multiple_of(aligned ? maximum(leading_dimension, 0) : leading_dimension, run), 1});
  }
};

Tile tiles_over(const Tile& extent, int block) { return select(extent > 0, (extent - 1) / block + 1, 0); }

void multiply_groups(const GroupedGemmTiling& c, const Form& form, const View& sizes, const View& addresses,
                     const View& leading_dimensions, const Address& a_origin, const Address& b_origin,
                     const Address& c_origin, const View& first_rows, const View& row_list) {
  auto all_sizes = [&](int column) {
    return sizes.load({0, column}, {form.capacity, 1}).reshape({form.capacity});
  };
  const Tile tile_counts = tiles_over(all_sizes(0), c.block_m) * tiles_over(all_sizes(1), c.block_n);
  const Tile tile_ends = cumsum(tile_counts, 0);

  for (const auto& [index] : tiles_of({max(tile_ends, 0)}, {1})) {
    const Tile is_earlier = tile_ends <= index;
    const std::vector<Tile> earlier = reduce_all({is_earlier.to(i32), select(is_earlier, tile_counts, 0)}, 0,
                                                 [](const auto& left, const auto& right) {
                                                   return std::vector{left[0] + right[0], left[1] + right[1]};
                                                 });
    const Tile& group = earlier[0];
    const Tile size_m = sizes.load({group, 0}, {});
    const Tile size_n = sizes.load({group, 1}, {});
    const Tile size_k = sizes.load({group, 2}, {});
    auto matrix = [&](int column, const Tile& origin, const Tile& rows, const Tile& columns) {
      return Matrix{form.dtype, origin + addresses.load({group, column}, {}),
                    leading_dimensions.load({group, column}, {}), rows, columns};
    };
    const Matrix a = matrix(0, a_origin, size_m, size_k);
    const Matrix b =
        form.b_is_k_by_n ? matrix(1, b_origin, size_k, size_n) : matrix(1, b_origin, size_n, size_k);
    const Matrix out = matrix(2, c_origin, form.scatters ? Tile(row_list.extent(0)) : size_m, size_n);

    const Tile across = tiles_over(size_n, c.block_n);
    const Tile m = (index - earlier[1]) / across * c.block_m;
    const Tile n = (index - earlier[1]) % across * c.block_n;
    const Tile rows = form.scatters
                          ? select(m + arange(c.block_m) < size_m,
                                   row_list.load({first_rows.load({group}, {}) + m}, {c.block_m}, -1), -1)
                          : m;

    auto multiply = [&](const GroupedGemmTiling& piece, const Tile& first_column, bool aligned) {
      // A large tile gains more from TMA, which cannot shuffle, than from wide stores.
      const bool shuffles = aligned && !form.b_is_k_by_n && piece.split_k == 1 && piece.block_m < 128;
      const View left = a.view(aligned);
      const View right = b.view(aligned);
      const Tile columns = shuffles ? first_column + shuffled_columns(piece.block_n) : first_column;
      Tile acc = zeros({piece.block_m, piece.block_n}, f32);
      for (const Index& k : range(0, size_k, piece.block_k).split(piece.split_k)) {
        acc += dot(left.load({m, k}, {piece.block_m, piece.block_k}),
                   form.b_is_k_by_n ? right.load({k, columns}, {piece.block_k, piece.block_n})
                                    : right.load({columns, k}, {piece.block_n, piece.block_k}).t());
      }
      const Tile result = shuffles ? unshuffled(acc.to(form.dtype)) : acc.to(form.dtype);
      auto store = [&](bool wide) { out.view(wide).store({rows, first_column}, result); };
      if (!aligned) return store(/*wide=*/false);
      when(out.is_aligned(), [&] { store(/*wide=*/true); }, [&] { store(/*wide=*/false); });
    };
    when(
        a.is_aligned() && b.is_aligned(), [&] { multiply(c, n, /*aligned=*/true); },
        [&] {
          // Each element then has an address of its own. Small pieces keep those from costing every problem
          // registers.
          const int width = std::gcd(c.block_n, c.block_m >= 64 ? 32 : 16);
          for (const Index& column : range(0, minimum(size_n - n, c.block_n), width)) {
            multiply({c.block_m, width, 16}, n + column, /*aligned=*/false);
          }
        });
  }
}

}  // namespace

Calls bind_grouped_gemm(const Operands& in, const Knobs& knobs) {
  static const auto multiply = kernel("grouped_gemm", multiply_groups);
  const auto origin = [](const std::optional<TensorView>& stack) {
    return stack ? reinterpret_cast<std::int64_t>(stack->data()) : 0;
  };
  const bool scatters = in.find("rows").has_value();
  const TensorView nothing(in["sizes"].device(), in["sizes"].data(), i32, {0});
  const GroupedGemmTiling tiling{knobs["BLOCK_SIZE_M"], knobs["BLOCK_SIZE_N"], knobs["BLOCK_SIZE_K"],
                                 knobs["SPLIT_K"]};
  Calls calls;
  for (std::int64_t first = 0; first < in.size("problems"); first += max_problems_a_launch) {
    const std::int64_t count = std::min(in.size("problems") - first, max_problems_a_launch);
    const auto part = [&](Name table) { return any_layout(in[table].slice(0, first, first + count)); };
    const Form form{in.dtype("a"), static_cast<int>(std::bit_ceil(std::max<std::uint64_t>(count, 32))),
                    in.is_on("b_is_k_by_n"), scatters};
    calls.push_back(multiply.bind(knobs.launch_options(), tiling, form, part("sizes"), part("addresses"),
                                  part("leading_dimensions"), origin(in.find("a")), origin(in.find("b")),
                                  origin(in.find("c")), scatters ? part("first_rows") : any_layout(nothing),
                                  any_layout(in.find("rows").value_or(nothing))));
  }
  return calls;
}

}  // namespace tilewright::kernels
