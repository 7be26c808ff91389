// Choosing the fastest config of your own kernel, by a call or on first use. See docs/tuning.md.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tilewright/call.h"
#include "tilewright/config.h"

namespace tilewright {

/// One use of a kernel, with its config left open. Every tensor that it writes is checked, and has its
/// content back when tuning ends. Its arguments are found by themselves; list what it writes through
/// `pointers_at`.
struct TunableCall {
  /// Binds the kernel to its arguments, anew each time. Called from several threads at once.
  std::function<Call(const Config&)> bind;
  /// Written, and never read.
  std::vector<TensorView> outputs = {};
  /// Read and written. They are restored before every launch.
  std::vector<TensorView> in_place = {};
  /// Says what is wrong with what one launch wrote, or gives an empty string. Without it, a config must agree
  /// with the first one that runs.
  std::function<std::string()> find_mistake = {};
  /// Written, but configs need not agree on them.
  std::vector<TensorView> scratch = {};
};

struct AutotunerOptions {
  /// Where winners are stored. By default, `tuned` in the cache's folder.
  std::filesystem::path directory = {};
  /// Configs are skipped, the last first, to finish one tuning in about this time.
  std::optional<double> budget_seconds = {};
  /// How far two configs' floats may differ, relative to the element plus what is usual in its row and
  /// column.
  double tolerance = 1e-2;
};

struct TuningResult {
  struct Rejected {
    Config config;
    std::string why;
  };

  Config winner;
  double microseconds = 0;
  std::optional<double> default_microseconds;  ///< Missing if the default was rejected.
  std::vector<Rejected> rejected;
};

/// Keeps a winner for each key and device. A key is any text that tells apart the cases that deserve their
/// own, such as "n=4096,bf16". Copies share their winners. Every member may be called from several threads at
/// once.
class Autotuner {
 public:
  /// The first config is the default: it stays unless another beats it by more than the noise.
  Autotuner(std::string name, std::vector<Config> configs, AutotunerOptions options = {});

  /// Launches the winner, tuning first if there is none in memory or on disk. While the stream is being
  /// captured nothing can be timed, so a key with no winner gets the default.
  void operator()(const Stream& stream, std::string_view key, const TunableCall& call) const;
  /// Tunes even if there is a winner, and stores the new one. Throws if every config is rejected, or if
  /// they disagree and the first has no majority.
  TuningResult tune(const Stream& stream, std::string_view key, const TunableCall& call) const;
  /// From memory, or from disk if it was timed on the code and launch that `call` has now.
  std::optional<Config> winner(Device device, std::string_view key, const TunableCall& call) const;
  /// The latest, whatever code it was timed on.
  std::optional<Config> winner(Device device, std::string_view key) const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace tilewright
