// The flags and the workload that follow from an operation's description.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <sstream>

#include "dsl/operation/operand_checker.h"
#include "dsl/operation/shape.h"
#include "kernels/library/library.h"
#include "runtime/config/names.h"
#include "tuner/measure/cpu_reference.h"

namespace tilewright::kernels {
namespace {

using detail::OperationPlan;
using detail::PlannedOperand;
using detail::Role;
using detail::Setting;
using Kind = Setting::Kind;
using Values = OperationPlan::Values;

/// All but the batch.
std::span<const Setting> flagged_settings(const OperationPlan& plan) {
  return std::span(plan.settings).subspan(OperationPlan::batch_setting + 1);
}

std::int32_t read_setting(const Setting& setting, const Arguments& arguments) {
  const std::string& flag = setting.flag;
  if (setting.kind == Kind::boolean) return arguments.is_on(flag) ? 1 : 0;
  if (setting.kind == Kind::number) return std::bit_cast<std::int32_t>(arguments.number(flag));
  if (setting.kind == Kind::type) return static_cast<std::int32_t>(arguments.dtype(flag));
  if (setting.kind == Kind::layout) return arguments.layout(flag).column_major ? 1 : 0;
  return arguments.integer(flag, setting.least);
}

Flags flags_in_name(const OperationPlan& plan, std::string_view file_name) {
  Flags flags;
  std::istringstream types(field_of_name(file_name, "dtype").value_or(""));
  for (const Setting& setting : flagged_settings(plan)) {
    std::string word;
    if (setting.is_whole_number()) word = field_of_name(file_name, setting.name).value_or("");
    if (setting.kind == Kind::type && !plan.description.file_name && std::getline(types, word, '_') &&
        word == "to")
      std::getline(types, word, '_');
    if (!word.empty()) flags[setting.flag] = word;
  }
  return flags;
}

/// The tuner holds each operand as a matrix, with the leading axes merged.
TensorView with_axes(const TensorView& matrix, const Shape& shape) {
  Shape strides = shape;
  strides[-1] = matrix.strides()[1];
  std::int64_t stride = matrix.strides()[0];
  for (int axis = shape.rank() - 2; axis >= 0; stride *= shape[axis--]) strides[axis] = stride;
  return {matrix.device(), matrix.data(), matrix.dtype(), shape, strides};
}

std::vector<Config> to_configs(const std::vector<Knobs>& all) {
  std::vector<Config> configs(all.size());
  std::ranges::transform(all, configs.begin(), &Knobs::to_config);
  return configs;
}

class OperationWorkload : public tuner::Workload {
 public:
  OperationWorkload(const OperationPlan& plan, const Values& values)
      : plan_(plan), values_(values), shape_(plan, values) {
    for (std::size_t i = 0; i < plan.settings.size(); ++i) {
      const Setting& setting = plan.settings[i];
      if (setting.is_option())
        options_.emplace_back(
            setting.name, setting.kind == Kind::number ? double{std::bit_cast<float>(values[i])} : values[i]);
    }
  }

  std::vector<tuner::Operand> operands(std::int64_t m) const override {
    std::vector<tuner::Operand> all;
    for (const PlannedOperand& planned : plan_.operands) {
      const OperandDescription& described = *planned.described;
      tuner::Operand& operand = all.emplace_back(without_content(planned, m));
      if (described.role > Role::in_place) continue;
      if (described.content) {
        const std::int64_t given = std::ssize(operand.content.emplace(described.content(sizes(m))));
        if (const std::int64_t wanted = operand.rows * operand.columns; given != wanted)
          plan_.fail(fmt::format("the content of {} has {} elements, but must have {}", operand.name, given,
                                 wanted));
      } else if (described.largest > 0) {
        operand.values = {described.smallest, described.largest, described.is_signed};
      } else {
        operand.values =
            is_floating(operand.dtype) ? tuner::RandomValues{0.001, 1} : tuner::RandomValues{1, 127};
      }
    }
    return all;
  }

  std::vector<TensorView> placeholders(std::int64_t m) const override {
    std::vector<TensorView> views;
    views.reserve(plan_.operands.size());
    for (const PlannedOperand& planned : plan_.operands)
      views.push_back(without_content(planned, m).placeholder());
    return views;
  }

  double flops(std::int64_t m) const override {
    if (plan_.flops) return static_cast<double>(plan_.flops->evaluate(at(m)));
    double elements = 0;
    for (const TensorView& view : placeholders(m)) elements += static_cast<double>(view.shape().size());
    return elements;
  }

  void validate(std::span<const TensorView> matrices) const override { check(matrices); }

  tuner::Launches bind(const Config& config, std::span<const TensorView> matrices) const override {
    const Calls calls = plan_.description.bind(check(matrices), knobs_of(config));
    tuner::Launches launches;
    for (std::size_t i = 0; i < calls.size(); ++i) launches.calls.push_back(calls[i]);
    return launches;
  }

  Reference reference(std::span<const tuner::HostMatrix* const> inputs, int output, const Sample& sample,
                      DeviceKind /*device*/) const override {
    std::vector<TensorView> matrices;
    for (const tuner::HostMatrix* input : inputs) {
      const tuner::Operand& operand = input->operand();
      matrices.emplace_back(Device::cpu(), const_cast<std::byte*>(input->bytes().data()), operand.dtype,
                            Shape{operand.rows, operand.columns},
                            Shape{operand.row_stride(), operand.column_stride()});
    }
    const std::int64_t m = batch_of(matrices);
    if (!plan_.description.reference) return on_cpu_.compute(*this, m, output, sample);

    const std::vector<OperandDescription>& all = plan_.description.operands;
    const std::string& name =
        all[std::ranges::count(all, Role::input, &OperandDescription::role) + output].name;
    Reference answer =
        plan_.description.reference(plan_.operands_with(at(m), arrays(matrices, m)), name, sample);
    if (const std::size_t wanted = sample.rows.size() * sample.columns.size();
        answer.elements.size() != wanted)
      plan_.fail(fmt::format("its reference gave {} elements of {} for a sample of {}",
                             answer.elements.size(), name, wanted));
    return answer;
  }

  Config default_config(const DeviceProperties& device, std::int64_t m,
                        const Config& overrides) const override {
    const Knobs knobs = shape_.model_choice(device, standard_batch_sizes[detail::model_batch_index(m)]);
    return plan_.changed(plan_.replacement_for(knobs, sizes(m), device).value_or(knobs), overrides)
        .to_config();
  }

  tuner::ChosenConfig chosen_config(Device device, std::int64_t m) const override {
    const auto* choice = detail::file_choice(shape_, shape_, device, m);
    const Knobs& knobs = choice != nullptr ? choice->knobs : detail::model_choice(shape_, device, m);
    const std::optional<Knobs> other = plan_.replacement_for(knobs, sizes(m), device.properties());
    return {other.value_or(knobs).to_config(), choice != nullptr && !other ? choice->path : "cost model"};
  }

  std::vector<std::int64_t> keys_in_files(Device device) const override {
    return detail::landmarks_in_files(shape_, shape_, device);
  }

  std::vector<Config> candidates(const DeviceProperties& device, std::int64_t m) const override {
    return to_configs(plan_.candidates(sizes(m), device));
  }

  std::vector<Config> neighbours(const DeviceProperties& device, std::int64_t m,
                                 const Config& leader) const override {
    return to_configs(plan_.neighbours(sizes(m), knobs_of(leader), device));
  }

  std::string file_name(const DeviceProperties& device) const override { return shape_.file_name(device); }
  std::optional<Config> portable_entry(const Config& config) const override {
    return config_from_entry(config);
  }
  Config config_from_entry(const Config& entry) const override { return knobs_of(entry).to_config(); }
  Config config_on_device(const DeviceProperties& device, const Config& entry) const override {
    return knobs_of_entry(shape_, device, entry, false).to_config();
  }

 private:
  Values at(std::int64_t m) const {
    Values values = values_;
    values[OperationPlan::batch_setting] = static_cast<std::int32_t>(std::min(m, max_extent));
    return values;
  }
  Sizes sizes(std::int64_t m) const { return plan_.sizes_with(at(m)); }
  Knobs knobs_of(const Config& entry) const { return plan_.changed(plan_.first_knobs, entry, true); }

  tuner::Operand without_content(const PlannedOperand& planned, std::int64_t m) const {
    const Shape shape = plan_.shape_of(planned, at(m));
    return {.name = planned.described->name,
            .dtype = plan_.dtype_of(planned, values_),
            .rows = Shape(std::span(shape.begin(), shape.end() - 1)).size(),
            .columns = shape[-1],
            .layout = {.column_major = planned.layout_setting >= 0 && values_[planned.layout_setting] != 0},
            .in_place = planned.described->role == Role::in_place,
            .is_scratch = planned.described->role == Role::scratch};
  }

  /// The least batch size for which the operand that gives it has as many rows and columns.
  std::int64_t batch_of(std::span<const TensorView> matrices) const {
    const auto giver = std::ranges::find_if(plan_.operands, [](const PlannedOperand& each) {
      return std::ranges::count(each.symbols | std::views::values, OperationPlan::batch_setting) > 0;
    });
    const Shape& given = matrices[giver - plan_.operands.begin()].shape();
    const std::int64_t most = std::max(given[0], given[1]);
    return *std::ranges::partition_point(std::views::iota(std::int64_t{0}, most + 1), [&](std::int64_t m) {
      const tuner::Operand operand = without_content(*giver, m);
      return operand.rows < given[0] || operand.columns < given[1];
    });
  }

  std::vector<TensorView> arrays(std::span<const TensorView> matrices, std::int64_t m) const {
    std::vector<TensorView> views;
    for (const TensorView& matrix : matrices)
      views.push_back(with_axes(matrix, plan_.shape_of(plan_.operands[views.size()], at(m))));
    return views;
  }

  Operands check(std::span<const TensorView> matrices) const {
    return plan_.check(arrays(matrices, batch_of(matrices)), options_, plan_.operands.size());
  }

  const OperationPlan& plan_;
  Values values_;
  detail::OperationShape shape_;
  std::vector<OptionValue> options_;
  mutable tuner::CpuReference on_cpu_;
};

}  // namespace

LibraryKernel describe(const Operation& operation) {
  const OperationPlan& plan = OperationPlan::of(operation);
  LibraryKernel kernel{plan.description.name, plan.description.summary};
  for (const Setting& setting : flagged_settings(plan))
    kernel.parameters.push_back({setting.flag, setting.spell(setting.usual), setting.help});
  // The copies keep the plan alive.
  kernel.create = [operation, &plan](const Arguments& arguments) {
    Values values = plan.usual_values;
    for (const Setting& setting : flagged_settings(plan))
      values[&setting - plan.settings.data()] = read_setting(setting, arguments);
    return std::make_unique<OperationWorkload>(plan, values);
  };
  kernel.flags_in_name = [operation, &plan](std::string_view name) { return flags_in_name(plan, name); };
  return kernel;
}

}  // namespace tilewright::kernels
