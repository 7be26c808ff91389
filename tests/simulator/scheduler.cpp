#include "tests/simulator/scheduler.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <list>
#include <random>

#include "tests/simulator/fault.h"

namespace tilewright::simulator {
namespace {

constexpr int longest_slice_log2 = 14;
/// A finite loop may poll memory too, so only a long silence counts as a deadlock.
constexpr int rounds_until_deadlock = 5000;
constexpr std::int64_t instructions_until_endless = std::int64_t{1} << 28;

class Scheduler {
 public:
  Scheduler(const Program& program, Launch& launch, unsigned seed)
      : program_(program), launch_(launch), random_(seed) {}

  void run(int resident) {
    const GridSize& grid = launch_.grid;
    const std::int64_t total = std::int64_t{grid[0]} * grid[1] * grid[2];
    for (std::int64_t next = 0; next < total || !groups_.empty();) {
      for (; next < total && std::ssize(groups_) < resident; ++next) {
        admit({static_cast<int>(next % grid[0]), static_cast<int>(next / grid[0] % grid[1]),
               static_cast<int>(next / grid[0] / grid[1])});
      }
      run_round();
      retire_finished();
    }
  }

 private:
  struct Resident {
    std::unique_ptr<Group> group;
    std::size_t unfinished = 0;
  };
  struct Task {
    Runner* runner;
    Resident* owner;
    int asleep_for = 0;  ///< Rounds. Sleeping lets the other warps get as far ahead as they can.
    bool finished = false;
  };

  void admit(const GridSize& position) {
    Resident& resident = groups_.emplace_back(program_.start(launch_, position));
    for (Runner* runner : resident.group->runners()) {
      tasks_.push_back({runner, &resident, nap()});
      ++resident.unfinished;
    }
  }

  int nap() { return random_() % 8 == 0 ? static_cast<int>(random_() % 32) : 0; }

  void run_round() {
    // std::shuffle differs between libraries, and a seed should mean the same everywhere.
    for (std::size_t i = tasks_.size(); i > 1; --i) std::swap(tasks_[i - 1], tasks_[random_() % i]);
    const std::uint64_t events = launch_.events;
    bool all_wait = true;
    for (Task& task : tasks_) {
      if (!quiet_ && task.asleep_for-- > 0) continue;
      const int slice = 1 << (quiet_ ? longest_slice_log2 : 2 + random_() % (longest_slice_log2 - 1));
      const Progress progress = task.runner->run(slice);
      task.asleep_for = nap();
      if (progress == Progress::running) {
        all_wait = false;
        quiet_instructions_ += slice;
      } else if (progress == Progress::finished) {
        task.finished = true;
        --task.owner->unfinished;
        ++launch_.events;
      }
    }
    quiet_ = launch_.events == events;
    waiting_rounds_ = quiet_ && all_wait ? waiting_rounds_ + 1 : 0;
    if (!quiet_) quiet_instructions_ = 0;
    if (waiting_rounds_ > rounds_until_deadlock) report("deadlock");
    if (quiet_instructions_ > instructions_until_endless) report("endless loop");
  }

  void retire_finished() {
    std::erase_if(tasks_, [](const Task& task) { return task.finished; });
    groups_.remove_if([](const Resident& resident) {
      if (resident.unfinished == 0) resident.group->retire();
      return resident.unfinished == 0;
    });
  }

  [[noreturn]] void report(const char* what) const {
    std::vector<std::string> lines;
    lines.reserve(tasks_.size());
    for (const Task& task : tasks_) lines.push_back(task.runner->describe());
    std::ranges::sort(lines);
    fault("{}:\n  {}", what, fmt::format("{}", fmt::join(lines, "\n  ")));
  }

  const Program& program_;
  Launch& launch_;
  std::mt19937 random_;
  std::list<Resident> groups_;
  std::vector<Task> tasks_;
  bool quiet_ = false;  ///< The last round had no event, so every warp gets a full slice in this one.
  int waiting_rounds_ = 0;
  std::int64_t quiet_instructions_ = 0;
};

}  // namespace

void run_grid(const Program& program, Launch& launch, int resident, unsigned seed) {
  Scheduler(program, launch, seed).run(resident);
}

}  // namespace tilewright::simulator
