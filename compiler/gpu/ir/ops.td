include "compiler/tile/types.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def TileGpuDialect : Dialect {
  let name = "tile_gpu";
  let cppNamespace = "::tilewright::compiler::gpu";
  let summary = "What a GPU adds to `tile`: layouts, shared buffers, rings, partitions and barriers";
  let description = [{ No operation is one vendor's instruction. A tile's layout is its tensor type's encoding. }];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
}

def LayoutAttr : AttrDef<TileGpuDialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "which thread holds which element; see layout.h";
  let description = [{ A digit is written (size, axis, stride), or (size) if it replicates. }];
  let parameters = (ins "Layout":$value);
  let hasCustomAssemblyFormat = 1;
}

def AccessAttr : AttrDef<TileGpuDialect, "Access"> {
  let mnemonic = "access";
  let summary = "how a load or a store meets memory";
  let description = [{
    `minor` is the tile's contiguous axis, or else its last long one. Runs of `vector` elements along it are
    contiguous and aligned, and neither the view's edge nor a mask cuts a run of `whole` elements.
    `tma` says that TMA can make the access: the unit that copies whole tiles between global and shared
    memory, which NVIDIA calls the Tensor Memory Accelerator. If it is `checked`, only the runs of `whole` are certain,
    and each thread tests for itself whether its runs of `vector` are contiguous, aligned and whole.
  }];
  let parameters = (ins "int":$minor, "int":$vector, "int":$whole, "bool":$tma, DefaultValuedParameter<"bool", "false">:$checked);
  let assemblyFormat = "`<` struct(params) `>`";
}

def BufferType : TypeDef<TileGpuDialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "an array in shared memory";
  let description = [{
    `minor` is the contiguous axis. With `swizzle` 0 the other axes follow in row-major order. Otherwise
    there are two axes, and the array is cut along `minor` into panels `swizzle` bytes wide, which lie one
    after another. Within a panel the `chunk` bytes from byte b on move to b xor (b / 128 * chunk mod swizzle).
  }];
  let parameters = (ins "::mlir::RankedTensorType":$array, "int":$minor, "int":$swizzle,
                        DefaultValuedParameter<"int", "16">:$chunk);
  let assemblyFormat = "`<` $array `,` struct($minor, $swizzle, $chunk) `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// Swizzled as widely as `run` elements allow, or plain if that is under 32 bytes.
    static BufferType swizzled(::mlir::RankedTensorType array, int minor, int64_t run, int chunk = 16);
    static BufferType plain(::mlir::RankedTensorType array, int minor);
    int64_t alignment() const { return getSwizzle() == 0 ? 16 : 8 * getSwizzle(); }
    /// The bytes of one panel, whose rows are padded to a multiple of 8.
    int64_t panel_bytes() const;
    /// A multiple of the alignment.
    int64_t bytes() const;
  }];
}

def RingType : TypeDef<TileGpuDialect, "Ring"> {
  let mnemonic = "ring";
  let summary = "the state of a ring of slots";
}

class GpuOp<string mnemonic, list<Trait> traits = []> : Op<TileGpuDialect, mnemonic, traits>;
defvar Slots = ConfinedAttr<I32Attr, [IntMinValue<1>, IntMaxValue<32>]>;

def WarpSpecialiseOp : GpuOp<"warp_specialise", [NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "warp specialisation: runs each partition on warps of its own, all at once";
  let description = [{ The first partition computes. The others only fill rings. }];
  let arguments = (ins DenseI32ArrayAttr:$warps);
  let regions = (region VariadicRegion<SizedRegion<1>>:$partitions);
  let assemblyFormat = "$warps $partitions attr-dict";
  let hasVerifier = 1;
}

def AllocOp : GpuOp<"alloc"> {
  let summary = "shared memory for `slots` buffers";
  let description = [{
    It lives until its last use, or for the whole kernel if it is made outside the partitions. In a
    `warp_private` buffer no warp touches what another does. Allocation sets `offset`.
  }];
  let arguments = (ins DefaultValuedAttr<Slots, "1">:$slots, UnitAttr:$warp_private, OptionalAttr<I32Attr>:$offset);
  let results = (outs Res<BufferType, "", [MemAlloc]>:$result);
  let builders = [OpBuilder<(ins "BufferType":$type, CArg<"int", "1">:$slots, CArg<"bool", "false">:$warp_private), [{
    build($_builder, $_state, ::mlir::Type(type), slots, warp_private, nullptr);
  }]>];
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def SlotOp : GpuOp<"slot", [Pure, AllTypesMatch<["buffers", "result"]>]> {
  let summary = "one buffer of an allocation";
  let arguments = (ins BufferType:$buffers, I32:$slot);
  let results = (outs BufferType:$result);
  let assemblyFormat = "$buffers `[` $slot `]` attr-dict `:` qualified(type($result))";
}

def ShiftOp : GpuOp<"shift", [Pure, AllTypesMatch<["buffer", "result"]>]> {
  let summary = "a buffer with no swizzle, seen from `count` elements further along an axis";
  let arguments = (ins BufferType:$buffer, Count:$count, I32Attr:$axis);
  let results = (outs BufferType:$result);
  let assemblyFormat = "$buffer `by` $count attr-dict `:` qualified(type($result)) `,` type($count)";
}

def WriteOp : GpuOp<"write"> {
  let summary = "stores a tile in a buffer, at `corner` or else at its start";
  let arguments = (ins Tile:$source, Arg<BufferType, "", [MemWrite]>:$buffer,
                       OptionalAttr<DenseI64ArrayAttr>:$corner);
  let builders = [OpBuilder<(ins "::mlir::Value":$source, "::mlir::Value":$buffer), [{
    build($_builder, $_state, source, buffer, nullptr);
  }]>];
  let assemblyFormat = "$source `,` $buffer attr-dict `:` type($source) `,` qualified(type($buffer))";
  let hasVerifier = 1;
}

def ReadOp : GpuOp<"read"> {
  let summary = "loads a tile from a buffer as `write` stores one, or a whole row-major buffer in another shape";
  let arguments = (ins Arg<BufferType, "", [MemRead]>:$buffer, OptionalAttr<DenseI64ArrayAttr>:$corner);
  let results = (outs Tile:$result);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer)) `->` type($result)";
  let hasVerifier = 1;
}

def MmaOp : GpuOp<"mma", [AllTypesMatch<["accumulator", "result"]>]> {
  let summary = "`tile.dot` with its operands in shared memory";
  let description = [{ `depth` elements are summed, along the axis of each buffer that `depth_axes` names. The left
    operand may stay in registers. `chained` says that it, or another dot of the kernel, wants to have it so.
    An `async` dot is only started. Until it is awaited, its result may serve only as the next one's accumulator.
    Where two warp groups take turns at the tensor cores, a dot may take the turn before it is issued, and pass
    it on after.
  }];
  let arguments = (ins AnyTypeOf<[BufferType, Tile]>:$left, Arg<BufferType, "", [MemRead]>:$right,
                       Tile:$accumulator, Optional<Tile>:$scale, I64Attr:$depth,
                       ConfinedAttr<DenseI32ArrayAttr, [DenseArrayCount<2>]>:$depth_axes, UnitAttr:$tf32,
                       UnitAttr:$chained, UnitAttr:$async, UnitAttr:$takes_turn, UnitAttr:$passes_turn);
  let results = (outs Tile:$result);
  let assemblyFormat = [{
    $left `,` $right `,` $accumulator (`scale` $scale^ `:` type($scale))? attr-dict
    `:` qualified(type($left)) `,` qualified(type($right)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def AwaitOp : GpuOp<"await"> {
  let summary = "waits for an `async` dot, after which `later` more have been started";
  let description = [{ The dot reads `left` and `right` until then. }];
  let arguments = (ins Tile:$dot, AnyTypeOf<[BufferType, Tile]>:$left, BufferType:$right, I32Attr:$later);
  let assemblyFormat = [{
    $dot `(` $left `,` $right `)` attr-dict `:` type($dot) `(` qualified(type($left)) `,` qualified(type($right)) `)`
  }];
}

def AddProductOp : GpuOp<"add_product"> {
  let summary = "ends an awaited dot whose product has registers of its own, by scaling it and adding it";
  let arguments = (ins Tile:$dot);
  let assemblyFormat = "$dot attr-dict `:` type($dot)";
}

def WarpReduceOp : GpuOp<"warp_reduce", [Pure]> {
  let summary = "`tile.reduce` of what each warp holds, leaving one element for each warp along the axis";
  let description = [{ With `within_lanes`, each lane is left with its own part, for `tile_gpu.sum_lanes`. }];
  let arguments = (ins Variadic<Tile>:$sources, I32Attr:$axis, FlatSymbolRefAttr:$combiner, UnitAttr:$within_lanes);
  let results = (outs Variadic<Tile>:$results);
  let assemblyFormat = "$combiner `(` $sources `)` `axis` $axis attr-dict `:` functional-type($sources, $results)";
}

def SumLanesOp : GpuOp<"sum_lanes", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "adds up the parts in the lanes whose numbers differ only in the bits of `lanes`";
  let arguments = (ins Tile:$source, I32Attr:$lanes);
  let results = (outs Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
}

def RegroupOp : GpuOp<"regroup", [Pure]> {
  let summary = "a 16-bit tile in `Layout::regrouped` along `axis`, by shuffles among four lanes";
  let arguments = (ins Tile:$source, I32Attr:$axis);
  let results = (outs Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def BarrierOp : GpuOp<"barrier"> {
  let summary = "waits for the partition's other threads, or with `warp` for those of the warp";
  let arguments = (ins UnitAttr:$warp);
  let assemblyFormat = "(`warp` $warp^)? attr-dict";
}

def BlockRankOp : GpuOp<"block_rank", [Pure]> {
  let summary = "this block's place in the cluster that runs the program";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def ShareOp : GpuOp<"share"> {
  let summary = "says whether the cluster's blocks work on one tile from here on, as they do at first";
  let description = [{
    While they do not, `tile_gpu.sum_parts` gives its operand, and each block makes all of its own stores.
  }];
  let arguments = (ins I1:$shared);
  let assemblyFormat = "$shared attr-dict";
}

def SumPartsOp : GpuOp<"sum_parts", [AllTypesMatch<["source", "result"]>]> {
  let summary = "adds up a tile over the blocks of the cluster, in their order";
  let description = [{
    The kernel's `tile_gpu.owners` deals the warps out among that many blocks. A warp has the sum, and makes its stores, only in the block that owns it. A sum that is `final` is made at most once, in the
    program's last tile. Allocation sets `offset`, and `spent_offset` if the parts arrive in a spent ring.
  }];
  let arguments = (ins StaticShapeTensorOf<[I32, F32]>:$source, UnitAttr:$final, OptionalAttr<I32Attr>:$offset,
                       OptionalAttr<I32Attr>:$spent_offset);
  let results = (outs Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
}

def RingOp : GpuOp<"ring"> {
  let summary = "a software pipeline: slots that producers fill ahead of the computing warps";
  let description = [{
    A producer acquires the next slot, starts copies into it and commits; the computing warps wait for the
    next slot, use it and release it. Each side keeps its own place, so a ring runs on from one loop to the
    next. A slot is full once the `tma` and `early` producers and all `copying_warps` have committed and
    their data has arrived. If those warps make `checked` copies, they may store too. A slot of a `multicast` ring is free once every block of the cluster has released it.
  }];
  let arguments = (ins Slots:$slots, UnitAttr:$tma, UnitAttr:$early, I32Attr:$copying_warps,
                       UnitAttr:$multicast, UnitAttr:$checked, OptionalAttr<I32Attr>:$offset);
  let results = (outs Res<RingType, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict";
}

class RingStepOp<string mnemonic> : GpuOp<mnemonic> {
  let arguments = (ins RingType:$ring);
  let results = (outs I32:$slot);
  let assemblyFormat = "$ring attr-dict";
}
def AcquireOp : RingStepOp<"acquire"> { let summary = "waits until the producer's next slot is free"; }
def WaitOp : RingStepOp<"wait"> { let summary = "waits until the computing warps' next slot is full"; }

def CommitOp : GpuOp<"commit"> {
  let summary = "ends a producer's copies into a slot; `tma_bytes` is the size of those by TMA";
  let arguments = (ins RingType:$ring, I32:$slot, OptionalAttr<I32Attr>:$tma_bytes);
  let assemblyFormat = "$ring `[` $slot `]` attr-dict";
}

def ReleaseOp : GpuOp<"release"> {
  let summary = "hands a slot back to the producers";
  let arguments = (ins RingType:$ring, I32:$slot);
  let assemblyFormat = "$ring `[` $slot `]` attr-dict";
}

def DescribeOp : GpuOp<"describe"> {
  let summary = "makes the tensor map of a view that only the device knows, and gives its address";
  let description = [{
    It is for copies of `tile` into a buffer of the type `buffer`. The map is put together in `draft`, and
    replaces the block's map of this `index`.
  }];
  let arguments = (ins ViewType:$view, BufferType:$draft, TypeAttrOf<Tile>:$tile, TypeAttrOf<BufferType>:$buffer,
                       I32Attr:$index);
  let results = (outs I64:$result);
  let assemblyFormat = "$view `in` $draft attr-dict `:` qualified(type($view)) `,` qualified(type($draft))";
}

def CopyInOp : GpuOp<"copy_in", [AttrSizedOperandSegments]> {
  let summary = "starts a zero-filling `tile.load` of the type `tile` into a ring's buffer";
  let description = [{
    TMA copies if the access says so; else threads do, as the tile's layout says. With `multicast`,
    each block of the cluster fetches some of the rows, for all of them. With `trims`, TMA leaves out the rows
    past the view's end, and the producer zeroes them. `map` comes from `tile_gpu.describe`.
    A `tentative` copy by TMA is made by one of the copying warps, after a test that TMA can address its view.
  }];
  let arguments = (ins ViewType:$view, Variadic<Coordinate>:$coordinates, Optional<Mask>:$mask,
                       BufferType:$buffer, RingType:$ring,
                       I32:$slot, Optional<I64>:$map, TypeAttrOf<Tile>:$tile, AccessAttr:$access,
                       UnitAttr:$multicast, UnitAttr:$trims, UnitAttr:$tentative);
  let assemblyFormat = [{
    $view `[` $coordinates `]` (`mask` $mask^ `:` type($mask))? `to` $buffer `in` $ring `[` $slot `]`
    (`by` $map^)? attr-dict `:` qualified(type($view)) `[` (`]`) : (`` type($coordinates)^ `]`)? `,` qualified(type($buffer))
  }];
  let extraClassDeclaration = [{
    tile::Elements elements() { return {getView(), getCoordinates(), getMask(), getTile()}; }
  }];
  let hasVerifier = 1;
}

def CopyOutOp : GpuOp<"copy_out"> {
  let summary = "starts a `tile.store` from a buffer, by TMA";
  let description = [{ From a warp-private buffer, each warp sends the rows that the tile's layout gives it. }];
  let arguments = (ins BufferType:$buffer, ViewType:$view, Variadic<Count>:$coordinates, TypeAttrOf<Tile>:$tile);
  let assemblyFormat = [{
    $buffer `to` $view `[` $coordinates `]` attr-dict
    `:` qualified(type($buffer)) `,` qualified(type($view)) `[` (`]`) : (`` type($coordinates)^ `]`)?
  }];
  let hasVerifier = 1;
}

def DrainOp : GpuOp<"drain"> {
  let summary = "the threads that copied out of a buffer wait until it has been read";
  let arguments = (ins BufferType:$buffer);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer))";
}
