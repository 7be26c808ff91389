#include "tests/simulator/amd/decoder.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <utility>

#include "tests/simulator/fault.h"

namespace tilewright::simulator::amd {
namespace {

/// A way out of a block, and the moves into the phis at its other end.
struct Edge {
  std::optional<Bits> selected_by;  ///< The last edge has none, and takes the remaining lanes.
  Destination to;
  std::size_t first_move = 0;
  std::size_t end_move = 0;
};

/// The first operand selects; operand i + 1 moves to result i.
void follow_edges(Wave& wave, const std::vector<Edge>& edges) {
  Mask remaining = wave.lanes();
  for (const Edge& edge : edges) {
    Mask lanes = remaining;
    if (edge.selected_by) {
      const Row& selector = wave.in(0);
      Mask equal = 0;
      for (int lane = 0; lane < wave_size; ++lane) equal |= Mask{selector[lane] == *edge.selected_by} << lane;
      lanes &= equal;
    }
    if (lanes == 0) continue;
    remaining &= ~lanes;
    for (std::size_t move = edge.first_move; move < edge.end_move; ++move) {
      const Row& from = wave.in(move + 1);
      Row& to = wave.out(move);
      if (lanes == all_lanes) {
        to = from;
      } else {
        for_each_lane(lanes, [&](int lane) { to[lane] = from[lane]; });
      }
    }
    wave.branch(edge.to, lanes);
  }
  wave.switch_paths();
}

bool is_literal(std::string_view token) {
  return token.starts_with('-') || std::isdigit(static_cast<unsigned char>(token[0])) != 0 ||
         token == "true" || token == "false" || token == "null" || token == "zeroinitializer" ||
         token == "poison" || token == "undef";
}

}  // namespace

Bits literal(Line& line, const Type& type) {
  if (line.accept("false") || line.accept("null") || line.accept("zeroinitializer")) return 0;
  if (line.accept("true") || line.accept("poison") || line.accept("undef")) return low_bits(type.bits);
  if (!type.is_floating) return line.integer() & low_bits(type.bits);
  const std::string token(line.take());
  if (token.starts_with("0xH") || token.starts_with("0xR")) return std::stoull(token.substr(3), nullptr, 16);
  if (token.starts_with("0x")) return type.encode(std::bit_cast<double>(std::stoull(token, nullptr, 16)));
  return type.encode(std::stod(token));
}

Decoder::Decoder(Code& code, const std::unordered_map<std::string_view, Bits>& symbols)
    : code(code), symbols_(symbols) {}

std::size_t Decoder::decode(Module& module) {
  module_ = &module;
  for (const BasicBlock& block : module.blocks) block_numbers_.emplace(block.name, block_numbers_.size());
  line_ = &*module.signature;
  const std::size_t count = parameters();
  for (block_ = 0; block_ < std::ssize(module.blocks); ++block_) {
    code.block_starts.push_back(static_cast<int>(code.instructions.size()));
    std::vector<Line>& lines = module.blocks[block_].lines;
    for (Line& line : lines) {
      line_ = &line;
      if (&line == &lines.back()) {
        terminator(line.take());
      } else if (line.peek(1) == "=") {
        const std::string_view name = line.take();
        line.take();
        values_[name] = instruction(line.take());
      } else {
        instruction(line.take());
      }
    }
  }
  code.block_starts.push_back(static_cast<int>(code.instructions.size()));
  return count;
}

std::size_t Decoder::parameters() {
  while (!line().take().starts_with('@')) {
  }
  line().expect("(");
  std::size_t count = 0;
  for (; !line().accept(")"); ++count) {
    const Type type = line().type();
    if (type.count != 1) line().refuse("a parameter must be a scalar");
    line().skip_attributes();
    values_[line().take()] = emit({}, 1, [count, bits = type.bits](Wave& wave) {
      Bits slot = 0;
      std::memcpy(&slot, &wave.group.launch.parameters[arguments_offset + (count * sizeof(slot))],
                  sizeof(slot));
      wave.out(0).fill(slot & low_bits(bits));
    });
  }
  return count;
}

Value Decoder::operand() {
  const Type type = line().type();
  line().skip_attributes();
  return value(type);
}

Value Decoder::value(const Type& type) {
  const std::string_view token = line().peek();
  Value result{type};
  if (token.starts_with('%')) {
    const auto found = values_.find(line().take());
    if (found == values_.end()) line().refuse(fmt::format("{} is not defined here", token));
    result.registers = found->second;
  } else if (token.starts_with('@')) {
    if (!symbols_.contains(token)) line().refuse(fmt::format("{} is not a variable", token));
    result.registers = constant(symbols_.at(line().take())).registers;
  } else if (token.empty() || is_literal(token)) {
    result.registers.assign(type.count, constant(literal(line(), type)).registers[0]);
  } else if (line().accept("splat")) {
    line().expect("(");
    result.registers.assign(type.count, operand().registers[0]);
    line().expect(")");
  } else if (line().accept("<") || line().accept("{")) {
    while (!line().accept(">") && !line().accept("}")) result.registers.push_back(operand().registers[0]);
  } else if (line().at_scalar_type()) {
    return operand();  // A constant expression repeats the type.
  } else {
    result.registers = constant_expression();
  }
  if (std::ssize(result.registers) != type.count) line().refuse(fmt::format("{} has another type", token));
  return result;
}

Registers Decoder::constant_expression() {
  const std::string_view opcode = line().take();
  while (line().take() != "(") {
  }
  Registers result = instruction(opcode);
  line().expect(")");
  return result;
}

Value Decoder::constant(Bits bits, int width) {
  const auto [entry, is_new] = constants_.emplace(bits, ~static_cast<Register>(code.constants.size()));
  if (is_new) code.constants.emplace_back().fill(bits);
  return {{width}, {entry->second}};
}

std::optional<Bits> Decoder::constant_of(const Value& value) const {
  const Register reg = value.registers.at(0);
  return reg < 0 ? std::optional(code.constants[~reg][0]) : std::nullopt;
}

Bits Decoder::immediate(const Value& value) const {
  const std::optional<Bits> bits = constant_of(value);
  if (!bits) line_->refuse("an operand must be a constant");
  return *bits;
}

void Decoder::require(Generation first, Generation last) const {
  if (code.generation < first || code.generation > last) line_->refuse("this target has no such instruction");
}

Registers Decoder::emit(Registers in, int results, Action action) {
  Registers out(results);
  for (Register& reg : out) reg = code.register_count++;
  code.instructions.push_back({std::move(action), std::move(in), out, line().number()});
  return out;
}

Registers Decoder::map_elements(std::initializer_list<const Value*> values, const Action& action) {
  std::size_t count = 0;
  for (const Value* value : values) count = std::max(count, value->registers.size());
  Registers results;
  for (std::size_t index = 0; index < count; ++index) {
    Registers in;
    for (const Value* value : values)
      in.push_back(value->registers.at(value->registers.size() == 1 ? 0 : index));
    results.push_back(emit(std::move(in), 1, action)[0]);
  }
  return results;
}

Registers Decoder::bitcast(const Value& value, const Type& to) {
  const int from_bits = value.type.bits;
  if (from_bits * value.type.count != to.bits * to.count) line().refuse("an operand has the wrong size");
  if (from_bits == to.bits) return value.registers;
  Registers results;
  for (int first = 0; first < to.bits * to.count; first += to.bits) {
    Value gathered = constant(0);
    for (int bit = first; bit < first + to.bits; bit += from_bits - (bit % from_bits)) {
      const auto add = [down = bit % from_bits, up = bit - first, mask = low_bits(to.bits)](
                           Bits sum, Bits part) { return (sum | (part >> down << up)) & mask; };
      gathered.registers = map(add, gathered, value.element(bit / from_bits));
    }
    results.push_back(gathered.registers[0]);
  }
  return results;
}

Registers Decoder::instruction(std::string_view opcode) {
  if (opcode == "call" || opcode == "tail") return call();
  if (std::optional<Registers> result = rearrangement(opcode)) return *result;
  for (const auto family : {integer_instruction, floating_instruction, memory_instruction}) {
    if (std::optional<Registers> result = family(*this, opcode)) return *result;
  }
  line().refuse("the instruction is not known");
}

std::optional<Registers> Decoder::rearrangement(std::string_view opcode) {
  const auto choose = [](Bits index, Bits wanted, Bits chosen, Bits other) {
    return index == wanted ? chosen : other;
  };
  if (opcode == "freeze") return operand().registers;
  if (opcode == "bitcast") {
    const Value from = operand();
    return bitcast(from, line().type());
  }
  if (opcode == "extractvalue") {
    const Value all = operand();
    return all.element(line().integer()).registers;
  }
  if (opcode == "extractelement") {
    const Value all = operand(), index = operand();
    if (const std::optional<Bits> known = constant_of(index)) return all.element(*known).registers;
    Value found = all.element(0);
    for (int i = 1; i < all.type.count; ++i)
      found.registers = map(choose, index, constant(i), all.element(i), found);
    return found.registers;
  }
  if (opcode == "insertelement" || opcode == "insertvalue") {
    Value all = operand();
    const Value part = operand(), index = opcode == "insertvalue" ? constant(line().integer()) : operand();
    if (const std::optional<Bits> known = constant_of(index)) {
      all.registers.at(*known) = part.registers[0];
    } else {
      for (int i = 0; i < all.type.count; ++i)
        all.registers[i] = map(choose, index, constant(i), part, all.element(i))[0];
    }
    return all.registers;
  }
  if (opcode != "shufflevector") return std::nullopt;
  Value both = operand();
  const Value second = operand(), mask = operand();
  both.registers.insert(both.registers.end(), second.registers.begin(), second.registers.end());
  Registers results;
  for (int i = 0; i < mask.type.count; ++i) {
    const Bits index = immediate(mask.element(i));
    results.push_back(index < both.registers.size() ? both.registers[index]
                                                    : constant(low_bits(both.type.bits)).registers[0]);
  }
  return results;
}

Registers Decoder::call() {
  Call call{.result = line().type()};
  const bool is_assembly = line().peek() == "asm";
  if (is_assembly) {
    while (!line().peek().starts_with('"')) line().take();
    if (line().take() != R"("")") line().refuse("inline assembly must be empty");
  }
  call.name = line().take();
  constexpr std::string_view prefix = "@llvm.";
  if (!is_assembly && !call.name.starts_with(prefix)) line().refuse("only intrinsics can be called");
  call.name.remove_prefix(is_assembly ? 0 : prefix.size());
  for (const char* hint : {"assume", "lifetime", "experimental.noalias.scope.decl", "amdgcn.sched",
                           "amdgcn.iglp.opt", "amdgcn.s.setprio", "amdgcn.s.waitcnt", "amdgcn.s.sleep"}) {
    if (call.is(hint)) return {};
  }
  line().expect("(");
  while (!line().accept(")")) call.arguments.push_back(operand());
  if (is_assembly) {
    // It hides values from the optimiser, and gives them back unchanged.
    Registers same;
    for (const Value& argument : call.arguments)
      same.insert(same.end(), argument.registers.begin(), argument.registers.end());
    return same;
  }
  for (const auto family :
       {matrix_intrinsic, floating_intrinsic, integer_intrinsic, wave_intrinsic, memory_intrinsic}) {
    if (std::optional<Registers> result = family(*this, call)) return *result;
  }
  line().refuse("the intrinsic is not known");
}

void Decoder::terminator(std::string_view opcode) {
  if (opcode == "unreachable") {
    emit({}, 0, [](Wave&) { fault("this should have been unreachable"); });
    return;
  }
  if (opcode != "ret" && opcode != "br" && opcode != "switch") line().refuse("the instruction is not known");
  const bool selects = opcode != "ret" && line().peek() != "label";
  Registers from = (selects ? operand() : constant(0)).registers;
  Registers to;
  const auto edge = [&](std::optional<Bits> selected_by) -> Edge {
    line().expect("label");
    const int number = block_numbers_.at(line().take());
    const BasicBlock& target = module_->blocks[number];
    const std::size_t first_move = to.size();
    add_moves(target, from, to);
    // Lanes start a loop's next trip together, once all have finished this one.
    return {selected_by,
            {number > block_ ? 2 * number : (2 * target.loop_end) + 1, number},
            first_move,
            to.size()};
  };
  std::vector<Edge> edges;
  if (opcode == "br" && selects) edges.push_back(edge(1));
  if (opcode != "ret") edges.push_back(edge(std::nullopt));
  if (opcode == "switch") {
    line().expect("[");
    while (!line().accept("]")) edges.insert(edges.begin(), edge(immediate(operand())));
  }
  code.instructions.push_back(
      {[edges](Wave& wave) { follow_edges(wave, edges); }, std::move(from), std::move(to), line().number()});
}

void Decoder::add_moves(const BasicBlock& target, Registers& from, Registers& to) {
  const std::string& here = module_->blocks[block_].name;
  Line* const branch = line_;
  Registers sources;
  Registers results;
  for (Line phi : target.phis) {
    line_ = &phi;
    const std::string_view name = phi.take();
    const Type type = phi.type();
    // A block is named last in its pair. Values from other blocks may not be decoded yet.
    for (std::size_t ahead = 0; phi.peek(ahead) != here || phi.peek(ahead + 1) != "]"; ++ahead) {
      if (phi.peek(ahead).empty()) phi.refuse("there is no value for " + here);
      if (phi.peek(ahead) != "[") continue;
      for (; ahead > 0; --ahead) phi.take();
    }
    phi.expect("[");
    const Registers source = value(type).registers;
    const Registers& result = registers_named(name, type.count);
    sources.insert(sources.end(), source.begin(), source.end());
    results.insert(results.end(), result.begin(), result.end());
  }
  line_ = branch;
  // The moves happen at once, so one that reads what another writes reads a copy.
  for (Register& source : sources) {
    if (std::ranges::find(results, source) == results.end()) continue;
    source = map([](Bits bits) { return bits; }, Value{{}, {source}})[0];
  }
  from.insert(from.end(), sources.begin(), sources.end());
  to.insert(to.end(), results.begin(), results.end());
}

const Registers& Decoder::registers_named(std::string_view name, int count) {
  Registers& registers = values_[name];
  while (std::ssize(registers) < count) registers.push_back(code.register_count++);
  return registers;
}

}  // namespace tilewright::simulator::amd
