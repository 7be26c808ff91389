#include "tuner/report/chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace tilewright::tuner {
namespace {

constexpr double width = 540;
constexpr double height = 340;
constexpr double left = 62;
constexpr double right = width - 16;
constexpr double top = 10;
constexpr double bottom = height - 46;

class Axis {
 public:
  Axis(const std::vector<Series>& all, double Point::* coordinate, double start, double end)
      : start_(start), end_(end) {
    for (const Series& series : all) {
      for (const Point& point : series.points) {
        low_ = std::min(low_, std::log10(point.*coordinate));
        high_ = std::max(high_, std::log10(point.*coordinate));
      }
    }
    if (low_ > high_) low_ = high_ = 0;
    // Wide enough to have ticks even for one point.
    const double margin = std::max(0.04 * (high_ - low_), 0.4 - (high_ - low_) / 2);
    low_ -= margin;
    high_ += margin;
  }

  double place(double value) const {
    return start_ + (std::log10(value) - low_) / (high_ - low_) * (end_ - start_);
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (auto decade = static_cast<int>(std::floor(low_)); decade <= high_; ++decade) {
      for (const double digit : {1, 2, 5}) {
        const double exponent = decade + std::log10(digit);
        const bool has_room = digit == 1 || high_ - low_ < 3.3;
        if (has_room && exponent >= low_ && exponent <= high_) values.push_back(digit * std::pow(10, decade));
      }
    }
    return values;
  }

 private:
  double start_;
  double end_;
  double low_ = std::numeric_limits<double>::max();
  double high_ = std::numeric_limits<double>::lowest();
};

std::string draw_grid(const Axis& x, const Axis& y) {
  std::string svg;
  for (const double tick : x.ticks()) {
    svg += fmt::format(R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}">{4:g}</text>)",
                       x.place(tick), top, bottom, bottom + 17, tick);
  }
  for (const double tick : y.ticks()) {
    svg += fmt::format(
        R"(<path class="grid" d="M{1} {0:.1f}H{2}"/><text class="side" x="{3}" y="{0:.1f}" dy="4">{4:g}</text>)",
        y.place(tick), left, right, left - 6, tick);
  }
  return svg + fmt::format(R"(<path class="axis" d="M{} {}V{}H{}"/>)", left, top, bottom, right);
}

std::string draw_series(const Series& series, const Axis& x, const Axis& y) {
  std::string line;
  std::string dots;
  for (const Point& point : series.points) {
    line += fmt::format("{:.1f},{:.1f} ", x.place(point.x), y.place(point.y));
    dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3.5">{}</circle>)", x.place(point.x),
                        y.place(point.y),
                        point.tooltip.empty() ? "" : "<title>" + escape_html(point.tooltip) + "</title>");
  }
  return fmt::format(R"(<g class="{}">{}{}</g>)", series.style,
                     series.has_line ? "<polyline points=\"" + line + "\"/>" : "",
                     series.has_dots ? dots : "");
}

}  // namespace

std::string draw_chart(std::string_view title, std::string_view x_label, std::string_view y_label,
                       std::vector<Series> all) {
  for (Series& series : all) {
    std::erase_if(series.points,
                  [](const Point& p) { return p.x <= 0 || p.y <= 0 || !std::isfinite(p.x * p.y); });
  }
  std::erase_if(all, [](const Series& series) { return series.points.empty(); });
  const Axis x(all, &Point::x, left, right);
  const Axis y(all, &Point::y, bottom, top);
  std::string marks = draw_grid(x, y);
  std::string legend;
  for (const Series& series : all) {
    marks += draw_series(series, x, y);
    legend.insert(
        0, fmt::format(R"(<span><i class="{}"></i>{}</span>)", series.style, escape_html(series.label)));
  }
  return fmt::format(
      R"(<figure><figcaption>{0}</figcaption>)"
      R"(<svg viewBox="0 0 {2} {3}" role="img" aria-label="{0}">{4}<text x="{5}" y="{6}">{7}</text>)"
      R"svg(<text transform="translate(13 {8}) rotate(-90)">{9}</text></svg><p class="legend">{1}</p></figure>)svg",
      escape_html(title), legend, width, height, marks, (left + right) / 2, height - 8, escape_html(x_label),
      (top + bottom) / 2, escape_html(y_label));
}

std::string escape_html(std::string_view text) {
  std::string escaped;
  for (const char character : text) {
    if (std::string_view("&<>\"'").find(character) == std::string_view::npos) {
      escaped += character;
    } else {
      escaped += fmt::format("&#{};", static_cast<int>(character));
    }
  }
  return escaped;
}

}  // namespace tilewright::tuner
