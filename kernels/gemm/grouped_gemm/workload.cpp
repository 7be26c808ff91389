#include <bit>

#include "kernels/common/dot_product.h"
#include "kernels/common/shape_workload.h"
#include "kernels/gemm/grouped_gemm/host.h"
#include "kernels/library/library.h"

namespace tilewright::kernels {
namespace {

/// The problems have M rows each, and their matrices are stacked. The tables hold offsets into the stacks.
class GroupedGemmWorkload : public ShapeWorkload<GroupedGemmShape> {
 public:
  explicit GroupedGemmWorkload(const Arguments& arguments)
      : ShapeWorkload({arguments.extent("N"), arguments.extent("K"), arguments.block_size("G")}),
        dtype_(arguments.dtype("dtype")) {
    if (shape().groups > max_problems_a_launch ||
        !std::has_single_bit(static_cast<std::uint64_t>(shape().groups))) {
      throw InputError(fmt::format("--G is {}, but must be a power of two up to {}", shape().groups,
                                   max_problems_a_launch));
    }
  }

  std::vector<tuner::Operand> operands(std::int64_t m) const override {
    const auto& [n, k, groups] = shape();
    std::vector<double> sizes;
    std::vector<double> offsets;
    std::vector<double> leading_dimensions;
    auto append = [](std::vector<double>& table, double scale, std::initializer_list<std::int64_t> row) {
      for (const std::int64_t value : row) table.push_back(scale * static_cast<double>(value));
    };
    for (std::int64_t group = 0; group < groups; ++group) {
      append(sizes, 1, {m, n, k});
      append(offsets, static_cast<double>(group * size_in_bytes(dtype_)), {m * k, n * k, m * n});
      append(leading_dimensions, 1, {k, k, n});
    }
    const tuner::RandomValues values{0.001, 1};
    return {{"a", dtype_, groups * m, k, values},
            {"b", dtype_, groups * n, k, values},
            {"sizes", i32, groups, 3, {}, {}, sizes},
            {"addresses", i64, groups, 3, {}, {}, offsets},
            {"leading_dimensions", i64, groups, 3, {}, {}, leading_dimensions},
            {"c", dtype_, groups * m, n}};
  }

  double flops(std::int64_t m) const override {
    return 2 * static_cast<double>(m * shape().groups) * static_cast<double>(shape().n * shape().k);
  }

  void validate(std::span<const TensorView> views) const override { check_gemm_problems(problems_in(views)); }

  tuner::Launches bind(const Config& config, std::span<const TensorView> views) const override {
    auto origin = [&](int index) { return reinterpret_cast<std::int64_t>(views[index].data()); };
    const Knobs knobs = Knobs::from_entry(config);
    return bind_grouped_gemm(knobs.tiling, knobs.launch_options(),
                             {.problems = problems_in(views), .origins = {origin(0), origin(1), origin(5)}});
  }

  tuner::Reference reference(std::span<const tuner::HostMatrix* const> inputs, int /*output*/,
                             const tuner::Sample& sample, DeviceKind /*device*/) const override {
    const tuner::HostMatrix& a = *inputs[0];
    const SumError error = f32_sum_error(shape().k);
    tuner::Reference reference{.frobenius_tolerance = error.of_norm};
    std::vector<std::vector<double>> columns;
    std::int64_t converted_group = -1;
    for (const std::int64_t m : sample.rows) {
      const std::int64_t group = m / (a.operand().rows / shape().groups);
      if (std::exchange(converted_group, group) != group) {
        columns.clear();
        for (const std::int64_t n : sample.columns) columns.push_back(inputs[1]->row(group * shape().n + n));
      }
      const std::vector<double> row = a.row(m);
      for (const std::vector<double>& column : columns)
        reference.elements.push_back(dot_product(row, column, error));
    }
    return reference;
  }

 protected:
  Traits traits() const override { return Traits::of_type(dtype_); }

 private:
  GemmProblems problems_in(std::span<const TensorView> views) const {
    return {dtype_, views[2], views[3], views[4]};
  }

  DType dtype_;
};

}  // namespace

LibraryKernel describe_grouped_gemm() {
  return {"grouped_gemm",
          "G products of [M, K] and [N, K] transposed, described by tables on the device",
          {{"N", "64", "columns of the output"},
           {"K", "256", "columns of the activations"},
           {"G", "8", "problems, of M rows each"},
           {"dtype", "bf16", "type of the inputs"}},
          create_workload<GroupedGemmWorkload>};
}

}  // namespace tilewright::kernels
