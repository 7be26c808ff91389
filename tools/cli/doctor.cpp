#include "tuner/measure/doctor.h"

#include "tools/cli/command_line.h"
#include "tools/cli/output.h"

namespace tilewright::cli {
namespace {

using tuner::Finding;

struct DoctorOptions {
  std::string device = "auto";
  bool only_checks = false;
};

Json to_json(const std::vector<Finding>& findings) {
  Json all = Json::array();
  for (const auto& [kernel, problem, status, message, microseconds, floor] : findings) {
    all.push_back({{"kernel", kernel}, {"flags", problem}, {"status", status}});
    if (!message.empty()) all.back()["message"] = message;
    if (microseconds && floor)
      all.back().update({{"microseconds", *microseconds}, {"floor_microseconds", *floor}});
  }
  return all;
}

void print_report(const tuner::Diagnosis& diagnosis) {
  for (const auto& [name, value] : diagnosis.facts) fmt::print("{}: {}\n", name, value);
  fmt::print("{} of {} checks passed\n", std::ranges::count(diagnosis.checks, "ok", &Finding::status),
             diagnosis.checks.size());
  Table table = {{"us", "floor / ours", "kernel"}};
  for (const std::vector<Finding>* findings : {&diagnosis.checks, &diagnosis.timings}) {
    for (const auto& [kernel, problem, status, message, microseconds, floor] : *findings) {
      if (status != "ok")
        fmt::print("{}: tilewright check {} {}{}{}\n", status, kernel, problem, message.empty() ? "" : "\n  ",
                   message);
      if (microseconds && floor)
        table.push_back({fmt::format("{:.1f}", *microseconds), fmt::format("{:.2f}", *floor / *microseconds),
                         fmt::format("{} {}", kernel, problem)});
    }
  }
  if (table.size() > 1) print_table(table);
}

int doctor(const DoctorOptions& options, bool json) {
  tuner::Diagnosis diagnosis =
      tuner::diagnose(from_flags([&] { return Device::parse(options.device); }), !options.only_checks);
  diagnosis.facts.insert(diagnosis.facts.begin(), {"tilewright", TILEWRIGHT_VERSION});
  if (json) {
    Json document = Json::object();
    for (const auto& [name, value] : diagnosis.facts) document["facts"][name] = value;
    document["checks"] = to_json(diagnosis.checks);
    document["timings"] = to_json(diagnosis.timings);
    print_json(document);
  } else {
    print_report(diagnosis);
  }
  return diagnosis.is_healthy() ? exit_done : exit_failed;
}

}  // namespace

void add_doctor(CommandLine& line) {
  auto [app, options] =
      line.add(line.root, "doctor", "Check every kernel on a device, and print a report for a bug", doctor);
  add_device(app, options.device);
  app.add_flag("--only-checks", options.only_checks, "Time nothing");
}

}  // namespace tilewright::cli
