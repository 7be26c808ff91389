include "compiler/tile/types.td"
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
    $base `[` $extents `]` `[` $strides `]` attr-dict `:` `[` type($extents) `]` `[` type($strides) `]`
    `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def LoadOp : TileOp<"load", [AttrSizedOperandSegments]> {
  let summary = "reads a tile or a scalar from a view";
  let description = [{
    There is one coordinate for each axis of the view, and the tile covers the last axes. A scalar is where
    the tile starts. A tile lists the positions: it has the result's rank, and extent 1 on the other axes.
    Elements outside the view are `fill`, or else zero.
  }];
  let arguments = (ins Arg<ViewType, "", [MemRead]>:$view, Variadic<Coordinate>:$coordinates,
                       Optional<Element>:$fill);
  let results = (outs TileOrScalar:$result);
  let assemblyFormat = [{
    $view `[` $coordinates `]` (`fill` $fill^ `:` type($fill))? attr-dict
    `:` qualified(type($view)) `[` type($coordinates) `]` `->` type($result)
  }];
  let hasVerifier = 1;
}

def StoreOp : TileOp<"store"> {
  let summary = "writes a tile or a scalar to a view";
  let description = [{ Coordinates are those of `tile.load`. Elements outside the view are dropped. }];
  let arguments = (ins TileOrScalar:$value, Arg<ViewType, "", [MemWrite]>:$view,
                       Variadic<Coordinate>:$coordinates);
  let assemblyFormat = [{
    $value `,` $view `[` $coordinates `]` attr-dict
    `:` type($value) `,` qualified(type($view)) `[` type($coordinates) `]`
  }];
  let hasVerifier = 1;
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
def TransposeOp : ShapeOp<"transpose"> { let summary = "swaps the last two axes"; }

def CastOp : UnaryOp<"cast", TileOrScalar, TileOrScalar, [Elementwise]> {
  let summary = "converts each element";
  let description = [{
    Floats round to nearest even, and FP8 saturates. A float becomes an integer by truncating and saturating,
    with NaN giving 0. Integers are signed, and wrap. Anything but zero is true.
  }];
}

def ReduceOp : TileOp<"reduce", [Pure, SameOperandsAndResultElementType]> {
  let summary = "combines the elements along an axis, which is left with extent 1";
  let description = [{ The order is fixed but unspecified. `max` and `min` pass over NaN. }];
  let arguments = (ins StaticShapeTensorOf<[I32, I64, F32]>:$source, I32Attr:$axis, ReductionAttr:$kind);
  let results = (outs Tile:$result);
  let assemblyFormat = "$kind $source `axis` $axis attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def DotOp : TileOp<"dot", [Pure, AllTypesMatch<["accumulator", "result"]>]> {
  let summary = "accumulator + (left x right) * scale";
  let description = [{
    `scale` has the result's shape. The products of FP8 operands may be summed with less than f32's
    precision within one dot, but are added to the accumulator in f32.
  }];
  let arguments = (ins Tile:$left, Tile:$right, StaticShapeTensorOf<[I32, F32]>:$accumulator,
                       Optional<StaticShapeTensorOf<[F32]>>:$scale);
  let results = (outs Tile:$result);
  let assemblyFormat = [{
    $left `,` $right `,` $accumulator (`scale` $scale^ `:` type($scale))? attr-dict
    `:` type($left) `,` type($right) `->` type($result)
  }];
  let hasVerifier = 1;
}
