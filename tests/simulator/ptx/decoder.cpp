#include "tests/simulator/ptx/decoder.h"

#include <algorithm>
#include <bit>

#include "tests/simulator/fault.h"

namespace tilewright::simulator::ptx {
namespace {

std::optional<Type> type_named(std::string_view name) {
  static const std::map<std::string, Type, std::less<>> types = [] {
    std::map<std::string, Type, std::less<>> all = {{"pred", {1}}, {"f64", {64, 1, false, true}}};
    for (const int bits : {8, 16, 32, 64}) {
      for (const char kind : {'b', 'u', 's'}) all[kind + std::to_string(bits)] = {bits, 1, kind == 's'};
    }
    all["u16x2"] = {16, 2};
    all["s16x2"] = {16, 2, true};
    all["tf32"] = {32, 1, false, true, &tf32_format};
    for (const auto& [label, format] :
         {std::pair{"e4m3", &e4m3_format}, std::pair{"e5m2", &e5m2_format}, std::pair{"f16", &f16_format},
          std::pair{"bf16", &bf16_format}, std::pair{"f32", &f32_format}}) {
      all[label] = {format->bits(), 1, false, true, format};
      all[label + std::string("x2")] = {format->bits(), 2, false, true, format};
    }
    return all;
  }();
  const auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

std::function<Bits(const ThreadPosition&)> special_register(std::string_view name) {
  using Position = const ThreadPosition&;
  if (name == "%laneid") return [](Position at) { return at.thread % warp_size; };
  if (name == "%warpid") return [](Position at) { return at.thread / warp_size; };
  if (name == "%lanemask_lt") return [](Position at) { return (1U << (at.thread % warp_size)) - 1; };
  if (name == "%smid") return [](Position) { return 0; };  // So that blocks contend for what goes by it.
  if (name == "WARP_SZ") return [](Position) { return warp_size; };
  if (name == "%cluster_ctarank") return [](Position at) { return at.block[0] % at.cluster; };
  if (name == "%cluster_nctarank") return [](Position at) { return at.cluster; };
  const int axis = name.back() - 'x';
  if (axis < 0 || axis > 2) return {};
  name.remove_suffix(1);
  if (name == "%tid.") return [=](Position at) { return axis == 0 ? at.thread : 0; };
  if (name == "%ntid.") return [=](Position at) { return axis == 0 ? at.threads : 1; };
  if (name == "%ctaid.") return [=](Position at) { return at.block[axis]; };
  if (name == "%nctaid.")
    return [=](Position at) { return at.programs[axis] * (axis == 0 ? at.cluster : 1); };
  if (name == "%clusterid.")
    return [=](Position at) { return at.block[axis] / (axis == 0 ? at.cluster : 1); };
  if (name == "%nclusterid.") return [=](Position at) { return at.programs[axis]; };
  if (name == "%cluster_ctaid.") return [=](Position at) { return axis == 0 ? at.block[0] % at.cluster : 0; };
  return {};
}

bool declares(const Scope& scope, const std::string& name) {
  if (const auto found = scope.registers.find(name); found != scope.registers.end())
    return found->second == 0;
  const std::size_t digits = name.find_last_not_of("0123456789") + 1;
  const auto found = scope.registers.find(name.substr(0, digits));
  return digits < name.size() && found != scope.registers.end() &&
         std::stoi(name.substr(digits)) < found->second;
}

}  // namespace

double Type::to_real(Bits value) const {
  if (format == nullptr) return std::bit_cast<double>(value);
  return bits == 32 ? std::bit_cast<float>(static_cast<std::uint32_t>(value))
                    : format->table()[value & mask()];
}

Bits Type::from_real(double value) const {
  return format == nullptr ? std::bit_cast<Bits>(value) : format->encode(value);
}

Decoder::Decoder(Names& names, const Statement& statement)
    : names_(names),
      statement_(statement),
      instruction_{.line = statement.line, .opcode = statement.opcode, .source = statement.source} {
  std::string_view rest = statement.opcode;
  for (std::size_t dot = 0; dot != std::string_view::npos; rest.remove_prefix(dot + 1)) {
    dot = rest.find('.');
    modifiers_.push_back(rest.substr(0, dot));
  }
  name_ = modifiers_.front();
  modifiers_.erase(modifiers_.begin());
}

Instruction Decoder::decode() {
  if (!statement_.guard.name.empty()) {
    instruction_.guard = named_register(statement_.guard.name);
    instruction_.guard_negated = statement_.guard.negated;
  }
  for (const auto family :
       {decode_move, decode_cluster, decode_memory, decode_control, decode_mbarrier, decode_copy,
        decode_device_map, decode_matrix, decode_wgmma, decode_floating, decode_integer}) {
    instruction_.action = family(*this);
    if (!instruction_.action) continue;
    if (!modifiers_.empty()) reject(fmt::format("unknown modifier .{}", modifiers_.front()));
    return std::move(instruction_);
  }
  reject("unknown instruction");
}

void Decoder::reject(std::string_view why) const {
  throw Unsupported(
      fmt::format("PTX line {}: cannot simulate '{}': {}", statement_.line, statement_.opcode, why));
}

void Decoder::require_target(int oldest) const {
  if (names_.module.target >= oldest) return;
  reject(fmt::format("it needs sm_{}, but the target is sm_{}", oldest, names_.module.target));
}

void Decoder::require_hopper() const {
  if (names_.module.target != 90 || !names_.module.has_target_suffix) reject("it needs sm_90a");
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

int Decoder::take_any(std::initializer_list<std::string_view> choices) {
  for (const std::string_view& choice : choices) {
    if (take(choice)) return static_cast<int>(&choice - choices.begin());
  }
  return -1;
}

int Decoder::take_one(std::initializer_list<std::string_view> choices) {
  const int index = take_any(choices);
  if (index < 0) reject(fmt::format("expected a modifier such as .{}", *choices.begin()));
  return index;
}

std::string Decoder::take_prefixed(std::string_view prefix) {
  for (const std::string_view modifier : modifiers_) {
    if (modifier.starts_with(prefix) && take(modifier)) return std::string(modifier);
  }
  return {};
}

Type Decoder::take_type() {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Type> type = type_named(modifier); type && take(modifier)) return *type;
  }
  reject("expected a known type");
}

bool Decoder::has_float_type() const {
  return std::ranges::any_of(
      modifiers_, [](std::string_view modifier) { return type_named(modifier).value_or(Type()).is_float; });
}

Space Decoder::take_space() {
  if (take_any({"shared", "shared::cta"}) >= 0) return Space::shared;
  if (take("shared::cluster")) {
    require_target(90);
    return Space::cluster;
  }
  if (take_any({"global", "const"}) >= 0) return Space::global;
  if (take_any({"param", "param::entry", "param::func"}) >= 0) return Space::parameter;
  return take("local") ? Space::local : Space::generic;
}

bool Decoder::take_ordering() {
  if (take("cluster")) require_target(90);
  take_any({"cta", "gpu", "sys"});
  take("weak");
  return take_any({"volatile", "relaxed", "acquire", "release", "acq_rel", "sc"}) >= 0;
}

std::optional<Rounding> Decoder::take_rounding() {
  const int index = take_any({"rn", "rz", "rm", "rp", "rna"});
  return index < 0 ? std::nullopt : std::optional(static_cast<Rounding>(index));
}

const Operand& Decoder::operand(std::size_t index) const {
  if (index >= operand_count()) reject("too few operands");
  return statement_.operands[index];
}

Register Decoder::named_register(const std::string& name) {
  for (int scope = statement_.scope; scope >= 0; scope = names_.module.scopes[scope].parent) {
    auto& known = names_.registers[scope];
    if (const auto found = known.find(name); found != known.end()) return found->second;
    if (declares(names_.module.scopes[scope], name)) return known[name] = names_.code.register_count++;
  }
  auto value = special_register(name);
  if (!value && name != "_") reject(fmt::format("unknown name {}", name));
  const Register fresh = names_.registers[0][name] = names_.code.register_count++;
  if (value) names_.code.special_registers.emplace_back(fresh, std::move(value));
  return fresh;
}

Register Decoder::reg(const Operand& operand) {
  if (operand.kind == Operand::Kind::number) return constant(operand.value);
  if (operand.kind != Operand::Kind::name) reject("expected a register or a number");
  if (const std::optional<Symbol> found = symbol(operand.name))
    return constant(found->address + operand.value);
  if (operand.negated || operand.value != 0) reject("expected a plain register");
  return instruction_.registers.emplace_back(named_register(operand.name));
}

std::vector<Register> Decoder::list(const Operand& operand) {
  if (operand.kind != Operand::Kind::list) return {reg(operand)};
  std::vector<Register> registers;
  registers.reserve(operand.items.size());
  for (const Operand& item : operand.items) registers.push_back(reg(item));
  return registers;
}

std::vector<Register> Decoder::list(std::size_t index, std::size_t expected) {
  std::vector<Register> registers = list(index);
  if (registers.size() != expected) reject(fmt::format("operand {} needs {} registers", index + 1, expected));
  return registers;
}

Register Decoder::constant(Bits value) {
  const auto [entry, is_new] = names_.constants.try_emplace(value, names_.code.register_count);
  if (is_new) names_.code.constants.emplace_back(names_.code.register_count++, value);
  return entry->second;
}

Register Decoder::sink() { return named_register("_"); }

Bits Decoder::number(std::size_t index) const {
  if (operand(index).kind != Operand::Kind::number)
    reject(fmt::format("operand {} must be a number", index + 1));
  return operand(index).value;
}

Address Decoder::address(std::size_t index, Space space) {
  if (operand(index).kind != Operand::Kind::address) reject("expected an address");
  const Operand& base = operand(index).items.front();
  if (base.kind == Operand::Kind::number) return {space, constant(0), base.value};
  if (const std::optional<Symbol> found = symbol(base.name)) {
    return {found->space, constant(found->address), base.value};
  }
  return {space, reg({.name = base.name}), base.value};
}

std::optional<Symbol> Decoder::symbol(const std::string& name) const {
  if (name.starts_with('%')) return std::nullopt;
  for (int scope = statement_.scope; scope >= 0; scope = names_.module.scopes[scope].parent) {
    if (const auto found = names_.symbols.find({scope, name}); found != names_.symbols.end())
      return found->second;
  }
  return std::nullopt;
}

int Decoder::label(std::size_t index) const {
  for (int scope = statement_.scope; scope >= 0; scope = names_.module.scopes[scope].parent) {
    const auto& labels = names_.module.scopes[scope].labels;
    if (const auto found = labels.find(operand(index).name); found != labels.end()) return found->second;
  }
  reject("unknown label");
}

}  // namespace tilewright::simulator::ptx
