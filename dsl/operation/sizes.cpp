// Looking sizes and operands up by name.
#include <bit>

#include "dsl/operation/plan.h"

namespace tilewright {
namespace detail {
namespace {

using Kind = Setting::Kind;

template <typename Items>
[[noreturn, gnu::noinline]] void refuse_name(const OperationPlan& plan, const char* kind, const Name& name,
                                             const Items& all) {
  plan.fail("there is no {} \"{}\". It has {}.", kind, name.text(), names_of(all));
}

int whole_number_index(const OperationPlan& plan, const Name& name) {
  const int index = plan.setting_names.find(name);
  if (index < 0 || !plan.settings[index].is_whole_number())
    plan.fail("\"{}\" is neither a symbol nor an integer or boolean option", name.text());
  return index;
}

/// For types of one or two bytes. References read whole weights, and converting takes several times as long.
const std::vector<float>& values_by_bits(DType dtype) {
  thread_local std::map<DType, std::vector<float>> tables;
  std::vector<float>& table = tables[dtype];
  for (auto bits = static_cast<std::uint32_t>(table.size()); bits < 1U << (8 * size_in_bytes(dtype)); ++bits)
    table.push_back(static_cast<float>(load_element(dtype, &bits)));
  return table;
}

std::vector<double> read_line(DType dtype, const std::byte* element, std::int64_t count,
                              std::int64_t stride) {
  const int size = size_in_bytes(dtype);
  const float* table = size <= 2 ? values_by_bits(dtype).data() : nullptr;
  std::vector<double> values(count);
  for (double& value : values) {
    const int high = size == 2 ? std::to_integer<int>(element[1]) << 8 : 0;
    value = table != nullptr ? table[std::to_integer<int>(element[0]) | high] : load_element(dtype, element);
    element += stride * size;
  }
  return values;
}

std::vector<double> one_by_one(std::int64_t count, const std::function<double(std::int64_t)>& element) {
  std::vector<double> values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = element(i);
  return values;
}

}  // namespace

std::size_t OperationPlan::operand_index(const Name& name) const {
  if (const int index = operand_names.find(name); index >= 0) return index;
  refuse_name(*this, "operand", name, description.operands);
}

std::size_t OperationPlan::knob_index(const Name& name) const {
  if (const int index = knob_names.find(name); index >= 0) return index;
  refuse_name(*this, "knob", name, description.knobs);
}

Sizes OperationPlan::sizes_with(const Values& values, int run) const {
  Sizes sizes;
  sizes.plan_ = this;
  sizes.values_ = values;
  sizes.run_ = run;
  return sizes;
}

DType OperationPlan::dtype_of(const PlannedOperand& operand, const Values& values) const {
  return operand.type_setting >= 0 ? static_cast<DType>(values[operand.type_setting])
                                   : description.operands[operand.type_source].types.any_of.front();
}

Shape OperationPlan::shape_of(const PlannedOperand& operand, const Sizes& sizes) const {
  const OperandDescription& described = *operand.described;
  if (described.role == Role::scratch) return {described.bytes(sizes)};
  Shape shape = described.shape ? described.shape(sizes) : Shape();
  for (const Formula& extent : operand.extents) shape.push_back(extent.evaluate(sizes.values_));
  if (shape.rank() == 0 || std::ranges::min(shape) < 0)
    fail("{} would be {}", described.name, shape.to_string());
  return shape;
}

Operands OperationPlan::operands_with(const Sizes& sizes, Device device,
                                      std::span<const OperandArgument> views) const {
  Operands given(sizes, device);
  for (std::size_t i = 0; i < std::min(views.size(), operands.size()); ++i) {
    if (views[i].view != nullptr) given.views_[i] = *views[i].view;
  }
  return given;
}

}  // namespace detail

int Sizes::size(Name name) const { return values_[detail::whole_number_index(*plan_, name)]; }

void Sizes::set(Name name, std::int64_t value) {
  const int index = detail::whole_number_index(*plan_, name);
  if (value != static_cast<std::int32_t>(value))
    plan_->fail("{} would be {}, and the limit is {}", name.text(), value, max_extent);
  values_[index] = static_cast<std::int32_t>(value);
}

std::optional<float> Sizes::number_if_given(Name option) const {
  const int index = plan_->setting_names.find(option);
  if (index < 0 || plan_->settings[index].kind != detail::Kind::number)
    plan_->fail("\"{}\" is not a floating-point option", option.text());
  if (values_[index] == detail::Setting::left_out) return std::nullopt;
  return std::bit_cast<float>(values_[index]);
}

float Sizes::number(Name option) const {
  const std::optional<float> given = number_if_given(option);
  if (!given) plan_->fail("{} was not given", option.text());
  return *given;
}

DType Sizes::dtype(Name operand) const {
  return plan_->dtype_of(plan_->operands[plan_->operand_index(operand)], values_);
}

bool Sizes::is_by_columns(Name operand) const {
  const int index = plan_->operands[plan_->operand_index(operand)].layout_setting;
  return index >= 0 && values_[index] != 0;
}

void Sizes::set_dtype(Name operand, DType dtype) {
  const int index = plan_->operands[plan_->operand_index(operand)].type_setting;
  if (index >= 0) values_[index] = static_cast<std::int32_t>(dtype);
  if (this->dtype(operand) != dtype) plan_->fail("{} has only one type", operand.text());
}

Operands::Operands(const Sizes& sizes, Device device) : Sizes(sizes), device_(device) {}

const std::optional<TensorView>& Operands::find(Name name) const {
  return views_[plan_->operand_index(name)];
}

const TensorView& Operands::operator[](Name name) const {
  const std::optional<TensorView>& view = find(name);
  if (!view)
    plan_->fail("{} was not given. Read an optional operand with `find`, and in a reference only the inputs.",
                name.text());
  return *view;
}

double Operands::at(Name name, std::int64_t row, std::int64_t column) const {
  const DType dtype = (*this)[name].dtype();
  if (!is_packed(dtype)) return load_element(dtype, address(name, row, column));
  const std::byte element = *address(name, row, column) >> (column % 2 * 4);
  return load_element(dtype, &element);
}

std::vector<double> Operands::row(Name name, std::int64_t row) const {
  const TensorView& view = (*this)[name];
  if (view.shape()[-1] == 0 || is_packed(view.dtype()))
    return detail::one_by_one(view.shape()[-1], [&](std::int64_t column) { return at(name, row, column); });
  return detail::read_line(view.dtype(), address(name, row, 0), view.shape()[-1], view.strides()[-1]);
}

std::vector<double> Operands::column(Name name, std::int64_t column) const {
  const TensorView& view = (*this)[name];
  if (view.rank() != 2) plan_->fail("{} is not a matrix, so read it by rows", name.text());
  if (view.shape()[0] == 0 || is_packed(view.dtype()))
    return detail::one_by_one(view.shape()[0], [&](std::int64_t row) { return at(name, row, column); });
  return detail::read_line(view.dtype(), address(name, 0, column), view.shape()[0], view.strides()[0]);
}

const std::byte* Operands::address(Name name, std::int64_t row, std::int64_t column) const {
  const TensorView& view = (*this)[name];
  const Shape& shape = view.shape();
  if (view.device() != Device::cpu() || view.data() == nullptr)
    plan_->fail("{} is not in the host's memory. Only a reference may read an operand.", name.text());
  if (column < 0 || column >= shape[-1] || row < 0 || row >= shape.size() / shape[-1])
    plan_->fail("{} is {}, and has no row {} with a column {}", name.text(), shape.to_string(), row, column);
  std::int64_t offset = column * view.strides()[-1];
  for (int axis = view.rank() - 2; axis >= 0; row /= shape[axis--])
    offset += row % shape[axis] * view.strides()[axis];
  return static_cast<const std::byte*>(view.data()) + (offset * size_in_bits(view.dtype()) / 8);
}

}  // namespace tilewright
