include "compiler/tile/types.td"
include "mlir/Interfaces/LoopLikeInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class TileOp<string mnemonic, list<Trait> traits = []> : Op<TileDialect, mnemonic, traits>;

class GridOp<string mnemonic> : TileOp<mnemonic, [Pure]> {
  let arguments = (ins ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<2>]>:$axis);
  let results = (outs I32:$result);
  let assemblyFormat = "$axis attr-dict";
}
def ProgramIdOp : GridOp<"program_id"> { let summary = "this program's place on one axis of the grid"; }
def NumProgramsOp : GridOp<"num_programs"> { let summary = "the size of one axis of the grid"; }

def ViewOp : TileOp<"view", [Pure, SameVariadicOperandSize]> {
  let summary = "describes an array; strides count elements";
  let description = [{ Offsets are computed in the strides' type, which must hold that of every element. }];
  let arguments = (ins PointerType:$base, Variadic<Count>:$extents, Variadic<Count>:$strides);
  let results = (outs ViewType:$result);
  let assemblyFormat = [{
    $base `[` $extents `]` `[` $strides `]` attr-dict `:` `[` (`]`) : (`` type($extents)^ `]`)? `[` (`]`) : (`` type($strides)^ `]`)?
    `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def PointerOp : TileOp<"pointer", [Pure]> {
  let summary = "an address as a pointer, to memory that no other pointer reaches";
  let arguments = (ins I64:$address);
  let results = (outs PointerType:$result);
  let assemblyFormat = "$address attr-dict";
}

def AdvanceOp : TileOp<"advance", [Pure]> {
  let summary = "a pointer some bytes further on in the same memory";
  let arguments = (ins PointerType:$base, I64:$bytes);
  let results = (outs PointerType:$result);
  let assemblyFormat = "$base `,` $bytes attr-dict";
}

class AccessOp<string mnemonic, string accessed, list<Trait> traits = []>
    : TileOp<mnemonic, !listconcat([AttrSizedOperandSegments], traits)> {
  let extraClassDeclaration = "Elements elements() { return {getView(), getCoordinates(), getMask(), "
                              # accessed # ".getType()}; }";
  let hasVerifier = 1;
}

def LoadOp : AccessOp<"load", "getResult()"> {
  let summary = "reads a tile or a scalar from a view";
  let description = [{
    There is one coordinate for each axis of the view, and the tile covers the last axes. A scalar is where
    the tile starts. A tile lists the positions: it has the result's rank, and extent 1 on the other axes.

    A view with no axes may instead be given offsets, of the result's shape, and a mask. It has no bounds.

    Elements outside the view, or masked off, are `fill` or else zero.
  }];
  let arguments = (ins Arg<ViewType, "", [MemRead]>:$view, Variadic<Coordinate>:$coordinates,
                       Optional<Mask>:$mask, Optional<Element>:$fill);
  let results = (outs TileOrScalar:$result);
  let assemblyFormat = [{
    $view `[` $coordinates `]` (`mask` $mask^ `:` type($mask))? (`fill` $fill^ `:` type($fill))? attr-dict
    `:` qualified(type($view)) `[` (`]`) : (`` type($coordinates)^ `]`)? `->` type($result)
  }];
}

def StoreOp : AccessOp<"store", "getValue()"> {
  let summary = "writes a tile or a scalar to a view";
  let description = [{ It writes the elements that `tile.load` would read. }];
  let arguments = (ins TileOrScalar:$value, Arg<ViewType, "", [MemWrite]>:$view,
                       Variadic<Coordinate>:$coordinates, Optional<Mask>:$mask);
  let assemblyFormat = [{
    $value `,` $view `[` $coordinates `]` (`mask` $mask^ `:` type($mask))? attr-dict
    `:` type($value) `,` qualified(type($view)) `[` (`]`) : (`` type($coordinates)^ `]`)?
  }];
}

def AtomicOp : AccessOp<"atomic", "getValue()", [AllTypesMatch<["value", "result"]>]> {
  let summary = "updates each element that `tile.store` would write, and gives what it held, or else zero";
  let description = [{
    An exchange with `expected` is made only where memory holds those bits. The ordering covers all of the
    program's accesses, whichever thread makes them.
  }];
  let arguments = (ins StaticShapeTensorOf<[I32, I64, F16, BF16, F32]>:$value, ViewType:$view,
                       Variadic<Coordinate>:$coordinates, Optional<Mask>:$mask, Optional<Tile>:$expected,
                       AtomicAttr:$kind, OrderingAttr:$ordering);
  let results = (outs Tile:$result);
  let assemblyFormat = [{
    $kind $ordering $value `,` $view `[` $coordinates `]` (`mask` $mask^ `:` type($mask))?
    (`expected` $expected^ `:` type($expected))? attr-dict
    `:` type($value) `,` qualified(type($view)) `[` (`]`) : (`` type($coordinates)^ `]`)?
  }];
}

def WhileOp : TileOp<"while", [RecursiveMemoryEffects, SingleBlock, LoopLikeOpInterface]> {
  let summary = "a loop that runs if `condition` holds, and again while its `tile.yield` says so";
  let description = [{ It carries values as `scf.for` does, so that passes can treat the two alike. }];
  let arguments = (ins I1:$condition, Variadic<TileOrScalar>:$initial);
  let results = (outs Variadic<TileOrScalar>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results) $region";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::Value again() { return getBody()->getTerminator()->getOperands().back(); }
    ::llvm::SmallVector<::mlir::Region*> getLoopRegions() { return {&getRegion()}; }
    ::llvm::MutableArrayRef<::mlir::OpOperand> getInitsMutable() { return (*this)->getOpOperands().drop_front(); }
    ::mlir::Block::BlockArgListType getRegionIterArgs() { return getBody()->getArguments(); }
    ::std::optional<::llvm::MutableArrayRef<::mlir::OpOperand>> getYieldedValuesMutable() {
      const ::llvm::MutableArrayRef<::mlir::OpOperand> operands = getBody()->back().getOpOperands();
      return operands.drop_back(operands.empty() ? 0 : 1);
    }
    ::std::optional<::mlir::ResultRange> getLoopResults() { return getResults(); }
  }];
}

def YieldOp : TileOp<"yield", [Pure, Terminator, HasParent<"WhileOp">]> {
  let summary = "ends a trip of `tile.while` with the carried values, and whether to go on";
  let arguments = (ins Variadic<TileOrScalar>:$carried, I1:$again);
  let assemblyFormat = "`if` $again attr-dict (`with` $carried^ `:` type($carried))?";
}

def IotaOp : TileOp<"iota", [Pure]> {
  let summary = "0, 1, 2, ...";
  let results = (outs RankedTensorOf<[I32], [HasAnyRankOfPred<[1]>, HasStaticShapePred]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

class UnaryOp<string mnemonic, Type from, Type to, list<Trait> traits>
    : TileOp<mnemonic, !listconcat([Pure], traits)> {
  let arguments = (ins from:$source);
  let results = (outs to:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}
class ShapeOp<string mnemonic, Type from = Tile, Type to = Tile>
    : UnaryOp<mnemonic, from, to, [SameOperandsAndResultElementType]> {
  let hasVerifier = 1;
  let hasFolder = 1;
}

def SplatOp : UnaryOp<"splat", Element, Tile, [SameOperandsAndResultElementType]> {
  let summary = "fills a tile with a scalar";
}
def ItemOp : ShapeOp<"item", Tile, Element> { let summary = "the only element of a tile"; }
def BroadcastOp : ShapeOp<"broadcast"> { let summary = "repeats the axes of extent 1; the rank is kept"; }
def ReshapeOp : ShapeOp<"reshape"> { let summary = "the same elements in row-major order"; }
def TransposeOp : ShapeOp<"transpose"> {
  let summary = "swaps two axes";
  let arguments = (ins Tile:$source, ConfinedAttr<DenseI32ArrayAttr, [DenseArrayCount<2>]>:$axes);
  let assemblyFormat = "$source $axes attr-dict `:` type($source) `->` type($result)";
}
def SliceOp : ShapeOp<"slice"> {
  let summary = "the part of one axis that starts at `begin`";
  let arguments = (ins Tile:$source, I32Attr:$axis, I64Attr:$begin);
  let hasFolder = 0;
}

def ConcatenateOp : TileOp<"concatenate", [Pure, SameOperandsAndResultElementType]> {
  let summary = "joins tiles along an axis";
  let arguments = (ins Variadic<Tile>:$parts, I32Attr:$axis);
  let results = (outs Tile:$result);
  let assemblyFormat = "$parts attr-dict `:` type($parts) `->` type($result)";
  let hasVerifier = 1;
}

def AssumeMultipleOp : TileOp<"assume_multiple", [Pure, Elementwise, AllTypesMatch<["source", "result"]>]> {
  let summary = "its operand, with the promise that `factor` divides each element";
  let arguments = (ins Coordinate:$source, ConfinedAttr<I64Attr, [IntPositive]>:$factor);
  let results = (outs Coordinate:$result);
  let assemblyFormat = "$source `by` $factor attr-dict `:` type($source)";
}

def BitcastOp : UnaryOp<"bitcast", TileOrScalar, TileOrScalar, [Elementwise]> {
  let summary = "the same bits as another type";
  let hasVerifier = 1;
}

def CastOp : UnaryOp<"cast", TileOrScalar, TileOrScalar, [Elementwise]> {
  let summary = "converts each element";
  let description = [{
    Floats round to nearest even, and FP8 saturates. A float becomes an integer by truncating and saturating,
    with NaN giving 0. Integers are signed, and wrap. Anything but zero is true.
  }];
}

def WidenE2m1Op : UnaryOp<"widen_e2m1", AnyTypeOf<[I8, StaticShapeTensorOf<[I8]>]>,
                          AnyTypeOf<[F32, StaticShapeTensorOf<[F32]>]>, [Elementwise]> {
  let summary = "the 4-bit float in the low half of each byte";
}

class CombiningOp<string mnemonic> : TileOp<mnemonic, [Pure]> {
  let arguments = (ins Variadic<Tile>:$sources, I32Attr:$axis, FlatSymbolRefAttr:$combiner);
  let results = (outs Variadic<Tile>:$results);
  let assemblyFormat = "$combiner `(` $sources `)` `axis` $axis attr-dict `:` functional-type($sources, $results)";
  let hasVerifier = 1;
}
def ReduceOp : CombiningOp<"reduce"> {
  let summary = "combines the elements along an axis, which is left with extent 1";
  let description = [{
    The combiner takes one scalar of each source, then another of each, and gives one of each. It is
    associative and commutative; the order is fixed but unspecified.
  }];
}
def ScanOp : CombiningOp<"scan"> {
  let summary = "combines each element with those before it along an axis";
  let description = [{ The combiner is as for `tile.reduce`, but need not be commutative. }];
}

def DotOp : TileOp<"dot", [Pure, AllTypesMatch<["accumulator", "result"]>]> {
  let summary = "accumulator + (left x right) * scale";
  let description = [{
    `scale` has the result's shape. The products of FP8 operands may be summed with less than f32's
    precision within one dot, but are added to the accumulator in f32. With `tf32`, the low 13 bits of
    f32 operands are ignored.
  }];
  let arguments = (ins Tile:$left, Tile:$right, StaticShapeTensorOf<[I32, F32]>:$accumulator,
                       Optional<StaticShapeTensorOf<[F32]>>:$scale, UnitAttr:$tf32);
  let results = (outs Tile:$result);
  let assemblyFormat = [{
    $left `,` $right `,` $accumulator (`scale` $scale^ `:` type($scale))? attr-dict
    `:` type($left) `,` type($right) `->` type($result)
  }];
  let hasVerifier = 1;
}
