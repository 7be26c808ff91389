// Prints a recorded program in MLIR's generic syntax.
#include <fmt/format.h>

#include <cctype>
#include <unordered_map>

#include "dsl/trace/message.h"
#include "dsl/trace/program.h"

namespace tilewright::detail {
namespace {

std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    result += plain ? std::string(1, c) : fmt::format("\\{:02X}", static_cast<unsigned char>(c));
  }
  return result + '"';
}

std::string mlir_type(const Type& type) {
  const std::string element = detail::mlir_type(type.dtype);
  if (type.kind == Type::Kind::pointer) return "!tile.ptr";
  if (type.kind == Type::Kind::view) return fmt::format("!tile.view<{}, {}>", type.shape.rank(), element);
  return type.is_scalar() ? element : fmt::format("tensor<{}x{}>", type.shape.to_string(), element);
}

class Printer {
 public:
  Printer(const Program& program, bool locations, ValueId first_own = 0)
      : program_(program), locations_(locations), first_own_(first_own) {}

  std::string print(const Operation& operation, const std::vector<ValueId>& values) {
    print(operation);
    return text_ + list(values, &Printer::name);
  }

  std::string print() {
    const Region& body = program_.regions.front();
    for (const Program& combiner : program_.combiners) text_ += Printer(combiner, locations_).print();
    text_ +=
        fmt::format("func.func {}@{}(", program_.returned.empty() ? "" : "private ", symbol_of(program_));
    for (std::size_t i = 0; i < body.arguments.size(); ++i) {
      text_ += fmt::format("{}{} {{{}}}", i > 0 ? ", " : "", declaration(body.arguments[i]),
                           program_.argument_attributes[i]);
    }
    const std::string results = list(program_.returned, &Printer::type);
    text_ += fmt::format(") -> ({}) attributes {{{}}} {{\n", results, program_.attributes);
    for (const Operation& operation : body.operations) print(operation);
    text_ += fmt::format("\"func.return\"({0}) : ({1}) -> (){2}\n}}{2}\n",
                         list(program_.returned, &Printer::name), results, location(program_.where));
    return std::move(text_);
  }

 private:
  /// Values are numbered as they appear, so the text does not show what else was traced and dropped.
  std::string name(ValueId id) const {
    id = program_.resolved(id);
    if (id < first_own_) return fmt::format("%outer{}", id);
    return fmt::format("%v{}", numbers_.try_emplace(id, numbers_.size()).first->second);
  }
  std::string type(ValueId id) const { return mlir_type(program_.values[id].type); }
  std::string declaration(ValueId id) const { return name(id) + ": " + type(id); }

  std::string list(const std::vector<ValueId>& ids, std::string (Printer::*item)(ValueId) const) const {
    std::string result;
    for (const ValueId id : ids) result += (result.empty() ? "" : ", ") + (this->*item)(id);
    return result;
  }

  std::string location(Where where) const {
    if (!locations_) return "";
    return fmt::format(" loc({}:{}:{})", quoted(program_.line_info ? where.file_name() : file_of(where)),
                       where.line(), where.column());
  }

  void print(const Operation& operation) {
    if (!operation.results.empty()) text_ += list(operation.results, &Printer::name) + " = ";
    text_ += fmt::format("\"{}\"({})", operation.name, list(operation.operands, &Printer::name));
    for (const RegionId id : operation.regions) {
      const Region& region = program_.regions[id];
      text_ += id == operation.regions.front() ? " (" : ", ";
      text_ += fmt::format("{{\n^entry({}):\n", list(region.arguments, &Printer::declaration));
      for (const Operation& nested : region.operations) print(nested);
      text_ += id == operation.regions.back() ? "})" : "}";
    }
    if (!operation.attributes.empty()) text_ += fmt::format(" {{{}}}", operation.attributes);
    text_ += fmt::format(" : ({}) -> ({}){}\n", list(operation.operands, &Printer::type),
                         list(operation.results, &Printer::type), location(operation.where));
  }

  const Program& program_;
  bool locations_;
  ValueId first_own_;
  mutable std::unordered_map<ValueId, std::size_t> numbers_;
  std::string text_;
};

}  // namespace

std::string mlir_type(DType dtype) {
  if (dtype == boolean) return "i1";
  if (dtype == e4m3fn) return "f8E4M3FN";
  if (dtype == e5m2) return "f8E5M2";
  if (dtype == e4m3fnuz) return "f8E4M3FNUZ";
  if (dtype == e5m2fnuz) return "f8E5M2FNUZ";
  if (is_packed(dtype) || dtype == e8m0) return "i8";
  // MLIR's integers have no sign. Their operations do.
  return is_unsigned(dtype) ? fmt::format("i{}", 8 * size_in_bytes(dtype)) : std::string(name_of(dtype));
}

/// A name that every assembler and linker takes, and that none of their own functions has.
std::string symbol_of(const Program& program) {
  std::string symbol = program.returned.empty() ? "tw_" : "";
  for (const unsigned char c : program.name)
    symbol += c < 128 && std::isalnum(c) != 0 ? static_cast<char>(c) : '_';
  return symbol;
}

std::string Type::describe() const { return fmt::format("{} {}", shape.to_string(), name_of(dtype)); }

Trace print(const Program& program) {
  return {program.name, Printer(program, true).print(), Printer(program, program.line_info).print()};
}

std::string print(const Program& program, const Operation& operation, const std::vector<ValueId>& values,
                  ValueId first_own) {
  return Printer(program, /*locations=*/false, first_own).print(operation, values);
}

}  // namespace tilewright::detail
