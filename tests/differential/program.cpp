#include "tests/differential/program.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "tests/support/choices.h"

namespace tilewright::testing::differential {
namespace {

/// Far from every value that an array holds, in every type, so that a stray load shows too.
constexpr std::byte guard{0x55};
constexpr std::size_t guard_bytes = 256;

using Number = Scalar<std::int32_t>;
template <std::size_t>
using ViewAt = View;

template <std::size_t... index>
auto binder(std::uint64_t seed, const Plan& plan, std::index_sequence<index...> /*indices*/) {
  const auto body = [seed](const Number& a, const Number& b, const Number& c, const ViewAt<index>&... views) {
    trace_program(seed, std::array{views...}, std::array<Tile, max_scalars>{a, b, c});
  };
  return
      [plan, random = kernel(fmt::format("random_{}", seed), body)](const std::vector<ViewArgument>& views) {
        return random.bind(plan.options, plan.scalars[0], plan.scalars[1], plan.scalars[2], views[index]...);
      };
}

/// The element with this row-major number: its position, and its distance in bytes from the first.
std::pair<Shape, std::size_t> locate(const Array& array, std::int64_t number) {
  Shape position = array.extents;
  std::size_t offset = 0;
  for (int axis = array.extents.rank() - 1; axis >= 0; --axis) {
    position[axis] = number % array.extents[axis];
    number /= array.extents[axis];
    offset += position[axis] * array.strides[axis] * size_in_bytes(array.dtype);
  }
  return {position, offset};
}

std::string listed(const Shape& shape) { return fmt::format("({})", fmt::join(shape, ", ")); }

}  // namespace

Program::Program(std::uint64_t seed) : seed_(seed) {
  kernel("plan", [&] { plan_ = trace_program(seed, {}, std::vector<Tile>(max_scalars, Index(1))); }).bind({});
  for (const Array& array : plan_.arrays) {
    const std::size_t element = size_in_bytes(array.dtype);
    const std::size_t span = array.extents.size() == 0 ? 0 : locate(array, array.extents.size() - 1).second;
    offsets_.push_back((((initial_.size() / guard_bytes) + 1) * guard_bytes) +
                       (array.misalignment * element));
    initial_.resize(offsets_.back() + span + element + guard_bytes, guard);
    fill(offsets_.size() - 1);
  }
  bind_ = binder(seed, plan_, std::make_index_sequence<max_arrays>());
}

void Program::fill(std::size_t index) {
  const Array& array = plan_.arrays[index];
  Choices choose((seed_ * max_arrays) + index);
  for (std::int64_t i = 0; i < array.extents.size(); ++i) {
    const int drawn = array.dtype == boolean ? choose.below(2) : choose.between(-array.limit, array.limit);
    store_element(array.dtype, &initial_[offsets_[index] + locate(array, i).second],
                  i < std::ssize(array.values) ? array.values[i] : drawn);
  }
}

Call Program::bind(const Tensor& memory) const {
  auto* const base = static_cast<std::byte*>(memory.data());
  std::vector<ViewArgument> views(max_arrays, TensorView(memory.device(), base, i8, {}));
  for (std::size_t index = 0; index < plan_.arrays.size(); ++index) {
    const Array& array = plan_.arrays[index];
    ViewArgument& view = views[index];
    view = TensorView(memory.device(), base + offsets_[index], array.dtype, array.extents, array.strides);
    if (array.constant_last_extent) view = view.with_constant_extents({array.extents.rank() - 1});
    if (array.any_layout) view = view.with_any_layout();
  }
  return bind_(views);
}

Call Program::call() const { return bind(Tensor(Device::cpu(), i8, {std::ssize(initial_)})); }

Memory Program::run(const Stream& stream) const {
  const Tensor memory(stream.device(), i8, {std::ssize(initial_)});
  Memory bytes = initial_;
  const auto write_addresses = [&](std::uintptr_t base) {
    for (std::size_t index = 0; index < plan_.arrays.size(); ++index) {
      const std::optional<int> target = plan_.arrays[index].address_of;
      if (!target) continue;
      const std::uint64_t address = base + offsets_[*target];
      std::memcpy(&bytes[offsets_[index]], &address, sizeof(address));
    }
  };
  write_addresses(reinterpret_cast<std::uintptr_t>(memory.data()));
  memory.write(stream, bytes);
  bind(memory).launch(stream);
  memory.read(stream, bytes);
  write_addresses(0);  // They differ from device to device.
  return bytes;
}

std::string Program::difference(const Memory& actual, const Memory& expected) const {
  if (actual == expected) return {};
  Memory rest = actual;
  for (std::size_t index = 0; index < plan_.arrays.size(); ++index) {
    const Array& array = plan_.arrays[index];
    const std::size_t bytes = size_in_bytes(array.dtype);
    std::string first;
    int wrong = 0;
    for (std::int64_t i = 0; i < array.extents.size(); ++i) {
      const auto [position, offset] = locate(array, i);
      const std::size_t at = offsets_[index] + offset;
      const double got = load_element(array.dtype, &actual[at]);
      const double wanted = load_element(array.dtype, &expected[at]);
      const bool same = std::memcmp(&actual[at], &expected[at], bytes) == 0 || (got == 0 && wanted == 0);
      if (!same && wrong++ == 0) first = fmt::format("{} is {}, not {}", listed(position), got, wanted);
      std::memcpy(&rest[at], &expected[at], bytes);
    }
    if (wrong == 0) continue;
    return fmt::format("array {}: {} of {} elements differ; {}", index, wrong, array.extents.size(), first);
  }
  const std::size_t at = std::ranges::mismatch(rest, expected).in1 - rest.begin();
  if (at == rest.size()) return {};
  const auto after = std::ranges::upper_bound(offsets_, at + (guard_bytes / 2));
  const std::ptrdiff_t near = std::max<std::ptrdiff_t>(after - offsets_.begin() - 1, 0);
  return fmt::format("a guard byte was overwritten, {} bytes from the start of array {}",
                     static_cast<std::ptrdiff_t>(at - offsets_[near]), near);
}

std::string Program::describe() const {
  std::string text = fmt::format(
      "{} warps, {} stages, nonkdim {}, kpack {}, grid {}, scalars {}, array 0 holds {}\n",
      plan_.options.num_warps, plan_.options.num_stages, plan_.options.matrix_instr_nonkdim,
      plan_.options.kpack, listed(plan_.options.grid), plan_.scalars, plan_.arrays.front().values);
  for (std::size_t index = 1; index < plan_.arrays.size(); ++index) {
    const Array& array = plan_.arrays[index];
    text +=
        fmt::format("array {}: {} {}, strides {}, {} elements past an aligned address\n", index,
                    name_of(array.dtype), listed(array.extents), listed(array.strides), array.misalignment);
  }
  return text;
}

}  // namespace tilewright::testing::differential
