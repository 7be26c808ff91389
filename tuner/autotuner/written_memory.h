// The memory that a user's kernel writes: found from its traces, saved, and put back.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "tilewright/autotuner.h"
#include "tuner/autotuner/agreement.h"

namespace tilewright::tuner {

/// What takes the place of a byte of an output before a launch. No one value would do, since it could be the
/// right one. Zero becomes NaN, or -1.
inline std::byte poison_for(DType dtype, std::byte earlier) {
  return dtype == boolean ? earlier ^ std::byte{1} : ~earlier;
}

class WrittenMemory {
 public:
  struct Output {
    std::string name;
    TensorView tensor;
    bool is_read = false;      ///< So each launch must find its earlier content.
    bool is_poisoned = false;  ///< It may be given any content before a launch.
    bool is_scratch = false;
    Arithmetic arithmetic = {};
    Elements original = {};  ///< Empty for scratch.
  };

  /// Saves what `call` lists, and every other argument that one of the configs writes.
  WrittenMemory(const Stream& stream, const TunableCall& call, const std::vector<Config>& configs);

  const std::vector<Output>& outputs() const { return outputs_; }
  Elements read(const Output& output) const;

  enum class Part : std::uint8_t { all, what_is_read };
  /// It only queues copies, so a graph may hold it.
  void restore(Part part = Part::all) const;
  /// Makes each element of the poisoned outputs unlike its earlier content, and restores all else.
  void poison() const;

 private:
  /// From an output's first element to its last, joined with the others that reach into that.
  struct Region {
    std::byte* begin = nullptr;
    std::size_t bytes = 0;
    bool is_read = false;
    std::shared_ptr<void> original = {};   ///< On the device.
    std::vector<std::byte> poisoned = {};  ///< Empty if nothing in it is.
  };

  void find_outputs(const TunableCall& call, const std::vector<Config>& configs);
  void save_regions();

  Stream stream_;
  std::vector<Output> outputs_;
  std::vector<Region> regions_;
};

}  // namespace tilewright::tuner
