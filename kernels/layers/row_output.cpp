#include "kernels/layers/row_output.h"

#include <algorithm>
#include <cmath>

#include "kernels/common/view_arguments.h"
#include "kernels/quant/group_quant/kernel.h"
#include "kernels/quant/group_quant/reference.h"

namespace tilewright::kernels {

OperationDescription with_row_output(OperationDescription description, bool quantises) {
  std::vector<OperandDescription>& operands = description.operands;
  const auto outputs =
      std::ranges::find(operands, OperandDescription::Role::output, &OperandDescription::role);
  if (!quantises) {
    operands.insert(outputs, output("out", {"M", "N"}, like(operands.front().name)));
    return description;
  }
  operands.insert(outputs, {output("q", {"M", "N"}, {e4m3fn, e5m2, e4m3fnuz, e5m2fnuz, i8}),
                            output("scales", {"M", "N / group_size"}, f32)});
  description.name += "_quant";
  description.summary += ", quantised in groups";
  description.options.push_back(
      {.name = "group_size", .usual = 128, .help = "columns that share a scale", .greatest = 1 << 15});
  description.refusal = [](const Operands& in) {
    return refuse_partial_group(in.size("N"), in.size("group_size"));
  };
  return description;
}

RowOutput::RowOutput(const Operands& in, bool quantises, Name first_input)
    : group_size(quantises ? in.size("group_size") : 0),
      out(with_known_width(quantises ? in["q"] : in["out"])),
      scales(any_layout(quantises ? in["scales"] : in[first_input])) {}

void store_row(const Tile& row, int group_size, const Index& m, const Tile& n, const View& out,
               const View& scales) {
  if (group_size == 0) return out.store({m, n}, row.to(out.dtype()));
  const Quantised groups = quantise_rows(row.reshape({-1, group_size}), out.dtype());
  out.store({m, n}, groups.values.reshape({-1}));
  scales.store({m, n / group_size}, groups.scales.reshape({-1}));
}

Reference row_reference(const Operands& in, std::string_view output, const Sample& sample,
                        const std::function<std::vector<double>(std::int64_t)>& row) {
  constexpr double error = 0x1p-17;
  const std::size_t group = output == "out" ? in.size("N") : in.size("group_size");
  Reference reference{.frobenius_tolerance = error / 4};
  for (const std::int64_t m : sample.rows) {
    const std::vector<double> values = row(m);
    std::vector<double> largest(values.size() / std::max<std::size_t>(group, 1), 1e-10);
    for (std::size_t i = 0; i < values.size(); ++i)
      largest[i / group] = std::max(largest[i / group], std::abs(values[i]));
    for (const std::int64_t n : sample.columns) {
      if (output == "out") {
        reference.elements.push_back({values[n], error * largest[0]});
      } else if (const double limit = quantised_limit(in.dtype("q")); output == "scales") {
        reference.elements.push_back({largest[n] / limit, error * largest[n] / limit});
      } else {
        const Reference::Element quotient{values[n] / largest[n / group] * limit, error * limit};
        reference.elements.push_back(in.dtype("q") == i8 ? nearest_integers(quotient) : quotient);
      }
    }
  }
  return reference;
}

/// The operation refuses the shapes for which this means nothing.
int group_size_of(const QuantisedRows& rows) {
  if (rows.q.rank() == 0 || rows.scales.rank() == 0 || rows.scales.shape()[-1] == 0) return 1;
  return static_cast<int>(
      std::clamp<std::int64_t>(rows.q.shape()[-1] / rows.scales.shape()[-1], 1, max_extent));
}

}  // namespace tilewright::kernels
