#include "kernels/lora/grouped_gemm/kernel.h"

#include <algorithm>
#include <array>

#include "kernels/common/integers.h"
#include "kernels/common/view_arguments.h"
#include "tilewright/tilewright.h"

namespace tilewright::kernels {
namespace {

using Long = Scalar<std::int64_t>;

constexpr int problems_a_program = 128;
constexpr int copied_rows = 4;
constexpr int copied_columns = 1024;

/// The last programs fill the tables, and the others copy. Each module's output is an address, a leading
/// dimension and a number of columns.
void set_up(int modules, const View& x, const View& permutation, const View& seg_indptr,
            const View& weight_indices, const View& segment_count, const View& ranks,
            const View& weight_addresses, const Long& a_origin, const Long& b_origin,
            const Long& weight_index, const Long& low_rank_address, const Long& low_rank_stride,
            const Long& max_rank, const Long& sorted_address, const Long& address0, const Long& address1,
            const Long& address2, const Long& address3, const Long& stride0, const Long& stride1,
            const Long& stride2, const Long& stride3, const Long& columns0, const Long& columns1,
            const Long& columns2, const Long& columns3, const View& sizes, const View& addresses,
            const View& leading_dimensions, const View& first_rows, const View& sorted_x) {
  const Index tokens = x.extent(0);
  const Index k = x.extent(1);
  for (const auto& [m, n] : tiles_of(x, {copied_rows, copied_columns})) {
    const Tile rows = permutation.load({m}, {copied_rows}, -1);
    sorted_x.store({m, n}, x.load({rows, n}, {copied_rows, copied_columns}));
  }

  const std::array<Tile, max_graph_modules> out_addresses = {address0, address1, address2, address3};
  const std::array<Tile, max_graph_modules> out_strides = {stride0, stride1, stride2, stride3};
  const std::array<Tile, max_graph_modules> out_columns = {columns0, columns1, columns2, columns3};
  const Index pieces = weight_indices.extent(0) + problems_beside_segments;
  const Tile programs = num_programs(0);
  for (const Index& first :
       range((programs - 1 - program_id(0)) * problems_a_program, pieces, programs * problems_a_program)) {
    const Tile piece = first + arange(problems_a_program);
    const Tile segment = piece - 1;
    const Tile count = clamp(segment_count.load({0}, {}, max_extent), 0, weight_indices.extent(0));
    auto edge = [&](const Tile& index) {
      return select(index > count, tokens, clamp(seg_indptr.load({index}, {problems_a_program}), 0, tokens));
    };
    const Tile begin = edge(segment);
    const Tile rows = maximum(edge(segment + 1) - begin, 0);
    const Tile slot = select(segment < count, weight_indices.load({segment}, {problems_a_program}, -1), -1);

    for (int module = 0; module < modules; ++module) {
      const Tile stored_rank = ranks.load({module, slot}, {problems_a_program});
      const Tile rank = select(stored_rank > 0 && stored_rank <= max_rank, stored_rank, 0).to(i64);
      auto weights = [&](int which, const Tile& extent) {
        return (which == 0 ? a_origin : b_origin) +
               weight_addresses.load({module, which, slot}, {problems_a_program}) +
               2 * weight_index * rank * extent;
      };
      const Tile low_rank = low_rank_address + 2 * (tokens.to(i64) * module + begin) * low_rank_stride;
      const Tile problem = select(piece < pieces, module * pieces + piece, -1);
      auto write = [&](const View& table, int gemm, const std::array<Tile, 3>& row) {
        for (int column = 0; column < 3; ++column) {
          table.store({gemm, problem, column},
                      row[column].to(table.dtype()).broadcast_to({problems_a_program}).unsqueeze(1));
        }
      };
      write(sizes, 0, {rows, rank, k});
      write(addresses, 0, {sorted_address + 2 * begin.to(i64) * sorted_x.stride(0), weights(0, k), low_rank});
      write(leading_dimensions, 0, {sorted_x.stride(0), k, low_rank_stride});
      write(sizes, 1, {rows, out_columns[module], rank});
      write(addresses, 1, {low_rank, weights(1, out_columns[module]), out_addresses[module]});
      write(leading_dimensions, 1, {low_rank_stride, rank, out_strides[module]});
      first_rows.store({problem}, begin.to(i32));
    }
  }
}

std::int64_t address_of(const TensorView& tensor) { return reinterpret_cast<std::int64_t>(tensor.data()); }

}  // namespace

Call bind_lora_gemm_setup(const Operands& in, const std::array<const TensorView*, max_graph_modules>& outs,
                          const LoraGemmWorkspace& workspace) {
  static const auto setting_up = kernel("lora_gemm_setup", set_up);
  const auto out = [&](std::size_t module) -> const TensorView& { return *outs.at(module); };
  const auto origin = [](const std::optional<TensorView>& stack) { return stack ? address_of(*stack) : 0; };
  const TensorView& x = in["x"];
  const std::int64_t tiles = ceil_div(x.shape()[0], copied_rows) * ceil_div(x.shape()[1], copied_columns);
  // One more than the copy needs, so that the tables do not wait for it.
  const LaunchOptions options{.grid = {std::min<std::int64_t>(tiles + 1, 1 << 20)}};
  return setting_up.bind(
      options, in.size("modules"), x, any_layout(in["permutation"]), any_layout(in["seg_indptr"]),
      any_layout(in["weight_indices"]), any_layout(in["segment_count"]), any_layout(in["ranks"]),
      any_layout(in["addresses"].t()), origin(in.find("a")), origin(in.find("b")), in.size("weight_index"),
      address_of(workspace.low_rank), workspace.low_rank.strides()[1], workspace.low_rank.shape()[2],
      address_of(workspace.sorted_x), address_of(out(0)), address_of(out(1)), address_of(out(2)),
      address_of(out(3)), out(0).strides()[0], out(1).strides()[0], out(2).strides()[0], out(3).strides()[0],
      out(0).shape()[1], out(1).shape()[1], out(2).shape()[1], out(3).shape()[1], any_layout(workspace.sizes),
      any_layout(workspace.addresses), any_layout(workspace.leading_dimensions),
      any_layout(workspace.first_rows), workspace.sorted_x);
}

}  // namespace tilewright::kernels
