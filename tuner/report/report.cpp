#include "tuner/report/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report_page.h"
#include "runtime/known_devices.h"
#include "tuner/measure/timing.h"
#include "tuner/report/chart.h"

namespace tilewright::tuner {
namespace {

using Rows = std::vector<std::vector<std::string>>;

/// The first row is the heads. Cells are HTML.
std::string draw_table(const Rows& rows, std::string_view style = "") {
  std::string html = fmt::format(R"(<div class="scroll"><table class="{}">)", style);
  for (const auto& row : rows) {
    html += "<tr>";
    for (const std::string& cell : row)
      html += fmt::format("<{0}>{1}</{0}>", &row == rows.data() ? "th" : "td", cell);
    html += "</tr>\n";
  }
  return html + "</table></div>";
}

std::string describe(const Config& config) {
  std::string text;
  for (const auto& [name, value] : config)
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  return text;
}

std::string title_of(const TunedFile& file) {
  std::string title = file.job.subject.kernel;
  for (const auto& [flag, value] : file.job.subject.parameters) title += fmt::format(" {}={}", flag, value);
  if (!file.job.subject.engine.empty()) title += ", as in " + file.job.engine_release;
  return escape_html(title);
}

/// The default, the portable config and the winner, each placed by `place(m, microseconds)`.
std::vector<Series> draw_winners(const TunedFile& file,
                                 const std::function<Point(std::int64_t, double)>& place) {
  std::vector<Series> all = {{"default", "default"}, {"best portable", "portable"}, {"winner", "winner"}};
  for (const Winners& winners : file.result.winners) {
    auto add = [&](Series& series, const TimedConfig& timed) {
      series.points.emplace_back(place(winners.m, timed.microseconds)).tooltip =
          fmt::format("M={}: {:.2f} µs with {}", winners.m, timed.microseconds, describe(timed.config));
    };
    if (winners.by_default) add(all[0], *winners.by_default);
    add(all[1], winners.portable);
    add(all[2], winners.best);
  }
  const bool differ = std::ranges::any_of(
      file.result.winners, [](const Winners& w) { return w.best.config != w.portable.config; });
  if (!differ) all[1].points.clear();
  return all;
}

std::string draw_times(const TunedFile& file) {
  return draw_chart("Time against batch size", "M", "µs",
                    draw_winners(file, [](std::int64_t m, double microseconds) {
                      return Point{static_cast<double>(m), microseconds};
                    }));
}

std::string draw_roofline(const TunedFile& file) {
  const Workload& workload = *file.job.workload;
  std::vector<Series> all = draw_winners(file, [&](std::int64_t m, double microseconds) {
    return Point{workload.flops(m) / workload.bytes_moved(m), workload.flops(m) / microseconds / 1e6};
  });
  double teraflops = 0;
  double terabytes = 0;
  for (Series& series : all) {
    series.has_line = false;
    for (const Point& point : series.points) {
      teraflops = std::max(teraflops, point.y);
      terabytes = std::max(terabytes, point.y / point.x);
    }
  }
  const detail::Peaks peaks = detail::peaks_of(file.device.properties().name);
  const int input_bytes = size_in_bytes(workload.operands(1).front().dtype);
  const bool is_known = peaks.gigabytes_per_second > 0 && input_bytes <= 2;
  if (is_known) {
    teraflops = input_bytes == 1 ? peaks.teraflops_8_bit : peaks.teraflops_16_bit;
    terabytes = peaks.gigabytes_per_second / 1e3;
  }

  const auto [least, most] = std::ranges::minmax(all.back().points, {}, &Point::x);
  const double ridge = teraflops / terabytes;
  const double first = std::min(least.x, ridge) / 1.5;
  all.insert(all.begin(),
             {fmt::format("{}: {:.4g} GB/s, {:.4g} TFLOP/s", is_known ? "data sheet" : "best seen here",
                          terabytes * 1e3, teraflops),
              "roof",
              {{first, first * terabytes}, {ridge, teraflops}, {std::max(most.x, ridge) * 1.5, teraflops}},
              /*has_line=*/true,
              /*has_dots=*/false});
  return draw_chart("Roofline", "FLOPs for each byte of operands", "TFLOP/s", all);
}

std::string list_winners(const TunedFile& file) {
  Rows rows = tabulate(file.result.winners);
  for (std::string& head : rows.front()) {
    head = escape_html(head);
    // Knobs have long names, and all should fit across the page.
    if (const std::size_t joint = head.find('_'); joint != std::string::npos) head.insert(joint + 1, "<wbr>");
  }
  return draw_table(rows);
}

std::string list_rejections(const std::vector<Rejection>& rejections) {
  std::string html = "<h3>Rejected candidates</h3>";
  if (rejections.empty()) return html + "<p>None.</p>";
  for (const ReasonName& name : reason_names) {
    Rows rows = {{"M", "config", "why"}};
    for (const Rejection& rejection : rejections) {
      if (rejection.reason != name.reason) continue;
      rows.push_back({std::to_string(rejection.m), escape_html(describe(rejection.config)),
                      escape_html(rejection.message)});
    }
    if (rows.size() == 1) continue;
    // Configs that do not fit are many and harmless, so they start folded.
    html += fmt::format("<details{}><summary>{} {}</summary>{}</details>",
                        name.reason == Reason::too_large ? "" : " open", rows.size() - 1, name.phrase,
                        draw_table(rows, "words"));
  }
  return html;
}

std::string draw_section(const TunedFile& file, std::size_t index) {
  const SearchResult& result = file.result;
  const DeviceProperties& device = file.device.properties();
  std::string html = fmt::format(R"(<h2 id="file{}">{}</h2><p class="note"><code>{}</code></p>)", index,
                                 title_of(file), escape_html(file.path.filename().string()));
  if (!file.error.empty()) html += fmt::format(R"(<p class="error">Failed: {}</p>)", escape_html(file.error));
  if (result.winners.empty()) return html;
  html += fmt::format(R"(<p class="note">{}. {} candidates screened in {:.1f} s{}. L2 cache {}.</p>)",
                      escape_html(device.name), result.screened, result.seconds,
                      result.resumed == 0 ? "" : fmt::format(", and {} taken from a journal", result.resumed),
                      l2_policy(device.kind));
  return html + R"(<div class="charts">)" + draw_times(file) + draw_roofline(file) + "</div>" +
         list_winners(file) + list_rejections(result.rejections);
}

std::string mean_speed_up(const std::vector<Winners>& all) {
  double logarithms = 0;
  int count = 0;
  for (const Winners& winners : all) {
    if (!winners.by_default) continue;
    logarithms += std::log(winners.by_default->microseconds / winners.best.microseconds);
    ++count;
  }
  return count == 0 ? "–" : fmt::format("{:.2f}×", std::exp(logarithms / count));
}

std::string list_files(const std::vector<TunedFile>& files) {
  Rows rows = {{"shape", "layers", "device", "speed-up over the default (geometric mean)"}};
  for (std::size_t i = 0; i < files.size(); ++i) {
    rows.push_back({fmt::format(R"(<a href="#file{}">{}</a>)", i, title_of(files[i])),
                    escape_html(files[i].job.layers), escape_html(files[i].device.properties().name),
                    files[i].error.empty() ? mean_speed_up(files[i].result.winners) : "failed"});
  }
  return draw_table(rows, "words");
}

}  // namespace

Rows tabulate(const std::vector<Winners>& all) {
  Config knobs;
  for (const Winners& winners : all) {
    for (const auto& [name, value] : winners.best.config) knobs.set(name, value);
  }
  Rows rows = {{"M", "default us", "portable us", "best us", "spread", "speed-up"}};
  for (const auto& knob : knobs) rows[0].push_back(knob.first);
  for (const auto& [m, best, portable, by_default] : all) {
    rows.push_back({std::to_string(m), by_default ? fmt::format("{:.2f}", by_default->microseconds) : "-",
                    fmt::format("{:.2f}", portable.microseconds), fmt::format("{:.2f}", best.microseconds),
                    best.spread ? fmt::format("{:.1f}%", *best.spread * 100) : "-",
                    by_default ? fmt::format("{:.2f}x", by_default->microseconds / best.microseconds) : "-"});
    for (const auto& knob : knobs) {
      const std::optional<std::int64_t> value = best.config.find(knob.first);
      rows.back().push_back(value ? std::to_string(*value) : "-");
    }
  }
  return rows;
}

std::string html_report(const std::vector<TunedFile>& files) {
  std::string html = files.size() > 1 ? list_files(files) : "";
  for (std::size_t i = 0; i < files.size(); ++i) html += draw_section(files[i], i);
  constexpr std::string_view marker = "<!-- results -->";
  return std::string(report_page).replace(report_page.find(marker), marker.size(), html);
}

}  // namespace tilewright::tuner
