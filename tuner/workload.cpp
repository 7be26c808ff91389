#include "tuner/workload.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tilewright/error.h"

namespace tilewright::tuner {
namespace {

using detail::OperationPlan;
using detail::PlannedOperand;
using detail::Role;
using detail::Setting;

constexpr std::int64_t most_content = 1 << 26;

/// The tuner holds each operand as a matrix, with the leading axes merged, and a packed one as its bytes.
TensorView with_axes(const TensorView& matrix, const Shape& shape) {
  Shape strides = shape;
  strides[-1] = matrix.strides()[1];
  std::int64_t stride = matrix.strides()[0];
  for (int axis = shape.rank() - 2; axis >= 0; stride *= shape[axis--]) strides[axis] = stride;
  return {matrix.device(), matrix.data(), matrix.dtype(), shape, strides};
}

/// As SGLang and vLLM also make column-major scales: each column starts on a multiple of 16 bytes.
TensorView with_aligned_columns(const TensorView& matrix) {
  const std::int64_t rows = matrix.shape()[0], step = 16 / size_in_bytes(matrix.dtype());
  return TensorView::placeholder(matrix.dtype(), {matrix.shape()[1], (rows + step - 1) / step * step})
      .t()
      .slice(0, 0, rows);
}

std::vector<Config> to_configs(const std::vector<Knobs>& all) {
  std::vector<Config> configs(all.size());
  std::ranges::transform(all, configs.begin(), &Knobs::to_config);
  return configs;
}

}  // namespace

std::set<std::string> host_options_of(const Operation& operation) {
  std::set<std::string> all;
  for (const auto& [option, form] : operation.description().forms) all.insert(option);
  for (const Setting& setting : OperationPlan::of(operation).settings) {
    if (setting.is_host_option()) all.insert(detail::as_flag(setting.name));
  }
  return all;
}

Workload::Workload(const Operation& operation, Flags all_flags)
    : operation_(operation),
      plan_(OperationPlan::of(operation)),
      flags_(std::move(all_flags)),
      values_(plan_.usual_values) {
  for (std::size_t i = 0; const Setting& setting : plan_.settings) {
    if (!setting.flag.empty()) values_[i] = setting.read_flag(flags_.at(setting.flag));
    ++i;
  }
  const Sizes given = sizes(1);
  if (plan_.description.runs) runs_ = plan_.description.runs(given);
  for (const PlannedOperand& planned : plan_.operands) {
    const OperandDescription& described = *planned.described;
    if (described.is_given && !described.is_given(given)) continue;
    if (described.content || described.role == Role::in_place || described.role == Role::output) {
      for (int run = 0; run < runs_; ++run) slots_.push_back({&planned, run});
    } else {
      slots_.push_back({&planned, std::nullopt});
    }
  }
}

Sizes Workload::sizes(std::int64_t m, int run) const {
  OperationPlan::Values values = values_;
  values[OperationPlan::batch_setting] = static_cast<std::int32_t>(std::min<std::int64_t>(m, max_extent));
  Sizes sizes = plan_.sizes_with(values, run);
  if (plan_.description.when_tuning) plan_.description.when_tuning(sizes);
  return sizes;
}

Operand Workload::outline(const Slot& slot, const Sizes& sizes) const {
  const PlannedOperand& planned = *slot.planned;
  const OperandDescription& described = *planned.described;
  const OperationPlan::Values& values = OperationPlan::values_of(sizes);
  Shape shape = plan_.shape_of(planned, sizes);
  const DType dtype = plan_.dtype_of(planned, values);
  if (is_packed(dtype)) shape = TensorView::placeholder(dtype, shape).bitcast(u8).shape();
  return {
      .name = described.name,
      .dtype = is_packed(dtype) ? u8 : dtype,
      .rows = Shape(std::span(shape.begin(), shape.end() - 1)).size(),
      .columns = shape[-1],
      .layout = {.column_major = planned.layout_setting >= 0 && values[planned.layout_setting] != 0},
      .in_place = described.role == Role::in_place || (described.is_updated && described.is_updated(sizes)),
      .is_scratch = described.role == Role::scratch,
      .is_judged_by_rows = described.is_judged_by_rows};
}

std::vector<Operand> Workload::operands(std::int64_t m) const {
  // Contents take time and memory to make, so sizes that a call would refuse are refused first.
  if (std::ranges::any_of(slots_, [](const Slot& slot) { return bool(slot.planned->described->content); }))
    validate(m);
  std::vector<Operand> all;
  for (const Slot& slot : slots_) {
    const OperandDescription& described = *slot.planned->described;
    const Sizes given = sizes(m, slot.run.value_or(0));
    Operand& operand = all.emplace_back(outline(slot, given));
    if (described.role != Role::input && !operand.in_place) continue;
    if (described.content) {
      const std::int64_t wanted = operand.rows * operand.columns;
      if (wanted > most_content) {
        plan_.fail(
            fmt::format("{} would have {} elements, and the limit for a test is {}. Use smaller sizes.",
                        operand.name, wanted, most_content));
      }
      if (const std::int64_t made = std::ssize(operand.content.emplace(described.content(given)));
          made != wanted)
        plan_.fail(
            fmt::format("the content of {} has {} elements, but must have {}", operand.name, made, wanted));
    } else if (described.values) {
      operand.values = described.values(given);
    } else {
      operand.values = is_floating(operand.dtype)   ? RandomValues{0.001, 1}
                       : is_unsigned(operand.dtype) ? RandomValues{0, 255, false}
                                                    : RandomValues{1, 127};
    }
  }
  return all;
}

std::vector<TensorView> Workload::placeholders(std::int64_t m) const {
  const Sizes given = sizes(m);
  std::vector<TensorView> views;
  views.reserve(slots_.size());
  for (const Slot& slot : slots_) views.push_back(outline(slot, given).placeholder());
  return views;
}

double Workload::flops(std::int64_t m) const {
  if (plan_.flops)
    return static_cast<double>(plan_.flops->evaluate(OperationPlan::values_of(sizes(m)))) * runs_;
  double elements = 0;
  for (const TensorView& view : placeholders(m)) elements += static_cast<double>(view.shape().size());
  return elements;
}

double Workload::bytes_moved(std::int64_t m) const {
  if (!plan_.description.bytes_moved) {
    std::vector<Operand> moved = operands(m);
    std::erase_if(moved, [](const Operand& operand) { return operand.is_scratch; });
    return total_bytes(moved);
  }
  double bytes = 0;
  for (int run = 0; run < runs_; ++run) bytes += plan_.description.bytes_moved(sizes(m, run));
  return bytes;
}

std::vector<std::optional<TensorView>> Workload::arrays(std::span<const TensorView> matrices,
                                                        const Sizes& sizes) const {
  std::vector<std::optional<TensorView>> views(plan_.operands.size());
  for (std::size_t i = 0; i < matrices.size(); ++i) {
    const auto& [planned, run] = slots_[i];
    if (run.value_or(sizes.run()) != sizes.run()) continue;
    const DType dtype = plan_.dtype_of(*planned, OperationPlan::values_of(sizes));
    views[planned - plan_.operands.data()] = with_axes(
        is_packed(dtype) ? matrices[i].bitcast(dtype) : matrices[i], plan_.shape_of(*planned, sizes));
  }
  return views;
}

Operands Workload::check(std::span<const TensorView> matrices, const Sizes& sizes, Device device) const {
  const std::vector<std::optional<TensorView>> views = arrays(matrices, sizes);
  return plan_.check(device, std::vector<OperandArgument>(views.begin(), views.end()), sizes);
}

void Workload::validate(std::int64_t m) const {
  const std::vector<TensorView> matrices = placeholders(m);
  check(matrices, sizes(m), matrices.front().device());
}

Calls Workload::bind(const Config& config, std::int64_t m, std::span<const TensorView> matrices) const {
  const Device device = matrices.front().device();
  Knobs knobs = plan_.knobs_of_entry(config);
  if (plan_.description.settle) plan_.description.settle(chosen_sizes(m), knobs, device.properties());
  Calls calls;
  for (int run = 0; run < runs_; ++run)
    calls.append(plan_.description.bind(check(matrices, sizes(m, run), device), knobs));
  return calls;
}

Calls Workload::bind_placeholders(Device device, std::int64_t m, const Config& config) const {
  std::vector<TensorView> views = placeholders(m);
  for (TensorView& view : views) view = {device, nullptr, view.dtype(), view.shape(), view.strides()};
  return bind(config, m, views);
}

void Workload::rehearse(Device device, std::int64_t m, const std::set<std::string>& host_options) const {
  for (const auto& [option, form] : plan_.description.forms) {
    if (std::set<std::string> others = host_options; others.erase(option) > 0)
      return Workload(*form, flags_).rehearse(device, m, others);
  }
  const std::set<std::string> known = host_options_of(operation_);
  for (const std::string& option : host_options) {
    if (known.contains(option)) continue;
    throw InputError(fmt::format("{} has no host option \"{}\". It has {}.", plan_.description.name, option,
                                 known.empty() ? "none" : fmt::format("{}", fmt::join(known, ", "))));
  }
  Sizes given = sizes(m);
  for (const Setting& setting : plan_.settings) {
    if (host_options.contains(detail::as_flag(setting.name))) given.set(setting.name, 1);
  }
  rehearse_from(0, given, device);
}

void Workload::rehearse_from(std::size_t setting, Sizes sizes, Device device) const {
  for (; setting < plan_.settings.size(); ++setting) {
    const Setting& each = plan_.settings[setting];
    if (each.use != Setting::Use::argument_only || each.prebuilt.empty()) continue;
    for (const int value : each.prebuilt) {
      sizes.set(each.name, value);
      rehearse_from(setting + 1, sizes, device);
    }
    return;
  }
  std::vector<std::vector<TensorView>> layouts = {placeholders(sizes.batch())};
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    if (!slots_[i].planned->merges_rows || !outline(slots_[i], sizes).layout.column_major) continue;
    if (layouts.size() == 1) layouts.push_back(layouts.front());
    layouts.back()[i] = with_aligned_columns(layouts.front()[i]);
  }
  for (const std::vector<TensorView>& matrices : layouts) {
    const Operands checked = check(matrices, sizes, device);
    plan_.description.bind(checked, plan_.choose(checked, device, std::nullopt).knobs);
    rehearse_without(0, arrays(matrices, sizes), sizes, device);
  }
}

/// A caller may leave out any optional input that no flag decides.
void Workload::rehearse_without(std::size_t first, std::vector<std::optional<TensorView>> views,
                                const Sizes& sizes, Device device) const {
  for (std::size_t i = first; i < views.size(); ++i) {
    const OperandDescription& described = plan_.description.operands[i];
    if (!described.is_optional || described.is_given || described.role != Role::input) continue;
    const std::optional<TensorView> left_out = std::exchange(views[i], std::nullopt);
    std::optional<Operands> checked;
    try {
      checked = plan_.check(device, std::vector<OperandArgument>(views.begin(), views.end()), sizes);
    } catch (const InputError&) {
      checked.reset();  // Such a call is refused, and so launches nothing.
    }
    if (checked) plan_.description.bind(*checked, plan_.choose(*checked, device, std::nullopt).knobs);
    rehearse_without(i + 1, views, sizes, device);
    views[i] = left_out;
  }
}

Reference Workload::reference(std::int64_t m, std::span<const HostMatrix* const> inputs, int output,
                              const Sample& sample, DeviceKind device) const {
  if (!plan_.description.reference) return on_cpu_.compute(*this, m, output, sample);
  std::vector<TensorView> matrices;
  for (const HostMatrix* input : inputs)
    matrices.push_back(input->operand().view(Device::cpu(), const_cast<std::byte*>(input->bytes().data())));

  const auto is_input = [](const Slot& slot) { return slot.planned->described->role == Role::input; };
  const Slot& slot = slots_.at(std::ranges::count_if(slots_, is_input) + output);
  const std::string& name = slot.planned->described->name;
  const Sizes given = sizes(m, slot.run.value_or(0));
  const std::vector<std::optional<TensorView>> views = arrays(matrices, given);
  Reference answer = plan_.description.reference(
      plan_.operands_with(given, Device::cpu(), std::vector<OperandArgument>(views.begin(), views.end())),
      name, {sample.rows, sample.columns, device});
  if (const std::size_t wanted = sample.rows.size() * sample.columns.size(); answer.elements.size() != wanted)
    plan_.fail(fmt::format("its reference gave {} elements of {} for a sample of {}", answer.elements.size(),
                           name, wanted));
  // No comparison with a NaN could fail.
  const auto has_nan = [](const Reference::Element& each) {
    return std::isnan(each.value) || !std::isfinite(each.tolerance);
  };
  if (std::ranges::any_of(answer.elements, has_nan) || std::isnan(answer.frobenius_tolerance))
    plan_.fail(
        fmt::format("its reference gave a NaN, or no finite tolerance, for {}. Mend it, or narrow the inputs "
                    "by `with_values`.",
                    name));
  return answer;
}

Config Workload::default_config(const DeviceProperties& device, std::int64_t m,
                                const Config& overrides) const {
  const Sizes given = chosen_sizes(m);
  return plan_.overridden(given, plan_.modelled(given, device), overrides, device).to_config();
}

ChosenConfig Workload::chosen_config(Device device, std::int64_t m) const {
  const auto [knobs, entry] = plan_.choose(sizes(m), device, std::nullopt);
  return {knobs.to_config(), entry != nullptr ? entry->path : "cost model"};
}

std::vector<std::int64_t> Workload::keys_in_files(Device device) const {
  return plan_.landmarks_in_files(sizes(1), device);
}

std::int64_t Workload::last_exact_batch(Device device) const {
  return plan_.last_exact_batch(sizes(1), device.properties());
}

std::vector<Config> Workload::candidates(const DeviceProperties& device, std::int64_t m) const {
  return to_configs(plan_.candidates(chosen_sizes(m), device));
}

std::vector<Config> Workload::neighbours(const DeviceProperties& device, std::int64_t m,
                                         const Config& leader) const {
  return to_configs(plan_.neighbours(chosen_sizes(m), plan_.knobs_of_entry(leader), device));
}

std::string Workload::file_name(const DeviceProperties& device) const {
  return plan_.file_names.name_for(chosen_sizes(1), device.name);
}

std::optional<Config> Workload::portable_entry(const Config& config) const {
  const Knobs knobs = plan_.knobs_of_entry(config);
  const auto& portable = plan_.description.portable_entry;
  return portable ? portable(chosen_sizes(1), knobs) : knobs.to_config();
}

std::int64_t Workload::portable_key(std::int64_t m) const {
  return plan_.description.portable_key ? plan_.description.portable_key(chosen_sizes(m)) : m;
}

Config Workload::config_from_entry(const Config& entry) const {
  return plan_.knobs_of_entry(entry).to_config();
}

Config Workload::config_on_device(const DeviceProperties& device, const Config& entry) const {
  return plan_.fitted_entry(chosen_sizes(1), entry, device).to_config();
}

}  // namespace tilewright::tuner
