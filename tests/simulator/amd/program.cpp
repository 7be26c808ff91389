#include "tests/simulator/amd/program.h"

#include <cstring>
#include <limits>
#include <list>

#include "tests/simulator/amd/decoder.h"
#include "tests/simulator/fault.h"

namespace tilewright::simulator::amd {
namespace {

/// Lets values that are never live together share a register, which keeps a wave within the host's cache.
void share_registers(Code& code, const std::vector<BasicBlock>& blocks) {
  struct Life {
    int first = -1;
    int last = -1;
  };
  std::vector<Life> lives(code.register_count);
  const auto each_register = [&](int index, auto visit) {
    for (Registers* registers : {&code.instructions[index].in, &code.instructions[index].out}) {
      for (Register& reg : *registers) {
        if (reg >= 0) visit(reg);
      }
    }
  };
  const auto count = static_cast<int>(code.instructions.size());
  for (int index = 0; index < count; ++index) {
    each_register(
        index, [&](Register reg) { lives[reg] = {lives[reg].first < 0 ? index : lives[reg].first, index}; });
  }
  // What a loop takes from outside is needed again on its next trip.
  for (std::size_t header = 0; header < blocks.size(); ++header) {
    if (blocks[header].loop_end < 0) continue;
    const int begin = code.block_starts[header], end = code.block_starts[blocks[header].loop_end + 1];
    for (Life& life : lives) {
      if (life.first < begin && life.last >= begin) life.last = std::max(life.last, end - 1);
    }
  }

  std::vector<Register> places(lives.size(), -1);
  std::vector<Registers> freed_after(count);
  Registers spare;
  code.register_count = 0;
  for (int index = 0; index < count; ++index) {
    each_register(index, [&](Register& reg) {
      if (places[reg] < 0) {
        if (spare.empty()) spare.push_back(code.register_count++);
        places[reg] = spare.back();
        spare.pop_back();
        freed_after[lives[reg].last].push_back(places[reg]);
      }
      reg = places[reg];
    });
    spare.insert(spare.end(), freed_after[index].begin(), freed_after[index].end());
  }
}

class AmdProgram final : public Program {
 public:
  AmdProgram(const std::string& ir, const std::string& symbol, Generation generation)
      : code_{generation, split_lines(ir)} {
    Module module = parse(code_.lines, symbol);
    max_threads_ = module.max_threads;
    std::unordered_map<std::string_view, Bits> symbols;
    // Dynamic LDS comes after all the rest.
    for (const bool dynamic : {false, true}) {
      for (Line variable : module.variables) {
        const std::string_view name = variable.take();
        if (variable.has("external") == dynamic) symbols[name] = place(variable);
      }
    }
    parameters_ = Decoder(code_, symbols).decode(module);
    share_registers(code_, module.blocks);
  }

  void prepare(Launch& launch, std::span<const std::uint64_t> arguments) const override {
    const int threads = launch.info.threads;
    if (threads < 1 || threads > max_threads_)
      fault("launched with {} threads, but it takes at most {}", threads, max_threads_);
    if (parameters_ != arguments.size() || !launch.info.tensor_maps.empty()) {
      fault("it has {} parameters, but is given {} arguments and {} tensor maps", parameters_,
            arguments.size(), launch.info.tensor_maps.size());
    }
    if (std::int64_t{launch.grid[0]} * threads > std::numeric_limits<std::uint32_t>::max() ||
        launch.grid[1] > 65535 || launch.grid[2] > 65535)
      throw InputError(
          "HIP allows fewer than 2^32 threads on the first axis, and at most 65535 programs on the others");

    launch.parameters.resize(arguments_offset + arguments.size_bytes());
    const auto put = [&](std::size_t offset, auto value) {
      std::memcpy(&launch.parameters[offset], &value, sizeof(value));
    };
    for (int axis = 0; axis < 3; ++axis) {
      const auto size = static_cast<std::uint16_t>(axis == 0 ? threads : 1);
      put(dispatch_packet_offset + 4 + (2 * axis), size);
      put(dispatch_packet_offset + 12 + (4 * axis), static_cast<std::uint32_t>(launch.grid[axis]) * size);
      put(implicit_arguments_offset + (4 * axis), launch.grid[axis]);
      put(implicit_arguments_offset + 12 + (2 * axis), size);
    }
    for (std::size_t i = 0; i < arguments.size(); ++i)
      put(arguments_offset + (i * sizeof(Bits)), arguments[i]);
    launch.memory.add(launch.parameters.data(), arguments_offset);
    for (const std::vector<std::byte>& table : tables_) launch.memory.add(table.data(), table.size());
  }

  std::unique_ptr<Group> start(Launch& launch, const GridSize& position) const override {
    return std::make_unique<Workgroup>(code_, launch, position);
  }

 private:
  /// A variable is in LDS, or else is a table of numbers.
  Bits place(Line& variable) {
    while (variable.peek() != "addrspace" && variable.peek() != "constant" && variable.peek() != "global")
      variable.take();
    const bool is_shared = variable.peek() == "addrspace" && variable.peek(2) == "3";
    const Type type = variable.type();
    if (is_shared) {
      const std::size_t alignment = variable.alignment();
      const std::size_t offset = (code_.static_shared_bytes + alignment - 1) / alignment * alignment;
      code_.static_shared_bytes = offset + type.bytes();
      return offset;
    }
    std::vector<std::byte>& table = tables_.emplace_back(type.bytes());
    variable.expect("[");
    for (int index = 0; index < type.count; ++index) {
      const Bits element = literal(variable, variable.type());
      std::memcpy(&table[index * type.element_bytes()], &element, type.element_bytes());
    }
    return reinterpret_cast<Bits>(table.data());
  }

  Code code_;
  int max_threads_ = 0;
  std::size_t parameters_ = 0;
  std::list<std::vector<std::byte>> tables_;
};

}  // namespace

std::unique_ptr<Program> decode(const std::string& ir, const std::string& symbol, Generation generation) {
  return std::make_unique<AmdProgram>(ir, symbol, generation);
}

}  // namespace tilewright::simulator::amd
