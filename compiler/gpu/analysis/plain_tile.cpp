#include "compiler/gpu/analysis/plain_tile.h"

#include "compiler/gpu/layout.h"
#include "compiler/scalar/code.h"

namespace tilewright::compiler::gpu {
namespace {

constexpr int64_t tma_alignment = 16;
constexpr int64_t most_elements = std::numeric_limits<int32_t>::max();

/// A tile of integers that step evenly along each axis. All are i64 scalars.
struct Plane {
  Value first;
  SmallVector<Value, 2> steps;

  bool is_level() const {
    return llvm::all_of(steps, [](Value step) { return isZeroInteger(step); });
  }
};

/// Collects what must hold for tiles to be planes, and masks all true.
class Prover {
 public:
  explicit Prover(Code& code) : code_(code), holds_(code.truth(true)) {}

  Value holds() const { return holds_; }
  void require(Value condition) { holds_ = code_.bit_and(holds_, condition); }
  void require_at_most(Value a, Code::Term b) { require(code_.compare(arith::CmpIPredicate::sle, a, b)); }

  std::optional<Plane> plane_of(Value tile) {
    // Offsets share their parts, which would otherwise be visited once for each path.
    if (!planes_.contains(tile)) {
      std::optional<Plane> plane = derive(tile);
      planes_[tile] = std::move(plane);
    }
    return planes_.at(tile);
  }

  /// A plane is right only modulo its type's range. This also requires that nothing has wrapped.
  std::optional<Plane> exact_plane_of(Value tile) {
    std::optional<Plane> plane = plane_of(tile);
    if (!plane) return plane;
    const auto require_within = [&](Value value, int64_t limit) {
      require(code_.below(code_.add(value, limit), 2 * limit));
    };
    constexpr int64_t far = int64_t{1} << 40;  // So that the corners can be worked out.
    require_within(plane->first, far);
    for (const Value step : plane->steps) require_within(step, far);
    if (getElementTypeOrSelf(tile).isInteger(64) || tile.getDefiningOp<tile::SplatOp>()) return plane;
    for (const bool greatest : {false, true})
      require_within(extreme(*plane, tile, greatest), most_elements + 1);
    return plane;
  }

  bool require_all_of(Value mask) {
    Operation* op = mask.getDefiningOp();
    if (op == nullptr) return false;
    if (!masks_.insert(op).second) return true;
    if (isa<tile::SplatOp>(op)) {
      require(op->getOperand(0));
      return true;
    }
    if (isa<arith::AndIOp, tile::BroadcastOp, tile::ReshapeOp, tile::TransposeOp>(op))
      return llvm::all_of(op->getOperands(), [&](Value part) { return require_all_of(part); });
    auto test = dyn_cast<arith::CmpIOp>(op);
    if (!test) return false;
    using enum arith::CmpIPredicate;
    const bool is_less = test.getPredicate() == slt || test.getPredicate() == sle;
    const std::optional<Plane> left = exact_plane_of(test.getLhs()), right = exact_plane_of(test.getRhs());
    if (!left || !right || (!is_less && test.getPredicate() != sgt && test.getPredicate() != sge))
      return false;
    const Value worst = extreme(combined<arith::SubIOp>(*left, *right), mask, is_less);
    require(code_.compare(test.getPredicate(), worst, 0));
    return true;
  }

 private:
  Value number(int64_t value) { return code_.integer(code_.getI64Type(), value); }

  Value extreme(const Plane& plane, Value tile, bool greatest) {
    Value value = plane.first;
    for (const auto [step, extent] : llvm::zip(plane.steps, tile::shape_of(tile))) {
      const Value reach = code_.mul(step, extent - 1);
      value = code_.add(
          value, greatest ? code_.binary<arith::MaxSIOp>(reach, 0) : code_.binary<arith::MinSIOp>(reach, 0));
    }
    return value;
  }

  template <typename Op>
  Plane combined(Plane a, const Plane& b) {
    a.first = code_.binary<Op>(a.first, b.first);
    for (const auto [step, other] : llvm::zip(a.steps, b.steps)) step = code_.binary<Op>(step, other);
    return a;
  }

  std::optional<Plane> derive(Value tile) {
    Operation* op = tile.getDefiningOp();
    const Type element = getElementTypeOrSelf(tile);
    // Narrower integers are meant to wrap.
    if (op == nullptr || !(element.isInteger(32) || element.isInteger(64))) return std::nullopt;
    const ArrayRef<int64_t> shape = tile::shape_of(tile);
    if (isa<tile::IotaOp>(op)) return Plane{number(0), {number(1)}};
    if (isa<tile::SplatOp>(op))
      return Plane{code_.resize(op->getOperand(0), 64), SmallVector<Value, 2>(shape.size(), number(0))};
    if (op->getNumOperands() == 0 || !tile::is_tile(op->getOperand(0))) return std::nullopt;
    std::optional<Plane> plane = plane_of(op->getOperand(0));
    if (!plane) return std::nullopt;
    if (isa<tile::AssumeMultipleOp>(op)) return plane;
    if (isa<tile::CastOp>(op) && element.isInteger(64)) return exact_plane_of(op->getOperand(0));
    if (auto transpose = dyn_cast<tile::TransposeOp>(op)) {
      std::swap(plane->steps[transpose.getAxes()[0]], plane->steps[transpose.getAxes()[1]]);
      return plane;
    }
    if (!isa<tile::BroadcastOp, tile::ReshapeOp>(op)) return arithmetic(op, *plane);
    const ArrayRef<int64_t> from = tile::shape_of(op->getOperand(0));
    Plane result{plane->first, {}};
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const std::optional<int> kept = isa<tile::ReshapeOp>(op) ? kept_axis(shape, axis, from) : axis;
      if (!kept && shape[axis] > 1) return std::nullopt;
      result.steps.push_back(shape[axis] > 1 && from[*kept] > 1 ? plane->steps[*kept] : number(0));
    }
    return result;
  }

  std::optional<Plane> arithmetic(Operation* op, Plane left) {
    std::optional<Plane> right = op->getNumOperands() == 2 && tile::is_tile(op->getOperand(1))
                                     ? plane_of(op->getOperand(1))
                                     : std::nullopt;
    if (!right) return std::nullopt;
    if (isa<arith::AddIOp>(op)) return combined<arith::AddIOp>(left, *right);
    if (isa<arith::SubIOp>(op)) return combined<arith::SubIOp>(left, *right);
    if (op->hasTrait<OpTrait::IsCommutative>() && !right->is_level()) std::swap(left, *right);
    if (!right->is_level()) return std::nullopt;
    const Value scalar = right->first, tile = op->getResult(0);
    if (isa<arith::MulIOp>(op))
      return combined<arith::MulIOp>(left, {scalar, SmallVector<Value, 2>(left.steps.size(), scalar)});
    // These change nothing, but at an edge.
    for (const Value operand : op->getOperands()) exact_plane_of(operand);
    if (isa<arith::RemSIOp>(op)) {
      require_at_most(number(0), extreme(left, tile, /*greatest=*/false));
      require_at_most(code_.add(extreme(left, tile, /*greatest=*/true), 1), scalar);
    } else if (isa<arith::MinSIOp>(op)) {
      require_at_most(extreme(left, tile, /*greatest=*/true), scalar);
    } else {
      return std::nullopt;
    }
    return left;
  }

  Code& code_;
  Value holds_;
  DenseMap<Value, std::optional<Plane>> planes_;
  DenseSet<Operation*> masks_;
};

/// The kernel's argument, or the constant, that an i64 is.
Value as_host_knows(Value number) {
  if (auto widen = number.getDefiningOp<arith::ExtSIOp>()) number = widen.getIn();
  if (auto widen = number.getDefiningOp<tile::CastOp>(); widen && widen.getSource().getType().isInteger(32))
    number = widen.getSource();
  if (auto promise = number.getDefiningOp<tile::AssumeMultipleOp>()) number = promise->getOperand(0);
  const bool is_argument =
      isa<BlockArgument>(number) && isa<func::FuncOp>(number.getParentBlock()->getParentOp());
  return is_argument || getConstantIntValue(number).value_or(0) > 0 ? number : Value();
}

}  // namespace

std::optional<PlainTile> as_plain_tile(OpBuilder& builder, tile::LoadOp load, int minor) {
  Code code(load.getLoc(), builder);
  Prover prover(code);
  const std::optional<Plane> offsets = prover.exact_plane_of(load.getCoordinates()[0]);
  if (!offsets || (load.getMask() && !prover.require_all_of(load.getMask()))) return std::nullopt;
  const Value wide_stride = offsets->steps[1 - minor], stride = as_host_knows(wide_stride);
  const int element = tile::element_bytes(load.getType());
  Value base = load.getView().getDefiningOp<tile::ViewOp>().getBase();
  Value bytes = code.mul(offsets->first, element);
  for (; auto advance = base.getDefiningOp<tile::AdvanceOp>(); base = advance.getBase())
    bytes = code.add(bytes, code.resize(advance.getBytes(), 64));
  auto argument = dyn_cast<BlockArgument>(base);
  auto kernel = argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp()) : nullptr;
  const auto multiple =
      kernel ? kernel.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), tile::multiple_of_attribute)
             : nullptr;
  if (!stride || !multiple || multiple.getInt() < tma_alignment) return std::nullopt;

  // The host makes the map only if `TensorMap::suits` the stride, which these must imply.
  const Value first = code.udiv(bytes, element);
  prover.require(code.equal(offsets->steps[minor], 1));
  prover.require(code.below(first, most_elements));
  prover.require(code.below(code.sub(wide_stride, 1), most_elements));
  prover.require(code.equal(code.urem(code.bit_or(bytes, code.mul(wide_stride, element)), tma_alignment), 0));
  const Value divisor = code.binary<arith::MaxSIOp>(code.resize(wide_stride, 32), 1);
  const Value row = code.udiv(code.resize(first, 32), divisor);
  const Value column = code.sub(code.resize(first, 32), code.mul(row, divisor));
  prover.require_at_most(column, code.sub(divisor, tile::shape_of(load)[minor]));

  const auto in_order = [&](Value rows, Value columns) {
    return minor == 1 ? std::array{rows, columns} : std::array{columns, rows};
  };
  code.setInsertionPointToStart(&kernel.front());
  const auto at_start = [&](Value number) {
    return number.getDefiningOp() != nullptr ? code.clone(*number.getDefiningOp())->getResult(0) : number;
  };
  const Value width = at_start(stride);
  const Value view =
      tile::ViewOp::create(code, code.getType<tile::ViewType>(2, getElementTypeOrSelf(load.getType())), base,
                           in_order(code.integer(width.getType(), most_elements), width),
                           in_order(width, code.integer(width.getType(), 1)));
  return PlainTile{prover.holds(), view, in_order(row, column)};
}

}  // namespace tilewright::compiler::gpu
