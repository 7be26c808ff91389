#include "tuner/call_measurer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "runtime/backend.h"
#include "tilewright/error.h"
#include "tuner/journal.h"
#include "tuner/parallel.h"
#include "tuner/problem.h"
#include "tuner/timing.h"

namespace tilewright::tuner {
namespace {

std::size_t bytes_spanned(const TensorView& tensor) {
  if (tensor.shape().size() == 0) return 0;
  std::int64_t last = 0;
  for (int axis = 0; axis < tensor.rank(); ++axis)
    last += (tensor.shape()[axis] - 1) * tensor.strides()[axis];
  return (last + 1) * size_in_bytes(tensor.dtype());
}

/// The element at this place in row-major order, from a copy of the memory that the tensor spans.
double element_at(const TensorView& tensor, const std::vector<std::byte>& memory, std::int64_t index) {
  std::int64_t offset = 0;
  for (int axis = tensor.rank() - 1; axis >= 0; index /= tensor.shape()[axis--]) {
    offset += index % tensor.shape()[axis] * tensor.strides()[axis];
  }
  return load_element(tensor.dtype(), &memory[offset * size_in_bytes(tensor.dtype())]);
}

bool has_gaps(const TensorView& tensor) {
  return bytes_spanned(tensor) >
         static_cast<std::size_t>(tensor.shape().size()) * size_in_bytes(tensor.dtype());
}

std::string find_difference(const TensorView& tensor, const std::vector<std::byte>& actual,
                            const std::vector<std::byte>& expected, double tolerance) {
  if (actual == expected) return "";
  const std::int64_t count = tensor.shape().size();
  double squares = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    if (const double value = element_at(tensor, expected, i); std::isfinite(value)) squares += value * value;
  }
  const double typical = std::sqrt(squares / static_cast<double>(count));
  if (!is_floating(tensor.dtype())) tolerance = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const double got = element_at(tensor, actual, i);
    const double wanted = element_at(tensor, expected, i);
    const bool agrees =
        got == wanted || (std::isnan(got) && std::isnan(wanted)) ||
        (std::isfinite(wanted) && std::abs(got - wanted) <= tolerance * (std::abs(wanted) + typical));
    if (!agrees)
      return fmt::format("element {} is {:.7g}, and was {:.7g} with the first config", i, got, wanted);
  }
  return "";
}

}  // namespace

CallMeasurer::CallMeasurer(const Stream& stream, const TunableCall& call, double tolerance)
    : stream_(stream), call_(call), tolerance_(tolerance) {
  auto save = [&](const std::vector<TensorView>& tensors, bool is_in_place) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      Written written{fmt::format("{}[{}]", is_in_place ? "in_place" : "outputs", i), tensors[i], is_in_place,
                      bytes_spanned(tensors[i])};
      if (written.bytes == 0) continue;
      if (written.tensor.device() != stream.device() || written.tensor.data() == nullptr) {
        throw InputError(fmt::format("{} must be in the memory of {}, where the stream is", written.name,
                                     stream.device().id()));
      }
      detail::StreamBackend& queue = RuntimeAccess::backend(stream_);
      constexpr std::size_t unit = detail::memory_alignment;
      written.original = queue.allocate((written.bytes + unit - 1) / unit * unit);
      queue.copy(written.original.get(), written.tensor.data(), written.bytes);
      written_.push_back(std::move(written));
    }
  };
  save(call.outputs, false);
  save(call.in_place, true);
}

void CallMeasurer::restore() const {
  for (const Written& written : written_) {
    RuntimeAccess::backend(stream_).copy(written.tensor.data(), written.original.get(), written.bytes);
  }
  stream_.synchronize();
}

void CallMeasurer::restore_in_place() const {
  for (const Written& written : written_) {
    if (!written.is_in_place) continue;
    RuntimeAccess::backend(stream_).copy(written.tensor.data(), written.original.get(), written.bytes);
  }
}

Call CallMeasurer::bind(const Config& config) {
  const detail::VariantPool::Use use(variants_);
  return call_.bind(config);
}

void CallMeasurer::expect(const std::vector<Candidate>& candidates) {
  expected_.clear();
  for (const Candidate& candidate : candidates) expected_.push_back(candidate.config);
}

Outcome CallMeasurer::compile(const Candidate& candidate) {
  const std::string key = key_of(candidate.config);
  if (!compiled_.contains(key)) {
    std::vector batch = {candidate.config};
    for (const Config& config : expected_) {
      const bool is_new = config != candidate.config && !compiled_.contains(key_of(config));
      if (is_new && std::ssize(batch) < 2 * worker_count()) batch.push_back(config);
    }
    std::vector<Outcome> outcomes(batch.size());
    parallel_for(batch.size(), [&](std::size_t i) {
      outcomes[i] = outcome_of(prepare(stream_.device(), [&] { return bind(batch[i]); }));
    });
    for (std::size_t i = 0; i < batch.size(); ++i) compiled_[key_of(batch[i])] = outcomes[i];
  }
  return compiled_.at(key);
}

std::string CallMeasurer::find_mistake() {
  if (call_.find_mistake) return call_.find_mistake();
  for (Written& written : written_) {
    std::vector<std::byte> actual(written.bytes);
    RuntimeAccess::backend(stream_).read(actual, written.tensor.data());
    if (written.expected.empty()) {
      written.expected = std::move(actual);
    } else if (std::string difference = find_difference(written.tensor, actual, written.expected, tolerance_);
               !difference.empty()) {
      return fmt::format("{}: {}", written.name, difference);
    }
  }
  return "";
}

Outcome CallMeasurer::verify(const Candidate& candidate) {
  restore();
  // So that no config passes on what was there before. Gaps may hold the inputs, and must stay as they are.
  for (const Written& written : written_) {
    if (written.is_in_place || has_gaps(written.tensor)) continue;
    RuntimeAccess::backend(stream_).fill(written.tensor.data(), std::byte{0xff}, written.bytes);
  }
  restore_in_place();
  std::string mistake;
  double seconds = 0;
  try {
    const Call call = bind(candidate.config);
    seconds = stream_.time([&] { call.launch(stream_); });
  } catch (const SystemError&) {
    throw;
  } catch (const Error& error) {
    mistake = fmt::format("the launch was refused: {}", error.what());
  }
  if (mistake.empty()) mistake = find_mistake();
  if (mistake.empty()) return {seconds * 1e6};
  return {.fault = Fault{Reason::wrong_output, mistake}};
}

Outcome CallMeasurer::screen(const Candidate& candidate, double /*hopeless_microseconds*/) {
  const Outcome checked = verify(candidate);
  return checked.fault ? checked : time(candidate);
}

Outcome CallMeasurer::time(const Candidate& candidate) {
  const Call call = bind(candidate.config);
  const double both = time_once({stream_, 1, [&](int /*set*/) {
                                   restore_in_place();
                                   call.launch(stream_);
                                 }});
  if (std::ranges::none_of(written_, &Written::is_in_place)) return {both};
  // Measured once, so that its noise cannot change the order of the configs.
  if (!restoring_microseconds_)
    restoring_microseconds_ = time_once({stream_, 1, [&](int /*set*/) { restore_in_place(); }});
  return {std::max(both - *restoring_microseconds_, both / 10)};
}

}  // namespace tilewright::tuner
