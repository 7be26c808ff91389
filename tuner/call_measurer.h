// Measures a user's kernel in the user's process, on the user's tensors.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "dsl/variant_pool.h"
#include "tilewright/autotuner.h"
#include "tuner/measurer.h"

namespace tilewright::tuner {

class CallMeasurer final : public Measurer {
 public:
  /// Copies the tensors that `call` writes. It must outlive the measurer.
  CallMeasurer(const Stream& stream, const TunableCall& call, double tolerance);

  /// Gives those tensors their content back, and waits for that.
  void restore() const;

  void expect(const std::vector<Candidate>& candidates) override;
  Outcome compile(const Candidate& candidate) override;
  Outcome screen(const Candidate& candidate, double hopeless_microseconds) override;
  Outcome time(const Candidate& candidate) override;
  Outcome verify(const Candidate& candidate) override;

 private:
  struct Written {
    std::string name;
    TensorView tensor;
    bool is_in_place = false;
    std::size_t bytes = 0;                 ///< From its first element to its last.
    std::shared_ptr<void> original = {};   ///< On the device.
    std::vector<std::byte> expected = {};  ///< What the first config to run left there.
  };

  Call bind(const Config& config);
  void restore_in_place() const;
  std::string find_mistake();

  Stream stream_;
  const TunableCall& call_;
  double tolerance_;
  std::vector<Written> written_;
  detail::VariantPool variants_;
  std::vector<Config> expected_;
  std::map<std::string, Outcome> compiled_;
  std::optional<double> restoring_microseconds_;
};

}  // namespace tilewright::tuner
