#include "tuner/autotuner/written_memory.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "dsl/launch/overlap.h"
#include "runtime/backend.h"
#include "tilewright/error.h"
#include "tuner/autotuner/binding.h"
#include "tuner/workers/parallel.h"

namespace tilewright::tuner {
namespace {

using Argument = detail::BoundTensors::Argument;

std::byte* begin_of(const TensorView& tensor) { return static_cast<std::byte*>(tensor.data()); }

std::size_t bytes_spanned(const TensorView& tensor) {
  std::int64_t last = 0;
  for (int axis = 0; axis < tensor.rank(); ++axis)
    last += (tensor.shape()[axis] - 1) * tensor.strides()[axis];
  return (last + 1) * size_in_bytes(tensor.dtype());
}

/// Calls `visit(offset, bytes)` for each contiguous run of elements, in row-major order.
template <typename Visit>
void for_each_run(const TensorView& tensor, Visit visit) {
  int outer = tensor.rank();
  std::int64_t length = 1;
  while (outer > 0 && (tensor.strides()[outer - 1] == length || tensor.shape()[outer - 1] == 1))
    length *= tensor.shape()[--outer];
  const std::size_t element = size_in_bytes(tensor.dtype());
  for (std::int64_t run = 0, runs = tensor.shape().size() / length; run < runs; ++run) {
    std::int64_t offset = 0;
    std::int64_t rest = run;
    for (int axis = outer - 1; axis >= 0; rest /= tensor.shape()[axis--])
      offset += rest % tensor.shape()[axis] * tensor.strides()[axis];
    visit(offset * element, length * element);
  }
}

/// Only where that is plain: they are the same view, or `outer` has no gaps.
bool contains(const TensorView& outer, const TensorView& inner) {
  if (outer.data() == inner.data() && outer.dtype() == inner.dtype() && outer.shape() == inner.shape() &&
      outer.strides() == inner.strides()) {
    return true;
  }
  return std::cmp_equal(bytes_spanned(outer), outer.shape().size() * size_in_bytes(outer.dtype())) &&
         begin_of(outer) <= begin_of(inner) &&
         begin_of(inner) + bytes_spanned(inner) <= begin_of(outer) + bytes_spanned(outer);
}

}  // namespace

WrittenMemory::WrittenMemory(const Stream& stream, const TunableCall& call,
                             const std::vector<Config>& configs)
    : stream_(stream) {
  find_outputs(call, configs);
  for (Output& output : outputs_) {
    if (output.tensor.device() != stream.device() || output.tensor.data() == nullptr) {
      throw InputError(fmt::format("{} must be in the memory of {}, where the stream is", output.name,
                                   stream.device().id()));
    }
    if (!output.is_scratch) output.original = read(output);
  }
  save_regions();
}

void WrittenMemory::find_outputs(const TunableCall& call, const std::vector<Config>& configs) {
  auto add_listed = [&](const char* list, const std::vector<TensorView>& tensors, Output output) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      output.name = fmt::format("{}[{}]", list, i);
      output.tensor = tensors[i];
      if (tensors[i].shape().size() > 0) outputs_.push_back(output);
    }
  };
  const TensorView none = TensorView::placeholder(f32, {0});
  add_listed("outputs", call.outputs, {.tensor = none, .is_poisoned = true});
  add_listed("in_place", call.in_place, {.tensor = none, .is_read = true});
  add_listed("scratch", call.scratch, {.tensor = none, .is_scratch = true});
  const std::size_t listed = outputs_.size();

  std::vector<Argument> arguments;
  bool writes_addresses = false;
  // A config that cannot be bound is rejected later, and never runs.
  std::vector<Binding> bindings(configs.size());
  parallel_for(configs.size(), [&](std::size_t i) { bindings[i] = binding_of(call, configs[i]); });
  for (const Binding& binding : bindings) {
    const detail::BoundTensors& bound = binding.tensors;
    writes_addresses |= bound.writes_addresses;
    for (const auto& argument : bound.arguments) {
      const bool is_known = std::ranges::any_of(arguments, [&](const auto& other) {
        return other.is_read == argument.is_read && other.is_written == argument.is_written &&
               contains(other.tensor, argument.tensor);
      });
      if (!is_known && argument.tensor.shape().size() > 0) arguments.push_back(argument);
    }
  }
  auto is_argument = [&](const TensorView& tensor, bool Argument::* is_used) {
    return std::ranges::any_of(arguments, [&](const auto& argument) {
      return argument.*is_used && detail::may_overlap(argument.tensor, tensor);
    });
  };
  auto is_written_argument = [&](const Output& output) {
    return is_argument(output.tensor, &Argument::is_written);
  };
  if (writes_addresses && std::ranges::all_of(outputs_, is_written_argument)) {
    throw InputError(
        "the kernel writes through `pointers_at`. List the tensors that those addresses lie in, under "
        "`outputs` "
        "or `in_place`, so that they can be checked and restored");
  }

  for (const auto& argument : arguments) {
    auto holds_it = [&](const Output& output) { return contains(output.tensor, argument.tensor); };
    if (!argument.is_written || std::ranges::any_of(outputs_, holds_it)) continue;
    Output output{fmt::format("argument {}", argument.position + 1), argument.tensor};
    output.is_poisoned = !is_argument(output.tensor, &Argument::is_read);
    // A part of what is listed is treated as that is.
    for (const Output& other : std::span(outputs_).first(listed)) {
      if (!detail::may_overlap(other.tensor, output.tensor)) continue;
      output.is_poisoned &= other.is_poisoned;
      output.is_scratch |= other.is_scratch;
    }
    outputs_.push_back(std::move(output));
  }
  for (Output& output : outputs_) {
    for (const Binding& binding : bindings) {
      output.arithmetic.quantises |= binding.quantises;
      for (const TensorView& target : binding.atomic_targets)
        output.arithmetic.is_atomic |= detail::may_overlap(target, output.tensor);
    }
    auto holds_it = [&](const Argument& argument) { return contains(argument.tensor, output.tensor); };
    if (is_argument(output.tensor, &Argument::is_read)) {
      output.is_read = true;
    } else if (output.is_read && std::ranges::any_of(arguments, holds_it)) {
      // It is listed as in place, but only written. `find_mistake` may expect the rest of it as it was.
      output.is_read = false;
      output.is_poisoned = !call.find_mistake;
    }
  }
}

void WrittenMemory::save_regions() {
  std::vector<const Output*> by_address;
  by_address.reserve(outputs_.size());
  for (const Output& output : outputs_) by_address.push_back(&output);
  std::ranges::sort(by_address, {}, [](const Output* output) { return begin_of(output->tensor); });
  for (const Output* output : by_address) {
    std::byte* begin = begin_of(output->tensor);
    if (regions_.empty() || begin >= regions_.back().begin + regions_.back().bytes)
      regions_.push_back({begin});
    Region& region = regions_.back();
    region.bytes = std::max(region.bytes, begin - region.begin + bytes_spanned(output->tensor));
    region.is_read |= output->is_read;
  }

  detail::StreamBackend& queue = RuntimeAccess::backend(stream_);
  for (Region& region : regions_) {
    constexpr std::size_t unit = detail::memory_alignment;
    region.original = queue.allocate((region.bytes + unit - 1) / unit * unit);
    queue.copy(region.original.get(), region.begin, region.bytes);
    for (const Output& output : outputs_) {
      const std::byte* begin = begin_of(output.tensor);
      if (!output.is_poisoned || begin < region.begin || begin >= region.begin + region.bytes) continue;
      if (region.poisoned.empty()) {
        region.poisoned.resize(region.bytes);
        queue.read(region.poisoned, region.begin);
      }
      const std::byte* original = output.original.bytes.data();
      for_each_run(output.tensor, [&](std::size_t offset, std::size_t bytes) {
        std::byte* poisoned = &region.poisoned[begin - region.begin + offset];
        for (std::size_t i = 0; i < bytes; ++i) poisoned[i] = poison_for(output.tensor.dtype(), *original++);
      });
    }
  }
}

Elements WrittenMemory::read(const Output& output) const {
  const TensorView& tensor = output.tensor;
  std::vector<std::byte> memory(bytes_spanned(tensor));
  RuntimeAccess::backend(stream_).read(memory, tensor.data());
  Elements elements{tensor.dtype(), tensor.shape(),
                    std::vector<std::byte>(tensor.shape().size() * size_in_bytes(tensor.dtype()))};
  std::byte* next = elements.bytes.data();
  for_each_run(tensor, [&](std::size_t offset, std::size_t bytes) {
    std::memcpy(next, &memory[offset], bytes);
    next += bytes;
  });
  return elements;
}

void WrittenMemory::restore(Part part) const {
  for (const Region& region : regions_) {
    if (part == Part::all || region.is_read)
      RuntimeAccess::backend(stream_).copy(region.begin, region.original.get(), region.bytes);
  }
}

void WrittenMemory::poison() const {
  restore();
  for (const Region& region : regions_) {
    if (!region.poisoned.empty()) RuntimeAccess::backend(stream_).write(region.begin, region.poisoned);
  }
}

}  // namespace tilewright::tuner
