#include "tests/simulator/ptx/program.h"

#include <algorithm>
#include <cstring>
#include <list>

#include "tests/simulator/fault.h"
#include "tests/simulator/ptx/cluster.h"
#include "tests/simulator/ptx/decoder.h"
#include "tests/simulator/ptx/tensor_map.h"

namespace tilewright::simulator::ptx {
namespace {

/// Without opting in to sizes that not every GPU has.
constexpr int max_cluster = 8;

std::size_t round_up(std::size_t value, std::size_t step) { return (value + step - 1) / step * step; }

/// Reverse post-order, in which a join comes after both of its arms wherever LLVM has put them.
void rank_instructions(std::vector<Instruction>& instructions) {
  int rank = static_cast<int>(instructions.size());
  std::vector<int> visits(instructions.size());
  for (std::vector<int> stack = {0}; !stack.empty();) {
    const int index = stack.back();
    Instruction& instruction = instructions[index];
    const int visit = visits[index]++;
    std::optional<int> successor;
    if (visit == 0 && (instruction.guard || !instruction.ends_path)) successor = index + 1;
    if (visit == 1) successor = instruction.branch_target;
    if (successor && visits[*successor] == 0) stack.push_back(*successor);
    if (visit == 2) {
      instruction.rank = --rank;
      stack.pop_back();
    }
  }
}

/// NVIDIA's assembler gets these wrong. See compiler/nvidia/narrow_stores.h.
void refuse_narrow_stores_of_floats(const std::vector<Statement>& statements) {
  std::map<std::string, int> float_bits;
  for (const Statement& each : statements) {
    if (each.operands.empty() || each.operands[0].name.empty()) continue;
    const std::string_view opcode = each.opcode;
    // A conversion's type is the last but one.
    const std::string_view typed = opcode.starts_with("cvt.") ? opcode.substr(0, opcode.rfind('.')) : opcode;
    if (typed.ends_with(".f32")) float_bits[each.operands[0].name] = 32;
    if (typed.ends_with(".f16") || typed.ends_with(".bf16")) float_bits[each.operands[0].name] = 16;
  }
  for (const Statement& each : statements) {
    if (!each.opcode.starts_with("st.")) continue;
    const int stored_bits = each.opcode.ends_with('8') ? 8 : each.opcode.ends_with("16") ? 16 : 32;
    const Operand& source = each.operands.at(1);
    for (const Operand& value : source.items.empty() ? std::span(&source, 1) : std::span(source.items)) {
      if (float_bits[value.name] > stored_bits)
        fault("line {}: {} of the float {} is assembled as a conversion", each.line, each.opcode, value.name);
    }
  }
}

class PtxProgram final : public Program {
 public:
  explicit PtxProgram(Module module)
      : max_threads_(module.max_threads), cluster_(module.cluster), has_clusters_(module.target >= 90) {
    refuse_narrow_stores_of_floats(module.statements);
    module.statements.push_back({.opcode = "ret"});
    Names names{module, code_};
    names.registers.resize(module.scopes.size());
    // Dynamic shared memory comes after all the rest.
    for (const bool dynamic : {false, true}) {
      for (const Variable& variable : module.variables) {
        if ((variable.bytes == 0) != dynamic) continue;
        names.symbols[{variable.scope, variable.name}] = {variable.space, place(variable)};
      }
    }
    for (const Statement& statement : module.statements) {
      code_.instructions.push_back(Decoder(names, statement).decode());
    }
    rank_instructions(code_.instructions);
  }

  void prepare(Launch& launch, std::span<const std::uint64_t> arguments) const override {
    const compiler::LaunchInfo& info = launch.info;
    if (info.threads < 1 || info.threads > max_threads_) {
      fault("launched with {} threads, but it takes at most {}", info.threads, max_threads_);
    }
    if (info.cluster < 1 || info.cluster > (has_clusters_ ? max_cluster : 1) ||
        (cluster_ != 0 && cluster_ != info.cluster))
      fault("it cannot be launched in clusters of {} blocks", info.cluster);
    if (launch.grid[1] > 65535 || launch.grid[2] > 65535) {
      throw InputError("CUDA allows at most 65535 programs on the second and third axes; use the first");
    }
    if (parameters_.size() != arguments.size() + info.tensor_maps.size()) {
      fault("it has {} parameters, but is given {} arguments and {} tensor maps", parameters_.size(),
            arguments.size(), info.tensor_maps.size());
    }
    launch.parameters.resize(parameter_bytes_);
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const auto [offset, bytes] = parameters_[i];
      if (i < arguments.size() ? bytes > sizeof(std::uint64_t) : bytes != tensor_map_bytes) {
        fault("parameter {} has {} bytes, which does not suit its argument", i, bytes);
      }
      if (i < arguments.size()) {
        std::memcpy(&launch.parameters[offset], &arguments[i], bytes);
      } else {
        const TensorMap map = TensorMap::encode(info.tensor_maps[i - arguments.size()], arguments);
        std::memcpy(&launch.parameters[offset], &map, sizeof(map));
      }
    }
    for (const std::span<const std::byte> global : globals_) launch.memory.add(global.data(), global.size());
  }

  std::unique_ptr<Group> start(Launch& launch, const GridSize& position) const override {
    return std::make_unique<Cluster>(code_, launch, position);
  }

 private:
  Bits place(const Variable& variable) {
    const auto append_to = [&](std::size_t& used) {
      used = round_up(used, variable.alignment) + variable.bytes;
      return used - variable.bytes;
    };
    if (variable.space == Space::shared) return first_shared_address + append_to(code_.static_shared_bytes);
    if (variable.space == Space::local) return append_to(code_.local_bytes);
    if (variable.space == Space::parameter) {
      return parameters_.emplace_back(append_to(parameter_bytes_), variable.bytes).first;
    }
    std::vector<std::byte>& storage = storage_.emplace_back(variable.bytes + variable.alignment);
    const Bits address = round_up(reinterpret_cast<Bits>(storage.data()), variable.alignment);
    std::ranges::copy(variable.initial, reinterpret_cast<std::byte*>(address));
    globals_.emplace_back(reinterpret_cast<std::byte*>(address), variable.bytes);
    return address;
  }

  Code code_;
  int max_threads_;
  int cluster_;
  bool has_clusters_;
  std::vector<std::pair<std::size_t, std::size_t>> parameters_;  ///< Offsets and sizes.
  std::size_t parameter_bytes_ = 0;
  std::list<std::vector<std::byte>> storage_;
  std::vector<std::span<const std::byte>> globals_;
};

}  // namespace

std::unique_ptr<Program> decode(const std::string& assembly, const std::string& symbol) {
  return std::make_unique<PtxProgram>(parse(assembly, symbol));
}

}  // namespace tilewright::simulator::ptx
