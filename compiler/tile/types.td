#ifndef TILE_TYPES
#define TILE_TYPES

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def TileDialect : Dialect {
  let name = "tile";
  let cppNamespace = "::tilewright::compiler::tile";
  let summary = "Tiles and views, with no layout and no target";
  let description = [{
    A tile is a statically shaped tensor; `arith`, `math` and `scf` work on tiles and on scalars. Floats
    narrower than f32 are storage types: they are cast, selected, moved and multiplied by `tile.dot`.

    A kernel is a `func.func` with `tile.num_warps` and `tile.num_stages`, and `tile.may_overlap` if its
    pointers may alias. An argument may carry `tile.multiple_of` (bytes, for a pointer) and `tile.positive`.
    A `tile.near` pointer reaches only the 2 GiB that follow it. `tile.waves_per_eu`, `tile.matrix_instr_nonkdim`
    and `tile.kpack` are hints that a target may ignore.
    With `tile.line_info` its code has line tables. A private function is the combiner of a reduction or a scan.
    An `scf.for` may carry `tile.unroll`, and `tile.independent` if no trip touches what another writes.
  }];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
}

def PointerType : TypeDef<TileDialect, "Pointer"> {
  let mnemonic = "ptr";
  let summary = "an address in device memory";
}

def ViewType : TypeDef<TileDialect, "View"> {
  let mnemonic = "view";
  let summary = "a strided array in device memory";
  let parameters = (ins "int":$rank, "::mlir::Type":$elementType);
  let assemblyFormat = "`<` $rank `,` $elementType `>`";
}

def Atomic : I32Enum<"Atomic", "what an atomic does", [
    I32EnumCase<"add", 0>, I32EnumCase<"min", 1>, I32EnumCase<"max", 2>, I32EnumCase<"exchange", 3>,
    I32EnumCase<"bit_and", 4>, I32EnumCase<"bit_or", 5>, I32EnumCase<"bit_xor", 6>, I32EnumCase<"unsigned_min", 7>,
    I32EnumCase<"unsigned_max", 8>]> {
  let cppNamespace = TileDialect.cppNamespace;
}
def Ordering : I32Enum<"Ordering", "what an atomic orders", [
    I32EnumCase<"relaxed", 0>, I32EnumCase<"acquire", 1>, I32EnumCase<"release", 2>,
    I32EnumCase<"acquire_release", 3>]> {
  let cppNamespace = TileDialect.cppNamespace;
}
let assemblyFormat = "`<` $value `>`" in {
  def AtomicAttr : EnumAttr<TileDialect, Atomic, "atomic">;
  def OrderingAttr : EnumAttr<TileDialect, Ordering, "ordering">;
}

def Element : AnyTypeOf<[I1, I8, I16, I32, I64, F8E4M3FN, F8E5M2, F8E4M3FNUZ, F8E5M2FNUZ, F16, BF16, F32]>;
def Tile : StaticShapeTensorOf<[Element]>;
def TileOrScalar : AnyTypeOf<[Tile, Element]>;
def Mask : AnyTypeOf<[I1, StaticShapeTensorOf<[I1]>]>;
def Count : AnyTypeOf<[I32, I64]>;
def Coordinate : AnyTypeOf<[Count, StaticShapeTensorOf<[I32, I64]>]>;

#endif
