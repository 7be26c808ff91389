#include "tuner/measure/checker.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/common/dot_product.h"
#include "tuner/workers/parallel.h"

namespace tilewright::tuner {
namespace {

using kernels::rounded;

constexpr std::size_t columns_per_job = 64;
/// Up to this size, one transfer of everything costs less than one for each sampled row.
constexpr std::size_t small_output_bytes = std::size_t{512} << 10;
/// With fewer elements, a few sums that nearly cancel decide the relative error.
constexpr std::size_t fewest_elements_for_frobenius = 256;

/// The index of the first element that is all poison, or -1.
std::int64_t first_poisoned(std::span<const std::byte> line, std::size_t element_bytes, std::byte poison) {
  for (std::size_t from = 0; from < line.size();) {
    const void* found = std::memchr(&line[from], std::to_integer<int>(poison), line.size() - from);
    if (found == nullptr) break;
    std::size_t index = (static_cast<const std::byte*>(found) - line.data()) / element_bytes;
    if (is_all(line.subspan(index * element_bytes, element_bytes), poison))
      return static_cast<std::int64_t>(index);
    from = (index + 1) * element_bytes;
  }
  return -1;
}

}  // namespace

std::vector<std::int64_t> sample_indices(std::int64_t extent, std::int64_t count) {
  count = std::min(extent, std::max<std::int64_t>(count, 2));
  std::vector<std::int64_t> indices(count);
  Random random(extent);
  for (std::int64_t i = 0; i < count; ++i) {
    std::int64_t begin = i * extent / count;
    std::int64_t end = (i + 1) * extent / count;
    indices[i] = begin + static_cast<std::int64_t>(random.next() % (end - begin));
  }
  if (count > 0) {
    indices.front() = 0;
    indices.back() = extent - 1;
  }
  return indices;
}

OutputChecker::OutputChecker(const Operand& output, std::int64_t elements,
                             const std::function<Reference(const Sample&)>& compute_reference)
    : output_(output) {
  if (output.rows == 0 || output.columns == 0) return;
  // Fewer rows than columns, because each row is a transfer.
  auto fewest_rows = static_cast<std::int64_t>(std::sqrt(static_cast<double>(elements)) / 4);
  if (output.is_judged_by_rows)
    fewest_rows = std::min<std::int64_t>(fewest_rows, 8);  // Here rows are the cost.
  rows_ = sample_indices(output.rows, std::max(fewest_rows, elements / output.columns));
  columns_ = sample_indices(output.columns, elements / std::ssize(rows_));
  expected_.resize(rows_.size() * columns_.size());

  const std::size_t job_rows = output.is_judged_by_rows ? 1 : rows_.size();
  const std::size_t job_columns = output.is_judged_by_rows ? columns_.size() : columns_per_job;
  const std::size_t jobs_across = (columns_.size() + job_columns - 1) / job_columns;
  std::vector<double> tolerances(rows_.size() / job_rows * jobs_across);
  parallel_for(tolerances.size(), [&](std::size_t job) {
    const std::size_t row = job / jobs_across * job_rows;
    const std::size_t column = job % jobs_across * job_columns;
    const Sample sample{std::span(rows_).subspan(row, job_rows),
                        std::span(columns_).subspan(column, std::min(job_columns, columns_.size() - column))};
    const Reference reference = compute_reference(sample);
    set_expected(reference, sample, (row * columns_.size()) + column);
    tolerances[job] = reference.frobenius_tolerance;
  });
  set_frobenius_limit(std::ranges::max(tolerances));
  // Symmetric quantisers never give -128.
  poison_is_a_value_ = output.dtype == i8 ? std::ranges::count(expected_, -128.0, &Expected::value) > 0
                                          : has_no_spare_value(output.dtype);
}

void OutputChecker::set_expected(const Reference& reference, const Sample& sample, std::size_t first) {
  for (std::size_t row = 0; row < sample.rows.size(); ++row) {
    for (std::size_t column = 0; column < sample.columns.size(); ++column) {
      auto [value, tolerance] = reference.elements.at(row * sample.columns.size() + column);
      expected_[first + row * columns_.size() + column] = {value, rounded(output_.dtype, value - tolerance),
                                                           rounded(output_.dtype, value + tolerance)};
    }
  }
}

/// A little over what rounding these very values costs, and the arithmetic's share. For FP8 sums rounded to
/// bf16 that comes to 2e-3.
void OutputChecker::set_frobenius_limit(double tolerance) {
  double squares = 0;
  double rounding_squares = 0;
  for (const Expected& expected : expected_) {
    double rounding = rounded(output_.dtype, expected.value) - expected.value;
    squares += expected.value * expected.value;
    rounding_squares += rounding * rounding;
  }
  norm_ = squares > 0 ? std::sqrt(squares) : 1;
  frobenius_limit_ = expected_.size() < fewest_elements_for_frobenius
                         ? std::numeric_limits<double>::infinity()
                         : std::hypot(1.1 * std::sqrt(rounding_squares) / norm_, tolerance);
}

Verdict OutputChecker::check(const Stream& stream, const GuardedTensor& tensor, Coverage coverage) const {
  if (std::string fault = tensor.damaged_guard(stream); !fault.empty()) return {fault};
  if (expected_.empty()) return {};

  const bool read_all = coverage == Coverage::all_rows || output_.layout.column_major ||
                        output_.bytes() <= small_output_bytes || std::ssize(rows_) == output_.rows;
  std::vector<std::byte> lines;
  std::vector<double> actual;
  actual.reserve(expected_.size());
  for (std::int64_t row : rows_) {
    const std::int64_t first_line = read_all ? 0 : row;
    if (lines.empty() || !read_all) {
      lines = tensor.read_lines(stream, first_line, read_all ? output_.lines() : 1);
      if (std::string fault = find_poison(lines, first_line); !fault.empty()) return {fault};
    }
    for (std::int64_t column : columns_) {
      actual.push_back(load_element(output_.dtype, &lines[output_.offset_of(row - first_line, column)]));
    }
  }
  return compare(actual);
}

std::string OutputChecker::find_poison(std::span<const std::byte> lines, std::int64_t first_line) const {
  const std::size_t used = output_.line_bytes();
  const std::size_t padded = output_.padded_line_bytes();
  const bool by_column = output_.layout.column_major;
  for (std::int64_t line = first_line; !lines.empty(); ++line, lines = lines.subspan(padded)) {
    std::int64_t index = first_poisoned(lines.first(used), size_in_bytes(output_.dtype), output_.poison());
    if (index >= 0 && !poison_is_a_value_) {
      return fmt::format("{}[{}, {}] was never written, or is NaN", output_.name, by_column ? index : line,
                         by_column ? line : index);
    }
    if (!is_all(lines.subspan(used, padded - used), output_.poison())) {
      return fmt::format("the gap after {} {} of {} was overwritten", by_column ? "column" : "row", line,
                         output_.name);
    }
  }
  return "";
}

Verdict OutputChecker::compare(const std::vector<double>& actual) const {
  double error_squares = 0;
  std::vector<std::size_t> wrong;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const Expected& expected = expected_[i];
    error_squares += (actual[i] - expected.value) * (actual[i] - expected.value);
    if (std::isnan(actual[i]) || actual[i] < expected.least || actual[i] > expected.greatest)
      wrong.push_back(i);
  }

  Verdict verdict{"", std::sqrt(error_squares) / norm_, std::ssize(actual)};
  if (!wrong.empty()) {
    const std::size_t i = wrong.front();
    verdict.fault =
        fmt::format("{}[{}, {}] is {:.7g}, outside {:.7g} to {:.7g}; {} of {} elements compared are wrong",
                    output_.name, rows_[i / columns_.size()], columns_[i % columns_.size()], actual[i],
                    expected_[i].least, expected_[i].greatest, wrong.size(), actual.size());
  } else if (verdict.frobenius_error > frobenius_limit_) {
    verdict.fault = fmt::format("{} has a relative Frobenius error of {:.2e}, over the limit of {:.2e}",
                                output_.name, verdict.frobenius_error, frobenius_limit_);
  }
  return verdict;
}

}  // namespace tilewright::tuner
