// Registers the `tile_gpu` dialect, and implements its types and attributes.
#include "compiler/gpu/ir/dialect.h"

// clang-format off
#include "tile_gpu.dialect.defs.inc"
#define GET_ATTRDEF_CLASSES
#include "tile_gpu.attrdef.defs.inc"
#define GET_TYPEDEF_CLASSES
#include "tile_gpu.typedef.defs.inc"
#define GET_OP_CLASSES
#include "tile_gpu.op.defs.inc"
// clang-format on

namespace tilewright::compiler::gpu {
namespace {

/// Dumps name each layout and buffer once, at the top.
struct Aliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;
  AliasResult getAlias(Attribute attribute, raw_ostream& stream) const override {
    if (!isa<LayoutAttr>(attribute)) return AliasResult::NoAlias;
    stream << "layout";
    return AliasResult::FinalAlias;
  }
  AliasResult getAlias(Type type, raw_ostream& stream) const override {
    if (!isa<BufferType>(type)) return AliasResult::NoAlias;
    stream << "buffer";
    return AliasResult::FinalAlias;
  }
};

ParseResult parse_digits(AsmParser& parser, StringRef owner, Digits& digits) {
  if (parser.parseKeyword(owner)) return failure();
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&]() -> ParseResult {
    Digit& digit = digits.emplace_back();
    if (parser.parseLParen() || parser.parseInteger(digit.size)) return failure();
    if (succeeded(parser.parseOptionalComma()) &&
        (parser.parseInteger(digit.axis) || parser.parseComma() || parser.parseInteger(digit.stride))) {
      return failure();
    }
    if (digit.size < 1)
      return parser.emitError(parser.getCurrentLocation(), "a digit's size must be positive");
    return parser.parseRParen();
  });
}

void print_digits(AsmPrinter& printer, StringRef owner, const Digits& digits) {
  printer << owner << " [";
  llvm::interleaveComma(digits, printer, [&](const Digit& digit) {
    printer << '(' << digit.size;
    if (digit.axis != Digit::no_axis) printer << ", " << digit.axis << ", " << digit.stride;
    printer << ')';
  });
  printer << ']';
}

}  // namespace

void TileGpuDialect::initialize() {
  addAttributes<LayoutAttr, AccessAttr>();
  addTypes<BufferType, RingType>();
  addInterfaces<Aliases>();
  addOperations<
#define GET_OP_LIST
#include "tile_gpu.op.defs.inc"
      >();
}

llvm::hash_code hash_value(const Layout& layout) {
  llvm::hash_code hash(0);
  for (const Digits* digits : {&layout.registers(), &layout.lanes(), &layout.warps()}) {
    for (const Digit& digit : *digits) hash = llvm::hash_combine(hash, digit.size, digit.axis, digit.stride);
  }
  return hash;
}

Attribute LayoutAttr::parse(AsmParser& parser, Type /*type*/) {
  Digits registers;
  Digits lanes;
  Digits warps;
  if (parser.parseLess() || parse_digits(parser, "registers", registers) ||
      parse_digits(parser, "lanes", lanes) || parse_digits(parser, "warps", warps) || parser.parseGreater()) {
    return {};
  }
  return get(parser.getContext(), Layout(registers, lanes, warps));
}

void LayoutAttr::print(AsmPrinter& printer) const {
  const Layout layout = getValue();
  print_digits(printer, "<registers", layout.registers());
  print_digits(printer, " lanes", layout.lanes());
  print_digits(printer, " warps", layout.warps());
  printer << '>';
}

BufferType BufferType::plain(RankedTensorType array, int minor) {
  return get(array.getContext(), array.dropEncoding(), minor, 0, 16);
}

BufferType BufferType::swizzled(RankedTensorType array, int minor, int64_t run, int chunk) {
  const int64_t width = std::gcd(std::gcd(run, array.getDimSize(minor)) * tile::element_bytes(array), 128);
  if (width < 32 || array.getRank() != 2) return plain(array, minor);
  return get(array.getContext(), array.dropEncoding(), minor, static_cast<int>(width), chunk);
}

int64_t BufferType::panel_bytes() const {
  return static_cast<int64_t>(llvm::alignTo(getArray().getDimSize(1 - getMinor()), 8)) * getSwizzle();
}

int64_t BufferType::bytes() const {
  const int element = tile::element_bytes(getArray());
  if (getSwizzle() == 0)
    return static_cast<int64_t>(llvm::alignTo(getArray().getNumElements() * element, alignment()));
  return getArray().getDimSize(getMinor()) * element / getSwizzle() * panel_bytes();
}

int cluster_size(func::FuncOp kernel) {
  const auto blocks = kernel->getAttrOfType<IntegerAttr>(cluster_attribute);
  return blocks ? static_cast<int>(blocks.getInt()) : 1;
}

int owner_count(func::FuncOp kernel) {
  const auto owners = kernel->getAttrOfType<IntegerAttr>(owners_attribute);
  return owners ? static_cast<int>(owners.getInt()) : 0;
}

namespace {

/// The host's map has no room for an empty axis.
bool is_known_and_positive(Value number) {
  if (const std::optional<int64_t> constant = getConstantIntValue(number)) return *constant > 0;
  const auto argument = dyn_cast<BlockArgument>(number);
  auto kernel = argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp()) : nullptr;
  return kernel && kernel.getArgAttr(argument.getArgNumber(), tile::positive_attribute) != nullptr;
}

/// The argument that the view starts at, if the host also knows its strides, and its extents from `axis` on.
BlockArgument known_base(tile::ViewOp view, std::size_t axis) {
  const bool is_known =
      llvm::all_of(view.getExtents(), [](Value extent) { return extent.getType().isInteger(32); }) &&
      llvm::all_of(view.getExtents().drop_front(axis), is_known_and_positive) &&
      llvm::all_of(view.getStrides(), is_known_and_positive);
  return is_known ? dyn_cast<BlockArgument>(view.getBase()) : nullptr;
}

}  // namespace

bool is_known_to_host(Value view) { return known_base(view.getDefiningOp<tile::ViewOp>(), 0) != nullptr; }

bool is_cut_short(Value value) {
  auto view = value.getDefiningOp<tile::ViewOp>();
  return view.getExtents().size() == 2 && isOneInteger(view.getStrides()[1]) && !known_base(view, 0) &&
         known_base(view, 1);
}

bool has_split_loop(func::FuncOp kernel) {
  return kernel.walk([](SumPartsOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

bool take_spare_memory(Operation* op) {
  auto module = op->getParentOfType<ModuleOp>();
  if (module->hasAttr(frugal_attribute)) return false;
  module->setAttr(generous_attribute, UnitAttr::get(op->getContext()));
  return true;
}

AwaitOp leave_in_flight(ImplicitLocOpBuilder& builder, MmaOp dot, int later) {
  dot.setAsync(true);
  return AwaitOp::create(builder, dot.getLoc(), dot, dot.getLeft(), dot.getRight(), later);
}

AllocOp allocation_of(Value buffer) {
  if (auto slot = buffer.getDefiningOp<SlotOp>()) buffer = slot.getBuffers();
  return buffer.getDefiningOp<AllocOp>();
}

WarpSpecialiseOp specialisation_of(func::FuncOp kernel) {
  auto specialisation = kernel.getOps<WarpSpecialiseOp>();
  return specialisation.empty() ? nullptr : *specialisation.begin();
}

}  // namespace tilewright::compiler::gpu
