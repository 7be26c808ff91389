// A chart with two logarithmic axes, as inline SVG.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilewright::tuner {

struct Point {
  double x = 0;
  double y = 0;
  std::string tooltip = {};
};

struct Series {
  std::string label;
  std::string style;  ///< The CSS class that colours it.
  std::vector<Point> points = {};
  bool has_line = true;
  bool has_dots = true;
};

/// Later series are drawn over earlier ones. Points that are not above 0 are left out.
std::string draw_chart(std::string_view title, std::string_view x_label, std::string_view y_label,
                       std::vector<Series> all);

/// Safe in HTML's text and in a quoted attribute.
std::string escape_html(std::string_view text);

}  // namespace tilewright::tuner
