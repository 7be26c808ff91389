#include "tuner/workers/worker.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <limits>
#include <list>
#include <mutex>
#include <thread>

#include "dsl/launch/variant_pool.h"
#include "runtime/support/log.h"
#include "tilewright/cache.h"
#include "tilewright/error.h"
#include "tuner/measure/problem.h"
#include "tuner/measure/timing.h"
#include "tuner/search/journal.h"

namespace tilewright::tuner {
namespace {

/// Beside one batch size's operands, those of others are kept up to this size, and half of a GPU's memory.
constexpr double spare_host_bytes = 1 << 30;

/// The compiled variants of the configs that were used last.
class LoadedConfigs {
 public:
  using Pool = std::shared_ptr<detail::VariantPool>;

  Pool pool_of(const Config& config) {
    const std::string key = key_of(config);
    const std::scoped_lock lock(mutex_);
    auto found = std::ranges::find(latest_first_, key, &std::pair<std::string, Pool>::first);
    if (found == latest_first_.end()) {
      latest_first_.emplace_front(key, std::make_shared<detail::VariantPool>());
    } else {
      latest_first_.splice(latest_first_.begin(), latest_first_, found);
    }
    return latest_first_.front().second;
  }

  /// Unloading can make the device wait, so only the thread that times calls this.
  void keep(std::size_t count) {
    const std::scoped_lock lock(mutex_);
    if (latest_first_.size() > count) latest_first_.resize(count);
  }

 private:
  std::mutex mutex_;
  std::list<std::pair<std::string, Pool>> latest_first_;
};

/// The operands and references of the batch sizes that were used last.
class Problems {
 public:
  Problems(const Workload& workload, const Stream& stream) : workload_(workload), pool_(stream) {}

  const Problem& at(std::int64_t m) {
    if (const auto found = problems_.find(m); found != problems_.end()) return found->second;
    const DeviceProperties& device = pool_.stream().device().properties();
    const std::vector<Operand> operands = workload_.operands(m);
    double added = 0;
    double shared = 0;
    double added_to_a_set = 0;
    for (const Operand& operand : operands) {
      const auto bytes = static_cast<double>(operand.bytes());
      const bool is_held = operand.is_input() && std::ranges::count(held_, operand) > 0;
      // A copy of the inputs stays on the host for the reference, besides the device's.
      (is_held ? shared : added) += device.kind == DeviceKind::cpu ? 2 * bytes
                                    : operand.is_input()           ? bytes
                                                                   : 0;
      added_to_a_set += is_held ? 0 : bytes;
    }
    if (host_bytes_ - shared > spare_host_bytes ||
        device_bytes_ > static_cast<double>(device.memory_bytes) / 2) {
      if (!problems_.empty()) return clear().at(m);
    }
    const Problem& problem = problems_.try_emplace(m, workload_, pool_, m, Purpose::timing).first->second;
    held_.insert(held_.end(), operands.begin(), operands.end());
    host_bytes_ += added;
    if (device.kind != DeviceKind::cpu) device_bytes_ += added_to_a_set * problem.set_count();
    return problem;
  }

  Problems& clear() {
    problems_.clear();
    pool_ = InputPool(pool_.stream());
    held_.clear();
    host_bytes_ = device_bytes_ = 0;
    return *this;
  }

 private:
  const Workload& workload_;
  InputPool pool_;
  std::map<std::int64_t, Problem> problems_;
  std::vector<Operand> held_;
  double host_bytes_ = 0;
  double device_bytes_ = 0;
};

/// One subject on one device.
class Bench {
 public:
  Bench(const WorkerSetup& setup, const MakeWorkload& make_workload)
      : workload_(make_workload(setup.subject)),
        stream_(Device::parse(setup.device)),
        configs_kept_(setup.configs_kept),
        problems_(*workload_, stream_) {}

  /// Called from several threads at once.
  Outcome compile(const Candidate& candidate) {
    const LoadedConfigs::Pool pool = loaded_.pool_of(candidate.config);
    const detail::VariantPool::Use use(*pool);
    const auto bind = [&] {
      return workload_->bind_placeholders(stream_.device(), candidate.m, candidate.config);
    };
    return {.fault = prepare(stream_.device(), bind).fault};
  }

  Outcome run(const Request& request) {
    const auto& [m, config] = request.candidate;
    const Problem& problem = problems_.at(m);
    if (request.action == Action::load) return {};
    const LoadedConfigs::Pool pool = loaded_.pool_of(config);
    loaded_.keep(configs_kept_);
    const detail::VariantPool::Use use(*pool);
    if (auto fault = prepare(stream_.device(), [&] { return problem.bind(config); }).fault)
      return {.fault = fault};
    if (request.action == Action::time) return {time_once(launcher_of(problem, config))};

    double seconds = 0;
    const Coverage coverage = request.action == Action::verify ? Coverage::all_rows : Coverage::sampled_rows;
    if (std::string mistake = find_mistake(request.candidate, coverage, seconds); !mistake.empty()) {
      return {.fault = Fault{Reason::wrong_output, std::move(mistake)}};
    }
    if (request.action == Action::verify) return {};
    return {screen(launcher_of(problems_.at(m), config), seconds * 1e6,
                   request.hopeless_microseconds.value_or(std::numeric_limits<double>::infinity()))};
  }

 private:
  /// Inputs are examined only for winners and after a wrong output. Any earlier candidate may have damaged
  /// them, so this one is then judged on new ones.
  std::string find_mistake(const Candidate& candidate, Coverage coverage, double& seconds) {
    const Problem& used = problems_.at(candidate.m);
    const Verdict first = used.check(candidate.config, coverage, &seconds);
    if ((first.passed() && coverage == Coverage::sampled_rows) || !used.damaged_input()) return first.fault;

    const Problem& fresh = problems_.clear().at(candidate.m);
    const Verdict second = fresh.check(candidate.config, coverage, &seconds);
    const std::optional<std::string> damaged = fresh.damaged_input();
    if (!damaged) return second.fault;
    problems_.clear();
    return "it wrote over its input " + *damaged;
  }

  std::unique_ptr<Workload> workload_;
  Stream stream_;
  std::size_t configs_kept_;
  Problems problems_;
  LoadedConfigs loaded_;
};

class RequestQueue {
 public:
  void push(Request request) {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(std::move(request));
    arrived_.notify_one();
  }

  Request pop() {
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, [&] { return !requests_.empty(); });
    Request request = std::move(requests_.front());
    requests_.pop_front();
    return request;
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<Request> requests_;
};

/// One thread reads, one uses the device, and the rest compile. `open` comes only when nothing else is
/// pending.
class Server {
 public:
  explicit Server(const MakeWorkload& make_workload) : make_workload_(make_workload) {}

  void run() {
    std::thread([this] { answer_all(runs_); }).detach();
    int compilers = 0;
    while (const std::optional<std::string> line = channel_.receive()) {
      Request request = decode_request(*line);
      for (; request.action == Action::open && compilers < request.setup.threads; ++compilers) {
        std::thread([this] {
          // Below the thread that times. On Linux this concerns the calling thread alone.
          setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 5);
          answer_all(compiles_);
        }).detach();
      }
      (request.action == Action::compile ? compiles_ : runs_).push(std::move(request));
    }
  }

 private:
  Outcome perform(const Request& request) {
    if (request.action == Action::open) {
      bench_.reset();
      bench_.emplace(request.setup, make_workload_);
      return {};
    }
    if (!bench_) throw InputError("the first request must be \"open\"");
    return request.action == Action::compile ? bench_->compile(request.candidate) : bench_->run(request);
  }

  [[noreturn]] void answer_all(RequestQueue& queue) {
    while (true) {
      const Request request = queue.pop();
      Reply reply{request.id};
      try {
        reply.outcome = perform(request);
      } catch (const std::exception& error) {
        reply.error = error.what();
      }
      const std::scoped_lock lock(sending_);
      reply.compiles = cache_counters().compiles;
      channel_.send(encode(reply));
    }
  }

  const MakeWorkload& make_workload_;
  Channel channel_{worker_descriptor};
  std::mutex sending_;
  RequestQueue runs_;
  RequestQueue compiles_;
  std::optional<Bench> bench_;
};

}  // namespace

void serve(const MakeWorkload& make_workload) {
  struct stat status{};
  if (fstat(worker_descriptor, &status) != 0 || !S_ISSOCK(status.st_mode)) {
    throw InputError("a worker is started by `tilewright tune`, not by hand");
  }
  // An assembler that outlived this process would keep the tuner from noticing its death.
  fcntl(worker_descriptor, F_SETFD, FD_CLOEXEC);
  // Candidates are expected to crash now and then, and a core file would take gigabytes.
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);

  // Compiling is what a worker is for, and candidates are nothing to prebuild.
  CacheOptions cache = cache_options();
  cache.on_miss = MissPolicy::compile;
  cache.manifest.clear();
  set_cache_options(cache);

  Server server(make_workload);
  try {
    server.run();
  } catch (const std::exception& error) {
    detail::warn(error.what());
    _exit(1);
  }
  _exit(0);
}

}  // namespace tilewright::tuner
